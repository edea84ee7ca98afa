"""Scores as the thesis defines them: MSE is summed over axes, and R² is averaged over them."""

from collections.abc import Callable

import numpy as np

from uncertain_dynamics.core.arrays import Floats

COVERAGE_Z = 1.645  # A normal interval of this many standard deviations holds 90%.


def mse(measured: Floats, predicted: Floats) -> float:
    """Return the squared error of (n, axes) rows, summed over axes and averaged over rows."""
    return float(np.mean(np.sum((measured - predicted) ** 2, axis=1)))


def axis_r2(measured: Floats, predicted: Floats) -> Floats:
    """Return each axis's R² over (n, axes) rows. An axis that does not vary scores 0."""
    return _r2(np.mean((measured - predicted) ** 2, axis=0), np.var(measured - measured[0], axis=0))


def r2(measured: Floats, predicted: Floats) -> float:
    """Return the mean of `axis_r2` over the axes that vary."""
    return scorer(measured)(predicted)[1]


def scorer(measured: Floats) -> Callable[[Floats], tuple[float, float]]:
    """Return a function from predictions to `mse` and `r2`, for scoring the same rows often."""
    variance = np.var(measured - measured[0], axis=0)
    shares = np.full(len(measured), 1 / len(measured))

    def score(predicted: Floats) -> tuple[float, float]:
        error = shares @ (measured - predicted) ** 2  # numpy's mean down narrow rows is slow
        return float(error.sum()), _mean_r2(error, variance)

    return score


def coverage(measured: Floats, predicted: Floats, std: Floats) -> Floats:
    """Return each axis's share of rows within the 90% interval."""
    return np.asarray(np.mean(np.abs(measured - predicted) <= COVERAGE_Z * std, axis=0))


def _r2(error: Floats, variance: Floats) -> Floats:
    return np.asarray(1 - np.divide(error, variance, out=np.ones_like(error), where=variance > 0))


def _mean_r2(error: Floats, variance: Floats) -> float:
    return float(_r2(error, variance).sum() / max(np.count_nonzero(variance), 1))


class RunningScores:
    """The same scores over a whole stream, in constant memory."""

    def __init__(self, n_axes: int) -> None:
        self.count = 0
        self._error = np.zeros(n_axes)
        self._mean = np.zeros(n_axes)
        self._scatter = np.zeros(n_axes)

    def add(self, measured: Floats, predicted: Floats) -> None:
        """Score one (axes,) row."""
        self.count += 1
        self._error += (measured - predicted) ** 2
        deviation = measured - self._mean
        self._mean += deviation / self.count
        self._scatter += deviation * (measured - self._mean)

    @property
    def cumulative_mse(self) -> float:
        """The sum of every row's squared error."""
        return float(self._error.sum())

    @property
    def mse(self) -> float | None:
        """None before the first row."""
        return self.cumulative_mse / self.count if self.count else None

    @property
    def r2(self) -> float | None:
        """None before the first row."""
        return _mean_r2(self._error, self._scatter) if self.count else None
