import re
from dataclasses import replace

import numpy as np
import pytest
from recordings.logs import only, write_table

from flights import fly_pod
from uncertain_dynamics.cli.common import read_source
from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.evaluation.dynamics import baselines
from uncertain_dynamics.evaluation.dynamics.offline import evaluate, split
from uncertain_dynamics.evaluation.dynamics.sampled_log import SampledLog
from uncertain_dynamics.evaluation.dynamics.verdict import judge
from uncertain_dynamics.signals.types import Sample
from uncertain_dynamics.simulation.vehicle import Vehicle

SIGNALS = load_configuration(None)


def evaluated(data, signals=SIGNALS):
    samples = [Sample(*row) for row in zip(*vars(data).values(), strict=True)]
    learner = DynamicsLearner.for_signals(signals.signal_description(), signals.learner, 0)
    return evaluate(learner, signals, *split(SampledLog(samples, data), 0.3))


@pytest.fixture(scope="module")
def evaluation(simulated_data):
    return evaluated(simulated_data)


@pytest.mark.parametrize("unit", [1, 57.3])
def test_a_steering_angle_is_no_dead_thruster_and_its_degrees_are_named(tmp_path, unit):
    flight = fly_pod(150)
    columns = dict(zip("uvr", flight.velocity.T, strict=True)) | {"time": flight.time}
    columns |= {"pod": flight.thrust[:, 0], "angle": unit * flight.thrust[:, 1]}
    given = {"thrusters": ["pod", "angle"], "geometry": {"pod": {"steered_by": "angle"}}}
    file = str(write_table(tmp_path / "log.csv", columns))
    log, signals, *_ = read_source([file], load_configuration(None, given))
    learner = DynamicsLearner.for_signals(signals.signal_description(), signals.learner, 0)

    verdict = judge(evaluate(learner, signals, *split(log, 0.3)), {})

    assert unit > 1 or "move nothing" not in verdict.faults
    assert ("Set channels.angle.degrees: true." in verdict.advice) == (unit > 1)


@pytest.mark.parametrize(("rows_late", "stated", "told"), [(0, 0, 0), (4, 0, 0.4), (4, 0.4, 0)])
def test_a_late_dvl_is_told_its_latency(tmp_path, rows_late, stated, told):
    rng, vehicle, rows = np.random.default_rng(0), Vehicle(), []
    for command in rng.uniform(-10, 10, (50, 3)).repeat(23, axis=0):
        rows.append([*vehicle.velocity + rng.normal(0, 0.003, 3), *command])
        vehicle.step(command, 0.1)
    columns = dict(zip(["u", "v", "r", "th1", "th2", "th3"], np.transpose(rows), strict=True))
    for axis in "uv":
        columns[axis] = np.append(np.zeros(rows_late), columns[axis])[: len(rows)]
    time = {"time": np.arange(len(rows)) / 10}
    dvl = write_table(tmp_path / "dvl.csv", time | only(columns, "u", "v"))
    rest = write_table(tmp_path / "rest.csv", time | only(columns, "r", "th1", "th2", "th3"))
    channels = {name: {"topic": "rest", "field": name} for name in ("r", "th1", "th2", "th3")}
    channels |= {axis: {"topic": "dvl", "field": axis, "latency": stated} for axis in "uv"}
    given = load_configuration(None, {"channels": channels})
    log, signals, *_ = read_source([str(dvl), str(rest)], given)
    learner = DynamicsLearner.for_signals(signals.signal_description(), signals.learner, 0)

    advice = judge(evaluate(learner, signals, *split(log, 0.2)), {}).advice

    found = re.findall(r"Add (\S+) s to the `latency` of the channels of u and v", str(advice))
    assert sum(map(float, found)) == pytest.approx(told, abs=0.06)


def scoring(evaluation, **scores):
    """Return the evaluation with paths that score as given."""
    windows = evaluation.rollouts.windows
    paths = {
        name: windows.velocity + np.array(score) * (windows.held - windows.velocity)
        for name, score in scores.items()
    }
    rollouts = replace(evaluation.rollouts, paths=evaluation.rollouts.paths | paths)
    return replace(evaluation, rollouts=rollouts)


@pytest.mark.parametrize(
    ("score", "blind", "grade"),
    [
        (0.49, 1, "good"),
        (0.51, 1, "fair"),
        (0.89, 1, "fair"),
        (0.901, 1, "poor"),
        (0.4, 0.45, "good"),
        (0.4, 0.43, "poor"),
    ],
)
def test_the_grade_follows_the_score_and_the_model_without_commands(
    evaluation, score, blind, grade
):
    verdict = judge(scoring(evaluation, learner=score, without_commands=blind), {})

    assert verdict.fitness.predict == grade
    assert f"{score:.2f} times" in verdict.reasons[0]
    assert verdict.advice or grade == "good"


@pytest.mark.parametrize(("least_squares", "blamed"), [(0.2, False), (0.9, True)])
def test_the_commands_are_blamed_only_if_no_model_can_use_them(evaluation, least_squares, blamed):
    changed = scoring(evaluation, learner=0.8, without_commands=0.8, fossen=least_squares)

    assert ("do not match" in judge(changed, {}).reasons[1]) == blamed


def test_an_axis_that_is_not_predicted_is_named(evaluation):
    reasons = judge(scoring(evaluation, learner=[0.1, 1, 0.1]), {}).reasons

    assert reasons[1].startswith("The vehicle moves on v, but the model does not predict")
    assert "worse" not in str(reasons)


