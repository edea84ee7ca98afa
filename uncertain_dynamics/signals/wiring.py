"""Settings resolved into inputs, one per topic, that turn messages into readings."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any, Literal

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.signals import conversion
from uncertain_dynamics.signals.arming import Arming
from uncertain_dynamics.signals.attitude import LEVEL, in_other_frame
from uncertain_dynamics.signals.reading.aiding import Aiding
from uncertain_dynamics.signals.reading.joints import Joints
from uncertain_dynamics.signals.reading.pose import PoseReader, read_position
from uncertain_dynamics.signals.reading.signal import LOCK_FLAGS, Role, Signal
from uncertain_dynamics.signals.settings import (
    ANGLES,
    AXES,
    LINEAR,
    NAME_LISTS,
    Channel,
    Frame,
    SignalSettings,
)
from uncertain_dynamics.signals.types import SECOND, Reading, Triple

_HALF_GRAVITY = 4.9  # m/s²


@dataclass(frozen=True)
class Input:
    """The signals of one topic. `type` is None where any message type will do."""

    topic: str
    type: str | None
    stamp: Literal["auto", "header", "receive"]
    signals: tuple[Signal, ...]
    latency: float = 0.0

    @property
    def only_accelerations(self) -> bool:
        """Whether the topic can be done without, by differentiating."""
        return {signal.role for signal in self.signals} == {"acceleration"}


class Wiring:
    """Every input that a configuration asks for, keyed by topic. `lead` sets the clock.

    A sample's row is velocities, thrusts, context, accelerations. `attitude` says where roll,
    pitch and yaw would be; a topic that holds nothing else is an input without signals.

    Attributes:
        edges: The columns of a row at which the thrusts, context and accelerations start.
        in_body_frame: Topics that come from a converted bag, and are differentiated and turned.
        gyro: The rate whose axes are the source's body frame.
        compass: The signal whose axes and latency the attitude has.
        repeats_fixes: A velocity stands between a slow sensor's fixes, by which the learner knows
            them. Whoever steers would rather have the freshest guess.
        heard_axes: The axes of the topics whose messages have told theirs.
    """

    def __init__(self, settings: SignalSettings) -> None:
        self.settings, self.repeats_fixes = settings, True
        self.signals = _signals(settings)
        self.edges = tuple(accumulate(len(getattr(settings, key)) for key in NAME_LISTS))
        self.lead = self.signals[0].topic
        self.attitude = _attitude(settings, self.lead)
        topics = dict.fromkeys(signal.topic for signal in (*self.signals, *self.attitude))
        self.inputs = {topic: self._input(topic) for topic in topics}
        self.arming = Arming(settings)
        self.velocities = {s.name: s for s in self.signals if s.role == "velocity"}
        self.gyro = next(filter(None, map(self.velocities.get, "rqp")), self.signals[0])
        stated = ((s, settings.channels.get(s.name, Channel())) for s in self.attitude[::-1])
        placed = (s for s, own in stated if s.channel.axes or (own.topic and s.topic != self.lead))
        self.compass = next(placed, self.gyro)
        self.heard_axes: dict[str, Frame] = {}
        self._axes = {s.name: settings.axes_of(s.name) for s in (*self.signals, *self.attitude)}
        self._frame, self._listens = settings.model_frame, not settings.turned_by_hand
        self.last_stamp: int | None = None  # of the latest message, even a refused one
        self.in_body_frame: set[str] = set()
        self._marks = dict.fromkeys(self.inputs, "")
        self._sources = {topic: each.signals for topic, each in self.inputs.items()}
        self._angles, self._aidings = self.attitude, {axis: Aiding(axis) for axis in LINEAR}
        self._joints: dict[str, Joints] = {}
        self._connect(self.inputs)
        self.timed_by_arrival: set[str] = set()
        self._lead_offset = 0
        self._shifted: dict[str, int] = {}

    @property
    def notes(self) -> list[str]:
        """What has been assumed of the messages so far, one line each."""
        return [f"on '{topic}', {each.note}" for topic, each in self._joints.items() if each.note]

    @property
    def frame(self) -> Frame | None:
        """The model's frame, or None while nothing has told it. The settings' word comes first."""
        heard = map(self.axes_of, self.velocities.values()) if self.settings.frame == "auto" else ()
        return self._frame or next(filter(None, heard), None)

    def axes_of(self, signal: Signal) -> Frame | None:
        """Return the axes that a signal is recorded in, by its channel or else by its messages."""
        return self._axes[signal.name] or self.heard_axes.get(signal.topic)

    def attitude_for(self, signal: Signal, attitude: Triple) -> Triple:
        """Return the source's attitude in the world of the `axes` that a channel states."""
        differs = {signal.channel.axes, self.axes_of(self.compass)} == {"flu", "frd"}
        is_foreign = differs and not self.pose.comes_on(signal.topic)
        return in_other_frame(attitude) if is_foreign else attitude

    def require_armed(self, topic: str) -> None:
        """Raise RejectedError for a velocity that comes while the vehicle is disarmed."""
        if topic == self.lead and self.arming.armed is False:
            raise RejectedError("disarmed", f"'{self.arming.topic}' says that it is disarmed")

    def read(self, topic: str, message: Any, received: int) -> Reading | None:
        """Extract a message's values, or raise RejectedError. `received` is in nanoseconds.

        Returns None for a message that makes no reading by itself: one that holds only the
        attitude, only some of the joints, or another driver's joints. Readings still have to pass
        through `Kinematics`, for the channels that are differentiated or in the world frame.
        """
        stamp = self.last_stamp = self.stamp(topic, message, received)
        if (mark := conversion.mark_of(message)) != self._marks[topic]:
            self._follow(topic, mark, message)
        if self._listens and topic not in self.heard_axes and (axes := _told_axes(message)):
            self.heard_axes[topic] = axes
        signals = self._sources[topic]
        attitude = self.pose.read_attitude(topic, message, received)
        joints: dict[str, float] = {}
        if topic in self._joints:
            if (merged := self._joints[topic].read(message, stamp)) is None:
                return None
            stamp, joints = merged
        values = tuple(
            signal.read(message, self._turning(signal, attitude))
            if signal.joint is None
            else joints[signal.name]
            for signal in signals
        )
        if twist := getattr(message, "twist", None):
            measured = tuple(
                self._aidings[s.name].measured(value, twist, stamp) if s.needs_lock else value
                for s, value in zip(signals, values, strict=True)
            )
            values = measured if self.repeats_fixes else values
        if topic == self.lead:
            attitude = None if attitude == LEVEL and not self._needs_attitude else attitude
            return Reading(topic, stamp, values, attitude, read_position(message))
        # `Kinematics` takes it from there, so that a depth is turned also while the DVL is out.
        attitude = attitude if any(signal.channel.differentiate for signal in signals) else None
        return Reading(topic, stamp, values, attitude) if signals else None

    def _turning(self, signal: Signal, attitude: Triple | None) -> Triple | None:
        return self.attitude_for(signal, attitude) if signal.vector and attitude else None

    def _connect(self, topics: Iterable[str]) -> None:
        """Set up the readers of the pose, and of these topics' joints."""
        signals = sorted(chain(*self._sources.values()), key=lambda signal: signal.column)
        self.pose = PoseReader(signals, self._angles, self.settings)
        self._needs_attitude = any(map(_needs_attitude, signals))
        for topic in topics:
            self._joints.pop(topic, None)
            if joints := [signal for signal in self._sources[topic] if signal.joint is not None]:
                self._joints[topic] = Joints(joints, self.settings)

    def _follow(self, topic: str, mark: str, message: Any) -> None:
        """Read a topic without what its messages have already been through."""
        applied, given = conversion.applied_in(mark), self.inputs[topic].signals
        signals = tuple(_unspent(signal, applied, message) for signal in given)
        before, after = ([_needs_attitude(s) for s in each] for each in (given, signals))
        if any(after) and after != before:
            cause = "it is converted with only some of its channels' `frame` and `differentiate`"
            raise RejectedError("wrong_field", f"{cause}; convert the source again")
        self._angles = tuple(
            _unspent(angle, applied, message) if angle.topic == topic else current
            for angle, current in zip(self.attitude, self._angles, strict=True)
        )
        self._sources[topic], self._marks[topic] = signals, mark
        self.in_body_frame -= {topic}
        if after != before:
            self.in_body_frame.add(topic)
        self._connect([topic])

    def _input(self, topic: str) -> Input:
        signals = tuple(signal for signal in self.signals if signal.topic == topic)
        angles = [signal.channel for signal in self.attitude if signal.topic == topic]
        named = [signal.type for signal in signals] + [channel.type for channel in angles]
        types = {_full_type(name) for name in named if name}
        stamps = {signal.channel.stamp for signal in signals} - {"auto"}
        channels = [signal.channel for signal in signals] or angles
        latencies = {each.latency for each in channels if each.latency is not None}
        for what, choices in (("type", types), ("stamp", stamps), ("latency", latencies)):
            if len(choices) > 1:
                cause = f"the channels on '{topic}' disagree on its {what}"
                raise InputError(f"{cause}: {sorted(choices)}")
        stamp = stamps.pop() if stamps else "auto"
        return Input(topic, next(iter(types), None), stamp, signals, max(latencies, default=0.0))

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
            self.timed_by_arrival.add(topic)
            if topic != self.lead and abs(self._lead_offset) > SECOND:
                stamp += self._lead_offset
                # The offset jitters with the lead's latency, and that must not make a message late.
                before = self._shifted.get(topic, stamp)
                stamp = self._shifted[topic] = before if 0 < before - stamp < SECOND else stamp
        if topic == self.lead:
            self._lead_offset = stamp - received
        return stamp


