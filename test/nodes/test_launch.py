"""The launch files, under the real launch. These skip where it is not installed."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
from rcl_interfaces.srv import GetParameters

from uncertain_dynamics import msg

pytest.importorskip("launch_ros", reason="launch_ros is not installed")

FOLDER = Path(__file__).parents[2] / "launch"
SCRIPT = """
import sys
from launch import LaunchDescription, LaunchService
from launch.actions import IncludeLaunchDescription
from launch_ros.actions import PushROSNamespace
arguments = [each.split(":=") for each in sys.argv[3:]]
service = LaunchService(noninteractive=True)
include = IncludeLaunchDescription(sys.argv[1], launch_arguments=arguments)
service.include_launch_description(LaunchDescription([PushROSNamespace(sys.argv[2]), include]))
sys.exit(service.run())
"""


def launch(bench, *arguments, pushed=False):
    """Give the bench's namespace as an argument, or push it as an including file would."""
    namespace = [bench.namespace] if pushed else ["/", f"namespace:={bench.namespace}"]
    file = FOLDER / "learner.launch.py"
    return bench.spawn(sys.executable, "-c", SCRIPT, file, *namespace, *arguments)


def test_it_learns_a_source_and_stops_cleanly(bench):
    predictions = bench.listen(msg.Prediction, "prediction")
    process = launch(bench, "source:=simulated", "preset:=riro", "use_sim_time:=true")
    bench.wait(lambda: predictions and predictions[-1].ready)

    assert process.stop(signal.SIGINT) == 0
    assert "riro preset" in process.output
    assert process.output.count("finished cleanly") == len(process.output.split("started with")) - 1


def test_a_file_keyed_by_a_pushed_namespace_applies_and_its_strings_stay_strings(bench):
    settings = {"channels": {"v": {"topic": "on", "field": "y"}}, "checkpoint_dir": "1e3"}
    file = bench.folder / "auv.yaml"
    file.write_text(json.dumps({f"{bench.namespace}/learner": {"ros__parameters": settings}}))
    launch(bench, f"config:={file}", "decision:=false", pushed=True)

    names = ["channels.v.topic", "channels.v.field"]
    values = bench.call(GetParameters, "sampler/get_parameters", names=names).values

    assert [each.string_value for each in values] == ["on", "y"]
    bench.wait((bench.folder / "1e3").is_dir)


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
