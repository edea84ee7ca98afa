"""The adjoint's slopes against finite differences, and the numpy model against the compiled one."""

from dataclasses import replace

import numpy as np
import pytest

from uncertain_dynamics.dynamics.fitting.loss import whitened, whiteners
from uncertain_dynamics.dynamics.fitting.sensitivity import predicted, sensitivity
from uncertain_dynamics.dynamics.model.integrator import accelerations


@pytest.fixture
def case(rov_learner):
    fit = rov_learner.forecaster.posterior.fit
    model, buffer = fit.model, fit.stretches[20::25]
    condition = buffer.condition * np.linspace(0.6, 1.4, buffer.condition.shape[1])
    weights = model.weights + np.random.default_rng(1).normal(0, 0.01, model.weights.shape)
    return replace(model, weights=weights, stride=1), replace(buffer, condition=condition)


@pytest.mark.parametrize("part", ["weights", "actuators", "current", "condition", "start"])
def test_each_slope_matches_a_finite_difference(case, part):
    model, buffer = case
    found = sensitivity(model, buffer)
    slopes = {
        "weights": found.by_model[:, :, : model.weights.size],
        "actuators": found.by_model[:, :, model.weights.size :],
        "current": found.by_current,
        "condition": found.by_condition,
        "start": found.by_start,
    }[part]
    nudge = 1e-6 * np.random.default_rng(0).random(slopes.shape[2])
    if hasattr(model, part):
        values = getattr(model, part)
        model = replace(model, **{part: values + nudge.reshape(values.shape)})
    else:
        buffer = replace(buffer, **{part: getattr(buffer, part) + nudge})
    change = (predicted(model, buffer) - found.predicted).reshape(len(buffer), -1)
    assert np.linalg.norm(change - slopes @ nudge) < 0.02 * np.linalg.norm(change)


@pytest.mark.parametrize("stride", [1, 5])
def test_mixed_slopes_are_the_mixture_of_the_plain_ones(case, stride):
    model, buffer = replace(case[0], stride=stride), case[1]
    count = buffer.targets.shape[1]
    mixing = np.tril(np.random.default_rng(0).normal(size=(len(buffer), 6, count, count)))

    plain, mixed = (
        sensitivity(model, buffer, mixing=each).by_model.reshape(len(buffer), count, 6, -1)
        for each in (None, mixing)
    )

    assert np.linalg.norm(mixed - whitened(mixing, plain)) < 1e-4 * np.linalg.norm(mixed)


def test_whitened_errors_are_independent_whatever_was_not_seen_and_the_first_counts_less():
    correlation, noise = 0.8 ** abs(np.subtract.outer(range(4), range(4))), np.arange(1.0, 5)
    seen = np.array([[1.0, 1, 1, 1], [1, 0, 1, 1]])

    mixing = whiteners(noise[:, None], correlation[None], seen[:, :, None])[:, 0]

    covariance = mixing @ (noise[:, None] * correlation * noise) @ mixing.transpose(0, 2, 1)
    assert covariance == pytest.approx(seen[:, None] * np.diag([0.36, 1, 1, 1]), abs=1e-9)


@pytest.mark.parametrize("count", [1, 8, 19])
def test_the_compiled_acceleration_is_the_plain_one(case, count):
    model, rng = case[0], np.random.default_rng(0)
    state, drive = rng.normal(0, 0.3, (count, 12)), rng.normal(0, 0.5, (count, 16))
    condition = rng.uniform(0.5, 1.5, (count, model.layout.sizes["parts"]))

    found = accelerations(model.equations, state.T, drive.T, condition.T)

    assert len(model.points)
    assert pytest.approx(model.acceleration(state, drive, condition), abs=1e-10) == found.T


def test_the_slopes_of_an_unstable_model_stay_finite(case):
    model, buffer = case
    weights = np.zeros_like(model.weights)
    np.fill_diagonal(weights, -200)  # far too quick for the step
    at_rest = replace(buffer, start=0 * buffer.start, current=0 * buffer.current)

    assert np.isfinite(sensitivity(replace(model, weights=weights), at_rest).by_model).all()
