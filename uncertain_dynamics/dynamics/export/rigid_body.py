"""A model in kilograms and newtons, by its thrusters' geometry, and where the two disagree.

One newton of thruster i accelerates axis a by E = B · k / M. B is its force or moment there, k is
its strength against its rating, and M is the inertia. In logarithms that is linear, and a robust
fit of magnitudes finds M and k even if a thruster is reversed or misplaced.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.ties import ratings_of, wrenches
from uncertain_dynamics.dynamics.model.terms import Kind
from uncertain_dynamics.dynamics.model.vehicle import VehicleModel

_PLACING = 0.02  # the error of a direction, and of a position as a share of the vehicle's size
# Deviations of logarithms: of a rated strength, of one that is only taken to be like it, and of an
# inertia that no thruster shows.
_RATED, _ALIKE, _GUESSED = 0.05, 0.7, 1.0
_WILD = 3.0  # deviations; a residual of this size counts half
_WRONG = 0.3  # of a thruster's force, or of the longest lever, beyond the error bars
_LONGEST_LEVER = 6.0  # radii of gyration. A thruster on the very end of a hull has about 2.


class RigidBody:
    """Fossen's diagonal model, read from a model that has a geometry.

    `models` is the likeliest and then its alternatives, of which `spread` gives the deviation.

    Attributes:
        inertia: (models, velocities), with added mass; like `linear_drag` and `quadratic_drag`.
        tolerance: (velocities,), their relative error from the geometry alone.
        newtons: (thrusters,), in one unit of the likeliest model's thrust T.
        size: The thrusters' usual distance from the centre, in m.
        has_scale: Whether a rated force gives the figures their units.
    """

    def __init__(self, models: Sequence[VehicleModel], spread: Callable[[Floats], Floats]) -> None:
        self.model, layout = models[0], models[0].layout
        self._ratings, self._stated = ratings_of(self.model), wrenches(layout)
        self._owners = np.array([push.thruster for push in layout.pushes.values()])
        self._is_angular = layout.places[1].sum(axis=1) > 0
        distances = [np.linalg.norm(each.position) for each in layout.geometry if each.position]
        self.size = float(np.median([each for each in distances if each] or 1.0))
        self._lengths = np.where(self._is_angular, self.size, 1.0)[:, None]
        effects = np.array([self._per_newton(each) for each in models])
        self._effects, self._std = effects[0], spread(effects)

        is_shown = abs(self._stated) > 3 * _PLACING * self._lengths
        is_shown &= abs(self._effects) > self._std
        self.has_scale = bool(is_shown[:, self._ratings.is_stated[self._owners]].any())
        logarithms, errors = self._solved(effects, is_shown)
        axes = layout.n_velocities
        self.inertia, self.tolerance = np.exp(logarithms[:, :axes]), errors[:axes]
        self._is_known = self.tolerance < _GUESSED / 2
        self._strength = np.exp(logarithms[0, axes:-1])
        per_newton = self._ratings.thrust_per_newton(self.model)
        self.newtons = self._strength / np.maximum(per_newton, 1e-30)
        own = np.array(
            [each.weights.flat[layout.drag_weights(each.weights.shape[1])] for each in models]
        )
        self.linear_drag = 0 - own[:, :axes] * self.inertia
        self.quadratic_drag = 0 - own[:, axes:] * self.inertia / self.model.velocity_scale
        if self._is_too_large():
            self.tolerance[self._is_angular] = _GUESSED

    def as_model(self) -> VehicleModel:
        """Return the model of these numbers alone, with the thrust curves, lift and righting."""
        model, layout, inertia = self.model, self.model.layout, self.inertia[0]
        scale, (linear, angular), kinds = model.velocity_scale, layout.places, layout.kinds
        kept = (kinds == Kind.DRAG) | (kinds == Kind.THRUST)
        kept |= (kinds == Kind.RESTORING) & self._is_angular[:, None]
        kept |= (kinds == Kind.BIAS) & (linear[:, 2:] > 0)
        weights, terms = model.weights[:, : len(layout.terms)] * kept, list(layout.pushes)
        pushed = self._stated * self.newtons[self._owners] / (inertia * scale)[:, None]
        weights[:, terms] = np.where(np.isnan(pushed), weights[:, terms], pushed)
        for term in np.flatnonzero((kinds == Kind.CORIOLIS).any(axis=0)):
            velocity = scale * np.isin(1 + np.arange(len(scale)), layout.terms[term])
            momentum, spin = inertia * velocity, velocity @ angular
            # Kirchhoff's equations
            force = np.cross(momentum @ linear, spin)
            moment = np.cross(momentum @ angular, spin) + np.cross(
                momentum @ linear, velocity @ linear
            )
            weights[:, term] = (linear @ force + angular @ moment) / (inertia * scale)
        return replace(model, weights=weights, points=model.points[:0])

    def contradictions(self, names: Sequence[str]) -> Iterator[str]:
        """Yield a sentence for each thing in the geometry that the motion denies."""
        layout = self.model.layout
        for name, each, is_stated in zip(
            names, layout.geometry, self._ratings.is_stated, strict=True
        ):
            if each.rated and not is_stated:
                yield (
                    f"geometry.{name}.rated: in this log {each.rated[0]:g} is no command that "
                    "gives such a force; rate one of the size that it uses, in the same unit"
                )
        if self._is_too_large():
            yield "geometry: each position is far beyond a hull that turns like this; give metres"
        for thruster in np.unique(self._owners):
            if cause := self._cause(thruster, names):
                yield f"geometry.{names[thruster]}: {cause}"

    def _per_newton(self, model: VehicleModel) -> Floats:
        weights = model.velocity_scale[:, None] * model.weights[:, list(model.layout.pushes)]
        return np.asarray(weights * self._ratings.thrust_per_newton(model)[self._owners])

    def _solved(self, effects: Floats, is_shown: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """Return each model's log M, log k and log mass, and their errors from the geometry."""
        axis, push = np.nonzero(is_shown)
        axes, is_stated = len(self._stated), self._ratings.is_stated
        unknowns = np.eye(axes + len(is_stated) + 1)
        seen, stated = effects[:, axis, push], abs(self._stated[axis, push])
        # After the effects come the priors: k is 1, and M is the mass times a length squared.
        design = np.vstack(
            [
                unknowns[axes + self._owners[push]] - unknowns[axis],
                unknowns[axes:-1],
                unknowns[:axes] - unknowns[-1],
            ]
        )
        priors = np.append(np.zeros(len(is_stated)), 2 * np.log(self._lengths))
        found = np.log(abs(seen[0]) / stated) + seen / seen[0] - 1
        targets = np.hstack([found, np.tile(priors, (len(effects), 1))])
        given = np.concatenate(
            [
                _PLACING * self._lengths[axis, 0] / stated,
                np.where(is_stated, _RATED, _ALIKE),
                np.full(axes, _GUESSED),
            ]
        )
        deviations = given.copy()
        deviations[: len(axis)] += self._std[axis, push] / abs(seen[0])
        weights = 1 / deviations
        for _ in range(20):  # Cauchy's loss, by reweighting
            solver = np.linalg.pinv(design * weights[:, None]) * weights
            residuals = design @ solver @ targets[0] - targets[0]
            weights = 1 / np.hypot(deviations, residuals / _WILD)
        return targets @ solver.T, np.linalg.norm(solver * given, axis=1)

    def _is_too_large(self) -> bool:
        inertia = self.inertia[0]
        if not (masses := inertia[self._is_known & ~self._is_angular]).size:
            return False
        levers = np.nan_to_num(abs(self._stated)).max(axis=1) / np.sqrt(inertia / masses.min())
        return bool(self.size > 1 and (levers[self._is_angular] > _LONGEST_LEVER).any())

    def _cause(self, thruster: int, names: Sequence[str]) -> str | None:
        """Compare what one newton of it does with what it should, and with the usual mistakes."""
        own, longest = self._owners == thruster, np.nan_to_num(abs(self._stated)).max(axis=1)
        is_known = self._is_known & (longest > 5 * _PLACING * self._lengths[:, 0])
        slack = _WRONG * np.where(self._is_angular, np.clip(longest, 0.4 * self.size, self.size), 1)
        strength, stated = self._strength[thruster], self._stated[:, own]
        found, std = (
            self.inertia[0, :, None] * [self._effects[:, own], self._std[:, own]] / strength
        )

        def fits(wrench: Floats) -> bool:
            return not (abs(found - wrench) > slack[:, None] + 2 * std)[is_known].any()

        if fits(stated):
            is_off = self._ratings.is_stated[thruster] and abs(np.log(strength)) > 2 * _WRONG
            return (
                f"it gives {strength:.2g} times the `rated` force of the rest" if is_off else None
            )
        if fits(0 * stated):
            return "it does nothing that the motion shows"
        if fits(-stated):
            return "it pushes against its `direction`; is its propeller or its signal reversed?"
        for other in np.unique(self._owners):
            wrench = self._stated[:, self._owners == other]
            if wrench.shape == stated.shape and np.isfinite(wrench).all() and fits(wrench):
                return f"it acts as {names[other]} should, as if their channels were swapped"
        axis, part = np.unravel_index(
            np.nan_to_num(is_known[:, None] * abs(found - stated) / slack[:, None]).argmax(),
            found.shape,
        )
        key, unit = ("position", "N m") if self._is_angular[axis] else ("direction", "N")
        return (
            f"one newton of it gives {found[axis, part]:.2g} {unit} on "
            f"{(self.model.layout.axes or ())[axis]}, but its `{key}` says {stated[axis, part]:.2g}"
        )
