"""What the learner says about its own errors, on a plant whose truth is known."""

import numpy as np
import pytest

from uncertain_dynamics.dynamics.learner import DynamicsLearner

NOISE, DAMPING = 0.2, 2.0


def truth(velocity, thrust):
    return np.sin(2 * thrust) - DAMPING * velocity


def rows(count, seed, low=-1, high=1):
    rng = np.random.default_rng(seed)
    velocity, thrust = rng.uniform(low, high, (2, count, 1))
    return velocity, thrust, truth(velocity, thrust) + rng.normal(0, NOISE, (count, 1))


@pytest.fixture(scope="module")
def learner():
    return DynamicsLearner(1, 1, buffer_size=40).fit(*rows(2000, seed=0))


def test_the_epistemic_std_is_the_size_of_the_error_against_the_truth(learner):
    velocity, thrust, _ = rows(300, seed=99)
    scores = []
    for seed in range(6):
        prediction = (
            DynamicsLearner(1, 1, buffer_size=40).fit(*rows(200, seed)).predict(velocity, thrust)
        )
        scores.append((prediction.mean - truth(velocity, thrust)) / prediction.epistemic_std)

    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.5
    informed = learner.predict(velocity, thrust).epistemic_std
    assert informed.mean() < 0.7 * prediction.epistemic_std.mean()
    assert learner.predict([0], [2.5]).epistemic_std > 5 * informed.mean()


def test_drag_damps_the_std_of_a_rollout_as_it_damps_the_plants_noise(learner):
    dt, rng, velocity = 0.1, np.random.default_rng(0), np.zeros(4000)
    for _ in range(60):
        velocity += dt * (truth(velocity, 0.3) + rng.normal(0, NOISE, len(velocity)))

    path = learner.rollout([0.0], np.full((60, 1), 0.3), dt)

    assert 0.9 < path.std[-1, 0] / velocity.std() < 1.5


def test_a_full_buffer_admits_new_ground_and_little_else():
    learner = DynamicsLearner(1, 1, buffer_size=20)

    def accepted(*table):
        return sum(learner.learn_one(*row).accepted for row in zip(*table, strict=True))

    accepted(*rows(500, seed=0, high=0))
    assert len(learner.stored) == 20
    assert accepted(*rows(200, seed=1, high=0)) < 20
    assert accepted(*rows(200, seed=2, low=0)) > 10
    assert 7 <= np.all(learner.stored > 0, axis=1).sum() <= 13
