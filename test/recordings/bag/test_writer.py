"""Converted bags: standard for other readers, and the same readings for ours."""

import math

import pytest
import yaml
from recordings.bags import read
from recordings.logs import open_table
from rosbags.highlevel import AnyReader

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.bag.writer import write_bag
from uncertain_dynamics.recordings.recording import Recording
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import SECOND, Reading

LOG = (
    "time,w,r,th1,th2,wdot,rdot,roll,volts\n5,0.1,0.2,3,4,0.5,0.6,0.7,12\n5.25,1,2,3,4,5,6,0.8,11\n"
)


def convert(folder, storage="mcap", text=LOG, **given):
    (folder / "log.csv").write_text(text)
    settings = SignalSettings.parse(given)
    recording = open_table(folder / "log.csv", settings)
    count = write_bag(recording, settings.replace(**recording.implied), folder / "bag", storage)
    readings = list(recording.readings())
    assert count == len(readings)
    return folder / "bag", readings


def without_topics(readings):
    return [(reading.stamp, reading.values) for reading in readings]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_another_reader_sees_standard_messages(tmp_path, storage):
    path, _ = convert(tmp_path, storage)
    with AnyReader([path]) as reader:
        rows = [(c.topic, t, reader.deserialize(d, c.msgtype)) for c, t, d in reader.messages()]
    topics, times, (odometry, thrusters, acceleration) = zip(*rows[:3], strict=True)
    assert (topics, times) == (("/odom", "/thrusters", "/accel"), (5 * SECOND,) * 3)
    assert odometry.twist.twist.linear.z == 0.1
    assert odometry.pose.pose.orientation.x == pytest.approx(math.sin(0.7 / 2))
    assert (thrusters.name, list(thrusters.velocity)) == (["th1", "th2"], [3, 4])
    assert (acceleration.accel.angular.z, acceleration.header.stamp.sec) == (0.6, 5)
    metadata = yaml.safe_load((path / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
    assert (metadata["version"], metadata["storage_identifier"]) == (8, storage)
    assert metadata["topics_with_message_count"][0]["topic_metadata"]["offered_qos_profiles"] == ""


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_converted_bag_implies_its_names(tmp_path, storage):
    path, readings = convert(tmp_path, storage, context=["volts"])
    recording, again = read(path)
    assert again == read(next(path.glob("bag.*")))[1]
    assert [each[:3] for each in again] == [each[:3] for each in readings]
    assert again[0].attitude == pytest.approx(readings[0].attitude)
    assert (recording.implied["velocities"], recording.implied["context"]) == (
        ("w", "r"),
        ("volts",),
    )


@pytest.mark.parametrize(
    "given",
    [
        {"channels": {"th1": {"offset": 1, "scale": 10}}},
        {"channels": {"th1": {"topic": "pwm", "field": "data[0]", "offset": 1}}},
        {"velocities": ["volts"]},
        {"context": ["roll"]},
    ],
)
def test_a_converted_bag_reads_back_with_or_without_its_configuration(tmp_path, given):
    path, readings = convert(tmp_path, **given)
    assert without_topics(read(path)[1]) == without_topics(readings)
    assert without_topics(read(path, **given)[1]) == without_topics(readings)


def test_rows_keep_their_order_across_a_clock_reset(tmp_path):
    text = "time,u,th1\n" + "".join(f"{t},{i},0\n" for i, t in enumerate([7, 8, 9, 1, 2, 3]))
    path, readings = convert(tmp_path, text=text)
    assert read(path)[1] == readings


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "bag").mkdir()
    with pytest.raises(InputError, match="exists already"):
        convert(tmp_path)
    assert not list((tmp_path / "bag").iterdir())


def test_sqlite_refuses_a_path_that_it_would_cut_short(tmp_path):
    (tmp_path / "dive #2").mkdir()
    with pytest.raises(InputError, match="choose another path, or mcap"):
        convert(tmp_path / "dive #2", "sqlite3")


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize(
    ("stamps", "text"), [([], "nothing to write"), ([1, 2**31 * SECOND], "does not fit")]
)
def test_a_failure_leaves_nothing_behind(tmp_path, storage, stamps, text):
    recording = Recording("log", {}, 0, lambda: (Reading("odom", s, (0, 0, 0)) for s in stamps))
    with pytest.raises(InputError, match=text):
        write_bag(recording, SignalSettings(), tmp_path / "bag", storage)
    assert not list(tmp_path.iterdir())
