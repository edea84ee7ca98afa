"""The embedded source: a simulated mission, as noisy sensor readings."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from uncertain_dynamics.core.settings import Settings
from uncertain_dynamics.signals.types import SECOND, Reading
from uncertain_dynamics.simulation.excitation import Sinusoids
from uncertain_dynamics.simulation.vehicle import MAX_SHAFT_SPEED, Vehicle

SENSOR_RATE = 10  # Hz
_VELOCITY_NOISE = np.array([0.001, 0.001, 0.002])  # m/s, m/s, rad/s
_SHAFT_NOISE = 0.05  # rev/s


class SimulationSettings(Settings):
    """The simulated source."""

    duration: float = Field(1200.0, gt=0, le=1e7, description="Seconds of simulated mission.")
    fault_time: float = Field(
        0.0, ge=0, description="When the port thruster fails, in seconds; 0 for never."
    )
    fault_gain: float = Field(0.0, description="The share of its thrust that it keeps.")
    noise: float = Field(1.0, ge=0, description="Multiplies the sensor noise.")


def mission(settings: SimulationSettings, seed: int) -> Iterator[Reading]:
    """Yield `odom` (u, v, r) and `thrusters` readings of a vehicle that starts at rest."""
    vehicle, command = Vehicle(), Sinusoids(3, MAX_SHAFT_SPEED, seed)
    rng, dt = np.random.default_rng([seed, 1]), 1 / SENSOR_RATE
    for step in range(round(settings.duration * SENSOR_RATE)):
        seconds, stamp = step * dt, SECOND + step * SECOND // SENSOR_RATE
        if 0 < settings.fault_time <= seconds:
            vehicle.thruster_gain[0] = settings.fault_gain
        velocity = vehicle.velocity + settings.noise * _VELOCITY_NOISE * rng.standard_normal(3)
        thrust = command(seconds) + settings.noise * _SHAFT_NOISE * rng.standard_normal(3)
        yield Reading("odom", stamp, tuple(velocity.tolist()))
        yield Reading("thrusters", stamp, tuple(thrust.tolist()))
        vehicle.step(command(seconds + dt / 2), dt)
