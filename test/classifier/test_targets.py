"""The required accuracy, calibration and alarms, one batch ahead."""

import csv
import json

import numpy as np
import pytest

from benchmarks.streams import checkerboard
from uncertain_dynamics import ShiftClassifier
from uncertain_dynamics.evaluation.classification.labelled_table import read_labelled
from uncertain_dynamics.evaluation.classification.prequential import (
    calibration_error,
    in_batches,
    pooled_scores,
    score_stream,
)
from uncertain_dynamics.evaluation.classification.rotating_boundary import rotating_boundary_report
from uncertain_dynamics.evaluation.classification.shift_streams import boundary, labelled, rotating
from uncertain_dynamics.evaluation.output_folder import OutputFolder


def scores(concept, **options):
    streams = (labelled(rotating(concept, seed, **options)) for seed in range(10))
    return pooled_scores(score_stream(ShiftClassifier(), stream) for stream in streams)


def test_both_presets_reproduce_the_rotating_boundary(tmp_path):
    report = rotating_boundary_report(seeds=10)
    report.write(OutputFolder(tmp_path, "reproduce"))
    summary = report.facts
    for preset in ("paper", "adaptive"):
        assert summary[f"{preset}_accuracy"] >= summary["bayes_optimal_accuracy"] - 0.019
        assert summary[f"{preset}_accuracy"] >= summary["window_gp_accuracy"] + 0.015
    assert summary["window_gp_accuracy"] > summary["full_gp_accuracy"] + 0.1
    assert (summary["adaptive_steps_alarmed"], summary["adaptive_other_alarms"]) == (30, 0)

    assert json.loads((tmp_path / "results.json").read_text()) == summary
    assert (tmp_path / "figure_2.png").read_bytes().startswith(b"\x89PNG")
    rows = list(csv.DictReader((tmp_path / "accuracy.csv").read_text().splitlines()))
    assert np.mean([float(row["paper"]) for row in rows]) == pytest.approx(
        summary["paper_accuracy"]
    )
    assert all(0 < float(row["paper_two_sigma"]) < 0.05 for row in rows)


def test_the_rotating_boundary_is_that_of_the_paper():
    for index, batch in enumerate(rotating(boundary, 0)):
        angle = index // 10 * np.pi / 4
        logits = batch.inputs @ [10 * np.sin(angle), 10 * np.cos(angle)]
        assert batch.truth == pytest.approx(1 / (1 + np.exp(-logits)))


def test_the_rotating_boundary_is_calibrated():
    assert scores(boundary)["ece"] <= 0.02


def test_the_checkerboard():
    found = scores(checkerboard, rows=50)
    assert found["accuracy"] >= 0.805
    assert found["ece"] <= 0.02


@pytest.mark.parametrize(
    ("name", "warm_up", "required"),
    [("elec", 5, 0.773), ("weather", 5, 0.8), ("keystroke", 1, 0.95)],
)
def test_real_streams(data_dir, name, warm_up, required):
    table = read_labelled(data_dir / "drift" / f"{name}.csv")
    batches = in_batches(table.inputs, table.labels, 200)
    found = score_stream(ShiftClassifier(table.classes), batches, warm_up).scores()
    assert found["accuracy"] >= required
    assert found["ece"] <= 0.02 or len(table.classes) > 2


def test_the_calibration_error_of_two_classes_sees_a_bias_towards_one():
    probabilities = np.repeat([[0.75, 0.25], [0.25, 0.75]], 4, axis=0)
    assert calibration_error(probabilities, np.array([0, 0, 0, 1, 0, 1, 1, 1])) == 0
    assert calibration_error(probabilities, np.array([0, 0, 1, 1, 1, 1, 1, 1])) == 0.25
