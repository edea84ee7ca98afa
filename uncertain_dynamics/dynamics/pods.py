"""Allocation for steered thrusters, as forces in the plane, in which their effect is linear.

An angle has no effect without thrust, and the same one at both ends of a turn, so a search in it
stalls. Each pod's two commands give way to the parts of its force F, along the middle of its range
and across it (Fossen's extended thrust vector):

    F = T(command) · exp(i (angle - middle))

This is for held commands. A feedback loop would swing the pods faster than real ones turn.
"""

from dataclasses import replace

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.allocation import Allocation, Plant, allocate
from uncertain_dynamics.dynamics.forecast import Forecaster

_POINTS = 33  # of the curve T, on each side of rest
_SLOPE = 1e-3  # is added to T, so that each force has one command despite a dead band


def allocate_pods(plant: Plant, wanted: Floats, forecaster: Forecaster) -> Allocation:
    """Like `allocate`. A pod that always pushes ahead is left to act as a rudder."""
    span, steering = plant.high - plant.low, forecaster.posterior.model.layout.steering
    pods = []
    for thruster, angle in steering.items():
        can_brake = plant.low[thruster] < plant.rest[thruster] or span[angle] >= np.pi
        turns_alone = span[angle] and list(steering.values()).count(angle) == 1
        if span[thruster] and can_brake and turns_alone:
            pods.append(_Pod(plant, forecaster, thruster, angle))
            plant = pods[-1].in_forces()
    found = allocate(plant, wanted)
    for pod in pods:
        found = replace(found, thrust=pod.commands(found.thrust))
    return found


class _Pod:
    """Turns (..., thrusters) commands into the same with F in this pod's two places, and back."""

    def __init__(self, plant: Plant, forecaster: Forecaster, thruster: int, angle: int) -> None:
        self._plant, self._thruster, self._angle = plant, thruster, angle
        low, rest, high = (each[thruster] for each in (plant.low, plant.rest, plant.high))
        self._commands = commands = np.unique(np.linspace(rest, [low, high], _POINTS))
        model = forecaster.posterior.model
        inputs = np.tile(model.input_centre, (len(commands), 1))
        inputs[:, thruster] = commands
        drives = model.held(inputs, np.ones((len(inputs), len(forecaster.condition))))
        curve = drives[:, inputs.shape[1] + thruster] + _SLOPE * commands / (high - low)
        self._thrusts = curve - np.interp(rest, commands, curve)
        self._limits = plant.low[angle], plant.high[angle]
        self._middle = sum(self._limits) / 2
        self._reach = min(plant.high[angle] - self._middle, np.pi)

    def in_forces(self) -> Plant:
        plant, errors, learnt = self._plant, self._plant.errors, self._plant.learnt
        directions = np.exp(1j * self._reach * np.linspace(-1, 1, 65))
        rim = np.append(np.outer(self._thrusts[[0, -1]], directions), 0)
        return plant._replace(
            accelerate=lambda forces: plant.accelerate(self.commands(forces)),
            errors=errors and (lambda forces: errors(self.commands(forces))),
            learnt=learnt and (lambda: self._forces(learnt())),
            low=self._with(plant.low, rim.real.min(), rim.imag.min()),
            rest=self._with(plant.rest, 0.0, 0.0),
            high=self._with(plant.high, rim.real.max(), rim.imag.max()),
        )

    def commands(self, forces: Floats) -> Floats:
        """Return those that come nearest, pushing ahead unless astern is nearer."""
        force = forces[..., self._thruster] + 1j * forces[..., self._angle]
        turns = np.angle([force, -force]).clip(-self._reach, self._reach)
        thrusts = (force * np.exp(-1j * turns)).real.clip(*self._thrusts[[0, -1]])
        ahead, astern = abs(force - thrusts * np.exp(1j * turns))
        turn, thrust = (np.choose(astern < ahead - 1e-9, each) for each in (turns, thrusts))
        angle = np.clip(self._middle + turn, *self._limits)  # for rounding
        return self._with(forces, np.interp(thrust, self._thrusts, self._commands), angle)

    def _forces(self, commands: Floats) -> Floats:
        thrust = np.interp(commands[..., self._thruster], self._commands, self._thrusts)
        force = np.exp(1j * (commands[..., self._angle] - self._middle)) * thrust
        return self._with(commands, force.real, force.imag)

    def _with(self, rows: Floats, first: Floats | float, second: Floats | float) -> Floats:
        rows = rows.copy()
        rows[..., self._thruster], rows[..., self._angle] = first, second
        return rows
