import numpy as np
import pytest

from uncertain_dynamics.dynamics.faults.diagnosis import diagnose
from uncertain_dynamics.dynamics.faults.tracker import CONDITION, Residuals, Track


@pytest.mark.parametrize(("loss", "believed"), [(0.06, 0.0), (0.4, 0.4)])
def test_a_change_is_believed_only_as_far_as_it_exceeds_a_healthy_vehicles(
    boat_learner, loss, believed
):
    belief = boat_learner.forecaster.belief
    before = Track.first(3, 2).with_current(np.zeros(2), np.zeros((2, 2)))
    slopes = np.zeros((10, 3, len(before.mean)))
    slopes[:, 0, CONDITION.start] = np.linspace(-1, 1, 10)
    errors = Residuals(-loss * slopes[:, :, CONDITION.start], slopes, np.zeros((10, 3, 1)))
    found = diagnose(belief, errors, before.mean, before)
    assert found.part == CONDITION.start
    assert 1 - found.estimate.mean[found.part] == pytest.approx(believed, abs=0.02)
