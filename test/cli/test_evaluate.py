import json
import re
import sys

import numpy as np
import pytest
from recordings.test_autopilot import FUNCTIONS, telemetry, written
from sklearn.metrics import r2_score

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.cli.main import app
from uncertain_dynamics.core.errors import InputError


@pytest.fixture
def without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)


def test_out_holds_the_scored_model_and_a_self_contained_report(
    call, simulated_csv, simulated_rows, tmp_path
):
    result = call("evaluate", simulated_csv, "--hold-out", 0.25, "--out", tmp_path)

    velocity, thrust, measured = np.hsplit(simulated_rows[900:], 3)
    learner = DynamicsLearner.load(tmp_path / "learner.ckpt")
    assert result["learnt"] == 900
    predicted = np.loadtxt(tmp_path / "predictions.csv", delimiter=",", skiprows=1)[:, 4:7]
    assert result["r2"] == pytest.approx(r2_score(measured, predicted))
    commands = np.lib.stride_tricks.sliding_window_view(thrust[:-1], 28, axis=0).swapaxes(1, 2)
    path = learner.rollout(velocity[8:-20], commands[:, 8:], past=commands[:, :8], std=False)
    error = np.sqrt(np.mean((path.mean[:, -1] - velocity[28:]) ** 2, axis=0))
    assert result["rollout_rmse"]["learner"] == pytest.approx(error)
    assert learner.signals["thrusters"] == ["th1", "th2", "th3"]
    baselines = result["baseline_r2"]
    assert baselines["mean"] <= 0 < baselines["linear"] < baselines["fossen"]
    held = np.sqrt(np.mean((velocity[28:] - velocity[8:-20]) ** 2, axis=0))
    assert result["rollout_rmse"]["held"] == pytest.approx(held, rel=1e-6)
    assert np.all(result["rollout_rmse"]["fossen"] < held / 2)
    shares = np.divide(result["rollout_rmse"]["learner"], result["rollout_rmse"]["held"])
    assert result["rollout_score"] == pytest.approx(shares.mean())

    assert json.loads((tmp_path / "results.json").read_text()).items() >= result.items()
    report = json.loads((tmp_path / "results.json").read_text())
    assert [row["drag"] for row in report["drag"]] == pytest.approx(
        [each.rate.value for each in learner.coefficients().damping]
    )
    assert [row["seconds"] for row in report["drift"]] == [5, 10, 20, 30]
    assert report["drift"][-1]["navigator"] < report["drift"][-1]["holding"] / 2
    page = (tmp_path / "report.html").read_text()
    assert page.count("src=") == page.count('src="data:') == len(list(tmp_path.glob("*.png"))) == 4
    assert result["signals"][3] == "th1 from th1"
    assert all(f"<li>{line}</li>" in page for line in result["signals"])
    assert page.index("Verdict: good") < page.index('alt="motion"') < page.index("<table")


@pytest.mark.usefixtures("without_matplotlib")
def test_a_geometry_puts_si_coefficients_in_the_report(call, simulated_rows, tmp_path):
    places = {"th1": ([0, 0.12, 0], [1, 0, 0]), "th2": ([0, -0.12, 0], [1, 0, 0])}
    places["th3"] = [0.15, 0, 0], [0, 1, 0]
    geometry = {
        name: {"position": position, "direction": direction, "rated": [10, 4.5]}
        for name, (position, direction) in places.items()
    }
    (config := tmp_path / "config.yaml").write_text(json.dumps({"geometry": geometry}))
    log = write_log(tmp_path / "log.csv", simulated_rows[:600])

    call("evaluate", log, "--config", config, "--out", tmp_path)

    table = json.loads((tmp_path / "results.json").read_text())["physical_coefficients"]
    rows = {row["name"]: (row["value"], row["unit"]) for row in table}
    assert rows["m - X_udot"] == (pytest.approx(85, rel=0.15), "kg")
    assert rows["N_|r|r"] == (pytest.approx(-3.5, rel=0.5), "N m s²")
    assert "<td>Y_|v|v</td>" in (tmp_path / "report.html").read_text()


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
    call, simulated_rows, tmp_path, without_matplotlib
):
    call("evaluate", write_log(tmp_path / "log.csv", simulated_rows[:100]), "--out", tmp_path)

    assert {"learner.ckpt", "scores.csv", "results.json"} < {f.name for f in tmp_path.iterdir()}
    assert not list(tmp_path.glob("*.png"))


