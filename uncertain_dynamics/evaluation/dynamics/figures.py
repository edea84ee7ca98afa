"""The figures in the report of `evaluate`. The user's names are drawn as text, never as maths."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.evaluation.dynamics.offline import Evaluation
from uncertain_dynamics.evaluation.dynamics.tables import NOMINAL_COVERAGES, calibration
from uncertain_dynamics.evaluation.report import Picture
from uncertain_dynamics.evaluation.studies.figures import buffer_coverage, log_scale, side_legend
from uncertain_dynamics.evaluation.studies.methods import Preset
from uncertain_dynamics.signals.types import SECOND


def evaluation_pictures(evaluation: Evaluation, axes: Sequence[str]) -> list[Picture]:
    """Return the figures that apply. `axes` names the velocities."""
    caption = "Held-out accelerations, with the learner's 90% interval."
    pictures = [Picture.of("predictions", caption, _predictions(evaluation, axes))]
    if evaluation.rollout_rmse:
        caption = (
            "Open-loop error of the velocity on held-out rows, given the recorded thrust. "
            "'held' keeps the first velocity."
        )
        pictures.append(Picture.of("rollouts", caption, _rollouts(evaluation, axes)))
    caption = "Below the diagonal, the intervals are too narrow for the held-out rows."
    pictures.append(Picture.of("calibration", caption, _calibration(evaluation, axes)))
    if evaluation.learning.accepted:
        caption = "The learnt part of the recording. Red lines are alarms."
        pictures.append(Picture.of("learning_curve", caption, _learning(evaluation)))
        caption = "The last buffer, over the learnt rows' two principal components."
        buffers = {evaluation.learner.preset: Preset(evaluation.learner).stored}
        figure = buffer_coverage(buffers, evaluation.train.inputs)
        pictures.append(Picture.of("buffer_coverage", caption, figure))
    return pictures


def _stacked(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(11, 1.9 * count + 0.7), layout="constrained")
    return figure, list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])


def _predictions(evaluation: Evaluation, axes: Sequence[str]) -> Figure:
    test, prediction = evaluation.test, evaluation.prediction
    seconds = (test.stamp - evaluation.train.stamp[0]) / SECOND
    gaps = np.flatnonzero(np.diff(test.segment)) + 1  # No line is drawn across one.
    seconds, measured, mean, margin = (
        np.insert(values, gaps, np.nan, axis=0)
        for values in (seconds, test.acceleration, prediction.mean, prediction.std)
    )
    low, high = mean - scores.COVERAGE_Z * margin, mean + scores.COVERAGE_Z * margin
    figure, panels = _stacked(len(axes))
    for index, (panel, name) in enumerate(zip(panels, axes, strict=True)):
        panel.fill_between(seconds, low[:, index], high[:, index], alpha=0.3, linewidth=0)
        panel.plot(seconds, measured[:, index], "k", linewidth=0.6, label="measured")
        panel.plot(seconds, mean[:, index], linewidth=0.9, label="predicted")
        panel.set_ylabel(f"d{name}/dt", parse_math=False)
    panels[-1].set_xlabel("seconds")
    side_legend(figure, panels[0])
    return figure


def _rollouts(evaluation: Evaluation, axes: Sequence[str]) -> Figure:
    columns = min(len(axes), 3)
    rows = math.ceil(len(axes) / columns)
    figure = Figure(figsize=(3.3 * columns + 1, 3 * rows), layout="constrained")
    for index, name in enumerate(axes):
        panel = figure.add_subplot(rows, columns, index + 1, xlabel="horizon, seconds")
        for model, errors in evaluation.rollout_rmse.items():
            style = ".-" if model == "learner" else "--"  # Lines that agree must both show.
            panel.plot(evaluation.horizons, errors[:, index], style, markersize=4, label=model)
        # A model that runs away must not flatten the others.
        ceiling = 3 * evaluation.rollout_rmse["held"][:, index].max() or math.inf
        panel.set_ylim(0, min(panel.get_ylim()[1], ceiling))
        panel.set_ylabel(f"RMSE of {name}", parse_math=False)
        panel.grid(alpha=0.3)
    side_legend(figure, panel)
    return figure


def _calibration(evaluation: Evaluation, axes: Sequence[str]) -> Figure:
    figure = Figure(figsize=(4.6, 4.2), layout="constrained")
    panel = figure.add_subplot(xlabel="nominal coverage", ylabel="observed coverage")
    panel.plot([0, 1], [0, 1], "k:", linewidth=1)
    lines = panel.plot(NOMINAL_COVERAGES, calibration(evaluation), ".-")
    for text in panel.legend(lines, axes).get_texts():
        text.set_parse_math(False)
    panel.grid(alpha=0.3)
    return figure


def _learning(evaluation: Evaluation) -> Figure:
    learning = evaluation.learning
    figure, (score, used, doubt, change) = _stacked(4)
    score.plot(list(learning.curve), list(learning.curve.values()), label="learner")
    fossen = scores.r2(evaluation.test.acceleration, evaluation.baselines["fossen"])
    score.axhline(fossen, color="C2", linestyle="--", label="fossen, after all rows")
    floor = min(-1, 1.2 * max(learning.curve.values(), default=0))
    score.set(ylabel="held-out R²", ylim=(max(score.get_ylim()[0], floor), 1.03))
    score.legend()
    used.plot(np.cumsum(learning.accepted))
    used.set(ylabel="points used")
    uncertainty = np.array(learning.uncertainty)
    doubt.plot(np.where(np.isfinite(uncertainty), uncertainty, np.nan), linewidth=0.6)
    doubt.set(ylabel="uncertainty")
    log_scale(doubt)
    change.plot(learning.change_probability, linewidth=0.8)
    change.set(ylabel="probability of change", xlabel="samples", ylim=(-0.03, 1.03))
    for panel in figure.axes:
        panel.grid(alpha=0.3)
        for row in np.flatnonzero(learning.shifted):
            panel.axvline(int(row), color="red", linewidth=0.8)
    return figure
