"""A log-linear pool of opinions, softmax(Σ θₖ zₖ), with θ learnt online from the labels."""

from typing import NamedTuple

import numpy as np

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.classifier.dirichlet import Labels
from uncertain_dynamics.core.arrays import Floats

_NEWTON_STEPS = 8
_HALVINGS = 12
_CONVERGED = 0.05  # Nats left to gain.


class OpinionPool(NamedTuple):
    """A Gaussian belief about θ: `mean`, (k,), and `precision`, (k, k)."""

    mean: Floats
    precision: Floats

    @classmethod
    def stored(cls, state: State, size: int) -> "OpinionPool":
        """Return the belief of a checkpoint."""
        return cls(stored_array(state, "mean", size), stored_array(state, "precision", size, size))

    def log_probabilities(self, opinions: Floats) -> Floats:
        """Pool opinions, (k, classes, n), into log probabilities, (classes, n)."""
        return _log_probabilities(self.mean, opinions)

    def faded(self, prior: "OpinionPool", kept: float) -> "OpinionPool":
        """Return the belief with only a share of its evidence kept."""
        old, fresh = kept * self.precision, (1 - kept) * prior.precision
        mean = np.linalg.solve(old + fresh, old @ self.mean + fresh @ prior.mean)
        return OpinionPool(np.asarray(mean, np.float64), old + fresh)

    def updated(self, opinions: Floats, labels: Labels, weight: float) -> "OpinionPool":
        """Return Laplace's approximation after a batch whose rows each count for `weight`."""
        rows = np.arange(len(labels))
        observed = opinions[:, labels, rows].sum(axis=1)

        def judge(theta: Floats) -> tuple[float, Floats]:
            log_p, offset = _log_probabilities(theta, opinions), theta - self.mean
            loss = 0.5 * offset @ self.precision @ offset - weight * log_p[labels, rows].sum()
            return float(loss), np.exp(log_p)

        theta = self.mean
        loss, probabilities = judge(theta)
        for _ in range(_NEWTON_STEPS):
            expected = (opinions * probabilities).sum(axis=1)
            spread = (opinions - expected[:, None]) * np.sqrt(probabilities)
            spread = spread.reshape(len(theta), -1)
            precision = self.precision + weight * spread @ spread.T
            slope = self.precision @ (theta - self.mean) + weight * (expected.sum(1) - observed)
            step = np.linalg.solve(precision, slope)
            if step @ slope < _CONVERGED:
                return OpinionPool(theta - step, precision)
            # A full Newton step overshoots after confident mistakes.
            for _ in range(_HALVINGS):
                trial_loss, trial = judge(theta - step)
                if trial_loss < loss:
                    theta, loss, probabilities = theta - step, trial_loss, trial
                    break
                step /= 2
        return OpinionPool(theta, precision)


def _log_probabilities(theta: Floats, opinions: Floats) -> Floats:
    logits = (theta @ opinions.reshape(len(theta), -1)).reshape(opinions.shape[1:])
    logits -= logits.max(axis=0)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=0)))
