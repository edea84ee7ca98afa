"""Advice on a simulated vehicle whose one-step accelerations are mostly noise."""

import copy

import numpy as np
import pytest

from benchmarks.trust import advised
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.cli.common import read_source
from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.decision.rollout_check import RolloutCheck, RolloutError
from uncertain_dynamics.decision.task_settings import DecisionSettings
from uncertain_dynamics.decision.tasks import TrustTask
from uncertain_dynamics.decision.trust_policy import Action
from uncertain_dynamics.signals.types import Motion, Sample, nanoseconds
from uncertain_dynamics.simulation.excitation import Sinusoids
from uncertain_dynamics.simulation.vehicle import Vehicle

GENTLE = 6.0


def flown(vehicle, start, seconds, rate=4, amplitude=GENTLE, gain=1.0, noise=0.002):
    """Return samples whose accelerations say nothing. The vehicle gets `gain` of each command."""
    command, rng, samples = Sinusoids(3, amplitude, seed=2), np.random.default_rng(start), []
    for time in start + np.arange(seconds * rate) / rate:
        velocity, thrust = vehicle.velocity + rng.normal(0, noise, 3), command(time)
        motion = Motion(np.array([time]), velocity[None], thrust[None], np.empty((1, 0)), None)
        parts = velocity, thrust, np.empty(0), rng.normal(0, 0.3, 3)
        samples.append(Sample(nanoseconds(time), 0, *parts, motion))
        vehicle.step(gain * thrust, 1 / rate)
    return samples


@pytest.fixture(scope="module")
def healthy():
    vehicle, learner = Vehicle(), DynamicsLearner(axes=list("uvr"))
    task = TrustTask(DecisionSettings.parse({}), 0, 3, 3)
    advice = list(advised(learner, task, flown(vehicle, 0, 240)))
    return vehicle, learner.to_bytes(), task, advice


def test_a_healthy_vehicle_is_told_to_proceed(healthy):
    assert np.mean([each.action == Action.PROCEED for each in healthy[3][480:]]) > 0.95


@pytest.mark.parametrize(
    ("change", "proceeds"),
    [({}, True), ({"gain": np.array([-1, 1, 1])}, False), ({"amplitude": 4 * GENTLE}, False)],
    ids=["no change", "a reversed thruster", "outside what was learnt"],
)
def test_the_advice_drops_within_seconds_without_the_learners_alarm(healthy, change, proceeds):
    vehicle, task = copy.deepcopy((healthy[0], healthy[2]))
    task.policy.alarm = lambda: None
    # No motion could show a change while its thruster idles, as the first does until 259 s.
    samples = flown(vehicle, 240, 19) + flown(vehicle, 259, 4, **change)

    advice = list(advised(DynamicsLearner.load(healthy[1]), task, samples))

    assert advice[75].action == Action.PROCEED
    assert (advice[-1].action == Action.PROCEED) == proceeds


def compared(learner, samples):
    check = RolloutCheck()
    return [check.after(each, learner.observe(each, False).prediction, learner) for each in samples]


@pytest.mark.parametrize("rate", [1, 4, 10, 50])
def test_it_compares_two_seconds_at_any_sample_rate(healthy, rate):
    samples = flown(copy.deepcopy(healthy[0]), 240, 12, rate, noise=0)

    found = compared(DynamicsLearner.load(healthy[1]), samples)

    assert found[: 2 * rate] == [None] * 2 * rate
    measured, predicted, _ = np.swapaxes(found[2 * rate :], 0, 1)
    velocity = np.array([each.velocity for each in samples])
    truth = (velocity[2 * rate :] - velocity[: -2 * rate]) / 2
    assert np.linalg.norm(measured - truth) < 0.1 * np.linalg.norm(truth)
    assert np.linalg.norm(predicted - truth) < 0.4 * np.linalg.norm(truth)


def test_no_rollout_spans_a_gap_and_rows_without_time_are_judged_by_one_step(healthy):
    before = flown(copy.deepcopy(healthy[0]), 240, 4)
    after = [each._replace(segment=1) for each in flown(Vehicle(), 244, 3)]
    untimed = after[-1]._replace(motion=None)

    found = compared(DynamicsLearner.load(healthy[1]), [*before, *after, untimed])

    assert np.array_equal(found[15], found[23])
    assert found[24].measured == pytest.approx((after[8].velocity - after[0].velocity) / 2)
    assert np.array_equal(found[-1].measured, untimed.acceleration)


def test_after_a_long_gap_there_is_no_verdict_until_a_new_rollout_has_ended(healthy):
    after = [each._replace(segment=1) for each in flown(Vehicle(), 304, 3)]

    found = compared(DynamicsLearner.load(healthy[1]), flown(Vehicle(), 240, 4) + after)

    assert [each is None for each in found[15:25]] == [False, *[True] * 8, False]


def test_samples_too_sparse_for_a_rollout_are_judged_by_one_step(healthy):
    samples = flown(Vehicle(), 0, 30)[::12]

    found = compared(DynamicsLearner.load(healthy[1]), samples)

    assert np.array_equal(found[-1].measured, samples[-1].acceleration)


def test_the_networks_of_the_thesis_are_rolled_out_too(simulated_rows):
    learner = DynamicsLearner(preset="fifo", max_epochs=2).fit(*np.hsplit(simulated_rows[:200], 3))
    samples = flown(Vehicle(), 0, 3)[:9]
    thrusts = np.array([each.thrust for each in samples])

    found = compared(learner, samples)[-1]

    path = learner.rollout(samples[0].velocity, (thrusts[1:] + thrusts[:-1]) / 2)
    assert found.predicted == pytest.approx((path.mean[-1] - samples[0].velocity) / 2, rel=1e-4)


def test_the_rollout_error_is_small_until_a_thruster_dies():
    settings = {"simulation.duration": 170, "simulation.fault_time": 150}
    log, signals, *_ = read_source(["simulated"], load_configuration(None, settings))
    learner = DynamicsLearner.for_signals(signals.signal_description(), signals.learner, 0)
    error, speeds = RolloutError(), {}

    for sample, time in zip(log.samples, log.seconds, strict=True):
        learner.learn_sample(sample)
        error.add(sample, learner)
        speeds[int(time)] = error.speed

    assert speeds[5] is None
    assert 0 < speeds[145] < 0.02
    assert speeds[165] > 2 * speeds[145]


def test_a_slow_sensors_noise_is_not_taken_for_the_models_doubt():
    learner, check, stds = DynamicsLearner(axes=list("uvr")), RolloutCheck(), []
    for sample in flown(Vehicle(), 0, 500, rate=1, noise=0.03):
        ready, update = learner.ready, learner.learn_sample(sample)
        if ready and (found := check.after(sample, update.prediction, learner)):
            stds.append(found.std)

    of_two_readings = 0.03 * np.sqrt(2) / 2  # over 2 s
    assert np.mean(stds[-80:]) < 0.7 * of_two_readings


def test_a_dive_whose_dvl_never_locks_is_not_told_to_proceed(healthy):
    learner, task = DynamicsLearner.load(healthy[1]), copy.deepcopy(healthy[2])
    samples = flown(Vehicle(), 1000, 40, amplitude=GENTLE / 20)
    for sample in samples:
        sample.velocity[:2] = 0

    assert {each.action for each in advised(learner, task, samples)} == {Action.UNKNOWN}
