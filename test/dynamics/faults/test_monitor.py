"""Alarms and health, on a second dive of the simulated boat."""

from dataclasses import replace

import numpy as np
import pytest

from flights import Flight, alarm_times, fly, score, teach
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.dynamics.faults.diagnosis import diagnose
from uncertain_dynamics.dynamics.faults.ledger import Entry
from uncertain_dynamics.dynamics.fitting.posterior import Posterior
from uncertain_dynamics.dynamics.fitting.sea import Sea
from uncertain_dynamics.simulation.dive import dive
from uncertain_dynamics.simulation.rov import Fault

CURRENT = (0.2, -0.1)
DIAGNOSE = "uncertain_dynamics.dynamics.faults.monitor.diagnose"


def first_stretch(learner):
    """Return its time in the present dive."""
    clock = learner.forecaster.posterior.fit.stretches.clock
    return clock[0] - learner._engine.recorder.clock_offset


def rov_alarms(learner, log):
    return alarm_times(learner, Flight(log.time, log.velocity, log.commands, log.attitude))


def changing(seconds, gains, until=np.inf):
    """The change comes at 30 s."""
    return fly(seconds, 4, current=CURRENT, change=lambda t: gains if 30 < t < until else (1, 1, 1))


@pytest.mark.parametrize(
    ("gains", "cause", "thruster"),
    [
        ((1, 0.7, 1), "thruster", 1),
        ((0, 1, 1), "thruster", 0),
        ((1, -1, 1), "thruster", 1),
        ((0.6, 0.6, 1), "supply", None),
        ((1, 1, 1.5), "drag", None),
    ],
)
def test_one_alarm_names_and_sizes_the_change(boat_learner, gains, cause, thruster):
    (alarm,) = alarm_times(boat_learner, changing(110, gains))
    assert 30 < alarm < 45
    health = DynamicsLearner.load(boat_learner.to_bytes()).health()
    assert (health.cause, health.thruster) == (cause, thruster)
    assert [*health.effectiveness, health.drag] == pytest.approx(gains, abs=0.06)
    assert health.since == pytest.approx(30, abs=6)
    assert score(boat_learner, fly(60, 5, current=CURRENT, change=lambda _: gains)) < 0.06


@pytest.mark.parametrize("drags", [(2.5, 1, 1), (0.4, 1, 1), (1, 1, 2), (3, 1.5, 1)])
def test_a_tow_changes_the_drag_of_some_axes_and_the_model_follows(boat_learner, drags):
    (alarm,) = alarm_times(boat_learner, changing(110, (1, 1, drags)))

    health = DynamicsLearner.load(boat_learner.to_bytes()).health()
    assert 30 < alarm < 60
    assert health.cause == "drag"
    assert health.drag == pytest.approx(max(drags, key=lambda each: abs(each - 1)), rel=0.1)
    assert health.effectiveness == pytest.approx([1, 1], abs=0.06)
    assert score(boat_learner, fly(60, 5, current=CURRENT, change=lambda _: (1, 1, drags))) < 0.06


def test_letting_go_of_a_tow_ends_the_fault(boat_learner):
    _, release = alarm_times(boat_learner, changing(130, (1, 1, (2.5, 1, 1)), until=80))

    assert 80 < release < 100
    assert boat_learner.health().cause is None
    assert score(boat_learner, fly(60, 5, current=CURRENT)) < 0.05


@pytest.mark.parametrize(("gain", "alarms"), [(0.77, 1), (1.23, 0), (1.6, 1)])
def test_more_thrust_than_when_healthy_takes_more_evidence_than_less(boat_learner, gain, alarms):
    assert len(alarm_times(boat_learner, changing(70, (1, gain, 1)))) == alarms


def test_a_change_that_shows_slowly_does_not_raise_its_own_bar(boat_learner):
    teach(boat_learner, changing(60, (1.8, 1, 1)))

    assert [(each.cause, each.thruster) for each in boat_learner.health().faults] == [
        ("thruster", 0)
    ]


def test_the_sensors_noise_on_a_survey_does_not_hide_a_new_current(rov_learner):
    step = Fault(time=60, current=(0.08, -0.21, 0))

    assert rov_alarms(rov_learner, dive(90, mission="survey", rate=10, faults=[step])) == []
    assert rov_learner.current.mean == pytest.approx(step.current, abs=0.02)


