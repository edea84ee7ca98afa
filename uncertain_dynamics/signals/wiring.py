"""Settings resolved into inputs, one per topic, that turn messages into readings."""

from dataclasses import dataclass
from typing import Any, Literal

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.signals.fields import FieldPath, rotation
from uncertain_dynamics.signals.settings import Channel, SignalSettings
from uncertain_dynamics.signals.types import SECOND, Reading

Role = Literal["velocity", "thrust", "context", "acceleration"]

ODOMETRY = "nav_msgs/msg/Odometry"
JOINT_STATE = "sensor_msgs/msg/JointState"
ACCEL = "geometry_msgs/msg/AccelStamped"
AXES = {
    "u": "linear.x",
    "v": "linear.y",
    "w": "linear.z",
    "p": "angular.x",
    "q": "angular.y",
    "r": "angular.z",
}


def _standard_place(name: str, role: Role) -> tuple[str, str, str] | None:
    """Return the topic, type and field of a signal that needs no channel entry."""
    if role == "velocity" and name in AXES:
        return "odom", ODOMETRY, f"twist.twist.{AXES[name]}"
    if role == "acceleration" and name[:-3] in AXES:
        return "accel", ACCEL, f"accel.{AXES[name[:-3]]}"
    if role == "thrust":
        return "thrusters", JOINT_STATE, "velocity"
    if role == "context" and name in ("roll", "pitch", "yaw"):
        return "odom", ODOMETRY, f"pose.pose.orientation.{name}"
    if role == "context":
        return "context", JOINT_STATE, "position"
    return None


class Signal:
    """One channel with its defaults filled in. `column` is its place in a sample's row."""

    def __init__(self, name: str, role: Role, column: int, channel: Channel) -> None:
        self.name, self.role, self.column, self.channel = name, role, column, channel
        topic, message_type, field = _standard_place(name, role) or (None, None, None)
        topic, field = channel.topic or topic, channel.field or field
        if topic is None or field is None:
            raise InputError(
                f"'{name}' is no standard axis ({', '.join(AXES)}); "
                f"give channels.{name} a topic and a field"
            )
        self.topic = topic
        self.type = channel.type or (None if channel.field else message_type)
        self.field = FieldPath(field)
        self.hold = bool(channel.hold)
        self.joint = channel.joint
        if self.joint is None and channel.field is None and message_type == JOINT_STATE:
            self.joint = name
        self._validity = FieldPath(channel.valid_field) if channel.valid_field else None
        if channel.frame == "world":
            vector, _, component = field.rpartition(".")
            if not vector or component not in ("x", "y", "z"):
                raise InputError(f"channels.{name}: frame 'world' needs a field ending in x, y, z")
            self._vector = [FieldPath(f"{vector}.{axis}") for axis in "xyz"]
            self._component = "xyz".index(component)
            self._orientation = FieldPath(channel.orientation)

    def scaled(self, raw: Any) -> Any:
        """Apply the channel's offset and scale to a number or an array."""
        return (raw - self.channel.offset) * self.channel.scale

    def read(self, message: Any, joints: list[str]) -> float:
        """Return the scaled value. `joints` are all those that the topic should carry."""
        if self.joint is not None:
            raw = self._joint_value(message, self.joint, joints)
        elif self.channel.frame == "world":
            rows = rotation(self._orientation.get(message))
            raw = sum(
                row[self._component] * axis.number(message)
                for row, axis in zip(rows, self._vector, strict=True)
            )
        else:
            raw = self.field.number(message)
        sentinel = self.channel.invalid_value
        if self._validity or sentinel is not None:
            flag = self._validity.number(message) if self._validity else raw
            if flag == (sentinel or 0):
                path = (self._validity or self.field).text
                raise RejectedError("invalid", f"'{path}' is {flag:g}, which marks a bad message")
        return float(self.scaled(raw))

    def _joint_value(self, message: Any, joint: str, joints: list[str]) -> float:
        values, names = self.field.get(message), list(getattr(message, "name", ()))
        if not hasattr(values, "__len__") or isinstance(values, str):
            raise RejectedError("wrong_field", f"'{self.field.text}' is not an array of numbers")
        if joint in names and len(values) == len(names):
            return float(values[names.index(joint)])
        unnamed = self.channel.joint is None and not set(joints) & set(names)
        if unnamed and len(values) == len(joints):
            return float(values[joints.index(joint)])
        raise RejectedError(
            "wrong_size",
            f"'{self.field.text}' has {len(values)} values, named {names}, but {joints} are "
            "expected; list the right names in the configuration",
        )


