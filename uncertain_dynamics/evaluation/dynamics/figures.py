"""The figures in the report of `evaluate`. The user's names are drawn as text, never as maths."""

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
from uncertain_dynamics.signals.settings import ANGULAR, LINEAR, Channel, SignalSettings
from uncertain_dynamics.signals.types import Motion

_EXCERPT = 120.0  # s. In a longer one, a rollout is too short to see.
_UNITS = dict.fromkeys(LINEAR, "m/s") | dict.fromkeys(ANGULAR, "rad/s")
_COMMAND_UNITS = {"pwm": "µs", "newton": "N", "fraction": "of full", None: "as logged"}
_STRIP = 0.4  # inches for each command


def evaluation_pictures(evaluation: Evaluation, drift: Drift | None) -> list[Picture]:
    """Return the figures that apply."""
    pictures = []
    if rollouts := evaluation.rollouts:
        caption = (
            "The liveliest stretch of the scored part. Each prediction starts at a dot, and "
            "from there gets only the commands, which are drawn below. Its band should hold 90% "
            "of the motion."
        )
        figure = _motion(rollouts, evaluation.test.motion, evaluation.signals)
        pictures.append(Picture.of("motion", caption, figure, leads=True))
    if evaluation.history.moments:
        caption = (
            "Each thruster's thrust and the drag, as shares of the healthy vehicle's, and the "
            "current in the world frame. A loss that stays in the orange zone would not be named. "
            "Bands are one standard deviation, and red lines are alarms."
        ) + " Scoring starts at the dashed line." * bool(len(evaluation.train))
        leads = bool(evaluation.history.alarms)
        pictures.append(Picture.of("health", caption, _health(evaluation), leads))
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


def _label(panel: Axes, name: str, unit: str) -> None:
    upright: dict[str, Any] = {"rotation": 0, "ha": "right", "va": "center", "labelpad": 10}
    panel.set_ylabel(f"{name}\n{unit}", parse_math=False, **upright)


def _motion(rollouts: Rollouts, motion: Motion, signals: SignalSettings) -> Figure:
    windows, chosen = rollouts.windows, _excerpt(rollouts.windows)
    first, last = windows.time[chosen[0]], windows.time[chosen[-1]] + windows.seconds[-1]
    shown = (motion.time >= first) & (motion.time <= last)
    seconds, measured, commands = _broken_at_gaps(
        motion.time[shown], motion.velocity[shown], motion.thrust[shown]
    )
    axes = signals.velocities
    heights = [1.4] * len(axes) + [_STRIP * (len(signals.thrusters) + 1)]
    figure, (*panels, bottom) = panels_of(len(heights), 1, 10.5, sum(heights) / len(heights))
    bottom.get_gridspec().set_height_ratios(heights)  # type: ignore[union-attr]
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
        _label(panel, name, _UNITS.get(name, "as logged"))
    _commands(bottom, seconds, commands, signals)
    side_legend(figure, panels[0])
    return figure


def _commands(panel: Axes, seconds: Floats, commands: Floats, signals: SignalSettings) -> None:
    """Draw each command in a strip of its own, since a fin's unit is not a propeller's."""
    labels = []
    for row, (name, command) in enumerate(zip(signals.thrusters, commands.T, strict=True)):
        low, high = np.nanmin(command), np.nanmax(command)
        height = 0.85 * (command - (low + high) / 2) / (high - low or 1)
        panel.plot(seconds, height - row, "C2", linewidth=0.8, drawstyle="steps-post")
        channel = signals.channels.get(name, Channel())
        unit = _COMMAND_UNITS.get(channel.unit, channel.unit)
        unit = unit if (channel.factor, channel.offset) == (1, 0) else "as scaled"
        digits = ".0f" if high - low >= 10 else ".2f"
        labels.append(f"{name}\n{low:{digits}} to {high:{digits}} {unit}")
    panel.set_yticks(-np.arange(len(labels)), labels, fontsize="x-small", parse_math=False)
    panel.set(xlabel="time, s", ylim=(0.5 - len(labels), 0.5))


