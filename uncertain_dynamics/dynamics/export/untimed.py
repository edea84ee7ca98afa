"""The means of the models that were learnt without time, as expressions of their inputs."""

import numpy as np

from uncertain_dynamics.dynamics.adaptive.posterior import Posterior
from uncertain_dynamics.dynamics.ensemble.networks import Networks
from uncertain_dynamics.dynamics.export.expression import Vector, each, join
from uncertain_dynamics.dynamics.export.timed import cauchy_kernel
from uncertain_dynamics.dynamics.ranges import REACH


def posterior_mean(posterior: Posterior, inputs: Vector) -> Vector:
    """Return the mean of `Posterior.predict`."""
    basis, (slopes, offsets, absolute) = posterior.basis, posterior.basis.terms
    scaled = ((inputs - basis.centre) / basis.spread).clip(-REACH, REACH)
    first, second = (scaled @ slopes[side] + offsets[side, 0] for side in range(2))
    terms = first * (abs(second) * absolute + second * (1 - absolute))
    inverse_lengthscales = np.sqrt(basis.rates)
    kernel = cauchy_kernel(
        scaled * inverse_lengthscales, basis.scaled_points * inverse_lengthscales
    )
    return join(terms, kernel) @ posterior.weights


def networks_mean(networks: Networks, inputs: Vector) -> Vector:
    """Return the mean of `Networks.predict`."""
    scaled = (inputs - networks.inputs.centre) / networks.inputs.spread
    *hidden, (last_weights, last_biases) = networks.ensemble.layers()
    members = []
    for member in range(len(last_weights)):
        values = scaled
        for weights, biases in hidden:
            values = each("max", values @ weights[member] + biases[member], 0.0)
        members.append(values @ last_weights[member] + last_biases[member])
    mean: Vector = sum(members[1:], members[0]) / len(members)
    return mean * networks.outputs.spread + networks.outputs.centre
