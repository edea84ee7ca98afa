"""The features of the model: Fossen's terms, and a kernel around each point of the buffer."""

import math
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from uncertain_dynamics.bayes.linear import Statistics, covariance, posterior_factor
from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.ranges import REACH, Range
from uncertain_dynamics.dynamics.spacing import squared_distances

# Lengths are in half-ranges, and a distance is the root mean square over the inputs.
LEAST_SPACING = 0.1
_VELOCITY_LENGTHSCALE, _CONTROL_LENGTHSCALE = 0.9, 1.3
_KNOTS = (-0.5, 0.5)
_SPLINE_SIZE = 0.5
_NUGGET = 1e-4
# From a quiet vehicle with much that the terms miss, to a short, noisy log that supports a plane.
PRIOR_PRECISIONS = np.array(
    [[0.3, 0.3, 0.002], [0.3, 0.3, 0.02], [0.3, 0.3, 0.5], [0.1, 0.1, 50], [3, 30, 300]]
)


class Hyperparameters(NamedTuple):
    """What gives a model's numbers their meaning. A model keeps those that it started with.

    Attributes:
        lengthscales: The kernel's, in half-ranges, (inputs,).
        knots: Where each control's quadratic spline bends, in half-ranges.
        spline_size: Multiplies the spline's terms. Smaller terms have a stronger prior.
        nugget: Added to the kernel matrix's diagonal, to keep it invertible.
        prior_precisions: The candidate priors, relative to the noise, (candidates, 3): on the
            linear terms, on the other terms, and on the kernel.
    """

    lengthscales: Floats
    knots: Floats
    spline_size: float
    nugget: float
    prior_precisions: Floats

    @classmethod
    def default(cls, n_inputs: int, n_velocities: int) -> "Hyperparameters":
        """Return those of a new model."""
        lengthscales = np.full(n_inputs, _CONTROL_LENGTHSCALE)
        lengthscales[:n_velocities] = _VELOCITY_LENGTHSCALE
        return cls(lengthscales, np.array(_KNOTS), _SPLINE_SIZE, _NUGGET, PRIOR_PRECISIONS)

    @classmethod
    def from_state(cls, state: State, n_inputs: int) -> "Hyperparameters":
        """Rebuild an `_asdict()`."""
        stored = cls(
            stored_array(state, "lengthscales", n_inputs),
            stored_array(state, "knots", None),
            float(state["spline_size"]),
            float(state["nugget"]),
            stored_array(state, "prior_precisions", None, 3),
        )
        if not min(stored.lengthscales.min(), stored.prior_precisions.min(), stored.nugget) > 0:
            raise ValueError("a lengthscale or a prior is not positive")
        return stored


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


def _fossen_terms(zeros: Floats, n_velocities: int, knots: Floats, spline_size: float) -> Terms:
    """Return a constant, each x and x·|x|, the velocities' products, and a spline per control."""
    *inputs, one = np.eye(len(zeros) + 1)
    terms = [(one, one, 0), *((x, one, 0) for x in inputs)]
    terms += [(x, y, 0) for x, y in combinations(inputs[:n_velocities], 2)]
    for x, zero in zip(inputs[:n_velocities], np.clip(zeros, -1, 1), strict=False):
        terms.append((x - zero * one, x - zero * one, 1))
    for x in inputs[n_velocities:]:
        # A command's neutral value is unknown, and thrust ahead differs from thrust astern.
        terms += [(x, x, 1), (spline_size * x, x, 0)]
        terms += [(spline_size * (x - knot * one), x - knot * one, 1) for knot in knots]
    first, second, absolute = zip(*terms, strict=True)
    factors = np.array([first, second]).transpose(0, 2, 1)
    return Terms(factors[:, :-1].copy(), factors[:, -1:].copy(), np.array(absolute, float))


class Basis:
    """Maps inputs to (n, n_terms + points) features. It is never altered.

    The kernel is Cauchy's, 1 / (1 + d² / l²): a mixture of RBF kernels of every lengthscale.
    """

    def __init__(
        self, covered: Range, points: Floats, n_velocities: int, hyperparameters: Hyperparameters
    ) -> None:
        self.hyperparameters = hyperparameters
        self.covered, self.points, self.n_velocities = covered, points, n_velocities
        self.centre, self.spread = covered.centre, covered.spread
        self.scaled_points = self.scaled(points)
        self.terms = _fossen_terms(
            -self.centre / self.spread,
            n_velocities,
            hyperparameters.knots,
            hyperparameters.spline_size,
        )
        self.n_terms = len(self.terms.absolute)
        self.size = self.n_terms + len(points)
        self.rates = 1 / (len(self.centre) * hyperparameters.lengthscales**2)
        self._cross = -2 * (self.rates * self.scaled_points).T
        self._norms = 1 + self.scaled_points**2 @ self.rates

    def state(self) -> State:
        """Return all that `from_state` needs."""
        return {
            "covered": np.array(self.covered),
            "points": self.points,
            "hyperparameters": self.hyperparameters._asdict(),
        }

    @classmethod
    def from_state(cls, state: State, n_inputs: int, n_velocities: int) -> "Basis":
        """Rebuild a `state()`."""
        covered = Range(*stored_array(state, "covered", 2, n_inputs))
        points = stored_array(state, "points", None, n_inputs)
        hyperparameters = Hyperparameters.from_state(state["hyperparameters"], n_inputs)
        return cls(covered, points, n_velocities, hyperparameters)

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
        nugget = self.hyperparameters.nugget * np.eye(len(self.points))
        return self._kernel(self.scaled_points) + nugget

    @cached_property
    def kernel_inverse(self) -> Floats:
        """The inverse of `kernel_matrix`."""
        return covariance(posterior_factor(self.kernel_matrix, 0.0))

    @cached_property
    def spacing(self) -> float:
        """The distance between the closest two points; infinite for a single one."""
        return math.sqrt(squared_distances(self.scaled_points).min())

    def prior_precision(self, on_linear: float, on_curved: float, on_kernel: float) -> Floats:
        """Return the weights' prior precision, (size, size), relative to the noise's."""
        precision, terms = np.zeros((self.size, self.size)), np.arange(self.n_terms)
        precision[terms, terms] = np.where(terms <= len(self.centre), on_linear, on_curved)
        np.multiply(on_kernel, self.kernel_matrix, out=precision[self.n_terms :, self.n_terms :])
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
        statistics = Statistics.of(self.features(probes), other.features(probes))
        return statistics.posterior_mean(self.prior_precision(1e-7, 1e-7, 1e-6))

    def _clipped(self, inputs: Floats) -> Floats:
        # Quadratic terms extrapolate wildly.
        return np.asarray(np.minimum(np.maximum(self.scaled(inputs), -REACH), REACH))

    def _kernel(self, scaled: Floats) -> Floats:
        denominator = scaled @ self._cross
        denominator += self._norms
        denominator += ((scaled * scaled) @ self.rates)[:, None]
        return np.asarray(np.reciprocal(denominator, out=denominator))
