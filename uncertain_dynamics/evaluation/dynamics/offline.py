"""Learns a recording without the nodes, and scores the model on its end beside baselines."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.engine import Prediction
from uncertain_dynamics.dynamics.hosted import HostedLearner
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.evaluation.dynamics.least_squares import (
    fitted,
    linear_terms,
    quadratic_terms,
)
from uncertain_dynamics.evaluation.dynamics.rollouts import find_windows
from uncertain_dynamics.recordings.dataset import Dataset

HOLD_OUT = 0.2
_CURVE_POINTS = 100


@dataclass
class Learning:
    """What happened while learning. The first four lists have an entry for each row.

    Attributes:
        curve: R² on the held-out rows, by the number of rows learnt.
        cumulative_mse: Over the learnt rows, each predicted first.
    """

    accepted: list[bool] = field(default_factory=list)
    uncertainty: list[float] = field(default_factory=list)
    change_probability: list[float] = field(default_factory=list)
    shifted: list[bool] = field(default_factory=list)
    curve: dict[int, float] = field(default_factory=dict)
    cumulative_mse: float = 0.0


@dataclass(frozen=True)
class Evaluation:
    """A learner after `train`, and what it and the baselines make of `test`.

    Attributes:
        baselines: Each one's accelerations, (test rows, velocities).
        horizons: Seconds after each rollout step, (steps,); empty if no rollout fits.
        rollout_rmse: The velocity error of the learner and of baselines, (steps, velocities).
    """

    learner: HostedLearner
    train: Dataset
    test: Dataset
    learning: Learning
    prediction: Prediction
    baselines: dict[str, Floats]
    horizons: Floats
    rollout_rmse: dict[str, Floats]

    def summary(self) -> dict[str, Any]:
        """Return the scores. Lists have an entry for each velocity."""
        measured, predicted = self.test.acceleration, self.prediction.mean
        return {
            "samples": len(self.train) + len(self.test),
            "learnt": len(self.train),
            "accepted": sum(self.learning.accepted) or len(self.train),
            "alarms": sum(self.learning.shifted),
            "cumulative_mse": self.learning.cumulative_mse,
            "mse": scores.mse(measured, predicted),
            "r2": scores.r2(measured, predicted),
            "axis_r2": scores.axis_r2(measured, predicted).tolist(),
            "coverage": scores.coverage(measured, predicted, self.prediction.std).tolist(),
            "baseline_r2": {name: scores.r2(measured, of) for name, of in self.baselines.items()},
            "rollout_seconds": float(self.horizons.max(initial=0)),
            "rollout_rmse": {name: of[-1].tolist() for name, of in self.rollout_rmse.items()},
        }


def evaluate(
    data: Dataset,
    configuration: Configuration,
    on_progress: Callable[[float], None],
    hold_out: float = HOLD_OUT,
) -> Evaluation:
    """Learn the first rows in order, then score the last. Progress is reported from 0 to 1."""
    if not 0 < hold_out < 1:
        raise InputError(f"the hold-out is {hold_out:g}; give a fraction between 0 and 1")
    split = min(int(len(data) * (1 - hold_out)), len(data) - 1)
    train, test = data[:split], data[split:]
    learner = HostedLearner.for_signals(
        configuration.signal_description(), configuration.learner, configuration.seed
    )
    learning = Learning()
    if configuration.learner.admission != "none":
        learning = _learn(learner, train, test, on_progress)
    elif len(train):
        learner.fit(train.velocity, train.thrust, train.acceleration, context=train.context)
    if not learner.ready:
        raise InputError(
            f"the learner is not ready after {len(train)} of the {len(data)} samples; give it a "
            "longer recording with motion, or a higher sample_rate"
            + ", or a smaller learner.buffer_size"
            * (configuration.learner.model == "networks")
        )
    models = {"linear": fitted(linear_terms, train), "fossen": fitted(quadratic_terms, train)}
    baselines = {"mean": np.tile(train.acceleration.mean(axis=0), (len(test), 1))}
    for name, model in models.items():
        baselines[name] = model(test.velocity, test.thrust, test.context)
    horizons, errors = np.empty(0), {}
    if windows := find_windows(test):
        paths = {
            "learner": learner.rollout(
                windows.start, windows.thrust, windows.period, context=windows.context
            ).mean,
            "held": windows.start[:, None],
            "fossen": windows.integrate(models["fossen"]),
        }
        horizons, errors = windows.seconds, {name: windows.rmse(of) for name, of in paths.items()}
    prediction = learner.predict(test.velocity, test.thrust, context=test.context)
    return Evaluation(learner, train, test, learning, prediction, baselines, horizons, errors)


def _learn(
    learner: HostedLearner, train: Dataset, test: Dataset, on_progress: Callable[[float], None]
) -> Learning:
    learning, running = Learning(), scores.RunningScores(learner.n_velocities)
    scored_after = set(np.linspace(0, len(train), _CURVE_POINTS + 1).astype(int))
    for row, measured in enumerate(train.acceleration):
        was_ready = learner.ready
        update = learner.learn_one(
            train.velocity[row], train.thrust[row], measured, context=train.context[row]
        )
        learning.accepted.append(bool(update.accepted))
        learning.uncertainty.append(update.uncertainty)
        learning.change_probability.append(update.change.probability)
        learning.shifted.append(bool(update.shifted))
        if was_ready:
            running.add(measured, update.prediction.mean)
        if learner.ready and row + 1 in scored_after:
            predicted = learner.predict(test.velocity, test.thrust, context=test.context).mean
            learning.curve[row + 1] = scores.r2(test.acceleration, predicted)
        on_progress((row + 1) / len(train))
    learning.cumulative_mse = running.cumulative_mse
    return learning
