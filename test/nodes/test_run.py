"""The whole graph, through `uncertain-dynamics run`."""

import json
import os
import signal
import subprocess

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray

from ros_harness import CLI, alive, sample, untrained_with_samples
from uncertain_dynamics import DynamicsLearner, msg
from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.nodes.runtime.leaving import STUCK_LEAVING
from uncertain_dynamics.nodes.runtime.shell import LOSSLESS, REPLAY_MARK
from uncertain_dynamics.recordings.dataset import read_dataset
from uncertain_dynamics.recordings.source import open_source


def learn_offline(velocity, thrust, acceleration, **settings):
    learner, accepted, running = DynamicsLearner(**settings), 0, scores.RunningScores(3)
    for row in zip(velocity, thrust, acceleration, strict=True):
        ready, update = learner.ready, learner.learn_one(*row)
        accepted += update.accepted
        if ready:
            running.add(row[2], update.prediction.mean)
    return learner, accepted, running


def learn_motion_offline(source):
    learner, samples = untrained_with_samples(source)
    accepted, running = 0, scores.RunningScores(3)
    for each in samples:
        ready, update = learner.ready, learner.learn_sample(each)
        accepted += update.accepted
        if ready:
            running.add(each.acceleration, update.prediction.mean)
    assert learner.timed
    return accepted, running


def summary_of(bench, process):
    assert bench.finish(process) == 0, process.log
    assert "Traceback" not in process.log
    return json.loads(process.output)


@pytest.mark.parametrize(
    ("form", "preset", "length"),
    # The first is longer than any queue, and than the preset's buffer.
    [("csv", "threshold", LOSSLESS.depth + 200), ("bag", "adaptive", 400)],
)
def test_dagon_in_lockstep_loses_nothing_and_equals_offline(bench, dagon_csv, form, preset, length):
    source = table = bench.folder / "dagon.csv"
    table.write_text("\n".join(dagon_csv.read_text().splitlines()[: 1 + length]))
    if form == "bag":
        source = bench.folder / "bag"
        subprocess.run([*CLI, "convert", table, source], check=True, capture_output=True)

    decision = "--decision" if form == "bag" else "--no-decision"
    process = bench.run(source, "--rate", "max", "--preset", preset, "--json", decision)
    if form == "bag":  # It has time, so the learner takes the motion too.
        accepted, running = learn_motion_offline(source)
    else:
        rows = np.loadtxt(table, delimiter=",", skiprows=1)
        _, accepted, running = learn_offline(*np.hsplit(rows, 3), preset=preset)
    summary = summary_of(bench, process)

    assert (summary["samples"], summary["predictions"], summary["dropped"]) == (length, length, {})
    assert (summary["accepted"], summary["merged_trainings"]) == (accepted, 0)
    assert summary["cumulative_mse"] == pytest.approx(running.cumulative_mse, rel=1e-9)


def test_a_resampled_source_in_lockstep_gives_the_offline_model(bench, simulated_csv):
    config = bench.config(
        seed=3,
        sample_rate=40.0,
        simulation={"duration": 20.0},
        decision={"enabled": False},
        learner={"preset": "riro"},
        monitor={"test_file": str(simulated_csv)},
    )
    data, _ = read_dataset(*open_source("simulated", load_configuration(config)))
    learner, accepted, running = learn_offline(
        data.velocity, data.thrust, data.acceleration, preset="riro", seed=3
    )
    velocity, thrust, measured = np.hsplit(np.loadtxt(simulated_csv, delimiter=",", skiprows=1), 3)
    plot = bench.folder / "plots" / "run.png"

    process = bench.run("simulated", "--rate", "max", "--config", config, "--plot", plot, "--json")
    summary = summary_of(bench, process)

    assert (summary["samples"], summary["accepted"]) == (len(data), accepted)
    assert summary["r2"] == pytest.approx(running.r2)
    final_model = scores.mse(measured, learner.predict(velocity, thrust).mean)
    assert summary["test_mse"] == pytest.approx(final_model)
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_a_short_source_waits_for_a_plot_that_links_late(bench):
    plot = bench.folder / "run.png"
    short = ["--rate", "max", "--no-decision", "--set", "simulation.duration=40"]
    process = bench.run("simulated", *short, "--preset", "riro", "--plot", plot)
    bench.wait(lambda: len(process.children()) == 4)
    process.popen.send_signal(signal.SIGSTOP)
    try:
        alone = ["waiting for subscribers: the plot"]
        statuses = bench.statuses.values()
        bench.wait(lambda: any(each.finished or each.problems == alone for each in statuses))
        bench.spin(1)
        assert not any(each.step for each in statuses)
    finally:
        process.popen.send_signal(signal.SIGCONT)

    assert bench.finish(process) == 0
    assert plot.exists()


