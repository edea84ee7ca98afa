"""The experts' statistics and posteriors, in a layout and with kernels for about 100 features.

Each batch updates and factorises some twenty matrices of that size, which takes BLAS and LAPACK
three times as long. The results equal those of the plain functions in `dirichlet`.

A class's gram G, (m, m), and moment b are packed as the upper triangle of [G b]. It is cut into
blocks of LANES columns, each from the first row down to the diagonal, and the blocks are stacked.
So packed statistics are (classes, rows, LANES), and adding or scaling them works as usual.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.bayes.linear import Statistics
from uncertain_dynamics.classifier.adaptive.lanes import LANES, element, load, minus, store, times
from uncertain_dynamics.classifier.dirichlet import Labels
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point, inlined

_TILE = 4  # rows of a block that are worked on at once
_CHUNK = 64  # rows of a batch that are summed at once, so that they stay in the cache


@inlined
def _top(column: Any) -> Any:
    """Return the packed row at which a column's block begins."""
    block = column // LANES
    return LANES * block * (block + 1) // 2


@inlined
def _width(size: int) -> int:
    """Return the columns of [G b], in whole blocks."""
    return (size // LANES + 1) * LANES


@entry_point
def zeros(n_classes: int, size: int) -> Floats:
    """Return the statistics of no rows. numba aligns them for vectors, which numpy does not."""
    return np.zeros((n_classes, _top(_width(size)), LANES))


@lru_cache(maxsize=4)
def _places(size: int) -> NDArray[np.intp]:
    """Return where each entry of [G b] lies in one class's flattened statistics, (m, m + 1)."""
    row, column = np.indices((size, size + 1))
    row, column = np.minimum(row, column), np.maximum(row, column)
    return np.asarray((_top(column) + row) * LANES + column % LANES)


def pack(statistics: Statistics) -> Floats:
    """Pack a symmetric gram, (classes, m, m), and a moment, (classes, m, 1)."""
    n_classes, size, _ = statistics.gram.shape
    packed = zeros(n_classes, size)
    for target, gram, moment in zip(packed, statistics.gram, statistics.moment, strict=True):
        target.put(_places(size), np.hstack([gram, moment]))
    return packed


def unpack(packed: Floats, size: int) -> Statistics:
    """Undo `pack`."""
    flat, places = packed.reshape(len(packed), -1), _places(size)
    return Statistics(flat.take(places[:, :size], axis=1), flat.take(places[:, size:], axis=1))


def diagonal_entry(packed: Floats, index: int) -> float:
    """Return G[index, index] of one class's (rows, LANES)."""
    return float(packed[_top(index) + index, index % LANES])


@entry_point
def mean_over_classes(packed: Floats) -> Floats:
    """Return (rows, LANES)."""
    flat, mean = packed.reshape(len(packed), -1), np.zeros(packed[0].size)
    for label in range(len(packed)):
        for index in range(len(mean)):
            mean[index] += flat[label, index] * (1 / len(packed))
    return mean.reshape(-1, LANES)


@entry_point
def of_batch(
    features: Floats, labels: Labels, n_classes: int, targets: Floats, precisions: Floats
) -> Floats:
    """Return the statistics of (n, m) features. The last two are for [another class, its own]."""
    size = features.shape[1]
    sums, chunk = zeros(n_classes, size), np.zeros((_CHUNK, _width(size)))
    for label in range(n_classes):  # First [ΦᵀΦ Φᵀ1] of each class's own rows.
        count = 0
        for row in range(len(labels)):
            if labels[row] == label:
                for column in range(size):
                    chunk[count, column] = features[row, column]
                chunk[count, size] = 1.0
                count += 1
            if count == _CHUNK or (count and row == len(labels) - 1):
                _add_products(sums[label], chunk, count)
                count = 0

    # Every row counts as another class's, and a class's own rows add the difference.
    flat, average = sums.reshape(n_classes, -1), mean_over_classes(sums).reshape(-1)
    moment, lane = np.empty(size), size % LANES
    other, own = precisions[0], precisions[1]
    for label in range(n_classes):
        for row in range(size):
            index = (_top(size) + row) * LANES + lane
            of_own = flat[label, index]
            of_others = n_classes * average[index] - of_own
            moment[row] = targets[0] * other * of_others + targets[1] * own * of_own
        for index in range(len(average)):
            shared = other * n_classes * average[index]
            flat[label, index] = shared + (own - other) * flat[label, index]
        for row in range(size):
            sums[label, _top(size) + row, lane] = moment[row]
    return sums


@entry_point
def condition(packed: Floats, prior_precision: Floats) -> tuple[Floats, float, float]:
    """Return the mean, fit and complexity of `ClassPosteriors`."""
    size = len(prior_precision)
    factor, reciprocals = np.empty(packed.shape[1:]), np.empty(_width(size))
    mean, fit, complexity = np.empty((len(packed), size)), 0.0, 0.0
    for label in range(len(packed)):
        _factorise(packed[label], prior_precision, factor, reciprocals)
        weights, ratio = mean[label], 1.0
        for row in range(size):  # The last column now holds U⁻ᵀb, which is U · mean.
            weights[row] = factor[_top(size) + row, size % LANES]
            fit += 0.5 * weights[row] ** 2
            ratio *= reciprocals[row] ** 2 * prior_precision[row]
            if row % _TILE == 0 or row == size - 1:  # A longer product could underflow.
                complexity, ratio = complexity - 0.5 * math.log(ratio), 1.0
        for column in range(size - 1, -1, -1):
            weights[column] = weight = weights[column] * reciprocals[column]
            top, lane = _top(column), column % LANES
            for row in range(column):
                weights[row] -= weight * element(factor, top + row, lane)
    return mean, fit, complexity


@entry_point
def learn(
    packed: Floats, added: Floats, kept: float, prior_precision: Floats
) -> tuple[Floats, float, float]:
    """Set packed = kept · packed + added, and `condition` on the result."""
    totals, addends = packed.reshape(-1), added.reshape(-1)
    for index in range(len(totals)):
        totals[index] = kept * totals[index] + addends[index]
    return condition(packed, prior_precision)


@entry_point
def variances(packed: Floats, prior_precision: Floats, features: Floats) -> tuple[Floats, Floats]:
    """For one class's (rows, LANES), return the variance of each weight and of each row's latent.

    Both are |U⁻ᵀφ|², for φ a column of the identity or a row of the (n, m) `features`.
    """
    size = len(prior_precision)
    factor, reciprocals = np.empty(packed.shape), np.empty(_width(size))
    _factorise(packed, prior_precision, factor, reciprocals)
    block, found = np.empty((_width(size), LANES)), np.zeros(_width(size) + len(features) + LANES)
    for start in range(0, _width(size) + len(features), LANES):
        first = start if start < _width(size) else 0  # Above it, the identity stays zero.
        block[first:] = 0.0
        for lane in range(LANES):
            index = start + lane - _width(size)
            if start + lane < size:
                block[start + lane, lane] = 1.0
            elif 0 <= index < len(features):
                for row in range(size):
                    block[row, lane] = features[index, row]
        for top in range(first, size, _TILE):
            tile = _reduced(block, top, factor, block, first)
            _store_solved(block, top, tile, factor, reciprocals)
        squares = found[start : start + LANES]
        for row in range(first, size):
            for lane in range(LANES):
                squares[lane] += block[row, lane] ** 2
    return found[:size], found[_width(size) : -LANES]


@entry_point
def _add_products(packed: Floats, chunk: Floats, count: int) -> None:
    """Add XᵀX for the first `count` rows X of `chunk`."""
    for column in range(0, chunk.shape[1], LANES):
        for top in range(0, column + LANES, _TILE):
            at = _top(column) + top
            a, b, c, d = _load_tile(packed, at)
            for row in range(count):
                right = times(-1.0, load(chunk, row, column))
                a, b, c, d = _subtracted((a, b, c, d), chunk, row, top, right)
            _store_tile(packed, at, (a, b, c, d))


@entry_point
def _factorise(packed: Floats, prior: Floats, factor: Floats, reciprocals: Floats) -> None:
    """Write [U U⁻ᵀb] for UᵀU = G + the diagonal prior. U's diagonal is only in `reciprocals`."""
    size = len(prior)
    for column in range(0, _width(size), LANES):
        source, block = packed[_top(column) :], factor[_top(column) :]
        for top in range(0, min(column + LANES, size), _TILE):
            tile = _reduced(source, top, factor, block, 0)
            if top < column:
                _store_solved(block, top, tile, factor, reciprocals)
                continue
            # On the diagonal, the tile's rows are eliminated one by one.
            _store_tile(block, top, tile)
            for row in range(top, top + _TILE):
                lane = row - column
                for above in range(top, row):
                    less = minus(load(block, row, 0), block[above, lane], load(block, above, 0))
                    store(block, row, 0, less)
                pivot = block[row, lane] + prior[row] if row < size else math.inf
                reciprocals[row] = 1 / math.sqrt(pivot)
                store(block, row, 0, times(reciprocals[row], load(block, row, 0)))


@inlined
def _reduced(source: Floats, top: int, factor: Floats, solved: Floats, first: int) -> Any:
    """Return a tile of `source`, less what the rows of `solved` from `first` to `top` explain."""
    tile, start = _load_tile(source, top), _top(top)
    for row in range(first, top):
        tile = _subtracted(tile, factor, start + row, top % LANES, load(solved, row, 0))
    return tile


@inlined
def _store_solved(block: Floats, top: int, tile: Any, factor: Floats, reciprocals: Floats) -> None:
    """Substitute forwards through U's tile on the diagonal, and store the result."""
    (a, b, c, d), at, lane = tile, _top(top) + top, top % LANES
    a = times(reciprocals[top], a)
    b = times(reciprocals[top + 1], minus(b, factor[at, lane + 1], a))
    c = minus(minus(c, factor[at, lane + 2], a), factor[at + 1, lane + 2], b)
    c = times(reciprocals[top + 2], c)
    d = minus(minus(d, factor[at, lane + 3], a), factor[at + 1, lane + 3], b)
    d = times(reciprocals[top + 3], minus(d, factor[at + 2, lane + 3], c))
    _store_tile(block, top, (a, b, c, d))


@inlined
def _subtracted(tile: Any, left: Floats, row: int, column: int, right: Any) -> Any:
    """Return the tile less the outer product of left[row, column : column + 4] and `right`."""
    return (
        minus(tile[0], element(left, row, column), right),
        minus(tile[1], element(left, row, column + 1), right),
        minus(tile[2], element(left, row, column + 2), right),
        minus(tile[3], element(left, row, column + 3), right),
    )


@inlined
def _load_tile(block: Floats, top: int) -> Any:
    a, b = load(block, top, 0), load(block, top + 1, 0)
    return a, b, load(block, top + 2, 0), load(block, top + 3, 0)


@inlined
def _store_tile(block: Floats, top: int, tile: Any) -> None:
    store(block, top, 0, tile[0])
    store(block, top + 1, 0, tile[1])
    store(block, top + 2, 0, tile[2])
    store(block, top + 3, 0, tile[3])
