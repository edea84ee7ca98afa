"""Says whether a model is fit to predict, to steer and to watch, why, and what to do about it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.decision.health_text import describe_fault
from uncertain_dynamics.dynamics.fitting.latency import velocity_latency
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.evaluation.dynamics.log_checks import (
    Reason,
    check_log,
    false_velocities,
    listed,
    steering_units,
)
from uncertain_dynamics.evaluation.dynamics.offline import Evaluation, Rollouts
from uncertain_dynamics.evaluation.dynamics.rollout_score import HORIZON
from uncertain_dynamics.evaluation.fitness import (
    GOOD_UP_TO,
    POOR_FROM,
    WELL_WATCHED,
    Fitness,
    Grade,
    fitness_of,
    grade_of,
)
from uncertain_dynamics.signals.settings import ANGULAR, LINEAR

_WORSE = 1.005  # the least score that reads as over 1
_COMMANDS_MARGIN = 1.1  # A model without the commands must score worse by this factor.
_LEAST_SCORED = 2 * HORIZON  # s
_SHORT_LOG = 300.0  # s
# An axis is still if it changes by under the least change, in m/s or rad/s, or as a sensor's noise
# does: by little, and about as much in a moment as in any longer time. Pure noise scores 0.71.
_LEAST_CHANGE, _MOMENT, _FLAT, _NOISE_SCORE = 0.01, 0.4, 1.5, 0.6
_MOST_DVL_NOISE, _MOST_GYRO_NOISE = 0.1, 0.06  # m/s, rad/s
_MANY_DROPPED = 0.2  # per sample kept
_FAR_OUTSIDE, _OFTEN_OUTSIDE = 0.1, 0.1  # shares of the learnt range, and of the scored samples
_LEAST_COVERAGE = 0.7
_NEW_CURRENT = 0.05  # m/s
_MOST_TOLD = 3  # alarms
_SCORE_ELSEWHERE = "Score on a part with changes of speed and turns, through --test or --hold-out."
_QUANTITIES = {
    "drag": "the drag on {}",
    "effect": "the effect of {}",
    "lag": "the lag of {}",
    "current": "the current",
    "neutral": "which command of {} gives no thrust",
}


@dataclass(frozen=True)
class Verdict:
    """The grades, with their reasons and advice. The first reason gives the score, if there is one.

    Attributes:
        faults: What went wrong with the vehicle, in one line.
    """

    fitness: Fitness
    faults: str
    reasons: list[str]
    advice: list[str]


def judge(
    evaluation: Evaluation, dropped: Mapping[str, int], problems: Sequence[str] = ()
) -> Verdict:
    """Grade the learner by its rollouts, its error bars, and the faults that it could see.

    `dropped` counts what the logs lost, by reason, and `problems` are what the sampler found.
    """
    rollouts, axes = evaluation.rollouts, evaluation.signals.velocities
    grade: Grade = "poor"
    if too_little := _too_little_motion(evaluation, axes):
        findings = [too_little]
        if rollouts and evaluation.learner.ready:
            findings += _worse_axes(rollouts, axes)
    else:
        assert rollouts is not None
        unused_commands = list(_unused_commands(rollouts))
        unmeasured = list(false_velocities([evaluation.train, evaluation.test], axes))
        findings = [_headline(rollouts), *unmeasured, *_changes(evaluation)]
        if not evaluation.misses_change:  # That explains a poor score, and the channels are right.
            findings += [*unused_commands, *_axes(rollouts, axes)]
        for check in (_late_velocities, _undetermined, _unwatched, _contradictions):
            findings += check(evaluation)
        angles, thrusters = evaluation.learner.layout.angles, evaluation.signals.thrusters
        findings += steering_units(evaluation.test.table, angles, thrusters)
        if not (unused_commands or unmeasured):
            grade = grade_of(rollouts.score())
    findings += _learnt_without_time(evaluation.learner)
    findings += [Reason(f"The sampler reports: {problem}.") for problem in problems]
    checked = [evaluation.train] + [evaluation.test] * evaluation.separate_test
    for log in filter(len, checked):
        findings += check_log(log.table, axes, evaluation.signals.thrusters)
    findings += _losses(dropped, len(evaluation.train) + len(evaluation.test))
    if grade != "good" and len(evaluation.train) and evaluation.learner.ready:
        findings += _experience(evaluation)
    advice = [finding.advice for finding in findings if finding.advice]
    if grade != "good" and not advice:
        advice = ["Record a longer and more varied dive, and check the wiring with `inspect`."]
    reasons = [finding.text for finding in findings]
    return Verdict(
        _fitness(grade, evaluation),
        _faults(evaluation),
        list(dict.fromkeys(reasons)),
        list(dict.fromkeys(advice)),
    )


def _fitness(grade: Grade, evaluation: Evaluation) -> Fitness:
    unknown = [e.name for e in evaluation.undetermined if e.quantity not in ("lag", "current")]
    # Without time, a model may know all of these, but it still knows no lag.
    can_tell = unknown or evaluation.learner.timed
    return fitness_of(grade, unknown if can_tell else None, evaluation.detectable)


def _headline(rollouts: Rollouts) -> Reason:
    worse = ", so the model is worse than holding the velocity" * (rollouts.score() > _WORSE)
    return Reason(
        f"After {rollouts.windows.seconds[-1]:.2g} s, the predicted velocity has "
        f"{rollouts.score():.2f} times the error of assuming that nothing changes{worse}. "
        f"Good is up to {GOOD_UP_TO}, and poor is from {POOR_FROM}."
    )


def _too_little_motion(evaluation: Evaluation, axes: Sequence[str]) -> Reason | None:
    """Return why the score would mean nothing, if it would."""
    rollouts, seconds = evaluation.rollouts, evaluation.test.duration
    if rollouts and _still(rollouts, axes).all():
        return Reason(
            "There is too little motion to tell: where it was scored, the vehicle is nearly still "
            "or steady on every axis.",
            _SCORE_ELSEWHERE,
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
    if not np.ptp(rollouts.windows.thrust, axis=(0, 1)).any():
        yield Reason(
            "No command changes where it was scored, so the score says nothing of the thrusters.",
            _SCORE_ELSEWHERE,
        )
        return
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


def _still(rollouts: Rollouts, axes: Sequence[str]) -> NDArray[np.bool_]:
    """Return which axes move too little to be predicted."""
    windows = rollouts.windows
    changes = windows.rmse(windows.held)
    later = changes[min(round(_MOMENT / windows.period), len(changes)) - 1 :]
    most = later.max(axis=0)  # An axis that swings may be back where it began after 5 s.
    is_noise = (most < _FLAT * later.min(axis=0)) & (windows.seconds[-1] >= HORIZON / 2)
    is_predicted = rollouts.axis_scores < _NOISE_SCORE
    most_noise = np.where(np.isin(axes, ANGULAR), _MOST_GYRO_NOISE, _MOST_DVL_NOISE)
    return np.asarray((most < np.where(is_noise, most_noise, _LEAST_CHANGE)) & ~is_predicted)


def _worse_axes(rollouts: Rollouts, axes: Sequence[str]) -> Iterator[Reason]:
    if worse := np.array(axes)[rollouts.axis_scores > _WORSE].tolist():
        yield Reason(
            f"On {listed(worse)}, the model is worse than holding the velocity.",
            f"Do not rely on its predictions of {listed(worse)}.",
        )


def _axes(rollouts: Rollouts, axes: Sequence[str]) -> Iterator[Reason]:
    names, still = np.array(axes), _still(rollouts, axes)
    if quiet := names[still].tolist():
        yield Reason(
            f"There is too little motion on {listed(quiet)} to tell a model from noise.",
            f"Move the vehicle on {listed(quiet)}, or list only the other axes under velocities.",
        )
    yield from _worse_axes(rollouts, axes)
    if failed := names[~still & (rollouts.axis_scores >= POOR_FROM)].tolist():
        yield Reason(
            f"The vehicle moves on {listed(failed)}, but the model does not predict that motion.",
            f"Check that every thruster or fin that drives {listed(failed)} has a channel. "
            "What waves or a tether do cannot be predicted from the commands.",
        )
    if (coverage := rollouts.coverage.mean()) < _LEAST_COVERAGE:
        yield Reason(f"The 90% band is too narrow here: it holds {coverage:.0%} of the rollouts.")


def _faults(evaluation: Evaluation) -> str:
    """Return the first alarms in words, or else a saved model's fault, or what could go unseen."""
    history, names = evaluation.history, evaluation.signals.thrusters
    if any(alarm.cause != "repair" for alarm in history.alarms):
        return _alarms(evaluation)
    health = history.moments[-1].health if history.moments else evaluation.learner.health()
    if standing := describe_fault(health, names, dated=False):
        return f"since an earlier dive, {standing}"
    if inert := [each.name for each in evaluation.undetermined if each.is_inert]:
        return f"the commands of {listed(inert)} move nothing"
    unwatched = [name for name, loss in evaluation.detectable.items() if loss >= 1]
    return "none found" + (f", but {listed(unwatched)} could fail unseen" if unwatched else "")


