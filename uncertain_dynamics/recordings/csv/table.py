"""Tables in text files, however they were saved: a header, rows of cells, and their numbers."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.csv import numerals
from uncertain_dynamics.recordings.csv.lines import Lines
from uncertain_dynamics.recordings.sheets.clock import COUNTER, looks_like_time, rises
from uncertain_dynamics.recordings.sheets.headings import Column, find_column, plain, symbols
from uncertain_dynamics.recordings.sheets.times import numbers_in

MOST_COLUMNS = 5000
_SEPARATORS = (",", ";", "\t", "|", " ")
_ROWS_TO_SNIFF = 200
_CELLS_TO_SNIFF = 100_000
_HEADERS_TO_TRY = 5
_LINES_IN_A_QUOTE = 20
# A spreadsheet's error values, such as #N/A and #DIV/0!, are cells, and so is "#2 thruster".
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?]|\d+ [a-z]\w*[,;\t])|%|//|```)+\s*")
_NUMBER_START = re.compile(r"[-+.]*\d")  # It spares most rows the slower tests.
_RATE_UNIT = re.compile(r"\W*(\w{1,3}|°)/s(ec)?\W*")
_DATE_AND_TIME = re.compile(r"\d+[-/.]\w+[-/.]\d+ \d+:\d\d")
_BLANKS = {"", "-", "?", "na", "n/a", "#n/a", "null", "none"}


class TextRow(NamedTuple):
    """The stripped cells of one record, and the number of its first line in the file."""

    line: int
    cells: list[str]
    comment: bool = False


def is_blank(cell: str) -> bool:
    """Whether the cell says that it has no value."""
    return cell.lower() in _BLANKS


class TextTable:
    """A file's columns and data rows. `decimal_mark` is `auto`, `point` or `comma`.

    Without a header, the columns are called 0, 1, 2 and so on. `lines` stand in for the file's.
    """

    def __init__(
        self, path: Path, decimal_mark: str = "auto", lines: Iterable[str] | None = None
    ) -> None:
        self.path = path
        self._given_mark = {"point": ".", "comma": ","}.get(decimal_mark)
        self._lines = Lines(path) if lines is None else lines
        samples = {separator: self._sample(separator) for separator in _SEPARATORS}
        self._separator = max(samples, key=lambda each: _fit(samples[each], each))
        sample = samples[self._separator]
        if not sample:
            raise InputError(f"{path} is empty; give a file with a header and rows")
        header = _find_header(sample, self._separator)
        self.has_header = header is not None
        header = header or self._numbered_header(sample)
        self.header_line, self._preamble_end, self._units = header.line, header.line, [""]
        self.columns = _columns(header.cells, self._separator)
        if len(self.columns) > MOST_COLUMNS:
            raise InputError(f"{path} has over {MOST_COLUMNS:,} columns; export fewer")
        self._keys = [plain(column.name) for column in self.columns]
        self._header = header.cells if self.has_header else []
        data = [row for row in sample if row.line > header.line and not row.comment]
        beside = [row for row in sample if abs(row.line - header.line) == 1]
        if data and _is_units(data[0].cells):
            self._take_units(data.pop(0))
        elif units := [row for row in beside if _has_rate_unit(row.cells, len(self.columns))]:
            self._take_units(units[0])
        self._least_width = _numeric_width(data, len(self.columns))

    def rows(self, comments: bool = False) -> Iterator[TextRow]:
        """Yield the data rows. One has the wrong size if it has not one cell per column."""
        later, optional = self.columns, len(self.columns) - self._least_width
        order: list[int | None] | None = None
        for row in _records(self._lines, self._separator):
            cells = row.cells
            if row.line <= self._preamble_end or cells == self._units:
                continue
            if cells == self._header:
                later, order = self.columns, None
                continue
            if heading := self._later_header(row):
                later, order = heading, self._order(heading, row.line)
                continue
            width = len(later)
            if not _NUMBER_START.match(cells[0]) and _has_rate_unit(cells, width):
                self._order(_with_units(later, cells), row.line)  # They must not have changed.
                continue
            if row.comment and not comments:
                continue
            if len(cells) != width:
                # Some programs end each row with a separator; others leave out empty last cells.
                del cells[max(width, len(_trimmed(cells))) :]
                if len(cells) >= width - optional:
                    cells.extend([""] * (width - len(cells)))
            if order is not None and len(cells) == width:
                cells[:] = ["" if place is None else cells[place] for place in order]
            elif order is not None and len(cells) == len(order):
                cells.append("")  # It fits the first header by chance, and must not pass.
            yield row

    def find(self, name: str) -> int | None:
        """Return the column with this name, whatever its letter case and spacing."""
        return find_column([column.name for column in self.columns], name, self.path)

    def numeral(self, row: TextRow, column: int) -> str:
        """Return a cell's number as text for `float` or `Decimal`, or raise RejectedError."""
        if text := self.number_in(cell := row.cells[column], row.line):
            return text
        reason = "missing_value" if is_blank(cell) else "not_a_number"
        raise RejectedError(reason, f"{self.columns[column].name} is {cell[:40]!r}")

    def number_in(self, cell: str, line: int) -> str | None:
        """Return a cell's number in Python's spelling, or None if it has none."""
        if self.mark and (text := numerals.numeral(cell, self.mark)):
            return text
        spellings = {text for mark in ".," if (text := numerals.numeral(cell, mark))}
        if len(spellings) > 1:
            raise InputError(
                f"{self.path}, line {line}: '{cell}' may have a decimal mark or a thousands "
                "separator; set decimal_mark to point or comma"
            )
        return next(iter(spellings), None)

    @cached_property
    def mark(self) -> str | None:
        """The file's decimal mark, or None if it has both or could have either."""
        return self._given_mark or numerals.decimal_mark(
            cell for row in self.rows() for cell in row.cells
        )

    def _sample(self, separator: str) -> list[TextRow]:
        sample, cells = [], 0
        for row in islice(_records(self._lines, separator), _ROWS_TO_SNIFF):
            sample.append(row)
            cells += len(row.cells)
            if cells > _CELLS_TO_SNIFF:
                break
        _name_row_labels(sample)
        return sample

    def _numbered_header(self, sample: list[TextRow]) -> TextRow:
        """Make up a header, just above the first row that is as wide as the data."""
        width = _data_width(sample)
        rows = [row for row in _data_rows(sample) if len(_trimmed(row.cells)) >= width]
        if width < 2:
            raise InputError(
                f"{self.path} is no table: it has no header row, and no columns of numbers in "
                f"its first {_ROWS_TO_SNIFF} rows"
            )
        width = max(len(_trimmed(row.cells)) for row in rows if len(row.cells) <= 2 * width)
        return TextRow(rows[0].line - 1, [str(index) for index in range(width)])

    def _later_header(self, row: TextRow) -> list[Column] | None:
        """Return the columns of a log that was joined on, perhaps to a line that was cut short."""
        if not self.has_header or _NUMBER_START.match(next(filter(None, reversed(row.cells)))):
            return None
        tail = list(takewhile(lambda cell: not numerals.is_number(cell), reversed(row.cells)))[::-1]
        if len(tail) < 2:
            return None
        later = _columns([tail[0].lstrip("+-.0123456789"), *tail[1:]], self._separator)
        names, known = {plain(column.name) for column in later} - {""}, set(self._keys)
        if len(names & known) >= 2 and 2 * len(names & known) > min(len(names), len(known)):
            return later
        fits = len(names) == len(known - {""}) > 3 and not row.comment
        if fits and any(looks_like_time(column.name) for column in later):
            raise InputError(
                f"{self.path}, line {row.line}: the headings change; "
                "give both parts the same ones, or split the file"
            )
        return None

    def _order(self, later: list[Column], line: int) -> list[int | None]:
        """Return where each of the first header's columns is under a later one."""
        exact = {column.name: place for place, column in enumerate(later)}
        loose = {_spelling(column): place for place, column in enumerate(later)}
        whole = {column: place for place, column in enumerate(later)}
        claimed = {exact.get(column.name) for column in self.columns}
        loose = {key: place for key, place in loose.items() if place not in claimed}
        order = [whole.get(c, exact.get(c.name, loose.get(_spelling(c)))) for c in self.columns]
        for column, place in zip(self.columns, order, strict=True):
            unit = "" if place is None else later[place].unit
            if unit and column.unit and plain(unit) != plain(column.unit):
                raise InputError(
                    f"{self.path}, line {line}: '{column.name}' changes from {column.unit} to "
                    f"{unit}; convert one of the two parts"
                )
        return order

    def _take_units(self, row: TextRow) -> None:
        self._preamble_end, self._units = max(row.line, self.header_line), row.cells
        stated = _with_units(self.columns, row.cells)
        self.columns = [a if a.unit else b for a, b in zip(self.columns, stated, strict=True)]


