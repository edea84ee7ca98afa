"""The held commands that come nearest a wanted acceleration.

A thruster has no slope in its dead band, and a propeller none at rest, so a search in commands
stalls there. This one searches in efforts: how far each command has moved the acceleration from
rest, as a share of all that it can. In efforts the model is nearly linear.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import lsq_linear

from uncertain_dynamics.core.arrays import Floats, checked
from uncertain_dynamics.core.errors import InputError

BROKEN = 0.2  # A thruster with less than this share of its healthy thrust is left at rest.
# Shares of the way from rest to a limit. Some are tiny, for limits far beyond the usual commands.
_SWEEP = np.concatenate([np.geomspace(1e-5, 1 / 24, 12, endpoint=False), np.arange(1, 25) / 24])
_COMMAND_SHARE = 0.01  # of an effort is the command itself, so that each effort has one command
_NUDGE = 0.01  # efforts, for a central difference
_THRIFT = 1e-3  # What a full effort costs, as a share of the weakest axis's range of acceleration.
_SHARING_STEPS, _REFINING_STEPS, _RESTARTS = 4, 12, 256
_LENGTHS = 0.5 ** np.arange(8)
_TOLERANCE = 0.01, 0.001  # of the change that is asked for, and of the axis's range


@dataclass(frozen=True)
class Allocation:
    """The answer of `thrust_for`.

    Attributes:
        thrust: (n_thrusters,), commands within the limits.
        acceleration: (n_velocities,), what the model expects of them.
        reached: Whether that is the wanted acceleration, to about 1%.
    """

    thrust: Floats
    acceleration: Floats
    reached: bool


def limits_of(limits: Any, n_thrusters: int) -> tuple[Floats, Floats]:
    """Return each thruster's least and greatest command, from one value for all or one each."""
    try:
        sides = [np.ravel(side) for side in limits]
    except (TypeError, ValueError):
        sides = []
    if len(sides) != 2:
        raise InputError("limits must be (low, high), each one number or one for each thruster")
    low, high = (
        checked("limits", np.repeat(side, n_thrusters if side.size == 1 else 1), n_thrusters, (1,))
        for side in sides
    )
    if (low > high).any():
        raise InputError(f"the low limit of thruster {(low > high).argmax()} is above its high one")
    return low, high


def allocate(
    accelerate: Callable[[Floats], Floats],
    wanted: Floats,
    limits: tuple[Floats, Floats],
    spared: NDArray[np.bool_],
    neutral: Floats,
) -> Allocation:
    """Minimise |accelerate(commands) - wanted|², and among equals the sum of squared efforts.

    `accelerate` maps (n, thrusters) to (n, velocities).
    """
    low, high = limits
    rest = np.clip(neutral, low, high)
    free = np.flatnonzero(~spared & (low < high))
    coasting = accelerate(rest[None])[0]
    tolerance = _TOLERANCE[0] * np.linalg.norm(wanted - coasting)
    if not len(free):
        return Allocation(rest, coasting, bool(np.allclose(coasting, wanted)))
    search = _Search(accelerate, wanted, rest, low, high, free)
    tolerance = tolerance + _TOLERANCE[1] * search.authority

    effort = np.zeros(len(free))
    for _ in range(_SHARING_STEPS):
        effort = search.step(effort, toward=np.zeros(len(free)))
    effort = search.refined(effort)
    if (abs(search.errors(effort[None])) > tolerance).any():
        # Where actuators act through one another, as a rudder does, there may be a better valley.
        tries = np.random.default_rng(0).uniform(*search.bounds, (_RESTARTS, len(free)))
        other = search.refined(search.best(np.vstack([tries, np.zeros(len(free))])))
        near, far = np.linalg.norm(search.errors(np.array([other, effort])), axis=1)
        effort = other if near < (1 - _TOLERANCE[0]) * far else effort
    thrust = search.commands(effort[None])
    expected = accelerate(thrust)[0]
    return Allocation(thrust[0], expected, bool((abs(expected - wanted) <= tolerance).all()))


