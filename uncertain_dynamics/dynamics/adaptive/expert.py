"""One state of the vehicle: its statistics, and a model of them for each prior strength."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

from uncertain_dynamics.bayes.linear import Statistics
from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.adaptive.basis import Basis

# Prior precisions of (linear terms, the other terms, the kernel), relative to the noise: from a
# quiet vehicle with much that the terms miss, to a short, noisy log that supports only a plane.
STRENGTHS = np.array(
    [[0.3, 0.3, 0.002], [0.3, 0.3, 0.02], [0.3, 0.3, 0.5], [0.1, 0.1, 50], [3, 30, 300]]
)
_SCORE_MEMORY = 1000  # rows
_ROWS_PER_SCORE = 6, 64  # rows that count as one, if errors are white and if they persist
_LONGEST_MEMORY = 100_000  # rows; it bounds the statistics, and so their rounding error
_DRIFT = 3e-7  # variance per row of a term's weight, relative to the noise
_JUMP = 10.0  # the same across a change
_INHERITANCE = 0.05  # share of the old rows' weight that a challenger starts with


def log_score(errors: Floats, persistence: Floats) -> Floats:
    """Return the tempered log likelihood of (..., n, axes) errors, (..., axes), in any units."""
    variance = np.mean(errors**2, axis=-2) + np.finfo(float).tiny
    independent = errors.shape[-2] / np.interp(persistence, (0, 1), _ROWS_PER_SCORE)
    return np.asarray(-independent * np.log(variance))


def _symmetric(statistics: Statistics) -> Statistics:
    return Statistics((statistics.gram + statistics.gram.T) / 2, statistics.moment)


def _loosened(statistics: Statistics, n_terms: int, variance: float) -> Statistics:
    """Let the weights of the first `n_terms` features take a random step, as in a Kalman filter.

    Unlike forgetting, this keeps the best fit as it is. It only lets new rows move it.
    """
    rows = statistics.gram[:n_terms]
    gain = np.linalg.solve(np.eye(n_terms) + variance * rows[:, :n_terms], variance * rows).T
    moment = statistics.moment - gain @ statistics.moment[:n_terms]
    return _symmetric(Statistics(statistics.gram - gain @ rows, moment))


@dataclass(frozen=True)
class Expert:
    """A linear model on the features of a `Basis`.

    Attributes:
        archive: The rows that have left the window of recent ones.
        scores: Each strength's log weight for each axis, (strengths, axes).
        candidates: Each strength's posterior mean, (strengths, features, axes).
    """

    archive: Statistics
    scores: Floats
    candidates: Floats

    @classmethod
    def blank(cls, size: int, axes: int) -> "Expert":
        """Return one that has seen nothing."""
        archive = Statistics(np.zeros((size, size)), np.zeros((size, axes)))
        return cls(archive, np.zeros((len(STRENGTHS), axes)), np.empty((0, size, axes)))

    @property
    def weights(self) -> Floats:
        """The candidates' weighted mean, (features, axes)."""
        return np.asarray(np.sum(softmax(self.scores, axis=0)[:, None] * self.candidates, axis=0))

    @property
    def strength(self) -> Floats:
        """The weighted geometric mean of the strengths, over all axes, (3,)."""
        return np.asarray(np.exp(softmax(self.scores, axis=0).mean(axis=1) @ np.log(STRENGTHS)))

    def scored(self, features: Floats, targets: Floats, persistence: Floats) -> "Expert":
        """Weigh the strengths by their error on rows that they have not seen."""
        scores = self.scores * np.exp(-len(targets) / _SCORE_MEMORY)
        scores += log_score(targets - features @ self.candidates, persistence)
        return replace(self, scores=scores - scores.max(axis=0))

    def solved(self, basis: Basis, recent: Statistics) -> "Expert":
        """Fit every candidate to the archive and the recent rows."""
        total = self.archive + recent
        candidates = []
        for strength in STRENGTHS:
            precision = basis.with_prior(total.gram, *strength).T  # LAPACK's order saves a copy.
            factor = cho_factor(precision, lower=True, overwrite_a=True, check_finite=False)
            candidates.append(cho_solve(factor, total.moment, check_finite=False))
        return replace(self, candidates=np.array(candidates))

    def mapped(self, mapping: Floats) -> "Expert":
        """Move to the features F · mapping. The candidates are gone until the next `solved`."""
        archive = self.archive.transformed(mapping)
        return Expert(_symmetric(archive), self.scores, np.empty((0, *archive.moment.shape)))

    def absorbing(self, rows: Statistics, count: int, n_terms: int) -> "Expert":
        """Add `count` rows to the archive, and allow for the vehicle's drift over them."""
        archive = self.archive.scaled(np.exp(-count / _LONGEST_MEMORY)) + rows
        return replace(self, archive=_loosened(archive, n_terms, _DRIFT * count))

    def challenger(self, n_terms: int) -> "Expert":
        """Return an expert for the vehicle after a change: free in the terms, open in the rest."""
        archive = _loosened(self.archive.scaled(_INHERITANCE), n_terms, _JUMP)
        return replace(self, archive=archive, scores=self.scores / 4)

    def state(self) -> State:
        """Return all that `from_state` needs. Half of a symmetric matrix is enough."""
        gram = self.archive.gram
        return {
            "gram": gram[np.tril_indices(len(gram))],
            "moment": self.archive.moment,
            "scores": self.scores,
            "candidates": self.candidates,
        }

    @classmethod
    def from_state(cls, state: State, size: int, axes: int) -> "Expert":
        """Rebuild a `state()`."""
        triangle = stored_array(state, "gram", size * (size + 1) // 2)
        gram, lower = np.empty((size, size)), np.tril_indices(size)
        gram[lower] = gram.T[lower] = triangle
        return cls(
            Statistics(gram, stored_array(state, "moment", size, axes)),
            stored_array(state, "scores", len(STRENGTHS), axes),
            stored_array(state, "candidates", None, size, axes),
        )
