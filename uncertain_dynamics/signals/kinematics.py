"""Body-frame velocities from what a source has: positions, angles or world-frame velocities."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from statistics import linear_regression

import numpy as np

from uncertain_dynamics.core.arrays import LARGEST_VALUE
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.signals.attitude import ATTITUDE_REACH, angle_rates, rotation, turn
from uncertain_dynamics.signals.frames import MIRRORED, Frames
from uncertain_dynamics.signals.reading.signal import Signal, is_sentinel_vector
from uncertain_dynamics.signals.screen import JITTER, JUMP_RATIO, LONGEST_REPEAT, Pace, UsualStep
from uncertain_dynamics.signals.settings import ANGULAR, LINEAR
from uncertain_dynamics.signals.types import BACKLOG, SECOND, Reading, Triple
from uncertain_dynamics.signals.wiring import Wiring

_HALF_WINDOW = SECOND // 10  # Averages a fast pose's noise, and is short beside a vehicle's motion.
_LEAST_DETERMINANT = 0.1  # Below it, the measured axes say too little about the body's.


def in_body_frame(
    wiring: Wiring, readings: Iterable[Reading], from_messages: bool = False
) -> Iterator[Reading]:
    """Pass a source's readings through `Kinematics`."""
    kinematics = Kinematics(wiring, from_messages)
    for reading in readings:
        yield from kinematics.push(reading)
    if kinematics.problem:
        raise InputError(kinematics.problem)


class Kinematics:
    """Applies the channels' `differentiate` and `frame: world`.

    With `from_messages`, `Wiring.read` has already turned the vectors that it could see whole.
    """

    def __init__(self, wiring: Wiring, from_messages: bool = False) -> None:
        self._wiring = wiring
        derived = {name for name, each in wiring.velocities.items() if each.channel.differentiate}
        self._world = {}
        for signal in wiring.signals:
            # Two horizontal positions can only be in the world frame.
            is_world = signal.channel.frame == "world" or derived >= {"u", "v", signal.name}
            if is_world and not (from_messages and signal.vector):
                self._world[signal.name] = signal
                if signal.channel.frame == "world" and signal.name not in LINEAR + ANGULAR:
                    cause = "in a table, frame 'world' is for u, v, w, p, q and r"
                    raise InputError(f"channels.{signal.name}: {cause}")
        if len(self._world.keys() & {"u", "v"}) == 1:
            raise InputError("frame 'world' needs both horizontal axes; give it to u and to v")
        self._differentiators = {
            topic: _Differentiator(wiring, each.signals)
            for topic, each in wiring.inputs.items()
            if any(signal.channel.differentiate for signal in each.signals)
        }
        self._frames = Frames(wiring)
        self._measured: dict[str, float] = {}  # in the model's frame, unless in the world's
        self._given: dict[str, tuple[float, ...]] = {}  # the last values of each topic
        self._angles: dict[str, float] = {}
        self._attitude: tuple[int, Triple] | None = None
        self._needed, self._waited = bool(self._world or self._differentiators), False

    @property
    def problem(self) -> str | None:
        """Why nothing comes out, if that is for want of an attitude."""
        if self._attitude is not None or not self._waited:
            return None
        return (
            f"{', '.join(self._world)} must be turned into the body frame, but there is no "
            "attitude; place the heading, as in channels.yaw: {field: heading, degrees: true}"
        )

    def push(self, reading: Reading) -> list[Reading]:
        """Take one reading, and return those that it completes."""
        is_done = reading.topic in self._wiring.in_body_frame or not self._needed
        if is_done or not all(abs(value) <= LARGEST_VALUE for value in reading.values):
            return [reading]  # The sampler counts the bad ones.
        reading = self._with_angles(reading)
        differentiator = self._differentiators.get(reading.topic)
        ready = differentiator.push(reading) if differentiator else [(reading, set())]
        return [self._held(new, repeats) for each, repeats in ready if (new := self._turned(each))]

    def _held(self, reading: Reading, repeats: set[int]) -> Reading:
        """Repeat a velocity where its position repeats, so that a slow fix is known for one."""
        if not self._wiring.repeats_fixes:
            return reading
        last = self._given.get(reading.topic, reading.values)
        values = tuple(last[at] if at in repeats else new for at, new in enumerate(reading.values))
        self._given[reading.topic] = values
        return reading._replace(values=values)

    def _with_angles(self, reading: Reading) -> Reading:
        """The angles that give the rates are the attitude too, where the source has no other."""
        signals = self._wiring.inputs[reading.topic].signals
        for signal, value in zip(signals, reading.values, strict=True):
            if signal.channel.differentiate and signal.name in ANGULAR:
                self._angles[signal.name] = value
        if reading.topic != self._wiring.lead or not self._angles:
            return reading
        given = reading.attitude or (0.0, 0.0, 0.0)
        roll, pitch, yaw = (
            angle or self._angles.get(name, 0.0) for angle, name in zip(given, ANGULAR, strict=True)
        )
        return reading._replace(attitude=(roll, pitch, yaw))

    def _turned(self, reading: Reading) -> Reading | None:
        names = [signal.name for signal in self._wiring.inputs[reading.topic].signals]
        placed = self._frames.push(reading).values if self._world else reading.values
        for name, raw, value in zip(names, reading.values, placed, strict=True):
            self._measured[name] = raw if name in self._world else value
        if reading.attitude is not None and math.isfinite(sum(reading.attitude)):
            self._attitude = reading.stamp, reading.attitude
        if reading.topic != self._wiring.lead:
            reading = reading._replace(attitude=None)
        if self._world.keys().isdisjoint(names):
            return reading
        self._waited = True
        if self._attitude is None or abs(reading.stamp - self._attitude[0]) > ATTITUDE_REACH:
            return None
        if not self._measured.keys() >= self._world.keys():
            return None
        body = self._solve(LINEAR, self._attitude[1]) | self._solve(ANGULAR, self._attitude[1])
        pairs = zip(names, reading.values, strict=True)
        return reading._replace(values=tuple(body.get(name, value) for name, value in pairs))

    def _solve(self, axes: tuple[str, ...], attitude: Triple) -> dict[str, float]:
        """Solve world = M body for the axes in the world frame. The rest are known, or zero."""
        world = [name for name in axes if name in self._world]
        if not world or is_sentinel_vector(*(self._measured.get(name, 0.0) for name in axes[:2])):
            return {}
        matrix, attitude = np.eye(3), self._wiring.attitude_for(self._world[world[0]], attitude)
        for index, name in enumerate(axes):
            if name in world:
                of_angle = axes is ANGULAR and self._world[name].channel.differentiate
                matrix[index] = (angle_rates if of_angle else rotation)(attitude)[index]
        if abs(np.linalg.det(matrix)) < _LEAST_DETERMINANT:
            return dict.fromkeys(world, math.nan)
        modelled = self._wiring.settings.velocities
        known = [self._measured.get(name, 0.0) if name in modelled else 0.0 for name in axes]
        if self._frames.differs(self._world[world[0]]):
            pairs = zip(axes, known, strict=True)
            known = [-x if name in MIRRORED and name not in world else x for name, x in pairs]
        body = dict(zip(axes, np.linalg.solve(matrix, known).tolist(), strict=True))
        return {name: body[name] for name in world}


