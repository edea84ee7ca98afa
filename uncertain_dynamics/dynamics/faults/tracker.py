"""A Kalman filter on what changes slowly under a fixed model: the current, and the condition.

Its state is the current's two components and then the condition. It measures the error of a
rollout over each second.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.timed.forecast import Belief
from uncertain_dynamics.dynamics.timed.model import BUOYANCY, healthy
from uncertain_dynamics.dynamics.timed.sea import USUAL_CURRENT, WANDER_MEMORY
from uncertain_dynamics.dynamics.timed.sensitivity import sensitivity
from uncertain_dynamics.dynamics.timed.stretches import Stretches

WINDOW = (20,)  # The one horizon of a window, in ticks.
CURRENT, CONDITION = slice(0, 2), slice(2, None)
CORRELATED = 4.0  # windows whose errors count as one independent error
_DRIFT = 0.1  # by which a thrust or the drag may change in an hour, as a share
_BUOYANCY_DRIFT = 0.01  # m/s² in an hour
_LEAST_WANDER = 0.01  # m/s, where there is a current at all
_NOISE_MEMORY = 120  # windows
_QUIET = 4.0  # times less than the buffer's may the variance be, in quiet motion
_LASTING_DOUBT = 30.0  # windows for which the model's own error stays the same
_WELL_KNOWN = 0.25  # vagueness
_INERTIA_MEMORY = 30  # windows
_OUTLIER = 3.0  # deviations


class Residuals(NamedTuple):
    """Of n windows. Each array starts with (n, velocities).

    Attributes:
        error: The measured velocity less the predicted one; 0 where none was measured.
        slopes: The prediction's derivative by the tracker's state.
        doubt: Its change under each of the model's draws, scaled so that the squares add up to
            its variance.
    """

    error: Floats
    slopes: Floats
    doubt: Floats


class Track(NamedTuple):
    """It is never altered.

    Attributes:
        mean: (2 + thrusters + 2,).
        covariance: Of `mean`.
        noise: (velocities,), the variance of a window's error; 0 before there is a model.
    """

    mean: Floats
    covariance: Floats
    noise: Floats

    @classmethod
    def first(cls, n_velocities: int, n_thrusters: int) -> "Track":
        """Return a healthy vehicle in an unknown current."""
        mean = np.append(np.zeros(2), healthy(n_thrusters))
        return cls(mean, np.zeros((len(mean), len(mean))), np.zeros(n_velocities)).in_new_water()

    def in_new_water(self) -> "Track":
        """Forget the current."""
        return self.with_current(np.zeros(2), USUAL_CURRENT**2 * np.eye(2))

    def with_current(self, current: Floats, covariance: Floats) -> "Track":
        """Take over a (2,) current that was estimated elsewhere."""
        mean, joint = self.mean.copy(), self.covariance.copy()
        joint[CURRENT], joint[:, CURRENT] = 0.0, 0.0
        mean[CURRENT], joint[CURRENT, CURRENT] = current, covariance
        return Track(mean, joint, self.noise)

    def residuals(self, belief: Belief, windows: Stretches) -> Residuals:
        """Roll the model out over windows, in this current and condition."""
        state = np.tile(self.mean, (len(windows), 1))
        windows = replace(windows, current=state[:, CURRENT], condition=state[:, CONDITION])
        found, seen = sensitivity(belief.model, windows, WINDOW), windows.seen[:, 0]
        slopes = np.concatenate([found.by_current, found.by_condition], axis=2)
        if not belief.has_turned:
            slopes[:, :, CURRENT] = 0  # The model has the current in it, and cannot tell it apart.
        doubt = found.by_model @ belief.draws[:, :-2].T / np.sqrt(len(belief.draws))
        error = seen * (windows.targets - found.predicted)[:, 0]
        return Residuals(error, seen[:, :, None] * slopes, seen[:, :, None] * doubt)

    def variance(self, belief: Belief) -> Floats:
        """Return that of a window's error, (velocities,). It is no less than the fit's own."""
        return np.asarray(np.maximum(self.noise, belief.noise[2] ** 2 / _QUIET))

    def after(self, belief: Belief, window: Residuals) -> tuple["Track", float]:
        """Take in one window. Also return its largest error, in deviations.

        A part that the model knows only vaguely is held, since the model's errors would move it.
        """
        error, slopes, doubt = (part[0] for part in window)
        covariance = self.covariance + np.diag(process_noise(belief))
        noise, unsure = self.variance(belief), np.sum(doubt**2, axis=1)
        explained = np.sum(slopes @ covariance * slopes, axis=1)
        surprise = error**2 / (noise + unsure + explained)
        scattered = np.sum((slopes[:, CONDITION] * belief.scatter) ** 2, axis=1)
        # A wild error is given the variance that would make it an ordinary one.
        measured = (CORRELATED * (noise + scattered) + _LASTING_DOUBT * unsure) * max(
            surprise.max() / _OUTLIER**2, 1
        )
        shared = slopes @ covariance
        gain = np.linalg.solve(shared @ slopes.T + np.diag(measured), shared).T
        gain[CONDITION] *= belief.vagueness[:, None] < _WELL_KNOWN
        kept = np.eye(len(gain)) - gain @ slopes
        covariance = kept @ covariance @ kept.T + gain * measured @ gain.T
        noise = noise * (1 + (error != 0) * (np.minimum(surprise, _OUTLIER**2) - 1) / _NOISE_MEMORY)
        mean = self.mean + gain @ error
        mean[CONDITION][:BUOYANCY] *= 1 - _common_change(mean[CONDITION]) / _INERTIA_MEMORY
        return Track(mean, covariance, noise), float(np.sqrt(surprise.max()))


def _common_change(condition: Floats) -> float:
    """Return the share by which every working thruster and the drag have changed alike.

    That would be a change of inertia. In steady motion only the sensors' noise suggests one, and
    it always pushes the same way, so the tracker lets it fade.
    """
    change = condition[:BUOYANCY][condition[:BUOYANCY] > 0.75] - 1
    return float(np.clip(0, change.min(), change.max())) if len(change) > 1 else 0.0


def process_noise(belief: Belief) -> Floats:
    """Return the variance that each part of the state gains in a second."""
    variances = np.full(2 + len(belief.scatter), _DRIFT**2 / 3600)
    variances[-1] = _BUOYANCY_DRIFT**2 / 3600
    variances[CONDITION] *= belief.vagueness < _WELL_KNOWN
    wander = max(belief.sea.wander, _LEAST_WANDER * belief.sea.flows)
    variances[CURRENT] = 2 * wander**2 / WANDER_MEMORY
    return variances
