"""What `adaptive` and `quantile` must reach on the real log's rows, without their time."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.trials import read_log
from benchmarks.vehicles import at_rest, joined
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.evaluation import scores


@pytest.fixture(scope="module")
def dagon(dagon_csv):
    return read_log(dagon_csv)


def learn(learner, log):
    rows = zip(log.velocity, log.thrust, log.acceleration, strict=True)
    return [learner.learn_one(*row) for row in rows]


def r2(learner, log):
    return scores.r2(log.acceleration, learner.predict(log.velocity, log.thrust).mean)


def test_the_thesis_split_in_other_units_after_a_start_at_rest(dagon):
    def converted(log):
        millimetres = np.array([1000, 1000, 1])
        return replace(
            log,
            velocity=log.velocity * millimetres,
            thrust=1500 + 30 * log.thrust,
            acceleration=log.acceleration * millimetres,
        )

    train, _, test = dagon.thesis_split()
    learner = DynamicsLearner()

    learn(learner, converted(joined(at_rest(300), train)))

    assert r2(learner, converted(test)) >= 0.93
    assert len(learner.to_bytes()) <= 16e6


def test_the_last_fifth_and_the_bands(dagon):
    split, learner = int(0.8 * len(dagon)), DynamicsLearner()

    found = [update.prediction for update in learn(learner, dagon[:split])[100:]]

    assert r2(learner, dagon[split:]) >= 0.83
    mean, std = np.array([(each.mean, each.std) for each in found]).swapaxes(0, 1)
    covered = scores.coverage(dagon.acceleration[100:split], mean, std)
    assert covered == pytest.approx([0.9] * 3, abs=0.03)


def test_quantile_needs_no_tuning(dagon):
    train, _, test = dagon.thesis_split()
    learner = DynamicsLearner(preset="quantile")

    updates = learn(learner, train)

    assert r2(learner, test) >= 0.8
    assert np.mean([update.accepted for update in updates]) <= 0.15
