"""Every number of a table or a bag as a named series, on one grid of a bounded number of rows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np

from uncertain_dynamics.core.arrays import MOST_CHANNELS, Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.drafts.evidence import STEP
from uncertain_dynamics.recordings.drafts.names import Meaning, meaning
from uncertain_dynamics.recordings.sheets.clock import find_clock
from uncertain_dynamics.recordings.sheets.columns import Place
from uncertain_dynamics.recordings.sheets.headings import natural_order, plain
from uncertain_dynamics.recordings.sheets.names import is_other_quantity
from uncertain_dynamics.recordings.sheets.sheet import Run, Sheet
from uncertain_dynamics.recordings.sheets.stamps import SheetRows, fitted_stamps
from uncertain_dynamics.recordings.sheets.times import read_times
from uncertain_dynamics.signals.screen import SLOWEST_SENSOR
from uncertain_dynamics.signals.settings import AXES, SignalSettings
from uncertain_dynamics.signals.types import SECOND

BLOCK, RUN_SPACING = 30.0, 2.0**32  # s. The grid is made of whole blocks.
_MOST_BLOCKS, _MOST_CELLS = 40, 10**7
_SLOWEST = SLOWEST_SENSOR / SECOND


class Origin(NamedTuple):
    """Where a series is. A lone table has no `topic`."""

    topic: str
    field: str
    unit: str = ""
    joint: str = ""


class Series:
    """One column or field, from `points` (n, 2) of seconds and value.

    Attributes:
        raw: (n,) the values as they came.
        held, values: On the grid: the latest value, and one interpolated, which is NaN in a gap.
        changes: How often its value changes.
        stepped: It stands for seconds on end, as a setpoint does and no sensor.
    """

    def __init__(self, origin: Origin, points: Floats, grid: Floats, namespace: str) -> None:
        self.topic, self.field, self.unit, self.joint = origin
        self.entry = {k: v for k, v in origin._asdict().items() if v and k != "unit"}
        self.label = " ".join(self.entry.values())
        path = f"/{self.joint}/" * bool(self.joint) + self.field
        path += " rpm" * (plain(self.unit) in ("rpm", "rps"))
        self.meaning = meaning(self.topic.removeprefix(namespace), path)
        times, self.raw = points[np.diff(np.maximum.accumulate(points[:, 0]), prepend=-1) > 0].T
        before = (np.searchsorted(times, grid + 1e-4) - 1).clip(0)
        self.held = np.where(np.isnan(grid), np.nan, self.raw[before])
        steps = np.diff(times, append=np.inf)
        known = (steps[before] <= max(_SLOWEST, 2 * np.median(steps))) & (grid >= times[0])
        self.values = np.where(known, np.interp(grid, times, self.raw), np.nan)
        self.changes = int(np.count_nonzero(np.diff(self.raw)))
        stands = np.diff(np.r_[times[0], times[1:][np.diff(self.raw) != 0], times[-1]])
        if len(times) > 30 and 1e6 * np.ptp(self.raw - (times - times[0])) < np.ptp(times):
            self.meaning = Meaning("other")  # a copy of the time
        self.stepped = np.median(stands) > _SLOWEST and 3 * len(stands) < len(times)


def grid_over(blocks: Iterable[float]) -> Floats:
    """Return times `STEP` apart in some of these blocks. A NaN parts two that do not touch."""
    starts = np.unique(list(blocks))
    starts = starts[:: max(-(-len(starts) // _MOST_BLOCKS), 1)]
    times = (starts[:, None] * BLOCK + np.arange(0, BLOCK, STEP)).ravel()
    return np.insert(times, 1 + np.flatnonzero(np.diff(times) > 2 * STEP), np.nan)


def on_grid(points: Mapping[Origin, Any], grid: Floats) -> list[Series]:
    """Return the series that have a value, from each one's rows of seconds and value."""
    arrays = {o: np.vstack(points[o]) for o in sorted(points, key=lambda o: natural_order(o.topic))}
    usable = {o: each[(np.abs(each) < 1e12).all(axis=1)] for o, each in arrays.items()}
    # What all topics start with names the vehicle or the trial, and no signal.
    namespace = re.sub(r"[^\W_]*$", "", commonprefix([o.topic for o in usable]))  # noqa: RUF071
    series = [Series(o, each, grid, namespace) for o, each in usable.items() if len(each)]
    signals = {(each.topic, each.field) for each in series if each.meaning.quantity != "other"}
    for each in series:  # Simulink keeps a signal as a matrix of time and value.
        stem = each.field.removesuffix("[1]")
        if stem != each.field and signals.isdisjoint((each.topic, f"{stem}[{i}]") for i in (0, 2)):
            each.meaning = meaning(each.topic.removeprefix(namespace), stem)
    ahead = {each.meaning.family for each in series if each.meaning.quantity == "u"}
    for each in (s for s in series if s.meaning.beside_surge and s.meaning.family in ahead):
        each.meaning = Meaning(each.meaning.beside_surge, each.meaning.family)
    return series


