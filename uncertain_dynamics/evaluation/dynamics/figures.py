"""The figures in the report of `evaluate`. The user's names are drawn as text, never as maths."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.evaluation.dynamics.offline import Evaluation, Rollouts
from uncertain_dynamics.evaluation.dynamics.rollout_score import Windows, stretches
from uncertain_dynamics.evaluation.dynamics.tables import NOMINAL_COVERAGES, calibration
from uncertain_dynamics.evaluation.report import Picture
from uncertain_dynamics.evaluation.studies.figures import buffer_coverage, log_scale, side_legend
from uncertain_dynamics.navigation.drift import Drift
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import Motion

_EXCERPT = 120.0  # s. In a longer one, a rollout is too short to see.


def evaluation_pictures(
    evaluation: Evaluation, signals: SignalSettings, drift: Drift | None
) -> list[Picture]:
    """Return the figures that apply."""
    axes, pictures = signals.velocities, []
    if rollouts := evaluation.rollouts:
        caption = (
            "The liveliest two minutes of the scored part. Each prediction starts at a dot, and "
            "from there gets only the commands."
        )
        figure = _motion(rollouts, evaluation.test.motion, axes)
        pictures.append(Picture.of("motion", caption, figure, leads=True))
        caption = "The error of the velocity along a rollout. 'held' keeps the first velocity."
        pictures.append(Picture.of("rollouts", caption, _errors(rollouts, axes)))
    if evaluation.history.moments:
        caption = (
            "The vehicle against its healthy self, and the current in the world frame. Bands are "
            "one standard deviation, red lines are alarms, and grey is past the learnt part."
        )
        pictures.append(Picture.of("health", caption, _health(evaluation, signals.thrusters)))
    if drift:
        caption = (
            "Dead reckoning with the linear velocities hidden. Lines are medians, and each dot is "
            "one dropout in the scored part."
        )
        pictures.append(Picture.of("drift", caption, _drift(drift)))
    caption = "The scored accelerations, with the learner's 90% interval."
    pictures.append(Picture.of("predictions", caption, _predictions(evaluation, axes)))
    caption = "Below the diagonal, the intervals are too narrow for the scored accelerations."
    pictures.append(Picture.of("calibration", caption, _calibration(evaluation, axes)))
    if evaluation.learning.accepted and evaluation.learner.ready:
        caption = "The learnt part of the recording. Red lines are alarms."
        pictures.append(Picture.of("learning_curve", caption, _learning(evaluation)))
        caption = "The last buffer, over the learnt rows' two principal components."
        buffers = {evaluation.learner.preset: evaluation.learner.stored}
        figure = buffer_coverage(buffers, evaluation.train.table.inputs)
        pictures.append(Picture.of("buffer_coverage", caption, figure))
    return pictures


def _stacked(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(11, 1.6 * count + 0.7), layout="constrained")
    return figure, list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])


def _broken_at_gaps(seconds: Floats, *columns: Floats) -> list[Floats]:
    gaps = [rows.start for rows in stretches(seconds)[1:]]
    return [np.insert(values, gaps, np.nan, axis=0) for values in (seconds, *columns)]


def _excerpt(windows: Windows) -> list[int]:
    """Return windows that follow one another, where the velocities change most."""
    change = (windows.velocity[:, -1] - windows.start) ** 2
    total = np.cumsum([0, *(change / np.maximum(change.mean(axis=0), 1e-30)).sum(axis=1)])
    ends = np.searchsorted(windows.time, windows.time + _EXCERPT)
    chosen = [first := int(np.argmax(total[ends] - total[:-1]))]
    for index in range(first, ends[first]):
        if windows.time[index] >= windows.time[chosen[-1]] + windows.seconds[-1]:
            chosen.append(index)
    return chosen


def _motion(rollouts: Rollouts, motion: Motion, axes: Sequence[str]) -> Figure:
    windows, chosen = rollouts.windows, _excerpt(rollouts.windows)
    first, last = windows.time[chosen[0]], windows.time[chosen[-1]] + windows.seconds[-1]
    shown = (motion.time >= first) & (motion.time <= last)
    seconds, measured = _broken_at_gaps(motion.time[shown], motion.velocity[shown])
    figure, panels = _stacked(len(axes))
    for axis, (panel, name) in enumerate(zip(panels, axes, strict=True)):
        panel.plot(seconds, measured[:, axis], "k", linewidth=0.7, label="measured")
        panel.margins(y=0.25)
        panel.set_ylim(panel.get_ylim())  # A wide band must not flatten the motion.
        for index in chosen:
            time = windows.time[index] + np.append(0, windows.seconds)
            mean = np.append(windows.start[index, axis], rollouts.paths["learner"][index, :, axis])
            margin = scores.COVERAGE_Z * np.append(0, rollouts.std[index, :, axis])
            labels = ("predicted", "90% band") if index == chosen[0] else (None, None)
            panel.plot(time, mean, "C0.-", markevery=[0], linewidth=1.2, label=labels[0])
            band = mean - margin, mean + margin
            panel.fill_between(time, *band, color="C0", alpha=0.25, linewidth=0, label=labels[1])
        panel.set_ylabel(name, parse_math=False)
    panels[-1].set_xlabel("seconds")
    side_legend(figure, panels[0])
    return figure


def _errors(rollouts: Rollouts, axes: Sequence[str]) -> Figure:
    windows, columns = rollouts.windows, min(len(axes), 3)
    errors = {model: windows.rmse(path) for model, path in rollouts.paths.items()}
    rows = math.ceil(len(axes) / columns)
    figure = Figure(figsize=(3 * columns + 2, 2.8 * rows), layout="constrained")
    for index, name in enumerate(axes):
        panel = figure.add_subplot(rows, columns, index + 1, xlabel="horizon, seconds")
        for model, error in errors.items():
            style = "-" if model == "learner" else "--"  # Lines that agree must both show.
            panel.plot(windows.seconds, error[:, index], style, label=model)
        # A model that runs away must not flatten the others.
        ceiling = 2 * errors["held"][:, index].max() or math.inf
        panel.set_ylim(0, min(panel.get_ylim()[1], ceiling))
        panel.set_ylabel(f"RMSE of {name}", parse_math=False)
        panel.grid(alpha=0.3)
    side_legend(figure, panel)
    return figure


def _health(evaluation: Evaluation, thrusters: Sequence[str]) -> Figure:
    times, scored, healths, currents = zip(*evaluation.history.moments, strict=True)
    # Another log is drawn after the learnt one.
    offset = evaluation.train.seconds.max(initial=0) * evaluation.separate_test
    seconds = np.array(times) + offset * np.array(scored)
    figure, (thrust, drag, buoyancy, current) = _stacked(4)
    figure.set_figheight(9)

    def draw(panel: Axes, means: Sequence[Any], stds: Sequence[Any]) -> list[Line2D]:
        time, mean, std = _broken_at_gaps(seconds, *(np.vstack(x) for x in (means, stds)))
        lines = panel.plot(time, mean, linewidth=1.2)
        for line, low, high in zip(lines, (mean - std).T, (mean + std).T, strict=True):
            panel.fill_between(time, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
        return lines

    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "small"}
    lines = draw(thrust, [h.effectiveness for h in healths], [h.effectiveness_std for h in healths])
    _text_legend(thrust, lines, thrusters, ncols=math.ceil(len(lines) / 10), **beside)
    thrust.set(ylabel="share of healthy thrust", ylim=(-0.05, 1.5))
    draw(drag, [h.drag for h in healths], [h.drag_std for h in healths])
    drag.set(ylabel="times healthy drag", ylim=(0, max(2, *(1.1 * h.drag for h in healths))))
    draw(buoyancy, [h.buoyancy for h in healths], [h.buoyancy_std for h in healths])
    limit = max(0.1, *(1.2 * abs(h.buoyancy) for h in healths))
    buoyancy.set(ylabel="change of buoyancy, m/s²", ylim=(-limit, limit))
    lines = draw(current, [c.mean[:2] for c in currents], [c.std[:2] for c in currents])
    _text_legend(current, lines, "xy", **beside)
    current.set(ylabel="current, m/s", xlabel="seconds")
    for panel in figure.axes:
        panel.grid(alpha=0.3)
        if len(evaluation.train):
            panel.axvspan(offset + evaluation.test.seconds[0], seconds[-1], color="0.93", zorder=0)
        for alarm in evaluation.history.alarms:
            panel.axvline(alarm.time + offset * alarm.scored, color="red", linewidth=0.8)
    return figure


def _drift(drift: Drift) -> Figure:
    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    panel = figure.add_subplot(xlabel="length of the dropout, seconds", ylabel="drift, m")
    for name, errors in (("navigator", drift.navigator), ("held velocity", drift.holding)):
        (line,) = panel.plot([0, *drift.lengths], [0, *np.median(errors, axis=0)], label=name)
        panel.plot(drift.lengths, errors.T, ".", color=line.get_color(), alpha=0.4)
    panel.legend()
    panel.grid(alpha=0.3)
    return figure


def _predictions(evaluation: Evaluation, axes: Sequence[str]) -> Figure:
    test, prediction = evaluation.test, evaluation.prediction
    seconds, measured, mean, margin = _broken_at_gaps(
        test.seconds, test.table.acceleration, prediction.mean, scores.COVERAGE_Z * prediction.std
    )
    low, high = mean - margin, mean + margin
    figure, panels = _stacked(len(axes))
    for index, (panel, name) in enumerate(zip(panels, axes, strict=True)):
        panel.fill_between(seconds, low[:, index], high[:, index], alpha=0.3, linewidth=0)
        panel.plot(seconds, measured[:, index], "k", linewidth=0.6, label="measured")
        panel.plot(seconds, mean[:, index], linewidth=0.9, label="predicted")
        panel.set_ylabel(f"d{name}/dt", parse_math=False)
    panels[-1].set_xlabel("seconds")
    side_legend(figure, panels[0])
    return figure


def _calibration(evaluation: Evaluation, axes: Sequence[str]) -> Figure:
    figure = Figure(figsize=(4.6, 4.2), layout="constrained")
    panel = figure.add_subplot(xlabel="nominal coverage", ylabel="observed coverage")
    panel.plot([0, 1], [0, 1], "k:", linewidth=1)
    lines = panel.plot(NOMINAL_COVERAGES, calibration(evaluation), ".-")
    _text_legend(panel, lines, axes)
    panel.grid(alpha=0.3)
    return figure


def _text_legend(panel: Axes, lines: Sequence[Line2D], names: Sequence[str], **place: Any) -> None:
    """Label lines with the user's names, which may start with _ or hold a $."""
    legend = panel.legend(lines, ["x" * len(name) for name in names], **place)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def _learning(evaluation: Evaluation) -> Figure:
    learning, seconds = evaluation.learning, evaluation.train.seconds
    figure, (score, used, doubt, change) = _stacked(4)
    score.plot(
        seconds[[count - 1 for count in learning.curve]], list(learning.curve.values()), ".-"
    )
    score.axhline(1, color="k", linestyle=":", linewidth=1)
    score.set(ylabel="rollout score", ylim=(0, 1.5))
    used.plot(seconds, np.cumsum(learning.accepted))
    used.set(ylabel="samples accepted")
    uncertainty = np.array(learning.uncertainty)
    doubt.plot(seconds, np.where(np.isfinite(uncertainty), uncertainty, np.nan), linewidth=0.6)
    doubt.set(ylabel="uncertainty")
    log_scale(doubt)
    change.plot(seconds, learning.change_probability, linewidth=0.8)
    change.set(ylabel="evidence of change", xlabel="seconds", ylim=(-0.03, 1.03))
    for panel in figure.axes:
        panel.grid(alpha=0.3)
        for row in np.flatnonzero(learning.shifted):
            panel.axvline(seconds[row], color="red", linewidth=0.8)
    return figure
