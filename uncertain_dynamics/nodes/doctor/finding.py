"""The outcome of one check."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """A `problem` stops the package from working. Unless it is `ok`, `text` ends with the cure."""

    level: Literal["ok", "warning", "problem"]
    text: str
