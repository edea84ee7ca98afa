import re
import signal
from pathlib import Path

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64, UInt16
from std_srvs.srv import Trigger

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.graph.description import describe

ONE_THRUSTER = {
    "thrusters": ["aft"],
    "channels": {"aft": {"topic": "aft", "field": "data"}},
    "excitation": {"topics": ["aft"], "limit": 1},
}


@pytest.fixture
def sampler(bench):
    process = bench.start("sampler", **ONE_THRUSTER)
    bench.publisher(Odometry, "odom")
    return process


def test_excitation_takes_neither_the_sampler_nor_a_recorder_for_the_vehicle(bench, sampler):
    recorder = Node("recorder", context=bench.context, namespace=bench.namespace)
    recording = recorder.create_subscription(Float64, "aft", print, 10)
    process = bench.start("excitation", **ONE_THRUSTER)
    bench.wait(lambda: f"which has {bench.namespace}/recorder, {bench.namespace}/s" in process.log)
    assert "driving" not in process.log
    assert recording.handle.take_message(Float64, False) is None

    commands = bench.listen(Float64, "aft")  # This node publishes the velocities.
    bench.wait(lambda: any(each.data for each in commands))
    assert commands[0].data == 0
    recorder.destroy_node()


def test_excitation_stays_neutral_while_the_sampler_cannot_hear_it(bench, sampler):
    commands = bench.listen(Float64, "aft")
    sampler.popen.send_signal(signal.SIGSTOP)  # To DDS, this is a peer that is slow to be found.
    try:
        bench.start("excitation", **ONE_THRUSTER)
        bench.wait(lambda: commands)
        bench.spin(4)
        assert not any(each.data for each in commands)
    finally:
        sampler.popen.send_signal(signal.SIGCONT)

    assert bench.wait(lambda: any(each.data for each in commands))


def test_excitation_keeps_its_limit_around_neutral_and_ends_there(bench):
    commands = bench.listen(Float64, "pwm")
    settings = {"topics": ["pwm"], "limit": 50, "neutral": 1500, "rate": 100, "vehicle": "probe"}
    settings |= {"shortest_period": 0.2, "longest_period": 0.5}
    process = bench.start("excitation", thrusters=["aft"], excitation=settings)
    bench.wait(lambda: commands and abs(commands[-1].data - 1500) == 50)

    assert process.stop() == 0
    bench.wait(lambda: commands[-1].data == 1500, timeout=5)
    assert max(abs(each.data - 1500) for each in commands) == 50


def test_excitation_rests_while_disarmed_or_blind_and_ramps_up_again(bench):
    commands, is_there = bench.listen(Float64, "aft"), {"armed": True, "lock": True}
    armed = bench.node.create_publisher(Bool, "armed", 10)
    odometry = bench.node.create_publisher(Odometry, "odom", 10)

    def tell():
        armed.publish(Bool(data=is_there["armed"]))
        message = Odometry()
        message.twist.twist.linear.x = 0.0 if is_there["lock"] else np.nan
        odometry.publish(message)

    bench.node.create_timer(0.1, tell)
    channels = ONE_THRUSTER["channels"] | {"armed": {"field": "data"}}
    settings = {"topics": ["aft"], "limit": 1, "shortest_period": 0.3, "longest_period": 0.7}
    bench.start("sampler", **ONE_THRUSTER)
    bench.start("excitation", thrusters=["aft"], channels=channels, excitation=settings)
    bench.wait(lambda: commands and abs(commands[-1].data) > 0.9)

    for loss in is_there:
        is_there[loss] = False
        bench.wait(lambda: not any(each.data for each in commands[-5:]))
        is_there[loss], count = True, len(commands)
        bench.wait(lambda: abs(commands[-1].data) > 0.9)
        assert abs(next(each.data for each in commands[count:] if each.data)) < 0.5


