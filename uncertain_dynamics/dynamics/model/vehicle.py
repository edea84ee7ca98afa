"""Fossen's model of a marine craft, with a sparse Gaussian process for what its terms miss.

Each command, in units of its scale, passes through an actuator. With D = d/dt:

    s = sign(command - neutral) · max(|command - neutral| - dead band, 0)        demand
    x = s · (1 + (b - offset)·D) / ((1 + b·D) · (1 + lag·D))                     position
    T = e · (1 + asymmetry · sign x) · ((1 - curvature) · x + curvature · x|x|)  thrust

With b = offset / 2, the first fraction is Padé's approximation of a dead time. A fit never makes
the offset negative: that would be a lead, whose zero lets the lag and the drag trade places.

ν is the velocity over ground, v its linear part and ω its angular part. c is the current and g the
world's z axis, all in the body frame. Divided by the inertia, the motion is

    z  = (ν - c) / scale
    φ  = the terms (z, z|z|, 1, zᵢ·zⱼ, g, T, x·u, ...), then 1 / (1 + l²) for each point
    a  = scale · W φ + (drag - 1) · own drag + buoyancy · g
    ν' = m · a + (1 - m) · (v - c) × ω + c × ω + d
    g' = g × ω
    c' = c × ω
    d' = -d / FADING

`terms.py` lists the terms. l is the distance of (z, x, context) from a point, in lengthscales. The
weights W describe the healthy vehicle. Its condition is each effectiveness e, each axis's mobility
m (the healthy inertia over the present one) and `drag`, and `buoyancy`. d is the disturbance.
`VehicleModel.acceleration` computes ν' in plain numpy. `actuators.py` and `integrator.py` compile
all of the above, and `adjoint.py` its derivatives.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.checkpoints.codec import given, shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.model.actuators import (
    CURVATURE,
    N_PARAMETERS,
    REACH,
    TICK,
    actuate,
    position_share,
)
from uncertain_dynamics.dynamics.model.integrator import Equations
from uncertain_dynamics.dynamics.model.terms import Kind, Layout

# A condition is the effectivenesses, the mobilities, the factors on drag and the added buoyancy.
BUOYANCY = -1
LEVEL = np.diag([0.0, 0.0, 1.0])  # the frame of a level vehicle whose heading is unknown
_FIN = 4.0  # times the squared weights of its thrust. A propeller, too, feels the flow.
_CROSS = np.cross(np.eye(3), np.eye(3)[:, None]).transpose(0, 2, 1).reshape(3, 9)
Stride = Literal[1, 2, 5]  # ticks; each divides half a second


def healthy(layout: Layout) -> Floats:
    """Return the condition of the vehicle that the weights describe, (parts,)."""
    return np.append(np.ones(layout.sizes["parts"] - 1), 0.0)


def frames(attitudes: Floats) -> Floats:
    """Turn (..., 3) roll, pitch and yaw into (..., 3, 3) matrices from the world to the body."""
    (sr, sp, sy), (cr, cp, cy) = np.sin(attitudes).T, np.cos(attitudes).T
    world_axes = [
        [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
        [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
        [-sp, cp * sr, cp * cr],
    ]
    return np.array(world_axes).T


def frames_or_level(attitudes: Floats | None, count: int) -> Floats:
    """Return the (count, 3, 3) `frames`, which are `LEVEL` where there are no attitudes."""
    return np.broadcast_to(LEVEL if attitudes is None else frames(attitudes), (count, 3, 3))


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
        by_hull: (n, velocities, 3), by the axis's own mobility and drag, and the buoyancy.
    """

    features: Floats
    by_velocity: Floats
    by_vertical: Floats
    by_drive: Floats
    by_hull: Floats


