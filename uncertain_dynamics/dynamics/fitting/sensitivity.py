"""Rolls a model out over stretches, and finds how the result depends on each parameter."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.buffer import HORIZONS, Stretches
from uncertain_dynamics.dynamics.model.actuators import N_PARAMETERS
from uncertain_dynamics.dynamics.model.adjoint import responses
from uncertain_dynamics.dynamics.model.integrator import integrate
from uncertain_dynamics.dynamics.model.vehicle import DRAG, VehicleModel

NUDGE = 1e-5  # of an actuator's parameter, for a forward difference


class Sensitivity(NamedTuple):
    """Rollouts of n stretches. Each derivative is (n, horizons · velocities, parameters).

    Attributes:
        predicted: (n, horizons, velocities).
        by_model: By the weights, then by the actuators' parameters, both flattened.
        by_current: By the two components of the current.
        by_condition: By each thruster's effectiveness, the drag and the buoyancy.
    """

    predicted: Floats
    by_model: NDArray[np.float32]
    by_current: Floats
    by_condition: Floats


def predicted(
    model: VehicleModel, stretches: Stretches, horizons: tuple[int, ...] = HORIZONS
) -> Floats:
    """Return the velocity at each horizon, (n, horizons, velocities)."""
    path = _path(model, stretches, _drives(model, stretches, horizons))
    return _at_horizons(model, path, horizons)


def sensitivity(
    model: VehicleModel, stretches: Stretches, horizons: tuple[int, ...] = HORIZONS
) -> Sensitivity:
    """Differentiate by the adjoint method: d ν(h) = Σ_t Φ(h, t) · d ν'(t) · step."""
    layout, count = model.layout, len(stretches)
    axes, thrusters = layout.n_velocities, layout.n_thrusters
    drives = _drives(model, stretches, horizons)
    path, steps = _path(model, stretches, drives), len(drives)
    middle = np.ascontiguousarray((path[1:] + path[:-1]).transpose(2, 0, 1) / 2)
    drag = stretches.condition[:, DRAG]
    local = model.linearised(
        middle.reshape(count * steps, -1),
        drives.transpose(2, 0, 1).reshape(count * steps, -1),
        np.repeat(drag, steps),
    )
    response, at_start = responses(
        layout.slots,
        middle,
        local.by_velocity.reshape(count, steps, axes, axes),
        np.ascontiguousarray(local.by_vertical).reshape(count, steps, axes, 3),
        np.array(horizons) // model.stride,
        model.step,
    )
    rows = len(horizons) * axes

    # Each weight adds its feature to one axis's acceleration. Single precision is twice as quick,
    # and the step that these slopes give is checked against the loss.
    width = model.weights.shape[1]
    by_model = np.empty((count, rows, model.weights.size + model.actuators.size), np.float32)
    features = local.features.reshape(count, steps, width).astype(np.float32)
    for axis, scale in enumerate(model.velocity_scale):
        pushed = (scale * response[:, :, axis]).astype(np.float32).transpose(0, 2, 1)
        np.matmul(pushed, features, out=by_model[:, :, axis * width : (axis + 1) * width])
    by_model[:, :, layout.drag_weights(width)] *= drag[:, None, None]

    nudged = [_drives(each, stretches, horizons) for each in nudged_actuators(model)]
    nudged.append(
        _drives(model, replace(stretches, condition=stretches.condition + NUDGE), horizons)
    )
    change = (np.array(nudged) - drives).transpose(3, 1, 0, 2)[:, :, None] / NUDGE
    by_drive = local.by_drive.reshape(count, steps, axes, 1, -1)
    last = layout.n_drives - thrusters
    forcing = np.zeros((count, steps, axes, (N_PARAMETERS + 1) * thrusters + 2))
    forcing[..., :-2] = (
        by_drive[..., :thrusters] * change[..., :thrusters]
        + by_drive[..., last:] * change[..., last:]
    ).reshape(count, steps, axes, -1)
    forcing[..., -2] = local.drag.reshape(count, steps, axes)
    for component, slot in enumerate(layout.slots[:3]):
        if slot >= 0:
            forcing[:, :, slot, -1] = middle[:, :, axes + component]
    by_rest = response.reshape(count, steps * axes, rows).transpose(0, 2, 1) @ forcing.reshape(
        count, steps * axes, -1
    )

    by_model[:, :, model.weights.size :] = by_rest[:, :, : model.actuators.size]
    return Sensitivity(
        _at_horizons(model, path, horizons),
        by_model,
        at_start.transpose(0, 2, 1) @ stretches.frame[:, :, :2],
        by_rest[:, :, model.actuators.size :],
    )


def nudged_actuators(model: VehicleModel) -> list[VehicleModel]:
    """Return the model with each kind of actuator parameter raised by NUDGE in turn.

    Actuators do not affect one another, so one nudge serves all of them.
    """
    kinds = np.eye(N_PARAMETERS)[:, :, None]
    return [replace(model, actuators=model.actuators + NUDGE * kind) for kind in kinds]


def _drives(model: VehicleModel, stretches: Stretches, horizons: tuple[int, ...]) -> Floats:
    return model.drives(
        stretches.inputs.transpose(1, 2, 0),
        stretches.condition[:, :DRAG].T,
        steps=horizons[-1] // model.stride,
        ticks_per_step=model.stride,
    )


def _path(model: VehicleModel, stretches: Stretches, drives: Floats) -> Floats:
    state = stretches.state.T
    hull = np.array(stretches.condition[:, DRAG:].T, order="C")
    return integrate(model.equations, state, drives, hull, model.step, 1)


def _at_horizons(model: VehicleModel, path: Floats, horizons: tuple[int, ...]) -> Floats:
    ends = path[np.array(horizons) // model.stride, : model.layout.n_velocities]
    return np.ascontiguousarray(ends.transpose(2, 0, 1))
