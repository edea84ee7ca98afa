"""The contract that every online preset keeps."""

import numpy as np
import pytest

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.dynamics.settings import PRESETS
from uncertain_dynamics.evaluation import scores

ONLINE = [name for name in PRESETS if name != "offline"]


def learn(learner, rows):
    return [learner.learn_one(row[:3], row[3:6], row[6:]) for row in rows]


def outputs(learner, rows):
    prediction = learner.predict(rows[:, :3], rows[:, 3:6])
    return np.array([prediction.mean, prediction.epistemic_std, prediction.std])


@pytest.fixture(scope="module")
def shuffled(simulated_rows):
    return np.random.default_rng(0).permutation(simulated_rows)


@pytest.mark.parametrize("preset", ONLINE)
def test_it_is_blank_until_ready_and_then_learns(preset, shuffled):
    learner = DynamicsLearner(preset=preset)
    blank = learner.predict([0, 0, 0], [1, 1, 1])
    assert (learner.ready, list(blank.mean), list(blank.std)) == (False, [0] * 3, [np.inf] * 3)

    learn(learner, shuffled[:100])
    assert learner.ready
    learn(learner, shuffled[100:300])

    mean, epistemic, std = outputs(learner, shuffled[300:])
    assert scores.r2(shuffled[300:, 6:], mean) > 0.5
    assert np.all((epistemic > 0) & (epistemic <= std))
    assert learner.predict(shuffled[300, :3], shuffled[300, 3:6]).mean == pytest.approx(mean[0])


@pytest.mark.parametrize("preset", ONLINE)
def test_bad_input_changes_nothing_and_a_seed_fixes_the_result(preset, shuffled):
    clean, abused = DynamicsLearner(preset=preset, seed=1), DynamicsLearner(preset=preset, seed=1)
    good = [[0.1] * 3] * 3
    for rows in (shuffled[:50], shuffled[50:110], shuffled[110:130]):
        learn(clean, rows)
        learn(abused, rows)
        for place, name in enumerate(["velocity", "thrust", "acceleration"]):
            for bad in ([0, np.nan, 0], [0, np.inf, 0], [0, 1e300, 0], [0, 0], good, "abc", None):
                with pytest.raises(ValueError, match=name):
                    abused.learn_one(*good[:place], bad, *good[place + 1 :])
        with pytest.raises(ValueError, match="as many"):
            abused.fit(good, good, good[:2])

    assert np.array_equal(outputs(clean, shuffled), outputs(abused, shuffled))


def test_another_seed_gives_another_ensemble(shuffled):
    first, second = (DynamicsLearner(preset="threshold", seed=seed) for seed in (0, 1))
    learn(first, shuffled[:100])
    learn(second, shuffled[:100])

    assert not np.allclose(outputs(first, shuffled), outputs(second, shuffled))


@pytest.mark.parametrize("preset", list(PRESETS))
def test_any_sizes_and_context_can_be_fitted(preset):
    inputs = np.random.default_rng(0).uniform(-1, 1, (400, 8))
    velocity, thrust, context = inputs[:, :2], inputs[:, 2:7], inputs[:, 7:]
    acceleration = thrust[:, 3:] - velocity + 2 * context
    learner = DynamicsLearner(2, 5, 1, preset=preset)

    learner.fit(velocity[:300], thrust[:300], acceleration[:300], context=context[:300])

    predicted = learner.predict(velocity[300:], thrust[300:], context=context[300:])
    assert scores.r2(acceleration[300:], predicted.mean) > 0.95
    with pytest.raises(ValueError, match="context"):
        learner.predict(velocity, thrust)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"preset": "best"}, "unknown preset 'best'"),
        ({"bufer_size": 5}, "did you mean 'buffer_size'"),
        ({"buffer_size": 0}, "buffer_size"),
        ({"n_velocities": 0}, "n_velocities"),
        ({"n_thrusters": 65}, "limit of 64"),
        ({"seed": -1}, "seed"),
        ({"preset": "fifo", "backend": "torch", "device": "abacus"}, "abacus"),
    ],
)
def test_a_bad_setting_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        DynamicsLearner(**arguments)


def test_the_offline_preset_refuses_single_samples():
    with pytest.raises(ValueError, match="fit"):
        DynamicsLearner(preset="offline").learn_one([0] * 3, [0] * 3, [0] * 3)


def test_the_torch_back_end_learns_the_same_model(shuffled):
    learners = [
        DynamicsLearner(preset="threshold", backend=backend, max_epochs=3)
        for backend in ("numba", "torch")
    ]
    for learner in learners:
        learn(learner, shuffled[:105])

    assert outputs(learners[0], shuffled) == pytest.approx(outputs(learners[1], shuffled), abs=2e-3)


def test_a_setting_that_the_preset_ignores_is_pointed_out(caplog):
    DynamicsLearner(buffer_size=50)
    DynamicsLearner(preset="threshold", units=5)
    assert not caplog.text

    DynamicsLearner(units=5)
    assert "no use for units" in caplog.text
