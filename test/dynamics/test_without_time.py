"""What the learner does with rows that have an acceleration and no time, on simulated vehicles."""

import numpy as np
import pytest

from benchmarks.vehicles import NOISE_70, Flight, at_rest, joined, one_axis, six_axes
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.evaluation import scores

NOISE = 0.2


def fitted(log):
    sizes = (part.shape[1] for part in (log.velocity, log.thrust, log.context))
    learner = DynamicsLearner(*sizes)
    return learner.fit(log.velocity, log.thrust, log.acceleration, context=log.context)


def r2(learner, log):
    predicted = learner.predict(log.velocity, log.thrust, context=log.context)
    return scores.r2(log.acceleration, predicted.mean)


def truth(velocity, thrust):
    return np.sin(2 * thrust) - 2 * velocity


def rows(count, seed, low=-1, high=1):
    rng = np.random.default_rng(seed)
    velocity, thrust = rng.uniform(low, high, (2, count, 1))
    return velocity, thrust, truth(velocity, thrust) + rng.normal(0, NOISE, (count, 1))


@pytest.mark.parametrize(
    ("make", "least"),
    [
        (lambda noise: Flight(noise).fly(500), 0.95),
        (lambda noise: one_axis(500, noise), 0.97),
        (lambda noise: six_axes(400, noise), 0.8),
    ],
    ids=["planar", "one propeller", "six axes in PWM"],
)
def test_it_finds_the_vehicle_under_heavy_noise(make, least):
    noisy, exact = make(NOISE_70), make(0.0)
    split = int(0.8 * len(noisy))

    assert r2(fitted(noisy[:split]), exact[split:]) > least


@pytest.mark.parametrize(
    ("part", "which", "value"),
    [
        ("velocity", 100, 300.0),
        ("thrust", 100, 9000.0),
        ("acceleration", np.s_[400:404], -30.0),
        ("velocity", np.s_[:12], -32.768),
        ("velocity", np.s_[600:720:2], -32.768),
    ],
)
def test_false_values_do_no_lasting_harm(part, which, value):
    log = Flight().fly(400)
    getattr(log, part)[which, :2] = value

    assert r2(fitted(log), Flight(0.0, seed=1).fly(200)) > 0.95


def test_a_start_at_rest_and_a_late_thruster_are_outgrown():
    flight = Flight()
    every_thruster = flight.command
    flight.command = lambda seconds: every_thruster(seconds) * [1, 1, seconds > 200]

    learner = fitted(joined(at_rest(200), flight.fly(500)))

    assert r2(learner, Flight(0.0, seed=1).fly(200)) > 0.95


def test_the_epistemic_std_is_the_size_of_the_error_against_the_truth():
    velocity, thrust, _ = rows(300, seed=99)
    learners = [DynamicsLearner(1, 1).fit(*rows(200, seed)) for seed in range(6)]
    found = [learner.predict(velocity, thrust) for learner in learners]
    errors = [(each.mean - truth(velocity, thrust)) / each.epistemic_std for each in found]

    assert 0.5 < np.sqrt(np.mean(np.square(errors))) < 1.5
    informed = DynamicsLearner(1, 1).fit(*rows(2000, seed=0))
    usual = informed.predict(velocity, thrust).epistemic_std.mean()
    assert usual < 0.7 * found[0].epistemic_std.mean()
    assert informed.predict([0], [2.5]).epistemic_std > 5 * usual


def test_the_band_holds_nine_in_ten_of_errors_with_heavy_tails():
    velocity, thrust, _ = rows(1500, seed=0)
    measured = truth(velocity, thrust) + 0.1 * np.random.default_rng(1).standard_t(2, (1500, 1))
    learner = DynamicsLearner(1, 1)

    found = [
        learner.learn_one(*row).prediction for row in zip(velocity, thrust, measured, strict=True)
    ]

    mean, std = np.array([(each.mean, each.std) for each in found[500:]]).swapaxes(0, 1)
    assert scores.coverage(measured[500:], mean, std) == pytest.approx([0.9], abs=0.02)


def test_a_full_buffer_admits_new_ground_before_the_familiar():
    learner = DynamicsLearner(1, 1, buffer_size=10)

    def accepted(*table):
        return sum(learner.learn_one(*row).accepted for row in zip(*table, strict=True))

    accepted(*rows(1500, seed=0, high=0))
    assert len(learner.stored) == 100
    familiar = accepted(*rows(200, seed=1, high=0))
    assert familiar < 40
    assert accepted(*rows(200, seed=2, low=0)) > 2 * familiar
    # By chance alone, the new ground would have a tenth of the places.
    assert np.all(learner.stored > 0, axis=1).sum() > 25


def test_an_input_that_never_varied_makes_the_model_unsure_elsewhere():
    log = Flight().fly(100)
    learner = DynamicsLearner(n_context=1)
    learner.fit(log.velocity, log.thrust, log.acceleration, context=np.full((len(log), 1), 14.8))

    usual, new = (
        learner.predict([0] * 3, [0] * 3, context=[volts]).epistemic_std for volts in (14.8, 12)
    )

    assert all(3 * usual < new)
    assert all(new < 1000 * usual)


def test_a_log_whose_gaps_leave_no_stretch_teaches_by_its_accelerations():
    log, learner = Flight().fly(300), DynamicsLearner()
    times = np.arange(len(log)) / 4 + 2 * (np.arange(len(log)) // 12)

    for time, *row in zip(times, log.velocity, log.thrust, log.acceleration, strict=True):
        learner.learn_one(*row, time=time)

    assert not learner.timed
    assert r2(learner, Flight(0.0, seed=1).fly(200)) > 0.95


@pytest.mark.parametrize(("axes", "thrusters"), [(2, 0), (20, 30)], ids=["no thrusters", "wide"])
def test_any_layout_is_learnt(axes, thrusters):
    rng = np.random.default_rng(0)
    velocity, thrust = rng.uniform(-1, 1, (600, axes)), rng.uniform(-1, 1, (600, thrusters))
    acceleration = thrust @ rng.normal(0, 0.2, (thrusters, axes)) - velocity

    learner = DynamicsLearner(axes, thrusters).fit(velocity[:500], thrust[:500], acceleration[:500])

    assert scores.r2(acceleration[500:], learner.predict(velocity[500:], thrust[500:]).mean) > 0.95