def test_a_fixed_rate_plays_to_the_end_with_metrics_fit_for_plotting(bench, simulated_csv):
    metrics = bench.listen(msg.Metrics, "metrics")
    reports = bench.listen(DiagnosticArray, "/diagnostics")
    (source := bench.folder / "short.csv").write_text(
        "\n".join(simulated_csv.read_text().splitlines()[:401])
    )
    process = bench.play(source, "--rate", "20", "--set", "use_sim_time=true", "--json")
    summary = summary_of(bench, process)

    assert summary["samples"] + sum(summary["dropped"].values()) >= 400
    assert summary["samples"] > 333
    assert metrics[-1].has_scores
    # Only the sampler pays for /clock, yet the monitor stamps its reports with that time.
    statuses = bench.statuses.values()
    assert [s.node for s in statuses if "/clock" in dict(s.links.subscriptions)] == ["sampler"]
    ours = [each for each in reports if each.status[0].hardware_id == bench.namespace]
    assert 60 < ours[-1].header.stamp.sec < 110
    stamps = [each.header.stamp.sec + each.header.stamp.nanosec / 1e9 for each in metrics]
    assert stamps == sorted(stamps)
    assert abs(stamps[-1] - bench.node.get_clock().now().nanoseconds / 1e9) < 60
    for each in metrics:
        assert len(each.axis_r2) == 3
        assert min(each.r2, *each.axis_r2) >= -1
        assert np.isfinite([each.mse, each.uncertainty, each.coverage, each.cumulative_mse]).all()


def start_playing(bench):
    predictions = bench.listen(msg.Prediction, "prediction")
    process = bench.run("simulated", "--no-decision", "--json")
    bench.wait(lambda: predictions)
    return process, process.children()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_every_process(bench, number):
    process, children = start_playing(bench)
    assert {"replay", "sampler", "learner", "monitor"} <= set(children)

    status = process.stop(number)

    bench.wait(lambda: not any(map(alive, children.values())), timeout=20)
    if number != signal.SIGKILL:
        assert status == 0
        assert "Traceback" not in process.log
        assert "samples" in json.loads(process.output)


def test_a_node_that_is_stuck_in_leaving_dds_does_not_fail_the_run(bench):
    process, children = start_playing(bench)
    os.kill(children["sampler"], signal.SIGSTOP)
    process.popen.terminate()
    bench.wait(lambda: not alive(children["monitor"]))
    os.kill(children["sampler"], -STUCK_LEAVING)
    os.kill(children["sampler"], signal.SIGCONT)

    assert bench.finish(process) == 0, process.log


def test_a_dead_node_fails_the_run(bench):
    process, children = start_playing(bench)
    os.kill(children["learner"], signal.SIGKILL)

    assert bench.finish(process) == 1
    assert "the learner node died (killed by SIGKILL)" in process.log
    assert not any(map(alive, children.values()))


def test_a_replay_marks_its_data_and_gives_way_to_a_live_node(bench):
    heard = [
        bench.listen(msg.SampleWithMotion, "sample_with_motion"),
        bench.listen(msg.Prediction, "prediction"),
    ]
    process = bench.run("simulated", "--rate", "1", "--no-decision", "--respawn")
    bench.wait(lambda: all(heard))
    assert {each[0].sample.header.frame_id for each in heard} == {REPLAY_MARK}

    live = bench.start("monitor")

    assert bench.finish(process) == 1
    assert "a live graph is running" in process.log
    assert live.popen.poll() is None


def test_a_live_graph_resumes_its_own_folder_and_outlives_the_dither_node(bench, simulated_rows):
    predictions = bench.listen(msg.Prediction, "prediction")
    config = bench.config(checkpoint_period=0.3, excitation={"mode": "dither", "limit": 0.2})
    process = bench.run("--respawn", "--no-decision", "--config", config)
    samples = bench.node.create_publisher(msg.Sample, "sample", 10)

    def saved():
        samples.publish(sample(simulated_rows[len(predictions) % 1200]))
        return list((bench.folder / "ros_home").rglob("auto-*.ckpt"))

    folder = bench.wait(saved)[0].parent
    bench.wait(lambda: "dither waits" in process.log)
    for name in ("learner", "excitation"):
        os.kill(process.children()[name], signal.SIGKILL)

    bench.wait(lambda: process.log.count("dither waits") == 2 and "resumed from" in process.log)
    assert process.stop() == 0
    assert f"resumed from {folder}/" in process.log
    assert f"go to {folder};" in process.log
    assert f"Model: saved as {folder}/auto-" in " ".join(process.output.split())


def test_a_home_in_which_ros_cannot_log_is_named(bench):
    (home := bench.folder / "home").write_text("a file")
    process = bench.spawn(*CLI, "run", environment={"ROS_HOME": str(home), "ROS_LOG_DIR": ""})

    assert bench.finish(process) == 1
    assert "set ROS_HOME" in process.log
    assert "Traceback" not in process.log


def test_the_summary_has_what_the_nodes_did_though_run_never_heard_it(bench, simulated_csv):
    folder = bench.folder / "models"
    arguments = ["--no-decision", "--checkpoint-dir", folder, "--set", "checkpoint_period=0.3"]
    process = bench.run(simulated_csv, "--set", "replay.loop=true", "--json", *arguments)
    bench.wait(lambda: "replay" in process.children())  # the last to start
    process.popen.send_signal(signal.SIGSTOP)
    try:
        bench.wait((folder / "last-good.ckpt").exists)
    finally:
        process.popen.send_signal(signal.SIGTERM)
        process.popen.send_signal(signal.SIGCONT)

    assert summary_of(bench, process)["samples"] > 0