def test_one_held_out_row_is_scored_without_rollouts(call, simulated_csv):
    result = call("evaluate", simulated_csv, "--preset", "riro", "--hold-out", 1e-30)

    assert (result["learnt"], result["rollout_rmse"]) == (1199, {})
    assert result["verdict"] == "poor"


@pytest.mark.parametrize("fraction", ["0", "20", "nan"])
def test_a_hold_out_must_be_a_fraction(call, simulated_csv, fraction):
    with pytest.raises(InputError, match="between 0 and 1"):
        call("evaluate", simulated_csv, "--hold-out", fraction)


def test_the_short_flatfish_bag_is_evaluated(call, data_dir):
    result = call("evaluate", data_dir / "flatfish" / "mission", "--config", "flatfish")

    assert result["rollout_seconds"] == 5
    assert np.isfinite([result["r2"], *result["rollout_rmse"]["learner"]]).all()


def write_log(file, rows, header="u,v,r,th1,th2,th3"):
    np.savetxt(file, rows[:, : header.count(",") + 1], delimiter=",", header=header, comments="")
    return file


def test_the_terminal_opens_with_the_verdict_its_reasons_and_what_to_do(
    simulated_rows, tmp_path, capsys
):
    rows = simulated_rows[:400].copy()
    rows[:, 3:6] = np.random.default_rng(0).normal(size=(400, 3))

    app(["evaluate", str(write_log(tmp_path / "log.csv", rows))], standalone_mode=False)

    printed = " ".join(capsys.readouterr().out.split())
    assert printed.startswith("Verdict: poor to predict, poor to steer, poor to watch")
    parts = ["Faults:", "Model: not saved", "Why: - After 5 s", "commands do not match the motion"]
    parts += ["What to do: - Check", "Signals: - u from u - v from v"]
    assert sorted(parts, key=printed.index) == parts
    assert "cumulative_mse" not in printed


def test_an_idle_log_gets_a_poor_verdict_and_a_report(call, tmp_path):
    log = write_log(tmp_path / "idle.csv", np.zeros((240, 6)))

    result = call("evaluate", log, "--out", tmp_path)

    assert result["verdict"] == "poor"
    assert "too little motion" in result["reasons"][0]
    assert "Verdict: poor" in (tmp_path / "report.html").read_text()


@pytest.mark.usefixtures("without_matplotlib")
def test_another_log_is_scored_alike_with_test_and_with_the_saved_model(
    call, simulated_rows, tmp_path
):
    first = write_log(tmp_path / "first.csv", simulated_rows[:500])
    order = [5, 4, 3, 2, 1, 0]
    second = write_log(tmp_path / "second.csv", simulated_rows[500:650, order], "th3,th2,th1,r,v,u")

    tested = call("evaluate", first, "--test", second, "--out", tmp_path)
    saved = (tmp_path / "learner.ckpt").read_bytes()
    scored = call("evaluate", second, "--model", tmp_path / "learner.ckpt", "--out", tmp_path)

    assert tested["learnt"] == tested["samples"] > 490
    assert (tested["verdict"], tested["test"], scored["learnt"]) == ("good", "second.csv", 0)
    for key in ("rollout_score", "r2"):
        assert scored[key] == pytest.approx(tested[key])
    assert [file.read_bytes() for file in tmp_path.glob("*.ckpt")] == [saved]


