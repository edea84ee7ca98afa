"""Columns held against the motion: is one the derivative of another, and in which unit?"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.recordings.sheets.sheet import Integers
from uncertain_dynamics.signals.types import SECOND

_WINDOW = 2.0  # s: long beside a sensor's noise and delay, and short beside a manoeuvre
_LEAST_WINDOWS = 100
_NOISE_MARGIN = 4  # times the variance that the level's own noise leaves unexplained
_MOST_UNEXPLAINED = 0.35  # of the variance of the changes


class Series(NamedTuple):
    """Values (n,) at times (n,) in seconds, which rise."""

    times: Floats
    values: Floats

    @classmethod
    def of(cls, stamps: Integers, values: Floats) -> "Series":
        """Keep the usable rows that are later than all before them."""
        usable = np.flatnonzero(np.isfinite(values) & (stamps >= 0))
        stamps, values = stamps[usable], values[usable]
        if len(stamps) and stamps[0] > stamps[-1] and np.mean(np.diff(stamps) < 0) > 0.5:
            stamps, values = stamps[::-1], values[::-1]
        rising = np.diff(np.maximum.accumulate(stamps), prepend=-1) > 0
        return cls(stamps[rising] / SECOND, values[rising])


def unexplained_share(velocity: Series, acceleration: Series, timed: bool) -> float | None:
    """Return the share of the velocity's changes that the acceleration misses, if it is too much.

    Without `timed`, the rows' period is a guess, so any positive factor may join the two.
    """
    change, integral = _changes(velocity, acceleration, _WINDOW)
    if len(change) < _LEAST_WINDOWS or not change.any():
        return None
    factor = 1.0 if timed else max(_slope(change, integral), 0.0)
    step, small_integral = _changes(velocity, acceleration, 0)
    moved = step != 0  # A slow or coarse sensor's noise shows only where its value changes.
    noise = _power((step - _slope(step, small_integral) * small_integral)[moved])
    missed, total = _power(change - factor * integral), _power(change)
    if not total or missed <= max(_MOST_UNEXPLAINED * total, _NOISE_MARGIN * noise):
        return None
    return missed / total


def are_degrees(angles: Sequence[Series], rates: Sequence[Series | None]) -> bool:
    """Whether angles of no stated unit are in degrees. `rates` are theirs in rad/s, if known."""
    pairs = []
    for angle, rate in zip(angles, rates, strict=True):
        if (np.abs(np.abs(np.diff(angle.values)) - 360) < 30).any() and np.ptp(angle.values) <= 361:
            return True
        if rate is not None:
            unwrapped = Series(angle.times, np.unwrap(angle.values, period=math.tau))
            in_degrees = Series(angle.times, np.radians(angle.values))
            pairs.append((_changes(unwrapped, rate, _WINDOW), _changes(in_degrees, rate, _WINDOW)))
    for degrees in (False, True) if pairs else ():
        change, integral = np.hstack([np.array(pair[degrees]) for pair in pairs])
        if 0.5 < abs(_slope(change, integral)) < 2:
            return degrees
    return any(np.abs(angle.values).max(initial=0) > math.tau + 0.01 for angle in angles)


def _changes(level: Series, rate: Series, seconds: float) -> tuple[Floats, Floats]:
    """Return a level's change over each window without a gap, and its rate's integral there."""
    if len(level.times) < 3 or len(rate.times) < 3:
        return np.zeros(0), np.zeros(0)
    period = float(np.median(np.diff(level.times)))
    rows = max(round(seconds / max(period, 1e-6)), 1)
    pieces = np.diff(rate.times) * (rate.values[1:] + rate.values[:-1]) / 2
    integral = np.interp(level.times, rate.times, np.concatenate([[0], np.cumsum(pieces)]))
    starts, ends = level.times[:-rows], level.times[rows:]
    whole = (ends - starts < 1.5 * rows * period) & (starts >= rate.times[0])
    whole &= ends <= rate.times[-1]
    return (
        (level.values[rows:] - level.values[:-rows])[whole],
        (integral[rows:] - integral[:-rows])[whole],
    )


def _slope(y: Floats, x: Floats) -> float:
    usual = np.abs(y) <= _limit(y)
    return float(y[usual] @ x[usual] / (x[usual] @ x[usual] or 1))


def _power(values: Floats) -> float:
    """Return the mean square, with the few largest cut down so that a glitch decides nothing."""
    return float(np.mean(np.minimum(np.abs(values), _limit(values)) ** 2)) if len(values) else 0.0


def _limit(values: Floats) -> float:
    return float(np.quantile(np.abs(values), 0.95)) if len(values) else 0.0
