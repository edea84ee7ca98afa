"""`adaptive` on simulated vehicles: other shapes, noise, changes and awkward starts."""

import copy

import numpy as np
import pytest

from benchmarks import scenarios
from benchmarks.scenarios import final_r2, noise_cap, split_at, taught
from benchmarks.trials import Fossen, alarms, follow, learn, r2, saved
from benchmarks.vehicles import NOISE_70, Flight, at_rest, joined, one_axis, six_axes, survey
from uncertain_dynamics import DynamicsLearner


@pytest.fixture(scope="module")
def first_leg():
    flight = Flight()
    return saved(taught(flight)), flight


@pytest.fixture
def under_way(first_leg):
    return DynamicsLearner.load(first_leg[0]), copy.deepcopy(first_leg[1])


@pytest.mark.parametrize(
    ("name", "broken", "healthy"),
    [("thruster_gain", np.array([0, 1, 1]), np.ones(3)), ("drag_factor", 2, 1)],
)
def test_a_fault_and_its_repair_are_each_flagged_and_relearnt(under_way, name, broken, healthy):
    learner, flight = under_way
    for value in (broken, healthy):
        setattr(flight.vehicle, name, value)
        log = flight.fly(420)
        rows, relearnt = follow(learner, log, settle=480)

        assert len(rows) == 1
        assert rows[0] < 120
        assert relearnt > noise_cap(flight, log[480:]) - 0.02


def test_a_frozen_learner_raises_the_alarm_and_keeps_its_model(under_way):
    learner, flight = under_way
    version = learner.model_version
    flight.vehicle.thruster_gain[2] = 0

    updates = learn(learner, flight.fly(120), frozen=True)

    (row,) = alarms(updates)
    assert np.argmax(updates[row].change.axis_scores) in (1, 2)  # The bow thruster gives no surge.
    assert row - updates[row].change.samples_ago == pytest.approx(0, abs=40)
    assert learner.model_version == version
    assert not any(update.accepted for update in updates)


@pytest.mark.parametrize("seconds", [1, 3, 5, 7, 9])  # So that different numbers of rows wait.
def test_an_alarm_while_frozen_starts_no_training_until_the_change_is_learnt_from(
    under_way, seconds
):
    learner, flight = under_way
    learn(learner, flight.fly(seconds))
    flight.vehicle.thruster_gain[2] = 0

    assert alarms(learn(learner, flight.fly(120), frozen=True))
    assert learner._engines.take_job() is None  # The node asks after every sample, frozen or not.

    version = learner.model_version
    learn(learner, flight.fly(1))
    assert learner.model_version == version
    learn(learner, flight.fly(300))
    log = flight.fly(200)
    assert r2(learner, log) > noise_cap(flight, log) - 0.03


def test_a_passing_upset_costs_nothing_that_was_known(under_way):
    learner, flight = under_way
    flight.vehicle.thruster_gain[0] = -1
    assert alarms(learn(learner, flight.fly(10)))
    flight.vehicle.thruster_gain[0] = 1
    learn(learner, flight.fly(60))

    later = flight.fly(600)
    assert r2(learner, later) > noise_cap(flight, later) - 0.02


def test_fouling_is_tracked():
    score, cap = scenarios.fouling()
    assert score > cap - 0.03


@pytest.mark.parametrize("part", ["velocity", "thrust", "acceleration"])
def test_a_lone_spike_raises_no_alarm(under_way, part):
    learner, flight = under_way
    assert alarms(learn(learner, scenarios.with_spike(flight.fly(120), part, 100))) == []
    later = flight.fly(300)
    assert r2(learner, later) > noise_cap(flight, later) - 0.01


def test_first_motion_and_a_late_thruster_raise_no_alarm():
    flight = Flight()
    every_thruster = flight.command
    flight.command = lambda seconds: every_thruster(seconds) * [1, 1, seconds > 400]
    learner = DynamicsLearner()

    assert alarms(learn(learner, joined(at_rest(300), flight.fly(900)))) == []
    later = flight.fly(300)
    assert r2(learner, later) > noise_cap(flight, later) - 0.02


