"""The mean of the thesis's ensembles, as an expression of their inputs."""

from uncertain_dynamics.dynamics.ensemble.networks import Networks
from uncertain_dynamics.dynamics.export.expression import Vector, each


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