@dataclass(frozen=True)
class VehicleModel:
    """The parameters of the equations above.

    Attributes:
        layout: Its sizes and terms.
        velocity_scale: A large value of each velocity.
        input_centre: Subtracted from the commands and the context.
        input_scale: What then divides them.
        actuators: The rows are named in `actuators.py`.
        points: The kernel's, in scales.
        lengthscales: In scales.
        weights: W, in scales per second.
        stride: Ticks in the longest step that integrates it well.
    """

    layout: Annotated[Layout, given("layout")]
    velocity_scale: Annotated[Floats, shaped("velocities")]
    input_centre: Annotated[Floats, shaped("n_inputs")]
    input_scale: Annotated[Floats, shaped("n_inputs")]
    actuators: Annotated[Floats, shaped(N_PARAMETERS, "thrusters")]
    points: Annotated[Floats, shaped(None, "channels")]
    lengthscales: Annotated[Floats, shaped("channels")]
    weights: Annotated[
        Floats, shaped("velocities", lambda known: known["n_terms"] + len(known["points"]))
    ]
    stride: Stride

    @property
    def parameters(self) -> Floats:
        """What a fit moves: the weights and then the actuators' parameters, flattened."""
        return np.append(self.weights, self.actuators)

    def with_parameters(self, parameters: Floats) -> "VehicleModel":
        """Return the model with other `parameters`."""
        weights, actuators = np.split(parameters, [self.weights.size])
        return replace(
            self,
            weights=weights.reshape(self.weights.shape),
            actuators=actuators.reshape(self.actuators.shape),
        )

    def actuator_indices(self, kind: int) -> NDArray[np.int64]:
        """Return where one row of `actuators` is among the `parameters`."""
        count = self.layout.n_thrusters
        return self.weights.size + count * kind + np.arange(count)

    @property
    def neutral(self) -> Floats:
        """The commands on which the model is centred, (thrusters,)."""
        return self.input_centre[: self.layout.n_thrusters]

    def delivered(self, condition: Floats) -> Floats:
        """Return each actuator's share of its healthy force, (thrusters,). A fin's follows x."""
        effectiveness = condition[: self.layout.n_thrusters]
        lift = position_share(effectiveness, self.actuators[CURVATURE])
        return np.where(self._is_fin, lift, effectiveness)

    @cached_property
    def _is_fin(self) -> NDArray[np.bool_]:
        """Whether each actuator does more with the flow past it than with its thrust."""
        layout, kinds = self.layout, self.layout.kinds[0]
        squares = np.sum(self.weights[:, : len(kinds)] ** 2, axis=0)
        positions = layout.first_drive + np.arange(layout.n_thrusters)
        lift, thrust = (
            squares * (kinds == kind) @ (layout.terms[..., None] == factors).any(axis=1)
            for kind, factors in (
                (Kind.FIN, positions),
                (Kind.THRUST, positions + layout.sizes["n_inputs"]),
            )
        )
        return np.asarray(lift > _FIN * thrust)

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
        condition: Floats,
        steps: int,
        tick: float = TICK,
        ticks_per_input: int = 1,
        ticks_per_step: int = 1,
        state: Floats | None = None,
    ) -> Floats:
        """Return the (steps, drives, n) that end with the (rows, thrusters + context, n) `inputs`.

        `condition` is (parts, n). The actuators' (2, thrusters, n) `state` is advanced in
        place. Without it, the first command has long been held.
        """
        thrusters, lanes = self.layout.n_thrusters, inputs.shape[2]
        drives = np.zeros((steps, self.layout.n_drives, lanes))
        actuate(
            np.require(inputs, float, ["C", "W"]),
            self.input_centre,
            self.input_scale,
            self.actuators,
            np.array(condition[:thrusters], order="C"),
            np.full((2, thrusters, lanes), np.nan) if state is None else state,
            tick,
            ticks_per_input,
            ticks_per_step,
            drives,
        )
        if not (self.layout.n_context or self.layout.angles):
            return drives
        positions, context, thrusts = np.split(drives, [thrusters, inputs.shape[1]], axis=1)
        starts = len(inputs) * ticks_per_input - ticks_per_step * np.arange(steps, 0, -1)
        if angles := self.layout.angles:  # They have no lag, which would sweep through a wrap.
            rows = (starts[:, None] + np.arange(ticks_per_step)) // ticks_per_input
            turns = np.exp(1j * inputs[:, angles])[rows].mean(axis=1)
            positions[:, angles], thrusts[:, angles] = turns.imag, turns.real
        middles = inputs[(starts + ticks_per_step // 2) // ticks_per_input]
        scaled = (middles - self.input_centre[:, None]) / self.input_scale[:, None]
        context[:] = np.clip(scaled[:, thrusters:], -REACH, REACH)
        return drives

    def held(self, inputs: Floats, condition: Floats) -> Floats:
        """Return the (n, drives) of (n, inputs) that have long been held, in n conditions."""
        return np.asarray(self.drives(inputs.T[None], condition.T, steps=1)[0].T)

    def factors(self, state: Floats, drive: Floats) -> Floats:
        """Return (n, factors) for (n, velocities + 6) states and (n, drives)."""
        axes = self.layout.n_velocities
        relative = state[:, :axes] - state[:, axes + 3 :] @ self.layout.places[0].T
        z = (relative / self.velocity_scale).clip(-REACH, REACH)
        surge = z[:, self.layout.surge, None]
        parts = [np.ones(surge.shape), z, abs(z), surge * abs(surge), state[:, axes : axes + 3]]
        return np.concatenate([*parts, drive], axis=1)

    def kernel(self, inputs: Floats) -> Floats:
        """Return (n, points) for (n, kernel inputs) in scales."""
        scaled, table = inputs / self.lengthscales, self.equations.tables.kernel
        denominator = scaled @ table[:-1, : len(self.points)]  # |x - p|², multiplied out
        denominator += table[-1, : len(self.points)]
        denominator += np.einsum("ni,ni->n", scaled, scaled)[:, None]
        return np.asarray(np.reciprocal(denominator, out=denominator))

    def features(self, state: Floats, drive: Floats) -> Floats:
        """Return φ, (n, terms + points), for (n, velocities + 6) states and (n, drives)."""
        factors, (left, right) = self.factors(state, drive), self.layout.terms.T
        kernel = self.kernel(factors[:, self.layout.kernel_factors])
        return np.concatenate([factors[:, left] * factors[:, right], kernel], axis=1)

    def acceleration(self, state: Floats, drive: Floats, condition: Floats) -> Floats:
        """Return ν' with no disturbance, (n, velocities), for n states, drives and conditions."""
        pushed, carried, turning, _ = self._forces(state, self.features(state, drive), condition)
        return np.asarray(carried + condition[:, self.layout.mobility] * pushed + turning)

    def _forces(self, state: Floats, features: Floats, condition: Floats) -> tuple[Floats, ...]:
        """Return a - (v - c) × ω, (v - c) × ω, c × ω, and a's slopes by drag and buoyancy."""
        axes, weights = self.layout.n_velocities, self.equations.weights
        own = np.arange(axes)
        own_drag = sum(weights[own, term] * features[:, term] for term in (own, axes + own))
        linear, angular = self.layout.places
        velocity, vertical, current = state[:, :axes], state[:, axes:-3], state[:, -3:]
        spin = _cross_matrix(velocity @ angular)
        carried, turning = (
            np.einsum("nij,nj->ni", spin, each) @ linear.T
            for each in (velocity @ linear - current, current)
        )
        lift = vertical @ linear.T
        changed = (condition[:, self.layout.drag] - 1) * own_drag + condition[:, BUOYANCY:] * lift
        slopes = np.stack([own_drag, lift], axis=2)
        return features @ weights.T + changed - carried, carried, turning, slopes

    def linearised(self, state: Floats, drive: Floats, condition: Floats) -> Linearisation:
        """Linearise ν' - c × ω at (n, velocities + 6) states, (n, drives) and (n, parts)."""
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
            steepness = (
                toward.reshape(len(state), axes, -1)
                - (kernel @ on_points)[:, :, None] * inputs[:, None]
            )
            steepness *= 2 / self.lengthscales**2
            by_inputs = slopes[:, :, layout.first_drive : layout.kernel_factors[-1] + 1]
            slopes[:, :, 1 : 1 + axes] += steepness[:, :, :axes]
            by_inputs += steepness[:, :, axes:]
        z, own = factors[:, 1 : 1 + axes], np.arange(axes)
        by_z = (
            slopes[:, :, 1 : 1 + axes] + slopes[:, :, 1 + axes : 1 + 2 * axes] * np.sign(z)[:, None]
        )
        by_z[:, :, surge] += slopes[:, :, 1 + 2 * axes] * 2 * abs(z[:, surge, None])
        linear, quadratic = weights[own, own], weights[own, axes + own]
        by_z[:, own, own] += (condition[:, layout.drag] - 1) * (linear + 2 * quadratic * abs(z))
        by_velocity = by_z * ((abs(z) < REACH) / self.velocity_scale)[:, None]
        pushed, _, _, by_hull = self._forces(state, features, condition)
        if ((mobility := condition[:, layout.mobility, None]) != 1).any():
            to_linear, to_angular = layout.places
            by_carried = (
                to_linear @ _cross_matrix(state[:, :axes] @ to_angular) @ to_linear.T
                - to_linear
                @ _cross_matrix(state[:, :axes] @ to_linear - state[:, -3:])
                @ to_angular.T
            )
            by_velocity = mobility * by_velocity + (1 - mobility) * by_carried
            slopes, by_hull = mobility * slopes, mobility * by_hull
        return Linearisation(
            features,
            by_velocity,
            slopes[:, :, layout.first_vertical : layout.first_drive],
            slopes[:, :, layout.first_drive :],
            np.dstack([pushed, by_hull]),
        )

    @cached_property
    def _quadratic_form(self) -> Floats:
        """Maps factors to the terms' slopes by each factor, (factors, velocities · factors)."""
        size, (left, right) = self.layout.first_drive + self.layout.n_drives, self.layout.terms.T
        form = np.zeros((size, self.layout.n_velocities, size))
        form[left, :, right] = self.equations.weights[:, : len(left)].T
        return (form + form.transpose(2, 1, 0)).reshape(size, -1)


def _cross_matrix(vectors: Floats) -> Floats:
    """Return the (n, 3, 3) matrices that turn y into y × each of (n, 3) vectors."""
    return np.asarray((vectors @ _CROSS).reshape(-1, 3, 3))
