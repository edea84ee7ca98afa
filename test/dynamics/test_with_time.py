"""What the learner does with rows that have a time."""

import copy
import io

import numpy as np
import pytest

from flights import AXES, alarm_times, fitted, fly, rolled, score, teach
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.dynamics.model.actuators import LOG_LAG, OFFSET
from uncertain_dynamics.signals.types import Motion, Sample
from uncertain_dynamics.simulation.dive import dive

CURRENT = (0.2, -0.1)


def saved(learner):
    file = io.BytesIO()
    learner.save(file)
    return file.getvalue()


def test_it_predicts_an_unseen_flight_and_finds_the_current(boat_learner):
    assert score(boat_learner, fly(100, seed=1, current=CURRENT)) < 0.04
    assert boat_learner.current.mean == pytest.approx([*CURRENT, 0], abs=0.01)
    assert 0 < boat_learner.current.std[0] < 0.02


def test_without_an_attitude_it_means_still_water(boat_learner):
    truth = [0.4 * 0.5 - (0.2 + 0.6 * 0.4) * 0.4, 0, 0]
    assert boat_learner.predict([0.4, 0, 0], [0.5, 0.5]).mean == pytest.approx(truth, abs=0.01)
    slopes = boat_learner.jacobian([0.4, 0, 0], [0.5, 0.5])
    assert slopes[0] == pytest.approx([-0.68, 0, 0, 0.4, 0.4], abs=0.06)


def test_headings_that_span_a_little_over_a_quarter_turn_show_the_current():
    orders = iter(np.random.default_rng(0).uniform([0.3, -1.2], [0.8, 1.2], (25, 2)).repeat(80, 0))

    def pilot(velocity, yaw):
        throttle, heading = next(orders)
        return np.clip(throttle + np.array([-1, 1]) * (heading - yaw - velocity[2]), -1, 1)

    flight = fly(200, current=CURRENT, pilot=pilot)

    assert 1 - abs(np.exp(1j * flight.attitude[:, 2]).mean()) < 0.2
    assert fitted(flight).current.mean[:2] == pytest.approx(CURRENT, abs=0.03)


def test_a_saved_model_works_on_the_next_dive_in_another_current(boat_learner):
    flight = fly(100, seed=2, current=(-0.15, 0.25))
    assert not any(update.shifted for update in teach(boat_learner, flight.rows(np.s_[:200])))
    assert boat_learner.current.mean[:2] == pytest.approx([-0.15, 0.25], abs=0.02)
    assert score(boat_learner, flight.rows(np.s_[200:])) < 0.06


def test_rollouts_allow_for_the_unknown_current_at_the_start_of_a_dive(boat_learner):
    flight = fly(60, seed=2, current=(-0.15, 0.25))
    teach(boat_learner, flight.rows(np.s_[:5]))
    ahead = flight.thrust[200:250]

    path = boat_learner.rollout(
        flight.velocity[200], ahead, 0.1, attitude=flight.attitude[200], past=flight.thrust[180:200]
    )

    error = np.linalg.norm(path.mean[-1, :2] - flight.velocity[250, :2])
    assert 0.1 < error < 3 * np.linalg.norm(path.std[-1, :2])


def test_it_finds_lag_and_dead_time_and_no_current_in_still_water():
    learner = fitted(fly(150, lag=0.5, delay=0.4))
    actuators = learner.forecaster.posterior.model.actuators
    assert np.exp(actuators[LOG_LAG]) == pytest.approx([0.5, 0.5], abs=0.12)
    assert actuators[OFFSET] == pytest.approx([0.4, 0.4], abs=0.12)
    assert abs(learner.current.mean).max() < 0.005


def test_commands_that_are_logged_late_and_in_pwm_do_no_harm():
    def logged(flight):
        return flight._replace(thrust=1500 + 400 * np.roll(flight.thrust, 2, axis=0))

    learner = fitted(logged(fly(150, lag=0.5)))
    assert learner.forecaster.posterior.model.actuators[OFFSET].min() >= 0
    assert score(learner, logged(fly(100, seed=1, lag=0.5))) < 0.08


