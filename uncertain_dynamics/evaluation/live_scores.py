"""Scores of a stream of predictions, over a recent window and overall, in bounded memory."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uncertain_dynamics.core.arrays import Floats, checked
from uncertain_dynamics.evaluation import scores

# A plot's y axis only grows, so one early R² of -1000 would flatten it for good.
R2_FLOOR = -1.0


class LiveScores:
    """Counts every sample, and scores those that had a model."""

    def __init__(self, n_axes: int, window: int) -> None:
        self.samples = 0
        self.accepted = 0
        self.overall = scores.RunningScores(n_axes)
        self._rows = np.zeros((3, window, n_axes))
        self._uncertainty = np.zeros(window)

    def count(self, accepted: bool) -> None:
        """Count one sample."""
        self.samples += 1
        self.accepted += accepted

    def score(
        self, measured: ArrayLike, predicted: ArrayLike, std: ArrayLike, uncertainty: float
    ) -> None:
        """Score one prediction of shape (axes,), or raise RejectedError."""
        _, window, n_axes = self._rows.shape
        parts = {"measurement": measured, "acceleration": predicted, "std": std}
        row = [checked(name, values, n_axes, (1,)) for name, values in parts.items()]
        place = self.overall.count % window
        self._uncertainty[place] = checked("uncertainty", [uncertainty], 1, (1,))[0]
        self._rows[:, place] = row
        self.overall.add(row[0], row[1])

    def recent(self) -> dict[str, Any]:
        """Return the window's scores under their names in Metrics; empty before the first."""
        if not (count := self.overall.count):
            return {}
        measured, predicted, std = self._rows[:, :count]
        axis_r2 = scores.axis_r2(measured, predicted)
        return {
            "mse": scores.mse(measured, predicted),
            "r2": max(scores.r2(measured, predicted), R2_FLOOR),
            "axis_r2": np.maximum(axis_r2, R2_FLOOR).tolist(),
            "uncertainty": float(self._uncertainty[:count].mean()),
            "coverage": float(scores.coverage(measured, predicted, std).mean()),
        }


class RecentError:
    """The RMS error of about the last `window` accelerations, as a share of their own RMS."""

    def __init__(self, window: int = 100) -> None:
        self._decay = 1 - 1 / window
        self._errors = self._accelerations = 0.0  # fading sums of squares

    def add(self, measured: Floats, predicted: Floats) -> None:
        """Score one prediction of shape (axes,)."""
        error = measured - predicted
        self._errors = self._decay * self._errors + float(error @ error)
        self._accelerations = self._decay * self._accelerations + float(measured @ measured)

    @property
    def share(self) -> float:
        """0 for a perfect model, 1 for one that predicts no change; infinite without motion."""
        return math.sqrt(self._errors / self._accelerations) if self._accelerations else math.inf
