"""The learner on Dagon's rows without their time, beside `quantile` and least squares.

Run `python -m benchmarks.learners` from the repository's root. It prints a Markdown table, and
fails if a required figure is missed.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import scenarios, trials
from benchmarks.motion import print_head, print_row
from benchmarks.scenarios import final_r2, split_at
from benchmarks.trials import Fossen, learn, saved, stream
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.recordings.dataset import Dataset

SEEDS = range(3)
Row = tuple[str, Any, bool]  # a measure, its value, and whether that is as required


def thesis_split(dagon: Dataset) -> Iterator[Row]:
    """Score on rows from between the learnt ones, as the thesis does."""
    train, _, test = dagon.thesis_split()
    ours = stream(train, test)  # It draws no random numbers, so one seed stands for all.
    yield "Final R²: ours, least squares", [ours.r2, Fossen(train).r2(test)], ours.r2 >= 0.93
    yield "Cumulative MSE", ours.cumulative_mse, True
    yield "CPU time, s", ours.seconds, True

    def in_other_units(log: Dataset) -> Dataset:
        motion = {name: 100 * getattr(log, name) for name in ("velocity", "acceleration")}
        return replace(log, thrust=log.thrust / 60, **motion)

    for name, logs, may_lose in (
        ("in other units", (in_other_units(train), in_other_units(test)), 0.01),
        ("after five minutes at rest", (scenarios.after_rest(train), test), 0.01),
        ("with 2% of outliers", (scenarios.with_outliers(train), test), 0.03),
    ):
        r2 = final_r2(*logs)
        yield f"Final R² {name}", r2, r2 >= ours.r2 - may_lose

    runs = [stream(train, test, preset="quantile", seed=seed) for seed in SEEDS]
    r2, accepted = np.mean([(run.r2, run.accepted) for run in runs], axis=0)
    yield "`quantile`: final R², share accepted", [r2, accepted], r2 >= 0.8 and accepted <= 0.15


def last_fifth(dagon: Dataset) -> Iterator[Row]:
    """Score on the end of the log, of which nothing was learnt."""
    first, last = split_at(dagon)
    learner, fossen = trials.new_learner(dagon), Fossen(first)
    updates = learn(learner, first)
    r2 = trials.r2(learner, last)
    yield "R² on the last 20%: ours, least squares", [r2, fossen.r2(last)], r2 >= 0.83
    velocity, thrusts, measured = trials.rollout_cases(last)
    path = learner.rollout(velocity, thrusts)
    error = trials.final_error(path.mean, measured)
    ratios = error / trials.final_error(fossen.rollout(velocity, thrusts), measured)
    yield "5 s rollout error", error, True
    yield "The same / least squares'", ratios, max(ratios) < 1
    inside = scores.coverage(measured[:, -1], path.mean[:, -1], path.std[:, -1])
    yield "Coverage of those rollouts", inside, True
    coverage = trials.coverage(updates + learn(learner, last), dagon)
    yield "Coverage of the accelerations", coverage, all(abs(coverage - 0.9) <= 0.05)
    yield "Saved state, MB", len(saved(learner)) / 1e6, len(saved(learner)) <= 16e6


def main() -> None:
    dagon, missed = trials.read_log("dagon"), []
    DynamicsLearner().warm_up()
    print_head("Measure", "Value")
    with threadpool_limits(1):
        for table in (thesis_split, last_fifth):
            for name, value, met in table(dagon):
                print_row(name, ", ".join(f"{each:.3g}" for each in np.ravel(value)))
                missed += [] if met else [name]
    if missed:
        sys.exit(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
