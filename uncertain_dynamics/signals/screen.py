"""The rules for gaps, silent commands, clock steps, jumps and repeats.

None looks ahead, so the sampler, the learner, the navigator and the readers of logs share them.
The stages in `checks/` hold readings back to judge by what follows. Stamps are in nanoseconds.
"""

import math
from collections import Counter, deque

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.signals.commands import PWM_NEUTRAL
from uncertain_dynamics.signals.reading.signal import Signal
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import SECOND, Reading, nanoseconds

JITTER = SECOND // 2  # by which a stamp may be out of line on a sound clock
STAMPS_TO_CONFIRM = 3  # Fewer in a row are strays. This many are a clock that was set.
JUMP_RATIO = 10  # usual steps
ENOUGH = 5  # steps or repeats, to say what is usual
LONGEST_REPEAT = 0.55  # s that a slow sensor's value may repeat between two readings
SLOWEST_SENSOR = 5 * SECOND // 2  # between its readings
NEGLIGIBLE = 1e-3  # m/s or rad/s, under which a simulator may report exactly 0
RESTING_STEPS = 2.5  # of its least step, by which a rounded value flickers or comes to rest
_NOISY = 0.2  # of the steps reverse the last
_INTERVALS_PER_GAP = 4
_LONGEST_INTERVAL = 400 * SECOND  # Wild stamps must not ask for endless rows.
_LONGEST_BURST = 20 * SECOND  # of a command that is sent on change, as while a stick moves
_DROPOUT = 6  # usual intervals between readings, after which a value that repeats is stale
_EARLIEST = 0.6  # of its usual interval, after which a slow sensor's next reading may come
_MOST_FRESH = 0.6  # of the rows. With more, the rows are the readings, and some happen to agree.
_STRAIGHT = 1e-3  # of a slope, by which rounded times and values may bend an interpolated line
_RESTING_REACH = 1.1  # Leaves room for rounding in a step that equals the reach.


