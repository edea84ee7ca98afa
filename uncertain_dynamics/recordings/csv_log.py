"""Vehicle logs in CSV files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_dynamics.errors import InputError
from uncertain_dynamics.recordings.recording import Recording
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import SECOND, Reading, nanoseconds
from uncertain_dynamics.signals.wiring import AXES, Wiring


def open_csv(path: Path, settings: SignalSettings) -> Recording:
    """Open a CSV file with one column per signal."""
    try:
        table = np.genfromtxt(path, delimiter=",", names=True)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    header = table.dtype.names or ()
    found = {
        "velocities": tuple(name for name in AXES if name in header),
        "thrusters": tuple(name for name in header if re.fullmatch(r"th\d+", name)),
    }
    implied: dict[str, Any] = {k: v for k, v in found.items() if k not in settings.model_fields_set}
    measured = all(name in header for name in settings.replace(**implied).accelerations)
    measured = measured and settings.acceleration != "differentiate"
    implied["acceleration"] = "topic" if measured else "differentiate"
    wiring = Wiring(settings.replace(**implied))
    values = np.column_stack([signal.scaled(table[signal.name]) for signal in wiring.signals])
    steps = np.diff(values[:, : len(wiring.settings.velocities)], axis=0)
    jumps = (np.abs(steps) > 15 * steps.std(axis=0)).any(axis=1)
    period = nanoseconds(settings.sample_period)
    stamps = SECOND + np.cumsum([0, *np.where(jumps, max(12 * period, 3 * SECOND), period)])

    def readings() -> Iterator[Reading]:
        for stamp, row in zip(stamps.tolist(), values.tolist(), strict=True):
            for topic, source in wiring.inputs.items():
                yield Reading(topic, stamp, tuple(row[s.column] for s in source.signals))

    notes = [f"no time column: rows are taken as {settings.sample_period:g} s apart"]
    return Recording(path.name, implied, len(values) * len(wiring.inputs), readings, notes)
