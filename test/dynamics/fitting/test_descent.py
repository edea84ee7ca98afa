"""One step on a quadratic loss, whose optimum is known."""

import numpy as np
import pytest

from uncertain_dynamics.dynamics.fitting.descent import Linearised, descended

NONE = np.empty(0, int)


def step(objective, values, gradient, hessian, bounds, logarithms=NONE):
    def solve(added, pull):
        return np.linalg.solve(hessian + np.diag(added), pull)

    local = Linearised(gradient, hessian.diagonal(), hessian.diagonal(), solve)
    return descended(objective, values, np.array(bounds), local, 1e-9, logarithms)[0]


def test_the_rest_make_up_for_a_value_that_stops_at_its_bound():
    hessian, optimum = np.array([[1.0, 0.9], [0.9, 1.0]]), np.array([2.0, -1.0])

    def objective(values):
        return (values - optimum) @ hessian @ (values - optimum) / 2

    found = step(objective, np.zeros(2), hessian @ optimum, hessian, [[-9, -9], [1, 9]])

    assert found == pytest.approx([1, -0.1], abs=1e-5)


def test_a_logarithm_steps_as_the_value_itself_would():
    def objective(values):
        return (np.exp(values[0]) - 3) ** 2 / 2

    found = step(objective, np.zeros(1), np.array([2.0]), np.eye(1), [[-9], [9]], np.array([0]))

    assert np.exp(found) == pytest.approx([3])
