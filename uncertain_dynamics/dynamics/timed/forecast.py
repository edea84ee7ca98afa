"""What the timed learner says of the future: accelerations, their slopes, and rollouts."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.compiled.actuators import REACH, TICK
from uncertain_dynamics.dynamics.compiled.integrator import accelerations, integrate
from uncertain_dynamics.dynamics.timed.fitting.prior import ACTUATOR_PRIOR
from uncertain_dynamics.dynamics.timed.model import DRAG, LEVEL, VehicleModel, initial_state
from uncertain_dynamics.dynamics.timed.sea import Sea
from uncertain_dynamics.dynamics.timed.stretches import HORIZONS, SECONDS

_LANES = 256  # sequences integrated at once, to stay in the cache
_MOST_STEPS = 100_000  # of all those sequences together, to bound the memory
_ROLLED_DRAWS = 8  # Each costs a rollout.
_PROBES = 12
_NUDGE = 1e-6  # scales, for a central difference
_FAMILIAR = 1.5  # scales; beyond this the terms themselves are in doubt, not only their weights


@dataclass(frozen=True)
class Belief:
    """A fitted model with its error bars. It is never altered.

    Attributes:
        model: The healthy vehicle.
        draws: See `Fit`.
        noise: (horizons, velocities), see `Fit`.
        widening: The same shape. It makes the bands fit the errors on unseen stretches.
        sea: How large the current was, and how much it wandered.
        has_turned: Whether the data could tell a current from the vehicle's own drift.
        scatter: See `Fit`.
        unvaried: (thrusters,), those that have only ever had one command.
    """

    model: VehicleModel
    draws: Floats
    noise: Floats
    widening: Floats
    sea: Sea
    has_turned: bool
    scatter: Floats
    unvaried: NDArray[np.bool_]

    @cached_property
    def vagueness(self) -> Floats:
        """The doubt about each thruster's effect and the drag, as a share of it; (thrusters + 2,).

        It is at most 1, and 0 for the buoyancy.
        """
        axes, thrusters = self.model.layout.n_velocities, self.model.layout.n_thrusters
        effects = [self._effect(axes + thruster) for thruster in range(thrusters)]
        return np.array([*map(_relative_doubt, effects), np.median(self.axis_vagueness), 0.0])

    @cached_property
    def axis_vagueness(self) -> Floats:
        """The doubt about each axis's own drag, as a share of that drag; (velocities,)."""
        axes = range(self.model.layout.n_velocities)
        return np.array([_relative_doubt(self._effect(axis)[:, axis]) for axis in axes])

    def _effect(self, channel: int) -> Floats:
        """Return what it does to take one velocity or command to 0, at the kernel's first points.

        It is (1 + draws, velocities, points), in scales per second. Single weights would not do,
        since terms can stand in for one another.
        """
        model, axes = self.model, self.model.layout.n_velocities
        points = np.tile(model.points[:_PROBES], (2, 1))
        count = len(points) // 2
        # Far enough from 0 to ask something of a channel that has never been used.
        points[:count, channel] = np.copysign(
            np.maximum(abs(points[:count, channel]), 0.3), points[:count, channel]
        )
        points[count:, channel] = 0
        inputs = model.input_centre + model.input_scale * points[:, axes:]
        drive = model.drives(inputs.T[None], np.ones((model.layout.n_thrusters, 2 * count)), 1)[0]
        state = initial_state(
            points[:, :axes] * model.velocity_scale, np.tile(LEVEL, (2 * count, 1, 1)), np.zeros(2)
        )
        features = model.features(state.T, drive.T)
        change = (features[:count] - features[count:]).T
        return np.asarray(self.weights @ change / model.velocity_scale[:, None])

    @cached_property
    def weights(self) -> Floats:
        """The model's weights and then each draw's, in the user's units."""
        model = self.model
        offsets = self.draws[:, : model.weights.size].reshape(-1, *model.weights.shape)
        offsets = np.concatenate([np.zeros_like(offsets[:1]), offsets])
        return np.ascontiguousarray((model.weights + offsets) * model.velocity_scale[:, None])

    @cached_property
    def offsets(self) -> Floats:
        """Each draw's weights less the model's, (draws, velocities, features)."""
        return np.asarray(self.weights[1:] - self.weights[0])

    @cached_property
    def variants(self) -> list[VehicleModel]:
        """The model of each draw."""
        model, variants = self.model, []
        for draw in self.draws:
            weights, actuators = np.split(draw[:-2], [model.weights.size])
            actuators = model.actuators + actuators.reshape(model.actuators.shape)
            variants.append(
                replace(
                    model,
                    weights=model.weights + weights.reshape(model.weights.shape),
                    actuators=np.clip(actuators, ACTUATOR_PRIOR[:, 3:4], ACTUATOR_PRIOR[:, 4:5]),
                )
            )
        return variants


