"""An ensemble of MLPs between a scaling of its inputs and one of its outputs."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from uncertain_dynamics.checkpoints.codec import Known, State, Stored, shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.ensemble.euler import EulerPredictor
from uncertain_dynamics.dynamics.interface import Observation, Prediction
from uncertain_dynamics.dynamics.mlp import Ensemble
from uncertain_dynamics.dynamics.settings import LearnerSettings


@dataclass(frozen=True)
class Scaling:
    """Maps (n, columns) values to (values - centre) / spread."""

    centre: Annotated[Floats, shaped(None)]
    spread: Annotated[Floats, shaped("centre")]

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


def _ensemble(
    n_inputs: int, n_outputs: int, settings: LearnerSettings, generator: np.random.Generator
) -> Ensemble:
    sizes = (n_inputs, *[settings.units] * settings.hidden_layers, n_outputs)
    backend, device = settings.backend, settings.device
    try:
        return Ensemble(sizes, settings.members, generator, backend=backend, device=device)
    except (AssertionError, ImportError, RuntimeError, ValueError) as error:
        # torch has all of these for a device that is absent.
        cause = str(error).splitlines()[0]
        raise InputError(f"cannot use {backend} on '{device}': {cause}") from None


def _loaded(state: State, known: Known) -> Ensemble:
    sizes = known["channels"], known["velocities"]
    ensemble = _ensemble(*sizes, known["settings"], np.random.default_rng(0))
    ensemble.restore(state)
    if not ensemble.finite():
        raise ValueError("the networks are not finite")
    return ensemble


@dataclass(frozen=True)
class Networks(EulerPredictor):
    """A deep ensemble from velocity and inputs to acceleration. It is copied to be trained.

    `error_variance` is the mean square of its recent errors.
    """

    ensemble: Annotated[Ensemble, Stored(_loaded, Ensemble.state)]
    inputs: Scaling
    outputs: Scaling
    error_variance: Annotated[Floats, shaped("velocities")]

    @classmethod
    def random(
        cls,
        n_inputs: int,
        n_outputs: int,
        settings: LearnerSettings,
        generator: np.random.Generator,
    ) -> "Networks":
        """Return untrained networks."""
        scalings = Scaling.identity(n_inputs), Scaling.identity(n_outputs)
        ensemble = _ensemble(n_inputs, n_outputs, settings, generator)
        return cls(ensemble, *scalings, np.zeros(n_outputs))

    def members(self, inputs: Floats) -> tuple[Floats, Floats]:
        """Return the members' mean and standard deviation, each (n, outputs)."""
        mean, spread = self.ensemble.predict(self.inputs(inputs))
        return mean * self.outputs.spread + self.outputs.centre, spread * self.outputs.spread

    def uncertainty(self, inputs: Floats) -> Floats:
        """Return the members' scaled standard deviation, averaged over the outputs, (n,)."""
        return np.asarray((self.members(inputs)[1] / self.outputs.spread).mean(axis=1))

    def predict(self, rows: Observation) -> Prediction:
        mean, spread = self.members(np.hstack([rows.velocity, rows.inputs]))
        return Prediction(mean, spread, np.sqrt(spread**2 + self.error_variance))

    def jacobian(self, rows: Observation) -> Floats:
        inputs = np.hstack([rows.velocity, rows.inputs])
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
