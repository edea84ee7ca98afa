"""The range that each signal has covered, which spikes and short bursts do not stretch."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats

MEDIAN_ROWS = 5
REACH = 3.0  # half-ranges from the centre. A model takes nothing from farther out.
_TAIL_ROWS = 160  # An excursion of fewer rows, 40 s at 4 Hz, may have been bad data.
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
            sure = self.joined(Range(ordered[sustained - 1], ordered[-sustained]))
        steady = running_median(np.where(sure.reaches(rows), rows, sure.centre))
        return sure.joined(Range(steady.min(axis=0), steady.max(axis=0)))

    def reaches(self, rows: Floats) -> NDArray[np.bool_]:
        """Return which values of (n, columns) rows are within REACH."""
        return np.asarray(abs(rows - self.centre) <= REACH * self.spread)

    def joined(self, other: "Range") -> "Range":
        """Return the range that covers both."""
        return Range(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    @property
    def centre(self) -> Floats:
        """The middle, which is about the neutral command of a reversible thruster."""
        return (self.high + self.low) / 2

    @property
    def spread(self) -> Floats:
        """Half the width. Where nothing has moved it is tiny, so that any motion looks large."""
        return np.asarray(np.maximum((self.high - self.low) / 2, 1e-9 * abs(self.high) + 1e-12))


class Tails(NamedTuple):
    """Each column's least and greatest values so far, in rising order, each (rows, columns)."""

    least: Floats
    greatest: Floats

    @classmethod
    def of(cls, rows: Floats) -> "Tails":
        """Return the tails of (n, columns) rows."""
        ordered = np.sort(rows, axis=0)
        return cls(ordered[:_TAIL_ROWS].copy(), ordered[-_TAIL_ROWS:].copy())

    @classmethod
    def vouching_for(cls, covered: Range) -> "Tails":
        """Return tails whose bulk is the whole of a range."""
        return cls(*(np.tile(end, (_TAIL_ROWS, 1)) for end in covered))

    def including(self, rows: Floats) -> "Tails":
        """Return the tails with more rows."""
        least, greatest = (Tails.of(np.concatenate([tail, rows])) for tail in self)
        return Tails(least.least, greatest.greatest)

    @property
    def bulk(self) -> Range:
        """The range of all rows but those in the tails. It needs twice a tail's rows."""
        return Range(self.least[-1], self.greatest[0])