def _told_axes(message: Any) -> Frame | None:
    """A DVL's z is along its beams. An upright IMU feels gravity as an acceleration upwards."""
    if any(hasattr(message, flag) for flag in LOCK_FLAGS[:2]):
        return "frd"
    upwards = getattr(getattr(message, "linear_acceleration", None), "z", 0.0)
    return "flu" if upwards > _HALF_GRAVITY else "frd" if upwards < -_HALF_GRAVITY else None


def _needs_attitude(signal: Signal) -> bool:
    return signal.channel.frame == "world" or signal.channel.differentiate


def _unspent(signal: Signal, applied: dict[str, conversion.Entry], message: Any) -> Signal:
    """Return the signal as it is read from a converted bag's message."""
    if signal.name not in applied:
        return signal
    entry = conversion.entry_of(signal.channel.replace(topic=None, type=None))
    entry = conversion.unspent(signal.name, entry, applied[signal.name])
    is_joint = hasattr(message, "name") and signal.role != "attitude"
    if is_joint and entry.keys().isdisjoint(conversion.PLACE):
        field = "velocity" if len(message.velocity) else "position"
        entry |= {"field": field, "joint": signal.name}
    channel = Channel.parse(entry | {"topic": signal.topic, "hold": signal.hold})
    return Signal(signal.name, signal.role, signal.column, channel)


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
    world = {signal.name: signal for signal in signals if signal.name in LINEAR and signal.vector}
    if world.keys() >= {*"uv"} and world["u"].vector[1].text == world["u"].field.text:
        for signal in world.values():  # x and y are swapped, so `Kinematics` gathers the vector.
            signal.vector = []
    velocity_topics = {signal.topic for signal in signals if signal.role == "velocity"}
    for signal in signals:
        channel = signal.channel
        if signal.role == "velocity" and (channel.hold or channel.timeout):
            raise InputError(f"channels.{signal.name}: a velocity cannot be held; use max_gap")
        if channel.hold is None and not signal.sampled:
            signal.hold = (
                channel.timeout is not None
                or (signal.role == "thrust" and channel.field is not None)
                or (signal.role == "context" and signal.topic not in velocity_topics)
            )
    return signals


def _attitude(settings: SignalSettings, lead: str) -> tuple[Signal, ...]:
    """An angle without a topic shares that of the others, or else the first velocity's."""
    channels = {name: settings.channels.get(name, Channel()) for name in ANGLES}
    for name in set(ANGLES) & set(settings.velocities + settings.thrusters):
        channels[name] = Channel()
    shared = next((channel.topic for channel in channels.values() if channel.topic), lead)
    return tuple(
        Signal(name, "attitude", column, channel.replace(topic=channel.topic or shared))
        for column, (name, channel) in enumerate(channels.items())
    )


def _full_type(name: str) -> str:
    package, _, short = name.replace("/msg/", "/").partition("/")
    if not (package.isidentifier() and short.isidentifier()):
        raise InputError(f"'{name}' is not a message type; write it like std_msgs/msg/Float64")
    return f"{package}/msg/{short}"