def _with_units(columns: list[Column], cells: list[str]) -> list[Column]:
    units = [cell.strip("[]()") for cell in cells] + [""] * len(columns)
    return [Column(each.name, unit) for each, unit in zip(columns, units, strict=False)]


def _name_row_labels(sample: list[TextRow]) -> None:
    """Give a heading to a first column that has none: R's row numbers, or the date of a time."""
    data = _data_rows(sample)
    above = [row for row in sample if data and row.line < data[0].line]
    if len(data) < 3 or not above or {len(row.cells) for row in data} != {len(above[-1].cells) + 1}:
        return
    name = above[-1].cells[0]
    first, second = (numbers_in(row.cells[at] for row in data) for at in (0, 1))
    counts = len(first) == len(data) and set(first[1:] - first[:-1]) == {1}
    if all(_DATE_AND_TIME.match(" ".join(row.cells[:2])) for row in data) or (
        counts and not COUNTER.search(plain(name)) and (rises(second) or not looks_like_time(name))
    ):
        above[-1].cells.insert(0, "")


def _spelling(column: Column) -> tuple[str, ...]:
    return plain(column.name), *symbols(column.name)


def _records(lines: Iterable[str], separator: str) -> Iterator[TextRow]:
    """Yield every record that has any content."""
    source, number = iter(lines), 1
    ahead: deque[str] = deque()
    while (line := ahead.popleft() if ahead else next(source, None)) is not None:
        length = 1
        if comment := _COMMENT.match(line):
            line = line[comment.end() :]
        if '"' in line:
            ahead.extend(islice(source, _LINES_IN_A_QUOTE - 1 - len(ahead)))
            cells, length = _split_quoted([line] if comment else [line, *ahead], separator)
            for _ in range(length - 1):
                ahead.popleft()
        else:
            cells = line.split(None if separator == " " else separator)
        cells = list(map(str.strip, cells))
        if any(cells):
            yield TextRow(number, cells, comment is not None)
        number += length


