"""A table's time column, as integer nanoseconds: numbers in any unit, dates or times of day."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from itertools import pairwise
from statistics import median_low

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.csv.table import Row, TextTable, plain
from uncertain_dynamics.signals.types import SECOND

_DAY = 86_400 * SECOND
_UNITS = {
    "s": (SECOND, "s|secs?|seconds?"),
    "ms": (10**6, "ms|msecs?|millis|milliseconds?"),
    "us": (10**3, "[uμ]s|[uμ]secs?|micros|microseconds?"),
    "ns": (1, "ns|nsecs?|nanos|nanosecs?|nanoseconds?"),
    "min": (60 * SECOND, "mins?|minutes?"),
    "h": (3600 * SECOND, "h|hours?"),
    "d": (_DAY, "d|days?"),
}
# In order of preference. Each may be followed by a unit, as in time_ms.
TIME_NAMES = ("time", "timestamp", "stamp", "datetime", "elapsed", "elapsedtime", "seconds", "date")
_MOMENT = re.compile(
    r"(?:(?P<day>.*?)[T\s,_]+)??"
    r"(?P<hours>\d{1,2}):(?P<minutes>\d\d)(?::(?P<seconds>\d\d))?(?:[.,](?P<fraction>\d+))?"
    r"\s*(?P<half>[AP]M)?\s*(?:Z|UTC|GMT)?(?:(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?",
    re.IGNORECASE,
)
_DAY_FORMATS = ("%Y %m %d", "%d %m %y", "%m %d %y", "%d %m %Y", "%m %d %Y", "%Y%m%d")
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%a %d %b %Y")


def find_time(table: TextTable, name: str = "auto") -> int | None:
    """Return the time column. `name` is its heading, `auto` or `none`."""
    if name == "none":
        return None
    if name != "auto":
        if (index := table.find(name)) is None:
            raise InputError(f"{table.path} has no column '{name}'; correct time_column")
        return index
    for stem in TIME_NAMES:
        for column in table.columns:
            key = plain(column.name)
            if key == stem or (key.startswith(stem) and _unit_called(key.removeprefix(stem))):
                return table.find(column.name)
    # A capital T is a temperature or a thrust as often as a time, unless it has a time's unit.
    for column in table.columns:
        stem, _, suffix = column.name.partition("_")
        if stem.lower() == "t" and (_unit_called(column.unit or suffix) or column.name == "t"):
            return table.find(column.name)
    return 0 if table.columns[0] == ("T", "") else None


def read_times(
    table: TextTable, column: int, rows: Sequence[Row], unit: str = "auto"
) -> tuple[list[int | None], list[str]]:
    """Return each row's time, None where it is unreadable, and notes on what was assumed."""
    notes: list[str] = []
    moments = [_MOMENT.fullmatch(row.cells[column]) for row in rows]
    if 2 * sum(map(bool, moments)) > len(rows):
        times = _from_moments(table, moments, notes)
    else:
        times = _from_numbers(table, column, rows, unit, notes)
    if rows and all(time is None for time in times):
        raise InputError(
            f"{table.path}, line {rows[0].line}: '{rows[0].cells[column]}' is no time; write it "
            "like 12.5 or 2024-05-31 14:00:12.5, or set time_column to another column or to none"
        )
    return times, notes


def _unit_called(word: str) -> str | None:
    names = (unit for unit, (_, words) in _UNITS.items() if re.fullmatch(words, plain(word)))
    return next(names, None)


def _from_numbers(
    table: TextTable, column: int, rows: Sequence[Row], unit: str, notes: list[str]
) -> list[int | None]:
    # Decimals, because a float cannot hold the nanoseconds of a date.
    values: list[Decimal | None] = [None] * len(rows)
    for index, row in enumerate(rows):
        with suppress(RejectedError, ArithmeticError):
            text = table.numeral(row, column)
            values[index] = Decimal(text) if abs(float(text)) < 1e30 else None
    known = [value for value in values if value is not None]
    if not known:
        return [None] * len(rows)
    if unit == "auto":
        unit = _stated_unit(table, column) or _inferred_unit(table, column, known, notes)
    return [None if value is None else round(value * _UNITS[unit][0]) for value in values]


