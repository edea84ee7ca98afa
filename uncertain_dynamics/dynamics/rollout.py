"""Integrates a learnt model over sequences of thrust, and its error with it."""

from dataclasses import dataclass

import numpy as np

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.dynamics.engine import Engine


@dataclass(frozen=True)
class Rollout:
    """The velocity after each step: (steps, n_velocities) or (sequences, steps, n_velocities).

    Attributes:
        mean: The expected velocity.
        std: Its expected error, which never falls along a sequence. None if it was not asked for.
    """

    mean: Floats
    std: Floats | None


def roll_out(engine: Engine, velocity: Floats, controls: Floats, dt: float) -> Rollout:
    """Start at (sequences, axes) and apply (sequences, steps, other inputs), `dt` seconds each.

    A model that is wrong at one step is wrong in the same way at the next, so its error is a bias
    that adds up linearly. Only the rest, the noise, adds up in quadrature. Both pass through the
    linearised dynamics, so drag damps them.
    """
    (sequences, steps, _), axes = controls.shape, velocity.shape[1]
    mean, std = np.empty((2, sequences, steps, axes))
    if not engine.version:
        mean[:], std[:] = velocity[:, None], np.inf
        return Rollout(mean, std)
    identity = np.eye(axes)
    bias_response, noise_covariance = np.zeros((2, sequences, axes, axes))
    for step in range(steps):
        inputs = np.concatenate([velocity, controls[:, step]], axis=1)
        prediction = engine.predict(inputs)
        transition = identity + dt * engine.gradient(inputs)[:, :, :axes]
        noise = (1 - engine.persistence) * (prediction.std**2 - prediction.epistemic_std**2)
        bias = np.sqrt(prediction.std**2 - noise)
        bias_response = _bounded(transition @ bias_response + dt * bias[:, None] * identity)
        noise_covariance = _bounded(
            transition @ noise_covariance @ transition.transpose(0, 2, 1)
            + dt**2 * noise[:, None] * identity
        )
        mean[:, step] = velocity = _bounded(velocity + dt * prediction.mean)
        variance = np.sum(bias_response**2 + np.abs(noise_covariance) * identity, axis=2)
        std[:, step] = np.sqrt(variance)
    return Rollout(mean, np.maximum.accumulate(std, axis=1))


def _bounded(values: Floats) -> Floats:
    """Keep an unstable integration finite, so that a planner can still rank it last."""
    return np.asarray(np.clip(values, -LARGEST_VALUE, LARGEST_VALUE))
