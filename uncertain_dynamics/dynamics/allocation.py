"""Control allocation: the held commands that come nearest a wanted acceleration.

A thruster has no slope in its dead band, and a propeller none at rest, so a search in commands
stalls there. This one searches in efforts: each thruster's force as a share of its range. In them
the model is nearly linear, and each step is bounded least squares:

    minimise  Σ over the held axes ((acceleration - wanted) / authority)²  +  |thrift · efforts|²

Axes are judged across the commands that were learnt. Where the model is in doubt, as astern after a
log that only went ahead, a thruster goes no further than its own effect serves the wish. So it can
brake, but is not spent on what the model guesses that it does through another, such as a rudder.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import lsq_linear

from uncertain_dynamics.core.arrays import Floats, RejectedError, checked
from uncertain_dynamics.core.errors import InputError

Mask: TypeAlias = NDArray[np.bool_]
Limits: TypeAlias = tuple[Floats, Floats]  # each thruster's least and greatest command
Accelerate: TypeAlias = Callable[[Floats], Floats]

BROKEN = 0.2  # A thruster with less than this share of its healthy thrust is left at rest.
# Shares of the way from rest to a limit. Some are tiny, for limits far beyond the usual commands.
_SWEEP = np.concatenate([np.geomspace(1e-4, 0.01, 5, endpoint=False), np.linspace(0.1, 1, 19) ** 2])
_COMMAND_SHARE = 0.01  # of an effort is the command itself, so that each effort has one command
_NUDGE = 0.05  # efforts, for a central difference; the slopes at one point mislead
_THRIFT = 0.02
_OVERREACH = 0.05  # authorities; a wish further beyond reach would only crowd out the other axes
_WEAK = 0.1  # of the strongest axis of its kind
_UNDETERMINED = 0.25  # relative error
_SELF_RIGHTING = 0.05  # Roll and pitch count for this much where two axes compete for a thruster.
_SHARING_STEPS, _REFINING_STEPS = 4, 12
_LENGTHS = np.append(0, 0.5 ** np.arange(8))
_TOLERANCE = 0.01, 0.001  # of the change that is asked for, and of the axis's authority


@dataclass(frozen=True)
class Allocation:
    """The answer of `thrust_for`.

    Attributes:
        thrust: (n_thrusters,), commands within the limits.
        acceleration: (n_velocities,), what the model expects of them.
        reached: Whether that is the wanted acceleration on every axis that is not free, to 1%.
        lost: The names of the axes that were given up, and got no thrust.
    """

    thrust: Floats
    acceleration: Floats
    reached: bool
    lost: tuple[str, ...]


class Plant(NamedTuple):
    """A vehicle at one instant, as allocation sees it.

    Attributes:
        accelerate: Maps (n, thrusters) held commands to (n, velocities).
        errors: Maps them to (draws, n, velocities) by which that may be wrong.
        names: Of the velocities.
        axes: Which of u, v, w, p, q and r each is, if that is known.
        scale: (velocities,), a large value of each.
        low: (thrusters,), like `rest` and `high`. All three are equal for one that is not used.
        learnt: Returns the (n, thrusters) commands that the model knows. By default it knows all.
    """

    accelerate: Accelerate
    errors: Accelerate | None
    names: list[str]
    axes: tuple[str, ...] | None
    scale: Floats
    low: Floats
    rest: Floats
    high: Floats
    learnt: Callable[[], Floats] | None = None

    def named(self, which: Mask) -> tuple[str, ...]:
        """Return the names of some axes."""
        return tuple(self.names[axis] for axis in np.flatnonzero(which))


def limits_of(limits: Any, n_thrusters: int) -> Limits:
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


def wish_of(name: str, values: ArrayLike, n_velocities: int) -> Floats:
    """Return (n_velocities,) that are finite, or NaN on a free axis."""
    try:
        wish = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise RejectedError("wrong_size", f"{name} is not an array of numbers: {error}") from None
    checked(name, np.where(np.isnan(wish), 0, wish), n_velocities, (1,))
    return wish


def allocate(plant: Plant, wanted: Floats) -> Allocation:
    """Return the commands for a (velocities,) acceleration, which is NaN on the free axes."""
    asked, thrust = ~np.isnan(wanted), plant.rest
    # Twice, since an actuator may act through another, as a rudder does in a propeller's wash.
    for _ in range(2):
        allocator = Allocator(plant, asked, around=thrust)
        for _ in range(_SHARING_STEPS):
            thrust = allocator.step(plant.accelerate, wanted, thrust)[0]
    thrust = allocator.refined(plant.accelerate, wanted, thrust)
    expected, coasting = plant.accelerate(np.array([thrust, plant.rest]))
    change = np.linalg.norm((wanted - coasting)[allocator.held])
    tolerance = _TOLERANCE[0] * change + _TOLERANCE[1] * allocator.authority
    reached = not (abs(expected - wanted) > tolerance).any()
    return Allocation(thrust, expected, reached, plant.named(asked & ~allocator.held))


class Allocator:
    """Each thruster's force curve while the others stay `around` some commands, or learnt ones.

    Attributes:
        authority: (velocities,), the range of acceleration that the thrusters give each axis.
        held: (velocities,), those of the `asked` axes on which thrust is spent.
    """

    def __init__(self, plant: Plant, asked: Mask, around: Floats) -> None:
        low, rest, high = plant.low, plant.rest, plant.high
        self._rest, self._used = rest, np.flatnonzero(low < high)
        below, above = np.outer(low - rest, _SWEEP[::-1]), np.outer(high - rest, _SWEEP)
        sweeps = rest[:, None] + np.column_stack([below, np.zeros(len(rest)), above])
        self._sweeps = np.clip(sweeps, low[:, None], high[:, None])[self._used]
        self.authority, self.held = np.zeros(len(asked)), np.zeros_like(asked)
        if not len(self._used):
            return
        learnt = np.vstack([plant.learnt() if plant.learnt else (low, high), rest])
        known = np.array([learnt.min(axis=0), learnt.max(axis=0)])
        # One that was learnt only ahead stays at half ahead, where a rudder has its wash.
        sides, centre = abs(known - rest), known.mean(axis=0)
        play = sides.min(axis=0)
        around, idle = np.clip([around, rest], centre - play, centre + play).clip(low, high)
        curves = self._swept(plant.accelerate, around, self._sweeps)
        self.authority = np.ptp(curves, axis=1).sum(axis=0)

        moves = np.linalg.norm(np.diff(curves, axis=1), axis=2)
        moves /= np.maximum(moves.sum(axis=1, keepdims=True), 1e-300)
        moves += _COMMAND_SHARE * np.diff(self._sweeps, axis=1) / (high - low)[self._used, None]
        travelled = np.column_stack([np.zeros(len(moves)), np.cumsum(moves, axis=1)])
        self._efforts = (travelled - travelled[:, len(_SWEEP), None]) / travelled[:, -1:]
        self._bounds = self._efforts[:, 0], self._efforts[:, -1]
        nudges = _NUDGE * np.eye(len(moves))
        self._nudges = np.vstack([nudges, -nudges, np.zeros(len(moves))])

        ends = known.T[self._used]
        effects = self._effects(plant.accelerate, around, ends)
        errors = self._effects(plant.errors, around, ends) if plant.errors else 0 * effects[None]
        # A thruster that was learnt gently is as strong as its limits make it.
        strength = np.linalg.norm(curves[:, -1] - curves[:, 0], axis=1)
        strength /= np.maximum(np.linalg.norm(effects, axis=0), 1e-9)  # Rounding is no effect.
        self.held, unsure, self._guessed = _controllable(
            plant, asked, strength * effects, strength * errors
        )

        # Below rest and above it: a side that was hardly used, or one that moves an unsure axis.
        self._doubted = (sides <= _WEAK * sides.max(axis=0))[:, self._used] | unsure.any(axis=0)
        self._served = served = self.held | unsure.any(axis=1)
        # Each one's share of a wish is by what it does alone, at its full range.
        own = self._effects(plant.accelerate, idle, self._sweeps[:, [0, -1]])
        self._own = own = own[served] / np.maximum(self.authority[served, None], 1e-100)
        self._shares = np.linalg.solve(own.T @ own + _THRIFT**2 * np.eye(len(moves)), own.T)

    def step(
        self, accelerate: Accelerate, wanted: Floats, thrust: Floats, thrifty: bool = True
    ) -> tuple[Floats, Floats]:
        """Take a Gauss-Newton step from some commands. Return new ones, and about what they give.

        Among equals it takes the least effort if `thrifty`, and else the least change.
        """
        if not self.held.any():
            return self._rest.copy(), accelerate(self._rest[None])[0]
        curves = zip(thrust[self._used], self._sweeps, self._efforts, strict=True)
        effort = np.array([np.interp(*curve) for curve in curves])
        count, (least, most) = len(effort), self._bounds_for(accelerate, wanted, effort)
        probes = (effort + self._nudges).clip(*self._bounds)
        values = accelerate(self._commands(probes))
        jacobian = (values[:count] - values[count:-1]).T / (
            probes[:count] - probes[count:-1]
        ).diagonal()
        authority = self.authority[self.held]
        slopes = (jacobian * ~self._guessed)[self.held] / authority[:, None]
        ends = slopes * least, slopes * most
        target = (slopes @ effort + (wanted - values[-1])[self.held] / authority).clip(
            np.minimum(*ends).sum(axis=1) - _OVERREACH, np.maximum(*ends).sum(axis=1) + _OVERREACH
        )
        matrix = np.concatenate([slopes, _THRIFT * np.eye(count)])
        target = np.concatenate([target, _THRIFT * effort * (not thrifty)])
        best = np.linalg.solve(matrix.T @ matrix, matrix.T @ target)
        if ((best < least) | (best > most)).any():  # Seldom, and the bounded solver is slow.
            best = lsq_linear(matrix, target, (least, most), method="bvls").x.clip(least, most)
        return self._commands(best[None])[0], values[-1] + jacobian @ (best - effort)

    def refined(self, accelerate: Accelerate, wanted: Floats, thrust: Floats) -> Floats:
        """Descend from (thrusters,) commands for as long as the error falls."""
        for _ in range(_REFINING_STEPS):
            goal = self.step(accelerate, wanted, thrust, thrifty=False)[0]
            tries = thrust + _LENGTHS[:, None] * (goal - thrust)
            tries = tries.clip(np.minimum(thrust, goal), np.maximum(thrust, goal))  # for rounding
            misses = (accelerate(tries) - wanted)[:, self.held] / self.authority[self.held]
            if not (best := np.linalg.norm(misses, axis=1).argmin()):
                break
            thrust = tries[best]
        return thrust

    def _bounds_for(
        self, accelerate: Accelerate, wanted: Floats, effort: Floats
    ) -> tuple[Floats, Floats]:
        """Return the least and most efforts. A doubted side ends at its share of the wish."""
        if not (doubted := self._doubted).any():
            return self._bounds
        change = (wanted - accelerate(self._rest[None])[0])[self._served]
        change = (change / self.authority[self._served]).clip(-1, 1)
        share = self._shares @ change
        # Near a side that was never learnt, even the sign of the others' slopes is a guess.
        if (doubted & ~doubted[::-1] & [effort < _NUDGE, effort > -_NUDGE]).any():
            doubted = doubted | ~doubted.any(axis=0) & [share > 0, share < 0]
        share *= share * (change @ self._own) > 0  # None if it would itself work against the wish.
        ends = np.minimum(share, -1e-9), np.maximum(share, 1e-9)  # The solver needs them apart.
        least, most = np.where(doubted, np.clip(ends, *self._bounds), self._bounds)
        return least, most

    def _swept(self, function: Accelerate, around: Floats, sweeps: Floats) -> Floats:
        """Return (..., used thrusters, n, velocities) as each in turn takes its n `sweeps`."""
        probes = np.tile(around, (*sweeps.shape, 1))
        probes[np.arange(len(self._used)), :, self._used] = sweeps
        values = function(probes.reshape(-1, len(around)))
        return values.reshape(*values.shape[:-2], *sweeps.shape, -1)

    def _effects(self, function: Accelerate, around: Floats, ends: Floats) -> Floats:
        """Return the (..., velocities, used thrusters) change between each one's two `ends`."""
        return np.diff(self._swept(function, around, ends), axis=-2)[..., 0, :].swapaxes(-1, -2)

    def _commands(self, efforts: Floats) -> Floats:
        """Return (n, thrusters) for (n, used thrusters)."""
        # With the curves laid end to end, one call reads them all.
        apart = 2.0 * np.arange(len(self._used))
        commands = self._rest[None].repeat(len(efforts), axis=0)
        commands[:, self._used] = np.interp(
            efforts + apart, (self._efforts + apart[:, None]).ravel(), self._sweeps.ravel()
        ).clip(self._sweeps[:, 0], self._sweeps[:, -1])
        return commands


