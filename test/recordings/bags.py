"""Small bags for the tests, written with rosbags alone."""

from collections import Counter

import numpy as np
from recordings import logs
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from uncertain_dynamics.recordings.bag.reader import open_bag
from uncertain_dynamics.recordings.bag.writer import blank_message
from uncertain_dynamics.signals.types import JOINT_STATE, ODOMETRY, SECOND, Reading

MOTOR_FILES = {"Motor": "Shaft shaft\nstring remark\n", "Shaft": "float64 speed\n"}
ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_JAZZY)
for name, text in MOTOR_FILES.items():
    ROS2.register(get_types_from_msg(text, f"acme/msg/{name}"))


def message(kind, second, store=ROS2, **fields):
    result = blank_message(store, kind)
    if hasattr(result, "header"):
        result.header.stamp.sec = second
    for name, value in fields.items():
        setattr(result, name, value)
    return result


def mission(seconds, store=ROS2, prefix="", names=("port", "stern")):
    """Yield (topic, second, message) for a vehicle that speeds up."""
    for second in seconds:
        odometry = message(ODOMETRY, second, store)
        odometry.twist.twist.linear.x = second / 8
        yield f"{prefix}/odom", second, odometry
        fields = {"name": list(names), "velocity": np.array([second, -1.0])}
        yield f"{prefix}/thrusters", second, message(JOINT_STATE, second, store, **fields)


def expected(seconds):
    """Return the readings of `mission`."""
    return [
        Reading(topic, second * SECOND, values)
        for second in seconds
        for topic, values in (("odom", (second / 8, 0, 0)), ("thrusters", (second, -1)))
    ]


def record(path, messages, storage="mcap", compression="none", definitions=None):
    """Write a bag. `definitions` replaces the text of some types."""
    if storage == "ros1":
        writer, store, serialize = rosbag1.Writer(path), ROS1, ROS1.serialize_ros1
        if compression != "none":
            writer.set_compression(writer.CompressionFormat[compression.upper()])
    else:
        plugin = rosbag2.StoragePlugin[storage.upper()]
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        store, serialize = ROS2, ROS2.serialize_cdr
        mode = rosbag2.CompressionMode[compression.upper()]
        writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    connections, order = {}, Counter()
    with writer:
        for topic, second, content in messages:
            if topic not in connections:
                kind, source = content.__msgtype__, {"typestore": store}
                if kind in (definitions or {}):
                    source = {"msgdef": definitions[kind], "rihs01": "RIHS01_0"}
                connections[topic] = writer.add_connection(topic, kind, **source)
            connection = connections[topic]
            data = content if isinstance(content, bytes) else serialize(content, connection.msgtype)
            order[second] += 1
            writer.write(connection, int(second * SECOND) + order[second], data)
    return path


def read(path, **given):
    return logs.read(path, open_bag, **given)
