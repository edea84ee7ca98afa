"""What flows through the signal pipeline. Stamps are integer nanoseconds."""

from typing import NamedTuple

from uncertain_dynamics.arrays import Floats

SECOND = 1_000_000_000


def nanoseconds(seconds: float) -> int:
    """Convert a duration in seconds to the pipeline's unit."""
    return round(seconds * SECOND)


class Reading(NamedTuple):
    """The scaled values of one message, in the order of its input's signals."""

    topic: str
    stamp: int
    values: tuple[float, ...]


class Sample(NamedTuple):
    """Velocity, thrust, context and acceleration at one instant, each of shape (channels,)."""

    stamp: int
    segment: int
    velocity: Floats
    thrust: Floats
    context: Floats
    acceleration: Floats
