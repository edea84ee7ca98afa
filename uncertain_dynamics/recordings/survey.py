"""Surveys a source: each topic's type, rate and gaps, and a draft configuration."""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.arrays import MOST_CHANNELS, Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings import dagon
from uncertain_dynamics.recordings.bag.salvage import RawMessage
from uncertain_dynamics.recordings.bag.storage import BagStorage
from uncertain_dynamics.recordings.bag.types import Decoder
from uncertain_dynamics.recordings.drafts import series
from uncertain_dynamics.recordings.drafts.draft import Draft
from uncertain_dynamics.recordings.drafts.wiring import draft_wiring, motion_of
from uncertain_dynamics.recordings.files import Found, holds_velocity
from uncertain_dynamics.recordings.recording import Progress, Recording
from uncertain_dynamics.recordings.runs import open_found
from uncertain_dynamics.recordings.sheets.headings import listed
from uncertain_dynamics.recordings.sheets.names import implied_names
from uncertain_dynamics.recordings.sheets.sheet import Run
from uncertain_dynamics.recordings.source import Source, find_source, open_source
from uncertain_dynamics.signals.checks.clocks import SAME_CLOCK
from uncertain_dynamics.signals.screen import Pace
from uncertain_dynamics.signals.settings import ANGLES, SignalSettings
from uncertain_dynamics.signals.standard import outlets
from uncertain_dynamics.signals.types import JOINT_STATE, SECOND
from uncertain_dynamics.signals.wiring import Wiring

_HEADERS_CHECKED, _MOST_RUNS = 9, 6
_LARGEST_MESSAGE = 4096  # bytes: more is an image or a scan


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
        self.pace = Pace(settings)

    def add(self, time: int) -> None:
        interval, is_gap = self.pace.advance(time)
        self.gaps += bool(self.span) and is_gap
        self.longest, self.span = max(self.longest, interval), self.span + max(interval, 0)
        self.count += 1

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
        draft = _draft_sheets(first, found.runs, configuration)
        draft.keep(given)
        try:
            drafted = Configuration.parse(draft.values())
            recording = open_found(found, drafted)
            topics = _survey_readings(recording, drafted.replace(**recording.implied), draft)
        except InputError as error:
            draft.notes += [*found.notes, f"This draft does not work yet: {error}"]
            topics = [Topic(s.name, "table", len(s.lines), None, 0, 0, None) for s in first.sheets]
    else:
        topics, draft = _survey_bags(found, configuration, progress)
        draft.keep(given)
        if files := configuration.message_files:
            draft.parameters["message_files"] = [str(Path(file).absolute()) for file in files]
    return Survey(topics, draft.notes, draft.text())


