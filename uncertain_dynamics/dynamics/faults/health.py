"""What the learner tells of the vehicle's health, and of the current."""

from dataclasses import dataclass

from uncertain_dynamics.core.arrays import Floats

# In m/s, for `Current.std`. With more, a mean of 0 says only that none has been found yet.
KNOWN_CURRENT = 0.05


@dataclass(frozen=True)
class Alarm:
    """One alarm.

    Attributes:
        time: When it was raised, in s on the rows' clock.
        cause: One of `Health`'s, or "repair" for a return to health.
        thruster: The index of the thruster, if one was named.
        acknowledged: An operator has seen it.
    """

    time: float
    cause: str
    thruster: int | None
    acknowledged: bool = False


@dataclass(frozen=True)
class Health:
    """The vehicle against its healthy self. Each `_std` is one standard deviation.

    Attributes:
        cause: Of the fault that stands: None, "thruster", "supply", "inertia", "drag", "buoyancy",
            "external" or "unknown".
        thruster: The index of the thruster that has it, or None.
        suspects: Other thrusters that would explain it as well.
        since: When it began, in s on the rows' clock.
        acknowledged: An operator has seen it.
        effectiveness: (n_thrusters,), each thrust as a share of the healthy one; negative if it
            is reversed.
        effectiveness_std: It is 1 for a thruster of which nothing is known.
        drag: As a multiple of the healthy drag, on the axis where its change is clearest.
        buoyancy: The change in net buoyancy, as an acceleration along the world's z axis.
        faults: The latest alarms, oldest first.
        inertia: (n_velocities,), as multiples of the healthy one.
        detectable: (n_thrusters,), the smallest loss that would be named within a minute of motion
            like the last. It is 1 where even a dead thruster might not be.
    """

    cause: str | None
    thruster: int | None
    suspects: tuple[int, ...]
    since: float | None
    acknowledged: bool
    effectiveness: Floats
    effectiveness_std: Floats
    drag: float
    drag_std: float
    buoyancy: float
    buoyancy_std: float
    faults: tuple[Alarm, ...]
    inertia: Floats
    detectable: Floats


@dataclass(frozen=True)
class Current:
    """The water's velocity in the world frame, (3,), in m/s. Its vertical part is taken as 0."""

    mean: Floats
    std: Floats


@dataclass(frozen=True)
class Disturbance:
    """The acceleration that the model does not explain now, (n_velocities,)."""

    mean: Floats
    std: Floats
