"""Small regressions on series whose rows are `STEP` apart. NaN marks a row without a value."""

import numpy as np

from uncertain_dynamics.core.arrays import Floats

STEP = 0.2  # s
_WINDOW, _FEWEST_ROWS, _FOLDS = 5, 30, 4


def smooth(values: Floats) -> Floats:
    """Return each column's mean over the last second."""
    return np.asarray(np.mean([np.roll(values, delay, axis=0) for delay in range(_WINDOW)], axis=0))


def rate(level: Floats) -> Floats:
    """Return the derivative of a position, without its jumps."""
    return usual(np.gradient(level, STEP))


def usual(values: Floats) -> Floats:
    """Return the values with NaN for spikes and sentinels."""
    low, high = np.quantile(np.r_[values[np.isfinite(values)], 0], [0.1, 0.9])
    return np.where(np.abs(values - (low + high) / 2) > 10 * (high - low) + 1, np.nan, values)


def size(values: Floats, share: float = 0.95) -> float:
    """Return the magnitude that this share of the values stays under."""
    return float(np.quantile(np.abs(np.r_[values[np.isfinite(values)], 0]), share))


def agreement(values: Floats, reference: Floats) -> tuple[float, float]:
    """Return 1 − R² of two series, and the signed ratio of their standard deviations."""
    both = np.isfinite(values + reference)
    if both.sum() < _FEWEST_ROWS or min(values[both].std(), reference[both].std()) < 1e-9:
        return 1.0, 1.0
    correlation = np.corrcoef(values[both], reference[both])[0, 1]
    ratio = np.copysign(values[both].std() / reference[both].std(), correlation)
    return float(1 - correlation**2), float(ratio)


def unexplained(target: Floats, inputs: Floats) -> float:
    """Return the share of a target's variance that a fit on each input x and x·|x| misses.

    `target` is (n,) and `inputs` (n, k). Rows are held out in turn, so no input helps by chance.
    """
    rows = np.isfinite(target + inputs.sum(axis=1))
    if rows.sum() < _FEWEST_ROWS or target[rows].std() < 1e-9:
        return 1.0
    y, x = target[rows] - target[rows].mean(), inputs[rows] - np.median(inputs[rows], axis=0)
    x = np.c_[x, x * np.abs(x)]
    x = np.c_[x / (x.std(axis=0) + 1e-12), np.ones(len(y))]
    folds, missed = np.arange(len(y)) * 4 * _FOLDS // len(y) % _FOLDS, 0.0
    for held in (folds == fold for fold in range(_FOLDS)):
        gram = x[~held].T @ x[~held] + 1e-3 * len(y) * np.eye(x.shape[1])
        missed += np.sum((y[held] - x[held] @ np.linalg.solve(gram, x[~held].T @ y[~held])) ** 2)
    return float(missed / (y @ y))


def driven(velocity: Floats, commands: Floats) -> float:
    """Return the share of a velocity's next change that the commands explain, and drag does not."""
    change = smooth(np.diff(velocity, prepend=np.nan))
    start = np.roll(velocity, _WINDOW)[:, None]
    earlier = np.roll(smooth(commands), 1, axis=0)  # A command leads the motion.
    drag = max(unexplained(change, start), 1e-3)
    return max(1 - unexplained(change, np.c_[start, earlier]) / drag, 0.0)


def is_copy(velocity: Floats, commands: Floats) -> bool:
    """Whether a velocity follows the commands with no lag at all, which inertia forbids."""
    steps = np.diff(np.c_[velocity, commands], axis=0)
    steps = steps[steps.any(axis=1)]  # In a slow log, everything moves on the same few rows.
    earlier, now, later = _at_shifts(steps[:, 0], steps[:, 1:], 1, 0, -1)
    before, level = _at_shifts(velocity, commands, 1, 0)  # Noise hides the steps, but not this.
    if min(now, later) >= min(0.2, earlier / 3):
        return level < min(0.05, 0.7 * before)
    # An autopilot copies a sensor's noise into its commands, but not the speed itself.
    steps[:, 1:] = np.roll(steps[:, 1:], -(later < now), axis=0)
    steps = steps[np.isfinite(steps).all(axis=1)]
    gains = np.linalg.lstsq(steps[:, 1:], steps[:, 0], rcond=None)[0]
    misfit, ratio = agreement(commands @ gains, velocity)
    return misfit < 0.5 and ratio > 0


def follows(series: Floats, velocities: Floats) -> bool:
    """Whether a series only reports the motion. A command would be more like the later motion."""
    now, later = _at_shifts(series, velocities, 0, -3)
    return now < min(0.3, later)


def _at_shifts(target: Floats, inputs: Floats, *delays: int) -> list[float]:
    return [unexplained(target, np.roll(inputs, delay, axis=0)) for delay in delays]
