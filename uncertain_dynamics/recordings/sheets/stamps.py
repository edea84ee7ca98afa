"""Stamps for a sheet's rows: positive, small enough for a ROS header, and in recorded order."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from itertools import pairwise

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.sheets.clock import rises
from uncertain_dynamics.recordings.sheets.headings import listed
from uncertain_dynamics.recordings.sheets.joins import find_joins
from uncertain_dynamics.recordings.sheets.sheet import Integers, Mask, Sheet
from uncertain_dynamics.recordings.sheets.times import Times, read_times
from uncertain_dynamics.signals.checks.clocks import SAME_CLOCK
from uncertain_dynamics.signals.screen import JITTER, STAMPS_TO_CONFIRM, went_back
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import SECOND, nanoseconds

HEADER_LIMIT = 2**31 * SECOND
UNKNOWN = -1
_YEAR = 365 * 86_400 * SECOND


def segment_gap(settings: SignalSettings, period: float) -> float:
    """Return seconds enough for the sampler to end a segment, whatever its settings."""
    return max(12 * period, 3.0, 3 / settings.sample_rate, 1.5 * (settings.max_gap or 0))


class SheetRows:
    """A sheet's rows, as one opening of it times and skips them. It loads the `columns`.

    Attributes:
        clock: Its time column, or those of seconds and nanoseconds, or none.
        stamps: (rows,) ns, or UNKNOWN.
        backward: Whether the newest row comes first.
    """

    def __init__(self, sheet: Sheet, clock: tuple[int, ...], columns: Collection[int]) -> None:
        sheet.load({*clock, *columns})
        self.sheet, self.clock, self.skipped = sheet, clock, deepcopy(sheet.malformed)
        self.stamps: Integers = np.full(len(sheet.lines), UNKNOWN)
        self.backward = False
        if not len(self.stamps):
            raise self.unusable()

    def check_order(self, used: Integers | Mask, is_lead: bool, notes: list[str]) -> None:
        """Settle `backward` by the rows in use, and refuse a lead whose clock is too coarse."""
        steps = np.diff(self.stamps[used])
        back, repeats = int((steps < 0).sum()), int((steps == 0).sum())
        if is_lead and repeats > 1 and 3 * repeats > len(steps):
            raise InputError(
                f"{self.sheet.path}: {repeats} of {len(steps) + 1} rows repeat the time before "
                "them; export the time with more digits, or set time_column to none and give "
                "sample_period"
            )
        self.backward = rises(-self.stamps[used])
        if self.backward:
            notes.append("the newest row comes first, so the rows are read from the end")
        elif back and is_lead:
            notes.append(f"the time goes back {back} time{'s' * (back > 1)}; rows keep their order")

    def unusable(self, qualifier: str = "") -> InputError:
        """Return the error for a sheet that gives no row."""
        if not len(self.stamps) and not self.skipped.counts:
            return InputError(f"{self.sheet.path} has a header but no rows; give a file with data")
        cause = "".join(f"; {note}" for note in self.skipped.notes(self.sheet.row_word)[:1])
        return InputError(
            f"{self.sheet.path} has no usable row{qualifier}{cause}; "
            "give each row one number per column, and quote any decimal commas"
        )


def read_clocks(sheets: Sequence[SheetRows], unit: str, name: str, notes: list[str]) -> None:
    """Stamp the rows of a run's sheets by their time columns, and count those that have none."""
    times = [read_times(rows.sheet, rows.clock, unit, notes) for rows in sheets]
    for rows, stamps in zip(sheets, fitted_stamps(times, name), strict=True):
        rows.stamps = stamps
        if len(bad := np.flatnonzero(stamps == UNKNOWN)):
            detail = f"the time is {rows.sheet.texts(rows.clock[0])[bad[0]][:40]!r}"
            rows.skipped.add_all(rows.sheet.lines[bad].tolist(), "bad_time", detail)


def count_rows(
    untimed: SheetRows, velocities: Floats, settings: SignalSettings, notes: list[str]
) -> None:
    """Space rows by `sample_period`, with a gap at each join. Skipped rows keep their slot."""
    sheet, rows = untimed.sheet, np.flatnonzero(np.isfinite(velocities).all(axis=1))
    period, slots = settings.sample_period, sheet.slots[rows]
    joins = find_joins(velocities[rows], slots)
    notes.append(
        f"no time column: rows are taken as {period:g} s apart; "
        "set sample_period or time_column if they are not"
    )
    if lines := [str(line) for line in sheet.lines[rows][joins].tolist()]:
        where = f"{sheet.row_word} {listed(lines, 10)}"
        notes.append(f"{len(lines) + 1} segments, since the velocity jumps at {where}")
    step = nanoseconds(period)
    pause = nanoseconds(min(segment_gap(settings, period), 86_400)) - step
    untimed.stamps[rows] = SECOND + slots * step + np.cumsum(joins) * pause


def fitted_stamps(columns: Sequence[Times], name: str) -> list[Integers]:
    """Shift the times of a run's sheets together, by whole seconds, until they fit a header.

    A time that is unreadable, or a stray, becomes UNKNOWN.
    """
    for times in columns:
        _forget_strays(times)
    known = [time for times in columns for time in times if time is not None]
    years, first, last = sorted({time // _YEAR for time in known}), min(known), max(known)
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
    if len(distinct) < STAMPS_TO_CONFIRM:
        return np.zeros(len(times), bool)
    step = float(np.quantile(np.diff(distinct), 0.5, method="higher"))
    distinct *= np.sign(step)  # The newest row may come first.
    limit = tolerance + STAMPS_TO_CONFIRM * abs(step)
    strays = np.zeros(len(distinct), bool)
    for start in map(int, 1 + np.flatnonzero(np.abs(np.diff(distinct)) > limit)):
        before = distinct[next(row for row in reversed(range(start)) if not strays[row])]
        for end in range(start + 1, min(start + STAMPS_TO_CONFIRM, len(distinct))):
            between, after = distinct[start:end], distinct[end]
            if before <= after and np.all((between < before - limit) | (between > after + limit)):
                strays[start:end] = True
                break
    return np.asarray(strays[np.cumsum(is_new) - 1])


def _in_line(stamps: Integers) -> Integers:
    """Give each stray the stamp before it."""
    rows = np.where(_strays(stamps.astype(float), JITTER), 0, np.arange(len(stamps)))
    return stamps[np.maximum.accumulate(rows)]


def _resets(stamps: Integers) -> list[int]:
    """Return the rows at which the clock went back and stayed back."""
    padded = np.pad(stamps, 1, "edge")
    falls = np.flatnonzero(np.diff(stamps) < 0).tolist()
    return [row + 1 for row in falls if went_back(*padded[row : row + 4])]


def _overlap(one: Integers, other: Integers) -> float:
    starts, ends = (int(one[0]), int(other[0])), (int(one[-1]), int(other[-1]))
    return (min(ends) - max(starts)) / max(max(ends) - min(starts), 1)


def _forget_strays(times: Times) -> None:
    rows = np.flatnonzero([time is not None for time in times])
    values = np.array([times[row] for row in rows], float)
    # A row that is nearer may be a slow sensor's, in a table of several.
    strays = _strays(values, SAME_CLOCK)
    # At either end a time has no two sides to be out of line with, but it may be decades off.
    middle = np.quantile(values[~strays], 0.5, method="lower")
    distant = ~strays & (np.abs(values - middle) >= HEADER_LIMIT / 4)
    if len(set(values[distant])) < STAMPS_TO_CONFIRM:
        strays |= distant
    for row in rows[strays]:
        times[row] = None
