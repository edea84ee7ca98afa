"""Chooses the series that drive the vehicle, and each of them once."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from uncertain_dynamics.core.arrays import MOST_CHANNELS, Floats
from uncertain_dynamics.recordings.drafts.evidence import driven, follows, size, unexplained
from uncertain_dynamics.recordings.drafts.names import COMMANDS
from uncertain_dynamics.recordings.drafts.series import Series
from uncertain_dynamics.recordings.sheets.headings import listed, words
from uncertain_dynamics.recordings.sheets.units import says_degrees
from uncertain_dynamics.signals.commands import PWM, PWM_NEUTRAL, is_pulse, may_be_one_way

Family = list[Series]

_NO_EFFECT, _CLEAR_EFFECT, _FULL_EFFECT = 0.03, 0.15, 0.6  # shares of a velocity's changes
_COPY = 0.25  # A series is a copy if others leave less of it unexplained.
_ALWAYS = 0.99  # of the rows
_SHAFT = re.compile(r"rpm|rps|speed|velocity", re.IGNORECASE)


def proposed(series: Sequence[Series]) -> list[Family]:
    """Return the families that may be commands, those whose names tell most first."""
    found: dict[tuple[str, str], Family] = {}
    for each in (s for s in series if s.changes and not np.isin(s.raw, (0, 1)).all()):
        kind, family, *_ = each.meaning
        if np.mean(np.diff(each.raw) > 0) > _ALWAYS:  # a clock or a counter
            continue
        if kind in COMMANDS:
            found.setdefault((kind, family), []).append(each)
        elif not kind and np.mean(np.diff(each.raw) == 0) > 0.5:  # No sensor holds its value so.
            found.setdefault(("", each.topic * ("[" in each.field)), []).append(each)

    def doubts(family: Family) -> tuple[int, ...]:
        kind, name, *_ = family[0].meaning
        order = {"thruster": 0, "output": 0, "force": 1, "surface": 2, "angle": 3}.get(kind, 4)
        # A rudder and an elevator say all that single fins do.
        sent = re.search("cmd|command|setpoint|pwm", name) is not None
        return order, "fin" in name, -len(family), not sent, len(name)

    return sorted((family[:MOST_CHANNELS] for family in found.values()), key=doubts)


def held(series: Sequence[Series], rows: int) -> Floats:
    """Return the commands as (rows, n). An output that is off is at rest."""
    columns = [np.where(is_pwm(s) & (s.held == 0), PWM_NEUTRAL, s.held) for s in series]
    return np.column_stack([np.zeros((rows, 0)), *columns])


def choose(families: list[Family], velocities: Sequence[Floats], notes: list[str]) -> Family:
    """Return the family that best predicts the velocities, and the others that add to it."""
    rows = len(families[0][0].held) if families else 0

    def effects(series: Family) -> Floats:
        return np.array([driven(each, held(series, rows)) for each in velocities] or [0.0])

    def kind(*kinds: str) -> list[Family]:
        return [family for family in families if family[0].meaning.quantity in kinds]

    def working(family: Family) -> Family:
        """A bank of outputs also serves lights and cameras, which move nothing."""
        if family[0].meaning.quantity not in ("output", "command", ""):
            return family
        if (whole := effects(family)).max() < _CLEAR_EFFECT:
            return family
        adds = {s: whole - effects([other for other in family if other is not s]) for s in family}
        idle = [s for s in family if max(*adds[s], *effects([s])) < _NO_EFFECT]
        if whole.max() < _FULL_EFFECT or kind("angle"):  # A thruster's effect may be hidden.
            idle = [s for s in idle if 4 * s.changes < max(each.changes for each in family)]
        if idle:
            notes.append(f"No effect on the motion: {listed([each.label for each in idle])}.")
        return [each for each in family if each not in idle]

    named = kind("thruster", "output", "force")
    if velocities and not named:
        motion, steering = np.column_stack(velocities), [s for f in kind("surface") for s in f]
        leading = ([s for s in f if not follows(s.held, motion)] for f in kind("command", ""))
        named = [
            f for f in leading if (effects(f + steering) - effects(steering)).max() > _CLEAR_EFFECT
        ]
    gains = [effects(family).sum() for family in named]
    able = (f for f, gain in zip(named, gains, strict=True) if gain >= 0.7 * max(gains) - 0.1)
    chosen = working(first := next(able)) if named else (first := [])
    if first and _SHAFT.search(first[0].field + first[0].unit):
        notes += [
            "A measured shaft speed hides a motor that stops. To be told of that, and to steer, "
            f"list what was sent as the thrusters: perhaps {listed([s.label for s in sent], 4)}."
            for sent in kind("command")
            if sent is not first and len(sent) == len(first)
        ]
    for family in (f for f in kind("thruster", "output", "surface", "angle") if f is not first):
        steers = family[0].meaning.quantity in ("surface", "angle")
        alike = [s for s in chosen if not steers or s.meaning.quantity not in ("thruster", "force")]
        known, labels = held(alike, rows), listed([each.label for each in family], 4)
        if np.mean([unexplained(each, known) for each in held(family, rows).T]) < _COPY:
            notes.append(f"{labels} repeat the commands, and could stand in for them.")
        elif steers:
            chosen = chosen + family
        elif (effects(chosen + family) - effects(chosen)).max() > _CLEAR_EFFECT:
            chosen = chosen + working(family)
        else:
            notes.append(f"{labels} could also be commands. Moving each alone would settle it.")
    return chosen[:MOST_CHANNELS]


def is_pwm(series: Series) -> bool:
    """Whether it is a pulse width in microseconds, apart from zeros while disarmed."""
    low, high = np.quantile(series.raw[series.raw != 0], [0.01, 0.99])
    rests = low > 950 and high < 2050 and low - 20 < PWM_NEUTRAL < high + 20
    named = series.meaning.quantity == "output" or "pwm" in series.label.lower()
    shaft = _SHAFT.search(series.field + series.unit + series.topic[-4:])
    return is_pulse(low) and is_pulse(high) and not shaft and (named or rests)


def entry_of(series: Series) -> dict[str, Any]:
    """Return a command's channel. Reversible PWM runs from -1 to 1, and an angle is in radians."""
    if is_pwm(series):
        return series.entry | ({} if may_be_one_way(series.raw) else PWM)
    wide = series.meaning.quantity == "angle" and not series.unit and size(series.raw, 1) > 7
    if wide or says_degrees(series.field, series.unit):
        return series.entry | {"degrees": True}
    return series.entry | ({"hold": False} if series.joint else {})


def names_of(commands: Family, taken: Sequence[str]) -> list[str]:
    """Name each command by its field, and where fields are alike, by what sets its topic apart."""
    fields = [s.joint or re.sub(r"^.*\.(?=[^.]{2,}(\.\w)?$)|^data$", "", s.field) for s in commands]
    common = set.intersection(*(set(words(s.topic)) for s in commands)) if commands else set()
    names: list[str] = []
    for each, field in zip(commands, fields, strict=True):
        parts = [field] * (len(set(fields)) > 1 or len(fields) == 1)
        if fields.count(field) > 1 or not field:
            parts += [word for word in words(each.topic) if word not in common]
        name = re.sub(r"[\W_]+", "_", "_".join(parts)).strip("_")
        if index := re.fullmatch(r"(\w+)\[(\d+)\]", field):
            is_array = sum(other.startswith(f"{index[1]}[") for other in fields) > 1
            name = str(int(index[2]) + 1) if is_array or each.topic else index[1]
        name = name if len(name) > 1 and not name[0].isdigit() else f"th{name}"
        names.append(name if name not in (*names, *taken) else f"{name}_{len(names) + 1}")
    return names
