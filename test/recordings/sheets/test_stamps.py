"""A stray time costs its own row, and a clock that is set back costs none."""

import numpy as np
import pytest
from recordings.logs import assert_holds, flight, only, open_table, write_table

from uncertain_dynamics import read_log
from uncertain_dynamics.recordings.sheets.stamps import UNKNOWN, fitted_stamps, recorded_order
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import SECOND

TRUTH = flight(8)
TRUTH["time"] += 100
TOPICS = {"odom": ("u", "v", "r"), "thrusters": ("th1", "th2"), "imu": ("yaw",)}


def forgotten(seconds):
    (stamps,) = fitted_stamps([[round(second * SECOND) for second in seconds]], "log")
    return np.flatnonzero(stamps == UNKNOWN).tolist()


@pytest.mark.parametrize("direction", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize(
    "strays",
    [{9: 0}, {9: -7}, {9: 5000}, {9: 0, 10: 5000}, {9: 0, 11: 0}, dict.fromkeys(range(5, 15), 0)],
    ids=str,
)
def test_stray_times_are_forgotten(strays, direction):
    seconds = [strays.get(row, 100 + direction * row / 10) for row in range(20)]
    assert forgotten(seconds) == list(strays)


@pytest.mark.parametrize(
    "seconds",
    [
        [100, 101, 102, 0, 1, 2],
        [100, 101, 102, 103, 50, 51, 52, 107, 108, 109],
        [100, 101, 102, 200, 300, 301, 302],
        [0, 30, 60, 0, 30, 0, 30, 60],
        [100, 100.1, 100.2, 98, 100.3, 100.4],
    ],
    ids=["a restart", "set and set again", "gaps", "short runs", "a slow sensor's row"],
)
def test_other_steps_keep_their_rows(seconds):
    assert forgotten(seconds) == []


def test_a_slightly_early_stamp_takes_no_other_row_along():
    stamps = np.arange(100) * SECOND // 10
    early = stamps - 3 * SECOND * (np.arange(100) == 80)
    places = [np.argsort(recorded_order([first, stamps])) for first in (early, stamps)]
    assert np.abs(places[0] - places[1]).max() <= 1


@pytest.mark.parametrize("time", [0, 9000])
@pytest.mark.parametrize("topic", TOPICS)
def test_a_stray_in_one_topics_file_costs_its_row(tmp_path, topic, time):
    for name, columns in TOPICS.items():
        times = np.where((np.arange(80) == 70) & (name == topic), time, TRUTH["time"])
        write_table(tmp_path / f"{name}.csv", {"time": times} | only(TRUTH, *columns))
    log = read_log(tmp_path)
    assert_holds(log, TRUTH, tolerance=1e-3)  # The row is interpolated.
    assert log.attitudes is not None
    assert log.dropped["bad_time"] == 1


def test_runs_joined_in_a_file_per_topic_are_played_in_turn(tmp_path):
    for name, columns in TOPICS.items():
        twice = {key: np.tile(TRUTH[key], 2) for key in ("time", *columns)}
        write_table(tmp_path / f"{name}.csv", twice)
    readings = list(open_table(tmp_path, SignalSettings()).readings())
    assert len(readings) == 4 * 80
    assert readings[:160] == readings[160:]


@pytest.mark.parametrize("start", ["17000000", "2025/04/11 11:51:"])
@pytest.mark.parametrize(
    "fraction",
    [str, "{:09d}".format, lambda ns: f"{ns:09d}".rstrip("0")],
    ids=["no leading zeros", "all digits", "no trailing zeros"],
)
def test_a_fraction_is_read_with_or_without_its_zeros(tmp_path, start, fraction):
    stamps = np.arange(80) * SECOND // 10 + np.random.default_rng(0).integers(10**6, 10**7, 80)
    lines = [f"{start}{ns // SECOND:02d}.{fraction(ns % SECOND)},0.1,0,0,1" for ns in stamps]
    (tmp_path / "log.csv").write_text("\n".join(["time,u,v,r,th1", *lines]))

    recording = open_table(tmp_path / "log.csv", SignalSettings())

    read = np.unique([reading.stamp for reading in recording.readings()])
    assert np.array_equal(np.diff(read), np.diff(stamps))
    assert any("leading zeros" in note for note in recording.notes) == (fraction is str)
