"""The loss of a model's rollouts over the buffer, and its gradient and Hessian.

A tether, a wave or the wind pushes for seconds, so a rollout's errors are correlated in time. A fit
that ignores this learns part of the autopilot that answers them. So each axis's errors are whitened
first, as in the prediction-error method (Ljung, System Identification, ch. 13). The loss on what is
left is Student's t, which a few wild measurements cannot rule. Its parameters are the model's
weights, its actuators' parameters, and then two components of the current for each epoch.
"""

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.buffer import SECONDS, Stretches
from uncertain_dynamics.dynamics.fitting.sensitivity import predicted, sensitivity
from uncertain_dynamics.dynamics.model.vehicle import VehicleModel

FREEDOM = 8.0  # Student's degrees of freedom
FEW = 11  # stretches, which show neither the errors' correlation nor the actuators' timing
_CHUNK = 16  # stretches differentiated at once, to stay in the cache
LEAST_NOISE = 1e-3  # scales; no model is exact, even on exact data
_LEAST_WHITE = 0.002  # of an error's variance counts as independent, or the fit chases fine detail
# The first error shows the disturbance that was there at the start, which an autopilot has already
# answered. So it serves mainly to whiten the later ones, and counts for less itself.
_FIRST_WEIGHT = 0.6
_RARELY_SEEN = 0.1  # of the stretches; a horizon that has fewer takes the next one's noise
_BLOCK = 20.0  # s; errors further apart than this count as independent
_LEAST_REDUNDANCY = 2.0  # of one stretch's horizons, since a fit's own errors understate it


def whiteners(noise: Floats, correlation: Floats, seen: Floats) -> Floats:
    """Return what makes each stretch's errors independent, (n, velocities, horizons, horizons).

    `noise` is (horizons, velocities), `correlation` (velocities, horizons, horizons) and `seen`
    (n, horizons, velocities). What was not seen gets a row and a column of zeros. Each result has a
    deviation of 1, but for the first horizon's, which has `_FIRST_WEIGHT`.
    """
    present = seen.transpose(0, 2, 1)
    pairs, identity = present[..., None] * present[..., None, :], np.eye(len(noise))
    result = np.tile(np.linalg.inv(np.linalg.cholesky(correlation)), (len(seen), 1, 1, 1))
    partial = ~present.all(axis=2)
    own = np.where(pairs, correlation, identity)[partial]
    result[partial] = np.linalg.inv(np.linalg.cholesky(own))
    result[:, :, 0] *= _FIRST_WEIGHT
    return np.ascontiguousarray(np.tril(result * pairs) / noise.T[:, None])


def whitened(mixing: Floats, values: Floats) -> Floats:
    """Apply `whiteners` to (n, horizons, velocities, ...) values."""
    return np.asarray(np.einsum("nahk,nka...->nha...", mixing, values))


def leverage(error: Floats, spread: Floats) -> Floats:
    """Return what each stretch has to teach: the model's variance on it, in units of the noise's.

    Both are whitened, (..., horizons, velocities). An error that neither explains counts for less,
    so that a sensor's fault does not look like news.
    """
    plausible = (FREEDOM + 1) / (FREEDOM + error**2 / (1 + spread**2))
    return np.asarray(np.mean(plausible * np.log1p(spread**2), axis=(-2, -1)))


