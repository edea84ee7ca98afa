"""One run's sheets as a recording: dense rows, sensors at their own rates, or a file per topic.

The stages are `names`, `columns`, `clock`, `stamps`, `values`, `units` and `playlist`, in turn.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.recording import Recording
from uncertain_dynamics.recordings.sheets import stamps, units
from uncertain_dynamics.recordings.sheets.clock import find_clock
from uncertain_dynamics.recordings.sheets.columns import Place, locate_all, validity_column
from uncertain_dynamics.recordings.sheets.headings import listed
from uncertain_dynamics.recordings.sheets.names import implied_names
from uncertain_dynamics.recordings.sheets.playlist import Playlist, TopicRows
from uncertain_dynamics.recordings.sheets.sheet import Mask, Run, Sheet
from uncertain_dynamics.recordings.sheets.stamps import SheetRows
from uncertain_dynamics.recordings.sheets.values import SignalColumn, by_sensor
from uncertain_dynamics.signals.arming import state_at
from uncertain_dynamics.signals.conversion import entry_of
from uncertain_dynamics.signals.fields import as_field
from uncertain_dynamics.signals.kinematics import in_body_frame
from uncertain_dynamics.signals.reading.signal import Signal
from uncertain_dynamics.signals.settings import Channel, SignalSettings
from uncertain_dynamics.signals.wiring import Wiring


def open_sheets(run: Run, given: SignalSettings) -> Recording:
    """Find each signal's column, and read those columns."""
    notes = list(run.notes)
    implied = implied_names(run, given, notes)
    settings = given.replace(**implied)
    auto = settings.acceleration == "auto"
    optional = {"attitude", "armed", "acceleration"} if auto else {"attitude", "armed"}
    wanted = Wiring(settings.replace(acceleration="topic") if auto else settings)
    places = locate_all(run.sheets, wanted, optional, notes)
    loaded = _load(places, settings, optional, notes)
    sheets = list(loaded.values())
    columns = [SignalColumn(s, p, loaded[p.sheet]) for s, p in places.items() if p.sheet in loaded]
    velocities = {c.signal.name: c for c in columns if c.signal.role == "velocity"}
    angles = [c for c in columns if c.signal.role == "attitude" and c.filled.any()]

    notes += units.unconverted(velocities)
    if sheets[0].clock:
        stamps.read_clocks(sheets, settings.time_unit, run.name, notes)
    else:
        speeds = np.column_stack([column.values for column in velocities.values()])
        stamps.count_rows(sheets[0], speeds, settings, notes)
    implied["acceleration"] = units.acceleration_source(columns, velocities, settings, notes)
    unused = {"attitude", "armed", "acceleration" if implied["acceleration"] != "topic" else ""}
    splitter = _Splitter([c for c in columns if c.signal.role not in unused], sheets, wanted, notes)
    armed = next((c for c in columns if c.signal.role == "armed"), None)
    topics = [topic for rows in sheets for topic in splitter.topics(rows, armed)]
    splitter.channels |= units.of_commands(columns, splitter.channels)
    units.to_radians(angles, velocities, notes)
    notes += [note for angle in angles for note in angle.notes()]

    for rows in sheets:
        prefix = f"{rows.sheet.name}: " * (len(sheets) > 1)
        notes += [prefix + line for line in rows.skipped.notes(rows.sheet.row_word)]
    if splitter.channels != settings.channels:
        implied["channels"] = splitter.channels
    wiring, playlist = Wiring(given.replace(**implied)), Playlist(topics, angles, sheets)
    dropped = sum((rows.skipped.counts for rows in sheets), Counter(run.dropped))
    fed = {
        c.signal.name: f"{c.place.sheet.name}: " * (len(run.sheets) > 1)
        + ", ".join(c.place.sheet.names[column] for column in c.place.columns)
        for c in columns
        if c.signal.role != "acceleration" or implied["acceleration"] == "topic"
    }
    readings = partial(in_body_frame, wiring, playlist)
    live = {  # An autopilot's log stands in for these topics, and so will a bag that is made of it.
        name: entry_of(each)
        for name, each in given.channels.items()
        if each.topic and each.topic != settings.channels.get(name, each).topic
    }
    return Recording(run.name, implied, len(playlist), readings, notes, dropped, (), [], live, fed)


def _load(
    places: dict[Signal, Place], settings: SignalSettings, optional: set[str], notes: list[str]
) -> dict[Sheet, SheetRows]:
    """Load the columns in use, and the clocks. A sheet of optional signals costs only itself."""
    sheets, loaded = list(dict.fromkeys(place.sheet for place in places.values())), {}
    needed = {place.sheet for signal, place in places.items() if signal.role not in optional}
    for sheet in sheets:
        own = {signal: place for signal, place in places.items() if place.sheet is sheet}
        try:
            columns = {column for place in own.values() for column in place.columns}
            columns |= {c for signal in own if (c := validity_column(sheet, signal)) is not None}
            clock = find_clock(sheet, sheets, settings, columns, notes)
            rows = SheetRows(sheet, clock, columns)
            if not clock and sheet not in needed:
                raise _untimed(sheet)
            loaded[sheet] = rows
        except InputError as error:
            if sheet in needed:
                raise
            notes.append(f"left out: {error}")
    for sheet, rows in loaded.items():
        if len(loaded) > 1 and not rows.clock:
            raise _untimed(sheet)
    return loaded


