"""Finds where scaled points are crowded. A distance is the root mean square over columns."""

import numpy as np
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
