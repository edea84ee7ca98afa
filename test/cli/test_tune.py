import sys

import pytest

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.graph.description import describe

CONFIG = """
sample_rate: 2.0
context: []
simulation: {duration: 120}
learner: {preset: riro, members: 2, max_epochs: 2, learning_rate: 0.00001}
"""


def test_the_graph_starts_from_the_tuned_file_as_it_is(call, tmp_path):
    (tmp_path / "mine.yaml").write_text(CONFIG)
    tuned = tmp_path / "new" / "tuned.yaml"
    options = ["--config", tmp_path / "mine.yaml", "--out", tuned, "--trials", 4, "--jobs", 1]

    result = call("tune", "simulated", "--selection", *options)

    parameters = describe({"config": str(tuned), "source": "simulated"}).nodes["learner"]
    assert result["loss"] < result["starting_loss"]
    assert "probability" in result["best"]
    assert {name: parameters[f"learner.{name}"] for name in result["best"]} == result["best"]
    kept = {"sample_rate": 2.0, "learner.preset": "riro", "learner.members": 2}
    assert parameters.items() >= kept.items()
    assert "[]" not in tuned.read_text()
    assert "admission" not in tuned.read_text()  # It would override another preset.


def test_the_thesis_is_tuned_unless_a_preset_is_named(call, tmp_path):
    short = ["--set", "simulation.duration=60", "--trials", 1, "--out", tmp_path]

    assert "units" in call("tune", "simulated", *short)["best"]
    assert "preset: threshold" in (tmp_path / "tuned.yaml").read_text()


@pytest.mark.parametrize("preset", ["fifo", "adaptive"])
def test_selection_needs_a_preset_with_p_or_t(call, simulated_csv, tmp_path, preset):
    with pytest.raises(InputError, match="no p or positive t"):
        call("tune", simulated_csv, "--preset", preset, "--selection", "--out", tmp_path)


def test_a_missing_library_is_named(call, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)

    with pytest.raises(InputError, match=r"optuna.*\[studies\]"):
        call("tune", "simulated")


def test_it_overwrites_no_file_but_its_own(call, tmp_path):
    (mine := tmp_path / "mine.yaml").write_text(CONFIG)

    with pytest.raises(InputError, match="tune did not write it"):
        call("tune", "simulated", "--out", mine)
    assert mine.read_text() == CONFIG