@pytest.mark.parametrize(("scores", "overall"), [([0.1, 1.1, 0.1], False), ([0.5, 3, 0.5], True)])
def test_a_model_that_is_worse_than_holding_is_said_to_be(evaluation, scores, overall):
    verdict = judge(scoring(evaluation, learner=scores, without_commands=9), {})

    assert ("worse than holding" in verdict.reasons[0]) == overall
    assert verdict.reasons[1] == "On v, the model is worse than holding the velocity."
    assert (verdict.fitness == ("poor", "poor", "poor")) == overall


@pytest.mark.parametrize(
    "swing",
    [
        lambda time: 0.05 * np.sin(2 * np.pi * time / 2.5),
        lambda time: np.random.default_rng(0).normal(0, 0.3, time.shape),
    ],
    ids=["back in 5 s", "wild"],
)
def test_an_axis_that_swings_unpredicted_is_not_called_still(evaluation, swing):
    windows = evaluation.rollouts.windows
    start, velocity = windows.start.copy(), windows.velocity.copy()
    start[:, 1] = swing(windows.time)
    velocity[..., 1] = swing(1.001 * (windows.time[:, None] + windows.seconds))
    swinging = replace(
        evaluation.rollouts, windows=replace(windows, start=start, velocity=velocity)
    )
    changed = scoring(replace(evaluation, rollouts=swinging), learner=[0.1, 0.95, 0.1])

    reasons = str(judge(changed, {}).reasons)

    assert "moves on v" in reasons
    assert "too little motion" not in reasons


def test_an_axis_that_holds_only_noise_is_named(simulated_data):
    data, signals = simulated_data[:500], SIGNALS.replace(velocities=list("uvrw"))
    noise = np.random.default_rng(0).normal(0, 0.03, (501, 1))
    velocity = np.hstack([data.velocity, noise[:-1]])
    acceleration = np.hstack([data.acceleration, 4 * np.diff(noise, axis=0)])
    data = replace(data, velocity=velocity, acceleration=acceleration)

    verdict = judge(evaluated(data, signals), {})

    assert verdict.fitness.predict != "poor"
    assert "too little motion on w to tell" in verdict.reasons[1]


def test_noise_on_every_axis_is_too_little_to_tell(simulated_data):
    velocity, acceleration = np.random.default_rng(0).normal(0, 0.03, (2, 400, 3))
    data = replace(simulated_data[:400], velocity=velocity, acceleration=acceleration)

    verdict = judge(evaluated(data), {})

    assert verdict.fitness.predict == "poor"
    assert "too little motion to tell" in verdict.reasons[0]


def test_a_few_seconds_are_too_little_to_tell(evaluation):
    verdict = judge(replace(evaluation, test=evaluation.test[:33]), {})

    assert verdict.fitness.predict == "poor"
    assert "only 8 s were scored" in verdict.reasons[0]


@pytest.mark.parametrize("is_ready", [True, False])
def test_nothing_is_said_to_be_learnt_without_a_model(evaluation, is_ready):
    short = replace(scoring(evaluation, learner=1.0), train=evaluation.train[:20])

    verdict = judge(short if is_ready else replace(short, learner=DynamicsLearner()), {})

    assert ("were learnt" in str(verdict.reasons)) == is_ready


def test_many_dropped_samples_are_named_with_their_cause(evaluation):
    assert "dropped" not in str(judge(evaluation, {"gap": 20}).reasons)
    assert "`stale`" in judge(evaluation, {"gap": 20, "stale": 500}).reasons[-1]


def test_going_beyond_what_was_learnt_is_named(evaluation):
    test = evaluation.test
    faster = SampledLog(test.samples, replace(test.table, thrust=test.table.thrust * [1, 3, 1]))

    verdict = judge(replace(scoring(evaluation, learner=0.6), test=faster), {})

    assert any("takes th2 beyond the range" in reason for reason in verdict.reasons)


def test_a_baseline_that_runs_away_is_stopped(evaluation):
    path = baselines.integrated(lambda v, *_: 1e3 * v**3, evaluation.rollouts.windows, np.ones(3))

    assert np.abs(path).max() == 1


@pytest.mark.parametrize(
    ("fake", "reason"),
    [
        (lambda data: 0 * data.thrust[:, 0], "never measured v"),
        (
            lambda data: 0.01 * (data.thrust[:, 0] - data.thrust[:, 1]),
            "v is a copy of the commands",
        ),
    ],
    ids=["never set", "a copy"],
)
def test_an_axis_that_is_no_measured_velocity_is_never_good(evaluation, fake, reason):
    def spoilt(log):
        velocity = log.table.velocity.copy()
        velocity[:, 1] = fake(log.table)
        samples = [s._replace(velocity=row) for s, row in zip(log.samples, velocity, strict=True)]
        return SampledLog(samples, replace(log.table, velocity=velocity))

    good = scoring(evaluation, learner=0.1, without_commands=1)
    verdict = judge(replace(good, train=spoilt(good.train), test=spoilt(good.test)), {})

    assert (judge(good, {}).fitness.predict, verdict.fitness.predict) == ("good", "poor")
    assert reason in verdict.reasons[1]


@pytest.mark.parametrize(("cause", "is_defect"), [("disarmed", False), ("invalid", True)])
def test_time_spent_disarmed_needs_no_mending(evaluation, cause, is_defect):
    assert ("Mend" in str(judge(evaluation, {cause: 10**6}).advice)) == is_defect


def test_a_scored_part_in_which_no_command_changes_earns_no_grade(evaluation):
    rollouts = scoring(evaluation, learner=0.3, without_commands=1).rollouts
    idle = replace(rollouts.windows, thrust=np.full_like(rollouts.windows.thrust, 1500))

    verdict = judge(replace(evaluation, rollouts=replace(rollouts, windows=idle)), {})

    assert verdict.fitness.predict == "poor"
    assert "No command changes where it was scored" in verdict.reasons[1]
    assert "--hold-out" in verdict.advice[0]
