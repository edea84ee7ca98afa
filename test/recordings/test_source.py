"""Several files or a folder, as runs or as the topics of one run."""

import os

import numpy as np
import pytest
from recordings.bags import mission, record
from recordings.logs import assert_holds, flight, only, read, renamed, write_table

from uncertain_dynamics import read_log
from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.source import open_source
from uncertain_dynamics.recordings.survey import survey
from uncertain_dynamics.signals.types import SECOND

FIRST, SECOND_RUN = flight(20), flight(20, phase=3)


def speeds(readings, topic="odom"):
    return [reading.values[0] for reading in readings if reading.topic == topic]


def test_runs_follow_each_other_after_a_gap_however_they_are_given(tmp_path):
    files = [
        write_table(tmp_path / "dive9.csv", FIRST),
        write_table(tmp_path / "dive10.csv", dict(reversed(SECOND_RUN.items())), separator=";"),
    ]
    (tmp_path / "README.txt").write_text("Two dives, both fine\n")
    (tmp_path / "plot.png").write_bytes(bytes(range(256)))
    recording, readings = read(files)
    assert speeds(readings) == [*FIRST["u"], *SECOND_RUN["u"]]
    assert readings[400].stamp - readings[399].stamp == pytest.approx(10.5 * SECOND, rel=0.05)
    assert recording.files == files
    for source in (tmp_path, str(tmp_path / "*.csv"), os.pathsep.join(map(str, files))):
        assert read(source)[1] == readings


def test_the_undated_parts_of_a_split_log_stay_one_dive(tmp_path):
    write_table(tmp_path / "a.csv", FIRST)
    write_table(tmp_path / "b.csv", SECOND_RUN | {"time": FIRST["time"] + 20})
    _, readings = read(tmp_path)
    assert readings[400].stamp - readings[399].stamp == pytest.approx(SECOND / 10)


def test_dated_runs_keep_their_dates_and_go_in_their_order(tmp_path):
    write_table(tmp_path / "a.csv", FIRST | {"time": FIRST["time"] + 1.7e9 + 3600})
    write_table(tmp_path / "b.csv", SECOND_RUN | {"time": FIRST["time"] + 1.7e9})
    _, readings = read(tmp_path)
    assert speeds(readings) == [*SECOND_RUN["u"], *FIRST["u"]]
    assert readings[400].stamp == 1_700_003_601 * SECOND


def test_runs_whose_dates_overlap_are_pointed_out(tmp_path):
    for name in "ab":
        write_table(tmp_path / f"{name}.csv", FIRST | {"time": FIRST["time"] + 1.7e9})
    recording, readings = read(tmp_path)
    assert "the dates of a.csv and b.csv overlap" in recording.notes[-1]
    assert np.diff([reading.stamp for reading in readings]).min() >= 0


def test_accelerations_are_used_only_if_every_run_has_them(tmp_path):
    slopes = {f"{axis}dot": np.gradient(FIRST[axis], 0.1) for axis in "uvr"}
    write_table(tmp_path / "a.csv", FIRST | slopes)
    write_table(tmp_path / "b.csv", SECOND_RUN)
    assert {reading.topic for reading in read(tmp_path)[1]} == {"odom", "thrusters"}


def test_runs_with_other_thrusters_are_refused(tmp_path):
    write_table(tmp_path / "a.csv", FIRST)
    write_table(tmp_path / "b.csv", SECOND_RUN | {"th3": FIRST["th1"]})
    with pytest.raises(InputError, match=r"b\.csv has the thrusters th1, th2, th3, but a\.csv"):
        read(tmp_path)


def test_what_else_lies_in_a_folder_of_runs_is_left_out_with_a_note(tmp_path):
    write_table(tmp_path / "b.csv", FIRST)
    write_table(tmp_path / "c.csv", SECOND_RUN)
    write_table(tmp_path / "a summary.csv", {"dive": [1, 2], "depth": [5, 6]})
    (tmp_path / "d.csv").write_text("time,u,v,r,th1,th2\n")
    recording, readings = read(tmp_path)
    assert speeds(readings) == [*FIRST["u"], *SECOND_RUN["u"]]
    assert [note[:8] for note in recording.notes[:2]] == ["left out"] * 2
    with pytest.raises(InputError, match=r"d\.csv has a header but no rows"):
        read([tmp_path / "b.csv", tmp_path / "d.csv"])
    with pytest.raises(InputError, match="no such source"):
        read(f"{tmp_path / 'b.csv'}{os.pathsep}absent.csv")


