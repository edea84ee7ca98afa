"""How a stated geometry ties the thrusters' weights together.

On one axis they are w = m · g + r. The pattern g is each thruster's force or moment there, m is the
unknown inverse inertia, and r is what the geometry gets wrong. `prior.py` gives each r a variance
of its own, so one that the data insists on comes free.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.model.actuators import REACH
from uncertain_dynamics.dynamics.model.terms import AXES, Layout
from uncertain_dynamics.dynamics.model.vehicle import VehicleModel, healthy

_LEAST_COMMAND = 0.6  # scales, which is beyond any dead band


class Ratings(NamedTuple):
    """A command and its force for each thruster. One that is not rated is like the first that is.

    Attributes:
        is_stated: Whether it is the user's, and a command that the model can answer for.
    """

    commands: Floats
    newtons: Floats
    is_stated: NDArray[np.bool_]

    def thrust_per_newton(self, model: VehicleModel) -> Floats:
        """Return the model's thrust T that makes one newton, (thrusters,)."""
        return thrusts(model, self.commands) / self.newtons


def thrusts(model: VehicleModel, commands: Floats) -> Floats:
    """Return the healthy T of (thrusters,) commands that have long been held."""
    inputs = np.append(commands, model.input_centre[len(commands) :])
    return np.asarray(model.held(inputs[None], healthy(model.layout)[None])[0, -len(commands) :])


def ratings_of(model: VehicleModel) -> Ratings:
    """Return those of a model that has a geometry."""
    neutral, scale = model.neutral, model.input_scale[: model.layout.n_thrusters]
    commands, newtons = np.array([each.rated or (0.0, 0.0) for each in model.layout.geometry]).T
    demand = commands - neutral
    newtons = abs(newtons) * np.sign(thrusts(model, commands))  # Data sheets give no sign astern.
    is_stated = (newtons != 0) & (abs(demand) < REACH * scale)
    first = is_stated.argmax()
    usual, force = (demand[first], newtons[first]) if is_stated.any() else (np.median(scale), 1.0)
    alike = neutral + np.sign(usual) * np.clip(abs(usual), _LEAST_COMMAND * scale, REACH * scale)
    commands, newtons = np.where(is_stated, commands, alike), np.where(is_stated, newtons, force)
    return Ratings(commands, newtons, is_stated)


def wrenches(layout: Layout) -> Floats:
    """Return what one newton of each push does, (velocities, pushes); NaN where it is not known."""
    rows = [AXES.index(axis) for axis in layout.axes or ()]
    whole = np.array([push.wrench for push in layout.pushes.values()]).reshape(-1, 6).T
    return whole[rows] if rows else np.full((layout.n_velocities, len(layout.pushes)), np.nan)


def tied(layout: Layout) -> NDArray[np.bool_]:
    """Return whether the geometry speaks of each weight, (velocities, terms)."""
    mask = np.zeros(layout.kinds.shape, bool)
    mask[:, list(layout.pushes)] = np.isfinite(wrenches(layout))
    return mask


def patterns(model: VehicleModel) -> Floats:
    """Return each axis's g, with a largest entry of 1 or else all zeros; (velocities, terms)."""
    layout, result = model.layout, np.zeros(model.layout.kinds.shape)
    if layout.pushes:
        per_newton = ratings_of(model).thrust_per_newton(model)
        owners = [push.thruster for push in layout.pushes.values()]
        result[:, list(layout.pushes)] = wrenches(layout) / np.maximum(per_newton[owners], 1e-30)
    result = np.nan_to_num(result)
    return np.asarray(result / np.maximum(abs(result).max(axis=1, keepdims=True), 1e-300))


def tied_precision(variances: Floats, pattern: Floats) -> Floats:
    """Return (diag(variances) + g gᵀ)⁻¹, by Sherman and Morrison's formula."""
    weighted = pattern / variances
    return np.diag(1 / variances) - np.outer(weighted, weighted) / (1 + pattern @ weighted)


def departures(weights: Floats, covariance: Floats, variances: Floats, pattern: Floats) -> Floats:
    """Return the posterior mean and variance of one axis's r, (2, terms), for m of variance 1."""
    unsure = 1 / (1 + pattern @ (pattern / variances))  # m's variance, given the weights
    gain = unsure * pattern / variances
    shared = covariance[: len(gain), : len(gain)] @ gain
    own = covariance.diagonal()[: len(gain)] - 2 * pattern * shared
    mean = weights[: len(gain)] - pattern * (gain @ weights[: len(gain)])
    return np.array([mean, own + pattern**2 * (gain @ shared + unsure)])
