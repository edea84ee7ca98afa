"""Drift through 60 s without the linear velocities, on simulated dives and on Dagon.

Run `python -m benchmarks.navigation [FOLDER]` from the repository's root. FOLDER keeps the learnt
models between runs. It prints a Markdown table, and fails if a required figure is missed.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.motion import measured
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.navigation.drift import Drift, measure_drift
from uncertain_dynamics.recordings.dagon import find_dagon
from uncertain_dynamics.signals.types import Motion
from uncertain_dynamics.simulation.dive import DiveLog, dive
from uncertain_dynamics.simulation.rov import AXES

MOST_DRIFT, MOST_OF_HOLDING, COVERAGE, MOST_OF_DISTANCE = 1.2, 0.5, (0.75, 0.99), 0.1
_LEARNT_SHARE = 0.7  # of Dagon's rows, from the start
_ALL_DROPOUTS = 100  # Dagon has room for 48, and the median of a subset moves by a quarter
_NEW_RUNS = (990, 1628, 2681, 6116, 6787, 7957, 10724)  # rows at which the velocity jumps


def kept(name: str, learn: Callable[[], DynamicsLearner]) -> DynamicsLearner:
    """Learn a model, unless the command line names a folder that has it."""
    if len(sys.argv) < 2:
        return learn()
    if not (file := Path(sys.argv[1], f"{name}.ckpt")).exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        learn().save(file)
    return DynamicsLearner.load(file)


def dagon() -> tuple[Floats, Floats, Motion]:
    """Return the (n, 9) rows to learn from, their times, and the motion of the rest."""
    rows = np.loadtxt(find_dagon(), delimiter=",", skiprows=1)
    index, cut = np.arange(len(rows)), int(_LEARNT_SHARE * len(rows))
    times, rest = index / 4 + 10 * np.searchsorted(_NEW_RUNS, index, side="right"), rows[cut:]
    return (
        rows[:cut],
        times[:cut],
        Motion(times[cut:], rest[:, :3], rest[:, 3:6], rest[:, :0], None),
    )


def dagon_learner(timed: bool) -> DynamicsLearner:
    """Return a model of the first part of Dagon's recording."""
    (rows, times, _), learner = dagon(), DynamicsLearner(3, 3, axes=["u", "v", "r"])
    name = "dagon_timed" if timed else "dagon_untimed"
    return kept(name, lambda: learner.fit(*np.hsplit(rows, 3), times=times if timed else None))


def rov_dive() -> DiveLog:
    """Return a quarter of an hour of the simulated six-axis vehicle, with dither."""
    return dive(900, mission="mixed", dither=0.2)


def rov_learner() -> DynamicsLearner:
    """Return a model of that dive."""

    def learn() -> DynamicsLearner:
        log, learner = rov_dive(), DynamicsLearner(6, 8, axes=AXES)
        return learner.fit(log.velocity, log.commands, times=log.time, attitudes=log.attitude)

    return kept("rov_timed", learn)


def _row(name: str, drift: Drift | None) -> tuple[float, float, float, float]:
    assert drift
    ours, held = np.median(drift.navigator[:, -1]), np.median(drift.holding[:, -1])
    share, held_share = (
        np.median(each[:, -1] / drift.distance[:, -1]) for each in (drift.navigator, drift.holding)
    )
    coverage = drift.coverage[:, -1].mean()
    cells = f"{ours:.2f} | {held:.2f} | {share:.1%} | {held_share:.1%} | {coverage:.0%}"
    print(f"| {name} | {cells} |", flush=True)
    return ours, held, share, coverage


def main() -> None:
    """Print the table."""
    print("| Dive | Drift, m | Holding, m | Of the distance | Holding | In the 90% band |")
    print("|---|--:|--:|--:|--:|--:|")
    missed = []
    for name, timed in (("Dagon", True), ("Dagon, learnt without time", False)):
        drift = measure_drift(dagon_learner(timed), dagon()[2], most_dropouts=_ALL_DROPOUTS)
        if _row(name, drift)[2] > MOST_OF_DISTANCE:
            missed.append(name)
    learner, name = rov_learner(), "Simulated, in another current that wanders by 0.02 m/s"
    log = dive(1500, mission="mixed", seed=7, rate=10, current=(-0.1, 0.22, 0), wander=0.02)
    drift = measure_drift(learner, measured(log), most_dropouts=16, truth=log.true_velocity)
    ours, held, _, coverage = _row(name, drift)
    if ours > min(MOST_DRIFT, MOST_OF_HOLDING * held) or not COVERAGE[0] <= coverage <= COVERAGE[1]:
        missed.append(name)
    if missed:
        sys.exit(f"Worse than required: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
