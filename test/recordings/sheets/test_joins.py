"""Joins between runs are found, and nothing that a vehicle or its sensors do is taken for one."""

import numpy as np
import pytest
from scipy.signal import lfilter

from uncertain_dynamics.recordings.sheets.joins import find_joins


def response(thrust):
    return lfilter([0.2], [1, -0.8], thrust)


NOISE = np.random.default_rng(0).normal(size=20_000)
MANOEUVRES = response(np.repeat([0, 1, -1, 0.5, 0.5, 0], 50))
AFTER_REST = np.concatenate([np.zeros(19_700), MANOEUVRES])
RUNS = {
    "no noise": MANOEUVRES,
    "long rest": AFTER_REST,
    "long rest, little noise": AFTER_REST + 1e-6 * NOISE,
    "noise alone": 0.01 * NOISE,
    "slow sensor": np.repeat(MANOEUVRES[::2], 15),
    "coarse sensor": np.round(MANOEUVRES, 2),
    "spike": MANOEUVRES + 5 * (np.arange(300) == 240),
}


def joins(speeds, slots=None):
    velocities = np.column_stack([np.zeros(len(speeds)), speeds])
    slots = np.arange(len(speeds)) if slots is None else slots
    return list(np.flatnonzero(find_joins(velocities, slots)))


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_only_the_join_of_two_runs_is_found(run):
    assert joins(np.concatenate([run, run + 2])) == [len(run)]


def test_motion_during_skipped_rows_is_no_join():
    slots = np.r_[0:20, 40:60]
    assert joins(0.01 * slots, slots) == []


def test_a_tiny_step_at_rest_is_no_join():
    speeds = AFTER_REST[-1000:] + 1e-7 * NOISE[:1000] + 1e-4 * (np.arange(1000) > 100)
    assert joins(speeds) == []
