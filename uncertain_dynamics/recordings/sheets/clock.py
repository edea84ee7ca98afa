"""Which column of a sheet is its time, and in which unit."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.sheets.headings import Column, plain, words
from uncertain_dynamics.recordings.sheets.sheet import Sheet
from uncertain_dynamics.recordings.sheets.times import (
    are_moments,
    fitting_units,
    numbers_in,
    unit_called,
)
from uncertain_dynamics.signals.settings import SignalSettings

# In order of preference. Each may be followed by a unit, as in time_ms.
TIME_NAMES = ("time", "timestamp", "stamp", "datetime", "elapsed", "elapsedtime", "seconds", "date")
_TIME_WORD = re.compile(r"time|stamp|elapsed|epoch|clock|^(tout|ts|utc|secs?|millis|micros)$")
_NANOSECONDS = re.compile(r"(.*?)(nanosec|nsec)(s|onds)?")
COUNTER = re.compile(r"^(|[ikn]|id|no|nr|unnamed0)$|index|idx|seq|row|sample|count|frame|step")
_LEAST_RISING = 2 / 3  # of the rows: a coarser clock cannot tell them apart
_LEAST_STEPS = 8  # to call a column steady
_DEFAULT_PERIOD = SignalSettings.model_fields["sample_period"].default


def looks_like_time(name: str) -> bool:
    """Whether a name alone suggests a time."""
    member = name.rpartition(".")[2]
    return member == "t" or any(map(_TIME_WORD.search, words(member)))


def find_clock(
    sheet: Sheet,
    sheets: Sequence[Sheet],
    settings: SignalSettings,
    taken: Collection[int],
    notes: list[str],
) -> tuple[int, ...]:
    """Return a sheet's time column, or those of seconds and nanoseconds, or none.

    `sheets` are all of its run's, and `taken` are its columns that hold signals.
    """
    name, alone = settings.time_column, len(sheets) == 1
    if sheet.clock is not None:
        return (sheet.clock,)
    if name == "none":
        return ()
    if name != "auto":
        if given := _given_clock(sheet, name):
            return given
        if not any(_given_clock(other, name) for other in sheets):  # It may be meant for another.
            raise InputError(f"{sheet.path} has no column '{name}'; correct time_column")
    named = _by_standard_name(sheet)
    pair = _seconds_and_nanoseconds(sheet)
    if pair and named in (None, *pair):
        return pair
    if named is not None:
        return () if named in taken else (named,)
    free = [column for column in range(len(sheet.columns)) if column not in taken]
    named_so = [column for column in free if looks_like_time(sheet.names[column])]
    shares = {column: _rising_share(sheet.preview(column)) for column in named_so}
    best = max(shares, key=lambda column: round(shares[column], 1), default=None)
    if best is None or shares[best] <= (_LEAST_RISING if alone else 0):
        best = next((c for c in free if _ticks(sheet.preview(c), sheet.columns[c])), None)
    if best is None:
        return ()
    finding = f"column '{sheet.names[best]}' rises steadily"
    if alone and settings.sample_period != _DEFAULT_PERIOD:
        notes.append(f"{finding}, but sample_period is set; set time_column if it is the time")
        return ()
    notes.append(f"{finding}, so it is taken as the time; set time_column if it is not")
    return (best,)


def _given_clock(sheet: Sheet, name: str) -> tuple[int, ...]:
    """Return the columns that `time_column` names."""
    parts = [name] if sheet.find(name) is not None else [p.strip() for p in name.split(",", 1)]
    found = [column for part in parts if (column := sheet.find_or_count(part)) is not None]
    return tuple(found) if len(found) == len(parts) else ()


def _by_standard_name(sheet: Sheet) -> int | None:
    for stem in TIME_NAMES:
        for name in sheet.names:
            key = plain(name)
            if key == stem or (key.startswith(stem) and unit_called(key.removeprefix(stem))):
                return sheet.find(name)
    # A capital T is a temperature or a thrust as often as a time, unless it has a time's unit.
    for name, unit in sheet.columns:
        stem, _, suffix = name.partition("_")
        if stem.lower() == "t" and (unit_called(unit or suffix) or name == "t"):
            return sheet.find(name)
    return 0 if sheet.columns[0] == ("T", "") else None


def _seconds_and_nanoseconds(sheet: Sheet) -> tuple[int, ...]:
    keys = [plain(name) for name in sheet.names]
    for fraction, key in enumerate(keys):
        if len(key) < 200 and (match := _NANOSECONDS.fullmatch(key)):
            for whole in ("sec", "secs", "seconds", ""):
                if match[1] + whole and match[1] + whole in keys:
                    return keys.index(match[1] + whole), fraction
    return ()


def rises(values: NDArray[Any]) -> bool:
    """Whether values rise over nine times as often as they fall."""
    return bool((values[1:] > values[:-1]).sum() > 9 * (values[1:] < values[:-1]).sum())


def _rising_share(texts: list[str]) -> float:
    """Return the share of the rows in which a column rises, or 0 if it also falls often."""
    if are_moments(texts):
        return (len(set(texts)) - 1) / max(len(texts) - 1, 1)
    values = _magnitudes(texts)
    return int((np.diff(values) > 0).sum()) / (len(texts) - 1) if rises(values) else 0.0


def _magnitudes(texts: list[str]) -> Floats:
    return numbers_in(text.partition(" ")[0] for text in texts)  # A duration's unit follows.


def _ticks(texts: list[str], column: Column) -> bool:
    """Whether a column with no telling name rises like a clock, and not like a row counter."""
    if len(texts) <= _LEAST_STEPS or _rising_share(texts) <= _LEAST_RISING:
        return False
    if are_moments(texts):
        return True
    values = _magnitudes(texts)
    if len(values) <= _LEAST_STEPS or (column.unit and not unit_called(column.unit)):
        return False
    steps = np.diff(values)
    step, middle = float(np.median(steps)), float(np.median(values))
    numbering = step == 1 or (step.is_integer() and COUNTER.search(plain(column.name)))
    counts_rows = numbering and middle < 1e9 and not column.unit
    steady = np.mean(np.abs(steps - step) <= step / 2) >= 0.8
    # A speed or a distance that grows has steps that drift, and a clock has not.
    early, late = (np.median(part) for part in np.array_split(steps, 2))
    even = abs(early - late) <= step / 10
    known_unit = bool(column.unit) or len(fitting_units(middle, step)) == 1
    return bool(steady and even and known_unit and not counts_rows)
