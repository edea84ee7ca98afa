"""Learns a recording as the node would, and scores the model on motion that it has not seen."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.export.coefficients import Coefficients
from uncertain_dynamics.dynamics.interface import Prediction
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.evaluation.dynamics import baselines
from uncertain_dynamics.evaluation.dynamics.health_history import HealthHistory
from uncertain_dynamics.evaluation.dynamics.rollout_score import HORIZON, Windows, find_windows
from uncertain_dynamics.evaluation.dynamics.sampled_log import SampledLog
from uncertain_dynamics.evaluation.dynamics.undetermined import Undetermined, find_undetermined
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import LONGEST_PAUSE

_CURVE_POINTS, _CURVE_WINDOWS = 25, 100
_RUNAWAY = 10.0  # times an axis's top speed. A rollout is scored as if it had stopped there.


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
        other_dive: Whether it is, or has a pause after which the current may be another.
        resumed: Whether the learner had a model before `train`.
        accepted: How many samples of `train` added to the buffer.
        cumulative_mse: Over the samples of `train`, each predicted before it was learnt.
        learning_curve: The rollout score on `test`, by the number of samples learnt.
        prediction: The learner's accelerations, (test samples, velocities).
        baselines: Each one's accelerations, likewise.
        rollouts: None if `test` has no two rows in a stretch.
    """

    learner: DynamicsLearner
    signals: SignalSettings
    train: SampledLog
    test: SampledLog
    separate_test: bool
    other_dive: bool
    resumed: bool
    accepted: int
    cumulative_mse: float
    learning_curve: dict[int, float]
    history: HealthHistory
    prediction: Prediction
    baselines: dict[str, Floats]
    rollouts: Rollouts | None

    @property
    def misses_change(self) -> bool:
        """Whether the rollouts are of the vehicle before an alarm in the scored part."""
        return not self.other_dive and any(alarm.scored for alarm in self.history.alarms)

    @cached_property
    def coefficients(self) -> Coefficients | None:
        """The learner's; None for networks, and without a model."""
        has_some = self.learner.ready and self.learner.settings.model == "gp"
        return self.learner.coefficients() if has_some else None

    @cached_property
    def undetermined(self) -> list[Undetermined]:
        """What needs more motion, as far as the model can tell."""
        names = self.signals.velocities, self.signals.thrusters
        return (
            find_undetermined(self.learner, self.coefficients, *names) if self.coefficients else []
        )

    @property
    def unidentified(self) -> dict[str, list[str]] | None:
        """The `axes` and `thrusters` whose drag or effect is unknown; None without time."""
        if not self.learner.timed:
            return None
        return {
            kind: [each.name for each in self.undetermined if each.quantity == quantity]
            for kind, quantity in (("axes", "drag"), ("thrusters", "effect"))
        }

    @property
    def detectable(self) -> dict[str, float]:
        """Each thruster's least loss that would be named: its median in the scored part."""
        losses = [each.health.detectable for each in self.history.moments if each.scored]
        usual = np.median(losses or [self.learner.health().detectable], axis=0).round(2)
        return dict(zip(self.signals.thrusters, usual.tolist(), strict=True))

    @property
    def faults(self) -> list[dict[str, Any]]:
        """Every alarm, with its thruster's name."""
        names = self.signals.thrusters
        return [
            {
                "time": alarm.time,
                "stamp": alarm.stamp,
                "scored": alarm.scored,
                "cause": alarm.cause,
                "thruster": None if alarm.thruster is None else names[alarm.thruster],
                "summary": alarm.in_words(names),
            }
            for alarm in self.history.alarms
        ]

    def summary(self) -> dict[str, Any]:
        """Return the scores. Lists have an entry for each velocity."""
        measured, predicted = self.test.table.acceleration, self.prediction.mean
        return self._rollout_summary() | {
            "r2": scores.r2(measured, predicted),
            "axis_r2": scores.axis_r2(measured, predicted).tolist(),
            "baseline_r2": {name: scores.r2(measured, of) for name, of in self.baselines.items()},
            "mse": scores.mse(measured, predicted),
            "coverage": scores.coverage(measured, predicted, self.prediction.std).tolist(),
            "cumulative_mse": self.cumulative_mse,
            "samples": len(self.train) + len(self.test),
            "learnt": len(self.train),
            "accepted": self.accepted,
            "alarms": sum(not alarm.scored for alarm in self.history.alarms),
            "faults": self.faults,
            "unidentified": self.unidentified,
            "undetermined": [each._asdict() for each in self.undetermined],
            "detectable": self.detectable,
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
    signals: SignalSettings,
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
    windows, history, resumed = find_windows(test.motion), HealthHistory(), learner.ready
    accepted, running, curve = 0, scores.RunningScores(learner.n_velocities), {}
    if learner.settings.admission != "none":
        few = find_windows(test.motion, count=_CURVE_WINDOWS) if with_curve else None
        scored_after = set(np.linspace(0, len(train), _CURVE_POINTS + 1).astype(int))
        for count, sample in enumerate(train.samples, start=1):
            was_ready = learner.ready
            update = learner.learn_sample(sample)
            if count == len(train):
                learner.catch_up()
            history.note(learner, sample, update, float(train.seconds[count - 1]), scored=False)
            accepted += bool(update.accepted)
            if was_ready:
                running.add(sample.acceleration, update.prediction.mean)
            if few and learner.ready and count in scored_after:
                curve[count] = few.score(_roll_out(learner, few, std=False)[0])
            on_sample()
    elif accepted := len(table := train.table):
        learner.fit(table.velocity, table.thrust, table.acceleration, context=table.context)
    _require_enough(learner, train, test)
    # Another dive has another current, which the model must first find, as it would on board.
    pauses = np.diff(np.append(train.seconds[-1:], test.seconds))
    other_dive = separate_test or bool(np.any(pauses > LONGEST_PAUSE))
    on_the_way = windows if other_dive and learner.timed else None
    prediction, pieces = _follow(learner, test, on_the_way, history, on_sample)

    seen, rollouts = train if len(train) else test, None
    if windows:
        mean, std = np.concatenate(pieces or [_roll_out(learner, windows)], axis=1)
        limit = _RUNAWAY * np.abs(np.vstack([seen.table.velocity, test.motion.velocity])).max(0)
        paths = {"learner": np.clip(mean, -limit, limit)}
        rollouts = Rollouts(windows, paths | baselines.rollouts(seen, windows, limit), std)
    return Evaluation(
        learner,
        signals,
        train,
        test,
        separate_test,
        other_dive,
        resumed,
        accepted,
        running.cumulative_mse,
        curve,
        history,
        prediction,
        baselines.accelerations(seen.table, test.table),
        rollouts,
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
