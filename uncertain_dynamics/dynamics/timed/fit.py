"""Fits a model to its own rollouts over the buffer, by damped Gauss-Newton steps.

Under an autopilot the commands answer the noise, so a fit of one step at a time learns the
controller. The error of whole rollouts does not have that fault. Its loss is Student's t.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, block_diag, cho_solve, cholesky, lapack, solve_triangular

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.timed import sea
from uncertain_dynamics.dynamics.timed.compiled.actuators import TICK
from uncertain_dynamics.dynamics.timed.model import STRIDES, VehicleModel
from uncertain_dynamics.dynamics.timed.prior import ACTUATOR_PRIOR, Prior, prior_mean
from uncertain_dynamics.dynamics.timed.sensitivity import predicted, sensitivity
from uncertain_dynamics.dynamics.timed.stretches import HORIZONS, Stretches
from uncertain_dynamics.dynamics.timed.terms import Layout

FREEDOM = 4.0  # Student's degrees of freedom
DRAWS = 24  # from the posterior; they stand for it wherever its spread is needed
_CHUNK = 32  # stretches differentiated at once, to stay in the cache
_LEAST_NOISE = 1e-3  # scales; no model is exact, even on exact data
_BLOCK = 20.0  # s; errors further apart than this count as independent
_LEAST_REDUNDANCY = 2.0  # of one stretch's horizons, since a fit's own errors understate it
_STEP_TIMES_STIFFNESS = 0.7


@dataclass(frozen=True)
class Fit:
    """A model, its buffer, and how sure it is. It is never altered.

    Attributes:
        noise: (horizons, velocities), the scale of the rollouts' errors.
        redundancy: How many errors it takes to make one independent one, as they overlap.
        damping: Levenberg and Marquardt's, as a share of the curvature.
        draws: (DRAWS, weights + actuator parameters + 2): offsets from the model, and from the
            latest current, that are as likely as the data leaves them.
        leverage: (stretches,), each one's `uncertainty`.
        scatter: (thrusters + 2,), how much the condition seems to differ between stretches.
        gain: The fall in the loss that the last step brought.
        admitted: Stretches taken in since the kernel's points were chosen.
    """

    model: VehicleModel
    buffer: Stretches
    prior: Prior
    sea: sea.Sea
    noise: Floats
    redundancy: float
    damping: float
    draws: Floats
    leverage: Floats
    scatter: Floats
    gain: float
    admitted: int

    def state(self) -> State:
        """Return all that `from_state` needs."""
        parts = {"model": self.model.state(), "buffer": self.buffer.state()}
        return vars(self) | parts | {"prior": self.prior._asdict(), "sea": self.sea._asdict()}

    @classmethod
    def from_state(cls, state: State, layout: Layout) -> "Fit":
        """Rebuild a `state()`."""
        model = VehicleModel.from_state(state["model"], layout)
        buffer, axes = Stretches.from_state(state["buffer"], layout), layout.n_velocities
        terms = stored_array(state["prior"], "terms", *layout.kinds.shape)
        return cls(
            model,
            buffer,
            Prior(terms, stored_array(state["prior"], "kernel", axes)),
            sea.Sea(float(state["sea"]["steady"]), float(state["sea"]["wander"])),
            stored_array(state, "noise", len(HORIZONS), axes),
            float(state["redundancy"]),
            float(state["damping"]),
            stored_array(state, "draws", None, model.weights.size + model.actuators.size + 2),
            stored_array(state, "leverage", len(buffer)),
            stored_array(state, "scatter", layout.n_thrusters + 2),
            float(state["gain"]),
            int(state["admitted"]),
        )


def uncertainty(error: Floats, spread: Floats, noise: Floats, seen: Floats) -> Floats:
    """Return what each stretch has to teach: the model's variance on it, in units of the noise's.

    All are (..., horizons, velocities). An error that neither explains counts for less, so that a
    sensor's fault does not look like news.
    """
    plausible = (FREEDOM + 1) / (FREEDOM + error**2 / (noise**2 + spread**2))
    return np.asarray(np.mean(seen * plausible * np.log1p((spread / noise) ** 2), axis=(-2, -1)))


class _Linearised(NamedTuple):
    """The loss around a fit, by the model's parameters and then each epoch's current."""

    error: Floats
    noise: Floats
    curvature: Floats
    pulls: Floats
    jacobians: list[tuple[NDArray[np.float32], Floats]]
    stiffness: float
    scatter: Floats


def improved(fit: Fit) -> Fit:
    """Take one step on the parameters, and one on the noise, the prior and the sea."""
    model, buffer = fit.model, fit.buffer
    clocks, epoch = sea.epochs(buffer)
    turned = model.layout.feels_current and sea.has_turned(buffer)
    counts = np.bincount(epoch)
    currents = np.stack([np.bincount(epoch, part) / counts for part in buffer.current.T], axis=1)
    if not turned:
        clocks, epoch, currents = clocks[:1], epoch * 0, np.zeros((1, 2))
    buffer = replace(buffer, current=currents[epoch])
    local = _linearised(model, buffer, epoch, len(clocks))
    curvature, pull = local.curvature / fit.redundancy, local.pulls.sum(axis=0) / fit.redundancy

    size = len(pull) - currents.size
    values = np.concatenate([model.weights.ravel(), model.actuators.ravel(), currents.ravel()])
    mean = np.append(prior_mean(model), np.zeros(currents.size))
    on_model, waters = fit.prior.precision(model), sea.Sea()
    if turned:
        factor = _factor(curvature[:size, :size] + on_model)
        shared = solve_triangular(factor, curvature[:size, size:], lower=True, check_finite=False)
        slope = pull[:size] - on_model @ (values - mean)[:size]
        slope = solve_triangular(factor, slope, lower=True, check_finite=False)
        information = curvature[size:, size:] - shared.T @ shared
        evidence = pull[size:] - shared.T @ slope + information @ currents.ravel()
        waters = sea.likeliest(clocks, information, evidence)
    precision = block_diag(on_model, waters.precision(clocks))
    curvature += precision
    pull -= precision @ (values - mean)

    def moved(new: Floats) -> tuple[VehicleModel, Stretches]:
        weights, actuators, flow = np.split(new, [model.weights.size, size])
        return (
            replace(
                model,
                weights=weights.reshape(model.weights.shape),
                actuators=actuators.reshape(model.actuators.shape),
            ),
            replace(buffer, current=flow.reshape(-1, 2)[epoch]),
        )

    def loss(error: Floats, new: Floats) -> float:
        misfit = buffer.seen * np.log1p((error / local.noise) ** 2 / FREEDOM)
        unlikely = (new - mean) @ precision @ (new - mean)
        return float((FREEDOM + 1) * misfit.sum() / fit.redundancy + unlikely) / 2

    low, high = np.full(len(values), -np.inf), np.full(len(values), np.inf)
    bounded = slice(model.weights.size, size)
    low[bounded], high[bounded] = np.repeat(
        ACTUATOR_PRIOR[:, 3:], model.layout.n_thrusters, axis=0
    ).T
    high[model.layout.drag_weights(model.weights.shape[1])] = 0  # Drag takes energy away.
    pinned = ((values <= low) & (pull < 0)) | ((values >= high) & (pull > 0))
    before, damping, gain = loss(local.error, values), fit.damping, 0.0
    for _ in range(6):
        added = curvature.diagonal() * 1e9 * pinned + damping * (
            curvature.diagonal() - precision.diagonal()
        )
        step = cho_solve((_factor(curvature + np.diag(added)), True), pull, check_finite=False)
        for length in (1.0, 0.4):
            new = np.clip(values + length * step, low, high)
            trial, stretches = moved(new)
            if (gain := before - loss(buffer.targets - predicted(trial, stretches), new)) > 0:
                break
        if gain > 0:
            values, damping = new, max(damping * (0.1 if length == 1 else 2), 1e-9)
            break
        if pull @ step < 0.1:  # It is at the optimum already.
            break
        damping = min(max(damping * 20, 1e-5), 10.0)
    model, buffer = moved(values)

    inverse_factor = lapack.dtrtri(_factor(curvature), lower=True)[0]
    covariance = blas.dsyrk(1.0, inverse_factor, trans=True)
    covariance += np.triu(covariance, 1).T
    draws = np.random.default_rng(0).standard_normal((DRAWS, len(values))) @ inverse_factor
    flows = draws[:, size:].reshape(DRAWS, -1, 2)[:, epoch].transpose(1, 2, 0)
    spreads = [
        (
            by_model @ draws[:, :size].T.astype(np.float32)
            + by_current @ flows[first : first + _CHUNK]
        )
        for first, (by_model, by_current) in zip(
            range(0, len(buffer), _CHUNK), local.jacobians, strict=True
        )
    ]
    spread = np.sqrt(np.mean(np.concatenate(spreads) ** 2, axis=2)).reshape(local.error.shape)
    spread = spread / np.sqrt(_weights(local.error, local.noise, buffer.seen) + 1e-300)
    fitting = [
        stride for stride in STRIDES[:2] if stride * TICK * local.stiffness <= _STEP_TIMES_STIFFNESS
    ]
    return Fit(
        replace(model, stride=max(fitting, default=1)),
        buffer,
        fit.prior.revised(model, covariance),
        waters,
        local.noise,
        _redundancy(fit, local, covariance),
        damping,
        np.hstack([draws[:, :size], flows[-1].T]),
        uncertainty(local.error, spread, local.noise, buffer.seen),
        local.scatter,
        max(gain, 0.0),
        fit.admitted,
    )


def _linearised(
    model: VehicleModel, buffer: Stretches, epoch: NDArray[np.int64], n_epochs: int
) -> _Linearised:
    error = buffer.targets - predicted(model, buffer)
    noise = _noise(error, buffer.seen, model.velocity_scale)
    roots = np.sqrt(_weights(error, noise, buffer.seen)).reshape(len(buffer), -1, 1)
    size = model.weights.size + model.actuators.size
    total = size + 2 * n_epochs
    curvature, pulls = np.zeros((total, total)), np.zeros((len(buffer), total))
    jacobians, stiffness, sums = [], [], np.zeros((2, buffer.condition.shape[1]))
    for first in range(0, len(buffer), _CHUNK):
        rows = slice(first, first + _CHUNK)
        slopes = sensitivity(model, buffer[rows])
        by_model, by_current = slopes.by_model * roots[rows], slopes.by_current * roots[rows]
        residual = error[rows].reshape(len(by_model), 1, -1) * roots[rows].transpose(0, 2, 1)
        pulls[rows, :size] = (residual @ by_model)[:, 0]
        flat = by_model.reshape(-1, size)
        curvature[:size, :size] += flat.T @ flat
        across = by_current.transpose(0, 2, 1)
        shared, own, drawn = across @ by_model, across @ by_current, (residual @ by_current)[:, 0]
        for index, number in enumerate(epoch[rows]):
            pair = slice(size + 2 * number, size + 2 * number + 2)
            curvature[pair, :size] += shared[index]
            curvature[pair, pair] += own[index]
            pulls[first + index, pair] = drawn[index]
        jacobians.append((by_model.astype(np.float32), by_current))
        stiffness.append(slopes.stiffness)
        by_condition = slopes.by_condition * roots[rows]
        information = np.sum(by_condition**2, axis=1)
        explained = (residual @ by_condition)[:, 0] ** 2 / (information + 1e-12)
        sums += explained.sum(axis=0), information.sum(axis=0)
    curvature[:size, size:] = curvature[size:, :size].T
    if not np.isfinite(curvature).all():
        raise np.linalg.LinAlgError("the rollouts' derivatives are not finite")
    return _Linearised(
        error,
        noise,
        curvature,
        pulls,
        jacobians,
        float(np.quantile(np.concatenate(stiffness), 0.95)),
        np.minimum(np.sqrt((sums[0] + 1e-9) / (sums[1] + 1e-9)), 1),
    )


def _weights(error: Floats, noise: Floats, seen: Floats) -> Floats:
    """Return the precisions under which least squares takes a step on Student's loss."""
    return np.asarray(seen * (FREEDOM + 1) / (FREEDOM * noise**2 + error**2))


