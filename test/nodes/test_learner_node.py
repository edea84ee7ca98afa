import os
import signal

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Bool

from ros_harness import sample
from uncertain_dynamics import msg, srv


def connect(bench, **settings):
    predictions = bench.listen(msg.Prediction, "prediction")
    process = bench.start("learner", **settings)
    return process, bench.publisher(msg.Sample, "sample"), predictions


def predict(bench, rows):
    velocity, thrust = rows[:, :3].ravel().tolist(), rows[:, 3:6].ravel().tolist()
    return bench.call(srv.Predict, "learner/predict", velocity=velocity, thrust=thrust)


def diagnostics_of(bench, reports, node):
    name = f"{bench.namespace}/{node}"
    entries = [entry for report in reports for entry in report.status if entry.name.endswith(name)]
    return {pair.key: pair.value for pair in entries[-1].values} if entries else {}


def test_it_predicts_before_learning_and_serves_the_same_model(bench, simulated_rows):
    process, samples, predictions = connect(bench, learner={"preset": "firo", "max_epochs": 2})
    early = predict(bench, simulated_rows[:1])
    assert (early.success, list(early.std)) == (False, [np.inf] * 3)
    assert "not ready" in early.message

    bench.feed(samples, simulated_rows[:100], predictions)
    before = bench.wait(lambda: (r := predict(bench, simulated_rows[500:502])).success and r)
    bench.feed(samples, simulated_rows[500:501], predictions)

    assert not any(each.ready for each in predictions[:100])
    assert list(predictions[-1].acceleration) == list(before.acceleration[:3])
    assert (predictions[-1].model_version, predictions[-1].accepted) == (1, True)
    assert list(predictions[-1].sample.acceleration) == simulated_rows[500, 6:].tolist()
    after = bench.wait(
        lambda: (r := predict(bench, simulated_rows[500:502])).model_version > 1 and r
    )
    assert list(after.acceleration) != list(before.acceleration)

    for velocity in ([0.0] * 4, [0.0] * 6, [0.0, np.nan, 0.0]):
        refused = bench.call(srv.Predict, "learner/predict", velocity=velocity, thrust=[0.0] * 3)
        assert not refused.success
        assert "velocity" in refused.message
    assert process.stop(signal.SIGINT) == 0
    assert "Traceback" not in process.log


def test_bad_samples_are_counted_by_reason_and_logged_once(bench, simulated_rows):
    reports = bench.listen(DiagnosticArray, "/diagnostics")
    metrics = bench.listen(msg.Metrics, "metrics")
    bench.start("monitor")
    first = bench.wait(lambda: metrics)[0]
    assert (first.samples, first.has_scores, list(first.axis_r2)) == (0, False, [0, 0, 0])
    process, samples, predictions = connect(bench, learner={"preset": "fifo"})  # It accepts all.
    for _ in range(20):
        samples.publish(sample([np.nan, *simulated_rows[0, 1:]]))
    for _ in range(7):
        samples.publish(sample(simulated_rows[0, :8]))
    bench.feed(samples, simulated_rows[:3], predictions)

    bench.wait(lambda: diagnostics_of(bench, reports, "learner").get("accepted") == "3")
    values = diagnostics_of(bench, reports, "learner")
    assert (values["dropped.non_finite"], values["dropped.wrong_size"]) == ("20", "7")
    bench.wait(lambda: metrics and metrics[-1].dropped == 27)
    assert len(predictions) == 3
    name = f"{bench.namespace}/learner"
    said = [
        each.message for report in reports for each in report.status if each.name.endswith(name)
    ]
    assert "cannot watch any thruster" in said[-1]
    assert process.log.count("dropped (") == 2


def test_an_overload_is_shed_and_counted_and_the_newest_sample_is_answered(bench, simulated_rows):
    process, samples, predictions = connect(bench, learning_enabled=False)
    bench.feed(samples, simulated_rows[:1], predictions)

    process.popen.send_signal(signal.SIGSTOP)
    for row in simulated_rows[1:1000]:
        samples.publish(sample(row))
    process.popen.send_signal(signal.SIGCONT)
    sent = 1000
    while list(predictions[-1].sample.velocity) != simulated_rows[sent - 1, :3].tolist():
        assert sent < 1200, "the learner never caught up"
        samples.publish(sample(simulated_rows[sent]))
        sent += 1
        bench.spin(0.5)

    assert len(predictions) < sent
    shed = {"shed": sent - len(predictions)}
    bench.wait(lambda: bench.statuses[process.popen.pid].dropped == shed)


def test_samples_from_before_the_link_are_counted_but_not_after_a_respawn(
    one_run, bench, simulated_rows
):
    predictions = bench.listen(msg.Prediction, "prediction")
    samples = bench.node.create_publisher(msg.Sample, "sample", 100)
    for row in simulated_rows[:7]:
        samples.publish(sample(row))
    for expected in ({"not_linked": 7}, {}):
        process = bench.start("learner")
        pid = process.popen.pid
        bench.feed(bench.linked(samples), simulated_rows[7:9], predictions)
        for _ in range(2):  # One status may have been on its way already.
            bench.statuses.pop(pid)
            status = bench.wait(lambda pid=pid: bench.statuses.get(pid))
        assert status.dropped == expected
        process.stop()


