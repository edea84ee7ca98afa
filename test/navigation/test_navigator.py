import numpy as np
import pytest

from flights import fly
from uncertain_dynamics import DynamicsLearner, Navigator
from uncertain_dynamics.navigation.drift import measure_drift
from uncertain_dynamics.signals.types import Motion
from uncertain_dynamics.simulation.dive import dive
from uncertain_dynamics.simulation.rov import Fault

CURRENT = (-0.1, 0.22, 0.0)  # not the one that the model was learnt in


@pytest.fixture(scope="module")
def log():
    return dive(110, mission="piloting", seed=3, rate=10, current=CURRENT, dither=0.2)


@pytest.fixture(scope="module")
def line():
    """One axis without time: ν' = thrust - ν."""
    velocity, thrust = np.random.default_rng(0).uniform(-1, 1, (2, 300, 1))
    noise = np.random.default_rng(1).normal(0, 0.01, (300, 1))
    return DynamicsLearner(1, 1, axes=["u"]).fit(velocity, thrust, thrust - velocity + noise)


def cruise(navigator, readings, thrust=0.5, start=0.0):
    """Step at 10 Hz through one-axis readings."""
    return [
        navigator.step([value], [thrust], time=start + index / 10)
        for index, value in enumerate(readings)
    ]


def noisy(value, count, seed=0, noise=0.01):
    return np.random.default_rng(seed).normal(value, noise, count).tolist()


def test_it_finds_the_current_and_the_noise_and_coasts_without_teaching(rov_learner, log):
    navigator, before = Navigator(rov_learner), rov_learner.to_bytes()
    readings = log.velocity[:700].copy()
    readings[500:, :3] = np.nan

    states = [
        navigator.step(reading, log.commands[row], time=log.time[row], attitude=log.attitude[row])
        for row, reading in enumerate(readings)
    ]

    locked, last = states[499], states[-1]
    assert locked.current == pytest.approx(CURRENT, abs=0.03)
    dvl_noise = np.std((log.velocity - log.true_velocity)[log.pinged, :3])
    assert locked.sensor_std[:3] == pytest.approx([dvl_noise] * 3, rel=0.5)
    assert last.coasted[:3] == pytest.approx([20] * 3, abs=0.3)
    assert last.coasted[3:].max() == 0
    assert np.all(last.covariance.diagonal()[:2] > 2 * locked.covariance.diagonal()[:2])
    travelled = log.position[699] - log.position[0]
    assert np.linalg.norm(last.position - travelled) < 0.6 < np.linalg.norm(travelled) / 3
    assert not any(state.rejected.any() for state in states)
    assert rov_learner.to_bytes() == before


def test_it_drifts_far_less_than_holding_and_its_band_is_honest(rov_learner, log):
    motion = Motion(log.time, log.velocity, log.commands, log.commands[:, :0], log.attitude)

    drift = measure_drift(rov_learner, motion, (10, 30, 600), 3, truth=log.true_velocity)

    assert drift.lengths.tolist() == [10, 30]
    assert np.median(drift.navigator[:, 1]) < min(0.7, np.median(drift.holding[:, 1]) / 4)
    assert 0.75 < drift.coverage[:, 1].mean() < 0.995


def test_a_tethers_drag_on_the_first_leg_is_within_the_band_of_the_way_back(rov_learner):
    log, navigator = dive(110, seed=31, rate=10, tether=2), Navigator(rov_learner)
    readings = np.where((log.time[:, None] > 50) & (np.arange(6) < 3), np.nan, log.velocity)

    for row, time in enumerate(log.time):
        last = navigator.step(
            readings[row], log.commands[row], time=time, attitude=log.attitude[row]
        )

    error = (last.position - log.position[-1] + log.position[0])[:2]
    assert error @ np.linalg.solve(last.position_covariance[:2, :2], error) < 3**2


@pytest.mark.parametrize("after_a_gap", [False, True])
def test_thrusters_that_spin_up_in_the_first_rows_are_no_current(boat_learner, after_a_gap):
    flight, navigator = (
        fly(2, current=(0.2, -0.1), pilot=lambda *_: (1, 0.6)),
        Navigator(boat_learner),
    )
    if after_a_gap:
        navigator.step(flight.velocity[0], [0, 0], time=-100, attitude=flight.attitude[0])

    for time, velocity, thrust, attitude in zip(*flight, strict=True):
        state = navigator.step(velocity, thrust, time=time, attitude=attitude)

    assert state.current == pytest.approx([0.2, -0.1, 0], abs=0.03)