def _noise(error: Floats, seen: Floats, scale: Floats) -> Floats:
    """Return the RMS error without its wildest hundredth, (horizons, velocities).

    Student's likeliest scale would be that of the quiet stretches, and make outliers of the rest.
    """
    size = seen * abs(error)
    size = np.minimum(size, np.minimum(np.quantile(size, 0.99, axis=0), scale))
    variance = np.sum(size**2, axis=0) / np.maximum(seen.sum(axis=0), 1)
    return np.asarray(np.sqrt(variance + (_LEAST_NOISE * scale) ** 2))


def _redundancy(fit: Fit, local: _Linearised, covariance: Floats) -> float:
    """Compare how the gradient varies between blocks of time with what independent errors give."""
    clock = fit.buffer.clock
    firsts = np.flatnonzero(np.diff(clock // _BLOCK, prepend=-1))
    pulls = np.add.reduceat(local.pulls, firsts)
    measured = np.sum(pulls @ covariance * pulls) / max(np.sum(covariance * local.curvature), 1e-9)
    overlap = np.maximum(1 - abs(clock[:, None] - clock) / (HORIZONS[-1] * TICK), 0).sum(axis=1)
    return float(np.sqrt(fit.redundancy * max(measured, _LEAST_REDUNDANCY * overlap.mean())))


def _factor(matrix: Floats) -> Floats:
    """Return the lower Cholesky factor, with a little added to the diagonal against rounding."""
    return np.asarray(
        cholesky(matrix + np.diag(1e-11 * matrix.diagonal()), lower=True, check_finite=False)
    )
