"""The simulated ROV's autopilot. It holds a moving goal, level, and knows of no fault."""

import math

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point
from uncertain_dynamics.simulation.rov import AHEAD, ALLOCATION, ASTERN

CONTROL_RATE = 20  # Hz
_EASING = 1.2  # s, the time constant with which the goal follows the sticks
_HOMING, _FASTEST_HOMING = 0.25, 0.25  # 1/s on the distance to the goal, and m/s
_LEASH = 2.0  # m. The goal waits for a vehicle that cannot keep up.
# Per axis. Proportional and integral act on velocity for u, v and w, and on the angle otherwise.
_PROPORTIONAL = np.array([55.0, 62.0, 75.0, 4.0, 7.0, 6.0])
_INTEGRAL = np.array([20.0, 22.0, 24.0, 2.0, 3.0, 2.0])
_RATE_DAMPING = np.array([0.0, 0.0, 0.0, 2.8, 4.5, 5.0])
_MOST_INTEGRAL = np.array([110.0, 90.0, 110.0, 12.0, 12.0, 16.0])  # N and N m
_MIXER = np.linalg.pinv(ALLOCATION)


class Autopilot:
    """PI on the velocity inside a position loop, and PID on the attitude.

    Attributes:
        goal: (4,) east, north and up in m, and the heading in rad.
    """

    def __init__(self, dead_band: float = 0.05) -> None:
        self.goal, self._dead_band = np.zeros(4), float(dead_band)
        self._wanted, self._integral = np.zeros(4), np.zeros(6)

    def command(
        self, sticks: Floats, velocity: Floats, attitude: Floats, position: Floats
    ) -> Floats:
        """Return the (8,) commands for the next 1 / CONTROL_RATE seconds.

        `sticks` is the wanted u, v and w in m/s and yaw rate in rad/s.
        """
        wrench = _wrench(
            sticks, velocity, attitude, position, self.goal, self._wanted, self._integral
        )
        return _commands(wrench, self._dead_band)


@entry_point
def _wrench(
    sticks: Floats,
    velocity: Floats,
    attitude: Floats,
    position: Floats,
    goal: Floats,
    wanted: Floats,
    integral: Floats,
) -> Floats:
    """Return the wanted (6,) force and moment. The last three arguments advance in place."""
    dt, error, homeward, wrench = 1 / CONTROL_RATE, np.empty(6), np.empty(3), np.empty(6)
    for axis in range(4):
        wanted[axis] += (sticks[axis] - wanted[axis]) * dt / _EASING
    goal[3] += dt * wanted[3]
    cos, sin = math.cos(goal[3]), math.sin(goal[3])
    course = (cos * wanted[0] - sin * wanted[1], sin * wanted[0] + cos * wanted[1], wanted[2])
    for axis in range(3):
        away = min(max(goal[axis] + dt * course[axis] - position[axis], -_LEASH), _LEASH)
        goal[axis] = position[axis] + away
        homeward[axis] = course[axis] + min(max(_HOMING * away, -_FASTEST_HOMING), _FASTEST_HOMING)

    cos, sin = math.cos(attitude[2]), math.sin(attitude[2])
    error[0] = cos * homeward[0] + sin * homeward[1] - velocity[0]
    error[1] = cos * homeward[1] - sin * homeward[0] - velocity[1]
    error[2] = homeward[2] - velocity[2]
    error[3], error[4] = -attitude[0], -attitude[1]
    error[5] = (goal[3] - attitude[2] + math.pi) % (2 * math.pi) - math.pi
    for axis in range(6):
        summed = integral[axis] + dt * _INTEGRAL[axis] * error[axis]
        integral[axis] = min(max(summed, -_MOST_INTEGRAL[axis]), _MOST_INTEGRAL[axis])
        rate_error = (wanted[3] if axis == 5 else 0.0) - velocity[axis]
        wrench[axis] = _PROPORTIONAL[axis] * error[axis] + _RATE_DAMPING[axis] * rate_error
        wrench[axis] += integral[axis]
    return wrench


@entry_point
def _commands(wrench: Floats, dead_band: float) -> Floats:
    """Share a wrench out among healthy thrusters, and invert their curve."""
    commands = np.empty(8)
    for index in range(8):
        force = 0.0
        for axis in range(6):
            force += _MIXER[index, axis] * wrench[axis]
        shaft = math.sqrt(min(abs(force) / (AHEAD if force > 0 else ASTERN), 1.0))
        commands[index] = math.copysign(dead_band + (1 - dead_band) * shaft, force)
    return commands
