"""The thesis's six strategies, rule by rule and on its own protocol."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from properties import SEEDED
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.dynamics.ensemble.buffer import Buffer
from uncertain_dynamics.dynamics.ensemble.selection import Offer, select
from uncertain_dynamics.dynamics.settings import LearnerSettings
from uncertain_dynamics.recordings.dataset import read_dataset
from uncertain_dynamics.recordings.source import open_source


def choices(preset, uncertainty, stored=(0.05, 0.03, 0.04), times=1):
    """Offer a sample to a buffer whose inputs are their own uncertainties."""
    inputs, rng = np.array(stored)[:, None], np.random.default_rng(0)
    buffer = Buffer(inputs, 0 * inputs)
    chosen = LearnerSettings.parse({"preset": preset})
    offer = Offer(np.zeros(1), uncertainty, chosen.threshold, buffer, np.ravel, chosen, rng)
    return [select(offer) for _ in range(times)]


def test_the_baselines_ignore_uncertainty():
    assert set(choices("fifo", 0, times=50)) == {0}
    assert set(choices("firo", 0, times=50)) == {0, 1, 2}
    assert choices("riro", 0, times=5000).count(None) == pytest.approx(4000, abs=100)


def test_threshold_admits_above_t_and_evicts_at_random():
    assert choices("threshold", 0.0156) == [None]
    assert set(choices("threshold", 0.0157, times=50)) == {0, 1, 2}


def test_greedy_replaces_the_most_certain_sample_with_a_less_certain_one():
    assert choices("greedy", 0.03) == [None]
    assert choices("greedy", 0.031) == [1]
    assert choices("greedy", 0.002, stored=(0.5, 0.001)) == [1]


def test_threshold_greedy_needs_both():
    assert choices("threshold-greedy", 0.025) == [None]
    assert choices("threshold-greedy", 0.0228, stored=(0.5, 0.001)) == [None]
    assert choices("threshold-greedy", 0.023, stored=(0.5, 0.001)) == [1]


def test_quantile_drops_the_most_crowded_sample_even_if_that_is_the_offer():
    assert choices("quantile", 1, stored=(5.0, 5.1, 5.5, 9.0)) == [1]
    assert choices("quantile", 1, stored=(-0.1, 0.5, 9.0)) == [None]


def test_the_quantile_gate_is_that_quantile_of_the_uncertainties_so_far():
    learner = DynamicsLearner(1, 1, preset="quantile", buffer_size=10, members=2, max_epochs=1)
    rows = np.random.default_rng(0).normal(size=(62, 3, 1))

    *earlier, last = [learner.learn_one(*row) for row in rows][10:]

    uncertainties = [update.uncertainty for update in earlier]
    assert last.threshold == pytest.approx(np.quantile(uncertainties, 0.7))


@SEEDED
@given(st.integers(1, 6), st.lists(st.integers(0, 100), max_size=30))
def test_the_buffer_stays_bounded_paired_and_in_order(capacity, evictions):
    buffer, expected = Buffer(np.empty((0, 1)), np.empty((0, 1))), []
    for value, eviction in enumerate(evictions):
        evict = eviction % capacity if len(buffer) == capacity else None
        buffer = buffer.with_sample(np.array([value]), np.array([-value]), evict)
        expected = [each for index, each in enumerate(expected) if index != evict] + [value]
        assert len(buffer) <= capacity
        assert list(buffer.inputs[:, 0]) == list(-buffer.targets[:, 0]) == expected


def test_threshold_uses_about_as_many_points_of_dagon_as_the_thesis(dagon_csv):
    data, _ = read_dataset(*open_source(str(dagon_csv), load_configuration()))
    train, validation, test = data.thesis_split()
    assert (len(train), len(validation), len(test)) == (6940, 2313, 2313)
    assert np.array_equal(test.velocity[:2], data.velocity[[2, 7]])
    assert np.array_equal(validation.velocity[:2], data.velocity[[3, 8]])
    assert len(set(data.segment)) == 8

    learner = DynamicsLearner(preset="threshold")
    rows = zip(train.velocity, train.thrust, train.acceleration, strict=True)
    accepted = [learner.learn_one(*row).accepted for row in rows]

    assert all(accepted[:100])
    assert 1700 <= sum(accepted[100:]) <= 2200
