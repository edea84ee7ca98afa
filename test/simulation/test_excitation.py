"""Dither, and what a controller does with it."""

import numpy as np
import pytest

from uncertain_dynamics.simulation.excitation import Dither

TIMES = np.arange(0, 300, 0.05)


def test_offsets_are_bounded_and_tell_the_thrusters_apart():
    offsets = Dither(8, limit=0.2, seed=0)(TIMES)

    assert abs(offsets).max() <= 0.2
    assert offsets.std(axis=0) == pytest.approx([0.1] * 8, rel=0.1)
    assert abs(offsets.mean(axis=0)).max() < 0.005
    assert abs(np.corrcoef(offsets.T) - np.eye(8)).max() < 0.15


@pytest.mark.parametrize(("stop", "end"), [(1.0, 2.0), (10.0, 13.0), (19.0, 20.0)])
def test_it_ramps_in_and_out_without_a_step(stop, end):
    dither = Dither(8, limit=1, seed=0, duration=20)
    before = dither(stop)

    dither.stop(stop)

    assert np.array_equal(dither(stop), before)
    envelope = np.clip(np.minimum(TIMES, end - TIMES) / 3, 0, 1)
    assert np.all(abs(dither(TIMES)).max(axis=1) <= envelope)
    assert dither(end - 0.1).any()
