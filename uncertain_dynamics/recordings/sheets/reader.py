"""Vehicle logs in CSV files: dense rows of named columns, or PlotJuggler's sparse exports."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats, RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.csv.table import Row, TextTable, is_blank, plain
from uncertain_dynamics.recordings.recording import Recording
from uncertain_dynamics.recordings.sheets import columns as csv_columns
from uncertain_dynamics.recordings.sheets import stamps as csv_stamps
from uncertain_dynamics.recordings.sheets.skipped import SkippedRows
from uncertain_dynamics.recordings.sheets.times import find_time, read_times
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import Reading
from uncertain_dynamics.signals.wiring import Signal, Wiring

_ANGLES = ("roll", "pitch", "yaw")
_SI_UNITS = {"", "ms", "ms1", "msec", "mps", "rads", "rads1", "radsec", "1s"}


def open_csv(path: Path, settings: SignalSettings) -> Recording:
    """Read a CSV file with one column per signal."""
    table = TextTable(path, settings.decimal_mark)
    notes: list[str] = []
    implied = csv_columns.implied_settings(table, settings, notes)
    wiring = Wiring(settings.replace(**implied))
    log = _Log(table, wiring, notes)
    if log.time_column is None:
        stamps, values = log.read_untimed()
    else:
        stamps, values = log.read_timed(log.time_column)
    angles = [None if name in wiring.settings.thrusters else table.find(name) for name in _ANGLES]
    attitudes = [_attitude(table, row, angles) for row in log.kept]
    layout = [(topic, [s.column for s in wiring.inputs[topic].signals]) for topic in wiring.inputs]

    def readings() -> Iterator[Reading]:
        for stamp, array, attitude in zip(stamps, values, attitudes, strict=True):
            row = array.tolist()
            for topic, columns in layout:
                if not math.isnan(row[columns[0]]):
                    pose = attitude if topic == wiring.lead else None
                    yield Reading(topic, stamp, tuple(row[column] for column in columns), pose)

    length = int(np.isfinite(values[:, [columns[0] for _, columns in layout]]).sum())
    notes += log.skipped.notes()
    return Recording(path.name, implied, length, readings, notes, log.skipped.counts)


def _attitude(
    table: TextTable, row: Row, columns: list[int | None]
) -> tuple[float, float, float] | None:
    try:
        roll, pitch, yaw = (0.0 if c is None else float(table.numeral(row, c)) for c in columns)
    except RejectedError:
        return None
    return None if columns == [None] * 3 else (roll, pitch, yaw)


class _Log:
    """Turns rows into stamps and (rows, signals) values. NaN marks an input absent from a row."""

    def __init__(self, table: TextTable, wiring: Wiring, notes: list[str]) -> None:
        self.table, self.wiring, self.notes = table, wiring, notes
        self.skipped = SkippedRows()
        self.columns = csv_columns.signal_columns(table, wiring)
        self.flags = [csv_columns.validity_column(table, signal) for signal in wiring.signals]
        self.time_column = find_time(table, wiring.settings.time_column)
        if self.time_column in self.columns:
            self.time_column = None
        self._note_units()
        self.rows: list[Row] = []
        self.slots: list[int] = []
        for slot, row in enumerate(table.rows()):
            if len(row.cells) == len(table.columns):
                self.rows.append(row)
                self.slots.append(slot)
            else:
                detail = f"{len(table.columns)} cells expected, {len(row.cells)} found"
                self.skipped.add(row.line, "wrong_size", detail)
        if not self.rows and not self.skipped.counts:
            raise InputError(f"{table.path} has a header but no rows; give a file with data")
        if not self.rows:
            raise self._unusable()

    def read_untimed(self) -> tuple[list[int], Floats]:
        kept, values = self._values(list(range(len(self.rows))), sparse=False)
        settings = self.wiring.settings
        stamps = csv_stamps.counted_stamps(
            [self.rows[index] for index in kept],
            [self.slots[index] for index in kept],
            values[:, : len(settings.velocities)],
            settings,
            self.notes,
        )
        return stamps, values

    def read_timed(self, column: int) -> tuple[list[int], Floats]:
        times, notes = read_times(self.table, column, self.rows, self.wiring.settings.time_unit)
        self.notes += notes
        known: dict[int, int] = {}
        for index, stamp in enumerate(csv_stamps.fitted_stamps(times)):
            if stamp is None:
                row = self.rows[index]
                self.skipped.add(row.line, "bad_time", f"the time is {row.cells[column][:40]!r}")
            else:
                known[index] = stamp
        partial_rows = sum(bool(self._absent_inputs(row)) for row in self.rows)
        sparse = self.table.columns[column].name == "__time" or 4 * partial_rows > len(self.rows)
        kept, values = self._values(list(known), sparse)
        stamps = [known[index] for index in kept]
        lead = [stamps[index] for index in np.flatnonzero(np.isfinite(values[:, 0]))]
        if csv_stamps.runs_backward(self.table, lead, self.notes):
            self.kept.reverse()
            return stamps[::-1], values[::-1]
        return stamps, values

    def _values(self, indices: list[int], sparse: bool) -> tuple[list[int], Floats]:
        """Return those of the rows that are usable, and their values."""
        kept: list[int] = []
        values = np.empty((len(indices), len(self.columns)))
        for index in indices:
            row = self.rows[index]
            absent = self._absent_inputs(row) if sparse else []
            try:
                values[len(kept)] = [
                    math.nan if signal.topic in absent else self._value(row, signal)
                    for signal in self.wiring.signals
                ]
            except RejectedError as error:
                self.skipped.add(row.line, error.reason, str(error))
            else:
                kept.append(index)
        values = values[: len(kept)]
        self.kept = [self.rows[index] for index in kept]
        if empty := [s.name for s in self.wiring.signals if np.isnan(values[:, s.column]).all()]:
            raise self._unusable(f" with {', '.join(empty)}" if kept else "")
        return kept, values

    def _absent_inputs(self, row: Row) -> list[str]:
        return [
            topic
            for topic, source in self.wiring.inputs.items()
            if all(is_blank(row.cells[self.columns[signal.column]]) for signal in source.signals)
        ]

    def _value(self, row: Row, signal: Signal) -> float:
        raw = float(self.table.numeral(row, self.columns[signal.column]))
        flag, sentinel = self.flags[signal.column], signal.channel.invalid_value
        if raw == sentinel if flag is None else self._flag(row, flag) == (sentinel or 0):
            raise RejectedError("invalid", f"{signal.name} is marked as invalid")
        value: float = signal.scaled(raw)
        if not abs(value) <= LARGEST_VALUE:
            reason = "out_of_range" if math.isfinite(value) else "non_finite"
            raise RejectedError(reason, f"{signal.name} is {value:g}")
        return value

    def _flag(self, row: Row, column: int) -> float:
        word = row.cells[column].lower()
        if word in ("true", "false"):
            return word == "true"
        return float(self.table.numeral(row, column))

    def _note_units(self) -> None:
        for signal in self.wiring.signals:
            unit = self.table.columns[self.columns[signal.column]].unit
            foreign = plain(unit) not in _SI_UNITS
            if foreign and signal.role == "velocity" and signal.channel.scale == 1:
                self.notes.append(
                    f"{signal.name} is in {unit} and is not converted; "
                    f"set channels.{signal.name}.scale to get m/s or rad/s"
                )

    def _unusable(self, qualifier: str = "") -> InputError:
        cause = "".join(f"; {note}" for note in self.skipped.notes()[:1])
        return InputError(
            f"{self.table.path} has no usable row{qualifier}{cause}; "
            "give each row one number per column, and quote any decimal commas"
        )
