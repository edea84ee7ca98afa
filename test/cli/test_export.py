import json
import subprocess
from pathlib import Path

import casadi
import numpy as np
import pytest
import torch
import yaml

from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.simulation import rov

RELEASED = Path(__file__).parents[1] / "checkpoints"
NAMES = {
    "velocities": ['u" */ #error', "v??/\n\\", "yes", "1e3", "Gierrate °/s 7", "$name {0} %s"],
    "thrusters": [f"port: [{index}]" for index in range(8)],
    "context": [],
}
VELOCITY, THRUST = np.full(6, 0.1), np.full(8, 0.3)
PROGRAM = """
#include <cstdio>
#include "3 axis-rov.h"
#include "3 axis-rov.h"
#include "other.h"
int main() {
    double velocity[] = {.1, .1, .1, .1, .1, .1}, thrust[] = {.3, .3, .3, .3, .3, .3, .3, .3};
    model_3_axis_rov_step(velocity, thrust, 0, 0, 0, 0, velocity, 0, 0);
    for (double value : velocity) std::printf("%.17g|", value);
    for (int i = 0; model_3_axis_rov_velocity_name(i); ++i)
        std::printf("%s|", model_3_axis_rov_velocity_name(i));
    return OTHER_DT != 0.1;
}
"""


@pytest.fixture
def checkpoint(rov_learner, tmp_path):
    rov_learner.signals = NAMES
    rov_learner.save(file := tmp_path / "learner.ckpt")
    return file


def test_two_headers_serve_one_cpp_program_and_names_stay_text(call, checkpoint, tmp_path):
    call("export", checkpoint, tmp_path / "3 axis-rov.h", "--dt", 0.2)
    call("export", RELEASED / "learner_adaptive_1.ckpt", tmp_path / "other.h")
    (tmp_path / "main.cc").write_text(PROGRAM)

    command = "g++ -std=c++11 -pedantic -Wall -Wextra -Werror main.cc -o main"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "main"]).decode().split("|")

    path = DynamicsLearner.load(checkpoint).rollout(VELOCITY, [THRUST], dt=0.2)
    assert list(map(float, printed[:6])) == pytest.approx(path.mean[0])
    assert printed[6:-1] == NAMES["velocities"]


def test_the_yaml_holds_the_coefficients_under_the_users_names(call, checkpoint, tmp_path):
    result = call("export", checkpoint, tmp_path / "new" / "model.yaml")

    document = yaml.safe_load(Path(result["file"]).read_bytes())
    learner = DynamicsLearner.load(checkpoint)
    assert document.pop("channels") == NAMES
    assert document.pop("health")["effectiveness"] == pytest.approx(learner.health().effectiveness)
    expected = json.dumps(learner.coefficients().as_dict())
    assert document == json.loads(expected, parse_float=lambda text: pytest.approx(float(text)))
    assert '"1e3"' in Path(result["file"]).read_text("utf-8"), "YAML 1.2 would read a number"
    assert list(document["explained"]) == NAMES["velocities"]


@pytest.mark.parametrize("name", ["model.h", "model.yaml"])
def test_an_export_states_its_frame_and_how_commands_are_scaled(call, rov_learner, tmp_path, name):
    second = NAMES["thrusters"][1]
    scaling = {
        f"offset of {second}": 1500.0,
        f"scale of {second}": -0.0025,
        f"scale of {NAMES['velocities'][0]}": 2.0,
    }
    rov_learner.signals = NAMES | scaling | {"frame": "frd"}
    rov_learner.save(checkpoint := tmp_path / "learner.ckpt")

    call("export", checkpoint, tmp_path / name)

    text = (tmp_path / name).read_text("utf-8")
    assert "y to starboard and z down" in text
    assert "thrust[1] is (raw - 1500) * -0.0025" in text
    assert "thrust[0] is" not in text
    assert "velocity[0] is (raw - 0) * 2, before any differentiation" in text