def test_a_folder_of_bags_is_runs(tmp_path):
    for name, seconds in (("morning", [1, 2]), ("noon", [3, 4])):
        record(tmp_path / name, mission(seconds))
    assert speeds(read(tmp_path)[1]) == [1 / 8, 2 / 8, 3 / 8, 4 / 8]


TOPICS = {
    "velocities": ["u", "r"],
    "thrusters": ["port", "stern"],
    "channels": {
        "u": {"topic": "nav.dvl", "field": "x"},
        "r": {"topic": "imu", "field": "x"},
        "yaw": {"topic": "imu", "field": "heading"},
        "port": {"topic": "port", "field": "rpm"},
        "stern": {"topic": "stern", "field": "rpm"},
    },
}


def write_topics(folder, clock=lambda time: time):
    for name, rate, columns in (
        ("nav.dvl", 5, {"u": "x"}),
        ("imu", 20, {"r": "x", "yaw": "heading"}),
        ("port", 10, {"th1": "rpm"}),
        ("stern", 10, {"th2": "rpm"}),
    ):
        table = renamed(only(flight(30, rate), "time", *columns), **columns)
        write_table(folder / f"{name}.csv", table | {"time": clock(table["time"])})


def test_files_that_channels_name_are_topics_of_one_run(tmp_path):
    write_topics(tmp_path)
    log, truth = read_log(tmp_path, TOPICS), flight(30, 100)
    assert_holds(log, truth, tolerance=0.002, least=0.045)
    yaw = np.interp(log.times, truth["time"], np.unwrap(truth["yaw"]))
    assert np.exp(1j * log.attitudes[:, 2]) == pytest.approx(np.exp(1j * yaw), abs=0.002)


def test_each_folder_of_topics_is_a_run(tmp_path):
    for name in ("one", "two"):
        write_topics(tmp_path / name)
    assert speeds(read(tmp_path, **TOPICS)[1], "nav.dvl") == 2 * list(flight(30, 5)["u"])


@pytest.mark.parametrize("step", [-8, 8, -1e9])
def test_topics_stay_together_when_the_clock_is_set(tmp_path, step):
    write_topics(tmp_path / "steady")
    write_topics(tmp_path / "set", lambda time: 1.5e9 + time + step * (time > 12.01))
    steady, changed = (read(tmp_path / name, **TOPICS)[1] for name in ("steady", "set"))
    assert [(r.topic, r.values) for r in changed] == [(r.topic, r.values) for r in steady]


def test_a_column_in_two_files_needs_its_topic(tmp_path):
    write_topics(tmp_path)
    with pytest.raises(InputError, match=r"'x' is in imu, nav\.dvl; set channels\.u\.topic"):
        read(tmp_path, **TOPICS | {"channels": TOPICS["channels"] | {"u": {"field": "x"}}})


def test_files_with_different_columns_are_topics(tmp_path):
    write_table(tmp_path / "a.csv", only(FIRST, "time", "u", "v"))
    write_table(tmp_path / "b.csv", only(FIRST, "time", "r", "th1", "th2"))
    log = read_log(tmp_path)
    assert (log.axes, log.thrusters) == (["u", "v", "r"], ["th1", "th2"])
    assert "taken as topics of one run" in log.notes[0]
    assert_holds(log, FIRST)


def test_rostopic_echo_needs_no_configuration(tmp_path):
    time = {"%time": np.rint(FIRST["time"] * 1e9).astype(int), "field.header.seq": range(200)}
    places = {"u": "linear.x", "v": "linear.y", "r": "angular.z"}
    twist = {f"field.twist.twist.{place}": FIRST[axis] for axis, place in places.items()}
    write_table(tmp_path / "odom.csv", time | twist)
    shafts = {"field.velocity0": FIRST["th1"], "field.velocity1": FIRST["th2"]}
    write_table(tmp_path / "thrusters.csv", time | shafts)
    log = read_log(tmp_path, {"time_unit": "ns"})
    assert log.thrusters == ["th1", "th2"]
    assert_holds(log, FIRST)


