"""Turns the experts' latents into calibrated probabilities, from predictions made in advance."""

import numpy as np

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.classifier.adaptive.opinion_pool import OpinionPool
from uncertain_dynamics.classifier.dirichlet import Labels, Likelihood
from uncertain_dynamics.core.arrays import Floats

_MEMORY_ROWS = 5000
_RATE_ROWS = np.array([[30.0], [300.0]])
_LEAST_FREQUENCY = 0.02
_CALM_BATCHES = 5  # Assumed before the first, so that one early upset does not blur everything.
_LEAST_DOUBT = 1e-3

# The prior mean and precision of each opinion's weight, in the order of `_opinions`.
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
        return np.asarray((1 - doubt) * pooled.T + doubt / self._likelihood.n_classes)

    def learn(self, latents: Floats, labels: Labels, onset_probability: float) -> None:
        """Learn from latents that were predicted before the batch was seen."""
        opinions, chance = self._opinions(latents), 1 / self._likelihood.n_classes
        log_p = self._pool.log_probabilities(opinions)
        # A batch that a new concept made worse than a guess says nothing about the weights, and
        # one reversal of the labels would turn them negative. It only adds to the doubt.
        worse_than_chance = log_p[labels, np.arange(len(labels))].mean() < np.log(chance)
        upset = onset_probability if worse_than_chance else 0.0
        confidence, accuracy = np.exp(log_p.max(axis=0)).mean(), (log_p.argmax(0) == labels).mean()
        misplaced = np.clip((confidence - accuracy) / max(confidence - chance, 1e-9), 0, 1)

        kept = float(np.exp(-len(labels) / _MEMORY_ROWS))
        self._batches = kept * self._batches + 1
        self._upsets = kept * self._upsets + upset * float(misplaced)
        faded = self._pool.faded(self._prior, kept)
        self._pool = faded.updated(opinions, labels, self._tempering * (1 - upset))

    def count(self, labels: Labels) -> None:
        """Bring the class rates up to date."""
        recency = np.exp(-np.arange(len(labels))[::-1] / _RATE_ROWS)
        counts = [np.bincount(labels, each, self._likelihood.n_classes) for each in recency]
        self._counts = self._counts * np.exp(-len(labels) / _RATE_ROWS) + counts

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
        steady, recent, lasting = latents
        # A latent is nearly linear in the frequency, where the softmax wants its logarithm.
        curvature = np.log(self._likelihood.frequencies(steady) + _LEAST_FREQUENCY) - steady
        log_rates = np.log(self._counts + 1 / self._likelihood.n_classes)
        rates = log_rates[..., None] + np.zeros_like(steady)
        return np.array([steady, recent - steady, lasting - steady, curvature, *rates])


def _prior(n_classes: int) -> OpinionPool:
    mean = _PRIOR[:, 0].copy()
    mean[0] += _SHARPER_PER_BIT * np.log2(n_classes / 2)
    return OpinionPool(mean, np.diag(_PRIOR[:, 1]))