@dataclass(frozen=True)
class Input:
    """The signals of one topic. `type` is None where any message type will do."""

    topic: str
    type: str | None
    stamp: Literal["auto", "header", "receive"]
    signals: tuple[Signal, ...]

    @property
    def only_accelerations(self) -> bool:
        """Whether the topic can be done without, by differentiating."""
        return all(signal.role == "acceleration" for signal in self.signals)


class Wiring:
    """Every input that a configuration asks for, keyed by topic. `lead` sets the clock.

    A sample's row is velocities, thrusts, context, accelerations.
    """

    def __init__(self, settings: SignalSettings) -> None:
        self.settings = settings
        self.signals = _signals(settings)
        topics = dict.fromkeys(signal.topic for signal in self.signals)
        self.inputs = {
            topic: _input(topic, tuple(s for s in self.signals if s.topic == topic))
            for topic in topics
        }
        self.lead = self.signals[0].topic
        self.last_stamp: int | None = None  # of the latest message, even a refused one
        self._lead_offset: int | None = None
        self._shifted: dict[str, int] = {}

    def read(self, topic: str, message: Any, received: int) -> Reading:
        """Extract a message's values, or raise RejectedError. `received` is in nanoseconds."""
        signals = self.inputs[topic].signals
        stamp = self.last_stamp = self.stamp(topic, message, received)
        joints = [signal.joint for signal in signals if signal.joint is not None]
        return Reading(topic, stamp, tuple(signal.read(message, joints) for signal in signals))

    def stamp(self, topic: str, message: Any, received: int) -> int:
        """Return a message's time, on the lead topic's clock."""
        choice = self.inputs[topic].stamp
        header = getattr(getattr(message, "header", None), "stamp", None)
        if header is None and choice == "header":
            raise RejectedError("wrong_field", "it has no header; set `stamp: receive`")
        stamp = 0 if header is None else int(header.sec) * SECOND + int(header.nanosec)
        # A zero is an unset header, unless the clock itself has only just started.
        stamped = header is not None and (stamp != 0 or choice == "header" or received < SECOND)
        if choice == "receive" or not stamped:
            stamp = received
            if topic != self.lead and abs(self._lead_offset or 0) > SECOND:
                stamp = self._in_order(topic, stamp + (self._lead_offset or 0))
        if topic == self.lead:
            self._lead_offset = stamp - received
        return stamp

    def _in_order(self, topic: str, shifted: int) -> int:
        """The offset jitters with the lead's latency, and that must not make a message late."""
        if not 0 < self._shifted.get(topic, shifted) - shifted < SECOND:
            self._shifted[topic] = shifted
        return self._shifted[topic]


def _signals(settings: SignalSettings) -> list[Signal]:
    measured = settings.acceleration == "topic" or (
        settings.acceleration == "auto"
        and all(name[:-3] in AXES or name in settings.channels for name in settings.accelerations)
    )
    groups: list[tuple[Role, tuple[str, ...]]] = [
        ("velocity", settings.velocities),
        ("thrust", settings.thrusters),
        ("context", settings.context),
        ("acceleration", settings.accelerations if measured else ()),
    ]
    signals: list[Signal] = []
    for role, names in groups:
        for name in names:
            signals.append(Signal(name, role, len(signals), settings.channels.get(name, Channel())))
    velocity_topics = {signal.topic for signal in signals if signal.role == "velocity"}
    for signal in signals:
        channel = signal.channel
        if signal.role == "velocity" and (channel.hold or channel.timeout):
            raise InputError(f"channels.{signal.name}: a velocity cannot be held; use max_gap")
        if channel.hold is None:
            signal.hold = (
                channel.timeout is not None
                or (signal.role == "thrust" and channel.field is not None)
                or (signal.role == "context" and signal.topic not in velocity_topics)
            )
    return signals


def _input(topic: str, signals: tuple[Signal, ...]) -> Input:
    types = {_full_type(signal.type) for signal in signals if signal.type}
    stamps = {signal.channel.stamp for signal in signals} - {"auto"}
    for what, choices in (("type", types), ("stamp", stamps)):
        if len(choices) > 1:
            raise InputError(f"the channels on '{topic}' disagree on its {what}: {sorted(choices)}")
    return Input(topic, types.pop() if types else None, stamps.pop() if stamps else "auto", signals)


def _full_type(name: str) -> str:
    package, _, short = name.replace("/msg/", "/").partition("/")
    if not (package.isidentifier() and short.isidentifier()):
        raise InputError(f"'{name}' is not a message type; write it like std_msgs/msg/Float64")
    return f"{package}/msg/{short}"
