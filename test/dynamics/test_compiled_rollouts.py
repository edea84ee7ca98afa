"""The compiled loops against the models' plain numpy formulas."""

import numpy as np
import pytest

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.dynamics.model.integrator import accelerations


@pytest.mark.parametrize("sequences", [1, 8, 21])
def test_the_untimed_rollout_is_euler_steps_of_predict(simulated_rows, sequences):
    learner = DynamicsLearner(3, 3).fit(*np.hsplit(simulated_rows[:400], 3))
    velocity = simulated_rows[:sequences, :3] * np.geomspace(1, 60, sequences)[:, None]
    thrusts = np.random.default_rng(0).uniform(-12, 12, (sequences, 5, 3))

    path = learner.rollout(velocity, thrusts, 0.25)

    assert np.array_equal(path.mean, learner.rollout(velocity, thrusts, 0.25, std=False).mean)
    for step in range(5):
        inputs, found = (
            np.hstack([velocity, thrusts[:, step]]),
            learner.predict(velocity, thrusts[:, step]),
        )
        local = learner._engines.untimed.along(np.ascontiguousarray(inputs.T[None]))
        assert pytest.approx(found.epistemic_std**2, rel=1e-5) == local.doubt[0].T
        assert pytest.approx(found.std**2, rel=1e-5) == (local.doubt + local.noise)[0].T
        slopes = learner.jacobian(velocity, thrusts[:, step])[:, :, :3]
        assert local.slopes[0].transpose(2, 0, 1) == pytest.approx(slopes, abs=1e-8)
        velocity = velocity + 0.25 * found.mean
        assert path.mean[:, step] == pytest.approx(velocity, abs=1e-9)


def test_the_timed_sums_are_the_weights_times_the_features(rov_learner):
    belief, rng = rov_learner.forecaster.posterior, np.random.default_rng(0)
    model, weights = belief.model, belief.weights[0]
    state, drive = rng.normal(0, 0.3, (12, 19)), rng.normal(0, 0.5, (16, 19))
    state[9:] = 0  # In still water nothing but the features moves a healthy vehicle.

    found = accelerations(model.equations, state, drive, np.outer([1.0, 0.0], np.ones(19)))

    assert len(model.points)
    features = model.linearised(state.T, drive.T, np.ones(19)).features
    assert found == pytest.approx(weights @ features.T, abs=1e-10)
