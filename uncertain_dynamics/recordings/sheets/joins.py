"""Where separate runs were joined end to end in a log without time."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats

_NEIGHBOURS = 10
_TIMES_THE_NEIGHBOURS = 6.0
_SHARE_OF_RANGE = 0.05


def find_joins(velocities: Floats, slots: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Mark the rows of (rows, axes) `velocities` that start a new run.

    Inertia spreads a real change over several rows, and a spike steps out and back. So a join is
    a step that dwarfs those around it. Being local, the test ignores how long the vehicle rests.
    `slots` are the rows' positions in time, which skip where a row was dropped.
    """
    joins = np.zeros(len(velocities), dtype=bool)
    for axis in velocities.T:
        steps = np.abs(np.diff(axis))
        # A slow or coarse sensor repeats its value, which says nothing of a usual step.
        moving = np.flatnonzero(steps)
        if not len(moving):
            continue
        rates = (steps / np.diff(slots))[moving]
        largest = sliding_window_view(np.pad(rates, _NEIGHBOURS), _NEIGHBOURS).max(axis=1)
        around = np.maximum(largest[: len(rates)], largest[_NEIGHBOURS + 1 :])
        low, high = np.percentile(axis, [1, 99])
        abrupt = (rates > _TIMES_THE_NEIGHBOURS * around) & (around > 0)
        joins[1 + moving[abrupt & (steps[moving] > _SHARE_OF_RANGE * (high - low))]] = True
    return joins
