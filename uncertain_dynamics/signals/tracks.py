"""The recent history of one signal, and the stretches of it that must not be used."""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from itertools import pairwise
from statistics import median

from uncertain_dynamics.signals.screen import (
    ENOUGH,
    NEGLIGIBLE,
    RESTING_STEPS,
    SLOWEST_SENSOR,
    STAMPS_TO_CONFIRM,
    Pace,
    UsualStep,
)
from uncertain_dynamics.signals.types import SECOND

# Bounds memory while the velocities, which drive pruning, are silent.
_MOST_POINTS = 50_000
_ALWAYS = -(2**80)  # before any stamp
_SETTLED_FRACTION = 1e-3
_COMMAND_GRACE = SECOND // 4  # One bad command is bridged by the last good one.
_USUAL_HOLDS_PER_FREEZE = 3
_COARSE_STEPS = 10  # of a rounded value's resolution, in a usual step
_SLOPE_HOLDS_PER_FREEZE = 30


class Track:
    """A measured signal, linear between its points."""

    _is_held = False

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self.clear()

    def clear(self, was_set: bool = False) -> None:
        """Forget every point. If the clock `was_set`, a command that never expires still stands."""
        self._stamps: list[int] = []
        self._values: list[float] = []
        self._faults: deque[tuple[int, int, str]] = deque(maxlen=_MOST_POINTS)
        self._spiked = False

    def add(self, stamp: int, value: float) -> None:
        """Append a point; stamps never fall."""
        is_gap = self._stamps and self._pace.is_gap(stamp - self._stamps[-1])
        self._append(stamp, value, "gap" if is_gap else "spike" if self._spiked else None)

    def interrupt(self, stamp: int, reason: str) -> None:
        """Note a reading that was dropped, or a jump. What is around a spike is not trusted."""
        self._spiked |= reason == "spike"

    def is_undecided(self, stamp: int) -> bool:
        """Whether readings have come for `stamp`, but those that follow must tell their worth."""
        return False

    def first_from(self, stamp: int) -> int | None:
        """Return the first stamp that is not before this one."""
        index = bisect_left(self._stamps, stamp)
        return self._stamps[index] if index < len(self._stamps) else None

    def value(self, stamp: int) -> float:
        """Return the unfiltered value at a stamp that has no fault."""
        index = bisect_right(self._stamps, stamp) - 1
        first, value = self._stamps[index], self._values[index]
        if self._is_held or first == stamp or index + 1 == len(self._stamps):
            return value
        share = (stamp - first) / (self._stamps[index + 1] - first)
        return value + share * (self._values[index + 1] - value)

    def mean_command(self, start: int, end: int) -> float:
        """Return the mean over an interval, with each point's value held until the next."""
        first = bisect_right(self._stamps, start) - 1
        mean = self._values[first]
        for index in range(first + 1, bisect_left(self._stamps, end)):
            step = self._values[index] - self._values[index - 1]
            mean += step * (end - self._stamps[index]) / (end - start)
        return mean

    def reaches(self, stamp: int) -> bool:
        """Whether nothing that is still to come can change the signal up to `stamp`."""
        return bool(self._stamps) and self._stamps[-1] >= stamp

    def fault(self, start: int, end: int) -> str | None:
        """Return why the signal is unusable somewhere in the interval, if it is."""
        if not self._stamps or self._stamps[0] > start or self._stamps[-1] < end:
            return "gap"
        for first, last, why in self._faults:
            if first < end and last > start:
                return why
        return None

    def prune(self, start: int) -> None:
        """Forget what no interval from `start` on needs."""
        keep = max(bisect_right(self._stamps, start) - 1, 0)
        del self._stamps[:keep], self._values[:keep]
        while self._faults and self._faults[0][1] <= start:
            self._faults.popleft()

    def filtered(self, centre: int, half_width: int) -> tuple[float, float]:
        """Return the mean under a triangular window, and its rate of change per half-width.

        Both are exact integrals. Every signal gets the same filter, so a linear relation between
        acceleration, velocity and thrust survives it with no lag among them.
        """
        stamps, values, middle = self._stamps, self._values, self.value(centre)
        mean = slope = 0.0
        for start, end in (centre - half_width, centre), (centre, centre + half_width):
            first, last = bisect_right(stamps, start), bisect_left(stamps, end)
            area, left, before = 0.0, start, self.value(start) - middle
            for index in range(first, last + 1):
                right, value = (
                    (stamps[index], values[index]) if index < last else (end, self.value(end))
                )
                after = before if self._is_held else value - middle
                # The integral of the product of two lines: the signal, and the window's weight.
                rise, fall = half_width - abs(left - centre), half_width - abs(right - centre)
                mean += (right - left) * (before * (2 * rise + fall) + after * (rise + 2 * fall))
                area += (right - left) * (before + after)
                left, before = right, value - middle
            slope = area - slope  # the later half's, less the earlier half's
        return middle + mean / (6 * half_width**2), slope / (2 * half_width)

    def _append(self, stamp: int, value: float, fault: str | None = None) -> None:
        """Append a point. A `fault` rules out everything since the one before."""
        if fault and self._stamps:
            self._faults.append((self._stamps[-1], stamp, fault))
        self._spiked = False
        self._stamps.append(stamp)
        self._values.append(value)
        if len(self._stamps) > _MOST_POINTS:
            self.prune(self._stamps[_MOST_POINTS // 2])


class HeldTrack(Track):
    """A command, which keeps its value until the next one or until it expires."""

    _is_held = True

    def clear(self, was_set: bool = False) -> None:
        standing = self._values[-1:] if was_set and self._expires == math.inf else []
        super().clear()
        self._expires: float = math.inf
        for value in standing:
            self._append(_ALWAYS, value)

    def add(self, stamp: int, value: float, expires: float = math.inf) -> None:
        if self._stamps and stamp > self._expires:
            self._faults.append((int(self._expires), stamp, "stale"))
        self._expires = expires
        self._append(stamp, value)

    def interrupt(self, stamp: int, reason: str) -> None:
        self._expires = min(self._expires, stamp + _COMMAND_GRACE)

    def fault(self, start: int, end: int) -> str | None:
        if self._stamps and end > self._expires:
            return "stale"
        return super().fault(start, min(end, self._stamps[-1]) if self._stamps else end)


class SampledTrack(HeldTrack):
    """Glimpses of a faster command. Held, they would be half an interval late."""

    _is_held = False

    def add(self, stamp: int, value: float, expires: float = math.inf) -> None:
        interval = stamp - self._stamps[-1] if self._stamps else 0
        if interval and (stamp > self._expires or self._pace.is_gap(interval)):
            self._append(stamp - 1, self._values[-1])  # No line is drawn across a silence.
        super().add(stamp, value, expires)

    def mean_command(self, start: int, end: int) -> float:
        inner = self._stamps[bisect_right(self._stamps, start) : bisect_left(self._stamps, end)]
        first, pieces = self.value(start), pairwise([start, *inner, end])
        area = sum((b - a) * (self.value((a + b) // 2) - first) for a, b in pieces)
        return first + area / (end - start)


class VelocityTrack(Track):
    """A signal that gets differentiated, so repeats must not pass for motion."""

    def __init__(self, pace: Pace) -> None:
        self._usual = UsualStep()
        self._resolution, self._steps_of_resolution = math.inf, 0
        self._changes: deque[tuple[int, float]] = deque(maxlen=15)  # time since the last, and step
        super().__init__(pace)

    def clear(self, was_set: bool = False) -> None:
        super().clear()
        self._last: tuple[int, float] | None = None
        self._changed_at = 0
        self._may_rest = True

    def add(self, stamp: int, value: float) -> None:
        last, self._last = self._last, (stamp, value)
        if last is None or self._pace.is_gap(stamp - last[0]):
            self._append(stamp, value, "gap")
            self._changed_at, self._may_rest = stamp, True
            return
        step = value - last[1]
        if self._spiked or self._is_frozen(stamp):
            self._append(stamp, value, "spike" if self._spiked else "frozen")
        elif step:
            if self._stamps[-1] < last[0] and self._rests_at(last[0]):
                self._append(*last)
            self._usual.note(abs(step))
            self._append(stamp, value)
        elif self._rests_at(stamp):
            self._append(stamp, value)
        if step:
            # Even after a freeze, since a DVL slows down as the bottom falls away.
            self._changes.append((stamp - self._changed_at, step))
            self._changed_at, self._may_rest = stamp, self._could_settle(value, abs(step))

    def _rests_at(self, stamp: int) -> bool:
        """Shorter runs of repeats are a slow sensor in a fast message, and carry nothing."""
        return self._may_rest and self._pace.is_gap(stamp - self._changed_at)

    def is_undecided(self, stamp: int) -> bool:
        return self._last is not None and self._last[0] >= stamp

    def _could_settle(self, value: float, step: float) -> bool:
        """A vehicle settles gradually. A value that stops dead is a sensor that has stopped."""
        if math.isclose(step, self._resolution, rel_tol=0.01):
            self._steps_of_resolution += 1
        elif step < self._resolution and step > 1e-9 * abs(value):
            self._resolution, self._steps_of_resolution = step, 1
        rounded = self._steps_of_resolution > 1 and step <= RESTING_STEPS * self._resolution
        coasted_to_zero = value == 0 and step <= max(2 * self._usual.size, NEGLIGIBLE)
        return rounded or coasted_to_zero or step <= _SETTLED_FRACTION * abs(value)

    def _is_frozen(self, stamp: int) -> bool:
        """Whether the value has stood for longer than rest, rounding or a slow sensor explain."""
        held = stamp - self._changed_at
        if not self._pace.is_gap(held):
            return False
        if not self._may_rest:
            is_coarse = self._usual.size < _COARSE_STEPS * self._resolution
            repeats_by_chance = is_coarse and self._steps_of_resolution > 1
            if repeats_by_chance or len(self._changes) < STAMPS_TO_CONFIRM:
                return held > SLOWEST_SENSOR
            usual = median(hold for hold, _ in self._changes)
            return held > min(_USUAL_HOLDS_PER_FREEZE * usual, SLOWEST_SENSOR)
        # A rounded value slows down before it rests. One that was on a steady slope has not.
        recent = list(self._changes)[-ENOUGH:]
        if len(recent) < ENOUGH or self._steps_of_resolution < 2 or self._values[-1] == 0:
            return False
        one_way = len({step > 0 for _, step in recent}) == 1
        return one_way and held > _SLOPE_HOLDS_PER_FREEZE * max(hold for hold, _ in recent)
