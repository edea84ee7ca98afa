"""A model in kilograms and newtons, by its thrusters' geometry, and where the two disagree.

One newton of thruster i accelerates axis a by E = B · k / M. B is its force or moment there, k is
its strength against its rating, and M is the inertia. In logarithms that is linear, and a robust
fit of magnitudes finds M and k even if a thruster is reversed or misplaced. An axis that no
thruster pushes, such as a boat's sway, shows its M in the Coriolis force: u' has v · r · Mᵥ / Mᵤ.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.ties import ratings_of, wrenches
from uncertain_dynamics.dynamics.model.terms import Kind
from uncertain_dynamics.dynamics.model.vehicle import VehicleModel

_PLACING = 0.02  # the error of a direction, and of a position as a share of the vehicle's size
# Deviations of logarithms: of a rated strength, of a Coriolis force, which a hull's lift adds to,
# of a strength that is only taken to be like the rated one, and of an inertia that nothing shows.
_RATED, _CORIOLIS, _ALIKE, _GUESSED = 0.05, 0.25, 0.7, 1.0
_WILD = 3.0  # deviations; a residual of this size counts half
_WRONG = 0.3  # of a thruster's force, or of the longest lever, beyond the error bars
_LONGEST_LEVER = 5.0  # radii of gyration. A thruster on the very end of a hull has about 2.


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
        logarithms, errors = self._solved(models, effects, is_shown, spread)
        axes = layout.n_velocities
        self.inertia, self.tolerance = np.exp(logarithms[:, :axes]), errors[:axes]
        self._is_known = self.tolerance < _GUESSED / 2
        self._strength = np.exp(logarithms[0, axes:-1])
        per_newton = self._ratings.thrust_per_newton(self.model)
        self.newtons = self._strength / np.maximum(per_newton, 1e-30)
        own = np.array(
            [each.weights.flat[layout.drag_weights(each.weights.shape[1])] for each in models]
        )
        self.linear_drag = 0 - own[:, 0] * self.inertia
        self.quadratic_drag = 0 - own[:, 1] * self.inertia / self.model.velocity_scale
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
        if not self._all_fit([1, 1, 1]) and self._all_fit([1, -1, -1]):
            yield (
                "geometry: the motion fits it with y and z negated; give it in the model's "
                "`frame`, unless the channels of port and starboard are swapped"
            )
            return
        for thruster in np.unique(self._owners):
            if cause := self._cause(thruster, names):
                yield f"geometry.{names[thruster]}: {cause}"

    def _per_newton(self, model: VehicleModel) -> Floats:
        weights = model.velocity_scale[:, None] * model.weights[:, list(model.layout.pushes)]
        return np.asarray(weights * self._ratings.thrust_per_newton(model)[self._owners])

    def _solved(
        self,
        models: Sequence[VehicleModel],
        effects: Floats,
        is_shown: NDArray[np.bool_],
        spread: Callable[[Floats], Floats],
    ) -> tuple[Floats, Floats]:
        """Return each model's log M, log k and log mass, and their errors from the geometry."""
        axis, push = np.nonzero(is_shown)
        axes, is_stated = len(self._stated), self._ratings.is_stated
        unknowns = np.eye(axes + len(is_stated) + 1)
        stated = abs(self._stated[axis, push])
        ratios = np.array([_mass_ratios(each) for each in models])
        is_pushed = np.asarray(is_shown.any(axis=1))
        pushed, carried = np.nonzero((ratios[0] > spread(ratios)) & is_pushed[:, None] & ~is_pushed)
        seen = np.hstack([effects[:, axis, push] / stated, ratios[:, pushed, carried]])
        # After what is seen come the priors: k is 1, and M is the mass times a length squared.
        design = np.vstack(
            [
                unknowns[axes + self._owners[push]] - unknowns[axis],
                unknowns[carried] - unknowns[pushed],
                unknowns[axes:-1],
                unknowns[:axes] - unknowns[-1],
            ]
        )
        priors = np.append(np.zeros(len(is_stated)), 2 * np.log(self._lengths))
        found = np.log(abs(seen[0])) + seen / seen[0] - 1
        targets = np.hstack([found, np.tile(priors, (len(effects), 1))])
        given = np.concatenate(
            [
                _PLACING * self._lengths[axis, 0] / stated,
                np.full(len(carried), _CORIOLIS),
                np.where(is_stated, _RATED, _ALIKE),
                np.full(axes, _GUESSED),
            ]
        )
        deviations = given.copy()
        deviations[: seen.shape[1]] += spread(seen) / abs(seen[0])
        weights = 1 / deviations
        for _ in range(20):  # Cauchy's loss, by reweighting
            solver = np.linalg.pinv(design * weights[:, None]) * weights
            residuals = design @ solver @ targets[0] - targets[0]
            weights = 1 / np.hypot(deviations, residuals / _WILD)
        return targets @ solver.T, np.linalg.norm(solver * given, axis=1)

    def _is_too_large(self) -> bool:
        inertia, layout = self.inertia[0], self.model.layout
        if not (masses := inertia[self._is_known & ~self._is_angular]).size:
            return False
        squares = np.nan_to_num([push.position for push in layout.pushes.values()]) ** 2
        from_axes = np.sqrt(squares.sum(axis=1, keepdims=True) - squares).max(axis=0)
        levers = layout.places[1] @ from_axes / np.sqrt(inertia / masses.min())
        return bool(self.size > 1 and (levers > _LONGEST_LEVER).any())

    def _wrench(self, thruster: int) -> Floats:
        """Return what one newton of each of its pushes should do, (velocities, pushes)."""
        return np.asarray(self._stated[:, self._owners == thruster])

    def _departure(self, thruster: int, wrench: Floats) -> tuple[Floats, Floats]:
        """Return what one newton of it does, and its distance from a wrench; 1 is allowed."""
        own, longest = self._owners == thruster, np.nan_to_num(abs(self._stated)).max(axis=1)
        is_known = self._is_known & (longest > 5 * _PLACING * self._lengths[:, 0])
        slack = _WRONG * np.where(self._is_angular, np.clip(longest, 0.4 * self.size, self.size), 1)
        inertia = self.inertia[0, :, None] / self._strength[thruster]
        found, std = inertia * self._effects[:, own], inertia * self._std[:, own]
        distance = (abs(found - wrench) - 2 * std) / slack[:, None]
        return found, np.nan_to_num(is_known[:, None] * distance)

    def _fits(self, thruster: int, wrench: Floats) -> bool:
        return bool(self._departure(thruster, wrench)[1].max() <= 1)

    def _all_fit(self, signs: list[int]) -> bool:
        """Whether the motion fits the whole geometry, with these signs on x, y and z."""
        turned = (np.sum(self.model.layout.places, axis=0) @ signs)[:, None]
        return all(self._fits(each, turned * self._wrench(each)) for each in set(self._owners))

    def _cause(self, thruster: int, names: Sequence[str]) -> str | None:
        """Compare what one newton of it does with what it should, and with the usual mistakes."""
        strength, stated = self._strength[thruster], self._wrench(thruster)
        fits = partial(self._fits, thruster)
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
            wrench = self._wrench(other)
            if wrench.shape == stated.shape and np.isfinite(wrench).all() and fits(wrench):
                return f"it acts as {names[other]} should, as if their channels were swapped"
        found, distance = self._departure(thruster, stated)
        axis, part = np.unravel_index(distance.argmax(), found.shape)
        key, unit = ("position", "N m") if self._is_angular[axis] else ("direction", "N")
        return (
            f"one newton of it gives {found[axis, part]:.2g} {unit} on "
            f"{(self.model.layout.axes or ())[axis]}, but its `{key}` says {stated[axis, part]:.2g}"
        )


def _mass_ratios(model: VehicleModel) -> Floats:
    """Return Mⱼ / Mᵢ by the Coriolis force on linear axis i, or 0; (velocities, velocities)."""
    layout, scale = model.layout, model.velocity_scale
    (linear, angular), ratios = layout.places, np.zeros((len(scale), len(scale)))
    for axis, term in zip(*np.nonzero(layout.kinds == Kind.CORIOLIS), strict=True):
        carried, spin = sorted(layout.terms[term] - 1, key=lambda each: angular[each].any())
        sign = np.cross(linear[carried], angular[spin]) @ linear[axis]
        weight = model.equations.weights[axis, term] / (scale[carried] * scale[spin])
        ratios[axis, carried] += sign * weight
    return ratios
