"""A finned vehicle that is always under way, with a propeller in the range of pulse widths."""

import numpy as np
import pytest

from flights import alarm_times, fly_torpedo, teach
from uncertain_dynamics import DynamicsLearner


@pytest.fixture(scope="module")
def learnt():
    learner = DynamicsLearner(5, 3, axes=list("uvwqr"))
    teach(learner, fly_torpedo(300))
    return learner


def test_its_shaft_speeds_are_not_taken_for_pulse_widths(learnt):
    propeller = learnt.coefficients().thrusters[0]

    assert learnt.forecaster.posterior.model.neutral.tolist() == [0, 0, 0]
    assert propeller.ahead["u"].value == pytest.approx(3e-7 * propeller.commands[1] ** 2, rel=0.2)


def test_a_wrong_neutral_cannot_hide_behind_a_drag_that_drives():
    learner = DynamicsLearner(5, 3, axes=list("uvwqr"))
    teach(learner, fly_torpedo(300, seed=1))

    assert learner.posterior.model.neutral.tolist() == [0, 0, 0]


def test_its_fins_are_soon_known_to_weaken_at_low_speed():
    learner = DynamicsLearner(5, 3, axes=list("uvwqr"), neutral=0)
    teach(learner, fly_torpedo(120))

    over, back = (learner.predict([0.8, 0, 0, 0, 0], [1100, at, at]).mean for at in (0.2, -0.2))

    assert (over - back)[3:] == pytest.approx(0.7 * 0.8**2 * 0.4, rel=0.4)


def test_the_drag_under_way_has_the_lift_of_the_fins(learnt):
    surge, *_, pitch, yaw = learnt.coefficients().damping

    assert surge.under_way == surge.rate
    for axis in (pitch, yaw):
        assert axis.under_way.value == pytest.approx(1.7 * surge.speed, rel=0.25)
        assert axis.rate.value < 0.6 * axis.under_way.value


def test_a_propeller_that_loses_half_is_named(learnt):
    learner = DynamicsLearner.load(learnt.to_bytes())

    (alarm,) = alarm_times(learner, fly_torpedo(110, 1, lambda time: 1 if time < 70 else 0.5))

    assert 70 < alarm < 90
    assert (learner.health().cause, learner.health().thruster) == ("thruster", 0)
    assert learner.health().effectiveness[0] == pytest.approx(0.5, abs=0.1)


def test_a_rudder_is_rated_by_its_lift_and_still_steers_with_a_third_of_it(learnt):
    learner = DynamicsLearner.load(learnt.to_bytes())

    teach(learner, fly_torpedo(110, 1, lift_left=lambda time: 1 if time < 70 else 1 / 3))

    assert (learner.health().cause, learner.health().thruster) == ("thruster", 1)
    assert learner.health().effectiveness[1] == pytest.approx(1 / 3, abs=0.06)
    turn = [np.nan, np.nan, np.nan, np.nan, 0.03]
    assert learner.thrust_for([1.3, 0, 0, 0, 0], turn, ([800, -1, -1], [1500, 1, 1])).reached
