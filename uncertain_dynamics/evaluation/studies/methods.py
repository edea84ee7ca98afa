"""The methods that a study compares, behind one interface: the presets and three baselines."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.ensemble.engine import GatedEnsemble
from uncertain_dynamics.dynamics.ensemble.selection import Offer, squared_distances
from uncertain_dynamics.dynamics.interface import Observation
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.dynamics.settings import LearnerSettings
from uncertain_dynamics.evaluation.dynamics.least_squares import quadratic_terms, ridge_weights
from uncertain_dynamics.recordings.dataset import Dataset

STRATEGIES = ("fifo", "firo", "riro", "greedy", "threshold", "threshold-greedy")
BASELINES = ("reservoir", "space-filling", "least-squares")
# The selection baselines train this preset's network, so that only the selection differs.
BASELINE_PRESET = "riro"


class Method(Protocol):
    """An online learner, as a study sees it."""

    @property
    def version(self) -> int:
        """Changes whenever the predictions do."""

    @property
    def stored(self) -> Floats:
        """The inputs in the buffer, (k, inputs)."""

    def learn(self, row: Dataset) -> tuple[bool, float]:
        """Offer one row. Return whether it was taken, and its uncertainty or else NaN."""

    def predict(self, data: Dataset) -> Floats:
        """Return accelerations, (n, velocities): zeros until there is a model."""


def make_method(name: str, settings: LearnerSettings, seed: int, data: Dataset) -> Method:
    """Return the untrained baseline `name`, or else the learner that `settings` describe."""
    if name == "least-squares":
        return _RecursiveLeastSquares(data)
    if name in BASELINES:
        rule = Reservoir() if name == "reservoir" else space_filling
        sizes = data.inputs.shape[1], data.acceleration.shape[1]
        return _SelectionBaseline(GatedEnsemble.untrained(*sizes, settings, seed), rule)
    return Preset(new_learner(settings, seed, data))


def new_learner(settings: LearnerSettings, seed: int, data: Dataset) -> DynamicsLearner:
    """Return an untrained learner for the channels of `data`."""
    sizes = data.velocity.shape[1], data.thrust.shape[1], data.context.shape[1]
    return DynamicsLearner(*sizes, seed=seed, **settings.model_dump())


class Preset:
    """A Method that is the package's own learner."""

    def __init__(self, learner: DynamicsLearner) -> None:
        self.learner = learner

    @property
    def version(self) -> int:
        return self.learner.model_version

    @property
    def stored(self) -> Floats:
        return self.learner.stored

    def learn(self, row: Dataset) -> tuple[bool, float]:
        update = self.learner.learn_one(
            row.velocity[0], row.thrust[0], row.acceleration[0], context=row.context[0]
        )
        return update.accepted, update.uncertainty

    def predict(self, data: Dataset) -> Floats:
        return self.learner.predict(data.velocity, data.thrust, context=data.context).mean


class Reservoir:
    """Vitter's algorithm R: every row so far is equally likely to be in the buffer."""

    def __init__(self) -> None:
        self._offers = 0

    def __call__(self, offer: Offer) -> int | None:
        self._offers += 1
        slot = int(offer.rng.integers(len(offer.buffer) + self._offers))
        return slot if slot < len(offer.buffer) else None


def space_filling(offer: Offer) -> int | None:
    """Break up the closest stored pair, if the offer is farther than that from every stored row."""
    points = np.vstack([offer.buffer.inputs, offer.inputs])
    span = np.ptp(points, axis=0)
    squares = squared_distances(points / np.where(span > 0, span, 1))
    nearest = squares[:-1, :-1].min(axis=1)
    return int(nearest.argmin()) if squares[-1].min() > nearest.min() else None


class _SelectionBaseline:
    """The thesis's engine, with a selection rule that never asks the model."""

    def __init__(self, engine: GatedEnsemble, rule: Callable[[Offer], int | None]) -> None:
        self._engine, self._rule = engine, rule

    @property
    def version(self) -> int:
        return self._engine.version

    @property
    def stored(self) -> Floats:
        return self._engine.stored

    def learn(self, row: Dataset) -> tuple[bool, float]:
        update = self._engine.observe(self._rows(row).picked(0), True, self._rule)
        if job := self._engine.take_job():
            job()()
        return update.accepted, math.nan

    def predict(self, data: Dataset) -> Floats:
        model = self._engine.predictor
        return model.mean(self._rows(data)) if model else np.zeros_like(data.acceleration)

    @staticmethod
    def _rows(data: Dataset) -> Observation:
        return Observation(data.velocity, np.hstack([data.thrust, data.context]), data.acceleration)


class _RecursiveLeastSquares:
    """Ridge regression in information form. It learns from every row and stores none."""

    def __init__(self, data: Dataset) -> None:
        self.version, self.stored = 0, data[:0].inputs  # The version counts the rows.
        size = _terms(data[:0]).shape[1]
        self._gram = np.zeros((size, size))
        self._moment = np.zeros((size, data.acceleration.shape[1]))

    def learn(self, row: Dataset) -> tuple[bool, float]:
        terms = _terms(row)
        self._gram += terms.T @ terms
        self._moment += terms.T @ row.acceleration
        self.version += 1
        return True, math.nan

    def predict(self, data: Dataset) -> Floats:
        return _terms(data) @ ridge_weights(self._gram, self._moment, self.version)


def _terms(data: Dataset) -> Floats:
    return quadratic_terms(data.velocity, data.thrust, data.context)
