"""The one description of a model from which every export is written."""

from collections.abc import Callable
from dataclasses import dataclass

from uncertain_dynamics.core.arrays import LARGEST_VALUE
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.arguments import step_of
from uncertain_dynamics.dynamics.export.expression import Function, Vector, argument, join
from uncertain_dynamics.dynamics.export.vehicle import VehicleEquations
from uncertain_dynamics.dynamics.forecast import Forecaster
from uncertain_dynamics.dynamics.model.terms import Layout

LONGEST_STEP = 2.0  # s; CasADi and torch write out each integration step within it


@dataclass(frozen=True)
class Description:
    """A model's mean, as two functions that take the same inputs in every export.

    Without `attitude` the vehicle is level in still water. With it but without `current`, the
    current is the learnt one. Without `actuators` the command has long been held.

    Attributes:
        model: The vehicle model in its present current and condition, or else the map from
            velocity, thrust and context to acceleration.
    """

    layout: Layout
    model: Forecaster | Callable[[Vector], Vector]

    def acceleration(self) -> Function:
        """Return what `predict` computes."""
        inputs = self._inputs()[:-1]
        if isinstance(self.model, Forecaster):
            result = VehicleEquations(self.model).acceleration(*inputs)
        else:
            result = self.model(join(*inputs))
        return Function(inputs, {"acceleration": result}, ("attitude", "current"))

    def step(self, dt: float) -> Function:
        """Return what `rollout` computes for each command."""
        if (dt := step_of(dt)) > LONGEST_STEP:
            raise InputError(f"dt is {dt:g}; an exported step is at most {LONGEST_STEP:g} s")
        inputs = velocity, _, _, attitude, _, actuators = self._inputs()
        if isinstance(self.model, Forecaster):
            results = VehicleEquations(self.model).step(dt, *inputs)
        else:
            moved = velocity + dt * self.model(join(*inputs))
            results = moved.clip(-LARGEST_VALUE, LARGEST_VALUE), attitude, actuators
        names = "next_velocity", "next_attitude", "next_actuators"
        outputs = dict(zip(names, results, strict=True))
        return Function(inputs, outputs, ("attitude", "current", "actuators"))

    def function(self, dt: float | None) -> Function:
        """Return the step, or the acceleration if there is no `dt`."""
        return self.acceleration() if dt is None else self.step(dt)

    def _inputs(self) -> list[Vector]:
        layout, has_state = self.layout, isinstance(self.model, Forecaster)
        frames = 3 if has_state and layout.axes else 0
        sizes = {
            "velocity": layout.n_velocities,
            "thrust": layout.n_thrusters,
            "context": layout.n_context,
            "attitude": frames,
            "current": frames,
            "actuators": 2 * layout.n_thrusters * has_state,
        }
        return [argument(name, size) for name, size in sizes.items()]
