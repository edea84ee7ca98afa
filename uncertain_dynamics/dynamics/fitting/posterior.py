"""A fitted model with its error bars."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting import prior, sea
from uncertain_dynamics.dynamics.fitting.buffer import HORIZONS
from uncertain_dynamics.dynamics.fitting.fit import Fit
from uncertain_dynamics.dynamics.fitting.jackknife import lasting_errors
from uncertain_dynamics.dynamics.model.actuators import TICK
from uncertain_dynamics.dynamics.model.vehicle import LEVEL, VehicleModel, healthy, initial_state

_PROBES = 12
_IDLE = 0.05  # scales


@dataclass(frozen=True)
class Posterior:
    """The healthy vehicle, as draws from Laplace's approximation.

    `widening` makes the bands fit the errors on unseen stretches.
    """

    fit: Fit
    widening: Annotated[Floats, shaped(len(HORIZONS), "velocities")]

    @property
    def model(self) -> VehicleModel:
        """The likeliest model."""
        return self.fit.model

    @cached_property
    def has_turned(self) -> bool:
        """Whether the data could tell a current from the vehicle's own drift."""
        return self.model.layout.feels_current and sea.has_turned(self.fit.stretches)

    def is_idle(self, inputs: Floats) -> bool:
        """Whether the commands among (..., inputs) are all near neutral."""
        model, count = self.model, self.model.layout.n_thrusters
        away = abs(inputs[..., :count] - model.neutral)
        return bool(np.all(away < _IDLE * model.input_scale[:count]))

    def noise_at(self, seconds: float) -> Floats:
        """Return the scale of the rollouts' errors at one of the horizons, (velocities,)."""
        return np.asarray(self.fit.noise[HORIZONS.index(round(seconds / TICK))])

    def acceleration_errors(self, state: Floats, drive: Floats) -> Floats:
        """Return (draws, velocities, n) at (n, velocities + 6) states and (n, drives)."""
        return np.asarray(self._offsets @ self.model.features(state, drive).T)

    def acceleration_std(self, state: Floats, drive: Floats) -> Floats:
        """Return the spread of `acceleration_errors`, (n, velocities)."""
        offsets = self.acceleration_errors(state, drive)
        return np.asarray(np.sqrt(np.einsum("dan,dan->na", offsets, offsets) / len(offsets)))

    @cached_property
    def relative_error(self) -> Floats:
        """The relative error of each thruster's effect and of each axis's own drag, (parts,).

        It is at most 1, and 0 for the mobilities and the buoyancy.
        """
        axes, thrusters = self.model.layout.n_velocities, self.model.layout.n_thrusters
        effects = [self._effect(axes + thruster) for thruster in range(thrusters)]
        drags = [_relative_std(self._effect(axis)[:, axis]) for axis in range(axes)]
        return np.array([*map(_relative_std, effects), *np.zeros(axes), *drags, 0.0])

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
        drive = model.held(inputs, np.tile(healthy(model.layout), (2 * count, 1)))
        state = initial_state(
            points[:, :axes] * model.velocity_scale, np.tile(LEVEL, (2 * count, 1, 1)), np.zeros(2)
        )
        features = model.features(state.T, drive)
        change = (features[:count] - features[count:]).T
        return np.asarray(self.weights @ change / model.velocity_scale[:, None])

    @cached_property
    def weights(self) -> Floats:
        """The model's weights and then each draw's, in the user's units."""
        model = self.model
        offsets = self.fit.draws[:, : model.weights.size].reshape(-1, *model.weights.shape)
        offsets = np.concatenate([np.zeros_like(offsets[:1]), offsets])
        return np.ascontiguousarray((model.weights + offsets) * model.velocity_scale[:, None])

    @cached_property
    def _offsets(self) -> Floats:
        """The `weight_draws` in the user's units, (draws, velocities, features)."""
        offsets = self.fit.weight_draws.reshape(-1, *self.model.weights.shape)
        return np.asarray(offsets * self.model.velocity_scale[:, None])

    @cached_property
    def variants(self) -> list[VehicleModel]:
        """The model of each draw."""
        return self._moved(self.fit.draws[:, :-2])

    @cached_property
    def plausible(self) -> list[VehicleModel]:
        """The same with the fit's lasting errors, for error bars. It takes a second to find."""
        return self._moved(self.fit.draws[:, :-2] + lasting_errors(self.fit))

    def _moved(self, offsets: Floats) -> list[VehicleModel]:
        model, (low, high) = self.model, prior.bounds(self.model)
        high[: model.weights.size] = np.inf  # Clipping the drag would narrow the bands.
        low = np.minimum(low, model.parameters)  # A stored model may have a lead.
        return [
            model.with_parameters(np.clip(model.parameters + each, low, high)) for each in offsets
        ]


def _relative_std(effects: Floats) -> float:
    """Return the RMS distance of the draws from the model, which comes first, as a share of it."""
    variance = np.mean((effects[1:] - effects[0]) ** 2) / max(np.mean(effects[0] ** 2), 1e-30)
    return min(math.sqrt(variance), 1.0)
