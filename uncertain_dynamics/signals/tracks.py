"""The recent history of one signal, and the stretches of it that must not be used."""

from bisect import bisect_left, bisect_right
from collections import deque
from statistics import median

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.signals.timeline import Pace

# Bounds memory while the velocities, which drive pruning, are silent.
_MOST_POINTS = 50_000
_JUMP_RATIO = 10
_STEPS_TO_JUDGE_JUMP = 3
_STEP_MEMORY = 200
_SETTLED_FRACTION = 1e-3


class Track:
    """A measured signal, linear between its points."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self.clear()

    def clear(self) -> None:
        """Forget every point."""
        self._stamps: list[int] = []
        self._values: list[float] = []
        self._faults: deque[tuple[int, int, str]] = deque(maxlen=_MOST_POINTS)

    def add(self, stamp: int, value: float) -> None:
        """Append a point; stamps never fall."""
        if self._stamps and self._pace.is_gap(stamp - self._stamps[-1]):
            self._faults.append((self._stamps[-1], stamp, "gap"))
        self._append(stamp, value)

    def reaches(self, stamp: int) -> bool:
        """Whether nothing that is still to come can change the signal up to `stamp`."""
        return bool(self._stamps) and self._stamps[-1] >= stamp

    def fault(self, start: int, end: int) -> str | None:
        """Return why the signal is unusable somewhere in the interval, if it is."""
        if not self._stamps or self._stamps[0] > start or self._stamps[-1] < end:
            return "gap"
        return next(
            (why for first, last, why in self._faults if first < end and last > start), None
        )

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
        first = max(bisect_right(self._stamps, centre - half_width) - 1, 0)
        last = bisect_left(self._stamps, centre + half_width) + 1
        knots = np.array([(stamp - centre) / half_width for stamp in self._stamps[first:last]])
        edges = np.sort(np.concatenate([knots[np.abs(knots) < 1], [-1.0, 0.0, 1.0]]))
        radii = np.diff(edges) / 2
        middles = edges[:-1] + radii
        # Two Gauss points per piece integrate the product of two lines exactly.
        points = np.concatenate([middles - radii / 3**0.5, middles + radii / 3**0.5])
        values = self._at(points, knots, np.array(self._values[first:last]))
        weighted = np.concatenate([radii, radii]) * (values - values[0])
        return float(values[0] + weighted @ (1 - np.abs(points))), float(weighted @ np.sign(points))

    def _at(self, points: Floats, knots: Floats, values: Floats) -> Floats:
        return np.asarray(np.interp(points, knots, values))

    def _append(self, stamp: int, value: float) -> None:
        self._stamps.append(stamp)
        self._values.append(value)
        if len(self._stamps) > _MOST_POINTS:
            self.prune(self._stamps[_MOST_POINTS // 2])


class HeldTrack(Track):
    """A command, which keeps its value until the next one or until `timeout` nanoseconds pass."""

    def __init__(self, pace: Pace, timeout: int | None) -> None:
        super().__init__(pace)
        self._timeout = timeout

    def add(self, stamp: int, value: float) -> None:
        if self._stamps and self._timeout and stamp - self._stamps[-1] > self._timeout:
            self._faults.append((self._stamps[-1] + self._timeout, stamp, "stale"))
        self._append(stamp, value)

    def fault(self, start: int, end: int) -> str | None:
        if self._stamps and self._timeout and end - self._stamps[-1] > self._timeout:
            return "stale"
        return super().fault(start, min(end, self._stamps[-1]) if self._stamps else end)

    def _at(self, points: Floats, knots: Floats, values: Floats) -> Floats:
        return np.asarray(values[np.searchsorted(knots, points, side="right") - 1])


class VelocityTrack(Track):
    """A signal that gets differentiated, so repeats and jumps must not pass for motion."""

    def __init__(self, pace: Pace) -> None:
        self._usual_step = 0.0
        self._steps_seen = 0
        super().__init__(pace)

    def clear(self) -> None:
        super().clear()
        self._unjudged: list[tuple[int, float]] = []
        self._last: tuple[int, float] | None = None
        self._changed_at = 0
        self._may_rest = True

    def add(self, stamp: int, value: float) -> None:
        last, self._last = self._last, (stamp, value)
        if last is None or self._pace.is_gap(stamp - last[0]):
            self._resume(stamp, value, "gap")
            self._may_rest = True
        elif value != last[1]:
            if self._pace.is_gap(stamp - self._changed_at) and not self._may_rest:
                self._resume(stamp, value, "frozen")
            else:
                if self._may_rest and self._pace.is_gap(last[0] - self._changed_at):
                    self._judge_step(*last)
                self._judge_step(stamp, value)
            # A vehicle settles gradually. A value that stops dead is a sensor that has stopped.
            step = abs(value - last[1])
            coasted_to_zero = value == 0 and step <= 2 * self._usual_step
            self._may_rest = coasted_to_zero or step <= _SETTLED_FRACTION * abs(value)
            self._changed_at = stamp
        elif self._pace.is_gap(stamp - self._changed_at):
            # Shorter runs of repeats are a slow sensor in a fast message, and carry nothing.
            if self._may_rest:
                self._judge_step(stamp, value)
            else:
                self._mark(stamp, value, "frozen")

    def _resume(self, stamp: int, value: float, fault: str) -> None:
        self._mark(stamp, value, fault)
        self._changed_at = stamp

    def _mark(self, stamp: int, value: float, fault: str) -> None:
        """Append a point, and rule out everything since the last trusted one."""
        self._unjudged.clear()
        if self._stamps:
            self._faults.append((self._stamps[-1], stamp, fault))
        self._append(stamp, value)

    def _judge_step(self, stamp: int, value: float) -> None:
        """Append a point, once it is known whether the step to it was motion or a jump."""
        if stamp <= (self._unjudged[-1][0] if self._unjudged else self._stamps[-1]):
            return
        self._unjudged.append((stamp, value))
        while self._unjudged:
            stamp, value = self._unjudged[0]
            step = abs(value - self._values[-1])
            jumped = False
            if step > _JUMP_RATIO * self._usual_step:
                if len(self._unjudged) <= _STEPS_TO_JUDGE_JUMP:
                    return
                # A real acceleration persists, so steps of its size follow it.
                following = np.abs(np.diff([point[1] for point in self._unjudged]))
                jumped = step > _JUMP_RATIO * median(following)
            if jumped:
                self._faults.append((self._stamps[-1], stamp, "spike"))
            elif step > 0:
                self._steps_seen = min(self._steps_seen + 1, _STEP_MEMORY)
                self._usual_step += (step - self._usual_step) / self._steps_seen
            self._append(*self._unjudged.pop(0))
