"""What is assumed of a vehicle before its data, and how the data revises that.

Each weight has a variance of its own, which evidence maximisation (MacKay, 1992) moves toward
weight² / γ. γ, from 0 to 1, is how well the data determines the weight. One that the data says
nothing about keeps the variance that is usual for its kind on its axis.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.linalg import block_diag

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting import ties
from uncertain_dynamics.dynamics.model.terms import Kind, Layout
from uncertain_dynamics.dynamics.model.vehicle import VehicleModel

# The first guess at the size of a weight of each kind, in scales per second.
_DEVIATION = {
    Kind.BIAS: 0.1,
    Kind.DRAG: 0.5,
    Kind.CORIOLIS: 0.2,
    Kind.RESTORING: 5.0,  # The tilt is not scaled, and is mostly small.
    Kind.THRUST: 0.6,
    Kind.LIFT: 0.2,
    Kind.FIN: 0.05,
    Kind.COUPLING: 0.05,
    Kind.OTHER: 0.03,
}
# For fins on a hull that must have them. With less, a fin is learnt as a thruster, and seems to
# fail at low speed. On other vehicles, and on surge, so much would let them mimic a propeller.
_SURE_FIN = 0.3
_KERNEL_DEVIATION = 0.03
_GEOMETRY_ERROR = 0.1  # of an axis's largest thrust weight: the first guess at `ties.py`'s r
_LEAST_MISPLACED = 0.35  # With less, a wrong geometry shrinks the weights, and they stay shrunk.
_KIND_COUNT = 4.0  # The usual variance counts as much as this many determined weights.
# Of an axis's largest thrust weight. Thrusters that a mixer drives together would otherwise have
# all of their effect given to a few, and the rest be sure of having none.
_LEAST_THRUST = 0.6
_GUESS_COUNT = 0.2  # The first guess counts as much as this many, within a kind.
_LOG_BIAS = 1.0  # The logarithm of a normal value's square is lower than its variance's.
# Of the first guess, for the kinds that every vehicle has and for the rest. Below these, what early
# data has ruled out would never come back.
_LEAST_SHARES, _LEAST_KERNEL_DEVIATION = (0.3, 0.1), 0.005
_NUGGET = 1e-4  # Keeps the kernel matrix invertible.
_VARIANCES = (1e-10, 1e4)
_LEAST_DISTINCT = 0.01  # of an actuator's own variance, which even a copy of a command leaves it

# For each parameter of an actuator: its usual value, the deviation that all of a vehicle's
# actuators share, the deviation of each from the others, its least value and its greatest.
ACTUATOR_PRIOR = np.array(
    [
        [0.0, 0.02, 0.05, -1.0, 1.0],  # neutral, in scales
        [0.01, 0.1, 0.03, 0.0, 0.6],  # dead band, in scales
        [0.0, 0.15, 0.07, 0.0, 1.5],  # offset, s; a false one lets the fit mimic an autopilot
        [math.log(0.25), 1.0, 0.3, math.log(0.02), math.log(4.0)],  # lag, log s
        [0.5, 0.4, 0.25, 0.0, 1.0],  # curvature
        [0.0, 0.15, 0.1, -0.9, 0.9],  # asymmetry
    ]
)


@dataclass(frozen=True)
class Prior:
    """The variances of each term's weight and of the kernel's function, in (scales per second)²."""

    terms: Annotated[Floats, shaped("velocities", "n_terms")]
    kernel: Annotated[Floats, shaped("velocities")]

    @classmethod
    def first_guess(cls, layout: Layout) -> "Prior":
        """Return the prior before any data."""
        deviations = np.array([_DEVIATION[kind] for kind in Kind])[layout.kinds]
        if "q" in (layout.axes or ()) and layout.n_thrusters < layout.n_velocities:
            steered = np.array(layout.axes)[:, None] != "u"
            deviations[steered & (layout.kinds == Kind.FIN)] = _SURE_FIN
        return cls(deviations**2, np.full(layout.n_velocities, _KERNEL_DEVIATION**2))

    @property
    def wants_kernel(self) -> bool:
        """Whether the data has shown anything that the terms miss and the kernel could cover."""
        return bool(self.kernel.max() > (1.5 * _LEAST_KERNEL_DEVIATION) ** 2)

    def precisions(self, model: VehicleModel) -> Floats:
        """Return the inverse covariance of each axis's weights, (velocities, weights, weights)."""
        (axes, width), terms = model.weights.shape, self.terms.shape[1]
        weights = np.zeros((axes, width, width))
        weights[:, :terms, :terms] = list(map(ties.tied_precision, self.terms, _ties(model)))
        weights[:, terms:, terms:] = kernel_matrix(model) / self.kernel[:, None, None]
        return weights

    def revised(self, model: VehicleModel, covariances: list[Floats]) -> "Prior":
        """Take one step of evidence maximisation, given each axis's posterior covariance."""
        axes, n_terms = self.terms.shape
        found = map(ties.departures, model.weights, covariances, self.terms, _ties(model))
        weights, remaining = np.stack(list(found), axis=1)
        determined = np.clip(1 - remaining / self.terms, 0, 1)
        squares, tied = weights**2, ties.tied(model.layout)
        misplaced = np.hypot(_GEOMETRY_ERROR * _largest_tied(model), _LEAST_MISPLACED)
        guess = np.where(tied, misplaced**2, self.first_guess(model.layout).terms)
        groups = model.layout.kinds + len(Kind) * (np.arange(axes)[:, None] + axes * tied)

        def by_kind(values: Floats) -> Floats:
            return np.asarray(np.bincount(groups.ravel(), values.ravel())[groups])

        # A mean of logarithms, so that one large weight does not free all of its kind.
        own = np.log(squares / np.maximum(determined, 1e-9) + _VARIANCES[0]) + _LOG_BIAS
        usual = np.exp(
            (by_kind(determined * own) + _GUESS_COUNT * np.log(guess))
            / (by_kind(determined) + _GUESS_COUNT)
        )
        usual = np.maximum(usual, guess * np.where(model.layout.kinds < Kind.FIN, *_LEAST_SHARES))
        terms = (squares + _KIND_COUNT * usual) / (determined + _KIND_COUNT)
        is_thrust = (model.layout.kinds == Kind.THRUST) & ~tied
        largest = np.max(squares * is_thrust, axis=1, keepdims=True)
        terms = np.maximum(terms, _LEAST_THRUST**2 * largest * is_thrust)

        kernel, gram = self.kernel.copy(), kernel_matrix(model)
        for axis, weights in enumerate(model.weights[:, n_terms:] if len(gram) else []):
            count = len(gram) - np.sum(covariances[axis][n_terms:, n_terms:] * gram) / kernel[axis]
            kernel[axis] = (weights @ gram @ weights + 0.01 * kernel[axis]) / (max(count, 0) + 0.01)
        return Prior(np.clip(terms, *_VARIANCES), np.clip(kernel, _LEAST_KERNEL_DEVIATION**2, 1.0))


