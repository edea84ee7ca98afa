"""A simulated six-axis, eight-thruster ROV of 24 kg. Its coefficients fit no real vehicle.

Frames are those of ROS: the world is east-north-up, and the body forward-left-up. With v the
velocity through the water (Fossen, Handbook of Marine Craft Hydrodynamics and Motion Control),

    M v' + C(v) v + D(v) v + g(attitude) = B f(n) + tether,        lag · n' = demand(command) − n.

It weighs about what it displaces, so waves carry it as they do the water. They do not turn it, and
no thrust is lost to inflow.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from uncertain_dynamics.core.arrays import Floats, checked
from uncertain_dynamics.core.compiler import entry_point, inlined
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.simulation.surroundings import Tether, Waves

AXES = ("u", "v", "w", "p", "q", "r")
THRUSTERS = (
    *("bow_port", "bow_starboard", "stern_port", "stern_starboard"),
    *("lift_bow_port", "lift_bow_starboard", "lift_stern_port", "lift_stern_starboard"),
)
STEP = 0.01  # s, the longest integration step
AHEAD, ASTERN = 52.0, 39.0  # N at full command

# kg and kg m², added mass included. The low ballast couples surge to pitch, and sway to roll.
INERTIA = np.diag([33.0, 39.0, 47.0, 0.95, 1.25, 1.35])
INERTIA[0, 4] = INERTIA[4, 0] = -0.45
INERTIA[1, 3] = INERTIA[3, 1] = 0.45
LINEAR_DRAG = np.array([7.0, 9.5, 11.0, 1.3, 1.7, 1.1])  # N s/m and N m s
QUADRATIC_DRAG = np.array([46.0, 71.0, 88.0, 2.1, 2.6, 2.9])  # N s²/m² and N m s²
_RIGHTING = 9.0  # N m: weight times the height of the centre of buoyancy above that of gravity
_INVERSE_INERTIA = np.linalg.inv(INERTIA)
_TOW_POINT = np.array([-0.2, 0.0, 0.1])  # m
_OUTSIDE_STEPS = 5  # for which the waves and the tether are held


def _allocation() -> Floats:
    """Return (6, 8): the force and moment of one newton of each thruster."""
    corners, cant = [(1, 1), (1, -1), (-1, 1), (-1, -1)], math.radians(38)
    places = [(0.21 * x, 0.15 * y, -0.01) for x, y in corners]
    places += [(0.16 * x, 0.24 * y, 0.06) for x, y in corners]
    directions = [(math.cos(cant), -x * y * math.sin(cant), 0.0) for x, y in corners]
    directions += [(0.0, 0.0, 1.0)] * 4
    return np.ascontiguousarray(np.hstack([directions, np.cross(places, directions)]).T)


ALLOCATION = _allocation()


class Fault(NamedTuple):
    """A change at `time` seconds. What is None stays as it was, so a later one can be a repair.

    Attributes:
        thruster: The index of the thruster that `gain` is about.
        gain: The share of its healthy thrust that it gives from now on.
        drag: All drag, as a multiple of the healthy vehicle's.
        buoyancy: Newtons of lift, on top of the healthy vehicle's.
        current: (east, north, up) in m/s. It changes the sea, and not the vehicle.
    """

    time: float
    thruster: int = 0
    gain: float | None = None
    drag: float | None = None
    buoyancy: float | None = None
    current: tuple[float, float, float] | None = None


@dataclass
class Rov:
    """The plant, for closing a loop of your own. Any attribute may be set between steps.

    Attributes:
        lag: The time constant of the thrusters' shafts, s.
        dead_band: The share of full command below which a thruster stands still.
        current: (3,), m/s in the world frame.
        velocity: (6,), over the ground, in the body frame.
        attitude: (3,) roll, pitch and yaw in rad, not wrapped. Pitch must stay short of ±90°.
        position: (3,), m in the world frame.
        shafts: (8,), as shares of full speed.
        thruster_gain: (8,), each thruster's share of its healthy thrust.
        drag_factor: Multiplies all drag.
        extra_buoyancy: N, on top of `net_buoyancy`.
        net_buoyancy: N by which the healthy vehicle floats.
        tether: None for a free vehicle.
        waves: None for calm water.
        time: Seconds flown.
    """

    lag: float = 0.25
    dead_band: float = 0.05
    current: Floats = field(default_factory=lambda: np.zeros(3))
    velocity: Floats = field(default_factory=lambda: np.zeros(6))
    attitude: Floats = field(default_factory=lambda: np.zeros(3))
    position: Floats = field(default_factory=lambda: np.zeros(3))
    shafts: Floats = field(default_factory=lambda: np.zeros(8))
    thruster_gain: Floats = field(default_factory=lambda: np.ones(8))
    drag_factor: float = 1.0
    extra_buoyancy: float = 0.0
    net_buoyancy: float = 3.0
    tether: Tether | None = None
    waves: Waves | None = None
    time: float = 0.0

    def apply(self, fault: Fault) -> None:
        """Make a fault happen now."""
        if fault.gain is not None:
            self.thruster_gain[fault.thruster] = fault.gain
        if fault.drag is not None:
            self.drag_factor = fault.drag
        if fault.buoyancy is not None:
            self.extra_buoyancy = fault.buoyancy
        if fault.current is not None:
            self.current = np.array(fault.current, float)

    def acceleration(
        self, velocity: ArrayLike, command: ArrayLike, attitude: ArrayLike = (0.0, 0.0, 0.0)
    ) -> Floats:
        """Return the true (6,) acceleration under a long-held command, without tether or waves."""
        state = np.concatenate(
            [checked("velocity", velocity, 6, (1,)), checked("attitude", attitude, 3, (1,))]
        )
        shafts = _demand(checked("command", command, 8, (1,)), float(self.dead_band))
        return _rates(state, shafts, *self._conditions(np.zeros(3), np.zeros(6)))[:6]

    def step(self, command: ArrayLike, dt: float) -> Floats:
        """Hold (8,) commands from -1 to 1 for `dt` seconds, and return the velocity."""
        if not 0 < dt <= 3600:
            raise InputError(f"dt is {dt!r}; it must be above 0 and at most 3600 seconds")
        steps = math.ceil(dt / STEP * (1 - 1e-9))
        self.trace(checked("command", command, 8, (1,)), steps, dt / steps)
        return self.velocity

    def trace(self, command: Floats, steps: int, dt: float = STEP) -> Floats:
        """Hold a command for some short steps.

        Returns (steps + 1, 12): velocity, attitude and position, from before the first step to
        after the last.
        """
        if not (self.tether or self.waves):
            return self._advance(command, steps, dt, np.zeros(3), np.zeros(6))
        pieces = []
        for done in range(0, steps, _OUTSIDE_STEPS):
            count = min(_OUTSIDE_STEPS, steps - done)
            pieces.append(self._advance(command, count, dt, *self._outside(count * dt)))
        return np.vstack([pieces[0][:1], *(piece[1:] for piece in pieces)])

    def _outside(self, seconds: float) -> tuple[Floats, Floats]:
        """Move the tether on. Return the waves' (3,) flow, and the (6,) acceleration from both."""
        to_world = Rotation.from_euler("xyz", self.attitude).as_matrix()
        flow, pushed, time = np.zeros(3), np.zeros(6), self.time + seconds / 2
        if self.waves:
            flow, acceleration = self.waves.water(time, self.position)
            pushed[:3] = acceleration @ to_world
        if self.tether:
            end = self.position + to_world @ _TOW_POINT
            force = self.tether.pull(end) @ to_world
            pushed += _INVERSE_INERTIA @ np.append(force, np.cross(_TOW_POINT, force))
            self.tether.advance(time, end, self.current + flow, seconds)
        return flow, pushed

    def _advance(
        self, command: Floats, steps: int, dt: float, flow: Floats, pushed: Floats
    ) -> Floats:
        start = np.concatenate([self.velocity, self.attitude, self.position], dtype=float)
        demand, shafts = _demand(command, float(self.dead_band)), np.array(self.shafts, float)
        decay = math.exp(-dt / 2 / self.lag) if self.lag else 0.0
        states = _integrate(
            start, shafts, demand, decay, steps, dt, *self._conditions(flow, pushed)
        )
        self.time += steps * dt
        end, self.shafts = states[-1].copy(), shafts
        self.velocity, self.attitude, self.position = end[:6], end[6:9], end[9:]
        return states

    def _conditions(
        self, flow: Floats, pushed: Floats
    ) -> tuple[Floats, Floats, float, float, Floats]:
        lift = float(self.net_buoyancy + self.extra_buoyancy)
        current, gain = np.asarray(self.current, float), np.asarray(self.thruster_gain, float)
        return current + flow, gain, float(self.drag_factor), lift, pushed


