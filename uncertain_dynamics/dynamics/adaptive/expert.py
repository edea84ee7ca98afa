"""One state of the vehicle: its statistics, and a model of them for each candidate prior."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from uncertain_dynamics.bayes.linear import Statistics
from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.adaptive.basis import Basis

_SCORE_MEMORY = 1000  # rows
_ROWS_PER_SCORE = 6, 64  # rows that count as one, if errors are white and if they persist
_LONGEST_MEMORY = 100_000  # rows; it bounds the statistics, and so their rounding error
_PROCESS_NOISE = 3e-7  # variance per row of a term's weight, relative to the noise
_JUMP_NOISE = 10.0  # the same across a change
_INHERITED_SHARE = 0.05  # share of the old rows' weight that a challenger starts with


def log_score(errors: Floats, persistence: Floats) -> Floats:
    """Return the tempered log likelihood of (..., n, axes) errors, (..., axes), in any units."""
    variance = np.mean(errors**2, axis=-2) + np.finfo(float).tiny
    independent = errors.shape[-2] / np.interp(persistence, (0, 1), _ROWS_PER_SCORE)
    return np.asarray(-independent * np.log(variance))


@dataclass(frozen=True)
class Expert:
    """A linear model on the features of a `Basis`.

    Attributes:
        archive: The rows that have left the window of recent ones.
        scores: Each candidate prior's log weight for each axis, (candidates, axes).
        candidates: Each one's posterior mean, (candidates, features, axes).
    """

    archive: Statistics
    scores: Floats
    candidates: Floats

    @classmethod
    def blank(cls, basis: Basis, axes: int) -> "Expert":
        """Return one that has seen nothing."""
        size, priors = basis.size, basis.hyperparameters.prior_precisions
        archive = Statistics(np.zeros((size, size)), np.zeros((size, axes)))
        return cls(archive, np.zeros((len(priors), axes)), np.empty((0, size, axes)))

    @property
    def weights(self) -> Floats:
        """The candidates' weighted mean, (features, axes)."""
        return np.asarray(np.sum(softmax(self.scores, axis=0)[:, None] * self.candidates, axis=0))

    def prior_precision(self, basis: Basis) -> Floats:
        """Return the weighted geometric mean of the candidate priors, over all axes, (3,)."""
        shares = softmax(self.scores, axis=0).mean(axis=1)
        return np.asarray(np.exp(shares @ np.log(basis.hyperparameters.prior_precisions)))

    def scored(self, features: Floats, targets: Floats, persistence: Floats) -> "Expert":
        """Weigh the candidates by their error on rows that they have not seen."""
        scores = self.scores * np.exp(-len(targets) / _SCORE_MEMORY)
        scores += log_score(targets - features @ self.candidates, persistence)
        return replace(self, scores=scores - scores.max(axis=0))

    def solved(self, basis: Basis, recent: Statistics) -> "Expert":
        """Fit every candidate to the archive and the recent rows."""
        total = self.archive + recent
        candidates = [
            total.posterior_mean(basis.prior_precision(*prior))
            for prior in basis.hyperparameters.prior_precisions
        ]
        return replace(self, candidates=np.array(candidates))

    def mapped(self, mapping: Floats) -> "Expert":
        """Move to the features F · mapping. The candidates are gone until the next `solved`."""
        archive = self.archive.transformed(mapping)
        return Expert(archive.symmetrised(), self.scores, np.empty((0, *archive.moment.shape)))

    def absorbing(self, rows: Statistics, count: int, n_terms: int) -> "Expert":
        """Add `count` rows to the archive, and allow for the vehicle's drift over them."""
        archive = self.archive.scaled(np.exp(-count / _LONGEST_MEMORY)) + rows
        return replace(self, archive=archive.add_process_noise(n_terms, _PROCESS_NOISE * count))

    def challenger(self, n_terms: int) -> "Expert":
        """Return an expert for after a change. Old rows count little, and the terms may jump."""
        archive = self.archive.scaled(_INHERITED_SHARE).add_process_noise(n_terms, _JUMP_NOISE)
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
    def from_state(cls, state: State, basis: Basis, axes: int) -> "Expert":
        """Rebuild a `state()`."""
        size = basis.size
        triangle = stored_array(state, "gram", size * (size + 1) // 2)
        gram, lower = np.empty((size, size)), np.tril_indices(size)
        gram[lower] = gram.T[lower] = triangle
        return cls(
            Statistics(gram, stored_array(state, "moment", size, axes)),
            stored_array(state, "scores", len(basis.hyperparameters.prior_precisions), axes),
            stored_array(state, "candidates", None, size, axes),
        )
