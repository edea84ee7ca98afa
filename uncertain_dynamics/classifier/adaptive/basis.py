"""The features of `adaptive`: a linear trend, and products of a grid kernel's eigenfunctions."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, product
from math import comb, isqrt, tanh
from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.classifier import grid
from uncertain_dynamics.classifier.scaling import Frame
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point

_Term: TypeAlias = dict[int, int]  # A product: input -> order of its eigenfunction.

_GRID_SIZE = 40
_LENGTHSCALE = 0.2  # On the grid's [-1, 1].
_ORDERS = 16
_SQUASH_STDS = 1.8
_TREND_STDS = 5.0

_FULL_GRID_TERMS = {1: 16, 2: 77, 3: 100}  # by inputs; more add time and no accuracy
_ORDERS_ALONE = 5
_INTERACTIONS = 128
_GRAM_ENTRIES = 2**21  # Of one expert, over all classes. Many classes get a smaller basis.

_TREND_VARIANCE = 3.0
_GRID_VARIANCE = 1.5
_INTERACTION_SHARE = 0.8
_PROBES_PER_FEATURE = 8
_PROBE_STDS = 1.2


@dataclass(frozen=True)
class GridBasis:
    """Maps d standardised inputs to m features: the d inputs, the constant 1, then products.

    Attributes:
        table: Each eigenfunction at the grid's nodes, (nodes, orders). Order 0 is the constant 1.
        factors: Each product's factors as `input * orders + order`, (m - d, most factors).
        groups: The features whose prior variances are scaled together, (m,).
        variances: Each feature's prior variance before any data, (m,).
        squash_stds: An input x lies at tanh(x / squash_stds) on the grid.
        trend_stds: Where the linear trend stops following an input.
    """

    table: Annotated[Floats, shaped(None, None)]
    factors: Annotated[NDArray[np.intp], shaped(None, None)]
    groups: Annotated[NDArray[np.intp], shaped(None)]
    variances: Annotated[Floats, shaped("groups")]
    squash_stds: float
    trend_stds: float

    def __post_init__(self) -> None:
        # Compiled code indexes with the factors, and checks no bounds.
        factors, known = self.factors, range(self.constant * self.table.shape[1])
        if len(self.table) < 4 or factors.dtype != np.intp or not np.isin(factors, known).all():
            raise ValueError("the basis names functions that it does not have")

    @property
    def size(self) -> int:
        """m, the number of features."""
        return len(self.groups)

    @property
    def constant(self) -> int:
        """The index of the feature that is always 1."""
        return self.size - len(self.factors)

    def __call__(self, standard: Floats) -> Floats:
        """Return the features, (n, m), of standardised inputs, (n, d)."""
        return _features(standard, self.table, self.factors, self.squash_stds, self.trend_stds)

    def translation(self, old: Frame, new: Frame, seed: int) -> Floats:
        """Return T, (m, m), with new features ≈ old features · T where the old frame had rows."""
        shape = (_PROBES_PER_FEATURE * self.size, len(old.centre))
        probes = old.centre + _PROBE_STDS * old.scale * np.random.default_rng(seed).normal(
            size=shape
        )
        before, after = self(old.standardise(probes)), self(new.standardise(probes))
        ridge = 1e-6 * len(probes) * np.eye(self.size)
        return np.asarray(np.linalg.solve(before.T @ before + ridge, before.T @ after), np.float64)

    @classmethod
    @lru_cache(maxsize=8)
    def suited_to(cls, n_inputs: int, n_classes: int) -> "GridBasis":
        """Return a full grid for few inputs; else a grid for each, and their interactions."""
        room = isqrt(_GRAM_ENTRIES // n_classes) - n_inputs - 1
        full = n_inputs in _FULL_GRID_TERMS
        terms = _full_grid(n_inputs) if full else _sparse_grid(n_inputs, room)
        factors = np.zeros((len(terms), max(map(len, terms))), np.intp)
        for row, term in zip(factors, terms, strict=True):
            row[: len(term)] = [axis * _ORDERS + order for axis, order in term.items()]

        roughness = np.array([sum(order**2 for order in term.values()) for term in terms])
        arity = np.array([min(len(term), 2) for term in terms])
        # A power law, as a Matérn kernel has: class boundaries are sharper than an RBF allows.
        variances = _GRID_VARIANCE / (1 + roughness) ** 1.5
        variances[arity > 0] /= n_inputs
        if not full:
            variances[arity > 1] *= _INTERACTION_SHARE / n_inputs
        bands = np.ceil(np.log2(1 + roughness) / 1.5)
        _, groups = np.unique(np.r_[np.full(n_inputs, -1), 3 * bands + arity], return_inverse=True)
        trend = np.full(n_inputs, _TREND_VARIANCE / n_inputs)
        variances = np.r_[trend, variances]
        return cls(_eigenfunctions(), factors, groups, variances, _SQUASH_STDS, _TREND_STDS)


@entry_point
def _features(
    standard: Floats,
    table: Floats,
    factors: NDArray[np.intp],
    squash_stds: float,
    trend_stds: float,
) -> Floats:
    (n_rows, n_inputs), (n_nodes, n_orders) = standard.shape, table.shape
    features, functions = np.ones((n_rows, n_inputs + len(factors))), np.empty(n_inputs * n_orders)
    for row in range(n_rows):
        for axis in range(n_inputs):
            features[row, axis] = min(max(standard[row, axis], -trend_stds), trend_stds)
            # Squashing keeps every input on the grid, and resolves most where most rows lie.
            first, weights = grid.cubic_weights(tanh(standard[row, axis] / squash_stds), n_nodes)
            for order in range(n_orders):
                value = 0.0
                for node in range(4):
                    value += weights[node] * table[first + node, order]
                functions[axis * n_orders + order] = value
        products = features[row, n_inputs:]
        for place in range(factors.shape[1]):
            for term in range(len(factors)):
                products[term] *= functions[factors[term, place]]
    return features


def _eigenfunctions() -> Floats:
    nodes = grid.nodes(_GRID_SIZE)
    kernel = np.exp(-0.5 * ((nodes[:, None] - nodes) / _LENGTHSCALE) ** 2)
    # With the constant taken out, a product that leaves out an input does not depend on it.
    centring = np.eye(_GRID_SIZE) - 1 / _GRID_SIZE
    _, vectors = grid.spectrum(centring @ kernel @ centring)
    return np.column_stack([np.ones(_GRID_SIZE), vectors[:, : _ORDERS - 1] * _GRID_SIZE**0.5])


def _full_grid(n_inputs: int) -> list[_Term]:
    """Return the smoothest products over all inputs."""
    orders = sorted(product(range(_ORDERS), repeat=n_inputs), key=lambda each: np.dot(each, each))
    return [
        {axis: order for axis, order in enumerate(each) if order}
        for each in orders[: _FULL_GRID_TERMS[n_inputs]]
    ]


def _sparse_grid(n_inputs: int, room: int) -> list[_Term]:
    """Return each input alone, then the smoothest interactions, in about `room` terms."""
    inputs = range(n_inputs)
    orders = int(np.clip(0.7 * room / n_inputs, 2, _ORDERS_ALONE))
    alone = [{axis: order} for axis in inputs for order in range(1, orders + 1)]
    room = int(np.clip(room - len(alone), 0, _INTERACTIONS))
    # Where not all pairs fit, neighbouring columns are the likeliest to belong together.
    pairs = sorted(combinations(inputs, 2), key=lambda pair: pair[1] - pair[0])
    joint = [{first: 1, second: 1} for first, second in pairs[:room]]
    if len(joint) + comb(n_inputs, 3) <= room:
        joint += [dict.fromkeys(triple, 1) for triple in combinations(inputs, 3)]
    for family in ([(1, 2), (2, 1)], [(2, 2)]):
        if len(joint) + len(family) * len(pairs) <= room:
            joint += [dict(zip(pair, each, strict=True)) for pair in pairs for each in family]
    return [{}, *alone, *joint]