def test_an_outside_force_still_stands_when_a_cause_for_it_is_withdrawn(boat_learner, monkeypatch):
    monitor, flight, margins = boat_learner._engine.monitor, changing(60, (0, 0, 1)), iter([2] * 3)

    def briefly_drag(*arguments):
        support = next(margins, 0) if monitor.restraint.age else 0
        return diagnose(*arguments)._replace(
            cause="drag",
            support=support,
            share=1.0,
            age=30,
            estimate=monitor.filter.told([7], np.array([2.0]), np.zeros((1, 1))),
        )

    monkeypatch.setattr(DIAGNOSE, briefly_drag)
    teach(boat_learner, flight)

    assert next(margins, None) is None
    assert boat_learner.health().cause == "external"


def test_coasting_between_pulses_counts_as_watched(boat_learner):
    rows, before = iter(range(400)), boat_learner._engine.monitor.watched

    teach(boat_learner, fly(40, current=CURRENT, pilot=lambda *_: np.full(2, next(rows) % 80 < 20)))

    assert boat_learner._engine.monitor.watched > before + 30


def test_a_drift_before_the_first_command_leaves_a_new_model_its_first_minute():
    flight, calls = fly(60, current=CURRENT), iter(range(2000))
    flight = fly(
        200,
        current=CURRENT,
        pilot=lambda *_: flight.thrust[row] if (row := next(calls) - 1400) >= 0 else np.zeros(2),
    )

    assert alarm_times(DynamicsLearner(3, 2, axes=["u", "v", "r"]), flight) == []


def test_a_marginal_change_that_passes_is_never_told(boat_learner, monkeypatch):
    margins = iter([1.05] * 5)

    def marginal(*arguments):
        found = diagnose(*arguments)
        return found._replace(support=next(margins, 0.0)) if found.margin >= 1 else found

    monkeypatch.setattr(DIAGNOSE, marginal)

    assert alarm_times(boat_learner, changing(45, (1, 0.77, 1))) == []
    assert next(margins, None) is None
    assert boat_learner.health().effectiveness[1] > 0.85


@pytest.mark.parametrize(("was_snagged", "alarms"), [(False, 1), (True, 0)])
def test_just_after_a_snag_a_doubtful_thruster_is_not_blamed(
    boat_learner, monkeypatch, was_snagged, alarms
):
    monitor = boat_learner._engine.monitor
    monkeypatch.setattr(DIAGNOSE, lambda *a: diagnose(*a)._replace(share=0.7, lead=8))
    flight = changing(50, (1, 0.5, 1))
    teach(boat_learner, flight.rows(np.s_[:1]))
    if was_snagged:
        monitor.ledger = monitor.ledger.with_alarm(Entry(0.0, 0.0, "external", stands=False))

    assert len(alarm_times(boat_learner, flight.rows(np.s_[1:]))) == alarms


def test_a_fresh_battery_raises_no_alarm(boat_learner):
    teach(boat_learner, fly(200, 4, change=lambda t: (sag := 1 - t / 900, sag, 1)))
    assert boat_learner.health().effectiveness.max() < 0.87

    teach(boat_learner, fly(8, 5))

    assert boat_learner.health().faults == ()
    assert boat_learner.health().effectiveness == pytest.approx([1, 1], abs=0.05)


def test_a_repair_ends_the_fault_which_stays_on_record(boat_learner):
    assert len(alarm_times(boat_learner, changing(120, (0.3, 1, 1), until=80))) == 2
    health = boat_learner.health()
    assert health.cause is None
    assert health.effectiveness == pytest.approx([1, 1], abs=0.06)
    assert [fault.cause for fault in health.faults] == ["thruster", "repair"]


