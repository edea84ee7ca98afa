import numpy as np
import pytest

from uncertain_dynamics.bayes.linear import Statistics

GENERATOR = np.random.default_rng(0)
FEATURES = GENERATOR.normal(size=(30, 4))
TARGETS = GENERATOR.normal(size=(2, 30, 3))
PRECISIONS = GENERATOR.uniform(0.5, 2, (2, 30))
WHOLE = Statistics.of(FEATURES, TARGETS, PRECISIONS)


def assert_same(first, second):
    assert first.gram == pytest.approx(second.gram)
    assert first.moment == pytest.approx(second.moment)


def test_the_statistics_of_two_parts_add_up_to_the_whole():
    first, second = (
        Statistics.of(FEATURES[part], TARGETS[:, part], PRECISIONS[:, part])
        for part in (slice(7), slice(7, None))
    )
    assert_same(first + second, WHOLE)


def test_scaling_is_weighing_every_row():
    assert_same(WHOLE.scaled(0.25), Statistics.of(FEATURES, TARGETS, PRECISIONS / 4))


def test_transforming_is_changing_the_features():
    matrix = np.arange(8.0).reshape(4, 2)
    assert_same(WHOLE.transformed(matrix), Statistics.of(FEATURES @ matrix, TARGETS, PRECISIONS))


def test_the_factor_solves_weighted_ridge_regression():
    root = np.sqrt(PRECISIONS[1])[:, None]
    design = np.vstack([root * FEATURES, np.sqrt(3) * np.eye(4)])
    expected = np.linalg.lstsq(design, np.vstack([root * TARGETS[1], np.zeros((4, 3))]))[0]
    factor = WHOLE.factor(3.0)[1]
    assert np.linalg.solve(factor @ factor.T, WHOLE.moment[1]) == pytest.approx(expected)