class _Differentiator:
    """Replaces one topic's positions by their slopes, once enough of what follows has come."""

    def __init__(self, wiring: Wiring, signals: tuple[Signal, ...]) -> None:
        self._pace = Pace(wiring.settings)
        self._curves = {
            place: _Curve(is_angle=signal.name in ANGULAR or signal.channel.degrees)
            for place, signal in enumerate(signals)
            if signal.channel.differentiate
        }
        self._plane = {place for place in self._curves if signals[place].name in ("u", "v")}
        self._waiting: deque[tuple[Reading, set[int]]] = deque(maxlen=BACKLOG)

    def push(self, reading: Reading) -> list[tuple[Reading, set[int]]]:
        """Return the readings that are ready, each with the places that had no new fix."""
        if self._pace.last is not None and 0 <= self._pace.last - reading.stamp < JITTER:
            return []  # late, or a duplicate
        interval, is_gap = self._pace.advance(reading.stamp)
        jumps = [curve.jumps(reading.values[place]) for place, curve in self._curves.items()]
        if interval < 0 or is_gap or any(jumps):
            self._waiting.clear()
            for curve in self._curves.values():
                curve.points.clear()
        curves = self._curves.items()
        repeats = {at for at, curve in curves if not curve.add(reading.stamp, reading.values[at])}
        if not repeats >= self._plane:  # A new x or y is a new fix of both.
            repeats -= self._plane
        self._waiting.append((reading, repeats))
        ready = []
        known_until = min(curve.points[-1][0] for curve in self._curves.values())
        while self._waiting and self._waiting[0][0].stamp + _HALF_WINDOW <= known_until:
            oldest, repeats = self._waiting.popleft()
            values = list(oldest.values)
            for place, curve in self._curves.items():
                values[place] = curve.slope(oldest.stamp)
            ready.append((oldest._replace(values=tuple(values)), repeats))
        return ready


class _Curve:
    """A position over time, unwrapped if it is an angle, without a slow sensor's repeats."""

    def __init__(self, is_angle: bool) -> None:
        self.points: deque[tuple[int, float]] = deque(maxlen=BACKLOG)
        self._is_angle = is_angle
        self._value, self._changed_at = 0.0, 0
        self._is_quick = False  # Then a long repeat is rounding, and must not hold a controller up.
        self._usual = UsualStep(memory=50)  # short, since the steps grow with the speed

    def jumps(self, value: float) -> bool:
        """Whether the step to this value is no motion, as when a position fix is corrected."""
        step, limit = abs(self._step(value)) * bool(self.points), 2 * JUMP_RATIO * self._usual.size
        jumped = self._usual.known and step > limit
        self._usual.note(limit if jumped else step)
        return jumped

    def add(self, stamp: int, value: float) -> bool:
        """Take a value, and tell whether it counts, which a slow sensor's repeat does not."""
        step, self._value = self._step(value), value
        waited = (stamp - self._changed_at) / SECOND
        if step or not self.points:
            self._is_quick |= len(self.points) > 1 and waited < LONGEST_REPEAT / 2
            self._changed_at = stamp
        elif waited <= LONGEST_REPEAT * (1 if self._is_quick else 2):
            return self._is_quick
        self.points.append((stamp, self.points[-1][1] + step if self.points else 0.0))
        return True

    def slope(self, stamp: int) -> float:
        """Return the least-squares slope of the points that span the window around `stamp`."""
        while len(self.points) > 2 and self.points[1][0] <= stamp - _HALF_WINDOW:
            self.points.popleft()
        times, values = [], []
        for at, value in self.points:
            times.append((at - stamp) / SECOND)
            values.append(value - self.points[0][1])
            if at >= stamp + _HALF_WINDOW:
                break
        return linear_regression(times, values).slope

    def _step(self, value: float) -> float:
        if value == self._value or not self._is_angle:
            return value - self._value
        return turn(self._value, value)