def kernel_matrix(model: VehicleModel) -> Floats:
    """Return the kernel between the model's points, (points, points)."""
    return model.kernel(model.points) + _NUGGET * np.eye(len(model.points))


def actuator_precision(commands: Floats) -> Floats:
    """Return the inverse covariance of the actuators' parameters, for (n, thrusters) in scales.

    An actuator may differ from the others as far as its command does: by the share of its variance
    that theirs leave unexplained. Two that a mixer drives together would otherwise get unlike lags
    and opposite weights, which is a lead.
    """
    centred = commands - commands.mean(axis=0)
    covariance = centred.T @ centred / len(centred) + 1e-6 * np.eye(commands.shape[1])
    unexplained = 1 / (covariance.diagonal() * np.linalg.inv(covariance).diagonal())
    distinct = np.diag(np.maximum(unexplained, _LEAST_DISTINCT))
    kinds = (shared**2 + own**2 * distinct for shared, own in ACTUATOR_PRIOR[:, 1:3])
    return np.asarray(np.linalg.inv(block_diag(*kinds)))


def _largest_tied(model: VehicleModel) -> Floats:
    tied = ties.tied(model.layout)
    return np.asarray(abs(model.weights[:, : tied.shape[1]] * tied).max(axis=1, keepdims=True))


def _ties(model: VehicleModel) -> Floats:
    """Return each axis's pattern, times the deviation of its unknown factor."""
    return np.asarray(
        ties.patterns(model) * np.hypot(_largest_tied(model), _DEVIATION[Kind.THRUST])
    )


def prior_mean(model: VehicleModel) -> Floats:
    """Return the weights and actuators' parameters of a vehicle that holds its velocity."""
    actuators = np.repeat(ACTUATOR_PRIOR[:, 0], model.layout.n_thrusters)
    return np.concatenate([np.zeros(model.weights.size), actuators])


def bounds(model: VehicleModel) -> Floats:
    """Return the least and the greatest value of each parameter, (2, parameters)."""
    weights = np.tile([[-np.inf], [np.inf]], model.weights.size)
    weights[1, model.layout.drag_weights(model.weights.shape[1])] = 0  # Drag takes energy away.
    actuators = np.repeat(ACTUATOR_PRIOR[:, 3:], model.layout.n_thrusters, axis=0).T
    return np.hstack([weights, actuators])
