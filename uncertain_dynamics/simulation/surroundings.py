"""What pushes a simulated vehicle from outside: waves and a tether, in the world frame."""

import numpy as np

from uncertain_dynamics.core.arrays import Floats

GRAVITY = 9.81
SURFACE = 4.0  # m above the origin, at which a dive starts
_COMPONENTS = 24
_SPREAD = 0.4  # rad about the waves' mean direction
_SHIP = np.array([-12.0, 6.0, SURFACE])
_BIGHT_MASS, _BIGHT_DRAG = 3.0, 8.0  # kg and N s²/m², of about 2 m of cable and its water
_SLACK, _STIFFNESS = 2.0, 10.0  # m and N/m
_TUG_PERIODS = np.array([7.0, 17.0, 41.0])  # s


class Waves:
    """Airy waves in deep water, with a Pierson-Moskowitz spectrum.

    `height` is the significant one in m, and `period` that of the spectrum's peak in s.
    """

    def __init__(self, height: float, period: float = 6.0, seed: int = 0) -> None:
        rng = np.random.default_rng([seed, 3])
        # Each has the same energy, since the share of it below ω is exp(-1.25 (peak / ω)⁴).
        below = (np.arange(_COMPONENTS) + rng.uniform(0.1, 0.9, _COMPONENTS)) / _COMPONENTS
        self._frequency = 2 * np.pi / period * (-np.log(below) / 1.25) ** -0.25
        self._amplitude = height / 4 * np.sqrt(2 / _COMPONENTS)
        self._phase = rng.uniform(0, 2 * np.pi, _COMPONENTS)
        heading = rng.normal(rng.uniform(0, 2 * np.pi), _SPREAD, _COMPONENTS)
        self._direction = np.array([np.cos(heading), np.sin(heading)])

    def water(self, time: float, position: Floats) -> tuple[Floats, Floats]:
        """Return the water's (3,) velocity and acceleration; above the surface, those at it."""
        wavenumber, depth = self._frequency**2 / GRAVITY, max(SURFACE - position[2], 0.0)
        angle = wavenumber * (position[:2] @ self._direction) - self._frequency * time + self._phase
        speed = self._amplitude * self._frequency * np.exp(1j * angle - wavenumber * depth)
        velocity, acceleration = (
            np.append(self._direction @ each.real, each.imag.sum())
            for each in (speed, -1j * self._frequency * speed)
        )
        return velocity, acceleration


class Tether:
    """A cable lumped into one bight, which the water drags and a tender pulls toward the ship.

    An elastic length joins the bight to the vehicle, so the pull lags the motion, and goes slack.
    The tender's pull varies slowly about `tension`, in N.
    """

    def __init__(self, tension: float, seed: int = 0) -> None:
        self._tension = tension
        self._phase = np.random.default_rng([seed, 4]).uniform(0, 2 * np.pi, len(_TUG_PERIODS))
        self._position, self._velocity = _SLACK * _unit(_SHIP), np.zeros(3)

    def pull(self, end: Floats) -> Floats:
        """Return the (3,) force on a vehicle that holds the cable at the point `end`."""
        span = self._position - end
        return _STIFFNESS * max(float(np.linalg.norm(span)) - _SLACK, 0.0) * _unit(span)

    def advance(self, time: float, end: Floats, water: Floats, dt: float) -> None:
        """Move the bight through `dt` seconds, in water of the given velocity."""
        tug = self._tension * (1 + np.sin(2 * np.pi * time / _TUG_PERIODS + self._phase).mean())
        force = tug * _unit(_SHIP - self._position) - self.pull(end)
        # The drag is implicit, which is stable at any speed.
        drag = _BIGHT_DRAG * np.linalg.norm(water - self._velocity)
        momentum = _BIGHT_MASS * self._velocity + dt * (force + drag * water)
        self._velocity = momentum / (_BIGHT_MASS + dt * drag)
        self._position = self._position + dt * self._velocity


def _unit(vector: Floats) -> Floats:
    return vector / max(float(np.linalg.norm(vector)), 1e-9)