def _draft_sheets(first: Run, runs: list[Run], settings: SignalSettings) -> Draft:
    if first.autopilot:  # Its log says where its signals are.
        named = settings.replace(**implied_names(first, settings, []))
        draft = Draft(notes=[f"A channel may also name: {listed(first.topics, 300)}."])
        draft.channels = named.model_dump(mode="json", exclude_unset=True).get("channels", {})
        draft.guess("velocities", list(named.velocities), "the axes of this kind of vehicle")
        draft.guess("thrusters", list(named.thrusters), "the outputs in use")
        return draft
    runs = [run for run in runs if len(run.sheets) == len(first.sheets) and not run.autopilot]
    runs = runs[:: -(-len(runs) // _MOST_RUNS)]
    found, clocks = series.table_series(runs, settings, problems := list[str]())
    known = clocks or "sample_period" in settings.model_fields_set or first.name == dagon.FILE_NAME
    if period := None if known else motion_of(found).period(settings.sample_period):
        found, _ = series.table_series(runs, settings.replace(sample_period=period), [])
    draft = draft_wiring(found, settings, *problems[:1])
    draft.notes += dict.fromkeys(problems[:_MOST_RUNS])
    if period:
        draft.guess(
            "sample_period", period, "the velocities then fit the pose or the accelerations"
        )
    elif not known:
        draft.ask("sample_period", "neither a time nor a pose tells; give the seconds between rows")
    elif len(set(clocks)) == len(first.sheets) == 1:
        draft.guess("time_column", clocks[0], "it rises steadily")
    draft.channels = {name: e for name, e in draft.channels.items() if e != {"field": name}}
    return draft


def _survey_bags(
    found: Found, settings: SignalSettings, progress: Progress | None
) -> tuple[list[Topic], Draft]:
    """One pass times the topics, and a second decodes only what the grid needs."""
    timings: defaultdict[tuple[str, str], _Timing] = defaultdict(lambda: _Timing(settings))
    storages = [BagStorage(run.paths[0]) for run in found.runs if not run.sheets]
    decoders = [Decoder(storage, settings.message_files) for storage in storages]
    unreadable, blocks = dict[str, str](), set[float]()
    for index, (storage, decoder) in enumerate(zip(storages, decoders, strict=True)):
        for stream in storage.streams:
            timings[stream.topic, stream.type].pace.last = None  # No silence parts two runs.
        for count, raw in enumerate(storage.messages()):
            timing = timings[raw.stream.topic, raw.stream.type]
            timing.add(raw.time)
            blocks.add((raw.time / SECOND + index * series.RUN_SPACING) // series.BLOCK)
            if progress and count % 5000 == 0:
                progress(count / max(storage.streams.total(), 1))
            if timing.count <= _HEADERS_CHECKED:
                try:
                    stamp = getattr(getattr(decoder.decode(raw), "header", None), "stamp", None)
                except InputError as error:
                    unreadable.setdefault(raw.stream.type, str(error))
                else:
                    if stamp is not None:
                        timing.lags.append((raw.time - stamp.sec * SECOND - stamp.nanosec) / SECOND)
    grid, points = series.grid_over(blocks), defaultdict[series.Origin, list[Any]](list)
    for index, (storage, decoder) in enumerate(zip(storages, decoders, strict=True)):
        for raw in _latest(storage, grid[np.isfinite(grid)] - index * series.RUN_SPACING):
            with suppress(InputError):
                time = raw.time / SECOND + index * series.RUN_SPACING
                for field, joint, value in series.numbers_in(decoder.decode(raw)):
                    points[series.Origin(raw.stream.topic, field, "", joint)].append((time, value))
    topics = [timing.topic(*key) for key, timing in sorted(timings.items())]
    draft = draft_wiring(series.on_grid(points, grid), settings)
    draft.notes[:0] = [*found.notes, *(n for s in storages for n in s.notes), *unreadable.values()]
    if others := [run.name for run in found.runs if run.sheets]:
        draft.notes.append(f"The draft is for the bags, and leaves out {', '.join(others)}.")
    lags = {topic.name: topic.header_lag for topic in topics}
    moving = [entry["topic"] for name, entry in draft.channels.items() if name in set("uvwpqr")]
    for name, entry in list(draft.channels.items()):
        lag = lags[entry["topic"]]
        if name in ANGLES and entry["topic"] in moving and "orientation." in entry["field"]:
            del draft.channels[name]  # It is read without being asked for.
        elif moving and lag is not None and abs(lag - (lags[moving[0]] or 0)) > SAME_CLOCK / SECOND:
            entry["stamp"] = "receive"
    return topics, draft


def _latest(storage: BagStorage, times: Floats) -> Iterator[RawMessage]:
    """Yield each topic's last message before each time. Joints may each have their own."""
    waiting: dict[str, deque[RawMessage]] = {}
    due = -np.inf
    for raw in storage.messages():
        if (time := raw.time / SECOND) > due:
            yield from (each for queue in waiting.values() for each in queue)
            waiting.clear()
            due = np.r_[times[np.searchsorted(times, time) :][:1], np.inf][0]
        if len(raw.data) < _LARGEST_MESSAGE:
            most = MOST_CHANNELS if raw.stream.type == JOINT_STATE else 1
            waiting.setdefault(raw.stream.topic, deque(maxlen=most)).append(raw)
    yield from (each for queue in waiting.values() for each in queue)


def _survey_readings(recording: Recording, settled: Configuration, draft: Draft) -> list[Topic]:
    """List what the source is read as, and add to the draft what reading it has settled."""
    timings: defaultdict[str, _Timing] = defaultdict(lambda: _Timing(settled))
    for reading in recording.readings():
        timings[reading.topic].add(reading.stamp)
    draft.notes += [f"{recording.name} is read as the topics above.", *recording.notes]
    for key, value in settled.model_dump(mode="json", include={"velocities", "thrusters"}).items():
        draft.parameters.setdefault(key, value)
    draft.parameters.setdefault("acceleration", settled.acceleration)
    return [timings[name].topic(name, each.type) for name, each in outlets(Wiring(settled)).items()]
