"""Keeps every topic on the lead topic's clock when one of the clocks jumps by itself."""

from collections import deque
from statistics import median_low

from uncertain_dynamics.signals.screen import ENOUGH, JITTER, STAMPS_TO_CONFIRM, Pace
from uncertain_dynamics.signals.types import BACKLOG, SECOND, Reading
from uncertain_dynamics.signals.wiring import Wiring

SAME_CLOCK = 5 * SECOND  # A topic that never comes this near to the lead is on another clock.
LONGEST_BACKLOG = 60 * SECOND  # A stamp that is older when it comes is on another clock.
# When a clock is set, the topics show it one after another. The rest get this long to follow.
_TRIAL_SPAN = 2 * SECOND
_TRIAL_READINGS = 20
_MOST_TRIAL_READINGS = 200  # of the lead; their samples come out at once
_WRAP = 2**32 * 1000  # A 32-bit count of microseconds, as MAVLink has, wraps after this long.
_MOST_WRAPS = 50


def other_clock(topic: str, lead: str, seconds: float) -> str:
    """Say that two topics disagree on the time. Either may be the one that is right."""
    return (
        f"'{topic}' seems to be on another clock than '{lead}': on arrival, its stamps are "
        f"{seconds:+.1f} s from those; give the channels of both `stamp: receive`"
    )


class _Topic:
    """A lead is by how much a topic's stamp is ahead of the lead topic's, on arrival."""

    def __init__(self, pace: Pace) -> None:
        self.pace = pace
        self.shift = 0
        self.usual_leads: deque[int] = deque(maxlen=31)
        self.odd_leads: deque[int] = deque(maxlen=31)
        self.unexplained = 0  # its steps less the lead's, since the two last agreed
        self.compared_with: int | None = None
        self.first_held: int | None = None

    def step_to(self, stamp: int) -> int:
        """Note a stamp. Return the time since the last if it fails to follow on, or else 0."""
        interval, is_gap = self.pace.advance(stamp)
        return interval if interval < -JITTER or (interval > JITTER and is_gap) else 0


