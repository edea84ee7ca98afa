"""Structured kernel interpolation (Wilson & Nickisch, 2015) along one axis, on [-1, 1]."""

import numpy as np

from uncertain_dynamics.core.arrays import Floats


def nodes(size: int) -> Floats:
    """Return `size` evenly spaced nodes. One lies beyond each end, as cubic weights need."""
    return np.asarray((np.arange(size) - 1) * 2 / (size - 3) - 1, dtype=np.float64)


def interpolation_weights(points: Floats, size: int) -> Floats:
    """Return W, (..., size): Keys's cubic convolution. A point outside takes the nearest end."""
    position = (np.clip(points.ravel(), -1, 1) + 1) * (size - 3) / 2
    first = np.minimum(position.astype(np.intp), size - 4)
    t = position - first
    weights = np.zeros((len(t), size))
    rows = np.arange(len(t))
    weights[rows, first] = ((-0.5 * t + 1) * t - 0.5) * t
    weights[rows, first + 1] = (1.5 * t - 2.5) * t * t + 1
    weights[rows, first + 2] = ((-1.5 * t + 2) * t + 0.5) * t
    weights[rows, first + 3] = (0.5 * t - 0.5) * t * t
    return weights.reshape(*points.shape, size)


def spectrum(kernel: Floats) -> tuple[Floats, Floats]:
    """Return Λ, largest first, and U for K = UΛUᵀ. A Cholesky factor fails on fine grids."""
    values, vectors = np.linalg.eigh(kernel)
    return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1])
