"""An ensemble of MLPs between a scaling of its inputs and one of its outputs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.mlp import Ensemble


class Scaling(NamedTuple):
    """Maps (n, columns) values to (values - centre) / spread."""

    centre: Floats
    spread: Floats

    @classmethod
    def identity(cls, columns: int) -> "Scaling":
        """Leave values as they are."""
        return cls(np.zeros(columns), np.ones(columns))

    @classmethod
    def of(cls, values: Floats) -> "Scaling":
        """Standardise these rows. A constant column is only centred."""
        return cls(values.mean(axis=0), np.where(np.ptp(values, axis=0), values.std(axis=0), 1.0))

    def __call__(self, values: Floats) -> Floats:
        return (values - self.centre) / self.spread


@dataclass(frozen=True)
class Networks:
    """A trained ensemble, which is copied and never trained in place."""

    ensemble: Ensemble
    inputs: Scaling
    outputs: Scaling

    def predict(self, inputs: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the spread of the members, each (n, outputs)."""
        mean, spread = self.ensemble.predict(self.inputs(inputs))
        return mean * self.outputs.spread + self.outputs.centre, spread * self.outputs.spread

    def gradient(self, inputs: Floats) -> Floats:
        """Return the mean's derivative, (n, outputs, inputs), by backpropagation."""
        *hidden, (last, _) = self.ensemble.layers()
        total = np.zeros((len(inputs), last.shape[2], inputs.shape[1]))
        scaled = self.inputs(inputs).astype(np.float32)
        for member, output_weights in enumerate(last):
            values, active = scaled, []
            for weights, biases in hidden:
                values = np.maximum(values @ weights[member] + biases[member], 0)
                active.append(values > 0)
            slope = output_weights.T
            for (weights, _), passed in zip(hidden[::-1], active[::-1], strict=True):
                slope = np.tensordot(slope * passed[:, None], weights[member].T, 1)
            total += slope
        return np.asarray(total / len(last) * self.outputs.spread[:, None] / self.inputs.spread)
