"""Rolls a model out over stretches, and finds how the result depends on each parameter."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.buffer import HORIZONS, Stretches
from uncertain_dynamics.dynamics.model.actuators import N_PARAMETERS
from uncertain_dynamics.dynamics.model.adjoint import fill_forcing, responses
from uncertain_dynamics.dynamics.model.integrator import integrate
from uncertain_dynamics.dynamics.model.vehicle import VehicleModel

NUDGE = 1e-5  # of an actuator's parameter, for a forward difference


class Sensitivity(NamedTuple):
    """Rollouts of n stretches. Each derivative is (n, horizons · velocities, parameters).

    Attributes:
        predicted: (n, horizons, velocities).
        by_model: By the weights, then by the actuators' parameters, both flattened.
        by_current: By the two components of the current.
        by_condition: By each part of the condition.
        by_force: By a steady acceleration on each axis.
        by_start: By the velocity at the start.
    """

    predicted: Floats
    by_model: NDArray[np.float32]
    by_current: Floats
    by_condition: Floats
    by_force: Floats
    by_start: Floats


def predicted(
    model: VehicleModel, stretches: Stretches, horizons: tuple[int, ...] = HORIZONS
) -> Floats:
    """Return the velocity at each horizon, (n, horizons, velocities)."""
    path = _path(model, stretches, _drives(model, _lanes(stretches), stretches.condition, horizons))
    return _at_horizons(model, path, horizons)


def sensitivity(
    model: VehicleModel,
    stretches: Stretches,
    horizons: tuple[int, ...] = HORIZONS,
    mixing: Floats | None = None,
) -> Sensitivity:
    """Differentiate by the adjoint method: d ν(h) = Σ_t Φ(h, t) · d ν'(t) · step.

    With a lower triangular `mixing`, (n, velocities, horizons, horizons), the derivatives are those
    of each axis's velocities times it.
    """
    layout, count = model.layout, len(stretches)
    axes, thrusters = layout.n_velocities, layout.n_thrusters
    inputs, condition = _lanes(stretches), stretches.condition
    drives = _drives(model, inputs, condition, horizons)
    path, steps = _path(model, stretches, drives), len(drives)
    middle = np.ascontiguousarray((path[1:] + path[:-1]).transpose(2, 0, 1) / 2)
    local = model.linearised(
        middle.reshape(count * steps, -1),
        drives.transpose(2, 0, 1).reshape(count * steps, -1),
        np.repeat(condition, steps, axis=0),
    )
    response, at_start = responses(
        layout.slots,
        middle,
        local.by_velocity.reshape(count, steps, axes, axes),
        np.ascontiguousarray(local.by_vertical).reshape(count, steps, axes, 3),
        _picks(horizons, model.stride),
        np.tile(np.eye(len(horizons)), (count, axes, 1, 1)) if mixing is None else mixing,
        model.step,
    )
    rows, width = len(horizons) * axes, model.weights.shape[1]

    # Each weight adds its feature to one axis's acceleration. Single precision is twice as quick,
    # and the step that these slopes give is checked against the loss.
    by_model = np.empty((count, rows, model.weights.size + model.actuators.size), np.float32)
    features = local.features.reshape(count, steps, width).astype(np.float32)
    gains = (condition[:, layout.mobility] * model.velocity_scale).astype(np.float32)
    for axis in range(axes):
        pushed = (gains[:, axis, None, None] * response[:, axis]).transpose(0, 2, 1)
        np.matmul(pushed, features, out=by_model[:, :, axis * width : (axis + 1) * width])
    by_model[:, :, layout.drag_weights(width)] *= condition[:, None, None, layout.drag]

    nudged = [_drives(each, inputs, condition, horizons) for each in nudged_actuators(model)]
    nudged.append(_drives(model, inputs, condition + NUDGE, horizons))
    by_hull = local.by_hull.reshape(count, steps, axes, 3).transpose(0, 2, 1, 3)
    driven = len(nudged) * thrusters
    forcing = np.zeros((count, axes, steps, driven + 3 * axes + 1), np.float32)
    by_drive = np.ascontiguousarray(local.by_drive).reshape(count, steps, axes, -1)
    fill_forcing(by_drive, drives, np.array(nudged), NUDGE, thrusters, forcing)
    forcing[..., -axes - 1] = by_hull[..., 2]
    for axis in range(axes):
        forcing[:, axis, :, driven + axis : -axes - 1 : axes] = by_hull[:, axis, :, :2]
        forcing[:, axis, :, axis - axes] = 1
    by_rest = response.reshape(count, -1, rows).transpose(0, 2, 1) @ forcing.reshape(
        count, axes * steps, -1
    )

    by_model[:, :, model.weights.size :] = by_rest[:, :, : model.actuators.size]
    return Sensitivity(
        _at_horizons(model, path, horizons),
        by_model,
        at_start[:, -3:].transpose(0, 2, 1) @ stretches.frame[:, :, :2],
        by_rest[:, :, model.actuators.size : -axes].astype(float),
        by_rest[:, :, -axes:].astype(float),
        at_start[:, :axes].transpose(0, 2, 1),
    )


def nudged_actuators(model: VehicleModel) -> list[VehicleModel]:
    """Return the model with each kind of actuator parameter raised by NUDGE in turn.

    Actuators do not affect one another, so one nudge serves all of them.
    """
    kinds = np.eye(N_PARAMETERS)[:, :, None]
    return [replace(model, actuators=model.actuators + NUDGE * kind) for kind in kinds]


@cache
def _picks(horizons: tuple[int, ...], stride: int) -> Floats:
    """Return the weights that interpolate a path at each horizon, (horizons, steps + 1)."""
    places = np.array(horizons)[:, None] / stride
    return np.asarray(np.maximum(1 - abs(places - np.arange(horizons[-1] // stride + 1)), 0))


def _lanes(stretches: Stretches) -> Floats:
    """Return the inputs as the actuators read them, (ticks, inputs, n)."""
    return np.ascontiguousarray(stretches.inputs.transpose(1, 2, 0))


def _drives(
    model: VehicleModel, inputs: Floats, condition: Floats, horizons: tuple[int, ...]
) -> Floats:
    steps = horizons[-1] // model.stride
    return model.drives(inputs, condition.T, steps, ticks_per_step=model.stride)


def _path(model: VehicleModel, stretches: Stretches, drives: Floats) -> Floats:
    state, condition = stretches.state.T, stretches.condition.T
    return integrate(model.equations, state, drives, condition, model.step, 1)


def _at_horizons(model: VehicleModel, path: Floats, horizons: tuple[int, ...]) -> Floats:
    ends = np.tensordot(_picks(horizons, model.stride), path[:, : model.layout.n_velocities], 1)
    return np.ascontiguousarray(ends.transpose(2, 0, 1))
