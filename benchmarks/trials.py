"""How rows without a time are learnt and scored, for the benchmarks and the tests."""

import io
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.interface import Update
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.evaluation.dynamics.least_squares import fitted, quadratic_terms
from uncertain_dynamics.evaluation.studies.protocol import WARM_UP
from uncertain_dynamics.recordings.dataset import Dataset, read_dataset
from uncertain_dynamics.recordings.source import open_source

ROLLOUT_STEPS, DT = 20, 0.25


def read_log(source: Path | str) -> Dataset:
    """Read a source as the commands do."""
    return read_dataset(*open_source(str(source), load_configuration()))[0]


def new_learner(log: Dataset, **settings: Any) -> DynamicsLearner:
    """Return a learner of the log's sizes."""
    sizes = (part.shape[1] for part in (log.velocity, log.thrust, log.context))
    return DynamicsLearner(*sizes, **settings)


def saved(learner: DynamicsLearner) -> bytes:
    """Return the learner's checkpoint."""
    file = io.BytesIO()
    learner.save(file)
    return file.getvalue()


def learn(learner: DynamicsLearner, log: Dataset) -> list[Update]:
    """Offer every row in order."""
    rows = zip(log.velocity, log.thrust, log.acceleration, log.context, strict=True)
    return [learner.learn_one(*row, context=context) for *row, context in rows]


def predict(learner: DynamicsLearner, log: Dataset) -> Floats:
    """Return the mean for every row."""
    return learner.predict(log.velocity, log.thrust, context=log.context).mean


def r2(learner: DynamicsLearner, log: Dataset) -> float:
    """Score the learner as it is."""
    return scores.r2(log.acceleration, predict(learner, log))


def coverage(updates: list[Update], log: Dataset) -> Floats:
    """Return each axis's share of rows inside the 90% band that was predicted for them."""
    mean, std = np.array([(u.prediction.mean, u.prediction.std) for u in updates]).swapaxes(0, 1)
    return scores.coverage(log.acceleration[WARM_UP:], mean[WARM_UP:], std[WARM_UP:])


@dataclass(frozen=True)
class Stream:
    """The outcome of the thesis's protocol. `seconds` is CPU time spent on learning alone."""

    learner: DynamicsLearner
    updates: list[Update]
    r2: float
    cumulative_mse: float
    seconds: float

    @property
    def accepted(self) -> float:
        """The share of all rows that entered the buffer."""
        return float(np.mean([update.accepted for update in self.updates]))


def stream(train: Dataset, test: Dataset, **settings: Any) -> Stream:
    """Learn `train` row by row, adding up the error on `test` after each."""
    learner, updates = new_learner(train, **settings), []
    seconds = cumulative = error = 0.0
    version = None
    for row, sample in enumerate(
        zip(train.velocity, train.thrust, train.acceleration, strict=True)
    ):
        started = time.process_time()
        updates.append(learner.learn_one(*sample))
        seconds += time.process_time() - started
        if row >= WARM_UP:
            if version != learner.model_version:
                version = learner.model_version
                error = scores.mse(test.acceleration, predict(learner, test))
            cumulative += error
    return Stream(learner, updates, r2(learner, test), cumulative, seconds)


class Fossen:
    """Least squares on Fossen's terms, fitted to a whole log."""

    def __init__(self, log: Dataset) -> None:
        self._model = fitted(quadratic_terms, log)

    def r2(self, log: Dataset) -> float:
        """Score the fit on a log."""
        return scores.r2(log.acceleration, self._model(log.velocity, log.thrust, log.context))

    def rollout(self, velocity: Floats, thrusts: Floats) -> Floats:
        """Return the velocity after each Euler step, (sequences, steps, axes)."""
        path = []
        for thrust in thrusts.swapaxes(0, 1):
            velocity = velocity + DT * self._model(velocity, thrust, thrust[:, :0])
            path.append(velocity)
        return np.stack(path, axis=1)


def rollout_cases(log: Dataset) -> tuple[Floats, Floats, Floats]:
    """Return starts, 5 s of thrusts and the velocities that followed, never across a gap."""
    rows = np.arange(0, len(log) - ROLLOUT_STEPS, 5)[:, None] + np.arange(ROLLOUT_STEPS + 1)
    rows = rows[log.segment[rows[:, 0]] == log.segment[rows[:, -1]]]
    return log.velocity[rows[:, 0]], log.thrust[rows[:, :-1]], log.velocity[rows[:, 1:]]


def final_error(path: Floats, measured: Floats) -> Floats:
    """Return each axis's root mean square error at the last step."""
    return np.asarray(np.sqrt(np.mean((path - measured)[:, -1] ** 2, axis=0)))
