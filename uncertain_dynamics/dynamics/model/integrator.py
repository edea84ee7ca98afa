"""The model's equations of motion, compiled. The last index of each array counts sequences.

The state is the velocity over ground, then the world's z axis and the current, both in the body
frame. Those two turn with the body, y' = y × ω, so the attitude needs no angles.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point, inlined
from uncertain_dynamics.dynamics.model.actuators import REACH
from uncertain_dynamics.dynamics.model.lanes import (
    WIDTH,
    Rows,
    load,
    numbers_of,
    rows_of,
    store,
    workspace,
)
from uncertain_dynamics.dynamics.model.sums import (
    GROUP,
    Group,
    add_group,
    kernel_group,
    kernel_table,
    padded,
    sum_of_squares,
)

FADING = 8.0  # s in which a disturbance falls to 1 / e


class _Tables(NamedTuple):
    slots: NDArray[np.int64]
    terms: NDArray[np.int64]
    kernel_factors: NDArray[np.int64]
    scale: Floats
    kernel: Floats
    inverse_lengthscales: Floats
    weights: Floats


@dataclass(frozen=True)
class Equations:
    """A model as the compiled code reads it. See `VehicleModel`.

    Attributes:
        slots: (6,) where u, v, w, p, q and r are among the velocities, or -1.
        terms: (terms, 2) factors.
        kernel_factors: (kernel inputs,).
        scale: (velocities,).
        weights: (velocities, terms + points), giving accelerations in the user's units.
        points: (points, kernel inputs), in lengthscales.
        inverse_lengthscales: (kernel inputs,).
    """

    slots: NDArray[np.int64]
    terms: NDArray[np.int64]
    kernel_factors: NDArray[np.int64]
    scale: Floats
    weights: Floats
    points: Floats
    inverse_lengthscales: Floats

    @cached_property
    def tables(self) -> _Tables:
        """The same, padded for the compiled loops."""
        return _Tables(
            self.slots,
            padded(self.terms.T).T.copy(),
            self.kernel_factors,
            self.scale,
            kernel_table(self.points),
            self.inverse_lengthscales,
            padded(*np.hsplit(self.weights, [len(self.terms)])),
        )


def integrate(
    model: Equations,
    state: Floats,
    drives: Floats,
    condition: Floats,
    step: float,
    every: int,
    disturbance: Floats | float = 0.0,
) -> Floats:
    """Take a midpoint step of `step` seconds for each of (steps, drives, sequences) `drives`.

    `state` is (velocities + 6, sequences), `condition` (parts, sequences) and `disturbance`
    (velocities, sequences). Return the state at the start and after each `every` steps. No speed
    grows past the reach of the model, so that a rollout stays finite whatever it is given.
    """
    path = np.empty((len(drives) // every + 1, *state.shape))
    path[0] = state
    drives, hull = np.ascontiguousarray(drives), _hull(model, condition, disturbance)
    _integrate(model.tables, path, drives, hull, step, every, _room(model, drives.shape[1]))
    return path


def accelerations(model: Equations, state: Floats, drive: Floats, condition: Floats) -> Floats:
    """Return (velocities, sequences) for one instant of what `integrate` takes."""
    result, hull = np.empty((len(model.scale), state.shape[1])), _hull(model, condition, 0.0)
    state, drive = np.ascontiguousarray(state), np.ascontiguousarray(drive)
    _accelerations(model.tables, state, drive, hull, result, _room(model, len(drive)))
    return result


def _hull(model: Equations, condition: Floats, disturbance: Floats | float) -> Floats:
    """Return the mobilities, the drags, the buoyancy and the disturbance, as rows."""
    size = 2 * len(model.scale) + 1
    hull = np.empty((size + len(model.scale), condition.shape[1]))
    hull[:size], hull[size:] = condition[-size:], disturbance
    return hull


def _room(model: Equations, drives: int) -> Floats:
    """For four states, the hull, the factors, and the kernel's inputs."""
    axes = len(model.scale)
    return workspace(4 * (axes + 6) + 5 * axes + 6 + drives + len(model.kernel_factors))


