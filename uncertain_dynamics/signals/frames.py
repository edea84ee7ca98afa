"""Turns readings into the model's frame, at the vehicle's origin and at their true time."""

import math
from collections import deque

import numpy as np

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.signals.attitude import has_attitude, in_other_frame, rotation, rounded
from uncertain_dynamics.signals.reading.signal import Signal, is_sentinel_vector
from uncertain_dynamics.signals.settings import ANGULAR, LINEAR, SignalSettings
from uncertain_dynamics.signals.types import Reading, Triple, nanoseconds
from uncertain_dynamics.signals.wiring import Wiring

MIRRORED = {"v", "w", "q", "r", "vdot", "wdot", "qdot", "rdot", "pitch", "yaw"}
_HISTORY = 2000  # readings, which outlast a sensor's latency
_LEAST_SAMPLES, _LEAST_CORRELATION = 200, 0.4


class Frames:
    """Applies `frame`, `velocity_sensor`, and the channels' `axes` and `latency`."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring, self._sensor = wiring, wiring.settings.velocity_sensor
        dvl = [wiring.velocities[name] for name in LINEAR if name in wiring.velocities]
        is_placed = self._sensor.rotation or self._sensor.position
        self._dvl = [signal for signal in dvl if is_placed and signal.topic == dvl[0].topic]
        self._rates = {name: deque[tuple[int, float]](maxlen=_HISTORY) for name in ANGULAR}
        self._placed: tuple[list[float], list[float]] = [], []

    def push(self, reading: Reading) -> Reading:
        """Return the reading as the model is to see it."""
        source = self._wiring.inputs[reading.topic]
        stamp = reading.stamp - nanoseconds(source.latency)
        values = dict(zip(source.signals, reading.values, strict=True))
        for signal, value in values.items() if self._dvl else ():
            if signal.role == "velocity" and signal.name in ANGULAR and abs(value) <= LARGEST_VALUE:
                self._rates[signal.name].append((stamp, value))
        # A sentinel must reach the screen as it is.
        if not (len(values) > 1 and is_sentinel_vector(*reading.values[:2])):
            if self._dvl and reading.topic == self._dvl[0].topic:
                values |= zip(self._dvl, self._at_origin(values, stamp), strict=True)
            values = {signal: self._turned(signal, value) for signal, value in values.items()}
        attitude, position = self.attitude(reading.attitude), reading.position
        if position is not None and self.differs(self._wiring.signals[0]):
            position = position[1], position[0], -position[2]
        return Reading(reading.topic, stamp, tuple(values.values()), attitude, position)

    def latest_attitude(self, now: int) -> Triple | None:
        """Return the attitude in the model's frame, if one was received near `now`."""
        return self.attitude(self._wiring.pose.attitude(now))

    def attitude(self, recorded: Triple | None) -> Triple | None:
        """Return the source's attitude in the model's frame, if it is a real one."""
        if recorded is None or not has_attitude(recorded):
            return None
        differs = self.differs(self._wiring.compass)
        return rounded(in_other_frame(recorded) if differs else recorded)

    def differs(self, signal: Signal) -> bool:
        """Whether a signal is recorded in other axes than the model's."""
        axes = self._wiring.axes_of(signal)
        return axes is not None and self._wiring.frame not in (None, axes)

    def _turned(self, signal: Signal, value: float) -> float:
        source = self._wiring.gyro if self._sensor.rotation and signal in self._dvl else signal
        if signal.role == "thrust" or signal.name not in MIRRORED or not self.differs(source):
            return value
        if signal.name == "yaw" and math.isfinite(value):
            return math.remainder(math.pi / 2 - value, math.tau)
        return -value

    def _at_origin(self, values: dict[Signal, float], stamp: int) -> list[float]:
        """Solve Rᵀ (v + ω x position) = measured for v. Axes that are not modelled are zero."""
        measured = [values[signal] for signal in self._dvl]
        # A slow sensor's repeats must stay repeats, and its zeros without a lock zeros.
        if measured == self._placed[0]:
            return self._placed[1]
        if not any(measured) or not all(abs(value) <= LARGEST_VALUE for value in measured):
            return measured
        roll, pitch, yaw = self._sensor.rotation or (0.0, 0.0, 0.0)
        rates = [_nearest(past, stamp) for past in self._rates.values()]
        swing = np.cross(rates, self._sensor.position or (0.0, 0.0, 0.0))
        opposed = self.differs(self._dvl[0]) != self.differs(self._wiring.gyro)
        if opposed and not self._sensor.rotation:
            swing *= 1, -1, -1
        axes = [LINEAR.index(signal.name) for signal in self._dvl]
        beams = np.array(rotation((roll, pitch, yaw))).T[axes]
        body = np.linalg.lstsq(beams[:, axes], measured - beams @ swing, rcond=None)[0]
        self._placed = measured, body.tolist()
        return self._placed[1]


def _nearest(history: deque[tuple[int, float]], stamp: int) -> float:
    """Search back from the newest entry, so that a clock that was reset misleads nothing."""
    least, found = math.inf, 0.0
    for at, value in reversed(history):
        if abs(at - stamp) >= least:
            break
        least, found = abs(at - stamp), value
    return found


def mirror_notes(settings: SignalSettings, inputs: Floats, acceleration: Floats) -> list[str]:
    """Hold the axes against the motion. `inputs` are (n, velocities + thrusters + context).

    In any right-handed frame, a turn gives u̇ = +a·v·r and v̇ = -b·u·r, with a and b positive.
    """
    names = settings.velocities
    if not {"u", "v", "r"} <= set(names) or len(inputs) < _LEAST_SAMPLES:
        return []
    u, v, r = (names.index(name) for name in "uvr")
    inputs = inputs - np.median(inputs, axis=0) * (np.arange(inputs.shape[1]) >= len(names))
    others = np.column_stack([inputs, inputs * np.abs(inputs), np.ones(len(inputs))])
    turning = inputs[:, [v, u]] * inputs[:, [r]] * (1, -1)
    pairs = np.hstack([turning, acceleration[:, [u, v]]])
    left = pairs - others @ np.linalg.lstsq(others, pairs, rcond=None)[0]
    size = np.linalg.norm(left, axis=0)
    surge, sway = (left[:, :2] * left[:, 2:]).sum(axis=0) / (size[:2] * size[2:] + 1e-12)
    if max(surge, sway) >= 0 or min(surge, sway) > -_LEAST_CORRELATION:
        return []
    return [
        "the vehicle slides into its turns, as if v and r were in mirrored frames; give the "
        "channels of each sensor their `axes`: frd where z is down, and flu where it is up"
    ]
