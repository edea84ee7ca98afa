import numpy as np
import pytest

from flights import fitted, fly
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.dynamics.allocation import Plant, allocate
from uncertain_dynamics.simulation.dive import dive
from uncertain_dynamics.simulation.rov import Fault, Rov

LEVEL = np.zeros(6)


def solved(accelerate, wanted, low, high, neutral=0, axes=None, errors=None, learnt=None):
    low, high = np.array(low, float), np.array(high, float)
    names, scale = list(axes or "abc"), np.ones(len(wanted))
    rest, axes = np.clip(neutral, low, high), axes and tuple(axes)
    return allocate(
        Plant(accelerate, errors, names, axes, scale, low, rest, high, learnt), np.array(wanted)
    )


def solved_linear(matrix, wanted, **plant):
    ones = np.ones(len(matrix[0]))
    return solved(lambda commands: commands @ np.transpose(matrix), wanted, -ones, ones, **plant)


def propeller(command):
    return np.sign(command) * np.maximum(abs(command) - 0.3, 0) ** 2


def test_the_true_vehicle_gives_the_wanted_acceleration(rov_learner):
    sizes, errors = [[0.5, 0.3, 0.2, 0.05, 0.05, 0.3], [0.4, 0.4, 0.4, 0.5, 0.5, 1.0]], []
    for velocity, wanted in np.random.default_rng(0).uniform(-1, 1, (30, 2, 6)) * sizes:
        thrust = rov_learner.thrust_for(velocity, wanted, (-1, 1)).thrust
        missed = Rov().acceleration(velocity, thrust) - wanted
        errors.append(np.linalg.norm(missed) / np.linalg.norm(wanted))

    assert np.median(errors) < 0.2


def test_a_pitch_that_only_opposed_thrusters_could_give_gets_no_thrust():
    def accelerate(commands):
        return commands @ np.array([[1, 1, 0], [0.5, 0.52, 0], [0, 0, 9]]).T + [0, 0.1, 0]

    found = solved(accelerate, [0, 0, 0], [-1] * 3, [1] * 3, axes="uqr")

    assert (found.lost, found.reached) == (("q",), False)
    assert found.thrust == pytest.approx(0, abs=1e-6)


def test_depth_comes_before_roll_when_one_thruster_must_serve_both():
    assert solved_linear([[2.0], [10.0]], [0.5, 0], axes="wp").lost == ("p",)


def test_an_axis_that_the_data_has_not_determined_gets_no_thrust():
    def errors(commands):
        return np.array([commands * [0.02, 0.8], commands * [-0.02, -0.8]])

    found = solved_linear(np.eye(2), [0.5, 0.5], axes="uv", errors=errors)

    assert found.lost == ("v",)
    assert found.thrust == pytest.approx([0.5, 0], abs=1e-4)


def test_a_fin_whose_drag_is_a_guess_does_not_cost_the_propeller_its_axis():
    def errors(commands):
        return np.array([commands[:, ::-1] * [0.9, 0], commands[:, ::-1] * [-0.9, 0]])

    found = solved_linear([[1, 0.5], [0, 1]], [0.5, 0], axes="ur", errors=errors)

    assert (found.lost, found.reached) == ((), True)
    beyond = solved_linear([[0.2, 1], [0, 1]], [0.5, np.nan], axes="ur", errors=errors)
    assert beyond.thrust == pytest.approx([1, 0], abs=1e-3)


def test_an_undetermined_axis_is_not_driven_against_the_wish_for_anothers_sake():
    def errors(commands):
        return np.array([commands * [0.8, 0], commands * [-0.8, 0]])

    found = solved_linear([[1, 0], [-0.5, 0.6]], [0.3, 0.5], axes="ur", errors=errors)

    assert found.lost == ("u",)
    assert found.acceleration == pytest.approx([0, 0.5], abs=1e-3)


def test_thrusters_that_were_learnt_gently_ahead_give_their_all_and_brake():
    def learnt():
        return np.array([[0.1, 0.1], [0.3, 0.3]])

    for surge, each in ((2, 1), (-1, -0.5)):
        found = solved_linear([[1, 1], [1, -1]], [surge, 0], axes="ur", learnt=learnt)
        assert found.thrust == pytest.approx([each, each], abs=0.01)


def test_nan_leaves_an_axis_free():
    found = solved_linear([[1, 1], [1, 0]], [1.0, np.nan])

    assert (found.lost, found.reached) == ((), True)
    assert found.thrust == pytest.approx([0.5, 0.5], abs=1e-3)


def test_a_boat_gives_up_sway_and_keeps_the_rest(boat_learner):
    found = boat_learner.thrust_for([0.3, 0, 0], [0.1, 0.2, 0.1], limits=(-1, 1))
    free = boat_learner.thrust_for([0.3, 0, 0], [0.1, np.nan, 0.1], limits=(-1, 1))

    assert (found.lost, found.reached, free.reached) == (("v",), False, True)
    assert found.thrust == pytest.approx(free.thrust)


@pytest.mark.parametrize("unit", [1, 57.3])
def test_a_wild_wish_on_one_axis_does_not_crowd_out_another_in_any_unit(unit):
    found = solved_linear([[1, 1], [-unit, unit]], [1000, unit])

    assert 0.3 < found.acceleration[1] / unit < 0.6


def test_a_reversed_thruster_is_used_in_reverse(boat_learner):
    boat_learner._engine.monitor.take_condition([0], [-1.0])

    found = boat_learner.thrust_for([0, 0, 0], [0.2, np.nan, 0], limits=(-1, 1))

    assert found.reached
    assert found.thrust == pytest.approx([-0.5, 0.5], abs=0.06)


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
    learner._engine.monitor.take_condition([0], [0.0])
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
        ({"acceleration": [np.inf, 0, 0]}, "acceleration has a non-finite"),
        ({"velocity": [np.nan] * 3}, "velocity"),
        ({}, "not ready"),
    ],
)
def test_a_bad_request_is_refused_by_name(change, cause):
    good = {"velocity": [0] * 3, "acceleration": [0] * 3, "limits": (-1, 1)}
    with pytest.raises(ValueError, match=cause):
        DynamicsLearner().thrust_for(**good | change)
