"""Named columns of equal length: a text table, MATLAB's vectors, or one message type of a log."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.recordings.sheets.headings import Column, find_column, listed
from uncertain_dynamics.recordings.sheets.skipped import SkippedRows

Mask = NDArray[np.bool_]
Integers = NDArray[np.int64]
PREVIEW_ROWS = 200


class Cells(NamedTuple):
    """One column, each array (rows,). `values` is NaN where a cell is `blank` or holds `text`.

    The texts true and false have the values 1 and 0, for flags.
    """

    values: Floats
    blank: Mask
    text: Mask


class Sheet:
    """A table of `arrays`, one for each column. A text file's sheet reads them on demand instead.

    Attributes:
        name: What a channel calls it in `topic`.
        clock: The time column, where the format fixes it and its unit.
        lines: (rows,) each row's place in the file, once a column has been loaded.
        slots: (rows,) each row's place among all rows, those in `malformed` included.
    """

    clock: int | None = None
    row_word = "row"

    def __init__(
        self, path: Path, name: str, columns: list[Column], arrays: Sequence[NDArray[Any]] = ()
    ) -> None:
        self.path, self.name, self.columns, self._arrays = path, name, columns, arrays
        self.names = [column.name for column in columns]
        self.slots: Integers = np.arange(len(arrays[0]) if arrays else 0)
        self.lines: Integers = self.slots + 1
        self.malformed = SkippedRows()

    def find(self, name: str) -> int | None:
        """Return the column with this name, whatever its letter case and spacing."""
        found = find_column(self.names, name, self.path)
        if found is None and self._arrays:  # A struct's member may be named without the struct.
            endings = [".".join(each.split(".")[-1 - name.count(".") :]) for each in self.names]
            return find_column(endings, name, self.path)
        return found

    def find_or_count(self, name: str) -> int | None:
        """Return the column with this name, or else the one with this number, from 0."""
        found = self.find(name)
        return int(name) if found is None and name in map(str, range(len(self.names))) else found

    def contents(self) -> str:
        """Say which columns there are, for a message."""
        return listed(self.names)

    def preview(self, column: int) -> list[str]:
        """Return a column's first cells, with any numbers in Python's spelling."""
        return [str(value) for value in self._arrays[column][:PREVIEW_ROWS].tolist()]

    def load(self, columns: Collection[int]) -> None:
        """Prepare `cells` and `texts` for these columns, in one pass over the file."""

    def cells(self, column: int) -> Cells:
        """Return a column as numbers."""
        none, array = np.zeros(len(self.lines), bool), self._arrays[column]
        if array.dtype.kind == "U":
            return Cells(np.full(len(array), np.nan), none, ~none)
        return Cells(array.astype(float), none, none)

    def texts(self, column: int) -> list[str]:
        """Return all of what `preview` starts. A float cannot hold the nanoseconds of a date."""
        return [str(value) for value in self._arrays[column].tolist()]


@dataclass
class Autopilot:
    """What an autopilot's log says of its own signals.

    Attributes:
        velocities: Those of this kind of vehicle, and `unaided` those that no sensor measured.
        thrusters: The outputs in use.
        channels: Each signal's entry.
        driving: Whether each output has a motor or a control surface, where a parameter says.
        scaling: The `offset of output1`, its `scale` and so on, where a parameter says.
        lent: The same from the vehicle's other logs, or from its model.
    """

    velocities: list[str]
    unaided: Collection[str]
    thrusters: list[str]
    channels: dict[str, dict[str, Any]]
    driving: dict[str, bool]
    scaling: dict[str, float]
    lent: dict[str, float] = field(default_factory=dict)


@dataclass(eq=False)
class Run:
    """The files of one run, and their sheets. A bag has none, since it is streamed.

    Attributes:
        autopilot: None unless it is an autopilot's log.
        notes: What the user should know of the files.
        topics: What else an autopilot's log holds, for channels to name.
        dropped: Records that the format's reader left out, by reason.
        optional: It was only found in a folder, and may be left out if it cannot be used.
    """

    paths: list[Path]
    sheets: list[Sheet] = field(default_factory=list)
    autopilot: Autopilot | None = None
    notes: list[str] = field(default_factory=list)
    topics: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    optional: bool = False

    @property
    def name(self) -> str:
        """How to call it in notes and reports."""
        first = self.paths[0].absolute()
        return first.name if len(self.paths) == 1 else first.parent.name
