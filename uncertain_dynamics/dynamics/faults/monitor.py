"""Watches each second of motion: follows slow change, raises alarms, and names their cause.

An alarm opens an inquiry. For half a minute the cause and its size are revised as evidence comes
in, and training waits. The verdict then says how the stretches since the onset are to be learnt.
"""

from dataclasses import asdict, dataclass, replace

import numpy as np

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.compiled.actuators import TICK
from uncertain_dynamics.dynamics.faults.diagnosis import CRITERIA, Diagnosis, diagnose, repaired
from uncertain_dynamics.dynamics.faults.health import Current, Health
from uncertain_dynamics.dynamics.faults.ledger import Entry, Ledger
from uncertain_dynamics.dynamics.faults.strain import LASTING, straining_thruster
from uncertain_dynamics.dynamics.faults.tracker import (
    CONDITION,
    CURRENT,
    WINDOW,
    Residuals,
    Track,
)
from uncertain_dynamics.dynamics.timed.fitting.training import Revision
from uncertain_dynamics.dynamics.timed.forecast import Belief
from uncertain_dynamics.dynamics.timed.model import healthy
from uncertain_dynamics.dynamics.timed.sea import USUAL_CURRENT
from uncertain_dynamics.dynamics.timed.stretches import PAST, Stretches
from uncertain_dynamics.dynamics.timed.terms import Layout

_ONSETS = (3, 4, 5, 6, 8, 10, 13, 16, 20, 24, 32, 45)  # windows ago
_INQUIRY = 28  # windows
_SECOND_FAULT = 8  # windows after an alarm, from which another cause may raise its own
_KEPT = _ONSETS[-1] + _INQUIRY + 1
_SURPRISING = 2.5  # deviations. Without two such windows of late, no cause is looked for.
_FIRST_WINDOWS = 60  # Before these, every error is the model's own.
_MATURE = 240  # windows. A younger model understates its doubt, so it needs more evidence.
_HIDDEN_CURRENT = 0.02  # m/s
_NAMED_SHARE = 0.4  # of the errors, that keeps a cause once it has been named


@dataclass(frozen=True)
class _Inquiry:
    """`windows` have passed since the onset, and `age` since it was noticed."""

    windows: int
    age: int = 0
    alarmed: bool = False
    named: bool = False
    part: int | None = None


