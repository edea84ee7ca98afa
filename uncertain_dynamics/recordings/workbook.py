"""Spreadsheets. Each worksheet is read as the text table that it would be exported as."""

import csv
import weakref
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.csv.sheet import TextSheet
from uncertain_dynamics.recordings.csv.table import TextTable
from uncertain_dynamics.recordings.recording import Progress
from uncertain_dynamics.recordings.sheets.sheet import Run
from uncertain_dynamics.signals.settings import SignalSettings


def read_workbook(path: Path, settings: SignalSettings, progress: Progress | None) -> Run:
    """Open a workbook. Wide worksheets that start alike are one table, and others are topics."""
    from python_calamine import CalamineWorkbook

    run, tables = Run([path]), dict[object, tuple[str, list[object]]]()
    with CalamineWorkbook.from_path(path) as book:
        for name in book.sheet_names:
            if rows := book.get_sheet_by_name(name).to_python():
                tables.setdefault(tuple(rows[0]) if len(rows[0]) > 3 else name, (name, []))[1].extend(rows)
    for name, lines in tables.values():
        text = Path(folder := mkdtemp(), path.name)
        try:
            with text.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(lines)
            table = TextTable(text, settings.decimal_mark, progress)
        except InputError:
            rmtree(folder)
            run.notes.append(f"left out: the worksheet '{name}' of {path}: it holds no table")
            continue
        weakref.finalize(table, rmtree, folder, ignore_errors=True)
        table.path = path
        run.sheets.append(TextSheet(table))
        run.sheets[-1].name = name if len(tables) > 1 else path.stem
    return run
