"""The experts of `adaptive`: Dirichlet GPs that share one basis and one prior."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.bayes.linear import Statistics
from uncertain_dynamics.checkpoints.archive import State
from uncertain_dynamics.classifier import dirichlet
from uncertain_dynamics.classifier.adaptive.basis import GridBasis
from uncertain_dynamics.classifier.dirichlet import ClassPosteriors
from uncertain_dynamics.core.arrays import Floats

_NOVEL_LEVERAGE = 4.0  # Times the mean leverage of the expert's own rows.
_PRIOR_STRENGTH = 0.5  # In well-determined weights: holds a group near its first variance.


class DirichletExpert(NamedTuple):
    """A GP that has seen every batch from `start` on.

    Attributes:
        recent_score: Its log evidence for the latest rows, with older ones discounted.
        distance: Half the squared distance between its class frequencies and the incumbent's,
            summed over `compared` rows.
    """

    start: int
    statistics: Statistics
    posterior: ClassPosteriors
    recent_score: float = 0.0
    distance: float = 0.0
    compared: int = 0

    @classmethod
    def blank(cls, start: int, n_classes: int, size: int) -> "DirichletExpert":
        """Return an expert that has seen nothing."""
        nothing = Statistics(np.zeros((n_classes, size, size)), np.zeros((n_classes, size, 1)))
        return cls(start, nothing, ClassPosteriors(np.zeros((n_classes, size)), 0.0, 0.0))

    def given(self, statistics: Statistics, prior_precision: Floats) -> "DirichletExpert":
        """Return the expert conditioned on these statistics in place of its own."""
        posterior = dirichlet.posterior(statistics, prior_precision)
        return self._replace(statistics=statistics, posterior=posterior)

    def novel(
        self, features: Floats, basis: GridBasis, prior_precision: Floats
    ) -> NDArray[np.bool_]:
        """Return which rows, (n, m), lie where the expert has seen few."""
        gram = self.statistics.gram.mean(axis=0)
        whitener = dirichlet.whitener(gram, prior_precision)
        determined = basis.size - (whitener**2).sum(axis=0) @ prior_precision
        usual = determined / gram[basis.constant, basis.constant]
        return np.asarray(((whitener @ features.T) ** 2).sum(axis=0) > _NOVEL_LEVERAGE * usual)

    def likelier_prior(self, basis: GridBasis, prior_precision: Floats) -> Floats:
        """Take half a step of MacKay's fixed point towards the greatest marginal likelihood.

        Each group's variance becomes Σ mean² / Σ (1 - posterior variance / prior variance).
        """
        whiteners = (dirichlet.whitener(gram, prior_precision) for gram in self.statistics.gram)
        variances = np.mean([(whitener**2).sum(axis=0) for whitener in whiteners], axis=0)
        determined = np.bincount(basis.groups, 1 - variances * prior_precision)
        energy = np.bincount(basis.groups, (self.posterior.mean**2).mean(axis=0) / basis.variances)
        gains = (energy + _PRIOR_STRENGTH) / (determined + _PRIOR_STRENGTH)
        return np.asarray(np.sqrt(prior_precision / (basis.variances * gains[basis.groups])))

    def state(self) -> State:
        """Return everything that `stored` needs."""
        scalars = ("start", "recent_score", "distance", "compared")
        return vars(self.statistics) | {name: getattr(self, name) for name in scalars}

    @classmethod
    def stored(cls, state: State, n_classes: int, prior_precision: Floats) -> "DirichletExpert":
        """Return the expert of a checkpoint."""
        statistics = dirichlet.stored_statistics(state, n_classes, len(prior_precision))
        return cls(
            int(state["start"]),
            statistics,
            dirichlet.posterior(statistics, prior_precision),
            float(state["recent_score"]),
            float(state["distance"]),
            int(state["compared"]),
        )
