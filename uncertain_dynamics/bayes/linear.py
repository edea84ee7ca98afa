"""Bayesian linear regression, from fixed-size statistics that stand in for every row seen.

With the prior N(0, P⁻¹) on the weights, their posterior has the precision A = P + FᵀWF and the mean
A⁻¹FᵀWY (Bishop, Pattern Recognition and Machine Learning, equations 3.50 and 3.51).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from uncertain_dynamics.core.arrays import Floats


@dataclass(frozen=True)
class Statistics:
    """Sums over rows of features F (n, m) and targets Y (n, k) with precisions W.

    Leading axes, such as one per class, are carried along by `+`, `scaled` and `transformed`.

    Attributes:
        gram: FᵀWF, (..., m, m).
        moment: FᵀWY, (..., m, k).
    """

    gram: Floats
    moment: Floats

    @classmethod
    def of(cls, features: Floats, targets: Floats) -> "Statistics":
        """Return the statistics of rows that each have a precision of 1."""
        return cls(features.T @ features, features.T @ targets)

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.gram + other.gram, self.moment + other.moment)

    def scaled(self, weight: float) -> "Statistics":
        """Return the statistics with every row counting for `weight` times as much."""
        return Statistics(weight * self.gram, weight * self.moment)

    def transformed(self, matrix: Floats) -> "Statistics":
        """Return the statistics of the features F T, for T of shape (m, new m)."""
        return Statistics(matrix.T @ self.gram @ matrix, matrix.T @ self.moment)

    def symmetrised(self) -> "Statistics":
        """Return the statistics without the asymmetry that rounding leaves."""
        return Statistics((self.gram + self.gram.T) / 2, self.moment)

    def add_process_noise(self, n_weights: int, variance: float) -> "Statistics":
        """Return the statistics after each of the first `n_weights` has taken a random step.

        This is the information filter's prediction, gram ← (gram⁻¹ + Q)⁻¹, by Woodbury's identity,
        so `gram` may be singular. Unlike forgetting, it leaves the best fit as it is.
        """
        rows = self.gram[:n_weights]
        gain = np.linalg.solve(np.eye(n_weights) + variance * rows[:, :n_weights], variance * rows)
        moment = self.moment - gain.T @ self.moment[:n_weights]
        return Statistics(self.gram - gain.T @ rows, moment).symmetrised()

    def posterior_mean(self, prior_precision: Floats | float) -> Floats:
        """Return the ridge solution, (m, k). P is (m, m), its diagonal (m,), or one number."""
        return solve(posterior_factor(self.gram, prior_precision), self.moment)


def posterior_factor(gram: Floats, prior_precision: Floats | float) -> Floats:
    """Return the lower triangular L, (m, m), with LLᵀ = A."""
    if np.ndim(prior_precision) == 2:
        precision = gram + prior_precision
    else:
        precision = gram.copy()
        precision.flat[:: len(gram) + 1] += prior_precision
    # The transpose is in LAPACK's order, which saves a copy.
    factor, failed = lapack.dpotrf(precision.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the posterior precision is not positive definite")
    return np.asarray(factor)


def solve(factor: Floats, values: Floats) -> Floats:
    """Return A⁻¹ · values, for A's `posterior_factor`."""
    return np.asarray(lapack.dpotrs(factor, values, lower=True)[0])


def covariance(factor: Floats) -> Floats:
    """Return A⁻¹, exactly symmetric, for A's `posterior_factor`."""
    lower = lapack.dpotri(factor, lower=True)[0]
    full = lower + lower.T
    np.fill_diagonal(full, lower.diagonal())
    return np.ascontiguousarray(full)
