"""What is learnt and scored, on logs with a time and on logs that are all gaps."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

from flights import fly
from uncertain_dynamics.cli.common import read_source
from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.dynamics.fitting.neutral import Neutral
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.evaluation.dynamics import undetermined
from uncertain_dynamics.evaluation.dynamics.figures import evaluation_pictures
from uncertain_dynamics.evaluation.dynamics.health_history import HealthHistory, LoggedAlarm
from uncertain_dynamics.evaluation.dynamics.offline import evaluate, split
from uncertain_dynamics.evaluation.dynamics.sampled_log import SampledLog
from uncertain_dynamics.evaluation.dynamics.tables import evaluation_tables
from uncertain_dynamics.evaluation.dynamics.verdict import judge

FAULT_TIME = 170


def evaluated(source, hold_out, flags=None):
    log, signals, *_ = read_source([str(source)], load_configuration(None, flags or {}))
    learner = DynamicsLearner.for_signals(signals.signal_description(), signals.learner, 0)
    return evaluate(learner, signals, *split(log, hold_out), with_curve=True)


@pytest.fixture(scope="module")
def faulty():
    """The port thruster dies in the scored part."""
    flags = {"simulation.duration": 200, "simulation.fault_time": FAULT_TIME}
    return evaluated("simulated", 0.25, flags)


def test_a_fault_in_the_scored_part_is_named_and_leaves_the_model_as_it_was(faulty):
    summary = faulty.summary()

    (fault,) = summary["faults"]
    assert (fault["cause"], fault["thruster"], fault["scored"]) == ("thruster", "th1", True)
    assert FAULT_TIME < fault["time"] < FAULT_TIME + 15
    assert summary["alarms"] == 0
    assert faulty.learner.health().faults == ()
    assert "before the last change" in str(judge(faulty, {}).reasons)


def test_a_fault_in_the_scored_part_is_not_put_down_to_the_channels(faulty):
    paths = faulty.rollouts.paths
    useless = dict.fromkeys(paths, paths["held"])

    advice = judge(replace(faulty, rollouts=replace(faulty.rollouts, paths=useless)), {}).advice

    assert advice[0].startswith("Inspect the vehicle")
    assert "channel" not in str(advice)


def test_each_undated_file_of_a_folder_is_a_dive_with_its_own_current(tmp_path):
    for seed, current in enumerate([0.3, 0.3, 0.3, -0.3]):
        time, velocity, thrust, attitude = fly(70, seed, current=(current, 0))
        rows, names = np.c_[time, velocity, attitude[:, 2], thrust], "time,u,v,r,yaw,th1,th2"
        np.savetxt(tmp_path / f"dive{seed}.csv", rows, delimiter=",", header=names, comments="")

    found = evaluated(tmp_path, 0.27)

    assert found.history.alarms == []
    assert found.rollouts.score() < 0.2


def test_the_learning_curve_falls_to_the_score(faulty):
    curve = faulty.learning_curve

    assert max(curve) == len(faulty.train)
    assert curve[max(curve)] == pytest.approx(faulty.rollouts.score(), rel=0.1)
    assert curve[max(curve)] < curve[min(curve)]


def test_a_model_with_time_has_a_figure_of_its_health(faulty):
    names = [picture.name for picture in evaluation_pictures(faulty, drift=None)]

    assert names == ["motion", "health", "learning_curve"]
    assert "accelerations alone" not in str(judge(faulty, {}).reasons)


def test_the_figures_give_units_the_commands_and_a_row_to_each_thruster(faulty, monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))

    evaluation_pictures(faulty, drift=None)

    *velocities, commands = figures[0].axes
    assert [panel.get_ylabel() for panel in velocities] == ["u\nm/s", "v\nm/s", "r\nrad/s"]
    names = [label.get_text().split()[0] for label in commands.get_yticklabels()]
    assert names == [panel.get_ylabel().split()[0] for panel in figures[1].axes[:3]]
    assert (names, len(commands.lines)) == (["th1", "th2", "th3"], 3)
    last = [panel.lines[0].get_ydata()[-1] for panel in figures[1].axes[:3]]
    assert last == pytest.approx([0, 100, 100], abs=15)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"cause": "thruster", "thruster": 0}, "port: 40% of its thrust"),
        ({"cause": "thruster", "thruster": 1}, "bow: reversed"),
        ({"cause": "thruster", "thruster": 0, "suspects": (2,)}, "of its thrust (or aft,"),
        ({"cause": "supply"}, "battery"),
        ({"cause": "inertia"}, "payload"),
        ({"cause": "external"}, "tether"),
    ],
)
def test_each_cause_is_told_in_plain_words(faulty, change, words):
    health = replace(faulty.learner.health(), effectiveness=np.array([0.4, -1, 1]), **change)

    told = LoggedAlarm(0, 0, False, health=health).in_words(["port", "bow", "aft"])

    assert words in told
    assert "since" not in told
    assert not told.endswith(",")


@pytest.mark.parametrize(
    ("cause", "thruster", "words"),
    [
        ("thruster", 1, "bow has changed"),
        ("drag", None, "the drag has changed"),
        ("unknown", None, "something has changed"),
        ("repair", 1, "bow works again"),
        ("repair", None, "a fault has gone"),
    ],
)
def test_an_alarm_whose_fault_never_stood_is_told_by_its_cause(cause, thruster, words):
    assert LoggedAlarm(0, 0, False, cause, thruster).in_words(["port", "bow"]) == words


@pytest.mark.parametrize(
    ("stamp", "words"),
    [
        (424.3, "at 424 s"),
        (604, "at 424 s, which is 604 s on the log's clock"),
        (20_000 * 86_400 + 37_504, "at 424 s, which is 10:25:04 on the log's clock"),
    ],
)
def test_an_alarm_can_be_found_on_the_clock_of_its_log(stamp, words):
    assert LoggedAlarm(424, stamp, False).when() == words


def test_a_repair_is_no_fault(faulty):
    history = HealthHistory([LoggedAlarm(4, 4, True, "repair", 0)], faulty.history.moments[:1])

    verdict = judge(replace(faulty, history=history), {})

    assert verdict.faults.startswith("none found")
    assert "at 4 s, th1 works again" in str(verdict.reasons)
    assert "Inspect the vehicle" not in str(verdict.advice)


def judged(tmp_path, flight, **flags):
    rows = np.c_[flight.time, flight.velocity, flight.thrust]
    np.savetxt(tmp_path / "log.csv", rows, "%.5f", ",", header="time,u,v,r,th1,th2", comments="")
    return judge(evaluated(tmp_path / "log.csv", 0.2, {"thrusters": ["th1", "th2"]} | flags), {})


@pytest.mark.parametrize("gain", [0, 0.5])
def test_a_thruster_that_is_dead_from_the_start_is_a_fault(tmp_path, gain):
    verdict = judged(tmp_path, fly(120, change=lambda _: (1, gain, 1)))

    assert (verdict.faults == "the commands of th2 move nothing") == (gain == 0)


@pytest.mark.parametrize("is_stated", [False, True])
def test_a_neutral_that_is_a_guess_is_not_fit_to_steer_with(tmp_path, monkeypatch, is_stated):
    monkeypatch.setattr(undetermined, "found_neutral", lambda *_: Neutral(None, is_sure=False))
    flight = fly(120)
    flags = {f"channels.th{n}.neutral": 50 for n in (1, 2) if is_stated}

    verdict = judged(tmp_path, flight._replace(thrust=50 + 50 * flight.thrust), **flags)

    assert (verdict.fitness.steer == "poor") == ("`neutral`" in str(verdict.advice)) != is_stated


def test_thrusters_that_always_move_together_are_not_fit_to_steer_with(simulated_rows, tmp_path):
    rows = simulated_rows[:500, [0, 1, 2, 3, 4, 5, 3, 4]]
    header = "u,v,r,th1,th2,th3,th4,th5"
    np.savetxt(tmp_path / "tied.csv", rows, delimiter=",", header=header, comments="")

    evaluation = evaluated(tmp_path / "tied.csv", 0.25)

    verdict, tied = judge(evaluation, {}), ["th1", "th2", "th4", "th5"]
    assert verdict.fitness == ("good", "poor", "poor")
    assert evaluation.unidentified["thrusters"] == tied
    assert verdict.faults == "none found, but th1, th2, th4 and th5 could fail unseen"
    assert "dither on each thruster" in str(verdict.advice)


def test_another_log_is_rolled_out_without_a_look_ahead(faulty):
    learner, log = faulty.learner, faulty.test
    turned = [
        each._replace(motion=each.motion._replace(velocity=-each.motion.velocity))
        for each in log.samples[60:]
    ]
    other = SampledLog([*log.samples[:60], *turned], log.table, log.seconds)

    same, changed = (
        evaluate(learner, faulty.signals, log[:0], each, separate_test=True).rollouts
        for each in (log, other)
    )

    early = same.windows.time < log.seconds[59]
    assert early.sum() > 20
    assert changed.paths["learner"][early] == pytest.approx(same.paths["learner"][early])
    # Once the fault is known, rollouts allow for it.
    late = same.windows[-20:]
    errors = (each.paths["learner"][-20:] for each in (same, faulty.rollouts))
    assert late.score(next(errors)) < late.score(next(errors)) / 2


def test_a_log_that_is_all_gaps_is_learnt_by_its_accelerations(simulated_rows, tmp_path):
    rows = np.column_stack([np.arange(len(simulated_rows)) / 4, simulated_rows])
    header = "time,u,v,r,th1,th2,th3,udot,vdot,rdot"
    kept = rows[rows[:, 0] % 6 < 4]
    np.savetxt(tmp_path / "gaps.csv", kept, delimiter=",", header=header, comments="")

    evaluation = evaluated(tmp_path / "gaps.csv", 0.25)

    verdict, summary = judge(evaluation, {}), evaluation.summary()
    assert verdict.fitness.predict == "good"
    assert "accelerations alone" in str(verdict.reasons)
    assert summary["r2"] > 0.95
    assert (summary["faults"], summary["unidentified"]) == ([], None)
    tables = {table.name: table.rows for table in evaluation_tables(evaluation, None)}
    assert [row["axis"] for row in tables["drag"]] == ["u", "v", "r"]
    assert not tables["health"]


@pytest.mark.parametrize(("share", "unknown"), [(0.19, []), (0.3, ["u"])])
def test_a_drag_is_identified_only_within_the_error_bar_that_the_report_shows(
    faulty, share, unknown
):
    surge, *others = faulty.coefficients.damping
    rate = replace(surge.rate, std=share * surge.rate.value)
    damping = (replace(surge, rate=rate, under_way=rate), *others)
    names = faulty.signals.velocities, faulty.signals.thrusters

    found = undetermined.find_undetermined(
        faulty.learner, replace(faulty.coefficients, damping=damping), *names
    )

    assert [each.name for each in found if each.name == "u"] == unknown
