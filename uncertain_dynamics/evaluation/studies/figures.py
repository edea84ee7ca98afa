"""The figures of the studies. A line is the mean over seeds, and its band spans them all."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation.studies.methods import BASELINES, STRATEGIES
from uncertain_dynamics.evaluation.studies.outcomes import PERCENTILES, Outcome

# A method keeps its colour in every figure.
_COLOURS = dict(
    zip(
        (*STRATEGIES, *BASELINES, "quantile", "adaptive"),
        (*(f"C{index}" for index in range(10)), "navy"),
        strict=True,
    )
)
_LABELS = {
    "mse": "test MSE",
    "r2": "test R²",
    "cumulative_mse": "cumulative MSE",
    "points_used": "points used",
    "uncertainty": "uncertainty of the incoming row",
}


def colour(method: str) -> str:
    """Return a method's colour."""
    return _COLOURS.get(method, "black")


def log_scale(panel: Axes) -> None:
    """Make the y axis logarithmic, unless no line has a positive value."""
    if any(np.any(np.greater(line.get_ydata(), 0)) for line in panel.lines):
        panel.set_yscale("log")


def side_legend(figure: Figure, panel: Axes) -> None:
    """Put a panel's legend to the right of all panels."""
    # loc="outside ..." needs matplotlib 3.7, and Ubuntu 24.04 has 3.6.
    lines, labels = panel.get_legend_handles_labels()
    figure.legend(lines, labels, loc="upper right")
    inches = 0.7 + 0.08 * max(map(len, labels))
    figure.set_layout_engine("constrained", rect=(0, 0, 1 - inches / figure.get_figwidth(), 1))


def _band(panel: Axes, x: Any, seeds: Floats, **style: Any) -> None:
    (line,) = panel.plot(x, seeds.mean(axis=0), linewidth=1.2, **style)
    low, high = seeds.min(axis=0), seeds.max(axis=0)
    panel.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    panel.grid(alpha=0.3)


def curves(outcomes: Sequence[Outcome], names: Sequence[str]) -> Figure:
    """Draw the named curves, one above another. A sweep is coloured by its setting."""
    figure = Figure(figsize=(11, 2.6 * len(names) + 0.4), layout="constrained")
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    shades = colormaps["viridis"](np.linspace(0, 0.9, len(outcomes)))
    for outcome, shade in zip(outcomes, shades, strict=True):
        steps, values = outcome.curves()
        setting = ", ".join(f"{name} {value:g}" for name, value in outcome.varied.items())
        style = {
            "label": setting or outcome.method,
            "color": shade if setting else colour(outcome.method),
            "linestyle": "--" if outcome.method == "offline" else "-",
        }
        for panel, name in zip(panels, names, strict=True):
            _band(panel, steps, np.where(np.isfinite(values[name]), values[name], np.nan), **style)
    for panel, name in zip(panels, names, strict=True):
        panel.set_ylabel(_LABELS[name])
        if name == "r2":
            panel.set_ylim(-1, 1.03)
        elif name in ("mse", "uncertainty"):
            log_scale(panel)
    panels[-1].set_xlabel("step")
    side_legend(figure, panels[0])
    return figure


def ranking(outcomes: Sequence[Outcome]) -> Figure:
    """Draw each method's scores as a bar, with a dot for each seed."""
    ranked = sorted(outcomes, key=lambda outcome: -outcome.stack("cumulative_mse").mean())
    figure = Figure(figsize=(10, 0.28 * len(ranked) + 1), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for place, outcome in enumerate(ranked):
        columns = map(outcome.stack, ("cumulative_mse", "r2", "points_used"))
        for panel, values in zip(panels, columns, strict=True):
            seeds = values[:, -1] if values.ndim == 2 else values
            panel.barh(place, seeds.mean(), color=colour(outcome.method), alpha=0.6)
            panel.plot(seeds, np.full(len(seeds), place), "k.", markersize=4)
    panels[0].set_yticks(range(len(ranked)), [outcome.method for outcome in ranked])
    panels[0].set(xlabel="cumulative MSE")
    panels[1].set(xlabel="final R²", xlim=(max(panels[1].get_xlim()[0], -1), 1))
    panels[2].set(xlabel="points used")
    for panel in panels:
        panel.grid(axis="x", alpha=0.3)
    return figure


def sweep(outcomes: Sequence[Outcome], setting: str) -> Figure:
    """Draw each method's cumulative MSE and points used against the setting that was varied."""
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True)
    for method in dict.fromkeys(outcome.method for outcome in outcomes):
        own = [outcome for outcome in outcomes if outcome.method == method]
        values = [outcome.varied[setting] for outcome in own]
        for panel, name in zip(panels, ("cumulative_mse", "points_used"), strict=True):
            seeds = np.array([outcome.stack(name) for outcome in own]).T
            _band(panel, values, seeds, color=colour(method), marker="o", ms=3, label=method)
            panel.set(xlabel=setting.replace("_", " "), ylabel=_LABELS[name])
    if setting == "buffer_size":
        panels[0].set(xscale="log", yscale="log")
        panels[0].set_xticks(values, map(str, values))
    side_legend(figure, panels[0])
    return figure


def percentiles(outcomes: Sequence[Outcome]) -> Figure:
    """Draw the percentiles of each method's uncertainty."""
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    panel = figure.subplots()
    for outcome in outcomes:
        style = {"color": colour(outcome.method), "label": outcome.method, "marker": "o"}
        _band(panel, PERCENTILES, outcome.uncertainty_percentiles(), **style)
    panel.set(xlabel="percentile", ylabel=_LABELS["uncertainty"])
    panel.legend()
    return figure


def buffer_coverage(buffers: dict[str, Floats], inputs: Floats) -> Figure:
    """Draw each (k, inputs) buffer over all (n, inputs) rows, in their two main directions."""
    centre, spread = inputs.mean(axis=0), np.where(np.ptp(inputs, axis=0), inputs.std(axis=0), 1)
    scaled = (inputs - centre) / spread
    directions = np.linalg.eigh(scaled.T @ scaled)[1][:, :-3:-1]
    columns = min(len(buffers), 4)
    rows, side = math.ceil(len(buffers) / columns), 5 if len(buffers) == 1 else 2.7
    figure = Figure(figsize=(side * columns, side * rows), layout="constrained")
    for index, (name, stored) in enumerate(buffers.items()):
        panel = figure.add_subplot(rows, columns, index + 1, title=name, xticks=[], yticks=[])
        panel.plot(*(scaled @ directions).T, ".", color="0.82", markersize=2)
        panel.plot(*((stored - centre) / spread @ directions).T, ".", color=colour(name))
    figure.supxlabel("grey: all rows, in their two principal components", fontsize="small")
    return figure
