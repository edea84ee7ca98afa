"""The panels, bands and legends that the figures of all reports share."""

import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uncertain_dynamics.core.arrays import Floats


def panels_of(
    count: int, columns: int, width: float, height: float, **options: Any
) -> tuple[Figure, list[Axes]]:
    """Return a figure of `count` panels, row by row, each `width` by `height` inches.

    The panels of a single column share their x axis. `options` go to each panel.
    """
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(width * columns + 0.5, height * rows + 0.5), layout="constrained")
    grid = figure.subplots(rows, columns, sharex=columns == 1, squeeze=False, subplot_kw=options)
    for panel in grid.flat:
        panel.grid(alpha=0.3)
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def band(panel: Axes, x: Any, mean: Floats, low: Floats, high: Floats, **style: Any) -> None:
    """Draw a line, in a band of its own colour."""
    (line,) = panel.plot(x, mean, linewidth=1.2, **style)
    panel.fill_between(x, low, high, color=line.get_color(), alpha=0.18, linewidth=0)


def side_legend(figure: Figure, panel: Axes) -> None:
    """Put a panel's legend to the right of all panels."""
    # loc="outside ..." needs matplotlib 3.7, and Ubuntu 24.04 has 3.6.
    lines, labels = panel.get_legend_handles_labels()
    figure.legend(lines, labels, loc="upper right")
    inches = 0.7 + 0.08 * max(map(len, labels))
    figure.set_layout_engine("constrained", rect=(0, 0, 1 - inches / figure.get_figwidth(), 1))
