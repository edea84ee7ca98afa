"""The order in which a member visits the rows, computed on demand for either back end."""

import numpy as np

from uncertain_dynamics.core.compiler import entry_point, inlined

from .state import Int64

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@inlined
def _mix(bits: np.uint64) -> np.uint64:
    """SplitMix64's output function."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@entry_point
def shuffle(order: Int64, seed: int, member: int, epoch: int) -> None:
    """Fill `order`, (n,), with a permutation of range(n) that only the other arguments decide."""
    counter = _mix(_mix(_mix(np.uint64(seed)) + np.uint64(member)) + np.uint64(epoch))
    for row in range(len(order)):
        counter += _GOLDEN_GAMMA
        other = ((_mix(counter) >> _HALF) * np.uint64(row + 1)) >> _HALF
        order[row] = order[other]
        order[other] = row
