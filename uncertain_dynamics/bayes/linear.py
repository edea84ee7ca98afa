"""Fixed-size statistics of a Bayesian linear model, which stand in for every row seen."""

from dataclasses import dataclass

import numpy as np

from uncertain_dynamics.arrays import Floats


@dataclass(frozen=True)
class Statistics:
    """Sums over rows of features F (n, m) and targets Y (n, k) with precisions W.

    Leading axes, such as one per class, are carried along.

    Attributes:
        gram: FᵀWF, (..., m, m).
        moment: FᵀWY, (..., m, k).
    """

    gram: Floats
    moment: Floats

    @classmethod
    def of(cls, features: Floats, targets: Floats, precisions: Floats) -> "Statistics":
        """Sum features (n, m) and targets (..., n, k) with precisions (..., n)."""
        weighted = features.T * precisions[..., None, :]
        return cls(weighted @ features, weighted @ targets)

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.gram + other.gram, self.moment + other.moment)

    def scaled(self, weight: float) -> "Statistics":
        """Return the statistics with every row counting for `weight` times as much."""
        return Statistics(weight * self.gram, weight * self.moment)

    def transformed(self, matrix: Floats) -> "Statistics":
        """Return the statistics of the features F T, for T of shape (m, new m)."""
        return Statistics(matrix.T @ self.gram @ matrix, matrix.T @ self.moment)

    def factor(self, prior_precision: Floats | float = 1.0) -> Floats:
        """Return the lower Cholesky factor of the posterior precision, for a diagonal prior."""
        precision = self.gram + np.eye(self.gram.shape[-1]) * prior_precision
        return np.asarray(np.linalg.cholesky(precision), np.float64)