class _Splitter:
    """Splits sheets into topics, one for each sensor. `channels` gains the topics that are new."""

    def __init__(
        self, columns: list[SignalColumn], sheets: list[SheetRows], wiring: Wiring, notes: list[str]
    ) -> None:
        self.channels = dict(wiring.settings.channels)
        self._columns, self._sheets, self._wiring, self._notes = columns, sheets, wiring, notes

    def topics(self, rows: SheetRows, armed: SignalColumn | None) -> list[TopicRows]:
        """Return one sheet's topics, and count the rows that they cannot use."""
        columns = [column for column in self._columns if column.rows is rows]
        known, is_lead = (rows.stamps != stamps.UNKNOWN) | (not rows.clock), rows is self._sheets[0]
        if sparse := _is_sparse(rows, columns):
            shares = [f"{column.signal.name} {column.filled.mean():.0%}" for column in columns]
            self._notes.append(
                f"empty cells are taken for sensors at their own rates; "
                f"rows filled: {listed(shares, 12)}"
            )
        for column in () if sparse else columns:  # A dense row stands or falls whole.
            known = column.sound(known)
        if armed and is_lead and not sparse:
            known = _while_armed(rows, known, armed)
        topics: list[TopicRows] = []
        for group in by_sensor(columns, sparse):
            sound = known & np.any([column.filled for column in group], axis=0)
            for column in group:
                sound = column.sound(sound)
            if armed and is_lead and sparse and not topics:
                sound = _while_armed(rows, sound, armed)
            if not len(usable := np.flatnonzero(sound)):
                names = ", ".join(column.signal.name for column in group)
                raise rows.unusable(f" with {names}" if known.any() else "")
            # Several sensors of one kind may be logged in turn, under the same time.
            first = np.diff(rows.stamps[usable], prepend=-1) != 0
            if not (is_lead or group[0].signal.hold) and first.mean() <= 2 / 3:
                usable = usable[first]
                cause = "rows share their times, so the first of each is read"
                self._notes.append(f"{rows.sheet.name}: {cause}")
            values = np.column_stack([column.values[usable] for column in group])
            topics.append(TopicRows(self._own_topic(group), rows, usable, values))
        rows.check_order(topics[0].usable if topics else known, is_lead, self._notes)
        return topics

    def _own_topic(self, group: list[SignalColumn]) -> str:
        """Return the group's topic. One that shares it with another sensor gets a new one."""
        topic = group[0].signal.topic
        if next(column for column in self._columns if column.signal.topic == topic) is group[0]:
            return topic
        stem = group[0].place.sheet.name if len(self._sheets) > 1 else topic
        taken = {*self._wiring.inputs, *(channel.topic for channel in self.channels.values())}
        options = (stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 3)))
        topic = next(option for option in options if option not in taken)
        for column in group:
            name, changes = column.signal.name, dict[str, Any](topic=topic, hold=column.signal.hold)
            changes["axes"] = self._wiring.axes_of(column.signal)
            changes["sampled"] = column.signal.sampled or None
            if column.place.angle is None:
                changes |= {"field": as_field(column.place.field), "joint": None}
            self.channels[name] = self.channels.get(name, Channel()).replace(**changes)
        return topic


def _while_armed(rows: SheetRows, usable: Mask, armed: SignalColumn) -> Mask:
    """Return those of the usable rows in which the vehicle is armed, and count the others."""
    if not (told := np.isfinite(armed.values)).any():
        return usable
    own = np.arange(len(usable))
    times, wanted = (own, own) if armed.rows is rows else (armed.rows.stamps, rows.stamps)
    disarmed = usable & (state_at(times[told], armed.values[told], wanted) <= 0)
    if disarmed.any():
        lines = rows.sheet.lines[disarmed].tolist()
        rows.skipped.add_all(lines, "disarmed", f"'{armed.place.name}' is false")
    return usable & ~disarmed


def _is_sparse(rows: SheetRows, columns: Sequence[SignalColumn]) -> bool:
    """Whether a sheet's sensors have their own rates, as they always have in PlotJuggler's."""
    incomplete = np.mean(~np.all([column.filled for column in columns], axis=0))
    return bool(rows.clock and (rows.sheet.names[rows.clock[0]] == "__time" or incomplete > 0.25))


def _untimed(sheet: Sheet) -> InputError:
    return InputError(
        f"{sheet.path}: nothing gives the time of {sheet.contents()}, which is needed "
        "to line them up with the other signals; add a time column of the same length, or set "
        "time_column"
    )
