"""Turns readings into samples, the same way live and offline."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator

from uncertain_dynamics.signals.checks.clocks import (
    LONGEST_BACKLOG,
    SAME_CLOCK,
    Clocks,
    other_clock,
)
from uncertain_dynamics.signals.checks.outputs import Outputs
from uncertain_dynamics.signals.checks.pose import PoseCheck
from uncertain_dynamics.signals.checks.sentinels import Screened, Sentinels
from uncertain_dynamics.signals.frames import Frames
from uncertain_dynamics.signals.matcher import Matcher
from uncertain_dynamics.signals.resampler import Resampler, Row
from uncertain_dynamics.signals.types import BACKLOG, SECOND, Motion, Reading, Sample, Triple
from uncertain_dynamics.signals.wiring import Wiring

# How much of the lead topic to see before choosing between matching and resampling.
_TRIAL_SPAN = 2 * SECOND
_TRIAL_READINGS = 8
_TRIAL_EXTENSION = 4
_MOST_HELD_SAMPLES = 200  # They come out at once, and must fit the next node's queue.
_RECENT = 10 * SECOND
_CAUSES = {
    "gap": "is often silent or unusable; if its sensor is just that uneven, raise max_gap, and "
    "if it is a command that is sent only on change, set `hold: true`",
    "stale": "often has no valid command; if the vehicle holds the last one, raise its `timeout`",
    "frozen": "stops dead on one value; if its sensor is just that slow, raise max_gap",
    "spike": "jumps as no vehicle can; check its sensor, and its `invalid_value`",
}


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
        self._clocks, self._sentinels = Clocks(wiring), Sentinels(wiring)
        self._outputs, self._pose = Outputs(wiring), PoseCheck(wiring)
        self._frames, self._matcher = Frames(wiring), Matcher(wiring)
        self._stage: Matcher | Resampler = self._matcher
        self._trial: deque[Screened] = deque(maxlen=BACKLOG)
        self._trial_span = 0
        self._trial_readings = 0
        # A topic that holds only the attitude makes no readings, and is not waited for.
        self._heard = {topic for topic, each in wiring.inputs.items() if not each.signals}
        self._now: int | None = None
        self._clock = 0  # The lead's, which topics on the same one carry through its dropouts.
        self._segment = -1
        self._differentiating = self._is_over = self._is_posed = False
        self._passed_until: int | None = None
        if not self._measured:
            self._resample(differentiate=True)

    @property
    def dropped(self) -> Counter[str]:
        """Messages and samples left out so far, by reason."""
        matching = self._stage is self._matcher
        return self._dropped + (self._matcher.dropped if matching else Counter())

    @property
    def notes(self) -> list[str]:
        """What the user should know about the readings so far, one line each."""
        found = self._wiring.notes + self._sentinels.notes() + self._outputs.notes + self._skews()
        return [*found, *self._pose.notes, *self._clocks.notes.values(), *self._main_loss()]

    @property
    def problems(self) -> list[str]:
        """Those of the notes that are about what is wrong now."""
        recent = self._sentinels.notes(since=(self._now or 0) - _RECENT)
        return recent + self._outputs.problems + self._pose.problems + self._skews()

    @property
    def required_topics(self) -> list[str]:
        """The topics without which no sample can be made."""
        undecided = self.method is None and self._wiring.settings.acceleration == "auto"
        optional = undecided or self._differentiating
        inputs = self._wiring.inputs.values()
        return [each.topic for each in inputs if not (optional and each.only_accelerations)]

    def attitude(self, now: int) -> Triple | None:
        """Return the latest attitude, which is known also while no sample can be made."""
        return self._frames.latest_attitude(now)

    def reject(self, reason: str, stamp: int | None = None) -> None:
        """Count a message that yielded no reading."""
        self._dropped[reason] += 1
        if stamp is not None:
            self._matcher.spoiled.append(stamp)

    def push(self, reading: Reading) -> list[Sample]:
        """Take one reading, and return the samples that it completes."""
        return self._screen(self._clocks.push(self._frames.push(reading)))

    def flush(self) -> list[Sample]:
        """Return the last samples, at the end of a source."""
        self._is_over = True
        samples = self._screen(self._clocks.flush()) + self._take(self._sentinels.flush())
        samples += [sample for each in self._pose.flush() for sample in self._use(each)]
        samples += self._choose() if self.method is None else []
        return samples + self._samples(self._stage.flush())

    def run(self, readings: Iterable[Reading]) -> Iterator[Sample]:
        """Yield every sample of a whole source."""
        for reading in self._outputs.after_arming(readings):
            yield from self.push(reading)
        yield from self.flush()

    def _screen(self, readings: list[Reading]) -> list[Sample]:
        return self._take(each for reading in readings for each in self._sentinels.push(reading))

    def _take(self, screened: Iterable[Screened]) -> list[Sample]:
        samples: list[Sample] = []
        for each in screened:
            if usable := None if each.reason else self._outputs.push(each.reading):
                each.reading = usable
            else:
                each.reason = each.reason or "disarmed"
            samples += [sample for judged in self._pose.push(each) for sample in self._use(judged)]
        return samples

    def _use(self, each: Screened) -> list[Sample]:
        reading = each.reading
        if each.reason:
            self._dropped[each.reason] += 1
        else:
            self._watch_clock(reading)
            is_old = self.clock_offsets.get(reading.topic, 0) < -LONGEST_BACKLOG / SECOND
            if is_old and any(s.hold for s in self._wiring.inputs[reading.topic].signals):
                # Held since then, it would look valid and be misaligned.
                self.reject("other_clock")
                return []
        samples = self._pass_on(each)
        if self.method is None:
            self._trial.append(each)
            if self._trial_is_over():
                samples += self._choose()
        return samples

    def _pass_on(self, each: Screened) -> list[Sample]:
        if each.reason or (each.jumped and self._stage is not self._matcher):
            self._stage.interrupt(each.reading, each.reason or "spike")
        return [] if each.reason else self._samples(self._stage.push(each.reading))

    def _skews(self) -> list[str]:
        return [other_clock(each, self._wiring.lead, s) for each, s in self._clocks.skews.items()]

    def _main_loss(self) -> list[str]:
        faults = self._stage.faults if isinstance(self._stage, Resampler) else Counter()
        # A command's publisher may start some seconds after the sensors.
        early = _RECENT / SECOND * self._wiring.settings.sample_rate * (not self._is_over)
        if faults.total() <= max(self.samples, early):
            return []
        (name, reason), count = faults.most_common(1)[0]
        lost = f"{faults.total()} of {faults.total() + self.samples} samples were dropped"
        return [f"{lost}, {count} of them as '{reason}': {name} {_CAUSES[reason]}"]

    def _watch_clock(self, reading: Reading) -> None:
        self._heard.add(reading.topic)
        if reading.topic == self._wiring.lead:
            if self.method is None and self._heard.issuperset(self.required_topics):
                self._trial_span += abs(reading.stamp - (self._now or reading.stamp))
                self._trial_readings += 1
            self._now = self._clock = reading.stamp
        elif self._now is not None and abs(reading.stamp - self._clock) > SAME_CLOCK:
            self.clock_offsets[reading.topic] = (reading.stamp - self._clock) / SECOND
        else:
            self._clock = max(self._clock, reading.stamp)
            self.clock_offsets.pop(reading.topic, None)

    def _trial_is_over(self) -> bool:
        matched, unmatched = self._matcher.matched, self._matcher.dropped["unmatched"]
        # A few matches and no miss may only mean that one topic is running ahead.
        length = _TRIAL_EXTENSION if 0 < matched < _TRIAL_READINGS and not unmatched else 1
        span = min(_TRIAL_SPAN, _MOST_HELD_SAMPLES * SECOND / self._wiring.settings.sample_rate)
        return min(self._trial_span / span, self._trial_readings / _TRIAL_READINGS) >= length

    def _choose(self) -> list[Sample]:
        matched, unmatched = self._matcher.matched, self._matcher.dropped["unmatched"]
        trial, self._trial = self._trial, deque()
        # Topics at different rates also share some stamps, but at most every second one.
        if matched >= max(2 * unmatched, min(self._trial_readings, _TRIAL_READINGS) / 2, 1):
            self.method = "stamps match, so inputs pass through untouched"
            return []
        auto = self._wiring.settings.acceleration == "auto"
        self._resample(differentiate=auto and not self._heard.issuperset(self._measured))
        self._passed_until = self._matcher.pace.last
        return [sample for each in trial for sample in self._pass_on(each)]

    def _resample(self, differentiate: bool) -> None:
        self._stage = Resampler(self._wiring, differentiate, self._dropped)
        self._differentiating = differentiate
        self._clocks.patient = False
        self._sentinels.mind_jumps()
        source = "differentiated from the velocities" if differentiate else "read from its topic"
        rate = self._wiring.settings.sample_rate
        self.method = f"resampled to {rate:g} Hz, with acceleration {source}"

    def _with_sound_attitude(self, motion: Motion) -> Motion:
        if len(motion.time):
            was_posed, self._is_posed = self._is_posed, self._pose.follows
            if self._is_posed:
                return motion
            if was_posed:  # A break, or the learner would reckon on from a wrong attitude.
                motion = motion._replace(velocity=math.nan * motion.velocity)
        return motion._replace(attitude=None)

    def _samples(self, rows: Iterable[Row]) -> list[Sample]:
        (thrust, context, acceleration), samples = self._wiring.edges, []
        for stamp, follows, row, motion in rows:
            if self._passed_until is not None:
                if stamp <= self._passed_until:
                    continue  # The trial has already passed this stretch through.
                kept = motion.time > self._passed_until / SECOND
                attitude = None if motion.attitude is None else motion.attitude[kept]
                motion = Motion._make([*(part[kept] for part in motion[:4]), attitude])
                self._passed_until, follows = None, False
            motion = self._with_sound_attitude(motion)
            self._segment += not follows
            parts = row[:thrust], row[thrust:context], row[context:acceleration], row[acceleration:]
            samples.append(Sample(stamp, self._segment, *parts, motion))
            self.delay = max((self._now or stamp) - stamp, 0) / SECOND
        self.samples += len(samples)
        return samples
