"""What an ensemble has learnt, in a layout that no back end and no SIMD width affects."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Float32 = NDArray[np.float32]
Float64 = NDArray[np.float64]
Int64 = NDArray[np.int64]
Scalar = TypeVar("Scalar", bound=np.generic)


class State(NamedTuple):
    """Three (members, parameter count) arrays, and each member's Adam steps, (members,).

    A member's row holds each layer in turn: row-major (fan_in, fan_out) weights, then the biases.
    """

    parameters: Float32
    first_moments: Float32
    second_moments: Float32
    steps: Int64


def block_lengths(sizes: Sequence[int]) -> list[int]:
    """Lengths of the first layer's weights, its biases, the second layer's weights, and so on."""
    return [n for fan_in, fan_out in pairwise(sizes) for n in (fan_in * fan_out, fan_out)]


def split_layers(
    rows: NDArray[Scalar], sizes: Sequence[int]
) -> list[tuple[NDArray[Scalar], NDArray[Scalar]]]:
    """Views of `rows` as weights (members, fan_in, fan_out) and biases (members, fan_out)."""
    blocks = np.split(rows, np.cumsum(block_lengths(sizes))[:-1], axis=1)
    return [
        (weights.reshape(len(rows), *shape), biases)
        for weights, biases, shape in zip(blocks[::2], blocks[1::2], pairwise(sizes), strict=True)
    ]