@entry_point
def _integrate(
    model: _Tables,
    path: Floats,
    drives: Floats,
    hulls: Floats,
    step: float,
    every: int,
    room: Floats,
) -> None:
    (steps, n_drives, sequences), axes, size = drives.shape, len(model.scale), path.shape[1]
    now = rows_of(room)
    middle, rates, limits, hull = now + size, now + 2 * size, now + 3 * size, now + 4 * size
    factors, fade = hull + len(hulls), math.exp(-step / 2 / FADING)
    for first in range(0, sequences, WIDTH):
        load(path, 0, size, first, now)
        load(hulls, 0, len(hulls), first, hull)
        flow = abs(now[axes + 3]) + abs(now[axes + 4]) + abs(now[axes + 5])
        for row in range(size):
            reach = REACH * model.scale[row] if row < axes else 1.0 * (row < axes + 3)
            limits[row] = max(reach + flow * (row < axes or row >= axes + 3), abs(now[row]))
        for index in range(steps):
            load(drives, index * n_drives, n_drives, first, factors + (2 * axes + 5))
            _rates_of_change(model, now, hull, factors, n_drives, rates)
            for row in range(size):
                middle[row] = now[row] + step / 2 * rates[row]
            for row in range(2 * axes + 1, len(hulls)):
                hull[row] *= fade
            _rates_of_change(model, middle, hull, factors, n_drives, rates)
            for row in range(2 * axes + 1, len(hulls)):
                hull[row] *= fade
            for row in range(size):
                now[row] = min(max(now[row] + step * rates[row], -1.0 * limits[row]), limits[row])
            if (index + 1) % every == 0:
                store(now, path, (index + 1) // every * size, size, first)


@entry_point
def _accelerations(
    model: _Tables,
    states: Floats,
    drives: Floats,
    hulls: Floats,
    result: Floats,
    room: Floats,
) -> None:
    size, axes = len(states), len(model.scale)
    state = rows_of(room)
    rates, hull, factors = state + size, state + 2 * size, state + (2 * size + len(hulls))
    for first in range(0, states.shape[1], WIDTH):
        load(states, 0, size, first, state)
        load(hulls, 0, len(hulls), first, hull)
        load(drives, 0, len(drives), first, factors + (2 * axes + 5))
        _rates_of_change(model, state, hull, factors, len(drives), rates)
        store(rates, result, 0, axes, first)


@entry_point
def _rates_of_change(
    model: _Tables,
    state: Rows,
    hull: Rows,
    factors: Rows,
    n_drives: int,
    rates: Rows,
) -> None:
    """Write the derivative of `state`. The drives are already among the `factors` of terms.py."""
    axes, slots, weights = len(model.scale), numbers_of(model.slots), model.weights
    for axis in range(axes):
        factors[1 + axis] = state[axis]
    for component in range(3):
        factors[2 * axes + 2 + component] = state[axes + component]
        if slots[component] >= 0:
            factors[1 + slots[component]] -= state[axes + 3 + component]
    for axis in range(axes):
        z = min(max(factors[1 + axis] * (1 / model.scale[axis]), -REACH), REACH)
        factors[1 + axis], factors[1 + axes + axis] = z, abs(z)
        linear, quadratic = weights[axis, axis], weights[axis, axes + axis]
        rates[axis] = (hull[axes + axis] - 1.0) * z * (linear + quadratic * abs(z))
    surge = max(slots[0], 0)
    factors[0], factors[2 * axes + 1] = 1.0, factors[1 + surge] * factors[1 + axes + surge]

    for first in range(0, len(model.terms), GROUP):
        group = _term_group(model.terms, first, factors)
        add_group(weights, axes, first, group, rates)
    inputs = factors + (2 * axes + 5 + n_drives)
    for index in range(len(model.kernel_factors)):
        inputs[index] = factors[model.kernel_factors[index]] * model.inverse_lengthscales[index]
    square = sum_of_squares(inputs, len(model.kernel_factors))
    for first in range(0, model.kernel.shape[1], GROUP):
        group = kernel_group(model.kernel, first, inputs, square)
        add_group(weights, axes, len(model.terms) + first, group, rates)

    for axis in range(axes):
        rates[axis] = hull[axis] * rates[axis] + hull[2 * axes + 1 + axis]
    for component in range(3):
        # y'[i] = y[j] ω[k] - y[k] ω[j], for the rates that are modelled.
        j, k = (component + 1) % 3, (component + 2) % 3
        about_j = state[max(slots[3 + j], 0)] * (slots[3 + j] >= 0)
        about_k = state[max(slots[3 + k], 0)] * (slots[3 + k] >= 0)
        vertical, flow = state + axes, state + (axes + 3)
        # Pitch is held unless q is modelled, and roll unless p is.
        moves = component == 2 or slots[4 - component] >= 0
        rates[axes + component] = (vertical[j] * about_k - vertical[k] * about_j) * moves
        rates[axes + 3 + component] = turning = flow[j] * about_k - flow[k] * about_j
        slot = slots[component]
        if slot >= 0:
            along_j = state[max(slots[j], 0)] * (slots[j] >= 0)
            along_k = state[max(slots[k], 0)] * (slots[k] >= 0)
            rates[slot] += hull[slot] * (turning + hull[2 * axes] * vertical[component])
            rates[slot] += (1.0 - hull[slot]) * (along_j * about_k - along_k * about_j)


@inlined
def _term_group(terms: NDArray[np.int64], first: int, factors: Rows) -> Group:
    pairs, at = numbers_of(terms), 2 * first
    return (
        factors[pairs[at]] * factors[pairs[at + 1]],
        factors[pairs[at + 2]] * factors[pairs[at + 3]],
        factors[pairs[at + 4]] * factors[pairs[at + 5]],
        factors[pairs[at + 6]] * factors[pairs[at + 7]],
        factors[pairs[at + 8]] * factors[pairs[at + 9]],
        factors[pairs[at + 10]] * factors[pairs[at + 11]],
    )
