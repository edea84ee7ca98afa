"""Streams beyond the paper's, on which a classifier could fail or raise a false alarm."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation.classification.shift_streams import (
    BATCHES_PER_STEP,
    Batch,
    boundary,
    drawn,
)

_REGIONS = (
    ((-0.5, 0.0), 0.5),
    ((0.5, 0.3), 0.5),
    ((0.0, 0.0), 1.0),
    ((0.0, -0.6), 0.4),
    ((0.0, 0.0), 0.2),
    ((2.0, 0.0), 1.0),
)


def checkerboard(points: Floats) -> Floats:
    """σ(10 sin πz₁ sin πz₂), which no linear or additive model can learn."""
    return np.asarray(expit(10 * np.sin(np.pi * points).prod(axis=1)))


def noisy(seed: int, *, rows: int, batches: int) -> Iterator[Batch]:
    """Yield a stationary stream, σ(x₁), in which even the best classifier errs on 38% of rows."""
    generator = np.random.default_rng(seed)
    for _ in range(batches):
        inputs = generator.uniform(-1, 1, (rows, 2))
        yield drawn(inputs, expit(inputs[:, 0]), generator)


def moving_inputs(seed: int) -> Iterator[Batch]:
    """Yield covariate shift alone: the boundary stays, and the inputs jump, shrink and spread."""
    generator = np.random.default_rng(seed)
    for centre, reach in _REGIONS:
        for _ in range(BATCHES_PER_STEP):
            inputs = centre + reach * generator.uniform(-1, 1, (200, 2))
            yield drawn(inputs, boundary(inputs), generator)