def _alarms(evaluation: Evaluation) -> str:
    alarms, names = evaluation.history.alarms, evaluation.signals.thrusters
    told = [f"{alarm.when()}, {alarm.in_words(names)}" for alarm in alarms[:_MOST_TOLD]]
    return "; ".join(told + [f"and {len(alarms) - _MOST_TOLD} more"] * (len(alarms) > _MOST_TOLD))


def _late_velocities(evaluation: Evaluation) -> Iterator[Reason]:
    learner = evaluation.learner
    if (
        len(evaluation.train)
        and learner.timed
        and (late := velocity_latency(learner.posterior.fit))
    ):
        axes = listed([axis for axis in evaluation.signals.velocities if axis in LINEAR])
        yield Reason(
            f"The sensor of {axes} is about {late:.2f} s later than that of the rates, so the drag "
            "and the thrust come out too low.",
            f"Add {late:.2f} s to the `latency` of the channels of {axes}.",
        )


def _changes(evaluation: Evaluation) -> Iterator[Reason]:
    if alarms := evaluation.history.alarms:
        reason = f"The vehicle changed during the log: {_alarms(evaluation)}."
        if all(alarm.cause == "repair" for alarm in alarms):
            yield Reason(f"The fault of an earlier dive has gone: {_alarms(evaluation)}.")
        elif evaluation.misses_change:
            yield Reason(
                f"{reason} The scored model is of the vehicle before the last change.",
                "Inspect the vehicle. To judge the model, score a log without a change.",
            )
        else:
            yield Reason(reason, "Inspect the vehicle; the report plots its health.")
    if evaluation.history.moments and not evaluation.other_dive:
        before, after = evaluation.learner.current, evaluation.history.moments[-1].current
        change = float(np.linalg.norm(after.mean - before.mean))
        if change > max(_NEW_CURRENT, 3 * float(np.linalg.norm(after.std))):
            yield Reason(
                f"The current changes by {change:.2f} m/s in the scored part, whose rollouts "
                "assume the earlier one.",
                "Give another dive as --test, and the model finds its current first.",
            )


