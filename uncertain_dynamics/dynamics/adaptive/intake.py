"""The quick work on each sample: averaging it into a row, and calibrating `std` on it."""

from dataclasses import dataclass

import numpy as np

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats

_PATIENCE = 16, 256  # the fewest and most samples that a row waits for motion, after motion
_Z, _MISS_RATE = 1.645, 0.1
_LEAST_NOISE = 1e-6  # half-ranges


class Averager:
    """Averages samples into one row until an input moves.

    So all that follows counts motion and not time: 200 Hz costs little more than 4 Hz, and an hour
    at rest is a dozen rows, as each row without motion may be twice as long as the last.
    """

    def __init__(self, width: int) -> None:
        self._total: Floats = np.zeros(width)
        self.discard()

    def discard(self) -> None:
        """Drop the unfinished row."""
        self._total, self._count, self._patience = np.zeros_like(self._total), 0, _PATIENCE[0]

    def has_moved(self, inputs: Floats, step: Floats | float) -> bool:
        """Whether any input is more than `step` from its mean in the unfinished row."""
        mean = self._total[: len(inputs)] / max(self._count, 1)
        return bool(self._count and (abs(inputs - mean) > step + 1e-12 * abs(mean)).any())

    def add(self, sample: Floats, moved: bool) -> Floats | None:
        """Return the row that ended before this sample, if any: its mean, then its length."""
        if not moved and self._count < self._patience:
            self._total, self._count = self._total + sample, self._count + 1
            return None
        row = np.concatenate([self._total / self._count, [self._count]])
        self._patience = (
            min(max(4 * self._count, _PATIENCE[0]), _PATIENCE[1]) if moved else 2 * self._count
        )
        self._total, self._count = sample, 1
        return row

    def state(self) -> State:
        """Return all that `restore` needs."""
        return {"total": self._total, "count": self._count, "patience": self._patience}

    def restore(self, state: State) -> None:
        """Take over a `state()`."""
        self._total = stored_array(state, "total", len(self._total))
        self._count, self._patience = int(state["count"]), int(state["patience"])
        if self._count < 0 or self._patience < 1:
            raise ValueError("the unfinished row has a negative length")


@dataclass(frozen=True)
class Calibration:
    """How large the errors are, and how long they last. Arrays are (axes,).

    Attributes:
        noise: The noise's deviation in half-ranges, nudged at each hit and miss of the 90% band.
        agreement: The running mean of the product of the signs of neighbouring samples' errors.
        count: Errors seen; the first ones move both the most.
    """

    noise: Floats
    agreement: Floats
    count: int = 0

    @classmethod
    def guess(cls, axes: int) -> "Calibration":
        """Return a cautious start."""
        return cls(np.full(axes, 0.2), np.ones(axes))

    @classmethod
    def of(cls, errors: Floats) -> "Calibration":
        """Measure (n, axes) errors in time order, in half-ranges."""
        if len(errors) < 2:
            return cls.guess(errors.shape[1])
        noise = np.maximum(np.quantile(abs(errors), 1 - _MISS_RATE, axis=0) / _Z, _LEAST_NOISE)
        return cls(noise, np.sign(errors[1:] * errors[:-1]).mean(axis=0), len(errors))

    @property
    def persistence(self) -> Floats:
        """The correlation of neighbouring samples' errors, if they are normal."""
        return np.asarray(np.sin(np.pi / 2 * np.maximum(self.agreement, 0)))

    def after(self, error: Floats, previous_error: Floats, std: Floats) -> "Calibration":
        """Take in one sample's error against its predicted `std`."""
        missed = abs(error) > _Z * std
        noise = self.noise * np.exp((0.04 + 10 / (self.count + 20)) * (missed - _MISS_RATE))
        surprise = np.sign(error * previous_error) - self.agreement
        agreement = self.agreement + surprise / min(self.count + 10, 500)
        return Calibration(np.maximum(noise, _LEAST_NOISE), agreement, self.count + 1)

    def state(self) -> State:
        """Return all that `from_state` needs."""
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State, axes: int) -> "Calibration":
        """Rebuild a `state()`."""
        noise, agreement = (stored_array(state, name, axes) for name in ("noise", "agreement"))
        if noise.min() <= 0 or state["count"] < 0:
            raise ValueError("the noise level is not positive")
        return cls(noise, agreement, int(state["count"]))