def coasted(learner, log, depths):
    """Return the error of the position after 10 s of readings and 30 s without the DVL."""
    navigator, readings = Navigator(learner), log.velocity[:400].copy()
    readings[100:, :3] = np.nan
    for row, (reading, depth) in enumerate(zip(readings, depths, strict=False)):
        given = {"time": log.time[row], "attitude": log.attitude[row], "depth": depth}
        state = navigator.step(reading, log.commands[row], **given)
    return state.position - (log.position[399] - log.position[0])


def test_the_depth_holds_the_height_of_a_vehicle_that_has_become_heavy(rov_learner):
    log = dive(40, mission="piloting", seed=3, rate=10, faults=[Fault(10, buoyancy=-6)])
    depths = 20 - log.position[:, 2] + noisy(0, 400, noise=0.005)
    depths[[150, 200, 250]] = np.nan, 0.0, 1e9

    blind, gauged = (coasted(rov_learner, log, each) for each in ([None] * 400, depths))

    assert abs(gauged[2]) < 0.05 < 1 < abs(blind[2])
    assert np.linalg.norm(gauged[:2]) < np.linalg.norm(blind[:2]) + 0.1


@pytest.mark.parametrize("down", [1, -1])
def test_the_motion_tells_whether_z_is_up_or_down(down):
    navigator = Navigator(DynamicsLearner(1, 1, axes=["w"]))
    heaves = noisy(0, 50) + noisy(0.3, 100, seed=1) + [np.nan] * 50
    z = np.cumsum([0] * 50 + [0.03] * 100 + [-0.02] * 50)

    for row, depth in enumerate(7 + down * z + noisy(0, 200, noise=0.003)):
        last = navigator.step([heaves[row]], [0], time=row / 10, depth=depth)

    assert last.position[2] == pytest.approx(z[-1], abs=0.1)
    assert last.velocity == pytest.approx([-0.2], abs=0.06)


def test_a_condition_that_the_learner_finds_applies_at_once(rov_learner):
    def surge_after_a_second(parts, value):
        learner = rov_learner.snapshot()
        navigator = Navigator(learner)
        navigator.step(np.zeros(6), np.zeros(8), time=0)
        learner._monitor.take_condition(parts, np.full(len(parts), value))
        for row in range(1, 7):
            last = navigator.step([np.nan] * 6, [0.3] * 4 + [0] * 4, time=row / 5)
        return last.velocity[0]

    healthy, surge_mobility = surge_after_a_second([0], 1.0), 8
    assert surge_after_a_second([0, 1, 2, 3], 0.5) == pytest.approx(healthy / 2, rel=0.25)
    assert surge_after_a_second([surge_mobility], 0.5) == pytest.approx(healthy / 2, rel=0.25)


def test_it_starts_from_what_the_learner_knows_of_this_dive_and_of_no_other(rov_learner):
    monitor, still = rov_learner._monitor, np.zeros(8)
    monitor.pushed = np.array([[0, 0, 0.1, 0, 0, 0], [0.01] * 6])

    def started(time):
        navigator = Navigator(rov_learner)
        navigator.step(np.zeros(6), still, time=time, attitude=[0, 0, 0])
        return navigator.step([np.nan] * 6, still, time=time + 0.5, attitude=[0, 0, 0])

    same, other = started(rov_learner.time), started(rov_learner.time + 3600)

    assert same.current == pytest.approx(rov_learner.current.mean)
    assert same.current_std.max() < 0.05 < 0.2 < other.current_std.max()
    assert same.velocity[2] - other.velocity[2] == pytest.approx(0.1 * 0.5, rel=0.25)


def test_there_is_no_drift_to_measure_without_room_or_a_horizontal_axis(line):
    time, values = np.arange(400) / 4, np.ones((400, 1))
    motion = Motion(time, values, values, values[:, :0], None)
    assert measure_drift(DynamicsLearner(1, 1, axes=["r"]), motion) is None
    assert measure_drift(line, motion._replace(time=time % 10)) is None


