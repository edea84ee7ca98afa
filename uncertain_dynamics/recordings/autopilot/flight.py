"""What every autopilot logs, under the same names whatever the format."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import MOST_CHANNELS
from uncertain_dynamics.recordings.sheets.headings import Column, listed
from uncertain_dynamics.recordings.sheets.sheet import Run, Sheet
from uncertain_dynamics.signals.settings import ANGLES, SignalSettings

PWM = {"offset": 1500.0, "scale": 0.0025}  # 1100 to 1900 µs becomes -1 to 1
_USUAL_INTERVALS_PER_TIMEOUT = 5
_FIELDS = {"velocity": "xyz", "rates": "pqr", "attitude": ANGLES}
SURFACE_TYPES = (10, 11)  # MAV_TYPE: a ground rover or a boat


class Messages(NamedTuple):
    """All messages of one type: their times since boot (n,), and each field (n,)."""

    microseconds: NDArray[Any]
    fields: dict[str, NDArray[Any]]


class Origin(NamedTuple):
    """The message type and `fields` that may feed a topic, and the factor to SI units.

    For `outputs`, the fields are numbered from `first`, and any of them may be absent.
    """

    topic: str
    message: str
    fields: Sequence[str]
    scale: float = 1.0
    first: int = 1


@dataclass
class Flight:
    """A log in SI units and north-east-down axes. Any of its topics may be absent.

    Attributes:
        origins: Where the format has each topic. The first that the log has is read.
        messages: What was read, by the format's own names.
        all_types: Every type in the log.
        damaged: How many stretches of the file were skipped.
        driving: Whether each output has a motor or a control surface, where a parameter says.
        slack: Microseconds by which a bank of outputs may trail the one that it goes with.
    """

    path: Path
    origins: Sequence[Origin]
    messages: Mapping[str, Messages]
    all_types: Iterable[str]
    damaged: int
    on_surface: bool
    driving: dict[str, bool] = field(default_factory=dict)
    slack: int = 0
    notes: list[str] = field(default_factory=list)

    def run(self, settings: SignalSettings) -> Run:
        """Return the sheets, and the channels that read them."""
        topics = self._topics()
        if self.damaged:
            self.notes.insert(0, f"{self.path.name} is damaged; what could be read is used")
        channels: dict[str, dict[str, Any]] = {}
        if topics.keys() >= {"velocity", "attitude"}:
            for axis, name in zip("uvw", "xyz", strict=True):
                channels[axis] = {"topic": "velocity", "field": name, "frame": "world"}
        else:
            self.notes.append("the log has no velocity estimate, as from a DVL or a GPS")
        for topic in (topic for topic in ("rates", "attitude") if topic in topics):
            channels |= {name: {"topic": topic, "field": name} for name in _FIELDS[topic]}
        axes = [axis for axis in ("uvr" if self.on_surface else "uvwpqr") if axis in channels]
        if outputs := topics.get("outputs"):
            channels |= _output_channels(outputs)
        thrusters = self._in_use(outputs.fields if outputs else {})
        defaults = {"velocities": axes, "thrusters": thrusters, "channels": channels}
        topics |= {k: v for k, v in self.messages.items() if k in named_topics(settings)}
        sheets = [self._sheet(name, messages) for name, messages in topics.items()]
        dropped = +Counter(undecodable=self.damaged)
        return Run([self.path], sheets, defaults, self.notes, sorted(self.all_types), dropped)

    def _topics(self) -> dict[str, Messages]:
        topics, banks = dict[str, Messages](), []
        for topic, message, names, scale, first in self.origins:
            if message not in self.messages:
                continue
            times, fields = self.messages[message]
            if topic == "outputs":
                bank = {f"output{n}": fields[f] for n, f in enumerate(names, first) if f in fields}
                banks.append(Messages(times, bank))
            elif topic not in topics and fields.keys() >= {*names}:
                pairs = zip(_FIELDS[topic], names, strict=True)
                topics[topic] = Messages(times, {new: fields[old] * scale for new, old in pairs})
        return topics | ({"outputs": _joined(banks, self.slack)} if banks else {})

    def _sheet(self, name: str, messages: Messages) -> Sheet:
        columns = [Column("log time", "us"), *(Column(each, "") for each in messages.fields)]
        arrays = [messages.microseconds.astype(np.int64), *messages.fields.values()]
        sheet = Sheet(self.path, name, columns, arrays)
        sheet.clock = 0
        return sheet

    def _in_use(self, fields: Mapping[str, NDArray[Any]]) -> list[str]:
        """Return the outputs that drive the vehicle. An unused one reads 0, or stands still."""
        values = {name: each[np.isfinite(each)] for name, each in fields.items()}
        live = [name for name, each in values.items() if each.any()]
        moving = [name for name in live if np.ptp(values[name][values[name] != 0])]
        # A parameter may be lost to damage, or on the radio link.
        used = (
            [name for name in live if self.driving.get(name, name in moving)] or moving or live[:8]
        )
        if unused := [name for name in moving if name not in used]:
            self.notes.append(
                f"{listed(unused)} left out, since the autopilot's parameters give no motor or "
                "rudder to them; list the outputs to use under thrusters"
            )
        logged = [name for name, each in values.items() if len(each)]
        if absent := [
            name for name, drives in self.driving.items() if drives and name not in logged
        ]:
            self.notes.append(
                f"the log has no values for {listed(absent)}, to which the autopilot's parameters "
                "give a motor or a rudder"
            )
        return used[:MOST_CHANNELS]


def _joined(banks: Sequence[Messages], slack: int) -> Messages:
    """Hold banks of outputs at the times of the one with most messages."""
    times = max((bank.microseconds for bank in banks), key=len)
    fields: dict[str, NDArray[Any]] = {}
    for own_times, own in banks:
        rows = np.arange(len(times))
        if own_times is not times:
            order = np.argsort(own_times, kind="stable")  # A stray time would mislead the search.
            latest = np.searchsorted(own_times[order], times + slack, side="right") - 1
            rows = order[latest.clip(min=0)]
        fields |= {name: values[rows] for name, values in own.items()}
    return Messages(times, fields)


def named_topics(settings: SignalSettings) -> set[str]:
    """Return the topics that the user's channels name."""
    return {channel.topic for channel in settings.channels.values() if channel.topic}


def _output_channels(outputs: Messages) -> dict[str, dict[str, Any]]:
    intervals = np.diff(outputs.microseconds.astype(float)) / 1e6
    usual = float(np.median(intervals)) if len(intervals) else 0.0
    # Whole seconds, so that logs of one vehicle agree.
    timeout = float(max(np.ceil(_USUAL_INTERVALS_PER_TIMEOUT * usual - 0.1), 1))
    is_pwm = any(np.nanmax(values, initial=0) > 500 for values in outputs.fields.values())
    return {
        name: {"topic": "outputs", "field": name, **(PWM if is_pwm else {}), "timeout": timeout}
        for name in outputs.fields
    }