def test_a_geometry_given_later_puts_si_units_in_the_yaml(call, rov_learner, tmp_path):
    rov_learner.signals = {"thrusters": list(rov.THRUSTERS)}
    rov_learner.save(checkpoint := tmp_path / "learner.ckpt")

    call("export", checkpoint, tmp_path / "model.yaml", "--config", "simulated-rov")

    document = yaml.safe_load((tmp_path / "model.yaml").read_bytes())
    inertia = [each["value"] for each in document["inertia"]]
    assert inertia == pytest.approx(rov.INERTIA.diagonal(), rel=0.15)
    assert document["fossen"]["X_|u|u"]["value"] == pytest.approx(-rov.QUADRATIC_DRAG[0], rel=0.15)
    assert "contradictions" not in document


def test_the_casadi_and_torch_files_load_and_predict(call, checkpoint, tmp_path):
    call("export", checkpoint, tmp_path / "model.casadi")
    call("export", checkpoint, tmp_path / "model.pt2")

    expected = DynamicsLearner.load(checkpoint).predict(VELOCITY, THRUST).mean
    function = casadi.Function.load(str(tmp_path / "model.casadi"))
    found = function(velocity=VELOCITY, thrust=THRUST)["acceleration"]
    assert found.full().ravel() == pytest.approx(expected)
    extras = {"names.json": ""}
    program = torch.export.load(tmp_path / "model.pt2", extra_files=extras).module()
    assert json.loads(extras["names.json"]) == NAMES
    for dtype in (torch.float64, torch.float32):
        found = program(*(torch.tensor(row[None], dtype=dtype) for row in (VELOCITY, THRUST)))
        assert found[0].numpy() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("source", "arguments", "cause"),
    [
        ("learner_adaptive_1", ["model.onnx"], "end it with .h"),
        ("learner_adaptive_1", ["model.h", "--dt", "0"], "dt is 0"),
        ("learner_adaptive_1", ["model.yaml", "--dt", "1"], "leave out --dt"),
        ("learner_threshold_1", ["model.yaml"], "no coefficients"),
        ("learner_adaptive_1", ["model.sdf"], "needs `geometry` with one `rated` force"),
        ("learner_adaptive_1", ["model.sdf", "--config", "dagon"], "dagon has no `geometry`"),
        ("learner_adaptive_1", ["model.sdf", "--config", "gazebo"], "none of the thrusters"),
        ("classifier_adaptive_1", ["model.h"], "not a learner"),
        ("missing", ["model.h"], "cannot load"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_the_old_file(call, tmp_path, source, arguments, cause):
    (file := tmp_path / arguments[0]).write_text("old")

    with pytest.raises(ValueError, match=cause):
        call("export", RELEASED / f"{source}.ckpt", file, *arguments[1:])
    assert file.read_text() == "old"


def test_a_geometry_in_another_frame_than_the_model_is_refused(call, rov_learner, tmp_path):
    rov_learner.signals = NAMES | {"frame": "frd"}
    rov_learner.save(file := tmp_path / "learner.ckpt")
    (config := tmp_path / "geometry.yaml").write_text("frame: flu")

    with pytest.raises(ValueError, match="frame frd, but the configuration has flu"):
        call("export", file, tmp_path / "model.sdf", "--config", config)


def test_a_model_that_knows_no_frame_takes_that_of_its_geometry(call, rov_learner, tmp_path):
    rov_learner.signals = NAMES
    rov_learner.save(file := tmp_path / "learner.ckpt")
    geometry = {NAMES["thrusters"][0]: {"rated": [0.5, 10]}}
    (config := tmp_path / "geometry.yaml").write_text(
        yaml.safe_dump({"frame": "frd", "thrusters": NAMES["thrusters"], "geometry": geometry})
    )

    call("export", file, tmp_path / "model.h", "--config", config)

    assert "y to starboard and z down" in (tmp_path / "model.h").read_text("utf-8")


def test_the_checkpoint_is_never_overwritten(call, checkpoint):
    file = checkpoint.rename(checkpoint.with_suffix(".yaml"))

    with pytest.raises(ValueError, match="export did not write it"):
        call("export", file, file)


def test_it_replaces_its_own_file_until_that_is_edited(call, checkpoint, tmp_path):
    call("export", checkpoint, header := tmp_path / "model.h")
    first = header.read_text()
    call("export", checkpoint, header, "--dt", 0.2)
    assert header.read_text() != first

    header.write_text(first + "// mine")
    with pytest.raises(ValueError, match="export did not write it, or it was changed"):
        call("export", checkpoint, header)
    assert header.read_text() == first + "// mine"
