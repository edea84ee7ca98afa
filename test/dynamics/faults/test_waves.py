"""A vehicle that was learnt in calm water goes to sea."""

import pytest

from flights import Flight, teach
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
    assert alarms_after(rov_learner, 80, mission="survey", waves=1, seed=2) == []
