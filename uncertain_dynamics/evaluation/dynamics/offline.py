"""Learns a recording as the node would, and scores the model on motion that it has not seen."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.engine import Prediction, Update
from uncertain_dynamics.dynamics.hosted import HostedLearner
from uncertain_dynamics.dynamics.rollout import Rollout
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.evaluation.dynamics import baselines
from uncertain_dynamics.evaluation.dynamics.least_squares import (
    fitted,
    linear_terms,
    quadratic_terms,
)
from uncertain_dynamics.evaluation.dynamics.rollout_score import (
    HORIZON,
    Windows,
    find_windows,
)
from uncertain_dynamics.evaluation.dynamics.sampled_log import SampledLog

_CURVE_POINTS, _CURVE_WINDOWS = 25, 100
_RUNAWAY = 10.0  # times an axis's top speed. A rollout is scored as if it had stopped there.


@dataclass
class Learning:
    """What happened while learning. The first four lists have an entry for each sample.

    Attributes:
        curve: The rollout score on the held-out motion, by the number of samples learnt.
        cumulative_mse: Over the learnt samples, each predicted first.
    """

    accepted: list[bool] = field(default_factory=list)
    uncertainty: list[float] = field(default_factory=list)
    change_probability: list[float] = field(default_factory=list)
    shifted: list[bool] = field(default_factory=list)
    curve: dict[int, float] = field(default_factory=dict)
    cumulative_mse: float = 0.0


@dataclass(frozen=True)
class Rollouts:
    """Predicted velocities, each shaped like `windows.velocity`.

    Attributes:
        paths: Of the `learner`, and of the baselines `held`, `fossen` and `without_commands`.
        std: The learner's expected error.
    """

    windows: Windows
    paths: dict[str, Floats]
    std: Floats

    def score(self, model: str = "learner") -> float:
        """Return a model's rollout score."""
        return self.windows.score(self.paths[model])

    @property
    def axis_scores(self) -> Floats:
        """The learner's score on each axis."""
        return self.windows.axis_scores(self.paths["learner"])

    @property
    def coverage(self) -> Floats:
        """Each axis's share of the learner's rollouts that end inside their 90% band."""
        return self.windows.coverage(self.paths["learner"], self.std)


@dataclass(frozen=True)
class Evaluation:
    """A learner after `train`, and what it and the baselines make of `test`.

    Attributes:
        separate_test: Whether `test` is another log, and not the end of the one that was learnt.
        prediction: The learner's accelerations, (test samples, velocities).
        baselines: Each one's accelerations, likewise.
        rollouts: None if `test` has no two rows in a stretch.
    """

    learner: HostedLearner
    train: SampledLog
    test: SampledLog
    separate_test: bool
    learning: Learning
    prediction: Prediction
    baselines: dict[str, Floats]
    rollouts: Rollouts | None

    def summary(self) -> dict[str, Any]:
        """Return the scores. Lists have an entry for each velocity."""
        measured, predicted = self.test.table.acceleration, self.prediction.mean
        return self._rollout_summary() | {
            "r2": scores.r2(measured, predicted),
            "axis_r2": scores.axis_r2(measured, predicted).tolist(),
            "baseline_r2": {name: scores.r2(measured, of) for name, of in self.baselines.items()},
            "mse": scores.mse(measured, predicted),
            "coverage": scores.coverage(measured, predicted, self.prediction.std).tolist(),
            "cumulative_mse": self.learning.cumulative_mse,
            "samples": len(self.train) + len(self.test),
            "learnt": len(self.train),
            "accepted": sum(self.learning.accepted) if self.learning.accepted else len(self.train),
            "alarms": sum(self.learning.shifted),
        }

    def _rollout_summary(self) -> dict[str, Any]:
        if (rollouts := self.rollouts) is None:
            return {
                "rollout_score": None,
                "axis_rollout_score": [],
                "baseline_rollout_score": {},
                "rollout_coverage": [],
                "rollout_seconds": 0.0,
                "rollout_rmse": {},
            }
        windows, paths = rollouts.windows, rollouts.paths
        return {
            "rollout_score": rollouts.score(),
            "axis_rollout_score": rollouts.axis_scores.tolist(),
            "baseline_rollout_score": {
                name: rollouts.score(name) for name in ("fossen", "without_commands")
            },
            "rollout_coverage": rollouts.coverage.tolist(),
            "rollout_seconds": round(float(windows.seconds[-1]), 9),
            "rollout_rmse": {
                name: windows.rmse(paths[name])[-1].tolist()
                for name in ("learner", "held", "fossen")
            },
        }


