"""The rollout score: the error of a 5 s prediction, as a share of that of holding the velocity.

A rollout gets the velocity and attitude at its start, the 2 s of commands before it, and the logged
commands and context. It gets nothing else from the future. A score below 1 is useful.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.signals.types import Motion

HORIZON = 5.0  # s
PAST = 2.0  # s of commands before a start, which settle the actuators
MOST_WINDOWS = 400
_GAP = 1.0  # s. A slower log has a gap where it misses two rows.
_FINEST_PERIOD, _COARSEST_PERIOD = 0.05, 0.25  # s
_ROUNDING = 1e-5  # s. A row this close after a grid point is at that point.


@dataclass(frozen=True)
class Windows:
    """Stretches of a log on an even grid, none of which crosses a gap.

    Attributes:
        period: Seconds per step.
        time: Of each start, (windows,), s.
        start: The velocity there, (windows, velocities).
        attitude: The attitude there, (windows, 3), or None.
        past: The commands before it, oldest first, (windows, n, thrusters); None if none fit.
        thrust: During each step, (windows, steps, thrusters).
        context: During each step, (windows, steps, context).
        velocity: As measured after each step, (windows, steps, velocities).
    """

    period: float
    time: Floats
    start: Floats
    attitude: Floats | None
    past: Floats | None
    thrust: Floats
    context: Floats
    velocity: Floats

    def __getitem__(self, chosen: slice) -> "Windows":
        period, *arrays = vars(self).values()
        parts: list[Any] = [None if each is None else each[chosen] for each in arrays]
        return Windows(period, *parts)

    @property
    def seconds(self) -> Floats:
        """The horizon after each step, (steps,)."""
        return self.period * np.arange(1.0, self.velocity.shape[1] + 1)

    @property
    def held(self) -> Floats:
        """The prediction that nothing changes, shaped like `velocity`."""
        return np.broadcast_to(self.start[:, None], self.velocity.shape)

    def rmse(self, predicted: Floats) -> Floats:
        """Return the error of velocities shaped like `velocity`, as (steps, velocities)."""
        with np.errstate(over="ignore", invalid="ignore"):  # A poor model may run away.
            error = np.sqrt(np.mean((predicted - self.velocity) ** 2, axis=0))
        return np.where(np.isnan(error), np.inf, error)

    def axis_scores(self, predicted: Floats) -> Floats:
        """Return each axis's last error over that of holding; NaN where nothing ever changes."""
        error, held = self.rmse(predicted)[-1], self.rmse(self.held)[-1]
        return np.asarray(np.divide(error, held, out=np.full_like(held, np.nan), where=held > 0))

    def score(self, predicted: Floats) -> float:
        """Return the mean of `axis_scores` over the axes that change; NaN if none does."""
        shares = self.axis_scores(predicted)
        return np.nan if np.isnan(shares).all() else float(np.nanmean(shares))

    def coverage(self, predicted: Floats, std: Floats) -> Floats:
        """Return each axis's share of windows that end inside the 90% band."""
        return scores.coverage(self.velocity[:, -1], predicted[:, -1], std[:, -1])


def stretches(time: Floats) -> list[slice]:
    """Split (n,) times at each gap and each step back."""
    intervals = np.diff(time)
    longest = max(_GAP, 2.5 * _usual_interval(time))
    breaks = np.flatnonzero((intervals > longest) | (intervals < 0)) + 1
    return [slice(first, end) for first, end in pairwise([0, *breaks, len(time)]) if first < end]


def grid_period(time: Floats) -> float:
    """Return a step near the log's own that divides the horizon."""
    period = min(max(_usual_interval(time), _FINEST_PERIOD), _COARSEST_PERIOD)
    return HORIZON / round(HORIZON / period)


def on_grid(motion: Motion, period: float) -> tuple[Motion, NDArray[np.int64]]:
    """Interpolate velocities, context and angles, and hold commands. Gaps stay gaps.

    Returns the rows, and the number of each one's stretch. Angles come back unwrapped.
    """
    pieces = [_stretch_on_grid(motion, rows, period) for rows in stretches(motion.time)]
    stretch = np.repeat(np.arange(len(pieces)), [len(piece.time) for piece in pieces])
    return joined(pieces), stretch


def joined(pieces: list[Motion]) -> Motion:
    """Return the rows of one or more pieces in turn. There is an attitude only if each has one."""
    time, velocity, thrust, context, attitudes = zip(*pieces, strict=True)
    attitude = None if any(each is None for each in attitudes) else np.concatenate(attitudes)
    parts = map(np.concatenate, (time, velocity, thrust, context))
    return Motion(next(parts), next(parts), next(parts), next(parts), attitude)


def find_windows(
    motion: Motion, period: float | None = None, count: int = MOST_WINDOWS
) -> Windows | None:
    """Return up to `count` evenly spread windows, or None if not even one step fits.

    Where every stretch is short, the past is shortened first, and then the horizon.
    """
    if len(motion.time) < 2:
        return None
    period = period or grid_period(motion.time)
    grid, stretch = on_grid(motion, period)
    longest = int(np.bincount(stretch).max()) - 1
    if not (steps := min(round(HORIZON / period), longest)):
        return None
    lead = min(round(PAST / period), longest - steps)
    starts = lead + np.flatnonzero(stretch[: -(lead + steps)] == stretch[lead + steps :])
    starts = starts[np.linspace(0, len(starts) - 1, min(count, len(starts))).astype(int)]
    rows = starts[:, None] + np.arange(steps)
    return Windows(
        period=period,
        time=grid.time[starts],
        start=grid.velocity[starts],
        attitude=None if grid.attitude is None else grid.attitude[starts],
        past=grid.thrust[starts[:, None] + np.arange(-lead, 0)] if lead else None,
        thrust=grid.thrust[rows],
        context=grid.context[rows],
        velocity=grid.velocity[rows + 1],
    )


def _usual_interval(time: Floats) -> float:
    intervals = np.diff(time)
    return float(np.median(intervals[intervals > 0])) if np.any(intervals > 0) else 0.0


def _stretch_on_grid(motion: Motion, rows: slice, period: float) -> Motion:
    origin = motion.time[rows][0]
    logged = motion.time[rows] - origin
    time = period * np.arange(int((logged[-1] + _ROUNDING) / period) + 1)

    def interpolated(values: Floats) -> Floats:
        columns = [np.interp(time, logged, column) for column in values.T]
        return np.reshape(columns, (len(columns), len(time))).T

    latest = np.searchsorted(logged, time + _ROUNDING, side="right") - 1
    angles = None if motion.attitude is None else np.unwrap(motion.attitude[rows], axis=0)
    return Motion(
        origin + time,
        interpolated(motion.velocity[rows]),
        motion.thrust[rows][latest],
        interpolated(motion.context[rows]),
        None if angles is None else interpolated(angles),
    )
