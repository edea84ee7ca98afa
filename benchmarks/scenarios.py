"""Logs without a time as they may come: split, after a rest, or with bad values."""

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.trials import learn, new_learner, r2
from benchmarks.vehicles import Flight, at_rest, joined
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.recordings.dataset import Dataset


def final_r2(train: Dataset, test: Dataset, **settings: Any) -> float:
    """Learn one log, and score on another."""
    learner = new_learner(train, **settings)
    learn(learner, train)
    return r2(learner, test)


def split_at(log: Dataset, share: float = 0.8) -> tuple[Dataset, Dataset]:
    """Return the first part of a log, and the rest."""
    return log[: int(share * len(log))], log[int(share * len(log)) :]


def after_rest(log: Dataset, seconds: float = 300) -> Dataset:
    """Start the log with the vehicle at rest."""
    return joined(at_rest(seconds), log)


def with_spike(log: Dataset, part: str, row: int) -> Dataset:
    """Put one absurd value into `velocity`, `thrust` or `acceleration`."""
    values = getattr(log, part).copy()
    values[row, -1] = 1000 * values[:, -1].std()
    return replace(log, **{part: values})


def with_outliers(log: Dataset) -> Dataset:
    """Add five standard deviations to one acceleration in fifty: too little to look absurd."""
    hit = np.random.default_rng(0).random(log.acceleration.shape) < 0.02
    return replace(log, acceleration=log.acceleration + 5 * log.acceleration.std(axis=0) * hit)


def taught(flight: Flight, seconds: float = 900, **settings: Any) -> DynamicsLearner:
    """Return a learner that has followed the simulated vehicle."""
    learner = DynamicsLearner(**settings)
    learn(learner, flight.fly(seconds))
    return learner


def noise_cap(flight: Flight, log: Dataset) -> float:
    """Return the R² of the vehicle's own present equations on a log."""
    exact = [
        flight.vehicle.acceleration(*row) for row in zip(log.velocity, log.thrust, strict=True)
    ]
    return scores.r2(log.acceleration, np.array(exact))
