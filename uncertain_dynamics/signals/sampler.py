"""Turns readings into samples, the same way live and offline."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator

from uncertain_dynamics.core.arrays import LARGEST_VALUE
from uncertain_dynamics.signals.matcher import Matcher
from uncertain_dynamics.signals.resampler import Resampler, Row
from uncertain_dynamics.signals.types import SECOND, Reading, Sample
from uncertain_dynamics.signals.wiring import Wiring

# How much of the lead topic to see before choosing between matching and resampling.
_TRIAL_SPAN = 2 * SECOND
_TRIAL_READINGS = 8
_TRIAL_EXTENSION = 4
_MOST_HELD_SAMPLES = 200  # They come out at once, and must fit the next node's queue.
_MOST_TRIAL_READINGS = 20_000
_OTHER_CLOCK = 5 * SECOND
_DISTANT_PAST = 60  # seconds


class Sampler:
    """Passes matching stamps through, and otherwise resamples. It chooses once, losing nothing.

    Attributes:
        method: How samples are made, in words; None until it has been chosen.
        samples: How many have been made.
        delay: Seconds by which the newest sample trailed the newest velocity.
        clock_offsets: Topics that are on another clock, and by how many seconds.
    """

    def __init__(self, wiring: Wiring) -> None:
        self.method: str | None = None
        self.samples = 0
        self.delay = 0.0
        self.clock_offsets: dict[str, float] = {}
        self._wiring = wiring
        self._dropped: Counter[str] = Counter()
        self._measured = [s.topic for s in wiring.signals if s.role == "acceleration"]
        self._matcher = Matcher(wiring)
        self._stage: Matcher | Resampler = self._matcher
        self._trial: deque[Reading] = deque(maxlen=_MOST_TRIAL_READINGS)
        self._trial_span = 0
        self._trial_readings = 0
        self._heard: set[str] = set()
        self._now: int | None = None
        self._segment = -1
        self._differentiating = False
        self._passed_until: int | None = None
        if not self._measured:
            self._resample(differentiate=True)

    @property
    def dropped(self) -> Counter[str]:
        """Messages and samples left out so far, by reason."""
        matching = self._stage is self._matcher
        return self._dropped + (self._matcher.dropped if matching else Counter())

    @property
    def required_topics(self) -> list[str]:
        """The topics without which no sample can be made."""
        undecided = self.method is None and self._wiring.settings.acceleration == "auto"
        optional = undecided or self._differentiating
        inputs = self._wiring.inputs.values()
        return [each.topic for each in inputs if not (optional and each.only_accelerations)]

    def reject(self, reason: str, stamp: int | None = None) -> None:
        """Count a message that yielded no reading."""
        self._dropped[reason] += 1
        if stamp is not None:
            self._matcher.spoil(stamp)

    def push(self, reading: Reading) -> list[Sample]:
        """Take one reading, and return the samples that it completes."""
        if not all(abs(value) <= LARGEST_VALUE for value in reading.values):
            finite = all(value - value == 0 for value in reading.values)
            self.reject("out_of_range" if finite else "non_finite", reading.stamp)
            return []
        self._watch_clock(reading)
        if self.clock_offsets.get(reading.topic, 0) < -_DISTANT_PAST and self._holds(reading.topic):
            # Held since then, it would look valid and be misaligned.
            self.reject("other_clock")
            return []
        samples = self._samples(self._stage.push(reading))
        if self.method is None:
            self._trial.append(reading)
            if self._trial_is_over():
                samples += self._choose()
        return samples

    def flush(self) -> list[Sample]:
        """Return the last samples, at the end of a source."""
        samples = self._choose() if self.method is None else []
        return samples + self._samples(self._stage.flush())

    def run(self, readings: Iterable[Reading]) -> Iterator[Sample]:
        """Yield every sample of a whole source."""
        for reading in readings:
            yield from self.push(reading)
        yield from self.flush()

    def _holds(self, topic: str) -> bool:
        return any(signal.hold for signal in self._wiring.inputs[topic].signals)

    def _watch_clock(self, reading: Reading) -> None:
        self._heard.add(reading.topic)
        if reading.topic == self._wiring.lead:
            if self.method is None and self._heard.issuperset(self.required_topics):
                self._trial_span += abs(reading.stamp - (self._now or reading.stamp))
                self._trial_readings += 1
            self._now = reading.stamp
        elif self._now is not None and abs(reading.stamp - self._now) > _OTHER_CLOCK:
            self.clock_offsets[reading.topic] = (reading.stamp - self._now) / SECOND
        else:
            self.clock_offsets.pop(reading.topic, None)

    def _trial_is_over(self) -> bool:
        matched, unmatched = self._matcher.matched, self._matcher.dropped["unmatched"]
        # A few matches and no miss may only mean that one topic is running ahead.
        length = _TRIAL_EXTENSION if 0 < matched < _TRIAL_READINGS and not unmatched else 1
        span = min(_TRIAL_SPAN, _MOST_HELD_SAMPLES * SECOND / self._wiring.settings.sample_rate)
        return (
            self._trial_span >= length * span and self._trial_readings >= length * _TRIAL_READINGS
        )

    def _choose(self) -> list[Sample]:
        matched, unmatched = self._matcher.matched, self._matcher.dropped["unmatched"]
        trial, self._trial = self._trial, deque()
        # Topics at different rates also share some stamps, but at most every second one.
        if matched >= max(2 * unmatched, min(self._trial_readings, _TRIAL_READINGS) / 2, 1):
            self.method = "stamps match, so inputs pass through untouched"
            return []
        auto = self._wiring.settings.acceleration == "auto"
        self._resample(differentiate=auto and not self._heard.issuperset(self._measured))
        self._passed_until = self._matcher.previous
        return self._samples(row for reading in trial for row in self._stage.push(reading))

    def _resample(self, differentiate: bool) -> None:
        self._stage = Resampler(self._wiring, differentiate, self._dropped)
        self._differentiating = differentiate
        source = "differentiated from the velocities" if differentiate else "read from its topic"
        rate = self._wiring.settings.sample_rate
        self.method = f"resampled to {rate:g} Hz, with acceleration {source}"

    def _samples(self, rows: Iterable[Row]) -> list[Sample]:
        settings, samples = self._wiring.settings, []
        thrust = len(settings.velocities)
        context = thrust + len(settings.thrusters)
        acceleration = context + len(settings.context)
        for stamp, follows, row in rows:
            if self._passed_until is not None:
                if stamp <= self._passed_until:
                    continue  # The trial has already passed this stretch through.
                self._passed_until, follows = None, False
            self._segment += not follows
            parts = row[:thrust], row[thrust:context], row[context:acceleration], row[acceleration:]
            samples.append(Sample(stamp, self._segment, *parts))
            self.delay = max((self._now or stamp) - stamp, 0) / SECOND
        self.samples += len(samples)
        return samples
