"""What the simulated ROV is asked to do: endless sequences of stick positions."""

import math
from collections.abc import Callable, Iterator
from itertools import cycle
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

Mission: TypeAlias = Literal["survey", "station", "piloting", "mixed"]
_TURN = 240.0  # s that the mixed mission spends on each of the others


class Manoeuvre(NamedTuple):
    """Velocities in m/s and a yaw rate in rad/s, to be held for some seconds."""

    seconds: float
    u: float = 0.0
    v: float = 0.0
    w: float = 0.0
    r: float = 0.0


def survey(rng: np.random.Generator) -> Iterator[Manoeuvre]:
    """Parallel lines at a steady speed, with one change of depth on each."""
    for side in cycle((1, -1)):
        speed = rng.uniform(0.5, 0.65)
        yield Manoeuvre(rng.uniform(15, 30), speed)
        yield Manoeuvre(8, speed, w=rng.uniform(-0.12, 0.12))
        yield Manoeuvre(rng.uniform(15, 30), speed)
        yield Manoeuvre(14, 0.35, r=side * math.pi / 14)


def station(rng: np.random.Generator) -> Iterator[Manoeuvre]:
    """Stay in one place, and now and then face another way."""
    while True:
        yield Manoeuvre(rng.uniform(30, 60))
        yield Manoeuvre(7, r=rng.choice((-1, 1)) * rng.uniform(0.1, 0.3))


def piloting(rng: np.random.Generator) -> Iterator[Manoeuvre]:
    """An inspection by joystick, with some of the four sticks in use at a time."""
    while True:
        sticks = rng.uniform(-1, 1, 4) * (0.75, 0.4, 0.35, 0.55) * (rng.random(4) < 0.65)
        yield Manoeuvre(rng.uniform(2.5, 9), *sticks)


def mixed(rng: np.random.Generator) -> Iterator[Manoeuvre]:
    """Survey, piloting and station keeping in turn, for four minutes each."""
    for part in cycle((survey(rng), piloting(rng), station(rng))):
        left = _TURN
        while left > 0:
            manoeuvre = next(part)
            yield manoeuvre._replace(seconds=min(manoeuvre.seconds, left))
            left -= manoeuvre.seconds


MISSIONS: dict[str, Callable[[np.random.Generator], Iterator[Manoeuvre]]] = {
    mission.__name__: mission for mission in (survey, station, piloting, mixed)
}
