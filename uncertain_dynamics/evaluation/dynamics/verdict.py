"""Says whether a model is good, fair or poor, why, and what to do about it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.evaluation.dynamics.log_checks import (
    DITHER,
    Reason,
    check_log,
    false_velocities,
    listed,
)
from uncertain_dynamics.evaluation.dynamics.offline import Evaluation, Rollouts
from uncertain_dynamics.evaluation.dynamics.rollout_score import HORIZON
from uncertain_dynamics.signals.settings import SignalSettings

Grade = Literal["good", "fair", "poor"]

GOOD_UP_TO, POOR_FROM = 0.5, 0.9  # rollout scores
_COMMANDS_MARGIN = 1.1  # A model without the commands must score worse by this factor.
_LEAST_SCORED = 2 * HORIZON  # s
_SHORT_LOG = 300.0  # s
# An axis is still if it changes little in 5 s: under the least change, in m/s or rad/s, or under
# twice what it does in a moment, as noise would. Predicting pure noise scores 0.71.
_LEAST_CHANGE, _MOMENT, _NOISE_SCORE = 0.01, 0.4, 0.6
_MANY_DROPPED = 0.2  # per sample kept
_FAR_OUTSIDE, _OFTEN_OUTSIDE = 0.1, 0.1  # shares of the learnt range, and of the scored samples
_LEAST_COVERAGE = 0.7
_NEW_CURRENT = 0.05  # m/s
_MOST_TOLD = 3  # alarms
_CAUSES = {
    "thruster": "the thruster {}",
    "drag": "its drag",
    "buoyancy": "its buoyancy",
    "repair": "a repair",
    "unknown": "something unexplained",
}


@dataclass(frozen=True)
class Verdict:
    """A grade, with its reasons and advice. The first reason gives the score, if there is one."""

    grade: Grade
    reasons: list[str]
    advice: list[str]


def judge(
    evaluation: Evaluation,
    signals: SignalSettings,
    dropped: Mapping[str, int],
    problems: Sequence[str] = (),
) -> Verdict:
    """Grade the learner by its rollouts.

    `dropped` counts what the logs lost, by reason, and `problems` are what the sampler found.
    """
    rollouts, axes = evaluation.rollouts, signals.velocities
    grade: Grade = "poor"
    if too_little := _too_little_motion(evaluation):
        findings = [too_little]
    else:
        assert rollouts is not None
        unused_commands = list(_unused_commands(rollouts))
        unmeasured = list(false_velocities([evaluation.train, evaluation.test], axes))
        findings = [_headline(rollouts), *unmeasured, *unused_commands, *_axes(rollouts, axes)]
        findings += [*_changes(evaluation, signals), *_unidentified(evaluation, signals)]
        if not (unused_commands or unmeasured) and rollouts.score() < POOR_FROM:
            grade = "good" if rollouts.score() <= GOOD_UP_TO else "fair"
    findings += _learnt_without_time(evaluation.learner)
    findings += [Reason(f"The sampler reports: {problem}.") for problem in problems]
    checked = [evaluation.train] + [evaluation.test] * evaluation.separate_test
    for log in filter(len, checked):
        findings += check_log(log.table, axes, signals.thrusters)
    findings += _losses(dropped, len(evaluation.train) + len(evaluation.test))
    if grade != "good" and len(evaluation.train):
        findings += _experience(evaluation, axes + signals.thrusters + signals.context)
    advice = [finding.advice for finding in findings if finding.advice]
    if grade != "good" and not advice:
        advice = ["Record a longer and more varied dive, and check the wiring with `inspect`."]
    reasons = [finding.text for finding in findings]
    return Verdict(grade, list(dict.fromkeys(reasons)), list(dict.fromkeys(advice)))


def _headline(rollouts: Rollouts) -> Reason:
    return Reason(
        f"After {rollouts.windows.seconds[-1]:.2g} s, the predicted velocity has "
        f"{rollouts.score():.2f} times the error of assuming that nothing changes. "
        f"Good is up to {GOOD_UP_TO}, and poor is from {POOR_FROM}."
    )


def _too_little_motion(evaluation: Evaluation) -> Reason | None:
    """Return why the score would mean nothing, if it would."""
    rollouts, seconds = evaluation.rollouts, evaluation.test.duration
    if rollouts and _still(rollouts).all():
        return Reason(
            "There is too little motion to tell: where it was scored, the vehicle is nearly still "
            "or steady on every axis.",
            "Score on a part with changes of speed and turns, through --test or --hold-out.",
        )
    if not rollouts or seconds < _LEAST_SCORED:
        return Reason(
            f"There is too little motion to tell: only {seconds:.0f} s were scored.",
            "Give a longer log, a larger --hold-out, or another log as --test.",
        )
    if rollouts.windows.seconds[-1] < HORIZON / 2:
        return Reason(
            "There is too little motion to tell: gaps cut the scored part into stretches of "
            f"{rollouts.windows.seconds[-1]:.2g} s or less.",
            "Find out what `dropped` counts, or raise max_gap.",
        )
    if not evaluation.learner.ready:
        return Reason(
            "There is too little motion in the learnt part to make a model.",
            "Record a dive with changes of speed and turns from its start.",
        )
    return None


def _unused_commands(rollouts: Rollouts) -> Iterator[Reason]:
    if (blind := rollouts.score("without_commands")) > _COMMANDS_MARGIN * rollouts.score():
        return
    reason = (
        f"A model without the commands scores {blind:.2f}, so the learner gains little from them."
    )
    if blind > _COMMANDS_MARGIN * rollouts.score("fossen"):
        yield Reason(reason)  # Least squares finds a use for them, so they are not to blame.
    else:
        yield Reason(
            f"{reason} The commands do not match the motion, or they only answer it, as under an "
            "autopilot on a steady course.",
            "Check that the thruster channels hold the commands that were sent. Under an "
            "autopilot, record varied manoeuvres or add dither.",
        )


def _still(rollouts: Rollouts) -> NDArray[np.bool_]:
    """Return which axes move too little to be predicted."""
    windows = rollouts.windows
    changes = windows.rmse(windows.held)
    in_a_moment = changes[min(round(_MOMENT / windows.period), len(changes)) - 1]
    is_noise = (changes[-1] < 2 * in_a_moment) & (windows.seconds[-1] >= HORIZON / 2)
    is_predicted = rollouts.axis_scores < _NOISE_SCORE
    return np.asarray((is_noise | (changes[-1] < _LEAST_CHANGE)) & ~is_predicted)


def _axes(rollouts: Rollouts, axes: Sequence[str]) -> Iterator[Reason]:
    names, still = np.array(axes), _still(rollouts)
    if quiet := names[still].tolist():
        yield Reason(
            f"There is too little motion on {listed(quiet)} to tell a model from noise.",
            f"Move the vehicle on {listed(quiet)}, or list only the other axes under velocities.",
        )
    if failed := names[~still & (rollouts.axis_scores >= POOR_FROM)].tolist():
        yield Reason(
            f"On {listed(failed)}, the model is little or no better than holding the velocity.",
            f"Check that every thruster or fin that drives {listed(failed)} has a channel.",
        )
    if (coverage := rollouts.coverage.mean()) < _LEAST_COVERAGE:
        yield Reason(f"The 90% band is too narrow here: it holds {coverage:.0%} of the rollouts.")


def _changes(evaluation: Evaluation, signals: SignalSettings) -> Iterator[Reason]:
    if faults := evaluation.faults(signals):
        told = [
            _CAUSES[fault["cause"]].format(fault["thruster"]) + f" at {fault['time']:.0f} s"
            for fault in faults[:_MOST_TOLD]
        ]
        told += [f"{len(faults) - _MOST_TOLD} more"] * (len(faults) > _MOST_TOLD)
        reason = f"The vehicle changed during the log: {listed(told)}."
        if faults[-1]["scored"] and not evaluation.separate_test:
            yield Reason(
                f"{reason} The scored model is of the vehicle before the last change.",
                "Inspect the vehicle. To judge the model, score a log without a change.",
            )
        else:
            yield Reason(reason, "Inspect the vehicle; the report plots its health.")
    if evaluation.history.moments and not evaluation.separate_test:
        before, after = evaluation.learner.current, evaluation.history.moments[-1].current
        change = float(np.linalg.norm(after.mean - before.mean))
        if change > max(_NEW_CURRENT, 3 * float(np.linalg.norm(after.std))):
            yield Reason(
                f"The current changes by {change:.2f} m/s in the scored part, whose rollouts "
                "assume the earlier one.",
                "Give another dive as --test, and the model finds its current first.",
            )


def _unidentified(evaluation: Evaluation, signals: SignalSettings) -> Iterator[Reason]:
    unknown = evaluation.unidentified(signals) or {}
    if axes := unknown.get("axes"):
        yield Reason(
            f"The motion does not yet determine the drag on {listed(axes)}.",
            f"Record more changes of speed on {listed(axes)}, if you need that drag.",
        )
    if thrusters := unknown.get("thrusters"):
        yield Reason(
            f"The motion does not yet determine the effect of {listed(thrusters)}.", DITHER
        )


def _learnt_without_time(learner: DynamicsLearner) -> Iterator[Reason]:
    if learner.ready and learner.settings.model == "gp" and not learner.timed:
        yield Reason(
            "The model was learnt from accelerations alone, so it knows no lag and raises no "
            "alarm.",
            "For those, learn from a log with a time and stretches of over 6 s without a gap.",
        )


def _losses(dropped: Mapping[str, int], kept: int) -> Iterator[Reason]:
    if (lost := sum(dropped.values())) > _MANY_DROPPED * kept:
        cause = max(dropped, key=lambda reason: dropped[reason])
        yield Reason(
            f"Many rows or samples were dropped: {lost:,}, against {kept:,} samples kept. "
            f"The commonest cause is `{cause}`.",
            f"Mend the cause of `{cause}`; docs/wiring.md describes it.",
        )


def _experience(evaluation: Evaluation, names: Sequence[str]) -> Iterator[Reason]:
    learnt, scored = evaluation.train.table.inputs, evaluation.test.table.inputs
    margin = _FAR_OUTSIDE * np.ptp(learnt, axis=0)
    outside = (scored < learnt.min(axis=0) - margin) | (scored > learnt.max(axis=0) + margin)
    if new := np.array(names)[outside.mean(axis=0) > _OFTEN_OUTSIDE].tolist():
        yield Reason(
            f"The scored part takes {listed(new)} beyond the range that was learnt.",
            "Learn from a log that covers the speeds and commands that you will use.",
        )
    if (seconds := evaluation.train.duration) < _SHORT_LOG:
        yield Reason(
            f"Only {seconds:.0f} s were learnt.", "Record ten minutes or more of varied motion."
        )
