"""Surveys a recording: each topic's type, rate and gaps, and a draft configuration."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import yaml

from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.bag.draft import draft
from uncertain_dynamics.recordings.bag.reader import nearby_message_files
from uncertain_dynamics.recordings.bag.storage import BagStorage
from uncertain_dynamics.recordings.bag.types import Decoder
from uncertain_dynamics.recordings.source import is_bag, open_source
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.standard import outlets
from uncertain_dynamics.signals.timeline import Pace
from uncertain_dynamics.signals.types import SECOND
from uncertain_dynamics.signals.wiring import Wiring

_HEADERS_CHECKED = 9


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
        self._pace = Pace(settings)
        self._last: int | None = None

    def add(self, time: int) -> None:
        if self._last is not None and (interval := time - self._last) > 0:
            self.gaps += bool(self.span) and self._pace.is_gap(interval)
            self._pace.note(interval)
            self.longest, self.span = max(self.longest, interval), self.span + interval
        self._last = time
        self.count += 1

    def topic(self, name: str, kind: str) -> Topic:
        rate = (self.count - 1) * SECOND / self.span if self.span else None
        lag = median(self.lags) if self.lags else None
        return Topic(name, kind, self.count, rate, self.gaps, self.longest / SECOND, lag)


def survey(source: str, configuration: Configuration) -> Survey:
    """Survey any readable source, whether or not the configuration can use it."""
    path = Path(source).expanduser()
    if source and path.exists() and is_bag(path):
        topics, notes, parameters = _survey_bag(path, configuration)
    else:
        topics, notes, parameters = _survey_rows(source, configuration)
    document = {"/**": {"ros__parameters": parameters or {"seed": 0}}}
    text = yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=200)
    return Survey(topics, notes, text)


def _survey_bag(
    path: Path, settings: SignalSettings
) -> tuple[list[Topic], list[str], dict[str, Any]]:
    storage = BagStorage(path)
    files = settings.message_files or nearby_message_files(path)
    decoder = Decoder(storage.is_ros1, files)
    timings = {(stream.topic, stream.type): _Timing(settings) for stream in storage.streams}
    examples: dict[str, Any] = {}
    unreadable: dict[str, str] = {}
    for raw in storage.messages():
        timing = timings.setdefault((raw.stream.topic, raw.stream.type), _Timing(settings))
        timing.add(raw.time)
        if timing.count <= _HEADERS_CHECKED:
            try:
                message = examples[raw.stream.topic] = decoder.decode(raw)
            except InputError as error:
                unreadable.setdefault(raw.stream.type, str(error))
                continue
            if (stamp := getattr(getattr(message, "header", None), "stamp", None)) is not None:
                timing.lags.append((raw.time - stamp.sec * SECOND - stamp.nanosec) / SECOND)
    topics = [timing.topic(*key) for key, timing in sorted(timings.items())]
    parameters, advice = draft(examples, {topic.name: topic.header_lag for topic in topics})
    if settings.message_files:
        parameters["message_files"] = [str(Path(file).absolute()) for file in files]
    return topics, [*storage.notes, *unreadable.values(), *advice], parameters


def _survey_rows(
    source: str, configuration: Configuration
) -> tuple[list[Topic], list[str], dict[str, Any]]:
    recording, settled = open_source(source, configuration)
    timings: defaultdict[str, _Timing] = defaultdict(lambda: _Timing(settled))
    for reading in recording.readings():
        timings[reading.topic].add(reading.stamp)
    played_as = outlets(Wiring(settled))
    topics = [timing.topic(name, played_as[name].type) for name, timing in timings.items()]
    notes = [f"{recording.name} has no topics; these are what it is read as", *recording.notes]
    names = {"velocities", "thrusters", "acceleration"} | (
        {"context"} if settled.context else set()
    )
    return topics, notes, settled.model_dump(mode="json", include=names)
