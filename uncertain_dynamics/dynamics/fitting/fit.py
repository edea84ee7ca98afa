"""A model together with the buffer that it was fitted to."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.buffer import HORIZONS, PAST, Instants, Stretches
from uncertain_dynamics.dynamics.fitting.prior import Prior, actuator_precision
from uncertain_dynamics.dynamics.fitting.scaling import holding_model, rebased
from uncertain_dynamics.dynamics.fitting.sea import Sea
from uncertain_dynamics.dynamics.model.terms import Layout
from uncertain_dynamics.dynamics.model.vehicle import VehicleModel

DRAWS = 24  # from the posterior; they stand for it wherever its spread is needed
FIRST_DAMPING = 1e-2


@dataclass(frozen=True)
class Fit:
    """A model, its buffer, and how sure it is.

    Attributes:
        noise: The scale of the rollouts' errors at each horizon.
        correlation: That of each axis's errors between the horizons.
        instant_noise: That of the instants' accelerations.
        draws: Offsets from the model's parameters, and from the latest current, that are as likely
            as the data leaves them.
        weight_draws: The weights' offsets with the actuators held. The two can stand in for one
            another, so these show how well the accelerations themselves are known.
        scatter: How much the condition seems to differ between stretches.
        redundancy: How many of the stretches' errors make one independent one, as they overlap.
        damping: Levenberg and Marquardt's, as a share of the Hessian's diagonal.
        gain: The fall in the loss that the last step brought.
        admitted: Stretches, or their worth in instants, since the kernel's points were chosen.
    """

    model: VehicleModel
    stretches: Stretches
    instants: Instants
    prior: Prior
    sea: Sea
    noise: Annotated[Floats, shaped(len(HORIZONS), "velocities")]
    correlation: Annotated[Floats, shaped("velocities", len(HORIZONS), len(HORIZONS))]
    instant_noise: Annotated[Floats, shaped("velocities")]
    draws: Annotated[Floats, shaped(None, lambda known: len(known["model"].parameters) + 2)]
    weight_draws: Annotated[Floats, shaped(None, lambda known: known["model"].weights.size)]
    scatter: Annotated[Floats, shaped("parts")]
    redundancy: float = 20.0
    damping: float = FIRST_DAMPING
    gain: float = 0.0
    admitted: float = 0.0

    @classmethod
    def holding(
        cls, layout: Layout, neutral: Floats, stretches: Stretches, instants: Instants
    ) -> "Fit":
        """Return the fit that holds the velocity, with scales for these pieces and none stored.

        Rollouts that are fitted from a regression's weights end in worse optima.
        """
        model, none = holding_model(layout, neutral, stretches, instants), np.empty(0)
        return cls(
            model,
            stretches[:0],
            instants[:0],
            Prior.first_guess(layout),
            Sea(),
            noise=none,
            correlation=np.tile(np.eye(len(HORIZONS)), (layout.n_velocities, 1, 1)),
            instant_noise=np.zeros(layout.n_velocities),
            draws=none,
            weight_draws=none,
            scatter=np.zeros(layout.sizes["parts"]),
        )

    def prior_precisions(self) -> list[Floats]:
        """Return the prior's inverse covariance of each axis's weights, then of the actuators'."""
        model = self.model
        inputs = np.vstack([*self.stretches.inputs[:, PAST::10], self.instants.inputs])
        commands = (inputs / model.input_scale)[:, : model.layout.n_thrusters]
        return [*self.prior.precisions(model), actuator_precision(commands)]

    def rebased(self) -> "Fit":
        """Return nearly the same fit, with scales and kernel points that suit its buffer."""
        model, prior = rebased(self.model, self.prior, self.stretches, self.instants)
        return replace(self, model=model, prior=prior, admitted=0.0)
