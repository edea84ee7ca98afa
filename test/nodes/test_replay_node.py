import sys

from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from uncertain_dynamics import msg
from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.nodes.main import REFUSED
from uncertain_dynamics.nodes.runtime.links import Links
from uncertain_dynamics.nodes.runtime.shell import stamp_of
from uncertain_dynamics.nodes.runtime.status import STATUS_TOPIC, Status
from uncertain_dynamics.recordings.source import open_source
from uncertain_dynamics.signals.sampler import Sampler
from uncertain_dynamics.signals.wiring import Wiring


def test_it_waits_then_plays_under_its_own_name_with_pause_loop_and_clock(bench, tmp_path):
    file = tmp_path / "log.csv"
    rows = [f"{row / 100},0,0,1,2,3,0.04,0,0" for row in range(40)]
    file.write_text("\n".join(["u,v,r,th1,th2,th3,udot,vdot,rdot", *rows]))
    process = bench.start("replay", source=str(file), replay={"loop": True, "clock": True})
    bench.wait(lambda: "0.25 s" in process.log)
    bench.spin(1.0)

    clock, odom = bench.listen(Clock, "/clock"), bench.listen(Odometry, "replay/odom")
    thrusters = bench.listen(JointState, "replay/thrusters")
    bench.wait(lambda: len(odom) >= 80 and clock)

    assert [each.twist.twist.linear.x for each in odom[:80]] == [r / 100 for r in range(40)] * 2
    assert list(thrusters[0].velocity) == [1, 2, 3]
    first, last = stamp_of(odom[0].header.stamp), stamp_of(odom[39].header.stamp)
    assert last - first == 39 * 250_000_000
    assert all(first <= stamp_of(each.clock) <= last for each in clock)
    topics = bench.node.get_publisher_names_and_types_by_node("replay", bench.namespace)
    public = {name for name, _ in topics if "/_" not in name} - {"/rosout", "/parameter_events"}
    own = {f"{bench.namespace}/replay/{name}" for name in ("odom", "thrusters", "accel")}
    assert public == own | {"/clock"}

    assert bench.set_parameter("replay", "replay.paused", True).successful
    bench.spin(0.5)
    paused_at = len(odom)
    bench.spin(0.5)
    assert len(odom) == paused_at
    bench.set_parameter("replay", "replay.paused", False)
    bench.wait(lambda: len(odom) > paused_at)
    assert odom[paused_at].twist.twist.linear.x == paused_at % 40 / 100


def test_it_never_shares_the_clock(bench):
    odom = bench.listen(Odometry, "replay/odom")
    bench.listen(JointState, "replay/thrusters")
    playing = bench.start("replay", source="simulated", rate=1.0, replay={"clock": True}).popen.pid
    bench.wait(lambda: odom)
    # Another test's clock may linger in the discovery, and hold it at first.
    bench.wait(lambda: (now := bench.statuses[playing]).values["played"] and not now.problems)

    simulator = bench.node.create_publisher(Clock, "/clock", 1)
    bench.wait(lambda: bench.statuses[playing].problems)
    played = bench.statuses[playing].values["played"]
    node = [sys.executable, "-m", "uncertain_dynamics.nodes.main", "replay", "--ros-args"]
    settings = ["-p", "source:=simulated", "-p", "replay.clock:=true"]
    later = bench.spawn(*node, *settings, "-r", f"__ns:={bench.namespace}/other")

    assert bench.finish(later) == REFUSED
    assert "another node publishes /clock" in later.log
    assert bench.statuses[playing].values["played"] == played
    bench.node.destroy_publisher(simulator)
    bench.wait(lambda: bench.statuses[playing].values["played"] > played)


def test_it_waits_until_an_awaited_node_has_matched_its_own_end(bench):
    odom = bench.listen(Odometry, "replay/odom")
    bench.listen(JointState, "replay/thrusters")
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    reporter = bench.node.create_publisher(String, STATUS_TOPIC, latched)
    topic = f"{bench.namespace}/replay/odom"

    def report(matched):
        links = Links(subscriptions=[(topic, matched)])
        status = Status(node="sampler", process=0, ready=True, links=links)
        reporter.publish(String(data=status.model_dump_json()))

    report(matched=0)
    replay = bench.start("replay", source="simulated", replay={"wait_for": ["sampler"]}).popen.pid
    bench.wait(lambda: any(topic in "".join(each.problems) for each in bench.statuses.values()))
    bench.spin(2)
    assert not odom
    assert bench.statuses[replay].problems == [f"waiting for subscribers: {topic}"]

    report(matched=1)
    assert bench.wait(lambda: odom)


def test_lockstep_gives_the_learner_the_offline_motion_and_attitude(bench):
    config = bench.config(simulation={"duration": 30.0}, decision={"enabled": False})
    recording, settled = open_source("simulated-rov", load_configuration(config))
    offline = list(Sampler(Wiring(settled)).run(recording.readings()))
    learner = DynamicsLearner.for_signals(settled.signal_description(), settled.learner, 0)
    expected = [learner.learn_sample(sample).prediction.mean.tolist() for sample in offline]
    whole = bench.listen(msg.SampleWithMotion, "sample_with_motion")
    predictions = bench.listen(msg.Prediction, "prediction")

    process = bench.play("simulated-rov", "--rate", "max", "--config", config)
    assert bench.finish(process) == 0, process.log
    bench.wait(lambda: min(len(predictions), len(whole)) >= len(offline), timeout=10)

    assert learner.timed
    assert [list(each.acceleration) for each in predictions] == expected
    for message, sample in zip(whole, offline, strict=True):
        assert list(message.attitude) == sample.motion.attitude.ravel().tolist()
