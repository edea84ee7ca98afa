"""What the learner's rollouts are compared with."""

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation.dynamics.least_squares import (
    RowFunction,
    linear_terms,
    quadratic_terms,
    ridge,
)
from uncertain_dynamics.evaluation.dynamics.rollout_score import Windows


def integrated(model: RowFunction, windows: Windows, limit: Floats) -> Floats:
    """Take Euler steps with a model of the acceleration. Velocities stop at ±`limit`."""
    path = [windows.start]
    for step in range(len(windows.seconds)):
        acceleration = model(path[-1], windows.thrust[:, step], windows.context[:, step])
        path.append(np.clip(path[-1] + windows.period * acceleration, -limit, limit))
    return np.stack(path[1:], axis=1)


def without_commands(learnt: Windows | None, scored: Windows) -> Floats:
    """Return the best forecast of the `scored` velocities from the start of each window alone.

    The candidates are holding the velocity, and regressions of each later velocity on the first.
    They need no integration, so they cannot run away.
    """
    forecasts = [scored.held]
    if learnt is not None and learnt.velocity.shape[1:] == scored.velocity.shape[1:]:
        changes = (learnt.velocity - learnt.held).reshape(len(learnt.start), -1)
        for terms in (linear_terms, quadratic_terms):
            seen, unseen = (
                terms(each.start, each.start[:, :0], each.context[:, 0])
                for each in (learnt, scored)
            )
            forecasts.append(
                scored.held + (unseen @ ridge(seen, changes)).reshape(scored.held.shape)
            )
    return min(forecasts, key=scored.score)
