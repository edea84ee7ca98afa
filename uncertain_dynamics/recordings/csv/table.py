"""Tables in text files, however they were saved: a header, rows of cells, and their numbers."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.csv import numerals

_SEPARATORS = (",", ";", "\t", "|", " ")
_ROWS_TO_SNIFF = 200
_LINES_IN_A_QUOTE = 20
# A spreadsheet's error values, such as #N/A and #DIV/0!, are cells and not comments.
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|%|//|```)+\s*")
_UNIT = re.compile(r"(.+?)\s*[\[(](?!\d+[\])])([^\[\]()]*)[\])]")
_BLANKS = {"", "-", "?", "na", "n/a", "#n/a", "null", "none"}
_ENCODINGS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class Column(NamedTuple):
    """A heading such as `Time [ms]`, split into name and unit."""

    name: str
    unit: str


class Row(NamedTuple):
    """The stripped cells of one record, and the number of its first line in the file."""

    line: int
    cells: list[str]
    comment: bool = False


def plain(name: str) -> str:
    """Return a name without the letter case, spaces and punctuation that people vary."""
    return re.sub(r"[\W_]+", "", name).casefold()


def is_blank(cell: str) -> bool:
    """Whether the cell says that it has no value."""
    return cell.lower() in _BLANKS


class TextTable:
    """A file's header and data rows. `decimal_mark` is `auto`, `point` or `comma`."""

    def __init__(self, path: Path, decimal_mark: str = "auto") -> None:
        self.path = path
        self._given_mark = {"point": ".", "comma": ","}.get(decimal_mark)
        self._lines = _read_lines(path)
        samples = {
            separator: list(islice(_records(self._lines, separator), _ROWS_TO_SNIFF))
            for separator in _SEPARATORS
        }
        self._separator = max(samples, key=lambda separator: _fit(samples[separator]))
        sample = samples[self._separator]
        header = _find_header(sample)
        if header is None:
            raise InputError(f"{path} has no header row; add one that names its columns")
        self._header, self._preamble_end = header.cells, header.line
        self.columns = [_column(cell) for cell in _trimmed(header.cells)]
        data = [row for row in sample if row.line > header.line and not row.comment]
        if data and _is_units(data[0].cells):
            self._take_units(data.pop(0))
        self._least_width = _numeric_width(data, len(self.columns))

    def rows(self) -> Iterator[Row]:
        """Yield the data rows. One has the wrong size if it has not one cell per column."""
        width = len(self.columns)
        for row in _records(self._lines, self._separator):
            if row.line <= self._preamble_end or row.comment or row.cells == self._header:
                continue
            # Some programs end each row with a separator; others leave out empty last cells.
            del row.cells[max(width, len(_trimmed(row.cells))) :]
            if len(row.cells) >= self._least_width:
                row.cells.extend([""] * (width - len(row.cells)))
            yield row

    def find(self, name: str) -> int | None:
        """Return the column with this name, whatever its letter case and spacing."""
        found = [i for i, column in enumerate(self.columns) if column.name == name] or [
            i for i, column in enumerate(self.columns) if plain(column.name) == plain(name)
        ]
        if len(found) > 1:
            raise InputError(
                f"{self.path}: columns {found[0] + 1} and {found[1] + 1} are both called "
                f"'{name}'; rename one"
            )
        return found[0] if found else None

    def numeral(self, row: Row, column: int) -> str:
        """Return a cell's number as text for `float` or `Decimal`, or raise RejectedError."""
        cell = row.cells[column]
        if self._mark and (text := numerals.numeral(cell, self._mark)):
            return text
        spellings = {text for mark in ".," if (text := numerals.numeral(cell, mark))}
        if len(spellings) == 1:
            return spellings.pop()
        if spellings:
            raise InputError(
                f"{self.path}, line {row.line}: '{cell}' may have a decimal mark or a thousands "
                "separator; set decimal_mark to point or comma"
            )
        reason = "missing_value" if is_blank(cell) else "not_a_number"
        raise RejectedError(reason, f"{self.columns[column].name} is {cell[:40]!r}")

    @cached_property
    def _mark(self) -> str | None:
        return self._given_mark or numerals.decimal_mark(
            cell for row in self.rows() for cell in row.cells
        )

    def _take_units(self, row: Row) -> None:
        self._preamble_end = row.line
        for index, (column, cell) in enumerate(zip(self.columns, row.cells, strict=False)):
            self.columns[index] = Column(column.name, column.unit or cell.strip("[]()"))


