"""Turns readings from several topics into the navigator's rows, without waiting for any of them."""

import math
from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.signals.checks.outputs import Outputs
from uncertain_dynamics.signals.screen import JITTER, STAMPS_TO_CONFIRM, Cadence, expiry
from uncertain_dynamics.signals.types import SECOND, Reading, nanoseconds
from uncertain_dynamics.signals.wiring import Wiring

_SILENCE = nanoseconds(0.3)  # without a newer stamp, after which the clock moves the time on
_LONGEST_WAIT = 2 * SECOND  # for the lead's next reading
_STRAY = 60 * SECOND  # ahead of the lead; such a stamp must not move the time on


class Row(NamedTuple):
    """`stamp` is in nanoseconds. `velocity` is NaN on the axes with no new reading.

    `age` is the seconds by which each reading's stamp is earlier. A row is `presumed` if its time
    comes from the clock, and not from a reading.
    """

    stamp: int
    velocity: Floats
    age: Floats
    thrust: Floats
    context: Floats
    presumed: bool


class _LeadClock:
    """Moves a topic that is steadily over a second off onto the lead topic's clock.

    Unlike `Clocks`, it holds nothing back. Each topic is compared once with each new stamp of the
    lead, since a bag may play at any rate while that is silent.
    """

    def __init__(self, lead: str) -> None:
        self._lead = lead
        self._heard: tuple[int, int] | None = None  # the lead's stamp, and the clock when it came
        self._compared: set[str] = set()
        self._latest = defaultdict[str, deque[int]](lambda: deque(maxlen=STAMPS_TO_CONFIRM))
        self._skews = defaultdict[str, int](int)

    def aligned(self, reading: Reading, now: int) -> Reading:
        topic, stamp = reading.topic, reading.stamp
        if topic == self._lead:
            if not self._heard or stamp != self._heard[0]:
                self._heard, self._compared = (stamp, now), set()
        elif self._heard and 0 <= now - self._heard[1] < _LONGEST_WAIT:
            skew, latest = stamp - self._heard[0] - (now - self._heard[1]), self._latest[topic]
            if topic not in self._compared:
                self._compared.add(topic)
                latest.append(skew)
                is_steady = len(latest) == latest.maxlen and max(latest) - min(latest) < JITTER
                if is_steady and abs(skew - self._skews[topic]) > JITTER:
                    self._skews[topic] = skew * (abs(skew) > SECOND)
            if skew - self._skews[topic] > _STRAY:
                return reading._replace(stamp=stamp - skew)
        return reading._replace(stamp=stamp - self._skews[topic])


