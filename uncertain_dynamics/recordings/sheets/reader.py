"""One run's sheets as a recording: dense rows, sensors at their own rates, or a file per topic."""

from collections import Counter
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.recording import Recording
from uncertain_dynamics.recordings.sheets import stamps as stamping
from uncertain_dynamics.recordings.sheets.angles import says_degrees, to_radians
from uncertain_dynamics.recordings.sheets.checks import Series, unexplained_share
from uncertain_dynamics.recordings.sheets.clock import find_clock
from uncertain_dynamics.recordings.sheets.columns import (
    Place,
    locate,
    missing,
    require_distinct,
    validity_column,
)
from uncertain_dynamics.recordings.sheets.headings import listed, plain
from uncertain_dynamics.recordings.sheets.names import implied_names
from uncertain_dynamics.recordings.sheets.playlist import Playlist, Sensor
from uncertain_dynamics.recordings.sheets.sheet import Integers, Sheet, Workbook
from uncertain_dynamics.recordings.sheets.skipped import SkippedRows
from uncertain_dynamics.recordings.sheets.times import read_times
from uncertain_dynamics.recordings.sheets.values import SignalColumn, by_sensor
from uncertain_dynamics.signals.fields import as_field
from uncertain_dynamics.signals.kinematics import in_body_frame
from uncertain_dynamics.signals.settings import Channel, SignalSettings
from uncertain_dynamics.signals.wiring import Signal, Wiring

_SI_UNITS = {"", "ms", "ms1", "msec", "mps", "rads", "rads1", "radsec", "1s"}


def open_sheets(name: str, workbook: Workbook, settings: SignalSettings) -> Recording:
    """Find each signal's column, and read those columns."""
    workbook = replace(workbook, notes=list(workbook.notes))
    implied = implied_names(workbook, settings)
    run = _Run(name, workbook, settings.replace(**implied))
    implied["acceleration"] = run.acceleration
    if run.channels != settings.channels:
        implied["channels"] = run.channels
    wiring = Wiring(settings.replace(**implied))
    playlist = Playlist(run.sensors, run.angles, run.stamps, run.reversed)
    return Recording(
        name,
        implied,
        len(playlist),
        lambda: in_body_frame(wiring, playlist.readings()),
        run.notes,
        run.dropped,
    )


