"""Where the inputs lie: running moments that ignore spikes, and the frame taken from them."""

from typing import NamedTuple

import numpy as np

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats

_MEMORY_ROWS = 10_000
_MOVED_STDS = 0.5
_STRETCHED = 1.4
_SPIKE_STDS = 6.0
_SPIKE_SHARE = 0.05
_ROWS_TO_JUDGE_SPIKES = 10


class Frame(NamedTuple):
    """A centre and a scale for each feature, (d,). A constant feature has scale 0."""

    centre: Floats
    scale: Floats

    def standardise(self, inputs: Floats) -> Floats:
        """Return (inputs - centre) / scale, with zeros for constant features."""
        offsets = inputs - self.centre
        return np.divide(offsets, self.scale, out=np.zeros_like(offsets), where=self.scale > 0)

    def following(self, target: "Frame") -> "Frame | None":
        """Return the frame with each feature that has strayed set to `target`, if any has."""
        moved = np.abs(target.centre - self.centre) > _MOVED_STDS * target.scale
        strayed = (
            (moved & (target.scale > 0))
            | (target.scale > _STRETCHED * self.scale)
            | (self.scale > _STRETCHED * target.scale)
        )
        return Frame(*np.where(strayed, target, self)) if strayed.any() else None

    @classmethod
    def of(cls, centre: Floats, scale: Floats) -> "Frame":
        """Return a frame in which rounding error does not pass for variation."""
        return cls(centre, np.where(scale > 1e-12 * np.abs(centre) + 1e-100, scale, 0.0))

    @classmethod
    def stored(cls, state: State, width: int | None) -> "Frame":
        """Return the frame of a checkpoint."""
        centre = stored_array(state, "centre", width)
        return cls(centre, stored_array(state, "scale", len(centre)))


class Moments(NamedTuple):
    """The mean and the variance, each (d,), of the latest `rows` rows or so."""

    rows: int
    mean: Floats
    variance: Floats

    @classmethod
    def empty(cls, width: int) -> "Moments":
        """Return the moments of no rows."""
        return cls(0, np.zeros(width), np.zeros(width))

    @classmethod
    def stored(cls, state: State, width: int) -> "Moments":
        """Return the moments of a checkpoint."""
        mean, variance = (stored_array(state, name, width) for name in ("mean", "variance"))
        return cls(int(state["rows"]), mean, variance)

    @property
    def frame(self) -> Frame:
        """The mean and the standard deviation."""
        return Frame.of(self.mean, np.sqrt(self.variance))

    def updated(self, inputs: Floats) -> "Moments":
        """Return the moments with (n, d) more rows."""
        inputs = self._without_spikes(inputs)
        share = len(inputs) / (self.rows + len(inputs))
        step = inputs.mean(axis=0) - self.mean
        variance = (1 - share) * (self.variance + share * step**2) + share * inputs.var(axis=0)
        rows = min(self.rows + len(inputs), _MEMORY_ROWS)
        return Moments(rows, self.mean + share * step, variance)

    def _without_spikes(self, inputs: Floats) -> Floats:
        """Clip what is far from both the past rows and the bulk of these."""
        centre, scale = self.frame
        lows, highs = [], []
        if self.rows >= _ROWS_TO_JUDGE_SPIKES:
            lows.append(centre - _SPIKE_STDS * scale)
            highs.append(centre + _SPIKE_STDS * scale)
        if len(inputs) >= _ROWS_TO_JUDGE_SPIKES:
            trimmed = int(np.ceil(_SPIKE_SHARE * len(inputs)))
            low, high = np.sort(inputs, axis=0)[[trimmed, -1 - trimmed]]
            lows.append(2 * low - high)
            highs.append(2 * high - low)
        if not lows:
            return inputs
        low, high = np.min(lows, axis=0), np.max(highs, axis=0)
        # With no spread so far, the first variation is all there is to go by.
        has_spread = Frame.of(low, high - low).scale > 0
        return np.where(has_spread, np.clip(inputs, low, high), inputs)
