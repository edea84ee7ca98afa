import itertools
import signal

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import AccelStamped, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64MultiArray

from uncertain_dynamics import msg
from uncertain_dynamics.nodes.graph.description import describe
from uncertain_dynamics.nodes.runtime.shell import LATCHED, set_stamp, stamp_of

BEST_EFFORT = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)


def listen_to_samples(bench):
    samples = []
    bench.node.create_subscription(
        msg.SampleWithMotion, "sample_with_motion", lambda each: samples.append(each.sample), 2000
    )
    return samples


def stamped(message, seconds):
    set_stamp(message.header.stamp, round(seconds * 1e9))
    return message


def odometry(seconds, surge):
    message = stamped(Odometry(), seconds)
    message.twist.twist.linear.x = surge
    return message


def test_matching_stamps_pass_through_untouched_from_best_effort_sensors(bench):
    samples = listen_to_samples(bench)
    bench.start("sampler")
    odom = bench.publisher(Odometry, "odom", BEST_EFFORT)
    thrusters = bench.publisher(JointState, "thrusters", BEST_EFFORT)
    accel = bench.publisher(AccelStamped, "accel", BEST_EFFORT)

    for step in range(20):
        seconds, acceleration = 100 + step * 0.13, AccelStamped()
        acceleration.accel.angular.z = step / 7
        accel.publish(stamped(acceleration, seconds))
        odom.publish(odometry(seconds, step / 3))
        joints = JointState(name=["th3", "th1", "th2"], velocity=[3.0, 1.0, 2.0])
        thrusters.publish(stamped(joints, seconds))
        bench.wait(lambda step=step: len(samples) > step)

    assert [list(each.velocity) for each in samples] == [[s / 3, 0, 0] for s in range(20)]
    assert [list(each.acceleration) for each in samples] == [[0, 0, s / 7] for s in range(20)]
    assert {tuple(each.thrust) for each in samples} == {(1, 2, 3)}


def test_other_inputs_are_resampled_and_the_delay_is_reported(bench):
    samples = listen_to_samples(bench)
    reports = bench.listen(DiagnosticArray, "/diagnostics")
    bench.start("monitor")
    process = bench.start("sampler", sample_rate=5)  # an integer, for a double
    odom, thrusters = bench.publisher(Odometry, "odom"), bench.publisher(JointState, "thrusters")

    for seconds in np.arange(100, 106, 0.05).tolist():
        odom.publish(odometry(seconds, 0.1 * (seconds - 100)))
        joints = JointState(velocity=[seconds + 0.017, 0.0, 0.0])
        thrusters.publish(stamped(joints, seconds + 0.017))
        bench.spin(0.005)
    bench.wait(lambda: len(samples) >= 25)

    stamps = np.array([stamp_of(each.header.stamp) for each in samples]) / 1e9
    assert np.diff(stamps) == pytest.approx(0.2)
    assert [each.thrust[0] for each in samples] == pytest.approx(stamps)
    assert [each.velocity[0] for each in samples] == pytest.approx(0.1 * (stamps - 100))
    assert [each.acceleration[0] for each in samples] == pytest.approx([0.1] * len(samples))
    assert "differentiated" in process.log

    def delay():
        ours = [
            e for r in reports for e in r.status if e.name.endswith(f"{bench.namespace}/sampler")
        ]
        pairs = ours[-1].values if ours else []
        return next((float(pair.value) for pair in pairs if pair.key == "delay_seconds"), 0)

    assert 0.2 <= bench.wait(delay) <= 0.7


def test_silence_is_explained(bench):
    bench.node.create_publisher(TwistStamped, "odom", 1)
    process = bench.start("sampler")

    bench.wait(lambda: "source:=simulated" in process.log)

    assert "odom' is of another type, geometry_msgs/msg/TwistStamped" in process.log
    assert f"waiting for '{bench.namespace}/thrusters', which has no publisher" in process.log


def test_a_replay_that_waits_for_a_slower_node_is_no_silence(bench):
    samples = listen_to_samples(bench)
    graph = describe({"source": "simulated", "rate": "max", "preset": "riro"})
    awaited = {"replay.wait_for": ["sampler", "learner"]}
    sampler = bench.start("sampler", **graph.nodes["sampler"])
    slow = bench.start("learner", **graph.nodes["learner"]).popen
    bench.start("replay", **graph.nodes["replay"] | awaited)
    bench.wait(lambda: samples)

    slow.send_signal(signal.SIGSTOP)
    bench.spin(4.5)
    problems = bench.statuses[sampler.popen.pid].problems
    slow.send_signal(signal.SIGCONT)

    assert not problems


def test_an_unstamped_command_of_a_discovered_type_joins_stamped_odometry(bench):
    samples = listen_to_samples(bench)
    channel = {"topic": "pwm", "field": "data[1]", "offset": 1500, "scale": 0.01}
    bench.start("sampler", velocities=["u"], thrusters=["aft"], channels={"aft": channel})
    odom, pwm = bench.publisher(Odometry, "odom"), bench.publisher(Float64MultiArray, "pwm")

    for step in range(120):  # on a simulator's clock, which the sampler was not told about
        odom.publish(odometry(50 + step * 0.05, step * 0.01))
        bench.spin(0.01)
        if step == 5:
            pwm.publish(Float64MultiArray(data=[0.0, 1700.0]))
    bench.wait(lambda: len(samples) >= 10)

    assert [each.thrust[0] for each in samples] == pytest.approx([2.0] * len(samples))
    assert samples[-1].acceleration[0] == pytest.approx(0.2)


