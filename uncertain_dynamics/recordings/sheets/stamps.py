"""Stamps for the rows of a CSV file: positive, and small enough for a ROS header."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.csv.table import Row, TextTable
from uncertain_dynamics.recordings.sheets.joins import find_joins
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import SECOND, nanoseconds

HEADER_LIMIT = 2**31 * SECOND


def counted_stamps(
    rows: Sequence[Row],
    slots: list[int],
    velocities: Floats,
    settings: SignalSettings,
    notes: list[str],
) -> list[int]:
    """Space rows by `sample_period`, with a gap at each join. `slots` count skipped rows too."""
    period = settings.sample_period
    # Long enough for the sampler to end a segment, whatever its settings.
    gap = max(12 * period, 3.0, 3 / settings.sample_rate, 1.5 * (settings.max_gap or 0))
    joins = find_joins(velocities, np.array(slots))
    notes.append(
        f"no time column: rows are taken as {period:g} s apart; "
        "set sample_period or time_column if they are not"
    )
    if lines := [str(rows[index].line) for index in np.flatnonzero(joins).tolist()]:
        shown = ", ".join(lines[:10] + ["..."] * (len(lines) > 10))
        notes.append(f"{len(lines) + 1} segments, since the velocity jumps at line {shown}")
    step, pause = nanoseconds(period), nanoseconds(gap) - nanoseconds(period)
    return [
        SECOND + slot * step + earlier_joins * pause
        for slot, earlier_joins in zip(slots, np.cumsum(joins).tolist(), strict=True)
    ]


def fitted_stamps(times: list[int | None]) -> list[int | None]:
    """Shift times by whole seconds if they do not fit a header. One decades off becomes None."""
    middle = median_low(time for time in times if time is not None)
    kept = [t if t is not None and abs(t - middle) < HEADER_LIMIT // 4 else None for t in times]
    known = [time for time in kept if time is not None]
    if min(known) > 0 and max(known) < HEADER_LIMIT:
        return kept
    shift = SECOND - min(known) // SECOND * SECOND
    return [None if time is None else time + shift for time in kept]


def runs_backward(table: TextTable, stamps: list[int], notes: list[str]) -> bool:
    """Check the order of the velocities' stamps, and return whether the newest comes first."""
    steps = [later - earlier for earlier, later in pairwise(stamps)]
    back, repeats = sum(step < 0 for step in steps), steps.count(0)
    if repeats > 1 and 3 * repeats > len(steps):
        raise InputError(
            f"{table.path}: {repeats} of {len(stamps)} rows repeat the time before them; export "
            "the time with more digits, or set time_column to none and give sample_period"
        )
    if back > 0.9 * (len(steps) - repeats):
        notes.append("the newest row comes first, so the rows are read from the end")
        return True
    if back:
        notes.append(f"the time goes back {back} time{'s' * (back > 1)}; rows keep their order")
    return False
