"""The predictions of a run, kept for its plot."""

from bisect import bisect
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.extras import require
from uncertain_dynamics.core.outputs import require_replaceable, write_result
from uncertain_dynamics.decision.health_text import FIRST_DATE
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.signals.settings import ANGULAR, LINEAR
from uncertain_dynamics.signals.types import SECOND

_MOST_ROWS = 100_000
_WINDOW = 240  # samples
# A stamp, and how many rows had come by then. Stamps alone repeat after a loop or a reset.
_Moment = tuple[int, int]


class _Health(NamedTuple):
    """Its stamp is on the wall clock, so it is placed by how many rows had come."""

    rows: int
    effectiveness: dict[str, float]
    fault: str


def prepare_plot(file: Path) -> None:
    """Check before a run, not after it, that its plot can be written."""
    require("matplotlib", "--plot", "plots")
    if file.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"cannot draw into {file}; name a .png, .svg or .pdf file")
    require_replaceable(file, "run")
    file.parent.mkdir(parents=True, exist_ok=True)


class Trace:
    """The latest rows of measured and predicted accelerations, with advice, health and alarms."""

    def __init__(self) -> None:
        self.added = 0
        self._advice: deque[tuple[_Moment, float, float]] = deque(maxlen=_MOST_ROWS)
        self._alarms: deque[_Moment] = deque(maxlen=_MOST_ROWS)
        self._health: deque[_Health] = deque(maxlen=_MOST_ROWS)
        self._places: deque[tuple[int, Sequence[complex]]] = deque(maxlen=_MOST_ROWS)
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
        self.added += 1
        self._stamps.append(stamp)
        self._rows.append((measured, predicted, std))

    def add_advice(self, stamp: int, trust: float, speed_scale: float) -> None:
        """Keep one decision: the probability of trust, and the advised speed scale."""
        self._advice.append(((stamp, self.added), trust, speed_scale))

    def add_alarm(self, stamp: int) -> None:
        """Keep one of the learner's alarms."""
        self._alarms.append((stamp, self.added))

    def add_health(self, effectiveness: dict[str, float], fault: str) -> None:
        """Keep each thruster's share of its healthy thrust, and the standing fault in words."""
        self._health.append(_Health(self.added, effectiveness, fault))

    def add_places(self, places: Sequence[complex]) -> None:
        """Keep the track's, the vehicle's and its frozen twin's places, as east + i north."""
        self._places.append((self.added, places))

    def plot(
        self,
        file: Path,
        axis_names: Sequence[str],
        title: str,
        summary: Mapping[str, Any] | None = None,
    ) -> None:
        """Draw each axis with its 90% interval, then the windowed R², health, advice, alarms.

        A track that was flown is drawn above them, with its scores from the run's `summary`.
        """
        from matplotlib.figure import Figure

        # Time counts as in a fault's label, unless that is a date. It runs on through a reset.
        origin = self._stamps[0] if self._stamps[0] > FIRST_DATE * SECOND else 0
        steps = np.diff(self._stamps, prepend=origin)
        minutes = np.cumsum(np.maximum(steps, 0)) / SECOND / 60
        measured, predicted, std = np.array(self._rows).transpose(1, 0, 2)
        row_of = self._row_finder()
        advice = sorted(
            (minutes[row], *rest) for at, *rest in self._advice if (row := row_of(at)) is not None
        )
        health = [each for each in self._health if each.rows > self.added - len(self)]
        # Along a steady track there is only noise to predict, so R² would say nothing.
        count = len(axis_names) + (not self._places) + bool(health) + bool(advice)
        heights = [4.0, 1.1 * count + 0.6] if self._places else [1.5 * count + 0.6]
        figure = Figure(figsize=(11, sum(heights)), layout="constrained")
        parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        every_panel = parts[-1].subplots(count, sharex=True)
        if self._places:
            rows, places = map(np.array, zip(*self._places, strict=True))
            alarmed = [rows >= heard for _, heard in self._alarms if heard > rows[0]]
            first = int(alarmed[0].argmax()) if alarmed else None
            _draw_tracks(parts[0], places, first, summary or {})
        panels, further = every_panel[: len(axis_names)], iter(every_panel[len(axis_names) :])
        for axis, (panel, name) in enumerate(zip(panels, axis_names, strict=True)):
            mean, margin = predicted[:, axis], scores.COVERAGE_Z * std[:, axis]
            panel.fill_between(minutes, mean - margin, mean + margin, alpha=0.3, linewidth=0)
            panel.plot(minutes, measured[:, axis], "k", linewidth=0.6, label="measured")
            panel.plot(minutes, mean, linewidth=0.9, label="predicted first, with 90% interval")
            limit = 1.5 * np.quantile(np.abs(measured[:, axis]), 0.999) or 1
            panel.set_ylim(-limit, limit)
            unit = ", m/s²" * (name in LINEAR) + ", rad/s²" * (name in ANGULAR)
            panel.set_ylabel(f"d{name}/dt{unit}", parse_math=False)
        panels[0].legend(loc="upper right", ncols=2, fontsize="small")
        panels[0].set_title(title, parse_math=False)
        if not self._places:
            _draw_r2(next(further), minutes, measured, predicted)
        if health:
            times = minutes[[each.rows - 1 - self.added for each in health]]
            _draw_health(next(further), times, health)
        last = every_panel[-1]
        if advice:
            at, trust, speed_scale = zip(*advice, strict=True)
            last.plot(at, trust, "C2", linewidth=0.7, label="probability of trust")
            last.plot(at, speed_scale, "C1", label="advised speed scale")
            last.set(ylabel="advice", ylim=(-0.05, 1.05))
        for index, alarm in enumerate(row for row in map(row_of, self._alarms) if row is not None):
            for panel in every_panel:
                line = panel.axvline(minutes[alarm], color="C3", linestyle="--")
            line.set_label(None if index else "alarm: the vehicle has changed")
        if last.get_legend_handles_labels()[0] and not last.get_legend():
            last.legend(loc="lower left", ncols=3, fontsize="small")
        last.set_xlabel("minutes")
        figure.savefig(image := BytesIO(), format=file.suffix[1:].lower(), dpi=110)
        write_result(file, image.getvalue(), "run")

    def _row_finder(self) -> Callable[[_Moment], int | None]:
        """Return a function that gives the nearest kept row with a moment's stamp, if any."""
        rows: defaultdict[int, list[int]] = defaultdict(list)
        for row, stamp in enumerate(self._stamps):
            rows[stamp].append(row)
        forgotten = self.added - len(self)

        def row_of(moment: _Moment) -> int | None:
            alike, heard = rows[moment[0]], moment[1] - forgotten
            if heard < 0:
                return None
            after = bisect(alike, heard)
            around = alike[max(after - 1, 0) : after + 1]
            return min(around, key=lambda row: abs(row - heard), default=None)

        return row_of


