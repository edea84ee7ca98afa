"""Where the inputs lie: running moments that ignore spikes, and the frame taken from them."""

import math
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point, inlined

_MEMORY_ROWS = 10_000
_MOVED_STDS = 0.5
_STRETCHED = 1.4
_SPIKE_STDS = 6.0
_SPIKE_SHARE = 0.05
_ROWS_TO_JUDGE_SPIKES = 10

_PerFeature: TypeAlias = Annotated[Floats, shaped("features")]


class Frame(NamedTuple):
    """A centre and a scale for each feature, (d,). A constant feature has scale 0."""

    centre: _PerFeature
    scale: _PerFeature

    def standardise(self, inputs: Floats) -> Floats:
        """Return (inputs - centre) / scale, with zeros for constant features."""
        return _standardised(inputs, *self)

    def following(self, target: "Frame") -> "Frame | None":
        """Return the frame with each feature that has strayed set to `target`, if any has."""
        old, new = self.scale, target.scale
        moved = (new > 0) & (np.abs(target.centre - self.centre) > _MOVED_STDS * new)
        strayed = moved | (new > _STRETCHED * old) | (old > _STRETCHED * new)
        return Frame(*np.where(strayed, target, self)) if strayed.any() else None

    @classmethod
    def of(cls, centre: Floats, scale: Floats) -> "Frame":
        """Return a frame in which rounding error does not pass for variation."""
        return cls(centre, scale * _varies(centre, scale))


class Moments(NamedTuple):
    """The mean and the variance, each (d,), of the latest `rows` rows or so."""

    rows: int
    mean: _PerFeature
    variance: _PerFeature

    @classmethod
    def empty(cls, width: int) -> "Moments":
        """Return the moments of no rows."""
        return cls(0, np.zeros(width), np.zeros(width))

    @property
    def frame(self) -> Frame:
        """The mean and the standard deviation."""
        return Frame.of(self.mean, np.sqrt(self.variance))

    def updated(self, inputs: Floats) -> "Moments":
        """Return the moments with (n, d) more rows."""
        mean, variance = _updated(*self, np.sort(inputs, axis=0))
        return Moments(min(self.rows + len(inputs), _MEMORY_ROWS), mean, variance)


@inlined
def _varies(centre: Any, scale: Any) -> Any:
    return scale > 1e-12 * abs(centre) + 1e-100


@entry_point
def _standardised(inputs: Floats, centre: Floats, scale: Floats) -> Floats:
    standard = np.zeros(inputs.shape)
    for row in range(len(inputs)):
        for column in range(len(centre)):
            if scale[column] > 0:
                standard[row, column] = (inputs[row, column] - centre[column]) / scale[column]
    return standard


@entry_point
def _updated(rows: int, means: Floats, variances: Floats, ordered: Floats) -> tuple[Floats, Floats]:
    """Return the means and variances with more rows, whose columns are each sorted."""
    means, variances, count = means.copy(), variances.copy(), len(ordered)
    share = count / (rows + count)
    for column in range(len(means)):
        values = ordered[:, column]
        low, high = _spike_limits(rows, means[column], math.sqrt(variances[column]), values)
        mean = variance = 0.0
        for value in values:
            mean += min(max(value, low), high)
        mean /= count
        for value in values:
            variance += (min(max(value, low), high) - mean) ** 2 / count
        step = mean - means[column]
        means[column] += share * step
        variances[column] = (1 - share) * (variances[column] + share * step**2) + share * variance
    return means, variances


@inlined
def _spike_limits(rows: int, mean: float, std: float, ordered: Floats) -> tuple[float, float]:
    """A spike is far from both the past rows and the bulk of the new values."""
    low, high = math.inf, -math.inf
    if rows >= _ROWS_TO_JUDGE_SPIKES:
        reach = _SPIKE_STDS * std * _varies(mean, std)
        low, high = mean - reach, mean + reach
        # A sentinel that repeats is no bulk.
        ordered = np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])
    if len(ordered) >= _ROWS_TO_JUDGE_SPIKES:
        trimmed = math.ceil(_SPIKE_SHARE * len(ordered))
        least, most = ordered[trimmed], ordered[-1 - trimmed]
        low, high = min(low, 2 * least - most), max(high, 2 * most - least)
    # With no spread so far, the first variation is all there is to go by.
    return (low, high) if _varies(low, high - low) else (-math.inf, math.inf)
