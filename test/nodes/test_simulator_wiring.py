"""Stonefish's wiring, against a publisher that follows its interface."""

import signal
from xml.etree import ElementTree

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from std_msgs.msg import Float64MultiArray

from uncertain_dynamics import msg
from uncertain_dynamics.configuration import load_configuration, share_directory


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
    bench.wait(lambda: any(any(each.data) for each in setpoints))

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
