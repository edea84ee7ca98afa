"""The loss of a model's rollouts over the buffer, and its gradient and Hessian.

The loss is Student's t, which a few wild measurements cannot rule. Its parameters are the model's
weights, its actuators' parameters, and then two components of the current for each epoch.
"""

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.buffer import SECONDS, Stretches
from uncertain_dynamics.dynamics.fitting.sensitivity import predicted, sensitivity
from uncertain_dynamics.dynamics.model.vehicle import VehicleModel

FREEDOM = 8.0  # Student's degrees of freedom
_CHUNK = 32  # stretches differentiated at once, to stay in the cache
_LEAST_NOISE = 1e-3  # scales; no model is exact, even on exact data
_BLOCK = 20.0  # s; errors further apart than this count as independent
_LEAST_REDUNDANCY = 2.0  # of one stretch's horizons, since a fit's own errors understate it


def leverage(error: Floats, spread: Floats, noise: Floats, seen: Floats) -> Floats:
    """Return what each stretch has to teach: the model's variance on it, in units of the noise's.

    All are (..., horizons, velocities). An error that neither explains counts for less, so that a
    sensor's fault does not look like news.
    """
    plausible = (FREEDOM + 1) / (FREEDOM + error**2 / (noise**2 + spread**2))
    return np.asarray(np.mean(seen * plausible * np.log1p((spread / noise) ** 2), axis=(-2, -1)))


class RolloutLoss:
    """The loss, linearised at one model. It counts every error as independent.

    Attributes:
        error: (stretches, horizons, velocities), measured less predicted.
        noise: (horizons, velocities), their scale.
        hessian: (parameters, parameters), Gauss and Newton's.
        gradients: (stretches, parameters), that of each one's log likelihood.
        scatter: (thrusters + 2,), how much the condition seems to differ between stretches.
    """

    def __init__(self, model: VehicleModel, buffer: Stretches, epoch: NDArray[np.int64]) -> None:
        self._buffer, self._epoch = buffer, epoch
        self.error = buffer.targets - predicted(model, buffer)
        self.noise = robust_rms(self.error, buffer.seen, model.velocity_scale)
        # The precisions under which least squares takes a step on Student's loss.
        weights = buffer.seen * (FREEDOM + 1) / (FREEDOM * self.noise**2 + self.error**2)
        measured = buffer.seen.any(axis=0).ravel()
        roots = np.sqrt(weights).reshape(len(buffer), -1, 1)
        residuals = self.error.reshape(len(buffer), 1, -1) * roots.transpose(0, 2, 1)
        self._size = size = model.weights.size + model.actuators.size
        total = size + 2 * (int(epoch.max()) + 1)
        self.hessian, self.gradients = np.zeros((total, total)), np.zeros((len(buffer), total))
        self._slopes = []
        explained, informed = np.full((2, buffer.condition.shape[1]), 1e-9)
        for first in range(0, len(buffer), _CHUNK):
            rows = slice(first, first + _CHUNK)
            slopes = sensitivity(model, buffer[rows])
            self._slopes.append((rows, slopes.by_model, slopes.by_current))
            root, residual = roots[rows, measured], residuals[rows][:, :, measured]
            by_model, by_current, by_condition = (part[:, measured] * root for part in slopes[1:])
            flat, across = by_model.reshape(-1, size), by_current.transpose(0, 2, 1)
            self.hessian[:size, :size] += flat.T @ flat
            self.gradients[rows, :size] = (residual @ by_model)[:, 0]
            shared, own, gradients = across @ by_model, across @ by_current, residual @ by_current
            for index, number in enumerate(epoch[rows]):
                pair = slice(size + 2 * number, size + 2 * number + 2)
                self.hessian[pair, :size] += shared[index]
                self.hessian[pair, pair] += own[index]
                self.gradients[first + index, pair] = gradients[index, 0]
            information = np.sum(by_condition**2, axis=1)
            explained += np.sum((residual @ by_condition)[:, 0] ** 2 / (information + 1e-12), 0)
            informed += information.sum(axis=0)
        self.hessian[:size, size:] = self.hessian[size:, :size].T
        self.scatter = np.minimum(np.sqrt(explained / informed), 1)
        if not np.isfinite(self.hessian).all():
            raise np.linalg.LinAlgError("the rollouts' derivatives are not finite")

    def of(self, error: Floats) -> float:
        """Return the loss of other errors on the same stretches, at the same noise."""
        misfit = self._buffer.seen * np.log1p((error / self.noise) ** 2 / FREEDOM)
        return float((FREEDOM + 1) / 2 * misfit.sum())

    def leverage(self, draws: Floats) -> Floats:
        """Return each stretch's `leverage`, for (n, parameters) draws from the posterior."""
        on_model = draws[:, : self._size].T.astype(np.float32)
        flows = draws[:, self._size :].reshape(len(draws), -1, 2)[:, self._epoch].transpose(1, 2, 0)
        changes = [
            by_model @ on_model + by_current @ flows[rows]
            for rows, by_model, by_current in self._slopes
        ]
        spread = np.sqrt(np.mean(np.concatenate(changes) ** 2, axis=2)).reshape(self.error.shape)
        return leverage(self.error, spread, self.noise, self._buffer.seen)

    def redundancy(self, covariance: Floats) -> float:
        """Return how many errors it takes to make one independent one.

        It compares how the gradient varies between blocks of time with what independent errors
        would give, as the sandwich estimator does.
        """
        clock = self._buffer.clock
        gradients = np.add.reduceat(
            self.gradients, np.flatnonzero(np.diff(clock // _BLOCK, prepend=-1))
        )
        varied = np.sum(gradients @ covariance * gradients) / max(
            np.sum(covariance * self.hessian), 1e-9
        )
        overlap = np.maximum(1 - abs(clock[:, None] - clock) / SECONDS, 0).sum(axis=1)
        return float(max(varied, _LEAST_REDUNDANCY * overlap.mean()))


def robust_rms(error: Floats, seen: Floats, scale: Floats) -> Floats:
    """Return the RMS error without its wildest hundredth, over the first index.

    Student's likeliest scale would be that of the quiet stretches, and make outliers of the rest.
    """
    size = seen * abs(error)
    size = np.minimum(size, np.minimum(np.quantile(size, 0.99, axis=0), scale))
    variance = np.sum(size**2, axis=0) / np.maximum(seen.sum(axis=0), 1)
    return np.asarray(np.sqrt(variance + (_LEAST_NOISE * scale) ** 2))