@pytest.mark.parametrize("gains", [(0.4, 1, 1), (1, 1, 1.5)])
def test_a_fault_of_an_earlier_dive_ends_within_seconds_only_if_it_is_gone(boat_learner, gains):
    teach(boat_learner, changing(70, gains))
    fault, saved = boat_learner.health().cause, boat_learner.to_bytes()
    assert fault
    mended, unmended = DynamicsLearner.load(saved), DynamicsLearner.load(saved)
    next_dive = fly(60, 6, current=(-0.1, 0.15))

    teach(mended, next_dive.rows(np.s_[:100]))
    teach(unmended, fly(90, 6, current=(-0.1, 0.15), change=lambda _: gains))

    assert (mended.health().cause, unmended.health().cause) == (None, fault)
    teach(mended, next_dive.rows(np.s_[100:]))
    health = mended.health()
    assert [alarm.cause for alarm in health.faults] == [fault, "repair"]
    assert [*health.effectiveness, health.drag] == pytest.approx([1, 1, 1], abs=0.04)
    assert score(mended, fly(60, 5, current=(-0.1, 0.15))) < 0.05


def test_acknowledging_keeps_the_fault_and_accepting_ends_it(boat_learner):
    flight = changing(90, (0.5, 1, 1))
    teach(boat_learner, flight.rows(np.s_[:700]))
    assert not boat_learner.health().acknowledged
    boat_learner.acknowledge_fault()
    assert (boat_learner.health().cause, boat_learner.health().acknowledged) == ("thruster", True)
    boat_learner.accept_as_healthy()
    assert alarm_times(boat_learner, flight.rows(np.s_[700:])) == []
    health = boat_learner.health()
    assert (health.cause, len(health.faults)) == (None, 1)
    assert health.effectiveness == pytest.approx([1, 1], abs=0.05)


def test_a_second_fault_just_after_the_first_has_its_own_alarm(boat_learner):
    flight = fly(100, 4, current=CURRENT, change=lambda t: (1 - (t > 30) / 2, 1 - (t > 48), 1))
    assert len(alarm_times(boat_learner, flight)) == 2
    assert boat_learner.health().effectiveness == pytest.approx([0.5, 0], abs=0.1)
    assert [alarm.thruster for alarm in boat_learner.health().faults] == [0, 1]


def test_crossed_wires_are_an_unknown_change_that_is_learnt_anew(boat_learner):
    flight = fly(240, 4, current=CURRENT)
    flight.thrust[300:] = flight.thrust[300:, ::-1].copy()
    assert len(alarm_times(boat_learner, flight.rows(np.s_[:1900]))) == 1
    assert boat_learner.health().cause == "unknown"
    assert score(boat_learner, flight.rows(np.s_[1900:])) < 0.1
    # What it did while the cause was in doubt is learnt too, and nothing from before.
    assert 30 < first_stretch(boat_learner) < 50


def test_a_glitch_of_the_sensor_is_no_alarm(boat_learner):
    flight = changing(90, (1, 1, 1))
    flight.velocity[400:408, 0] += 1.5
    assert alarm_times(boat_learner, flight) == []
    assert score(boat_learner, fly(60, 5, current=CURRENT)) < 0.04


