import numpy as np
import pytest

from benchmarks.control import inverse_errors
from flights import fitted, fly
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.control.allocation import allocate
from uncertain_dynamics.simulation.dive import dive
from uncertain_dynamics.simulation.rov import Fault, Rov

LEVEL = np.zeros(6)


def solved(accelerate, wanted, low, high, neutral=0):
    limits = np.array(low, float), np.array(high, float)
    return allocate(accelerate, np.array(wanted), limits, np.zeros(len(low), bool), neutral)


def propeller(command):
    return np.sign(command) * np.maximum(abs(command) - 0.3, 0) ** 2


def test_the_true_vehicle_gives_the_wanted_acceleration(rov_learner):
    assert np.median(inverse_errors(rov_learner, Rov().acceleration, count=30)) < 0.2


def test_the_answer_is_what_predict_expects_in_the_current(rov_learner):
    wanted, attitude = [0.2, -0.1, 0.1, 0, 0, 0.3], [0.1, 0, 2.0]
    found = rov_learner.thrust_for(LEVEL, wanted, limits=(-1, 1), attitude=attitude)

    assert found.reached is True
    assert found.acceleration == pytest.approx(wanted, abs=1e-4)
    expected = rov_learner.predict(LEVEL, found.thrust, attitude=attitude).mean
    assert found.acceleration == pytest.approx(expected)


def test_a_wish_beyond_the_limits_is_not_reached(rov_learner):
    high = [0.5] * 4 + [0.4] * 4
    found = rov_learner.thrust_for(LEVEL, [5, 0, 0, 0, 0, 0], limits=(-0.5, high))

    assert found.reached is False
    assert np.all((found.thrust >= -0.5) & (found.thrust <= high))
    assert found.thrust[:4] == pytest.approx(0.5, abs=0.1)


def test_a_thruster_that_has_failed_is_left_at_rest(rov_learner):
    log = dive(60, mission="piloting", seed=1, dither=0.2, faults=[Fault(10, thruster=0, gain=0)])
    for time, velocity, command, attitude in zip(
        log.time + 300, log.velocity, log.commands, log.attitude, strict=True
    ):
        rov_learner.learn_one(velocity, command, time=time, attitude=attitude)
    wanted, rov = np.array([0.4, 0, 0, 0, 0, 0]), Rov(thruster_gain=np.array([0.0] + [1.0] * 7))

    found = rov_learner.thrust_for(LEVEL, wanted, limits=(-1, 1))

    assert found.reached
    assert found.thrust[0] == 0
    assert rov.acceleration(LEVEL, found.thrust)[:3] == pytest.approx(wanted[:3], abs=0.08)


@pytest.mark.parametrize(("neutral", "span"), [(0, 1), (1500, 400)])
@pytest.mark.parametrize("wanted", [0.0, 0.004, -0.5])
def test_equal_thrusters_leave_their_dead_band_and_share_equally(neutral, span, wanted):
    def accelerate(commands):
        return propeller((commands - neutral) / span).sum(axis=1, keepdims=True)

    found = solved(accelerate, [wanted], [neutral - span] * 2, [neutral + span] * 2, neutral)

    assert found.reached
    each = np.sign(wanted) * (0.3 + np.sqrt(abs(wanted) / 2))
    assert (found.thrust - neutral) / span == pytest.approx([each, each], abs=2e-3)


def test_a_vehicle_in_pwm_rests_at_1500():
    flight = fly(60)
    learner = fitted(flight._replace(thrust=1500 + 400 * flight.thrust))

    found = learner.thrust_for([0, 0, 0], [0.2, 0, 0], limits=(1100, 1900))

    assert found.thrust == pytest.approx([1700, 1700], abs=15)
    learner._engine.monitor.take_condition(0, 0.0)
    assert learner.thrust_for([0, 0, 0], [0.1, 0, 0.1], limits=(1100, 1900)).thrust[0] == 1500


def test_among_equals_it_is_the_least_norm_solution():
    matrix = np.array([[1.0, 2.0, 0.0, 0.0], [0.0, 30.0, -10.0, 0.0]])

    found = solved(lambda commands: commands @ matrix.T, [0.5, 3.0], [-1] * 4, [1] * 4)

    assert found.thrust == pytest.approx(np.linalg.pinv(matrix) @ [0.5, 3.0], abs=1e-3)


def test_a_rudder_that_needs_the_propellers_wash_is_found():
    def accelerate(commands):
        thrust = propeller(commands[:, 0])
        return np.column_stack([0.01 * thrust, thrust * commands[:, 1]])

    found = solved(accelerate, [0.002, 0.1], [0, -1], [1, 1])

    assert found.reached
    assert found.thrust[1] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("preset", ["adaptive", "offline"])
def test_a_model_without_time_is_inverted_in_its_context(preset):
    velocity, thrust, volts = np.random.default_rng(0).uniform(-1, 1, (3, 400, 1))
    learner = DynamicsLearner(1, 1, 1, preset=preset, max_epochs=60)
    learner.fit(velocity, thrust, (2 + volts) * thrust - velocity, context=volts)

    for limits in ((-1, 1), (-1000, 1000)):
        found = learner.thrust_for([0.2], [0.8], limits, context=[0.5])
        assert found.reached
        assert found.thrust == pytest.approx([0.4], abs=0.05)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"limits": (1, -1)}, "above its high"),
        ({"limits": 1}, "low, high"),
        ({"limits": (-1, [1, 1])}, "limits has shape"),
        ({"limits": (-np.inf, np.inf)}, "limits has a non-finite"),
        ({"acceleration": [0, 0]}, "acceleration"),
        ({"velocity": [np.nan] * 3}, "velocity"),
        ({}, "not ready"),
    ],
)
def test_a_bad_request_is_refused_by_name(change, cause):
    good = {"velocity": [0] * 3, "acceleration": [0] * 3, "limits": (-1, 1)}
    with pytest.raises(ValueError, match=cause):
        DynamicsLearner().thrust_for(**good | change)
