"""What every autopilot logs, under the same names whatever the format."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import MOST_CHANNELS
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.autopilot.records import Records
from uncertain_dynamics.recordings.sheets.headings import Column, listed
from uncertain_dynamics.recordings.sheets.sheet import Autopilot, Run, Sheet
from uncertain_dynamics.signals.arming import state_at
from uncertain_dynamics.signals.commands import PWM
from uncertain_dynamics.signals.settings import ANGLES, SignalSettings

_FIELDS = {"velocity": "xyz", "rates": "pqr", "attitude": ANGLES}
ROVER, _BOAT, _SUBMARINE = 10, 11, 12  # values of MAV_TYPE
_SUBMARINE_MOTORS = 8  # ArduSub's frames have at most these, and the lights and camera after them


class Messages(NamedTuple):
    """All messages of one type: their times since boot (n,), and each field (n,)."""

    microseconds: NDArray[Any]
    fields: dict[str, NDArray[Any]]

    def where(self, kept: NDArray[Any]) -> "Messages":
        """Return the messages that a mask (n,) keeps."""
        return Messages(self.microseconds[kept], {k: v[kept] for k, v in self.fields.items()})

    def sheet(self, path: Path, name: str) -> Sheet:
        """Return them as a table, whose first column is the time."""
        columns = [Column("log time", "us"), *(Column(each, "") for each in self.fields)]
        arrays = [self.microseconds.astype(np.int64), *self.fields.values()]
        sheet = Sheet(path, name, columns, arrays)
        sheet.clock = 0
        return sheet


class Origin(NamedTuple):
    """The message type and `fields` that may feed a topic, and the factor to SI units.

    For `outputs` and `motors`, the fields are numbered from `first`, and any of them may be absent.
    """

    topic: str
    message: str
    fields: Sequence[str]
    scale: float = 1.0
    first: int = 1


class Flag(NamedTuple):
    """A field that tells whether the vehicle is `armed`, or its velocity `aided` by a sensor.

    An `event` is logged only on a change, so the opposite held before the first.
    """

    state: str
    message: str
    field: str
    is_set: Callable[[NDArray[np.int64]], NDArray[Any]] = lambda values: values != 0
    event: bool = False


class Flight:
    """A log in SI units and north-east-down axes. Any of its topics may be absent.

    Attributes:
        origins: Where the format has each topic. The first that the log has is read.
        flags: Likewise, where it has each state.
        named: The message types that the user's channels name.
        wanted: Those, and the types of the origins and the flags.
        messages: What was read, by the format's own names.
        vehicle: Its MAV_TYPE, where the log tells.
        driving: As in `Autopilot`, like `scaling`.
    """

    def __init__(
        self, origins: Sequence[Origin], flags: Sequence[Flag], settings: SignalSettings
    ) -> None:
        self.origins, self.flags, self._frame = origins, flags, settings.frame
        self.named = {channel.topic for channel in settings.channels.values() if channel.topic}
        self.wanted = self.named | {o.message for o in origins} | {f.message for f in flags}
        self.messages: dict[str, Messages] = {}
        self.vehicle: int | None = None
        self.driving: dict[str, bool] = {}
        self.scaling: dict[str, float] = {}
        self.notes: list[str] = []

    def run(self, log: Records, slack: int = 0) -> Run:
        """Return the sheets and their channels. Banks of outputs may be `slack` µs out of step."""
        topics = self._topics(slack)
        if log.damaged:
            self.notes.insert(0, f"{log.path.name} is damaged; what could be read is used")
        channels: dict[str, dict[str, Any]] = {}
        dropped, as_recorded = Counter(undecodable=log.damaged), self._frame == "as_recorded"
        unaided = self._leave_out_unaided(topics, dropped, as_recorded)
        if topics.keys() >= {"velocity", "attitude"}:
            for axis, name in zip("uvw", "xyz", strict=True):
                channels[axis] = {"topic": "velocity", "field": name, "frame": "world"}
        else:
            self.notes.append("the log has no velocity estimate, as from a DVL or a GPS")
        for topic in filter(topics.get, ["rates", "attitude"]):
            channels |= {name: {"topic": topic, "field": name} for name in _FIELDS[topic]}
        channels = {n: each | {"axes": "frd"} for n, each in channels.items() if n not in unaided}
        axes = [a for a in ("uvr" if self.vehicle in (ROVER, _BOAT) else "uvwpqr") if a in channels]
        rates = topics["rates"].fields if "rates" in topics else {}
        if unset := [axis for axis in axes if axis in rates and not rates[axis].any()]:
            self.notes.append(f"{listed(unset)} left out of the default axes, as never set")
        axes, thrusters = [axis for axis in axes if axis not in unset], list[str]()
        for topic in filter(topics.get, ["motors", "outputs"]):
            fields = topics[topic].fields
            is_pwm = any(np.nanmax(values, initial=0) > 500 for values in fields.values())
            unit: Any = {"unit": "fraction"} if topic == "motors" else PWM if is_pwm else {}
            channels |= {name: {"topic": topic, "field": name} | unit for name in fields}
            thrusters = thrusters or self._in_use(fields)
        scaling = {} if as_recorded else self.scaling
        autopilot = Autopilot(axes, unaided, thrusters, channels, self.driving, scaling)
        topics |= {k: v for k, v in self.messages.items() if k in self.named}
        self._leave_out_disarmed(log.path, topics, dropped)
        sheets = [messages.sheet(log.path, name) for name, messages in topics.items()]
        return Run([log.path], sheets, autopilot, self.notes, sorted(log.types), +dropped)

    def _holds(self, state: str, times: NDArray[Any]) -> NDArray[Any]:
        """Return whether a state holds at these times (n,). It does, where nothing tells."""
        for flag in self.flags:
            told, fields = self.messages.get(flag.message, (times, {}))
            if flag.state == state and len(fields.get(flag.field, ())):
                is_set = flag.is_set(np.nan_to_num(fields[flag.field]).astype(np.int64))
                return np.asarray(state_at(told, is_set, times) ^ (flag.event & (times < told[0])))
        return np.ones(len(times), bool)

    def _leave_out_unaided(
        self, topics: dict[str, Messages], dropped: Counter[str], as_recorded: bool
    ) -> list[str]:
        """Remove the velocities that no sensor aided. Return the axes that then have none."""
        if "velocity" not in topics:
            return []
        aided = self._holds("aided", topics["velocity"].microseconds)
        if aided.all():
            return []
        cause = "the autopilot marks its horizontal velocity as invalid, for want of a DVL or GPS"
        if not (aided & self._holds("armed", topics["velocity"].microseconds)).any():
            self.notes.append(cause + ("" if as_recorded else "; u and v are left out"))
            return [] if as_recorded else ["u", "v"]
        self.notes.append(f"{cause}, for {1 - aided.mean():.0%} of the log; that part is left out")
        topics["velocity"], dropped["invalid"] = topics["velocity"].where(aided), int(sum(~aided))
        return []

    def _leave_out_disarmed(
        self, path: Path, topics: dict[str, Messages], dropped: Counter[str]
    ) -> None:
        armed = {name: self._holds("armed", each.microseconds) for name, each in topics.items()}
        if armed and not any(mask.any() for mask in armed.values()):
            raise InputError(f"{path}: the vehicle is disarmed throughout; give a dive's log")
        if not all(mask.all() for mask in armed.values()):
            first = next(iter(armed.values()))
            self.notes.append(f"the vehicle is disarmed for {1 - first.mean():.0%} of the log")
            dropped["disarmed"] = int(sum(~first))
            topics |= {name: topics[name].where(mask) for name, mask in armed.items()}

    def _topics(self, slack: int) -> dict[str, Messages]:
        topics, banks = dict[str, Messages](), dict[str, list[Messages]]()
        for topic, message, names, scale, first in self.origins:
            if message not in self.messages:
                continue
            times, fields = self.messages[message]
            if topic in ("outputs", "motors"):
                numbered = ((f"{topic[:-1]}{n}", f) for n, f in enumerate(names, first))
                bank = {name: fields[f] for name, f in numbered if f in fields}
                banks.setdefault(topic, []).append(Messages(times, bank))
            elif topic not in topics and fields.keys() >= {*names}:
                pairs = zip(_FIELDS[topic], names, strict=True)
                topics[topic] = Messages(times, {new: fields[old] * scale for new, old in pairs})
        return topics | {topic: _joined(each, slack) for topic, each in banks.items()}

    def _in_use(self, fields: Mapping[str, NDArray[Any]]) -> list[str]:
        """Return the outputs that drive the vehicle. An unused one reads 0, or stands still."""
        values = {name: each[np.isfinite(each)] for name, each in fields.items()}
        live = [name for name, each in values.items() if each.any()]
        moving = [name for name in live if np.ptp(values[name][values[name] != 0])]
        spare = list(fields)[_SUBMARINE_MOTORS:] if self.vehicle == _SUBMARINE else []
        # A parameter may be lost to damage, or on the radio link.
        used = [n for n in live if self.driving.get(n, n in moving and n not in spare)]
        used = used or moving or live[:8]
        if unused := [name for name in moving if name not in used]:
            self.notes.append(
                f"{listed(unused)} left out, since the log gives no motor or "
                "rudder to them; list the outputs to use under thrusters"
            )
        driving = filter(self.driving.get, self.driving)
        if absent := [name for name in driving if not len(values.get(name, ()))]:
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
        rows = np.arange(len(own_times))
        if own_times is not times:
            rows = state_at(own_times, rows, times + slack)
        fields |= {name: values[rows] for name, values in own.items()}
    return Messages(times, fields)