def test_a_fault_that_the_stretches_fit_better_without_is_withdrawn(boat_learner):
    engine = boat_learner._engine
    fit = engine.posterior.fit
    condition = fit.stretches.condition.copy()
    condition[len(condition) // 2 :, fit.model.layout.drag] = 1.8
    fit = replace(
        fit, stretches=replace(fit.stretches, condition=condition), admitted=len(condition)
    )
    engine.posterior = replace(engine.posterior, fit=fit)
    engine.monitor.take_condition([5, 6, 7], np.full(3, 1.8))
    engine.monitor.ledger = engine.monitor.ledger.with_alarm(Entry(100.0, 95.0, "drag"))
    assert boat_learner.health().cause == "drag"
    # At rest there is no drag to measure, so only the stored stretches can tell.
    teach(boat_learner, fly(120, current=CURRENT, pilot=lambda *_: (0, 0)))
    health = boat_learner.health()
    assert (health.cause, len(health.faults)) == (None, 1)
    assert health.drag == pytest.approx(1, abs=0.05)
    assert score(boat_learner, fly(60, 5, current=CURRENT)) < 0.04


def test_a_true_fault_outlasts_the_buffers_turnover(boat_learner):
    assert len(alarm_times(boat_learner, changing(330, (1, 1, 1.5)))) == 1
    assert boat_learner.health().drag == pytest.approx(1.5, abs=0.06)


@pytest.mark.parametrize(("flows", "blamed"), [(False, False), (True, True)])
def test_a_vague_drag_is_blamed_only_once_the_current_is_found(
    boat_learner, monkeypatch, flows, blamed
):
    monkeypatch.setattr(Posterior, "relative_error", np.array([*[0] * 5, *[0.2] * 3, 0]))
    monkeypatch.setattr(Sea, "flows", flows)
    teach(boat_learner, changing(50, (1, 1, 1.5)))
    assert (boat_learner.health().cause == "drag") == blamed


def test_slow_fouling_is_followed(boat_learner):
    flight = fly(400, 4, current=CURRENT, change=lambda time: (1, 1, 1 + time / 2000))
    assert alarm_times(boat_learner, flight) == []
    assert boat_learner.health().drag == pytest.approx(1.2, abs=0.07)


@pytest.mark.parametrize(("is_faulty", "later"), [(False, 1.0), (True, 0.8)])
def test_an_idle_thruster_eases_back_to_healthy_unless_its_fault_stands(
    boat_learner, is_faulty, later
):
    monitor = boat_learner._engine.monitor
    monitor.filter = monitor.filter.told([3], np.array([0.8]), np.array([[0.01]]))
    if is_faulty:
        monitor.ledger = monitor.ledger.with_alarm(Entry(100.0, 95.0, "thruster", 1))

    teach(boat_learner, fly(130, current=CURRENT, pilot=lambda *_: (0.6, 0)))

    assert boat_learner.health().effectiveness[1] == pytest.approx(later, abs=0.03)


def test_an_unused_thruster_is_said_to_be_unknown():
    flight = fly(60)
    thrust = np.column_stack([flight.thrust, np.zeros(len(flight.time))])
    std = (
        DynamicsLearner(3, 3)
        .fit(flight.velocity, thrust, times=flight.time)
        .health()
        .effectiveness_std
    )
    assert std[:2].max() < 0.2 < 0.9 < std[2]


def test_a_failure_is_noticed_on_a_straight_transit_under_an_autopilot():
    def pilot(velocity, yaw):
        ahead, steer = 0.3 + (0.5 - velocity[0]), -2 * (velocity[2] + yaw / 2)
        force = np.clip([ahead - steer, ahead + steer], 0, 1)
        return np.sqrt(force)

    flight = fly(240, change=lambda time: (1 - 0.6 * (time > 200), 1, 1), pilot=pilot)
    (alarm,) = alarm_times(DynamicsLearner(3, 2), flight)
    assert 200 < alarm < 230


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(Fault(30, buoyancy=8), "buoyancy"), (Fault(30, current=(-0.1, 0.1, 0)), None)],
)
def test_buoyancy_is_a_fault_and_a_change_of_current_is_none(rov_learner, fault, cause):
    log = dive(65, mission="piloting", seed=3, rate=5, faults=[fault])
    rov_alarms(rov_learner, log)
    assert [each.cause for each in rov_learner.health().faults] == [cause] * bool(cause)
    assert rov_learner.current.mean == pytest.approx(log.current[-1], abs=0.03)


@pytest.mark.parametrize("seed", [2, 7])
def test_holding_depth_on_a_survey_looks_like_no_tow_or_payload(rov_learner, seed):
    assert not rov_alarms(rov_learner, dive(70, mission="survey", seed=seed))


def test_fouling_is_sized_on_six_axes_and_ends_when_it_comes_off(rov_learner):
    faults = [Fault(50, drag=2), Fault(110, drag=1)]
    log = dive(150, mission="piloting", seed=42, rate=10, faults=faults)

    assert len(rov_alarms(rov_learner, log.rows(log.time < 110))) == 1
    assert rov_learner.health().drag == pytest.approx(2, rel=0.15)
    assert len(rov_alarms(rov_learner, log.rows(log.time >= 110))) == 1
    assert rov_learner.health().cause is None


@pytest.mark.parametrize("seed", [0, 3])
def test_a_thruster_that_is_reversed_from_launch_in_a_new_current_is_named(rov_learner, seed):
    fault = Fault(0, thruster=seed, gain=-1)
    log = dive(30, mission="piloting", seed=seed, rate=10, current=(-0.25, 0.2, 0), faults=[fault])
    rov_alarms(rov_learner, log)

    health = rov_learner.health()
    assert (health.cause, health.thruster) == ("thruster", seed)
    assert health.effectiveness[seed] == pytest.approx(-1, abs=0.1)
