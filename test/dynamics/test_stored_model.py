"""A saved model on another machine, or before other signals."""

import io
import sys

import numpy as np
import pytest

from uncertain_dynamics.checkpoints.archive import pack, read_checkpoint
from uncertain_dynamics.checkpoints.folder import MismatchError
from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.dynamics import mlp
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.dynamics.settings import LearnerSettings


def signals(**settings):
    return Configuration.parse(settings).signal_description()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"velocities": ["r", "u", "v"]}, "velocities"),
        ({"thrusters": ["th3", "th2", "th1"]}, "thrusters"),
    ],
)
def test_named_signals_in_another_order_are_refused(settings, cause):
    learner = DynamicsLearner.for_signals(signals(**settings), LearnerSettings.parse({}), seed=0)

    learner.require_signals(signals(**settings), "it")
    with pytest.raises(MismatchError, match=f"learnt with {cause}"):
        learner.require_signals(signals(), "it")


def test_a_model_from_python_is_checked_by_its_axes_and_sizes():
    learner = DynamicsLearner(3, 3, axes=["r", "u", "v"])

    learner.require_signals(signals(velocities=["r", "u", "v"], thrusters=["a", "b", "c"]), "it")
    learner.require_signals(signals(velocities=["turn", "u", "side"]), "it")
    for velocities in (["u", "v", "r"], ["r", "u", "w"], ["u", "turn", "side"]):
        with pytest.raises(MismatchError, match="learnt with axes"):
            learner.require_signals(signals(velocities=velocities), "it")
    with pytest.raises(MismatchError, match="thrusters: 3, but the configuration has 1"):
        learner.require_signals(signals(thrusters=["a"]), "it")


@pytest.mark.parametrize("backend", ["torch", "numba"], ids=["no GPU", "no torch"])
def test_a_checkpoint_from_a_gpu_opens_and_learns_on_without_one(backend, monkeypatch, caplog):
    rows = np.random.default_rng(0).uniform(-1, 1, (3, 8, 1))
    learner = DynamicsLearner(1, 1, preset="fifo", buffer_size=8, max_epochs=2).fit(*rows)
    learner.save(file := io.BytesIO())
    state = read_checkpoint(file, "learner", dict)
    state["settings"] |= {"backend": "torch", "device": "cuda:99"}
    if backend == "torch":
        pytest.importorskip("torch")
    else:
        monkeypatch.setitem(sys.modules, f"{mlp.__name__}.torch_backend", None)
        monkeypatch.delattr(mlp, "torch_backend", raising=False)

    opened = DynamicsLearner.load(pack("learner", state))

    assert (opened.settings.backend, opened.settings.device) == (backend, "cpu")
    assert "cuda:99" in caplog.text
    assert opened.predict(*rows[:2]).mean == pytest.approx(
        learner.predict(*rows[:2]).mean, abs=1e-6
    )
    opened.learn_one(*rows[:, 0])
    assert opened.model_version > learner.model_version


def test_commands_in_another_stated_unit_are_refused():
    rpm, rps = (signals(channels={"th1": {"unit": unit}}) for unit in ("rpm", "rev/s"))
    stated, unstated = (
        DynamicsLearner.for_signals(each, LearnerSettings.parse({}), seed=0)
        for each in (rps, signals())
    )

    for learner, expected in (stated, rps), (stated, signals()), (unstated, rpm):
        learner.require_signals(expected, "it")
    with pytest.raises(MismatchError, match="unit of th1 rev/s, but the configuration has rpm"):
        stated.require_signals(rpm, "it")
