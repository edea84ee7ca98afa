"""Learns a recording as the node would, and scores the model on motion that it has not seen."""

from collections.abc import Callable
from dataclasses import asdict, astuple, dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.interface import Prediction
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.evaluation.dynamics import baselines
from uncertain_dynamics.evaluation.dynamics.health_history import HealthHistory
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
from uncertain_dynamics.signals.settings import SignalSettings

_CURVE_POINTS, _CURVE_WINDOWS = 25, 100
_BASELINE_WINDOWS = 2000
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

    learner: DynamicsLearner
    train: SampledLog
    test: SampledLog
    separate_test: bool
    learning: Learning
    history: HealthHistory
    prediction: Prediction
    baselines: dict[str, Floats]
    rollouts: Rollouts | None

    def unidentified(self, signals: SignalSettings) -> dict[str, list[str]] | None:
        """Return the `axes` and `thrusters` that need more motion; None for an untimed model."""
        if not self.learner.timed:
            return None
        known = self.learner.identified()
        return {
            "axes": list(compress(signals.velocities, ~known.axes)),
            "thrusters": list(compress(signals.thrusters, ~known.thrusters)),
        }

    def faults(self, signals: SignalSettings) -> list[dict[str, Any]]:
        """Return every alarm, with its thruster's name."""
        return [
            asdict(alarm)
            | {"thruster": None if alarm.thruster is None else signals.thrusters[alarm.thruster]}
            for alarm in self.history.alarms
        ]

    def summary(self, signals: SignalSettings) -> dict[str, Any]:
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
            "faults": self.faults(signals),
            "unidentified": self.unidentified(signals),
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
    learner: DynamicsLearner,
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
    windows, history, learning = find_windows(test.motion), HealthHistory(), Learning()
    if learner.settings.admission != "none":
        curve_windows = find_windows(test.motion, count=_CURVE_WINDOWS) if with_curve else None
        learning = _learn(learner, train, curve_windows, history, on_sample)
    elif len(table := train.table):
        learner.fit(table.velocity, table.thrust, table.acceleration, context=table.context)
    _require_enough(learner, train, test)
    # Another dive has another current, which the model must first find, as it would on board.
    on_the_way = windows if separate_test and learner.timed else None
    prediction, pieces = _follow(learner, test, on_the_way, history, on_sample)

    seen, scored = train if len(train) else test, test.table
    linear, fossen = fitted(linear_terms, seen.table), fitted(quadratic_terms, seen.table)
    accelerations = {
        "mean": np.tile(seen.table.acceleration.mean(axis=0), (len(test), 1)),
        "linear": linear(scored.velocity, scored.thrust, scored.context),
        "fossen": fossen(scored.velocity, scored.thrust, scored.context),
    }
    rollouts = None
    if windows:
        mean, std = np.concatenate(pieces or [_roll_out(learner, windows)], axis=1)
        limit = _RUNAWAY * np.abs(np.vstack([seen.table.velocity, test.motion.velocity])).max(0)
        learnt = find_windows(seen.motion, windows.period, count=_BASELINE_WINDOWS)
        paths = {
            "learner": np.clip(mean, -limit, limit),
            "held": windows.held,
            "fossen": baselines.integrated(fossen, windows, limit),
            "without_commands": baselines.without_commands(learnt, windows),
        }
        rollouts = Rollouts(windows, paths, std)
    return Evaluation(
        learner, train, test, separate_test, learning, history, prediction, accelerations, rollouts
    )


def _roll_out(learner: DynamicsLearner, windows: Windows, std: bool = True) -> Floats:
    """Return the mean and, if asked for, the std: (2 or 1, windows, steps, velocities)."""
    path = learner.rollout(
        windows.start,
        windows.thrust,
        windows.period,
        windows.context,
        attitude=windows.attitude,
        past=windows.past,
        std=std,
    )
    return np.array([path.mean, path.std] if std else [path.mean])


def _learn(
    learner: DynamicsLearner,
    train: SampledLog,
    curve_windows: Windows | None,
    history: HealthHistory,
    on_sample: Callable[[], None],
) -> Learning:
    learning, running = Learning(), scores.RunningScores(learner.n_velocities)
    scored_after = set(np.linspace(0, len(train), _CURVE_POINTS + 1).astype(int))
    for row, sample in enumerate(train.samples):
        was_ready = learner.ready
        update = learner.learn_sample(sample)
        history.note(learner, sample, update, float(train.seconds[row]), scored=False)
        learning.accepted.append(bool(update.accepted))
        learning.uncertainty.append(update.uncertainty)
        learning.change_probability.append(update.change.probability)
        learning.shifted.append(bool(update.shifted))
        if was_ready:
            running.add(sample.acceleration, update.prediction.mean)
        if curve_windows and learner.ready and row + 1 in scored_after:
            (mean,) = _roll_out(learner, curve_windows, std=False)
            learning.curve[row + 1] = curve_windows.score(mean)
        on_sample()
    learning.cumulative_mse = running.cumulative_mse
    return learning


def _follow(
    learner: DynamicsLearner,
    test: SampledLog,
    windows: Windows | None,
    history: HealthHistory,
    on_sample: Callable[[], None],
) -> tuple[Prediction, list[Floats]]:
    """Show `test` to a frozen copy, which follows the actuators, the current and the health.

    Returns its prediction of each sample. It also rolls out each of `windows`, before it has seen
    anything from after that window's start.
    """
    follower = DynamicsLearner.load(learner.to_bytes())
    predictions, pieces, done = [], [], 0
    for sample, time in zip(test.samples, test.seconds.tolist(), strict=True):
        if windows and (due := int(np.searchsorted(windows.time, time))) > done:
            pieces.append(_roll_out(follower, windows[done:due]))
            done = due
        update = follower.observe(sample, learn=False)
        history.note(follower, sample, update, time, scored=True)
        predictions.append(astuple(update.prediction))
        on_sample()
    if windows and done < len(windows.time):
        pieces.append(_roll_out(follower, windows[done:]))
    return Prediction(*np.swapaxes(predictions, 0, 1)), pieces


def _require_enough(learner: DynamicsLearner, train: SampledLog, test: SampledLog) -> None:
    """Refuse a log that is too short. One that is long enough but idle gets a verdict."""
    networks = learner.settings.model == "networks"
    if not learner.ready and (networks or train.duration + test.duration < HORIZON):
        raise InputError(
            f"the learner is not ready after {len(train)} of the {len(train) + len(test)} samples; "
            "give it a longer recording with motion, or a higher sample_rate"
            + ", or a smaller learner.buffer_size"
            * networks
        )
