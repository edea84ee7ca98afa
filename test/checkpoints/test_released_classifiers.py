"""Classifiers and tasks that format 2 wrote go on as they did in its release."""

import json
from pathlib import Path

import numpy as np
import pytest
from released_streams import batch, observe

from uncertain_dynamics import ShiftClassifier
from uncertain_dynamics.checkpoints.archive import pack, read_checkpoint
from uncertain_dynamics.decision.migrations import MIGRATIONS
from uncertain_dynamics.decision.task_settings import DecisionSettings
from uncertain_dynamics.decision.tasks import ExternalTask, TrustTask

FOLDER = Path(__file__).parent
EXPECTED = json.loads((FOLDER / "expected_classifiers.json").read_text())


def resumed(name, fresh):
    file = FOLDER / f"{name}.ckpt"
    return read_checkpoint(file, "decision task", lambda s: fresh.resumed(s["task"]), MIGRATIONS)


@pytest.mark.parametrize("name", ["classifier_adaptive_2", "classifier_paper_2"])
def test_a_classifier_predicts_and_follows_a_shift_as_it_did(name):
    classifier = ShiftClassifier.load(FOLDER / f"{name}.ckpt")
    for seed, expected in enumerate(EXPECTED[name], 3):
        assert classifier.predict_proba([[0.4, 0.2]])[0] == pytest.approx(expected, abs=1e-5)
        classifier.learn_many(*batch(seed))


def test_a_trust_task_keeps_its_waiting_rows_and_its_alarm():
    settings = DecisionSettings.parse({"trust": {"absolute_tolerance": [0.5]}})
    task = resumed("decision_trust_2", TrustTask(settings, 0, 1, 1))
    assert len(task.loss.shares) == 1

    advice = np.array([each[:2] for each in observe(task, 1)[::10]])

    np.testing.assert_allclose(advice, EXPECTED["decision_trust_2"], atol=1e-6)


def test_an_external_task_keeps_the_rows_of_its_only_class():
    fresh = ExternalTask(DecisionSettings.parse({"task": "external"}), 0)
    task = resumed("decision_external_2", fresh)

    task.learn(batch(1)[0] + 3, ["high"] * 30)

    found = task.classifier.predict_proba([[0.4, 0.2]])[0]
    assert found == pytest.approx(EXPECTED["decision_external_2"], abs=1e-6)


@pytest.mark.parametrize(
    ("preset", "path", "damage", "cause"),
    [
        ("adaptive", "ensemble.views", lambda views: views * np.nan, "views.*not finite"),
        ("adaptive", "ensemble.basis.factors", lambda factors: factors + 99, "does not have"),
        ("adaptive", "ensemble.pool.log_weights", lambda weights: weights[1:], "log_weights"),
        ("adaptive", "ensemble.lasting.statistics.gram", lambda gram: gram[:, 1:], "differ"),
        ("adaptive", "ensemble.frame", lambda _: (np.ones(3), np.ones(3)), "frame"),
        ("paper", "ensemble.weights", lambda weights: weights[1:], "weights"),
        ("paper", "encoder.layers", lambda _: [(np.ones((5, 1)), np.ones(1))], "damaged"),
    ],
)
def test_arrays_that_do_not_fit_together_are_refused(preset, path, damage, cause):
    part = state = ShiftClassifier.load(FOLDER / f"classifier_{preset}_2.ckpt").state()
    *parents, name = path.split(".")
    for parent in parents:
        part = part[parent]
    part[name] = damage(part[name])

    with pytest.raises(ValueError, match=cause):
        ShiftClassifier.load(pack("classifier", state))
