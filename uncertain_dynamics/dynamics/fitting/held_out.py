"""The model's errors on stretches that it had not yet learnt: its score, and its bands' width."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.buffer import HORIZONS

_KEPT = 300  # stretches, or ten minutes
_SCORE_MEMORY = 30  # stretches, or one minute
_FIRST_WIDENING, _FIRST_COUNT = 2.0, 10  # What is assumed, and how many stretches that counts as.
NORMAL_90 = 1.645


@dataclass(frozen=True)
class HeldOutErrors:
    """The latest errors, each from before its stretch was learnt.

    Attributes:
        standardised: Each error over its expected size, or -1 where nothing was measured.
        squares: Fading sums of the squared error at 5 s, and of holding's.
    """

    standardised: Annotated[Floats, shaped(None, len(HORIZONS), "velocities")]
    squares: Annotated[Floats, shaped(2, "velocities")]

    @classmethod
    def empty(cls, axes: int) -> "HeldOutErrors":
        """Return those before any stretch."""
        return cls(np.empty((0, len(HORIZONS), axes)), np.zeros((2, axes)))

    def after(
        self, error: Floats, change: Floats, deviation: Floats, seen: Floats
    ) -> "HeldOutErrors":
        """Add a stretch's (horizons, velocities) errors, and how far its velocities changed."""
        standardised = np.where(seen, abs(error) / deviation, -1.0)
        latest = seen[-1] * np.array([error[-1], change[-1]]) ** 2
        return HeldOutErrors(
            np.concatenate([self.standardised[1 - _KEPT :], [standardised]]),
            (1 - 1 / _SCORE_MEMORY) * self.squares + latest,
        )

    @property
    def score(self) -> float:
        """The recent error at 5 s as a share of holding's, averaged over the axes that change."""
        error, held = self.squares[:, self.squares[1] > 0]
        return float(np.mean(np.sqrt(error / held))) if len(held) else np.nan

    def widening(self) -> Floats:
        """Return the factor that would have made the 90% band true, (horizons, velocities)."""
        counts = np.sum(self.standardised >= 0, axis=0)
        ordered = np.sort(np.concatenate([np.zeros((1, *counts.shape)), self.standardised]), axis=0)
        rank = len(ordered) - 1 - counts // 10
        measured = np.take_along_axis(ordered, rank[None], axis=0)[0] / NORMAL_90
        most, later = counts.max(axis=0), np.full(counts.shape[1], _FIRST_WIDENING)
        for horizon in reversed(range(len(counts))):  # What a slow sensor missed is like the next.
            later += (measured[horizon] - later) * counts[horizon] / np.maximum(most, 1)
            measured[horizon] = later
        return np.asarray(
            (most * measured + _FIRST_COUNT * _FIRST_WIDENING) / (most + _FIRST_COUNT)
        )
