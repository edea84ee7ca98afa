"""Guesses a run's signals from its columns' names and values."""

import re
from typing import Any

import numpy as np

from uncertain_dynamics.core.arrays import MOST_CHANNELS, Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.drafts.draft import Draft, is_pwm
from uncertain_dynamics.recordings.drafts.usual_names import (
    SPELLINGS,
    actuator_kind,
    rank,
    with_sheet,
)
from uncertain_dynamics.recordings.sheets.clock import find_clock
from uncertain_dynamics.recordings.sheets.columns import Place, locate
from uncertain_dynamics.recordings.sheets.headings import listed, plain
from uncertain_dynamics.recordings.sheets.names import implied_names, is_other_quantity
from uncertain_dynamics.recordings.sheets.sheet import Run
from uncertain_dynamics.recordings.sheets.units import Series, are_degrees, says_degrees
from uncertain_dynamics.signals.commands import PWM
from uncertain_dynamics.signals.settings import ANGLES, SignalSettings
from uncertain_dynamics.signals.wiring import AXES, Wiring

_SCALES = {"cms": 0.01, "mms": 0.001, "kmh": 0.27778, "kn": 0.51444, "kt": 0.51444}
_SCALES |= dict.fromkeys(("kts", "knots"), 0.51444) | {"fts": 0.3048, "cm": 0.01, "mm": 0.001}
_FASTEST_TURN = 10  # rad/s: more can only be degrees
_CANDIDATES = 4  # of each quantity
_MOST_LISTED = 60


def draft_sheets(run: Run, settings: SignalSettings) -> Draft:
    """Guess whatever the settings and the standard names leave open."""
    draft = Draft()
    implied = implied_names(run, settings, [])
    named = settings.replace(**implied)
    if run.defaults:
        draft.guess("velocities", list(named.velocities), "the axes of this kind of vehicle")
        draft.guess("thrusters", list(named.thrusters), "the outputs in use")
        draft.channels = named.model_dump(mode="json", exclude_unset=True).get("channels", {})
        draft.notes.append(f"A channel may also name: {listed(run.topics, 300)}.")
        return draft
    guesser = _Guesser(run, named, draft)
    if "velocities" not in settings.model_fields_set or set(named.velocities) <= set(AXES):
        guesser.velocities(
            only=named.velocities if "velocities" in settings.model_fields_set else ()
        )
    if "thrusters" not in settings.model_fields_set:
        guesser.thrusters(implied.get("thrusters", ()))
    guesser.finish()
    return draft


