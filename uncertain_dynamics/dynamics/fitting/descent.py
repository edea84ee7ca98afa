"""One Levenberg-Marquardt step within bounds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack

from uncertain_dynamics.core.arrays import Floats

_ATTEMPTS = 6  # at a step, each more damped than the last


class Linearised(NamedTuple):
    """A log posterior near some parameters.

    Attributes:
        gradient: (parameters,).
        diagonal: That of the Hessian H of its negative.
        measured: The part of `diagonal` that comes from the data.
        solve: Returns (H + diag(added))⁻¹ · gradient.
    """

    gradient: Floats
    diagonal: Floats
    measured: Floats
    solve: Callable[[Floats], Floats]


def descended(
    objective: Callable[[Floats], float],
    values: Floats,
    bounds: Floats,
    local: Linearised,
    damping: float,
) -> tuple[Floats, float, float]:
    """Return better values, the damping for the next step, and the fall in the objective."""
    (low, high), gradient = bounds, local.gradient
    pinned = ((values <= low) & (gradient < 0)) | ((values >= high) & (gradient > 0))
    before = objective(values)
    for _ in range(_ATTEMPTS):
        step = local.solve(1e9 * pinned * local.diagonal + damping * local.measured)
        for length, easing in ((1.0, 0.1), (0.4, 2.0)):
            new = np.clip(values + length * step, low, high)
            if (gain := before - objective(new)) > 0:
                return new, min(max(damping * easing, 1e-9), 10.0), gain
        if gradient @ step < 0.1:  # It is at the optimum already.
            break
        damping = min(max(damping * 20, 1e-5), 10.0)
    return values, damping, 0.0


def factor(matrix: Floats, added: Floats | float = 0.0) -> Floats:
    """Return the lower Cholesky factor, with `added` on the diagonal and a little for rounding."""
    matrix = matrix.copy()
    np.fill_diagonal(matrix, matrix.diagonal() * (1 + 1e-11) + added)
    return np.asarray(cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False))


def sampled(hessian: Floats, normals: Floats) -> tuple[Floats, Floats]:
    """Return draws from N(0, H⁻¹), for (n, parameters) standard normal numbers, and H⁻¹."""
    if not len(hessian):  # A vehicle with no thrusters has no actuators.
        return normals, hessian
    inverse_factor = lapack.dtrtri(factor(hessian), lower=True, overwrite_c=True)[0]
    draws = normals @ inverse_factor
    covariance = lapack.dlauum(inverse_factor, lower=True, overwrite_c=True)[0]
    return draws, covariance + np.tril(covariance, -1).T
