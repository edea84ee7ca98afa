"""The headings of columns, and how a name finds one."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.names import words as words

_UNIT = re.compile(r"(.{1,200}?)\s*[\[(](?!\d+[\])])([^\[\]()]{0,50})[\])]")
_NAMES_TO_LIST = 30


class Column(NamedTuple):
    """A heading such as `Time [ms]`, split into name and unit."""

    name: str
    unit: str

    @classmethod
    def of(cls, heading: str) -> "Column":
        """Split a heading."""
        heading = heading.strip("'") if heading.startswith("'") else heading
        match = _UNIT.fullmatch(heading)
        return cls(match[1], match[2].strip()) if match else cls(heading, "")

    @property
    def heading(self) -> str:
        """Its name, with any unit."""
        return f"{self.name} [{self.unit}]" if self.unit else self.name


@lru_cache(maxsize=2**14)  # Each signal's search asks it of every heading.
def plain(name: str) -> str:
    """Return a name without the letter case, spaces and punctuation that people vary."""
    return re.sub(r"[\W_]+", "", name).casefold()


def symbols(name: str) -> list[str]:
    """Return the punctuation that does more than part words, and so may tell two columns apart.

    >>> symbols("Fx-"), symbols("thrust %"), symbols("yaw-rate.z")
    (['-'], ['%'], [])
    """
    return re.findall(r"[^\w\s./:,\[\]()-]|(?<!\w)-|-(?!\w)", name)


def may_mean(name: str, heading: str) -> bool:
    """Whether a name may leave out a heading's symbols. It never stands for other symbols."""
    return symbols(name) in ([], symbols(heading))


def natural_order(name: str) -> list[str]:
    """Return a key that sorts run_2 before run_10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def find_column(names: Sequence[str], name: str, path: Path) -> int | None:
    """Return the place of a name among a file's, whatever its letter case and spacing."""
    key = plain(name)
    alike = [i for i, each in enumerate(names) if plain(each) == key and may_mean(name, each)]
    found = (
        [i for i in alike if names[i] == name]
        or [i for i in alike if symbols(names[i]) == symbols(name)]
        or alike
    )
    if len({tuple(symbols(names[i])) for i in found}) > 1:
        options = " or ".join(f"'{names[i]}'" for i in found[:5])
        raise InputError(f"{path}: '{name}' could be {options}; give its exact heading as `field`")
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
