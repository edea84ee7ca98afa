"""Stamps for a sheet's rows: positive, small enough for a ROS header, and in recorded order."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.sheets.headings import listed
from uncertain_dynamics.recordings.sheets.joins import find_joins
from uncertain_dynamics.recordings.sheets.sheet import Integers, Mask, Sheet
from uncertain_dynamics.signals.checks.clocks import SAME_CLOCK
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import SECOND, nanoseconds

HEADER_LIMIT = 2**31 * SECOND
UNKNOWN = -1
_YEAR = 365 * 86_400 * SECOND
_ROWS_TO_CONFIRM_JUMP = 3
_JITTER = SECOND // 2


def segment_gap(settings: SignalSettings, period: float) -> float:
    """Return seconds enough for the sampler to end a segment, whatever its settings."""
    return max(12 * period, 3.0, 3 / settings.sample_rate, 1.5 * (settings.max_gap or 0))


def counted_stamps(
    sheet: Sheet, rows: Integers, velocities: Floats, settings: SignalSettings, notes: list[str]
) -> Integers:
    """Space some rows by `sample_period`, with a gap at each join. Skipped rows keep their slot."""
    period, slots = settings.sample_period, sheet.slots[rows]
    joins = find_joins(velocities, slots)
    notes.append(
        f"no time column: rows are taken as {period:g} s apart; "
        "set sample_period or time_column if they are not"
    )
    if lines := [str(line) for line in sheet.lines[rows][joins].tolist()]:
        where = f"{sheet.row_word} {listed(lines, 10)}"
        notes.append(f"{len(lines) + 1} segments, since the velocity jumps at {where}")
    step = nanoseconds(period)
    pause = nanoseconds(min(segment_gap(settings, period), 86_400)) - step
    stamps = np.full(len(sheet.lines), UNKNOWN)
    stamps[rows] = SECOND + slots * step + np.cumsum(joins) * pause
    return stamps


def fitted_stamps(columns: Sequence[list[int | None]], name: str) -> list[Integers]:
    """Shift the times of a run's sheets together, by whole seconds, until they fit a header.

    A time that is unreadable, or a stray, becomes UNKNOWN.
    """
    for times in columns:
        _forget_distant(times)
        rows = np.flatnonzero([time is not None for time in times])
        # A row that is nearer may be a slow sensor's, in a table of several.
        for row in rows[_strays(np.array([times[row] for row in rows], float), SAME_CLOCK)]:
            times[row] = None
    years = sorted({time // _YEAR for times in columns for time in times if time is not None})
    first, last = _extremes(columns)
    shifts = dict.fromkeys(years, 0)
    if last - first >= HEADER_LIMIT - 2 * SECOND:
        # The clock was set by a lifetime. The empty years between are of no use to anybody.
        for earlier, later in pairwise(years):
            shifts[later] = shifts[earlier] - max(later - earlier - 2, 0) * _YEAR
        last += shifts[years[-1]]
    start = 0 if first > 0 and last < HEADER_LIMIT else SECOND - first // SECOND * SECOND
    if last + start >= HEADER_LIMIT:
        raise InputError(f"the times in {name} span over 68 years; check time_column and time_unit")
    return [
        np.fromiter(
            (UNKNOWN if t is None else t + start + shifts[t // _YEAR] for t in times), np.int64
        )
        for times in columns
    ]


def runs_backward(sheet: Sheet, stamps: Integers, is_lead: bool, notes: list[str]) -> bool:
    """Check the order of a sheet's stamps, and return whether the newest comes first."""
    steps = np.diff(stamps)
    back, repeats = int((steps < 0).sum()), int((steps == 0).sum())
    if is_lead and repeats > 1 and 3 * repeats > len(steps):
        raise InputError(
            f"{sheet.path}: {repeats} of {len(stamps)} rows repeat the time before them; export "
            "the time with more digits, or set time_column to none and give sample_period"
        )
    if back > 0.9 * (len(steps) - repeats):
        notes.append("the newest row comes first, so the rows are read from the end")
        return True
    if back and is_lead:
        notes.append(f"the time goes back {back} time{'s' * (back > 1)}; rows keep their order")
    return False


