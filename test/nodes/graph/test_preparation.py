import sys
from pathlib import Path

import pytest
from std_msgs.msg import String

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.graph.description import describe
from uncertain_dynamics.nodes.graph.preparation import prepare
from uncertain_dynamics.nodes.runtime.shell import LATCHED
from uncertain_dynamics.nodes.runtime.status import STATUS_TOPIC, Status


@pytest.fixture
def home(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path))
    return tmp_path / "home"


def learner_of(namespace="", **settings):
    graph, _ = prepare(describe({"namespace": namespace}, settings))
    return graph.nodes["learner"]


def test_each_live_run_gets_a_new_folder_that_its_nodes_share(home):
    graph, news = prepare(describe({"namespace": "fleet/auv"}, {"checkpoint_dir": ""}))
    folder = graph.nodes["learner"]["checkpoint_dir"]

    assert Path(folder).parent == home / "uncertain_dynamics" / "fleet" / "auv"
    assert Path(folder).is_dir()
    assert graph.nodes["decision"]["checkpoint_dir"] == folder
    assert folder in news
    assert learner_of("fleet/auv")["checkpoint_dir"] != folder


def test_the_ros_home_folder_is_in_the_home_folder_unless_it_is_set(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("ROS_HOME", "")

    assert Path(learner_of()["checkpoint_dir"]).parent == tmp_path / ".ros" / "uncertain_dynamics"


def test_a_run_folder_keeps_one_checkpoint_unless_told_otherwise(home):
    assert learner_of()["checkpoints_kept"] == 1
    assert learner_of(checkpoints_kept=3)["checkpoints_kept"] == 3
    assert learner_of(checkpoint_dir="models")["checkpoints_kept"] == 3


@pytest.mark.parametrize(
    "settings", [{"autosave": False}, {"checkpoint_dir": "models"}, {"source": "simulated"}]
)
def test_other_runs_get_no_folder(bench, home, settings):
    learner = learner_of(bench.namespace, **settings)

    assert learner["checkpoint_dir"] == settings.get("checkpoint_dir", "")
    assert not (home / "uncertain_dynamics").exists()


def test_a_home_that_cannot_be_written_does_not_stop_a_graph(home):
    home.write_text("a file")

    assert learner_of()["checkpoint_dir"] == ""


def test_a_replay_is_refused_in_the_namespace_of_a_graph_that_is_still_silent(bench):
    bench.node.create_publisher(String, STATUS_TOPIC, 1)

    with pytest.raises(InputError, match="must keep apart"):
        learner_of(bench.namespace, source="simulated")
    assert learner_of(f"{bench.namespace}/desk", source="simulated")


def test_a_live_graph_is_refused_beside_a_twin_of_one_of_its_nodes(bench, home):
    monitor = bench.start("monitor")
    bench.wait(lambda: bench.statuses)

    def is_refused():  # DDS can be slower than the scout.
        try:
            learner_of(bench.namespace, autosave=False)
        except InputError as error:
            return "another graph is running" in str(error)

    bench.wait(is_refused, timeout=10)
    monitor.popen.kill()
    monitor.popen.wait()
    assert learner_of(bench.namespace)


@pytest.mark.parametrize(("name", "source"), [("monitor", "simulated"), ("excitation", "")])
def test_a_replay_another_role_or_a_leaving_node_stops_no_live_graph(bench, home, name, source):
    bench.start(name, source=source, excitation={"mode": "dither", "limit": 0.2})
    bench.wait(lambda: bench.statuses)
    last_words = Status(node="learner", process=1).model_dump_json()
    bench.node.create_publisher(String, STATUS_TOPIC, LATCHED).publish(String(data=last_words))

    assert learner_of(bench.namespace)


def test_a_start_that_fails_leaves_no_folder(bench):
    code = f"""
from uncertain_dynamics.nodes.main import require_ros
require_ros()
from uncertain_dynamics.nodes.graph.preparation import prepare
from uncertain_dynamics.nodes.graph.description import describe
print(prepare(describe({{"namespace": "{bench.namespace}"}}))[0].nodes["learner"]["checkpoint_dir"])
"""
    process = bench.spawn(sys.executable, "-c", code)

    assert bench.finish(process) == 0
    folder = Path(process.output.strip())
    assert (folder.parent.exists(), folder.exists()) == (True, False)
