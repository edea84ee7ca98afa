"""Reads a labelled stream from a table, in the order of its rows."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uncertain_dynamics.classifier.dirichlet import Labels
from uncertain_dynamics.classifier.labels import MOST_CLASSES
from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats, RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.csv import numerals
from uncertain_dynamics.recordings.csv.sheet import TRUTH, TextSheet
from uncertain_dynamics.recordings.csv.table import TextRow, TextTable, is_blank
from uncertain_dynamics.recordings.formats import WORKBOOK, format_of, read_run
from uncertain_dynamics.recordings.sheets.clock import COUNTER, TIME_NAMES, looks_like_time, rises
from uncertain_dynamics.recordings.sheets.headings import plain, words
from uncertain_dynamics.recordings.sheets.skipped import SkippedRows
from uncertain_dynamics.recordings.sheets.times import numbers_in
from uncertain_dynamics.signals.settings import SignalSettings

_LABEL_NAMES = ("label", "class", "target")
_REAL_CLASSES = {"none", "-"}  # Blanks as numbers, but as labels "no fault" and "negative".
_ROWS_TO_JUDGE = 2000
_FEW_CLASSES = 10


class LabelledStream(NamedTuple):
    """`inputs`, (n, features), and `labels`, (n,), as indices into `classes`."""

    inputs: Floats
    labels: Labels
    classes: list[str]
    features: list[str]
    label_column: str
    dropped: dict[str, int]
    notes: list[str]


def read_labelled(
    path: Path, label: str | None = None, features: Sequence[str] = (), decimal_mark: str = "auto"
) -> LabelledStream:
    """Read a table. Rows with a missing or bad cell are counted and left out.

    By default the label is the column called label, class or target, or else the last, and the
    features are the other columns of numbers, less row numbers and times.
    """
    table, unread = _first_table(path, decimal_mark)
    if not table.has_header:
        raise InputError(f"{path} has no header row; add one that names its columns")
    skipped = SkippedRows()
    rows = []
    for row in table.rows(comments=True):
        fits = len(row.cells) == len(table.columns)
        if row.comment:
            if fits and any(map(numerals.is_number, row.cells)):
                skipped.add(row.line, "comment", "if it is none, quote its first cell")
        elif fits:
            rows.append(row)
        else:
            skipped.add(row.line, "wrong_size", f"{len(row.cells)} cells")
    if not rows:
        raise InputError(f"{path} has no row that fits its header; give rows below it")
    target = _find(table, label, "--label") if label else _label_column(table)
    columns = [_find(table, name, "--features") for name in features]
    columns, notes = (columns, []) if columns else _feature_columns(table, rows, target)
    if target in columns or not columns:
        raise InputError(f"{path} needs a column of numbers besides the label; check --features")

    inputs, labels, given = [], [], Counter[str]()
    for row in rows:
        try:
            name = _label(table, row, target)
            given[name] += 1
            inputs.append([_value(table, row, each) for each in columns])
            labels.append(name)
        except RejectedError as error:
            skipped.add(row.line, error.reason, str(error))
    if not labels:
        raise InputError(f"{path} has no usable row: {skipped.notes()[0]}")

    losses = [
        f"the class {name!r} lost {lost} of its {given[name]} rows; fill in their cells, or leave "
        "the column out of --features"
        for name, lost in (given - Counter(labels)).items()
        if 2 * lost > given[name]
    ]
    names = [column.name for column in table.columns]
    classes = sorted(set(labels), key=_order)
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise InputError(
            f"{path}: column '{names[target]}' has {len(classes)} different labels, where 2 to "
            f"{MOST_CLASSES} are needed; "
            + "; ".join(
                [*skipped.notes()[:1], *losses[:1], "name the column of classes with --label"]
            )
        )
    guessed = not label and plain(names[target]) not in _LABEL_NAMES
    if guessed and len(classes) > max(len(labels) / 4, _FEW_CLASSES):
        raise InputError(
            f"{path}: the last column, '{names[target]}', has {len(classes)} different values in "
            f"{len(labels)} rows; name the column of classes with --label"
        )
    notes += unread + skipped.notes() + losses + _likely_typing_mistakes(labels)
    indices = {name: index for index, name in enumerate(classes)}
    return LabelledStream(
        np.array(inputs),
        np.array([indices[name] for name in labels]),
        classes,
        [names[column] for column in columns],
        names[target],
        dict(skipped.counts),
        notes,
    )


def _first_table(path: Path, decimal_mark: str) -> tuple[TextTable, list[str]]:
    """Return a text file's table or a workbook's first, and notes on the rest."""
    if format_of(path) is not WORKBOOK:
        return TextTable(path, decimal_mark), []
    run = read_run(path, SignalSettings.parse({"decimal_mark": decimal_mark}), None)
    first, *others = run.sheets
    assert isinstance(first, TextSheet)
    return first.table, run.notes + [f"left out: the worksheet '{each.name}'" for each in others]


def _likely_typing_mistakes(labels: list[str]) -> list[str]:
    counts, notes = Counter(labels), []
    stems = {name: name.casefold().rstrip(".,;:!") for name in sorted(counts)}
    spellings = Counter(stems.values())
    if alike := [name for name, stem in stems.items() if spellings[stem] > 1]:
        notes.append(
            f"the classes {', '.join(map(repr, alike))} differ only in case or punctuation, "
            "and are kept apart"
        )
    if lone := [name for name in stems if counts[name] == 1 and name not in alike]:
        notes.append(f"classes with one row each, perhaps mistyped: {', '.join(map(repr, lone))}")
    return notes


def _find(table: TextTable, name: str, option: str) -> int:
    column = table.find(name)
    if column is None:
        names = ", ".join(column.name for column in table.columns)
        raise InputError(f"{table.path} has no column '{name}'; give {option} one of {names}")
    return column


def _label_column(table: TextTable) -> int:
    named = [at for at, column in enumerate(table.columns) if plain(column.name) in _LABEL_NAMES]
    if len(named) > 1:
        names = " or ".join(table.columns[at].name for at in named)
        raise InputError(f"{table.path}: the label may be {names}; choose one with --label")
    return named[0] if named else len(table.columns) - 1


def _feature_columns(
    table: TextTable, rows: list[TextRow], target: int
) -> tuple[list[int], list[str]]:
    """Return the default features, and notes on the other columns."""
    sample = rows[:: 1 + len(rows) // _ROWS_TO_JUDGE]
    columns, texts, clocks = [], [], []
    for at, (name, _) in enumerate(table.columns):
        if at == target:
            continue
        cells = [row.cells[at] for row in sample if not is_blank(row.cells[at])]
        if 2 * sum(numerals.is_number(c) or c.lower() in TRUTH for c in cells) <= len(cells):
            texts.append(name)
        elif _is_time_or_row_number(table, rows, at):
            clocks.append(name)
        else:
            columns.append(at)
    reasons = {
        "text; write numbers to use them": texts,
        "times or row numbers; choose columns with --features": clocks,
    }
    return columns, [
        f"left out the columns {', '.join(map(repr, names))} as {reason}"
        for reason, names in reasons.items()
        if names
    ]


def _is_time_or_row_number(table: TextTable, rows: list[TextRow], column: int) -> bool:
    """The name proposes and the values decide, since T may be a temperature, and Id a current."""
    name, mark = table.columns[column].name, table.mark or "."
    time = looks_like_time(name) or plain(name) in ("t", *TIME_NAMES)
    if not time and not any(map(COUNTER.search, [plain(name), *words(name)])):
        return False
    values = numbers_in(numerals.numeral(row.cells[column], mark) or "" for row in rows)
    if rises(values) or rises(-values):  # A count of events rises too, but not in most rows.
        return time or bool(np.median(abs(np.diff(values))) >= 1)
    # The row numbers of a table that was shuffled, and perhaps sampled or joined to another.
    is_index = plain(name) in ("", "unnamed0") or len(set(values)) == len(values)
    return is_index and not (values % 1).any()


def _value(table: TextTable, row: TextRow, column: int) -> float:
    truth = TRUTH.get(row.cells[column].lower())
    value = float(table.numeral(row, column)) if truth is None else truth
    if not abs(value) <= LARGEST_VALUE:
        reason = "out_of_range" if math.isfinite(value) else "non_finite"
        raise RejectedError(reason, f"{table.columns[column].name} is {value}")
    return value


def _label(table: TextTable, row: TextRow, column: int) -> str:
    """Return the label, with 1, 1.0 and 1,0 as one class."""
    cell = " ".join(unicodedata.normalize("NFKC", row.cells[column]).split())
    if numerals.is_number(cell):
        number = Decimal(table.numeral(row, column))
        if number.is_finite():
            return f"{number.normalize() + 0:f}" if abs(number.adjusted()) < 28 else cell
    elif not is_blank(cell) or cell.lower() in _REAL_CLASSES:
        return cell
    raise RejectedError("missing_label", f"{table.columns[column].name} is {cell!r}")


def _order(label: str) -> tuple[float, str]:
    number = numerals.numeral(label, ".")
    return float(number) if number else math.inf, label
