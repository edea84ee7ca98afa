"""The headings of columns, and how a name finds one."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from uncertain_dynamics.core.errors import InputError

_UNIT = re.compile(r"(.{1,200}?)\s*[\[(](?!\d+[\])])([^\[\]()]{0,50})[\])]")
_NAMES_TO_LIST = 30


class Column(NamedTuple):
    """A heading such as `Time [ms]`, split into name and unit."""

    name: str
    unit: str

    @classmethod
    def of(cls, heading: str) -> "Column":
        """Split a heading."""
        heading = heading.strip("'")
        match = _UNIT.fullmatch(heading)
        return cls(match[1], match[2].strip()) if match else cls(heading, "")


def plain(name: str) -> str:
    """Return a name without the letter case, spaces and punctuation that people vary."""
    return re.sub(r"[\W_]+", "", name).casefold()


def words(name: str) -> list[str]:
    """Split a name at punctuation, digits and capitals.

    >>> words("RCOU_C3"), words("yawRate")
    (['rcou', 'c', '3'], ['yaw', 'rate'])
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def natural_order(name: str) -> list[str]:
    """Return a key that sorts run_2 before run_10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def find_column(names: Sequence[str], name: str, path: Path) -> int | None:
    """Return the place of a name among a file's, whatever its letter case and spacing."""
    key = plain(name)
    found = [i for i, each in enumerate(names) if each == name] or [
        i for i, each in enumerate(names) if plain(each) == key
    ]
    if len(found) > 1:
        raise InputError(
            f"{path}: columns {found[0] + 1} and {found[1] + 1} are both called "
            f"'{name}'; rename one"
        )
    return found[0] if found else None


def listed(names: Sequence[str], most: int = _NAMES_TO_LIST) -> str:
    """Join names for a message, which must stay short and printable."""
    shown = ["".join(filter(str.isprintable, name[:80])) for name in names[:most]]
    return ", ".join(shown + ["..."] * (len(names) > most))
