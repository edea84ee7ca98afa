"""The range that each signal has covered, which lone spikes do not stretch."""

from typing import NamedTuple

import numpy as np

from uncertain_dynamics.arrays import Floats

MEDIAN_ROWS = 5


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
        steady = running_median(rows)
        return cls(steady.min(axis=0), steady.max(axis=0))

    def including(self, rows: Floats) -> "Range":
        """Return the range that also covers these rows, spikes aside."""
        low, high = Range.of(rows)
        return Range(np.minimum(self.low, low), np.maximum(self.high, high))

    @property
    def centre(self) -> Floats:
        """The middle, which is about the neutral command of a reversible thruster."""
        return (self.high + self.low) / 2

    @property
    def spread(self) -> Floats:
        """Half the width. Where nothing has moved it is tiny, so that any motion looks large."""
        return np.asarray(np.maximum((self.high - self.low) / 2, 1e-9 * abs(self.high) + 1e-12))
