from unittest.mock import patch

import numpy as np
import pytest

from benchmarks.control import DT, ThreeThrusters, TwinThrusters
from uncertain_dynamics import Controller, DynamicsLearner
from uncertain_dynamics.simulation.rov import Rov

AHEAD = [0.4, np.nan, 0.1]


@pytest.fixture(scope="module")
def checkpoint():
    return TwinThrusters().learnt().to_bytes()


class Trip:
    """A controller at the helm of a simulated vehicle."""

    def __init__(self, craft, learner):
        self.craft, self.learner, self.time = craft, learner, 1000.0
        self.controller = Controller(learner, (-craft.limit, craft.limit))

    def fly(self, wanted, seconds, learn=False, read=lambda velocity: velocity, age=0.0):
        """Return the true velocities. `command` is then the last one."""
        velocities = []
        for _ in range(round(seconds / DT)):
            self.time += DT
            velocity = read(self.craft.measured())
            row = {"time": self.time, "attitude": self.craft.attitude}
            wish = wanted(self.time) if callable(wanted) else wanted
            self.command = self.controller.step(wish, velocity, age=age, **row)
            assert abs(self.command.thrust).max() <= self.craft.limit
            if learn:
                self.learner.learn_one(velocity, self.command.thrust, **row)
            self.craft.step(self.command.thrust)
            velocities.append(self.craft.vehicle.velocity)
        return np.array(velocities)


@pytest.fixture
def trip(checkpoint):
    return Trip(TwinThrusters(1), DynamicsLearner.load(checkpoint))


def weaving(time):
    return [0.5 + 0.2 * np.sin(time / 3), np.nan, 0.25 * np.sin(time / 2)]


def test_it_reaches_a_new_velocity_soon_and_without_overshoot(trip):
    trip.fly([0, np.nan, 0], 2)
    path = trip.fly(AHEAD, 8)

    assert path[30:, [0, 2]] == pytest.approx(np.tile([0.4, 0.1], (50, 1)), abs=0.015)
    assert (trip.command.lost, trip.command.reason) == ((), None)
    assert path[:, 0].max() < 0.42


def test_it_follows_a_changing_velocity_without_lagging(trip):
    trip.fly(weaving, 5)
    times = trip.time + DT * np.arange(2, 202)

    errors = trip.fly(weaving, 20) - [weaving(time) for time in times]

    assert np.sqrt(np.nanmean(errors**2)) < 0.015


@pytest.mark.parametrize("gain", [0.5, 2.0])
def test_it_settles_with_half_or_twice_the_thrust_that_it_expects(trip, gain):
    trip.craft.vehicle.thruster_gain[:] = gain

    assert abs(trip.fly(AHEAD, 20)[-50:] - AHEAD)[:, [0, 2]].max() < 0.02


