"""Stonefish's wiring, against a publisher that follows its interface, and the excitation node."""

import signal
from xml.etree import ElementTree

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from std_msgs.msg import Float64, Float64MultiArray

from uncertain_dynamics import msg
from uncertain_dynamics.configuration import load_configuration, share_directory
from uncertain_dynamics.errors import InputError
from uncertain_dynamics.nodes.graph import describe


def test_the_stonefish_profile_samples_what_the_scenario_publishes(bench):
    folder = share_directory() / "resource" / "stonefish"
    robot = ElementTree.parse(folder / "basin.scn").find("robot")
    thrusters = tuple(actuator.get("name") for actuator in robot.findall("actuator"))
    assert thrusters == load_configuration("stonefish").thrusters
    assert all((folder / mesh.get("filename")).is_file() for mesh in robot.iter("mesh"))
    samples = bench.listen(msg.Sample, "sample")
    setpoints = bench.listen(Float64MultiArray, robot.find("ros_subscriber").get("thrusters"))
    bench.start("sampler", "stonefish")
    odometry = bench.publisher(Odometry, robot.find("sensor/ros_publisher").get("topic"))
    excitation = bench.start("excitation", "stonefish")
    bench.wait(lambda: setpoints)
    bench.spin(0.5)

    # Reliable, stamped with wall time; each axis accelerates by the latest setpoint, held.
    velocity, last = np.zeros(3), bench.node.get_clock().now()
    while len(samples) < 20:
        held = np.array(setpoints[-1].data)
        bench.spin(0.02)
        now = bench.node.get_clock().now()
        velocity, last = velocity + held * (now - last).nanoseconds / 1e9, now
        message = Odometry()
        message.header.stamp, twist = now.to_msg(), message.twist.twist
        twist.linear.x, twist.linear.y, twist.angular.z = velocity.tolist()
        odometry.publish(message)

    thrust, acceleration = np.array([(s.thrust, s.acceleration) for s in samples]).swapaxes(0, 1)
    assert np.abs(thrust).max() > 0.3
    assert acceleration == pytest.approx(thrust, abs=0.1)
    assert excitation.stop(signal.SIGINT) == 0
    bench.wait(lambda: list(setpoints[-1].data) == [0, 0, 0], timeout=5)
    assert max(np.abs(each.data).max() for each in setpoints) <= 0.8


def test_excitation_keeps_its_limit_around_neutral_and_ends_there(bench):
    commands = bench.listen(Float64, "pwm")
    settings = {"topics": ["pwm"], "limit": 50, "neutral": 1500, "rate": 100}
    settings |= {"shortest_period": 0.2, "longest_period": 0.5}
    process = bench.start("excitation", thrusters=["aft"], excitation=settings)
    bench.wait(lambda: commands and abs(commands[-1].data - 1500) == 50)

    assert process.stop() == 0
    bench.wait(lambda: commands[-1].data == 1500, timeout=5)
    assert max(abs(each.data - 1500) for each in commands) == 50


def test_excitation_starts_only_when_asked_and_never_with_a_replay():
    assert "excitation" not in describe({"config": "gazebo"}).nodes
    graph = describe({"config": "gazebo", "excite": "true", "respawn": "true"})
    assert "excitation" in set(graph.nodes) - set(graph.respawned)
    with pytest.raises(InputError, match="must not drive"):
        describe({"config": "gazebo", "excite": "true", "source": "simulated"})
