"""Named columns of equal length: a text table, MATLAB's vectors, or one message type of a log."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping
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

    The texts true and false have the values 1 and 0, for flags. `examples` has what the first few
    cells without a number say, by row.
    """

    values: Floats
    blank: Mask
    text: Mask
    examples: dict[int, str]


class Sheet(ABC):
    """What the reader needs of any file with columns. Only the columns asked for are held.

    Attributes:
        name: What a channel calls it in `topic`.
        clock: The time column, where the format fixes it and its unit.
        lines: (rows,) each row's place in the file, once a column has been loaded.
        slots: (rows,) each row's place among all rows, those in `malformed` included.
    """

    clock: int | None = None
    row_word = "row"

    def __init__(self, path: Path, name: str, columns: list[Column]) -> None:
        self.path, self.name, self.columns = path, name, columns
        self.names = [column.name for column in columns]
        self.lines: Integers = np.zeros(0, np.int64)
        self.slots = self.lines
        self.malformed = SkippedRows()

    def find(self, name: str) -> int | None:
        """Return the column with this name, whatever its letter case and spacing."""
        return find_column(self.names, name, self.path)

    def find_or_count(self, name: str) -> int | None:
        """Return the column with this name, or else the one with this number, from 0."""
        found = self.find(name)
        if found is None and name in map(str, range(len(self.columns))):
            return int(name)
        return found

    def contents(self) -> str:
        """Say which columns there are, for a message."""
        return listed(self.names)

    @abstractmethod
    def preview(self, column: int) -> list[str]:
        """Return a column's first cells, with any numbers in Python's spelling."""

    @abstractmethod
    def load(self, numbers: Collection[int], texts: Collection[int] = ()) -> None:
        """Prepare `cells` and `texts` for these columns, in one pass over the file."""

    @abstractmethod
    def cells(self, column: int) -> Cells:
        """Return a column as numbers."""

    @abstractmethod
    def texts(self, column: int) -> list[str]:
        """Return all of what `preview` starts. A float cannot hold the nanoseconds of a date."""


class ArraySheet(Sheet):
    """Columns that a format's own library has read."""

    def __init__(self, path: Path, name: str, arrays: Mapping[str, NDArray[Any]]) -> None:
        super().__init__(path, name, [Column(key, "") for key in arrays])
        self._arrays = list(arrays.values())
        self.slots = np.arange(len(self._arrays[0]))
        self.lines = self.slots + 1

    @classmethod
    def timed(
        cls, path: Path, name: str, microseconds: NDArray[Any], arrays: Mapping[str, NDArray[Any]]
    ) -> "ArraySheet":
        """Return a sheet whose clock no setting changes."""
        sheet = cls(path, name, {"log time": microseconds.astype(np.int64), **arrays})
        sheet.columns[0], sheet.clock = Column("log time", "us"), 0
        return sheet

    def find(self, name: str) -> int | None:
        # A member of a struct may be named without the struct.
        depth = name.count(".") + 1
        endings = [".".join(each.split(".")[-depth:]) for each in self.names]
        found = super().find(name)
        return find_column(endings, name, self.path) if found is None else found

    def preview(self, column: int) -> list[str]:
        return [str(value) for value in self._arrays[column][:PREVIEW_ROWS].tolist()]

    def load(self, numbers: Collection[int], texts: Collection[int] = ()) -> None:
        pass

    def cells(self, column: int) -> Cells:
        none = np.zeros(len(self.lines), bool)
        return Cells(self._arrays[column].astype(float), none, none, {})

    def texts(self, column: int) -> list[str]:
        return [str(value) for value in self._arrays[column].tolist()]


@dataclass
class Workbook:
    """The sheets of one run.

    Attributes:
        defaults: `velocities`, `thrusters` and `channels`, where the format fixes their places.
        notes: What the user should know of the files.
        topics: What else an autopilot's log holds, for channels to name.
        dropped: Records that the format's reader left out, by reason.
    """

    sheets: list[Sheet]
    defaults: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    topics: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