def _stated_unit(table: TextTable, column: int) -> str | None:
    name, unit = table.columns[column]
    if name == "__time":  # PlotJuggler's
        return "s"
    suffix = re.sub(r"^(.*(time|stamp|elapsed)|t(?=_))", "", name.lower()).removeprefix("stamp")
    return _unit_called(unit) or _unit_called(suffix)


def _inferred_unit(table: TextTable, column: int, values: list[Decimal], notes: list[str]) -> str:
    """Choose the unit that makes the values recent dates, or else their step a vehicle's."""
    middle = float(median_low(values))
    step = float(median_low([abs(b - a) for a, b in pairwise(values) if a != b] or [Decimal(1)]))
    seconds = {unit: _UNITS[unit][0] / SECOND for unit in ("s", "ms", "us", "ns")}
    fitting = [
        unit for unit, size in seconds.items() if 1e9 < middle * size < 2**31 and step * size <= 60
    ] or [
        unit
        for unit, size in seconds.items()
        if (1e-4 if unit == "s" else 2e-3) <= step * size <= 5
    ]
    name = table.columns[column].name
    if len(fitting) != 1:
        raise InputError(
            f"{table.path}: the unit of '{name}' is unclear from its step of {step:g}; "
            f"set time_unit to one of {', '.join(_UNITS)}"
        )
    if fitting[0] != "s" or step >= 1:
        notes.append(f"'{name}' is taken to be in {fitting[0]}; set time_unit if it is not")
    return fitting[0]


def _from_moments(
    table: TextTable, moments: list[re.Match[str] | None], notes: list[str]
) -> list[int | None]:
    days = _days(table, [moment["day"] for moment in moments if moment and moment["day"]], notes)
    times: list[int | None] = []
    midnight = previous = 0
    for moment in moments:
        if moment is None or (days and moment["day"] not in days):
            times.append(None)
            continue
        time = _time_of_day(moment)
        if days:
            midnight = days[moment["day"]] * _DAY
        elif time < previous - _DAY // 2:
            midnight += _DAY
        previous = time
        times.append(midnight + time)
    return times


def _time_of_day(moment: re.Match[str]) -> int:
    hours, minutes = int(moment["hours"]), int(moment["minutes"])
    seconds = int(moment["seconds"] or 0)
    if moment["fraction"] and not moment["seconds"]:  # a stopwatch's 12:34.5
        hours, minutes, seconds = 0, hours, minutes
    if moment["half"]:
        hours = hours % 12 + 12 * (moment["half"].upper() == "PM")
    if zone := moment["zone"]:
        hours -= int(zone)
        minutes -= int(zone[0] + (moment["zone_minutes"] or "0"))
    fraction = int((moment["fraction"] or "").ljust(9, "0")[:9])
    return (3600 * hours + 60 * minutes + seconds) * SECOND + fraction


def _days(table: TextTable, texts: list[str], notes: list[str]) -> dict[str, int]:
    """Return the days since 1970 of each date, in the one format that suits them best."""
    if not texts:
        return {}
    options: list[dict[str, int]] = []
    for pattern in _DAY_FORMATS + _NAMED_MONTHS:
        options.append({})
        for text in dict.fromkeys(texts):
            with suppress(ValueError):
                day = datetime.strptime(re.sub(r"\W+", " ", text).strip(), pattern).date()
                options[-1][text] = (day - date(1970, 1, 1)).days
    most = max(map(len, options))
    if not most:
        raise InputError(f"{table.path}: '{texts[0]}' is no known date; write it like 2024-05-31")
    options = [option for option in options if len(option) == most]
    # Only intervals matter, and a log that passes midnight goes on the next day, not a month on.
    best = min(options, key=lambda option: max(option.values()) - min(option.values()))
    if any(option != best for option in options):
        text, number = next(iter(best.items()))
        reading = date.fromordinal(date(1970, 1, 1).toordinal() + number)
        notes.append(f"the date '{text}' is taken as {reading}; write it like that to be sure")
    return best