@pytest.mark.parametrize("surge", [np.nan, -32.768, 0.0], ids=["no lock", "sentinel", "no gyro"])
def test_excitation_rests_if_a_velocity_has_never_been_valid(bench, surge):
    commands, message = bench.listen(Float64, "aft"), Odometry()
    message.twist.twist.linear.x = surge
    odometry = bench.node.create_publisher(Odometry, "odom", 10)
    bench.node.create_timer(0.1, lambda: odometry.publish(message))
    gyro = {} if surge else {"r": {"topic": "gyro", "field": "data"}}
    bench.start("sampler", **ONE_THRUSTER)
    process = bench.start(
        "excitation", **ONE_THRUSTER | {"channels": ONE_THRUSTER["channels"] | gyro}
    )

    bench.wait(lambda: "gives no valid velocity" in process.log and len(commands) > 20)
    assert not any(each.data for each in commands[-5:])


def test_excitation_does_not_take_a_driver_of_another_type_for_its_vehicle(bench):
    bench.listen(UInt16, "pwm")
    settings = {"topics": ["pwm"], "limit": 50, "neutral": 1500, "vehicle": "probe"}
    process = bench.start("excitation", thrusters=["aft"], excitation=settings)

    assert bench.wait(lambda: "has no subscriber for std_msgs/msg/Float64" in process.log)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"limit": 80}, "set excitation.neutral"),
        ({"limit": 80, "neutral": 0}, "set excitation.neutral"),
        ({"limit": 1900, "neutral": 1500}, "too large"),
    ],
)
def test_sinusoids_that_would_leave_the_range_of_pwm_are_refused(settings, message):
    given = {f"excitation.{key}": value for key, value in (settings | {"topics": ["pwm"]}).items()}

    with pytest.raises(InputError, match=message):
        describe({"excite": "true"}, given | {"channels.th1": {"unit": "pwm", "topic": "pwm"}})


def test_excitation_starts_only_when_asked_and_never_with_a_replay():
    assert "excitation" not in describe({"config": "gazebo"}).nodes
    graph = describe({"config": "gazebo", "excite": "true", "respawn": "true"})
    assert "excitation" in set(graph.nodes) - set(graph.respawned)
    with pytest.raises(InputError, match="must not drive"):
        describe({"config": "gazebo", "excite": "true", "source": "simulated"})


def test_dither_waits_for_its_start_and_reaches_the_documented_controller(bench):
    page = (Path(__file__).parents[2] / "docs" / "calibration.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], documented := {})
    controller, command = documented["DitherInput"](bench.node, -1, 1), [0.3, -0.2]
    offsets = bench.listen(JointState, "dither")
    settings = {"mode": "dither", "limit": 0.2, "rate": 20, "topics": ["aft", "bow"]}
    bench.start("excitation", thrusters=["aft", "bow"], excitation=settings)
    assert "not running" in bench.call(Trigger, "excitation/stop").message
    bench.spin(0.3)
    assert not offsets

    assert bench.call(Trigger, "excitation/start").success
    assert not bench.call(Trigger, "excitation/start").success
    bench.wait(lambda: abs(np.subtract(controller.added_to(command, True), command)).max() > 0.02)
    assert controller.added_to(command, armed=False) == command
    assert bench.call(Trigger, "excitation/stop").success
    bench.wait(lambda: not any(offsets[-1].effort))
    count = len(offsets)
    bench.spin(0.6)

    assert len(offsets) == count
    assert list(offsets[-1].name) == ["aft", "bow"]
    assert max(abs(value) for each in offsets for value in each.effort) <= 0.2
    assert bench.node.count_publishers(f"{bench.namespace}/aft") == 0
    controller.latest = offsets[count // 2]  # As if the node had died then.
    assert any(controller.latest.effort)
    assert controller.added_to(command, armed=True) == command


def test_dither_is_offered_beside_a_live_vehicle_only():
    dither = {"excitation.mode": "dither", "excitation.limit": 0.2}

    assert "excitation" in describe({}, dither).nodes
    assert "excitation" not in describe({"source": "simulated"}, dither).nodes