@dataclass(frozen=True)
class Forecaster:
    """A belief, in the present current and condition. It is never altered.

    Inputs are commands and then context. A `frame` is (n, 3, 3); `LEVEL` means still water.

    Attributes:
        belief: The healthy vehicle.
        current: (2,), in the world frame.
        condition: (thrusters + 2,); see `model.py`.
        acceleration_noise: (velocities,), the deviation of measured from predicted accelerations.
    """

    belief: Belief
    current: Floats
    condition: Floats
    acceleration_noise: Floats

    def held(self, inputs: Floats) -> Floats:
        """Return the (drives, n) of (n, inputs) that have long been held."""
        drives = self.belief.model.drives(inputs.T[None], self._each(len(inputs))[:DRAG], steps=1)
        return np.asarray(drives[0])

    def after(self, inputs: Floats, ticks: int = 1) -> Floats:
        """Return the mean (drives, 1) over the last `ticks` of (ticks, inputs)."""
        effectiveness = self.condition[:DRAG, None]
        drives = self.belief.model.drives(
            inputs[:, :, None], effectiveness, 1, ticks_per_step=ticks
        )
        return np.asarray(drives[0])

    def acceleration(
        self, velocity: Floats, drive: Floats, frame: Floats | None = None, std: bool = True
    ) -> tuple[Floats, Floats]:
        """Return the mean and the model's doubt, or zeros for it; each (n, velocities)."""
        state, hull = self._state(velocity, frame), self._each(len(velocity))[DRAG:]
        model = self.belief.model
        mean = accelerations(model.equations, state, drive, hull).T
        if not std:
            return mean, np.zeros_like(mean)
        offsets = self.belief.offsets @ model.features(state.T, drive.T).T
        variance = np.einsum("dan,dan->na", offsets, offsets) / len(offsets)
        return mean, np.sqrt(variance) * self.belief.widening[1]

    def slopes(self, velocity: Floats, inputs: Floats, frame: Floats | None = None) -> Floats:
        """Return (n, velocities, velocities + thrusters): the derivative under a held command."""
        model, rows = self.belief.model, np.hstack([velocity, inputs])
        axes, width = (
            model.layout.n_velocities,
            model.layout.n_velocities + model.layout.n_thrusters,
        )
        nudges = _NUDGE * np.append(model.velocity_scale, model.input_scale)
        offsets = np.diag(nudges)[:width]
        probes = (rows[:, None] + np.concatenate([offsets, -offsets])).reshape(-1, len(nudges))
        frame = None if frame is None else np.repeat(frame, 2 * width, axis=0)
        values = self.acceleration(probes[:, :axes], self.held(probes[:, axes:]), frame, std=False)[
            0
        ]
        above, below = values.reshape(len(rows), 2, width, axes).transpose(1, 0, 3, 2)
        return np.asarray((above - below) / (2 * nudges[:width]))

    def rollout(
        self,
        velocity: Floats,
        inputs: Floats,
        past: int,
        dt: float,
        frame: Floats | None,
        std: bool,
    ) -> tuple[Floats, Floats | None]:
        """Return the velocities, and their expected error, each (n, steps, velocities).

        `inputs` is (n, past + steps, inputs), `dt` seconds apart.
        """
        belief, state = self.belief, self._state(velocity, frame)
        mean = self._paths(belief.model, state, inputs, past, dt)
        if not std:
            return mean, None
        variance = np.zeros_like(mean)
        for variant, draw in zip(belief.variants[:_ROLLED_DRAWS], belief.draws, strict=False):
            start = self._state(velocity, frame, draw[-2:])
            variance += (self._paths(variant, start, inputs, past, dt) - mean) ** 2 / _ROLLED_DRAWS
        seconds, known = dt * np.arange(1, mean.shape[1] + 1), TICK * np.array(HORIZONS[1:])
        noise, widening = (
            np.array([np.interp(seconds, known, row) for row in table[1:].T]).T
            for table in (belief.noise, belief.widening)
        )
        # Past the longest horizon the error grows like a random walk, until it is the motion's.
        scale = belief.model.velocity_scale
        noise = np.maximum(
            noise, np.minimum(noise * np.sqrt(seconds / SECONDS)[:, None], scale / 2)
        )
        variance = widening**2 * (variance + noise**2)
        variance += (scale * self._strangeness(velocity, inputs[:, past:], mean, seconds)) ** 2
        return mean, np.maximum.accumulate(np.sqrt(variance), axis=1)

    def _strangeness(self, start: Floats, inputs: Floats, path: Floats, seconds: Floats) -> Floats:
        """Return how far each step has strayed from all that was learnt, (n, steps, 1) scales."""
        model = self.belief.model
        farthest = np.maximum(abs(path), abs(start[:, None])) / model.velocity_scale
        commands = abs(inputs - model.input_centre) / model.input_scale
        beyond = np.maximum(np.concatenate([farthest, commands], axis=2).max(axis=2) - _FAMILIAR, 0)
        return np.asarray(beyond * np.minimum(seconds / SECONDS, 1) / REACH)[:, :, None]

    def _paths(
        self, model: VehicleModel, state: Floats, inputs: Floats, past: int, dt: float
    ) -> Floats:
        substeps, ticks = subdivision(model, dt)
        count, steps, axes = len(inputs), inputs.shape[1] - past, model.layout.n_velocities
        paths = np.empty((count, steps, axes))
        together = min(max(_MOST_STEPS // max(steps * substeps, 1), 1), _LANES)
        for first in range(0, count, together):
            lanes = slice(first, first + together)
            start = np.ascontiguousarray(state[:, lanes])
            each = self._each(start.shape[1])
            drives = model.drives(
                inputs[lanes].transpose(1, 2, 0),
                each[:DRAG],
                steps * substeps,
                dt / (substeps * ticks),
                substeps * ticks,
                ticks,
            )
            path = integrate(model.equations, start, drives, each[DRAG:], dt / substeps, substeps)
            paths[lanes] = path[1:, :axes].transpose(2, 0, 1)
        return paths

    def _each(self, count: int) -> Floats:
        return np.repeat(self.condition[:, None], count, axis=1)

    def _state(self, velocity: Floats, frame: Floats | None, shift: Floats | float = 0.0) -> Floats:
        frame = np.broadcast_to(LEVEL if frame is None else frame, (len(velocity), 3, 3))
        return initial_state(velocity, frame, self.current + shift)


def _relative_doubt(effects: Floats) -> float:
    """Return the RMS distance of the draws from the model, which comes first, as a share of it."""
    doubt = np.mean((effects[1:] - effects[0]) ** 2) / max(np.mean(effects[0] ** 2), 1e-30)
    return min(math.sqrt(doubt), 1.0)


def subdivision(model: VehicleModel, dt: float) -> tuple[int, int]:
    """Return the integration steps in `dt` seconds, and the actuators' ticks in each of those."""
    substeps = max(math.ceil(dt / model.step - 1e-9), 1)
    return substeps, max(math.ceil(dt / substeps / TICK - 1e-9), 1)
