"""The figure of a classified stream: accuracy, the experts' weights, and alarms."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from uncertain_dynamics.evaluation.classification.prequential import StreamResult

_VISIBLE_WEIGHT = 0.01
_SMOOTHED_POINTS = 40


def stream_figure(run: StreamResult) -> Figure:
    """Draw three panels over the batches. Each has a red line at every alarm."""
    figure = Figure(figsize=(11, 8), layout="constrained")
    panels = figure.subplots(3, sharex=True, height_ratios=(2, 2, 1))
    accuracy, weights, shift = panels

    batches, accuracies = np.arange(len(run.reports)), run.accuracies
    scored, window = batches[run.warm_up :], len(accuracies) // _SMOOTHED_POINTS
    accuracy.plot(scored, accuracies, ".-", linewidth=0.8, markersize=3, label="each batch")
    if window > 2:
        smooth = np.convolve(accuracies, np.full(window, 1 / window), "valid")
        accuracy.plot(scored[window - 1 :], smooth, color="black", label=f"last {window} batches")
        accuracy.legend(loc="lower left")
    accuracy.set_ylabel("accuracy, one batch ahead")

    points = [
        (batch, batch - age, weight)
        for batch, report in enumerate(run.reports)
        for age, weight in zip(report.ages, report.weights, strict=True)
        if weight > _VISIBLE_WEIGHT
    ]
    at, start, weight = np.reshape(points, (-1, 3)).T
    size = np.clip(1500 / len(batches), 4, 40)
    dots = weights.scatter(at, start, size, weight, cmap="viridis_r", vmin=0, vmax=1, linewidths=0)
    figure.colorbar(dots, ax=weights, label="weight", pad=0.01)
    weights.set_ylabel("batch at which the expert started")
    weights.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    shift.plot(batches, [report.shift_probability for report in run.reports], linewidth=1)
    shift.set(xlabel="batch (red: alarm)", ylabel="P(shift)", ylim=(-0.05, 1.05))
    shift.xaxis.set_major_locator(MaxNLocator(integer=True))
    for panel in panels:
        span = panel.get_xaxis_transform()
        panel.vlines(run.alarms, 0, 1, "red", transform=span, linewidth=0.7, alpha=0.35, zorder=0)
    return figure
