"""What flows through the signal pipeline. Stamps are integer nanoseconds."""

from typing import NamedTuple

from uncertain_dynamics.core.arrays import Floats

SECOND = 1_000_000_000
LONGEST_PAUSE = 60.0  # s; after a longer gap the vehicle may be in other water
BACKLOG = 20_000  # Bounds the readings or rows that a stage keeps while it waits for a topic.

ODOMETRY = "nav_msgs/msg/Odometry"
JOINT_STATE = "sensor_msgs/msg/JointState"
ACCEL = "geometry_msgs/msg/AccelStamped"

Triple = tuple[float, float, float]


def nanoseconds(seconds: float) -> int:
    """Convert a duration in seconds to the pipeline's unit."""
    return round(seconds * SECOND)


class Reading(NamedTuple):
    """The scaled values of one message, in the order of its input's signals.

    Readings of the lead topic also carry the pose, where the source has one: `attitude` is roll,
    pitch and yaw in rad, wrapped or not, and `position` is in the world frame, in m.
    """

    topic: str
    stamp: int
    values: tuple[float, ...]
    attitude: Triple | None = None
    position: Triple | None = None


class Motion(NamedTuple):
    """Unfiltered rows, oldest first. A row's command holds from its time on.

    Attributes:
        time: (n,), s. A gap or a step back starts a new segment.
        velocity: (n, velocities).
        thrust: (n, thrusters).
        context: (n, context inputs).
        attitude: (n, 3) roll, pitch and yaw in rad, or None where there is none.
    """

    time: Floats
    velocity: Floats
    thrust: Floats
    context: Floats
    attitude: Floats | None


class Sample(NamedTuple):
    """Velocity, thrust, context and acceleration at one instant, each of shape (channels,).

    `motion` holds the rows since the previous sample, up to this one's stamp. It is None where
    time is unknown.
    """

    stamp: int
    segment: int
    velocity: Floats
    thrust: Floats
    context: Floats
    acceleration: Floats
    motion: Motion | None = None
