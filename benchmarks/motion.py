"""Logs with a time for the benchmarks, and how they are learnt and scored."""

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from uncertain_dynamics import DynamicsLearner, read_log
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation.dynamics.rollout_score import Windows, find_windows, on_grid
from uncertain_dynamics.signals.types import Motion
from uncertain_dynamics.simulation.dive import DiveLog
from uncertain_dynamics.simulation.rov import AXES

REAL_LOGS = (
    *("dagon", "blueboat", "kvlcc2", "nps_usv", "vt_auv", "hw_bluerov2", "vtec_pool", "tartan"),
    *("esso", "liu_bluerov", "haizhe", "ensta_bluerov2"),
)
_PERIODS = {"dagon": 0.25, "esso": 0.2, "liu_bluerov": 0.05}  # s; the rest have 0.1


@dataclass(frozen=True)
class Trial:
    """Rows to learn, and windows of the rest to score on the `scored` axes."""

    axes: tuple[str, ...]
    learnt: Motion
    rest: Motion
    windows: Windows
    scored: list[int]

    def learner(self, **settings: object) -> DynamicsLearner:
        """Return a default learner after it has taken the rows one by one."""
        sizes = self.learnt.velocity.shape[1], self.learnt.thrust.shape[1]
        learner = DynamicsLearner(*sizes, axes=self.axes, **settings)
        teach(learner, self.learnt)
        return learner

    def score(self, predicted: Floats) -> float:
        """Return the error at 5 s as a share of holding's."""
        return float(self.windows.axis_scores(predicted)[self.scored].mean())

    def judge(self, learner: DynamicsLearner) -> tuple[float, float]:
        """Return the score, and the share of measurements inside the 90% band."""
        windows = self.windows
        path = learner.rollout(
            windows.start,
            windows.thrust,
            windows.period,
            attitude=windows.attitude,
            past=windows.past,
        )
        measured = find_windows(self.rest, windows.period)
        return self.score(path.mean), float(
            measured.coverage(path.mean, path.std)[self.scored].mean()
        )


def teach(learner: DynamicsLearner, motion: Motion) -> list[float]:
    """Return the times of the alarms."""
    attitudes = [None] * len(motion.time) if motion.attitude is None else motion.attitude
    rows = zip(motion.time.tolist(), motion.velocity, motion.thrust, attitudes, strict=True)
    return [
        time
        for time, velocity, thrust, attitude in rows
        if learner.learn_one(velocity, thrust, time=time, attitude=attitude).shifted
    ]


def part(motion: Motion, rows: slice | Floats) -> Motion:
    """Return some of the rows."""
    return Motion(*(None if values is None else values[rows] for values in motion))


def real(name: str) -> Trial:
    """Learn the first 70% of a recording, or 80% of Dagon."""
    if not (folder := os.getenv("UNCERTAIN_DYNAMICS_DATA")):
        sys.exit("set UNCERTAIN_DYNAMICS_DATA to the folder of the recordings")
    if name == "dagon":
        log, share = read_log(Path(folder, "dagon", "dagon_dataset.csv")), 0.8
    else:
        file = Path(folder, "vehicles", f"{name}.csv")
        log, share = read_log(file, file.with_suffix(".yaml")), 0.7
    period = _PERIODS.get(name, 0.1)
    rows = Motion(log.times, log.velocities, log.thrusts, log.thrusts[:, :0], log.attitudes)
    grid = on_grid(rows, period)[0]
    split = int(share * len(grid.time))
    learnt, rest = part(grid, slice(split)), part(grid, slice(split, None))
    return Trial(
        tuple(log.axes), learnt, rest, find_windows(rest, period), list(range(len(log.axes)))
    )


def measured(log: DiveLog) -> Motion:
    """Return what a simulated dive's sensors gave."""
    return Motion(log.time, log.velocity, log.commands, log.commands[:, :0], log.attitude)


def simulated(log: DiveLog, seconds: float = 1200) -> Trial:
    """Learn a dive up to `seconds`, and score u, v, w and r after that against the truth."""
    motion, later = measured(log), log.time >= seconds
    rest, truth = part(motion, later), part(motion._replace(velocity=log.true_velocity), later)
    windows = replace(find_windows(rest, 0.05), velocity=find_windows(truth, 0.05).velocity)
    return Trial(AXES, part(motion, ~later), rest, windows, [0, 1, 2, 5])


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    texts = (
        f"{cell:.3g}" if isinstance(cell, float | np.floating) else str(cell) for cell in cells
    )
    print("|", " | ".join(texts), "|", flush=True)


def print_head(*titles: str) -> None:
    """Print the head of a Markdown table."""
    print()
    print_row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))