def test_a_long_read_tells_its_progress(tmp_path, monkeypatch):
    path, shares = write_table(tmp_path / "log.csv", flight(200)), []
    monkeypatch.setattr("uncertain_dynamics.recordings.csv.lines._BLOCK", 2**15)
    open_source(path, Configuration(), shares.append)
    assert shares[-1] == 1
    assert len(set(shares)) > 5


@pytest.mark.parametrize(
    ("source", "message"),
    [("", "no such source"), ([], "no such source"), (3, "a path or a list"), (None, "has no bag")],
)
def test_what_is_no_source_is_named(tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        read_log(tmp_path if source is None else source)


def loose_bag(folder, name, seconds):
    """Leave a bag's storage file in the folder, without its metadata."""
    (file,) = record(folder / ".recorded" / name, mission(seconds, names=("th1", "th2"))).glob(
        "*.mcap"
    )
    return file.rename(folder / f"{name}.mcap")


def test_tables_and_loose_bags_of_one_folder_are_all_read(tmp_path):
    write_table(tmp_path / "a.csv", FIRST)
    loose_bag(tmp_path, "b", [1, 2])
    assert speeds(read(tmp_path)[1]) == [*FIRST["u"], 1 / 8, 2 / 8]


@pytest.mark.parametrize("text", ["calm, 12 degrees\n", "dive,depth\n1,5\n2,6\n"])
def test_a_file_that_is_no_log_hides_no_folder_of_logs(tmp_path, text):
    (tmp_path / "weather.txt").write_text(text)
    record(tmp_path / "dive", mission([1, 2]))
    recording, readings = read(tmp_path)
    assert speeds(readings) == [1 / 8, 2 / 8]
    assert "weather.txt" in recording.notes[0]


@pytest.mark.parametrize("main", ["table", "topics", "bag"])
def test_whatever_a_folder_holds_is_read_or_named(tmp_path, main):
    folder = tmp_path / "logs"
    if main == "bag":
        record(folder, mission([1, 2]))
        loose_bag(folder, "loose", [3, 4])
    elif main == "topics":
        write_table(folder / "odom.csv", only(FIRST, "time", "u", "v", "r"))
        write_table(folder / "thrusters.csv", only(FIRST, "time", "th1", "th2"))
    write_table(folder / "pool.csv", FIRST if main == "table" else only(FIRST, "time"))
    record(folder / "dive", mission([5, 6]))
    write_table(folder / "a/b/c/deep/log.csv", FIRST)
    (folder / "packed.csv.gz").write_bytes(b"\x1f\x8b")
    (folder / "gone.csv").symlink_to("nowhere")
    (folder / "plot.png").touch()
    notes = "\n".join(note for note in read(folder)[0].notes if note.startswith("left out"))
    also = {"table": [], "topics": ["pool.csv"], "bag": ["pool.csv", "loose.mcap"]}[main]
    for name in ("dive", "deep", "packed.csv.gz", "gone.csv", *also):
        assert name in notes
    assert "plot.png" not in notes


def test_a_folder_with_only_an_archive_names_it(tmp_path):
    (tmp_path / "dive.csv.gz").touch()
    with pytest.raises(InputError, match=r"dive\.csv\.gz: of no known format; unpack"):
        read(tmp_path)


@pytest.mark.parametrize("text", ["time,yaw\n", "roll,yaw\n0.1,3\n0.2,1\n0.1,2\n"])
def test_an_unusable_file_of_the_attitude_costs_only_itself(tmp_path, text):
    write_table(tmp_path / "odom.csv", only(FIRST, "time", "u", "v", "r", "th1", "th2"))
    (tmp_path / "imu.csv").write_text(text)
    recording, readings = read(tmp_path)
    assert speeds(readings) == list(FIRST["u"])
    assert recording.notes[0].startswith(f"left out: {tmp_path / 'imu.csv'}")


def test_inspect_names_the_tables_that_a_draft_for_bags_leaves_out(tmp_path):
    loose_bag(tmp_path, "a", [1, 2])
    write_table(tmp_path / "pool.csv", FIRST)
    assert any("leaves out pool.csv" in note for note in survey(tmp_path, Configuration()).notes)
