"""The sparse GP against a dense one, written from the textbook in function space."""

import numpy as np
import pytest
from uncertain_dynamics.bayes.linear import Statistics
from uncertain_dynamics.dynamics.adaptive.basis import Basis, Hyperparameters
from uncertain_dynamics.dynamics.adaptive.expert import Expert
from uncertain_dynamics.dynamics.adaptive.posterior import Posterior
from uncertain_dynamics.dynamics.ranges import Range

RNG = np.random.default_rng(0)
INPUTS, QUERIES = RNG.uniform(-1, 1, (40, 3)), RNG.uniform(-1.5, 1.5, (25, 3))
TARGETS = np.sin(3 * INPUTS[:, :2] * INPUTS[:, 2:]) + RNG.normal(0, 0.1, (40, 2))
UNIT = Range(-np.ones(3), np.ones(3))
LENGTHSCALES, PRIOR = np.array([0.3, 0.4, 0.5]), np.array([0.3, 2.0, 0.05])
HYPERPARAMETERS = Hyperparameters.default(3, 2)._replace(
    lengthscales=LENGTHSCALES, nugget=1e-10, prior_precisions=PRIOR[None]
)


def basis_on(points, covered=UNIT):
    return Basis(covered, points, 2, HYPERPARAMETERS)


def cauchy(first, second):
    return 1 / (1 + np.mean(((first[:, None] - second) / LENGTHSCALES) ** 2, axis=2)) / PRIOR[2]


def of_terms(first, second):
    """The covariance of the linear model: 1 and the inputs, then the curved terms."""

    def terms(inputs):
        u, v, x = inputs.T
        splines = [0.5 * x * x, *(0.5 * (x - knot) * abs(x - knot) for knot in (-0.5, 0.5))]
        curved = np.array([u * v, u * abs(u), v * abs(v), x * abs(x), *splines])
        return np.vstack(
            [np.array([0 * u + 1, u, v, x]) / PRIOR[0] ** 0.5, curved / PRIOR[1] ** 0.5]
        )

    return terms(first).T @ terms(second)


def dense_gp(kernel):
    """Rasmussen and Williams, equations 2.25 and 2.26, with a noise variance of 1."""
    between = kernel(QUERIES, INPUTS) + of_terms(QUERIES, INPUTS)
    gain = between @ np.linalg.inv(kernel(INPUTS, INPUTS) + of_terms(INPUTS, INPUTS) + np.eye(40))
    prior = np.diag(cauchy(QUERIES, QUERIES) + of_terms(QUERIES, QUERIES))
    return gain @ TARGETS, prior - np.sum(gain * between, axis=1)


def taught(basis):
    rows = Statistics.of(basis.features(INPUTS), TARGETS)
    return Expert.blank(basis, 2).absorbing(rows, count=0, n_terms=basis.n_terms)


def predicted(basis, expert, queries=QUERIES):
    solved = expert.solved(basis, Expert.blank(basis, 2).archive)
    posterior = Posterior.of(
        basis, solved.weights, solved.archive.gram, solved.prior_precision(basis)
    )
    mean, variance = posterior.predict(queries)
    return mean, variance[:, 0]


def assert_same(ours, expected, tolerance=1e-6):
    for part, expected_part in zip(ours, expected, strict=True):
        assert part == pytest.approx(expected_part, abs=tolerance, rel=tolerance)


def test_with_a_point_on_every_row_it_is_the_exact_gp():
    basis = basis_on(INPUTS)

    assert_same(predicted(basis, taught(basis)), dense_gp(cauchy))


def test_with_fewer_points_it_is_the_deterministic_training_conditional():
    points = INPUTS[:12]

    def projected(first, second):
        return cauchy(first, points) @ np.linalg.solve(
            cauchy(points, points), cauchy(points, second)
        )

    assert_same(predicted(basis_on(points), taught(basis_on(points))), dense_gp(projected))


@pytest.mark.parametrize(
    "points", [INPUTS[::-3], np.vstack([INPUTS[5:], QUERIES[:6]])], ids=["fewer", "others"]
)
def test_changing_the_points_equals_having_learnt_on_the_new_ones(points):
    old, new = basis_on(INPUTS), basis_on(points)

    carried = taught(old).mapped(old.map_to(new, INPUTS[:0]))

    assert_same(predicted(new, carried), predicted(new, taught(new)))


def test_changing_the_range_equals_having_learnt_on_the_new_one():
    old = basis_on(INPUTS[:30])
    new = basis_on(INPUTS[:30], Range(np.array([-1.6, -1, -1]), np.array([1, 1.4, 2])))

    carried = taught(old).mapped(old.map_to(new, INPUTS[30:]))

    assert_same(predicted(new, carried, INPUTS), predicted(new, taught(new), INPUTS), 2e-3)


def test_a_challenger_is_a_kalman_step_in_the_terms_after_forgetting():
    basis = basis_on(INPUTS[:4])
    expert = taught(basis)
    jump = np.diag(np.where(np.arange(basis.size) < basis.n_terms, 10.0, 0))

    archive = expert.challenger(basis.n_terms).archive

    expected = np.linalg.inv(expert.archive.gram) / 0.05 + jump
    assert np.linalg.inv(archive.gram) == pytest.approx(expected, rel=1e-5, abs=1e-5)
    assert archive.posterior_mean(0.0) == pytest.approx(expert.archive.posterior_mean(0.0))
