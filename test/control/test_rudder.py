"""A single screw with a rudder in its wash, learnt from a log that never goes astern."""

import numpy as np
import pytest

from uncertain_dynamics import Controller, DynamicsLearner
from uncertain_dynamics.dynamics.allocation import Plant, allocate
from uncertain_dynamics.dynamics.interface import Observation

DT = 0.1


class Boat:
    def __init__(self, speed=0.0):
        self.velocity, self.actuators = np.array([speed, 0.0]), np.zeros(2)
        self.rng = np.random.default_rng(0)

    def measured(self):
        return self.velocity + self.rng.normal(0, [0.03, 0.005])

    def step(self, command):
        self.actuators += DT / 0.5 * (command - self.actuators)
        (u, r), (throttle, rudder) = self.velocity, self.actuators
        thrust = throttle * abs(throttle) * (1.2 if throttle > 0 else 0.7)
        turning = (0.05 * u * abs(u) + 0.6 * max(thrust, 0)) * rudder
        drag = [0.03 * u + 0.075 * u * abs(u), (0.3 + 0.3 * abs(u)) * r]
        self.velocity = self.velocity + DT * (np.array([thrust, turning]) - drag)


@pytest.fixture(scope="module")
def learner():
    boat, rng, rows = Boat(), np.random.default_rng(1), []
    throttles, rudders = rng.uniform(0.3, 0.9, 20).repeat(100), rng.uniform(-1, 1, 50).repeat(40)
    for command in np.column_stack([throttles, rudders]):
        rows.append(boat.measured())
        boat.step(command)
    return DynamicsLearner(2, 2, axes=["u", "r"]).fit(
        rows, np.column_stack([throttles, rudders]), times=DT * np.arange(len(rows))
    )


def steered(learner, boat, wanted, seconds):
    controller, commands = Controller(learner, (-1, 1)), []
    for time in np.arange(0, seconds, DT):
        commands.append(controller.step(wanted, boat.measured(), time=time))
        boat.step(commands[-1].thrust)
    return commands


@pytest.mark.parametrize("turn", [0.05, -0.05])
def test_it_gets_under_way_and_turns(learner, turn):
    boat = Boat()

    commands = steered(learner, boat, [2, turn], 15)

    assert {(command.lost, command.reason) for command in commands} == {((), None)}
    assert boat.velocity == pytest.approx([2, turn], rel=0.2)


@pytest.mark.parametrize("turn", [0.05, -0.05])
def test_a_wish_to_go_ahead_gets_a_throttle_ahead(learner, turn):
    found = learner.thrust_for([0, 0], [0.3, turn], limits=(-1, 1))

    assert found.reached
    assert found.thrust[0] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("surge", [0.01, np.nan])
def test_it_does_not_go_astern_to_work_the_rudder(surge):
    def guessed(commands):
        throttle, rudder = commands.T
        return np.column_stack([throttle, (throttle - 0.3) * rudder])

    def learnt():
        return np.array([[0.4, -1], [1, 1]])

    ones = np.ones(2)
    plant = Plant(guessed, None, ["u", "r"], ("u", "r"), ones, -ones, 0 * ones, ones, learnt)

    assert allocate(plant, np.array([surge, 0.6])).thrust[0] > -1e-3


def test_axes_are_judged_by_the_error_that_predict_gives(learner):
    velocity, thrust = np.array([1.0, 0]), np.array([[0.8, 0.3]])
    plant = learner.plant(Observation(velocity, np.zeros(2)), (-np.ones(2), np.ones(2)))

    spread = np.sqrt(np.mean(plant.errors(thrust) ** 2, axis=0))

    assert spread == pytest.approx(learner.predict([velocity], thrust).epistemic_std)


def test_it_brakes_astern(learner):
    boat = Boat(speed=2.0)

    commands = steered(learner, boat, [0, 0], 10)

    assert commands[5].thrust[0] < -0.5
    assert boat.velocity == pytest.approx([0, 0], abs=0.1)
