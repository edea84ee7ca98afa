"""A saved model means the same whatever the defaults of the code that opens it."""

from pathlib import Path

import numpy as np

from uncertain_dynamics import ShiftClassifier
from uncertain_dynamics.classifier.adaptive import basis as grid_basis

FOLDER = Path(__file__).parent


def test_retuning_the_defaults_leaves_a_saved_classifier_as_it_was(monkeypatch):
    file, rows = FOLDER / "classifier_adaptive_1.ckpt", np.linspace(-2, 2, 9)[:, None]
    expected = ShiftClassifier.load(file).predict_proba(rows)
    monkeypatch.setattr(grid_basis, "_SQUASH_STDS", 0.5)
    monkeypatch.setattr(grid_basis, "_TREND_STDS", 0.5)

    assert np.array_equal(ShiftClassifier.load(file).predict_proba(rows), expected)
