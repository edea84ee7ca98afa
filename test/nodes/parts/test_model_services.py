"""What a controller gets from the running learner."""

import json
import sys
from pathlib import Path

import numpy as np

from uncertain_dynamics import DynamicsLearner, msg, srv

EXAMPLE = Path(__file__).parents[3] / "examples" / "mpc.py"


def test_rollouts_match_the_handed_over_model_and_stall_nothing(bench, simulated_rows):
    predictions = bench.listen(msg.Prediction, "prediction")
    bench.start("learner")
    samples = bench.publisher(msg.Sample, "sample")
    bench.feed(samples, simulated_rows[:400], predictions)
    bench.set_parameter("learner", "learning_enabled", False)
    bench.spin(1)
    thrusts = simulated_rows[:40, 3:6].reshape(4, 10, 3)
    request = {"velocity": [0.1, 0.0, 0.0], "thrusts": thrusts.ravel().tolist(), "n_sequences": 4}

    answer = bench.call(srv.Rollout, "learner/rollout", **request)
    model = DynamicsLearner.load(bytes(bench.call(srv.GetModel, "learner/get_model").model))

    expected = model.rollout([0.1, 0, 0], thrusts, dt=0.25)
    assert answer.success
    assert np.allclose([answer.velocity, answer.std], [expected.mean.ravel(), expected.std.ravel()])
    for change in ({"n_sequences": 3}, {"dt": -1.0}, {"velocity": []}, {"context": [1.0]}):
        assert not bench.call(srv.Rollout, "learner/rollout", **request | change).success
    too_large = bench.call(srv.Rollout, "learner/rollout", **request | {"thrusts": [0.0] * 900_000})
    assert "limit" in too_large.message

    client = bench.node.create_client(srv.Rollout, "learner/rollout")
    bench.wait(client.service_is_ready)
    large = request | {"thrusts": [1.0] * 150_000, "n_sequences": 10}
    pending, before = client.call_async(srv.Rollout.Request(**large)), len(predictions)
    while not pending.done():
        bench.feed(samples, simulated_rows[:1], predictions)
    assert pending.result().success
    assert len(predictions) - before > 10


def test_the_mpc_example_tracks_better_through_a_fault_when_learning(bench):
    shifts = bench.listen(msg.Shift, "shift")
    bench.start("learner")
    errors = []
    for flags in (["--frozen"], []):
        example = bench.spawn(
            sys.executable, EXAMPLE, *flags, "--ros-args", "-r", f"__ns:={bench.namespace}"
        )
        assert bench.finish(example) == 0, example.log
        errors.append(json.loads(example.output))
        assert shifts, "the fault is flagged, frozen or not"
        assert len(shifts[0].axis_scores) == 3
        shifts.clear()
    print(errors)

    frozen, learning = (np.linalg.norm(each["later"]) for each in errors)
    assert learning < 0.7 * frozen
    assert max(errors[1]["healthy"]) < 0.02
