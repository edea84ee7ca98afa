"""Fits a model to its own rollouts over the buffer, by damped Gauss-Newton steps.

Under an autopilot the commands answer the noise, so a fit of one step at a time learns the
controller. The error of whole rollouts does not have that fault.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.timed import sea
from uncertain_dynamics.dynamics.timed.fitting.loss import Loss
from uncertain_dynamics.dynamics.timed.fitting.prior import ACTUATOR_PRIOR, Prior, prior_mean
from uncertain_dynamics.dynamics.timed.model import STRIDES, VehicleModel
from uncertain_dynamics.dynamics.timed.sensitivity import predicted
from uncertain_dynamics.dynamics.timed.stretches import HORIZONS, Stretches
from uncertain_dynamics.dynamics.timed.terms import Layout

DRAWS = 24  # from the posterior; they stand for it wherever its spread is needed
_ATTEMPTS = 6  # at a step, each more damped than the last
_STRIDE_ERROR = 0.1  # of the noise, that a longer integration step may add
_SURE_OF_STRIDE = 100  # stretches, before which the longest step is not taken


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


def improved(fit: Fit) -> Fit:
    """Take one step on the parameters, and one on the noise, the prior and the sea."""
    model, buffer = fit.model, fit.buffer
    clocks, epoch = sea.epochs(buffer)
    currents: Floats = np.stack([np.bincount(epoch, part) for part in buffer.current.T], axis=1)
    currents /= np.bincount(epoch)[:, None]
    if not (turned := model.layout.feels_current and sea.has_turned(buffer)):
        clocks, epoch, currents = clocks[:1], epoch * 0, np.zeros((1, 2))
    buffer = replace(buffer, current=currents[epoch])
    loss = Loss(model, buffer, epoch)
    curvature, pull = loss.curvature / fit.redundancy, loss.pulls.sum(axis=0) / fit.redundancy

    size = len(pull) - currents.size
    values = np.concatenate([model.weights.ravel(), model.actuators.ravel(), currents.ravel()])
    mean = np.append(prior_mean(model), np.zeros(currents.size))
    precision = np.zeros_like(curvature)
    precision[:size, :size] = fit.prior.precision(model)
    curvature += precision
    pull -= precision @ (values - mean)
    waters = _likeliest_sea(clocks, currents, curvature, pull) if turned else sea.Sea()
    precision[size:, size:] = waters.precision(clocks)
    curvature[size:, size:] += precision[size:, size:]
    pull[size:] -= precision[size:, size:] @ currents.ravel()

    def moved(new: Floats) -> tuple[VehicleModel, Stretches]:
        weights, actuators, flow = np.split(new, [model.weights.size, size])
        weights, actuators = (
            weights.reshape(model.weights.shape),
            actuators.reshape(model.actuators.shape),
        )
        return replace(model, weights=weights, actuators=actuators), replace(
            buffer, current=flow.reshape(-1, 2)[epoch]
        )

    def objective(new: Floats) -> float:
        error = loss.error if new is values else buffer.targets - predicted(*moved(new))
        return loss.of(error) / fit.redundancy + float((new - mean) @ precision @ (new - mean)) / 2

    measured = curvature.diagonal() - precision.diagonal()
    bounds = _bounds(model, len(values))
    best, damping, gain = _descended(
        objective, values, bounds, curvature, measured, pull, fit.damping
    )
    model, buffer = moved(best)

    inverse_factor = lapack.dtrtri(_factor(curvature), lower=True, overwrite_c=True)[0]
    draws = np.random.default_rng(0).standard_normal((DRAWS, len(values))) @ inverse_factor
    covariance = lapack.dlauum(inverse_factor, lower=True, overwrite_c=True)[0]
    covariance += np.tril(covariance, -1).T
    return Fit(
        model,
        buffer,
        fit.prior.revised(model, covariance),
        waters,
        loss.noise,
        math.sqrt(fit.redundancy * loss.redundancy(covariance)),
        damping,
        np.hstack([draws[:, :size], draws[:, -2:]]),
        loss.leverage(draws),
        loss.scatter,
        gain,
        fit.admitted,
    )


def with_longest_stride(fit: Fit) -> Fit:
    """Choose the longest integration step that changes the rollouts by little against the noise."""
    some = fit.buffer[:: 1 + len(fit.buffer) // 48]
    finest = predicted(replace(fit.model, stride=1), some)
    for stride in STRIDES[: None if len(fit.buffer) >= _SURE_OF_STRIDE else -1][:0:-1]:
        model = replace(fit.model, stride=stride)
        change = (predicted(model, some) - finest) / fit.noise
        if np.mean(change[:, 1:] ** 2, axis=(0, 1)).max() < _STRIDE_ERROR**2:
            return replace(fit, model=model)
    return replace(fit, model=replace(fit.model, stride=1))


def _likeliest_sea(clocks: Floats, currents: Floats, curvature: Floats, pull: Floats) -> sea.Sea:
    """Integrate the model out, by Schur's complement, and weigh the evidence on the currents."""
    size = len(pull) - currents.size
    sides = np.column_stack([curvature[:size, size:], pull[:size]])
    sides = solve_triangular(
        _factor(curvature[:size, :size]), sides, lower=True, check_finite=False
    )
    through_model = sides[:, :-1].T @ sides
    information = curvature[size:, size:] - through_model[:, :-1]
    at_zero = pull[size:] - through_model[:, -1] + information @ currents.ravel()
    return sea.likeliest(clocks, information, at_zero)


def _bounds(model: VehicleModel, count: int) -> Floats:
    """Return the least and the greatest value of each parameter, (2, count)."""
    bounds, first = np.tile([[-np.inf], [np.inf]], count), model.weights.size
    limits = np.repeat(ACTUATOR_PRIOR[:, 3:], model.layout.n_thrusters, axis=0).T
    bounds[:, first : first + model.actuators.size] = limits
    bounds[1, model.layout.drag_weights(model.weights.shape[1])] = 0  # Drag takes energy away.
    return bounds


def _descended(
    objective: Callable[[Floats], float],
    values: Floats,
    bounds: Floats,
    curvature: Floats,
    measured: Floats,
    pull: Floats,
    damping: float,
) -> tuple[Floats, float, float]:
    """Return better values, the damping for the next step, and the fall in the objective."""
    low, high = bounds
    pinned = ((values <= low) & (pull < 0)) | ((values >= high) & (pull > 0))
    before = objective(values)
    for _ in range(_ATTEMPTS):
        factor = _factor(curvature, 1e9 * pinned * curvature.diagonal() + damping * measured)
        step = cho_solve((factor, True), pull, check_finite=False)
        for length, easing in ((1.0, 0.1), (0.4, 2.0)):
            new = np.clip(values + length * step, low, high)
            if (gain := before - objective(new)) > 0:
                return new, min(max(damping * easing, 1e-9), 10.0), gain
        if pull @ step < 0.1:  # It is at the optimum already.
            break
        damping = min(max(damping * 20, 1e-5), 10.0)
    return values, damping, 0.0


def _factor(matrix: Floats, added: Floats | float = 0.0) -> Floats:
    """Return the lower Cholesky factor, with `added` on the diagonal and a little for rounding."""
    matrix = matrix.copy()
    np.fill_diagonal(matrix, matrix.diagonal() * (1 + 1e-11) + added)
    return np.asarray(cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False))
