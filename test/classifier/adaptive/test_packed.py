"""The compiled kernels against the plain formulas, which `test_wiski.py` checks in turn."""

import numpy as np
import pytest

from uncertain_dynamics.classifier import dirichlet
from uncertain_dynamics.classifier.adaptive import experts, packed


@pytest.mark.parametrize("size", [1, 3, 4, 7, 8, 9, 16, 102])
@pytest.mark.parametrize(("rows", "n_classes"), [(1, 2), (20, 5), (203, 2)])
def test_they_equal_lapack_at_every_remainder_of_a_block(size, rows, n_classes):
    rng, likelihood = np.random.default_rng(size), dirichlet.Likelihood(n_classes, 0.1)
    features, labels = rng.normal(size=(rows, size)), rng.integers(n_classes, size=rows)
    prior, plain = 10 ** rng.uniform(-1, 4, size), likelihood.statistics(features, labels)

    ours = packed.of_batch(features, labels, n_classes, likelihood.targets, 1 / likelihood.noise)

    np.testing.assert_allclose(packed.unpack(ours, size).gram, plain.gram, atol=1e-9)
    np.testing.assert_allclose(packed.unpack(ours, size).moment, plain.moment, atol=1e-9)
    for statistics in (ours, packed.pack(plain)):
        found = experts.posterior(statistics, prior)
        for part, expected in zip(found, dirichlet.posterior(plain, prior), strict=True):
            np.testing.assert_allclose(part, expected, atol=1e-9)
    covariance = np.linalg.inv(plain.gram.mean(axis=0) + np.diag(prior))
    of_weights, of_rows = packed.variances(packed.mean_over_classes(ours), prior, features)
    np.testing.assert_allclose(of_weights, np.diag(covariance))
    np.testing.assert_allclose(of_rows, np.diag(features @ covariance @ features.T))


def test_a_precision_that_is_not_positive_definite_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        experts.posterior(packed.zeros(2, 5), np.array([1, 1, -1.0, 1, 1]))
