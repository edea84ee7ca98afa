import csv
import json
import sys

import numpy as np
import pytest
from sklearn.metrics import r2_score

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.core.errors import InputError


def test_out_holds_the_scored_model_and_a_self_contained_report(
    call, simulated_csv, simulated_rows, tmp_path
):
    result = call("evaluate", simulated_csv, "--hold-out", 0.25, "--out", tmp_path)

    velocity, thrust, measured = np.hsplit(simulated_rows[900:], 3)
    learner = DynamicsLearner.load(tmp_path / "learner.ckpt")
    assert result["learnt"] == 900
    assert result["r2"] == pytest.approx(r2_score(measured, learner.predict(velocity, thrust).mean))
    assert learner._signals["thrusters"] == ["th1", "th2", "th3"]
    baselines = result["baseline_r2"]
    assert baselines["mean"] <= 0 < baselines["linear"] < baselines["fossen"]
    held = np.sqrt(np.mean((velocity[20:] - velocity[:-20]) ** 2, axis=0))
    assert result["rollout_rmse"]["held"] == pytest.approx(held, rel=0.05)
    assert np.all(result["rollout_rmse"]["fossen"] < held / 2)

    assert json.loads((tmp_path / "results.json").read_text()).items() >= result.items()
    with (tmp_path / "calibration.csv").open() as stream:
        (row,) = (row for row in csv.reader(stream) if row[0] == "0.9")
    assert list(map(float, row[1:])) == pytest.approx(result["coverage"], abs=0.01)
    page = (tmp_path / "report.html").read_text()
    assert page.count("src=") == page.count('src="data:') == len(list(tmp_path.glob("*.png"))) == 5


def test_odd_names_reach_the_report_as_text(call, simulated_rows, tmp_path):
    name, file = "<b>$\\oops$", tmp_path / "<i>log.csv"
    header = f"{name},th1,{name}dot"
    np.savetxt(file, simulated_rows[:300, [0, 3, 6]], delimiter=",", header=header, comments="")
    settings = {"velocities": [name], "learner": {"preset": "offline", "max_epochs": 2}}
    (tmp_path / "config.yaml").write_text(json.dumps(settings))

    call("evaluate", file, "--config", tmp_path / "config.yaml", "--out", tmp_path)

    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;" in page
    assert "&lt;i&gt;" in page
    assert "<b>" not in page
    assert "<i>" not in page


def test_without_matplotlib_out_still_gets_the_model_and_numbers(
    call, simulated_csv, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "matplotlib", None)

    call("evaluate", simulated_csv, "--hold-out", 0.8, "--out", tmp_path)

    assert {"learner.ckpt", "scores.csv", "results.json"} < {f.name for f in tmp_path.iterdir()}
    assert not list(tmp_path.glob("*.png"))


def test_one_held_out_row_is_scored_without_rollouts(call, simulated_csv):
    result = call("evaluate", simulated_csv, "--preset", "riro", "--hold-out", 1e-30)

    assert (result["learnt"], result["rollout_rmse"]) == (1199, {})


@pytest.mark.parametrize("fraction", ["0", "20", "nan"])
def test_a_hold_out_must_be_a_fraction(call, simulated_csv, fraction):
    with pytest.raises(InputError, match="between 0 and 1"):
        call("evaluate", simulated_csv, "--hold-out", fraction)


def test_the_short_flatfish_bag_is_evaluated(call, data_dir):
    result = call("evaluate", data_dir / "flatfish" / "mission", "--config", "flatfish")

    assert result["rollout_seconds"] == 5
    assert np.isfinite([result["r2"], *result["rollout_rmse"]["learner"]]).all()
