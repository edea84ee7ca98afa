"""A thruster fails under the running learner, and an operator deals with it."""

import ast
import json
import re
import signal

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import TwistWithCovarianceStamped
from std_msgs.msg import Float64
from std_srvs.srv import Trigger

from ros_harness import untrained_with_samples
from uncertain_dynamics import DynamicsLearner, msg, srv
from uncertain_dynamics.core.paths import share_directory
from uncertain_dynamics.nodes.parts.samples import to_message

ONSET = 240  # s
MISSION = {
    "simulation.duration": ONSET + 40,
    "simulation.fault_time": ONSET,
    "simulation.fault_gain": 0.4,
}


def perspective_curves():
    """Yield the topic and the path of fields of each curve in the shipped perspective."""
    document = json.loads((share_directory() / "resource" / "metrics.perspective").read_text())
    for plot in document["groups"]["pluginmanager"]["groups"].values():
        for curve in ast.literal_eval(plot["groups"]["plugin"]["keys"]["topics"]["repr"]):
            yield curve.split("/")[1], curve.split("/")[2:]


def test_a_fault_is_named_acknowledged_and_accepted(bench):
    learner, samples = untrained_with_samples("simulated", MISSION)
    heard = {
        topic: bench.listen(kind, topic)
        for topic, kind in {
            "health": msg.Health,
            "model_quality": msg.ModelQuality,
            "current": TwistWithCovarianceStamped,
            "metrics": msg.Metrics,
            "advised_speed_scale": Float64,
            "prediction": msg.Prediction,
            "/diagnostics": DiagnosticArray,
        }.items()
    }
    health, folder = heard["health"], bench.folder / "models"
    bench.start("monitor"), bench.start("decision")
    for sample in samples[: 4 * (ONSET - 5)]:
        learner.learn_sample(sample)
    folder.mkdir()
    learner.save(folder / "learner.ckpt")
    patient = {"trust": {"timeout": 600.0}}
    process = bench.start("learner", checkpoint_dir=str(folder), decision=patient)
    publisher = bench.publisher(msg.SampleWithMotion, "sample_with_motion")

    def diagnosis():
        entries = [entry for report in heard["/diagnostics"] for entry in report.status]
        return [entry for entry in entries if entry.name.endswith(f"{bench.namespace}/learner")][-1]

    bench.wait(lambda: all(heard[topic] for topic in heard if topic != "prediction"))
    assert health[-1].summary.startswith("cannot watch any thruster")  # No sample has come.
    later, sent = iter(samples[4 * (ONSET - 5) :]), []

    def feed(sample):
        publisher.publish(to_message(sample))
        sent.append(sample)
        bench.wait(lambda: len(heard["prediction"]) == len(sent))

    feed(sample := next(later))
    learner.observe(sample, learn=True)
    bench.wait(lambda: not health[-1].summary and diagnosis().message == "OK")
    assert (health[-1].fault, health[-1].thruster) == (False, -1)
    assert not bench.call(Trigger, "learner/acknowledge_fault").success
    assert heard["model_quality"][-1].rollout_score == pytest.approx(learner.rollout_score)
    assert heard["model_quality"][-1].identified
    values = {pair.key: pair.value for pair in diagnosis().values}
    assert float(values["detectable.th1"]) == round(learner.health().detectable[0], 2) < 0.5
    for topic, fields in perspective_curves():
        value = heard[topic][-1]
        for field in fields:
            value = getattr(value, field)
        assert np.isfinite(value)

    for sample in later:
        feed(sample)
    bench.wait(lambda: "th1: " in diagnosis().message)
    fault = bench.call(Trigger, "learner/acknowledge_fault")
    bench.wait(lambda: health[-1].acknowledged)

    assert diagnosis().level == DiagnosticStatus.WARN
    assert (health[-1].cause, health[-1].thruster, health[-1].faults) == ("thruster", 0, 1)
    assert health[-1].least_effectiveness == pytest.approx(0.4, abs=0.15)
    assert fault.message.startswith("th1: ")
    assert abs(health[-1].since.sec - samples[4 * ONSET].stamp / 1e9) < 10

    bench.wait(lambda: list(folder.glob("auto-*")))
    assert DynamicsLearner.load(max(folder.glob("auto-*"))).health().acknowledged

    # A rollout starts from the commands that the node last saw.
    bench.set_parameter("learner", "learning_enabled", False)
    request = {"velocity": [0.0] * 3, "thrusts": [5.0] * 12}
    answer = bench.call(srv.Rollout, "learner/rollout", **request)
    model = DynamicsLearner.load(bytes(bench.call(srv.GetModel, "learner/get_model").model))
    present = {"past": model.past_commands(0.25), "disturbance": model.disturbance}
    expected = model.rollout([0] * 3, np.full((4, 3), 5), **present).mean
    assert list(answer.velocity) == pytest.approx(expected.ravel())
    assert list(answer.velocity) != pytest.approx(
        model.rollout([0] * 3, [[5] * 3] * 4).mean.ravel()
    )

    assert bench.call(Trigger, "learner/accept_as_healthy").success
    bench.wait(lambda: not health[-1].fault and "th1" not in diagnosis().message)
    assert health[-1].least_effectiveness == pytest.approx(1, abs=0.05)
    assert "standing fault" not in process.log

    model.save(folder / "faulty.ckpt")
    assert bench.call(srv.Checkpoint, "learner/load", name="faulty").success
    warning = re.compile(r"WARN.*standing fault.*th1: \d+% of its thrust")
    assert warning.search(process.log)
    assert process.stop(signal.SIGINT) == 0

    # The next start resumes the fault, and says so before any sample.
    process = bench.start("learner", checkpoint_dir=str(folder))
    bench.wait(lambda: process.popen.pid in bench.statuses)
    health.clear(), heard["/diagnostics"].clear()
    bench.wait(lambda: health and heard["/diagnostics"] and "th1: " in diagnosis().message)
    assert health[-1].summary.startswith("th1: ")
    assert warning.search(process.log)
