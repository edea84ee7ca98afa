"""The methods that a study compares, behind one interface: the presets and three baselines."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.ensemble.buffer import Buffer
from uncertain_dynamics.dynamics.hosted import HostedLearner
from uncertain_dynamics.dynamics.mlp import Ensemble, Training
from uncertain_dynamics.dynamics.settings import LearnerSettings
from uncertain_dynamics.evaluation.dynamics.least_squares import LeastSquares, fossen_terms
from uncertain_dynamics.recordings.dataset import Dataset

STRATEGIES = ("fifo", "firo", "riro", "greedy", "threshold", "threshold-greedy")
BASELINES = ("reservoir", "space-filling", "least-squares")
# The selection baselines train this preset's network, so that only the selection differs.
BASELINE_PRESET = "riro"


class Step(NamedTuple):
    """What became of one row. `uncertainty` is not finite where a method has none."""

    accepted: bool
    uncertainty: float = math.nan
    shifted: bool = False


class Method(Protocol):
    """An online learner, as a study sees it."""

    @property
    def version(self) -> int:
        """Changes whenever the predictions do."""

    @property
    def stored(self) -> Floats:
        """The inputs in the buffer, (k, inputs)."""

    def learn(self, data: Dataset, row: int) -> Step:
        """Offer one row."""

    def predict(self, data: Dataset) -> Floats:
        """Return accelerations, (n, velocities): zeros until there is a model."""


def make_method(name: str, settings: LearnerSettings, seed: int, data: Dataset) -> Method:
    """Return the untrained baseline `name`, or else the learner that `settings` describe."""
    if name == "least-squares":
        return _RecursiveLeastSquares(data)
    if name in _RULES:
        return _SelectedEnsemble(_RULES[name], settings, seed, data)
    return Preset(new_learner(settings, seed, data))


def new_learner(settings: LearnerSettings, seed: int, data: Dataset) -> HostedLearner:
    """Return an untrained learner for the channels of `data`."""
    sizes = data.velocity.shape[1], data.thrust.shape[1], data.context.shape[1]
    return HostedLearner(*sizes, seed=seed, **settings.model_dump())


class Preset:
    """A Method that is the package's own learner."""

    def __init__(self, learner: HostedLearner) -> None:
        self.learner = learner

    @property
    def version(self) -> int:
        return self.learner.model_version

    @property
    def stored(self) -> Floats:
        return self.learner.stored

    def learn(self, data: Dataset, row: int) -> Step:
        update = self.learner.learn_one(
            data.velocity[row], data.thrust[row], data.acceleration[row], context=data.context[row]
        )
        return Step(update.accepted, update.uncertainty, update.shifted)

    def predict(self, data: Dataset) -> Floats:
        return self.learner.predict(data.velocity, data.thrust, context=data.context).mean


def reservoir(stored: Floats, offered: Floats, seen: int, rng: np.random.Generator) -> int | None:
    """Vitter's algorithm R: each of the `seen` rows, this one included, is as likely to be kept."""
    slot = int(rng.integers(seen))
    return slot if slot < len(stored) else None


def space_filling(
    stored: Floats, offered: Floats, seen: int, rng: np.random.Generator
) -> int | None:
    """Break up the closest stored pair, if the offer is farther than that from every stored row."""
    from scipy.spatial.distance import pdist, squareform

    points = np.vstack([stored, offered])
    span = np.ptp(points, axis=0)
    distances = squareform(pdist(points / np.where(span > 0, span, 1)))
    np.fill_diagonal(distances, np.inf)
    nearest = distances[:-1, :-1].min(axis=1)
    return int(nearest.argmin()) if distances[-1].min() > nearest.min() else None


# Each gives the index of the stored row that the offered one replaces, or None to refuse it.
_Rule = Callable[[Floats, Floats, int, np.random.Generator], int | None]
_RULES: dict[str, _Rule] = {"reservoir": reservoir, "space-filling": space_filling}


class _SelectedEnsemble:
    """The thesis's learner, with a selection rule that never asks the model."""

    def __init__(self, rule: _Rule, settings: LearnerSettings, seed: int, data: Dataset) -> None:
        self.version = 0
        self._rule, self._seen, self._rng = rule, 0, np.random.default_rng(seed)
        n_inputs, self._n_outputs = data.inputs.shape[1], data.acceleration.shape[1]
        self._buffer = Buffer(settings.buffer_size, n_inputs, self._n_outputs)
        hidden = [settings.units] * settings.hidden_layers
        self._ensemble = Ensemble((n_inputs, *hidden, self._n_outputs), settings.members, self._rng)
        self._training = Training(
            settings.learning_rate, settings.batch_size, settings.max_epochs, settings.patience
        )

    @property
    def stored(self) -> Floats:
        return self._buffer.inputs

    def learn(self, data: Dataset, row: int) -> Step:
        self._seen += 1
        buffer, inputs = self._buffer, data[row : row + 1].inputs[0]
        evict = self._rule(buffer.inputs, inputs, self._seen, self._rng) if buffer.full else None
        if buffer.full and evict is None:
            return Step(False)
        buffer.add(inputs, data.acceleration[row], evict)
        if buffer.full:
            seed = int(self._rng.integers(2**31))
            self._ensemble.train(buffer.inputs, buffer.targets, self._training, seed)
            self.version += 1
        return Step(True)

    def predict(self, data: Dataset) -> Floats:
        if not self.version:
            return np.zeros((len(data), self._n_outputs))
        return self._ensemble.predict(data.inputs)[0]


class _RecursiveLeastSquares:
    """Learns from every row and stores none."""

    def __init__(self, data: Dataset) -> None:
        self.version = 0
        self.stored = data[:0].inputs
        self._model = LeastSquares(self._terms(data[:1]).shape[1], data.acceleration.shape[1])

    def learn(self, data: Dataset, row: int) -> Step:
        self._model.add(self._terms(data[row : row + 1]), data.acceleration[row : row + 1])
        self.version += 1
        return Step(True)

    def predict(self, data: Dataset) -> Floats:
        return self._terms(data) @ self._model.weights()

    @staticmethod
    def _terms(data: Dataset) -> Floats:
        return fossen_terms(data.velocity, data.thrust, data.context)
