"""The model that predictions come from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uncertain_dynamics.bayes import linear
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.adaptive.basis import Basis
from uncertain_dynamics.dynamics.adaptive.paths import Paths
from uncertain_dynamics.dynamics.ranges import REACH

_MOST_WIDENING = 10.0  # A cap is needed, as an input that never varied has a range near zero.
_BLOCK = 512  # rows at a time, which bounds the memory of a large request


@dataclass(frozen=True)
class Posterior:
    """A sparse GP whose variance is in units of the noise's, and so serves every axis.

    Attributes:
        basis: Its features φ.
        weights: The mean is φ · weights, (features, axes).
        covariance: With `prior_variance`, the variance is φᵀ · covariance · φ + prior_variance.
        prior_variance: The kernel's, which remains far from every point.
    """

    basis: Basis
    weights: Floats
    covariance: Floats
    prior_variance: float

    @classmethod
    def of(
        cls, basis: Basis, weights: Floats, gram: Floats, prior_precision: Floats
    ) -> "Posterior":
        """Add to the weights' variance the part of the kernel's that the points do not span.

        This is the deterministic training conditional. `prior_precision` is (3,), as a row of
        `Hyperparameters.prior_precisions` is.
        """
        factor = linear.posterior_factor(gram, basis.prior_precision(*prior_precision))
        covariance, on_kernel = linear.covariance(factor), prior_precision[-1]
        covariance[basis.n_terms :, basis.n_terms :] -= basis.kernel_inverse / on_kernel
        return cls(basis, weights, covariance, float(1 / on_kernel))

    def predict(self, inputs: Floats) -> tuple[Floats, Floats]:
        """Return the mean, (n, axes), and its variance, (n, 1)."""
        if len(inputs) > _BLOCK:
            blocks = np.split(inputs, range(_BLOCK, len(inputs), _BLOCK))
            means, variances = zip(*map(self.predict, blocks), strict=True)
            return np.concatenate(means), np.concatenate(variances)
        features = self.basis.features(inputs)
        form = ((features @ self.covariance) * features).sum(axis=1, keepdims=True)
        return features @ self.weights, self.variance(form, self.basis.scaled(inputs))

    @cached_property
    def paths(self) -> Paths:
        """The same model, for rollouts."""
        return Paths(self.basis, self.weights, self.covariance)

    def variance(self, form: Floats, scaled: Floats) -> Floats:
        """Complete φᵀ · covariance · φ, (n, 1, ...), at `scaled` inputs, (n, inputs, ...)."""
        variance = np.maximum(form + self.prior_variance, 1e-12)
        # Beyond the reach the inputs are clipped, so the deviation is widened with the distance.
        farthest = abs(scaled).max(axis=1, keepdims=True, initial=REACH)
        return np.asarray(variance * np.minimum(farthest / REACH, _MOST_WIDENING) ** 2)
