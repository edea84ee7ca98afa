"""Synthetic two-class streams whose concept rotates, with their true probabilities."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit

from uncertain_dynamics.arrays import Floats
from uncertain_dynamics.decision.dirichlet import Labels

Concept: TypeAlias = Callable[[Floats], Floats]  # Rows (n, 2) -> P(label 1), (n,).

BATCHES = 40
BATCHES_PER_STEP = 10


class Batch(NamedTuple):
    """Rows, (n, d), their labels, (n,), and the true probability of label 1, (n,)."""

    inputs: Floats
    labels: Labels
    truth: Floats


def boundary(points: Floats) -> Floats:
    """σ(10 z₂). Rotated by a, this is the paper's σ(wᵀx) with w = 10 [sin a, cos a]."""
    return np.asarray(expit(10 * points[:, 1]))


def checkerboard(points: Floats) -> Floats:
    """σ(10 sin πz₁ sin πz₂), which no linear or additive model can learn."""
    return np.asarray(expit(10 * np.sin(np.pi * points).prod(axis=1)))


def rotating(
    concept: Concept,
    seed: int,
    *,
    rows: int = 200,
    batches: int = BATCHES,
    batches_per_step: int = BATCHES_PER_STEP,
    gradual: bool = False,
) -> Iterator[Batch]:
    """Yield batches uniform on [-1, 1]², while the concept turns clockwise by π/4 per step."""
    generator = np.random.default_rng(seed)
    for index in range(batches):
        angle = np.pi / 4 * (index / batches_per_step if gradual else index // batches_per_step)
        sin, cos = np.sin(angle), np.cos(angle)
        inputs = generator.uniform(-1, 1, (rows, 2))
        truth = concept(inputs @ np.array([[cos, sin], [-sin, cos]]))
        yield Batch(inputs, (generator.random(rows) < truth).astype(np.intp), truth)