def _controllable(plant: Plant, asked: Mask, effects: Floats, errors: Floats) -> tuple[Mask, ...]:
    """Choose axes by Gram-Schmidt, strongest first, from (velocities, thrusters) `effects`.

    An axis is held if what the thrusters can do to it, without moving those already held, is
    neither weak nor lost in the (draws, velocities, thrusters) `errors`. The second mask,
    (velocities, thrusters), marks the thruster that does most to each axis that is lost in them.
    The third marks the effects on held axes that are too unsure to count on.
    """
    count = len(effects)
    kinds = np.array([axis in "pqr" for axis in plant.axes] if plant.axes else range(count))
    same_unit = kinds[:, None] == kinds
    least = _WEAK * (same_unit * np.linalg.norm(effects, axis=1)).max(axis=1)
    weight = 1 / (same_unit * plant.scale).max(axis=1)
    weight *= np.where(np.isin(plant.axes or "", ("p", "q")), _SELF_RIGHTING, 1)
    held, waiting = np.zeros_like(asked), asked.copy()
    unsure, guessed = np.zeros((2, *effects.shape), bool)
    while waiting.any():
        sizes = np.linalg.norm(effects, axis=1)
        axis = np.where(waiting, sizes * weight, -1).argmax()
        waiting[axis] = False
        if sizes[axis] <= least[axis]:
            continue
        # Fins whose drag is a guess must not cost a propeller its axis.
        is_known = np.mean(errors[:, axis] ** 2, axis=0) < (_UNDETERMINED * effects[axis]) ** 2
        for effect in (effects[axis], effects[axis] * is_known):
            size = np.linalg.norm(effect)
            is_sure = np.mean((errors[:, axis] @ effect) ** 2) < (_UNDETERMINED * size**2) ** 2
            if is_sure and size > least[axis]:
                held[axis], guessed[axis] = True, effect != effects[axis]
                effects = effects - np.outer(effects @ effect, effect) / size**2
                break
        else:
            unsure[axis, abs(effects[axis]).argmax()] = True
    return held, unsure, guessed