class _Guesser:
    def __init__(self, run: Run, settings: SignalSettings, draft: Draft) -> None:
        self._sheets, self._settings, self._draft = run.sheets, settings, draft
        self._all = [Place(s, (c,)) for s in self._sheets for c in range(len(s.columns))]
        wiring = Wiring(settings)
        self._located: dict[str, Place] = {}
        for signal in (*wiring.signals, *wiring.attitude):
            try:
                if place := locate(self._sheets, wiring, signal):
                    self._located[signal.name] = place
            except InputError:  # Trying the draft will name it.
                continue
        self._used = set(self._located.values())
        several = len(self._sheets) > 1
        self._headings = {
            place: with_sheet(place.name, place.sheet.name) if several else place.name
            for place in self._all
        }
        self._kinds = {
            p: kind for p, name in self._headings.items() if (kind := actuator_kind(name))
        }
        self._candidates = {quantity: self._spelling(quantity) for quantity in SPELLINGS}
        wanted = {*self._used, *list(self._kinds)[: 4 * MOST_CHANNELS]}
        wanted |= {place for places in self._candidates.values() for place in places}
        for sheet in self._sheets:
            sheet.load({c for place in wanted if place.sheet is sheet for c in place.columns})

    def velocities(self, only: tuple[str, ...]) -> None:
        """Guess the axes, all or `only` some, and the attitude."""
        entries = self._linear()
        for axis, angle in zip("pqr", ANGLES, strict=True):
            if place := self._best(axis):
                entries[axis] = place, self._unit_of_rate(place)
            elif (axis == "r" or (axis == "q" and "w" in entries)) and (place := self._best(angle)):
                entries[axis] = place, {"differentiate": True} | self._unit_of_angle(place)
        axes = [axis for axis in only or AXES if axis in entries or axis in self._settings.channels]
        if not axes:
            self._draft.notes.append(_nothing_like("velocities", "u"))
            return
        self._draft.guess("velocities", axes, "the axes that have a column")
        lock = self._best("valid")
        for axis in (axis for axis in axes if axis in entries):
            place, entry = entries[axis]
            if lock and lock.sheet is place.sheet and axis in "uvw" and _is_flag(_values(lock)):
                entry = entry | {"valid_field": lock.field}
                self._used.add(lock)
            self._place(axis, place, entry)
        for angle in ANGLES:
            if angle not in self._located and (place := self._best(angle)):
                self._place(angle, place, {})

    def thrusters(self, standard: tuple[str, ...]) -> None:
        """Take the standard names or else the best family of thrusters, and control surfaces."""
        places = {name: self._located[name] for name in standard if name in self._located}
        families: dict[tuple[str, str], list[Place]] = {}
        for place, kind in list(self._kinds.items())[: 4 * MOST_CHANNELS]:
            if place not in self._used and _values(place).any():
                families.setdefault(kind, []).append(place)
        moving = {kind: each for kind, each in families.items() if any(map(_moves, each))}
        thrusters = [each for (kind, _), each in moving.items() if kind == "thruster"]
        chosen = [] if places else max(thrusters, key=_merit, default=[])
        chosen += _surfaces([each for (kind, _), each in moving.items() if kind == "surface"])
        if not places and not chosen:
            chosen = max(moving.values(), key=_merit, default=[])
        for place in chosen[: MOST_CHANNELS - len(places)]:
            places[self._new_name(place, places)] = place
        if not places:
            self._draft.notes.append(_nothing_like("thrusters", "th1"))
            return
        self._draft.guess("thrusters", list(places), "named like thrusters or control surfaces")
        for name, place in places.items():
            self._place(name, place, dict(PWM) if is_pwm(_values(place)) else {})

    def finish(self) -> None:
        """Write down the time column, and list the columns that are left out."""
        for sheet in self._sheets:
            taken = [c for place in self._used if place.sheet is sheet for c in place.columns]
            self._used |= {Place(sheet, (column,)) for column in taken}
            try:
                clock = find_clock(sheet, self._sheets, self._settings, taken, [])
            except InputError:  # Trying the draft will name it.
                continue
            self._used |= {Place(sheet, (column,)) for column in clock}
            if clock and len(self._sheets) == 1:
                name = ",".join(sheet.names[column] or str(column) for column in clock)
                self._draft.guess("time_column", name, "it rises steadily")
        if unused := [self._describe(place) for place in self._all if place not in self._used]:
            self._draft.notes.append(f"Left out: {listed(unused, _MOST_LISTED)}.")

    def _linear(self) -> dict[str, tuple[Place, dict[str, Any]]]:
        """Prefer body velocities, then world ones, then a speed, then positions."""
        options: list[tuple[tuple[str, ...], dict[str, Any]]] = [
            (("u", "v", "w"), {}),
            (("north", "east", "down"), {"frame": "world"}),
            (("speed",), {}),
            (("x", "y", "z"), {"differentiate": True}),
        ]
        for quantities, entry in options:
            pairs = zip("uvw", map(self._best, quantities), strict=False)
            found = {axis: place for axis, place in pairs if place}
            if entry and not (found.keys() >= {"u", "v"} and self._has_heading()):
                found = {"w": found["w"]} if "w" in found and "differentiate" in entry else {}
            if not entry and self._seem_world_frame(found):
                entry = {"frame": "world"}
            if found:
                return {axis: (place, entry | _scale(place)) for axis, place in found.items()}
        return {}

    def _has_heading(self) -> bool:
        return "yaw" in self._located or self._best("yaw") is not None

    def _seem_world_frame(self, found: dict[str, Place]) -> bool:
        """Whether vx and vy, turned by the heading, show a vehicle that mostly moves ahead."""
        yaw = self._best("yaw")
        if (
            not (yaw and found.keys() >= {"u", "v"})
            or (rank(self._headings[found["u"]], "u") or (0,))[0] == 0
        ):
            return False
        if not yaw.sheet is found["u"].sheet is found["v"].sheet:
            return False
        rows = np.column_stack([p.sheet.cells(p.columns[0]).values for p in (*found.values(), yaw)])
        x, y, *_, heading = rows[(np.abs(rows) < 1e6).all(axis=1)].T
        heading = np.radians(heading) if self._unit_of_angle(yaw) else heading
        sideways = y * np.cos(heading) - x * np.sin(heading)
        return bool(4 * (sideways @ sideways) < y @ y)

    def _spelling(self, quantity: str) -> list[Place]:
        ranks = {
            place: each for place, name in self._headings.items() if (each := rank(name, quantity))
        }
        return sorted(ranks, key=ranks.__getitem__)[:_CANDIDATES]

    def _best(self, quantity: str) -> Place | None:
        known = self._located.get(quantity)
        for place in [known] * bool(known and known.angle is None) + self._candidates[quantity]:
            assert place is not None
            if quantity in AXES and plain(place.name) == quantity:
                if is_other_quantity(place.sheet, place.columns[0]):
                    continue
                return place
            if quantity == "valid" or _moves(place):
                return place
        return None

    def _unit_of_rate(self, place: Place) -> dict[str, Any]:
        fast = not place.unit and np.quantile(np.abs(_values(place)), 0.99) > _FASTEST_TURN
        return {"degrees": True} if fast or says_degrees(place.name, place.unit) else {}

    def _unit_of_angle(self, place: Place) -> dict[str, Any]:
        values = _values(place)
        seem = not place.unit and are_degrees(
            [Series(np.arange(len(values), dtype=float), values)], [None]
        )
        return {"degrees": True} if seem or says_degrees(place.name, place.unit) else {}

    def _place(self, name: str, place: Place, entry: dict[str, Any]) -> None:
        self._used.add(place)
        reason = f"column '{place.name}'"
        if self._located.get(name) != place or "differentiate" in entry:
            topic = {"topic": place.sheet.name} if len(self._sheets) > 1 else {}
            entry = topic | {"field": place.field} | entry
        if "offset" in entry:
            reason += ", PWM scaled to run from -1 to 1"
        if entry:
            self._draft.guess(f"channels.{name}", entry, reason)

    def _new_name(self, place: Place, others: dict[str, Place]) -> str:
        member = place.name if "/" in place.name else place.name.rpartition(".")[2]
        if sum(each.name == place.name for each in self._all) > 1:
            member = place.sheet.name
        name = re.sub(r"[\W_]+", "_", member).strip("_")
        taken = {*others, *AXES, *ANGLES, *self._settings.context, ""}
        return name if name not in taken else f"th{len(others) + 1}_{name}"

    def _describe(self, place: Place) -> str:
        name = f"{place.sheet.name}/" * (len(self._sheets) > 1) + (place.name or "(unnamed)")
        if not place.name.isdigit():
            return name
        # A number says nothing of a column, so show how it starts.
        return f"{name} (first {''.join(place.sheet.preview(place.columns[0])[:1])})"


