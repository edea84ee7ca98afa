"""The adjoint's slopes against finite differences, and the numpy model against the compiled one."""

from dataclasses import replace

import numpy as np
import pytest

from uncertain_dynamics.dynamics.fitting.sensitivity import predicted, sensitivity


@pytest.fixture
def case(rov_learner):
    model, buffer = (
        rov_learner.forecaster.posterior.model,
        rov_learner._engines.timed.buffer[20::25],
    )
    condition = buffer.condition * np.linspace(0.6, 1.4, buffer.condition.shape[1])
    weights = model.weights + np.random.default_rng(1).normal(0, 0.01, model.weights.shape)
    return replace(model, weights=weights, stride=1), replace(buffer, condition=condition)


@pytest.mark.parametrize("part", ["weights", "actuators", "current", "condition"])
def test_each_slope_matches_a_finite_difference(case, part):
    model, buffer = case
    found = sensitivity(model, buffer)
    slopes = {
        "weights": found.by_model[:, :, : model.weights.size],
        "actuators": found.by_model[:, :, model.weights.size :],
        "current": found.by_current,
        "condition": found.by_condition,
    }[part]
    nudge = 1e-6 * np.random.default_rng(0).random(slopes.shape[2])
    if hasattr(model, part):
        values = getattr(model, part)
        model = replace(model, **{part: values + nudge.reshape(values.shape)})
    else:
        buffer = replace(buffer, **{part: getattr(buffer, part) + nudge})
    change = (predicted(model, buffer) - found.predicted).reshape(len(buffer), -1)
    assert np.linalg.norm(change - slopes @ nudge) < 0.02 * np.linalg.norm(change)


def test_the_features_give_the_compiled_acceleration(rov_learner):
    rng, forecaster = np.random.default_rng(0), rov_learner.forecaster
    forecaster = replace(forecaster, condition=np.append(np.ones(9), 0))
    velocity, drive = rng.normal(0, 0.3, (5, 6)), forecaster.held(rng.uniform(-1, 1, (5, 8)))
    state = np.hstack([velocity, np.tile([0, 0, 1, 0, 0, 0], (5, 1))])
    expected = (
        forecaster.posterior.model.features(state, drive.T) @ forecaster.posterior.weights[0].T
    )
    assert forecaster.acceleration(velocity, drive)[0] == pytest.approx(expected, abs=1e-9)
