"""The vehicle's health in an operator's words."""

import time
from collections.abc import Sequence

from uncertain_dynamics.dynamics.faults.health import Health

FIRST_DATE = 1e9  # seconds; a smaller stamp counts from a boot or a simulation's start
_SERIOUS_LOSS = 0.5  # of a thrust


def describe_thruster(name: str, effectiveness: float) -> str:
    """Return words such as "port: 40% of its thrust"."""
    direction = "reversed, with " if effectiveness < 0 else ""
    return f"{name}: {direction}{abs(effectiveness):.0%} of its thrust"


def describe_fault(health: Health, thrusters: Sequence[str], dated: bool = True) -> str:
    """Return the standing fault, such as "port: 40% of its thrust since 12:03", or nothing."""
    if health.cause is None:
        return ""
    words = _cause(health, thrusters)
    words = f"{words} since {_clock(health.since or 0.0)}" if dated else words.rstrip(",")
    if alike := " or ".join(thrusters[index] for index in health.suspects):
        words += f" (or {alike}, which cannot be told apart)"
    return words + ", acknowledged" * health.acknowledged


def describe_unwatched(health: Health, thrusters: Sequence[str]) -> str:
    """Name the thrusters for which no alarm is no sign of health, if there are any."""
    names = [
        name
        for index, name in enumerate(thrusters)
        if health.detectable[index] > _SERIOUS_LOSS and index != health.thruster
    ]
    if not names:
        return ""
    which = "any thruster" if len(names) == len(thrusters) else ", ".join(names)
    return f"cannot watch {which} now: a loss of half the thrust could go unseen"


def _clock(stamp: float) -> str:
    is_date = stamp > FIRST_DATE
    return time.strftime("%H:%M", time.localtime(stamp)) if is_date else f"{stamp:.0f} s"


def _cause(health: Health, thrusters: Sequence[str]) -> str:
    if health.thruster is not None:
        return describe_thruster(thrusters[health.thruster], health.effectiveness[health.thruster])
    supply = sorted(health.effectiveness)[len(thrusters) // 2]
    inertia = max(health.inertia, key=lambda factor: abs(factor - 1))
    return {
        "thruster": "a thruster has changed",
        "supply": f"battery or power supply: all thrusters give about {supply:.0%} of their thrust",
        "inertia": f"inertia, as with a payload: {inertia:.0%} of the healthy vehicle's",
        "drag": f"drag: {health.drag:.0%} of the healthy vehicle's",
        "buoyancy": f"buoyancy: changed by {health.buoyancy:+.2g} m/s² along z",
        "external": "an outside force, as from a snagged tether, the bottom or the deck,",
    }.get(health.cause or "", "a change of unknown cause")
