"""MATLAB's .mat files. Vectors make a sheet with the time of their length that is named alike."""

from collections.abc import Iterator, Mapping
from itertools import islice
from os.path import commonprefix
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.csv.table import MOST_COLUMNS
from uncertain_dynamics.recordings.recording import Progress
from uncertain_dynamics.recordings.sheets.clock import looks_like_time, rises
from uncertain_dynamics.recordings.sheets.headings import Column, listed
from uncertain_dynamics.recordings.sheets.sheet import Run, Sheet
from uncertain_dynamics.signals.settings import SignalSettings


def read_matlab(path: Path, settings: SignalSettings, progress: Progress | None) -> Run:
    """Read a file of version 4 to 7."""
    from scipy.io import loadmat

    return _run(path, loadmat(path, simplify_cells=True))


def read_matlab_hdf5(path: Path, settings: SignalSettings, progress: Progress | None) -> Run:
    """Read a file of version 7.3."""
    from mat73 import loadmat

    return _run(path, loadmat(str(path), verbose=False))


def _run(path: Path, variables: Mapping[str, Any]) -> Run:
    found = _vectors({k: v for k, v in variables.items() if k[:2] != "__"}, "")
    if len(vectors := dict(islice(found, MOST_COLUMNS + 1))) > MOST_COLUMNS:
        raise InputError(f"{path} has over {MOST_COLUMNS:,} vectors; save fewer")
    if not vectors:
        raise InputError(
            f"{path} holds no vector of numbers. Only MATLAB can read its tables, timetables and "
            "time series: save table2struct(T, 'ToScalar', true), or use writetable"
        )
    clocks = [name for name, each in vectors.items() if looks_like_time(name) and rises(each)]
    groups: dict[str | int, dict[str, NDArray[Any]]] = {}
    for name, vector in vectors.items():
        fitting = [clock for clock in clocks if len(vectors[clock]) == len(vector)]
        clock = max(fitting, key=lambda each: _kinship(each, name), default=len(vector))
        groups.setdefault(clock, {})[name] = vector
    sheets: list[Sheet] = []
    for index, (key, group) in enumerate(groups.items()):
        name = commonprefix([*group]).strip("._[").rpartition(".")[2]  # noqa: RUF071
        if not name or name in [sheet.name for sheet in sheets]:
            name = f"group{index + 1}"
        if isinstance(key, str):
            group = {key: group[key]} | group
        sheets.append(Sheet(path, name, [Column(each, "") for each in group], [*group.values()]))
    unread = [name for name, value in variables.items() if type(value).__name__ == "MatlabOpaque"]
    notes = [f"only MATLAB can read {listed(unread)}"] * bool(unread)
    if idle := [clock for clock in clocks if len(groups[clock]) == 1]:
        notes.append(f"not used as a time, since no signal has its length: {listed(idle)}")
    return Run([path], sheets, notes=notes)


def _kinship(clock: str, name: str) -> tuple[bool, int, int]:
    """Rank a time for a vector: itself, then by the start of its name, then the shortest."""
    return clock == name, len(commonprefix([clock, name])), -len(clock)  # noqa: RUF071


def _vectors(value: Any, name: str) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield the vectors in nested structs and cells. A matrix's longer side is its rows."""
    members = value if isinstance(value, list | np.ndarray) and np.iterable(value) else []
    if len(members) and looks_like_time(name) and all(isinstance(m, str) for m in members):
        yield name, np.array(members, str)
    elif len(members) and all(_is_record(member, members[0]) for member in members):
        yield from _vectors({key: np.array([m[key] for m in members]) for key in members[0]}, name)
    elif isinstance(value, Mapping):
        for key, member in value.items():
            yield from _vectors(member, f"{name}.{key}" if name else str(key))
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        for index, member in enumerate(members):
            yield from _vectors(member, f"{name}[{index}]")
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        value = value.squeeze()
        if value.ndim == 1 and len(value):
            yield name, value
        elif value.ndim == 2 and value.size:
            columns = value.T if len(value) >= len(value.T) else value
            yield from ((f"{name}[{index}]", column) for index, column in enumerate(columns))


def _is_record(value: Any, first: Any) -> bool:
    """Whether it is one row of a struct array, as in log(k).u."""
    is_alike = isinstance(value, Mapping) and value.keys() == first.keys()
    return is_alike and all(map(np.isscalar, value.values()))
