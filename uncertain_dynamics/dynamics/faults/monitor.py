"""Watches each second of motion: follows slow change, raises alarms, and names their cause.

A change is confirmed before the filter takes it over. Until then it is diagnosed anew each second,
and training waits. An ample one is published at once.
So one that comes to nothing leaves no trace.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.faults.causes import COMMON_CAUSES, HARMLESS
from uncertain_dynamics.dynamics.faults.condition import (
    CURRENT,
    LEAST_RESPONSE,
    WINDOW,
    ConditionFilter,
    Window,
)
from uncertain_dynamics.dynamics.faults.contact import Contact, supported
from uncertain_dynamics.dynamics.faults.diagnosis import Diagnosis, detectable, diagnose
from uncertain_dynamics.dynamics.faults.health import Current, Disturbance, Health
from uncertain_dynamics.dynamics.faults.ledger import Entry, Ledger
from uncertain_dynamics.dynamics.faults.onsets import OLDEST, Onsets
from uncertain_dynamics.dynamics.faults.restraint import Restraint
from uncertain_dynamics.dynamics.faults.strain import LASTING, straining_thruster
from uncertain_dynamics.dynamics.fitting.buffer import PAST, Stretches
from uncertain_dynamics.dynamics.fitting.posterior import Posterior
from uncertain_dynamics.dynamics.fitting.sea import USUAL_CURRENT
from uncertain_dynamics.dynamics.fitting.training import Revision
from uncertain_dynamics.dynamics.model.actuators import TICK
from uncertain_dynamics.dynamics.model.terms import Layout
from uncertain_dynamics.dynamics.model.vehicle import healthy

_CONFIRMATION, _CLEAR_CONFIRMATION = 24, 6  # windows
_CLEAR_SHARE = 0.85  # of the errors
_CLEAR_LEAD, _DECISIVE_LEAD = 3.0, 10.0  # log odds
_STANDING = 0.5  # the margin that keeps a change once it has been found
_SURPLUS = 0.2  # of support, with which it is told at once. The longer it lasts, the less.
_FIRST_WINDOWS = 60  # Before these, every error is the model's own.
_COASTING = 10  # windows with idle thrusters. After them it drifts, which does not test the model.
_MATURE = 240  # windows. A younger model understates its error, so it needs more evidence.
_SETTLED_DIVE = 45  # windows. The same holds in a new current, with the tether laid anew.
_ITERATIONS, _FAR = 3, 2.0  # for a window whose χ² is so many times an outlier's
_MINUTE = 60  # windows
_HIDDEN_CURRENT = 0.02  # m/s
_REPAIR_LOG_ODDS = 1.5  # that end a fault of an earlier dive, where a repair is likely


@dataclass(frozen=True)
class Confirmation:
    """A change whose cause is being settled.

    Attributes:
        onset: On the stretches' clock.
        age: Windows since it was noticed.
        alarmed: The ledger's latest alarm is its own.
        cause: None while the evidence has lapsed.
    """

    onset: float
    age: int = 0
    alarmed: bool = False
    cause: str | None = None


@dataclass(frozen=True)
class Evidence:
    """The strongest sign of a change: its diagnosis's margin, its age, and each axis's error."""

    margin: float
    seconds: int
    axis_errors: tuple[float, ...]


@dataclass
class Monitor:
    """The fault detector. Its fields are replaced and never written to, so a copy is a snapshot.

    Attributes:
        filter: It knows nothing of a change that is not confirmed.
        estimate: The same, with that change.
        windows: The latest seconds of motion.
        pushed: The disturbance's mean and deviation.
        information: What each window of the last minute told of each thruster's effectiveness.
        usual: By how much each cause had seemed to change with no alarm, at each of the windows.
        watched: For how many windows of its own motion this model has been watched.
    """

    filter: ConditionFilter
    estimate: ConditionFilter
    onsets: Onsets
    restraint: Restraint
    ledger: Ledger
    windows: Stretches
    pushed: Annotated[Floats, shaped(2, "velocities")]
    information: Annotated[Floats, shaped(None, "thrusters")]
    usual: Annotated[Floats, shaped(None, lambda known: known["thrusters"] + len(COMMON_CAUSES))]
    evidence: Evidence | None = None
    confirmation: Confirmation | None = None
    watched: int = 0
    contact: Contact = field(default_factory=Contact)

    @classmethod
    def first(cls, layout: Layout) -> "Monitor":
        """Return that of a healthy vehicle in an unknown current."""
        first, axes = ConditionFilter.first(layout), layout.n_velocities
        return cls(
            first,
            first,
            Onsets.none(first),
            Restraint(np.empty((0, axes))),
            Ledger(layout, healthy(layout)),
            Stretches.none(layout, WINDOW),
            np.zeros((2, axes)),
            np.empty((0, layout.n_thrusters)),
            np.zeros((1, layout.n_thrusters + len(COMMON_CAUSES))),
        )

    @property
    def confirming(self) -> bool:
        """Whether the cause of a change is still being settled."""
        return self.confirmation is not None

    def is_restrained(self, posterior: Posterior) -> bool:
        """Whether an outside force may be keeping the vehicle in its place."""
        return self.restraint.holds_in_place(posterior, self.windows)

    def current(self, posterior: Posterior | None) -> Current:
        """Return the present current."""
        mean, std = np.zeros(3), np.array([USUAL_CURRENT, USUAL_CURRENT, 0.0])
        if posterior and posterior.has_turned:
            # Where the fit found no current, a weak one may still be hidden in the model's errors.
            sea = posterior.fit.sea
            hidden = (not sea.flows) * max(sea.hidden, _HIDDEN_CURRENT) ** 2
            mean[CURRENT] = self.estimate.current
            std[CURRENT] = np.sqrt(self.estimate.covariance.diagonal()[CURRENT] + hidden)
        return Current(mean, std)

    def disturbance(self, posterior: Posterior | None) -> Disturbance:
        """Return the present disturbance."""
        mean, std = self.pushed.copy()
        unwatched = posterior.noise_at(seconds=1) if posterior else np.inf
        return Disturbance(mean, np.where(std > 0, std, unwatched))

    def health(self, posterior: Posterior | None) -> Health:
        """Return the present condition against the healthy one."""
        least = np.ones(self.information.shape[1])
        if posterior and self.watched > _FIRST_WINDOWS and not self.restraint.age:
            information = self._trust * self.information.sum(axis=0)
            least = detectable(posterior, information, self.usual[-1])
        health = self.ledger.health(self.estimate.condition, self._condition_std(posterior), least)
        if not posterior:
            return health
        return replace(health, effectiveness=posterior.model.delivered(health.effectiveness))

    def acknowledge(self) -> None:
        """Mark every alarm as seen."""
        self.ledger = self.ledger.acknowledged(self.estimate.condition)

    def accept_as_healthy(self) -> None:
        """Take the present condition as the healthy one."""
        self.ledger = self.ledger.accepting(self.estimate.condition)
        if self.confirmation and self.confirmation.alarmed:
            self.confirmation = replace(self.confirmation, age=_CONFIRMATION)

    def begin_dive(self) -> Revision | None:
        """Forget the current and the windows. An open confirmation ends with what it has."""
        revision = self._confirmed() if self.confirmation else None
        expected = self.ledger.expected(self.filter.condition)
        self._restart(self.filter.in_new_water().recharged(expected))
        self.ledger, self.windows = self.ledger.in_new_dive(), self.windows[:0]
        self.restraint, self.pushed = self.restraint.cleared(), np.zeros_like(self.pushed)
        self.contact = Contact()
        return revision

    def take_over(self, current: tuple[Floats, Floats] | None) -> None:
        """Go on under a new fit, from its (2,) current and that one's covariance, if given."""
        self.filter = self.filter.for_new_model()
        if current and not self.confirmation:
            self.filter = self.estimate = self.filter.told(CURRENT, *current)

    def take_condition(self, parts: list[int], values: Floats) -> None:
        """Take over what was found elsewhere of some parts of the condition."""
        certain = np.zeros((len(parts), len(parts)))
        self._restart(self.estimate.told([2 + part for part in parts], values, certain))
        self.ledger = self.ledger.following(self.estimate.condition)

    def watch(
        self, posterior: Posterior, stretch: Stretches, time: float, is_still: bool, is_parked: bool
    ) -> tuple[bool, Revision | None]:
        """Take in the latest window. Return whether it raises an alarm, and any verdict.

        A vehicle that `is_parked` is still, with its thrusters idle. What holds it is no news.
        """
        self.windows = self.windows[1 - OLDEST :] + stretch
        if not is_still:
            self.watched += not posterior.is_idle(self.windows.inputs[-_COASTING:])
            self.filter = self.filter.eased_toward(self.ledger.expected(self.filter.condition))
        before, onsets, point = self.filter, self.onsets, self.estimate
        holds = self.is_restrained(posterior)
        first: Window | None = None
        # A large change is far from linear, so the rollout is made again at the likeliest one.
        for _ in range(_ITERATIONS):
            window = point.measured(posterior, stretch, is_still)
            if first is None and self.watched > _FIRST_WINDOWS:
                self.contact = self.contact.after(posterior, point, window, stretch)
            # The model is less sure of a changed vehicle, and that would excuse the change.
            window = before.shifted(window, point).with_model_error_of(first := first or window)
            free = supported(posterior, before, window, stretch) if self.contact.touches else window
            adapts = not (holds or self.confirming)
            self.filter, step = before.after(posterior, free, holds, adapts)
            self.onsets, information = onsets.after(
                step, self.evidence.seconds if self.evidence else 0
            )
            found = diagnose(self.onsets, posterior, self.filter, self._trust, self.usual)
            is_wild = step.expected < np.count_nonzero(free.error) / _FAR
            if not is_wild or found.cause == "force" or self.watched <= _FIRST_WINDOWS:
                break
            point = found.estimate
        of_thrusters = information[2 : 2 + before.layout.n_thrusters]
        self.information = np.vstack([self.information[1 - _MINUTE :], of_thrusters])
        self.estimate, alarm, revision = self.filter, False, None
        if self.watched > _FIRST_WINDOWS:
            alarm, revision = self._end_old_fault(time) or self._weigh(found, time)
            is_calm = not (alarm or revision or self.confirming or self.restraint.age or is_still)
            usual = self.usual[-1] ** 2
            usual += is_calm * (found.apparent**2 - usual) / _MATURE
            self.usual = np.vstack([self.usual[1 - OLDEST :], np.sqrt(usual)])
            margin = max(found.margin, 1.0) if alarm else min(found.margin, 0.99)
            margin *= alarm or not (found.cause in HARMLESS or self.confirming)
            self.evidence = Evidence(margin, found.age, tuple(abs(self.filter.previous).tolist()))
        self.pushed = np.array(self.estimate.disturbance(window))
        if self.watched <= _FIRST_WINDOWS:
            return False, None
        left = self.estimate.shifted(window, before).error
        # Waves begin no restraint. Once one acts, errors that swing may be a changed vehicle's.
        left -= self.estimate.swing(window) * (not self.restraint.age)
        left *= (window.error != 0) * (not is_parked)
        wild = self._weigh_wild(posterior, window._replace(error=left), found, time)
        if wild or alarm or revision or self.confirming or self.restraint.age:
            return wild or (alarm, revision)
        self.ledger = self.ledger.following(self.estimate.condition)
        if worn := self.ledger.worn(self.estimate.condition, self._condition_std(posterior)):
            return self._raise(Entry(time, time, *worn)), None
        strained = straining_thruster(posterior, self.windows)
        if strained is not None and not self.ledger.just_alarmed(time):
            return self._raise(Entry(time, time - LASTING, "unknown", None, (strained,))), None
        return False, None

    @property
    def _trust(self) -> float:
        return min(self.watched / _MATURE, len(self.windows) / _SETTLED_DIVE, 1.0)

    def _weigh(self, found: Diagnosis, time: float) -> tuple[bool, Revision | None]:
        """Publish a change that is beyond doubt, and confirm it once it is clear or old."""
        confirmation, is_clear = self.confirmation, found.share > _CLEAR_SHARE
        patience = 1 - (confirmation.age + 1 if confirmation else 0) / _CONFIRMATION
        # An outside force can pass for a weak supply, but seldom for one thruster.
        is_named = found.cause == "thruster" and found.lead > _DECISIVE_LEAD
        stands = found.margin >= (_STANDING if confirmation and patience > 0 else 1)
        is_pulled = self.restraint.age or self.ledger.just_alarmed(time, "external")
        # A taut tether resists like drag, but leaves errors that no drag explains.
        stands = stands and (is_clear or is_named or not (is_pulled or found.cause == "drag"))
        is_ample = found.margin >= 1 and found.support >= 1 + _SURPLUS * patience
        is_told = is_ample or bool(confirmation and confirmation.alarmed)
        if stands and (is_told or found.cause in HARMLESS):
            self.estimate = found.estimate
        if not (stands := stands and found.cause != "force") and not confirmation:
            return False, None
        is_known = self.ledger.covers(time, time - found.age, found.cause)
        confirmation = confirmation or Confirmation(0.0, 0, is_known)
        is_fault = stands and is_told and found.cause not in HARMLESS
        is_leading = found.lead > _CLEAR_LEAD
        may_blame = (
            is_leading or found.cause != "thruster" or confirmation.age >= _CLEAR_CONFIRMATION
        )
        if alarm := is_fault and may_blame and not confirmation.alarmed:
            self._raise(Entry(time, time - found.age, found.cause))
        self.confirmation = confirmation = Confirmation(
            float(self.windows.clock[-min(found.age, len(self.windows))]),
            confirmation.age + 1,
            alarm or confirmation.alarmed,
            found.cause if stands else None,
        )
        if confirmation.alarmed and is_fault:
            condition = self.estimate.condition
            ledger = self.ledger.mended(condition)
            named = ledger.renamed(found.cause, found.thruster, found.suspects, condition)
            self.ledger = named.following(condition)
        elif confirmation.alarmed and self.ledger.parts(*self.ledger.entries[-1].fault):
            if self.restraint.age:
                self.ledger = self.ledger.renamed("external", None, (), self.filter.condition)
            else:
                self.ledger = self.ledger.withdrawn()
        is_clear = is_clear and is_leading and stands and is_ample and not found.suspects
        is_due = confirmation.age >= (_CLEAR_CONFIRMATION if is_clear else _CONFIRMATION)
        return alarm, self._confirmed() if is_due else None

    def _confirmed(self) -> Revision | None:
        assert self.confirmation
        confirmation, self.confirmation = self.confirmation, None
        if not confirmation.cause:
            return None
        self._restart(self.estimate)
        if not self.restraint.age:  # Its errors now have their cause.
            self.restraint = self.restraint.cleared()
        is_current = confirmation.cause == "current"
        return Revision(confirmation.onset, self.estimate.condition, new_water=is_current)

    def _weigh_wild(
        self, posterior: Posterior, window: Window, found: Diagnosis, time: float
    ) -> tuple[bool, Revision | None] | None:
        """Follow the errors that no condition explains. Return what `watch` does, if it is news."""
        was, usual = self.restraint.age, self.estimate.usual_error(posterior, window)
        # A snag looks like a weak supply, drag or inertia, so those are no reason to wait.
        is_likely = found.margin > _STANDING or found.share > _CLEAR_SHARE
        has_suspect = self.confirming or (is_likely and found.cause in ("thruster", "current"))
        self.restraint = self.restraint.after(posterior, window.error, usual, has_suspect)
        if not (age := self.restraint.age):
            if was:
                self.ledger = self.ledger.without("external")
                if not self.confirming:
                    self._restart(self.filter)
            return None
        # The filter takes a wild error for an outlier, but this one lasts.
        force = window.slopes[:, self.filter.push]
        self.pushed = np.array([window.error / np.maximum(force.diagonal(), LEAST_RESPONSE), usual])
        onset, now = (float(self.windows.clock[-min(n, len(self.windows))]) for n in (age, 1))
        if not was:
            if self.confirmation and self.confirmation.alarmed:
                self.ledger = self.ledger.withdrawn()
            self.estimate, self.confirmation = self.filter, None
            # A snagged tether goes slack and taut again.
            if is_back := self.ledger.just_alarmed(time, "external"):
                self.ledger = self.ledger.renamed("external", None, (), self.filter.condition)
            else:
                self._raise(Entry(time, time - age, "external"))
            return not is_back, Revision(onset, self.filter.condition, until=now)
        if (
            self.confirming
            or self.contact.touches
            or not self.restraint.is_another_vehicle(posterior, self.windows)
        ):
            return None
        self.ledger = self.ledger.renamed("unknown", None, (), self.filter.condition)
        self.ledger, self.watched = self.ledger.without("external"), 0
        self._restart(self.filter)
        self.restraint = self.restraint.cleared()
        return False, Revision(onset, self.filter.condition, forget=True)

    def _end_old_fault(self, time: float) -> tuple[bool, Revision] | None:
        """End a fault of an earlier dive as soon as the motion is likelier without it.

        This is a test between two known values, and so is quicker than a diagnosis.
        """
        if self.confirmation and self.confirmation.alarmed:
            return None
        for entry in self.ledger.maybe_repaired:
            parts = self.ledger.parts(*entry.fault)
            change = np.zeros(self.onsets.gradient.shape[1])
            change[2:][parts] = (self.ledger.baseline - self.filter.condition)[parts]
            if self.onsets.log_odds(change) > _REPAIR_LOG_ODDS:
                age = len(self.windows)
                self._restart(self.onsets.changed(self.filter, change))
                self._raise(Entry(time, time - age, *entry.fault, repair=True))
                # The doubt of the fault's size goes with the fault.
                self.take_condition(parts, self.ledger.baseline[parts])
                onset = float(self.windows.clock[0]) - PAST * TICK
                return True, Revision(onset, self.filter.condition)
        return None

    def _restart(self, estimate: ConditionFilter) -> None:
        """Measure later changes against this estimate."""
        self.filter = self.estimate = estimate
        self.onsets, self.confirmation, self.evidence = Onsets.none(estimate), None, None

    def _raise(self, entry: Entry) -> bool:
        self.ledger = self.ledger.with_alarm(entry)
        errors = tuple(abs(self.filter.previous).tolist())
        self.evidence = Evidence(1.0, round(entry.time - entry.since), errors)
        return True

    def _condition_std(self, posterior: Posterior | None) -> Floats:
        tracked = np.sqrt(np.maximum(self.estimate.condition_variance, 0))
        return np.asarray(np.hypot(tracked, posterior.relative_error if posterior else 1.0))
