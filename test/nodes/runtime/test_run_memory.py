import signal

from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Bool

from uncertain_dynamics.nodes.runtime.run_memory import RUN_VARIABLE, remember, remembered


def test_a_switch_ends_with_its_run(tmp_path, monkeypatch):
    monkeypatch.setenv(RUN_VARIABLE, str(tmp_path))
    assert remember("replay", "replay.paused", True) is None
    assert (remembered("replay"), remembered("learner")) == ({"replay.paused": True}, {})

    monkeypatch.setenv(RUN_VARIABLE, str(tmp_path / "absent"))
    assert remembered("replay") == {}
    assert "will not outlive a respawn" in remember("replay", "replay.paused", True)


def test_a_frozen_learner_comes_back_frozen_despite_an_earlier_latched_message(bench, monkeypatch):
    monkeypatch.setenv(RUN_VARIABLE, str(bench.folder))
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
