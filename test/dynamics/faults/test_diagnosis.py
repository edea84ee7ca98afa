from dataclasses import replace

import numpy as np
import pytest

from uncertain_dynamics.dynamics.faults.condition import CONDITION, ConditionFilter, Residuals
from uncertain_dynamics.dynamics.faults.diagnosis import diagnose
from uncertain_dynamics.dynamics.fitting.posterior import Posterior


def diagnosed(posterior, loss, windows, twin=0.0, model_error=0.0):
    """The errors are exactly those of a loss in the first thruster."""
    before = ConditionFilter.first(3, 2).with_current(np.zeros(2), np.zeros((2, 2)))
    slopes = np.zeros((windows, 3, len(before.mean)))
    slopes[:, 0, CONDITION.start] = (-1.0) ** np.arange(windows)
    effect = slopes[:, :, CONDITION.start]
    slopes[:, :, CONDITION.start + 1] = twin * effect
    errors = Residuals(-loss * effect, slopes, model_error * effect[:, :, None])
    return diagnose(posterior, errors, before.mean, before)


@pytest.mark.parametrize(("loss", "believed"), [(0.06, 0.0), (0.4, 0.4)])
def test_a_change_is_believed_only_as_far_as_it_exceeds_a_healthy_vehicles(
    boat_learner, loss, believed
):
    found = diagnosed(boat_learner.forecaster.posterior, loss, windows=10)
    assert found.part == CONDITION.start
    assert 1 - found.estimate.mean[found.part] == pytest.approx(believed, abs=0.02)


@pytest.mark.parametrize(
    ("relative_error", "windows", "is_fault"), [(0.05, 4, True), (0.4, 4, False), (0.4, 6, True)]
)
def test_blaming_a_vaguely_known_thruster_takes_longer(
    boat_learner, monkeypatch, relative_error, windows, is_fault
):
    posterior = replace(boat_learner.forecaster.posterior)
    monkeypatch.setattr(Posterior, "relative_error", np.array([relative_error, 0, 0, 0]))
    assert (diagnosed(posterior, 0.4, windows).margin >= 1) == is_fault


@pytest.mark.parametrize(("twin", "suspects"), [(1.0, 1), (0.0, 0)])
def test_a_thruster_that_would_explain_it_as_well_is_a_suspect(boat_learner, twin, suspects):
    found = diagnosed(boat_learner.forecaster.posterior, 0.4, windows=10, twin=twin)
    assert len(found.suspects) == suspects


def test_errors_that_the_models_own_could_explain_are_no_fault(boat_learner):
    posterior = boat_learner.forecaster.posterior
    assert diagnosed(posterior, 0.4, windows=10, model_error=0.3).margin < 1
    assert diagnosed(posterior, 0.4, windows=10).margin >= 1
