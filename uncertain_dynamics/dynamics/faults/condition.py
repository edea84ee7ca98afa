"""A Kalman filter on what changes slowly under a fixed model: the current, and the condition.

Its state is the current's two components and then the condition. It measures the error of a
rollout over each second.
"""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.buffer import Stretches
from uncertain_dynamics.dynamics.fitting.posterior import Posterior
from uncertain_dynamics.dynamics.fitting.sea import USUAL_CURRENT, WANDER_MEMORY
from uncertain_dynamics.dynamics.fitting.sensitivity import sensitivity
from uncertain_dynamics.dynamics.model.vehicle import BUOYANCY, healthy

WINDOW = (20,)  # The one horizon of a window, in ticks.
CURRENT, CONDITION = slice(0, 2), slice(2, None)
CORRELATED = 4.0  # windows whose errors count as one independent error
_DRIFT = 0.1  # by which a thrust or the drag may change in an hour, as a share
_BUOYANCY_DRIFT = 0.01  # m/s² in an hour
_LEAST_WANDER = 0.01  # m/s, where there is a current at all
_NOISE_MEMORY = 120  # windows
_QUIET = 4.0  # times less than the buffer's may the variance be, in quiet motion
_MODEL_ERROR_MEMORY = 30.0  # windows for which the model's own error stays the same
_WELL_KNOWN = 0.25  # relative_error
_INERTIA_MEMORY = 30  # windows
_OUTLIER = 3.0  # deviations


class Residuals(NamedTuple):
    """Of n windows. Each array starts with (n, velocities).

    Attributes:
        error: The measured velocity less the predicted one; 0 where none was measured.
        slopes: The prediction's derivative by the filter's state.
        model_error: Its change under each of the model's draws, scaled so that the squares sum to
            its variance.
    """

    error: Floats
    slopes: Floats
    model_error: Floats


@dataclass(frozen=True)
class ConditionFilter:
    """A Kalman filter on the current, each thrust, the drag and the buoyancy.

    `noise` is the variance of a window's error; 0 before there is a model.
    """

    mean: Annotated[Floats, shaped(lambda known: 2 + known["parts"])]
    covariance: Annotated[Floats, shaped("mean", "mean")]
    noise: Annotated[Floats, shaped("velocities")]

    @classmethod
    def first(cls, n_velocities: int, n_thrusters: int) -> "ConditionFilter":
        """Return a healthy vehicle in an unknown current."""
        mean = np.append(np.zeros(2), healthy(n_thrusters))
        return cls(mean, np.zeros((len(mean), len(mean))), np.zeros(n_velocities)).in_new_water()

    def in_new_water(self) -> "ConditionFilter":
        """Forget the current."""
        return self.with_current(np.zeros(2), USUAL_CURRENT**2 * np.eye(2))

    def with_current(self, current: Floats, covariance: Floats) -> "ConditionFilter":
        """Take over a (2,) current that was estimated elsewhere."""
        mean, joint = self.mean.copy(), self.covariance.copy()
        joint[CURRENT], joint[:, CURRENT] = 0.0, 0.0
        mean[CURRENT], joint[CURRENT, CURRENT] = current, covariance
        return ConditionFilter(mean, joint, self.noise)

    def residuals(self, posterior: Posterior, windows: Stretches) -> Residuals:
        """Roll the model out over windows, in this current and condition."""
        state = np.tile(self.mean, (len(windows), 1))
        windows = replace(windows, current=state[:, CURRENT], condition=state[:, CONDITION])
        found, seen = sensitivity(posterior.model, windows, WINDOW), windows.seen[:, 0]
        slopes = np.concatenate([found.by_current, found.by_condition], axis=2)
        if not posterior.has_turned:
            slopes[:, :, CURRENT] = 0  # The model has the current in it, and cannot tell it apart.
        model_error = (
            found.by_model @ posterior.fit.draws[:, :-2].T / np.sqrt(len(posterior.fit.draws))
        )
        error = seen * (windows.targets - found.predicted)[:, 0]
        return Residuals(error, seen[:, :, None] * slopes, seen[:, :, None] * model_error)

    def variance(self, posterior: Posterior) -> Floats:
        """Return that of a window's error, (velocities,). It is no less than the fit's own."""
        return np.asarray(np.maximum(self.noise, posterior.noise_at(seconds=1) ** 2 / _QUIET))

    def after(self, posterior: Posterior, window: Residuals) -> tuple["ConditionFilter", float]:
        """Take in one window. Also return its largest error, in deviations.

        A part that the model knows only vaguely is held, since the model's errors would move it.
        """
        error, slopes, model_error = (part[0] for part in window)
        covariance = self.covariance + np.diag(process_noise(posterior))
        noise, model_variance = self.variance(posterior), np.sum(model_error**2, axis=1)
        explained = np.sum(slopes @ covariance * slopes, axis=1)
        innovation = error**2 / (noise + model_variance + explained)
        scattered = np.sum((slopes[:, CONDITION] * posterior.fit.scatter) ** 2, axis=1)
        # A wild error is given the variance that would make it an ordinary one.
        measured = (CORRELATED * (noise + scattered) + _MODEL_ERROR_MEMORY * model_variance) * max(
            innovation.max() / _OUTLIER**2, 1
        )
        shared = slopes @ covariance
        gain = np.linalg.solve(shared @ slopes.T + np.diag(measured), shared).T
        gain[CONDITION] *= posterior.relative_error[:, None] < _WELL_KNOWN
        kept = np.eye(len(gain)) - gain @ slopes
        covariance = kept @ covariance @ kept.T + gain * measured @ gain.T
        noise = noise * (
            1 + (error != 0) * (np.minimum(innovation, _OUTLIER**2) - 1) / _NOISE_MEMORY
        )
        mean = self.mean + gain @ error
        mean[CONDITION][:BUOYANCY] *= 1 - _common_change(mean[CONDITION]) / _INERTIA_MEMORY
        return ConditionFilter(mean, covariance, noise), float(np.sqrt(innovation.max()))


def _common_change(condition: Floats) -> float:
    """Return the share by which every working thruster and the drag have changed alike.

    That would be a change of inertia. In steady motion only the sensors' noise suggests one, and
    it always pushes the same way, so the filter lets it fade.
    """
    change = condition[:BUOYANCY][condition[:BUOYANCY] > 0.75] - 1
    return float(np.clip(0, change.min(), change.max())) if len(change) > 1 else 0.0


def process_noise(posterior: Posterior) -> Floats:
    """Return the variance that each part of the state gains in a second."""
    variances = np.full(2 + len(posterior.fit.scatter), _DRIFT**2 / 3600)
    variances[-1] = _BUOYANCY_DRIFT**2 / 3600
    variances[CONDITION] *= posterior.relative_error < _WELL_KNOWN
    wander = max(posterior.fit.sea.wander, _LEAST_WANDER * posterior.fit.sea.flows)
    variances[CURRENT] = 2 * wander**2 / WANDER_MEMORY
    return variances
