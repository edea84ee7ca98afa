"""The `paper` preset's kernel and its marginal-likelihood fit, both from gpytorch."""

from typing import Any, NamedTuple

import gpytorch
import numpy as np
import torch
from scipy.optimize import minimize

from uncertain_dynamics.classifier import grid
from uncertain_dynamics.classifier.torch_threads import one_torch_thread
from uncertain_dynamics.core.arrays import Floats

_VARIANCES = (1e-2, 1e3)
_LONGEST = 10.0  # Five times the grid's width: all but linear.
_START = (0.6, 3.0)


class RbfParameters(NamedTuple):
    """The RBF kernel's lengthscale, on the grid's [-1, 1], and its variance."""

    lengthscale: float
    variance: float


@one_torch_thread()
def grid_kernel(size: int, lengthscale: float) -> Floats:
    """Return the RBF kernel, (size, size), between the nodes of one axis."""
    nodes = torch.from_numpy(grid.nodes(size))[:, None]
    kernel = gpytorch.kernels.RBFKernel().double()
    kernel.lengthscale = nodes.new_tensor(lengthscale)
    with torch.no_grad():
        return np.asarray(kernel.forward(nodes, nodes).numpy())


@one_torch_thread()
def fit(
    points: Floats, targets: Floats, noise: Floats, *, additive: bool, shortest: float
) -> RbfParameters:
    """Maximise the marginal likelihood of targets, (classes, n), at points, (n, d).

    `additive` averages one kernel per axis. `shortest` is what the grid can resolve.
    """
    inputs = torch.from_numpy(np.ascontiguousarray(points.T[..., None] if additive else points))
    kernel = gpytorch.kernels.ScaleKernel(
        gpytorch.kernels.RBFKernel(lengthscale_constraint=_logarithmic()),
        outputscale_constraint=_logarithmic(),
    ).double()
    parameters = [kernel.base_kernel.raw_lengthscale, kernel.raw_outputscale]
    observed = torch.from_numpy(targets)
    noises = torch.diag_embed(torch.from_numpy(noise))

    def loss(logarithms: Floats) -> tuple[float, Floats]:
        for parameter, value in zip(parameters, logarithms, strict=True):
            parameter.data.fill_(value)
        prior = kernel.forward(inputs, inputs)
        prior = prior.mean(dim=0) if additive else prior
        with torch.no_grad():
            factor = torch.linalg.cholesky(prior + noises)
            inverse = torch.cholesky_inverse(factor)
            solved = (inverse @ observed[..., None])[..., 0]
            misfit = 0.5 * (solved * observed).sum() + factor.diagonal(0, 1, 2).log().sum()
            # ∂/∂K = ½(K⁻¹ - ααᵀ), at a third of the cost of differentiating the factorisation.
            slope = 0.5 * (inverse.sum(dim=0) - solved.T @ solved)
        slopes = torch.autograd.grad(prior, parameters, slope)
        return float(misfit) / len(points), np.array([float(s) for s in slopes]) / len(points)

    bounds = np.log([(shortest, _LONGEST), _VARIANCES])
    with torch.enable_grad():
        options = {"gtol": 1e-3, "maxfun": 30}
        best = minimize(loss, np.log(_START), jac=True, bounds=bounds, options=options)
    return RbfParameters(*np.exp(best.x).tolist())


def _logarithmic() -> Any:
    return gpytorch.constraints.Positive(transform=torch.exp, inv_transform=torch.log)
