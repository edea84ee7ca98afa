"""`doctor`, on real installs' faults and on real topics."""

import json

import pytest
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool

from ros_harness import CLI
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.extras import require


def examine(bench, *arguments):
    command = [*CLI, "doctor", "--json", "--seconds", 3, "--namespace", bench.namespace]
    process = bench.spawn(*command, *arguments)
    status, found = bench.finish(process), {"ok": "", "warning": "", "problem": ""}
    for finding in json.loads(process.output)["findings"]:
        found[finding["level"]] += finding["text"] + "\n"
    assert status == bool(found["problem"])
    return found


def fly(bench, child_frame):
    odom = bench.node.create_publisher(Odometry, "odom", qos_profile_sensor_data)
    thrusters = bench.node.create_publisher(JointState, "thrusters", 10)

    def publish():
        now = bench.node.get_clock().now()
        motion = Odometry(child_frame_id=child_frame)
        joints = JointState(name=["th1", "th2", "th3"], velocity=[1.0, 2.0, 3.0])
        motion.header.frame_id, motion.twist.twist.linear.x = "odom", now.nanoseconds % 997 / 1e5
        motion.header.stamp = joints.header.stamp = now.to_msg()
        odom.publish(motion)
        thrusters.publish(joints)

    bench.node.create_timer(0.05, publish)


def older(folder, name, version):
    """Make a library of that version the first that Python's metadata finds."""
    (record := folder / f"{name}-{version}.dist-info").mkdir()
    (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")


def test_a_sound_vehicle_passes_and_the_graph_hears_nothing_of_it(bench):
    fly(bench, "base_link")
    topics = set()
    bench.node.create_timer(
        0.5, lambda: topics.update(dict(bench.node.get_topic_names_and_types()))
    )

    found = examine(bench, "--config", "default")

    assert (found["problem"], found["warning"]) == ("", "")
    assert "odom': Odometry at " in found["ok"]
    assert "best-effort, timed by its header" in found["ok"]
    assert "samples: resampled" in found["ok"]
    assert not bench.statuses
    ours = {topic.removeprefix(bench.namespace) for topic in topics if bench.namespace in topic}
    assert {each for each in ours if not each.startswith("/_")} == {"/odom", "/thrusters", "/accel"}


def test_each_slip_is_named_with_its_cure(bench):
    fly(bench, "odom")
    settings = ["use_sim_time=true", "channels.r.topic=odom2", "checkpoint_dir=/dev/null/x"]

    found = examine(bench, *(f"--set={each}" for each in settings))

    assert (
        f"odom2', which has no publisher; did you mean '{bench.namespace}/odom'" in found["problem"]
    )
    assert "'/clock' is silent; start the simulator" in found["problem"]
    assert "give the channels u, v `frame: world`" in found["warning"]
    assert "change checkpoint_dir" in found["warning"]


def test_the_armed_topic_is_checked(bench):
    fly(bench, "base_link")
    setting = "--set=channels.armed.topic=live"
    assert "live', which has no publisher" in examine(bench, setting)["warning"]

    armed = bench.node.create_publisher(Bool, "live", 1)
    bench.node.create_timer(0.1, lambda: armed.publish(Bool(data=True)))
    assert "live' says that it is armed" in examine(bench, setting)["ok"]


def test_the_wiring_is_checked_on_deck(bench):
    fly(bench, "base_link")
    armed = bench.node.create_publisher(Bool, "live", 1)
    bench.node.create_timer(0.02, lambda: armed.publish(Bool(data=False)))
    setting = "--set=channels.armed.topic=live", "--seconds", 4

    sound = examine(bench, *setting)
    assert not sound["problem"]
    assert "check again when armed" in sound["warning"]
    slips = "--set=channels.r.topic=gyro", "--set=thrusters=[a,b]"
    found = examine(bench, *setting, *slips)["problem"]
    assert "gyro', which has no publisher" in found
    assert "'wrong_size' on 'thrusters'" in found


def test_a_library_that_is_too_old_is_named(bench, monkeypatch):
    older(bench.folder, "coverage", "7.4.4")  # The process starts in this folder.
    assert "coverage>=7.6.1 (found 7.4.4); pip install" in examine(bench)["problem"]

    older(bench.folder, "matplotlib", "3.1.0")
    monkeypatch.syspath_prepend(bench.folder)
    with pytest.raises(InputError, match="needs a newer matplotlib"):
        require("matplotlib", "--plot", "plots")


def test_a_tables_configuration_is_told_which_field_the_topic_lacks(bench):
    fly(bench, "base_link")
    config = bench.config(channels={"yaw": {"field": "yaw", "degrees": True}})
    found = examine(bench, "--config", config, "--seconds", 5)
    assert "on 'odom': Odometry has no field 'yaw'" in found["problem"]