@pytest.mark.parametrize("disarmed", [3, 60])
def test_zeros_before_the_first_arming_are_forgotten(disarmed):
    flight, unseen = (
        each._replace(thrust=1500 + 400 * each.thrust) for each in (fly(120), fly(100, seed=1))
    )
    learner = DynamicsLearner(3, 2, axes=AXES)
    for tick, noise in enumerate(np.random.default_rng(0).normal(0, 0.005, (10 * disarmed, 3))):
        learner.learn_one(noise, [0, 0], time=tick / 10 - disarmed, attitude=flight.attitude[0])
    assert not any(update.shifted for update in teach(learner, flight))
    assert score(learner, unseen) < 1.3 * score(fitted(flight), unseen)


def test_six_axes_under_an_autopilot(rov_learner):
    log = dive(100, mission="piloting", seed=5)
    assert score(rov_learner, (log.time, log.true_velocity, log.commands, log.attitude)) < 0.15
    rolled_over = rov_learner.rollout(np.zeros(6), np.zeros((2, 8)), 0.1, attitude=(0.2, 0, 0))
    assert rolled_over.mean[-1, 3] < -0.05  # It rights itself.


def test_the_band_is_honest_and_widens_far_from_the_data(boat_learner):
    windows, path = rolled(boat_learner, fly(150, seed=1, current=CURRENT))
    assert 0.8 < windows.coverage(path.mean, path.std).mean() <= 1
    assert path.std[:, -1].mean() < 4 * windows.rmse(path.mean)[-1].mean()
    assert (np.diff(path.std, axis=1) >= 0).all()
    wild = boat_learner.rollout([9, -9, 9], np.full((400, 2), 30.0))
    assert abs(wild.mean).max() <= 9
    assert wild.std[-1].min() > 100 * path.std[:, -1].mean()
    near, far = boat_learner.predict([[0.3, 0, 0], [2, 1, 2]], np.zeros((2, 2))).epistemic_std
    assert (far > 5 * near).all()


@pytest.mark.parametrize("seed", [0, 6, 8])
def test_commands_that_say_nothing_leave_it_no_worse_than_holding(seed):
    flight = fly(200, seed)._replace(thrust=fly(200, seed + 9).thrust)
    assert score(fitted(flight.rows(np.s_[:400])), flight.rows(np.s_[400:])) < 1


def test_the_past_commands_set_the_actuators(boat_learner):
    stopped, running = np.zeros((1, 2)), np.ones((20, 2))
    coasting = boat_learner.rollout(np.zeros(3), stopped, 0.1, std=False)
    pushed = boat_learner.rollout(np.zeros(3), stopped, 0.1, past=running)
    assert coasting.std is None
    assert abs(coasting.mean[0, 0]) < 0.002
    assert pushed.mean[0, 0] == pytest.approx(0.8 * 0.15 * (1 - np.exp(-2 / 3)), rel=0.15)


def test_a_sample_is_predicted_under_the_command_that_its_filter_has_seen_coming(boat_learner):
    def surge(filtered):
        learner, still = copy.deepcopy(boat_learner), np.zeros(3)
        for step in range(40):
            rows = np.array([step / 4]), still[None], np.full((1, 2), 0.5), np.empty((1, 0))
            thrust = np.full(2, filtered if step == 39 else 0.5)
            sample = Sample(step, 0, still, thrust, np.empty(0), still, Motion(*rows, None))
            update = learner.observe(sample, learn=False)
        return update.prediction.mean[0]

    assert surge(0.8) > surge(0.5) + 0.05


def test_a_burst_of_false_values_washes_out():
    flight = fly(200, current=CURRENT)
    flight.velocity[:30, :2] = flight.velocity[900:930, :2] = -32.768
    assert score(fitted(flight), fly(100, seed=1, current=CURRENT)) < 0.06


