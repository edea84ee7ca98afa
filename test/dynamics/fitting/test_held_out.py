import numpy as np
import pytest

from uncertain_dynamics.dynamics.fitting.buffer import HORIZONS
from uncertain_dynamics.dynamics.fitting.held_out import HeldOutErrors


def test_a_horizon_that_a_slow_sensor_misses_is_widened_like_the_others():
    held_out, ones = HeldOutErrors.empty(1), np.ones((len(HORIZONS), 1))
    seen = np.array(HORIZONS)[:, None] % 20 == 0
    for error in np.random.default_rng(0).normal(size=(300, *ones.shape)):
        held_out = held_out.after(error, ones, ones, seen)

    assert held_out.widening() == pytest.approx(ones, abs=0.15)
