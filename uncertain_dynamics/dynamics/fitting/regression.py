"""Fits a model to measured accelerations, for rows that belong to no stretch.

An axis's weights meet another's only through the actuators. So the Hessian is a block for each
axis with one shared border, and Schur's complement solves it at any number of axes.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting import prior
from uncertain_dynamics.dynamics.fitting.buffer import HORIZONS
from uncertain_dynamics.dynamics.fitting.descent import Linearised, descended, factor, sampled
from uncertain_dynamics.dynamics.fitting.fit import DRAWS, Fit
from uncertain_dynamics.dynamics.fitting.loss import FREEDOM, robust_rms
from uncertain_dynamics.dynamics.fitting.sensitivity import NUDGE, nudged_actuators
from uncertain_dynamics.dynamics.model.actuators import LOG_LAG, REACH, TICK
from uncertain_dynamics.dynamics.model.vehicle import VehicleModel

_CORRELATIONS = 0.03, 0.8  # The least and the greatest that neighbouring errors are taken to have.
_NOISE_CORRELATION = (
    0.3  # Beyond this, what neighbours share is mostly what the model has yet to learn.
)


def instant_leverage(model_std: Floats, noise: Floats) -> Floats:
    """Return what each of (n, velocities) instants has to teach, (n,)."""
    return np.asarray(np.mean(np.log1p((model_std / noise) ** 2), axis=1))


class AccelerationLoss:
    """Student's t on the instants' accelerations, linearised at a fit's model.

    Attributes:
        noise: (velocities,), the scale of the errors.
        correlation: (velocities,), of neighbouring errors.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit, model, instants = fit, fit.model, fit.instants
        self._state, drive = instants.state, model.held(instants.inputs, instants.condition)
        self._error = self._errors(model)
        # The model clips what is beyond its reach, and so cannot learn from it.
        inputs = (instants.inputs - model.input_centre) / model.input_scale
        scaled = np.hstack([instants.start / model.velocity_scale, inputs])
        seen = np.tile(abs(scaled).max(axis=1, keepdims=True) < REACH, len(model.weights))
        self._rms = robust_rms(self._error, seen, model.velocity_scale)
        self.noise = np.maximum(self._rms, fit.instant_noise)
        agreement = np.sign(self._error[1:] * self._error[:-1]).sum(axis=0) / len(instants)
        self.correlation = np.clip(np.sin(np.pi / 2 * agreement), *_CORRELATIONS)
        # Each of a series of AR(1) errors is worth this many independent ones.
        shared = np.minimum(self.correlation, _NOISE_CORRELATION)
        self._worth = seen * (1 - shared) / (1 + shared)
        self._local = model.linearised(self._state, drive, instants.condition)
        nudged = [
            each.held(instants.inputs, instants.condition) for each in nudged_actuators(model)
        ]
        self._drive_slopes = (np.stack(nudged, axis=1) - drive[:, None]) / NUDGE

    def at(self, parameters: Floats) -> float:
        """Return the loss of other parameters, at the same noise."""
        error = self._errors(self._fit.model.with_parameters(parameters))
        misfit = self._worth * np.log1p((error / self.noise) ** 2 / FREEDOM)
        return float((FREEDOM + 1) / 2 * misfit.sum())

    def axes(self) -> Iterator[tuple[NDArray[np.int64], Floats, Floats]]:
        """Yield the indices of each axis's parameters, and its Hessian and gradient in them."""
        precisions = self._worth * (FREEDOM + 1) / (FREEDOM * self.noise**2 + self._error**2)
        for axis, root in enumerate(np.sqrt(precisions).T):
            own, slopes = self._slopes(axis)
            slopes *= root[:, None]
            yield own, slopes.T @ slopes, slopes.T @ (root * self._error[:, axis])

    def judged(self, draws: Floats) -> Fit:
        """Return the fit with the instants' leverage and noise, for (n, parameters) draws."""
        slopes = map(self._slopes, range(len(self.noise)))
        variance = np.array([np.mean((by @ draws[:, own].T) ** 2, axis=1) for own, by in slopes]).T
        # A model that could bend to a few instants has smaller errors on them than on the next.
        noise = np.sqrt(self._rms**2 + np.mean(self._worth * variance, axis=0))
        leverage = instant_leverage(np.sqrt(variance), noise)
        instants = replace(self._fit.instants, leverage=leverage)
        return replace(self._fit, instants=instants, instant_noise=noise)

    def _errors(self, model: VehicleModel) -> Floats:
        instants = self._fit.instants
        drive = model.held(instants.inputs, instants.condition)
        return instants.acceleration - model.acceleration(self._state, drive, instants.condition)

    def _slopes(self, axis: int) -> tuple[NDArray[np.int64], Floats]:
        """Return the indices of the axis's weights and the actuators, and the slopes by them."""
        model, local = self._fit.model, self._local
        (axes, width), thrusters = model.weights.shape, model.layout.n_thrusters
        condition = self._fit.instants.condition
        gain = model.velocity_scale[axis] * condition[:, thrusters + axis, None]
        by_weights = gain * local.features
        by_weights[:, [axis, axes + axis]] *= condition[:, model.layout.drag.start + axis, None]
        through = local.by_drive[:, axis, None] * self._drive_slopes
        by_actuators = through[..., :thrusters] + through[..., through.shape[2] - thrusters :]
        own = np.r_[axis * width : (axis + 1) * width, axes * width : len(model.parameters)]
        return own, np.hstack(
            [by_weights, by_actuators.reshape(len(through), model.actuators.size)]
        )


