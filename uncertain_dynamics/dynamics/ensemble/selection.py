"""Selection strategies: an admission rule paired with an eviction rule."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist, squareform

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.ensemble.buffer import Buffer
from uncertain_dynamics.dynamics.ensemble.networks import Scaling
from uncertain_dynamics.dynamics.settings import LearnerSettings


class Offer(NamedTuple):
    """A sample that is offered to a full buffer, and all that a rule may look at."""

    inputs: Floats
    uncertainty: float
    threshold: float
    buffer: Buffer
    uncertainty_at: Callable[[Floats], Floats]
    settings: LearnerSettings
    rng: np.random.Generator


def squared_distances(points: Floats) -> Floats:
    """Return (n, n) for (n, columns) points: the mean over columns, and infinity to itself."""
    squares = squareform(pdist(points, "sqeuclidean") / points.shape[1])
    np.fill_diagonal(squares, np.inf)
    return np.asarray(squares)


def _is_uncertain(offer: Offer) -> bool:
    return offer.uncertainty > offer.threshold


def _most_certain(offer: Offer) -> int | None:
    stored = offer.uncertainty_at(offer.buffer.inputs)
    index = int(stored.argmin())
    return index if offer.uncertainty > stored[index] else None


def _most_crowded(offer: Offer) -> int | None:
    """Of the closest two samples, drop the one whose second neighbour is nearer."""
    points = np.concatenate([offer.buffer.inputs, [offer.inputs]])
    squares = squared_distances(Scaling.of(points)(points))
    pair = divmod(int(squares.argmin()), len(squares))
    index = min(pair, key=lambda row: np.partition(squares[row], 1)[1])
    return index if index < len(offer.buffer) else None


ADMISSIONS: dict[str, Callable[[Offer], bool]] = {
    "all": lambda offer: True,
    "random": lambda offer: offer.rng.random() < offer.settings.probability,
    "threshold": _is_uncertain,
    "quantile": _is_uncertain,  # They differ in how the offer's threshold is set.
}

# Each gives the index of the stored sample to drop, or None to refuse the offer.
EVICTIONS: dict[str, Callable[[Offer], int | None]] = {
    "oldest": lambda offer: 0,
    "random": lambda offer: int(offer.rng.integers(len(offer.buffer))),
    "most-certain": _most_certain,
    "most-crowded": _most_crowded,
}


def select(offer: Offer) -> int | None:
    """Return the index of the stored sample that the offered one replaces, if it is accepted."""
    if not ADMISSIONS[offer.settings.admission](offer):
        return None
    return EVICTIONS[offer.settings.eviction](offer)
