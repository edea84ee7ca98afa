"""What every autopilot logs, under the same names whatever the format."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.recordings.sheets.headings import listed
from uncertain_dynamics.recordings.sheets.sheet import ArraySheet, Sheet, Workbook
from uncertain_dynamics.signals.settings import ANGLES, SignalSettings

PWM = {"offset": 1500.0, "scale": 0.0025}  # 1100 to 1900 µs becomes -1 to 1
_USUAL_INTERVALS_PER_TIMEOUT = 5
_MOST_OUTPUTS = 32
SURFACE_TYPES = (10, 11)  # MAV_TYPE: a ground rover or a boat


class Messages(NamedTuple):
    """All messages of one type: their times since boot (n,), and each field (n,)."""

    microseconds: NDArray[Any]
    fields: dict[str, NDArray[Any]]

    def renamed(self, names: Iterable[str], fields: Iterable[str], scale: float = 1) -> "Messages":
        """Return some of the fields under other names, scaled."""
        pairs = zip(names, fields, strict=True)
        return Messages(self.microseconds, {new: self.fields[old] * scale for new, old in pairs})


@dataclass
class Flight:
    """A log in SI units and north-east-down axes. Any part may be absent.

    Attributes:
        messages: Types under the format's own names, for channels that name them.
        all_types: Every type in the log.
        damaged: How many stretches of the file were skipped.
        velocity: Has `x`, `y` and `z`, in the world frame.
        rates: Has `p`, `q` and `r`.
        attitude: Has `roll`, `pitch` and `yaw`.
        outputs: Has `output1` and so on.
        driving: Whether each output has a motor or a control surface, where a parameter says.
    """

    path: Path
    messages: Mapping[str, Messages]
    all_types: Iterable[str]
    damaged: int
    velocity: Messages | None = None
    rates: Messages | None = None
    attitude: Messages | None = None
    outputs: Messages | None = None
    driving: dict[str, bool] = field(default_factory=dict)
    on_surface: bool = False
    notes: list[str] = field(default_factory=list)

    def first_with(self, fields: Iterable[str], *types: str) -> Messages | None:
        """Return the messages of the first of some types that has all these fields."""
        present = (self.messages[name] for name in types if name in self.messages)
        return next((each for each in present if each.fields.keys() >= {*fields}), None)

    def workbook(self, settings: SignalSettings) -> Workbook:
        """Return the sheets, and the channels that read them."""
        parts = {key: getattr(self, key) for key in ("velocity", "rates", "attitude", "outputs")}
        parts |= {k: v for k, v in self.messages.items() if k in named_topics(settings)}
        sheets: list[Sheet] = [
            ArraySheet.timed(self.path, name, *part) for name, part in parts.items() if part
        ]
        if self.damaged:
            self.notes.insert(0, f"{self.path.name} is damaged; what could be read is used")
        channels: dict[str, dict[str, Any]] = {}
        if self.velocity and self.attitude:
            for axis, name in zip("uvw", "xyz", strict=True):
                channels[axis] = {"topic": "velocity", "field": name, "frame": "world"}
        else:
            self.notes.append("the log has no velocity estimate, as from a DVL or a GPS")
        for topic, names in (("rates", "pqr"), ("attitude", ANGLES)):
            if parts[topic]:
                channels |= {name: {"topic": topic, "field": name} for name in names}
        axes = [axis for axis in ("uvr" if self.on_surface else "uvwpqr") if axis in channels]
        if self.outputs:
            channels |= _output_channels(self.outputs)
        defaults = {"velocities": axes, "thrusters": self._in_use(), "channels": channels}
        dropped = +Counter(undecodable=self.damaged)
        return Workbook(sheets, defaults, self.notes, sorted(self.all_types), dropped)

    def _in_use(self) -> list[str]:
        """Return the outputs that drive the vehicle. An unused one reads 0, or stands still."""
        fields = self.outputs.fields if self.outputs else {}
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
        return used[:_MOST_OUTPUTS]


def joined(banks: Sequence[Messages], slack: int = 0) -> Messages:
    """Hold banks of outputs at the times of the one with most messages.

    A message up to `slack` microseconds after such a time counts as simultaneous.
    """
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
