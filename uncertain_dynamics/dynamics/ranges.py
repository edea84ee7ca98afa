"""The range that each signal has covered, which spikes and short bursts do not stretch."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats

MEDIAN_ROWS = 5
REACH = 3.0  # half-ranges from the centre. A model takes nothing from farther out.
_SUSTAINED_ROWS = 8  # It takes as many rows beyond the reach to show that a signal goes there.


def running_median(rows: Floats) -> Floats:
    """Return (n, columns) rows without the excursions that last one or two of them."""
    half = MEDIAN_ROWS // 2
    padded = np.pad(rows, ((half, half), (0, 0)), mode="reflect")
    shifts = [padded[start : start + len(rows)] for start in range(MEDIAN_ROWS)]
    return np.asarray(np.sort(shifts, axis=0)[half])


class Range(NamedTuple):
    """The least and the greatest value of each column."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: Floats) -> "Range":
        """Return what (n, columns) rows cover, spikes aside."""
        middle = np.median(rows, axis=0)
        return cls(middle, middle).including(rows, min(_SUSTAINED_ROWS, 1 + len(rows) // 4))

    def including(self, rows: Floats, sustained: int = _SUSTAINED_ROWS) -> "Range":
        """Return the range that also covers these rows, spikes aside."""
        sure, ordered = self, np.sort(rows, axis=0)
        if len(rows) >= sustained:
            sure = self._joined(ordered[sustained - 1], ordered[-sustained])
        steady = running_median(np.where(sure.reaches(rows), rows, sure.centre))
        return sure._joined(steady.min(axis=0), steady.max(axis=0))

    def reaches(self, rows: Floats) -> NDArray[np.bool_]:
        """Return which values of (n, columns) rows are within REACH."""
        return np.asarray(abs(rows - self.centre) <= REACH * self.spread)

    def _joined(self, low: Floats, high: Floats) -> "Range":
        return Range(np.minimum(self.low, low), np.maximum(self.high, high))

    @property
    def centre(self) -> Floats:
        """The middle, which is about the neutral command of a reversible thruster."""
        return (self.high + self.low) / 2

    @property
    def spread(self) -> Floats:
        """Half the width. Where nothing has moved it is tiny, so that any motion looks large."""
        return np.asarray(np.maximum((self.high - self.low) / 2, 1e-9 * abs(self.high) + 1e-12))
