"""Columns held against the motion: is one the derivative of another, and in which unit?"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.recordings.sheets.headings import plain, words
from uncertain_dynamics.recordings.sheets.values import SignalColumn
from uncertain_dynamics.signals.commands import is_pulse, may_be_one_way, stated_unit
from uncertain_dynamics.signals.settings import ANGULAR, Channel, SignalSettings
from uncertain_dynamics.signals.types import SECOND

Velocities = Mapping[str, SignalColumn]

_SI_UNITS = {"", "ms", "ms1", "msec", "mps", "rads", "rads1", "radsec", "1s"}
_WINDOW = 2.0  # s: long beside a sensor's noise and delay, and short beside a manoeuvre
_LEAST_WINDOWS = 100
_NOISE_MARGIN = 4  # times the variance that the level's own noise leaves unexplained
_MOST_UNEXPLAINED = 0.35  # of the variance of the changes


class Series(NamedTuple):
    """Values (n,) at times (n,) in seconds, which rise."""

    times: Floats
    values: Floats

    @classmethod
    def of(cls, column: SignalColumn) -> "Series":
        """Keep the usable rows that are later than all before them."""
        stamps, values = column.rows.stamps, column.values
        usable = np.flatnonzero(np.isfinite(values) & (stamps >= 0))
        stamps, values = stamps[usable], values[usable]
        if len(stamps) and stamps[0] > stamps[-1] and np.mean(np.diff(stamps) < 0) > 0.5:
            stamps, values = stamps[::-1], values[::-1]
        rising = np.diff(np.maximum.accumulate(stamps), prepend=-1) > 0
        return cls(stamps[rising] / SECOND, values[rising])


def says_degrees(name: str, unit: str) -> bool:
    """Whether a heading states degrees, or degrees per second."""
    stated = plain(unit) or "".join(word for word in words(name)[-2:] if word.startswith("deg"))
    return "°" in unit or stated.startswith(("deg", "dps"))


def unconverted(velocities: Velocities) -> Iterator[str]:
    """Yield a note on each velocity whose stated unit is not SI, and is not scaled."""
    for name, column in velocities.items():
        unit, channel = column.place.unit, column.signal.channel
        degrees = says_degrees(column.place.name, unit)
        foreign = degrees or (plain(unit) not in _SI_UNITS and not channel.differentiate)
        if foreign and channel.factor == 1:
            cure = "degrees to true" if degrees else "scale to get m/s or rad/s"
            cause = f"{name} is in {unit or 'degrees'} and is not converted"
            yield f"{cause}; set channels.{name}.{cure}"


def of_commands(
    columns: Sequence[SignalColumn], channels: Mapping[str, Channel]
) -> dict[str, Channel]:
    """Return the channels of the thrusters whose unit only their heading gives."""
    found = {}
    for column in (c for c in columns if c.signal.role == "thrust" and c.signal.neutral is None):
        name, heading = column.signal.name, column.place
        unit = stated_unit(heading.name, heading.unit)
        on = column.values[np.nan_to_num(column.values) != 0] / column.signal.channel.factor
        if not unit and "pwm" in words(f"{heading.name} {heading.unit}"):  # It may be a duty cycle.
            unit = "pwm" if len(on) and is_pulse(float(np.quantile(on, 0.05))) else None
        if unit and not (unit == "pwm" and may_be_one_way(on)):  # Its neutral is not the unit's.
            found[name] = channels.get(name, Channel()).replace(unit=unit)
    return found


def to_radians(angles: Sequence[SignalColumn], velocities: Velocities, notes: list[str]) -> None:
    """Convert the angles that are in degrees, unless their channels say what to do."""
    unset = [c for c in angles if c.signal.channel.factor == 1 and c.place.sheet.clock is None]
    degrees = [column for column in unset if says_degrees(column.place.name, column.place.unit)]
    unstated = [c for c in unset if c not in degrees and not c.place.unit]
    unstated = [column for column in unstated if "rad" not in words(column.place.name)]
    # An angle that is differentiated as it is has been said to be in radians.
    plainly = {v.place for v in velocities.values() if v.signal.channel.factor == 1}
    unstated = [column for column in unstated if column.place not in plainly]
    rates = [velocities.get(ANGULAR[column.signal.column]) for column in unstated]
    known = [Series.of(r) if r and not r.signal.channel.differentiate else None for r in rates]
    if are_degrees([Series.of(column) for column in unstated], known):
        degrees += unstated
        names = ", ".join(column.place.name for column in unstated)
        notes.append(f"the attitude ({names}) is taken to be in degrees")
    for column in degrees:
        column.values = np.radians(column.values)


def acceleration_source(
    columns: list[SignalColumn], velocities: Velocities, settings: SignalSettings, notes: list[str]
) -> str:
    """Settle `acceleration`: `auto` takes the columns if each is its velocity's derivative."""
    if settings.acceleration == "differentiate":
        return "differentiate"
    auto, names = settings.acceleration == "auto", settings.accelerations
    filled = {c.signal.name: c for c in columns if c.filled.any() or not auto}
    if absent := [name for name in names if name not in filled]:
        if len(absent) < len(names):
            notes.append(f"no values for {', '.join(absent)}: all velocities are differentiated")
        return "differentiate"
    if strangers := [
        f"'{filled[name].place.name}' is not the derivative of '{velocity.place.name}' "
        f"(it misses {min(share, 1):.0%} of its changes)"
        for name, velocity in zip(names, velocities.values(), strict=True)
        if not velocity.signal.channel.differentiate
        and (share := _unexplained(velocity, filled[name]))
    ]:
        cure = (
            "the velocities are differentiated instead"
            if auto
            else "set acceleration to differentiate"
        )
        notes.append("; ".join([*strangers, cure]))
    return "differentiate" if strangers and auto else "topic"


