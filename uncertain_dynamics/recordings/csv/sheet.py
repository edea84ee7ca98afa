"""A text table as a sheet. Each pass over the file keeps only the columns that were asked for."""

import math
from array import array
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.recordings.csv import numerals
from uncertain_dynamics.recordings.csv.table import TextRow, TextTable, is_blank
from uncertain_dynamics.recordings.recording import Progress
from uncertain_dynamics.recordings.sheets.sheet import PREVIEW_ROWS, Cells, Sheet, Workbook
from uncertain_dynamics.recordings.sheets.skipped import SkippedRows
from uncertain_dynamics.signals.settings import SignalSettings

_TRUTH = {"true": 1.0, "false": 0.0}
_EXAMPLES = 50
_BLANK, _TEXT = 1, 2


def read_text(path: Path, settings: SignalSettings, progress: Progress | None) -> Workbook:
    """Open a text table, with or without a header."""
    return Workbook([TextSheet(TextTable(path, settings.decimal_mark, progress))])


class TextSheet(Sheet):
    """Its name is the file's stem."""

    row_word = "line"

    def __init__(self, table: TextTable) -> None:
        super().__init__(table.path, table.path.stem, table.columns)
        self._table = table
        rows = islice(table.rows(), PREVIEW_ROWS)
        self._first_rows = [row for row in rows if len(row.cells) == len(self.columns)]
        self._cells: dict[int, Cells] = {}
        self._texts: dict[int, list[str]] = {}

    def contents(self) -> str:
        if self._table.has_header:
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
        mark = self._table.mark or "."
        cells = (row.cells[column] for row in self._first_rows)
        return [numerals.numeral(cell, mark) or cell for cell in cells]

    def load(self, numbers: Collection[int], texts: Collection[int] = ()) -> None:
        parsers = {c: _Parser(self._table, c) for c in numbers if c not in self._cells}
        spelled: dict[int, list[str]] = {c: [] for c in texts if c not in self._texts}
        if not parsers and not spelled:
            return
        lines, slots, width = array("q"), array("q"), len(self.columns)
        self.malformed = SkippedRows()
        for slot, row in enumerate(self._table.rows()):
            if len(row.cells) != width:
                detail = f"{width} cells expected, {len(row.cells)} found"
                self.malformed.add(row.line, "wrong_size", detail)
                continue
            lines.append(row.line)
            slots.append(slot)
            for parser in parsers.values():
                parser.add(row)
            for column, kept in spelled.items():
                kept.append(self._spelled(row, column))
        self.lines, self.slots = np.array(lines), np.array(slots)
        self._cells |= {column: parser.cells() for column, parser in parsers.items()}
        self._texts |= spelled

    def cells(self, column: int) -> Cells:
        self.load([column])
        return self._cells[column]

    def texts(self, column: int) -> list[str]:
        self.load([], [column])
        return self._texts.pop(column)  # They are large, and are read once.

    def _spelled(self, row: TextRow, column: int) -> str:
        try:
            return self._table.numeral(row, column)
        except RejectedError:
            return row.cells[column]


class _Parser:
    """Gathers one column's numbers, at nine bytes each."""

    def __init__(self, table: TextTable, column: int) -> None:
        self._table, self._column = table, column
        self._python_spelling = table.mark == "."
        self._values, self._flaws = array("d"), bytearray()
        self._examples: dict[int, str] = {}

    def add(self, row: TextRow) -> None:
        value, flaw = self._parse(row)
        self._values.append(value)
        self._flaws.append(flaw)

    def cells(self) -> Cells:
        flaws = np.frombuffer(self._flaws, np.uint8)
        return Cells(np.frombuffer(self._values), flaws == _BLANK, flaws == _TEXT, self._examples)

    def _parse(self, row: TextRow) -> tuple[float, int]:
        cell = row.cells[self._column]
        if not cell:
            return math.nan, _BLANK
        if self._python_spelling and "_" not in cell:
            try:
                return float(cell), 0
            except ValueError:
                pass
        try:
            return float(self._table.numeral(row, self._column)), 0
        except RejectedError:
            if len(self._examples) < _EXAMPLES:
                self._examples[len(self._values)] = cell[:40]
            return _TRUTH.get(cell.lower(), math.nan), _BLANK if is_blank(cell) else _TEXT
