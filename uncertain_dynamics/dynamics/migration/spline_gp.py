"""The model that formats 1 and 2 kept for rows without a time: splines and a sparse GP.

The vehicle model has no such splines, so it cannot predict exactly the same. This one answers
until the learner has learnt again. Its numbers are what those files mean: never change them.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Annotated

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve
from scipy.spatial.distance import cdist
from scipy.special import softmax

from uncertain_dynamics.checkpoints.codec import State, shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.ensemble.euler import EulerPredictor
from uncertain_dynamics.dynamics.export.expression import Vector, join
from uncertain_dynamics.dynamics.export.vehicle import cauchy_kernel
from uncertain_dynamics.dynamics.interface import Observation, Prediction

_REACH = 3.0  # half-ranges, at which an input is clipped
_MOST_WIDENING = 10.0
_NUDGE = 1e-5  # half-ranges, for a central difference


@dataclass(frozen=True)
class SplineGP(EulerPredictor):
    """f = φ(x) · weights, with the variance noise² · (φᵀ · covariance · φ + prior_variance).

    x is the velocity and the inputs, in half-ranges from their centre.

    Attributes:
        version: The learner's, when the file was saved.
        factors: Each term is the product of two affine functions of x.
        absolute: 1 where the second is taken without its sign.
        points: The kernel's, in lengthscales.
    """

    version: int
    centre: Annotated[Floats, shaped("channels")]
    spread: Annotated[Floats, shaped("channels")]
    absolute: Annotated[Floats, shaped(None)]
    factors: Annotated[Floats, shaped(2, lambda known: known["channels"] + 1, "absolute")]
    lengthscales: Annotated[Floats, shaped("channels")]
    points: Annotated[Floats, shaped(None, "channels")]
    noise: Annotated[Floats, shaped("velocities")]
    correlation: Annotated[Floats, shaped("velocities")]
    weights: Annotated[Floats, shaped(None, "velocities")]
    covariance: Annotated[Floats, shaped("weights", "weights")]
    prior_variance: float

    def predict(self, rows: Observation) -> Prediction:
        x = self.scaled(np.hstack([rows.velocity, rows.inputs]))
        features = self.features(x)
        form = np.sum(features @ self.covariance * features, axis=1, keepdims=True)
        farthest = abs(x).max(axis=1, keepdims=True, initial=_REACH) / _REACH
        variance = np.maximum(form + self.prior_variance, 1e-12)
        variance *= np.minimum(farthest, _MOST_WIDENING) ** 2
        stds = self.noise * np.sqrt([variance, 1 + variance])
        return Prediction(features @ self.weights, *stds)

    def jacobian(self, rows: Observation) -> Floats:
        x = self.scaled(np.hstack([rows.velocity, rows.inputs]))
        changes = [
            (self.features(x + nudge) - self.features(x - nudge)) @ self.weights
            for nudge in _NUDGE * np.eye(len(self.centre))
        ]
        return np.asarray(np.stack(changes, axis=2) / (2 * _NUDGE * self.spread))

    def error_correlation(self) -> Floats:
        return self.correlation

    def expression(self, inputs: Vector) -> Vector:
        """Return the mean, for the exports."""
        x = ((inputs - self.centre) / self.spread).clip(-_REACH, _REACH)
        first, second = (x @ factor[:-1] + factor[-1] for factor in self.factors)
        terms = first * (abs(second) * self.absolute + second * (1 - self.absolute))
        return join(terms, cauchy_kernel(x / self.lengthscales, self.points)) @ self.weights

    def scaled(self, inputs: Floats) -> Floats:
        """Return x."""
        return (inputs - self.centre) / self.spread

    def features(self, x: Floats) -> Floats:
        """Return φ, (n, terms + points)."""
        x = np.clip(x, -_REACH, _REACH)
        first, second = x @ self.factors[:, :-1] + self.factors[:, -1:]
        squares = cdist(x / self.lengthscales, self.points, "sqeuclidean")
        return np.hstack([first * np.where(self.absolute, abs(second), second), 1 / (1 + squares)])


def solved(engine: State, axes: int, version: int) -> SplineGP:
    """Solve for the weights, from the sums that the file holds of each state of the vehicle."""
    memory, calibration = engine["memory"], engine["calibration"]
    basis, recent = memory["basis"], memory["recent"]
    settings, (centre, spread) = basis["hyperparameters"], _halves(basis["covered"])
    lengthscales = settings["lengthscales"] * np.sqrt(len(centre))
    model = SplineGP(
        version,
        centre,
        spread,
        *_terms(np.clip(-centre / spread, -1, 1), axes, settings),
        lengthscales,
        (basis["points"] - centre) / spread / lengthscales,
        calibration["noise"] * _halves(memory["covered"])[1][-axes:],
        np.sin(np.pi / 2 * np.maximum(calibration["agreement"], 0)),
        np.empty(0),
        np.empty(0),
        0.0,
    )
    n_terms, features = len(model.absolute), model.features(model.scaled(recent[:, :-axes]))
    kernel = model.features(model.scaled(basis["points"]))[:, n_terms:]
    kernel += settings["nugget"] * np.eye(len(kernel))

    def solve(expert: State, prior: Floats, values: Floats) -> Floats:
        gram = np.zeros((features.shape[1],) * 2)
        gram[np.tril_indices(len(gram))] = expert["gram"]
        on_terms = np.where(np.arange(n_terms) <= len(centre), *prior[:2])
        gram += features.T @ features + block_diag(np.diag(on_terms), prior[2] * kernel)
        return np.asarray(cho_solve(cho_factor(gram, lower=True), values))

    # After an alarm several states of the vehicle were on trial, and their blend predicted.
    competing = slice(None) if memory["on_trial"] else slice(-1, None)
    experts, priors = memory["experts"][competing], settings["prior_precisions"]
    shares, weights = softmax(memory["log_weights"][competing]), 0.0
    for share, expert in zip(shares, experts, strict=True):
        moment = expert["moment"] + features.T @ recent[:, -axes:]
        for prior, part in zip(priors, softmax(expert["scores"], axis=0), strict=True):
            weights = weights + share * part * solve(expert, prior, moment)
    leader = experts[int(shares.argmax())]
    prior = np.exp(softmax(leader["scores"], axis=0).mean(axis=1) @ np.log(priors))
    covariance = solve(leader, prior, np.eye(features.shape[1]))
    covariance[n_terms:, n_terms:] -= np.linalg.inv(kernel) / prior[2]
    return replace(
        model,
        weights=np.asarray(weights),
        covariance=covariance,
        prior_variance=float(1 / prior[2]),
    )


def _halves(covered: Floats) -> tuple[Floats, Floats]:
    low, high = covered
    return (high + low) / 2, np.maximum((high - low) / 2, 1e-9 * abs(high) + 1e-12)


def _terms(zeros: Floats, axes: int, settings: State) -> tuple[Floats, Floats]:
    """Return a constant, each x and x·|x|, the velocities' products, and a spline per command."""
    *inputs, one = np.eye(len(zeros) + 1)
    size = settings["spline_size"]
    terms = [(one, one, 0), *((x, one, 0) for x in inputs)]
    terms += [(x, y, 0) for x, y in combinations(inputs[:axes], 2)]
    terms += [(x - at * one, x - at * one, 1) for x, at in zip(inputs[:axes], zeros, strict=False)]
    for x in inputs[axes:]:
        terms += [(x, x, 1), (size * x, x, 0)]
        terms += [(size * (x - knot * one), x - knot * one, 1) for knot in settings["knots"]]
    first, second, absolute = zip(*terms, strict=True)
    return np.array(absolute, float), np.array([first, second]).transpose(0, 2, 1).copy()