def _values(place: Place) -> Floats:
    values = place.sheet.cells(place.columns[0]).values
    usable = values[np.abs(values) < 1e12]
    return usable if len(usable) else np.zeros(1)


def _moves(place: Place) -> bool:
    return bool(np.ptp(_values(place)))


def _is_flag(values: Floats) -> bool:
    return bool(np.isin(values, (0, 1)).all() and values.mean() > 0.5)


def _scale(place: Place) -> dict[str, Any]:
    return {"scale": _SCALES[plain(place.unit)]} if plain(place.unit) in _SCALES else {}


def _merit(family: list[Place]) -> tuple[int, bool]:
    """Prefer the most thrusters, and then commands to what the thrusters report."""
    return len(family), bool(re.search("cmd|command|pwm", family[0].name, re.IGNORECASE))


def _surfaces(families: list[list[Place]]) -> list[Place]:
    """Take each kind of surface once. Rudder and elevator say all that single fins do."""
    kinds: dict[str, list[Place]] = {}
    for family in sorted(families, key=_merit, reverse=True):
        match = re.search("rud|elev|aileron|steer", family[0].name, re.IGNORECASE)
        kinds.setdefault(match[0].lower() if match else "fins", family)
    if kinds.keys() >= {"rud", "elev"}:
        kinds.pop("fins", None)
    return [place for family in kinds.values() for place in family]


def _nothing_like(key: str, example: str) -> str:
    return (
        f"No column looks like the {key}; list them under {key}, and give each its column, "
        f"as in channels: {{{example}: {{field: 4}}}}."
    )
