"""A log-linear pool of opinions, softmax(Σ θₖ zₖ), with θ learnt online from the labels.

Its arrays are tiny, so compiled loops are ten times as quick as numpy's calls.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.classifier.dirichlet import Labels
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point

_OPINIONS = 6  # k, as `latents.opinions` gives them.
_NEWTON_STEPS = 8
_HALVINGS = 12
_CONVERGED = 0.05  # Nats left to gain.


class OpinionPool(NamedTuple):
    """The Gaussian posterior of θ."""

    mean: Annotated[Floats, shaped(_OPINIONS)]
    precision: Annotated[Floats, shaped(_OPINIONS, _OPINIONS)]

    def log_probabilities(self, opinions: Floats) -> Floats:
        """Pool opinions, (n, classes, k), into log probabilities, (n, classes)."""
        return _log_probabilities(self.mean, opinions)

    def faded(self, prior: "OpinionPool", kept: float) -> "OpinionPool":
        """Return the posterior with only a share of its evidence kept."""
        return OpinionPool(*_blended(*self, *prior, kept))

    def updated(self, opinions: Floats, labels: Labels, weight: float) -> "OpinionPool":
        """Return Laplace's approximation after a batch whose rows each count for `weight`."""
        return OpinionPool(*_newton(*self, opinions, labels, weight))


@entry_point
def _blended(
    mean: Floats, precision: Floats, prior_mean: Floats, prior_precision: Floats, kept: float
) -> tuple[Floats, Floats]:
    """Mix two Gaussians' natural parameters."""
    blend, information = np.empty_like(precision), np.zeros(len(mean))
    for i in range(len(mean)):
        for j in range(len(mean)):
            old, fresh = kept * precision[i, j], (1 - kept) * prior_precision[i, j]
            blend[i, j] = old + fresh
            information[i] += old * mean[j] + fresh * prior_mean[j]
    return _solve(blend, information), blend


@entry_point
def _newton(
    mean: Floats, precision: Floats, opinions: Floats, labels: Labels, weight: float
) -> tuple[Floats, Floats]:
    """Return the posterior's mode, and the Hessian there."""
    theta = mean
    loss, gradient, hessian = _loss(theta, mean, precision, opinions, labels, weight)
    for _ in range(_NEWTON_STEPS):
        step, gain = _solve(hessian, gradient), 0.0
        for i in range(len(step)):
            gain += step[i] * gradient[i]
        if gain < _CONVERGED:
            return theta - step, hessian
        # A full Newton step overshoots after confident mistakes.
        for halvings in range(_HALVINGS):
            trial = theta - step / (1 << halvings)
            outcome = _loss(trial, mean, precision, opinions, labels, weight)
            if outcome[0] < loss:
                theta, (loss, gradient, hessian) = trial, outcome
                break
    return theta, hessian


@entry_point
def _log_probabilities(theta: Floats, opinions: Floats) -> Floats:
    logits = np.zeros(opinions.shape[:2])
    for row in range(len(opinions)):
        greatest, total = -math.inf, 0.0
        for label in range(opinions.shape[1]):
            for opinion in range(len(theta)):
                logits[row, label] += theta[opinion] * opinions[row, label, opinion]
            greatest = max(greatest, logits[row, label])
        for label in range(opinions.shape[1]):
            total += math.exp(logits[row, label] - greatest)
        normaliser = greatest + math.log(total)
        for label in range(opinions.shape[1]):
            logits[row, label] -= normaliser
    return logits


@entry_point
def _loss(
    theta: Floats, mean: Floats, precision: Floats, opinions: Floats, labels: Labels, weight: float
) -> tuple[float, Floats, Floats]:
    """Return the negative log posterior at θ, its gradient and its Hessian."""
    size, log_p = len(theta), _log_probabilities(theta, opinions)
    loss, gradient, hessian, expected = 0.0, np.zeros(size), precision.copy(), np.empty(size)
    for i in range(size):
        for j in range(size):
            gradient[i] += precision[i, j] * (theta[j] - mean[j])
        loss += 0.5 * (theta[i] - mean[i]) * gradient[i]
    probabilities = np.empty(opinions.shape[1])
    for row, observed in enumerate(labels):
        loss -= weight * log_p[row, observed]
        expected[:] = 0.0
        for label in range(len(probabilities)):
            probabilities[label] = math.exp(log_p[row, label])
            for i in range(size):
                expected[i] += probabilities[label] * opinions[row, label, i]
        for i in range(size):
            gradient[i] += weight * (expected[i] - opinions[row, observed, i])
            for label in range(len(probabilities)):
                spread = weight * probabilities[label] * (opinions[row, label, i] - expected[i])
                for j in range(size):
                    hessian[i, j] += spread * (opinions[row, label, j] - expected[j])
    return loss, gradient, hessian


@entry_point
def _solve(matrix: Floats, values: Floats) -> Floats:
    """Gauss-Jordan elimination, which needs no pivoting for a positive definite matrix."""
    left, right, size = matrix.copy(), values.copy(), len(values)
    for pivot in range(size):
        for row in range(size):
            if row != pivot:
                factor = left[row, pivot] / left[pivot, pivot]
                right[row] -= factor * right[pivot]
                for column in range(pivot, size):
                    left[row, column] -= factor * left[pivot, column]
    for row in range(size):
        right[row] /= left[row, row]
    return right