def test_the_buffer_is_bounded_and_keeps_motion_through_a_long_rest():
    flight = fly(200, pilot=lambda *_: np.zeros(2), seed=3)
    learner = fitted(fly(120), buffer_size=60)
    updates = teach(learner, flight._replace(time=flight.time + 130).rows(np.s_[::4]))
    assert len(learner.stored) == 60
    assert not any(update.accepted for update in updates)
    assert score(learner, fly(100, seed=1)) < 0.05


@pytest.mark.parametrize("split", [30, 417, 890])
def test_resuming_is_exact(split):
    flight = fly(95, change=lambda time: (1 - 0.7 * (time > 80), 1, 1))
    learner = DynamicsLearner(3, 2, axes=AXES)
    teach(learner, flight.rows(np.s_[:split]))
    resumed, rest = DynamicsLearner.load(saved(learner)), flight.rows(np.s_[split : split + 60])
    for one, other in zip(teach(learner, rest), teach(resumed, rest), strict=True):
        assert one.prediction.std.tolist() == other.prediction.std.tolist()
        assert (one.accepted, one.shifted, one.change) == (
            other.accepted,
            other.shifted,
            other.change,
        )
    assert saved(learner) == saved(resumed)


def test_a_ready_learner_reports_finite_numbers():
    learner, flight = DynamicsLearner(3, 2), fly(12)
    for row in range(len(flight.time)):
        was_ready = learner.ready
        (update,) = teach(learner, flight.rows([row]))
        assert np.isfinite([update.uncertainty, *update.prediction.std]).all() == was_ready
    assert learner.timed


def test_rows_with_a_time_go_on_teaching_a_model_from_rows_without():
    flight = fly(150)
    learner = DynamicsLearner(3, 2, axes=AXES)
    learner.fit(flight.velocity, flight.thrust, np.gradient(flight.velocity, 0.1, axis=0))
    later = fly(150, seed=1)
    teach(learner, later.rows(np.s_[:200]))
    assert score(learner, flight) < 0.1
    teach(learner, later.rows(np.s_[200:]))
    assert learner.timed
    assert score(learner, flight) < 0.06


