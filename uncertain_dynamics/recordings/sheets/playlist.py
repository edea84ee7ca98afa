"""The readings of a run's sensors, merged in the order in which they were recorded."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.recordings.sheets.sheet import Integers
from uncertain_dynamics.recordings.sheets.stamps import UNKNOWN, SheetRows, recorded_order
from uncertain_dynamics.recordings.sheets.values import SignalColumn
from uncertain_dynamics.signals.attitude import turn
from uncertain_dynamics.signals.types import SECOND, Reading

_LONGEST_BRIDGE = SECOND * 3 // 2  # between two values of an angle


class TopicRows(NamedTuple):
    """The `usable` rows (n,) of one input among its sheet's, and their `values` (n, signals)."""

    topic: str
    rows: SheetRows
    usable: Integers
    values: Floats


class Playlist:
    """A run's readings as arrays. Those of the first topic carry the attitude."""

    def __init__(
        self,
        topics: Sequence[TopicRows],
        angles: Sequence[SignalColumn],
        sheets: Sequence[SheetRows],
    ) -> None:
        places, stamps = _merged(sheets)
        self._topics = [(each.topic, each.rows.stamps[each.usable], each.values) for each in topics]
        own = [places[each.rows][each.usable] for each in topics]
        # For each reading, its topic and its row there.
        entries = [np.c_[np.full(len(p), index), np.arange(len(p))] for index, p in enumerate(own)]
        order = np.argsort(np.concatenate(own), kind="stable")
        self._entries = np.vstack(entries, dtype=np.int32)[order]
        self._attitudes = np.full((len(own[0]), 3), 0.0 if angles else math.nan)
        for column in angles:
            rows = np.flatnonzero(np.isfinite(column.values) & (places[column.rows] >= 0))
            rows = rows[np.argsort(places[column.rows][rows])]
            self._attitudes[:, column.signal.column] = _angle_at(
                stamps, column.values[rows], places[column.rows][rows], own[0]
            )

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Reading]:
        for index, row in map(np.ndarray.tolist, self._entries):
            topic, stamps, values = self._topics[index]
            angles = [math.nan] if index else self._attitudes[row].tolist()
            attitude = None if math.isnan(sum(angles)) else (angles[0], angles[1], angles[2])
            yield Reading(topic, int(stamps[row]), tuple(values[row].tolist()), attitude)


def _merged(sheets: Sequence[SheetRows]) -> tuple[dict[SheetRows, Integers], Integers]:
    """Return each row's place among all sheets' rows (-1 without a time), and their stamps."""
    timed = {s: np.flatnonzero(s.stamps != UNKNOWN)[:: -1 if s.backward else 1] for s in sheets}
    columns = [sheet.stamps[rows] for sheet, rows in timed.items()]
    order = recorded_order(columns) if len(columns) > 1 else np.arange(len(columns[0]))
    ranks, places = np.argsort(order), {}
    for sheet, rows in timed.items():
        places[sheet] = np.full(len(sheet.stamps), -1)
        places[sheet][rows], ranks = ranks[: len(rows)], ranks[len(rows) :]
    return places, np.concatenate(columns)[order]


def _angle_at(stamps: Integers, values: Floats, places: Integers, wanted: Integers) -> Floats:
    """Interpolate an angle between its neighbours in recorded order. NaN where it is unknown.

    `stamps` (all,) is in that order. The angle's `values` (n,) lie at `places` (n,) in it.
    """
    if not len(places):
        return np.full(len(wanted), math.nan)
    after = np.searchsorted(places, wanted).clip(max=len(places) - 1)
    before = (np.searchsorted(places, wanted, side="right") - 1).clip(min=0)
    now, start, end = stamps[wanted], stamps[places[before]], stamps[places[after]]
    between = (start <= now) & (now <= end) & (end - start <= _LONGEST_BRIDGE)
    first, last = values[before], values[after]
    angle = first + turn(first, last) * (now - start) / np.maximum(end - start, 1)
    found: Floats = np.select([now == start, now == end, between], [first, last, angle], math.nan)
    return found
