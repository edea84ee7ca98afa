"""Finding the configured topics and types in a bag."""

import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from recordings.bags import MOTOR_FILES, ROS2, expected, message, mission, read, record

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.signals.types import ACCEL, JOINT_STATE, SECOND, Reading

MOTOR = "acme/msg/Motor"
WITH_MOTOR = {"thrusters": ["m"], "channels": {"m": {"topic": "motor", "field": "shaft.speed"}}}


def motor_bag(path, storage="mcap", definition=None):
    motor = message(MOTOR, 1)
    motor.shaft.speed = 7.5
    definitions = None if definition is None else {MOTOR: definition}
    return record(path, [*mission([1]), ("/motor", 1, motor)], storage, definitions=definitions)


@pytest.mark.parametrize(
    ("names", "implied"),
    [(("port", "stern"), ("port", "stern")), ((), ("th1", "th2")), (("a.1", "b"), ("th1", "th2"))],
)
def test_thrusters_are_named_by_the_first_joint_state(tmp_path, names, implied):
    recording, readings = read(record(tmp_path / "bag", mission([1, 2], names=names)))
    assert recording.implied == {"thrusters": implied, "acceleration": "differentiate"}
    assert (readings, recording.length, recording.notes) == (expected([1, 2]), 4, [])


@pytest.mark.parametrize(
    ("drivers", "implied"),
    [([["th2"], ["th1"]], ("th1", "th2")), ([["jaw"], ["th2", "th1"]], ("th2", "th1"))],
)
def test_thrusters_are_named_across_the_drivers_on_one_topic(tmp_path, drivers, implied):
    states = [
        ("/thrusters", 1, message(JOINT_STATE, 1, name=names, velocity=np.ones(len(names))))
        for names in drivers
    ]
    recording, _ = read(record(tmp_path / "bag", [next(mission([1])), *states]))
    assert recording.implied["thrusters"] == implied


def test_the_users_thrusters_win(tmp_path):
    _, readings = read(record(tmp_path / "bag", mission([1])), thrusters=["stern"])
    assert readings[1].values == (-1,)


def test_accelerations_are_used_if_the_bag_has_them(tmp_path):
    acceleration = message(ACCEL, 1)
    acceleration.accel.angular.z = 0.5
    path = record(tmp_path / "bag", [*mission([1]), ("/accel", 1, acceleration)])
    assert read(path)[1] == [*expected([1]), Reading("accel", SECOND, (0, 0, 0.5))]
    assert read(path, acceleration="differentiate")[1] == expected([1])


def test_another_sensors_accel_topic_is_passed_over(tmp_path):
    stranger = ("/camera/accel", 1, message("sensor_msgs/msg/Imu", 1))
    recording, readings = read(record(tmp_path / "bag", [*mission([1]), stranger]))
    assert readings == expected([1])
    assert "/camera/accel is sensor_msgs/msg/Imu" in recording.notes[0]


def test_a_namespace_is_found_and_noted_but_the_plain_name_comes_first(tmp_path):
    recording, readings = read(record(tmp_path / "one", mission([1], prefix="/auv")))
    assert (readings, recording.notes[0]) == (expected([1]), "'odom' is read from /auv/odom")
    both = record(tmp_path / "both", [*mission([1], prefix="/auv"), *mission([2])])
    assert read(both)[1] == expected([2])


def test_two_vehicles_are_ambiguous(tmp_path):
    path = record(tmp_path / "bag", [*mission([1], prefix="/a"), *mission([1], prefix="/b")])
    with pytest.raises(InputError, match="could be /a/thrusters or /b/thrusters"):
        read(path)


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ({"acceleration": "topic"}, r"no messages on 'accel'; it has /auv/odom \(nav_msgs"),
        ({"channels": {"u": {"topic": "/odom"}}}, "no messages on '/odom'"),
        ({"channels": {"u": {"topic": "/auv/thrusters"}}}, "JointState, not nav_msgs/msg/Odometry"),
        ({"channels": {"u": {"field": "twist.speed"}}}, "no field 'twist.speed'"),
        ({"thrusters": ["a", "b", "c"]}, r"has 2 values, named \['port', 'stern'\]"),
        ({"message_files": ["Absent.msg"]}, r"no \.msg file at .*Absent\.msg"),
    ],
)
def test_a_wrong_configuration_fails_at_open(tmp_path, given, text):
    path = record(tmp_path / "bag", mission([1], prefix="/auv"))
    with pytest.raises(InputError, match=text):
        read(path, **given)


