"""The model's equations of motion, compiled. The last index of each array counts sequences.

The state is the velocity over ground, then the world's z axis and the current, both in the body
frame. Those two turn with the body, y' = y × ω, so the attitude needs no angles.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point
from uncertain_dynamics.dynamics.timed.compiled.actuators import REACH


class Equations(NamedTuple):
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


@entry_point
def rates_of_change(
    model: Equations, state: Floats, drive: Floats, hull: Floats, work: Floats, rates: Floats
) -> None:
    """Write the derivative of (velocities + 6, sequences) `state` into `rates`.

    `drive` is (drives, sequences). `hull` is (2, sequences): the factor on drag, and the added
    buoyancy as an acceleration along z. `work` comes from `workspace`.
    """
    axes, lanes = len(model.scale), state.shape[1]
    slots, weights = model.slots, model.weights
    vertical, first_drive = 2 * axes + 2, 2 * axes + 5
    for axis in range(axes):
        relative, magnitude, velocity = work[1 + axis], work[1 + axes + axis], state[axis]
        flow, felt = state[axis], 0.0
        for component in range(3):
            if slots[component] == axis:
                flow, felt = state[axes + 3 + component], 1.0
        inverse, rate = 1 / model.scale[axis], rates[axis]
        linear, quadratic, drag = weights[axis, axis], weights[axis, axes + axis], hull[0]
        for lane in range(lanes):
            z = min(max((velocity[lane] - felt * flow[lane]) * inverse, -REACH), REACH)
            relative[lane], magnitude[lane] = z, abs(z)
            rate[lane] = (drag[lane] - 1) * z * (linear + quadratic * abs(z))
    surge = max(slots[0], 0)
    for lane in range(lanes):
        work[0, lane] = 1.0
        work[vertical - 1, lane] = work[1 + surge, lane] * work[1 + axes + surge, lane]
    for row in range(3 + len(drive)):
        source = state[axes + row] if row < 3 else drive[row - 3]
        factor = work[vertical + row]
        for lane in range(lanes):
            factor[lane] = source[lane]

    # Features are made four at a time, so that each sum is loaded and stored a quarter as often.
    n_terms, inputs = len(model.terms), len(model.kernel_factors)
    first_input = first_drive + len(drive)
    f0, f1, f2, f3 = work[-4], work[-3], work[-2], work[-1]
    if len(model.points):
        for index in range(inputs):
            source, scaled = work[model.kernel_factors[index]], work[first_input + index]
            inverse = model.inverse_lengthscales[index]
            for lane in range(lanes):
                scaled[lane] = source[lane] * inverse
    total = weights.shape[1]
    for first in range(0, total, 4):
        for column in range(first, first + 4):
            feature = work[column - first - 4]
            if column < n_terms:
                left, right = work[model.terms[column, 0]], work[model.terms[column, 1]]
                for lane in range(lanes):
                    feature[lane] = left[lane] * right[lane]
            elif column < total:
                point = model.points[column - n_terms]
                for lane in range(lanes):
                    feature[lane] = 1.0
                for index in range(inputs):
                    scaled, centre = work[first_input + index], point[index]
                    for lane in range(lanes):
                        feature[lane] += (scaled[lane] - centre) ** 2
                for lane in range(lanes):
                    feature[lane] = 1 / feature[lane]
            else:
                for lane in range(lanes):
                    feature[lane] = 0.0
        last = total - 1
        for axis in range(axes):
            row, rate = weights[axis], rates[axis]
            w0, w1 = row[first], row[min(first + 1, last)]
            w2, w3 = row[min(first + 2, last)], row[min(first + 3, last)]
            for lane in range(lanes):
                rate[lane] += w0 * f0[lane] + w1 * f1[lane] + w2 * f2[lane] + w3 * f3[lane]

    for component in range(3):
        # y'[i] = y[j] ω[k] - y[k] ω[j], for the rates that are modelled.
        j, k = (component + 1) % 3, (component + 2) % 3
        about_j, about_k = state[max(slots[3 + j], 0)], state[max(slots[3 + k], 0)]
        has_j, has_k = 1.0 * (slots[3 + j] >= 0), 1.0 * (slots[3 + k] >= 0)
        for base in (axes, axes + 3):
            y_j, y_k, rate = state[base + j], state[base + k], rates[base + component]
            # Pitch is held unless q is modelled, and roll unless p is.
            moves = 1.0 * (base > axes or component == 2 or slots[4 - component] >= 0)
            for lane in range(lanes):
                rate[lane] = moves * (
                    has_k * y_j[lane] * about_k[lane] - has_j * y_k[lane] * about_j[lane]
                )
        if slots[component] >= 0:
            rate, turning = rates[slots[component]], rates[axes + 3 + component]
            along, buoyancy = state[axes + component], hull[1]
            for lane in range(lanes):
                rate[lane] += turning[lane] + buoyancy[lane] * along[lane]


@entry_point
def workspace(model: Equations, drives: int, lanes: int) -> Floats:
    """Return room for the factors, the kernel's inputs and four features."""
    return np.empty((2 * len(model.scale) + 9 + drives + len(model.kernel_factors), lanes))


@entry_point
def integrate(
    model: Equations, state: Floats, drives: Floats, hull: Floats, step: float, every: int
) -> Floats:
    """Take a midpoint step of `step` seconds for each of (steps, drives, sequences) `drives`.

    Return the state at the start and after each `every` steps. No speed grows past the reach of
    the model, so that a rollout stays finite whatever it is given.
    """
    (size, lanes), axes = state.shape, len(model.scale)
    path = np.empty((len(drives) // every + 1, size, lanes))
    now, middle, rates = state.copy(), np.empty((size, lanes)), np.empty((size, lanes))
    work, limits = workspace(model, drives.shape[1], lanes), np.empty((size, lanes))
    for lane in range(lanes):
        flow = abs(state[axes + 3, lane]) + abs(state[axes + 4, lane]) + abs(state[axes + 5, lane])
        for row in range(size):
            path[0, row, lane] = state[row, lane]
            reach = REACH * model.scale[row] + flow if row < axes else 1.0
            limits[row, lane] = max(reach if row < axes + 3 else flow, abs(state[row, lane]))
    for index in range(len(drives)):
        rates_of_change(model, now, drives[index], hull, work, rates)
        for row in range(size):
            for lane in range(lanes):
                middle[row, lane] = now[row, lane] + step / 2 * rates[row, lane]
        rates_of_change(model, middle, drives[index], hull, work, rates)
        kept = path[index // every + 1]
        for row in range(size):
            for lane in range(lanes):
                value = now[row, lane] + step * rates[row, lane]
                value = min(max(value, -limits[row, lane]), limits[row, lane])
                now[row, lane] = kept[row, lane] = value
    return path


@entry_point
def accelerations(
    model: Equations, weights: Floats, state: Floats, drive: Floats, hull: Floats
) -> Floats:
    """Return (models, velocities, sequences) for (models, velocities, features) `weights`."""
    axes, lanes = len(model.scale), state.shape[1]
    result = np.empty((len(weights), axes, lanes))
    work, rates = workspace(model, len(drive), lanes), np.empty(state.shape)
    for index in range(len(weights)):
        variant = Equations(
            model.slots,
            model.terms,
            model.kernel_factors,
            model.scale,
            weights[index],
            model.points,
            model.inverse_lengthscales,
        )
        rates_of_change(variant, state, drive, hull, work, rates)
        for axis in range(axes):
            for lane in range(lanes):
                result[index, axis, lane] = rates[axis, lane]
    return result
