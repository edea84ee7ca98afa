"""What is not the vehicle's doing must not bend its model: rest, restraint and disturbances."""

from dataclasses import replace

import numpy as np
import pytest

from flights import Flight, alarm_times, fly, score, teach
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.dynamics.faults.restraint import Restraint

CURRENT = (0.2, -0.1)


def standing(seconds, commands):
    """A vehicle that does not move, whatever its commands."""
    flight = fly(seconds, 7)
    noise = np.random.default_rng(0).normal(0, 0.003, flight.velocity.shape)
    return Flight(flight.time, noise, commands * flight.thrust, 0 * flight.attitude)


def piloted(seconds, push=lambda _: 0.0, inertia=lambda _: 1.0, autopilot=False):
    """One axis, u' = (thrust - u + push) / inertia. An `autopilot` answers the push."""
    targets, speed, rows = np.random.default_rng(0).uniform(0.2, 0.8, seconds // 4 + 1), 0.0, []
    noise, summed = np.random.default_rng(1).normal(0, 0.002, 10 * seconds), 0.0
    for tick in range(10 * seconds):
        time, target = tick / 10, targets[tick // 40]
        summed += 0.1 * (target - speed)
        command = 0.5 * (target - speed) + 2 * summed if autopilot else target
        rows.append([time, speed + noise[tick], command])
        for _ in range(10):
            speed += 0.01 * (command - speed + push(time)) / inertia(time)
    return np.hsplit(np.array(rows), 3)


def taught(rows):
    learner = DynamicsLearner(1, 1, neutral=0)
    for (time,), speed, command in zip(*rows, strict=True):
        learner.learn_one(speed, command, time=time)
    return learner


def test_lying_still_changes_nothing(boat_learner):
    version = boat_learner.model_version

    assert alarm_times(boat_learner, standing(120, commands=0)) == []
    assert boat_learner.model_version == version
    assert boat_learner.health().detectable.tolist() == [1, 1]


def test_a_launch_after_a_minute_on_deck_finds_the_new_current_with_no_alarm(boat_learner):
    flight = fly(20, 3, current=(-0.3, 0.3))
    teach(boat_learner, standing(90, commands=0))

    assert alarm_times(boat_learner, flight._replace(time=flight.time + 90)) == []
    assert boat_learner.current.mean[:2] == pytest.approx([-0.3, 0.3], abs=0.02)


def test_rest_before_the_first_dive_is_not_learnt():
    learner = DynamicsLearner(3, 2)

    teach(learner, standing(60, commands=1))

    assert not learner.ready


def test_being_held_is_an_outside_force_that_ends_with_it(boat_learner):
    other, free = fly(60, 5, current=CURRENT), fly(30, 4, current=CURRENT)
    before = score(boat_learner, other)

    assert len(alarm_times(boat_learner, standing(100, commands=1))) == 1
    assert boat_learner.health().cause == "external"
    teach(boat_learner, free._replace(time=free.time + 100))

    assert boat_learner.health().cause is None
    assert score(boat_learner, other) < before + 0.02


@pytest.mark.parametrize(("variety", "is_learnt_anew"), [(1.0, True), (0.1, False)])
def test_a_model_is_not_given_up_for_steady_motion_as_under_a_load(
    boat_learner, variety, is_learnt_anew
):
    posterior = boat_learner.posterior
    windows = posterior.fit.stretches[-40:]
    windows = replace(windows, start=[0.6, 0, 0] + variety * windows.start)
    errors = (5 + windows.start) * [1, 0, 0]

    assert Restraint(errors, age=40).is_another_vehicle(posterior, windows) == is_learnt_anew


def test_a_payload_is_named_and_followed():
    learner = taught(piloted(330, inertia=lambda time: 1.0 if time < 260 else 1.6))

    health = learner.health()
    assert [alarm.cause for alarm in health.faults] == ["inertia"]
    assert health.inertia == pytest.approx([1.6], abs=0.1)
    assert learner.predict([0.0], [0.6]).mean == pytest.approx([0.6 / 1.6], rel=0.1)


def test_a_push_that_the_autopilot_answers_does_not_bend_the_model():
    learner = taught(piloted(400, lambda time: 0.4 * np.sin(time / 5), autopilot=True))

    assert learner.jacobian([0.5], [0.5])[0] == pytest.approx([-1, 1], abs=0.15)
    assert not learner.health().faults


def test_the_disturbance_is_found_and_fades_along_a_rollout():
    learner = taught(piloted(110, lambda time: 0.05 * np.sin(time / 7) + 0.2 * (time > 100)))

    assert learner.disturbance.mean == pytest.approx([0.2], abs=0.05)
    pushed, calm = (
        learner.rollout([0.5], np.full((40, 1), 0.5), dt=1.0, disturbance=each).mean[:, 0]
        for each in ([0.2], None)
    )
    seconds = np.arange(1, 41)
    expected = 0.2 * (np.exp(-seconds / 8) - np.exp(-seconds)) / (1 - 1 / 8)
    assert pushed - calm == pytest.approx(expected, abs=0.02)


def test_a_loss_that_is_said_to_be_detectable_is_named(boat_learner):
    healthy = fly(80, 4, current=CURRENT)
    teach(boat_learner, healthy)
    least = boat_learner.health().detectable[0]

    later = fly(140, 4, current=CURRENT, change=lambda time: (1 - least * (time > 80), 1, 1))
    teach(boat_learner, later.rows(np.s_[800:]))

    assert least < 0.3
    assert boat_learner.health().thruster == 0


def test_waves_that_set_in_are_no_outside_force():
    learner = taught(piloted(200, lambda time: 0.1 * np.sin(1.6 * time) * (time > 160)))

    assert not learner.health().faults


def test_a_tether_that_goes_slack_and_taut_again_is_one_alarm(boat_learner):
    flight, held = fly(75, 7), standing(75, commands=1)
    taut = flight.time % 45 > 12
    taut[flight.time > 45] = flight.time[flight.time > 45] > 60
    flight.velocity[taut] = held.velocity[taut]
    causes, alarms = [], []

    for rows in np.split(np.arange(750), [440, 595]):
        alarms += alarm_times(boat_learner, flight.rows(rows))
        causes.append(boat_learner.health().cause)

    assert causes == ["external", None, "external"]
    assert len(alarms) == 1


def test_wild_errors_are_an_outside_force_once_their_suspect_has_fallen_away(boat_learner):
    posterior, restraint = boat_learner._engine.posterior, Restraint(np.empty((0, 3)))
    usual = np.full(3, 0.01)
    for surge in [1.0] * 7 + [0.0] * 2:
        restraint = restraint.after(posterior, np.array([surge, 0, 0]), usual, has_suspect=True)
    assert not restraint.age

    assert restraint.after(posterior, np.zeros(3), usual, has_suspect=False).age == 10
