"""Tests the filter's innovations for a sudden change, and finds its cause.

This is the generalised likelihood ratio test (Willsky and Jones, 1976). With J and g of
`onsets.py`, and a cause's L of `causes.py`, its log Bayes factor is

    (bᵀ M⁻¹ b - log |M|) / 2,    where M = I + Lᵀ J L and b = Lᵀ g.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.faults.causes import (
    COMMON_CAUSES,
    HARMLESS,
    USUAL_CHANGE,
    causes_of,
    priors,
    seems_reversed,
)
from uncertain_dynamics.dynamics.faults.condition import ConditionFilter
from uncertain_dynamics.dynamics.faults.onsets import Onsets
from uncertain_dynamics.dynamics.fitting.posterior import Posterior
from uncertain_dynamics.dynamics.model.vehicle import BUOYANCY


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
    plain: float = 2.0  # times the log odds; then only what it seemed before its onset counts
    harmless_odds: float = 2.0  # log odds by which a current or a force is likelier than a fault


CRITERIA = Criteria()
_RARE = 3.0  # log odds against a reversal
_ROUGH = 0.25  # the error of a change of drag as it is first sized, as a share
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


def diagnose(
    onsets: Onsets, posterior: Posterior, before: ConditionFilter, trust: float, usual: Floats
) -> Diagnosis:
    """Return the likeliest change to `before`. Its log odds are multiplied by `trust`.

    `usual` is the RMS of the diagnoses' `apparent` changes up to each window, (n, causes).
    """
    tried = _Hypotheses(onsets, posterior, before)
    onset, best = map(int, np.unravel_index(tried.odds.argmax(), tried.odds.shape))
    cause, odds, age = tried.causes[best], tried.odds.max(axis=0), int(onsets.ages[onset])
    change = tried.changes[onset, best, 2 : before.lasting]
    sizes, significance = tried.seeming()

    gain, excess, expected = tried.gains[onset, best], onsets.excess[onset], onsets.expected[onset]
    share = gain / max(excess, gain, 1e-9)
    support = trust * (tried.factors[onset, best] - cause.feedback * expected) / CRITERIA.log_odds
    # Errors that the change leaves show that the noise has grown, as when waves set in.
    # A large fault leaves some too, but explains nearly all.
    unexplained = (excess - gain) / max(expected, 1e-9)
    support /= np.clip(1 + unexplained, 1, 2 / max(share, CRITERIA.share))
    lead = float(odds[best] - odds[tried.names != cause.name].max())
    # A taut tether pulls back as hard as a thruster pushes, and so mimics its reversal.
    # Early in a dive, when the trust is less, crossed wires are the likelier.
    is_thruster = cause.name == "thruster"
    if is_thruster and change[best] < -1 - CRITERIA.least_change and trust == 1:
        support = min(support, (1 + lead / (CRITERIA.reversal_lead * (1 - share) + 1e-9)) / 2)
    if cause.name not in HARMLESS:
        # A change that shows slowly raises its own bar, which must not hide a plain one.
        seeming = usual[-age:][0, best] if support > CRITERIA.plain else usual[-1, best]
        least = _least_size(posterior, cause.name, change, support)
        support = min(support, sizes[best] / max(least, CRITERIA.usual_changes * float(seeming)))
        support /= CRITERIA.improvement if _is_improvement(before, change) else 1

    close = (odds > odds[best] - max(_CLOSE, 0.03 * odds[best])) & (tried.names == "thruster")
    return Diagnosis(
        cause.name,
        best if is_thruster else None,
        tuple(int(other) for other in np.flatnonzero(close) if is_thruster and other != best),
        age,
        float(support),
        float(share),
        lead,
        tried.estimate(onset, best),
        sizes * np.clip(trust * significance / CRITERIA.log_odds, 0, 1),
    )


def detectable(posterior: Posterior, information: Floats, usual: Floats) -> Floats:
    """Return the least loss of each thrust that would be named, from its J over a minute.

    It is a deviation more than the least that passes, so that most such losses do.
    """
    count = posterior.model.layout.n_thrusters
    needed = np.sqrt(2 * CRITERIA.log_odds + np.log1p(information * USUAL_CHANGE**2))
    deviation = 1 / np.sqrt(information + 1e-9)
    vague = CRITERIA.model_errors * posterior.relative_error[:count]
    vague = np.maximum(vague, CRITERIA.usual_changes * usual[:count])
    least = np.maximum(np.maximum(needed * deviation, vague), CRITERIA.least_change)
    return np.asarray(np.minimum(least + deviation, 1.0))


class _Hypotheses:
    """Each cause at each onset. The arrays are (onsets, causes, ...).

    Attributes:
        changes: The likeliest δ.
        gains: By how much it lowers the innovations' sum of squares, with its prior's cost.
        factors: The log Bayes factors.
        odds: The log odds, by which they are ranked.
    """

    def __init__(self, onsets: Onsets, posterior: Posterior, before: ConditionFilter) -> None:
        self._onsets, self._before, self.causes = onsets, before, causes_of(before.layout)
        self.names, log_odds, least_factors, _ = map(np.array, zip(*self.causes, strict=True))
        is_reversed = seems_reversed(onsets, before.layout)
        self._roots = roots = priors(onsets, before, posterior.model.velocity_scale, is_reversed)
        self._is_reversed = np.pad(is_reversed, ((0, 0), (0, len(COMMON_CAUSES))))

        across = roots.swapaxes(-1, -2)
        self._hessians = np.eye(roots.shape[-1]) + across @ onsets.information[:, None] @ roots
        gradients = across @ onsets.gradient[:, None, :, None]
        solved = np.linalg.solve(self._hessians, gradients)
        self.changes, self.gains = (roots @ solved)[..., 0], np.sum(gradients * solved, axis=(2, 3))
        volumes = np.linalg.slogdet(self._hessians)[1]
        self.factors = (self.gains - volumes) / 2 - _RARE * self._is_reversed

        odds = self.factors + log_odds + CRITERIA.harmless_odds * np.isin(self.names, HARMLESS)
        present = np.maximum(abs(before.condition[:BUOYANCY]), 1e-9)
        ratios = self.changes[..., 2 : before.lasting + BUOYANCY] / present
        is_held = 1 + ratios.min(axis=2) < least_factors
        # Thrust that does next to nothing is evidence of an outside force, the last cause.
        odds[:, -1] = np.maximum(odds[:, -1], np.where(is_held, odds, -np.inf).max(axis=1))
        self.odds = np.where(is_held, -np.inf, odds)

    def seeming(self) -> tuple[Floats, Floats]:
        """Return each cause's size and log Bayes factor at its likeliest onset, (causes,)."""
        layout, own = self._before.layout, (self.odds.argmax(axis=0), np.arange(len(self.causes)))
        changes = self.changes[own][:, 2 : self._before.lasting]
        # The size is that on the part where it shows best, as the others may be guesses.
        shown = changes**2 * self._onsets.shown[own[0], : changes.shape[1]]
        sizes = abs(changes[own[1], shown.argmax(axis=1)])
        # A payload weighs on all linear axes alike, whereas a model may err on any one axis.
        is_payload, linear = self.names == "inertia", layout.places[0].any(axis=1)
        mobilities = changes[is_payload][0, layout.mobility]
        sizes[is_payload] = abs(mobilities[linear | ~linear.any()].mean())
        return sizes, self.factors[own] * ~self._is_reversed[own]

    def estimate(self, onset: int, cause: int) -> ConditionFilter:
        """Return the filter's state if one of them is true."""
        change, root = self.changes[onset, cause], self._roots[onset, cause]
        doubt = root @ np.linalg.solve(self._hessians[onset, cause], root.T)
        estimate = self._onsets.changed(self._before, change, doubt, onset)
        # The errors are far from linear in a drag, so the filter is left room to finish sizing it.
        drags = 2 + np.r_[self._before.layout.drag]
        estimate.covariance[np.ix_(drags, drags)] += _ROUGH**2 * np.outer(*[change[drags]] * 2)
        return estimate


def _least_size(posterior: Posterior, cause: str, change: Floats, support: float) -> float:
    """Return the size below which a (parts,) `change` is slight, or may be the model's error."""
    errors = posterior.relative_error[abs(change) >= abs(change).max() / 2]
    error = float(errors.min() if cause == "supply" else np.median(errors))
    # A model that has seen one speed only can miss the current, and have the drag wrong.
    error *= 2 if cause == "drag" and not posterior.fit.sea.flows else 1
    # A thrust's level may be vague where a step in it is plain, so ample odds make up.
    error /= max(support, 1) if cause == "thruster" else 1
    least = CRITERIA.least_buoyancy if cause == "buoyancy" else CRITERIA.least_change
    return max(least, CRITERIA.model_errors * error)


def _is_improvement(before: ConditionFilter, change: Floats) -> bool:
    """Whether it leaves a part better than when healthy. A model errs both ways, a fault seldom."""
    was, is_changed = before.condition[:BUOYANCY] - 1, change[:BUOYANCY] != 0
    gained = was + change[:BUOYANCY]
    gained[before.layout.drag] *= -1
    overshoot = abs(was[is_changed]).max(initial=CRITERIA.least_change) / 2  # of a repair
    return bool((gained[is_changed] > overshoot).any())
