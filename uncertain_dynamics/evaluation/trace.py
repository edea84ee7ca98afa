"""The predictions of a run, kept for its plot."""

from collections import deque
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from uncertain_dynamics.errors import InputError
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.signals.types import SECOND

_MOST_ROWS = 100_000
_WINDOW = 240  # samples


def require_matplotlib() -> None:
    """Say what to install before any long work starts."""
    if find_spec("matplotlib") is None:
        raise InputError("plots need matplotlib; install this package with its [plots] extra")


def prepare_plot(file: Path) -> None:
    """Check before a run, not after it, that its plot can be written."""
    require_matplotlib()
    if file.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"cannot draw into {file}; name a .png, .svg or .pdf file")
    file.parent.mkdir(parents=True, exist_ok=True)


class Trace:
    """The latest rows of measured and predicted accelerations.

    Attributes:
        advice: The stamp, probability of trust and speed scale of each decision.
        alarms: The stamp of each of the learner's alarms.
    """

    def __init__(self) -> None:
        self.advice: deque[tuple[int, float, float]] = deque(maxlen=_MOST_ROWS)
        self.alarms: deque[int] = deque(maxlen=_MOST_ROWS)
        self._stamps: deque[int] = deque(maxlen=_MOST_ROWS)
        self._rows: deque[tuple[Sequence[float], ...]] = deque(maxlen=_MOST_ROWS)

    def __len__(self) -> int:
        return len(self._rows)

    def add(
        self,
        stamp: int,
        measured: Sequence[float],
        predicted: Sequence[float],
        std: Sequence[float],
    ) -> None:
        """Keep one prediction, with a value per axis in each argument."""
        self._stamps.append(stamp)
        self._rows.append((measured, predicted, std))

    def plot(self, file: Path, axis_names: Sequence[str], title: str) -> None:
        """Draw each axis with its 90% interval, then the windowed R², the advice and alarms."""
        from matplotlib.figure import Figure

        # Time runs on through a loop or a reset.
        steps = np.diff(self._stamps, prepend=self._stamps[0])
        minutes = np.cumsum(np.maximum(steps, 0)) / SECOND / 60
        measured, predicted, std = np.array(self._rows).transpose(1, 0, 2)
        minute_of = dict(zip(self._stamps, minutes, strict=True))
        advice = sorted((minute_of[at], *rest) for at, *rest in self.advice if at in minute_of)
        count = len(axis_names) + 1 + bool(advice)
        figure = Figure(figsize=(11, 1.5 * count + 0.6), layout="constrained")
        every_panel = figure.subplots(count, sharex=True)
        panels, bottom = every_panel[: len(axis_names)], every_panel[len(axis_names)]
        for axis, (panel, name) in enumerate(zip(panels, axis_names, strict=True)):
            mean, margin = predicted[:, axis], scores.COVERAGE_Z * std[:, axis]
            panel.fill_between(minutes, mean - margin, mean + margin, alpha=0.3, linewidth=0)
            panel.plot(minutes, measured[:, axis], "k", linewidth=0.6, label="measured")
            panel.plot(minutes, mean, linewidth=0.9, label="predicted first, with 90% interval")
            limit = 1.5 * np.quantile(np.abs(measured[:, axis]), 0.999) or 1
            panel.set(ylabel=f"d{name}/dt", ylim=(-limit, limit))
        panels[0].legend(loc="upper right", ncols=2, fontsize="small")
        panels[0].set_title(title, parse_math=False)
        ends = np.arange(min(_WINDOW // 4, len(self)), len(self) + 1, 10)
        windows = [slice(max(end - _WINDOW, 0), end) for end in ends]
        bottom.plot(minutes[ends - 1], [scores.r2(measured[w], predicted[w]) for w in windows])
        bottom.set(ylabel=f"R², last {_WINDOW}", ylim=(-0.05, 1.05))
        bottom.grid(alpha=0.3)
        last = every_panel[-1]
        if advice:
            times, trust, speed_scale = zip(*advice, strict=True)
            last.plot(times, trust, "C2", linewidth=0.7, label="probability of trust")
            last.plot(times, speed_scale, "C1", label="advised speed scale")
            last.set(ylabel="advice", ylim=(-0.05, 1.05))
        for index, alarm in enumerate(at for at in self.alarms if at in minute_of):
            for panel in every_panel:
                line = panel.axvline(minute_of[alarm], color="C3", linestyle="--")
            line.set_label(None if index else "alarm: the vehicle has changed")
        if last.get_legend_handles_labels()[0]:
            last.legend(loc="lower left", ncols=3, fontsize="small")
        last.set_xlabel("minutes")
        figure.savefig(file, dpi=110)
