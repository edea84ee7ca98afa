"""One expert against dense GPs that keep every row."""

import gpytorch
import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import multivariate_normal

from uncertain_dynamics.classifier import grid
from uncertain_dynamics.classifier.dirichlet import Likelihood
from uncertain_dynamics.classifier.paper import hyperparameters, wiski
from uncertain_dynamics.classifier.paper.hyperparameters import RbfParameters

KERNEL = RbfParameters(lengthscale=0.5, variance=2.0)


def sample(rows, n_inputs, n_classes):
    generator = np.random.default_rng(1)
    points = generator.uniform(-1, 1, (rows, n_inputs))
    logits = 3 * np.sin(points @ generator.normal(0, 2, (n_inputs, n_classes)))
    return points, (logits + generator.gumbel(size=logits.shape)).argmax(axis=1)


def learnt_in_batches(points, labels, likelihood, full_rank):
    features = wiski.GridFeatures.of(points.shape[1], KERNEL, full_rank)
    gp = wiski.GridGP.of(features, wiski.interpolate(points[:1]), labels[:1], likelihood)
    for part in (slice(1, 30), slice(30, None)):
        gp = gp.updated(wiski.interpolate(points[part]), labels[part], likelihood)
    return gp


def interpolated_kernel(points):
    """W K Wᵀ, with gpytorch's interpolation weights."""
    nodes = grid.nodes(wiski.grid_size(points.shape[1]))
    on_grid = np.exp(-0.5 * ((nodes[:, None] - nodes) / KERNEL.lengthscale) ** 2)
    axes = []
    for axis in points.T:
        indices, values = gpytorch.utils.interpolation.Interpolation().interpolate(
            [torch.tensor(nodes)], torch.tensor(axis[:, None])
        )
        weights = np.zeros((len(axis), len(nodes)))
        np.put_along_axis(weights, indices.numpy(), values.numpy(), axis=1)
        axes.append(weights @ on_grid @ weights.T)
    return KERNEL.variance * (np.mean if len(axes) > 3 else np.prod)(axes, axis=0)


class ExactDirichletGP(gpytorch.models.ExactGP):
    def __init__(self, points, labels, constant, kernel):
        likelihood = gpytorch.likelihoods.DirichletClassificationLikelihood(
            torch.tensor(labels), alpha_epsilon=0.1, dtype=torch.float64
        )
        super().__init__(torch.tensor(points), likelihood.transformed_targets, likelihood)
        self.constant = constant
        self.shape = torch.Size([likelihood.num_classes])
        rbf = gpytorch.kernels.RBFKernel(batch_shape=self.shape)
        self.kernel = gpytorch.kernels.ScaleKernel(rbf, batch_shape=self.shape).double()
        rbf.lengthscale, self.kernel.outputscale = kernel

    def forward(self, points):
        mean = points.new_full((*self.shape, points.shape[-2]), self.constant)
        return gpytorch.distributions.MultivariateNormal(mean, self.kernel(points))


@pytest.mark.parametrize(("n_inputs", "n_classes"), [(1, 2), (2, 3), (5, 4)])
def test_posterior_and_evidence_match_a_dense_gp_at_full_rank(n_inputs, n_classes):
    points, labels = sample(100, n_inputs, n_classes)
    likelihood = Likelihood(n_classes, 0.1)
    gp = learnt_in_batches(points[:80], labels[:80], likelihood, full_rank=True)
    mean, variance = gp.latent(wiski.interpolate(points[80:]))

    kernel, evidence = interpolated_kernel(points), 0.0
    for label in range(n_classes):
        alpha = 0.1 + (labels[:80] == label)
        noise = np.log(1 + 1 / alpha)
        targets = np.log(alpha) - noise / 2 - likelihood.mean
        covariance = kernel[:80, :80] + np.diag(noise)
        gain = np.linalg.solve(covariance, kernel[:80, 80:]).T
        assert mean[:, label] == pytest.approx(gain @ targets, abs=1e-8)
        remaining = np.diag(kernel[80:, 80:] - gain @ kernel[:80, 80:])
        assert variance[:, label] == pytest.approx(remaining, abs=1e-8)
        evidence += multivariate_normal(cov=covariance).logpdf(targets)
    ours = gp.posterior.evidence() + 80 * likelihood.log_density_per_row
    assert ours == pytest.approx(evidence, abs=1e-8)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_match_the_exact_dirichlet_gp_of_gpytorch(n_classes):
    points, labels = sample(150, 2, n_classes)
    likelihood = Likelihood(n_classes, 0.1)
    gp = learnt_in_batches(points[:120], labels[:120], likelihood, full_rank=False)

    exact = ExactDirichletGP(points[:120], labels[:120], likelihood.mean, KERNEL).eval()
    with torch.no_grad():
        latent = exact(torch.tensor(points[120:]))
    draws = np.random.default_rng(0).normal(size=(50_000, n_classes, 1))
    latents = latent.mean.numpy() + latent.stddev.numpy() * np.concatenate([draws, -draws])
    expected = softmax(latents, axis=1).mean(axis=0).T
    assert gp.probabilities(wiski.interpolate(points[120:])) == pytest.approx(expected, abs=0.005)


def test_the_fitted_kernel_maximises_the_marginal_likelihood_of_gpytorch():
    points, labels = sample(150, 2, 3)
    likelihood = Likelihood(3, 0.1)
    best = hyperparameters.fit(points, *likelihood.regression(labels), additive=False, shortest=0.1)

    def log_likelihood(factors):
        gp = ExactDirichletGP(points, labels, likelihood.mean, np.multiply(best, factors).tolist())
        objective = gpytorch.mlls.ExactMarginalLogLikelihood(gp.likelihood, gp)
        return objective(gp(*gp.train_inputs), gp.train_targets).sum().item()

    rivals = [(0.85, 1), (1.15, 1), (1, 0.7), (1, 1.4)]
    assert log_likelihood((1, 1)) > max(map(log_likelihood, rivals))


@pytest.mark.parametrize("n_inputs", [1, 2, 3, 5])
def test_a_class_that_is_added_later_has_the_statistics_of_one_known_all_along(n_inputs):
    points, labels = sample(60, n_inputs, 2)
    two, three = Likelihood(2, 0.1), Likelihood(3, 0.1)
    late, early = (learnt_in_batches(points, labels, each, False) for each in (two, three))

    statistics = three.carried_over(two, late.statistics, late.features.one(n_inputs))

    np.testing.assert_allclose(statistics.gram, early.statistics.gram, atol=1e-9)
    assert statistics.moment == pytest.approx(early.statistics.moment, abs=0.02)
