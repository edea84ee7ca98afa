"""Weighted sums of features, in which a rollout spends nearly all its time.

Features are made in groups of six, which with AVX2 is twelve of the sixteen registers. They go
straight into the sums, and the divider works while the next distances are added up. Tables are
padded to whole groups, with weights of zero.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import inlined
from uncertain_dynamics.dynamics.model.lanes import Lanes, Rows, filled, numbers_of

GROUP = 6
Group: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]


def padded(*parts: NDArray[Any]) -> NDArray[Any]:
    """Join arrays along their last index, each filled up with zeros to whole groups."""
    filling = [np.zeros((*part.shape[:-1], -part.shape[-1] % GROUP), part.dtype) for part in parts]
    pieces = [piece for pair in zip(parts, filling, strict=True) for piece in pair]
    return np.ascontiguousarray(np.concatenate(pieces, axis=-1))


def kernel_table(points: Floats) -> Floats:
    """Return -2p and then 1 + |p|², (inputs + 1, padded points), for points in lengthscales."""
    points = padded(points.T)
    return np.vstack([-2 * points, 1 + np.sum(points**2, axis=0)])


@inlined
def add_group(weights: Floats, count: int, column: int, f: Group, sums: Rows) -> None:
    """Add the features of a group of columns to the sums of `count` rows of `weights`."""
    w, width = numbers_of(weights), weights.shape[-1]
    for row in range(count):
        at = row * width + column
        half = sums[row] + w[at] * f[0] + w[at + 1] * f[1] + w[at + 2] * f[2]
        sums[row] = half + w[at + 3] * f[3] + w[at + 4] * f[4] + w[at + 5] * f[5]


@inlined
def sum_of_squares(inputs: Rows, count: int) -> Lanes:
    """Return |x|²."""
    square = filled(0.0)
    for index in range(count):
        square += inputs[index] * inputs[index]
    return square


@inlined
def kernel_group(table: Floats, first: int, inputs: Rows, square: Lanes) -> Group:
    """Return 1 / (1 + |x - p|²) for a group of a `kernel_table`, given x and its `square`."""
    p, count, width = numbers_of(table), len(table) - 1, table.shape[1]
    at = count * width + first
    d0, d1, d2 = square + p[at], square + p[at + 1], square + p[at + 2]
    d3, d4, d5 = square + p[at + 3], square + p[at + 4], square + p[at + 5]
    for index in range(count):
        x, at = inputs[index], index * width + first
        d0, d1, d2 = d0 + x * p[at], d1 + x * p[at + 1], d2 + x * p[at + 2]
        d3, d4, d5 = d3 + x * p[at + 3], d4 + x * p[at + 4], d5 + x * p[at + 5]
    return 1.0 / d0, 1.0 / d1, 1.0 / d2, 1.0 / d3, 1.0 / d4, 1.0 / d5
