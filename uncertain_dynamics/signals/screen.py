"""The rules that tell a sensor's readings from its repeats and jumps."""

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats

LONGEST_REPEAT = 0.55  # s that a slow sensor's value may repeat between two readings
_DROPOUT = 6  # usual intervals between readings, after which a value that repeats is stale
_RESTING_REACH = 1.1  # Leaves room for rounding in a step that equals the reach.


def measured(times: Floats, values: Floats, wanted: Floats) -> Floats:
    """Interpolate one sensor between its readings. NaN where it had dropped out."""
    fresh = np.flatnonzero(values[1:] != values[:-1]) + 1
    if len(fresh) < 4 or len(fresh) == len(values) - 1:
        return np.asarray(np.interp(wanted, times, values))
    readings = np.append(0, fresh)
    ages = np.diff(np.append(times[readings], times[-1]))
    usual = np.sort(ages)[len(ages) // 2]
    if usual > LONGEST_REPEAT:  # It is too coarse or too still to tell a reading from a repeat.
        return np.asarray(np.interp(wanted, times, values))
    result = np.interp(wanted, times[readings], values[readings])
    latest = np.maximum(np.searchsorted(times[readings], wanted + 1e-6) - 1, 0)
    patience = max(_DROPOUT * usual, LONGEST_REPEAT)
    stands = ages > patience
    if stands[latest].any():
        rests = _rests(times[readings], values[readings], stands, patience)
        standing = np.where(rests, values[readings], np.nan)
        result = np.where(stands[latest], standing[latest], result)
    return np.asarray(result)


def _rests(
    times: Floats, readings: Floats, stands: NDArray[np.bool_], patience: float
) -> NDArray[np.bool_]:
    """Tell which readings that stood for long are a rounded value at rest, and not a dropout.

    A dropout ends in a jump, larger than the sensor otherwise moves within the `patience`.
    The last reading has not ended, and is taken to be like the others.
    """
    steps, ended = np.diff(readings), stands[:-1]
    path = np.append(0, np.cumsum(steps * ~ended))
    reach = abs(np.interp(times + patience, times, path) - path).max()
    rests = abs(steps) <= _RESTING_REACH * reach
    return np.append(rests, ended.any() and rests[ended].all())
