"""The paper's two-class stream, which shifts in a known way, with its true probabilities."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit

from uncertain_dynamics.classifier.dirichlet import Labels
from uncertain_dynamics.core.arrays import Floats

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
        yield drawn(inputs, truth, generator)


def drawn(inputs: Floats, truth: Floats, generator: np.random.Generator) -> Batch:
    """Draw each row's label from its true probability."""
    return Batch(inputs, (generator.random(len(inputs)) < truth).astype(np.intp), truth)


def labelled(stream: Iterable[Batch]) -> list[tuple[Floats, Labels]]:
    """Return what a classifier may see of each batch."""
    return [(batch.inputs, batch.labels) for batch in stream]


def optimal_accuracies(stream: Iterable[Batch]) -> Floats:
    """Return the accuracy on each batch of a classifier that knows the concept."""
    return np.array([((batch.truth > 0.5) == batch.labels).mean() for batch in stream])
