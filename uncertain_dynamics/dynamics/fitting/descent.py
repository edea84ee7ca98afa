"""One Levenberg-Marquardt step within bounds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, lapack

from uncertain_dynamics.core.arrays import Floats

_ATTEMPTS = 6  # at a step, each more damped than the last
_PINNINGS = 4


class Linearised(NamedTuple):
    """A log posterior near some parameters.

    Attributes:
        gradient: (parameters,).
        diagonal: That of the Hessian H of its negative.
        measured: The part of `diagonal` that comes from the data.
        solve: Returns (H + diag(first argument))⁻¹ · second argument.
    """

    gradient: Floats
    diagonal: Floats
    measured: Floats
    solve: Callable[[Floats, Floats], Floats]


def descended(
    objective: Callable[[Floats], float],
    values: Floats,
    bounds: Floats,
    local: Linearised,
    damping: float,
    logarithms: NDArray[np.int64],
) -> tuple[Floats, float, float]:
    """Return better values, the damping for the next step, and the fall in the objective.

    The `logarithms` step as their exponentials would, along which the valleys are straighter.
    """
    (low, high), gradient = bounds, local.gradient
    before = objective(values)
    for _ in range(_ATTEMPTS):
        step = _bounded_step(local, damping, low - values, high - values)
        for length, easing in ((1.0, 0.1), (0.4, 2.0)):
            move = length * step
            move[logarithms] = np.log1p(np.maximum(move[logarithms], -0.8))
            new = np.clip(values + move, low, high)
            if (gain := before - objective(new)) > 0:
                return new, min(max(damping * easing, 1e-9), 10.0), gain
        if gradient @ step < 0.1:  # It is at the optimum already.
            break
        damping = min(max(damping * 20, 1e-5), 10.0)
    return values, damping, 0.0


def _bounded_step(local: Linearised, damping: float, low: Floats, high: Floats) -> Floats:
    """Pin what would cross a bound and solve again, since the rest had counted on its move."""
    pinned = ((low >= 0) & (local.gradient < 0)) | ((high <= 0) & (local.gradient > 0))
    step = np.zeros(len(low))
    for _ in range(_PINNINGS):
        spring = 1e9 * pinned * local.diagonal
        pull = local.gradient + spring * np.clip(step, low, high)
        step = local.solve(spring + damping * local.measured, pull)
        if not (crossed := ((step < low) | (step > high)) & ~pinned).any():
            break
        pinned |= crossed
    return step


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
    lower = lapack.dlauum(inverse_factor, lower=True, overwrite_c=True)[0]
    np.fill_diagonal(lower, lower.diagonal() / 2)
    return draws, lower + lower.T
