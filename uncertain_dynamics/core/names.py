"""Names as people write them, of columns and of joints."""

import re


def words(name: str) -> list[str]:
    """Split a name at punctuation, digits and capitals.

    >>> words("RCOU_C3"), words("yawRate")
    (['rcou', 'c', '3'], ['yaw', 'rate'])
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())
