"""Learners that each release saved, from simulated data. Never rewrite one: add another.

`learners.json` has the `answers` that the release `4a82081` gives for each.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from flights import fly, score, teach
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.simulation.dive import dive

FOLDER = Path(__file__).parents[1] / "checkpoints"
EXPECTED = json.loads((FOLDER / "learners.json").read_text())
CURRENT = (0.2, -0.1)


def answers(learner):
    velocity, thrust = [0.1, 0, 0.1], [5, -3, 2] if learner.n_thrusters == 3 else [0.6, 0.3]
    prediction, health = learner.predict(velocity, thrust), learner.health()
    path = learner.rollout(velocity, np.outer(np.linspace(1, 0, 8), thrust))
    return {
        "version": learner.model_version,
        "mean": prediction.mean,
        "std": prediction.std,
        "slope": learner.jacobian(velocity, thrust)[0],
        "end": path.mean[-1],
        "effectiveness": health.effectiveness,
        "alarms": len(health.faults),
        "current": learner.current.mean,
    }


def opened(name):
    return DynamicsLearner.load(FOLDER / f"learner_{name}.ckpt")


@pytest.mark.parametrize("name", EXPECTED)
def test_it_answers_as_it_did_also_once_saved_again(name):
    learner = opened(name)

    for each in (learner, DynamicsLearner.load(learner.to_bytes())):
        for key, found in answers(each).items():
            assert found == pytest.approx(EXPECTED[name][key], abs=2e-6), key


@pytest.mark.parametrize("name", ["adaptive_1", "untimed_2", "trial_2", "both_2", "unready_2"])
def test_a_model_without_time_goes_on_learning(name, simulated_rows):
    learner, (velocity, thrust, acceleration) = opened(name), np.hsplit(simulated_rows, 3)
    version = learner.model_version

    for row in zip(velocity[:900], thrust, acceleration, strict=False):
        learner.learn_one(*row)

    assert learner.model_version > version
    assert scores.r2(acceleration[900:], learner.predict(velocity[900:], thrust[900:]).mean) > 0.9


@pytest.mark.parametrize("name", ["quantile_1", "threshold_1", "quantile_2"])
def test_an_ensemble_goes_on_learning(name, simulated_rows):
    learner = opened(name)

    for row in simulated_rows[:200]:
        learner.learn_one(*np.split(row, 3))

    assert learner.model_version > EXPECTED[name]["version"]


@pytest.mark.parametrize(("name", "gain"), [("timed_2", 1), ("alarm_2", 0.3)])
def test_a_timed_model_goes_on_learning_in_its_condition(name, gain):
    learner = opened(name)
    flights = [fly(60, seed, current=CURRENT, change=lambda _: (gain, 1, 1)) for seed in (7, 8)]

    assert not any(update.shifted for update in teach(learner, flights[0]))

    assert learner.model_version > EXPECTED[name]["version"]
    assert learner.health().thruster == (None if gain == 1 else 0)
    assert score(learner, flights[1]) < 0.08


def test_six_axes_answer_as_they_did_and_then_learn_with_the_terms_of_lift():
    learner = opened("six_axes_2")
    version = learner.model_version
    velocity, thrust = [-0.3, 0.1, 0.1, 0.1, -0.1, 0.2], np.linspace(-0.3, 0.4, 8)
    end = [-0.3568728, 0.1176093, 0.2967405, -0.0069607, 0.0104171, 0.3074911]
    std = [0.0725019, 0.0589623, 0.0248518, 0.156536, 0.186856, 0.1024791]

    assert learner.rollout(velocity, [thrust] * 8).mean[-1] == pytest.approx(end, abs=2e-6)
    assert learner.predict(velocity, thrust).epistemic_std == pytest.approx(std, abs=2e-6)

    log = dive(40, mission="piloting", seed=1, dither=0.2, rate=10)
    teach(learner, (log.time, log.velocity, log.commands, log.attitude))
    assert learner.model_version > version
    assert learner.rollout_score < 0.5
