"""The studies of the thesis's chapter 5. Each says what to run, and what to show of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.settings import PRESETS, LearnerSettings
from uncertain_dynamics.evaluation.report import Picture, Table
from uncertain_dynamics.evaluation.studies import figures
from uncertain_dynamics.evaluation.studies.methods import BASELINE_PRESET, BASELINES, STRATEGIES
from uncertain_dynamics.evaluation.studies.outcomes import PERCENTILES, Outcome, mean_and_spread
from uncertain_dynamics.evaluation.studies.protocol import WARM_UP, Run
from uncertain_dynamics.evaluation.studies.runner import Runner

Results = tuple[list[Table], list[Picture]]
_BANDS = "Lines are means over the seeds, and bands span all of them."
# Where the thesis began, before it tuned p and t.
_FIRST_GUESSES = {
    "riro": {"probability": 0.7},
    "threshold": {"threshold": 0.02},
    "threshold-greedy": {"threshold": 0.02},
}


@dataclass(frozen=True)
class Lab:
    """What every study works with. `settings` gives a preset with the user's overrides."""

    runner: Runner
    settings: Callable[[str], LearnerSettings]
    seeds: int

    def run(
        self, arms: Sequence[tuple[str, dict[str, Any]]], seeds: int | None = None
    ) -> list[Outcome]:
        """Run each pair of a method and the settings to change, with every seed."""
        runs = []
        for method, changes in arms:
            settings = self.settings(BASELINE_PRESET if method in BASELINES else method)
            settings = settings.replace(**changes)
            runs.append([Run(method, settings, seed) for seed in range(seeds or self.seeds)])
        # Seed by seed, so that every method's cost is known early.
        done = self.runner.histories([run for seed in zip(*runs, strict=True) for run in seed])
        return [
            Outcome(method, changes, [done[run] for run in own])
            for (method, changes), own in zip(arms, runs, strict=True)
        ]


def _tables(lab: Lab, outcomes: Sequence[Outcome]) -> list[Table]:
    summary, runs, curves = [], [], []
    for outcome in outcomes:
        seeds = outcome.scores(lab.runner.test.inputs)
        runs += [outcome.label | {"seed": seed} | row for seed, row in enumerate(seeds)]
        summary.append(outcome.label)
        for name in seeds[0]:
            summary[-1] |= mean_and_spread(name, [row[name] for row in seeds])
        steps, values = outcome.curves()
        for seed in range(len(seeds)):
            for index, step in enumerate(steps):
                point = {name: float(curve[seed, index]) for name, curve in values.items()}
                curves.append(outcome.label | {"seed": seed, "step": int(step)} | point)
    caption = (
        f"Mean ± standard deviation over seeds, for {len(lab.runner.train) - WARM_UP} steps. The "
        "test rows are interleaved with the training rows, which flatters every method. "
        "worst_late_r2 is the lowest in the second half. buffer_distance is the mean distance "
        "from a test row to the nearest stored one, with each input's range as 1."
    )
    return [Table("summary", summary, caption), Table("runs", runs), Table("curves", curves)]


def _compare(lab: Lab, methods: Sequence[str], changes: Mapping[str, dict[str, float]]) -> Results:
    outcomes = [
        Outcome(outcome.method, {}, outcome.histories)
        for outcome in lab.run([(method, changes.get(method, {})) for method in methods])
    ]
    ranking = "Bars are means, and dots are seeds. R² is cut off at -1."
    pictures = [Picture.of("ranking", ranking, figures.ranking(outcomes))]
    # Twelve bands in one panel cannot be told apart.
    further = [each for each in outcomes if each.method not in (*STRATEGIES, "offline")]
    groups = {"learning_curves": [each for each in outcomes if each not in further]}
    groups["further_learning_curves"] = further
    for name, group in groups.items():
        if group:
            shown = ("mse", "r2", "cumulative_mse", "points_used", "uncertainty")
            pictures.append(Picture.of(name, _BANDS, figures.curves(group, shown)))
    buffers = {each.method: each.histories[0].stored for each in outcomes}
    if buffers := {method: stored for method, stored in buffers.items() if len(stored)}:
        caption = "The first seed's last buffer, on the grey training rows' principal components."
        figure = figures.buffer_coverage(buffers, lab.runner.train.inputs)
        pictures.append(Picture.of("buffer_coverage", caption, figure))
    return _tables(lab, outcomes), pictures


