"""Which terms a vehicle's model has, and what each is called.

A term is the product of two factors. The factors are, in this order: 1; each velocity through the
water; its magnitude; u|u|; the world's z axis in the body frame; each actuator's position; each
context input; each actuator's thrust. All but the z axis are divided by their scale. A steering
angle has its sine in the place of a position, and its cosine in that of a thrust.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from itertools import combinations, permutations

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.dynamics.geometry import Mounting, Push, pushes_of

AXES = ("u", "v", "w", "p", "q", "r")
# The products of velocities that Coriolis and Munk forces give a symmetric body (Fossen, ch. 6).
_CORIOLIS = {
    "u": ("vr", "wq"),
    "v": ("wp", "ur"),
    "w": ("uq", "vp"),
    "p": ("vw", "qr"),
    "q": ("uw", "pr"),
    "r": ("uv", "pq"),
}
# The flow along the hull damps these axes, astern as well as ahead. So that term is z·|u|. With
# z·u, a vehicle that had only gone ahead would seem unstable astern.
_LIFTED = ("v", "w", "q", "r")
_RESTORING = {"u": 0, "v": 1, "p": 1, "q": 0}  # The component of the z axis that acts on each.
_MOST_WEIGHTS = 10_000  # A layout that would have more keeps only drag, bias and thrust.
_MOST_ROLLED_WEIGHTS = (
    2000  # A fit to rollouts needs memory with the square, and time with the cube.
)
_MOST_PAIRED = 4  # axes, or actuators, up to which every pair has a term; they grow as its square


def known_axes(names: list[str]) -> tuple[str, ...] | None:
    """Return the velocities' names if each is one of the six axes, or else None."""
    return tuple(names) if set(names) <= set(AXES) else None


class Kind(IntEnum):
    """The physical meaning of a weight. Weights of one kind on one axis share a prior."""

    BIAS = 0
    DRAG = 1
    CORIOLIS = 2
    RESTORING = 3
    THRUST = 4
    LIFT = 5
    FIN = 6
    COUPLING = 7
    OTHER = 8


