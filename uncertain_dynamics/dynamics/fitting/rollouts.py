"""Fits a model to its own rollouts over the stretches, by damped Gauss-Newton steps.

Under an autopilot the commands answer the noise, so a fit of one step at a time learns the
controller. The error of whole rollouts does not have that fault.
"""

import math
from dataclasses import replace
from typing import get_args

import numpy as np
from scipy.linalg import block_diag, cho_solve, solve_triangular

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting import prior, sea
from uncertain_dynamics.dynamics.fitting.buffer import Stretches
from uncertain_dynamics.dynamics.fitting.descent import Linearised, descended, factor, sampled
from uncertain_dynamics.dynamics.fitting.fit import DRAWS, Fit
from uncertain_dynamics.dynamics.fitting.loss import FEW, RolloutLoss, profile_loss
from uncertain_dynamics.dynamics.fitting.regression import AccelerationLoss
from uncertain_dynamics.dynamics.fitting.sensitivity import predicted
from uncertain_dynamics.dynamics.model.actuators import LOG_LAG, OFFSET
from uncertain_dynamics.dynamics.model.vehicle import Stride, VehicleModel

_STRIDE_ERROR = 0.1  # of the noise, that a longer integration step may add
_QUICKENING, _MOST_QUICKENINGS = 1.5, 6
_SURE_OF_STRIDE = 100  # stretches, before which the longest step is not taken


def improved(fit: Fit, plain: bool = False) -> Fit:
    """Take one step on the parameters and the currents, and one on the noise, prior and sea."""
    model, buffer = fit.model, fit.stretches
    clocks, epoch = sea.epochs(buffer)
    currents: Floats = np.stack([np.bincount(epoch, part) for part in buffer.current.T], axis=1)
    currents /= np.bincount(epoch)[:, None]
    if not (turned := model.layout.feels_current and sea.has_turned(buffer)):
        clocks, epoch, currents = clocks[:1], epoch * 0, np.zeros((1, 2))
    buffer = replace(buffer, current=currents[epoch])
    loss = RolloutLoss(model, buffer, epoch, plain)
    hessian, gradient = loss.hessian / fit.redundancy, loss.gradients.sum(axis=0) / fit.redundancy
    instants = AccelerationLoss(fit) if len(fit.instants) else None
    for own, part_hessian, part_gradient in instants.axes() if instants else ():
        hessian[np.ix_(own, own)] += part_hessian
        gradient[own] += part_gradient

    size = len(gradient) - currents.size
    values = np.append(model.parameters, currents)
    mean = np.append(prior.prior_mean(model), np.zeros(currents.size))
    precision = np.zeros_like(hessian)
    precision[:size, :size] = block_diag(*fit.prior_precisions())
    hessian += precision
    gradient -= precision @ (values - mean)
    waters = _likeliest_sea(clocks, currents, hessian, gradient) if turned else sea.Sea()
    precision[size:, size:] = waters.precision(clocks)
    hessian[size:, size:] += precision[size:, size:]
    gradient[size:] -= precision[size:, size:] @ currents.ravel()

    def moved(new: Floats) -> tuple[VehicleModel, Stretches]:
        flow = new[size:].reshape(-1, 2)[epoch]
        return model.with_parameters(new[:size]), replace(buffer, current=flow)

    def objective(new: Floats) -> float:
        error = loss.error if new is values else buffer.targets - predicted(*moved(new))
        total = loss.of(error) / fit.redundancy + float((new - mean) @ precision @ (new - mean)) / 2
        return total + (instants.at(new[:size]) if instants else 0)

    local = Linearised(
        gradient,
        hessian.diagonal(),
        hessian.diagonal() - precision.diagonal(),
        lambda added, pull: cho_solve((factor(hessian, added), True), pull, check_finite=False),
    )
    bounds = np.hstack([prior.bounds(model), np.tile([[-np.inf], [np.inf]], currents.size)])
    lags = model.actuator_indices(LOG_LAG)
    if len(buffer) < FEW:  # Quick motion could lock on to the command before last, for good.
        timing = np.append(lags, model.actuator_indices(OFFSET))
        bounds[:, timing] = values[timing]
    best, damping, gain = descended(objective, values, bounds, local, fit.damping, lags)
    model, buffer = moved(best)

    normals = np.random.default_rng(0).standard_normal((DRAWS, len(values)))
    # By the order of the Cholesky factor, zeros at the end hold the last parameters.
    of_weights = normals * (np.arange(len(values)) < model.weights.size)
    both, covariance = sampled(hessian, np.vstack([normals, of_weights]))
    draws, weight_draws = both[:DRAWS], both[DRAWS:, : model.weights.size]
    width = model.weights.shape[1]
    of_axes = [slice(first, first + width) for first in range(0, model.weights.size, width)]
    return replace(
        instants.judged(draws[:, :size]) if instants else fit,
        model=model,
        stretches=replace(buffer, leverage=loss.leverage(draws)),
        prior=fit.prior.revised(model, [covariance[own, own] for own in of_axes]),
        sea=waters,
        noise=loss.noise,
        correlation=loss.correlation,
        draws=np.hstack([draws[:, :size], draws[:, -2:]]),
        weight_draws=weight_draws,
        scatter=loss.scatter,
        redundancy=math.sqrt(fit.redundancy * loss.redundancy(covariance)),
        damping=damping,
        gain=gain,
    )


