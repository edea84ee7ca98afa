"""Readings as ordinary messages, for replay and for converted bags.

Whatever types a recording used, its readings go out as Odometry, JointState and AccelStamped.
"""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from uncertain_dynamics.signals.attitude import LEVEL, has_attitude, quaternion_of
from uncertain_dynamics.signals.reading.pose import ATTITUDE_JOINTS, POSITION_JOINTS
from uncertain_dynamics.signals.settings import AXES, Channel, SignalSettings
from uncertain_dynamics.signals.types import ACCEL, JOINT_STATE, ODOMETRY, SECOND, Reading
from uncertain_dynamics.signals.wiring import Wiring

_Settings = TypeVar("_Settings", bound=SignalSettings)


@dataclass(frozen=True)
class Outlet:
    """The standard message that carries one input. `fields` has a path per signal."""

    topic: str
    type: str
    names: tuple[str, ...]
    fields: tuple[str, ...]

    def fill(self, message: Any, reading: Reading) -> None:
        """Write a reading into a message of `type`, from rclpy or from rosbags."""
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(reading.stamp, SECOND)
        attitude = reading.attitude if has_attitude(reading.attitude) else None
        if self.type == JOINT_STATE:
            joints = dict(zip(self.names, reading.values, strict=True))
            if attitude is not None:
                joints |= zip(ATTITUDE_JOINTS, attitude, strict=True)
            if reading.position is not None:
                joints |= zip(POSITION_JOINTS, reading.position, strict=True)
            message.name = list(joints)
            setattr(message, self.fields[0], np.array(list(joints.values()), float))
            return
        if self.type == ODOMETRY:
            turn, place = message.pose.pose.orientation, message.pose.pose.position
            turn.w, turn.x, turn.y, turn.z = quaternion_of(attitude or LEVEL)
            place.x, place.y, place.z = reading.position or (0.0, 0.0, 0.0)
        for field, value in zip(self.fields, reading.values, strict=True):
            parent, _, last = field.rpartition(".")
            setattr(attrgetter(parent)(message), last, value)


def outlets(wiring: Wiring) -> dict[str, Outlet]:
    """Return an outlet for each input that has signals, keyed by the input's topic."""
    settings, found = wiring.settings, {}
    standard_axes = all(name in AXES for name in settings.velocities)
    for index, (topic, source) in enumerate(wiring.inputs.items()):
        names = tuple(signal.name for signal in source.signals)
        if not names:
            continue  # The attitude goes out with the velocities.
        if names == settings.velocities and standard_axes:
            fields = tuple(f"twist.twist.{AXES[name]}" for name in names)
            found[topic] = Outlet("odom", ODOMETRY, names, fields)
        elif names == settings.accelerations and standard_axes:
            fields = tuple(f"accel.{AXES[name]}" for name in settings.velocities)
            found[topic] = Outlet("accel", ACCEL, names, fields)
        elif names == settings.thrusters:
            found[topic] = Outlet("thrusters", JOINT_STATE, names, ("velocity",) * len(names))
        else:
            name = "context" if names == settings.context else f"input_{index}"
            found[topic] = Outlet(name, JOINT_STATE, names, ("position",) * len(names))
    return found


def rewired(settings: _Settings, prefix: str = "") -> _Settings:
    """Return the settings that read the same signals back from their outlets, under `prefix`."""
    wiring, channels = Wiring(settings), {}
    for topic, outlet in outlets(wiring).items():
        for signal, field in zip(wiring.inputs[topic].signals, outlet.fields, strict=True):
            channels[signal.name] = Channel(
                topic=prefix + outlet.topic,
                type=outlet.type,
                field=field,
                joint=signal.name if outlet.type == JOINT_STATE else None,
                stamp="header",
                hold=signal.hold,
                sampled=signal.sampled or None,
                timeout=signal.channel.timeout,
                disabled_value=signal.disabled,
                neutral=signal.neutral,
                axes=wiring.axes_of(signal),
                latency=wiring.inputs[topic].latency or None,
            )
    if (axes := wiring.axes_of(wiring.compass)) != wiring.axes_of(wiring.gyro):
        channels.setdefault("yaw", Channel(axes=axes))
    return settings.replace(channels=channels)
