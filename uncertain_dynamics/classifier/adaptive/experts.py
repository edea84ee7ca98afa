"""The experts of `adaptive`: Dirichlet GPs that share one basis and one prior."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.bayes.linear import Statistics
from uncertain_dynamics.checkpoints.codec import State
from uncertain_dynamics.classifier import dirichlet
from uncertain_dynamics.classifier.adaptive import packed
from uncertain_dynamics.classifier.adaptive.basis import GridBasis
from uncertain_dynamics.classifier.dirichlet import ClassPosteriors
from uncertain_dynamics.core.arrays import Floats

_NOVEL_LEVERAGE = 4.0  # Times the mean leverage of the expert's own rows.
_PRIOR_STRENGTH = 0.5  # In well-determined weights: holds a group near its first variance.


def posterior(statistics: Floats, prior_precision: Floats) -> ClassPosteriors:
    """Condition weights with a diagonal prior, (m,), on packed statistics."""
    return _checked(*packed.condition(statistics, prior_precision))


def _checked(mean: Floats, fit: float, complexity: float) -> ClassPosteriors:
    if not math.isfinite(fit):
        raise np.linalg.LinAlgError("the posterior precision is not positive definite")
    return ClassPosteriors(mean, fit, complexity)


@dataclass
class DirichletExpert:
    """A GP that has seen every batch from `start` on. It owns its statistics, and alters them.

    Attributes:
        statistics: As `packed` lays them out.
        recent_score: Its log evidence for the latest rows, with older ones discounted.
        distance: Half the squared distance between its class frequencies and the incumbent's,
            summed over `compared` rows.
    """

    start: int
    statistics: Floats
    posterior: ClassPosteriors
    recent_score: float = 0.0
    distance: float = 0.0
    compared: int = 0

    @classmethod
    def blank(cls, start: int, n_classes: int, size: int) -> "DirichletExpert":
        """Return an expert that has seen nothing."""
        prior = ClassPosteriors(np.zeros((n_classes, size)), 0.0, 0.0)
        return cls(start, packed.zeros(n_classes, size), prior)

    def evidence_gained(self, before: ClassPosteriors, dispersion: float) -> float:
        """Return the log marginal likelihood of the rows that it has learnt since `before`."""
        now = self.posterior
        return (now.fit - before.fit) / dispersion - (now.complexity - before.complexity)

    def learn(self, batch: Floats, prior_precision: Floats, kept: float = 1.0) -> None:
        """Add a batch's packed statistics to the share `kept` of those so far."""
        self.posterior = _checked(*packed.learn(self.statistics, batch, kept, prior_precision))

    def unpacked(self) -> Statistics:
        """Return a copy of the statistics as plain matrices."""
        return packed.unpack(self.statistics, self.posterior.mean.shape[1])

    def condition_on(self, statistics: Statistics, prior_precision: Floats) -> None:
        """Take these statistics in place of its own."""
        self.statistics = packed.pack(statistics)
        self.posterior = posterior(self.statistics, prior_precision)

    def novel(
        self, features: Floats, basis: GridBasis, prior_precision: Floats
    ) -> NDArray[np.bool_]:
        """Return which rows, (n, m), lie where the expert has seen few."""
        pooled = packed.mean_over_classes(self.statistics)
        of_weights, leverages = packed.variances(pooled, prior_precision, features)
        determined = basis.size - of_weights @ prior_precision
        usual = determined / packed.diagonal_entry(pooled, basis.constant)
        return np.asarray(leverages > _NOVEL_LEVERAGE * usual)

    def likelier_prior(self, basis: GridBasis, prior_precision: Floats) -> Floats:
        """Take half a step of MacKay's fixed point towards the greatest marginal likelihood.

        Each group's variance becomes Σ mean² / Σ (1 - posterior variance / prior variance).
        """
        grams, mean, no_rows = self.statistics, self.posterior.mean, np.empty((0, basis.size))
        variances = sum(packed.variances(gram, prior_precision, no_rows)[0] for gram in grams)
        determined = np.bincount(basis.groups, 1 - variances / len(grams) * prior_precision)
        energy = np.bincount(basis.groups, (mean**2).sum(axis=0) / len(grams) / basis.variances)
        gains = (energy + _PRIOR_STRENGTH) / (determined + _PRIOR_STRENGTH)
        return np.asarray(np.sqrt(prior_precision / (basis.variances * gains[basis.groups])))

    def state(self) -> State:
        """Return everything that `stored` needs."""
        scalars = ("start", "recent_score", "distance", "compared")
        return vars(self.unpacked()) | {name: getattr(self, name) for name in scalars}

    @classmethod
    def stored(cls, state: State, n_classes: int, prior_precision: Floats) -> "DirichletExpert":
        """Return the expert of a checkpoint."""
        statistics = packed.pack(
            dirichlet.stored_statistics(state, n_classes, len(prior_precision))
        )
        return cls(
            int(state["start"]),
            statistics,
            posterior(statistics, prior_precision),
            float(state["recent_score"]),
            float(state["distance"]),
            int(state["compared"]),
        )
