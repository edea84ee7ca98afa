"""The filter's waves, on windows whose errors are made up."""

import numpy as np
import pytest

from uncertain_dynamics.dynamics.faults.condition import ConditionFilter, Window
from uncertain_dynamics.dynamics.fitting.fit import DRAWS


@pytest.fixture
def posterior(boat_learner):
    return boat_learner.forecaster.posterior


def filtered(posterior, surge_errors):
    """Return each window's wave error and disturbance in surge, in deviations of the fit."""
    estimate, noise, found = (
        ConditionFilter.first(posterior.model.layout),
        posterior.noise_at(1),
        [],
    )
    slopes = np.zeros((3, len(estimate.mean)))
    # The disturbance, the waves, their quarter turn, and the noise at the start and at the end.
    slopes[:, estimate.lasting :][:, :15] = np.kron([1, 1, 0, -0.5, 1], np.eye(3))
    for error in surge_errors:
        window = Window(noise * [error, 0, 0], slopes, False)
        estimate, _ = estimate.after(posterior, window, False, True)
        found.append([estimate.swing(window)[0], estimate.disturbance(window)[0][0]])
    return np.transpose(found) / noise[0]


@pytest.mark.parametrize("period", [4, 5, 6, 8])
def test_an_error_that_swings_is_soon_put_down_to_waves_and_is_no_disturbance(posterior, period):
    swing = 8 * np.sin(2 * np.pi * np.arange(1, 61) / period)

    waves, disturbance = filtered(posterior, swing)[:, 40:]

    assert abs(waves - swing[40:]).max() < 2
    assert abs(disturbance).max() < 1.5


def test_a_steady_push_is_a_disturbance_and_no_wave(posterior):
    waves, disturbance = filtered(posterior, np.full(30, 8.0))[:, 10:]

    assert abs(waves).max() < 1
    assert disturbance.min() > 6


def test_the_pull_of_a_tether_at_speed_is_a_usual_error(posterior):
    estimate, noise = ConditionFilter.first(posterior.model.layout), posterior.noise_at(1)
    slopes = np.zeros((3, len(estimate.mean)))
    slopes[:, -DRAWS - 3 : -DRAWS] = np.diag(noise * [3, 0, 0])

    usual = estimate.usual_error(posterior, Window(np.zeros(3), slopes, False))

    assert usual / noise == pytest.approx([np.sqrt(10), 1, 1])