def test_a_disarmed_vehicle_gives_no_samples(bench):
    samples = listen_to_samples(bench)
    channels = {"armed": {"topic": "live"}, "aft": {"topic": "pwm", "field": "data[0]"}}
    bench.start("sampler", velocities=["u"], thrusters=["aft"], channels=channels)
    odom, pwm = bench.publisher(Odometry, "odom"), bench.publisher(Float64MultiArray, "pwm")
    live = bench.publisher(Bool, "live")

    for start, armed in ((50, False), (53, True)):
        live.publish(Bool(data=armed))
        bench.spin(0.3)
        for step in range(60):
            odom.publish(odometry(start + step * 0.05, step * 0.01))
            pwm.publish(Float64MultiArray(data=[0.5]))
            bench.spin(0.01)
    bench.wait(lambda: len(samples) >= 3)

    assert stamp_of(samples[0].header.stamp) > 53e9


def test_a_dropout_after_time_on_deck_is_not_put_down_to_that(bench):
    channels = {"armed": {"topic": "live"}, "aft": {"topic": "pwm", "field": "data[0]"}}
    sampler = bench.start("sampler", velocities=["u"], thrusters=["aft"], channels=channels)
    odom, pwm = bench.publisher(Odometry, "odom"), bench.publisher(Float64MultiArray, "pwm")
    live, steps = bench.publisher(Bool, "live"), itertools.count(1000)

    def problems(armed, count):
        live.publish(Bool(data=armed))
        for step in itertools.islice(steps, count):
            odom.publish(odometry(step * 0.05, np.nan))
            pwm.publish(Float64MultiArray(data=[0.5]))
            bench.spin(0.002 if count > 1 else 0.1)
        return bench.statuses[sampler.popen.pid].problems

    problems(armed=False, count=1), problems(armed=False, count=500)

    assert "disarmed" not in bench.wait(lambda: problems(armed=True, count=1))[0]


def test_what_was_latched_before_the_start_is_heard(bench):
    samples, steps = listen_to_samples(bench), itertools.count(1000)
    bench.node.create_publisher(Float64MultiArray, "pwm", LATCHED).publish(
        Float64MultiArray(data=[0.5])
    )
    bench.node.create_publisher(Bool, "live", LATCHED).publish(Bool(data=True))
    odom = bench.node.create_publisher(Odometry, "odom", 10)
    bench.node.create_timer(0.05, lambda: odom.publish(odometry((t := next(steps) / 20), t / 1e3)))
    channels = {"armed": {"topic": "live"}, "aft": {"topic": "pwm", "field": "data[0]"}}
    sampler = bench.start("sampler", velocities=["u"], thrusters=["aft"], channels=channels)

    assert list(bench.wait(lambda: samples)[-1].thrust) == [0.5]
    bench.wait(lambda: bench.statuses[sampler.popen.pid].values.get("armed"))


def test_the_learner_takes_each_sample_once_and_other_publishers_too(bench):
    plain = bench.listen(msg.Sample, "sample")
    whole = bench.listen(msg.SampleWithMotion, "sample_with_motion")
    predictions = bench.listen(msg.Prediction, "prediction")
    bench.start("learner")
    sampler = bench.start("sampler", acceleration="differentiate")
    odom, thrusters = bench.publisher(Odometry, "odom"), bench.publisher(JointState, "thrusters")
    own = bench.publisher(msg.Sample, "sample")

    # The attitude turns at 0.7 times the rate.
    for seconds in (np.arange(1000, 1300) / 10).tolist():
        message = odometry(seconds, -32.768 if seconds > 127 else 0.01 * (seconds - 100))
        message.twist.twist.angular.z = 0.2
        turn = message.pose.pose.orientation
        turn.w, turn.z = np.cos(0.07 * seconds), np.sin(0.07 * seconds)
        odom.publish(message)
        thrusters.publish(stamped(JointState(velocity=[seconds, 0.0, 0.0]), seconds))
        bench.spin(0.004)
    bench.wait(lambda: len(whole) == len(predictions) >= 107)
    own.publish(msg.Sample(velocity=[7.0] * 3, thrust=[0.0] * 3, acceleration=[0.0] * 3))
    bench.wait(lambda: predictions[-1].sample.velocity[0] == 7)

    assert [each.header.stamp for each in predictions[:-1]] == [
        each.sample.header.stamp for each in whole
    ]
    assert len(bench.wait(lambda: plain)) == 1, "only this test publishes there"
    times = np.concatenate([each.time for each in whole])
    assert times == pytest.approx(np.arange(1000, 1268) / 10)
    assert np.concatenate([each.thrust for each in whole])[::3] == pytest.approx(times)
    yaw = np.concatenate([each.attitude for each in whole])[2::3]
    assert np.exp(1j * yaw) == pytest.approx(np.exp(0.14j * times), abs=1e-6)
    bench.wait(lambda: len(bench.statuses[sampler.popen.pid].problems) >= 2)
    problems = " ".join(bench.statuses[sampler.popen.pid].problems)
    assert "channels.u.invalid_value: -32.768" in problems
    assert "the attitude turns 0.7 times as far" in problems
