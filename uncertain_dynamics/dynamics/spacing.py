"""Keeps a set of scaled points spread out. A distance is the root mean square over columns."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform

from uncertain_dynamics.core.arrays import Floats


def squared_distances(points: Floats) -> Floats:
    """Return (n, n) for (n, columns) points, with infinity on the diagonal."""
    squares = squareform(pdist(points, "sqeuclidean") / points.shape[1])
    np.fill_diagonal(squares, np.inf)
    return np.asarray(squares)


def most_crowded(squares: Floats) -> int:
    """Of the closest two points in `squared_distances`, return the one with a closer second."""
    pair = divmod(int(squares.argmin()), len(squares))
    return min(pair, key=lambda row: np.partition(squares[row], 1)[1])


def thinned(points: Floats, capacity: int, least_spacing: float) -> NDArray[np.bool_]:
    """Return a mask of the points that stay when crowded ones go until both limits hold."""
    squares, kept = squared_distances(points), np.ones(len(points), bool)
    while kept.sum() > capacity or squares.min() < least_spacing**2:
        crowded = most_crowded(squares)
        kept[crowded] = False
        squares[crowded] = squares[:, crowded] = np.inf
    return kept


def farthest_apart(points: Floats, count: int) -> list[int]:
    """Pick up to `count` of many points, each the farthest from those picked before it."""
    picked: list[int] = []
    nearest = np.full(len(points), np.inf)
    while len(picked) < count and nearest.any():
        picked.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, np.sum((points - points[picked[-1]]) ** 2, axis=1))
    return picked