def test_an_untimed_model_carries_the_velocity_to_a_new_command(line):
    navigator = Navigator(line)
    cruise(navigator, noisy(0.5, 50))

    last = cruise(navigator, [np.nan] * 60, thrust=-0.3, start=5)[-1]

    assert last.velocity == pytest.approx([-0.3], abs=0.03)
    assert last.current.tolist() == [0, 0, 0]


def test_without_an_attitude_the_yaw_rate_turns_the_track():
    navigator, rate = Navigator(DynamicsLearner(2, 1, axes=["u", "r"])), 0.2
    readings = np.column_stack([noisy(1, 81, noise=1e-3), noisy(rate, 81, seed=1, noise=1e-3)])

    for row, reading in enumerate(readings):
        last = navigator.step(reading, [0], time=row / 10)

    circle = np.array([np.sin(8 * rate), 1 - np.cos(8 * rate), 0]) / rate
    assert last.position == pytest.approx(circle, abs=0.1)
    assert last.attitude == pytest.approx([0, 0, 8 * rate], abs=0.02)
    told = navigator.step(readings[-1], [0], time=8.1, attitude=[0.1, -0.2, 3.0])
    assert told.attitude == pytest.approx([0.1, -0.2, 3.0])


def test_unexplained_motion_widens_the_band_of_the_next_dropout(line):
    def coasted_std(surge):
        readings = np.add(noisy(0.5, 600), surge * np.sin(np.arange(600) / 10))
        return cruise(Navigator(line), [*readings, *[np.nan] * 30])[-1].covariance[0, 0] ** 0.5

    assert coasted_std(0.05) > 2 * coasted_std(0)


def test_without_a_model_it_holds_and_then_follows_the_one_it_is_given(line):
    navigator = Navigator(DynamicsLearner(1, 1, axes=["u"]))
    cruise(navigator, noisy(0.5, 100))
    held = cruise(navigator, [np.nan] * 50, thrust=-0.3, start=10)[-1]
    navigator.learner = line
    modelled = cruise(navigator, [np.nan] * 60, thrust=-0.3, start=15)[-1]

    assert held.velocity == pytest.approx([0.5], abs=0.15)
    assert modelled.velocity == pytest.approx([-0.3], abs=0.03)
    with pytest.raises(ValueError, match="other axes"):
        navigator.learner = DynamicsLearner(2, 1)


@pytest.mark.parametrize(
    "bad", [[3.0], [np.inf], [-32.768] * 80, [0.0] * 80, [2.0, -1.0, 4.0] * 20]
)
def test_readings_that_cannot_be_true_do_not_move_it(line, bad):
    states = cruise(Navigator(line), noisy(0.5, 50) + bad + noisy(0.5, 5, seed=1))

    assert all(state.rejected.all() for state in states[50 : 50 + len(bad)])
    assert max(abs(state.velocity[0] - 0.5) for state in states[20:]) < 0.04
    assert states[-1].coasted == 0


def test_a_sensor_that_starts_without_a_lock_is_not_believed(line):
    states = cruise(Navigator(line), [-32.768] * 60 + noisy(0.5, 3))
    assert abs(states[59].velocity) < 1
    assert states[-1].velocity == pytest.approx([0.5], abs=0.03)


def test_readings_that_keep_agreeing_overrule_it(line):
    states = cruise(Navigator(line), noisy(0.5, 50) + noisy(-0.4, 80, seed=1))
    assert states[-1].velocity == pytest.approx([-0.4], abs=0.05)


def test_a_snag_is_doubted_in_the_band_and_then_costs_the_position_little(line):
    states = cruise(Navigator(line), noisy(0.5, 100) + noisy(0, 40))

    assert states[120].rejected[0]
    assert states[120].covariance[0, 0] == pytest.approx(0.5**2, rel=0.2)
    assert states[-1].position[0] == pytest.approx(5, abs=0.15)


def test_readings_that_ramp_away_under_a_pull_are_soon_believed(line):
    pulled = 0.5 - 1.5 * (1 - np.exp(-np.arange(1, 11) / 10))

    states = cruise(Navigator(line), noisy(0.5, 100) + pulled.tolist())

    assert states[-1].velocity[0] == pytest.approx(pulled[-1], abs=0.05)


