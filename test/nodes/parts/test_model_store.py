"""Saving, resuming and restarting, on the real nodes."""

import json
import os
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np
from std_srvs.srv import Trigger

from uncertain_dynamics import DynamicsLearner, msg, srv
from uncertain_dynamics.cli.main import app


def predict(bench, row):
    fields = {"velocity": row[:3].tolist(), "thrust": row[3:6].tolist()}
    return bench.call(srv.Predict, "learner/predict", **fields)


def test_without_a_folder_nothing_is_written(bench, simulated_rows):
    predictions = bench.listen(msg.Prediction, "prediction")
    process = bench.start("learner", checkpoint_period=0.1, autosave=False)
    bench.feed(bench.publisher(msg.Sample, "sample"), simulated_rows[:200], predictions)

    assert "checkpoint_dir" in bench.call(srv.Checkpoint, "learner/save", name="a").message
    assert process.stop() == 0
    assert not list(bench.folder.rglob("*.ckpt"))


def test_evaluate_warm_starts_the_node_and_the_services_lose_nothing(
    bench, simulated_csv, simulated_rows, monkeypatch
):
    folder, row = bench.folder / "models", simulated_rows[1100]
    monkeypatch.setitem(sys.modules, "matplotlib", None)  # The figures are not needed.
    app(["evaluate", str(simulated_csv), "--out", str(folder)], standalone_mode=False)
    expected = DynamicsLearner.load(folder / "learner.ckpt").predict(row[:3], row[3:6]).mean
    process = bench.start("learner", checkpoint_dir=str(folder))

    assert np.allclose(predict(bench, row).acceleration, expected)
    assert bench.call(srv.Checkpoint, "learner/save", name="dive 1").success is False
    for name in ("../outside", str(bench.folder / "outside"), "..", "a/b"):
        for service in ("save", "load"):
            assert "no path" in bench.call(srv.Checkpoint, f"learner/{service}", name=name).message
    assert bench.call(srv.Checkpoint, "learner/save", name="dive1").success
    (folder / "dive2.ckpt").write_text("the first")
    answer = bench.call(srv.Checkpoint, "learner/save", name="dive2")
    assert Path(answer.message.split()[-1]).read_text() == "the first"
    files = set(folder.iterdir())

    assert bench.call(Trigger, "learner/reset").success
    assert not predict(bench, row).success
    assert files < set(folder.iterdir())
    (folder / "cut.ckpt").write_bytes((folder / "dive1.ckpt").read_bytes()[:500])
    assert "truncated" in bench.call(srv.Checkpoint, "learner/load", name="cut").message
    assert bench.call(srv.Checkpoint, "learner/load", name="dive1").success
    assert not bench.call(srv.Checkpoint, "learner/load", name="absent").success
    assert np.allclose(predict(bench, row).acceleration, expected)
    assert not bench.call(srv.Checkpoint, "learner/save", name="last-good").success
    assert bench.call(Trigger, "learner/reset").success
    process.stop(signal.SIGKILL)
    assert not DynamicsLearner.load(max(folder.glob("auto-*"))).ready

    files = set(folder.iterdir())
    swapped = bench.start("learner", checkpoint_dir=str(folder), thrusters=["th2", "th1", "th3"])
    assert bench.finish(swapped) == 2
    assert "thrusters ['th1', 'th2', 'th3'], but" in swapped.log
    assert set(folder.iterdir()) == files


def test_each_killed_node_comes_back_and_the_model_with_it(bench):
    predictions = bench.listen(msg.Prediction, "prediction")
    decisions = bench.listen(msg.Decision, "decision")
    metrics = bench.listen(msg.Metrics, "metrics")
    arguments = ["--respawn", "--checkpoint-dir", "models", "--set", "checkpoint_period=0.3"]
    process = bench.run("simulated", "--rate", "10", "--set", "replay.loop=true", *arguments)
    bench.wait(lambda: sum(each.ready for each in predictions) > 60)

    def is_back(name, killed):
        return any(each.node == name and each.process != killed for each in bench.statuses.values())

    for name in ("learner", "sampler", "decision", "monitor", "replay"):
        killed = process.children()[name]
        os.kill(killed, signal.SIGKILL)
        bench.wait(lambda name=name: f"the {name} node died" in process.log)
        bench.wait(partial(is_back, name, killed))
        for messages in (predictions, decisions, metrics):
            messages.clear()
        bench.wait(lambda: len(predictions) > 20 and any(each.action for each in decisions))
        bench.wait(lambda: metrics and metrics[-1].has_scores)
        assert all(each.ready for each in predictions)

    assert process.stop() == 0
    assert len(list((bench.folder / "models").glob("auto-*[0-9].ckpt"))) == 3


def test_a_failed_last_save_fails_the_run_and_a_good_model_was_kept(bench, simulated_csv):
    folder = bench.folder / "models"
    arguments = ["--no-decision", "--checkpoint-dir", folder, "--set", "checkpoint_period=0.3"]
    process = bench.run(simulated_csv, "--set", "replay.loop=true", "--json", *arguments)
    bench.wait((folder / "last-good.ckpt").exists)
    moved = folder.rename(bench.folder / "unplugged")
    bench.wait(lambda: "cannot save" in process.log)

    assert process.stop() == 1
    assert "the learner node did not stop cleanly" in process.log
    assert json.loads(process.output)["samples"]
    assert DynamicsLearner.load(moved / "last-good.ckpt").ready
