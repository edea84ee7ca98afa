"""The launch files, under the real launch. These skip where it is not installed."""

import os
import signal
import sys
from pathlib import Path

import pytest

from uncertain_dynamics import msg

pytest.importorskip("launch_ros", reason="launch_ros is not installed")

FOLDER = Path(__file__).parents[2] / "launch"
SCRIPT = """
import sys
from launch import LaunchDescription, LaunchService
from launch.actions import IncludeLaunchDescription
arguments = [each.split(":=") for each in sys.argv[2:]]
service = LaunchService(noninteractive=True)
include = IncludeLaunchDescription(sys.argv[1], launch_arguments=arguments)
service.include_launch_description(LaunchDescription([include]))
sys.exit(service.run())
"""


def launch(bench, *arguments):
    file = FOLDER / "learner.launch.py"
    namespace = f"namespace:={bench.namespace}"
    return bench.spawn(sys.executable, "-c", SCRIPT, file, namespace, *arguments)


def test_it_learns_a_source_and_stops_cleanly(bench):
    predictions = bench.listen(msg.Prediction, "prediction")
    process = launch(bench, "source:=simulated", "preset:=riro", "use_sim_time:=true")
    bench.wait(lambda: predictions and predictions[-1].ready)

    assert process.stop(signal.SIGINT) == 0
    assert "riro preset" in process.output
    assert process.output.count("finished cleanly") == len(process.output.split("started with")) - 1


def test_a_dead_node_shuts_the_launch_down(bench):
    metrics = bench.listen(msg.Metrics, "metrics")
    process = launch(bench)
    bench.wait(lambda: metrics)
    os.kill(process.children()["sampler"], signal.SIGKILL)

    assert bench.finish(process) != 0


def test_a_missing_source_stops_it_with_one_line(bench):
    process = launch(bench, "source:=absent.csv")

    assert bench.finish(process) != 0
    assert "no such source: 'absent.csv'" in process.output
    assert "Traceback" not in process.output + process.log
