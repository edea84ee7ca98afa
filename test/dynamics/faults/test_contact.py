"""The bottom and the surface stop the heave of a sound vehicle, as its thrusters' failure would."""

import numpy as np
import pytest

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.simulation.autopilot import Autopilot
from uncertain_dynamics.simulation.rov import Rov

# The vertical thrusters are wired as two, and roll and pitch are not modelled, as on a small ROV.
WIRING, AXES = np.array([0, 1, 2, 3, 4, 5, 5, 4]), [0, 1, 2, 5]


def fly(learner, seconds, climb=None, change=lambda rov: None):
    """Pilot at random, or with `climb(time)` on the vertical stick. Return each second's cause."""
    rov, autopilot, rng, causes = Rov(), Autopilot(), np.random.default_rng(seconds), []
    sticks, dither = rng.uniform(-0.5, 0.5, (99, 4)), rng.normal(0, 0.08, (300, 6))
    for tick in range(20 * seconds):
        stick, time = sticks[tick // 160], tick / 20
        stick[2] = climb(time) if climb else stick[2]
        velocity = rov.velocity + rng.normal(0, 0.005, 6)
        wanted = autopilot.command(stick, velocity, rov.attitude, rov.position)
        command = np.clip(np.bincount(WIRING, wanted) / np.bincount(WIRING), -1, 1)
        command += dither[tick // 26]
        if tick % 2 == 0:
            learner.learn_one(velocity[AXES], command, time=time, attitude=rov.attitude)
        if tick % 20 == 0:
            causes.append(learner.health().cause)
        change(rov)
        rov.step(command[WIRING], 0.05)
    return causes


@pytest.fixture(scope="module")
def checkpoint():
    learner = DynamicsLearner(4, 6, axes=list("uvwr"), neutral=0)
    assert not any(fly(learner, 262))
    return learner.to_bytes()


@pytest.mark.parametrize(("side", "stiffness", "swell"), [(-1, 3000, 0), (1, 600, 0.1)])
def test_pushing_against_it_is_an_outside_force_and_is_not_learnt(
    checkpoint, side, stiffness, swell
):
    def boundary(rov):
        beyond = side * rov.position[2] - 3 + swell * np.sin(1.5 * rov.time)
        force = stiffness * (beyond + 0.12 * side * rov.velocity[2])
        rov.extra_buoyancy = -side * max(force, 0) * (beyond > 0)

    learner, thrust = DynamicsLearner.load(checkpoint), [0, 0, 0, 0, side / 2, side / 2]
    before = learner.predict(np.zeros(4), thrust).mean[2]

    causes = fly(learner, 125, lambda time: 0.3 * side * (1 if time < 85 else -1), boundary)

    assert set(causes) == {None, "external"}
    assert causes[30:85] == ["external"] * 55
    assert causes[-1] is None
    assert learner.predict(np.zeros(4), thrust).mean[2] == pytest.approx(before, rel=0.05)


def test_a_horizontal_thruster_that_weakens_at_the_surface_is_named(checkpoint):
    def surface(rov):
        beyond = rov.position[2] - 3
        rov.extra_buoyancy = -max(600 * beyond + 72 * rov.velocity[2], 0) * (beyond > 0)
        rov.thruster_gain[0] = 1 if rov.time < 50 else 0.4

    learner = DynamicsLearner.load(checkpoint)

    causes = fly(learner, 80, lambda _: 0.3, surface)

    assert causes[49] == "external"
    assert (causes[-1], learner.health().thruster) == ("thruster", 0)
    assert [alarm.cause for alarm in learner.health().faults] == ["external", "thruster"]


def test_a_vertical_thruster_that_dies_under_a_depth_hold_is_still_named(checkpoint):
    def failure(rov):
        rov.thruster_gain[[4, 7]] = rov.time < 50

    learner = DynamicsLearner.load(checkpoint)

    causes = fly(learner, 90, lambda _: 0.0, failure)

    assert set(causes) == {None, "thruster"}
    assert learner.health().thruster == 4


def test_thrusters_that_are_tried_in_turn_on_a_rolling_deck_are_not_blamed(rov_learner):
    rng, sizes, rates = np.random.default_rng(1), np.array([0.06, 0.03, 0.05]), [0.9, 1.2, 0.3]
    for time in np.arange(0, 220, 0.1):
        attitude, turning = (sizes * wave(np.multiply(rates, time)) for wave in (np.sin, np.cos))
        velocity = np.append(rng.normal(0, 0.01, 3), rates * turning + rng.normal(0, 0.003, 3))
        command = 0.4 * (np.arange(8) == (time - 100) // 5) * (time % 5 < 2)
        rov_learner.learn_one(velocity, command, time=time, attitude=attitude)

    assert [fault.cause for fault in rov_learner.health().faults] == ["external"]