class _Run:
    """Works out what the sheets hold. The steps of `__init__` each need the ones before."""

    def __init__(self, name: str, workbook: Workbook, settings: SignalSettings) -> None:
        self.notes, self.dropped = workbook.notes, Counter(workbook.dropped)
        self.channels = dict(settings.channels)
        self.acceleration = settings.acceleration
        self.stamps: dict[Sheet, Integers] = {}
        self.reversed: set[Sheet] = set()
        self._settings = settings
        wanted = "topic" if settings.acceleration == "auto" else settings.acceleration
        self._wiring = Wiring(settings.replace(acceleration=wanted))
        places = self._locate(workbook.sheets)
        self._sheets = list(dict.fromkeys(place.sheet for place in places.values()))
        self._skipped = dict[Sheet, SkippedRows]()
        clocks = self._load_all(places)
        self._sheets = list(clocks)
        places = {signal: place for signal, place in places.items() if place.sheet in clocks}
        columns = [SignalColumn(signal, place) for signal, place in places.items()]
        self._columns = [column for column in columns if column.signal.role != "attitude"]
        self._velocities = {c.signal.name: c for c in columns if c.signal.role == "velocity"}
        self.angles = [c for c in columns if c.signal.role == "attitude" and c.filled.any()]
        self._timed = all(clocks.values())
        self._note_units()
        if self._timed:
            self._read_clocks(name, clocks)
        elif len(clocks) > 1:
            raise _untimed(next(sheet for sheet, clock in clocks.items() if not clock))
        else:
            self._count_rows()
        self._settle_acceleration()
        self.sensors = [s for sheet in self._sheets for s in self._sensors(sheet, clocks[sheet])]
        to_radians(self.angles, self._velocities, self.stamps, self.notes)
        for sheet, skipped in self._skipped.items():
            prefix = f"{sheet.name}: " * (len(self._sheets) > 1)
            self.notes += [prefix + line for line in skipped.notes(sheet.row_word)]
            self.dropped += skipped.counts

    def _locate(self, sheets: list[Sheet]) -> dict[Signal, Place]:
        found = {signal: locate(sheets, self._wiring, signal) for signal in self._wiring.signals}
        optional = "acceleration" if self.acceleration == "auto" else None
        if absent := [s.name for s, place in found.items() if not place and s.role != optional]:
            raise missing(sheets, absent)
        others = self._settings.velocities + self._settings.thrusters
        for signal in self._wiring.attitude:
            try:
                if signal.name not in others:
                    found[signal] = locate(sheets, self._wiring, signal)
            except InputError as error:
                self.notes.append(f"the attitude has no {signal.name}: {error}")
            if signal.channel.field and found.get(signal, True) is None:
                self.notes.append(
                    f"the attitude has no {signal.name}: no column '{signal.channel.field}'"
                )
        places = {signal: place for signal, place in found.items() if place}
        require_distinct(places)
        if inferred := [
            f"{signal.name} from '{place.name}'"
            for signal, place in places.items()
            if signal.joint
            and plain(place.name) != plain(signal.name)
            and not plain(place.name).endswith(plain(signal.joint + signal.field.text))
        ]:
            self.notes.append(f"joints are read from columns of other names: {', '.join(inferred)}")
        used = {place.sheet.path for place in places.values()}
        if unused := list(dict.fromkeys(str(s.path) for s in sheets if s.path not in used)):
            self.notes.append(f"left out: {', '.join(unused)}: no signal is read from there")
        return places

    def _load_all(self, places: dict[Signal, Place]) -> dict[Sheet, tuple[int, ...]]:
        """Return each sheet's clock. One that the run can do without costs only itself."""
        optional = ("attitude", "acceleration" if self.acceleration == "auto" else None)
        needed = {place.sheet for signal, place in places.items() if signal.role not in optional}
        clocks = {}
        for sheet in self._sheets:
            try:
                clock = self._load(sheet, places)
                if not clock and sheet not in needed:
                    raise _untimed(sheet)
                clocks[sheet] = clock
            except InputError as error:
                if sheet in needed:
                    raise
                self._skipped.pop(sheet, None)
                self.notes.append(f"left out: {error}")
        return clocks

    def _load(self, sheet: Sheet, places: dict[Signal, Place]) -> tuple[int, ...]:
        """Read the sheet's columns in use, and return those of its clock."""
        own = {signal: place for signal, place in places.items() if place.sheet is sheet}
        columns = {column for place in own.values() for column in place.columns}
        columns |= {c for signal in own if (c := validity_column(sheet, signal)) is not None}
        alone = len(self._sheets) == 1
        clock = find_clock(sheet, self._with_own_time_column(sheet), columns, alone, self.notes)
        sheet.load(columns, clock)
        self._skipped[sheet] = deepcopy(sheet.malformed)
        if not len(sheet.lines) and not sheet.malformed.counts:
            raise InputError(f"{sheet.path} has a header but no rows; give a file with data")
        if not len(sheet.lines):
            raise self._unusable(sheet)
        return clock

    def _with_own_time_column(self, sheet: Sheet) -> SignalSettings:
        """`time_column` may be meant for another of the run's sheets."""
        name = self._settings.time_column.partition(",")[0].strip()
        holders = [each for each in self._sheets if each.find_or_count(name) is not None]
        if holders and sheet not in holders:
            return self._settings.replace(time_column="auto")
        return self._settings

    def _read_clocks(self, name: str, clocks: dict[Sheet, tuple[int, ...]]) -> None:
        unit = self._settings.time_unit
        read = [read_times(sheet, clock, unit, self.notes) for sheet, clock in clocks.items()]
        fitted = stamping.fitted_stamps([times for times, _ in read], name)
        for sheet, stamps, (_, cells) in zip(clocks, fitted, read, strict=True):
            self.stamps[sheet] = stamps
            if len(bad := np.flatnonzero(stamps == stamping.UNKNOWN)):
                cell = cells.get(int(bad[0]))
                detail = "the time is " + (
                    "far from its neighbours'" if cell is None else repr(cell)
                )
                self._skipped[sheet].add_all(sheet.lines[bad].tolist(), "bad_time", detail)

    def _count_rows(self) -> None:
        velocities = np.column_stack([column.values for column in self._velocities.values()])
        rows = np.flatnonzero(np.isfinite(velocities).all(axis=1))
        (sheet,) = self._sheets
        self.stamps[sheet] = stamping.counted_stamps(
            sheet, rows, velocities[rows], self._settings, self.notes
        )

    def _settle_acceleration(self) -> None:
        columns = {c.signal.name: c for c in self._columns if c.signal.role == "acceleration"}
        if self.acceleration == "auto":
            names = self._settings.accelerations
            absent = [n for n in names if n not in columns or not columns[n].filled.any()]
            if 0 < len(absent) < len(names):
                self.notes.append(
                    f"no values for {', '.join(absent)}: all velocities are differentiated"
                )
            self.acceleration = "differentiate" if absent else "topic"
        if self.acceleration == "topic" and (strangers := self._no_derivatives(columns)):
            cure = "set acceleration to differentiate"
            if self._settings.acceleration == "auto":
                self.acceleration, cure = (
                    "differentiate",
                    "the velocities are differentiated instead",
                )
            self.notes.append(f"{'; '.join(strangers)}; {cure}")
        if self.acceleration == "differentiate":
            self._columns = [c for c in self._columns if c.signal.role != "acceleration"]

    def _no_derivatives(self, accelerations: dict[str, SignalColumn]) -> list[str]:
        found = []
        for name, velocity in self._velocities.items():
            column = accelerations[f"{name}dot"]
            series = [Series.of(self.stamps[c.sheet], c.values) for c in (velocity, column)]
            if not velocity.signal.channel.differentiate and (
                share := unexplained_share(series[0], series[1], self._timed)
            ):
                found.append(
                    f"'{column.place.name}' is not the derivative of '{velocity.place.name}' "
                    f"(it misses {min(share, 1):.0%} of its changes)"
                )
        return found

    def _sensors(self, sheet: Sheet, clock: tuple[int, ...]) -> list[Sensor]:
        columns = [column for column in self._columns if column.sheet is sheet]
        known, skipped = self.stamps[sheet] != stamping.UNKNOWN, self._skipped[sheet]
        sparse = bool(clock) and (
            sheet.names[clock[0]] == "__time"  # PlotJuggler's
            or np.mean(~np.all([column.filled for column in columns], axis=0)) > 0.25
        )
        if sparse:
            shares = [f"{column.signal.name} {column.filled.mean():.0%}" for column in columns]
            self.notes.append(
                f"empty cells are taken for sensors at their own rates; "
                f"rows filled: {listed(shares, 12)}"
            )
        else:  # A row stands or falls whole.
            known = known if clock else np.ones_like(known)
            for column in columns:
                known = column.count_flaws(known, skipped)
        sensors = []
        for topic in dict.fromkeys(column.signal.topic for column in columns):
            for group in by_sensor([c for c in columns if c.signal.topic == topic], sparse):
                usable = known & np.any([column.filled for column in group], axis=0)
                for column in group:
                    usable = column.count_flaws(usable, skipped)
                if not len(rows := np.flatnonzero(usable)):
                    names = ", ".join(column.signal.name for column in group)
                    raise self._unusable(sheet, f" with {names}" if known.any() else "")
                if sheet is not self._sheets[0] and not group[0].signal.hold:
                    rows = self._one_per_stamp(sheet, rows)
                values = np.column_stack([column.values[rows] for column in group])
                sensors.append(Sensor(self._own_topic(group), sheet, rows, values))
        stamps = self.stamps[sheet][sensors[0].rows if sensors else known]
        if stamping.runs_backward(sheet, stamps, sheet is self._sheets[0], self.notes):
            self.reversed.add(sheet)
        return sensors

    def _one_per_stamp(self, sheet: Sheet, rows: Integers) -> Integers:
        """Several sensors of one kind may be logged in turn, under the same time."""
        first = np.diff(self.stamps[sheet][rows], prepend=-1) != 0
        if first.mean() > 2 / 3:
            return rows
        self.notes.append(f"{sheet.name}: rows share their times, so the first of each is read")
        return np.compress(first, rows)

    def _own_topic(self, group: list[SignalColumn]) -> str:
        """Return the group's topic. One that shares it with another sensor gets a new one."""
        topic, sheet = group[0].signal.topic, group[0].sheet
        if next(column for column in self._columns if column.signal.topic == topic) is group[0]:
            return topic
        stem = sheet.name if len(self._sheets) > 1 else topic
        taken = {*self._wiring.inputs, *(channel.topic for channel in self.channels.values())}
        options = (stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 3)))
        topic = next(option for option in options if option not in taken)
        for column in group:
            signal, changes = column.signal, dict[str, Any](topic=topic, hold=column.signal.hold)
            if column.place.angle is None:
                changes |= {"field": as_field(column.place.field), "joint": None}
            self.channels[signal.name] = self.channels.get(signal.name, Channel()).replace(
                **changes
            )
        return topic

    def _note_units(self) -> None:
        for name, column in self._velocities.items():
            unit, channel = column.place.unit, column.signal.channel
            if channel.factor != 1:
                continue
            if says_degrees(column.place.name, unit):
                self.notes.append(
                    f"{name} is in {unit or 'degrees'} and is not converted; "
                    f"set channels.{name}.degrees to true"
                )
            elif plain(unit) not in _SI_UNITS and not channel.differentiate:
                self.notes.append(
                    f"{name} is in {unit} and is not converted; "
                    f"set channels.{name}.scale to get m/s or rad/s"
                )

    def _unusable(self, sheet: Sheet, qualifier: str = "") -> InputError:
        cause = "".join(f"; {note}" for note in self._skipped[sheet].notes(sheet.row_word)[:1])
        return InputError(
            f"{sheet.path} has no usable row{qualifier}{cause}; "
            "give each row one number per column, and quote any decimal commas"
        )


def _untimed(sheet: Sheet) -> InputError:
    return InputError(
        f"{sheet.path}: nothing gives the time of {sheet.contents()}, which is needed "
        "to line them up with the other signals; add a time column or set time_column"
    )