def split(log: SampledLog, hold_out: float) -> tuple[SampledLog, SampledLog]:
    """Return the part to learn, and the last `hold_out` share: at least one sample."""
    if not 0 < hold_out < 1:
        raise InputError(f"the hold-out is {hold_out:g}; give a fraction between 0 and 1")
    learnt = min(int(len(log) * (1 - hold_out)), len(log) - 1)
    return log[:learnt], log[learnt:]


def evaluate(
    learner: HostedLearner,
    train: SampledLog,
    test: SampledLog,
    *,
    separate_test: bool = False,
    with_curve: bool = False,
    on_sample: Callable[[], None] = lambda: None,
) -> Evaluation:
    """Teach `learner` the samples of `train` in order, and score it on `test`.

    With no sample to learn, the baselines are fitted to `test` itself.
    """
    windows = find_windows(test.motion)
    learning = Learning()
    if learner.settings.admission != "none":
        curve_windows = find_windows(test.motion, count=_CURVE_WINDOWS) if with_curve else None
        learning = _learn(learner, train, curve_windows, on_sample)
    elif len(table := train.table):
        learner.fit(table.velocity, table.thrust, table.acceleration, context=table.context)
    _require_enough(learner, train, test)
    # A copy follows the actuators and the current, so that `learner` never sees `test`.
    follower = HostedLearner.load(learner.to_bytes())
    predictions = [update.prediction for update in _follow(follower, test, on_sample)]
    prediction = Prediction(
        *np.array([list(vars(each).values()) for each in predictions]).swapaxes(0, 1)
    )

    seen, scored = train if len(train) else test, test.table
    models = {
        "linear": fitted(linear_terms, seen.table),
        "fossen": fitted(quadratic_terms, seen.table),
    }
    accelerations = {"mean": np.tile(seen.table.acceleration.mean(axis=0), (len(test), 1))}
    for name, model in models.items():
        accelerations[name] = model(scored.velocity, scored.thrust, scored.context)
    rollouts = None
    if windows:
        limit = _RUNAWAY * np.abs(np.vstack([seen.table.velocity, test.motion.velocity])).max(0)
        rollout = roll_out(learner, windows)
        paths = {
            "learner": np.clip(rollout.mean, -limit, limit),
            "held": windows.held,
            "fossen": baselines.integrated(models["fossen"], windows, limit),
            "without_commands": baselines.without_commands(
                find_windows(seen.motion, windows.period, count=2000), windows
            ),
        }
        assert rollout.std is not None
        rollouts = Rollouts(windows, paths, rollout.std)
    return Evaluation(
        learner, train, test, separate_test, learning, prediction, accelerations, rollouts
    )


def roll_out(learner: HostedLearner, windows: Windows) -> Rollout:
    """Return the learner's prediction of each window."""
    return learner.rollout(windows.start, windows.thrust, windows.period, windows.context)


def _learn(
    learner: HostedLearner,
    train: SampledLog,
    curve_windows: Windows | None,
    on_sample: Callable[[], None],
) -> Learning:
    learning, running = Learning(), scores.RunningScores(learner.n_velocities)
    scored_after = set(np.linspace(0, len(train), _CURVE_POINTS + 1).astype(int))
    for count, sample in enumerate(train.samples, start=1):
        was_ready = learner.ready
        update = learner.learn_sample(sample)
        learning.accepted.append(bool(update.accepted))
        learning.uncertainty.append(update.uncertainty)
        learning.change_probability.append(update.change.probability)
        learning.shifted.append(bool(update.shifted))
        if was_ready:
            running.add(sample.acceleration, update.prediction.mean)
        if curve_windows and learner.ready and count in scored_after:
            learning.curve[count] = curve_windows.score(roll_out(learner, curve_windows).mean)
        on_sample()
    learning.cumulative_mse = running.cumulative_mse
    return learning


def _follow(
    follower: HostedLearner, test: SampledLog, on_sample: Callable[[], None]
) -> Iterator[Update]:
    for sample in test.samples:
        yield follower.observe(sample, learn=False)
        on_sample()


def _require_enough(learner: HostedLearner, train: SampledLog, test: SampledLog) -> None:
    """Refuse a log that is too short. One that is long enough but idle gets a verdict."""
    networks = learner.settings.model == "networks"
    if not learner.ready and (networks or train.duration + test.duration < HORIZON):
        raise InputError(
            f"the learner is not ready after {len(train)} of the {len(train) + len(test)} samples; "
            "give it a longer recording with motion, or a higher sample_rate"
            + ", or a smaller learner.buffer_size"
            * networks
        )
