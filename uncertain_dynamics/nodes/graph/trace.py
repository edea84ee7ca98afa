"""The predictions of a run, kept for its plot."""

from bisect import bisect
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.extras import require
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.signals.types import SECOND

_MOST_ROWS = 100_000
_WINDOW = 240  # samples
# A stamp, and how many rows had come by then. Stamps alone repeat after a loop or a reset.
_Moment = tuple[int, int]


def prepare_plot(file: Path) -> None:
    """Check before a run, not after it, that its plot can be written."""
    require("matplotlib", "--plot", "plots")
    if file.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"cannot draw into {file}; name a .png, .svg or .pdf file")
    file.parent.mkdir(parents=True, exist_ok=True)


class Trace:
    """The latest rows of measured and predicted accelerations, with the advice and the alarms."""

    def __init__(self) -> None:
        self._added = 0
        self._advice: deque[tuple[_Moment, float, float]] = deque(maxlen=_MOST_ROWS)
        self._alarms: deque[_Moment] = deque(maxlen=_MOST_ROWS)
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
        self._added += 1
        self._stamps.append(stamp)
        self._rows.append((measured, predicted, std))

    def add_advice(self, stamp: int, trust: float, speed_scale: float) -> None:
        """Keep one decision: the probability of trust, and the advised speed scale."""
        self._advice.append(((stamp, self._added), trust, speed_scale))

    def add_alarm(self, stamp: int) -> None:
        """Keep one of the learner's alarms."""
        self._alarms.append((stamp, self._added))

    def plot(self, file: Path, axis_names: Sequence[str], title: str) -> None:
        """Draw each axis with its 90% interval, then the windowed R², the advice and alarms."""
        from matplotlib.figure import Figure

        # Time runs on through a loop or a reset.
        steps = np.diff(self._stamps, prepend=self._stamps[0])
        minutes = np.cumsum(np.maximum(steps, 0)) / SECOND / 60
        measured, predicted, std = np.array(self._rows).transpose(1, 0, 2)
        row_of = self._row_finder()
        advice = sorted(
            (minutes[row], *rest) for at, *rest in self._advice if (row := row_of(at)) is not None
        )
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
            panel.set_ylim(-limit, limit)
            panel.set_ylabel(f"d{name}/dt", parse_math=False)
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
        for index, alarm in enumerate(row for row in map(row_of, self._alarms) if row is not None):
            for panel in every_panel:
                line = panel.axvline(minutes[alarm], color="C3", linestyle="--")
            line.set_label(None if index else "alarm: the vehicle has changed")
        if last.get_legend_handles_labels()[0]:
            last.legend(loc="lower left", ncols=3, fontsize="small")
        last.set_xlabel("minutes")
        figure.savefig(file, dpi=110)

    def _row_finder(self) -> Callable[[_Moment], int | None]:
        """Return a function that gives the nearest kept row with a moment's stamp, if any."""
        rows: defaultdict[int, list[int]] = defaultdict(list)
        for row, stamp in enumerate(self._stamps):
            rows[stamp].append(row)
        forgotten = self._added - len(self)

        def row_of(moment: _Moment) -> int | None:
            alike, heard = rows[moment[0]], moment[1] - forgotten
            if heard < 0:
                return None
            after = bisect(alike, heard)
            around = alike[max(after - 1, 0) : after + 1]
            return min(around, key=lambda row: abs(row - heard), default=None)

        return row_of