class Rows:
    """Keeps the latest value of each signal. Any topic's stamps move the time on.

    In a silence the receiver's clock does, since commands may be sent only when they change, and
    the DVL may be the only other topic. But the source may have paused instead. Its stamps then
    resume where they stopped, and the time goes back to them.

    Attributes:
        late: Counts the velocity readings that were over a second old, and were left out.
    """

    def __init__(self, wiring: Wiring, rate: float) -> None:
        self._wiring, self._outputs = wiring, Outputs(wiring)
        self._clock = _LeadClock(wiring.lead)
        # A little short, so that a sensor at this very rate makes a row of each reading.
        self._period = nanoseconds(0.8 / rate)
        self._signals = [each for each in wiring.signals if each.role != "acceleration"]
        self._axes = len(wiring.settings.velocities)
        self._values, self._expiry = np.full((2, len(self._signals)), math.nan)
        self._read_at = np.zeros(len(self._signals), np.int64)
        self._cadences = {topic: Cadence(wiring.settings) for topic in wiring.inputs}
        self._late_since: int | None = None
        self._stamp: int | None = None  # of the latest row
        self._heard: tuple[int, int] | None = None  # the newest stamp, and the clock when it came
        self._presuming = False
        self.late = 0

    @property
    def unknown(self) -> list[str]:
        """The commands and context that have not come, have timed out, or are disarmed."""
        inputs, values = self._signals[self._axes :], self._unexpired()
        if self._wiring.arming.armed is False:
            return list(self._wiring.settings.thrusters)
        return [each.name for each in inputs if math.isnan(values[each.column])]

    def push(self, reading: Reading, now: int) -> Row | None:
        """Take a reading that came when the clock showed `now`, and return a row if one is due."""
        reading = self._clock.aligned(reading, now)
        signals, armed = self._wiring.inputs[reading.topic].signals, self._outputs.push(reading)
        has_velocity = any(each.role == "velocity" for each in signals)
        ends_silence = self._presuming and self._is_new(reading.stamp)
        if ends_silence and self._was_pause(reading.stamp):
            self._stamp = None
        is_late = has_velocity and self._is_late(reading.stamp)
        self.late += is_late
        lifetime = self._cadences[reading.topic].lifetime(reading.stamp, reading.values)
        # A command that has just come is known, though another topic's clock may be ahead of its.
        newest = max(reading.stamp, self._heard[0]) if self._heard else reading.stamp
        for signal, value in zip(signals, (armed or reading).values, strict=True):
            if signal.role == "acceleration" or (signal.role == "velocity" and is_late):
                continue
            if signal.role == "thrust" and armed is None:
                self._values[signal.column] = math.nan
            elif abs(value) <= LARGEST_VALUE:
                self._values[signal.column], self._read_at[signal.column] = value, reading.stamp
                self._expiry[signal.column] = expiry(signal, newest, lifetime)
        if self._is_new(reading.stamp):
            self._heard, self._presuming = (reading.stamp, now), False
            self._values[self._expiry < reading.stamp] = math.nan
        if ends_silence:  # The next row may be a silence away, so this one does not wait.
            return self._row_at(max(reading.stamp, self._stamp or 0), now)
        return self._row_at(reading.stamp, now) if self._is_due(reading.stamp) else None

    def presume(self, now: int) -> Row | None:
        """Return a row if the topics are silent, and one is due by the clock."""
        if self._heard is None:
            return None
        newest, heard_at = self._heard
        stamp = newest + now - heard_at
        if now - heard_at <= _SILENCE or not self._is_due(stamp):
            return None
        self._presuming = True
        return self._row_at(stamp, now)

    def _is_new(self, stamp: int) -> bool:
        return self._heard is None or stamp > self._heard[0]

    def _is_due(self, stamp: int) -> bool:
        return self._stamp is None or stamp - self._stamp >= self._period

    def _row_at(self, stamp: int, now: int) -> Row | None:
        """Move the time on, and return its row if the commands are known."""
        self._stamp, thrusters = stamp, len(self._wiring.settings.thrusters)
        velocity, thrust, context = np.split(
            self._unexpired(), self._axes + np.array([0, thrusters])
        )
        self._values[: self._axes] = math.nan
        # A reading that is fresh by the receiver's clock shows that another topic's is fast.
        read_at = self._read_at[: self._axes]
        age = np.isfinite(velocity) * np.minimum(stamp - read_at, abs(now - read_at)) / SECOND
        return None if self.unknown else Row(stamp, velocity, age, thrust, context, self._presuming)

    def _unexpired(self) -> Floats:
        """A value that has expired only in presumed time is kept, since that may be taken back."""
        if self._stamp is None:
            return np.array(self._values)
        return np.where(self._expiry < self._stamp, math.nan, self._values)

    def _was_pause(self, stamp: int) -> bool:
        """Whether a new stamp is nearer to the last one than to the time presumed since."""
        assert self._heard
        assert self._stamp is not None
        return stamp - self._heard[0] < self._stamp - stamp

    def _is_late(self, stamp: int) -> bool:
        """A second of readings that are all late means that the clock has been set back."""
        if self._stamp is None or self._stamp - stamp <= SECOND:
            self._late_since = None
            return False
        self._late_since = stamp if self._late_since is None else min(self._late_since, stamp)
        if stamp - self._late_since < SECOND:
            return True
        self._stamp = self._heard = self._late_since = None
        return False
