"""The features of the model: Fossen's terms, and a kernel around each point of the buffer."""

import math
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve, cholesky, lapack

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.ranges import REACH, Range
from uncertain_dynamics.dynamics.spacing import squared_distances

# Lengths are in half-ranges, and a distance is the root mean square over the inputs.
LEAST_SPACING = 0.1
_VELOCITY_LENGTHSCALE, _CONTROL_LENGTHSCALE = 0.9, 1.3
_NUGGET = 1e-4  # Keeps the kernel matrix invertible.
_KNOTS = (-0.5, 0.5)
_SPLINE_SIZE = 0.5  # Smaller terms have a stronger prior.


class Terms(NamedTuple):
    """Each term is a product of two affine functions of the scaled inputs.

    Attributes:
        slopes: (2, inputs, terms).
        offsets: (2, 1, terms).
        absolute: 1 where the second factor is taken without its sign, else 0; (terms,).
    """

    slopes: Floats
    offsets: Floats
    absolute: Floats


def _fossen_terms(zeros: Floats, n_velocities: int) -> Terms:
    """Return a constant, each x and x·|x|, the velocities' products, and a spline per control."""
    *inputs, one = np.eye(len(zeros) + 1)
    terms = [(one, one, 0), *((x, one, 0) for x in inputs)]
    terms += [(x, y, 0) for x, y in combinations(inputs[:n_velocities], 2)]
    for x, zero in zip(inputs[:n_velocities], np.clip(zeros, -1, 1), strict=False):
        terms.append((x - zero * one, x - zero * one, 1))
    for x in inputs[n_velocities:]:
        # A command's neutral value is unknown, and thrust ahead differs from thrust astern.
        terms += [(x, x, 1), (_SPLINE_SIZE * x, x, 0)]
        terms += [(_SPLINE_SIZE * (x - knot * one), x - knot * one, 1) for knot in _KNOTS]
    first, second, absolute = zip(*terms, strict=True)
    factors = np.array([first, second]).transpose(0, 2, 1)
    return Terms(factors[:, :-1].copy(), factors[:, -1:].copy(), np.array(absolute, float))


def inverse(matrix: Floats) -> Floats:
    """Invert a positive definite matrix. The result is exactly symmetric."""
    lower = lapack.dpotri(cholesky(matrix.T, lower=True, check_finite=False), lower=True)[0]
    full = lower + lower.T
    np.fill_diagonal(full, lower.diagonal())
    return np.ascontiguousarray(full)


