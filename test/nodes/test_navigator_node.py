import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import JointState

from uncertain_dynamics import DynamicsLearner, msg, srv
from uncertain_dynamics.nodes.graph.description import describe
from uncertain_dynamics.nodes.runtime.shell import set_stamp, stamp_of
from uncertain_dynamics.signals.types import nanoseconds


def test_it_coasts_on_the_learners_model_and_says_for_how_long(bench, simulated_rows):
    estimates = bench.listen(Odometry, "navigator/odom")
    predictions = bench.listen(msg.Prediction, "prediction")
    reports = bench.listen(DiagnosticArray, "/diagnostics")
    bench.start("monitor")
    bench.start("learner")
    # With simulated time and no /clock, only the stamps move the time on.
    status = bench.start("navigator", use_sim_time=True).popen.pid
    bench.feed(bench.publisher(msg.Sample, "sample"), simulated_rows[:600], predictions)
    odom, thrusters = bench.publisher(Odometry, "odom"), bench.publisher(JointState, "thrusters")
    bench.wait(
        lambda: bench.statuses[status].values["model_version"] >= predictions[-1].model_version > 0
    )

    rows = simulated_rows[600:680]
    for step, row in enumerate(rows.tolist()):
        reading, joints = Odometry(), JointState(velocity=row[3:6])
        twist, stamp = reading.twist.twist, nanoseconds(100 + step / 4)
        set_stamp(reading.header.stamp, stamp - nanoseconds(0.22))
        set_stamp(joints.header.stamp, stamp)
        thrusters.publish(joints)
        bench.wait(lambda at=stamp: estimates and stamp_of(estimates[-1].header.stamp) == at)
        if step < 40:
            twist.linear.x, twist.linear.y, twist.angular.z = simulated_rows[
                601 + step, :3
            ].tolist()
            odom.publish(reading)
            bench.spin(0.01)

    locked, last = estimates[39], estimates[-1]
    twist, covariance = last.twist.twist, last.twist.covariance.reshape(6, 6)
    error = np.subtract([twist.linear.x, twist.linear.y, twist.angular.z], rows[-1, :3])
    assert np.linalg.norm(error) < np.linalg.norm(rows[40, :3] - rows[-1, :3]) / 3
    assert (last.header.frame_id, last.child_frame_id) == ("odom", "base_link")
    assert locked.twist.covariance[0] < covariance[0, 0] < 0.1
    assert covariance[2, 2] == 1e6

    def warning():
        entries = [each for report in reports[-1:] for each in report.status]
        name = f"{bench.namespace}/navigator"
        return any(name in each.name and "coasting for 10 s" in each.message for each in entries)

    bench.wait(warning)


def test_it_keeps_fetching_a_model_whose_version_stays_since_its_health_may_not(bench):
    asked, model = [], DynamicsLearner().to_bytes()

    def answer(request, response):
        asked.append(request)
        response.model = list(model)
        return response

    bench.node.create_service(srv.GetModel, "learner/get_model", answer)
    bench.start("navigator")

    bench.wait(lambda: len(asked) > 1, timeout=60)


def test_a_pause_of_the_source_adds_no_distance(bench):
    estimates = bench.listen(Odometry, "navigator/odom")
    # Regular commands would otherwise be unknown in the pause, and nothing would coast.
    bench.start("navigator", channels={f"th{n}": {"timeout": 60.0} for n in (1, 2, 3)})
    odom, thrusters = bench.publisher(Odometry, "odom"), bench.publisher(JointState, "thrusters")

    def play(steps):
        for step in steps:
            # Commands that never repeat may be sent only on change, and so hold in a silence.
            reading, joints = Odometry(), JointState(velocity=[step / 100] * 3)
            reading.twist.twist.linear.x = 0.5 + 1e-4 * np.sin(step)
            set_stamp(reading.header.stamp, nanoseconds(100 + step / 10))
            joints.header.stamp = reading.header.stamp
            thrusters.publish(joints), odom.publish(reading)

    def at(seconds):
        stamp = nanoseconds(seconds)
        return next((each for each in estimates if stamp_of(each.header.stamp) == stamp), None)

    play(range(21))
    before = bench.wait(lambda: at(102))
    bench.wait(lambda: stamp_of(estimates[-1].header.stamp) > nanoseconds(104))
    play(range(21, 41))
    after = bench.wait(lambda: at(104), timeout=20)

    assert after.pose.pose.position.x - before.pose.pose.position.x == pytest.approx(1, abs=0.02)


def test_the_height_follows_the_depth_topic(bench):
    estimates = bench.listen(Odometry, "navigator/odom")
    bench.start("navigator", **{"navigator.depth_topic": "depth"})
    gauge = bench.publisher(PoseWithCovarianceStamped, "depth")
    thrusters = bench.publisher(JointState, "thrusters")

    for step in range(21):
        pose, joints = PoseWithCovarianceStamped(), JointState(velocity=[0.0] * 3)
        pose.pose.pose.position.z = -5 - step / 20
        set_stamp(joints.header.stamp, stamp := nanoseconds(100 + step / 10))
        gauge.publish(pose), thrusters.publish(joints)
        bench.wait(lambda at=stamp: any(stamp_of(each.header.stamp) >= at for each in estimates))

    bench.wait(lambda: estimates[-1].pose.pose.position.z == pytest.approx(-1, abs=0.2))


def test_it_is_started_only_on_request_and_listens_to_a_replay():
    assert "navigator" not in describe({}).nodes
    nodes = describe({"navigator": "true", "source": "simulated"}).nodes
    assert nodes["navigator"] == nodes["sampler"]
    with pytest.raises(ValueError, match="lockstep"):
        describe({"navigator": "true", "source": "simulated", "rate": "max"})
