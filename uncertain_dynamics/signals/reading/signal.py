"""One signal: where it is found by default, and how it is read from a message."""

import re
from typing import Any, Literal

import numpy as np

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.signals.attitude import rotation
from uncertain_dynamics.signals.commands import is_rc_out, neutral_and_off
from uncertain_dynamics.signals.fields import FieldPath
from uncertain_dynamics.signals.settings import ANGLES, ANGULAR, AXES, LINEAR, Channel
from uncertain_dynamics.signals.types import ACCEL, JOINT_STATE, ODOMETRY, Triple

Role = Literal["velocity", "thrust", "context", "acceleration", "attitude", "armed"]

IMPOSSIBLE_SPEED = 10.0  # m/s or rad/s
# Where DVLs say that they have a lock: Water Linked, marine_acoustic_msgs, Nortek and others.
LOCK_FLAGS = ("velocity_valid", "beam_velocities_valid", "x_velocity_valid", "bottom_lock")
_POSE_FIELDS = {name: f"position.{axis}" for name, axis in zip(LINEAR, "xyz", strict=True)}
_POSE_FIELDS |= {name: f"orientation.{angle}" for name, angle in zip(ANGULAR, ANGLES, strict=True)}


def _standard_place(name: str, role: Role, channel: Channel) -> tuple[str, str | None, str] | None:
    """Return the topic, type and field of a signal that needs no channel entry."""
    if role == "velocity" and name in AXES and channel.differentiate:
        return "odom", ODOMETRY, f"pose.pose.{_POSE_FIELDS[name]}"
    if role == "velocity" and name in AXES:
        return "odom", ODOMETRY, f"twist.twist.{AXES[name]}"
    if role == "acceleration" and name[:-3] in AXES:
        return "accel", ACCEL, f"accel.{AXES[name[:-3]]}"
    if role == "armed":
        return name, None, name if (channel.topic or "").endswith("mavros/state") else "data"
    if role == "thrust":
        return "thrusters", JOINT_STATE, "velocity"
    if role in ("context", "attitude") and name in ANGLES:
        return "odom", ODOMETRY, f"pose.pose.orientation.{name}"
    if role == "context":
        return "context", JOINT_STATE, "position"
    return None


class Signal:
    """One channel with its defaults filled in. `column` is its place in a sample's row.

    Attributes:
        vector: For `frame: world`, the paths of the whole vector, where `field` is part of one.
        neutral: The scaled value of a thruster's command for no thrust, where it is known.
        disabled: Likewise, of its output while that is off.
        needs_lock: Whether a DVL's flag beside it applies, since its channel names none.
    """

    def __init__(self, name: str, role: Role, column: int, channel: Channel) -> None:
        self.name, self.role, self.column, self.channel = name, role, column, channel
        topic, message_type, field = _standard_place(name, role, channel) or (None, None, None)
        topic, field = channel.topic or topic, channel.field or field
        if topic is None or field is None:
            raise InputError(
                f"'{name}' is no standard axis ({', '.join(AXES)}); "
                f"give channels.{name} a topic and a field"
            )
        self.topic = topic
        self.type = channel.type or (None if channel.field else message_type)
        self.field = FieldPath(field)
        sampled = (
            is_rc_out(channel) and not channel.hold if channel.sampled is None else channel.sampled
        )
        self.sampled = sampled and role == "thrust"
        self.hold = bool(channel.hold) or self.sampled  # It expires as any command does.
        self.joint = channel.joint
        if self.joint is None and channel.field is None and message_type == JOINT_STATE:
            self.joint = name
        self._validity = FieldPath(channel.valid_field) if channel.valid_field else None
        if channel.differentiate and role != "velocity":
            raise InputError(f"channels.{name}: only a velocity can be differentiated")
        turned = channel.frame == "world" and not channel.differentiate
        self.vector = _vector_around(field) if turned and self.joint is None else []
        if channel.frame == "world" and not (self.vector or (name in AXES and role == "velocity")):
            raise InputError(
                f"channels.{name}: frame 'world' needs one of the axes {', '.join(AXES)}, "
                "or a field ending in x, y, z or an index"
            )
        neutral, off = neutral_and_off(channel) if role == "thrust" else (None, None)
        self.neutral: float | None = None if neutral is None else self.scaled(neutral) + 0.0
        self.disabled: float | None = None if off is None else self.scaled(off)
        is_linear = role == "velocity" and name in LINEAR and not channel.differentiate
        self.needs_lock = is_linear and not channel.valid_field and channel.invalid_value is None

    def scaled(self, raw: Any) -> Any:
        """Apply the channel's offset, scale and unit to a number or an array."""
        return (raw - self.channel.offset) * self.channel.factor

    def read(self, message: Any, attitude: Triple | None = None) -> float:
        """Return the scaled value. A whole `vector` is turned into the body frame by `attitude`."""
        unturned = self.accept(message, self.field.number(message))
        world = [path.number(message) for path in self.vector]
        if not world or is_sentinel_vector(self.scaled(world[0]), self.scaled(world[1])):
            return unturned
        if attitude is None:
            raise RejectedError(
                "no_attitude",
                f"'{self.name}' has frame 'world', but no attitude has come; give its channel "
                "an `orientation`, or say where it is under channels.yaw",
            )
        column = [path.text for path in self.vector].index(self.field.text)
        rows = zip(rotation(attitude), world, strict=True)
        return float(self.scaled(sum(row[column] * value for row, value in rows)))

    def accept(self, message: Any, raw: float) -> float:
        """Return a raw value scaled, unless it or its message is marked as bad."""
        value, sentinel = float(self.scaled(raw)), self.channel.invalid_value
        for name in LOCK_FLAGS if self.needs_lock else ():
            if hasattr(message, name) and not np.any(getattr(message, name)):
                cure = "if its driver never sets that, give the channel another `valid_field`"
                raise RejectedError("invalid", f"'{name}' says that the DVL has no lock; {cure}")
        # One output that is off must not cost the others, so the sampler judges those.
        if self._validity or (sentinel is not None and value != self.disabled):
            flag = self._validity.number(message) if self._validity else raw
            if flag == (sentinel or 0):
                path = (self._validity or self.field).text
                cause = f"'{path}' is {flag:g}, which marks {self.name} as bad"
                raise RejectedError("invalid", cause)
        return value


def is_sentinel_vector(x: float, y: float) -> bool:
    """Such a vector is not turned into the body frame, where the sampler would not know it."""
    return x == y and abs(x) >= IMPOSSIBLE_SPEED


def _vector_around(field: str) -> list[FieldPath]:
    if match := re.fullmatch(r"(.+\.)[xyz]", field):
        return [FieldPath(match[1] + axis) for axis in "xyz"]
    if match := re.fullmatch(r"(.+)\[([0-5])\]", field):
        first = int(match[2]) // 3 * 3
        return [FieldPath(f"{match[1]}[{first + index}]") for index in range(3)]
    return []
