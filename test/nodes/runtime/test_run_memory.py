import signal
import sys

from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Bool

from uncertain_dynamics.nodes.runtime.run_memory import RUN_VARIABLE, new_run, remember, remembered


def test_a_switch_ends_with_its_run(tmp_path, monkeypatch):
    monkeypatch.setenv(RUN_VARIABLE, str(tmp_path))
    assert remember("replay", "replay.paused", True) is None
    assert (remembered("replay"), remembered("learner")) == ({"replay.paused": True}, {})

    monkeypatch.setenv(RUN_VARIABLE, str(tmp_path / "absent"))
    assert remembered("replay") == {}
    assert "will not outlive a respawn" in remember("replay", "replay.paused", True)


def test_a_frozen_learner_comes_back_frozen_despite_an_earlier_latched_message(one_run, bench):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    switch = bench.node.create_publisher(Bool, "learning_enabled", latched)
    switch.publish(Bool(data=True))
    first = bench.start("learner")
    bench.wait(lambda: remembered("learner.topics"))
    assert bench.set_parameter("learner", "learning_enabled", False).successful
    first.stop(signal.SIGKILL)

    second = bench.start("learner")
    bench.wait(lambda: second.popen.pid in bench.statuses)
    bench.spin(2)  # for the latched message

    assert bench.statuses[second.popen.pid].values["learning_enabled"] is False
    switch.publish(Bool(data=True))
    bench.wait(lambda: "learning is resumed" in second.log)


def test_a_node_behind_a_prefix_lasts_as_long_as_its_run(bench):
    node = [sys.executable, "-m", "uncertain_dynamics.nodes.main", "monitor", "--ros-args"]
    node += ["-r", f"__ns:={bench.namespace}"]
    with new_run() as folder:
        process = bench.spawn("timeout", 100, *node, environment={RUN_VARIABLE: str(folder)})
        bench.wait(lambda: any(each.uptime > 0.5 for each in bench.statuses.values()))

    assert bench.finish(process, timeout=20) == 0