class Monitor:
    """Its attributes are replaced and never written to, so a shallow copy is a snapshot.

    Attributes:
        estimate: The present current and condition.
        ledger: The alarms.
        evidence: The strongest sign of a change now: its diagnosis's margin, its age in seconds,
            and each axis's error in deviations.
    """

    def __init__(self, layout: Layout) -> None:
        self.estimate = Track.first(layout.n_velocities, layout.n_thrusters)
        self.ledger = Ledger(healthy(layout.n_thrusters))
        self._calm = self.evidence = (0.0, 0, (0.0,) * layout.n_velocities)
        self._layout = layout
        self._windows: Stretches | None = None
        self._before: list[Track] = []  # each window
        self._surprises: list[float] = []
        self._inquiry: _Inquiry | None = None
        self._watched = 0

    @property
    def inquiring(self) -> bool:
        """Whether the cause of a change is still being settled."""
        return self._inquiry is not None

    def current(self, belief: Belief | None) -> Current:
        """Return the present current."""
        mean, std = np.zeros(3), np.array([USUAL_CURRENT, USUAL_CURRENT, 0.0])
        if belief and belief.has_turned:
            mean[CURRENT], variance = (
                self.estimate.mean[CURRENT],
                self.estimate.covariance.diagonal(),
            )
            # Where the fit found no current, a weak one may still be hidden in the model's errors.
            std[CURRENT] = np.sqrt(variance[CURRENT] + (not belief.sea.flows) * _HIDDEN_CURRENT**2)
        return Current(mean, std)

    def health(self, belief: Belief | None) -> Health:
        """Return the present condition against the healthy one."""
        return self.ledger.health(self.estimate.mean[CONDITION], self._condition_std(belief))

    def acknowledge(self) -> None:
        """Mark every alarm as seen."""
        self.ledger = self.ledger.acknowledged()

    def accept_as_healthy(self) -> None:
        """Take the present condition as the healthy one."""
        self.ledger = self.ledger.accepting(self.estimate.mean[CONDITION])

    def begin_dive(self) -> Revision | None:
        """Forget the current and the windows. An open inquiry ends with what it has."""
        revision = self._close(forget=False) if self._inquiry else None
        self.estimate, self._windows = self.estimate.in_new_water(), None
        self._before, self._surprises, self.evidence = [], [], self._calm
        self.ledger = self.ledger.in_new_dive()
        return revision

    def take_current(self, current: Floats, covariance: Floats) -> None:
        """Take over the fit's (2,) current, for the windows that are kept as well."""
        shift = current - self.estimate.mean[CURRENT]
        self._before = [e.with_current(e.mean[CURRENT] + shift, covariance) for e in self._before]
        self.estimate = self.estimate.with_current(current, covariance)

    def take_condition(self, part: int, value: float) -> None:
        """Take over the fit's verdict on one part of the condition, in the same way."""
        is_part = np.arange(len(self.estimate.mean)) == CONDITION.start + part
        *self._before, self.estimate = (
            each._replace(mean=np.where(is_part, value, each.mean))
            for each in (*self._before, self.estimate)
        )
        self.ledger = self.ledger.following(self.estimate.mean[CONDITION])

    def watch(self, belief: Belief, window: Stretches, time: float) -> tuple[bool, Revision | None]:
        """Take in the latest window. Return whether it raises an alarm, and any verdict."""
        self._watched += 1
        earlier = [] if self._windows is None else [self._windows[1 - _KEPT :]]
        self._windows = Stretches.joined([*earlier, window])
        self._before = [*self._before[1 - _KEPT :], self.estimate]
        residuals = self.estimate.residuals(belief, window)
        tracked, surprise = self.estimate.after(belief, residuals)
        self._surprises = [*self._surprises[1 - _KEPT :], surprise]
        if revision := self._end_old_fault(belief, time):
            return True, revision
        if self._inquiry:
            return self._inquire(belief, self._inquiry, time)

        found, self.evidence = None, self._calm
        surprising = np.array(self._surprises) > _SURPRISING
        # A faint change builds up slowly, so it need not be looked for every second.
        faint = surprising[-24:].sum() > 3 and self._watched % 3 == 0
        if self._watched > _FIRST_WINDOWS and (surprising[-4:].sum() > 1 or faint):
            found = self._search(belief, self._residuals(belief), len(self._before), self._before)
        if found:
            return self._open(*found, time), None
        self.estimate, condition = tracked, tracked.mean[CONDITION]
        self.ledger = self.ledger.following(condition)
        if (worn := self.ledger.worn_part(condition, self._condition_std(belief))) is not None:
            return self._raise(Entry(time, time, worn)), None
        strained = straining_thruster(belief, self._windows)
        if strained is not None and not self.ledger.just_alarmed(time):
            return self._raise(Entry(time, time - LASTING, None, (strained,))), None
        return False, None

    def _end_old_fault(self, belief: Belief, time: float) -> Revision | None:
        """End a fault of an earlier dive as soon as the motion is likelier without it."""
        if not self.ledger.maybe_repaired or (self._inquiry and self._inquiry.alarmed):
            return None
        assert self._windows
        residuals, at, before = self._residuals(belief), self.estimate.mean, self._before[0]
        for part in self.ledger.maybe_repaired:
            sound = self.ledger.baseline[part]
            if found := repaired(belief, residuals, at, before, CONDITION.start + part, sound):
                self.estimate, self._before = found, [found] * len(self._before)
                self._inquiry, condition = None, found.mean[CONDITION]
                self._raise(Entry(time, time - len(self._before), part, repair=True))
                self.ledger = self.ledger.following(condition)
                onset = self._windows.clock[0] - PAST * TICK
                return Revision(float(onset), condition, forget=False, new_water=False)
        return None

    def _raise(self, entry: Entry) -> bool:
        self.ledger = self.ledger.with_alarm(entry)
        self.evidence = (1.0, round(entry.time - entry.since), self._calm[2])
        return True

    def _condition_std(self, belief: Belief | None) -> Floats:
        tracked = np.sqrt(self.estimate.covariance.diagonal()[CONDITION])
        return np.asarray(np.hypot(tracked, belief.vagueness if belief else 1.0))

    def _residuals(self, belief: Belief) -> Residuals:
        assert self._windows
        return self.estimate.residuals(belief, self._windows)

    def _diagnose(self, belief: Belief, residuals: Residuals, ago: int, before: Track) -> Diagnosis:
        latest = Residuals(*(part[-ago:] for part in residuals))
        found = diagnose(belief, latest, self.estimate.mean, before)
        return replace(found, margin=found.margin * min(self._watched / _MATURE, 1) ** 0.5)

    def _search(
        self, belief: Belief, residuals: Residuals, most: int, before: list[Track]
    ) -> tuple[Diagnosis, int] | None:
        """Return a change of the last `most` windows that is beyond doubt, and its age."""
        found = [
            (self._diagnose(belief, residuals, ago, before[-ago]), ago)
            for ago in _ONSETS
            if ago <= most
        ]
        if not found:
            return None
        best, ago = max(found, key=lambda each: each[0].gain * each[0].share)
        if best.part is not None and not self._inquiry:
            self.evidence = (best.margin, ago, tuple(best.axis_errors.tolist()))
        if sure := [each for each in found if each[0].margin >= 1 and each[0].part == best.part]:
            return max(sure, key=lambda each: each[0].gain * each[0].share)
        for diagnosis, ago in found:
            lasting = ago == CRITERIA.unknown_windows and not self._inquiry
            if lasting and diagnosis.unexplained > CRITERIA.unknown_deviations:
                return diagnosis, ago
        return None

    def _open(self, diagnosis: Diagnosis, ago: int, time: float) -> bool:
        # It may be the change for which an alarm with no cause was raised a moment ago.
        self._inquiry = _Inquiry(ago, alarmed=self.ledger.just_unexplained(time))
        return self._revise(self._inquiry, diagnosis, time)

    def _inquire(
        self, belief: Belief, inquiry: _Inquiry, time: float
    ) -> tuple[bool, Revision | None]:
        inquiry = self._inquiry = replace(inquiry, windows=inquiry.windows + 1, age=inquiry.age + 1)
        residuals, now = self._residuals(belief), [self.estimate] * len(self._before)
        second = self._search(belief, residuals, inquiry.named * (inquiry.age - _SECOND_FAULT), now)
        if second and second[0].part is not None and second[0].share > 0.9:
            revision = self._close(forget=False)
            self._before = now
            return self._open(*second, time), revision
        ago = inquiry.windows
        alarm = self._revise(
            inquiry, self._diagnose(belief, residuals, ago, self._before[-ago]), time
        )
        if inquiry.age < _INQUIRY:
            return alarm, None
        remains = self._diagnose(belief, residuals, _INQUIRY, self._before[-ago]).unexplained
        forget = not self._inquiry.named and remains > CRITERIA.unknown_deviations
        if self._inquiry.alarmed and self._inquiry.part is None and not forget:
            self.ledger = self.ledger.withdrawn()
        return alarm, self._close(forget)

    def _revise(self, inquiry: _Inquiry, diagnosis: Diagnosis, time: float) -> bool:
        """Take over what the diagnosis says. Return whether that raises the inquiry's alarm."""
        same = inquiry.named and (diagnosis.part is None) == (inquiry.part is None)
        # Mild errors that still point the same way have only been diluted by idle seconds.
        diluted = (
            diagnosis.part == inquiry.part and diagnosis.unexplained < CRITERIA.unknown_deviations
        )
        named = diagnosis.margin >= 1 or (same and (diluted or diagnosis.share > _NAMED_SHARE))
        part = diagnosis.part if named else None
        self.estimate = diagnosis.estimate if named else self._before[-inquiry.windows]
        is_fault = part is not None or (
            not named
            and diagnosis.unexplained > CRITERIA.unknown_deviations
            and inquiry.windows >= CRITERIA.unknown_windows
        )
        alarm = is_fault and not inquiry.alarmed
        if alarm:
            self.ledger = self.ledger.with_alarm(Entry(time, time - inquiry.windows, None))
        if alarm or inquiry.alarmed:
            first = CONDITION.start
            suspects = tuple(other - first for other in diagnosis.suspects if named)
            condition = self.estimate.mean[CONDITION]
            self.ledger = self.ledger.renamed(
                None if part is None else part - first, suspects, condition
            ).following(condition)
        margin = max(diagnosis.margin, 1.0) if alarm else 0.0
        self.evidence = (margin, inquiry.windows, tuple(diagnosis.axis_errors.tolist()))
        self._inquiry = replace(inquiry, alarmed=alarm or inquiry.alarmed, named=named, part=part)
        return alarm

    def _close(self, forget: bool) -> Revision:
        assert self._inquiry
        assert self._windows
        inquiry, self._inquiry = self._inquiry, None
        onset = float(self._windows.clock[-inquiry.windows])
        if forget:
            self._watched = 0
        # Later changes are measured against the vehicle as it now is.
        self._before = [self.estimate] * len(self._before)
        new_water = inquiry.named and inquiry.part is None
        return Revision(onset, self.estimate.mean[CONDITION], forget, new_water)

    def state(self) -> State:
        """Return all that `restore` needs."""
        estimates = zip(*self._before, self.estimate, strict=True)
        return {
            "estimates": dict(zip(Track._fields, map(np.array, estimates), strict=True)),
            "ledger": self.ledger.state(),
            "evidence": self.evidence,
            "windows": self._windows.state() if self._windows else None,
            "surprises": np.array(self._surprises),
            "inquiry": asdict(self._inquiry) if self._inquiry else None,
            "watched": self._watched,
        }

    def restore(self, state: State) -> None:
        """Take over a `state()`."""
        layout, windows = self._layout, state["windows"]
        self._windows = windows and Stretches.from_state(windows, layout, WINDOW)
        count = len(self._windows or ())
        parts = [
            stored_array(state["estimates"], name, count + 1, *part.shape)
            for name, part in zip(Track._fields, self.estimate, strict=True)
        ]
        *self._before, self.estimate = map(Track, *parts)
        self._surprises = stored_array(state, "surprises", count).tolist()
        self.ledger = Ledger.from_state(state["ledger"], layout.n_thrusters)
        margin, ago, errors = state["evidence"]
        self.evidence = (float(margin), int(ago), tuple(errors))
        self._inquiry = state["inquiry"] and _Inquiry(**state["inquiry"])
        self._watched = int(state["watched"])
