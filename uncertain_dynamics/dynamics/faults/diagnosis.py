"""Tests the filter's innovations for a sudden change, and finds its cause.

This is the generalised likelihood ratio test (Willsky and Jones, 1976). A change δ at some onset
adds μ δ to each later innovation, where μ allows for what the filter has absorbed since. Each cause
is a prior δ = L · N(0, I). With J = Σ μᵀμ and g = Σ μᵀ · innovation, its log Bayes factor is

    (bᵀ M⁻¹ b - log |M|) / 2,    where M = I + Lᵀ J L and b = Lᵀ g.
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.faults.condition import CURRENT, ConditionFilter, Step
from uncertain_dynamics.dynamics.fitting.posterior import Posterior
from uncertain_dynamics.dynamics.model.terms import Layout
from uncertain_dynamics.dynamics.model.vehicle import BUOYANCY

OLDEST = 64  # windows since an onset
HARMLESS = ("current", "force")  # causes that are no fault of the vehicle
# They follow the thrusters. Drag changes on all axes alike, by fouling, or unevenly, by a tow.
COMMON_CAUSES = ("supply", "inertia", "drag", "drag", "buoyancy", *HARMLESS)
_TOW = 3  # its place among them


@dataclass(frozen=True)
class Criteria:
    """What it takes to call a change a fault."""

    log_odds: float = 17.0  # It takes three windows, since a sensor's glitch spoils two.
    share: float = 0.6  # of the errors beyond the usual, that its cause must explain
    reversal_lead: float = 100.0  # log odds over other causes, times the share that it leaves
    least_change: float = 0.18  # as a share; less is left to the filter
    least_buoyancy: float = 0.03  # m/s²
    improvement: float = 2.5  # times that and the log odds, to seem better than when healthy
    model_errors: float = 2.0  # times the model's relative error on that part
    usual_changes: float = 3.0  # times what that cause has seemed to change by while healthy
    harmless_odds: float = 2.0  # log odds by which a current or a force is likelier than a fault


CRITERIA = Criteria()
_USUAL_CHANGE, _USUAL_BUOYANCY, _USUAL_CURRENT = 0.5, 0.3, 0.1  # share, m/s², m/s
_REVERSAL, _RARE = 2.0, 3.0  # of a thrust; the log odds against it
_USUAL_FORCE = 0.3  # scales per second
_USUAL_PAYLOAD = 0.25, 0.2, 0.1  # of the mobility: on all axes, on the linear ones, and on each
_LEAST_FACTOR = 0.4  # of the supply or mobility; with less, something holds the vehicle
# An autopilot's commands cancel what disturbs it, and so seem to do too little on every axis.
_FEEDBACK = 0.02  # log odds for each window and axis, that this lends to supply, inertia or drag
_ROUGH = 0.25  # the error of a change of drag as it is first sized, as a share
_LEAST_SHOWN = 2.0  # J of an axis's drag in a window. Noise alone gives less than 1.
_CLOSE = 2.5  # log odds within which another thruster is a suspect


class Diagnosis(NamedTuple):
    """The likeliest single change.

    Attributes:
        cause: That of an alarm, or one of HARMLESS.
        thruster: The one that it names, or None.
        suspects: Others that explain the errors about as well.
        age: Windows since its onset.
        support: It is beyond doubt, and large enough to count, from 1 on.
        share: Of the errors beyond the usual, that it explains.
        lead: Its log odds against the best cause of another kind.
        estimate: The filter's state if it is true.
        apparent: (causes,), by how much each seems to have changed, as far as that is significant.
    """

    cause: str
    thruster: int | None
    suspects: tuple[int, ...]
    age: int
    support: float
    share: float
    lead: float
    estimate: ConditionFilter
    apparent: Floats

    @property
    def margin(self) -> float:
        """From 1 on, it has that support and also explains enough of the errors."""
        return max(min(self.support, self.share / CRITERIA.share), 0.0)


@dataclass(frozen=True)
class Onsets:
    """The sums for some recent onsets, oldest first. The older they are, the fewer are kept.

    A change has a component for each of the filter's lasting states, and then a steady force.

    Attributes:
        born: The number of the window at which each begins.
        absorbed: By how much a unit change has moved the filter's state.
        information: J.
        gradient: g.
        expected: The innovations' sum of squares if nothing has changed.
        excess: By how much it is greater.
    """

    born: Annotated[Floats, shaped(None)]
    absorbed: Annotated[Floats, shaped("born", None, lambda n: 2 + n["parts"] + n["velocities"])]
    information: Annotated[Floats, shaped("born", *[lambda n: n["absorbed"].shape[2]] * 2)]
    gradient: Annotated[Floats, shaped("born", lambda n: n["absorbed"].shape[2])]
    expected: Annotated[Floats, shaped("born")]
    excess: Annotated[Floats, shaped("born")]

    @classmethod
    def none(cls, estimate: ConditionFilter) -> "Onsets":
        """Return those before any window."""
        states, size = len(estimate.mean), estimate.lasting + estimate.layout.n_velocities
        return cls(
            *(np.empty((0, *n)) for n in ((), (states, size), (size, size), (size,), (), ()))
        )

    def after(self, step: Step, likeliest: int) -> tuple["Onsets", Floats]:
        """Take in a window. Also return what it adds to the diagonal of the oldest one's J.

        The onset of the `likeliest` age stays, since a large change fits no neighbour of its own.
        """
        now = self.born.max(initial=-1) + 1
        age = now - self.born
        is_regular = self.born % 2 ** np.floor(np.log2(np.maximum(age / 4, 1))) == 0
        kept = (age < OLDEST) & (is_regular | (age == likeliest))
        born, absorbed, information, gradient, expected, excess = (
            np.concatenate([each[kept], np.zeros((1, *each.shape[1:]))])
            for each in vars(self).values()
        )
        born[-1], absorbed = now, step.transition @ absorbed
        shown = step.slopes[:, : gradient.shape[1]] - step.slopes @ absorbed
        signature = step.whitener @ shown
        later = Onsets(
            born,
            absorbed + step.gain @ shown,
            information + signature.transpose(0, 2, 1) @ signature,
            gradient + step.innovation @ signature,
            expected + step.expected,
            excess + step.innovation @ step.innovation - step.expected,
        )
        return later, np.sum(signature[0] ** 2, axis=0)

    def log_odds(self, change: Floats) -> float:
        """Return those of a known change at the oldest onset, against none."""
        return float(change @ (self.gradient[0] - self.information[0] @ change / 2))

    def changed(self, before: ConditionFilter, change: Floats) -> ConditionFilter:
        """Return the filter's state if that is true."""
        moved = np.eye(*self.absorbed.shape[1:]) - self.absorbed[0]
        return replace(before, mean=before.mean + moved @ change)

    def diagnosis(
        self, posterior: Posterior, before: ConditionFilter, trust: float, usual: Floats
    ) -> Diagnosis:
        """Return the likeliest change to `before`. Its log odds are multiplied by `trust`.

        `usual` is the RMS of the diagnoses' `apparent` changes up to each window, (n, causes).
        """
        thrusters, lasting = before.layout.n_thrusters, before.lasting
        causes, roots = _causes(posterior, before)
        is_wide = np.pad(self._seems_reversed(before.layout), ((0, 0), (0, len(COMMON_CAUSES))))
        roots = roots * np.where(is_wide, _REVERSAL / _USUAL_CHANGE, 1)[..., None, None]
        tows = roots[:, thrusters + _TOW, 2:]
        tows[:, before.layout.drag] *= self._shows_drag(before.layout)[..., None]
        across = roots.swapaxes(-1, -2)
        hessians = np.eye(roots.shape[-1]) + across @ self.information[:, None] @ roots
        gradients = across @ self.gradient[:, None, :, None]
        solved = np.linalg.solve(hessians, gradients)
        changes, gains = (roots @ solved)[..., 0], np.sum(gradients * solved, axis=(2, 3))
        factors = (gains - np.linalg.slogdet(hessians)[1]) / 2 - _RARE * is_wide
        odds = factors + CRITERIA.harmless_odds * np.isin(causes, HARMLESS)
        odds -= causes == "supply"  # It would tie with a thruster that works alone.
        ratios = changes[..., 2 : lasting - 1] / np.maximum(abs(before.condition[:-1]), 1e-9)
        least_factors = _LEAST_FACTOR * (causes != "drag")
        is_held = (ratios.min(axis=2) < least_factors - 1) & (causes != "thruster")
        # Thrust that does next to nothing is evidence of an outside force, the last cause.
        odds[:, -1] = np.maximum(odds[:, -1], np.where(is_held, odds, -np.inf).max(axis=1))
        odds[is_held] = -np.inf
        onset, best = np.unravel_index(odds.argmax(), odds.shape)
        own = odds.argmax(axis=0), np.arange(len(causes))
        # Each cause's size is that on the part where it shows best, as the others may be guesses.
        of_parts = abs(changes[own][:, 2:lasting])
        shown = of_parts**2 * self.information[own[0]].diagonal(axis1=1, axis2=2)[:, 2:lasting]
        sizes = of_parts[own[1], shown.argmax(axis=1)]
        # A payload weighs on all linear axes alike, whereas a model may err on any one axis.
        mobilities = changes[own][causes == "inertia", 2:lasting][0, before.layout.mobility]
        linear = before.layout.places[0].any(axis=1)
        sizes[causes == "inertia"] = abs(mobilities[linear | ~linear.any()].mean())
        apparent = sizes * np.clip(trust * factors[own] / CRITERIA.log_odds, 0, 1) * ~is_wide[own]
        odds, change, cause = odds.max(axis=0), changes[onset, best], str(causes[best])

        age = int(self._ages[onset])
        share = gains[onset, best] / max(self.excess[onset], gains[onset, best], 1e-9)
        # Errors that the change leaves show that the noise has grown, as when waves set in.
        # A large fault leaves some too, but explains nearly all.
        unexplained = (self.excess[onset] - gains[onset, best]) / max(self.expected[onset], 1e-9)
        feedback = _FEEDBACK * self.expected[onset] * (cause in ("supply", "inertia", "drag"))
        support = trust * (factors[onset, best] - feedback) / CRITERIA.log_odds
        support /= np.clip(1 + unexplained, 1, 2 / max(share, CRITERIA.share))
        lead = float(odds[best] - odds[causes != cause].max())
        # A taut tether pulls back as hard as a thruster pushes, and so mimics its reversal.
        # Early in a dive, when the trust is less, crossed wires are the likelier.
        if cause == "thruster" and change[2 + best] < -1 - CRITERIA.least_change and trust == 1:
            support = min(support, (1 + lead / (CRITERIA.reversal_lead * (1 - share) + 1e-9)) / 2)
        if cause not in HARMLESS:
            least = CRITERIA.least_buoyancy if cause == "buoyancy" else CRITERIA.least_change
            # A thrust's level may be vague where a step in it is plain, so ample odds make up.
            vague = _model_error(posterior, cause, abs(change[2:lasting]))
            vague /= math.cbrt(max(support, 1)) if cause == "thruster" else 1
            # A change must not raise its own bar. More drag may, since a tether adds it gradually.
            is_towing = change[2:][before.layout.drag].sum() > 0
            seeming = usual[-1, best] if is_towing else usual[-age:][0, best]
            least = max(least, vague, CRITERIA.usual_changes * float(seeming))
            support = min(support, sizes[best] / least)
            # Vehicles seldom get better at sea, whereas a model errs both ways.
            was, is_changed = before.condition[:BUOYANCY] - 1, change[2 : lasting - 1] != 0
            gained = was + change[2 : lasting - 1]
            gained[before.layout.drag] *= -1
            overshoot = abs(was[is_changed]).max(initial=CRITERIA.least_change) / 2  # of a repair
            if (gained[is_changed] > overshoot).any():
                support /= CRITERIA.improvement
        moved = np.eye(*self.absorbed.shape[1:]) - self.absorbed[onset]
        spread = moved @ roots[onset, best]
        doubt = spread @ np.linalg.solve(hessians[onset, best], spread.T)
        # The errors are far from linear in a drag, so the filter is left room to finish sizing it.
        drags = change[2:][before.layout.drag]
        doubt[2:, 2:][before.layout.drag, before.layout.drag] += _ROUGH**2 * np.outer(drags, drags)
        estimate = replace(
            before, mean=before.mean + moved @ change, covariance=before.covariance + doubt
        )
        close = np.flatnonzero(odds[:thrusters] > odds[best] - max(_CLOSE, 0.03 * odds[best]))
        return Diagnosis(
            cause,
            int(best) if cause == "thruster" else None,
            tuple(int(other) for other in close if cause == "thruster" and other != best),
            age,
            float(support),
            float(share),
            lead,
            estimate,
            apparent,
        )

    @property
    def _ages(self) -> Floats:
        """(onsets,), in windows."""
        return np.asarray(self.born[-1] + 1 - self.born)

    def _shows_drag(self, layout: Layout) -> NDArray[np.bool_]:
        """Tell which axes show their own drag in a second's error, (onsets, velocities).

        Roll and pitch are too quick. On an axis that is held, the sensor's noise is all the
        motion, and it dies away as if by a great drag.
        """
        information = self.information.diagonal(axis1=1, axis2=2)[:, 2:][:, layout.drag]
        is_slow = ~np.isin(range(layout.n_velocities), layout.slots[3:5])
        return np.asarray(is_slow & (information > _LEAST_SHOWN * self._ages[:, None]))

    def _seems_reversed(self, layout: Layout) -> NDArray[np.bool_]:
        """Tell which thrusters get a wider prior, at a cost in odds, (onsets, thrusters).

        A reversal's errors are so wild that each window keeps under half of its weight. With the
        usual prior, they would never add up to so large a change.
        """
        own = 2 + np.arange(layout.n_thrusters)
        likeliest = self.gradient[:, own] / (self.information[:, own, own] + 1e-9)
        is_wild = self.expected < self._ages * layout.n_velocities / 2
        return np.asarray(is_wild[:, None] & (abs(likeliest) > _REVERSAL - _USUAL_CHANGE))