def _undetermined(evaluation: Evaluation) -> Iterator[Reason]:
    inert = [each for each in evaluation.undetermined if each.is_inert]
    for each in inert:
        reason = f"The command of {each.name} varies, but moves none of the axes."
        yield Reason(reason, each.manoeuvre)
    for quantity, words in _QUANTITIES.items():
        alike = [e for e in evaluation.undetermined if e.quantity == quantity and e not in inert]
        for each in alike:
            what = words.format(listed([other.name for other in alike]))
            yield Reason(f"The motion does not yet determine {what}.", each.manoeuvre)


def _unwatched(evaluation: Evaluation) -> Iterator[Reason]:
    if not evaluation.learner.timed:
        return
    losses = evaluation.detectable
    advice = "To watch the thrusters better, keep some dither on them during the mission."
    if blind := [name for name, loss in losses.items() if loss >= 1]:
        yield Reason(
            f"In motion like this, {listed(blind)} could fail altogether and not be named.",
            advice,
        )
    if dim := [f"{name} {loss:.0%}" for name, loss in losses.items() if WELL_WATCHED < loss < 1]:
        yield Reason(f"Only a large loss of thrust would be named: {listed(dim)}.", advice)
    elif not blind:
        yield Reason(
            f"In the scored part's usual motion, a thruster that lost {max(losses.values()):.0%} "
            "would be named within a minute."
        )


def _contradictions(evaluation: Evaluation) -> Iterator[Reason]:
    for sentence in evaluation.coefficients.contradictions if evaluation.coefficients else ():
        yield Reason(f"The motion contradicts {sentence}.", "Correct the `geometry`.")


def _learnt_without_time(learner: DynamicsLearner) -> Iterator[Reason]:
    if learner.settings.model == "networks":
        yield Reason(
            f"The {learner.preset} preset knows no lag, raises no alarm, and cannot tell what the "
            "dive has determined."
        )
    elif learner.ready and not learner.timed:
        yield Reason(
            "The model was learnt from accelerations alone, so it knows no lag and raises no "
            "alarm.",
            "For those, learn from a log with a time and stretches of over 6 s without a gap.",
        )


def _losses(dropped: Mapping[str, int], kept: int) -> Iterator[Reason]:
    dropped = {cause: count for cause, count in dropped.items() if cause != "disarmed"}
    if (lost := sum(dropped.values())) > _MANY_DROPPED * kept:
        cause = max(dropped, key=lambda reason: dropped[reason])
        yield Reason(
            f"Many rows or samples were dropped: {lost:,}, against {kept:,} samples kept. "
            f"The commonest cause is `{cause}`.",
            f"Mend the cause of `{cause}`; docs/wiring.md describes it.",
        )


def _experience(evaluation: Evaluation) -> Iterator[Reason]:
    signals = evaluation.signals
    names = signals.velocities + signals.thrusters + signals.context
    learnt, scored = evaluation.train.table.inputs, evaluation.test.table.inputs
    if evaluation.resumed:
        learnt = np.vstack([learnt, evaluation.learner.stored])
    margin = _FAR_OUTSIDE * np.ptp(learnt, axis=0)
    outside = (scored < learnt.min(axis=0) - margin) | (scored > learnt.max(axis=0) + margin)
    if new := np.array(names)[outside.mean(axis=0) > _OFTEN_OUTSIDE].tolist():
        yield Reason(
            f"The scored part takes {listed(new)} beyond the range that was learnt.",
            "Learn from a log that covers the speeds and commands that you will use.",
        )
    if (seconds := evaluation.train.duration) < _SHORT_LOG and not evaluation.resumed:
        yield Reason(
            f"Only {seconds:.0f} s were learnt.", "Record ten minutes or more of varied motion."
        )