def test_bad_arguments_are_named_and_change_nothing(boat_learner):
    before, row = saved(boat_learner), (np.zeros(3), np.zeros(2))
    for call, cause in [
        (lambda: boat_learner.learn_one(*row), "give the time"),
        (lambda: boat_learner.learn_one(*row, time=np.nan), "time is nan"),
        (lambda: boat_learner.learn_one(*row, time=1.7e18), "in seconds"),
        (lambda: boat_learner.learn_one(*row, time=1, attitude=(0, 0, 0, 1)), "attitude has shape"),
        (
            lambda: boat_learner.fit(np.zeros((9, 3)), np.zeros((9, 2)), times=100 * np.arange(9)),
            "in seconds",
        ),
        (lambda: boat_learner.rollout(row[0], [row[1]], past=np.zeros((4, 3))), "past has shape"),
        (lambda: boat_learner.rollout(row[0], [row[1]], dt=1e300), "up to 100"),
        (lambda: DynamicsLearner(3, 2, axes=["u", "u", "r"]), "once"),
        (lambda: DynamicsLearner(3, 2, preset="fifo").learn_one(*row, time=0), "fifo preset"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    assert saved(boat_learner) == before


def test_the_last_seconds_before_a_gap_are_learnt():
    flight, learner = fly(11), DynamicsLearner(3, 2, buffer_size=1)
    teach(learner, flight.rows(np.s_[:97]))

    teach(learner, flight.rows(np.s_[109:]))

    assert learner._engine.last_admitted == pytest.approx(9.6 - 5, abs=0.1)


def test_a_first_turn_is_learnt_sooner_than_more_of_the_same():
    def piloted(turning_from):
        throttles = np.repeat(np.random.default_rng(0).uniform(0.2, 1, 40), 30)
        commands = iter(np.c_[throttles, throttles * np.sign(turning_from - np.arange(1200))])
        return fly(110, pilot=lambda *_: next(commands))

    straight, turning = piloted(2000), piloted(850)
    earlier = DynamicsLearner(3, 2, axes=AXES)
    teach(earlier, straight.rows(np.s_[:850]))
    earlier.catch_up()
    learners = [copy.deepcopy(earlier) for _ in range(2)]

    for learner, flight in zip(learners, (straight, turning), strict=True):
        teach(learner, flight.rows(np.s_[850:990]))

    assert earlier.model_version == learners[0].model_version < learners[1].model_version


@pytest.mark.parametrize("others", ["", "vwq", "vwpq"])
def test_a_hull_that_has_only_gone_ahead_damps_a_turn_astern_too(others):
    rng = np.random.default_rng(0)
    u, r, command = rng.uniform([0.2, -1, -1], [1, 1, 1], (400, 3)).T
    accelerations = np.c_[-0.5 * u, command - (0.1 + abs(u)) * r] + rng.normal(0, 0.01, (400, 2))

    rest, noise = rng.normal(0, [[[0.3]], [[0.01]]], (2, 400, len(others)))

    learner = DynamicsLearner(2 + len(others), 1, axes=["u", "r", *others]).fit(
        np.c_[u, r, rest], command[:, None], np.c_[accelerations, noise - rest]
    )

    astern = learner.predict([-0.8, 0.5] + [0] * len(others), [0.0])
    assert astern.mean[1] == pytest.approx(-0.45, abs=0.1)


@pytest.mark.parametrize(("first", "is_zero"), [(300, False), (300, True), (0, True)])
def test_a_dvl_that_is_out_for_a_minute_teaches_nothing(first, is_zero):
    flight = fly(200, current=CURRENT)
    flight.velocity[first : first + 600, :2] = 0 if is_zero else flight.velocity[first, :2]

    learner = fitted(flight)

    starts = learner.posterior.fit.stretches.clock
    assert not np.any((starts > first / 10 + 1) & (starts < first / 10 + 59))
    assert score(learner, fly(100, seed=1, current=CURRENT)) < 0.06


@pytest.mark.parametrize("sentinel", [None, -32.768])
def test_a_dvl_without_a_lock_is_neither_a_fault_nor_a_force(boat_learner, sentinel):
    flight = fly(110, seed=2, current=CURRENT)
    flight.velocity[500:, :2] = sentinel or flight.velocity[500, :2]

    assert alarm_times(boat_learner, flight) == []
    assert abs(boat_learner.disturbance.mean).max() < 0.05


@pytest.mark.parametrize("axis", [1, 2])
def test_one_axis_that_stands_still_is_no_dropout(axis):
    flight = fly(80, seed=2)
    flight.velocity[300:, axis] = 0

    assert fitted(flight).posterior.fit.stretches.clock.max() > 70


def test_samples_without_an_attitude_keep_the_current_that_is_known(boat_learner):
    flight, none = fly(120, seed=2, current=CURRENT), np.empty(0)
    for step, (time, velocity, thrust, attitude) in enumerate(zip(*flight, strict=True)):
        rows = np.array([time]), velocity[None], thrust[None], none[None]
        motion = Motion(*rows, attitude[None] if step < 500 else None)
        boat_learner.learn_sample(Sample(step, 0, velocity, thrust, none, 0 * velocity, motion))

    assert not boat_learner.health().faults
    assert boat_learner.attitude == pytest.approx(flight.attitude[-1], abs=0.05)


def test_rows_without_an_attitude_keep_the_current_that_is_known(boat_learner):
    flight = fly(120, seed=2, current=CURRENT)
    attitudes = [*flight.attitude[:500], *[None] * 700]

    assert alarm_times(boat_learner, flight._replace(attitude=attitudes)) == []
    assert abs(boat_learner.disturbance.mean).max() < 0.01
    assert boat_learner.attitude == pytest.approx(flight.attitude[-1], abs=0.05)
