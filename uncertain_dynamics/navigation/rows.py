"""Turns readings from several topics into the navigator's rows, without waiting for any of them."""

import math
from typing import NamedTuple

import numpy as np

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.signals.checks.outputs import Outputs
from uncertain_dynamics.signals.types import SECOND, Reading, nanoseconds
from uncertain_dynamics.signals.wiring import Wiring


class Row(NamedTuple):
    """`stamp` is in nanoseconds. `velocity` is NaN on the axes with no new reading."""

    stamp: int
    velocity: Floats
    thrust: Floats
    context: Floats


class Rows:
    """Keeps the latest value of each signal. Any topic's stamps move the time on.

    Attributes:
        stamp: That of the latest row; None before the first.
        late: Counts the velocity readings that were over a second old, and were left out.
    """

    def __init__(self, wiring: Wiring, rate: float) -> None:
        self._wiring, self._outputs = wiring, Outputs(wiring)
        # A little short, so that a sensor at this very rate makes a row of each reading.
        self._period = nanoseconds(0.8 / rate)
        self._signals = [each for each in wiring.signals if each.role != "acceleration"]
        self._axes = len(wiring.settings.velocities)
        self._values, self._expiry = np.full((2, len(self._signals)), math.nan)
        self._late_since: int | None = None
        self.stamp: int | None = None
        self.late = 0

    @property
    def unknown(self) -> list[str]:
        """The commands and context that have not come, have timed out, or are disarmed."""
        inputs = self._signals[self._axes :]
        return [each.name for each in inputs if math.isnan(self._values[each.column])]

    def push(self, reading: Reading) -> Row | None:
        """Take a reading, and return a row if one is due."""
        signals, armed = self._wiring.inputs[reading.topic].signals, self._outputs.push(reading)
        has_velocity = any(each.role == "velocity" for each in signals)
        is_late = has_velocity and self._is_late(reading.stamp)
        self.late += is_late
        for signal, value in zip(signals, (armed or reading).values, strict=True):
            if signal.role == "acceleration" or (signal.role == "velocity" and is_late):
                continue
            if signal.role == "thrust" and armed is None:
                self._values[signal.column] = math.nan
            elif abs(value) <= LARGEST_VALUE:
                self._values[signal.column] = value
                lifetime = (signal.channel.timeout or math.inf) * SECOND
                self._expiry[signal.column] = reading.stamp + lifetime
        return self.at(reading.stamp)

    def at(self, stamp: int) -> Row | None:
        """Return the row at this time, if one is due and the commands are known."""
        if self.stamp is not None and stamp - self.stamp < self._period:
            return None
        self.stamp, self._values[self._expiry < stamp] = stamp, math.nan
        thrusters = len(self._wiring.settings.thrusters)
        velocity, thrust, context = np.split(
            self._values.copy(), self._axes + np.array([0, thrusters])
        )
        self._values[: self._axes] = math.nan
        return None if self.unknown else Row(stamp, velocity, thrust, context)

    def _is_late(self, stamp: int) -> bool:
        """A second of readings that are all late means that the clock has been set back."""
        if self.stamp is None or self.stamp - stamp <= SECOND:
            self._late_since = None
            return False
        self._late_since = stamp if self._late_since is None else min(self._late_since, stamp)
        if stamp - self._late_since < SECOND:
            return True
        self.stamp = self._late_since = None
        return False