@entry_point
def _demand(command: Floats, dead_band: float) -> Floats:
    """Return the shaft speeds that commands lead to."""
    shafts = np.empty(8)
    for index in range(8):
        beyond = max(min(abs(command[index]), 1.0) - dead_band, 0.0) / (1 - dead_band)
        shafts[index] = math.copysign(beyond, command[index])
    return shafts


@entry_point
def _integrate(
    start: Floats,
    shafts: Floats,
    demand: Floats,
    decay: float,
    steps: int,
    dt: float,
    current: Floats,
    gain: Floats,
    drag: float,
    lift: float,
    pushed: Floats,
) -> Floats:
    """The midpoint rule. `shafts` are updated in place, exactly, by `decay` per half step."""
    states, middle = np.empty((steps + 1, 12)), np.empty(12)
    for index in range(12):
        states[0, index] = start[index]
    for step in range(steps):
        rates = _rates(states[step], shafts, current, gain, drag, lift, pushed)
        for index in range(12):
            middle[index] = states[step, index] + dt / 2 * rates[index]
        _follow(shafts, demand, decay)
        rates = _rates(middle, shafts, current, gain, drag, lift, pushed)
        for index in range(12):
            states[step + 1, index] = states[step, index] + dt * rates[index]
        _follow(shafts, demand, decay)
    return states


