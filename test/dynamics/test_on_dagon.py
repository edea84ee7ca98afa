"""What `adaptive` and `quantile` must reach on the real log."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import scenarios, trials
from benchmarks.trials import Fossen, alarms, learn, r2, saved, stream
from benchmarks.vehicles import at_rest
from uncertain_dynamics import DynamicsLearner


@pytest.fixture(scope="module")
def dagon(dagon_csv):
    return trials.read_log(dagon_csv)


@pytest.fixture(scope="module")
def split(dagon):
    train, _, test = dagon.thesis_split()
    return train, test


@pytest.fixture(scope="module")
def plain(split):
    return stream(*split)


def test_the_thesis_split(plain):
    assert plain.r2 >= 0.935
    assert plain.cumulative_mse <= 8
    assert plain.accepted <= 0.15
    assert len(saved(plain.learner)) <= 16e6


def test_the_last_fifth_coverage_and_alarms(dagon):
    first, last = scenarios.split_at(dagon)
    learner = DynamicsLearner()
    updates = learn(learner, first)
    velocity, thrusts, measured = trials.rollout_cases(last)
    ours = trials.final_error(learner.rollout(velocity, thrusts).mean, measured)

    assert r2(learner, last) >= 0.835
    assert all(ours < trials.final_error(Fossen(first).rollout(velocity, thrusts), measured))
    updates += learn(learner, last)
    assert trials.coverage(updates, dagon) == pytest.approx(0.9, abs=0.05)
    assert len(alarms(updates)) <= 1


def test_any_thrust_doubled_or_negated_is_flagged_and_relearnt(dagon):
    fault = scenarios.faults_in(dagon)
    for thruster in range(3):
        for gain in (2, -1):
            rows, relearnt = fault(thruster, gain)
            assert rows[0] <= 120
            assert relearnt >= 0.88


def test_newtons_around_1500_and_millimetres_score_alike(split, plain):
    def converted(log):
        millimetres = np.array([1000, 1000, 1])
        return replace(
            log,
            velocity=log.velocity * millimetres,
            thrust=1500 + log.thrust * abs(log.thrust),
            acceleration=log.acceleration * millimetres,
        )

    assert scenarios.final_r2(*map(converted, split)) == pytest.approx(plain.r2, abs=0.02)


def test_a_start_at_rest_and_lone_spikes_score_alike(split, plain):
    train, test = split
    for part, row in (("velocity", 10), ("thrust", 2000), ("acceleration", 4000)):
        train = scenarios.with_spike(train, part, row)

    score = scenarios.final_r2(scenarios.after_rest(train), test)

    assert score == pytest.approx(plain.r2, abs=0.02)


def test_an_hour_at_rest_loses_nothing(split, plain):
    learner = DynamicsLearner.load(saved(plain.learner))

    assert alarms(learn(learner, at_rest(3600))) == []
    assert r2(learner, split[1]) >= plain.r2 - 0.002


def test_quantile_needs_no_tuning(split):
    learner = DynamicsLearner(preset="quantile")
    updates = learn(learner, split[0])

    assert r2(learner, split[1]) >= 0.8
    assert np.mean([update.accepted for update in updates]) <= 0.15