def quickened(fit: Fit, plain: bool = False) -> Fit:
    """Lower each axis's inertia, which scales all of its weights, for as long as that fits better.

    A fit starts from an infinite inertia, and steady motion does not show it. The prior and the
    noise adapt to a sluggish model, so Gauss-Newton steps alone would creep out of it.
    """
    model, buffer = fit.model, fit.stretches
    factors, rising = np.ones(len(model.weights)), np.ones(len(model.weights), bool)
    best = profile_loss(model, buffer, plain)
    for _ in range(_MOST_QUICKENINGS):
        tried = np.where(rising, _QUICKENING * factors, factors)
        loss = profile_loss(replace(model, weights=tried[:, None] * model.weights), buffer, plain)
        rising &= (best - loss) / fit.redundancy > 1  # a gain of less is chance
        if not rising.any():
            break
        factors, best = np.where(rising, tried, factors), np.where(rising, loss, best)
    return replace(
        fit,
        model=replace(model, weights=factors[:, None] * model.weights),
        prior=replace(fit.prior, terms=factors[:, None] ** 2 * fit.prior.terms),
    )


def with_longest_stride(fit: Fit) -> Fit:
    """Choose the longest integration step that changes the rollouts by little against the noise."""
    some = fit.stretches[:: 1 + len(fit.stretches) // 48]
    finest = predicted(replace(fit.model, stride=1), some)
    longest = None if len(fit.stretches) >= _SURE_OF_STRIDE else -1
    for stride in get_args(Stride)[:longest][:0:-1]:
        model = replace(fit.model, stride=stride)
        change = (predicted(model, some) - finest) / fit.noise
        if np.mean(change**2, axis=(0, 1)).max() < _STRIDE_ERROR**2:
            return replace(fit, model=model)
    return replace(fit, model=replace(fit.model, stride=1))


def _likeliest_sea(clocks: Floats, currents: Floats, hessian: Floats, gradient: Floats) -> sea.Sea:
    """Integrate the model out, by Schur's complement, and weigh the evidence on the currents."""
    size = len(gradient) - currents.size
    sides = np.column_stack([hessian[:size, size:], gradient[:size]])
    sides = solve_triangular(factor(hessian[:size, :size]), sides, lower=True, check_finite=False)
    through_model = sides[:, :-1].T @ sides
    information = hessian[size:, size:] - through_model[:, :-1]
    at_zero = gradient[size:] - through_model[:, -1] + information @ currents.ravel()
    return sea.likeliest(clocks, information, at_zero)
