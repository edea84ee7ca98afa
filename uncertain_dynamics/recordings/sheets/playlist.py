"""The readings of a run's sensors, merged in the order in which they were recorded."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.recordings.sheets.angles import angle_at
from uncertain_dynamics.recordings.sheets.sheet import Integers, Sheet
from uncertain_dynamics.recordings.sheets.stamps import UNKNOWN, recorded_order
from uncertain_dynamics.recordings.sheets.values import SignalColumn
from uncertain_dynamics.signals.types import Reading

_BATCH = 4096


class Sensor(NamedTuple):
    """The usable `rows` (n,) of one input in its sheet, and their `values` (n, signals)."""

    topic: str
    sheet: Sheet
    rows: Integers
    values: Floats


class Playlist:
    """Holds arrays alone, so that the sheets can be let go. The first sensor gets the attitude."""

    def __init__(
        self,
        sensors: Sequence[Sensor],
        angles: Sequence[SignalColumn],
        stamps: Mapping[Sheet, Integers],
        backward: Collection[Sheet],
    ) -> None:
        places, self._stamps = _merged(stamps, backward)
        self._topics = [sensor.topic for sensor in sensors]
        self._values = [sensor.values for sensor in sensors]
        own_places = [places[sensor.sheet][sensor.rows] for sensor in sensors]
        order = np.argsort(np.concatenate(own_places), kind="stable")
        self._entries = np.vstack(
            [
                np.column_stack([np.full(len(each), index), np.arange(len(each)), each])
                for index, each in enumerate(own_places)
            ]
        ).astype(np.int32)[order]
        self._attitudes = np.zeros((len(own_places[0]), 3)) if angles else None
        for column in angles:
            rows = np.flatnonzero(np.isfinite(column.values) & (places[column.sheet] >= 0))
            rows = rows[np.argsort(places[column.sheet][rows])]
            assert self._attitudes is not None
            self._attitudes[:, column.signal.column] = angle_at(
                self._stamps, column.values[rows], places[column.sheet][rows], own_places[0]
            )

    def __len__(self) -> int:
        return len(self._entries)

    def readings(self) -> Iterator[Reading]:
        """Start a pass."""
        for start in range(0, len(self), _BATCH):
            entries = self._entries[start : start + _BATCH]
            stamps = self._stamps[entries[:, 2]].tolist()
            for (sensor, row, _), stamp in zip(entries.tolist(), stamps, strict=True):
                attitude = None
                if sensor == 0 and self._attitudes is not None:
                    roll, pitch, yaw = self._attitudes[row].tolist()
                    attitude = None if math.isnan(roll + pitch + yaw) else (roll, pitch, yaw)
                values = tuple(self._values[sensor][row].tolist())
                yield Reading(self._topics[sensor], stamp, values, attitude)


def _merged(
    stamps: Mapping[Sheet, Integers], backward: Collection[Sheet]
) -> tuple[dict[Sheet, Integers], Integers]:
    """Return each row's place among all sheets' rows (-1 without a time), and their stamps."""
    rows = {
        sheet: np.flatnonzero(own != UNKNOWN)[:: -1 if sheet in backward else 1]
        for sheet, own in stamps.items()
    }
    columns = [stamps[sheet][own] for sheet, own in rows.items()]
    order = recorded_order(columns) if len(columns) > 1 else np.arange(len(columns[0]))
    ranks, places = np.argsort(order), {}
    for sheet, own in rows.items():
        places[sheet] = np.full(len(stamps[sheet]), -1)
        places[sheet][own], ranks = ranks[: len(own)], ranks[len(own) :]
    return places, np.concatenate(columns)[order]
