"""Learns a recording without the nodes, and scores the model on its end."""

from collections.abc import Callable
from dataclasses import dataclass

from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.errors import InputError
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.evaluation.dataset import Dataset

HOLD_OUT = 0.2


@dataclass(frozen=True)
class Evaluation:
    """`cumulative_mse` is over the learnt rows, each predicted first; the rest is held out."""

    samples: int
    learnt: int
    accepted: int
    cumulative_mse: float
    mse: float
    r2: float
    axis_r2: list[float]
    coverage: list[float]


def make_learner(configuration: Configuration) -> DynamicsLearner:
    """Return the untrained learner that a configuration describes."""
    return DynamicsLearner(
        len(configuration.velocities),
        len(configuration.thrusters),
        len(configuration.context),
        seed=configuration.seed,
        **configuration.learner.model_dump(),
    )


def evaluate(
    data: Dataset, configuration: Configuration, on_progress: Callable[[float], None]
) -> tuple[Evaluation, DynamicsLearner]:
    """Learn the first rows in order, then score the last. Progress is reported from 0 to 1."""
    split = int(len(data) * (1 - HOLD_OUT))
    train, test = data[:split], data[split:]
    learner, running = make_learner(configuration), scores.RunningScores(data.velocity.shape[1])
    accepted = 0
    if configuration.learner.admission == "none":
        learner.fit(train.velocity, train.thrust, train.acceleration, context=train.context)
        accepted = len(train)
    else:
        for row, measured in enumerate(train.acceleration):
            was_ready = learner.ready
            update = learner.learn_one(
                train.velocity[row], train.thrust[row], measured, context=train.context[row]
            )
            accepted += update.accepted
            if was_ready:
                running.add(measured, update.prediction.mean)
            on_progress((row + 1) / len(train))
    if not learner.ready:
        raise InputError(
            f"the learner is not ready after {len(train)} of the {len(data)} samples; give it a "
            "longer recording with motion, a higher sample_rate or a smaller learner.buffer_size"
        )
    predicted = learner.predict(test.velocity, test.thrust, context=test.context)
    evaluation = Evaluation(
        samples=len(data),
        learnt=len(train),
        accepted=accepted,
        cumulative_mse=running.cumulative_mse,
        mse=scores.mse(test.acceleration, predicted.mean),
        r2=scores.r2(test.acceleration, predicted.mean),
        axis_r2=scores.axis_r2(test.acceleration, predicted.mean).tolist(),
        coverage=scores.coverage(test.acceleration, predicted.mean, predicted.std).tolist(),
    )
    return evaluation, learner
