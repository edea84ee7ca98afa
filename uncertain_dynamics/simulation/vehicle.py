"""A simulated three-thruster vehicle in the horizontal plane, after Fossen's model."""

from dataclasses import dataclass, field

import numpy as np

from uncertain_dynamics.core.arrays import Floats

MAX_SHAFT_SPEED = 12.0  # rev/s


@dataclass
class Vehicle:
    """M v' + C(v) v + D(v) v = B n|n|, for about 50 kg and 0.7 m, like Dagon.

    The state is (u, v, r) in m/s and rad/s. Thrusters 1 and 2 push ahead, to port and starboard
    of the centre line; thruster 3 pushes sideways from the bow. Set `thruster_gain` or
    `drag_factor` at any time to cause or repair a fault.
    """

    velocity: Floats = field(default_factory=lambda: np.zeros(3))
    thruster_gain: Floats = field(default_factory=lambda: np.ones(3))
    drag_factor: float = 1.0
    inertia: tuple[float, float, float] = (85.0, 110.0, 12.0)  # kg and kg m², added mass included
    linear_drag: tuple[float, float, float] = (7.0, 12.0, 1.8)
    quadratic_drag: tuple[float, float, float] = (30.0, 55.0, 3.5)
    thrust_coefficient: float = 0.045  # N / (rev/s)²

    def acceleration(self, velocity: Floats, thrust: Floats) -> Floats:
        """Return the true (3,) acceleration at a velocity, for shaft speeds in rev/s."""
        u, v, r = velocity
        port, starboard, bow = self.thrust_coefficient * self.thruster_gain * thrust * abs(thrust)
        surge_mass, sway_mass, _ = self.inertia
        forces = np.array(
            [
                port + starboard + sway_mass * v * r,
                bow - surge_mass * u * r,
                0.12 * (starboard - port) + 0.15 * bow + (surge_mass - sway_mass) * u * v,
            ]
        )
        drag = (abs(velocity) * self.quadratic_drag + self.linear_drag) * velocity
        return np.asarray((forces - self.drag_factor * drag) / self.inertia)

    def step(self, thrust: Floats, dt: float) -> Floats:
        """Hold the thrust for `dt` seconds (midpoint rule; up to 0.25), and return the velocity."""
        midpoint = self.velocity + dt / 2 * self.acceleration(self.velocity, thrust)
        self.velocity = self.velocity + dt * self.acceleration(midpoint, thrust)
        return self.velocity
