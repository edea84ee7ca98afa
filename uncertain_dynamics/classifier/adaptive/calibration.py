"""Turns the experts' latents into calibrated probabilities, from predictions made in advance."""

import math

import numpy as np

from uncertain_dynamics.checkpoints.archive import stored_array
from uncertain_dynamics.checkpoints.codec import State
from uncertain_dynamics.classifier.adaptive.latents import opinions
from uncertain_dynamics.classifier.adaptive.opinion_pool import OpinionPool
from uncertain_dynamics.classifier.dirichlet import Labels, Likelihood
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point

_MEMORY_ROWS = 5000
_RATE_ROWS = (30.0, 300.0)
_CALM_BATCHES = 5  # Assumed before the first, so that one early upset does not blur everything.
_LEAST_DOUBT = 1e-3

# The prior mean and precision of each opinion's weight, in the order of `latents.opinions`.
_PRIOR = np.array([(1.15, 1), (0.5, 4), (0, 10), (0.4, 10), (0, 10), (0, 10)])
_SHARPER_PER_BIT = 0.7  # With more classes, the same latents mean more.


class Calibrator:
    """Pools three views of the latents with the recent class rates.

    `latents` is (3, classes, n): under the run-length weights, under the recent scores' weights,
    and from the lasting expert.
    """

    def __init__(self, likelihood: Likelihood, tempering: float) -> None:
        self._likelihood, self._tempering = likelihood, tempering
        self._prior = self._pool = _prior(likelihood.n_classes)
        self._counts: Floats = np.zeros((len(_RATE_ROWS), likelihood.n_classes))
        self._batches = self._upsets = 0.0

    def probabilities(self, latents: Floats) -> Floats:
        """Return the probabilities, (n, classes), allowing for a shift in the next batch."""
        pooled = np.exp(self._pool.log_probabilities(self._opinions(latents)))
        doubt = max(self._upsets / (self._batches + _CALM_BATCHES), _LEAST_DOUBT)
        return np.asarray((1 - doubt) * pooled + doubt / self._likelihood.n_classes)

    def learn(self, latents: Floats, labels: Labels, onset_probability: float) -> None:
        """Learn from latents that were predicted before the batch was seen."""
        opinions, chance = self._opinions(latents), 1 / self._likelihood.n_classes
        log_score, confidence, accuracy = _scores(self._pool.log_probabilities(opinions), labels)
        # A batch that a new concept made worse than a guess says nothing about the weights, and
        # one reversal of the labels would turn them negative. It only adds to the doubt.
        upset = onset_probability if log_score < math.log(chance) else 0.0
        misplaced = min(max((confidence - accuracy) / max(confidence - chance, 1e-9), 0), 1)

        kept = math.exp(-len(labels) / _MEMORY_ROWS)
        self._batches = kept * self._batches + 1
        self._upsets = kept * self._upsets + upset * misplaced
        faded = self._pool.faded(self._prior, kept)
        self._pool = faded.updated(opinions, labels, self._tempering * (1 - upset))

    def count(self, labels: Labels) -> None:
        """Bring the class rates up to date."""
        self._counts = _counted(self._counts, labels)

    def add_classes(self, likelihood: Likelihood) -> None:
        """Take a likelihood with further classes, which have not occurred yet."""
        added = likelihood.n_classes - self._likelihood.n_classes
        self._likelihood, self._prior = likelihood, _prior(likelihood.n_classes)
        self._counts = np.pad(self._counts, ((0, 0), (0, added)))

    def state(self) -> State:
        """Return everything that `restore` needs."""
        doubt = {"batches": self._batches, "upsets": self._upsets}
        return self._pool._asdict() | doubt | {"counts": self._counts}

    def restore(self, state: State) -> None:
        """Take up a stored state."""
        self._pool = OpinionPool.stored(state, len(_PRIOR))
        self._counts = stored_array(state, "counts", *self._counts.shape)
        self._batches, self._upsets = float(state["batches"]), float(state["upsets"])

    def _opinions(self, latents: Floats) -> Floats:
        return opinions(latents, self._counts, self._likelihood.targets, self._likelihood.noise)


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


def _prior(n_classes: int) -> OpinionPool:
    mean = _PRIOR[:, 0].copy()
    mean[0] += _SHARPER_PER_BIT * np.log2(n_classes / 2)
    return OpinionPool(mean, np.diag(_PRIOR[:, 1]))
