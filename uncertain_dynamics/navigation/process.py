"""The navigator's process model: one step of whichever model the learner has, and its slopes."""

import math
from typing import NamedTuple

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.forecast import Forecaster, subdivision
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.dynamics.model.integrator import integrate
from uncertain_dynamics.dynamics.model.vehicle import initial_state

_NUDGE = 1e-6  # in the user's units, for a forward difference
_UNKNOWN_ACCELERATION = 0.3  # m/s² or rad/s², of a vehicle that has no model yet


class Transition(NamedTuple):
    """The (velocities,) after a step, and its slopes by the velocity and the current."""

    velocity: Floats
    slopes: Floats


class Actuators(NamedTuple):
    """What the thrusters remember of earlier commands, (2, thrusters, 1), in a command's units."""

    state: Floats

    @classmethod
    def settled(cls, n_thrusters: int) -> "Actuators":
        """Return those for which the next command has long been held."""
        return cls(np.full((2, n_thrusters, 1), math.nan))


def vehicle_step(
    forecaster: Forecaster,
    point: Floats,
    inputs: Floats,
    frame: Floats,
    actuators: Actuators,
    dt: float,
) -> tuple[Transition, Actuators]:
    """Advance a `point` of velocity and current, in a (3, 3) `frame`."""
    model = forecaster.posterior.model
    axes, thrusters = model.layout.n_velocities, model.layout.n_thrusters
    probes = point + _NUDGE * np.eye(len(point) + 1, len(point), -1)
    condition = np.repeat(forecaster.condition[:, None], len(probes), axis=1)
    scale = model.input_scale[:thrusters, None]
    state = np.repeat(actuators.state / scale, len(probes), axis=2)
    substeps, ticks = subdivision(model, dt)
    drives = model.drives(
        np.repeat(inputs[None, :, None], len(probes), axis=2),
        condition,
        substeps,
        dt / (substeps * ticks),
        substeps * ticks,
        ticks,
        state,
    )
    start = initial_state(
        probes[:, :axes], np.repeat(frame[None], len(probes), axis=0), probes[:, axes:]
    )
    ends = integrate(model.equations, start, drives, condition, dt / substeps, substeps)[-1, :axes]
    step = Transition(ends[:, 0], (ends[:, 1:] - ends[:, :1]) / _NUDGE)
    return step, Actuators(state[:, :, :1] * scale)


def euler_step(learner: DynamicsLearner, point: Floats, inputs: Floats, dt: float) -> Transition:
    """Take a step of a plain map to the acceleration, which knows no current."""
    axes = learner.n_velocities
    probes = point[:axes] + _NUDGE * np.eye(axes + 1, axes, -1)
    thrust, context = np.hsplit(np.tile(inputs, (axes + 1, 1)), [learner.n_thrusters])
    ends = (probes + dt * learner.predict(probes, thrust, context=context).mean).T
    slopes = np.zeros((axes, len(point)))
    slopes[:, :axes] = (ends[:, 1:] - ends[:, :1]) / _NUDGE
    return Transition(ends[:, 0], slopes)


def expected_error(learner: DynamicsLearner, velocity: Floats, inputs: Floats) -> Floats:
    """Return about how wrong the model's acceleration is, (velocities,), by its own account."""
    if forecaster := learner.forecaster:
        return forecaster.posterior.noise_at(seconds=1)
    if not learner.ready:
        return np.full(learner.n_velocities, _UNKNOWN_ACCELERATION)
    thrust, context = np.split(inputs, [learner.n_thrusters])
    return learner.predict(velocity, thrust, context=context).std
