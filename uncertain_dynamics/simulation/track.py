"""The planar vehicle under a controller's commands, and the guidance that asks it along a track."""

import cmath
import math

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.signals.attitude import turn
from uncertain_dynamics.signals.types import SECOND, Reading
from uncertain_dynamics.simulation.mission import SENSOR_RATE, VELOCITY_NOISE, SimulationSettings
from uncertain_dynamics.simulation.vehicle import Vehicle

_SPEED = 0.2  # m/s
_RADIUS = 1.5  # m
_HOMING = 0.3  # 1/s, on the distance from the track


class FigureOfEight:
    """Two circles, west and east of its start. Places are complex numbers, east + i north, in m."""

    def __init__(self, start: complex) -> None:
        self._start = start
        self._side, self._angle = 1, 0.0  # The western one is 1. The angle is that flown on it.

    def follow(self, place: complex) -> tuple[complex, complex]:
        """Return the nearest place on the present circle, and the direction there."""
        centre = self._start - self._side * _RADIUS
        outwards = (place - centre) / abs(place - centre)
        self._angle += turn(
            self._angle, self._side * cmath.phase(outwards / (self._start - centre))
        )
        if self._angle >= math.tau:
            self._side, self._angle = -self._side, 0.0
            return self.follow(place)
        return centre + _RADIUS * outwards, 1j * self._side * outwards


class Flight:
    """A vehicle that starts at rest, with its pose, its noisy sensors and the fault that is set.

    Attributes:
        place: East + i north, in m.
        goal: The nearest place on the track, which begins where the first request is made.
        error: The distance from there at the latest request, in m.
        power: The sum of the latest shaft speeds' cubes, which a propeller's power follows.
    """

    def __init__(self, settings: SimulationSettings, seed: int) -> None:
        self._settings, self._rng = settings, np.random.default_rng([seed, 1])
        self._vehicle, self._steps, self._heading = Vehicle(), 0, 0.0
        self._track: FigureOfEight | None = None
        self.place = self.goal = 0j
        self.error = self.power = 0.0

    @property
    def seconds(self) -> float:
        """Since the start."""
        return self._steps / SENSOR_RATE

    @property
    def is_damaged(self) -> bool:
        """Whether the fault has come."""
        return 0 < self._settings.fault_time <= self.seconds

    def odometry(self) -> Reading:
        """Measure u, v and r, and the pose."""
        noise = self._settings.noise * VELOCITY_NOISE * self._rng.standard_normal(3)
        return Reading(
            "odom",
            SECOND + self._steps * SECOND // SENSOR_RATE,
            tuple((self._vehicle.velocity + noise).tolist()),
            (0.0, 0.0, turn(0.0, self._heading)),
            (self.place.real, self.place.imag, 0.0),
        )

    def request(self) -> Floats:
        """Return the u and v that lead along the track. r is free: two thrusters hold two axes."""
        self._track = self._track or FigureOfEight(self.place)
        self.goal, direction = self._track.follow(self.place)
        self.error = abs(self.goal - self.place)
        course = _SPEED * direction + _HOMING * (self.goal - self.place)
        body = course / cmath.exp(1j * self._heading)
        return np.array([body.real, body.imag, math.nan])

    def advance(self, thrust: Floats) -> None:
        """Hold (3,) shaft speeds until the next reading."""
        if self.is_damaged:
            self._vehicle.thruster_gain[0] = self._settings.fault_gain
        before, dt = self._vehicle.velocity, 1 / SENSOR_RATE
        u, v, r = ((before + self._vehicle.step(thrust, dt)) / 2).tolist()
        self.place += dt * complex(u, v) * cmath.exp(1j * (self._heading + r * dt / 2))
        self._heading += r * dt
        self.power = float((abs(thrust) ** 3).sum())
        self._steps += 1
