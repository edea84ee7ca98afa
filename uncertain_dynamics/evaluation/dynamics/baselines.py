"""The simpler models that the learner is compared with."""

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation.dynamics.least_squares import (
    RowFunction,
    fitted,
    linear_terms,
    quadratic_terms,
    ridge,
)
from uncertain_dynamics.evaluation.dynamics.rollout_score import Windows, find_windows
from uncertain_dynamics.evaluation.dynamics.sampled_log import SampledLog
from uncertain_dynamics.recordings.dataset import Dataset

_LEARNT_WINDOWS = 2000


def accelerations(learnt: Dataset, scored: Dataset) -> dict[str, Floats]:
    """Return each baseline's accelerations at the `scored` rows."""
    rows = scored.velocity, scored.thrust, scored.context
    return {
        "mean": np.tile(learnt.acceleration.mean(axis=0), (len(scored), 1)),
        "linear": fitted(linear_terms, learnt)(*rows),
        "fossen": fitted(quadratic_terms, learnt)(*rows),
    }


def rollouts(learnt: SampledLog, scored: Windows, limit: Floats) -> dict[str, Floats]:
    """Return each baseline's velocities along the `scored` windows."""
    windows = find_windows(learnt.motion, scored.period, count=_LEARNT_WINDOWS)
    return {
        "held": scored.held,
        "fossen": integrated(fitted(quadratic_terms, learnt.table), scored, limit),
        "without_commands": _without_commands(windows, scored),
    }


def integrated(model: RowFunction, windows: Windows, limit: Floats) -> Floats:
    """Take Euler steps with a model of the acceleration. Velocities stop at ±`limit`."""
    path = [windows.start]
    for step in range(len(windows.seconds)):
        acceleration = model(path[-1], windows.thrust[:, step], windows.context[:, step])
        path.append(np.clip(path[-1] + windows.period * acceleration, -limit, limit))
    return np.stack(path[1:], axis=1)


def _without_commands(learnt: Windows | None, scored: Windows) -> Floats:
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
