"""Which column of a sheet is its time, and in which unit."""

import math
import re
from collections.abc import Collection

import numpy as np

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.sheets.headings import Column, plain, words
from uncertain_dynamics.recordings.sheets.sheet import Sheet
from uncertain_dynamics.recordings.sheets.times import fitting_units, is_moment, unit_called
from uncertain_dynamics.signals.settings import SignalSettings

# In order of preference. Each may be followed by a unit, as in time_ms.
TIME_NAMES = ("time", "timestamp", "stamp", "datetime", "elapsed", "elapsedtime", "seconds", "date")
_TIME_WORD = re.compile(r"time|stamp|elapsed|epoch|clock|^(tout|ts|utc|secs?|millis|micros)$")
_NANOSECONDS = re.compile(r"(.*?)(nanosec|nsec)(s|onds)?")
_LEAST_STEPS = 8  # to call a column steady
_DEFAULT_PERIOD = SignalSettings.model_fields["sample_period"].default


def looks_like_time(name: str) -> bool:
    """Whether a name alone suggests a time."""
    member = name.rpartition(".")[2]
    return member == "t" or any(map(_TIME_WORD.search, words(member)))


def find_clock(
    sheet: Sheet, settings: SignalSettings, taken: Collection[int], notes: list[str]
) -> tuple[int, ...]:
    """Return the time column, or those of seconds and nanoseconds, or none.

    `taken` are the columns that hold signals.
    """
    name = settings.time_column
    if sheet.clock is not None:
        return (sheet.clock,)
    if name == "none":
        return ()
    if name != "auto":
        return given_clock(sheet, name)
    named = _by_standard_name(sheet)
    pair = _seconds_and_nanoseconds(sheet)
    if pair and named in (None, *pair):
        return pair
    if named is not None:
        return () if named in taken else (named,)
    free = [column for column in range(len(sheet.columns)) if column not in taken]
    found = [c for c in free if looks_like_time(sheet.names[c]) and _rises(sheet.preview(c))]
    # A distance may rise steadily too, so this guess gives way to the user's own period.
    if not found and settings.sample_period == _DEFAULT_PERIOD:
        found = [column for column in free if _ticks(sheet.preview(column), sheet.columns[column])]
    if found:
        notes.append(
            f"column '{sheet.names[found[0]]}' rises steadily, so it is taken as the time; "
            "set time_column if it is not"
        )
    return tuple(found[:1])


def given_clock(sheet: Sheet, name: str) -> tuple[int, ...]:
    """Return the columns that `time_column` names."""
    parts = [name] if sheet.find(name) is not None else [p.strip() for p in name.split(",", 1)]
    found = [column for part in parts if (column := sheet.find_or_count(part)) is not None]
    if len(found) < len(parts):
        raise InputError(f"{sheet.path} has no column '{name}'; correct time_column")
    return tuple(found)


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


def _numbers(texts: list[str]) -> list[float]:
    numbers = []
    for text in texts:
        try:
            numbers.append(float(text.partition(" ")[0]))  # a duration has its unit after a space
        except ValueError:
            continue
    return [number for number in numbers if math.isfinite(number) and abs(number) < 1e30]


def _rises(texts: list[str]) -> bool:
    if 2 * sum(map(is_moment, texts)) > len(texts):
        return len(set(texts)) > 1
    steps = np.diff(_numbers(texts))
    return bool((steps > 0).sum() > max(9 * (steps < 0).sum(), len(steps) / 10))


def _ticks(texts: list[str], column: Column) -> bool:
    """Whether a column with no telling name rises like a clock, and not like a row counter."""
    if len(texts) <= _LEAST_STEPS or not _rises(texts):
        return False
    if is_moment(texts[0]):
        return True
    values = _numbers(texts)
    if len(values) <= _LEAST_STEPS or (column.unit and not unit_called(column.unit)):
        return False
    steps = np.diff(values)
    step, middle = float(np.median(steps)), float(np.median(values))
    counts_rows = step == 1 and middle < 1e9 and not column.unit
    steady = np.mean(np.abs(steps - step) <= step / 2) >= 0.8
    # A speed or a distance that grows has steps that drift, and a clock has not.
    early, late = (np.median(part) for part in np.array_split(steps, 2))
    even = abs(early - late) <= step / 10
    known_unit = bool(column.unit) or len(fitting_units(middle, step)) == 1
    return bool(steady and even and known_unit and not counts_rows)
