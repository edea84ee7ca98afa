"""A signal's values in its sheet, and which rows can be used."""

import math
from collections.abc import Sequence

import numpy as np

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.recordings.sheets.columns import Place, validity_column
from uncertain_dynamics.recordings.sheets.sheet import Mask
from uncertain_dynamics.recordings.sheets.stamps import SheetRows
from uncertain_dynamics.signals.attitude import attitudes_of
from uncertain_dynamics.signals.reading.signal import Signal

_SHARED_ROWS = 0.75  # Columns that are filled together this often come from one sensor.


class SignalColumn:
    """The column that feeds one signal. Its arrays are (rows,).

    Attributes:
        values: After offset and scale; NaN where there is no usable one.
        filled: Where the file has anything but an empty cell or NaN.
    """

    def __init__(self, signal: Signal, place: Place, rows: SheetRows) -> None:
        self.signal, self.place, self.rows, self._sheet = signal, place, rows, place.sheet
        columns = [self._sheet.cells(column) for column in place.columns]
        raw, blank, text = columns[0]
        if place.angle is not None:
            raw = attitudes_of(np.column_stack([each.values for each in columns]))[:, place.angle]
        with np.errstate(over="ignore", invalid="ignore"):
            self._scaled: Floats = signal.scaled(raw)
        self.filled: Mask = text | ~np.isnan(raw)
        self._flaws = {
            "missing_value": blank,
            "not_a_number": text & np.isnan(raw) if signal.role == "armed" else text,
            "invalid": self._invalid(raw),
            "non_finite": ~np.isfinite(self._scaled),
            "out_of_range": np.abs(self._scaled) > LARGEST_VALUE,
        }
        self.values: Floats = np.where(np.any([*self._flaws.values()], 0), math.nan, self._scaled)

    def sound(self, rows: Mask) -> Mask:
        """Return those of the rows in which it has a usable value, and count the others."""
        for reason, flawed in self._flaws.items():
            if len(found := np.flatnonzero(rows & flawed)):
                lines = self._sheet.lines[found].tolist()
                self.rows.skipped.add_all(lines, reason, self._detail(reason, int(found[0])))
                rows = rows & ~flawed
        return rows

    def notes(self) -> list[str]:
        """Name the cells of an angle that are no numbers. They cost no row, so none is counted."""
        rows = np.flatnonzero(self._flaws["not_a_number"])
        return [
            f"{self.signal.name} is no number in {len(rows)} of its rows, from "
            f"{self._sheet.row_word} {self._sheet.lines[row]} ({self._detail('not_a_number', row)})"
            for row in rows[:1].tolist()
        ]

    def _detail(self, reason: str, row: int) -> str:
        if reason == "invalid":
            return f"{self.signal.name} is marked as invalid"
        if reason in ("missing_value", "not_a_number"):
            return f"{self.place.name} is {self._sheet.texts(self.place.columns[0])[row][:40]!r}"
        return f"{self.signal.name} is {self._scaled[row]:g}"

    def _invalid(self, raw: Floats) -> Mask:
        sentinel = self.signal.channel.invalid_value
        if (column := validity_column(self._sheet, self.signal)) is not None:
            flags = self._sheet.cells(column).values
            if not self.signal.needs_lock:
                return np.asarray((flags == (sentinel or 0)) | np.isnan(flags))
            return np.asarray((flags == 0) & (flags > 0).any())  # It may never have been set.
        # One output that is off must not cost the others, so the sampler judges those.
        if sentinel is None or self.signal.scaled(sentinel) == self.signal.disabled:
            return np.zeros(len(raw), bool)
        return np.asarray(raw == sentinel)


def by_sensor(columns: Sequence[SignalColumn], sparse: bool) -> list[list[SignalColumn]]:
    """Group one sheet's columns by topic and latency, and by their rows if it is `sparse`."""
    topics: dict[str, list[list[SignalColumn]]] = {}
    for column in columns:
        for group in (groups := topics.setdefault(column.signal.topic, [])):
            both, either = column.filled & group[0].filled, column.filled | group[0].filled
            together = not sparse or both.sum() >= _SHARED_ROWS * either.sum()
            if together and column.signal.channel.latency == group[0].signal.channel.latency:
                group.append(column)
                break
        else:
            groups.append([column])
    return [group for groups in topics.values() for group in groups]
