import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.evaluation import scores


def test_evaluate_scores_the_last_fifth_of_a_csv_and_of_its_bag(
    command, simulated_csv, simulated_rows, tmp_path
):
    learner = DynamicsLearner(preset="riro", seed=2)
    accepted = sum(learner.learn_one(*np.hsplit(row, 3)).accepted for row in simulated_rows[:960])
    velocity, thrust, measured = np.hsplit(simulated_rows[960:], 3)
    assert command("convert", simulated_csv, tmp_path / "bag").returncode == 0

    for source in (simulated_csv, tmp_path / "bag"):
        done = command("evaluate", source, "--preset", "riro", "--seed", "2", "--json")
        result = json.loads(done.stdout)
        assert (result["samples"], result["accepted"], result["dropped"]) == (1200, accepted, {})
        expected = scores.r2(measured, learner.predict(velocity, thrust).mean)
        assert result["r2"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["evaluate", "absent.csv"], "absent.csv"),
        (["evaluate", "simulated", "--preset", "best"], "unknown preset"),
        (["evaluate", "simulated", "--set", "simulation.duration=2"], "not ready"),
        (["run", "simulated", "--rate", "0"], "positive"),
        (["run", "--config", "absent"], "default"),
        (["run", "--namespace", "my auv"], "namespace"),
        (["run", "--plot", "plot.doc"], ".png"),
    ],
)
def test_a_mistake_gets_one_line_and_no_traceback(command, arguments, cause):
    done = command(*arguments, "--json")

    assert (done.returncode, done.stdout) == (1, "")
    (line,) = done.stderr.splitlines()
    assert cause in line


def test_the_installed_command_needs_no_environment(tmp_path):
    installed = Path(sys.executable).with_name("uncertain-dynamics")
    environment = {
        "HOME": str(tmp_path),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_DOMAIN_ID": "19",
    }
    arguments = ["simulated", "--rate", "max", "--config", "default", "--json"]
    arguments += ["--set", "simulation.duration=20", "--namespace", tmp_path.name.replace("-", "_")]

    done = subprocess.run(
        [installed, "run", *arguments],
        env=environment,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["predictions"] == 78


def test_the_library_works_without_ros_or_torch():
    script = """
import sys
from uncertain_dynamics.cli.main import app
app(["evaluate", "simulated", "--set", "simulation.duration=60"], standalone_mode=False)
print("loaded:", [name for name in ("rclpy", "std_msgs", "torch") if name in sys.modules])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert done.stdout.endswith("loaded: []\n"), done.stderr
