"""Where the inputs lie: running moments that ignore spikes, and the frame taken from them."""

from typing import NamedTuple

import numpy as np

from uncertain_dynamics.arrays import Floats
from uncertain_dynamics.checkpoints import State, stored_array

_MEMORY_ROWS = 10_000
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
    """The mean, (d,), and covariance, (d, d), of the latest `rows` rows or so."""

    rows: int
    mean: Floats
    covariance: Floats

    @classmethod
    def empty(cls, width: int) -> "Moments":
        """Return the moments of no rows."""
        return cls(0, np.zeros(width), np.zeros((width, width)))

    @classmethod
    def stored(cls, state: State, width: int) -> "Moments":
        """Return the moments of a checkpoint."""
        covariance = stored_array(state, "covariance", width, width)
        return cls(int(state["rows"]), stored_array(state, "mean", width), covariance)

    @property
    def frame(self) -> Frame:
        """The mean and the standard deviation."""
        return Frame.of(self.mean, np.sqrt(self.covariance.diagonal()))

    def updated(self, inputs: Floats) -> "Moments":
        """Return the moments with (n, d) more rows."""
        inputs = self._without_spikes(inputs)
        share = len(inputs) / (self.rows + len(inputs))
        mean = inputs.mean(axis=0)
        centred, step = inputs - mean, mean - self.mean
        covariance = (1 - share) * (self.covariance + share * np.outer(step, step))
        covariance += share / len(inputs) * (centred.T @ centred)
        rows = min(self.rows + len(inputs), _MEMORY_ROWS)
        return Moments(rows, self.mean + share * step, covariance)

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
