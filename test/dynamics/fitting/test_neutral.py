from dataclasses import replace

import numpy as np
import pytest

from flights import fitted, fly, teach
from uncertain_dynamics import Controller, DynamicsLearner
from uncertain_dynamics.dynamics.fitting.neutral import found_neutral


@pytest.mark.parametrize(
    ("neutral", "span"), [(0, 1), (127.5, 127.5), (1500, 400), (50, 50), (2048, 2000)]
)
def test_the_motion_shows_the_neutral_of_commands_in_any_unit(boat_learner, neutral, span):
    fit = boat_learner.forecaster.posterior.fit
    stretches = replace(fit.stretches, inputs=neutral + span * fit.stretches.inputs)

    found = found_neutral(fit.model.layout, stretches, fit.instants)

    assert found.is_sure
    assert found.commands == pytest.approx([neutral] * 2, abs=0.11 * span)


def test_pulse_widths_with_a_straight_thrust_curve_keep_their_neutral(rov_learner):
    fit = rov_learner.forecaster.posterior.fit
    inputs = 1500 + 400 * fit.stretches.inputs * abs(fit.stretches.inputs)
    layout = replace(fit.model.layout, neutral=None)

    found = found_neutral(layout, replace(fit.stretches, inputs=inputs), fit.instants)

    assert found.commands.tolist() == [1500] * 8


def test_shaft_speeds_in_the_range_of_pulse_widths_are_not_taken_for_them():
    levels = iter(np.repeat(np.random.default_rng(0).uniform(0.37, 1, (40, 2)), 30, axis=0))
    flight = fly(100, pilot=lambda *_: next(levels))

    learner = fitted(flight._replace(thrust=2200 * flight.thrust))

    assert learner.forecaster.posterior.model.neutral.tolist() == [0, 0]


def test_forward_only_escs_stop_at_their_lowest_command():
    levels = iter(np.repeat(np.random.default_rng(0).uniform(-0.3, 1, (50, 2)).clip(0), 30, axis=0))
    flight = fly(150, pilot=lambda *_: next(levels))

    learner = fitted(flight._replace(thrust=1200 + 700 * flight.thrust))

    assert Controller(learner, (1000, 2000)).neutral == pytest.approx([1200, 1200])


def test_a_rudder_stays_centred_beside_a_forward_only_propeller():
    rng, learner = np.random.default_rng(0), DynamicsLearner(2, 2, axes=["u", "r"])
    u, r, throttle, rudder = rng.uniform([0.5, -0.3, 0, -1], [1.5, 0.3, 1, 1], (300, 4)).T
    pushed = np.c_[0.5 * throttle**2 - 0.2 * u * u, 0.3 * u * u * rudder - r]

    pulses = np.c_[1000 + 1000 * throttle, 1500 + 400 * rudder]
    learner.fit(np.c_[u, r], pulses, rng.normal(pushed, 0.01))

    assert Controller(learner, (1000, 2000)).neutral.tolist() == [1000, 1500]


def test_a_vertical_forward_only_thruster_is_not_taken_for_a_rudder():
    rng, learner = np.random.default_rng(0), DynamicsLearner(2, 2, axes=["u", "w"])
    velocity, throttles = rng.uniform([0, -0.3], [1.5, 0.3], (300, 2)), rng.uniform(0, 1, (300, 2))
    pushed = 0.5 * throttles**2 - 0.3 * velocity * abs(velocity) - [0, 0.15]

    learner.fit(velocity, 1000 + 1000 * throttles, rng.normal(pushed, 0.03))

    assert Controller(learner, (1000, 2000)).neutral.tolist() == [1000, 1000]


def test_a_thruster_that_only_pushes_ahead_is_centred_like_its_twin(boat_learner):
    fit = boat_learner.forecaster.posterior.fit
    inputs = fit.stretches.inputs * [1, 0.4] + [0, 0.5]

    found = found_neutral(fit.model.layout, replace(fit.stretches, inputs=inputs), fit.instants)

    assert (found.commands.tolist(), found.is_sure) == ([0, 0], True)


def test_a_stated_neutral_is_used_and_saved():
    flight = fly(12)
    learner = fitted(flight._replace(thrust=np.add([300, 0], flight.thrust)), neutral=[300, None])

    for each in (learner, DynamicsLearner.load(learner.to_bytes())):
        assert each.forecaster.posterior.model.neutral.tolist() == [300, 0]


def test_a_neutral_that_is_stated_later_holds_at_once_and_is_then_fitted():
    flight = fly(30)
    flight = flight._replace(thrust=1000 + 500 * flight.thrust)
    learner = fitted(flight.rows(np.s_[:150]), neutral=1100).restated({"neutral": [1000, 1000]})
    assert Controller(learner, (500, 1500)).neutral.tolist() == [1000, 1000]
    assert learner.restated({"neutral": [None, 900]}).layout.neutral == (1000, 900)

    teach(learner, flight.rows(np.s_[150:]))

    assert learner.posterior.model.neutral.tolist() == [1000, 1000]


@pytest.mark.parametrize("neutral", [[1, 2], "middle", np.nan])
def test_a_bad_neutral_is_named(neutral):
    with pytest.raises(ValueError, match="neutral"):
        DynamicsLearner(neutral=neutral)