def test_it_settles_on_a_sensor_that_reports_once_a_second(trip):
    readings = []

    def slow(velocity):
        readings.append(velocity)
        return readings[max(len(readings) // 10 * 10 - 6, 0)]

    assert abs(trip.fly(AHEAD, 60, read=slow)[-100:] - AHEAD)[:, [0, 2]].max() < 0.02


def test_it_starts_on_a_slow_sensor_with_little_overshoot_and_none_after_a_break(trip):
    readings = []

    def slow(velocity):
        readings.append(velocity)
        return readings[max((len(readings) - 1) // 10 * 10 - 3, 0)]

    assert trip.fly(AHEAD, 15, read=slow)[:, 0].max() < 0.55
    trip.fly([0, np.nan, 0], 15, read=slow)
    trip.controller.reset()
    assert trip.fly(AHEAD, 15, read=slow)[:, 0].max() < 0.46


@pytest.mark.parametrize("speed", [0.0, 0.4, 0.7])
def test_a_frozen_dvl_is_bridged_by_the_model_and_after_three_seconds_gives_neutral(trip, speed):
    trip.fly(AHEAD, 10)
    last, wanted = trip.craft.measured(), [speed, np.nan, 0.1]

    def frozen(velocity):
        return np.append(last[:2], velocity[2])

    path = trip.fly(wanted, 3, read=frozen)
    assert (trip.command.reason, path[-1, 0]) == (None, pytest.approx(speed, abs=0.05))
    trip.fly(wanted, 0.3, read=frozen)
    assert trip.command.reason == "the input is stale: u has stopped changing"


@pytest.mark.parametrize("age", [0.6, 1.0])
def test_it_settles_on_late_readings_if_it_is_told_their_age(trip, age):
    readings = [np.zeros(3)] * round(age / DT)

    def late(velocity):
        readings.append(velocity)
        return readings.pop(0)

    assert abs(trip.fly(AHEAD, 60, read=late, age=age)[-100:] - AHEAD)[:, [0, 2]].max() < 0.02


def test_a_dvl_that_drops_to_zeros_gives_neutral_at_once(trip):
    trip.fly(AHEAD, 6)

    path = trip.fly(AHEAD, 2, read=lambda velocity: velocity * [0, 0, 1])

    assert "u has stopped changing" in trip.command.reason
    assert path[:, 0].max() < 0.42


@pytest.mark.parametrize(("error", "seconds"), [(0.7, 0.1), (3.0, 0.1), (-1.5, 0.5)])
def test_a_dvls_outliers_do_not_move_the_thrusters(trip, error, seconds):
    trip.fly(AHEAD, 10)
    cruising = trip.command.thrust

    for wrong in [error] * round(seconds / DT) + [0] * 10:
        trip.fly(AHEAD, DT, read=lambda velocity, u=wrong: velocity + np.array([u, 0, 0]))
        assert abs(trip.command.thrust - cruising).max() < 0.2 * trip.craft.limit


def test_a_hard_pull_is_no_outlier_in_a_quick_loop(trip):
    vehicle, speeds = trip.craft.vehicle, []
    for time in np.arange(0, 12, 0.02):
        command = trip.controller.step(AHEAD, trip.craft.measured(), time=time)
        with patch("benchmarks.control.DT", 0.02):
            trip.craft.step(command.thrust)
        vehicle.velocity = vehicle.velocity - [0.8 * 0.02 * (time > 7), 0, 0]
        speeds += [vehicle.velocity[0]] * bool(time > 7)

    assert min(speeds) > -0.05


def test_a_jump_that_lasts_is_believed(trip):
    trip.fly(AHEAD, 10)

    path = trip.fly(AHEAD, 12, read=lambda velocity: velocity + np.array([0.6, 0, 0]))

    assert path[-1, 0] == pytest.approx(-0.2, abs=0.03)


def test_a_gyro_within_its_dead_band_is_not_frozen(trip):
    def banded(velocity):
        return velocity * [1, 1, abs(velocity[2]) > 0.02]

    trip.fly(AHEAD, 5, read=banded)
    for _ in range(200):
        trip.fly([0.4, np.nan, 0], DT, read=banded)
        assert trip.command.reason is None


def test_a_coarse_sensor_may_read_zero(trip):
    for wanted in (AHEAD, [0, np.nan, 0], AHEAD):
        path = trip.fly(wanted, 10, read=lambda velocity: velocity.round(1))

    assert path[-1, 0] == pytest.approx(0.4, abs=0.07)


def test_a_held_vehicle_has_lost_its_axis_and_does_not_lurch_when_it_is_free(trip):
    rng, reasons = np.random.default_rng(0), set()
    for _ in range(40):
        trip.fly(AHEAD, 1, learn=True, read=lambda _: rng.normal(0, 0.003, 3))
        reasons.add(trip.command.reason)

    assert trip.learner.health().cause == "external"
    assert "u" in trip.command.lost
    assert reasons == {None}  # A load that it can only just carry looks the same.
    next_dive = Trip(TwinThrusters(1), DynamicsLearner.load(trip.learner.to_bytes()))
    assert abs(next_dive.fly([0, np.nan, 0], 3)).max() < 0.02


def test_it_keeps_station_against_an_outside_force_that_it_can_match(trip):
    heading, reasons = 0.0, set()
    for step in range(300):
        heading += DT * trip.fly([0, np.nan, -0.4 * heading], DT, learn=True)[0, 2]
        trip.craft.vehicle.velocity[2] -= DT * (0.25 + 0.075 * np.sin(step * DT))
        reasons.add(trip.command.reason)

    assert trip.learner.health().cause == "external"
    assert reasons == {None}
    assert abs(heading) < 0.1


def test_limits_in_other_units_than_the_model_are_refused(trip):
    with pytest.raises(ValueError, match="1100 to 1900, are far from all that the model knows"):
        Controller(trip.learner, (1100, 1900))
    with pytest.raises(ValueError, match="in its units"):
        trip.learner.thrust_for([0, 0, 0], [0.1, np.nan, 0], (1100, 1900))

    with pytest.raises(ValueError, match="in its units"):
        Controller(trip.learner, (-trip.craft.limit / 400, trip.craft.limit / 400))

    slewing = np.array([-0.01, 0.01]) * trip.craft.limit
    assert not trip.learner.thrust_for([0, 0, 0], [0.1, np.nan, 0], slewing).reached

    idling = 0.2 * trip.craft.limit
    assert Controller(trip.learner, (idling, 1e6)).neutral == pytest.approx([idling] * 2)


def test_a_boat_names_the_sway_that_it_cannot_hold(trip):
    path = trip.fly([0.4, 0.3, 0], 6)

    assert (trip.command.lost, trip.command.reason) == (("v",), None)
    assert path[-1] == pytest.approx([0.4, 0, 0], abs=0.02)


def test_it_names_a_speed_beyond_the_limits_and_does_not_wind_up(trip):
    trip.fly([5, np.nan, 0], 30)
    assert trip.command.lost == ("u",)

    path = trip.fly([0.4, np.nan, 0], 6)

    assert trip.command.lost == ()
    assert path[30:, 0] == pytest.approx(0.4, abs=0.03)


def test_a_new_model_causes_no_jump(checkpoint):
    same, changed = (Trip(TwinThrusters(1), DynamicsLearner.load(checkpoint)) for _ in range(2))
    other = DynamicsLearner.load(checkpoint)
    other._engine.monitor.take_condition([0], [0.6])
    for each in (same, changed):
        each.fly(AHEAD, 8)

    changed.controller.learner = other

    for _ in range(5):
        same.fly(AHEAD, DT), changed.fly(AHEAD, DT)
        assert changed.command.thrust == pytest.approx(same.command.thrust, abs=0.03)


def test_a_rise_in_inertia_never_raises_the_gains(trip):
    def first_command():
        return Controller(trip.learner, (-1, 1)).step([0.05, np.nan, 0], [0] * 3, time=0).thrust

    before = first_command()
    trip.learner._engine.monitor.take_condition([2, 3, 4], [0.4] * 3)

    assert first_command() == pytest.approx(before)


def test_learning_goes_on_without_alarms_and_a_reversed_thruster_is_then_used(trip):
    trip.fly(weaving, 100, learn=True)
    assert trip.learner.health().faults == ()
    assert trip.learner.health().effectiveness == pytest.approx(1, abs=0.1)

    trip.craft.vehicle.thruster_gain[0] = -1
    trip.fly(weaving, 40, learn=True)

    assert trip.learner.health().thruster == 0
    assert trip.fly(AHEAD, 8, learn=True)[-1, [0, 2]] == pytest.approx([0.4, 0.1], abs=0.02)


def test_with_a_dead_thruster_it_gives_up_sway_and_keeps_surge_and_yaw():
    trip, wanted = Trip(ThreeThrusters(1), ThreeThrusters().learnt()), [0.08, 0.03, 0.08]
    assert trip.fly(wanted, 20)[-20:].mean(axis=0) == pytest.approx(wanted, abs=0.005)
    trip.craft.vehicle.thruster_gain[0] = 0
    trip.learner._engine.monitor.take_condition([0], [0.0])

    path = trip.fly(wanted, 20)

    assert (trip.command.lost, trip.command.thrust[0]) == (("v",), 0)
    assert path[-20:, [0, 2]].mean(axis=0) == pytest.approx([0.08, 0.08], abs=0.005)


def test_it_holds_six_axes_in_a_current(rov_learner):
    rov, controller = Rov(current=np.array([0.2, 0.1, 0])), Controller(rov_learner, (-1, 1))
    wanted = [0.3, -0.1, 0.1, 0, 0, 0.2]
    for time in np.arange(0, 8, 0.05):
        command = controller.step(wanted, rov.velocity, time=time, attitude=rov.attitude)
        rov.step(command.thrust, 0.05)

    assert command.lost == ()
    assert rov.velocity == pytest.approx(wanted, abs=0.02)


def test_a_stuck_sensor_stops_it_until_the_reading_moves(trip):
    trip.fly(AHEAD, 2)

    trip.fly(AHEAD, 4, read=lambda velocity: velocity * [0, 0, 1])
    for _ in range(20):
        trip.fly(AHEAD, 1, read=lambda velocity: velocity * [0, 0, 1])
        assert trip.command.reason == "the input is stale: u has stopped changing"
        assert not trip.command.thrust.any()

    assert trip.fly(AHEAD, 8)[:, 0].max() == pytest.approx(0.4, abs=0.03)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"velocity": [np.nan, 0, 0]}, "velocity has a non-finite"),
        ({"attitude": [0, 0, np.inf]}, "attitude has a non-finite"),
        ({"wanted": [np.inf, 0, 0]}, "wanted has a non-finite"),
        ({"wanted": [np.nan] * 3}, "no velocity is wanted"),
        ({"time": np.nan}, "time is nan"),
        ({"age": np.nan}, "age has a non-finite"),
        ({"time": 10.0}, "stale"),
        ({"time": 12.0}, "stale"),
        ({"time": 3.0}, "stale"),
    ],
)
def test_bad_input_gives_neutral_and_the_next_good_one_steers(trip, change, cause):
    good = {"wanted": AHEAD, "velocity": [0, 0, 0], "time": 10.0}
    trip.controller.step(**good)
    bad = good | {"time": 10.1} | change

    command = trip.controller.step(**bad)

    assert cause in command.reason
    assert not command.thrust.any()
    later = np.nan_to_num(bad["time"]) + 0.1
    assert trip.controller.step(**good | {"time": later}).thrust.min() > 0


