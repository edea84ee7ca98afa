"""The launch files, under the real launch. These skip where it is not installed."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from std_msgs.msg import Float64MultiArray

from ros_harness import alive
from uncertain_dynamics import msg

pytest.importorskip("launch_ros", reason="launch_ros is not installed")

FOLDER = Path(__file__).parents[2] / "launch"
SCRIPT = """
import sys
from launch import LaunchDescription, LaunchService
from launch.actions import IncludeLaunchDescription
from launch_ros.actions import PushROSNamespace, SetParameter, SetParametersFromFile
arguments = [each.split(":=") for each in sys.argv[4:]]
service = LaunchService(noninteractive=True)
include = IncludeLaunchDescription(sys.argv[1], launch_arguments=arguments)
actions = [PushROSNamespace(sys.argv[2]), *eval(sys.argv[3]), include]
service.include_launch_description(LaunchDescription(actions))
sys.exit(service.run())
"""


def launch(bench, *arguments, pushed=False, before="[]"):
    """Give the bench's namespace as an argument, or push it as an including file would.

    `before` is the code of further actions in that file.
    """
    outer = [bench.namespace, before] if pushed else ["/", before, f"namespace:={bench.namespace}"]
    file = FOLDER / "learner.launch.py"
    return bench.spawn(sys.executable, "-c", SCRIPT, file, *outer, *arguments)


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


def test_arguments_beat_the_file_which_beats_global_parameters(bench):
    shared = bench.config(smoothing=0.75, sample_rat=1, channels={"u": {"topic": "dvl"}})
    before = f"""[
        SetParametersFromFile({str(shared)!r}),
        SetParameter("use_sim_time", True),
        SetParameter("thrusters", ["port", "bow"]),
        SetParameter("sample_rate", 1.0),
        SetParameter("robot_name", "auv"),
        SetParameter("monitor.port", 80),
    ]"""
    config = bench.config(sample_rate=2.0, sample_period=2.0)
    arguments = [f"config:={config}", "sample_period:=3", "decision:=false", "robot:=auv"]
    launch(bench, *arguments, before=before)
    expected = {
        "use_sim_time": True,
        "thrusters": ["port", "bow"],
        "smoothing": 0.75,
        "channels.u.topic": "dvl",
        "sample_rate": 2.0,
        "sample_period": 3.0,
    }

    values = bench.call(GetParameters, "sampler/get_parameters", names=list(expected)).values

    assert list(map(parameter_value_to_python, values)) == list(expected.values())


def test_a_misspelt_argument_in_a_group_is_refused(bench):
    process = launch(bench, "learner.bufer_size:=400")

    assert bench.finish(process) != 0
    assert "unknown setting 'learner.bufer_size'" in process.output


def test_a_respawned_learner_keeps_its_folder_and_dither_comes_back(bench):
    arguments = ["excitation.mode:=dither", "excitation.limit:=0.2", "decision:=false"]
    process = launch(bench, "respawn:=true", *arguments)

    def started(times):
        return all(
            process.output.count(words) == times for words in ("dither waits", "learning with")
        )

    bench.wait(lambda: started(1))
    for name in ("learner", "excitation"):
        os.kill(process.children()[name], signal.SIGKILL)

    bench.wait(lambda: started(2))
    assert process.stop(signal.SIGINT) == 0
    (lock,) = (bench.folder / "ros_home").rglob(".learner.lock")
    assert f"go to {lock.parent};" in process.output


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


def test_the_controller_is_started_on_request_and_commands_neutral(bench):
    commands = bench.listen(Float64MultiArray, "controller/thrust")
    process = launch(bench, "controller:=true", "controller.limits:=[-1, 1]", "decision:=false")

    assert list(bench.wait(lambda: commands)[0].data) == [0, 0, 0]
    assert process.stop(signal.SIGINT) == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_node_outlives_a_killed_launch(bench, number):
    process = launch(bench, "decision:=false", "respawn:=true")
    bench.wait(lambda: len(bench.statuses) == 3)

    process.stop(number)

    try:
        bench.wait(lambda: not any(map(alive, bench.statuses)), timeout=20)
    finally:
        for orphan in filter(alive, bench.statuses):
            os.kill(orphan, signal.SIGKILL)


def test_a_namespace_that_the_including_file_has_pushed_is_not_added_again(bench):
    process = launch(bench, f"namespace:={bench.namespace[1:]}", "decision:=false", pushed=True)

    bench.wait(lambda: bench.statuses, timeout=30)
    assert process.stop(signal.SIGINT) == 0


def test_a_launch_that_fails_at_once_promises_no_models(bench):
    process = bench.spawn(
        *(sys.executable, "-c", SCRIPT, FOLDER / "gazebo.launch.py", bench.namespace, "[]"),
        "vehicle:=absent.sdf",
    )

    assert bench.finish(process) != 0
    assert "absent.sdf" in process.output
    assert "models go to" not in process.output
