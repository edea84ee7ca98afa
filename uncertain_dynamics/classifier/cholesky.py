"""Cholesky factorisation and solution for about 100 features, in one compiled call.

Each batch solves some twenty systems of that size, which takes LAPACK twice as long.
"""

import math

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point

_ALIGNMENT = 8  # Loops over whole groups of columns need no scalar remainder.


@entry_point
def factorise(gram: Floats, prior_precision: Floats, moment: Floats) -> Floats:
    """Return [U U⁻ᵀb], for UᵀU = G + diag(P). U is upper triangular.

    It is (m, at least m + 1), and not finite unless G + diag(P) is positive definite.
    """
    size = len(moment)
    if gram.shape != (size, size) or len(prior_precision) != size:
        raise ValueError("the statistics and the prior differ in size")
    u = np.zeros((size, (size // _ALIGNMENT + 1) * _ALIGNMENT))
    for row in range(size):
        # Unsigned indices spare the test for negative ones, so that the loops are vectorised.
        first, end = np.uintp(row - row % _ALIGNMENT), np.uintp(u.shape[1])
        for j in range(first, np.uintp(size)):
            u[row, j] = gram[row, j]
        u[row, row] += prior_precision[row]
        u[row, size] = moment[row]
        for top in range(0, row - 7, 8):  # Eight rows at once save loads and stores.
            t = u[top : top + 8]
            a, b, c, d = t[0, row], t[1, row], t[2, row], t[3, row]
            e, f, g, h = t[4, row], t[5, row], t[6, row], t[7, row]
            for j in range(first, end):
                upper = a * t[0, j] + b * t[1, j] + c * t[2, j] + d * t[3, j]
                u[row, j] -= upper + (e * t[4, j] + f * t[5, j] + g * t[6, j] + h * t[7, j])
        for above in range(row - row % 8, row):
            factor = u[above, row]
            for j in range(first, end):
                u[row, j] -= factor * u[above, j]
        scale = 1 / math.sqrt(u[row, row])
        for j in range(first, end):
            u[row, j] *= scale
        u[row, first:row] = 0.0
    return u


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
        for column in range(size - 1, -1, -1):
            mean[column] = weight = mean[column] / u[column, column]
            for row in range(column):
                mean[row] -= weight * u[row, column]
    return means, fit, complexity
