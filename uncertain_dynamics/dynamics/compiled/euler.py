"""Euler rollouts of the untimed GP, with the same loops as the timed model. See `Basis`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.core.compiler import entry_point, inlined
from uncertain_dynamics.dynamics.compiled.lanes import (
    WIDTH,
    Lanes,
    Rows,
    filled,
    load,
    numbers_of,
    rows_of,
    sign,
    store,
    workspace,
)
from uncertain_dynamics.dynamics.compiled.sums import (
    GROUP,
    Group,
    add_group,
    kernel_group,
    sum_of_squares,
)
from uncertain_dynamics.dynamics.ranges import REACH


class Tables(NamedTuple):
    """Terms and points are padded to whole groups. A term is (a·x + b) · (c·y + d), or · |c·y + d|.

    Attributes:
        scaling: (3, inputs): the centre, the inverse half-range and the inverse lengthscale.
        sources: (terms, 2), the inputs x and y.
        terms: (terms, 5): a, b, c, d, and 1 if the second factor loses its sign.
        kernel: A `kernel_table`.
        weights: (axes, terms + points).
    """

    scaling: Floats
    sources: NDArray[np.int64]
    terms: Floats
    kernel: Floats
    weights: Floats


def folded(covariance: Floats) -> Floats:
    """Fold a padded matrix onto its lower triangle, and lay that out in the order of reading."""
    triangle = np.tril(covariance) + np.tril(covariance.T, -1)
    firsts = range(0, len(triangle), GROUP)
    return np.concatenate([triangle[first:, first : first + GROUP].ravel() for first in firsts])


def advance(tables: Tables, path: Floats, dt: float) -> None:
    """Fill in the velocities of (steps + 1, inputs, sequences) `path`, from those at its start."""
    _advance(tables, path, dt, workspace(4 * path.shape[1]))


def linearise(
    tables: Tables, covariance: Floats, slope_weights: Floats, inputs: Floats
) -> tuple[Floats, Floats]:
    """Return φᵀ · covariance · φ, (steps, 1, sequences), and sums, (steps, sums, sequences).

    `inputs` is (steps, inputs, sequences). `covariance` is `folded`.
    `slope_weights` is (sums, 2 · terms + points): on each term's derivative by its first factor,
    then by its second, then on the squared kernel.
    """
    steps, width, sequences = inputs.shape
    variance, sums = (
        np.empty((steps, 1, sequences)),
        np.empty((steps, len(slope_weights), sequences)),
    )
    room = workspace(3 * width + tables.weights.shape[1] + sum(slope_weights.shape) + 1)
    _linearise(tables, covariance, slope_weights, inputs, variance, sums, room)
    return variance, sums


@entry_point
def _advance(tables: Tables, path: Floats, dt: float, room: Floats) -> None:
    (rows, width, sequences), axes, n_terms = path.shape, len(tables.weights), len(tables.terms)
    inputs = rows_of(room)
    scaled, stretched, rates = inputs + width, inputs + 2 * width, inputs + 3 * width
    for first in range(0, sequences, WIDTH):
        for step in range(rows - 1):
            load(path, step * width, width, first, inputs)
            square = _scale(tables.scaling, inputs, scaled, stretched)
            for axis in range(axes):
                rates[axis] = 0.0
            for term in range(n_terms):
                left, right, _ = _factors(tables, term, scaled)
                for axis in range(axes):
                    rates[axis] += tables.weights[axis, term] * (left * right)
            for point in range(0, tables.kernel.shape[1], GROUP):
                group = kernel_group(tables.kernel, point, stretched, square)
                add_group(tables.weights, axes, n_terms + point, group, rates)
            for axis in range(axes):
                velocity = inputs[axis] + dt * rates[axis]
                inputs[axis] = min(max(velocity, -LARGEST_VALUE), LARGEST_VALUE)
            store(inputs, path, (step + 1) * width, axes, first)


@entry_point
def _linearise(
    tables: Tables,
    covariance: Floats,
    slope_weights: Floats,
    path: Floats,
    variances: Floats,
    results: Floats,
    room: Floats,
) -> None:
    (steps, width, sequences), n_terms = path.shape, len(tables.terms)
    size = tables.weights.shape[1]
    count, inputs = len(slope_weights), rows_of(room)
    scaled, stretched, features = inputs + width, inputs + 2 * width, inputs + 3 * width
    slopes = features + size
    sums = slopes + (size + n_terms)
    for step in range(steps):
        for first in range(0, sequences, WIDTH):
            load(path, step * width, width, first, inputs)
            square = _scale(tables.scaling, inputs, scaled, stretched)
            for term in range(n_terms):
                left, right, side = _factors(tables, term, scaled)
                features[term], slopes[term] = left * right, right
                slopes[n_terms + term] = left * side
            for point in range(0, size - n_terms, GROUP):
                at = features + (n_terms + point)
                at[0], at[1], at[2], at[3], at[4], at[5] = kernel_group(
                    tables.kernel, point, stretched, square
                )
            for column in range(n_terms, size):
                slopes[n_terms + column] = features[column] * features[column]
            for row in range(count):
                sums[row] = 0.0
            for column in range(0, size + n_terms, GROUP):
                add_group(slope_weights, count, column, _group(slopes + column), sums)
            sums[count] = _quadratic_form(covariance, features, size)
            store(sums, results, step * count, count, first)
            store(sums + count, variances, step, 1, first)


@inlined
def _scale(scaling: Floats, inputs: Rows, scaled: Rows, stretched: Rows) -> Lanes:
    """Write the inputs in half-ranges and in lengthscales, and return the latter's square."""
    for index in range(scaling.shape[1]):
        x = min(max((inputs[index] - scaling[0, index]) * scaling[1, index], -REACH), REACH)
        scaled[index], stretched[index] = x, x * scaling[2, index]
    return sum_of_squares(stretched, scaling.shape[1])


@inlined
def _factors(tables: Tables, term: int, scaled: Rows) -> tuple[Lanes, Lanes, Lanes]:
    """Return a term's two factors, and the sign by which the second was multiplied."""
    sources, numbers, at = numbers_of(tables.sources), numbers_of(tables.terms), 5 * term
    left = numbers[at] * scaled[sources[2 * term]] + numbers[at + 1]
    right = numbers[at + 2] * scaled[sources[2 * term + 1]] + numbers[at + 3]
    if numbers[at + 4]:
        return left, abs(right), sign(right)
    return left, right, filled(1.0)


@inlined
def _group(rows: Rows) -> Group:
    return rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]


@inlined
def _quadratic_form(triangle: Floats, features: Rows, size: int) -> Lanes:
    c, at, total = numbers_of(triangle), -GROUP, filled(0.0)
    for column in range(0, size, GROUP):
        s0 = s1 = s2 = s3 = s4 = s5 = filled(0.0)
        for row in range(column, size):
            x, at = features[row], at + GROUP
            s0, s1, s2 = s0 + x * c[at], s1 + x * c[at + 1], s2 + x * c[at + 2]
            s3, s4, s5 = s3 + x * c[at + 3], s4 + x * c[at + 4], s5 + x * c[at + 5]
        f = features + column
        total += s0 * f[0] + s1 * f[1] + s2 * f[2] + s3 * f[3] + s4 * f[4] + s5 * f[5]
    return total