def _health(evaluation: Evaluation) -> Figure:
    times, scored, healths, currents = zip(*evaluation.history.moments, strict=True)
    # A learnt log is drawn before 0, so that the scored one has the times of the verdict.
    offset = evaluation.train.seconds.max(initial=0) * evaluation.separate_test
    seconds = np.array(times) - offset * np.logical_not(scored)
    alarms, thrusters = evaluation.history.alarms, evaluation.signals.thrusters
    has_payload = any(alarm.cause == "inertia" for alarm in alarms)
    has_heave = "w" in evaluation.signals.velocities
    figure, panels = panels_of(len(thrusters) + 2 + has_heave + has_payload, 1, 10.5, 0.85)
    time = _broken_at_gaps(seconds)[0]

    def series(items: Sequence[Any], field: str) -> Floats:
        return _broken_at_gaps(seconds, np.array([getattr(each, field) for each in items]))[1]

    def draw(panel: Axes, mean: Floats, std: Floats, **style: Any) -> None:
        band(panel, time, mean, mean - std, mean + std, **style)

    shares, stds, losses = (
        100 * series(healths, field).T
        for field in ("effectiveness", "effectiveness_std", "detectable")
    )
    for panel, name, share, std, loss in zip(panels, thrusters, shares, stds, losses, strict=False):
        panel.fill_between(time, 100 - loss, 100, color="C1", alpha=0.2, linewidth=0)
        draw(panel, share, std)
        panel.set_ylim(min(np.nanmin(share), 0) - 10, max(np.nanmax(share), 120) + 10)
        _label(panel, name, "% of healthy")
    drag, *optional, current = panels[len(thrusters) :]
    draw(drag, share := 100 * series(healths, "drag"), 100 * series(healths, "drag_std"))
    drag.set_ylim(0, max(200, 1.1 * np.nanmax(share)))
    _label(drag, "drag", "% of healthy")
    for panel in optional[:has_heave]:
        draw(panel, lift := series(healths, "buoyancy"), series(healths, "buoyancy_std"))
        limit = max(0.1, 1.2 * np.nanmax(abs(lift)))
        panel.set_ylim(-limit, limit)
        _label(panel, "buoyancy", "change, m/s²")
    for panel in optional[has_heave:]:
        panel.plot(time, 100 * series(healths, "inertia"), "C0", linewidth=1.2)
        _label(panel, "inertia of each axis", "% of healthy")
    for index, name in enumerate("xy"):
        mean, std = (series(currents, field)[:, index] for field in ("mean", "std"))
        draw(current, mean, std, label=name)
    current.legend(loc="upper left", ncols=2, fontsize="small")
    current.set_xlabel("time, s")
    _label(current, "current", "m/s")
    for panel in panels:
        if len(evaluation.train):
            panel.axvline(evaluation.test.seconds[0], color="k", linestyle="--", linewidth=0.8)
        for alarm in alarms:
            panel.axvline(alarm.time - offset * (not alarm.scored), color="red", linewidth=0.8)
    return figure


def _drift(drift: Drift) -> Figure:
    figure, (panel,) = panels_of(1, 1, 6, 3.3, xlabel="time without a DVL, s", ylabel="drift, m")
    for name, errors in (("navigator", drift.navigator), ("held velocity", drift.holding)):
        (line,) = panel.plot([0, *drift.lengths], [0, *np.median(errors, axis=0)], label=name)
        panel.plot(drift.lengths, errors.T, ".", color=line.get_color(), alpha=0.4)
    panel.legend()
    return figure


def _learning_curve(evaluation: Evaluation) -> Figure:
    counts, rollout_scores = np.transpose(list(evaluation.learning_curve.items()))
    labels = {"xlabel": "time in the log, s", "ylabel": "5 s error, as a share of holding's"}
    figure, (panel,) = panels_of(1, 1, 6, 3.3, **labels)
    panel.plot(evaluation.train.seconds[counts.astype(int) - 1], rollout_scores, ".-")
    panel.axhline(1, color="k", linestyle=":", linewidth=1)
    panel.set_ylim(0, 1.5)
    return figure
