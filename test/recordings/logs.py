"""A small vehicle's motion, and the tables that hold it."""

import numpy as np

from uncertain_dynamics.recordings.runs import open_found
from uncertain_dynamics.recordings.source import find_source
from uncertain_dynamics.signals.settings import SignalSettings


def open_table(source, settings):
    return open_found(find_source(source, settings, None), settings)


def read(source, opener=open_table, **given):
    """Open a source and read it, checking that explicit settings give the same."""
    settings = SignalSettings.parse(given)
    recording = opener(source, settings)
    readings = list(recording.readings())
    explicit = SignalSettings.parse(settings.replace(**recording.implied).model_dump())
    assert list(opener(source, explicit).readings()) == readings
    return recording, readings


def flight(seconds=40, rate=10, phase=0.0):
    """Return named columns of smooth motion, in which the angle and accelerations fit the rest."""
    time = np.arange(round(seconds * rate)) / rate
    angle = time + phase
    return {
        "time": time + 1,
        "u": 1 + 0.4 * np.sin(0.5 * angle),
        "v": 0.1 * np.sin(0.7 * angle),
        "r": 0.2 + 0.3 * np.cos(0.4 * angle),
        "th1": np.sin(0.3 * angle),
        "th2": np.cos(0.6 * angle),
        "yaw": (0.2 * angle + 0.75 * np.sin(0.4 * angle) + 3.5) % (2 * np.pi) - np.pi,
    }


def table_text(columns, header=True, separator=","):
    """NaN becomes an empty cell."""
    rows = [list(columns)] * header + [
        [cell if isinstance(cell, str) else "" if cell != cell else repr(cell) for cell in row]
        for row in zip(*(np.asarray(each).tolist() for each in columns.values()), strict=True)
    ]
    return "".join(separator.join(row) + "\n" for row in rows)


def write_table(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(table_text(columns, **options), encoding="utf-8")
    return path


def renamed(columns, **names):
    return {names.get(name, name): values for name, values in columns.items()}


def only(columns, *names):
    return {name: columns[name] for name in names}


def assert_holds(log, columns, tolerance=1e-6, least=0.9):
    """Check a log's rows against the flight that its source was made of."""
    assert len(log.times) >= least * len(columns["time"])
    found = dict(zip(log.axes, log.velocities.T, strict=True))
    for name, values in found.items():
        expected = np.interp(log.times, columns["time"], columns[name])
        np.testing.assert_allclose(values, expected, atol=tolerance, err_msg=name)