class Pace:
    """A topic's usual interval, which tells a gap from a slow sensor."""

    def __init__(self, settings: SignalSettings) -> None:
        self._fixed = settings.max_gap is not None
        floor = settings.max_gap or 2 / settings.sample_rate
        self._floor = nanoseconds(min(floor, _LONGEST_INTERVAL / SECOND))
        self._intervals: deque[int] = deque(maxlen=15)
        self.last: int | None = None  # the stamp that it was last moved to
        self.usual = 0.0  # the median of the recent intervals
        self.longest: float = self._floor  # that is no gap

    def advance(self, stamp: int) -> tuple[int, bool]:
        """Move to the next stamp. Return the time since the last, or 0, and whether it is a gap."""
        interval, self.last = 0 if self.last is None else stamp - self.last, stamp
        is_gap = self.is_gap(interval)
        if interval > 0:
            self.note(interval)
        return interval, is_gap

    def note(self, interval: int) -> None:
        """Record the time between two consecutive readings."""
        self._intervals.append(interval)
        ordered = sorted(self._intervals)
        self.usual = (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
        if not self._fixed:
            self.longest = max(self._floor, min(_INTERVALS_PER_GAP * self.usual, _LONGEST_INTERVAL))

    def is_gap(self, interval: int) -> bool:
        """Whether a silence of this length is too long to interpolate across."""
        return interval > self.longest


class Cadence:
    """Tells a topic of commands that come regularly from one that is sent only on change.

    Since its last silence, a regular one has repeated itself, or has long been fast. But a fast
    one that ends on no thrust, unrepeated, is a closed loop that has stopped.
    """

    def __init__(self, settings: SignalSettings) -> None:
        self._pace = Pace(settings)
        self._commands: tuple[float, ...] = ()
        self._span = self._repeats = 0

    def lifetime(self, stamp: int, commands: tuple[float, ...]) -> float:
        """Take the topic's next commands, and return for how long they are known."""
        pace, silence = self._pace, max(round(self._pace.longest), SECOND)
        if (interval := pace.advance(stamp)[0]) > silence:
            self._span = self._repeats = 0
        elif interval > 0:
            self._span += interval
            self._repeats += commands == self._commands
        self._commands = commands
        repeats = self._repeats >= ENOUGH and pace.usual <= SLOWEST_SENSOR
        streams = self._span >= _LONGEST_BURST and pace.usual < JITTER
        is_regular = repeats or (streams and not {*commands} <= {0.0, PWM_NEUTRAL})
        return silence if is_regular else math.inf


def expiry(signal: Signal, stamp: int, lifetime: float) -> float:
    """Return the stamp up to which a held value is known. `lifetime` is its topic's `Cadence`'s."""
    if signal.channel.timeout:
        return stamp + nanoseconds(signal.channel.timeout)
    return stamp + lifetime if signal.role == "thrust" else math.inf


def went_back(earlier: int, before: int, after: int, later: int) -> bool:
    """Whether a clock was set back amid four stamps. Two show it, so that a stray is no step."""
    return after < before - JITTER and after < earlier and later < before


class Timeline:
    """Lets through readings whose stamps rise, or, on a topic that is `held`, do not fall.

    A simulator's clock moves in steps, so commands can share a stamp. The vehicle obeys the last.
    """

    def __init__(self, settings: SignalSettings, dropped: Counter[str], held: bool) -> None:
        self.latest: int | None = None
        self.pace = Pace(settings)
        self._dropped, self._held = dropped, held
        self._behind: list[Reading] = []
        self._before_latest: int | None = None

    def admit(self, reading: Reading) -> tuple[list[Reading], bool]:
        """Return the readings to use now, and whether the clock went back before them."""
        if self.latest is None or reading.stamp > self.latest:
            self._drop_behind()
            self._before_latest, self.latest = self.latest, reading.stamp
            return [reading], False
        if reading.stamp == self.latest:
            if not self._held:
                self._dropped["duplicate"] += 1
            return [reading] * self._held, False
        if self._behind and reading.stamp <= self._behind[-1].stamp:
            self._drop_behind()
        self._behind.append(reading)
        if len(self._behind) < STAMPS_TO_CONFIRM:
            return [], False
        if self._before_latest is not None and self._behind[0].stamp > self._before_latest:
            self._dropped["bad_time"] += 1  # The clock goes on, and only the latest was ahead.
        return self.restart(), True

    def restart(self) -> list[Reading]:
        """Forget the old clock, and return the readings that were waiting on the new one."""
        waiting, self._behind = self._behind, []
        self._before_latest, self.latest = None, waiting[-1].stamp if waiting else None
        return waiting

    def _drop_behind(self) -> None:
        if self._behind:
            self._dropped["late"] += len(self._behind)
            self._behind.clear()


class UsualStep:
    """The mean change between a signal's readings, which tells a jump from motion.

    Attributes:
        count: Of the steps in the mean, up to `memory`. Repeats are no steps.
        known: Whether there have been enough steps to judge by.
    """

    def __init__(self, memory: int = 200) -> None:
        self.size, self.count, self.memory, self.known = 0.0, 0, memory, False

    def note(self, step: float) -> None:
        """Record the size of a step."""
        if step:
            self.count += self.count < self.memory
            self.size += (step - self.size) / self.count
            self.known = self.count >= ENOUGH


def awaited_since(times: Floats, values: Floats) -> float:
    """Return when a slow sensor last gave a reading, which the rows since repeat. Else infinity.

    It never changes much sooner than usual, as a rounded value does when it flickers.
    """
    changes = times[1:][values[1:] != values[:-1]]
    if not 3 <= len(changes) < _MOST_FRESH * len(times):
        return math.inf
    intervals = np.sort(np.diff(changes))
    usual = intervals[len(intervals) // 2]
    is_slow = LONGEST_REPEAT < usual <= SLOWEST_SENSOR / SECOND and intervals[0] > _EARLIEST * usual
    return float(changes[-1]) if is_slow else math.inf


def readings_among(times: Floats, values: Floats) -> NDArray[np.intp]:
    """Return the rows at which a sensor was read. The rest repeat one, or lie between two."""
    slopes = np.diff(values) / np.maximum(np.diff(times), 1 / SECOND)
    fresh = np.append(True, slopes != 0)
    fresh[1:-1] &= abs(np.diff(slopes)) > _STRAIGHT * abs(slopes[1:])
    return np.flatnonzero(fresh)


def is_noisy(values: Floats, was_noisy: bool = False) -> bool:
    """Whether they go to and fro by more than rounding does, and so can never stand still."""
    steps = np.diff(values)
    if len(steps := steps[steps != 0]) < ENOUGH:
        return False
    reverses = was_noisy or np.mean(steps[1:] * steps[:-1] < 0) > _NOISY  # Motion can hide it.
    return bool(reverses and np.median(abs(steps)) > RESTING_STEPS * abs(steps).min())


def measured(times: Floats, values: Floats, wanted: Floats) -> Floats:
    """Interpolate one sensor between its readings. NaN where it had dropped out, or is awaited."""
    readings = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    ages = np.diff(np.append(times[readings], times[-1]))
    usual, last = np.sort(ages)[len(ages) // 2], awaited_since(times, values)
    is_coarse = math.isinf(last) and (len(readings) < ENOUGH or usual > LONGEST_REPEAT)
    if is_coarse or len(readings) == len(values):  # Nothing tells a reading from a repeat.
        return np.asarray(np.interp(wanted, times, values))
    result = np.interp(wanted, times[readings], values[readings])
    latest = np.maximum(np.searchsorted(times[readings], wanted + 1e-6) - 1, 0)
    patience = max(_DROPOUT * usual, LONGEST_REPEAT)
    stands = ages > patience
    if stands[latest].any():
        rests = _rests(times[readings], values[readings], stands, patience)
        standing = np.where(rests, values[readings], np.nan)
        result = np.where(stands[latest], standing[latest], result)
    return np.where(wanted > last + 1e-6, np.nan, result)


def _rests(
    times: Floats, readings: Floats, stands: NDArray[np.bool_], patience: float
) -> NDArray[np.bool_]:
    """Tell which readings that stood for long are a rounded value at rest, and not a dropout.

    A dropout ends in a jump, larger than the sensor otherwise moves within the `patience`.
    The last reading has not ended, and is taken to be like the others.
    """
    steps, ended = np.diff(readings), stands[:-1]
    path = np.append(0, np.cumsum(steps * ~ended))
    reach = abs(np.interp(times + patience, times, path) - path).max()
    rests = abs(steps) <= _RESTING_REACH * reach
    return np.append(rests, ended.any() and rests[ended].all())