def _unexplained(measured: SignalColumn, derivative: SignalColumn) -> float | None:
    """Return the share of the velocity's changes that the acceleration misses, if it is too much.

    Without a clock, the rows' period is a guess, so any positive factor may join the two.
    """
    velocity, acceleration = Series.of(measured), Series.of(derivative)
    change, integral = _changes(velocity, acceleration, _WINDOW)
    if len(change) < _LEAST_WINDOWS or not change.any():
        return None
    factor = 1.0 if measured.rows.clock else max(_slope(change, integral), 0.0)
    step, small_integral = _changes(velocity, acceleration, 0)
    moved = step != 0  # A slow or coarse sensor's noise shows only where its value changes.
    noise = _power((step - _slope(step, small_integral) * small_integral)[moved])
    missed, total = _power(change - factor * integral), _power(change)
    if not total or missed <= max(_MOST_UNEXPLAINED * total, _NOISE_MARGIN * noise):
        return None
    return missed / total


def are_degrees(angles: Sequence[Series], rates: Sequence[Series | None]) -> bool:
    """Whether angles of no stated unit are in degrees. `rates` are theirs in rad/s, if known."""
    pairs = []
    for angle, rate in zip(angles, rates, strict=True):
        if (np.abs(np.abs(np.diff(angle.values)) - 360) < 30).any() and np.ptp(angle.values) <= 361:
            return True
        if rate is not None:
            unwrapped = Series(angle.times, np.unwrap(angle.values, period=math.tau))
            in_degrees = Series(angle.times, np.radians(angle.values))
            pairs.append((_changes(unwrapped, rate, _WINDOW), _changes(in_degrees, rate, _WINDOW)))
    for degrees in (False, True) if pairs else ():
        change, integral = np.hstack([np.array(pair[degrees]) for pair in pairs])
        if 0.5 < abs(_slope(change, integral)) < 2:
            return degrees
    return any(np.abs(angle.values).max(initial=0) > math.tau + 0.01 for angle in angles)


def _changes(level: Series, rate: Series, seconds: float) -> tuple[Floats, Floats]:
    """Return a level's change over each window without a gap, and its rate's integral there."""
    if len(level.times) < 3 or len(rate.times) < 3:
        return np.zeros(0), np.zeros(0)
    period = float(np.median(np.diff(level.times)))
    rows = max(round(seconds / max(period, 1e-6)), 1)
    pieces = np.diff(rate.times) * (rate.values[1:] + rate.values[:-1]) / 2
    integral = np.interp(level.times, rate.times, np.concatenate([[0], np.cumsum(pieces)]))
    starts, ends = level.times[:-rows], level.times[rows:]
    whole = (ends - starts < 1.5 * rows * period) & (starts >= rate.times[0])
    whole &= ends <= rate.times[-1]
    return (
        (level.values[rows:] - level.values[:-rows])[whole],
        (integral[rows:] - integral[:-rows])[whole],
    )


def _slope(y: Floats, x: Floats) -> float:
    usual = np.abs(y) <= _limit(y)
    return float(y[usual] @ x[usual] / (x[usual] @ x[usual] or 1))


def _power(values: Floats) -> float:
    """Return the mean square, with the few largest cut down so that a glitch decides nothing."""
    return float(np.mean(np.minimum(np.abs(values), _limit(values)) ** 2)) if len(values) else 0.0


def _limit(values: Floats) -> float:
    return float(np.quantile(np.abs(values), 0.95)) if len(values) else 0.0
