"""Figure 2 of Xing & Yau (2024): a boundary that turns by π/4 every ten batches."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from uncertain_dynamics.classifier.shift_classifier import ShiftClassifier
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation.classification.prequential import score_stream
from uncertain_dynamics.evaluation.classification.shift_streams import (
    BATCHES,
    BATCHES_PER_STEP,
    Batch,
    boundary,
    labelled,
    optimal_accuracies,
    rotating,
)
from uncertain_dynamics.evaluation.plotting import band
from uncertain_dynamics.evaluation.report import Picture, ResultsPage, Table

_STEPS = range(BATCHES_PER_STEP, BATCHES, BATCHES_PER_STEP)
_PRESETS = ("paper", "adaptive")
_STYLES: dict[str, dict[str, Any]] = {
    "paper": {"label": "ensemble, preset paper", "color": "C3"},
    "adaptive": {"label": "ensemble, preset adaptive", "color": "navy"},
    "window_gp": {"label": "oracle GP, last 5 batches", "color": "C2"},
    "full_gp": {"label": "oracle GP, all batches", "color": "C1"},
    "bayes_optimal": {"label": "Bayes-optimal", "color": "grey", "linestyle": ":"},
}


def rotating_boundary_report(seeds: int) -> ResultsPage:
    """Draw the figure, and give each method's mean accuracy after batch 0, and the alarms."""
    ShiftClassifier(preset="paper")  # Says what to install, before the oracles' import fails.
    from uncertain_dynamics.evaluation.classification.oracles import WINDOW, oracle_accuracies

    runs: dict[str, list[Floats]] = {method: [] for method in _STYLES}
    alarms: dict[str, list[int]] = {preset: [] for preset in _PRESETS}
    for seed in range(seeds):
        stream = list(rotating(boundary, seed))
        for preset in _PRESETS:
            run = score_stream(ShiftClassifier(preset=preset, seed=seed), labelled(stream))
            runs[preset].append(run.accuracies)
            alarms[preset] += run.alarms
        runs["window_gp"].append(oracle_accuracies(labelled(stream), WINDOW))
        runs["full_gp"].append(oracle_accuracies(labelled(stream), None))
        runs["bayes_optimal"].append(optimal_accuracies(stream[1:]))

    means = {method: np.mean(curves, axis=0) for method, curves in runs.items()}
    # As in the paper, the band is two standard errors of the mean. One seed has none.
    bands = {
        method: 2 * np.std(curves, axis=0) / np.sqrt(max(seeds - 1, 1))
        for method, curves in runs.items()
    }
    summary: dict[str, Any] = {"study": "rotating-boundary", "seeds": seeds}
    summary |= {f"{method}_accuracy": float(mean.mean()) for method, mean in means.items()}
    summary["steps"] = seeds * len(_STEPS)
    for preset, batches in alarms.items():
        summary[f"{preset}_steps_alarmed"] = sum(batch in _STEPS for batch in batches)
        summary[f"{preset}_other_alarms"] = sum(batch not in _STEPS for batch in batches)

    columns = {"batch": np.arange(1, BATCHES)} | means
    columns |= {f"{method}_two_sigma": margin for method, margin in bands.items()}
    rows = [{name: each[at].item() for name, each in columns.items()} for at in range(BATCHES - 1)]
    caption = "Left: four batches. Right: accuracy one batch ahead, with 2σ bands of the mean."
    picture = Picture.of("figure_2", caption, _figure(list(rotating(boundary, 0)), means, bands))
    return ResultsPage("The rotating boundary", summary, [Table("accuracy", rows)], [picture])


def _figure(stream: list[Batch], means: dict[str, Floats], bands: dict[str, Floats]) -> Figure:
    figure = Figure(figsize=(13, 5.2), layout="constrained")
    halves = figure.add_gridspec(1, 2, width_ratios=(2, 3))
    left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    panels = left.subplots(2, 2, sharex=True, sharey=True)
    for panel, index in zip(panels.flat, (0, *_STEPS), strict=True):
        batch = stream[index]
        panel.scatter(*batch.inputs.T, s=10, c=batch.labels, cmap="coolwarm")
        panel.set(title=f"batch {index}", aspect="equal", xticks=(-1, 0, 1), yticks=(-1, 0, 1))
    panel, batches = right.subplots(), np.arange(1, BATCHES)
    for method, style in _STYLES.items():
        mean, margin = means[method], bands[method]
        band(panel, batches, mean, mean - margin, mean + margin, **style)
    for step in _STEPS:
        panel.axvline(step, color="grey", linewidth=0.8, zorder=0)
    panel.set(xlabel="batch", ylabel="accuracy, one batch ahead")
    panel.legend(loc="lower left")
    return figure
