"""The features of `adaptive`: products of a grid kernel's eigenfunctions, and a linear trend."""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.arrays import Floats
from uncertain_dynamics.checkpoints import State, stored_array
from uncertain_dynamics.decision import grid

_GRID_SIZE = 40
_LENGTHSCALE = 0.2  # On the grid's [-1, 1].
_ORDERS = 16
_SQUASH_STDS = 1.6
_TREND_STDS = 5.0
_SIZE = 100  # Products of eigenfunctions, where the inputs are few enough for a full grid.
_FULL_GRID_INPUTS = 3
_ADDITIVE = 5
_PAIRED = 16
_VAR = 1.0


@dataclass(frozen=True)
class Basis:
    """Maps standardised inputs to features [trend, products].

    Attributes:
        table: Each eigenfunction at the grid's nodes, (nodes, orders). Order 0 is the constant 1.
        factors: For each product, its factors as `input * orders + order`, (products, factors).
        groups: For each feature, the group with which it shares a prior variance, (m,).
        variances: Each feature's prior variance before any data, (m,).
    """

    table: Floats
    factors: NDArray[np.intp]
    groups: NDArray[np.intp]
    variances: Floats

    @property
    def size(self) -> int:
        """m, the number of features."""
        return len(self.groups)

    def __call__(self, standard: Floats) -> Floats:
        """Return the features, (n, m), of standardised inputs, (n, d)."""
        # Squashing keeps every input on the grid, and resolves most where most rows lie.
        weights = grid.interpolation_weights(np.tanh(standard.T / _SQUASH_STDS), len(self.table))
        functions = (self.table.T @ weights.transpose(0, 2, 1)).reshape(-1, len(standard))
        products = functions[self.factors[:, 0]]
        for factor in self.factors.T[1:]:
            products *= functions[factor]
        return np.concatenate([np.clip(standard.T, -_TREND_STDS, _TREND_STDS), products]).T

    @classmethod
    def suited_to(cls, n_inputs: int) -> "Basis":
        """Return a full grid for few inputs; else a grid for each input, and pairs of inputs."""
        terms = _full_grid(n_inputs) if n_inputs <= _FULL_GRID_INPUTS else _additive(n_inputs)
        width = max(map(len, terms))
        factors = np.zeros((len(terms), width), np.intp)
        for row, term in zip(factors, terms, strict=True):
            row[: len(term)] = [axis * _ORDERS + order for axis, order in term.items()]
        roughness = np.array([sum(order**2 for order in term.values()) for term in terms])
        bands = np.ceil(np.log2(1 + roughness) / 1.5).astype(int)
        names = [(-1, 0)] * n_inputs + [
            (min(len(term), 2), band) for term, band in zip(terms, bands, strict=True)
        ]
        groups = np.array([sorted(set(names)).index(name) for name in names])
        variances = np.r_[np.ones(n_inputs), 0.5 / (1 + roughness) ** 1.5] / n_inputs
        for index, term in enumerate(terms):
            if len(term) > 1 and n_inputs > 3:
                variances[n_inputs + index] *= 2 / n_inputs
        variances[n_inputs] = 0.5
        return cls(_eigenfunctions(), factors, groups, variances * _VAR)

    @classmethod
    def stored(cls, state: State, n_inputs: int) -> "Basis":
        """Return the basis of a checkpoint, whose statistics fit no other."""
        factors = stored_array(state, "factors", None, None)
        size = n_inputs + len(factors)
        groups, variances = (stored_array(state, name, size) for name in ("groups", "variances"))
        return cls(stored_array(state, "table", None, None), factors, groups, variances)


def _eigenfunctions() -> Floats:
    nodes = grid.nodes(_GRID_SIZE)
    kernel = np.exp(-0.5 * ((nodes[:, None] - nodes) / _LENGTHSCALE) ** 2)
    # With the constant taken out, a product that leaves out an input does not depend on it.
    centring = np.eye(_GRID_SIZE) - 1 / _GRID_SIZE
    _, vectors = grid.spectrum(centring @ kernel @ centring)
    return np.column_stack([np.ones(_GRID_SIZE), vectors[:, : _ORDERS - 1] * _GRID_SIZE**0.5])


def _full_grid(n_inputs: int) -> list[dict[int, int]]:
    """Return the smoothest products, as {input: order}."""
    orders = sorted(product(range(_ORDERS), repeat=n_inputs), key=lambda each: np.dot(each, each))
    return [{axis: order for axis, order in enumerate(each) if order} for each in orders[:_SIZE]]


def _additive(n_inputs: int) -> list[dict[int, int]]:
    alone = [{axis: order} for axis in range(n_inputs) for order in range(1, _ADDITIVE + 1)]
    pairs = [{a: 1, b: 1} for a, b in combinations(range(min(n_inputs, _PAIRED)), 2)]
    return [{}, *alone, *pairs]
