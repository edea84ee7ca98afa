"""One Dirichlet GP with structured kernel interpolation and exact updates (Stanton et al., 2021).

With the grid's kernel K = UΛUᵀ and interpolation weights W, the GP is a linear model on the
features Φ = WUΛ^½ with a standard normal prior.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.classifier import dirichlet, grid
from uncertain_dynamics.classifier.dirichlet import ClassPosteriors, Labels, Likelihood, Statistics
from uncertain_dynamics.classifier.paper import hyperparameters
from uncertain_dynamics.classifier.paper.hyperparameters import RbfParameters
from uncertain_dynamics.core.arrays import Floats

_FULL_GRID_SIZES = {1: 64, 2: 32, 3: 16}
_ADDITIVE_GRID_SIZE = 24
_NEGLIGIBLE = 1e-6  # Of the largest eigenvalue.
_MOST_FEATURES = 512
_FITTED_ROWS = 400
_SHORTEST_IN_CELLS = 1.5


def grid_size(n_inputs: int) -> int:
    """Return the nodes along each axis."""
    return _FULL_GRID_SIZES.get(n_inputs, _ADDITIVE_GRID_SIZE)


def is_additive(n_inputs: int) -> bool:
    """Whether a full grid is too large, so that the kernel is a mean of one kernel per axis."""
    return n_inputs not in _FULL_GRID_SIZES


@dataclass(frozen=True)
class GridFeatures:
    """Φ for a kernel that factorises over axes, so that no matrix has the full grid's size.

    Attributes:
        table: UΛ^½ of one axis, (nodes, rank).
        orders: For a full grid, the column of `table` that each axis gives to a feature, (d, m).
    """

    table: Annotated[Floats, shaped(lambda known: grid_size(known["features"]), None)]
    orders: Annotated[NDArray[np.intp], shaped(None, None)]

    @classmethod
    def of(cls, n_inputs: int, kernel: RbfParameters, full_rank: bool = False) -> "GridFeatures":
        """Return the features of an RBF kernel, less the negligible ones unless `full_rank`."""
        size = grid_size(n_inputs)
        values, vectors = grid.spectrum(hyperparameters.grid_kernel(size, kernel.lengthscale))
        axes = 1 if is_additive(n_inputs) else n_inputs
        joint = reduce(np.multiply.outer, [values] * axes)
        kept = np.argsort(-joint, axis=None, kind="stable")
        if not full_rank:
            kept = kept[joint.flat[kept] > _NEGLIGIBLE * joint.max()]
            kept = kept[: _MOST_FEATURES * axes // n_inputs]
        orders = np.array(np.unravel_index(kept, joint.shape))
        variance = (kernel.variance * axes / n_inputs) ** (1 / axes)
        table = (vectors * np.sqrt(values * variance))[:, : orders.max() + 1]
        return cls(np.ascontiguousarray(table), orders)

    def __call__(self, weights: Floats) -> Floats:
        """Return Φ, (n, m), from each axis's interpolation weights, (d, n, nodes)."""
        axes = weights @ self.table
        if is_additive(len(weights)):
            return np.hstack(list(axes))
        factors = [axis[:, order] for axis, order in zip(axes, self.orders, strict=True)]
        return np.asarray(reduce(np.multiply, factors))

    def one(self, n_inputs: int) -> Floats:
        """Return the weights, (m,), whose function is nearest to 1 everywhere."""
        # The table's columns are orthogonal, and interpolation reproduces a constant.
        along_axis = np.linalg.lstsq(self.table, np.ones(len(self.table)), rcond=None)[0]
        if is_additive(n_inputs):
            return np.tile(along_axis / n_inputs, n_inputs)
        return np.asarray(along_axis[self.orders].prod(axis=0))


def interpolate(points: Floats) -> Floats:
    """Return each axis's interpolation weights, (d, n, nodes), for points, (n, d)."""
    return grid.interpolation_weights(points.T, grid_size(points.shape[1]))


def fitted_features(
    points: Floats, labels: Labels, likelihood: Likelihood, seed: int
) -> GridFeatures:
    """Return the features of the kernel under which a batch is most likely."""
    n_inputs = points.shape[1]
    rows = np.random.default_rng(seed).permutation(len(points))[:_FITTED_ROWS]
    kernel = hyperparameters.fit(
        points[rows],
        *likelihood.regression(labels[rows]),
        additive=is_additive(n_inputs),
        shortest=_SHORTEST_IN_CELLS * 2 / (grid_size(n_inputs) - 3),
    )
    return GridFeatures.of(n_inputs, kernel)


@dataclass(frozen=True)
class GridGP:
    """A GP that has seen every batch from `start` on. `weights` come from `interpolate`."""

    start: int
    features: GridFeatures
    statistics: Statistics

    @classmethod
    def of(
        cls,
        features: GridFeatures,
        weights: Floats,
        labels: Labels,
        likelihood: Likelihood,
        start: int = 0,
    ) -> "GridGP":
        """Return the GP that has seen one batch."""
        return cls(start, features, likelihood.statistics(features(weights), labels))

    def updated(self, weights: Floats, labels: Labels, likelihood: Likelihood) -> "GridGP":
        """Apply Bayes's rule for one more batch."""
        batch = likelihood.statistics(self.features(weights), labels)
        return replace(self, statistics=self.statistics + batch)

    @cached_property
    def posterior(self) -> ClassPosteriors:
        """The weights' mean, and the evidence."""
        return dirichlet.posterior(self.statistics, self._prior_precision)

    def latent(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the latent mean, less the constant, and the variance, each (n, classes)."""
        features = self.features(weights)
        whiteners = (
            dirichlet.whitener(gram, self._prior_precision) for gram in self.statistics.gram
        )
        variances = [((each @ features.T) ** 2).sum(axis=0) for each in whiteners]
        return features @ self.posterior.mean.T, np.column_stack(variances)

    def probabilities(self, weights: Floats) -> Floats:
        """Return the predictive probabilities, (n, classes)."""
        return dirichlet.expected_softmax(*self.latent(weights))

    @property
    def _prior_precision(self) -> Floats:
        return np.ones(self.statistics.gram.shape[-1])
