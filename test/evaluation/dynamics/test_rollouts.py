from dataclasses import replace

import numpy as np
import pytest

from uncertain_dynamics.evaluation.dynamics.rollouts import find_windows
from uncertain_dynamics.recordings.dataset import Dataset
from uncertain_dynamics.signals.types import SECOND


def exact_log(rows, period):
    """A vehicle whose acceleration is its thrust."""
    thrust = np.random.default_rng(0).normal(size=(rows, 1))
    velocity = period * (thrust.cumsum(axis=0) - thrust)
    stamps = np.arange(rows) * round(period * SECOND)
    return Dataset(stamps, 0 * stamps, velocity, thrust, thrust[:, :0], thrust)


def error_of_the_true_model(windows):
    return windows.rmse(windows.integrate(lambda velocity, thrust, context: thrust)).max()


def test_the_period_comes_from_the_stamps():
    windows = find_windows(exact_log(200, 0.1))

    assert windows.seconds[[0, -1]] == pytest.approx([0.1, 5])
    assert error_of_the_true_model(windows) < 1e-12


def test_no_window_crosses_a_segment_or_a_lost_sample():
    data = exact_log(120, 0.25)
    segment = np.arange(120) // 60
    data = replace(data, segment=segment, velocity=data.velocity + 100 * segment[:, None])

    windows = find_windows(data[np.arange(120) != 30])

    assert len(windows.start) == 10 + 9 + 40
    assert error_of_the_true_model(windows) < 1e-12


def test_short_segments_shorten_the_horizon():
    data = exact_log(40, 0.25)

    assert find_windows(replace(data, segment=np.arange(40) // 5)).seconds[-1] == 1
    assert find_windows(replace(data, segment=np.arange(40))) is None
    assert find_windows(data[:1]) is None
