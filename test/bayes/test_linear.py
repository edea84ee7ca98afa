import numpy as np
import pytest

from uncertain_dynamics.bayes.linear import Statistics

GENERATOR = np.random.default_rng(0)
FEATURES = GENERATOR.normal(size=(30, 4))
TARGETS = GENERATOR.normal(size=(2, 30, 3))
PRECISIONS = GENERATOR.uniform(0.5, 2, (2, 30))


def summed(features, targets, precisions):
    weighted = features.T * precisions[..., None, :]
    return Statistics(weighted @ features, weighted @ targets)


WHOLE = summed(FEATURES, TARGETS, PRECISIONS)


def assert_same(first, second):
    assert first.gram == pytest.approx(second.gram)
    assert first.moment == pytest.approx(second.moment)


def test_the_statistics_of_two_parts_add_up_to_the_whole():
    first, second = (
        summed(FEATURES[part], TARGETS[:, part], PRECISIONS[:, part])
        for part in (slice(7), slice(7, None))
    )
    assert_same(first + second, WHOLE)


def test_scaling_is_weighing_every_row():
    assert_same(WHOLE.scaled(0.25), summed(FEATURES, TARGETS, PRECISIONS / 4))


def test_transforming_is_changing_the_features():
    matrix = np.arange(8.0).reshape(4, 2)
    assert_same(WHOLE.transformed(matrix), summed(FEATURES @ matrix, TARGETS, PRECISIONS))