class Clocks:
    """Shifts a topic's stamps once a step has parted them from the lead's for good.

    Readings are held while that is in doubt, so none is lost or paired with the wrong moment.

    Attributes:
        notes: A line for each topic that has been shifted.
        patient: Wait as long as memory allows, since matched topics may interleave in any order.
    """

    def __init__(self, wiring: Wiring) -> None:
        self.notes: dict[str, str] = {}
        self.patient = True
        self._lead_name, self._timed_by_arrival = wiring.lead, wiring.timed_by_arrival
        self._inputs = wiring.inputs
        self._topics = {topic: _Topic(Pace(wiring.settings)) for topic in wiring.inputs}
        self._lead = self._topics.pop(wiring.lead)
        self._held: list[Reading] = []
        self._span = self._lead_readings = 0

    @property
    def skews(self) -> dict[str, float]:
        """The seconds by which topics are steadily off, if by more than a sensor is ever late."""
        found, lead_latency = {}, self._inputs[self._lead_name].latency
        for name, topic in self._topics.items():
            if not self.patient and len(topic.usual_leads) >= 2 * ENOUGH:
                stated = self._inputs[name].latency - lead_latency
                skew = median_low(topic.usual_leads) / SECOND + stated
                if abs(skew) * SECOND > self._tolerance + JITTER:
                    found[name] = skew
        return found

    def push(self, reading: Reading) -> list[Reading]:
        """Take one reading, and return those whose stamps are now settled, in their order."""
        if reading.topic == self._lead_name:
            self._follow_lead(reading.stamp)
        else:
            self._undo_earlier_wraps(reading)
            self._compare(self._topics[reading.topic], reading.stamp)
        self._held.append(reading)
        if all(topic.first_held is None for topic in self._topics.values()):
            return self.flush()
        long_enough = self._span >= _TRIAL_SPAN and self._lead_readings >= _TRIAL_READINGS
        full = self._lead_readings >= _MOST_TRIAL_READINGS or len(self._held) >= BACKLOG
        return self.flush() if full or (long_enough and not self.patient) else []

    def flush(self) -> list[Reading]:
        """Settle every doubt by what is known, and return the readings that were held."""
        held, self._held = self._held, []
        self._span = self._lead_readings = 0
        for name, topic in self._topics.items():
            first = len(held) if topic.first_held is None else topic.first_held
            before, topic.first_held = topic.shift, None
            if first < len(held):
                self._settle(name, topic)
            for index, reading in enumerate(held if before or topic.shift else ()):
                if reading.topic == name:
                    shift = before if index < first else topic.shift
                    held[index] = reading._replace(stamp=reading.stamp + shift)
        return held

    @property
    def _tolerance(self) -> float:
        return JITTER + self._lead.pace.usual

    def _follow_lead(self, stamp: int) -> None:
        before = self._lead.pace.last
        if step := self._lead.step_to(stamp):
            for topic in self._topics.values():
                topic.unexplained -= step
                topic.odd_leads.clear()
        elif before is not None:
            self._span += stamp - before
        self._lead_readings += 1

    def _undo_earlier_wraps(self, reading: Reading) -> None:
        """A topic that has never agreed with the lead may have wrapped before it was first seen."""
        topic = self._topics[reading.topic]
        if topic.usual_leads or self._lead.pace.last is None:
            return
        lag = self._lead.pace.last - reading.stamp
        wraps = round(lag / _WRAP)
        if 0 < wraps <= _MOST_WRAPS and abs(lag - wraps * _WRAP) <= self._tolerance:
            topic.shift = wraps * _WRAP
            self._note(reading.topic, -topic.shift)

    def _compare(self, topic: _Topic, stamp: int) -> None:
        topic.unexplained += topic.step_to(stamp)
        if (now := self._lead.pace.last) is None:
            return
        lead = stamp + topic.shift - now
        # While the lead is silent, its last stamp says nothing about the time.
        is_fresh, topic.compared_with = now != topic.compared_with, now
        if self._has_parted(topic, lead):
            if topic.first_held is None:
                topic.first_held = len(self._held)
            if is_fresh:
                topic.odd_leads.append(lead)
            return
        topic.first_held, topic.unexplained = None, 0
        topic.odd_leads.clear()
        # A topic's first stamp may be a stray, or a latched message's, which the rest never match.
        is_under_way = topic.pace.usual and self._lead.pace.usual
        if is_fresh and abs(lead) <= (SAME_CLOCK if is_under_way else self._tolerance):
            topic.usual_leads.append(lead)

    def _has_parted(self, topic: _Topic, lead: int) -> bool:
        if abs(topic.unexplained) <= JITTER or not topic.usual_leads:
            return False
        return abs(lead - median_low(topic.usual_leads)) > self._tolerance

    def _settle(self, name: str, topic: _Topic) -> None:
        if not topic.odd_leads:
            return
        step = median_low(topic.odd_leads) - median_low(topic.usual_leads)
        latest = list(topic.odd_leads)[-STAMPS_TO_CONFIRM:]
        steady = len(latest) == STAMPS_TO_CONFIRM and max(latest) - min(latest) <= self._tolerance
        # One that is timed by arrival has no clock to jump, so the lead was only delayed.
        has_clock = name not in self._timed_by_arrival
        if has_clock and not steady and abs(step) < LONGEST_BACKLOG:
            return
        topic.shift -= step * has_clock
        topic.unexplained = 0
        topic.odd_leads.clear()
        if abs(topic.shift) <= self._tolerance:
            topic.shift = 0  # The clocks agree again.
        elif has_clock:
            self._note(name, step)

    def _note(self, name: str, step: int) -> None:
        self.notes[name] = (
            f"the stamps of '{name}' jumped by {step / SECOND:+.1f} s against those of "
            f"'{self._lead_name}', and were shifted to match; `stamp: receive` avoids that"
        )
