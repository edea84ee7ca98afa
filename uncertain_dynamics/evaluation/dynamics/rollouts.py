"""Open-loop rollouts along a recording, for the error by horizon."""

from dataclasses import dataclass

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation.dynamics.least_squares import RowFunction
from uncertain_dynamics.recordings.dataset import Dataset
from uncertain_dynamics.signals.types import SECOND

HORIZON = 5.0  # seconds
_MOST_STEPS = 250
_MOST_WINDOWS = 200
_CLOCK_TOLERANCE = 0.5  # sample periods


@dataclass(frozen=True)
class Windows:
    """Stretches of evenly spaced samples, each within one segment.

    Attributes:
        period: Seconds per step.
        start: The first velocity of each, (windows, velocities).
        thrust: During each step, (windows, steps, thrusters).
        context: During each step, (windows, steps, context).
        velocity: As measured after each step, (windows, steps, velocities).
    """

    period: float
    start: Floats
    thrust: Floats
    context: Floats
    velocity: Floats

    @property
    def seconds(self) -> Floats:
        """The horizon after each step, (steps,)."""
        return self.period * np.arange(1.0, self.velocity.shape[1] + 1)

    def rmse(self, predicted: Floats) -> Floats:
        """Return the error of velocities shaped like `velocity`, as (steps, velocities)."""
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(np.sqrt(np.mean((predicted - self.velocity) ** 2, axis=0)))

    def integrate(self, model: RowFunction) -> Floats:
        """Take Euler steps with a map from velocity, thrust and context to acceleration."""
        path = [self.start]
        with np.errstate(over="ignore", invalid="ignore"):  # a poor model may run away
            for step in range(self.velocity.shape[1]):
                acceleration = model(path[-1], self.thrust[:, step], self.context[:, step])
                path.append(path[-1] + self.period * acceleration)
        return np.stack(path[1:], axis=1)


def find_windows(data: Dataset) -> Windows | None:
    """Return windows of 5 s, or of the longest horizon that fits; None if not even a step does."""
    intervals = np.diff(data.stamp) / SECOND
    within = (np.diff(data.segment) == 0) & (intervals > 0)
    if not within.any():
        return None
    period = float(np.quantile(intervals[within], 0.5, method="lower"))
    # A lost sample need not end a segment, but Euler steps of one period would miss its time.
    breaks = np.cumsum([0, *~(within & (np.abs(intervals / period - 1) <= _CLOCK_TOLERANCE))])
    longest = int(np.bincount(breaks).max()) - 1
    steps = min(max(round(HORIZON / period), 1), _MOST_STEPS, longest)
    starts = np.flatnonzero(breaks[:-steps] == breaks[steps:])
    chosen = np.linspace(0, len(starts) - 1, min(_MOST_WINDOWS, len(starts))).astype(int)
    rows = starts[chosen, None] + np.arange(steps)
    first = data.velocity[rows[:, 0]]
    return Windows(period, first, data.thrust[rows], data.context[rows], data.velocity[rows + 1])