def regressed(fit: Fit) -> Fit:
    """Take one step on the parameters, the noise and the prior, from the instants alone."""
    loss, model, width = AccelerationLoss(fit), fit.model, fit.model.weights.shape[1]
    values, mean, bounds = model.parameters, prior.prior_mean(model), prior.bounds(model)
    # An acceleration that is explained by the command of the same instant has next to no lag.
    lags = model.actuator_indices(LOG_LAG)
    values[lags] = mean[lags] = bounds[0, lags]
    precisions, edges = fit.prior_precisions(), width * np.arange(1, len(model.weights) + 1)

    def toward_prior(new: Floats) -> Floats:
        offsets = np.split(mean - new, edges)
        return np.concatenate([each @ part for each, part in zip(precisions, offsets, strict=True)])

    gradient, measured = toward_prior(values), np.zeros(len(values))
    blocks, sides, corner = [], [], precisions[-1]
    for (own, hessian, part), precision in zip(loss.axes(), precisions, strict=False):
        gradient[own] += part
        measured[own] += hessian.diagonal()
        blocks.append(hessian[:width, :width] + precision)
        sides.append(hessian[:width, width:])
        corner = corner + hessian[width:, width:]

    def eliminated(added: Floats, pull: Floats) -> tuple[Floats, Floats]:
        """Return each block⁻¹ · [side, gradient], and the Schur complement beside its gradient."""
        *on_axes, on_actuators = np.split(added, edges)
        *of_axes, of_actuators = np.split(pull, edges)
        solved = [
            cho_solve((factor(block, more), True), np.column_stack([side, part]))
            for block, side, more, part in zip(blocks, sides, on_axes, of_axes, strict=True)
        ]
        border = np.column_stack([corner + np.diag(on_actuators), of_actuators])
        return np.array(solved), border - np.vstack(sides).T @ np.vstack(solved)

    def solve(added: Floats, pull: Floats) -> Floats:
        solved, border = eliminated(added, pull)
        shared = np.linalg.solve(border[:, :-1], border[:, -1])
        return np.append(solved @ np.append(-shared, 1), shared)

    def objective(new: Floats) -> float:
        return loss.at(new) + float((mean - new) @ toward_prior(new)) / 2

    diagonal = np.concatenate([each.diagonal() for each in (*blocks, corner)])
    local = Linearised(gradient, diagonal, measured, solve)
    best, damping, gain = descended(objective, values, bounds, local, fit.damping, lags)
    model = replace(model.with_parameters(best), stride=2)

    normals = np.random.default_rng(0).standard_normal((DRAWS, len(values)))
    *of_axes, of_actuators = np.hsplit(normals, edges)
    solved, border = eliminated(np.zeros(len(values)), gradient)
    shared, shared_covariance = sampled(border[:, :-1], of_actuators)
    held, draws, covariances = [], [], []
    for block, numbers, link in zip(blocks, of_axes, solved[:, :, :-1], strict=True):
        alone, covariance = sampled(block, numbers)
        held.append(alone)
        draws.append(alone - shared @ link.T)
        covariances.append(covariance + link @ shared_covariance @ link.T)
    offsets = np.hstack([*draws, shared])
    fit = loss.judged(offsets)
    return replace(
        fit,
        model=model,
        prior=fit.prior.revised(model, covariances),
        noise=_rollout_noise(model, fit.instant_noise * np.sqrt(loss.correlation)),
        draws=np.pad(offsets, ((0, 0), (0, 2))),
        weight_draws=np.hstack(held),
        damping=damping,
        gain=gain,
    )


def _rollout_noise(model: VehicleModel, lasting: Floats) -> Floats:
    """Return what a lasting acceleration error a does against the drag k: a (1 - e⁻ᵏᵗ) / k."""
    own = np.arange(len(lasting))
    drag = 1e-6 - model.weights[own, own] - model.weights[own, len(own) + own]
    return np.asarray(-lasting * np.expm1(-TICK * np.outer(HORIZONS, drag)) / drag)
