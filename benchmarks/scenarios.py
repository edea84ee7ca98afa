"""What may happen to a learner at sea. Each scenario takes its settings and returns a score."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.trials import alarms, follow, learn, new_learner, r2, saved, with_gain
from benchmarks.vehicles import Flight, at_rest, joined
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.recordings.dataset import Dataset

FAULT_ROW, RELEARNT_ROW, LAST_ROW = 9000, 9480, 10680
Followed = tuple[list[int], float]  # the rows of the alarms, and R² once relearnt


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


def faults_in(log: Dataset, **settings: Any) -> Callable[[int, float], Followed]:
    """Learn a log up to FAULT_ROW. The result scales one thrust column from there on."""
    learner = new_learner(log, **settings)
    learn(learner, log[:FAULT_ROW])
    healthy = saved(learner)

    def run(thruster: int, gain: float) -> Followed:
        changed = with_gain(log[FAULT_ROW:LAST_ROW], thruster, gain)
        return follow(DynamicsLearner.load(healthy), changed, RELEARNT_ROW - FAULT_ROW)

    return run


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


def fouling(**settings: Any) -> tuple[float, float]:
    """Raise the drag by half over two hours. Return R² on the next ten minutes, and its cap."""
    flight = Flight()
    learner = taught(flight, **settings)
    for minute in range(1, 121):
        flight.vehicle.drag_factor = 1 + minute / 240
        learn(learner, flight.fly(60))
    later = flight.fly(600)
    return r2(learner, later), noise_cap(flight, later)


def repair(seed: int = 0, **settings: Any) -> float:
    """Kill a thruster for ten minutes. Return R² over the first two after its repair."""
    flight = Flight(seed=seed)
    learner = taught(flight, **settings)
    flight.vehicle.thruster_gain[0] = 0
    learn(learner, flight.fly(600))
    flight.vehicle.thruster_gain[0] = 1
    return follow(learner, flight.fly(120), 0)[1]


def is_noticed(learner: DynamicsLearner, flight: Flight) -> bool:
    """Whether the next two minutes raise an alarm."""
    return bool(alarms(learn(learner, flight.fly(120))))
