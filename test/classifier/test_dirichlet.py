"""The compiled Cholesky solution against numpy's, and the statistics against their definition."""

import numpy as np
import pytest

from uncertain_dynamics.classifier import dirichlet
from uncertain_dynamics.classifier.dirichlet import Likelihood, Statistics


def drawn(rows, size, n_classes):
    rng = np.random.default_rng(size)
    return rng.normal(size=(rows, size)), rng.integers(n_classes, size=rows)


@pytest.mark.parametrize("size", [1, 3, 7, 8, 9, 16, 102])
@pytest.mark.parametrize(("rows", "n_classes"), [(1, 2), (20, 5), (203, 2)])
def test_the_posterior_is_exact_at_every_remainder_of_a_block(size, rows, n_classes):
    statistics = Likelihood(n_classes, 0.1).statistics(*drawn(rows, size, n_classes))
    prior = 10 ** np.random.default_rng(0).uniform(-1, 4, size)
    precisions = statistics.gram + np.diag(prior)

    found = dirichlet.posterior(statistics, prior)
    whitener = dirichlet.whitener(statistics.gram[0], prior)

    mean = np.linalg.solve(precisions, statistics.moment[..., None])[..., 0]
    np.testing.assert_allclose(found.mean, mean, atol=1e-9)
    assert found.fit == pytest.approx(np.vdot(mean, statistics.moment) / 2)
    assert found.complexity == pytest.approx(np.linalg.slogdet(precisions / prior)[1].sum() / 2)
    np.testing.assert_allclose(whitener.T @ whitener, np.linalg.inv(precisions[0]), atol=1e-9)


def test_statistics_follow_their_rows_through_sums_weights_and_a_change_of_features():
    likelihood, (features, labels) = Likelihood(3, 0.1), drawn(30, 4, 3)
    matrix, (targets, noise) = np.arange(8.0).reshape(4, 2), likelihood.regression(labels)
    first = likelihood.statistics(features[:7], labels[:7])
    second = likelihood.statistics(features[7:], labels[7:], 0.25)

    first.absorb(second, kept=0.25)
    found, changed = first.transformed(matrix), features @ matrix

    assert found.gram == pytest.approx(changed.T / (4 * noise[:, None]) @ changed)
    assert found.moment == pytest.approx(targets / (4 * noise) @ changed)


@pytest.mark.parametrize(
    ("prior", "cause"), [([1, -1.0, 1], "not positive definite"), ([1, 1.0], "differ in size")]
)
def test_a_prior_that_does_not_fit_is_refused(prior, cause):
    with pytest.raises(ValueError, match=cause):
        dirichlet.posterior(Statistics(np.zeros((2, 3, 3)), np.zeros((2, 3))), np.array(prior))