def test_samples_that_come_during_the_start_are_kept(bench, simulated_rows):
    # A pipe in place of a checkpoint holds the start up, as the compiler does.
    os.mkfifo(pipe := bench.folder / "learner.ckpt")
    predictions = bench.listen(msg.Prediction, "prediction")
    samples = bench.node.create_publisher(msg.Sample, "sample", 100)
    process = bench.start("learner", checkpoint_dir=str(bench.folder))
    bench.wait(lambda: samples.get_subscription_count() and bench.node.count_publishers("shift"))
    bench.spin(4)  # Until it spins, the node cannot report that its end of the link is there.
    for row in simulated_rows[:50]:
        samples.publish(sample(row))
    assert "learning with" not in process.log

    with pipe.open("wb"):
        pipe.unlink()

    bench.wait(lambda: len(predictions) == 50)
    assert [list(each.sample.thrust) for each in predictions] == simulated_rows[:50, 3:6].tolist()


def test_a_bag_of_the_release_teaches_each_sample_once(bench):
    _, plain, predictions = connect(bench)
    whole = bench.publisher(msg.SampleWithMotion, "sample_with_motion")
    first, second = (sample([surge, *[0] * 8]) for surge in (1, 2))
    first.header.frame_id, second.header.frame_id = "sampler_0a1b2c3d", "sampler_4e5f6a7b"

    whole.publish(msg.SampleWithMotion(sample=first))  # This bag has both topics,
    bench.wait(lambda: predictions)
    plain.publish(first)
    plain.publish(second)  # and this one only `sample`.

    bench.wait(lambda: predictions[-1].sample == second)
    assert [each.sample for each in predictions] == [first, second]


def test_ctrl_c_in_a_training_with_torch_is_a_clean_end(bench, simulated_rows):
    pytest.importorskip("torch")
    endless = {"preset": "fifo", "backend": "torch", "max_epochs": 10**8, "patience": 10**8}
    process, samples, predictions = connect(bench, learner=endless)
    bench.feed(samples, simulated_rows[:150], predictions)

    assert process.stop(signal.SIGINT) == 0


def test_slow_training_is_merged_and_predictions_keep_coming(bench, simulated_rows):
    reports = bench.listen(DiagnosticArray, "/diagnostics")
    bench.start("monitor")
    endless = {"preset": "fifo", "max_epochs": 10**8, "patience": 10**8}
    process, samples, predictions = connect(bench, learner=endless)

    bench.feed(samples, simulated_rows[:300], predictions)

    # Sample 100 starts the first training. The 200 after it share the second.
    bench.wait(lambda: diagnostics_of(bench, reports, "learner").get("merged_trainings") == "199")
    assert process.stop() == 0


def test_the_topic_and_the_parameter_freeze_and_resume_learning(bench, simulated_rows):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    switch = bench.node.create_publisher(Bool, "learning_enabled", latched)
    switch.publish(Bool(data=False))
    process, samples, predictions = connect(bench, learner={"preset": "fifo"})

    def accepts():
        bench.feed(samples, simulated_rows[:1], predictions)
        return predictions[-1].accepted

    bench.wait(lambda: "learning is frozen" in process.log)
    assert not accepts()
    switch.publish(Bool(data=True))
    bench.wait(lambda: "learning is resumed" in process.log)
    assert accepts()
    assert bench.set_parameter("learner", "learning_enabled", False).successful
    assert not accepts()
    assert not bench.set_parameter("learner", "learning_enabled", "yes").successful
    assert not bench.set_parameter("learner", "learner.buffer_size", 5).successful
    assert not accepts()


@pytest.mark.parametrize(
    ("node", "settings", "cause"),
    [
        ("learner", {"learner": {"buffer_size": 0}}, "learner.buffer_size"),
        ("learner", {"learner": {"preset": "offline"}}, "evaluate"),
        ("sampler", {"sample_rat": 4}, "did you mean 'sample_rate'"),
        ("replay", {"source": "absent.csv"}, "absent.csv"),
        ("monitor", {"monitor": {"test_file": "absent.csv"}}, "absent.csv"),
    ],
)
def test_a_bad_parameter_stops_start_up_with_one_line(bench, node, settings, cause):
    process = bench.start(node, **settings)

    assert bench.finish(process) == 2
    (line,) = process.log.splitlines()
    assert cause in line


def test_humble_is_refused_in_one_line(bench, monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", "humble")
    process = bench.start("learner")

    assert bench.finish(process) == 2
    (line,) = process.log.splitlines()
    assert "Humble is not supported" in line