def table_series(
    runs: Sequence[Run], settings: SignalSettings, problems: list[str]
) -> tuple[list[Series], list[str]]:
    """Return the series of the runs' sheets, and the heading of each time column."""
    points, clocks, blocks = defaultdict[Origin, list[Floats]](list), [], set[float]()
    for index, run in enumerate(runs):
        timed = {}
        for sheet in run.sheets:
            with _noting(problems, sheet):
                clock = find_clock(sheet, run.sheets, settings, (), [])
                opened = SheetRows(sheet, clock, clock or [0])
                if clock or len(run.sheets) == 1:
                    counted = (sheet.slots * round(settings.sample_period * SECOND)).tolist()
                    times = read_times(sheet, clock, settings.time_unit, []) if clock else counted
                    timed[opened] = times
        stamps = fitted_stamps([*timed.values()], run.name) if timed else []
        for opened, own in zip(timed, stamps, strict=True):
            sheet, clock = opened.sheet, opened.clock
            clocks += [",".join(sheet.names[c] or str(c) for c in clock)] * bool(clock)
            rows = np.flatnonzero(own >= 0)
            rows = rows[:: -1 if np.sign(np.diff(own[rows])).sum() < 0 else 1]
            seconds = own[rows] / SECOND + index * RUN_SPACING
            blocks.update(np.unique(seconds // BLOCK))
            topic = sheet.name * (len(run.sheets) > 1)
            columns = [c for c, name in enumerate(sheet.names) if c not in clock and name]
            axes = (c for c in columns if plain(sheet.names[c]) in AXES)
            columns = sorted({*columns} - {c for c in axes if is_other_quantity(sheet, c)})
            if len(columns) > (room := max(_MOST_CELLS // len(own), 30)):
                columns.sort(key=lambda c: not meaning(topic, sheet.names[c]).quantity)
            sheet.load(columns[:room])
            for place in (Place(sheet, (column,)) for column in columns[:room]):
                with _noting(problems, sheet):
                    values = sheet.cells(place.columns[0]).values[rows]
                    points[Origin(topic, place.field, place.unit)].append(np.c_[seconds, values])
    return on_grid(points, grid_over(blocks)), clocks


@contextmanager
def _noting(problems: list[str], sheet: Sheet) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems.append(str(error).replace(str(sheet.path), sheet.path.name))


def numbers_in(message: Any, prefix: str = "") -> Iterator[tuple[str, str, float]]:
    """Yield the field, the joint if it has one, and the value of each number in a message."""
    joints = names if isinstance(names := getattr(message, "name", None), list) else []
    for name, value in vars(message).items():
        if name == "header" or "covariance" in name:
            continue
        if is_dataclass(value):
            yield from numbers_in(value, f"{prefix}{name}.")
        elif isinstance(value, int | float) and not name.isupper():
            yield prefix + name, "", value
        elif isinstance(value, np.ndarray) and len(value) <= MOST_CHANNELS:
            named = not prefix and len(set(joints)) == len(value) and all(joints)
            for i, each in enumerate(value.tolist()):
                yield (name, joints[i], each) if named else (f"{prefix}{name}[{i}]", "", each)
