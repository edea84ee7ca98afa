"""The figures of the studies. A line is the mean over seeds, and its band spans them all."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation.plotting import band, panels_of, side_legend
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


def _band(panel: Axes, x: Any, seeds: Floats, **style: Any) -> None:
    band(panel, x, seeds.mean(axis=0), seeds.min(axis=0), seeds.max(axis=0), **style)


def curves(outcomes: Sequence[Outcome], names: Sequence[str]) -> Figure:
    """Draw the named curves, one above another. A sweep is coloured by its setting."""
    figure, panels = panels_of(len(names), 1, 10.5, 2.6)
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
        elif name in ("mse", "uncertainty") and 0 < panel.dataLim.ymax < np.inf:
            panel.set_yscale("log")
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
    scale = "log" if setting == "buffer_size" else "linear"
    figure, panels = panels_of(2, 2, 4.8, 3.1, xlabel=setting.replace("_", " "), xscale=scale)
    for method in dict.fromkeys(outcome.method for outcome in outcomes):
        own = [outcome for outcome in outcomes if outcome.method == method]
        values = [outcome.varied[setting] for outcome in own]
        for panel, name in zip(panels, ("cumulative_mse", "points_used"), strict=True):
            seeds = np.array([outcome.stack(name) for outcome in own]).T
            _band(panel, values, seeds, color=colour(method), marker="o", ms=3, label=method)
            panel.set_ylabel(_LABELS[name])
            if scale == "log":
                panel.set_xticks(values, map(str, values))
    panels[0].set(yscale=scale)
    side_legend(figure, panels[0])
    return figure


def percentiles(outcomes: Sequence[Outcome]) -> Figure:
    """Draw the percentiles of each method's uncertainty."""
    figure, (panel,) = panels_of(1, 1, 6.5, 3.1, xlabel="percentile", ylabel=_LABELS["uncertainty"])
    for outcome in outcomes:
        style = {"color": colour(outcome.method), "label": outcome.method, "marker": "o"}
        _band(panel, PERCENTILES, outcome.uncertainty_percentiles(), **style)
    panel.legend()
    return figure


def buffer_coverage(buffers: dict[str, Floats], inputs: Floats) -> Figure:
    """Draw each (k, inputs) buffer over all (n, inputs) rows, in their two main directions."""
    centre, spread = inputs.mean(axis=0), np.where(np.ptp(inputs, axis=0), inputs.std(axis=0), 1)
    scaled = (inputs - centre) / spread
    directions = np.linalg.eigh(scaled.T @ scaled)[1][:, :-3:-1]
    figure, panels = panels_of(len(buffers), 4, 2.7, 2.7, xticks=[], yticks=[])
    for panel, (name, stored) in zip(panels, buffers.items(), strict=True):
        panel.set_title(name)
        panel.plot(*(scaled @ directions).T, ".", color="0.82", markersize=2)
        panel.plot(*((stored - centre) / spread @ directions).T, ".", color=colour(name))
    return figure