@pytest.mark.usefixtures("without_matplotlib")
def test_start_from_adds_a_short_dive_to_a_saved_model(call, command, simulated_rows, tmp_path):
    first = write_log(tmp_path / "pool.csv", simulated_rows[:400])
    order = [5, 4, 3, 2, 1, 0]
    second = write_log(tmp_path / "dive.csv", simulated_rows[500:650, order], "th3,th2,th1,r,v,u")
    call("evaluate", first, "--out", tmp_path)
    saved = (model := tmp_path / "learner.ckpt").read_bytes()

    alone = call("evaluate", second, "--hold-out", 0.6)
    added = call("evaluate", second, "--hold-out", 0.6, "--start-from", model, "--out", tmp_path)

    assert added["rollout_score"] < alone["rollout_score"] / 2
    assert model.read_bytes() == saved
    after = DynamicsLearner.load(tmp_path / "learner-1.ckpt")
    assert len(after.stored) > len(DynamicsLearner.load(saved).stored)
    stated = "--set", "channels.th2.neutral=0.5", "--out", tmp_path / "stated"
    call("evaluate", second, "--start-from", model, *stated)
    assert DynamicsLearner.load(stated[-1] / "learner.ckpt").posterior.model.neutral[1] == 0.5
    scaled = command("evaluate", second, "--start-from", model, "--set", "channels.th2.scale=0.01")
    assert "was learnt with scale of th2 1.0, but" in scaled.stderr
    assert scaled.returncode == 1
    pwm = write_log(tmp_path / "pwm.csv", simulated_rows[:100] + np.repeat([0, 1500, 0], 3))
    assert "the same unit" in command("evaluate", pwm, "--start-from", model).stderr
    assert "the same unit" in command("evaluate", first, "--test", pwm).stderr


def test_start_from_refuses_a_model_that_learns_only_offline(call, simulated_csv, tmp_path):
    DynamicsLearner(preset="offline").save(tmp_path / "offline.ckpt")

    with pytest.raises(InputError, match="cannot go on learning"):
        call("evaluate", simulated_csv, "--start-from", tmp_path / "offline.ckpt")


@pytest.mark.parametrize("flag", ["--model", "--start-from"])
def test_a_model_of_other_signals_is_refused(call, simulated_csv, simulated_rows, tmp_path, flag):
    velocity, thrust, acceleration = np.hsplit(simulated_rows[:200], 3)
    DynamicsLearner(3, 2).fit(velocity, thrust[:, :2], acceleration).save(tmp_path / "two.ckpt")

    with pytest.raises(InputError, match=r"two.ckpt was learnt with thrusters: 2, but"):
        call("evaluate", simulated_csv, flag, tmp_path / "two.ckpt")


def test_a_log_is_read_in_the_order_of_a_python_model_s_axes(call, simulated_rows, tmp_path):
    log = write_log(tmp_path / "log.csv", simulated_rows[:200, :6], "u,v,r,th1,th2,th3")
    velocity, thrust, acceleration = np.hsplit(simulated_rows[:200], 3)
    learner = DynamicsLearner(3, 3, axes=["r", "u", "v"])
    learner.fit(velocity[:, [2, 0, 1]], thrust, acceleration[:, [2, 0, 1]])
    learner.save(model := tmp_path / "learner.ckpt")

    result = call("evaluate", log, "--model", model)

    assert result["velocities"] == ["r", "u", "v"]
    assert result["r2"] > 0.7
    with pytest.raises(InputError, match=r"learnt with axes \['r', 'u', 'v'\]"):
        call("evaluate", log, "--model", model, "--set", "velocities=[u,v,r]")


@pytest.mark.usefixtures("without_matplotlib")
def test_a_model_that_was_learnt_with_another_scale_gets_a_note(simulated_rows, tmp_path, capsys):
    log = str(write_log(tmp_path / "log.csv", simulated_rows[:100]))
    scaled = ["--set", "channels.th2.scale=0.01", "--out", str(tmp_path)]
    app(["evaluate", log, *scaled], standalone_mode=False)

    capsys.readouterr()

    model = ["--model", str(tmp_path / "learner.ckpt")]
    app(["evaluate", log, *model, "--json"], standalone_mode=False)

    printed, note = capsys.readouterr(), "the scale of th2 is 1, but was 0.01"
    assert note in printed.err
    assert any(note in each for each in json.loads(printed.out)["notes"])


@pytest.mark.parametrize(
    "flags",
    [
        ("--test", "b.csv", "--model", "m.ckpt"),
        ("--test", "b.csv", "--hold-out", 0.5),
        ("--model", "m.ckpt", "--preset", "riro"),
        ("--model", "m.ckpt", "--start-from", "n.ckpt"),
        ("--start-from", "m.ckpt", "--preset", "riro"),
    ],
)
def test_flags_that_contradict_each_other_are_refused(call, flags):
    with pytest.raises(InputError, match=f"{flags[0]}.*{flags[2]}"):
        call("evaluate", "a.csv", *flags)