def test_wild_but_finite_input_stays_within_the_limits(trip):
    rng, controller, time = np.random.default_rng(0), Controller(trip.learner, (-0.3, [0.5, 1])), 0
    for wanted, velocity in rng.normal(size=(200, 2, 3)) * 10.0 ** rng.integers(
        -9, 11, (200, 2, 3)
    ):
        time += 10 ** rng.uniform(-9, 0)
        thrust = controller.step(wanted, velocity, time=time).thrust
        assert ((thrust >= -0.3) & (thrust <= [0.5, 1])).all()


def test_without_a_model_it_commands_neutral_in_the_vehicles_unit():
    controller = Controller(DynamicsLearner(3, 2, axes=list("uvr")), (1100, 1900))

    command = controller.step(AHEAD, [0, 0, 0], time=0)

    assert (command.reason, command.lost) == ("there is no model yet", ("u", "r"))
    assert command.thrust.tolist() == [1500, 1500]


def test_a_model_of_commands_that_did_nothing_is_too_poor():
    times, velocities, _, _ = map(np.array, zip(*TwinThrusters().rows(120), strict=True))
    unrelated = np.random.default_rng(0).uniform(-1, 1, (60, 2)).repeat(20, axis=0)
    learner = DynamicsLearner(3, 2, axes=list("uvr")).fit(velocities, unrelated, times=times)

    command = Controller(learner, (-1, 1)).step(AHEAD, [0, 0, 0], time=0)

    assert "too poor" in command.reason
    assert not command.thrust.any()


def test_a_model_without_time_is_not_flown(simulated_rows):
    learner = DynamicsLearner().fit(*np.hsplit(simulated_rows[:200], 3))

    assert "timed rows" in Controller(learner, (-12, 12)).step(AHEAD, [0] * 3, time=0).reason


def test_a_mistake_in_the_call_is_refused_by_name(trip):
    with pytest.raises(ValueError, match="wanted has shape"):
        trip.controller.step([0, 0], [0, 0, 0], time=0)
    with pytest.raises(ValueError, match="other axes"):
        trip.controller.learner = DynamicsLearner(3, 3)
    with pytest.raises(ValueError, match="above its high"):
        Controller(trip.learner, (1, -1))
