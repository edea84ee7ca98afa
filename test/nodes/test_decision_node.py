import numpy as np
import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile

from ros_harness import sample, untrained_with_samples
from uncertain_dynamics import msg, srv
from uncertain_dynamics.nodes.parts.samples import to_message


def batch(rng, boundary, labels=("ok", "fouled")):
    rows = rng.uniform(-1, 1, (200, 2))
    names = [labels[int(value > 0)] for value in rows[:, boundary]]
    return msg.LabeledBatch(n_features=2, features=rows.ravel().tolist(), labels=names)


def test_trust_is_unknown_until_the_learner_is_ready_and_again_without_input(bench, simulated_rows):
    decisions = bench.listen(msg.Decision, "decision")
    predictions = bench.listen(msg.Prediction, "prediction")
    bench.start("learner")
    bench.start("decision")
    samples = bench.publisher(msg.Sample, "sample")
    bench.wait(lambda: decisions and bench.node.count_subscribers("prediction") == 2)
    assert (decisions[0].action, decisions[0].reason) == (msg.Decision.UNKNOWN, "no recent input")

    bench.feed(samples, simulated_rows, predictions)
    bench.wait(lambda: decisions[-1].reason == "no recent input" and len(decisions) > 1000)

    unready = [each for each in decisions if "not ready" in each.reason]
    advised = [each for each in decisions if each.action != msg.Decision.UNKNOWN]
    assert {(each.action, each.speed_scale) for each in unready} == {(msg.Decision.UNKNOWN, 0.3)}
    assert len(advised) > 900
    assert list(advised[-1].classes) == ["untrusted", "trusted"]
    assert sum(advised[-1].probabilities) == pytest.approx(1)
    assert decisions[-1].action == msg.Decision.UNKNOWN
    answer = bench.call(srv.Classify, "decision/classify", features=simulated_rows[-1, :6].tolist())
    assert answer.probabilities[1] == pytest.approx(advised[-1].probabilities[1], abs=0.3)


def test_rollouts_are_judged_where_there_is_time_and_once_for_each_sample(bench):
    learner, samples = untrained_with_samples("simulated", {"simulation.duration": 150})
    for each in samples[:-200]:
        learner.learn_sample(each)
    learner.save(bench.folder / "learner.ckpt")
    decisions = bench.listen(msg.Decision, "decision")
    bench.start("learner", checkpoint_dir=str(bench.folder), learning_enabled=False)
    bench.start("decision", decision={"trust": {"timeout": 600.0}})
    publisher = bench.publisher(msg.SampleWithMotion, "sample_with_motion")

    # A steady bias is no noise, so by one step nothing would be right.
    messages = [to_message(s._replace(acceleration=s.acceleration + 0.1)) for s in samples[-200:]]
    for message in messages:
        publisher.publish(message)
    bench.wait(lambda: decisions and decisions[-1].header.stamp == messages[-1].sample.header.stamp)

    advice = [each for each in decisions if each.reason != "no recent input"]
    assert len(advice) == 200
    assert {each.action for each in advice[-100:]} == {msg.Decision.PROCEED}


def test_an_external_task_is_learnt_shifts_and_survives_a_restart(bench):
    settings = {
        "decision": {"task": "external", "classes": ["ok", "fouled", "dead"]},
        "checkpoint_dir": "models",
    }
    shifts, metrics = bench.listen(msg.Shift, "shift"), bench.listen(msg.Metrics, "metrics")
    bench.start("monitor")
    process, rng = bench.start("decision", **settings), np.random.default_rng(0)
    batches = bench.publisher(msg.LabeledBatch, "labeled_batch")

    def classify():
        return bench.call(srv.Classify, "decision/classify", features=[0.7, -0.7, -0.7, 0.7])

    def winners(answer):
        return [answer.classes[i] for i in np.reshape(answer.probabilities, (2, 3)).argmax(axis=1)]

    assert "not ready" in classify().message
    for _ in range(5):
        batches.publish(batch(rng, 0))
    batches.publish(batch(rng, 1, ("ok", "kraken")))
    batches.publish(msg.LabeledBatch(n_features=0, features=[1.0], labels=["ok"]))
    bench.wait(lambda: metrics and metrics[-1].dropped == 2 and metrics[-1].has_decision_scores)
    assert "kraken" in process.log
    assert winners(classify()) == ["fouled", "ok"]
    assert metrics[-1].decision_accuracy > 0.9
    assert metrics[-1].decision_log_loss < 0.4
    assert metrics[-1].experts > 1
    assert not shifts

    batches.publish(batch(rng, 1))
    assert bench.wait(lambda: shifts)[0].source == "decision"
    bench.wait(lambda: max(each.shift_probability for each in metrics) > 0.9)
    before = classify()
    assert winners(before) == ["ok", "fouled"]
    assert not bench.call(srv.Classify, "decision/classify", features=[1.0]).success

    assert process.stop() == 0
    bench.wait(lambda: not bench.node.count_services(f"{bench.namespace}/decision/classify"))
    bench.start("decision", **settings)
    assert classify().probabilities == before.probabilities


def test_a_weak_thruster_is_named_and_slows_the_vehicle_until_acknowledged(bench, simulated_rows):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    health = bench.node.create_publisher(msg.Health, "health", latched)
    fault = msg.Health(
        thrusters=["port", "starboard", "bow"],
        effectiveness=[0.4, 1.0, 1.0],
        effectiveness_std=[0.05] * 3,
        fault=True,
        cause="thruster",
        thruster=0,
        summary="port: 40% of its thrust since 12:03",
    )
    health.publish(fault)  # Before the node starts, as after its restart.
    decisions = bench.listen(msg.Decision, "decision")
    bench.start("decision")
    predictions = bench.publisher(msg.Prediction, "prediction")
    bench.wait(lambda: decisions and fault.summary in decisions[-1].reason)

    def advice_on_perfect_predictions():
        decisions.clear()
        for row in simulated_rows[:100]:
            perfect = msg.Prediction(sample=sample(row), ready=True, acceleration=row[6:].tolist())
            predictions.publish(perfect)
        return bench.wait(lambda: [each for each in decisions if each.probabilities][79:])[-1]

    advice = advice_on_perfect_predictions()
    assert advice.probabilities[1] > 0.8
    assert (advice.action, advice.speed_scale) == (msg.Decision.SLOW, 0.6)
    fault.acknowledged, fault.summary = True, f"{fault.summary}, acknowledged"
    health.publish(fault)
    bench.wait(lambda: fault.summary in decisions[-1].reason)
    advice = advice_on_perfect_predictions()
    assert advice.action == msg.Decision.PROCEED
    assert advice.reason.startswith(fault.summary)