@dataclass(frozen=True)
class Layout:
    """The sizes of a model, and what was stated of its axes and its thrusters."""

    n_velocities: int
    n_thrusters: int
    n_context: int
    axes: tuple[str, ...] | None
    neutral: tuple[float | None, ...] | None = field(default=None, compare=False)
    geometry: tuple[Mounting, ...] = field(default=(), compare=False)

    @cached_property
    def steering(self) -> dict[int, int]:
        """The command that is the angle of each steered thruster."""
        angles = (each.steered_by for each in self.geometry)
        return {index: int(angle) for index, angle in enumerate(angles) if angle is not None}

    @cached_property
    def angles(self) -> list[int]:
        """The commands that are steering angles."""
        return sorted(set(self.steering.values()))

    @cached_property
    def pushes(self) -> dict[int, Push]:
        """Each push of the geometry, by the index of its term."""
        terms = self.terms.tolist()
        return {
            terms.index(self._factors_of(push.thruster, push.part)): push
            for push in pushes_of(self.geometry)
        }

    @cached_property
    def stated_neutral(self) -> NDArray[np.float64]:
        """Each thruster's neutral command, or NaN; (thrusters,)."""
        return np.array(self.neutral or [None] * self.n_thrusters, float)

    @property
    def sizes(self) -> dict[str, int]:
        """The sizes by which saved arrays give their shapes."""
        n_inputs = self.n_thrusters + self.n_context
        return {
            "velocities": self.n_velocities,
            "thrusters": self.n_thrusters,
            "n_inputs": n_inputs,
            "channels": self.n_velocities + n_inputs,
            "parts": self.n_thrusters + 2 * self.n_velocities + 1,  # of a condition
            "n_terms": len(self.terms),
        }

    @property
    def mobility(self) -> slice:
        """Where a condition has each axis's inverse inertia."""
        return slice(self.n_thrusters, self.n_thrusters + self.n_velocities)

    @property
    def drag(self) -> slice:
        """Where a condition has the factor on each axis's own drag."""
        return slice(self.mobility.stop, self.mobility.stop + self.n_velocities)

    @property
    def fits_rollouts(self) -> bool:
        """Whether it is small enough for that. A wider one learns from accelerations alone."""
        return self.kinds.size <= _MOST_ROLLED_WEIGHTS

    @cached_property
    def slots(self) -> NDArray[np.int64]:
        """The index of each of u, v, w, p, q and r among the velocities, or -1; (6,)."""
        axes = self.axes or ()
        return np.array([axes.index(name) if name in axes else -1 for name in AXES])

    @cached_property
    def places(self) -> list[NDArray[np.float64]]:
        """The two (velocities, 3) maps to (u, v, w) and to (p, q, r), with zeros for the rest."""
        return np.hsplit(1.0 * (np.arange(self.n_velocities)[:, None] == self.slots), 2)

    @property
    def surge(self) -> int:
        """The velocity that drives the flow over fins: u, or else the first."""
        return max(int(self.slots[0]), 0)

    @property
    def first_vertical(self) -> int:
        """The index of the first of the three factors that are the world's z axis."""
        return 2 * self.n_velocities + 2

    @property
    def first_drive(self) -> int:
        """The index of the first factor that is an actuator's position."""
        return self.first_vertical + 3

    @property
    def n_drives(self) -> int:
        """The number of factors that do not depend on the motion: positions, context, thrusts."""
        return 2 * self.n_thrusters + self.n_context

    @property
    def feels_current(self) -> bool:
        """Whether the axes can show a current: a horizontal velocity, and the rate of turn."""
        return bool(self.slots[:2].max() >= 0 and self.slots[5] >= 0)

    @cached_property
    def kernel_factors(self) -> NDArray[np.int64]:
        """The factors that the kernel reads: velocities, positions and context."""
        drives = self.first_drive + np.arange(self.n_thrusters + self.n_context)
        return np.concatenate([1 + np.arange(self.n_velocities), drives])

    @property
    def terms(self) -> NDArray[np.int64]:
        """The two factors of each term, (terms, 2). Drag comes first: each z, then each z|z|."""
        return self._table[0]

    @property
    def kinds(self) -> NDArray[np.int64]:
        """The `Kind` of each weight, (velocities, terms)."""
        return self._table[1]

    def drag_weights(self, width: int) -> NDArray[np.int64]:
        """Return where the own drags are in flattened (velocities, width) weights, (2, axes)."""
        own = np.arange(self.n_velocities) * (width + 1)
        return np.array([own, own + self.n_velocities])

    def factor_names(
        self, velocities: list[str], thrusters: list[str], context: list[str]
    ) -> list[str]:
        """Return each factor's name, for channels of these names."""
        surge = velocities[self.surge]
        positions, thrusts = list(thrusters), [f"thrust({name})" for name in thrusters]
        for angle in self.angles:
            positions[angle], thrusts[angle] = (f"{f}({thrusters[angle]})" for f in ("sin", "cos"))
        return [
            "1",
            *velocities,
            *(f"|{name}|" for name in velocities),
            f"{surge}·|{surge}|",
            *(f"vertical_{name}" for name in "xyz"),
            *positions,
            *context,
            *thrusts,
        ]

    def _factors_of(self, thruster: int, part: str) -> list[int]:
        first_thrust = self.first_drive + self.n_thrusters + self.n_context
        if not part:
            return [first_thrust + thruster, 0]
        first = self.first_drive if part == "sin" else first_thrust
        return [first + self.steering[thruster], first_thrust + thruster]

    @cached_property
    def _table(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        count, names = self.n_velocities, self.axes
        axes = range(count)
        pairs: list[tuple[int, int]] = []
        kinds: list[list[Kind]] = []

        def add(first: int, second: int, kind: Kind, on: list[int] | None = None) -> None:
            """Add a term that has its meaning `on` some axes, and is a coupling on the rest."""
            pairs.append((first, second))
            kinds.append([kind if on is None or axis in on else Kind.COUPLING for axis in axes])

        def is_lift(axis: int, along: int) -> bool:
            return bool(names and names[axis] in _LIFTED and names[along] == "u")

        for axis in axes:
            add(1 + axis, 0, Kind.DRAG, [axis])
        for axis in axes:
            add(1 + axis, 1 + count + axis, Kind.DRAG, [axis])
        add(0, 0, Kind.BIAS)
        for one, other in combinations(axes, 2):
            on = None
            if names:
                product = "".join(sorted((names[one], names[other]), key=AXES.index))
                on = [axis for axis in axes if product in _CORIOLIS[names[axis]]]
            add(1 + one, 1 + other, Kind.CORIOLIS, on)
        if count <= _MOST_PAIRED:
            for one, other in permutations(axes, 2):
                # The rest of these are cross-flow drag.
                add(1 + one, 1 + count + other, Kind.LIFT, [one] if is_lift(one, other) else [])
        # A tilt is a state of the model only where its rate is one.
        for component, rate in enumerate("qp"):
            if names and rate in names:
                on = [axis for axis in axes if _RESTORING.get(names[axis]) == component]
                add(self.first_vertical + component, 0, Kind.RESTORING, on)
        positions = range(self.first_drive, self.first_drive + self.n_thrusters)
        thrusts = [position + self.n_thrusters + self.n_context for position in positions]
        for index, (position, thrust) in enumerate(zip(positions, thrusts, strict=True)):
            is_fixed = index not in self.steering and index not in self.angles
            add(thrust, 0, Kind.THRUST if is_fixed else Kind.OTHER)
            for part in ("cos", "sin") if index in self.steering else ():
                one, other = self._factors_of(index, part)
                add(one, other, Kind.THRUST)
            add(position, 1 + self.surge, Kind.FIN)
            add(position, self.first_vertical - 1, Kind.FIN)
            add(position, position, Kind.OTHER)
        if self.n_thrusters <= _MOST_PAIRED:
            for one, other in permutations(range(self.n_thrusters), 2):
                if self.steering.get(other) != one:  # a rudder in a propeller's wash
                    add(positions[one], thrusts[other], Kind.OTHER)
        for context in range(positions.stop, positions.stop + self.n_context):
            add(context, 0, Kind.THRUST)
            for factor in (context, *thrusts):
                add(context, factor, Kind.OTHER)
        if count > _MOST_PAIRED:  # They come last, since checkpoints of format 2 lack them.
            for axis in (axis for axis in axes if is_lift(axis, self.surge)):
                add(1 + axis, 1 + count + self.surge, Kind.LIFT, [axis])
        terms, table = np.array(pairs), np.array(kinds, np.int64)
        if table.size > _MOST_WEIGHTS:
            kept = np.isin(table, [Kind.BIAS, Kind.DRAG, Kind.THRUST]).any(axis=1)
            terms, table = terms[kept], table[kept]
        return terms, table.T