def test_bad_messages_are_counted_for_each_pass(tmp_path):
    short = message(JOINT_STATE, 2, name=["port", "stern"], velocity=np.ones(1))
    bad = [("/thrusters", 2, short), ("/odom", 2, b"\0\1\0\0cut")]
    recording, readings = read(record(tmp_path / "bag", [*mission([1]), *bad, *mission([3])]))
    assert list(recording.readings()) == readings == expected([1, 3])
    assert recording.dropped == {"wrong_size": 1, "undecodable": 1}


@pytest.mark.parametrize("spare", [4, 8])
def test_the_spare_bytes_of_a_bag_that_was_written_from_python_do_no_harm(tmp_path, spare):
    *_, (topic, second, state) = mission([2])
    padded = topic, second, bytes(ROS2.serialize_cdr(state, JOINT_STATE)) + b"\x7f" * spare

    _, readings = read(record(tmp_path / "bag", [*mission([1]), next(mission([2])), padded]))

    assert readings == expected([1, 2])


IDL = "".join(
    f"{'=' * 80}\nIDL: acme/msg/{name}\n"
    + '#include "acme/msg/Shaft.idl"\n' * (name == "Motor")
    + f"module acme {{ module msg {{ struct {name} {body}; }}; }};\n"
    for name, body in (
        ("Motor", "{ acme::msg::Shaft shaft; string remark; }"),
        ("Shaft", "{ double speed; }"),
    )
)


@pytest.mark.parametrize("definition", [None, IDL], ids=["msg", "idl"])
def test_a_custom_type_comes_from_the_bag(tmp_path, definition):
    _, readings = read(motor_bag(tmp_path / "bag", definition=definition), **WITH_MOTOR)
    assert readings[1].values == (7.5,)


def test_a_custom_type_comes_from_the_users_files(tmp_path):
    path = motor_bag(tmp_path / "bag", definition="")
    with pytest.raises(InputError, match=r"list Motor\.msg under message_files"):
        read(path, **WITH_MOTOR)
    for name, text in MOTOR_FILES.items():
        (tmp_path / f"{name}.msg").write_text(text)
    assert read(path, **WITH_MOTOR, message_files=[str(tmp_path)])[1][1].values == (7.5,)
    (tmp_path / "Shaft.msg").write_text("float64[9] speed\n")
    with pytest.raises(InputError, match="do not fit the definition of acme/msg/Motor"):
        read(path, **WITH_MOTOR, message_files=[str(tmp_path)])
    (tmp_path / "Shaft.msg").write_text("{ no message }")
    with pytest.raises(InputError, match=r"Shaft\.msg is not a readable"):
        read(path, **WITH_MOTOR, message_files=[str(tmp_path)])


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_an_unknown_type_on_an_unused_topic_is_no_obstacle(tmp_path, storage):
    path = motor_bag(tmp_path / "bag", storage, definition="{ no message }")
    assert read(path)[1] == expected([1])
    # The recorder's mark for a type whose definition it could not find.
    if storage == "mcap":
        file = path / "bag.mcap"
        file.write_bytes(
            file.read_bytes().replace(b"Motor\7\0\0\0ros2msg", b"Motor\7\0\0\0unknown")
        )
    else:
        with closing(sqlite3.connect(path / "bag.db3")) as database, database:
            database.execute("UPDATE message_definitions SET encoding = 'unknown' WHERE id = 3")
    recording, readings = read(path)
    assert (readings, recording.notes) == (expected([1]), [])


def test_flatfish_reads_with_its_message_file(data_dir):
    names = ["surge_left", "surge_right", "sway_front", "sway_rear"]
    topics = [f"thruster_{name}/thruster_status" for name in names]
    recording, readings = read(
        data_dir / "flatfish" / "mission",
        thrusters=names,
        channels={n: {"topic": t, "field": "speed"} for n, t in zip(names, topics, strict=True)},
        message_files=[str(data_dir / "flatfish" / "ThrusterStatus.msg")],
    )
    counts = Counter(reading.topic for reading in readings)
    assert [counts[topic] for topic in ("odom", *topics)] == [1997, 729, 565, 1116, 1115]
    assert not recording.dropped
