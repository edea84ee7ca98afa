"""Turns the experts' latents into calibrated probabilities, from predictions made in advance."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Annotated

import numpy as np

from uncertain_dynamics.checkpoints.codec import given, shaped
from uncertain_dynamics.classifier.adaptive.latents import opinions
from uncertain_dynamics.classifier.adaptive.opinion_pool import OpinionPool
from uncertain_dynamics.classifier.dirichlet import Labels, Likelihood
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point

_MEMORY_ROWS = 5000
_RATE_ROWS = (30.0, 300.0)
_CALM_BATCHES = 5  # Assumed before the first, so that one early upset does not blur everything.
_LEAST_SMOOTHING = 1e-3

# The prior mean and precision of each opinion's weight, in the order of `latents.opinions`.
_PRIOR = np.array([(1.15, 1), (0.5, 4), (0, 10), (0.4, 10), (0, 10), (0, 10)])
_SHARPER_PER_BIT = 0.7  # With more classes, the same latents mean more.


@dataclass
class Calibrator:
    """Pools three views of the latents with the recent class rates.

    `latents` is (3, classes, n): under the run-length weights, under the recent scores' weights,
    and from the lasting expert.

    Attributes:
        counts: Of each class, discounted at two rates.
        upsets: How many of the recent `batches` a shift made worse than a guess.
    """

    likelihood: Annotated[Likelihood, given("likelihood")]
    pool: OpinionPool
    counts: Annotated[Floats, shaped(len(_RATE_ROWS), "classes")]
    batches: float = 0.0
    upsets: float = 0.0

    @classmethod
    def blank(cls, likelihood: Likelihood) -> "Calibrator":
        """Return a calibrator that has seen nothing."""
        counts = np.zeros((len(_RATE_ROWS), likelihood.n_classes))
        return cls(likelihood, _prior(likelihood.n_classes), counts)

    def probabilities(self, latents: Floats) -> Floats:
        """Return the probabilities, (n, classes), allowing for a shift in the next batch."""
        pooled = np.exp(self.pool.log_probabilities(self._opinions(latents)))
        smoothing = max(self.upsets / (self.batches + _CALM_BATCHES), _LEAST_SMOOTHING)
        return np.asarray((1 - smoothing) * pooled + smoothing / self.likelihood.n_classes)

    def learn(
        self, latents: Floats, labels: Labels, onset_probability: float, tempering: float
    ) -> None:
        """Learn from latents that were predicted before the batch was seen."""
        opinions, chance = self._opinions(latents), 1 / self.likelihood.n_classes
        log_score, confidence, accuracy = _scores(self.pool.log_probabilities(opinions), labels)
        # A batch that a new concept made worse than a guess says nothing about the weights, and
        # one reversal of the labels would turn them negative. It only adds to the smoothing.
        upset = onset_probability if log_score < math.log(chance) else 0.0
        misplaced = min(max((confidence - accuracy) / max(confidence - chance, 1e-9), 0), 1)

        kept = math.exp(-len(labels) / _MEMORY_ROWS)
        self.batches = kept * self.batches + 1
        self.upsets = kept * self.upsets + upset * misplaced
        faded = self.pool.faded(_prior(self.likelihood.n_classes), kept)
        self.pool = faded.updated(opinions, labels, tempering * (1 - upset))

    def count(self, labels: Labels) -> None:
        """Bring the class rates up to date."""
        self.counts = _counted(self.counts, labels)

    def add_classes(self, likelihood: Likelihood) -> None:
        """Take a likelihood with further classes, which have not occurred yet."""
        added = likelihood.n_classes - self.likelihood.n_classes
        self.likelihood = likelihood
        self.counts = np.pad(self.counts, ((0, 0), (0, added)))

    def _opinions(self, latents: Floats) -> Floats:
        return opinions(latents, self.counts, self.likelihood.targets, self.likelihood.noise)


@entry_point
def _scores(log_p: Floats, labels: Labels) -> tuple[float, float, float]:
    """Return the means of the labels' log probability, of the confidence and of the hits."""
    log_score = confidence = hits = 0.0
    for row, label in enumerate(labels):
        best = log_p[row].argmax()
        log_score += log_p[row, label]
        confidence += math.exp(log_p[row, best])
        hits += best == label
    return log_score / len(labels), confidence / len(labels), hits / len(labels)


@entry_point
def _counted(counts: Floats, labels: Labels) -> Floats:
    """Return each class's count with the labels added, discounted at each of the two rates."""
    updated = np.empty_like(counts)
    for rate, rows in enumerate(_RATE_ROWS):
        for label in range(counts.shape[1]):
            updated[rate, label] = counts[rate, label] * math.exp(-len(labels) / rows)
        for row, label in enumerate(labels):
            updated[rate, label] += math.exp((row + 1 - len(labels)) / rows)
    return updated


@cache
def _prior(n_classes: int) -> OpinionPool:
    mean = _PRIOR[:, 0].copy()
    mean[0] += _SHARPER_PER_BIT * np.log2(n_classes / 2)
    return OpinionPool(mean, np.diag(_PRIOR[:, 1]))
