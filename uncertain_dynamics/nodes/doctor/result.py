"""The outcome of one check."""

from typing import Literal, NamedTuple


class CheckResult(NamedTuple):
    """One line of the report. A `problem` stops the package from working; `text` gives the cure."""

    level: Literal["ok", "warning", "problem"]
    text: str
