"""Which stretches the bounded buffer keeps: mostly those about which the model is most uncertain.

A stretch's priority is its uncertainty divided by a ticket between 0 and 1 (priority sampling;
Duffield, Lund and Thorup, 2007). By uncertainty alone, the commonest motion would get almost no
place, and a model that cannot fit everything would give it up.
"""

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats

_NEWEST_SHARE = 0.04  # of the buffer is the latest stretches, which show the present current
_TICKET_RATE = (5**0.5 - 1) / 4  # per s; starts 2 s apart get tickets a golden ratio apart


def priorities(uncertainties: Floats, clocks: Floats) -> Floats:
    """Return what each stretch is worth, (n,)."""
    return uncertainties / (1 - (clocks * _TICKET_RATE) % 1)


def threshold(uncertainties: Floats, clocks: Floats, capacity: int, clock: float) -> float:
    """Return the uncertainty that a stretch at `clock` must exceed to earn a lasting place."""
    settled = priorities(uncertainties, clocks)[: -_newest(capacity)]
    if len(clocks) < capacity or not len(settled):
        return 0.0
    return float(settled.min() / priorities(np.ones(1), np.array([clock]))[0])


def survivors(uncertainties: Floats, clocks: Floats, capacity: int) -> NDArray[np.int64]:
    """Return the indices, in order, of the newest stretches and the worthiest of the rest."""
    worth = priorities(uncertainties, clocks)
    worth[-_newest(capacity) :] = np.inf
    return np.sort(np.argsort(worth, kind="stable")[-capacity:])


def _newest(capacity: int) -> int:
    return max(round(_NEWEST_SHARE * capacity), 1)
