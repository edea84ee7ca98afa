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
    """The (velocities,) after a step, and its slopes by each part of the point."""

    velocity: Floats
    slopes: Floats


def vehicle_step(
    forecaster: Forecaster,
    point: Floats,
    inputs: Floats,
    frame: Floats,
    actuators: Floats | None,
    dt: float,
) -> tuple[Transition, Floats]:
    """Advance a `point` of velocity, current and earlier commands, in a (3, 3) `frame`.

    `actuators` is what each probe's thrusters remember, (2, thrusters, probes), in a command's
    units, or None at the first step. What was commanded before that is unknown: each thruster's
    part of the point is 0 if its first command had long been held, and 1 if a far one had.
    """
    model = forecaster.posterior.model
    axes, thrusters = model.layout.n_velocities, model.layout.n_thrusters
    nudges = np.append(np.full(axes + 2, _NUDGE), np.ones(thrusters))
    probes = point + nudges * np.eye(len(point) + 1, len(point), -1)
    condition = np.repeat(forecaster.condition[:, None], len(probes), axis=1)
    scale = model.input_scale[:thrusters, None]
    if actuators is None:
        is_low = abs(inputs[:thrusters] - model.neutral) < scale[:, 0] / 2
        actuators = np.full((2, thrusters, len(probes)), math.nan)
        actuators[:, range(thrusters), range(-thrusters, 0)] = is_low * scale[:, 0]
    state = actuators / scale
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
        probes[:, :axes], np.repeat(frame[None], len(probes), axis=0), probes[:, axes : axes + 2]
    )
    ends = integrate(model.equations, start, drives, condition, dt / substeps, substeps)[-1, :axes]
    slopes = (ends[:, 1:] - ends[:, :1]) / nudges
    velocity = ends[:, 0] + slopes[:, axes + 2 :] @ point[axes + 2 :]
    return Transition(velocity, slopes), state * scale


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
