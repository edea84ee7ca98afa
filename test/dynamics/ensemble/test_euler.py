import numpy as np
import pytest

from uncertain_dynamics.dynamics.ensemble.euler import EulerPredictor
from uncertain_dynamics.dynamics.interface import Plan, Prediction


class Drag(EulerPredictor):
    """v' = -v, with an error of 0.2."""

    def predict(self, rows):
        return Prediction(-rows.velocity, 0 * rows.velocity, np.full_like(rows.velocity, 0.2))

    def jacobian(self, rows):
        return -np.ones((len(rows.velocity), 1, 1))


def test_a_lasting_error_adds_up_until_the_drag_balances_it():
    plan = Plan(np.ones((1, 1)), None, np.empty((1, 0, 0)), np.empty((1, 30, 0)), 0.1)

    path = Drag().rollout(plan, std=True)

    decay = 0.9 ** np.arange(1, 31)
    assert path.mean.ravel() == pytest.approx(decay)
    assert path.std.ravel() == pytest.approx(0.2 * (1 - decay))
