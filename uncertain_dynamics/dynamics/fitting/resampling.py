"""Brings uneven rows onto an even grid."""

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point


@entry_point
def held_means(rows: Floats, first: int, width: int, origin: float, edges: Floats) -> Floats:
    """Return the mean of some columns between each two of the rising `edges`, (edges - 1, width).

    Column 0 is the time, and the edges count from `origin`. A row holds until the next, and the
    first has always held.
    """
    means, row = np.zeros((len(edges) - 1, width)), 0
    for interval in range(len(means)):
        start, end = edges[interval], edges[interval + 1]
        while row + 1 < len(rows) and rows[row + 1, 0] - origin <= start + 1e-6:
            row += 1
        for column in range(width):
            means[interval, column] = rows[row, first + column]
        while row + 1 < len(rows) and rows[row + 1, 0] - origin < end - 1e-6:
            row += 1
            share = (end - (rows[row, 0] - origin)) / (end - start)
            for column in range(width):
                step = rows[row, first + column] - rows[row - 1, first + column]
                means[interval, column] += share * step
    return means