class Basis:
    """Maps inputs to (n, n_terms + points) features. It is never altered.

    The kernel is Cauchy's, 1 / (1 + d² / l²): a mixture of RBF kernels of every lengthscale.
    """

    def __init__(self, covered: Range, points: Floats, n_velocities: int) -> None:
        self.covered, self.points, self.n_velocities = covered, points, n_velocities
        self.centre, self.spread = covered.centre, covered.spread
        self.scaled_points = self.scaled(points)
        self.terms = _fossen_terms(-self.centre / self.spread, n_velocities)
        self.n_terms = len(self.terms.absolute)
        self.size = self.n_terms + len(points)
        lengthscales = np.full(len(self.centre), _CONTROL_LENGTHSCALE)
        lengthscales[:n_velocities] = _VELOCITY_LENGTHSCALE
        self.rates = 1 / (len(lengthscales) * lengthscales**2)
        self._cross = -2 * (self.rates * self.scaled_points).T
        self._norms = 1 + self.scaled_points**2 @ self.rates

    def state(self) -> State:
        """Return all that `from_state` needs."""
        return {"covered": np.array(self.covered), "points": self.points}

    @classmethod
    def from_state(cls, state: State, n_inputs: int, n_velocities: int) -> "Basis":
        """Rebuild a `state()`."""
        covered = Range(*stored_array(state, "covered", 2, n_inputs))
        return cls(covered, stored_array(state, "points", None, n_inputs), n_velocities)

    def scaled(self, inputs: Floats) -> Floats:
        """Map the covered range to [-1, 1]."""
        return (inputs - self.centre) / self.spread

    def distance(self, inputs: Floats, others: Floats) -> float:
        """Return how far (inputs,) lie from the nearest of the points and (n, inputs) `others`."""
        offsets = np.concatenate([self.scaled_points, self.scaled(others)]) - self.scaled(inputs)
        return math.sqrt(np.einsum("ij,ij->i", offsets, offsets).min() / len(inputs))

    def features(self, inputs: Floats) -> Floats:
        """Return (n, size) for (n, inputs)."""
        scaled = self._clipped(inputs)
        first, second = scaled @ self.terms.slopes + self.terms.offsets
        terms = first * np.where(self.terms.absolute, abs(second), second)
        return np.concatenate([terms, self._kernel(scaled)], axis=1)

    def gradient(self, inputs: Floats, weights: Floats) -> Floats:
        """Return the derivative of `features(inputs) @ weights`, (n, outputs, inputs)."""
        scaled = self._clipped(inputs)
        first, second = scaled @ self.terms.slopes + self.terms.offsets
        sign = np.where(self.terms.absolute, np.sign(second), 1)
        on_terms, on_points = np.split(weights, [self.n_terms])
        steepness = -2 * self._kernel(scaled) ** 2
        slopes = (steepness @ on_points)[:, :, None] * (self.rates * scaled)[:, None]
        for values, directions, factors in (
            (sign * second, self.terms.slopes[0].T, on_terms),
            (sign * first, self.terms.slopes[1].T, on_terms),
            (-steepness, self.rates * self.scaled_points, on_points),
        ):
            slopes += np.tensordot(values, factors[:, :, None] * directions[:, None], 1)
        return np.asarray(slopes * ((abs(scaled) < REACH) / self.spread)[:, None])

    @cached_property
    def kernel_matrix(self) -> Floats:
        """The kernel between the points, (points, points)."""
        return self._kernel(self.scaled_points) + _NUGGET * np.eye(len(self.points))

    @cached_property
    def kernel_inverse(self) -> Floats:
        """The inverse of `kernel_matrix`."""
        return inverse(self.kernel_matrix)

    @cached_property
    def spacing(self) -> float:
        """The distance between the closest two points; infinite for a single one."""
        return math.sqrt(squared_distances(self.scaled_points).min())

    def with_prior(
        self, gram: Floats, on_linear: float, on_curved: float, on_kernel: float
    ) -> Floats:
        """Return `gram` plus the weights' prior precision, for strengths relative to the noise."""
        precision, terms = gram.copy(), np.arange(self.n_terms)
        precision[terms, terms] += np.where(terms <= len(self.centre), on_linear, on_curved)
        precision[self.n_terms :, self.n_terms :] += on_kernel * self.kernel_matrix
        return precision

    def map_to(self, other: "Basis", inputs: Floats) -> Floats:
        """Return T with other's features ≈ these features · T, around the points and `inputs`."""
        if other.covered is self.covered:
            # Only the points differ. Those that stay map to themselves, and the rest by Nyström.
            same = (self.points[:, None] == other.points).all(axis=2)
            mapping, new = block_diag(np.eye(self.n_terms), same), ~same.any(axis=0)
            mapping[self.n_terms :, self.n_terms :][:, new] = (
                self.kernel_inverse @ self._kernel(other.scaled_points[new]).T
            )
            return np.asarray(mapping)
        probes = np.concatenate([self.points, inputs])
        features = self.features(probes)
        factor = cho_factor(self.with_prior(features.T @ features, 1e-7, 1e-7, 1e-6))
        return np.asarray(cho_solve(factor, features.T @ other.features(probes)))

    def _clipped(self, inputs: Floats) -> Floats:
        # Quadratic terms extrapolate wildly.
        return np.asarray(np.minimum(np.maximum(self.scaled(inputs), -REACH), REACH))

    def _kernel(self, scaled: Floats) -> Floats:
        denominator = scaled @ self._cross
        denominator += self._norms
        denominator += ((scaled * scaled) @ self.rates)[:, None]
        return np.asarray(np.reciprocal(denominator, out=denominator))