def _read_lines(path: Path) -> list[str]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is a workbook or an archive; export or unpack it as a CSV file")
    # A power cut leaves zeros at the end, and joined files have a byte-order mark each.
    text = re.sub("[\0\x1a\ufeff\u200b]", "", _decode(content))
    if re.search("[\x01-\x08]", text[:1000]):
        raise InputError(f"{path} is not a text file; give a CSV file or a bag")
    if not text.strip():
        raise InputError(f"{path} is empty; give a file with a header and rows")
    return re.split(r"\r*\n|\r", text)


def _decode(content: bytes) -> str:
    for mark, encoding in _ENCODINGS:
        if content.startswith(mark):
            return content.decode(encoding, errors="replace")
    for encoding, high_bytes in (("utf-16-le", content[1:16:2]), ("utf-16-be", content[:16:2])):
        if high_bytes.count(0) > 4:
            return content.decode(encoding, errors="replace")
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def _records(lines: list[str], separator: str) -> Iterator[Row]:
    """Yield every record that has any content."""
    index = 0
    while index < len(lines):
        line, length = lines[index], 1
        if comment := _COMMENT.match(line):
            line = line[comment.end() :]
        if '"' in line:
            following = [] if comment else lines[index + 1 : index + _LINES_IN_A_QUOTE]
            cells, length = _split_quoted([line, *following], separator)
        else:
            cells = line.split(None if separator == " " else separator)
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield Row(index + 1, cells, comment is not None)
        index += length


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


def _fit(sample: list[Row]) -> tuple[int, bool]:
    """Score a separator by the numbers that it yields under its header."""
    header = _find_header(sample)
    names = len(_trimmed(header.cells)) if header else 0
    data = [row.cells[: names or None] for row in sample if not row.comment]
    return sum(numerals.is_number(cell) for cells in data for cell in cells), header is not None


def _find_header(sample: list[Row]) -> Row | None:
    """Return the row of text with the most names that the data has room for."""
    names = {
        row.line: {cell for cell in row.cells if cell and not numerals.is_number(cell)}
        for row in sample
    }
    candidates = [
        row
        for row in sample
        if len(names[row.line]) >= 2 and 2 * len(names[row.line]) > sum(map(bool, row.cells))
    ]
    widths = Counter(
        len(row.cells) for row in sample if not row.comment and not _is_text(row.cells)
    )
    width = widths.most_common(1)[0][0] if widths else 0

    def merit(row: Row) -> tuple[bool, int, bool]:
        # Rows may lack an empty last cell or two, but prose has any number of commas.
        room = width if row.comment else 2 * width
        return len(_trimmed(row.cells)) <= room, len(names[row.line]), not row.comment

    return max(candidates, key=merit, default=None)


def _column(heading: str) -> Column:
    heading = heading.strip("'")
    match = _UNIT.fullmatch(heading)
    return Column(match[1], match[2].strip()) if match else Column(heading, "")


def _numeric_width(data: list[Row], width: int) -> int:
    """Return the width up to the last column that usually holds a number."""
    counts = Counter(
        index for row in data for index, cell in enumerate(row.cells) if numerals.is_number(cell)
    )
    usual = [index + 1 for index, count in counts.items() if 2 * count >= len(data)]
    return min(width, max(usual, default=width))