def detectable(posterior: Posterior, information: Floats, usual: Floats) -> Floats:
    """Return the least loss of each thrust that would be named, from its J over a minute.

    It is a deviation more than the least that passes, so that most such losses do.
    """
    count = posterior.model.layout.n_thrusters
    needed = np.sqrt(2 * CRITERIA.log_odds + np.log1p(information * _USUAL_CHANGE**2))
    deviation = 1 / np.sqrt(information + 1e-9)
    vague = CRITERIA.model_errors * posterior.relative_error[:count]
    vague = np.maximum(vague, CRITERIA.usual_changes * usual[:count])
    least = np.maximum(np.maximum(needed * deviation, vague), CRITERIA.least_change)
    return np.asarray(np.minimum(least + deviation, 1.0))


def _causes(posterior: Posterior, before: ConditionFilter) -> tuple[np.ndarray, Floats]:
    """Return each cause's name, the thrusters first, and its L: (causes, components, ranks)."""
    layout, lasting = before.layout, before.lasting
    thrusters, axes = layout.n_thrusters, layout.n_velocities
    causes = ["thruster"] * thrusters + list(COMMON_CAUSES)
    roots = np.zeros((len(causes), lasting + axes, max(axes, 2)))
    supply, inertia, fouling, tow, buoyancy, current, force = roots[thrusters:]
    roots[:thrusters, 2 : 2 + thrusters, 0] = _USUAL_CHANGE * np.eye(thrusters)
    supply[2 : 2 + thrusters, 0] = _USUAL_CHANGE * before.condition[:thrusters] * (thrusters > 1)
    linear, (every, some, each) = layout.places[0].sum(axis=1), np.square(_USUAL_PAYLOAD)
    payload = every + some * np.outer(linear, linear) + each * np.eye(axes)
    inertia[2:lasting][layout.mobility, :axes] = np.linalg.cholesky(payload)
    fouling[2:lasting][layout.drag, 0] = _USUAL_CHANGE
    tow[2:lasting][layout.drag, :axes] = _USUAL_CHANGE * np.eye(axes)
    buoyancy[lasting + BUOYANCY, 0] = _USUAL_BUOYANCY
    current[CURRENT, :2] = _USUAL_CURRENT * np.eye(2)
    force[lasting:, :axes] = np.diag(_USUAL_FORCE * posterior.model.velocity_scale)
    return np.array(causes), roots


def _model_error(posterior: Posterior, cause: str, sizes: Floats) -> float:
    """Return how large a change of these (parts,) `sizes` could be the model's own error."""
    errors = posterior.relative_error[sizes >= sizes.max() / 2]
    error = errors.min() if cause == "supply" else np.median(errors)
    # A model that has seen one speed only can miss the current, and have the drag wrong.
    error *= 2 if cause == "drag" and not posterior.fit.sea.flows else 1
    return CRITERIA.model_errors * float(error)