def _sweep(lab: Lab, methods: Sequence[str], setting: str, values: Sequence[float]) -> Results:
    outcomes = lab.run([(method, {setting: value}) for value in values for method in methods])
    outcomes.sort(key=lambda outcome: methods.index(outcome.method))
    pictures = [Picture.of(setting, _BANDS, figures.sweep(outcomes, setting))]
    for method in methods:
        own = [outcome for outcome in outcomes if outcome.method == method]
        figure = figures.curves(own, ("r2", "cumulative_mse"))
        pictures.append(Picture.of(f"{method}_learning_curves", _BANDS, figure))
    return _tables(lab, outcomes), pictures


def _uncertainties(lab: Lab, methods: Sequence[str], seeds: int) -> list[Outcome]:
    outcomes = lab.run([(method, {}) for method in methods], seeds)
    for outcome in outcomes:
        if not np.isfinite(outcome.stack("uncertainty")).any():
            raise InputError(
                f"{outcome.method} never had a model; give it a longer recording or a smaller "
                "learner.buffer_size"
            )
    return outcomes


def _percentiles(lab: Lab, methods: Sequence[str]) -> Results:
    outcomes = _uncertainties(lab, methods, lab.seeds)
    columns = {outcome.method: outcome.uncertainty_percentiles() for outcome in outcomes}
    columns["t"] = np.mean(list(columns.values()), axis=0)
    rows: list[dict[str, Any]] = [{"percentile": percentile} for percentile in PERCENTILES]
    for name, values in columns.items():
        for row, seeds in zip(rows, values.T, strict=True):
            row |= mean_and_spread(name, seeds)
    caption = "The uncertainty of incoming rows, over seeds. t is the mean of the methods."
    picture = Picture.of("percentiles", _BANDS, figures.percentiles(outcomes))
    return [Table("summary", rows, caption)], [picture]


def _thresholds(lab: Lab, methods: Sequence[str]) -> Results:
    # From the first seed alone, so that asking for more seeds keeps the finished runs.
    ungated = _uncertainties(lab, ("fifo", "firo"), seeds=1)
    values = np.mean([outcome.uncertainty_percentiles()[0] for outcome in ungated], axis=0)
    return _sweep(lab, methods, "threshold", sorted({float(f"{value:.3g}") for value in values}))


def _buffer_sizes(lab: Lab, methods: Sequence[str]) -> Results:
    # There is no model until the buffer is full.
    sizes = [size for size in (10, 20, 50, 100, 200, 400) if size < len(lab.runner.train)]
    return _sweep(lab, methods, "buffer_size", sizes)


@dataclass(frozen=True)
class Study:
    """One experiment. `conduct` takes the lab, and those of `methods` that the user wants."""

    title: str
    methods: tuple[str, ...]
    conduct: Callable[[Lab, Sequence[str]], Results]


STUDIES = {
    "comparison": Study(
        "Final comparison (Figure 5.5, Table 5.3)",
        (*PRESETS, *BASELINES),
        lambda lab, methods: _compare(lab, methods, {}),
    ),
    "first-comparison": Study(
        "Comparison at p = 0.7 and t = 0.02 (Figure 5.1, Table 5.1)",
        (*STRATEGIES, "offline"),
        lambda lab, methods: _compare(lab, methods, _FIRST_GUESSES),
    ),
    "riro-p": Study(
        "RIRO's p (Figure 5.2)",
        ("riro",),
        lambda lab, methods: _sweep(lab, methods, "probability", [p / 10 for p in range(1, 10)]),
    ),
    "percentiles": Study("Uncertainty percentiles (Table 5.2)", ("fifo", "firo"), _percentiles),
    "threshold-t": Study(
        "The threshold t (Figures 5.3 and 5.4)", ("threshold", "threshold-greedy"), _thresholds
    ),
    "buffer-size": Study("Buffer size (Figure 5.6)", STRATEGIES, _buffer_sizes),
}
