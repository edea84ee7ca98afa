"""Carries gradients backwards through a rollout."""

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point

_LARGEST = 1e12  # An unstable model's response would otherwise overflow single precision.


@entry_point
def responses(
    slots: NDArray[np.int64],
    states: Floats,
    by_velocity: Floats,
    by_vertical: Floats,
    picks: Floats,
    mixing: Floats,
    step: float,
) -> tuple[NDArray[np.float32], Floats]:
    """Carry each target's gradient back through (n, steps, velocities + 6) midpoint `states`.

    `picks`, (horizons, steps + 1), interpolates the path at the horizons. The targets are those
    velocities times the lower triangular `mixing`, (n, velocities, horizons, horizons). Return
    their response to an acceleration, (n, velocities, steps, targets), and to the state at the
    start, (n, velocities + 6, targets).
    """
    (count, steps, size), axes, horizons = states.shape, by_velocity.shape[2], len(picks)
    rows = horizons * axes
    response = np.zeros((count, axes, steps, rows), np.float32)
    at_start, jacobian = np.empty((count, size, rows)), np.empty((size, size))
    for stretch in range(count):
        adjoint, half = np.zeros((size, rows)), np.zeros((size, rows))
        first = np.uint64(rows)  # The targets before it lie in the past. Unsigned, for speed.
        for now in range(steps - 1, -1, -1):
            for horizon in range(horizons):
                share = picks[horizon, now + 1]
                if share != 0:
                    first = min(first, np.uint64(horizon * axes))
                    for axis in range(axes):
                        for later in range(horizon, horizons):
                            gain = share * mixing[stretch, axis, later, horizon]
                            adjoint[axis, later * axes + axis] += gain
            _fill_jacobian(
                slots,
                states[stretch, now],
                by_velocity[stretch, now],
                by_vertical[stretch, now],
                jacobian,
            )
            last = np.uint64(rows)
            for i in range(size):
                for row in range(first, last):
                    half[i, row] = adjoint[i, row]
            for i in range(size):
                for j in range(size):
                    gain = step / 2 * jacobian[i, j]
                    if gain != 0:
                        for row in range(first, last):
                            half[j, row] += gain * adjoint[i, row]
            for i in range(size):
                for j in range(size):
                    gain = step * jacobian[i, j]
                    if gain != 0:
                        for row in range(first, last):
                            adjoint[j, row] += gain * half[i, row]
            for axis in range(axes):
                for row in range(first, last):
                    value = step * half[axis, row]
                    response[stretch, axis, now, row] = min(max(value, -_LARGEST), _LARGEST)
        for i in range(size):
            for row in range(rows):
                at_start[stretch, i, row] = adjoint[i, row]
    return response, at_start


@entry_point
def fill_forcing(
    by_drive: Floats,
    drives: Floats,
    nudged: Floats,
    nudge: float,
    thrusters: int,
    forcing: NDArray[np.float32],
) -> None:
    """Write the accelerations' slopes by each kind of nudge to each thruster, by the chain rule.

    `by_drive` is (n, steps, velocities, drives), `drives` (steps, drives, n), and `nudged` the same
    for each kind. They fill the first columns of `forcing`, (n, velocities, steps, columns).
    """
    (count, steps, axes, n_drives), kinds = by_drive.shape, len(nudged)
    first_thrust, change = n_drives - thrusters, np.empty((kinds, n_drives))
    for now in range(steps):
        for stretch in range(count):
            for kind in range(kinds):
                for drive in range(n_drives):
                    moved = nudged[kind, now, drive, stretch] - drives[now, drive, stretch]
                    change[kind, drive] = moved * (1 / nudge)
            for axis in range(axes):
                for thruster in range(thrusters):
                    by_position = by_drive[stretch, now, axis, thruster]
                    by_thrust = by_drive[stretch, now, axis, first_thrust + thruster]
                    for kind in range(kinds):
                        forcing[stretch, axis, now, kind * thrusters + thruster] = (
                            by_position * change[kind, thruster]
                            + by_thrust * change[kind, first_thrust + thruster]
                        )


@entry_point
def _fill_jacobian(
    slots: NDArray[np.int64], state: Floats, by_velocity: Floats, by_vertical: Floats, out: Floats
) -> None:
    """Write the derivative of `rates_of_change` by the state. Buoyancy's share is left out."""
    axes = len(by_velocity)
    for i in range(axes + 6):
        for j in range(axes + 6):
            out[i, j] = by_velocity[i, j] if i < axes and j < axes else 0.0
    for component in range(3):
        j, k = (component + 1) % 3, (component + 2) % 3
        for axis in range(axes):
            out[axis, axes + component] = by_vertical[axis, component]
            if slots[component] >= 0:
                out[axis, axes + 3 + component] = -by_velocity[axis, slots[component]]
        for base in (axes, axes + 3):
            if base > axes or component == 2 or slots[4 - component] >= 0:
                for along, about, sign in ((j, slots[3 + k], 1.0), (k, slots[3 + j], -1.0)):
                    if about >= 0:
                        out[base + component, base + along] = sign * state[about]
                        out[base + component, about] = sign * state[base + along]
    for component in range(3):
        if slots[component] >= 0:
            for j in range(axes + 6):
                out[slots[component], j] += out[axes + 3 + component, j]
