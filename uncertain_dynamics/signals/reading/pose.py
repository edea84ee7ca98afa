"""Finds the attitude and the position in messages, without being told where they are."""

import math
from collections.abc import Sequence
from typing import Any

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.signals.attitude import ATTITUDE_REACH, LEVEL
from uncertain_dynamics.signals.fields import FieldPath, euler_angles
from uncertain_dynamics.signals.reading.signal import Signal
from uncertain_dynamics.signals.settings import ANGLES, ANGULAR, Channel, SignalSettings
from uncertain_dynamics.signals.types import Triple

# How a JointState carries the pose in a replay. No signal's name has a dot.
ATTITUDE_JOINTS = tuple(f"attitude.{name}" for name in ANGLES)
POSITION_JOINTS = tuple(f"position.{name}" for name in "xyz")

# Odometry, PoseStamped, Imu, TransformStamped, and PX4's messages.
_USUAL_QUATERNIONS = (
    "pose.pose.orientation",
    "pose.orientation",
    "orientation",
    "transform.rotation",
    "q",
)


class PoseReader:
    """Reads the attitude from the topics of its channels, or else from those of the velocities."""

    def __init__(
        self, signals: Sequence[Signal], angles: Sequence[Signal], settings: SignalSettings
    ) -> None:
        # A context input may be in any unit, so its field gives no angle unless the unit is said.
        self._fields = [
            angle
            for angle in angles
            if angle.channel.field and (angle.channel.degrees or angle.name not in settings.context)
        ]
        turning = (s for s in signals if s.channel.differentiate and s.name in ANGULAR)
        self._turning = [signal for signal in turning if signal.joint is None]
        beside = [s for s in signals if s.role == "velocity" or s.vector or s.name in ANGLES]
        sources = [*angles, *beside]
        self._places: dict[str, list[FieldPath]] = {
            signal.topic: [FieldPath(text) for text in _USUAL_QUATERNIONS] for signal in sources
        }
        self._named = {
            signal.topic: FieldPath(signal.channel.orientation)
            for signal in sources
            if signal.channel.orientation != Channel().orientation
        }
        self._own = {signal.topic for signal in signals if signal.vector}
        self._heard: dict[str, tuple[int, Triple]] = {}
        self._angles: dict[str, tuple[int, float]] = {}

    def read_attitude(self, topic: str, message: Any, received: int) -> Triple | None:
        """Take in a message of any input, and return the attitude at its time."""
        for angle in (*self._fields, *self._turning):
            try:
                if angle.topic == topic and math.isfinite(value := angle.read(message)):
                    self._angles[angle.name] = received, value
            except RejectedError as error:
                if error.reason != "invalid":  # A bad angle must not cost the other values.
                    raise
        if topic in self._places and (attitude := self._quaternion(topic, message)) is not None:
            self._heard[topic] = received, attitude
            if topic in self._own and attitude != LEVEL and not self._fields:
                return attitude  # A world-frame vector belongs with the attitude beside it.
        return self.attitude(received)

    def attitude(self, now: int) -> Triple | None:
        """Return the latest attitude, if it was received within a second of `now`."""
        heard = [self._heard[topic] for topic in self._places if topic in self._heard]
        fresh = [attitude for received, attitude in heard if abs(now - received) <= ATTITUDE_REACH]
        found = next((attitude for attitude in fresh if attitude != LEVEL), LEVEL)
        angles, is_known = list(found), bool(fresh or self._fields)
        for angle in self._fields:
            received, angles[angle.column] = self._angles.get(angle.name, (None, 0.0))
            if received is None or abs(now - received) > ATTITUDE_REACH:
                return None
        for rate in self._turning:  # The angle that gives it serves where there is no other.
            received, value = self._angles.get(rate.name, (None, 0.0))
            if received is not None and abs(now - received) <= ATTITUDE_REACH:
                place, is_known = ANGULAR.index(rate.name), True
                angles[place] = angles[place] or value
        return (angles[0], angles[1], angles[2]) if is_known else None

    def comes_on(self, topic: str) -> bool:
        """Whether this topic's own messages give an attitude."""
        if self._fields:
            return any(a.topic == topic and not a.channel.axes for a in self._fields)
        return self._heard.get(topic, (0, LEVEL))[1] != LEVEL

    def _quaternion(self, topic: str, message: Any) -> Triple | None:
        if carried := _joints(message, ATTITUDE_JOINTS):
            return carried
        for path in [self._named[topic]] if topic in self._named else self._places[topic]:
            try:
                attitude = euler_angles(path.get(message))
            except RejectedError as error:
                if error.reason == "invalid":
                    return None
                if topic in self._named:
                    raise
            else:
                self._places[topic] = [path]
                return attitude if math.isfinite(sum(attitude)) else None
        self._places[topic] = []
        return None


def read_position(message: Any) -> Triple | None:
    """Return the position in an Odometry or a PoseStamped, or in a replay's JointState."""
    pose = getattr(message, "pose", None)
    point: Any = getattr(getattr(pose, "pose", pose), "position", None)
    if all(hasattr(point, axis) for axis in "xyz"):
        position = float(point.x), float(point.y), float(point.z)
        return position if any(position) and math.isfinite(sum(position)) else None
    return _joints(message, POSITION_JOINTS)


def _joints(message: Any, wanted: tuple[str, ...]) -> Triple | None:
    names, values = getattr(message, "name", None), getattr(message, "position", ())
    if not isinstance(names, list) or wanted[0] not in names:
        return None
    first = names.index(wanted[0])
    found = [float(value) for value in values[first : first + 3]]
    return (found[0], found[1], found[2]) if len(found) == 3 else None