@inlined
def _follow(shafts: Floats, demand: Floats, decay: float) -> None:
    for index in range(8):
        shafts[index] = demand[index] + decay * (shafts[index] - demand[index])


@entry_point
def _rates(
    state: Floats,
    shafts: Floats,
    current: Floats,
    gain: Floats,
    drag: float,
    lift: float,
    pushed: Floats,
) -> Floats:
    """Return the (12,) derivative of velocity, attitude and position."""
    sin_roll, sin_pitch, sin_yaw = math.sin(state[6]), math.sin(state[7]), math.sin(state[8])
    cos_roll, cos_pitch, cos_yaw = math.cos(state[6]), math.cos(state[7]), math.cos(state[8])
    # The world's axes in the body frame.
    up = (-sin_pitch, cos_pitch * sin_roll, cos_pitch * cos_roll)
    ahead = (cos_pitch, sin_pitch * sin_roll, sin_pitch * cos_roll)
    left = (0.0, cos_roll, -sin_roll)
    east, north = _mix(cos_yaw, ahead, -sin_yaw, left), _mix(sin_yaw, ahead, cos_yaw, left)
    flow = _mix(1.0, _mix(current[0], east, current[1], north), current[2], up)

    ground, spin = (state[0], state[1], state[2]), (state[3], state[4], state[5])
    water = _mix(1.0, ground, -1.0, flow)
    relative, momentum, wrench = water + spin, np.zeros(6), np.empty(6)
    for axis in range(6):
        speed = relative[axis]
        wrench[axis] = -drag * (LINEAR_DRAG[axis] + QUADRATIC_DRAG[axis] * abs(speed)) * speed
        for other in range(6):
            momentum[axis] += INERTIA[axis, other] * relative[other]
        for index in range(8):
            most = AHEAD if shafts[index] > 0 else -ASTERN
            wrench[axis] += ALLOCATION[axis, index] * gain[index] * most * shafts[index] ** 2

    # Kirchhoff's equations give C(v) v: the Coriolis terms, and the Munk moment.
    linear = (momentum[0], momentum[1], momentum[2])
    angular = (momentum[3], momentum[4], momentum[5])
    righting, rates = _cross((0.0, 0.0, _RIGHTING), up), np.zeros(12)
    for axis in range(3):
        wrench[axis] += _cross(linear, spin)[axis] + lift * up[axis]
        wrench[3 + axis] += _cross(angular, spin)[axis] + _cross(linear, water)[axis]
        wrench[3 + axis] += righting[axis]
        rates[axis] = _cross(flow, spin)[axis]  # The current turns in the body frame.
        rates[9] += east[axis] * ground[axis]
        rates[10] += north[axis] * ground[axis]
        rates[11] += up[axis] * ground[axis]
    for axis in range(6):
        rates[axis] += pushed[axis]
        for other in range(6):
            rates[axis] += _INVERSE_INERTIA[axis, other] * wrench[other]

    rates[8] = (spin[1] * sin_roll + spin[2] * cos_roll) / cos_pitch
    rates[7] = spin[1] * cos_roll - spin[2] * sin_roll
    rates[6] = spin[0] + rates[8] * sin_pitch
    return rates


_Vector = tuple[float, float, float]


@inlined
def _mix(a: float, x: _Vector, b: float, y: _Vector) -> _Vector:
    return a * x[0] + b * y[0], a * x[1] + b * y[1], a * x[2] + b * y[2]


@inlined
def _cross(x: _Vector, y: _Vector) -> _Vector:
    return x[1] * y[2] - x[2] * y[1], x[2] * y[0] - x[0] * y[2], x[0] * y[1] - x[1] * y[0]
