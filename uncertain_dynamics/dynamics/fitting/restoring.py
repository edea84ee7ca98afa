"""Finds the restoring moments in roll and pitch, which a fit to rollouts can miss for good.

These axes swing like a pendulum. A rollout at the wrong frequency is soon out of phase, and then
fits worse than one that does not swing at all. A regression on the measured path has no such trap.
An autopilot can mislead it, so it only proposes, and the rollouts decide.
"""

from dataclasses import replace

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.buffer import CLOSE_HORIZONS, PAST, Stretches
from uncertain_dynamics.dynamics.fitting.fit import Fit
from uncertain_dynamics.dynamics.fitting.loss import LEAST_NOISE, profile_loss
from uncertain_dynamics.dynamics.fitting.prior import Prior, bounds
from uncertain_dynamics.dynamics.model.actuators import TICK
from uncertain_dynamics.dynamics.model.terms import Kind
from uncertain_dynamics.dynamics.model.vehicle import VehicleModel

_EDGES = np.array([0, *CLOSE_HORIZONS])  # ticks; later targets are too far apart to follow a swing
_AMPLE = 50.0  # times the first guess at the main weights, since a pendulum is quick


def with_restoring(fit: Fit, plain: bool) -> Fit:
    """Replace the weights of roll, and then of pitch, by a regression's if rollouts fit better."""
    layout, buffer = fit.model.layout, fit.stretches
    for axis in (slot for slot in layout.slots[3:5] if slot >= 0):
        weights, terms = fit.model.weights.copy(), fit.prior.terms.copy()
        weights[axis] = _regressed(fit, axis)
        rival = replace(fit.model, weights=weights)
        before, after = (profile_loss(each, buffer, plain)[axis] for each in (fit.model, rival))
        if (before - after) / fit.redundancy > 1:  # a gain of less is chance
            terms[axis] = np.maximum(terms[axis], weights[axis, : len(layout.terms)] ** 2)
            fit = replace(fit, model=rival, prior=replace(fit.prior, terms=terms))
    return fit


def _regressed(fit: Fit, axis: int) -> Floats:
    """Return the axis's weights that best explain its accelerations, (features,)."""
    model, layout = fit.model, fit.model.layout
    features, errors = _along_the_measured_path(model, fit.stretches)
    # An interval needs both of its ends, and a short one is the noisier.
    seen = fit.stretches.seen[:, : len(_EDGES) - 1, axis].cumprod(axis=1)
    worth = np.ravel(seen * np.diff(_EDGES))
    ample = Prior.first_guess(layout).terms * np.where(layout.kinds < Kind.FIN, _AMPLE**2, 1)
    precision = replace(fit.prior, terms=np.maximum(fit.prior.terms, ample)).precisions(model)[axis]
    weights = model.weights[axis]
    targets = errors[:, axis] + features @ weights
    for _ in range(2):  # The first pass takes the whole of a missed swing for noise.
        variance = np.mean(worth * (targets - features @ weights) ** 2) + LEAST_NOISE**2
        weighted = features.T * worth / variance
        weights = np.linalg.solve(weighted @ features + precision, weighted @ targets)
    greatest = bounds(model)[1, : model.weights.size].reshape(model.weights.shape)
    return np.asarray(np.minimum(weights, greatest[axis]))


def _along_the_measured_path(model: VehicleModel, buffer: Stretches) -> tuple[Floats, Floats]:
    """Return (n, features), and the (n, velocities) errors in scales per second.

    Each of the n rows is the middle of one interval between a stretch's first targets.
    """
    ticks = np.diff(_EDGES)[:, None]
    path = np.concatenate([buffer.start[:, None], buffer.targets[:, : len(ticks)]], axis=1)
    middle, measured = (path[:, 1:] + path[:, :-1]) / 2, np.diff(path, axis=1) / (TICK * ticks)
    turns = middle @ model.layout.places[1] * (TICK * ticks)
    carried = buffer.state[:, -6:].reshape(-1, 1, 2, 3)  # the vertical and the current
    carried = carried + np.cross(carried, (turns.cumsum(axis=1) - turns / 2)[:, :, None])
    state = np.vstack([*np.dstack([middle, carried[:, :, 0], carried[:, :, 1]])])
    inputs = buffer.inputs[:, : PAST + _EDGES[-1]].transpose(1, 2, 0)
    drives = model.drives(inputs, buffer.condition.T, int(_EDGES[-1]))
    drive = np.vstack([*(np.add.reduceat(drives, _EDGES[:-1]).transpose(2, 0, 1) / ticks)])
    predicted = model.acceleration(state, drive, buffer.condition.repeat(len(ticks), axis=0))
    errors = measured.reshape(predicted.shape) - predicted
    return model.features(state, drive), errors / model.velocity_scale