def recorded_order(columns: Sequence[Integers]) -> Integers:
    """Return the order in which to play several sheets' stamps, indexing them joined end to end.

    Each keeps its own order. Where the clock was set back, all that came before goes first.
    """
    in_line = [_in_line(stamps) for stamps in columns]
    stretches = [np.split(stamps, _resets(stamps)) for stamps in in_line]
    reference = max(stretches, key=len)
    eras, times = [], []
    for own in stretches:
        era = -1
        for index, stretch in enumerate(own):
            # A sheet that started late or ended early has missed some of the resets.
            options = range(era + 1, len(reference) - (len(own) - 1 - index))
            era = max(options, key=lambda option: _overlap(stretch, reference[option]))
            eras.append(np.full(len(stretch), era))
            # Sorted by the earliest time still to come, a stamp that is ahead holds up nothing.
            times.append(np.minimum.accumulate(stretch[::-1])[::-1])
    return np.lexsort((np.concatenate(times), np.concatenate(eras)))


def _strays(times: Floats, tolerance: int) -> Mask:
    """Mark the times that are out of line with those on both sides, which agree with each other.

    A stray is further off than `tolerance`, and than the rows' usual spacing can explain. More
    than two different times in a row are no strays, but a clock that was set.
    """
    is_new = np.diff(times, prepend=np.nan) != 0
    distinct = times[is_new]
    if len(distinct) < _ROWS_TO_CONFIRM_JUMP:
        return np.zeros(len(times), bool)
    step = float(np.quantile(np.diff(distinct), 0.5, method="higher"))
    distinct *= np.sign(step)  # The newest row may come first.
    limit = tolerance + _ROWS_TO_CONFIRM_JUMP * abs(step)
    strays = np.zeros(len(distinct), bool)
    for start in map(int, 1 + np.flatnonzero(np.abs(np.diff(distinct)) > limit)):
        before = distinct[next(row for row in reversed(range(start)) if not strays[row])]
        for end in range(start + 1, min(start + _ROWS_TO_CONFIRM_JUMP, len(distinct))):
            between, after = distinct[start:end], distinct[end]
            if before <= after and np.all((between < before - limit) | (between > after + limit)):
                strays[start:end] = True
                break
    return np.asarray(strays[np.cumsum(is_new) - 1])


def _in_line(stamps: Integers) -> Integers:
    """Give each stray the stamp before it."""
    rows = np.where(_strays(stamps.astype(float), _JITTER), 0, np.arange(len(stamps)))
    return stamps[np.maximum.accumulate(rows)]


def _resets(stamps: Integers) -> list[int]:
    """Return the rows at which the clock went back and stayed back."""
    return [
        row
        for row in (1 + np.flatnonzero(np.diff(stamps) < -_JITTER)).tolist()
        if stamps[row : row + _ROWS_TO_CONFIRM_JUMP].max() < stamps[max(row - 2, 0) : row].min()
    ]


def _overlap(one: Integers, other: Integers) -> float:
    starts, ends = (int(one[0]), int(other[0])), (int(one[-1]), int(other[-1]))
    return (min(ends) - max(starts)) / max(max(ends) - min(starts), 1)


def _extremes(columns: Sequence[list[int | None]]) -> tuple[int, int]:
    known = [time for times in columns for time in times if time is not None]
    return min(known), max(known)


def _forget_distant(times: list[int | None]) -> None:
    """Forget times that are decades off, unless the rows beside them show that the clock was."""
    first, last = _extremes([times])
    if last - first < HEADER_LIMIT // 4:
        return
    known = [(row, time) for row, time in enumerate(times) if time is not None]
    middle, limit = median_low(time for _, time in known), HEADER_LIMIT // 4
    far = [index for index, (_, time) in enumerate(known) if abs(time - middle) >= limit]
    stretches: list[list[int]] = []
    for index in far:
        follows = stretches and stretches[-1][-1] == index - 1
        if not (follows and abs(known[index][1] - known[index - 1][1]) < _YEAR):
            stretches.append([])
        stretches[-1].append(index)
    for stretch in stretches:
        if len({known[index][1] for index in stretch}) < _ROWS_TO_CONFIRM_JUMP:
            for index in stretch:
                times[known[index][0]] = None
