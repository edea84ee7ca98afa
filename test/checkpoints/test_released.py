"""Checkpoints of each released format, from simulated data. Never rewrite one: add another."""

import json
import shutil
from pathlib import Path

import pytest

from uncertain_dynamics import ShiftClassifier, srv

FOLDER = Path(__file__).parent
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("preset", ["adaptive", "paper"])
def test_a_classifier_predicts_as_it_did_and_learns_on(preset):
    name = f"classifier_{preset}_1"
    classifier = ShiftClassifier.load(FOLDER / f"{name}.ckpt")

    assert (classifier.preset, classifier.classes) == (preset, ["low", "high"])
    assert classifier.predict_proba([[0.3]])[0] == pytest.approx(EXPECTED[name], abs=1e-6)
    assert classifier.predict_proba([[-0.6], [0.6]]).argmax(axis=1).tolist() == [0, 1]
    assert classifier.learn_many([[0.5]], ["high"]).ages == (2, 1, 0)


@pytest.mark.parametrize(
    ("name", "width", "settings"),
    [
        ("decision_trust_1", 2, {"velocities": ["u"], "thrusters": ["th1"]}),
        ("decision_external_1", 1, {"decision": {"task": "external", "classes": ["low", "high"]}}),
    ],
)
def test_the_decision_node_resumes(bench, name, width, settings):
    shutil.copy(FOLDER / f"{name}.ckpt", bench.folder / "auto-00000001.decision.ckpt")
    bench.start("decision", checkpoint_dir=str(bench.folder), **settings)

    answer = bench.call(srv.Classify, "decision/classify", features=[0.3] * width)

    assert list(answer.probabilities) == pytest.approx(EXPECTED[name], abs=1e-6)
