"""Turns readings into the model's frame, at the vehicle's origin and at their true time."""

import math
from collections import deque
from typing import TypeVar

import numpy as np

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.signals.attitude import has_attitude, rotation
from uncertain_dynamics.signals.reading.signal import is_sentinel_vector
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import Reading, Triple, nanoseconds
from uncertain_dynamics.signals.wiring import Signal, Wiring

_Value = TypeVar("_Value")

_LINEAR, _ANGULAR = ("u", "v", "w"), ("p", "q", "r")
_OPPOSITE = {"v", "w", "q", "r", "vdot", "wdot", "qdot", "rdot", "pitch"}
_HISTORY = 2000  # readings, which outlast a sensor's latency
_LEAST_SAMPLES, _LEAST_CORRELATION = 200, 0.4


class Frames:
    """Applies `frame`, `velocity_sensor`, and the channels' `axes` and `latency`."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring, self._sensor = wiring, wiring.settings.velocity_sensor
        velocities = {s.name: s for s in wiring.signals if s.role == "velocity"}
        self._gyro, self._compass = wiring.gyro, wiring.compass
        dvl = [velocities[name] for name in _LINEAR if name in velocities]
        self._is_rotated = bool(self._sensor.rotation)
        is_placed = self._is_rotated or self._sensor.position
        self._dvl = [signal for signal in dvl if is_placed and signal.topic == dvl[0].topic]
        self._rates: dict[str, deque[tuple[int, float]]] = {
            name: deque(maxlen=_HISTORY) for name in _ANGULAR if name in velocities and self._dvl
        }
        self._attitudes: deque[tuple[int, Triple]] = deque(maxlen=_HISTORY)
        self._placed: tuple[list[float], list[float]] = [], []

    def push(self, reading: Reading) -> Reading:
        """Return the reading as the model is to see it."""
        source = self._wiring.inputs[reading.topic]
        stamp = reading.stamp - nanoseconds(source.latency)
        values = dict(zip(source.signals, reading.values, strict=True))
        for signal, value in values.items():
            if signal.name in self._rates and abs(value) <= LARGEST_VALUE:
                self._rates[signal.name].append((stamp, value))
        # A sentinel must reach the screen as it is.
        if not (len(values) > 1 and is_sentinel_vector(*reading.values[:2])):
            if self._dvl and reading.topic == self._dvl[0].topic:
                values |= zip(self._dvl, self._at_origin(values, stamp), strict=True)
            values = {signal: self._turned(signal, value) for signal, value in values.items()}
        attitude, position = reading.attitude, reading.position
        if attitude is not None and has_attitude(attitude):
            # A late velocity is read beside a newer attitude than its own.
            latency = self._wiring.inputs[self._compass.topic].latency
            self._attitudes.append((reading.stamp - nanoseconds(latency), attitude))
            attitude = self.attitude(_nearest(self._attitudes, stamp))
        if position is not None and self._differs(self._wiring.signals[0]):
            position = position[1], position[0], -position[2]
        return Reading(reading.topic, stamp, tuple(values.values()), attitude, position)

    def attitude(self, recorded: Triple) -> Triple:
        """Return the source's attitude in the model's frame."""
        roll, pitch, yaw = recorded
        return (roll, -pitch, math.pi / 2 - yaw) if self._differs(self._compass) else recorded

    def _differs(self, signal: Signal) -> bool:
        return {self._wiring.axes_of(signal), self._wiring.frame} == {"flu", "frd"}

    def _turned(self, signal: Signal, value: float) -> float:
        if signal.role == "thrust" or (signal.name not in _OPPOSITE and signal.name != "yaw"):
            return value
        if not self._differs(self._gyro if signal in self._dvl and self._is_rotated else signal):
            return value
        return math.remainder(math.pi / 2 - value, math.tau) if signal.name == "yaw" else -value

    def _at_origin(self, values: dict[Signal, float], stamp: int) -> list[float]:
        """Solve Rᵀ (v + ω x position) = measured for v. Axes that are not modelled are zero."""
        measured = [values[signal] for signal in self._dvl]
        # A slow sensor's repeats must stay repeats, and its zeros without a lock zeros.
        if measured == self._placed[0]:
            return self._placed[1]
        if not any(measured) or not all(abs(value) <= LARGEST_VALUE for value in measured):
            return measured
        roll, pitch, yaw = self._sensor.rotation or (0.0, 0.0, 0.0)
        rates = [_nearest(past, stamp) if (past := self._rates.get(n)) else 0.0 for n in _ANGULAR]
        swing = np.cross(rates, self._sensor.position or (0.0, 0.0, 0.0))
        if not self._is_rotated and self._differs(self._dvl[0]) != self._differs(self._gyro):
            swing *= 1, -1, -1
        axes = [_LINEAR.index(signal.name) for signal in self._dvl]
        beams = np.array(rotation((roll, pitch, yaw))).T[axes]
        body = np.linalg.lstsq(beams[:, axes], measured - beams @ swing)[0]
        self._placed = measured, body.tolist()
        return self._placed[1]


def _nearest(history: deque[tuple[int, _Value]], stamp: int) -> _Value:
    """Search back from the newest entry, so that a clock that was reset misleads nothing."""
    best = history[-1]
    for entry in reversed(history):
        if entry is not best and abs(entry[0] - stamp) >= abs(best[0] - stamp):
            break
        best = entry
    return best[1]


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
    left = pairs - others @ np.linalg.lstsq(others, pairs)[0]
    size = np.linalg.norm(left, axis=0)
    surge, sway = (left[:, :2] * left[:, 2:]).sum(axis=0) / (size[:2] * size[2:] + 1e-12)
    if max(surge, sway) >= 0 or min(surge, sway) > -_LEAST_CORRELATION:
        return []
    return [
        "the vehicle slides into its turns, as if v and r were in mirrored frames; give the "
        "channels of each sensor their `axes`: frd where z is down, and flu where it is up"
    ]
