"""A text table as a sheet. Each pass over the file keeps only the columns that were asked for."""

import math
from array import array
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from uncertain_dynamics.recordings.csv.lines import Lines
from uncertain_dynamics.recordings.csv.numerals import numeral
from uncertain_dynamics.recordings.csv.table import TextTable, is_blank
from uncertain_dynamics.recordings.recording import Progress
from uncertain_dynamics.recordings.sheets.sheet import PREVIEW_ROWS, Cells, Run, Sheet
from uncertain_dynamics.recordings.sheets.skipped import SkippedRows
from uncertain_dynamics.signals.settings import SignalSettings

TRUTH = {"true": 1.0, "false": 0.0}


def read_text(path: Path, settings: SignalSettings, progress: Progress | None) -> Run:
    """Open a text table, with or without a header."""
    table = TextTable(path, settings.decimal_mark, Lines(path, progress))
    return Run([path], [TextSheet(table, path.stem)])


class TextSheet(Sheet):
    """A sheet that loads its columns on demand."""

    row_word = "line"

    def __init__(self, table: TextTable, name: str) -> None:
        super().__init__(table.path, name, table.columns)
        self.table = table
        rows = islice(table.rows(), PREVIEW_ROWS)
        self._first_rows = [row for row in rows if len(row.cells) == len(self.columns)]
        self._loaded: dict[int, bytearray] = {}  # each cell's text, then a zero, which none has
        self._cells: dict[int, Cells] = {}

    def contents(self) -> str:
        if self.table.has_header:
            return super().contents()
        text = f"no header row, so its columns are called 0 to {len(self.columns) - 1}"
        stamp = [cell for column in (0, 1) for cell in self.preview(column)]
        if stamp and all(map(str.isdigit, stamp)) and max(map(len, self.preview(1))) == 9:
            text += (
                " (if it is from `ros2 topic echo --csv`, record a bag instead, or set "
                "time_column to '0,1' and count the fields in `ros2 interface show`)"
            )
        return text

    def preview(self, column: int) -> list[str]:
        cells = (row.cells[column] for row in self._first_rows)
        return [numeral(cell, self.table.mark or ".") or cell for cell in cells]

    def load(self, columns: Collection[int]) -> None:
        self._read([column for column in columns if column not in self._cells])

    def _read(self, columns: Collection[int]) -> None:
        if not (new := {column: bytearray() for column in columns if column not in self._loaded}):
            return
        lines, slots, width = array("q"), array("q"), len(self.columns)
        self.malformed = SkippedRows()
        for slot, row in enumerate(self.table.rows()):
            if len(row.cells) != width:
                detail = f"{width} cells expected, {len(row.cells)} found"
                self.malformed.add(row.line, "wrong_size", detail)
                continue
            lines.append(row.line)
            slots.append(slot)
            for column, kept in new.items():
                kept += row.cells[column].encode() + b"\0"
        self.lines, self.slots = np.array(lines), np.array(slots)
        self._loaded |= new

    def cells(self, column: int) -> Cells:
        if column not in self._cells:
            numbers, words = self._parse(column)
            values = np.array([float(each or math.nan) for each in numbers])
            blank, text = np.zeros((2, len(values)), bool)
            for row in (row for row, each in enumerate(numbers) if each is None):
                values[row] = TRUTH.get(words[row].lower(), math.nan)
                (blank if is_blank(words[row]) else text)[row] = True
            self._cells[column] = Cells(values, blank, text)
            if None not in numbers:  # No note will quote it.
                del self._loaded[column]
        return self._cells[column]

    def texts(self, column: int) -> list[str]:
        return [number or word for number, word in zip(*self._parse(column), strict=True)]

    def _parse(self, column: int) -> tuple[Sequence[str | None], list[str]]:
        """Return each cell's number, if it has one, and its text."""
        self._read([column])
        words = self._loaded[column].decode().split("\0")[:-1]
        if self.table.mark == "." and b"_" not in self._loaded[column]:
            with suppress(ValueError):
                np.array(words, float)  # Most columns are in Python's spelling, and this is quick.
                return words, words
        return list(map(self.table.number_in, words, self.lines)), words
