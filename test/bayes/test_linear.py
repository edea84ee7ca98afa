import numpy as np
import pytest

from uncertain_dynamics.bayes.linear import Statistics, covariance, posterior_factor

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


@pytest.mark.parametrize("prior", [0.7, np.array([0.1, 2, 3, 9]), np.eye(4) + 0.5])
def test_the_posterior_is_that_of_least_squares_with_the_prior_as_more_rows(prior):
    full = prior if np.ndim(prior) == 2 else prior * np.eye(4)
    rows = np.vstack([FEATURES, np.linalg.cholesky(full).T])
    expected = np.linalg.lstsq(rows, np.vstack([TARGETS[0], np.zeros((4, 3))]), rcond=None)[0]
    statistics = Statistics.of(FEATURES, TARGETS[0])

    assert statistics.posterior_mean(prior) == pytest.approx(expected)
    assert covariance(posterior_factor(statistics.gram, prior)) @ rows.T @ rows == pytest.approx(
        np.eye(4)
    )


def test_a_singular_precision_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        Statistics.of(np.zeros((5, 2)), np.ones((5, 1))).posterior_mean(0.0)


def test_rows_and_process_noise_in_turn_are_a_kalman_filter():
    mean, spread, walk = np.zeros((4, 3)), np.eye(4) / 0.5, np.diag([0.3, 0.3, 0, 0])
    statistics = Statistics(0.5 * np.eye(4), np.zeros((4, 3)))
    for row, target in zip(FEATURES, TARGETS[0], strict=True):
        gain = spread @ row / (row @ spread @ row + 1)
        mean = mean + np.outer(gain, target - row @ mean)
        spread = spread - np.outer(gain, row @ spread) + walk
        statistics = (statistics + Statistics.of(row[None], target[None])).add_process_noise(2, 0.3)

    assert statistics.posterior_mean(0.0) == pytest.approx(mean)
    assert np.linalg.inv(statistics.gram) == pytest.approx(spread)