def test_it_beats_least_squares_where_the_terms_are_not_enough():
    for noise in (0.1, NOISE_70):
        first, last = split_at(six_axes(900, noise))
        assert final_r2(first, last) > Fossen(first).r2(last) + 0.05


@pytest.mark.parametrize("log", [Flight(NOISE_70).fly(600), one_axis(600, NOISE_70)])
def test_it_keeps_up_with_least_squares_where_the_terms_are_exact(log):
    first, last = split_at(log)
    assert final_r2(first, last) > Fossen(first).r2(last) - 0.01


def test_resuming_in_the_middle_of_a_trial_equals_never_stopping(under_way):
    steady, flight = under_way
    flight.vehicle.drag_factor = 2
    assert alarms(learn(steady, flight.fly(40)))
    resumed, rest = DynamicsLearner.load(saved(steady)), flight.fly(200)

    for learner in (steady, resumed):
        learn(learner, rest)

    assert saved(resumed) == saved(steady)


def test_it_does_not_overfit_short_noisy_logs_under_closed_loop_control():
    splits = [split_at(survey(100, seed)) for seed in range(16)]

    gains = [final_r2(first, last) - Fossen(first).r2(last) for first, last in splits]

    assert np.median(gains) > -0.1


@pytest.mark.parametrize("part", ["velocity", "acceleration"])
def test_a_short_burst_of_false_values_does_no_lasting_harm(part):
    flight = Flight()
    log, later = flight.fly(250), flight.fly(300)
    getattr(log, part)[400:404] = [[-30], [-32], [-31], [-33]]
    fitted = DynamicsLearner().fit(log.velocity, log.thrust, log.acceleration)

    assert min(final_r2(log, later), r2(fitted, later)) > noise_cap(flight, later) - 0.02


def test_the_first_reverse_thrust_raises_no_alarm():
    flight = Flight(noise=0.05)
    both_ways = flight.command
    flight.command = lambda at: abs(both_ways(at)) if at < 225 else both_ways(at)

    assert alarms(learn(DynamicsLearner(), flight.fly(330))) == []


def test_the_doubt_about_an_input_that_never_varied_is_large_but_of_use():
    log = Flight().fly(100)
    learner = DynamicsLearner(n_context=1)
    learner.fit(log.velocity, log.thrust, log.acceleration, context=np.full((len(log), 1), 14.8))

    usual, new = (learner.predict([0] * 3, [0] * 3, context=[volts]).std for volts in (14.8, 14.7))

    assert all(3 * usual < new)
    assert all(new < 1000 * usual)


def test_the_probability_of_a_change_is_low_before_a_fault_and_high_at_its_alarm(under_way):
    learner, flight = under_way
    assert max(update.change.probability for update in learn(learner, flight.fly(30))) < 0.1
    flight.vehicle.thruster_gain[0] = 0

    updates = learn(learner, flight.fly(40))

    assert updates[alarms(updates)[0]].change.probability > 0.9


def test_a_repaired_vehicle_is_recognised_and_need_not_be_learnt_again(under_way):
    learner, flight = under_way
    flight.vehicle.thruster_gain[:] = 0, 1, -1
    learn(learner, flight.fly(300))
    flight.vehicle.thruster_gain[:] = 1

    assert alarms(learn(learner, flight.fly(20)))
    later = flight.fly(600)
    assert r2(learner, later) > noise_cap(flight, later) - 0.03


@pytest.mark.parametrize("rows", [np.s_[:12], np.s_[600:720:2]], ids=["first 3 s", "30 s flicker"])
def test_a_long_burst_of_false_values_washes_out(rows):
    flight = Flight()
    log, later = flight.fly(500), flight.fly(300)
    log.velocity[rows, :2] = -32.768

    assert final_r2(log, later) > noise_cap(flight, later) - 0.03


def test_a_short_real_excursion_is_not_forgotten():
    flight = Flight()
    usual = flight.command
    flight.command = lambda at: usual(at) * [1, 1, 1 if 100 < at < 135 else 0.1]
    learner = DynamicsLearner()
    log = flight.fly(500)

    learn(learner, log)

    assert r2(learner, log[400:540]) > noise_cap(flight, log[400:540]) - 0.03