class _Search:
    """Bounded Gauss-Newton steps in the efforts of the `free` thrusters.

    Attributes:
        authority: (velocities,), the range of acceleration that the thrusters give each axis.
        bounds: The least and the greatest efforts.
    """

    def __init__(
        self,
        accelerate: Callable[[Floats], Floats],
        wanted: Floats,
        rest: Floats,
        low: Floats,
        high: Floats,
        free: NDArray[np.int64],
    ) -> None:
        self._accelerate, self._wanted, self._rest, self._free = accelerate, wanted, rest, free
        below, above = np.outer(low - rest, _SWEEP[::-1]), np.outer(high - rest, _SWEEP)
        sweeps = rest[:, None] + np.column_stack([below, np.zeros(len(rest)), above])
        self._sweeps = np.clip(sweeps, low[:, None], high[:, None])[free]
        probes = np.tile(rest, (*self._sweeps.shape, 1))
        probes[np.arange(len(free)), :, free] = self._sweeps
        curves = accelerate(probes.reshape(-1, len(rest))).reshape(*self._sweeps.shape, -1)
        self.authority = np.ptp(curves, axis=1).sum(axis=0)

        moves = np.linalg.norm(np.diff(curves, axis=1), axis=2)
        moves /= np.maximum(moves.sum(axis=1, keepdims=True), 1e-300)
        moves += _COMMAND_SHARE * np.diff(self._sweeps, axis=1) / (high - low)[free, None]
        travelled = np.pad(np.cumsum(moves, axis=1), ((0, 0), (1, 0)))
        self._efforts = (travelled - travelled[:, len(_SWEEP), None]) / travelled[:, -1:]
        self.bounds = self._efforts[:, 0], self._efforts[:, -1]
        self._unit = max(self.authority.min(), _THRIFT * self.authority.max()) or 1.0

    def commands(self, efforts: Floats) -> Floats:
        """Return (n, thrusters) for (n, free thrusters)."""
        commands = np.tile(self._rest, (len(efforts), 1))
        for index, thruster in enumerate(self._free):
            commands[:, thruster] = np.interp(
                efforts[:, index], self._efforts[index], self._sweeps[index]
            )
        return commands

    def errors(self, efforts: Floats) -> Floats:
        """Return the (n, velocities) by which (n, free thrusters) miss the wanted acceleration."""
        return self._accelerate(self.commands(efforts)) - self._wanted

    def best(self, efforts: Floats) -> Floats:
        """Return the row that misses by least; the first of equals."""
        return np.asarray(efforts[np.linalg.norm(self.errors(efforts), axis=1).argmin()])

    def step(self, effort: Floats, toward: Floats) -> Floats:
        """Solve the model as linearised at `effort`, nearest to `toward` among equals."""
        identity = np.eye(len(effort))
        above, below = (
            np.clip(effort + side * identity, *self.bounds) for side in (_NUDGE, -_NUDGE)
        )
        errors = self.errors(np.vstack([above, below, effort])) / self._unit
        slopes = np.subtract(*np.split(errors[:-1], 2)).T / np.diagonal(above - below)
        solution = lsq_linear(
            np.vstack([slopes, _THRIFT * identity]),
            np.concatenate([slopes @ effort - errors[-1], _THRIFT * toward]),
            self.bounds,
            method="bvls",
            tol=1e-14,
        )
        return np.asarray(solution.x)

    def refined(self, effort: Floats) -> Floats:
        """Descend from `effort` for as long as the error falls."""
        for _ in range(_REFINING_STEPS):
            move = self.step(effort, toward=effort) - effort
            last, effort = effort, self.best(effort + np.append(0, _LENGTHS)[:, None] * move)
            if abs(effort - last).max() < 1e-6:
                break
        return effort
