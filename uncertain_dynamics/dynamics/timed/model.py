"""The learnt vehicle: all that gives its weights their meaning.

    ν' = scale · W φ(ν - c, x, T, g, context) + c × ω + (drag - 1) · own drag + buoyancy · g

ν is the velocity over ground, ω its angular part, c the current and g the world's z axis, all in
the body frame. x and T come from `actuators.py`. φ is the terms of `terms.py`, and then Cauchy's
kernel 1 / (1 + d²) at each point, with d in lengthscales.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.compiled.actuators import N_PARAMETERS, REACH, TICK, actuate
from uncertain_dynamics.dynamics.compiled.integrator import Equations
from uncertain_dynamics.dynamics.timed.terms import Layout

# A condition is each thruster's effectiveness, then the factor on drag, then the added buoyancy.
DRAG, BUOYANCY = -2, -1
LEVEL = np.diag([0.0, 0.0, 1.0])  # the frame of a level vehicle whose heading is unknown


def healthy(n_thrusters: int) -> Floats:
    """Return the condition of the vehicle that the weights describe, (thrusters + 2,)."""
    return np.append(np.ones(n_thrusters + 1), 0.0)


def frames(attitudes: Floats) -> Floats:
    """Turn (..., 3) roll, pitch and yaw into (..., 3, 3) matrices from the world to the body."""
    (sr, sp, sy), (cr, cp, cy) = np.sin(attitudes).T, np.cos(attitudes).T
    world_axes = [
        [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
        [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
        [-sp, cp * sr, cp * cr],
    ]
    return np.array(world_axes).T


def initial_state(velocity: Floats, frame: Floats, current: Floats) -> Floats:
    """Return (velocities + 6, n) for (n, velocities), (n, 3, 3) and a horizontal (..., 2)."""
    flow = (frame[:, :, :2] @ current[..., None])[..., 0]
    return np.ascontiguousarray(np.concatenate([velocity, frame[:, :, 2], flow], axis=1).T)


class Linearisation(NamedTuple):
    """The model at n states. Slopes are of the acceleration, in the user's units.

    Attributes:
        features: (n, features).
        by_velocity: (n, velocities, velocities), for the velocity through the water.
        by_vertical: (n, velocities, 3).
        by_drive: (n, velocities, drives).
        drag: (n, velocities), each axis's own drag on the healthy vehicle.
    """

    features: Floats
    by_velocity: Floats
    by_vertical: Floats
    by_drive: Floats
    drag: Floats


@dataclass(frozen=True)
class VehicleModel:
    """It is never altered.

    Attributes:
        layout: Its sizes and terms.
        velocity_scale: (velocities,), a large value of each.
        input_centre: (thrusters + context,), subtracted from commands and context.
        input_scale: (thrusters + context,), which then divides them.
        actuators: (6, thrusters); see `actuators.py`.
        weights: (velocities, terms + points), in scales per second.
        points: (points, kernel inputs), in scales.
        lengthscales: (kernel inputs,), in scales.
        stride: Ticks in the longest step that integrates it well.
    """

    layout: Layout
    velocity_scale: Floats
    input_centre: Floats
    input_scale: Floats
    actuators: Floats
    weights: Floats
    points: Floats
    lengthscales: Floats
    stride: int

    @property
    def step(self) -> float:
        """The longest integration step, in s."""
        return self.stride * TICK

    @cached_property
    def equations(self) -> Equations:
        """The model for the compiled code."""
        return Equations(
            self.layout.slots,
            self.layout.terms,
            self.layout.kernel_factors,
            self.velocity_scale,
            np.ascontiguousarray(self.velocity_scale[:, None] * self.weights),
            np.ascontiguousarray(self.points / self.lengthscales),
            1 / self.lengthscales,
        )

    def drives(
        self,
        inputs: Floats,
        effectiveness: Floats,
        steps: int,
        tick: float = TICK,
        ticks_per_input: int = 1,
        ticks_per_step: int = 1,
        state: Floats | None = None,
    ) -> Floats:
        """Return the (steps, drives, n) that end with the (rows, thrusters + context, n) `inputs`.

        `effectiveness` is (thrusters, n). The actuators' (2, thrusters, n) `state` is advanced in
        place. Without it, the first command has long been held.
        """
        thrusters, lanes = self.layout.n_thrusters, inputs.shape[2]
        scaled = (inputs - self.input_centre[:, None]) / self.input_scale[:, None]
        positions, thrusts = np.zeros((2, steps, thrusters, lanes))
        actuate(
            np.ascontiguousarray(scaled[:, :thrusters]),
            self.actuators,
            np.array(effectiveness, order="C"),
            np.full((2, thrusters, lanes), np.nan) if state is None else state,
            tick,
            ticks_per_input,
            ticks_per_step,
            positions,
            thrusts,
        )
        if not self.layout.n_context:
            return np.concatenate([positions, thrusts], axis=1)
        starts = len(inputs) * ticks_per_input - ticks_per_step * np.arange(steps, 0, -1)
        context = scaled[(starts + ticks_per_step // 2) // ticks_per_input, thrusters:]
        return np.concatenate([positions, np.clip(context, -REACH, REACH), thrusts], axis=1)

    def factors(self, state: Floats, drive: Floats) -> Floats:
        """Return (n, factors) for (n, velocities + 6) states and (n, drives)."""
        axes, slots = self.layout.n_velocities, self.layout.slots[:3]
        relative = state[:, :axes].copy()
        relative[:, slots[slots >= 0]] -= state[:, axes + 3 :][:, slots >= 0]
        z = np.clip(relative / self.velocity_scale, -REACH, REACH)
        surge = z[:, self.layout.surge, None]
        parts = [np.ones_like(surge), z, abs(z), surge * abs(surge), state[:, axes : axes + 3]]
        return np.concatenate([*parts, drive], axis=1)

    def kernel(self, inputs: Floats) -> Floats:
        """Return (n, points) for (n, kernel inputs) in scales."""
        scaled, points = inputs / self.lengthscales, self.equations.points
        denominator = scaled @ (-2 * points.T)
        denominator += 1 + np.sum(points**2, axis=1)
        denominator += np.sum(scaled**2, axis=1)[:, None]
        return np.asarray(np.reciprocal(denominator, out=denominator))

    def features(self, state: Floats, drive: Floats) -> Floats:
        """Return φ, (n, terms + points), for (n, velocities + 6) states and (n, drives)."""
        factors, (left, right) = self.factors(state, drive), self.layout.terms.T
        kernel = self.kernel(factors[:, self.layout.kernel_factors])
        return np.concatenate([factors[:, left] * factors[:, right], kernel], axis=1)

    def linearised(self, state: Floats, drive: Floats, drag: Floats) -> Linearisation:
        """Linearise W φ at (n, velocities + 6) states, (n, drives) and (n,) factors on drag."""
        layout, weights = self.layout, self.equations.weights
        axes, surge, (left, right) = layout.n_velocities, layout.surge, layout.terms.T
        factors = self.factors(state, drive)
        features = factors[:, left] * factors[:, right]
        slopes = (factors @ self._quadratic_form).reshape(len(state), axes, -1)
        if len(self.points):
            inputs, on_points = factors[:, layout.kernel_factors], weights[:, len(left) :].T
            kernel = self.kernel(inputs)
            features = np.concatenate([features, kernel], axis=1)
            kernel *= kernel
            toward = kernel @ (on_points[:, :, None] * self.points[:, None]).reshape(
                len(on_points), -1
            )
            pull = (
                toward.reshape(len(state), axes, -1)
                - (kernel @ on_points)[:, :, None] * inputs[:, None]
            )
            slopes[:, :, layout.kernel_factors] += 2 / self.lengthscales**2 * pull
        z, own = factors[:, 1 : 1 + axes], np.arange(axes)
        by_z = (
            slopes[:, :, 1 : 1 + axes] + slopes[:, :, 1 + axes : 1 + 2 * axes] * np.sign(z)[:, None]
        )
        by_z[:, :, surge] += slopes[:, :, 1 + 2 * axes] * 2 * abs(z[:, surge, None])
        linear, quadratic = weights[own, own], weights[own, axes + own]
        by_z[:, own, own] += (drag[:, None] - 1) * (linear + 2 * quadratic * abs(z))
        return Linearisation(
            features,
            by_z * ((abs(z) < REACH) / self.velocity_scale)[:, None],
            slopes[:, :, layout.first_vertical : layout.first_drive],
            slopes[:, :, layout.first_drive :],
            z * (linear + quadratic * abs(z)),
        )

    @cached_property
    def _quadratic_form(self) -> Floats:
        """Maps factors to the terms' slopes by each factor, (factors, velocities · factors)."""
        size, (left, right) = self.layout.first_drive + self.layout.n_drives, self.layout.terms.T
        form = np.zeros((size, self.layout.n_velocities, size))
        form[left, :, right] = self.equations.weights[:, : len(left)].T
        return (form + form.transpose(2, 1, 0)).reshape(size, -1)

    def state(self) -> State:
        """Return all that `from_state` needs."""
        state = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return state | {"terms": self.layout.terms}

    @classmethod
    def from_state(cls, state: State, layout: Layout) -> "VehicleModel":
        """Rebuild a `state()`."""
        axes, inputs = layout.n_velocities, layout.n_thrusters + layout.n_context
        points = stored_array(state, "points", None, axes + inputs)
        if not np.array_equal(state["terms"], layout.terms):
            raise ValueError("its terms are not this release's")
        if state["stride"] not in STRIDES:
            raise ValueError(f"the stride is {state['stride']!r}")
        return cls(
            layout,
            stored_array(state, "velocity_scale", axes),
            stored_array(state, "input_centre", inputs),
            stored_array(state, "input_scale", inputs),
            stored_array(state, "actuators", N_PARAMETERS, layout.n_thrusters),
            stored_array(state, "weights", axes, len(layout.terms) + len(points)),
            points,
            stored_array(state, "lengthscales", axes + inputs),
            int(state["stride"]),
        )


STRIDES = (1, 2, 5)  # Each divides half a second.
