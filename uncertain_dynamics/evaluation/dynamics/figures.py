"""The figures in the report of `evaluate`. The user's names are drawn as text, never as maths."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.evaluation.dynamics.offline import Evaluation, Rollouts
from uncertain_dynamics.evaluation.dynamics.rollout_score import Windows, stretches
from uncertain_dynamics.evaluation.plotting import band, panels_of, side_legend
from uncertain_dynamics.evaluation.report import Picture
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
            "from there gets only the commands. Its band should hold 90% of the motion."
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
    if evaluation.learning_curve:
        caption = "The score of the model so far. While it still falls, a longer dive will help."
        pictures.append(Picture.of("learning_curve", caption, _learning_curve(evaluation)))
    return pictures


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
    figure, panels = panels_of(len(axes), 1, 10.5, 1.6)
    for axis, (panel, name) in enumerate(zip(panels, axes, strict=True)):
        panel.plot(seconds, measured[:, axis], "k", linewidth=0.7, label="measured")
        panel.margins(y=0.25)
        panel.set_ylim(panel.get_ylim())  # A wide band must not flatten the motion.
        for index in chosen:
            time = windows.time[index] + np.append(0, windows.seconds)
            mean = np.append(windows.start[index, axis], rollouts.paths["learner"][index, :, axis])
            margin = scores.COVERAGE_Z * np.append(0, rollouts.std[index, :, axis])
            label = "predicted" if index == chosen[0] else None
            style = {"color": "C0", "marker": ".", "markevery": [0], "label": label}
            band(panel, time, mean, mean - margin, mean + margin, **style)
        panel.set_ylabel(name, parse_math=False)
    panels[-1].set_xlabel("seconds")
    side_legend(figure, panels[0])
    return figure


def _errors(rollouts: Rollouts, axes: Sequence[str]) -> Figure:
    windows = rollouts.windows
    errors = {model: windows.rmse(path) for model, path in rollouts.paths.items()}
    figure, panels = panels_of(len(axes), 3, 3 + 1.5 / len(axes), 2.6, xlabel="horizon, seconds")
    for index, (panel, name) in enumerate(zip(panels, axes, strict=True)):
        for model, error in errors.items():
            style = "-" if model == "learner" else "--"  # Lines that agree must both show.
            panel.plot(windows.seconds, error[:, index], style, label=model)
        # A model that runs away must not flatten the others.
        ceiling = 2 * errors["held"][:, index].max() or math.inf
        panel.set_ylim(0, min(panel.get_ylim()[1], ceiling))
        panel.set_ylabel(f"RMSE of {name}", parse_math=False)
    side_legend(figure, panel)
    return figure


def _health(evaluation: Evaluation, thrusters: Sequence[str]) -> Figure:
    times, scored, healths, currents = zip(*evaluation.history.moments, strict=True)
    # Another log is drawn after the learnt one.
    offset = evaluation.train.seconds.max(initial=0) * evaluation.separate_test
    seconds = np.array(times) + offset * np.array(scored)
    figure, (thrust, drag, buoyancy, current) = panels_of(4, 1, 10.5, 2.1)

    def draw(panel: Axes, means: list[Any], stds: list[Any], names: Sequence[str] = ()) -> None:
        time, mean, std = _broken_at_gaps(seconds, *(np.vstack(x) for x in (means, stds)))
        for middle, margin in zip(mean.T, std.T, strict=True):
            band(panel, time, middle, middle - margin, middle + margin)
        if names:
            _legend_of_names(panel, names)

    shares = [h.effectiveness for h in healths], [h.effectiveness_std for h in healths]
    draw(thrust, *shares, thrusters)
    thrust.set(ylabel="share of healthy thrust", ylim=(-0.05, 1.5))
    draw(drag, [h.drag for h in healths], [h.drag_std for h in healths])
    drag.set(ylabel="times healthy drag", ylim=(0, max(2, *(1.1 * h.drag for h in healths))))
    draw(buoyancy, [h.buoyancy for h in healths], [h.buoyancy_std for h in healths])
    limit = max(0.1, *(1.2 * abs(h.buoyancy) for h in healths))
    buoyancy.set(ylabel="change of buoyancy, m/s²", ylim=(-limit, limit))
    draw(current, [c.mean[:2] for c in currents], [c.std[:2] for c in currents], "xy")
    current.set(ylabel="current, m/s", xlabel="seconds")
    for panel in figure.axes:
        if len(evaluation.train):
            panel.axvspan(offset + evaluation.test.seconds[0], seconds[-1], color="0.93", zorder=0)
        for alarm in evaluation.history.alarms:
            panel.axvline(alarm.time + offset * alarm.scored, color="red", linewidth=0.8)
    return figure


def _legend_of_names(panel: Axes, names: Sequence[str]) -> None:
    """Label a panel's lines with the user's names, which may start with _ or hold a $."""
    beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "small"}
    blanks = ["x" * len(name) for name in names]
    legend = panel.legend(panel.lines, blanks, ncols=math.ceil(len(names) / 10), **beside)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def _drift(drift: Drift) -> Figure:
    figure, (panel,) = panels_of(1, 1, 6, 3.3, xlabel="seconds without a DVL", ylabel="drift, m")
    for name, errors in (("navigator", drift.navigator), ("held velocity", drift.holding)):
        (line,) = panel.plot([0, *drift.lengths], [0, *np.median(errors, axis=0)], label=name)
        panel.plot(drift.lengths, errors.T, ".", color=line.get_color(), alpha=0.4)
    panel.legend()
    return figure


def _learning_curve(evaluation: Evaluation) -> Figure:
    counts, rollout_scores = np.transpose(list(evaluation.learning_curve.items()))
    figure, (panel,) = panels_of(1, 1, 6, 3.3, xlabel="seconds learnt", ylabel="rollout score")
    panel.plot(evaluation.train.seconds[counts.astype(int) - 1], rollout_scores, ".-")
    panel.axhline(1, color="k", linestyle=":", linewidth=1)
    panel.set_ylim(0, 1.5)
    return figure
