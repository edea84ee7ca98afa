"""Converted bags: standard for other readers, and the same readings for ours."""

import json
import math

import numpy as np
import pytest
import yaml
from recordings.bags import expected, mission, read, record
from recordings.logs import flight, open_table, table_text
from rosbags.highlevel import AnyReader

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.bag.converted import KEY
from uncertain_dynamics.recordings.bag.writer import write_bag
from uncertain_dynamics.recordings.recording import Recording
from uncertain_dynamics.signals.kinematics import in_body_frame
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import SECOND, Reading
from uncertain_dynamics.signals.wiring import Wiring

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


def played(path, **given):
    """Return what a node makes of the messages alone, as under `ros2 bag play`."""
    wiring = Wiring(SignalSettings.parse(given | {"acceleration": "differentiate"}))
    with AnyReader([path]) as reader:
        readings = [
            wiring.read(c.topic[1:], reader.deserialize(data, c.msgtype), time)
            for c, time, data in reader.messages()
        ]
    return list(in_body_frame(wiring, readings, from_messages=True))


DIVE = table_text(flight(3))
PWM = {"offset": 1500, "scale": 0.0025}
NAMES = {"velocities": ["u", "v", "r"], "thrusters": ["th1", "th2"]}


@pytest.mark.parametrize(
    "channels",
    [
        {"th1": PWM, "u": {"scale": -1}, "r": {"degrees": True}},
        {"th1": PWM | {"field": "th2"}, "th2": {"field": "th1", "timeout": 1}},
        {"u": {"frame": "world"}, "v": {"frame": "world"}},
        {"r": {"field": "yaw", "differentiate": True}},
        {"yaw": {"field": "yaw", "scale": -1}},
    ],
)
def test_a_played_bag_gets_nothing_of_its_configuration_twice(tmp_path, channels):
    path, readings = convert(tmp_path, text=DIVE, channels=channels)
    for heard in (played(path, **NAMES, channels=channels), played(path, **NAMES)):
        assert without_topics(heard) == without_topics(readings)
        attitudes = [[r.attitude for r in each if r.attitude] for each in (heard, readings)]
        np.testing.assert_allclose(*attitudes, atol=1e-9)


@pytest.mark.parametrize("reader", [played, lambda path, **given: read(path, **given)[1]])
def test_only_what_is_new_in_a_channel_applies_to_a_converted_bag(tmp_path, reader):
    path, readings = convert(tmp_path, text=DIVE, channels={"th1": PWM})
    th1, th2 = readings[1].values

    def thrusts(**channels):
        return reader(path, **NAMES, channels=channels)[1].values

    assert thrusts(th1=PWM | {"timeout": 2}, th2={"scale": 3}) == (th1, 3 * th2)
    assert thrusts(th1={"scale": -1}) == (-th1, th2)
    with pytest.raises(InputError, match="th1 was converted with"):
        thrusts(th1=PWM | {"scale": 0.005})


def test_a_bag_without_marks_keeps_its_values_and_gains_them_when_converted_again(tmp_path):
    written = {"topic": "thrusters", "field": "velocity", "stamp": "header"}
    memory = NAMES | {
        "channels": {name: written | {"joint": name} for name in ("th1", "th2")},
        "applied": {"th1": PWM | {"field": "pwm_1"}},
    }
    old = record(tmp_path / "old", mission([1, 2], names=("th1", "th2")))
    metadata = yaml.safe_load((old / "metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"]["custom_data"] = {KEY: json.dumps(memory)}
    (old / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    given = NAMES | {"channels": {"th1": PWM | {"field": "pwm #1"}}}
    recording, readings = read(old)
    assert readings == read(old, **given)[1] == expected([1, 2])

    write_bag(recording, SignalSettings.parse(recording.implied), tmp_path / "new", "mcap")

    assert read(tmp_path / "new", **given)[1] == readings
    assert played(tmp_path / "new", **NAMES, channels={"th1": PWM}) == readings
