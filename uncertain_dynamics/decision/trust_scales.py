"""The running scales that make the trust task independent of units."""

from dataclasses import dataclass
from typing import Annotated, TypeAlias

import numpy as np

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.core.arrays import Floats

_MEMORY = 5000  # samples
_MOVING = 0.2  # of an axis's top speed
_NOISE_SIGMAS = 3

_PerInput: TypeAlias = Annotated[Floats, shaped("inputs")]
_PerAxis: TypeAlias = Annotated[Floats, shaped("axes")]


@dataclass
class Scales:
    """The inputs' ranges, and the size of each axis's acceleration and of its noise."""

    low: _PerInput
    high: _PerInput
    last_inputs: _PerInput
    recent: Annotated[Floats, shaped(3, "axes")]
    top_speed: _PerAxis
    motion_square: _PerAxis
    motion_count: _PerAxis
    noise_square: _PerAxis
    count: int = 0

    @classmethod
    def blank(cls, n_inputs: int, n_axes: int) -> "Scales":
        """Return the scales before any sample."""
        inputs, axes = np.zeros((3, n_inputs)), np.zeros((4, n_axes))
        return cls(inputs[0], inputs[1], inputs[2], np.zeros((3, n_axes)), *axes[:4])

    def features(self, inputs: Floats) -> Floats:
        """Map the ranges seen so far onto -1 to 1."""
        half_range = (self.high - self.low) / 2
        centred = inputs - self.low - half_range
        scaled = np.divide(centred, half_range, out=np.zeros_like(centred), where=half_range > 0)
        return np.asarray(np.clip(scaled, -1, 1))

    def nearness(self, inputs: Floats) -> Floats:
        """Return exp(-d²) for (n, inputs) that lie d half ranges outside those seen so far."""
        outside = inputs - np.clip(inputs, self.low, self.high)
        distance = outside / np.maximum((self.high - self.low) / 2, 1e-12)
        return np.asarray(np.exp(-np.sum(distance**2, axis=1)))

    def tolerance(self, relative: float) -> Floats:
        """Return each axis's allowed error. No model can be asked to predict the sensor's noise."""
        noise = _NOISE_SIGMAS * np.sqrt(self.noise_square)
        return np.asarray(np.maximum(relative * np.sqrt(self.motion_square), noise))

    def add(self, inputs: Floats, acceleration: Floats) -> None:
        """Take one sample, whose inputs start with the velocities."""
        if not self.count:
            self.low, self.high, self.last_inputs = inputs.copy(), inputs.copy(), inputs
            self.recent[:] = acceleration
        self.count += 1
        # Only what two samples in a row agree on counts, so a lone spike moves no scale.
        last, self.last_inputs = self.last_inputs, inputs
        self.low = np.minimum(self.low, np.maximum(inputs, last))
        self.high = np.maximum(self.high, np.minimum(inputs, last))
        self.recent = np.vstack([self.recent[1:], acceleration])
        speed = np.minimum(np.abs(inputs), np.abs(last))[: len(acceleration)]
        self._add_motion(speed, np.median(self.recent, axis=0))
        # White noise of variance s² gives second differences of variance 6 s².
        noise = np.diff(self.recent, 2, axis=0)[0] ** 2 / 6
        if self.count > 100:
            noise = np.minimum(noise, 25 * np.maximum(self.noise_square, 1e-4 * self.motion_square))
        self.noise_square += (noise - self.noise_square) / min(self.count, _MEMORY)

    def _add_motion(self, speed: Floats, acceleration: Floats) -> None:
        faster = speed > self.top_speed
        # What passed for motion at a fraction of this speed was rest, and now counts for little.
        self.motion_count[faster] *= self.top_speed[faster] / speed[faster]
        self.top_speed = np.maximum(self.top_speed, speed)
        moving = speed > _MOVING * self.top_speed
        self.motion_count = np.minimum(self.motion_count + moving, _MEMORY)
        step = (acceleration**2 - self.motion_square) / np.maximum(self.motion_count, 1)
        self.motion_square += moving * step