@pytest.mark.parametrize("errors", [[0.5, 0.9], [0.4, 0.7, 1.2], [0.5, -0.3, -0.15, 0.01, 0.15]])
def test_outliers_that_rise_as_no_vehicle_can_are_no_ramp(line, errors):
    states = cruise(Navigator(line), noisy(0.5, 100) + [0.7 + each for each in errors])

    assert states[-1].velocity[0] == pytest.approx(0.5, abs=0.03)


def test_one_spike_does_not_open_the_gate_to_the_next(line):
    readings = noisy(0.5, 200)
    readings[100], readings[150] = 3.5, 1.0

    assert cruise(Navigator(line), readings)[150].rejected[0]


def test_the_repeats_of_a_slow_sensor_are_not_called_rejected(line):
    states = cruise(Navigator(line), np.repeat(noisy(0.5, 60), 10))

    assert not any(state.rejected[0] for state in states)


def test_a_frozen_reading_is_a_dropout_but_a_noiseless_one_is_not(line):
    readings = noisy(0.5, 50)
    states = cruise(Navigator(line), readings + readings[-1:] * 50)
    assert states[-1].coasted > 4.9
    assert [bool(states[row].rejected) for row in (51, -1)] == [False, True]
    steady = cruise(Navigator(line), [0.5] * 100)
    assert max(state.coasted[0] for state in steady) < 1.05
    assert not any(state.rejected[0] for state in steady)


@pytest.mark.parametrize("time", [500.0, -20.0])
def test_a_gap_or_a_step_back_starts_afresh(line, time):
    navigator = Navigator(line)
    cruise(navigator, noisy(0.5, 50))

    blind, seeing = cruise(navigator, [np.nan, -0.6], start=time)

    assert blind.covariance[0, 0] > 0.25
    assert seeing.velocity == pytest.approx([-0.6], abs=0.01)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"velocity": [0.5, 0.5]}, "velocity has shape"),
        ({"velocity": ["fast"]}, "velocity is not an array"),
        ({"thrust": [np.nan]}, "thrust has a non-finite"),
        ({"time": np.nan}, "time is nan"),
        ({"attitude": [0.0, 0.0]}, "attitude has shape"),
        ({"depth": [1.0, 2.0]}, "depth has shape"),
        ({"depth": "deep"}, "depth is not"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(line, change, cause):
    navigator, row = Navigator(line), {"velocity": [0.51], "thrust": [0.5], "time": 1.0}
    cruise(navigator, noisy(0.5, 10))
    twin = navigator.copy()

    with pytest.raises(ValueError, match=cause):
        navigator.step(**row | change)

    assert navigator.step(**row).covariance == twin.step(**row).covariance


def test_a_model_that_comes_late_improves_the_guess_of_the_noise(line):
    navigator = Navigator(DynamicsLearner(1, 1, axes=["u"]))
    cruise(navigator, noisy(0.5, 2))
    navigator.learner = line

    late = cruise(navigator, noisy(0.5, 3), start=0.2)[-1]

    assert late.sensor_std < 2 * cruise(Navigator(line), noisy(0.5, 3))[-1].sensor_std


@pytest.mark.parametrize("rows_late", [3, 8])
def test_a_late_dvl_is_compared_with_the_velocity_of_its_own_time(rov_learner, log, rows_late):
    navigator, ages = Navigator(rov_learner), [rows_late / 10] * 3 + [0] * 3
    errors, deviations = [], []
    for row in range(rows_late, 600):
        reading = np.append(log.velocity[row - rows_late, :3], log.velocity[row, 3:])
        state = navigator.step(
            reading, log.commands[row], time=log.time[row], attitude=log.attitude[row], age=ages
        )
        errors.append((state.velocity - log.true_velocity[row])[:3])
        deviations.append(np.sqrt(state.covariance.diagonal()[:3]))

    errors, deviations = np.array(errors[200:]), np.array(deviations[200:])
    assert np.sqrt(np.mean(errors**2)) < 0.015
    assert 0.5 < np.sqrt(np.mean((errors / deviations) ** 2)) < 1.5


def test_a_reading_that_is_over_a_second_old_is_rejected(line):
    navigator = Navigator(line)
    cruise(navigator, noisy(0.5, 30))
    assert navigator.step([0.501], [0.5], time=3.0, age=1.5).rejected.all()
    assert not navigator.step([0.502], [0.5], time=3.1, age=0.9).rejected.any()
