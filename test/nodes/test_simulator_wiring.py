"""Stonefish's wiring, against a publisher that follows its interface."""

import signal
from xml.etree import ElementTree

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import ListParameters
from std_msgs.msg import Float64MultiArray

from uncertain_dynamics import msg
from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.core.paths import share_directory
from uncertain_dynamics.nodes.runtime.shell import set_stamp, stamp_of

FOLDER = share_directory() / "resource" / "stonefish"
ROBOT = ElementTree.parse(FOLDER / "basin.scn").find("robot")
SETPOINT_TOPIC = ROBOT.find("ros_subscriber").get("thrusters")
HALF_WINDOW = 250_000_000  # nanoseconds


def test_the_stonefish_profile_samples_what_the_scenario_publishes(bench):
    thrusters = tuple(actuator.get("name") for actuator in ROBOT.findall("actuator"))
    assert thrusters == load_configuration("stonefish").thrusters
    assert all((FOLDER / mesh.get("filename")).is_file() for mesh in ROBOT.iter("mesh"))
    received = bench.listen(msg.SampleWithMotion, "sample_with_motion")
    bench.start("sampler", "stonefish")
    odometry = bench.publisher(Odometry, ROBOT.find("sensor/ros_publisher").get("topic"))
    setpoints = bench.publisher(Float64MultiArray, SETPOINT_TOPIC)

    def now():
        return bench.node.get_clock().now().nanoseconds

    def samples_after(instant):
        samples = (each.sample for each in received)
        return [each for each in samples if stamp_of(each.header.stamp) - HALF_WINDOW > instant]

    # Reliable, stamped with wall time; each axis accelerates by the latest setpoint, held.
    velocity, stamp = np.zeros(3), now()
    for setpoint in ([0.2, -0.4, 0.6], [-0.5, 0.1, 0.3], [0.7, 0.8, -0.2], [-0.1, -0.6, 0.4]):
        setpoints.publish(Float64MultiArray(data=setpoint))
        bench.call(ListParameters, "sampler/list_parameters")  # It queues behind the setpoint.
        received_by = now()
        while len(steady := samples_after(received_by)) < 5:
            bench.spin(0.02)
            last, stamp = stamp, now()
            velocity += np.multiply(setpoint, (stamp - last) / 1e9)
            message = Odometry()
            set_stamp(message.header.stamp, stamp)
            twist = message.twist.twist
            twist.linear.x, twist.linear.y, twist.angular.z = velocity.tolist()
            odometry.publish(message)
            setpoints.publish(Float64MultiArray(data=setpoint))  # The profile has a timeout.

        for each in steady:
            assert list(each.thrust) == pytest.approx(setpoint)
            assert list(each.acceleration) == pytest.approx(setpoint)


def test_the_stonefish_profile_excites_the_scenario_within_its_limit(bench):
    setpoints = bench.listen(Float64MultiArray, SETPOINT_TOPIC)
    bench.start("sampler", "stonefish")
    bench.publisher(Odometry, ROBOT.find("sensor/ros_publisher").get("topic"))
    excitation = bench.start("excitation", "stonefish")
    bench.wait(lambda: sum(np.abs(each.data).max() > 0.3 for each in setpoints) > 30)

    assert excitation.stop(signal.SIGINT) == 0
    bench.wait(lambda: list(setpoints[-1].data) == [0, 0, 0], timeout=5)
    assert max(np.abs(each.data).max() for each in setpoints) <= 0.8
