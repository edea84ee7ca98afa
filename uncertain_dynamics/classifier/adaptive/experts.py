"""The experts of `adaptive`: Dirichlet GPs that share one basis and one prior."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.classifier import dirichlet
from uncertain_dynamics.classifier.adaptive.basis import GridBasis
from uncertain_dynamics.classifier.dirichlet import ClassPosteriors, Statistics
from uncertain_dynamics.core.arrays import Floats

_NOVEL_LEVERAGE = 4.0  # Times the mean leverage of the expert's own rows.
_PRIOR_STRENGTH = 0.5  # In well-determined weights: holds a group near its first variance.


@dataclass
class DirichletExpert:
    """A GP that has seen every batch from `start` on. It alters its statistics in place.

    Attributes:
        recent_score: Its log evidence for the latest rows, with older ones discounted.
        distance: Half the squared distance between its class frequencies and the incumbent's,
            summed over `compared` rows.
        posterior: Of its weights. It is the prior until `condition_on` is called.
    """

    start: int
    statistics: Statistics
    recent_score: float = 0.0
    distance: float = 0.0
    compared: int = 0

    def __post_init__(self) -> None:
        self.posterior = ClassPosteriors(np.zeros(self.statistics.moment.shape), 0.0, 0.0)

    @classmethod
    def blank(cls, start: int, n_classes: int, size: int) -> "DirichletExpert":
        """Return an expert that has seen nothing."""
        gram = np.zeros((n_classes, size, size))
        return cls(start, Statistics(gram, np.zeros((n_classes, size))))

    def condition_on(self, statistics: Statistics, prior_precision: Floats) -> None:
        """Take these statistics in place of its own."""
        self.posterior = dirichlet.posterior(statistics, prior_precision)
        self.statistics = statistics

    def learn(self, batch: Statistics, prior_precision: Floats, kept: float = 1.0) -> None:
        """Add a batch's statistics to the share `kept` of those so far."""
        self.statistics.absorb(batch, kept)
        self.posterior = dirichlet.posterior(self.statistics, prior_precision)

    def novel(
        self, features: Floats, basis: GridBasis, prior_precision: Floats
    ) -> NDArray[np.bool_]:
        """Return which rows, (n, m), lie where the expert has seen few."""
        pooled = reduce(np.add, self.statistics.gram) / len(self.statistics.gram)
        whitener = dirichlet.whitener(pooled, prior_precision)
        determined = basis.size - np.einsum("ij,ij->j", whitener, whitener) @ prior_precision
        usual = determined / pooled[basis.constant, basis.constant]
        leverages = ((whitener @ features.T) ** 2).sum(axis=0)
        return np.asarray(leverages > _NOVEL_LEVERAGE * usual)

    def likelier_prior(self, basis: GridBasis, prior_precision: Floats) -> Floats:
        """Take half a step of MacKay's fixed point towards the greatest marginal likelihood.

        Each group's variance becomes Σ mean² / Σ (1 - posterior variance / prior variance).
        """
        whiteners = (dirichlet.whitener(gram, prior_precision) for gram in self.statistics.gram)
        variances = np.mean([(each**2).sum(axis=0) for each in whiteners], axis=0)
        determined = np.bincount(basis.groups, 1 - variances * prior_precision)
        energy = np.bincount(basis.groups, (self.posterior.mean**2).mean(axis=0) / basis.variances)
        gains = (energy + _PRIOR_STRENGTH) / (determined + _PRIOR_STRENGTH)
        return np.asarray(np.sqrt(prior_precision / (basis.variances * gains[basis.groups])))
