"""Cholesky factorisation and solution for about 100 features, in one compiled call.

Each batch solves some twenty systems of that size, which takes LAPACK twice as long.
"""

import math

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point, reordered

_TILE = 4  # rows that are reduced together
_ALIGNMENT = 8  # Loops over whole groups of columns need no scalar remainder.


@entry_point
def factorise(gram: Floats, prior_precision: Floats, moment: Floats) -> Floats:
    """Return [U U⁻ᵀb], for UᵀU = G + diag(P). U is upper triangular.

    It is (m, at least m + 1), and not finite unless G + diag(P) is positive definite.
    """
    size = len(moment)
    if gram.shape != (size, size) or len(prior_precision) != size:
        raise ValueError("the statistics and the prior differ in size")
    width = (size // _ALIGNMENT + 1) * _ALIGNMENT
    u = np.zeros((width, width))
    # Unsigned indices spare the test for negative ones, so that the loops are vectorised.
    for row in range(size):
        for j in range(np.uintp(row), np.uintp(size)):
            u[row, j] = gram[row, j]
        u[row, row] += prior_precision[row]
        u[row, size] = moment[row]
    for top in range(0, size, _TILE):
        first, end = np.uintp(top - top % _ALIGNMENT), np.uintp(width)
        for above in range(0, top, _TILE):
            _reduce(u[top : top + _TILE], u[above : above + _TILE], top, first)
        for row in range(top, min(top + _TILE, size)):
            for above in range(top, row):
                factor = u[above, row]
                for j in range(first, end):
                    u[row, j] -= factor * u[above, j]
            scale = 1 / math.sqrt(u[row, row])
            for j in range(first, end):
                u[row, j] *= scale
            for j in range(first, np.uintp(row)):
                u[row, j] = 0.0
    return u[:size]


@entry_point
def solve(grams: Floats, prior_precision: Floats, moments: Floats) -> tuple[Floats, float, float]:
    """For each class's A = G + diag(P), return A⁻¹b, Σ ½bᵀA⁻¹b and Σ ½(log|A| - log|P|)."""
    size = moments.shape[1]
    means, fit, complexity = np.empty_like(moments), 0.0, 0.0
    for label in range(len(moments)):
        u, mean = factorise(grams[label], prior_precision, moments[label]), means[label]
        for row in range(size):
            mean[row] = u[row, size]
            fit += 0.5 * mean[row] ** 2
            complexity += 0.5 * math.log(u[row, row] ** 2 / prior_precision[row])
        _substitute_backwards(u, mean)
    return means, fit, complexity


@reordered
def _reduce(tile: Floats, done: Floats, top: int, first: np.uintp) -> None:
    """Subtract from the four rows at `top` what four finished rows of U explain."""
    a = done[0, top], done[1, top], done[2, top], done[3, top]
    b = done[0, top + 1], done[1, top + 1], done[2, top + 1], done[3, top + 1]
    c = done[0, top + 2], done[1, top + 2], done[2, top + 2], done[3, top + 2]
    d = done[0, top + 3], done[1, top + 3], done[2, top + 3], done[3, top + 3]
    for j in range(first, np.uintp(tile.shape[1])):
        p, q, r, s = done[0, j], done[1, j], done[2, j], done[3, j]
        tile[0, j] -= a[0] * p + a[1] * q + a[2] * r + a[3] * s
        tile[1, j] -= b[0] * p + b[1] * q + b[2] * r + b[3] * s
        tile[2, j] -= c[0] * p + c[1] * q + c[2] * r + c[3] * s
        tile[3, j] -= d[0] * p + d[1] * q + d[2] * r + d[3] * s


@reordered
def _substitute_backwards(u: Floats, values: Floats) -> None:
    """Set values = U⁻¹ · values."""
    for row in range(len(values) - 1, -1, -1):
        known = 0.0
        for j in range(np.uintp(row + 1), np.uintp(len(values))):
            known += u[row, j] * values[j]
        values[row] = (values[row] - known) / u[row, row]
