"""Which topics and fields hold the vehicle's signals, and how they are sampled."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, StringConstraints, model_validator

from uncertain_dynamics.core.arrays import MOST_CHANNELS
from uncertain_dynamics.core.settings import Settings

LINEAR, ANGULAR, ANGLES = ("u", "v", "w"), ("p", "q", "r"), ("roll", "pitch", "yaw")
# Each axis, and its field in a Twist.
AXES = {name: f"linear.{axis}" for name, axis in zip(LINEAR, "xyz", strict=True)}
AXES |= {name: f"angular.{axis}" for name, axis in zip(ANGULAR, "xyz", strict=True)}
ARMED = "armed"
NAME_LISTS = ("velocities", "thrusters", "context")  # the settings that name the signals

# Forward-left-up in an east-north-up world, or forward-right-down in a north-east-down one.
Frame = Literal["flu", "frd"]
Unit = Literal["pwm", "rpm", "rev/s", "rad/s", "newton", "fraction"]

_Signals = TypeVar("_Signals", bound="SignalSettings")
_MAVROS = re.compile(r"\bmavros/(local_position|odometry|imu)/")

# A dot would split a name in two as a ROS parameter.
Name = Annotated[str, StringConstraints(pattern=r"^[^.]+$")]


class Channel(Settings):
    """One scalar signal. Its value is (raw - offset) * scale."""

    topic: str | None = Field(None, description="Topic; by default `odom`, `thrusters` or `accel`.")
    field: str | None = Field(None, description="Path in the message, such as `channels[0]`.")
    type: str | None = Field(None, description="Message type; by default the publisher's.")
    joint: str | None = Field(
        None, description="Take the element of the array `field` that has this entry in `name`."
    )
    offset: float = Field(0.0, description="Subtracted from the raw value.")
    scale: float = Field(1.0, description="Multiplies the value, after the offset.")
    degrees: bool = Field(False, description="The value is in degrees, or degrees per second.")
    differentiate: bool = Field(
        False, description="For a velocity: `field` is a position, a depth or an angle."
    )
    stamp: Literal["auto", "header", "receive"] = Field(
        "auto", description="The topic's time. `auto` takes the header's, if it is set."
    )
    hold: bool | None = Field(
        None,
        description="Keep each value until the next, as for a command, instead of interpolating. "
        "The default for thrusters with a `field`, and for context on a topic of its own.",
    )
    sampled: bool | None = Field(
        None,
        description="Interpolate a command that changes between its messages. The default for an "
        "autopilot's outputs.",
    )
    timeout: float | None = Field(
        None, gt=0, description="Seconds for which a held value is known; else its pace tells."
    )
    frame: Literal["body", "world"] = Field(
        "body", description="`world` turns the value into the body frame, by the attitude."
    )
    axes: Frame | None = Field(
        None,
        description="The source's axes: `flu` has z up, `frd` z down. By default, what the source "
        "says of itself, or else the model's `frame`.",
    )
    latency: float | None = Field(
        None, ge=0, le=10, description="Seconds by which the topic's values trail their stamps."
    )
    unit: Unit | None = Field(
        None, description="A command's unit. `pwm` is in µs, with neutral at 1500 and 0 for off."
    )
    neutral: float | None = Field(
        None, description="The raw command for no thrust; by default `offset`, or else the unit's."
    )
    orientation: str = Field(
        "pose.pose.orientation",
        description="Path of the attitude's quaternion, if it is in no usual place. An array has "
        "w first.",
    )
    valid_field: str | None = Field(
        None, description="Drop the message when this field is false, or equals `invalid_value`."
    )
    invalid_value: float | None = Field(
        None, description="Sentinel for a bad message, in `valid_field` or else in `field`."
    )
    disabled_value: float | None = Field(
        None, description="What a thruster's output reads while it is off; by default 0 for PWM."
    )

    @property
    def factor(self) -> float:
        """What multiplies the value after the offset: `scale`, and degrees to radians."""
        return math.radians(self.scale) if self.degrees else self.scale


class VelocitySensor(Settings):
    """Where the DVL sits, in the axes of the angular rates."""

    rotation: tuple[float, ...] = Field(
        (), description="Roll, pitch and yaw of its axes, in rad. This replaces their `axes`."
    )
    position: tuple[float, ...] = Field((), description="Its x, y and z, in m.")

    @model_validator(mode="after")
    def _check_lengths(self) -> "VelocitySensor":
        if {len(self.rotation), len(self.position)} - {0, 3}:
            raise ValueError("rotation and position each take three numbers")
        if any(abs(angle) > math.tau for angle in self.rotation):
            raise ValueError("rotation is in radians, not degrees")
        return self


class SignalSettings(Settings):
    """The vehicle's signals."""

    velocities: tuple[Name, ...] = Field(
        ("u", "v", "r"),
        min_length=1,
        max_length=MOST_CHANNELS,
        description="Velocities to model. The axes u, v, w, p, q, r need no channel entry.",
    )
    thrusters: tuple[Name, ...] = Field(
        ("th1", "th2", "th3"),
        min_length=1,
        max_length=MOST_CHANNELS,
        description="Thrusters. Without a channel entry they are the joints of `thrusters`, by "
        "the same name or a like one, or else in order, with a note.",
    )
    context: tuple[Name, ...] = Field(
        (),
        max_length=MOST_CHANNELS,
        description="Further inputs. `roll`, `pitch` and `yaw` need no channel entry.",
    )
    channels: dict[Name, Channel] = Field(
        default_factory=dict,
        description="Where each signal is found. The acceleration of `u` is `udot`, and so on. "
        "`roll`, `pitch` and `yaw` place the attitude, and `armed` says when thrusters are live.",
    )
    frame: Literal["auto", "flu", "frd", "as_recorded"] = Field(
        "auto",
        description="The model's axes, into which every source is turned. `auto` takes a saved "
        "model's, or else the first velocity's. `as_recorded` turns nothing.",
    )
    velocity_sensor: VelocitySensor = Field(default_factory=lambda: VelocitySensor.parse({}))
    acceleration: Literal["auto", "topic", "differentiate"] = Field(
        "auto", description="Source of accelerations. `auto` decides once and logs its choice."
    )
    sample_rate: float = Field(
        4.0, ge=0.01, le=10_000, description="Samples per second, unless all stamps match."
    )
    smoothing: float | None = Field(
        None,
        ge=1e-4,
        le=100,
        description="Half-width of the filter, in seconds; by default 1 / `sample_rate`.",
    )
    max_gap: float | None = Field(
        None,
        gt=0,
        description="Seconds of silence that end a segment; by default four of the topic's usual "
        "intervals, and at least two sample periods.",
    )
    max_delay: float = Field(
        0.5, ge=0, le=60, description="Seconds to wait for a topic that lags the velocities."
    )
    reliable: bool = Field(False, description="Subscribe to the vehicle's topics as reliable.")
    sample_period: float = Field(
        0.25, ge=1e-4, le=100, description="Seconds between the rows of a table without time."
    )
    time_column: str = Field(
        "auto",
        description="A table's time column: its name or number, `sec,nanosec`, `auto` or `none`.",
    )
    time_unit: Literal["auto", "ns", "us", "ms", "s", "min", "h", "d"] = Field(
        "auto", description="Unit of that column. `auto` goes by its header, else by its values."
    )
    decimal_mark: Literal["auto", "point", "comma"] = Field(
        "auto", description="Settles a number such as 1,234 in a CSV file where no other does."
    )
    message_files: tuple[str, ...] = Field(
        (), description="`.msg` files, or folders of them, for types that a bag does not define."
    )

    @property
    def accelerations(self) -> tuple[str, ...]:
        """Channel names of the accelerations, in the order of `velocities`."""
        return tuple(f"{name}dot" for name in self.velocities)

    @property
    def turned_by_hand(self) -> bool:
        """Whether a negative `scale` mirrors an axis, so that the source's own word is outdated."""
        axes = [self.channels.get(name, Channel()) for name in "vwqr"]
        return any(channel.scale < 0 and not channel.differentiate for channel in axes)

    def axes_of(self, name: str) -> Frame | None:
        """Return the axes that a signal is recorded in, as far as the settings tell."""
        channel = self.channels.get(name, Channel())
        is_mavros = _MAVROS.search(channel.topic or "") and not self.turned_by_hand
        return channel.axes or ("flu" if is_mavros else None)

    @property
    def model_frame(self) -> Frame | None:
        """`frame`, with `auto` settled as far as the settings tell."""
        if self.frame == "auto":
            return next(filter(None, map(self.axes_of, self.velocities)), None)
        return None if self.frame == "as_recorded" else self.frame

    def in_frame_of(self: _Signals, description: Mapping[str, Any]) -> _Signals:
        """Settle `frame: auto` by a saved model's. One from before frames saw its source as is."""
        frame = description.get("frame", "as_recorded" if "thrusters" in description else None)
        return self.replace(frame=frame) if frame and self.frame == "auto" else self

    def signal_description(self) -> dict[str, Any]:
        """Return what a model learnt from these signals depends on, for its checkpoint."""
        names = self.velocities + self.thrusters + self.context + self.accelerations
        channels = {name: self.channels.get(name, Channel()) for name in names}
        return {
            "velocities": list(self.velocities),
            "thrusters": list(self.thrusters),
            "context": list(self.context),
            **{f"scale of {name}": channel.factor for name, channel in channels.items()},
            **{f"offset of {name}": channel.offset for name, channel in channels.items()},
            **{f"unit of {name}": each.unit for name, each in channels.items() if each.unit},
            "sample_rate": self.sample_rate,
            "frame": self.model_frame if self.frame == "auto" else self.frame,
        }

    @model_validator(mode="after")
    def _check_names(self) -> "SignalSettings":
        names = Counter(self.velocities + self.thrusters + self.context + self.accelerations)
        for name, count in names.items():
            if count > 1:
                raise ValueError(f"the signal name '{name}' is used {count} times; rename one")
        for name in self.channels:
            if name not in names and name not in (*ANGLES, ARMED):
                raise ValueError(
                    f"channel '{name}' is not listed under velocities, thrusters or context"
                )
        return self
