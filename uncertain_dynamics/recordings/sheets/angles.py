"""The attitude at each velocity reading, from whatever angle columns a run has."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.recordings.sheets.checks import Series, are_degrees
from uncertain_dynamics.recordings.sheets.headings import plain, words
from uncertain_dynamics.recordings.sheets.sheet import Integers, Sheet
from uncertain_dynamics.recordings.sheets.values import SignalColumn
from uncertain_dynamics.signals.types import SECOND

_RATES = {"roll": "p", "pitch": "q", "yaw": "r"}
_LONGEST_BRIDGE = SECOND * 3 // 2


def says_degrees(name: str, unit: str) -> bool:
    """Whether a heading states degrees, or degrees per second."""
    stated = plain(unit) or "".join(word for word in words(name)[-2:] if word.startswith("deg"))
    return "°" in unit or stated.startswith(("deg", "dps"))


def to_radians(
    angles: Sequence[SignalColumn],
    velocities: Mapping[str, SignalColumn],
    stamps: Mapping[Sheet, Integers],
    notes: list[str],
) -> None:
    """Convert the angles that are in degrees, unless their channels say what to do."""
    unset = [c for c in angles if c.signal.channel.factor == 1 and c.sheet.clock is None]
    degrees = [column for column in unset if says_degrees(column.place.name, column.place.unit)]
    unstated = [c for c in unset if c not in degrees and not c.place.unit]
    unstated = [column for column in unstated if "rad" not in words(column.place.name)]
    rates = [velocities.get(_RATES[column.signal.name]) for column in unstated]
    if are_degrees(
        [Series.of(stamps[column.sheet], column.values) for column in unstated],
        [
            Series.of(stamps[rate.sheet], rate.values)
            if rate and not rate.signal.channel.differentiate
            else None
            for rate in rates
        ],
    ):
        degrees += unstated
        names = ", ".join(column.place.name for column in unstated)
        notes.append(f"the attitude ({names}) is taken to be in degrees")
    for column in degrees:
        column.values = np.radians(column.values)


def angle_at(stamps: Integers, values: Floats, places: Integers, wanted: Integers) -> Floats:
    """Interpolate an angle between its neighbours in recorded order. NaN where it is unknown.

    `stamps` (all,) is in that order. The angle's `values` (n,) lie at `places` (n,) in it.
    """
    if not len(places):
        return np.full(len(wanted), math.nan)
    after = np.searchsorted(places, wanted).clip(max=len(places) - 1)
    before = (np.searchsorted(places, wanted, side="right") - 1).clip(min=0)
    now, start, end = stamps[wanted], stamps[places[before]], stamps[places[after]]
    between = (start <= now) & (now <= end) & (end - start <= _LONGEST_BRIDGE)
    turn = (values[after] - values[before] + math.pi) % math.tau - math.pi
    angle = values[before] + turn * (now - start) / np.maximum(end - start, 1)
    found: Floats = np.select(
        [now == start, now == end, between], [values[before], values[after], angle], math.nan
    )
    return found
