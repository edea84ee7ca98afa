"""A saved model means the same whatever the defaults of the code that opens it."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from uncertain_dynamics.checkpoints.migrations import VERSION
from uncertain_dynamics.dynamics.adaptive import basis

from benchmarks.trials import learn, saved
from benchmarks.vehicles import Flight
from uncertain_dynamics import DynamicsLearner, ShiftClassifier
from uncertain_dynamics.classifier.adaptive import basis as grid_basis

FOLDER = Path(__file__).parent


@pytest.mark.parametrize("saved_again", [False, True], ids=["format 1", "present format"])
def test_retuning_the_defaults_leaves_a_saved_learner_as_it_was(monkeypatch, saved_again):
    content = (FOLDER / "learner_adaptive_1.ckpt").read_bytes()
    if saved_again:
        content = saved(DynamicsLearner.load(content))
        assert (
            json.loads(zipfile.ZipFile(io.BytesIO(content)).read("header.json"))["version"]
            == VERSION
        )
    log = Flight(seed=1).fly(40)

    def outcome(learner):
        learn(learner, log)
        return learner.predict(log.velocity, log.thrust).mean

    resumed, new = outcome(DynamicsLearner.load(content)), outcome(DynamicsLearner())
    for name, value in {
        "_VELOCITY_LENGTHSCALE": 0.3,
        "_CONTROL_LENGTHSCALE": 3.0,
        "_KNOTS": (-0.2, 0.1, 0.7),
        "_SPLINE_SIZE": 2.0,
        "_NUGGET": 0.1,
        "PRIOR_PRECISIONS": np.ones((2, 3)),
    }.items():
        monkeypatch.setattr(basis, name, value)

    assert np.array_equal(outcome(DynamicsLearner.load(content)), resumed)
    assert not np.allclose(outcome(DynamicsLearner()), new)


def test_retuning_the_defaults_leaves_a_saved_classifier_as_it_was(monkeypatch):
    file, rows = FOLDER / "classifier_adaptive_1.ckpt", np.linspace(-2, 2, 9)[:, None]
    expected = ShiftClassifier.load(file).predict_proba(rows)
    monkeypatch.setattr(grid_basis, "_SQUASH_STDS", 0.5)
    monkeypatch.setattr(grid_basis, "_TREND_STDS", 0.5)

    assert np.array_equal(ShiftClassifier.load(file).predict_proba(rows), expected)
