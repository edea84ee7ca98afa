"""Dirichlet GP classification (Milios et al., 2018) as one Bayesian linear model per class.

A label is a draw from Dirichlet(α), with α = c + one-hot. Matching each Gamma(α) by a log-normal
gives regression targets ỹ = log α - σ²/2 with noise σ² = log(1 + 1/α).

With features Φ, D = diag(σ²) and the prior N(0, P⁻¹), a class's weights have the posterior
precision A = P + ΦᵀD⁻¹Φ and the mean A⁻¹ΦᵀD⁻¹ỹ (Bishop, 2006, equations 3.50 and 3.51).
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.special import expit, ndtri, softmax

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.classifier import cholesky
from uncertain_dynamics.core.arrays import Floats

Labels: TypeAlias = NDArray[np.intp]  # Indices into the classes, (n,).

LARGEST_STATISTICS = 512 * 2**20  # Bytes, over all experts: half of what a checkpoint may hold.
_QUADRATURE_NODES = 48
_SOBOL_NODES = 1024


@dataclass(frozen=True)
class Statistics:
    """Sufficient statistics of each class's regression: the Gram matrix and the moment.

    Attributes:
        gram: G = ΦᵀD⁻¹Φ, (classes, m, m).
        moment: b = ΦᵀD⁻¹ỹ, (classes, m).
    """

    gram: Annotated[Floats, shaped("classes", None, None)]
    moment: Annotated[Floats, shaped("classes", None)]

    def __post_init__(self) -> None:
        if self.gram.shape[1:] != 2 * self.moment.shape[1:]:
            raise ValueError("the Gram matrix and the moment differ in size")

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.gram + other.gram, self.moment + other.moment)

    def absorb(self, batch: "Statistics", kept: float = 1.0) -> None:
        """Add a batch, in place, to the share `kept` of the rows so far."""
        for total, added in ((self.gram, batch.gram), (self.moment, batch.moment)):
            if kept != 1:
                total *= kept
            total += added

    def transformed(self, matrix: Floats) -> "Statistics":
        """Return the statistics of the features ΦT, for T of shape (m, new m)."""
        return Statistics(matrix.T @ self.gram @ matrix, self.moment @ matrix)


class Likelihood:
    """The two values that targets and noise take: [0] for any other class, [1] for a row's own."""

    def __init__(self, n_classes: int, concentration: float) -> None:
        self.n_classes = n_classes
        alpha = concentration + np.array([0.0, 1.0])
        self.noise: Floats = np.log1p(1 / alpha)
        targets = np.log(alpha) - self.noise / 2
        counts = np.array([n_classes - 1, 1])
        # The GP's constant mean is where equally frequent classes would put it.
        self.mean = float(np.average(targets, weights=counts / self.noise))
        self.targets: Floats = targets - self.mean
        self.log_density_per_row = float(
            -0.5 * counts @ (self.targets**2 / self.noise + np.log(2 * np.pi * self.noise))
        )

    def regression(self, labels: Labels) -> tuple[Floats, Floats]:
        """Return ỹ less its constant mean, and σ², each (classes, n)."""
        own = (labels == np.arange(self.n_classes)[:, None]).astype(np.intp)
        return self.targets[own], self.noise[own]

    def statistics(self, features: Floats, labels: Labels, weight: float = 1.0) -> Statistics:
        """Return the statistics of features Φ, (n, m), whose rows each count for `weight`."""
        # D has two values, so one pass over the rows serves all classes.
        gram = np.empty((self.n_classes, features.shape[1], features.shape[1]))
        for label in range(self.n_classes):
            rows = features[labels == label]
            np.matmul(rows.T.copy(), rows, out=gram[label])
        other, own = weight / self.noise
        precisions = other + (own - other) * np.eye(self.n_classes)
        gram = (precisions @ gram.reshape(self.n_classes, -1)).reshape(gram.shape)
        targets, noise = self.regression(labels)
        return Statistics(gram, (weight * targets / noise) @ features)

    def carried_over(self, old: "Likelihood", statistics: Statistics, one: Floats) -> Statistics:
        """Return what `statistics` would be had the further classes been known from the start.

        No row so far was of those classes. `one`, (m,), are the weights for which Φ·one = 1.
        """
        other, own = 1 / self.noise
        of_rows = statistics.gram.sum(axis=0) / ((old.n_classes - 1) * other + own)  # ΦᵀΦ
        gram = np.repeat(other * of_rows[None], self.n_classes - old.n_classes, axis=0)
        # The targets are less their constant mean, which moves with the number of classes.
        moment = statistics.moment + (old.mean - self.mean) * statistics.gram @ one
        return Statistics(
            np.concatenate([statistics.gram, gram]),
            np.concatenate([moment, self.targets[0] * gram @ one]),
        )


class ClassPosteriors(NamedTuple):
    """What statistics G and b say about the weights, with A = prior precision P + G.

    Attributes:
        mean: A⁻¹b, (classes, m).
        fit: ½bᵀA⁻¹b, summed over classes.
        complexity: ½(log|A| - log|P|), summed over classes.
    """

    mean: Floats
    fit: float
    complexity: float

    def evidence(self, dispersion: float = 1.0) -> float:
        """Return the log marginal likelihood, less `log_density_per_row` for each row.

        `dispersion` multiplies the variances of the noise and the prior alike.
        """
        return self.fit / dispersion - self.complexity


def posterior(statistics: Statistics, prior_precision: Floats) -> ClassPosteriors:
    """Condition weights with a diagonal prior, (m,), on the statistics."""
    mean, fit, complexity = cholesky.solve(statistics.gram, prior_precision, statistics.moment)
    if not math.isfinite(fit + complexity):
        raise np.linalg.LinAlgError("the posterior precision is not positive definite")
    return ClassPosteriors(mean, fit, complexity)


def whitener(gram: Floats, prior_precision: Floats) -> Floats:
    """Return L⁻¹ for one class's A = LLᵀ, (m, m). The latent variance at φ is |L⁻¹φ|²."""
    factor = cholesky.factorise(gram, prior_precision, np.zeros(len(gram)))
    return np.asarray(lapack.dtrtri(factor[:, : len(gram)].T, lower=True)[0])


def expected_softmax(mean: Floats, variance: Floats) -> Floats:
    """Return E[softmax(f)] for independent Gaussian latents, all (n, classes)."""
    if mean.shape[1] == 2:
        nodes, weights = _quadrature()
        margin = (mean[:, 1] - mean[:, 0])[:, None] + np.sqrt(variance.sum(1))[:, None] * nodes
        return np.column_stack([expit(-margin) @ weights, expit(margin) @ weights])
    draws = _normal_draws(mean.shape[1])
    rows = zip(mean, np.sqrt(variance), strict=True)
    return np.array([softmax(centre + std * draws, axis=1).mean(0) for centre, std in rows])


@cache
def _quadrature() -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODES)
    return nodes, weights / weights.sum()


@cache
def _normal_draws(n_classes: int) -> Floats:
    from scipy.stats import qmc  # Slow to import, and seldom needed.

    # Every class gets the same quantiles, or the draws' own bias would decide close calls.
    cells = np.floor(qmc.Sobol(n_classes, seed=0).random(_SOBOL_NODES) * _SOBOL_NODES)
    return np.asarray(ndtri((cells + 0.5) / _SOBOL_NODES))
