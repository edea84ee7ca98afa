"""Spreadsheets. Each worksheet is read as the text table that it would be exported as."""

from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.csv.numerals import is_number
from uncertain_dynamics.recordings.csv.sheet import TextSheet
from uncertain_dynamics.recordings.csv.table import TextTable
from uncertain_dynamics.recordings.recording import Progress
from uncertain_dynamics.recordings.sheets.headings import plain
from uncertain_dynamics.recordings.sheets.sheet import PREVIEW_ROWS, Run
from uncertain_dynamics.signals.settings import SignalSettings


def read_workbook(path: Path, settings: SignalSettings, progress: Progress | None) -> Run:
    """Open a workbook. Worksheets with the same four or more headings are one table."""
    from python_calamine import CalamineWorkbook

    run, book, parts = Run([path]), CalamineWorkbook.from_path(str(path)), dict[str, list[str]]()
    for name in book.sheet_names:
        rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        try:
            width = len(TextTable(path, lines=_lines(rows[:PREVIEW_ROWS])).columns)
            # A cell beside the table is a remark, where in a text it would spoil its row.
            table = TextTable(path, settings.decimal_mark, lines := _lines(rows, width))
        except InputError as error:
            run.notes += [f"left out: the worksheet '{name}': {error}"] * bool(rows)
            continue
        sheet = TextSheet(table, name)
        # Letter case, order and a column of remarks do not make it another table.
        numeric = [n for at, n in enumerate(sheet.names) if any(map(is_number, sheet.preview(at)))]
        keys = [str(sorted(map(plain, each))) for each in (sheet.names, numeric) if len(each) > 3]
        if earlier := next((parts[key] for key in keys if key in parts), None):
            earlier += lines[table.header_line - 1 if table.has_header else 0 :]
            run.notes.append(f"the worksheet '{name}' follows an earlier one with its headings")
        else:
            parts |= dict.fromkeys(keys, lines)
            run.sheets.append(sheet)
    if run.notes and not run.sheets:
        raise InputError("; ".join(run.notes).replace("left out: ", ""))
    if len(run.sheets) == 1:
        run.sheets[0].name = path.stem
    return run


def _lines(rows: Sequence[Sequence[object]], width: int | None = None) -> list[str]:
    return [",".join(map(_text, row[:width])) for row in rows]


def _text(cell: object) -> str:
    if isinstance(cell, float):  # With an exponent, no setting takes its point for a separator.
        return repr(cell) + "e0" * ("e" not in repr(cell))
    if isinstance(cell, timedelta):
        return f"{cell.total_seconds()} s"
    text = f"{cell} 00:00" if type(cell) is date else " ".join(str(cell).split())
    return '"' + text.replace('"', '""') + '"' if text else ""
