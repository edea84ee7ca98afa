"""Where the kernel keeps each of a member's parameters.

Hidden units are padded to whole vectors and cut into panels of `LANES` units. A panel is one
contiguous run: a vector of weights for each input of the layer. The output layer is too narrow to
fill vectors, so it is stored transposed: a panel of its *inputs* has a vector for each output.
Padding is zero, gets zero gradients, and so stays zero.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from .state import Int64, block_lengths, split_layers

LANES = 16
OUTPUT_LANES = 4
# Columns of `MemoryLayout.table`. The last three count floats, the last two from a member's start.
FAN_IN, FAN_OUT, PANEL_LENGTH, WEIGHTS, BIASES = range(5)


class MemoryLayout(NamedTuple):
    """The padded layout of one network."""

    table: Int64  # (layers, 5)
    positions: Int64  # (parameter count,): where each entry of a `State` row goes
    length: int  # floats per member
    stride: int  # floats per row of scratch space: fits any layer, or an input with its target


def round_up(count: int, multiple: int) -> int:
    """The least multiple of `multiple` that is at least `count`."""
    return -(-count // multiple) * multiple


@cache
def plan_layout(sizes: tuple[int, ...]) -> MemoryLayout:
    """Lay out a network of `sizes` = (n_in, hidden..., n_out)."""
    positions = np.empty((1, sum(block_lengths(sizes))), np.int64)
    table = []
    start = 0
    for layer, (weights, biases) in enumerate(split_layers(positions, sizes)):
        fan_in, fan_out = sizes[layer : layer + 2]
        if layer == len(sizes) - 2:
            matrix, panel_length = weights[0].T, round_up(fan_out, OUTPUT_LANES) * LANES
        else:
            # Backpropagation reads whole squares of LANES by LANES, but stops at the first layer.
            matrix, panel_length = weights[0], round_up(fan_in, LANES if layer else 1) * LANES
        row, column = np.indices(matrix.shape)
        matrix[:] = start + column // LANES * panel_length + row * LANES + column % LANES
        bias_start = start + round_up(matrix.shape[1], LANES) // LANES * panel_length
        biases[0] = bias_start + np.arange(fan_out)
        table.append((fan_in, fan_out, panel_length, start, bias_start))
        start = bias_start + round_up(fan_out, LANES)
    widest = max(sizes[0] + round_up(sizes[-1], OUTPUT_LANES), *sizes)
    return MemoryLayout(np.array(table, np.int64), positions[0], start, round_up(widest, LANES))
