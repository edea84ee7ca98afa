"""The embedded sources' settings, and `simulated`: the planar vehicle's noisy readings."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from uncertain_dynamics.core.settings import Settings
from uncertain_dynamics.signals.types import SECOND, Reading
from uncertain_dynamics.simulation.excitation import Sinusoids
from uncertain_dynamics.simulation.manoeuvres import Mission
from uncertain_dynamics.simulation.vehicle import MAX_SHAFT_SPEED, Vehicle

SENSOR_RATE = 10  # Hz
VELOCITY_NOISE = np.array([0.001, 0.001, 0.002])  # m/s, m/s, rad/s
_SHAFT_NOISE = 0.05  # rev/s


class RovSettings(Settings):
    """What only `simulated-rov` has."""

    mission: Mission = Field("mixed", description="What the autopilot is asked to fly.")
    lag: float = Field(0.25, ge=0, le=0.7, description="The thrusters' time constant, in seconds.")
    current_east: float = Field(0.16, ge=-1, le=1, description="In m/s.")
    current_north: float = Field(-0.12, ge=-1, le=1, description="In m/s.")
    wander: float = Field(0.0, ge=0, le=0.5, description="Deviation of the current, in m/s.")
    tether: float = Field(0.0, ge=0, le=50, description="Its mean tension in newtons; 0 for none.")
    waves: float = Field(0.0, ge=0, le=3, description="Their significant height, in metres.")
    dither: float = Field(
        0.2, ge=0, le=1, description="The largest offset added to a command; full thrust is 1."
    )
    fault: Literal["thruster", "drag", "buoyancy"] = Field(
        "thruster", description="What changes at `simulation.fault_time`."
    )
    fault_thruster: int = Field(
        0, ge=0, le=7, description="Which thruster fails: 0 to 3 are horizontal, 4 to 7 vertical."
    )
    fault_drag: float = Field(1.5, ge=0, le=10, description="The factor on all drag.")
    fault_buoyancy: float = Field(20.0, ge=-200, le=200, description="The added lift, in newtons.")


class SimulationSettings(Settings):
    """The sources `simulated` and `simulated-rov`."""

    duration: float = Field(1200.0, gt=0, le=1e7, description="Seconds of simulated mission.")
    fault_time: float = Field(
        0.0, ge=0, description="When the port thruster fails, in seconds; 0 for never."
    )
    fault_gain: float = Field(0.0, description="The share of its thrust that it keeps.")
    noise: float = Field(1.0, ge=0, description="Multiplies the sensor noise.")
    learning_time: float = Field(
        150.0,
        ge=0,
        description="With the controller: seconds of sinusoids, after which `simulated` takes its "
        "commands and is asked to follow a track.",
    )
    rov: RovSettings = Field(default_factory=lambda: RovSettings.parse({}))


def mission(settings: SimulationSettings, seed: int) -> Iterator[Reading]:
    """Yield `odom` (u, v, r) and `thrusters` readings of a vehicle that starts at rest."""
    vehicle, command = Vehicle(), Sinusoids(3, MAX_SHAFT_SPEED, seed)
    rng, dt = np.random.default_rng([seed, 1]), 1 / SENSOR_RATE
    for step in range(round(settings.duration * SENSOR_RATE)):
        seconds, stamp = step * dt, SECOND + step * SECOND // SENSOR_RATE
        if 0 < settings.fault_time <= seconds:
            vehicle.thruster_gain[0] = settings.fault_gain
        velocity = vehicle.velocity + settings.noise * VELOCITY_NOISE * rng.standard_normal(3)
        thrust = command(seconds) + settings.noise * _SHAFT_NOISE * rng.standard_normal(3)
        yield Reading("odom", stamp, tuple(velocity.tolist()))
        yield Reading("thrusters", stamp, tuple(thrust.tolist()))
        vehicle.step(command(seconds + dt / 2), dt)
