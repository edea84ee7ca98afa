"""The classical baseline: least squares on the terms of Fossen's vehicle model.

The terms are the textbook's, in the log's own units. They are apart from the learner's on purpose,
so that a change to the learner never moves what it is compared with.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.recordings.dataset import Dataset

# A function of (n, channels) velocity, thrust and context.
RowFunction: TypeAlias = Callable[[Floats, Floats, Floats], Floats]

# In units of one row's mean square per term, so that it means the same in any units.
_RIDGE = 1.0


def linear_terms(velocity: Floats, thrust: Floats, context: Floats) -> Floats:
    """Return (n, terms) for (n, channels): 1 and each x."""
    return np.hstack([np.ones((len(velocity), 1)), velocity, thrust, context])


def quadratic_terms(velocity: Floats, thrust: Floats, context: Floats) -> Floats:
    """Return (n, terms) for (n, channels): 1, each x and x·|x|, and products of velocities."""
    linear = linear_terms(velocity, thrust, context)
    first, second = np.triu_indices(velocity.shape[1], k=1)
    products = velocity[:, first] * velocity[:, second]
    return np.hstack([linear, (linear * np.abs(linear))[:, 1:], products])


def ridge_weights(gram: Floats, moment: Floats, count: int) -> Floats:
    """Return (terms, outputs) from FᵀF and FᵀY of `count` rows. An all-zero term gets no weight."""
    mean_squares = np.diag(gram) / max(count, 1)
    prior = np.diag(_RIDGE * np.where(mean_squares > 0, mean_squares, 1))
    return np.asarray(np.linalg.solve(gram + prior, moment), np.float64)


def ridge(terms: Floats, targets: Floats) -> Floats:
    """Return the (terms, outputs) weights for (n, terms) and (n, outputs) rows."""
    return ridge_weights(terms.T @ terms, terms.T @ targets, len(terms))


def fitted(terms: RowFunction, data: Dataset) -> RowFunction:
    """Return the model of the accelerations of `data` that is linear in `terms`."""
    weights = ridge(terms(data.velocity, data.thrust, data.context), data.acceleration)
    return lambda velocity, thrust, context: terms(velocity, thrust, context) @ weights
