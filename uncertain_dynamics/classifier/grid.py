"""Structured kernel interpolation (Wilson & Nickisch, 2015) along one axis, on [-1, 1]."""

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point, inlined


def nodes(size: int) -> Floats:
    """Return `size` evenly spaced nodes. One lies beyond each end, as cubic weights need."""
    return np.asarray((np.arange(size) - 1) * 2 / (size - 3) - 1, dtype=np.float64)


def interpolation_weights(points: Floats, size: int) -> Floats:
    """Return W, (..., size): Keys's cubic convolution. A point outside takes the nearest end."""
    return _spread_out(points.ravel(), size).reshape(*points.shape, size)


@inlined
def cubic_weights(point: float, size: int) -> tuple[int, tuple[float, float, float, float]]:
    """Return the first of the four nodes around a point, and their weights."""
    position = (min(max(point, -1.0), 1.0) + 1) * (size - 3) / 2
    first = min(max(int(position), 0), size - 4)
    t = position - first
    return first, (
        ((-0.5 * t + 1) * t - 0.5) * t,
        (1.5 * t - 2.5) * t * t + 1,
        ((-1.5 * t + 2) * t + 0.5) * t,
        (0.5 * t - 0.5) * t * t,
    )


@entry_point
def _spread_out(points: Floats, size: int) -> Floats:
    weights = np.zeros((len(points), size))
    for row, point in enumerate(points):
        first, nearby = cubic_weights(point, size)
        for node in range(4):
            weights[row, first + node] = nearby[node]
    return weights


def spectrum(kernel: Floats) -> tuple[Floats, Floats]:
    """Return Λ, largest first, and U for K = UΛUᵀ. A Cholesky factor fails on fine grids."""
    values, vectors = np.linalg.eigh(kernel)
    return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1])
