"""A time column as integer nanoseconds: numbers in any unit, durations, dates or times of day."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from itertools import takewhile

import numpy as np
from dateutil import parser

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.recording import note_once
from uncertain_dynamics.recordings.sheets.headings import plain, words
from uncertain_dynamics.recordings.sheets.sheet import Sheet
from uncertain_dynamics.signals.types import SECOND

Times = list[int | None]

_DAY = 86_400 * SECOND
_EPOCH = datetime(1970, 1, 1)
_UNITS = {
    "s": (SECOND, "s|secs?|seconds?"),
    "ms": (10**6, "ms|msecs?|millis|milliseconds?"),
    "us": (10**3, "[uμ]s|[uμ]secs?|micros|microseconds?"),
    "ns": (1, "ns|nsecs?|nanos|nanosecs?|nanoseconds?"),
    "min": (60 * SECOND, "mins?|minutes?"),
    "h": (3600 * SECOND, "h|hrs?|hours?"),
    "d": (_DAY, "d|days?"),
}
# The time of day is split off here, since dateutil rounds it to microseconds and takes 50 µs a row.
_MOMENT = re.compile(
    r"(?:(?P<day>.*?)[T\s,_]+)??"
    r"(?P<hours>\d{1,2}):(?P<minutes>\d\d)(?::(?P<seconds>\d\d))?"
    r"(?:(?:[.,]|:(?=\d{3}))(?P<fraction>\d+))?\s*(?P<half>[AP]M)?"
    r"\s*(?:Z|UTC|[A-Z]{2,3}T)?(?:(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?",
    re.IGNORECASE,
)
_PACKED = re.compile(r"(\d{8}T|)([012]?\d)([0-5]\d)([0-5]\d(?:\.\d*)?Z?)")  # NMEA's hhmmss.ss
_DURATION = re.compile(r"([-+\d.,e]*\d) ?([^\W\d]+)")  # MATLAB's 0.25 sec
_WHOLE_DAYS = re.compile(r"(\d{1,5}) days?")  # pandas' 0 days 00:00:00.25
_LONGEST = 80  # characters


def unit_called(word: str) -> str | None:
    """Return the unit of time that a word spells, if any."""
    key = plain(word)
    return next((unit for unit, (_, names) in _UNITS.items() if re.fullmatch(names, key)), None)


def are_moments(texts: list[str]) -> bool:
    """Whether most cells are times of day, with or without a date."""
    return 2 * sum(_moment(text) is not None for text in texts) > len(texts)


def numbers_in(texts: Iterable[str]) -> Floats:
    """Return the values of those cells that are numbers, and could be times."""
    return np.fromiter((number for number in map(_number, texts) if number is not None), float)


def fitting_units(middle: float, step: float) -> list[str]:
    """Return the units that make a value a recent date, or else its step a vehicle's."""
    seconds = {unit: _UNITS[unit][0] / SECOND for unit in ("s", "ms", "us", "ns")}
    return [
        unit for unit, size in seconds.items() if 1e9 < middle * size < 2**31 and step * size <= 60
    ] or [
        unit
        for unit, size in seconds.items()
        if (1e-4 if unit == "s" else 2e-3) <= step * size <= 5
    ]


def read_times(sheet: Sheet, clock: tuple[int, ...], unit: str, notes: list[str]) -> Times:
    """Return each row's time, or None where it is unreadable."""
    texts = _with_leading_zeros(sheet.texts(clock[0]), notes)
    if unit == "auto" and len(clock) == 1 and not _stated_unit(sheet, clock[0]):
        texts = _with_colons(texts)
    if len(clock) == 2:
        parts = zip(_scaled(texts, "s"), _scaled(sheet.texts(clock[1]), "ns"), strict=True)
        times = [None if a is None or b is None else a + b for a, b in parts]
    elif are_moments(texts):
        times = _from_moments(sheet, texts, notes)
    else:
        if unit == "auto" or sheet.clock is not None:
            unit = _stated_unit(sheet, clock[0]) or _inferred_unit(sheet, clock[0], texts, notes)
        times = _scaled(texts, unit)
    if all(time is None for time in times):
        raise InputError(
            f"{sheet.path}, {sheet.row_word} {sheet.lines[0]}: {texts[0][:40]!r} is no time; write "
            "it like 12.5 or 2024-05-31 14:00:12.5, or set time_column to another column or to none"
        )
    return times


def _with_leading_zeros(texts: list[str], notes: list[str]) -> list[str]:
    """Mend stamps that were printed as two integers, in which 12.051 s reads 12.51000000.

    Their fractions vary in length, though zeros are kept at the end, and none starts with a zero.
    """
    parts = [text.rpartition(".") for text in texts]
    fractions = [tail for _, dot, tail in parts if dot and tail.isdigit() and tail != "0"]
    digits = max(map(len, fractions), default=0)
    short = sum(len(fraction) < digits for fraction in fractions)
    if not short or digits not in (3, 6, 9) or len(set(map(len, texts))) == 1:
        return texts
    if any(each[0] == "0" for each in fractions) or all(each[-1] != "0" for each in fractions):
        return texts
    note = "times lack the leading zeros of their fractions, so 1.5 is read as"
    note_once(notes, f"{note} 1.{'5'.zfill(digits)}")
    return [
        head + dot + (tail.zfill(digits) if dot and tail.isdigit() else tail)
        for head, dot, tail in parts
    ]


