"""Euler rollouts of a plain map from velocity and inputs to acceleration, and their error."""

from abc import ABC, abstractmethod

import numpy as np

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.dynamics.interface import Observation, Plan, Prediction, Rollout


class EulerPredictor(ABC):
    """A model that knows no attitude and no lag: ν(t + dt) = ν(t) + dt · f(ν(t), inputs)."""

    @abstractmethod
    def predict(self, rows: Observation) -> Prediction:
        """Return f at (n, ...) rows."""

    @abstractmethod
    def jacobian(self, rows: Observation) -> Floats:
        """Return the derivative of f, (n, velocities, velocities + inputs)."""

    def mean(self, rows: Observation) -> Floats:
        """Return f's mean."""
        return self.predict(rows).mean

    def error_correlation(self) -> Floats | float:
        """Return the share of the noise's variance that carries over to the next step."""
        # With few samples to learn from, the model's own error outweighs the sensors' noise.
        return 1.0

    def rollout(self, plan: Plan, std: bool) -> Rollout:
        """Return (n, steps, velocities).

        A model that is wrong at one step is wrong in the same way at the next, so its error is a
        bias that adds up linearly. Only the rest, the noise, adds up in quadrature. Both pass
        through the linearised dynamics F = I + dt · ∂f/∂ν, so drag damps them.
        """
        velocity, dt, lasting = plan.start, plan.dt, self.error_correlation()
        (count, axes), steps = velocity.shape, plan.inputs.shape[1]
        mean, variance = np.empty((2, count, steps, axes))
        response, covariance = np.zeros((2, count, axes, axes))  # to the bias, and of the noise
        identity = np.eye(axes)
        for step in range(steps):
            rows = Observation(velocity, plan.inputs[:, step])
            found = self.predict(rows)
            # An unstable integration stays finite, so that a planner can still rank it last.
            mean[:, step] = velocity = _bounded(velocity + dt * found.mean)
            if not std:
                continue
            transition = identity + dt * self.jacobian(rows)[:, :, :axes]
            white = (1 - lasting) * (found.std**2 - found.epistemic_std**2)
            bias = np.sqrt(found.std**2 - white)
            response = _bounded(transition @ response + dt * bias[:, None] * identity)
            covariance = transition @ covariance @ transition.transpose(0, 2, 1)
            covariance = _bounded(covariance + dt**2 * white[:, None] * identity)
            variance[:, step] = np.sum(response**2, axis=2) + abs(covariance.diagonal(0, 1, 2))
        return Rollout(mean, np.sqrt(np.maximum.accumulate(variance, axis=1)) if std else None)


def _bounded(values: Floats) -> Floats:
    return np.asarray(np.clip(values, -LARGEST_VALUE, LARGEST_VALUE))
