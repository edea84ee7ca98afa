"""Filters unaligned readings onto a regular grid, and differentiates the velocities."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.signals.motion import TrackedMotion
from uncertain_dynamics.signals.reading.signal import Signal
from uncertain_dynamics.signals.screen import Cadence, Timeline, expiry
from uncertain_dynamics.signals.tracks import HeldTrack, SampledTrack, Track, VelocityTrack
from uncertain_dynamics.signals.types import SECOND, Motion, Reading, nanoseconds
from uncertain_dynamics.signals.wiring import Wiring

# The stamp, whether the row follows on from the last, the values, and the motion since the last.
Row = tuple[int, bool, Floats, Motion]

_LONGEST_INDECISION = 10 * SECOND
_NEAR_THE_START = 5 * SECOND


class Resampler:
    """Depends on the readings and their order alone, so offline and live runs agree.

    Attributes:
        faults: How many rows each signal has cost, by its name and the reason.
    """

    def __init__(self, wiring: Wiring, differentiate: bool, dropped: Counter[str]) -> None:
        settings = wiring.settings
        self._wiring, self._differentiate, self._dropped = wiring, differentiate, dropped
        self._period = nanoseconds(1 / settings.sample_rate)
        self._half_width = nanoseconds(settings.smoothing or 1 / settings.sample_rate)
        self._patience = nanoseconds(settings.max_delay)
        self._signals = [s for s in wiring.signals if s.role != "acceleration" or not differentiate]
        measured = {signal.topic for signal in self._signals if not signal.hold}
        self._timelines = {
            signal.topic: Timeline(settings, dropped, held=signal.topic not in measured)
            for signal in self._signals
        }
        self._tracks: dict[str, Track] = {}
        for s in self._signals:
            kind = HeldTrack if s.hold else VelocityTrack if s.role == "velocity" else Track
            pace = self._timelines[s.topic].pace
            self._tracks[s.name] = SampledTrack(pace) if s.sampled else kind(pace)
        self._cadences = {s.topic: Cadence(settings) for s in self._signals if s.hold}
        self._motion = TrackedMotion(wiring, list(self._tracks.values()))
        self.faults: Counter[tuple[str, str]] = Counter()
        self._first: int | None = None
        self._next: int | None = None
        self._previous: int | None = None

    def push(self, reading: Reading) -> Iterator[Row]:
        """Take a finite reading, and yield the rows that it completes."""
        timeline = self._timelines.get(reading.topic)
        if timeline is None:
            return
        before = timeline.latest
        readings, jumped = timeline.admit(reading)
        if not readings:
            return
        is_lead = reading.topic == self._wiring.lead
        gap = before is None or timeline.pace.is_gap(reading.stamp - before)
        if is_lead and (jumped or gap):
            if before is None:
                self._first = reading.stamp
            else:
                yield from self._rows(before, wait=False)
                self._motion.advance(before, before)
            self._motion.restart(readings[0].stamp)
            self._next = -(-(readings[0].stamp + self._half_width) // self._period) * self._period
        if jumped:
            self._clear(reading.topic, was_set=False)
            if is_lead:
                self._follow_clock(reading.stamp)
        self._add(readings)
        if before is not None and not jumped:
            timeline.pace.note(reading.stamp - before)
        yield from self._rows(self._timelines[self._wiring.lead].latest, wait=True)

    def interrupt(self, reading: Reading, reason: str) -> None:
        """Note a reading that was dropped, or a jump."""
        for signal in self._signals:
            if signal.topic == reading.topic:
                self._tracks[signal.name].interrupt(reading.stamp, reason)

    def flush(self) -> Iterator[Row]:
        """Yield the rows that were only waiting for readings which will not come now."""
        yield from self._rows(self._timelines[self._wiring.lead].latest, wait=False)

    def _add(self, readings: list[Reading]) -> None:
        for reading in readings:
            self._motion.rows.note_attitude(reading)
            signals = self._wiring.inputs[reading.topic].signals
            cadence = self._cadences.get(reading.topic)
            lifetime = cadence.lifetime(reading.stamp, reading.values) if cadence else 0
            for signal, value in zip(signals, reading.values, strict=True):
                if isinstance(track := self._tracks.get(signal.name), HeldTrack):
                    track.add(reading.stamp, value, expiry(signal, reading.stamp, lifetime))
                elif track:
                    track.add(reading.stamp, value)

    def _clear(self, topic: str, was_set: bool) -> None:
        for signal in self._signals:
            if signal.topic == topic:
                self._tracks[signal.name].clear(was_set)

    def _follow_clock(self, now: int) -> None:
        """After the clock went back, forget the topics that are still in the old future."""
        self._previous = None
        # A clock that is set leaves the commands standing. A loop or a reset starts afresh.
        was_set = min(abs(now), abs(now - (self._first or 0))) > _NEAR_THE_START
        for topic, timeline in self._timelines.items():
            if timeline.latest is not None and timeline.latest > now + self._patience:
                self._clear(topic, was_set)
                self._add(timeline.restart())

    def _rows(self, now: int | None, wait: bool) -> Iterator[Row]:
        while now is not None and self._next is not None and self._next + self._half_width <= now:
            centre = self._next
            start, end = centre - self._half_width, centre + self._half_width
            if wait and any(self._worth_waiting(signal, end, now) for signal in self._signals):
                return
            self._next += self._period
            self._motion.advance(centre, end)
            faults = ((name, track.fault(start, end)) for name, track in self._tracks.items())
            if fault := next(((name, why) for name, why in faults if why), None):
                self._dropped[fault[1]] += 1
                self.faults[fault] += 1
            elif np.abs(row := self._row(centre)).max() > LARGEST_VALUE:
                self._dropped["out_of_range"] += 1
            else:
                yield centre, self._previous == centre - self._period, row, self._motion.rows.take()
                self._previous = centre
            needed = self._motion.needed_from(start)
            for track in self._tracks.values():
                track.prune(needed)

    def _worth_waiting(self, signal: Signal, end: int, now: int) -> bool:
        if self._tracks[signal.name].reaches(end):
            return False
        overdue = now - end - self._patience
        if self._tracks[signal.name].is_undecided(end) and overdue < _LONGEST_INDECISION:
            return True
        if (signal.hold and not signal.sampled) or overdue <= 0:
            return overdue <= 0
        # A measured signal may be slow, or be on trial for a jump, for a few of its intervals.
        return not self._timelines[signal.topic].pace.is_gap(overdue // 2)

    def _row(self, centre: int) -> Floats:
        values, accelerations = [], []
        for signal in self._signals:
            mean, slope = self._tracks[signal.name].filtered(centre, self._half_width)
            values.append(mean)
            if self._differentiate and signal.role == "velocity":
                accelerations.append(slope * SECOND / self._half_width)
        return np.array(values + accelerations)