def _with_colons(texts: list[str]) -> list[str]:
    """Spell out times of day such as 105959.8, which no count of seconds follows by 110000.0."""
    parts = list(takewhile(bool, map(_PACKED.fullmatch, filter(None, texts))))
    if not parts or len(parts) < len(texts) - texts.count("") - 1:  # The last may be cut short.
        return texts
    steps = np.diff(numbers_in(texts)) % 4000  # A new minute adds 40, and a new hour 4,040.
    if "T" not in texts[0] and not ((steps > 40) & (steps < 45)).any():
        return texts
    return [_PACKED.sub(r"\1\2:\3:\4", text) for text in texts]


def _moment(text: str) -> re.Match[str] | None:
    return _MOMENT.fullmatch(text) if ":" in text and len(text) < _LONGEST else None


def _number(text: str) -> Decimal | None:
    try:
        return Decimal(text) if abs(float(text)) < 1e30 else None
    except (ValueError, ArithmeticError):
        return None


def _scaled(texts: list[str], unit: str) -> Times:
    size = _UNITS[unit][0]
    return [_duration(t) if (n := _number(t)) is None else round(n * size) for t in texts]


def _duration(text: str) -> int | None:
    match = _DURATION.fullmatch(text) if len(text) < _LONGEST else None
    if match and (unit := unit_called(match[2])):
        number = _number(match[1].replace(",", "."))
        return None if number is None else round(number * _UNITS[unit][0])
    return None


def _stated_unit(sheet: Sheet, column: int) -> str | None:
    name, unit = sheet.columns[column]
    if name == "__time":  # PlotJuggler's
        return "s"
    suffix = re.sub(r"^(.*(time|stamp|elapsed)|t(?=_))", "", name.lower()).removeprefix("stamp")
    return unit_called(unit) or unit_called(suffix) or unit_called("".join(words(suffix)[-1:]))


def _inferred_unit(sheet: Sheet, column: int, texts: list[str], notes: list[str]) -> str:
    values = numbers_in(texts)
    if 2 * len(values) <= len(texts) and (not len(values) or any(map(_duration, texts))):
        return "s"  # Each cell has its own unit, or none is a time.
    steps = np.abs(np.diff(values))
    middle, step = (
        float(np.quantile(each, 0.5, method="lower")) if len(each) else 1.0
        for each in (values, steps[steps > 0])
    )
    fitting, name = fitting_units(middle, step), sheet.names[column]
    if len(fitting) != 1:
        raise InputError(
            f"{sheet.path}: the unit of '{name}' is unclear from its step of {step:g}; "
            f"set time_unit to one of {', '.join(_UNITS)}"
        )
    could_be_minutes = step < 1 / 55 and np.ptp(values) < 60  # an hour at 1 Hz or faster
    if fitting[0] != "s" or step >= 1 or could_be_minutes:
        note_once(notes, f"'{name}' is taken to be in {fitting[0]}; set time_unit if it is not")
    return fitting[0]


def _from_moments(sheet: Sheet, texts: list[str], notes: list[str]) -> Times:
    dates = dict.fromkeys(moment["day"] for moment in map(_moment, texts) if moment)
    days = _days(sheet, [text for text in dates if text], notes)
    times: Times = []
    midnight = previous = 0
    for moment in map(_moment, texts):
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


def _days(sheet: Sheet, texts: list[str], notes: list[str]) -> dict[str, int]:
    """Return the days since 1970 of each date, in the order of day and month that suits best."""
    if not texts:
        return {}
    options = [
        {text: day for text in texts if (day := _day(text, first)) is not None}
        for first in ("day", "month", "year")
    ]
    if not options[0]:
        raise InputError(f"{sheet.path}: {texts[0]!r} is no known date; write it like 2024-05-31")
    # Only intervals matter, and a log that passes midnight goes on the next day, not a month on.
    best = min(
        filter(None, options), key=lambda option: max(option.values()) - min(option.values())
    )
    if options[0] != options[1]:
        text, number = next(iter(best.items()))
        reading = date.fromordinal(_EPOCH.toordinal() + number)
        notes.append(f"the date '{text}' is taken as {reading}; write it like that to be sure")
    return best


def _day(text: str, first: str) -> int | None:
    if match := _WHOLE_DAYS.fullmatch(text):
        return int(match[1])
    with suppress(ValueError, ArithmeticError):
        day_first = first == "day" and not text[:4].isdigit()  # No one writes year, day, month.
        order = parser.parserinfo(day_first, yearfirst=first == "year")
        spaced = re.sub(r"\W+", " ", text)
        return (parser.parse(spaced, order, default=_EPOCH, ignoretz=True) - _EPOCH).days
    return None