def _split_quoted(lines: list[str], separator: str) -> tuple[list[str], int]:
    """Return the cells of the first record, and how many lines it takes."""
    reader = csv.reader(
        (f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        return next(reader), reader.line_num
    except csv.Error:
        # A stray quote spoils its own line at most.
        return [cell.strip(' "') for cell in lines[0].split(separator)], 1


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _is_text(cells: list[str]) -> bool:
    return not any(map(numerals.is_number, cells))


def _is_units(cells: list[str]) -> bool:
    # A dash stands for no unit, but N/A stands for a value.
    return _is_text(cells) and any(cell == "-" or not is_blank(cell) for cell in cells)


def _has_rate_unit(cells: list[str], width: int) -> bool:
    """Whether a row is surely one of units. A 1 stands for none."""
    fits = len(cells) == width and any(map(_RATE_UNIT.fullmatch, cells))
    return fits and _is_text([cell for cell in cells if cell != "1"])


def _data_rows(sample: list[TextRow]) -> list[TextRow]:
    return [row for row in sample if not row.comment and not _is_text(row.cells)]


def _data_width(sample: list[TextRow]) -> int:
    """Return the usual number of cells in a row with numbers, less any empty ones at its end."""
    widths = Counter(len(_trimmed(row.cells)) for row in _data_rows(sample))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _fit(sample: list[TextRow], separator: str) -> tuple[int, bool, int]:
    """Score a separator by the numbers that it yields under its header."""
    header = _find_header(sample, separator)
    names = len(_trimmed(header.cells)) if header else 0
    cells = [cell for row in sample if not row.comment for cell in row.cells[: names or None]]
    numbers = sum(map(numerals.is_number, cells))
    return numbers, header is not None, 0 if header else numbers - len(cells)


def _find_header(sample: list[TextRow], separator: str) -> TextRow | None:
    """Return the row of text with the most names that the data has room for."""
    names = {
        row.line: {cell for cell in row.cells if cell and not numerals.is_number(cell)}
        for row in sample
    }
    widths = Counter(len(row.cells) for row in _data_rows(sample))
    width = widths.most_common(1)[0][0] if widths else 0

    def has_enough_names(row: TextRow) -> bool:
        # A line with too few is a title. But unquoted decimal commas double a row's cells, and
        # that mistake must be named.
        filled = _data_width([each for each in sample if each.line > row.line]) or width
        return len(row.cells) >= {",": filled / 2, " ": filled}.get(separator, filled - 1)

    candidates = [
        row
        for row in sample
        if len(names[row.line]) >= 2 and 2 * len(names[row.line]) > sum(map(bool, row.cells))
    ]

    def merit(row: TextRow) -> tuple[bool, int, bool]:
        # Rows may lack an empty last cell or two, but prose has any number of commas.
        room = width if row.comment else 2 * width
        return len(_columns(row.cells, separator)) <= room, len(names[row.line]), not row.comment

    best_first = sorted(candidates, key=merit, reverse=True)
    return next(filter(has_enough_names, best_first[:_HEADERS_TO_TRY]), None)


def _columns(cells: list[str], separator: str) -> list[Column]:
    headings: list[str] = []
    for cell in _trimmed(cells):
        if separator == " " and headings and cell[:1] in ("[", "("):  # as in: time [s]  u [m/s]
            headings[-1] += cell
        else:
            headings.append(cell)
    return [Column.of(heading) for heading in headings]


def _numeric_width(data: list[TextRow], width: int) -> int:
    """Return the width up to the last column that usually holds a number."""
    counts = Counter(
        index for row in data for index, cell in enumerate(row.cells) if numerals.is_number(cell)
    )
    usual = [index + 1 for index, count in counts.items() if 2 * count >= len(data)]
    return min(width, max(usual, default=width))
