"""A vehicle that was learnt in calm water goes to sea."""

import numpy as np
import pytest

from flights import Flight, teach
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.simulation.dive import dive


def alarms_after(learner, seconds, **plan):
    log = dive(seconds, rate=10, **plan)
    teach(learner, Flight(log.time, log.velocity, log.commands, log.attitude))
    return [alarm.cause for alarm in learner.health().faults]


def test_waves_that_push_to_and_fro_are_no_outside_force(rov_learner):
    assert alarms_after(rov_learner, 80, mission="piloting", waves=0.5, seed=2) == []


@pytest.mark.parametrize("sea", [{"waves": 1.5, "seed": 3}, {"waves": 0.5, "tether": 2, "seed": 2}])
def test_an_autopilot_that_answers_waves_is_no_other_vehicle(rov_learner, sea):
    assert "unknown" not in alarms_after(rov_learner, 110, mission="survey", **sea)
    assert rov_learner._engine.posterior.fit.stretches.clock[0] < 300  # The calm dive is kept.


def test_what_the_filter_puts_down_to_waves_is_no_outside_force(rov_learner):
    assert alarms_after(rov_learner, 40, mission="survey", waves=0.5, tether=2, seed=1) == []


def test_waves_that_turn_the_hull_are_no_outside_force(rov_learner):
    assert alarms_after(rov_learner, 80, mission="survey", waves=1, seed=2) == []


def test_crossed_wires_under_commands_that_swing_like_waves_are_another_vehicle():
    rng, learner = np.random.default_rng(0), DynamicsLearner(2, 2, axes=["u", "r"])
    velocity, levels = np.zeros(2), rng.uniform(-0.5, 1, (200, 2))
    for time in np.arange(3700) / 10:
        swing = 0.3 + 0.5 * np.sin(2 * np.pi * time / 5 + np.array([0, 1]))
        command = levels[int(time / 3)] if time < 200 else swing
        learner.learn_one(velocity + rng.normal(0, 0.005, 2), command, time=time)
        port, starboard = (30 * command * abs(command))[:: 1 if time < 300 else -1]
        for _ in range(5):
            drag = (np.array([8, 3]) + np.array([25, 6]) * abs(velocity)) * velocity
            velocity += 0.02 * ([port + starboard, 0.2 * (port - starboard)] - drag) / [35, 6]

    assert [alarm.cause for alarm in learner.health().faults] == ["unknown"]
