"""The vehicle's health and the current along a whole log, and its alarms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from time import gmtime, strftime
from typing import NamedTuple

from uncertain_dynamics.decision.health_text import FIRST_DATE, describe_fault
from uncertain_dynamics.dynamics.faults.health import Current, Health
from uncertain_dynamics.dynamics.interface import Update
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.signals.types import SECOND, Sample

_INTERVAL = 2.0  # s between entries
_SUBJECTS = {"supply": "the power supply", "external": "the outside force", "unknown": "something"}


@dataclass(frozen=True)
class LoggedAlarm:
    """An alarm's place in a log, and the cause that the learner settled on.

    Attributes:
        time: Seconds since the first sample of its log.
        stamp: The same moment on the log's own clock, s.
        scored: Whether it came in the scored part, and not in the learnt one.
        health: The last in which it stood.
    """

    time: float
    stamp: float
    scored: bool
    cause: str = "unknown"
    thruster: int | None = None
    health: Health | None = None

    def when(self) -> str:
        """Return its time, and the log's own if that differs, as after minutes on deck."""
        if abs(self.stamp - self.time) < _INTERVAL:
            return f"at {self.stamp:.0f} s"
        is_date = self.stamp > FIRST_DATE
        clock = strftime("%H:%M:%S", gmtime(self.stamp)) if is_date else f"{self.stamp:.0f} s"
        return f"at {self.time:.0f} s, which is {clock} on the log's clock"

    def in_words(self, thrusters: Sequence[str]) -> str:
        """Return what it found."""
        if self.health:
            return describe_fault(self.health, thrusters, dated=False)
        if self.thruster is not None:
            change = "works again" if self.cause == "repair" else "has changed"
            return f"{thrusters[self.thruster]} {change}"
        subject = _SUBJECTS.get(self.cause, f"the {self.cause}")
        return "a fault has gone" if self.cause == "repair" else f"{subject} has changed"


class Moment(NamedTuple):
    """The learner's estimates `time` seconds after the start of a log."""

    time: float
    scored: bool
    health: Health
    current: Current


@dataclass
class HealthHistory:
    """A log's alarms and moments. A model that was learnt without time has neither."""

    alarms: list[LoggedAlarm] = field(default_factory=list)
    moments: list[Moment] = field(default_factory=list)

    def note(
        self, learner: DynamicsLearner, sample: Sample, update: Update, time: float, scored: bool
    ) -> None:
        """Call it after each sample that the learner has taken."""
        if update.shifted:
            self.alarms.append(LoggedAlarm(time, sample.stamp / SECOND, scored))
        is_due = not self.moments or abs(time - self.moments[-1].time) >= _INTERVAL
        if not (learner.timed and (is_due or update.shifted)):
            return
        health = learner.health()
        self.moments.append(Moment(time, scored, health, learner.current))
        if self.alarms and health.faults:  # The cause may change as evidence comes in.
            alarm, fault = self.alarms[-1], health.faults[-1]
            stands = (health.cause, health.thruster) == (fault.cause, fault.thruster)
            last = health if stands else alarm.health if alarm.cause == fault.cause else None
            self.alarms[-1] = replace(
                alarm, cause=fault.cause, thruster=fault.thruster, health=last
            )
