"""The gate: the bounded buffer mostly keeps what the model is most uncertain about.

A piece's chance of a place goes with the square of its leverage (priority sampling; Duffield, Lund
and Thorup, 2007). Chosen by leverage alone, the commonest motion would get almost no place,
and a model that cannot fit everything would give it up.
"""

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats

_NEWEST_SHARE = 0.04  # of the buffer is the latest stretches, which show the present current
_YIELDING = 0.1  # of the buffer is of less worth than a new piece must be, as leverages go stale
# Of one new piece, in stored ones. Even a dull piece shows the noise, and no few wild ones should
# call for a fit each.
_WORTHS = 0.8, 3.0
_UNIFORM_RATE = (5**0.5 - 1) / 5  # per s; starts 2.5 s apart get numbers a golden ratio apart


def priorities(leverage: Floats, clocks: Floats) -> Floats:
    """Return what each piece is worth, (n,)."""
    return leverage / np.sqrt(1 - (clocks * _UNIFORM_RATE) % 1)


def threshold(leverage: Floats, clocks: Floats, capacity: int, new_clocks: Floats) -> Floats:
    """Return the leverage that a piece at each of `new_clocks` needs for a lasting place."""
    settled = priorities(leverage, clocks)[: -_newest(capacity)]
    least = np.quantile(settled, _YIELDING) if len(clocks) >= capacity and len(settled) else 0.0
    return least / priorities(np.ones(1), new_clocks)


def survivors(leverage: Floats, clocks: Floats, capacity: int) -> NDArray[np.int64]:
    """Return the indices, in order, of the newest pieces and the worthiest of the rest."""
    worth = priorities(leverage, clocks)
    worth[-_newest(capacity) :] = np.inf
    return np.sort(np.argsort(worth, kind="stable")[max(len(worth) - capacity, 0) :])


def worth(leverage: Floats, stored: Floats) -> float:
    """Return how many stored pieces have as much to teach as some new ones, by their leverages."""
    usual = max(stored.mean(), 1e-12) if len(stored) else np.inf
    return float(np.clip(leverage / usual, *_WORTHS).sum())


def _newest(capacity: int) -> int:
    return max(round(_NEWEST_SHARE * capacity), 1)
