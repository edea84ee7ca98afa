"""Fixed-size statistics of a Bayesian linear model, which stand in for every row seen."""

from dataclasses import dataclass

from uncertain_dynamics.core.arrays import Floats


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

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.gram + other.gram, self.moment + other.moment)

    def scaled(self, weight: float) -> "Statistics":
        """Return the statistics with every row counting for `weight` times as much."""
        return Statistics(weight * self.gram, weight * self.moment)

    def transformed(self, matrix: Floats) -> "Statistics":
        """Return the statistics of the features F T, for T of shape (m, new m)."""
        return Statistics(matrix.T @ self.gram @ matrix, matrix.T @ self.moment)
