"""Surveys a source: each topic's type, rate and gaps, and a draft configuration."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.bag.storage import BagStorage
from uncertain_dynamics.recordings.bag.types import Decoder
from uncertain_dynamics.recordings.drafts.bag import draft_bag
from uncertain_dynamics.recordings.drafts.draft import Draft
from uncertain_dynamics.recordings.drafts.sheets import draft_sheets
from uncertain_dynamics.recordings.files import Found, holds_velocity
from uncertain_dynamics.recordings.recording import Progress, Recording
from uncertain_dynamics.recordings.source import Source, find_source, open_found, open_source
from uncertain_dynamics.signals.screen import Pace
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.standard import outlets
from uncertain_dynamics.signals.types import SECOND
from uncertain_dynamics.signals.wiring import Wiring

_HEADERS_CHECKED = 9
_EXAMPLES = 100  # of each topic, spread over the bag
_LARGEST_EXAMPLE = 4096  # bytes: more is an image or a scan
_INTERVALS_KEPT = 5000
_LEAST_INTERVALS = 10
_USUAL_INTERVALS_PER_TIMEOUT = 5
_SHORTEST_TIMEOUT = 0.5  # s: less would trip on ordinary jitter


@dataclass(frozen=True)
class Topic:
    """Times are in seconds. `header_lag`, receive time less stamp, is large on another clock."""

    name: str
    type: str
    count: int
    rate: float | None
    gaps: int
    longest_silence: float
    header_lag: float | None


@dataclass(frozen=True)
class Survey:
    """`draft` is the text of a parameter file."""

    topics: list[Topic]
    notes: list[str]
    draft: str


class _Timing:
    def __init__(self, settings: SignalSettings) -> None:
        self.count = self.gaps = self.longest = self.span = 0
        self.lags: list[float] = []
        self._intervals: list[float] = []
        self._pace = Pace(settings)
        self._last: int | None = None

    def add(self, time: int) -> None:
        if self._last is not None and (interval := time - self._last) > 0:
            self.gaps += bool(self.span) and self._pace.is_gap(interval)
            self._pace.note(interval)
            self.longest, self.span = max(self.longest, interval), self.span + interval
            if len(self._intervals) < _INTERVALS_KEPT:
                self._intervals.append(interval / SECOND)
        self._last = time
        self.count += 1

    def start_run(self) -> None:
        """The time between two runs is no silence."""
        self._last = None

    def timeout(self) -> float | None:
        """Return when a command is stale, or None if it seems to be sent only as it changes."""
        if len(self._intervals) < _LEAST_INTERVALS:
            return None
        limit = max(_USUAL_INTERVALS_PER_TIMEOUT * median(self._intervals), _SHORTEST_TIMEOUT)
        steady = 4 * sum(each > limit for each in self._intervals) <= len(self._intervals)
        return float(f"{limit:.2g}") if steady else None

    def topic(self, name: str, kind: str) -> Topic:
        rate = (self.count - 1) * SECOND / self.span if self.span else None
        lag = median(self.lags) if self.lags else None
        return Topic(name, kind, self.count, rate, self.gaps, self.longest / SECOND, lag)


def survey(
    source: Source, configuration: Configuration, progress: Progress | None = None
) -> Survey:
    """Survey any readable source, whether or not the configuration can use it."""
    given = configuration.model_dump(mode="json", exclude_unset=True)
    found = find_source(source, configuration, progress)
    if found is None:
        draft = Draft()
        draft.keep(given)
        topics = _survey_readings(*open_source(source, configuration), draft)
    elif (first := max(found.runs, key=lambda run: holds_velocity(run, configuration))).sheets:
        draft = draft_sheets(first, configuration)
        draft.keep(given)
        try:
            drafted = Configuration.parse(draft.values())
            recording = open_found(found, drafted)
            topics = _survey_readings(recording, drafted.replace(**recording.implied), draft)
        except InputError as error:
            draft.notes += [*found.notes, f"This draft does not work yet: {error}"]
            topics = [Topic(s.name, "table", len(s.lines), None, 0, 0, None) for s in first.sheets]
    else:
        topics, draft = _survey_bags(found, configuration, given, progress)
    return Survey(topics, draft.notes, draft.text())


def _survey_bags(
    found: Found, settings: SignalSettings, given: Mapping[str, object], progress: Progress | None
) -> tuple[list[Topic], Draft]:
    timings: defaultdict[tuple[str, str], _Timing] = defaultdict(lambda: _Timing(settings))
    examples: defaultdict[str, list[object]] = defaultdict(list)
    unreadable: dict[str, str] = {}
    notes = list(found.notes)
    if others := [run.name for run in found.runs if run.sheets]:
        notes.append(f"The draft is for the bags, and leaves out {', '.join(others)}.")
    for path in (run.paths[0] for run in found.runs if not run.sheets):
        storage = BagStorage(path)
        decoder = Decoder(storage, settings.message_files)
        for stream in storage.streams:
            timings[stream.topic, stream.type].start_run()
        for count, raw in enumerate(storage.messages()):
            timing = timings[raw.stream.topic, raw.stream.type]
            timing.add(raw.time)
            if progress and count % 5000 == 0:
                progress(count / max(storage.streams.total(), 1))
            stride = max(storage.streams[raw.stream] // _EXAMPLES, 1)
            spread = timing.count % stride == 0 and len(raw.data) < _LARGEST_EXAMPLE
            if timing.count <= _HEADERS_CHECKED or spread:
                try:
                    message = decoder.decode(raw)
                except InputError as error:
                    unreadable.setdefault(raw.stream.type, str(error))
                    continue
                if len(raw.data) < _LARGEST_EXAMPLE:
                    examples[raw.stream.topic].append(message)
                if (stamp := getattr(getattr(message, "header", None), "stamp", None)) is not None:
                    timing.lags.append((raw.time - stamp.sec * SECOND - stamp.nanosec) / SECOND)
        notes += storage.notes
    topics = [timing.topic(*key) for key, timing in sorted(timings.items())]
    draft = draft_bag(examples, {topic.name: topic.header_lag for topic in topics})
    draft.notes[:0] = [*notes, *unreadable.values()]
    draft.keep(given)
    if settings.message_files:
        files = [str(Path(file).absolute()) for file in settings.message_files]
        draft.parameters["message_files"] = files
    by_topic = {topic: timing for (topic, _), timing in timings.items()}
    topics_of = {name: entry.get("topic") for name, entry in draft.channels.items()}
    _add_timeouts(draft, {n: by_topic[t] for n, t in topics_of.items() if t in by_topic})
    return topics, draft


def _survey_readings(recording: Recording, settled: Configuration, draft: Draft) -> list[Topic]:
    """List what the source is read as, and add to the draft what reading it has settled."""
    timings: defaultdict[str, _Timing] = defaultdict(lambda: _Timing(settled))
    for reading in recording.readings():
        timings[reading.topic].add(reading.stamp)
    wiring = Wiring(settled)
    draft.notes += [f"{recording.name} is read as the topics above.", *recording.notes]
    for key, value in settled.model_dump(mode="json", include={"velocities", "thrusters"}).items():
        draft.parameters.setdefault(key, value)
    draft.parameters.setdefault("acceleration", settled.acceleration)
    _add_timeouts(draft, {signal.name: timings[signal.topic] for signal in wiring.signals})
    return [timings[name].topic(name, outlet.type) for name, outlet in outlets(wiring).items()]


def _add_timeouts(draft: Draft, timings: Mapping[str, _Timing]) -> None:
    """A command that is held for good teaches the model the wrong thing in every dropout."""
    irregular = []
    for name in draft.parameters.get("thrusters", ()):
        entry = draft.channels.get(name, {})
        if name in timings and "timeout" not in entry and entry.get("hold", "field" in entry):
            if timeout := timings[name].timeout():
                entry["timeout"] = timeout
            else:
                irregular.append(name)
    if irregular:
        draft.notes.append(f"No timeout for {', '.join(irregular)}, for want of a steady rate.")
