"""Integrates a learnt model over sequences of thrust, and its error with it."""

from dataclasses import dataclass

import numpy as np

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.dynamics.engine import Engine

_MOST_ROWS = 8192  # steps times sequences that are linearised at once, to stay in the cache


@dataclass(frozen=True)
class Rollout:
    """The velocity after each step: (steps, n_velocities) or (sequences, steps, n_velocities).

    Attributes:
        mean: The expected velocity.
        std: Its expected error, which never falls along a sequence. None if it was not asked for.
    """

    mean: Floats
    std: Floats | None


def roll_out(engine: Engine, velocity: Floats, controls: Floats, dt: float, std: bool) -> Rollout:
    """Start at (sequences, axes) and apply (sequences, steps, other inputs), `dt` seconds each."""
    (sequences, steps, others), axes = controls.shape, velocity.shape[1]
    if not engine.version or not sequences:
        held = np.repeat(velocity[:, None], steps, axis=1)
        return Rollout(held, np.full_like(held, np.inf) if std else None)
    path = np.empty((steps + 1, axes + others, sequences))
    path[0, :axes], path[:-1, axes:] = velocity.T, controls.transpose(1, 2, 0)
    engine.advance(path, dt)
    mean = np.ascontiguousarray(path[1:, :axes].transpose(2, 0, 1))
    return Rollout(mean, _expected_error(engine, path[:-1], dt) if std else None)


def _expected_error(engine: Engine, inputs: Floats, dt: float) -> Floats:
    """Return (sequences, steps, axes) for the (steps, inputs, sequences) along the paths.

    A model that is wrong at one step is wrong in the same way at the next, so its error is a bias
    that adds up linearly. Only the rest, the noise, adds up in quadrature. Both pass through the
    linearised dynamics, so drag damps them.
    """
    (steps, _, sequences), persistence = inputs.shape, engine.persistence[:, None]
    axes, together = len(persistence), max(_MOST_ROWS // sequences, 1)
    variance, own = np.empty((steps, axes, sequences)), np.arange(axes)
    response, covariance = np.zeros((2, axes, axes, sequences))  # to the bias, and of the noise
    for first in range(0, steps, together):
        local = engine.along(inputs[first : first + together])
        transitions = np.eye(axes)[:, :, None] + dt * local.slopes
        biases = dt * np.sqrt(local.doubt + persistence * local.noise)
        noises = dt**2 * (1 - persistence) * local.noise
        for step, transition in enumerate(transitions):
            response = np.einsum("ijn,jkn->ikn", transition, response)
            covariance = np.einsum("ijn,jkn->ikn", transition, covariance)
            covariance = np.einsum("ikn,jkn->ijn", covariance, transition)
            response[own, own] += biases[step]
            covariance[own, own] += noises[step]
            # An unstable integration stays finite, so that a planner can still rank it last.
            for each in (response, covariance):
                each.clip(-LARGEST_VALUE, LARGEST_VALUE, out=each)
            variance[first + step] = np.sum(response**2, axis=1) + abs(covariance[own, own])
    return np.ascontiguousarray(np.sqrt(np.maximum.accumulate(variance)).transpose(2, 0, 1))