def _draw_r2(panel: Any, minutes: Floats, measured: Floats, predicted: Floats) -> None:
    ends = np.arange(min(_WINDOW // 4, len(minutes)), len(minutes) + 1, 10)
    windows = [slice(max(end - _WINDOW, 0), end) for end in ends]
    r2 = [scores.r2(measured[w], predicted[w]) for w in windows]
    panel.plot(minutes[ends - 1], np.maximum(r2, 0))
    panel.set(ylabel=f"R², last {_WINDOW}\n(0 if less)", ylim=(-0.05, 1.05))
    panel.grid(alpha=0.3)


def _draw_tracks(figure: Any, places: Any, alarm: int | None, summary: Mapping[str, Any]) -> None:
    """`places` is (n, 3) and complex: the track, the vehicle and its twin."""
    titles = ["with the model that goes on learning", "with a frozen model"]
    if "track_error" in summary:
        titles[0] += f"\n{1000 * summary['track_error']:.0f} mm off the track, "
        titles[0] += f"on {summary['power_over_frozen']:.0%} of the power"
        titles[1] += f"\n{1000 * summary['frozen_track_error']:.0f} mm off the track"
    track, *flown = places.T
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for panel, path, title, colour in zip(panels, flown, titles, ("C0", "C1"), strict=True):
        panel.plot(track.real, track.imag, "0.8", linewidth=6, label="track")
        panel.plot(path.real, path.imag, colour, label="flown")
        if alarm is not None:
            panel.plot(path.real[alarm], path.imag[alarm], "C3X", markersize=9, label="alarm")
        panel.set(title=title, xlabel="east, m", aspect="equal")
    panels[0].set_ylabel("north, m")
    panels[0].legend(loc=(0.18, 0.38), fontsize="small")


def _draw_health(panel: Any, minutes: Floats, health: list[_Health]) -> None:
    names = list(health[-1].effectiveness)
    shares = [[each.effectiveness.get(name, np.nan) for name in names] for each in health]
    lines = panel.plot(minutes, shares, drawstyle="steps-post")
    legend = panel.legend(lines, names, loc="lower left", ncols=4, fontsize="small")
    for text in legend.get_texts():
        text.set_parse_math(False)
    panel.set(ylabel="share of thrust", ylim=(-0.1, 1.4))
    if fault := next((each.fault for each in reversed(health) if each.fault), ""):
        panel.set_title(fault, loc="right", color="C3", fontsize="medium", parse_math=False)