@pytest.mark.usefixtures("without_matplotlib")
def test_out_keeps_its_input_and_the_model_that_it_displaces(call, simulated_rows, tmp_path):
    log = write_log(tmp_path / "predictions.csv", simulated_rows[:100])
    before = log.read_bytes()
    (tmp_path / "learner.ckpt").write_text("last month's model")

    call("evaluate", log, "--out", tmp_path)

    assert log.read_bytes() == before
    assert (tmp_path / "replaced-00000001.ckpt").read_text() == "last month's model"
    assert DynamicsLearner.load(tmp_path / "learner.ckpt").ready


def test_a_heading_that_turns_against_the_rate_is_among_the_reasons(call, simulated_rows, tmp_path):
    rows = simulated_rows[:200, :6]
    rows = np.column_stack([rows, -0.25 * rows[:, 2].cumsum()])

    result = call("evaluate", write_log(tmp_path / "log.csv", rows, "u,v,r,th1,th2,th3,yaw"))

    assert any("signs and units" in reason for reason in result["reasons"])


def test_faults_lists_an_alarm_in_the_scored_part_with_its_time_and_thruster(call, tmp_path):
    fault = ["simulation.duration=330", "simulation.fault_time=280", "simulation.fault_gain=0.3"]

    result = call("evaluate", "simulated", *(f"--set={setting}" for setting in fault))

    (found,) = result["faults"]
    assert (found["cause"], found["thruster"], found["scored"]) == ("thruster", "th1", True)
    assert 280 < found["time"] < 310
    assert result["alarms"] == 0
    assert re.fullmatch(r"th1: \d+% of its thrust", found["summary"])
    assert any(found["summary"] in reason for reason in result["reasons"])


def test_a_thruster_that_is_never_used_is_not_identified(call, simulated_rows, tmp_path):
    rows = np.column_stack([simulated_rows[:500, :6], np.zeros(500)])

    result = call("evaluate", write_log(tmp_path / "log.csv", rows, "u,v,r,th1,th2,th3,th4"))

    assert "th4" in result["unidentified"]["thrusters"]
    assert "th1" not in result["unidentified"]["thrusters"]
    assert result["fit_to"] == {"predict": "good", "steer": "fair", "watch": "fair"}
    assert result["detectable"]["th4"] == 1 > result["detectable"]["th1"]
    assert any("determine the effect" in each and "th4" in each for each in result["reasons"])


@pytest.fixture
def trimmed(call, tmp_path):
    """A log whose parameters trim one output and reverse the other, and its saved model."""
    told = FUNCTIONS | {"SERVO1_TRIM": 1510, "SERVO2_REVERSED": 1}
    log = written(tmp_path / "told.tlog", telemetry(functions=told))
    call("evaluate", log, "--out", tmp_path / "out")
    return log, tmp_path / "out" / "learner.ckpt"


@pytest.mark.usefixtures("without_matplotlib")
def test_a_log_without_parameters_is_scaled_like_the_model(call, trimmed, tmp_path):
    (log, model), bare = trimmed, written(tmp_path / "bare.tlog", telemetry(functions={}))
    for before in ([log, "--test"], ["--model", model], ["--start-from", model]):
        assert call("evaluate", *before, bare)["r2"] == call("evaluate", *before, log)["r2"]
    assert "scale of output2 is -0.0025" in " ".join(call("evaluate", bare, "--test", log)["notes"])


@pytest.mark.usefixtures("without_matplotlib")
def test_a_converted_bag_goes_on_with_the_model_of_its_source_or_its_own(call, trimmed, tmp_path):
    (log, model), bag = trimmed, tmp_path / "bag"
    call("convert", log, bag)
    results = [call("evaluate", each, "--start-from", model) for each in (bag, log)]
    assert results[0]["r2"] == pytest.approx(results[1]["r2"], rel=1e-3)
    call("evaluate", bag, "--out", tmp_path / "own")
    assert call("evaluate", bag, "--start-from", tmp_path / "own" / "learner.ckpt")["learnt"]
