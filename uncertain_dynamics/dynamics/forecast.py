"""What the vehicle model says of the future: accelerations, their slopes, and rollouts."""

import math
from dataclasses import dataclass

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.fitting.buffer import HORIZONS, SECONDS
from uncertain_dynamics.dynamics.fitting.posterior import Posterior
from uncertain_dynamics.dynamics.interface import Observation, Plan, Prediction, Rollout
from uncertain_dynamics.dynamics.model.actuators import REACH, TICK
from uncertain_dynamics.dynamics.model.integrator import accelerations, integrate
from uncertain_dynamics.dynamics.model.vehicle import (
    VehicleModel,
    frames_or_level,
    initial_state,
)

LONGEST_ROLLOUT = 86_400.0  # s, since it is integrated in the model's own steps
_LANES = 256  # sequences integrated at once, to stay in the cache
_MOST_STEPS = 100_000  # of all those sequences together, to bound the memory
_SIDES = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])  # of the current; each costs a rollout
_SOON = HORIZONS.index(10)  # The horizon whose errors stand for an acceleration's.
_NUDGE = 1e-6  # scales, for a central difference
_FAMILIAR = 1.5  # scales; beyond this the terms themselves are in doubt, not only their weights


@dataclass(frozen=True)
class Forecaster:
    """A posterior in the present current and condition.

    Without an attitude, the vehicle is level in still water.

    Attributes:
        posterior: The healthy vehicle.
        current: (2,), in the world frame.
        current_variance: (2,).
        condition: (parts,); see `model/vehicle.py`.
        acceleration_noise: (velocities,), the deviation of measured from predicted accelerations.
    """

    posterior: Posterior
    current: Floats
    current_variance: Floats
    condition: Floats
    acceleration_noise: Floats

    def predict(self, rows: Observation, drive: Floats | None = None) -> Prediction:
        """Return the accelerations under inputs that have long been held, or under a `drive`."""
        state = self._state(rows.velocity, rows.attitude)
        drive = self._held(rows.inputs) if drive is None else drive
        std = self.posterior.acceleration_std(state.T, drive.T) * self.posterior.widening[_SOON]
        return Prediction(self._mean(state, drive), std, np.hypot(std, self.acceleration_noise))

    def mean(self, rows: Observation, drive: Floats | None = None) -> Floats:
        """Return `predict(rows, drive).mean`, which is quicker by itself."""
        drive = self._held(rows.inputs) if drive is None else drive
        return self._mean(self._state(rows.velocity, rows.attitude), drive)

    def drive_after(self, inputs: Floats, ticks: int) -> Floats:
        """Return the mean (drives, 1) over the last `ticks` of (n, inputs), a tick apart."""
        model = self.posterior.model
        return np.asarray(
            model.drives(inputs[:, :, None], self._each(1), 1, ticks_per_step=ticks)[0]
        )

    def jacobian(self, rows: Observation) -> Floats:
        """Return the mean's derivative under held inputs, by central differences."""
        model, (count, axes) = self.posterior.model, rows.velocity.shape
        nudges = _NUDGE * np.append(model.velocity_scale, model.input_scale)
        offsets = np.concatenate([np.diag(nudges), -np.diag(nudges)])
        probes = (np.hstack([rows.velocity, rows.inputs])[:, None] + offsets).reshape(
            -1, len(nudges)
        )
        attitude = None if rows.attitude is None else np.repeat(rows.attitude, len(offsets), axis=0)
        values = self.mean(Observation(probes[:, :axes], probes[:, axes:], attitude=attitude))
        above, below = values.reshape(count, 2, len(nudges), axes).transpose(1, 0, 3, 2)
        return np.asarray((above - below) / (2 * nudges))

    def rollout(self, plan: Plan, std: bool) -> Rollout:
        """Return the velocities and their expected error, each (n, steps, velocities)."""
        posterior, past, dt = self.posterior, plan.before.shape[1], plan.dt
        inputs = np.concatenate([plan.before, plan.inputs], axis=1) if past else plan.inputs
        if inputs.shape[1] * dt > LONGEST_ROLLOUT:
            raise InputError(f"the rollout is longer than the limit of {LONGEST_ROLLOUT:g} s")
        mean = self._paths(posterior.model, self._state(plan.start, plan.attitude), inputs, plan)
        if not std:
            return Rollout(mean, None)
        variance, drawn = np.zeros_like(mean), posterior.fit.draws[:, -2:]
        # A new dive's current is less well known than the one that went with the model's draws.
        beyond = np.maximum(self.current_variance - np.mean(drawn**2, axis=0), 0)
        shifts = drawn[: len(_SIDES)] + _SIDES * np.sqrt(beyond) * posterior.has_turned
        for variant, shift in zip(posterior.variants, shifts, strict=False):
            start = self._state(plan.start, plan.attitude, shift)
            variance += (self._paths(variant, start, inputs, plan) - mean) ** 2 / len(_SIDES)
        seconds, known = dt * np.arange(1, mean.shape[1] + 1), TICK * np.array(HORIZONS)
        noise, widening = (
            np.array([np.interp(seconds, known, row) for row in table.T]).T
            for table in (posterior.fit.noise, posterior.widening)
        )
        # Past the longest horizon the error grows like a random walk, until it is the motion's.
        scale = posterior.model.velocity_scale
        noise = np.maximum(
            noise, np.minimum(noise * np.sqrt(seconds / SECONDS)[:, None], scale / 2)
        )
        variance = widening**2 * (variance + noise**2)
        variance += (scale * self._extrapolation(plan.start, plan.inputs, mean, seconds)) ** 2
        return Rollout(mean, np.maximum.accumulate(np.sqrt(variance), axis=1))

    def _held(self, inputs: Floats) -> Floats:
        return self.posterior.model.held(inputs, self._each(len(inputs)).T).T

    def _mean(self, state: Floats, drive: Floats) -> Floats:
        condition = self._each(state.shape[1])
        return accelerations(self.posterior.model.equations, state, drive, condition).T

    def _extrapolation(
        self, start: Floats, inputs: Floats, path: Floats, seconds: Floats
    ) -> Floats:
        """Return how far each step has strayed from all that was learnt, (n, steps, 1) scales."""
        model = self.posterior.model
        farthest = np.maximum(abs(path), abs(start[:, None])) / model.velocity_scale
        commands = abs(inputs - model.input_centre) / model.input_scale
        beyond = np.maximum(np.concatenate([farthest, commands], axis=2).max(axis=2) - _FAMILIAR, 0)
        return np.asarray(beyond * np.minimum(seconds / SECONDS, 1) / REACH)[:, :, None]

    def _paths(self, model: VehicleModel, state: Floats, inputs: Floats, plan: Plan) -> Floats:
        dt, (count, steps, _), axes = plan.dt, plan.inputs.shape, model.layout.n_velocities
        substeps, ticks = subdivision(model, dt)
        paths = np.empty((count, steps, axes))
        together = min(max(_MOST_STEPS // max(steps * substeps, 1), 1), _LANES)
        for first in range(0, count, together):
            lanes = slice(first, first + together)
            start = np.ascontiguousarray(state[:, lanes])
            each = self._each(start.shape[1])
            drives = model.drives(
                inputs[lanes].transpose(1, 2, 0),
                each,
                steps * substeps,
                dt / (substeps * ticks),
                substeps * ticks,
                ticks,
            )
            pushed = 0.0 if plan.disturbance is None else plan.disturbance[lanes].T
            path = integrate(model.equations, start, drives, each, dt / substeps, substeps, pushed)
            paths[lanes] = path[1:, :axes].transpose(2, 0, 1)
        return paths

    def _each(self, count: int) -> Floats:
        return np.repeat(self.condition[:, None], count, axis=1)

    def _state(
        self, velocity: Floats, attitude: Floats | None, shift: Floats | float = 0.0
    ) -> Floats:
        return initial_state(
            velocity, frames_or_level(attitude, len(velocity)), self.current + shift
        )


class Response:
    """The accelerations under many held commands, at one row's velocity, context and attitude."""

    def __init__(self, forecaster: Forecaster, row: Observation) -> None:
        self._posterior, self._inputs = forecaster.posterior, row.inputs[:, None]
        frame = frames_or_level(row.attitude, 1)
        self._state = initial_state(row.velocity[None], frame, forecaster.current)
        self._condition = forecaster.condition[:, None]

    def mean(self, commands: Floats) -> Floats:
        """Return (n, velocities) for (n, thrusters)."""
        return accelerations(self._posterior.model.equations, *self._under(commands)).T

    def errors(self, commands: Floats) -> Floats:
        """Return draws of the error of `mean`, (draws, n, velocities)."""
        posterior, (state, drive, _) = self._posterior, self._under(commands)
        drawn = posterior.acceleration_errors(state.T, drive.T).transpose(0, 2, 1)
        return np.asarray(drawn * posterior.widening[_SOON])

    def _under(self, commands: Floats) -> tuple[Floats, Floats, Floats]:
        state, inputs, condition = (
            each.repeat(len(commands), axis=1)
            for each in (self._state, self._inputs, self._condition)
        )
        inputs[: commands.shape[1]] = commands.T
        return state, self._posterior.model.drives(inputs[None], condition, steps=1)[0], condition


def subdivision(model: VehicleModel, dt: float) -> tuple[int, int]:
    """Return the integration steps in `dt` seconds, and the actuators' ticks in each of those."""
    substeps = max(math.ceil(dt / model.step - 1e-9), 1)
    return substeps, max(math.ceil(dt / substeps / TICK - 1e-9), 1)