class RolloutLoss:
    """The loss, linearised at one model. It counts the stretches as independent.

    With `plain`, it takes the errors of one stretch as independent too.

    Attributes:
        error: (stretches, horizons, velocities), measured less predicted.
        noise: (horizons, velocities), their scale.
        correlation: (velocities, horizons, horizons).
        hessian: (parameters, parameters), Gauss and Newton's.
        gradients: (stretches, parameters), that of each one's log likelihood.
        scatter: (parts,), how much more the condition seems to differ between stretches than the
            noise explains. It is near 1 for a part that does nothing.
    """

    def __init__(
        self, model: VehicleModel, buffer: Stretches, epoch: NDArray[np.int64], plain: bool = False
    ) -> None:
        self._buffer, self._epoch = buffer, epoch
        self.error = buffer.targets - predicted(model, buffer)
        self.noise, self.correlation = _spread(self.error, buffer.seen, model.velocity_scale, plain)
        self._mixing = whiteners(self.noise, self.correlation, buffer.seen)
        self._white = whitened(self._mixing, self.error)
        # The square roots of the weights under which least squares takes a step on Student's loss.
        self._roots = np.sqrt((FREEDOM + 1) / (FREEDOM + self._white**2))
        mixing = self._mixing * self._roots.transpose(0, 2, 1)[..., None]
        residuals = (self._roots * self._white).reshape(len(buffer), 1, -1)
        self._size = size = model.weights.size + model.actuators.size
        total = size + 2 * (int(epoch.max()) + 1)
        self.hessian, self.gradients = np.zeros((total, total)), np.zeros((len(buffer), total))
        self._slopes = []
        excess, informed = np.zeros((2, buffer.condition.shape[1]))
        for first in range(0, len(buffer), _CHUNK):
            rows = slice(first, first + _CHUNK)
            _, single, by_current, by_condition, *_ = sensitivity(
                model, buffer[rows], mixing=mixing[rows]
            )
            self._slopes.append((rows, single, by_current))
            by_model, residual = single.astype(float), residuals[rows]
            flat, across = by_model.reshape(-1, size), by_current.transpose(0, 2, 1)
            self.hessian[:size, :size] += flat.T @ flat
            self.gradients[rows, :size] = (residual @ by_model)[:, 0]
            shared, own, gradients = across @ by_model, across @ by_current, residual @ by_current
            for index, number in enumerate(epoch[rows]):
                pair = slice(size + 2 * number, size + 2 * number + 2)
                self.hessian[pair, :size] += shared[index]
                self.hessian[pair, pair] += own[index]
                self.gradients[first + index, pair] = gradients[index, 0]
            # A part that varies by s has a gradient of the variance information + (s·information)².
            information = np.sum(by_condition**2, axis=1)
            excess += np.sum((residual @ by_condition)[:, 0] ** 2 - information, axis=0)
            informed += np.sum(information**2, axis=0)
        self.hessian[:size, size:] = self.hessian[size:, :size].T
        variance = (np.maximum(excess, 0) + len(buffer)) / (informed + len(buffer))
        self.scatter = np.minimum(np.sqrt(variance), 1)
        if not np.isfinite(self.hessian).all():
            raise np.linalg.LinAlgError("the rollouts' derivatives are not finite")

    def of(self, error: Floats) -> float:
        """Return the loss of other errors on the same stretches, at the same noise."""
        return float(_student(whitened(self._mixing, error)).sum())

    def leverage(self, draws: Floats) -> Floats:
        """Return each stretch's `leverage`, for (n, parameters) draws from the posterior."""
        on_model = draws[:, : self._size].T.astype(np.float32)
        flows = draws[:, self._size :].reshape(len(draws), -1, 2)[:, self._epoch].transpose(1, 2, 0)
        changes = [
            by_model @ on_model + by_current @ flows[rows]
            for rows, by_model, by_current in self._slopes
        ]
        spread = np.sqrt(np.mean(np.concatenate(changes) ** 2, axis=2)).reshape(self.error.shape)
        return leverage(self._white, spread / self._roots)

    def redundancy(self, covariance: Floats) -> float:
        """Return how many errors it takes to make one independent one.

        It compares how the gradient varies between blocks of time with what independent errors
        would give, as the sandwich estimator does. The fit has used up one block's freedom.
        """
        clock = self._buffer.clock
        gradients = np.add.reduceat(
            self.gradients, np.flatnonzero(np.diff(clock // _BLOCK, prepend=-1))
        )
        varied = np.sum(gradients @ covariance * gradients) / max(
            np.sum(covariance * self.hessian), 1e-9
        )
        overlap = np.maximum(1 - abs(clock[:, None] - clock) / SECONDS, 0).sum(axis=1)
        blocks = max(len(gradients), 2)
        return float(max(varied, _LEAST_REDUNDANCY * overlap.mean()) * blocks / (blocks - 1))


def profile_loss(model: VehicleModel, buffer: Stretches, plain: bool) -> Floats:
    """Return each axis's negative log likelihood under the noise that suits this very model.

    Unlike `RolloutLoss`, it can compare models that are far apart.
    """
    error = buffer.targets - predicted(model, buffer)
    mixing = whiteners(*_spread(error, buffer.seen, model.velocity_scale, plain), buffer.seen)
    precisions = np.where(buffer.seen, mixing.diagonal(axis1=2, axis2=3).transpose(0, 2, 1), 1.0)
    return np.asarray(np.sum(_student(whitened(mixing, error)) - np.log(precisions), axis=(0, 1)))


def _student(white: Floats) -> Floats:
    return np.asarray((FREEDOM + 1) / 2 * np.log1p(white**2 / FREEDOM))


def _spread(error: Floats, seen: Floats, scale: Floats, plain: bool) -> tuple[Floats, Floats]:
    """Return the errors' scale, and their correlation shrunk toward the identity."""
    noise, is_rare = robust_rms(error, seen, scale), seen.mean(axis=0) < _RARELY_SEEN
    for horizon in reversed(range(len(noise) - 1)):
        noise[horizon] = np.where(is_rare[horizon], noise[horizon + 1], noise[horizon])
    errors = np.clip(seen * error / noise, -3, 3).T
    errors /= np.maximum(np.linalg.norm(errors, axis=2, keepdims=True), 1e-12)
    kept = 0.0 if plain else max(1 - max((FEW / len(error)) ** 3, _LEAST_WHITE), 0)
    return noise, np.where(np.eye(len(noise)), 1.0, kept * errors @ errors.transpose(0, 2, 1))


def robust_rms(error: Floats, seen: Floats, scale: Floats) -> Floats:
    """Return the RMS error without its wildest hundredth, over the first index.

    Student's likeliest scale would be that of the quiet stretches, and make outliers of the rest.
    """
    size = seen * abs(error)
    size = np.minimum(size, np.minimum(np.quantile(size, 0.99, axis=0), scale))
    variance = np.sum(size**2, axis=0) / np.maximum(seen.sum(axis=0), 1)
    return np.asarray(np.sqrt(variance + (LEAST_NOISE * scale) ** 2))
