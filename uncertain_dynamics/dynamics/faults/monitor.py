"""Watches each second of motion: follows slow change, raises alarms, and names their cause.

An alarm must be confirmed. For half a minute the cause and its size are revised as evidence comes
in, and training waits. The verdict then says how the stretches since the onset are to be learnt.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.faults.condition import (
    CONDITION,
    CURRENT,
    WINDOW,
    ConditionFilter,
    Residuals,
)
from uncertain_dynamics.dynamics.faults.diagnosis import CRITERIA, Diagnosis, diagnose, repaired
from uncertain_dynamics.dynamics.faults.health import Current, Health
from uncertain_dynamics.dynamics.faults.ledger import Entry, Ledger
from uncertain_dynamics.dynamics.faults.strain import LASTING, straining_thruster
from uncertain_dynamics.dynamics.fitting.buffer import PAST, Stretches
from uncertain_dynamics.dynamics.fitting.posterior import Posterior
from uncertain_dynamics.dynamics.fitting.sea import USUAL_CURRENT
from uncertain_dynamics.dynamics.fitting.training import Revision
from uncertain_dynamics.dynamics.model.actuators import TICK
from uncertain_dynamics.dynamics.model.terms import Layout
from uncertain_dynamics.dynamics.model.vehicle import healthy

_ONSETS = (3, 4, 5, 6, 8, 10, 13, 16, 20, 24, 32, 45)  # windows ago
_CONFIRMATION = 28  # windows
_SECOND_FAULT = 8  # windows after an alarm, from which another cause may raise its own
_KEPT = _ONSETS[-1] + _CONFIRMATION + 1
_LARGE_INNOVATION = 2.5  # deviations. Without two such windows of late, no cause is looked for.
_FIRST_WINDOWS = 60  # Before these, every error is the model's own.
_MATURE = 240  # windows. A younger model understates its error, so it needs more evidence.
_HIDDEN_CURRENT = 0.02  # m/s
_NAMED_SHARE = 0.4  # of the errors, that keeps a cause once it has been named


@dataclass(frozen=True)
class Confirmation:
    """A change whose cause is being settled. `windows` have passed since its onset.

    `age` counts those since it was noticed.
    """

    windows: int
    age: int = 0
    alarmed: bool = False
    named: bool = False
    part: int | None = None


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
        estimate: The present current and condition.
        ledger: The alarms.
        windows: The latest seconds of motion.
        before: The estimate before each of them.
        innovations: Each one's largest error, in deviations.
        watched: How many windows this model has been watched for.
    """

    estimate: ConditionFilter
    ledger: Ledger
    windows: Stretches
    before: list[ConditionFilter] = field(default_factory=list)
    innovations: list[float] = field(default_factory=list)
    evidence: Evidence | None = None
    confirmation: Confirmation | None = None
    watched: int = 0

    @classmethod
    def first(cls, layout: Layout) -> "Monitor":
        """Return that of a healthy vehicle in an unknown current."""
        estimate = ConditionFilter.first(layout.n_velocities, layout.n_thrusters)
        return cls(estimate, Ledger(healthy(layout.n_thrusters)), Stretches.none(layout, WINDOW))

    @property
    def confirming(self) -> bool:
        """Whether the cause of a change is still being settled."""
        return self.confirmation is not None

    def current(self, posterior: Posterior | None) -> Current:
        """Return the present current."""
        mean, std = np.zeros(3), np.array([USUAL_CURRENT, USUAL_CURRENT, 0.0])
        if posterior and posterior.has_turned:
            mean[CURRENT], variance = (
                self.estimate.mean[CURRENT],
                self.estimate.covariance.diagonal(),
            )
            # Where the fit found no current, a weak one may still be hidden in the model's errors.
            std[CURRENT] = np.sqrt(
                variance[CURRENT] + (not posterior.fit.sea.flows) * _HIDDEN_CURRENT**2
            )
        return Current(mean, std)

    def health(self, posterior: Posterior | None) -> Health:
        """Return the present condition against the healthy one."""
        return self.ledger.health(self.estimate.mean[CONDITION], self._condition_std(posterior))

    def acknowledge(self) -> None:
        """Mark every alarm as seen."""
        self.ledger = self.ledger.acknowledged()

    def accept_as_healthy(self) -> None:
        """Take the present condition as the healthy one."""
        self.ledger = self.ledger.accepting(self.estimate.mean[CONDITION])

    def begin_dive(self) -> Revision | None:
        """Forget the current and the windows. An open confirmation ends with what it has."""
        revision = self._close(forget=False) if self.confirmation else None
        self.estimate, self.windows = self.estimate.in_new_water(), self.windows[:0]
        self.before, self.innovations, self.evidence = [], [], None
        self.ledger = self.ledger.in_new_dive()
        return revision

    def take_current(self, current: Floats, covariance: Floats) -> None:
        """Take over the fit's (2,) current, for the windows that are kept as well."""
        shift = current - self.estimate.mean[CURRENT]
        self.before = [e.with_current(e.mean[CURRENT] + shift, covariance) for e in self.before]
        self.estimate = self.estimate.with_current(current, covariance)

    def take_condition(self, part: int, value: float) -> None:
        """Take over the fit's verdict on one part of the condition, in the same way."""
        is_part = np.arange(len(self.estimate.mean)) == CONDITION.start + part
        *self.before, self.estimate = (
            replace(each, mean=np.where(is_part, value, each.mean))
            for each in (*self.before, self.estimate)
        )
        self.ledger = self.ledger.following(self.estimate.mean[CONDITION])

    def watch(
        self, posterior: Posterior, window: Stretches, time: float
    ) -> tuple[bool, Revision | None]:
        """Take in the latest window. Return whether it raises an alarm, and any verdict."""
        self.watched += 1
        self.windows = self.windows[1 - _KEPT :] + window
        self.before = [*self.before[1 - _KEPT :], self.estimate]
        residuals = self.estimate.residuals(posterior, window)
        tracked, innovation = self.estimate.after(posterior, residuals)
        self.innovations = [*self.innovations[1 - _KEPT :], innovation]
        if revision := self._end_old_fault(posterior, time):
            return True, revision
        if self.confirmation:
            return self._confirm(posterior, self.confirmation, time)

        found, self.evidence = None, None
        large = np.array(self.innovations) > _LARGE_INNOVATION
        # A faint change builds up slowly, so it need not be looked for every second.
        faint = large[-24:].sum() > 3 and self.watched % 3 == 0
        if self.watched > _FIRST_WINDOWS and (large[-4:].sum() > 1 or faint):
            found = self._search(
                posterior, self._residuals(posterior), len(self.before), self.before
            )
        if found:
            return self._open(*found, time), None
        self.estimate, condition = tracked, tracked.mean[CONDITION]
        self.ledger = self.ledger.following(condition)
        if (worn := self.ledger.worn_part(condition, self._condition_std(posterior))) is not None:
            return self._raise(Entry(time, time, worn)), None
        strained = straining_thruster(posterior, self.windows)
        if strained is not None and not self.ledger.just_alarmed(time):
            return self._raise(Entry(time, time - LASTING, None, (strained,))), None
        return False, None

    def _end_old_fault(self, posterior: Posterior, time: float) -> Revision | None:
        """End a fault of an earlier dive as soon as the motion is likelier without it."""
        if not self.ledger.maybe_repaired or (self.confirmation and self.confirmation.alarmed):
            return None
        residuals, at, before = self._residuals(posterior), self.estimate.mean, self.before[0]
        for part in self.ledger.maybe_repaired:
            sound = self.ledger.baseline[part]
            if found := repaired(posterior, residuals, at, before, CONDITION.start + part, sound):
                self.estimate, self.before = found, [found] * len(self.before)
                self.confirmation, condition = None, found.mean[CONDITION]
                self._raise(Entry(time, time - len(self.before), part, repair=True))
                self.ledger = self.ledger.following(condition)
                onset = self.windows.clock[0] - PAST * TICK
                return Revision(float(onset), condition, forget=False, new_water=False)
        return None

    def _raise(self, entry: Entry) -> bool:
        self.ledger = self.ledger.with_alarm(entry)
        self.evidence = Evidence(
            1.0, round(entry.time - entry.since), (0.0,) * len(self.estimate.noise)
        )
        return True

    def _condition_std(self, posterior: Posterior | None) -> Floats:
        tracked = np.sqrt(self.estimate.covariance.diagonal()[CONDITION])
        return np.asarray(np.hypot(tracked, posterior.relative_error if posterior else 1.0))

    def _residuals(self, posterior: Posterior) -> Residuals:
        return self.estimate.residuals(posterior, self.windows)

    def _diagnose(
        self, posterior: Posterior, residuals: Residuals, ago: int, before: ConditionFilter
    ) -> Diagnosis:
        latest = Residuals(*(part[-ago:] for part in residuals))
        found = diagnose(posterior, latest, self.estimate.mean, before)
        return replace(found, margin=found.margin * min(self.watched / _MATURE, 1) ** 0.5)

    def _search(
        self, posterior: Posterior, residuals: Residuals, most: int, before: list[ConditionFilter]
    ) -> tuple[Diagnosis, int] | None:
        """Return a change of the last `most` windows that is beyond doubt, and its age."""
        found = [
            (self._diagnose(posterior, residuals, ago, before[-ago]), ago)
            for ago in _ONSETS
            if ago <= most
        ]
        if not found:
            return None
        best, ago = max(found, key=lambda each: each[0].gain * each[0].share)
        if best.part is not None and not self.confirmation:
            self.evidence = Evidence(best.margin, ago, tuple(best.axis_errors.tolist()))
        if sure := [each for each in found if each[0].margin >= 1 and each[0].part == best.part]:
            return max(sure, key=lambda each: each[0].gain * each[0].share)
        for diagnosis, ago in found:
            lasting = ago == CRITERIA.unknown_windows and not self.confirmation
            if lasting and diagnosis.unexplained > CRITERIA.unknown_deviations:
                return diagnosis, ago
        return None

    def _open(self, diagnosis: Diagnosis, ago: int, time: float) -> bool:
        # It may be the change for which an alarm with no cause was raised a moment ago.
        self.confirmation = Confirmation(ago, alarmed=self.ledger.just_unexplained(time))
        return self._revise(self.confirmation, diagnosis, time)

    def _confirm(
        self, posterior: Posterior, confirmation: Confirmation, time: float
    ) -> tuple[bool, Revision | None]:
        confirmation = self.confirmation = replace(
            confirmation, windows=confirmation.windows + 1, age=confirmation.age + 1
        )
        residuals, now = self._residuals(posterior), [self.estimate] * len(self.before)
        second = self._search(
            posterior, residuals, confirmation.named * (confirmation.age - _SECOND_FAULT), now
        )
        if second and second[0].part is not None and second[0].share > 0.9:
            revision = self._close(forget=False)
            self.before = now
            return self._open(*second, time), revision
        ago = confirmation.windows
        alarm = self._revise(
            confirmation, self._diagnose(posterior, residuals, ago, self.before[-ago]), time
        )
        if confirmation.age < _CONFIRMATION:
            return alarm, None
        remains = self._diagnose(posterior, residuals, _CONFIRMATION, self.before[-ago]).unexplained
        forget = not self.confirmation.named and remains > CRITERIA.unknown_deviations
        if self.confirmation.alarmed and self.confirmation.part is None and not forget:
            self.ledger = self.ledger.withdrawn()
        return alarm, self._close(forget)

    def _revise(self, confirmation: Confirmation, diagnosis: Diagnosis, time: float) -> bool:
        """Take over what the diagnosis says. Return whether that raises an alarm."""
        same = confirmation.named and (diagnosis.part is None) == (confirmation.part is None)
        # Mild errors that still point the same way have only been diluted by idle seconds.
        diluted = (
            diagnosis.part == confirmation.part
            and diagnosis.unexplained < CRITERIA.unknown_deviations
        )
        named = diagnosis.margin >= 1 or (same and (diluted or diagnosis.share > _NAMED_SHARE))
        part = diagnosis.part if named else None
        self.estimate = diagnosis.estimate if named else self.before[-confirmation.windows]
        is_fault = part is not None or (
            not named
            and diagnosis.unexplained > CRITERIA.unknown_deviations
            and confirmation.windows >= CRITERIA.unknown_windows
        )
        alarm = is_fault and not confirmation.alarmed
        if alarm:
            self.ledger = self.ledger.with_alarm(Entry(time, time - confirmation.windows, None))
        if alarm or confirmation.alarmed:
            first = CONDITION.start
            suspects = tuple(other - first for other in diagnosis.suspects if named)
            condition = self.estimate.mean[CONDITION]
            self.ledger = self.ledger.renamed(
                None if part is None else part - first, suspects, condition
            ).following(condition)
        margin = max(diagnosis.margin, 1.0) if alarm else 0.0
        self.evidence = Evidence(
            margin, confirmation.windows, tuple(diagnosis.axis_errors.tolist())
        )
        self.confirmation = replace(
            confirmation, alarmed=alarm or confirmation.alarmed, named=named, part=part
        )
        return alarm

    def _close(self, forget: bool) -> Revision:
        assert self.confirmation
        confirmation, self.confirmation = self.confirmation, None
        onset = float(self.windows.clock[-confirmation.windows])
        if forget:
            self.watched = 0
        # Later changes are measured against the vehicle as it now is.
        self.before = [self.estimate] * len(self.before)
        new_water = confirmation.named and confirmation.part is None
        return Revision(onset, self.estimate.mean[CONDITION], forget, new_water)
