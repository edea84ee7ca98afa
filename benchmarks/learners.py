"""Score the learners on Dagon and on simulated vehicles, and show what each part buys.

Run `python -m benchmarks.learners [targets] [parts] [faults]` from the repository's root. It prints
Markdown tables, and fails if a required figure is missed.
"""

import copy
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from uncertain_dynamics.dynamics.adaptive.basis import PRIOR_PRECISIONS

from benchmarks import scenarios, trials
from benchmarks.scenarios import final_r2, split_at
from benchmarks.trials import Fossen, Stream, learn, saved, stream
from benchmarks.vehicles import NOISE_70, NOISE_95, Flight, six_axes
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.dynamics.mlp import warm_up
from uncertain_dynamics.dynamics.settings import LearnerSettings
from uncertain_dynamics.evaluation.studies import protocol
from uncertain_dynamics.evaluation.studies.methods import make_method
from uncertain_dynamics.recordings.dataset import Dataset

SEEDS = range(3)
Row = tuple[str, Any, bool]  # a measure, its value, and whether that is as required


def _targets(dagon: Dataset) -> Iterator[Row]:
    train, _, test = dagon.thesis_split()
    ours = stream(train, test)  # It draws no random numbers, so one seed stands for all.
    yield "Final R²", ours.r2, ours.r2 >= 0.935
    yield "Cumulative MSE", ours.cumulative_mse, ours.cumulative_mse <= 8
    yield "Share accepted", ours.accepted, ours.accepted <= 0.15
    yield "CPU time, s", ours.seconds, True
    kernel = stream(train, test[:2], preset="threshold").seconds / ours.seconds
    yield "CPU time of `threshold` / ours", kernel, True
    # The start of the stream settles it, and the whole would take many minutes.
    start = (
        stream(train[:500], test[:2], preset="threshold", backend="torch").seconds / ours.seconds
    )
    yield "The same on torch, for its first 500 rows alone", start, start >= 5

    first, last = split_at(dagon)
    learner, fossen = trials.new_learner(dagon), Fossen(first)
    updates = learn(learner, first)
    held_out = trials.r2(learner, last)
    yield "R² on the last 20%: ours, least squares", [held_out, fossen.r2(last)], held_out >= 0.835
    velocity, thrusts, measured = trials.rollout_cases(last)
    path = learner.rollout(velocity, thrusts)
    error = trials.final_error(path.mean, measured)
    ratios = error / trials.final_error(fossen.rollout(velocity, thrusts), measured)
    yield "5 s rollout error", error, True
    yield "The same / least squares'", ratios, max(ratios) < 1
    inside = (abs(path.mean - measured) < 1.645 * path.std)[:, -1].mean(axis=0)
    yield "Coverage of those rollouts", inside, True
    updates += learn(learner, last)
    coverage = trials.coverage(updates, dagon)
    yield "Coverage", coverage, all(abs(coverage - 0.9) <= 0.05)
    yield "Alarms on the whole log", len(trials.alarms(updates)), len(trials.alarms(updates)) <= 1
    yield "Saved state, MB", len(saved(learner)) / 1e6, len(saved(learner)) <= 16e6

    fault = scenarios.faults_in(dagon)
    for gain in (2, -1, 1.3, 0.7):
        alarms, r2 = zip(*(fault(thruster, gain) for thruster in range(3)), strict=True)
        rows, optional = [min(each, default=np.inf) for each in alarms], gain not in (2, -1)
        yield f"Each thrust × {gain}: rows to the alarm", rows, optional or max(rows) <= 120
        yield f"Each thrust × {gain}: R² once relearnt", r2, optional or min(r2) >= 0.88
    r2, cap = scenarios.fouling()
    yield "Simulated fouling: R², and its cap", [r2, cap], r2 >= cap - 0.03

    runs = [stream(train, test, preset="quantile", seed=seed) for seed in SEEDS]
    r2, accepted = np.mean([(run.r2, run.accepted) for run in runs], axis=0)
    yield "`quantile`: final R², share accepted", [r2, accepted], r2 >= 0.8 and accepted <= 0.15


def targets(dagon: Dataset) -> list[str]:
    """Print the required figures, on the test rows, and return those that are missed."""
    print("| Measure | Value |\n|---|--:|")
    missed = []
    for name, value, met in _targets(dagon):
        print(f"| {name} | {', '.join(f'{each:.3g}' for each in np.ravel(value))} |", flush=True)
        missed += [] if met else [name]
    return missed


class Part(NamedTuple):
    """How to take a part out of `adaptive`, and a scenario that the part is there for."""

    name: str
    constants: dict[str, Any]
    scenario: str = ""
    score: Callable[[], float] | None = None


def _parts(dagon: Dataset) -> list[Part]:
    train, validation, _ = dagon.thesis_split()

    def on_dagon(log: Dataset) -> Callable[[], float]:
        return lambda: final_r2(log, validation)

    def mean_over_seeds(log: Callable[[int], Dataset]) -> Callable[[], float]:
        return lambda: float(np.mean([final_r2(*split_at(log(seed), 0.5)) for seed in SEEDS]))

    noisy = (
        "R² after 200 s, noisy simulation",
        mean_over_seeds(lambda seed: Flight(NOISE_70, seed=seed).fly(400)),
    )
    return [
        Part("the kernel", {"adaptive.basis.PRIOR_PRECISIONS": PRIOR_PRECISIONS * [1, 1, 1e12]}),
        Part(
            "Fossen's terms",
            {"adaptive.basis.PRIOR_PRECISIONS": PRIOR_PRECISIONS * [1e12, 1e12, 1]},
            *noisy,
        ),
        Part(
            "all but one prior strength",
            {"adaptive.basis.PRIOR_PRECISIONS": PRIOR_PRECISIONS[:1]},
            *noisy,
        ),
        Part(
            "the thrust splines",
            {"adaptive.basis._SPLINE_SIZE": 0.0},
            "R², simulated six axes with dead bands",
            mean_over_seeds(lambda seed: six_axes(1200, NOISE_95, seed)),
        ),
        Part(
            "the gate, so the first points stay",
            {"adaptive.engine.AdaptiveGP._novelty": _first_come},
            "R², Dagon with 100 points",
            lambda: final_r2(train, validation, buffer_size=100),
        ),
        Part(
            "rescaling",
            {"adaptive.memory._RESCALE_AT": np.inf},
            "R², Dagon after 5 min at rest",
            on_dagon(scenarios.after_rest(train)),
        ),
        Part(
            "the clipping of errors",
            {"adaptive.memory._SPIKE": np.inf},
            "R², Dagon with 2% outliers",
            on_dagon(scenarios.with_outliers(train)),
        ),
        Part(
            "averaging",
            {"adaptive.engine._STEP": 0.0},
            "CPU, s, for 100 s simulated at 200 Hz",
            _seconds_at_200_hz,
        ),
        Part(
            "drift",
            {"adaptive.expert._PROCESS_NOISE": 0.0},
            "R², simulated fouling",
            lambda: scenarios.fouling()[0],
        ),
        Part(
            "the detector",
            {"faults.detector._THRESHOLD": np.inf},
            "R², Dagon with a thrust negated",
            lambda: scenarios.faults_in(dagon)(0, -1)[1],
        ),
        Part("the trial, so an alarm always wins", {"adaptive.memory._HANDICAP": -1.0}),
        Part(
            "earlier states",
            {"adaptive.memory._MOST_EXPERTS": 1},
            "R², 2 min after a simulated repair",
            lambda: float(np.mean([scenarios.repair(seed) for seed in SEEDS])),
        ),
    ]


def _seconds_at_200_hz() -> float:
    log, started = Flight(rate=200).fly(100), time.process_time()
    learn(DynamicsLearner(), log)
    return time.process_time() - started


def _first_come(engine: Any, inputs: Any) -> tuple[float, float]:
    return float(len(engine.stored) < engine._capacity), 0.0


@contextmanager
def _without(part: Part) -> Iterator[None]:
    with ExitStack() as stack:
        for name, value in part.constants.items():
            stack.enter_context(patch(f"uncertain_dynamics.dynamics.{name}", value))
        yield


def _cells(runs: list[Stream]) -> str:
    values = [(r.r2, r.cumulative_mse, r.seconds, len(saved(r.learner)) / 1e3) for r in runs]
    return "{:.3f} | {:.2f} | {:.1f} | {:.0f}".format(*np.mean(values, axis=0))


def _least_squares(train: Dataset, test: Dataset) -> str:
    timed, scored = (make_method("least-squares", LearnerSettings(), 0, train) for _ in range(2))
    started = time.process_time()
    for row in range(len(train)):
        timed.predict(train[row : row + 1])
        timed.learn(train, row)
    seconds = time.process_time() - started
    history = protocol.follow(scored, train, test)
    size = sum(np.asarray(each).nbytes for each in vars(vars(timed)["_model"]).values())
    return f"{history.r2[-1]:.3f} | {history.cumulative_mse:.2f} | {seconds:.1f} | {size / 1e3:.0f}"


def parts(dagon: Dataset) -> list[str]:
    """Print each learner and each ablation. They shape the design, so on the validation rows."""
    train, validation, _ = dagon.thesis_split()
    print("| Learner | R² | Cumulative MSE | CPU, s | kB | Where it counts: with, without |")
    print("|---|--:|--:|--:|--:|---|")
    for preset in ("threshold", "quantile"):
        runs = [stream(train, validation, preset=preset, seed=seed) for seed in SEEDS]
        print(f"| `{preset}` | {_cells(runs)} | |")
    print(f"| Fossen least squares | {_least_squares(train, validation)} | |")
    print(f"| `adaptive` | {_cells([stream(train, validation)])} | |", flush=True)
    for part in _parts(dagon):
        with _without(part):
            cells = _cells([stream(train, validation)])
            without = part.score() if part.score else None
        scenario = f"{part.scenario}: {part.score():.3f}, {without:.3f}" if part.score else ""
        print(f"| without {part.name} | {cells} | {scenario} |", flush=True)
    return []


def faults(_: Dataset) -> list[str]:
    """Print how many of five simulated flights raise an alarm within two minutes of a fault."""
    losses, rises = (0.0, 0.1, 0.2, 0.3, 0.5), (0.1, 0.2, 0.3, 0.5)
    changes = [("thruster_gain", np.array([1 - loss, 1, 1])) for loss in losses]
    changes += [("drag_factor", 1 + rise) for rise in rises]
    heads = [f"Thrust −{x:.0%}" for x in losses[1:]] + [f"Drag +{x:.0%}" for x in rises]
    print("| Noise caps R² at | No fault |", " | ".join(heads), "|\n|---|" + "--:|" * len(changes))
    for cap, noise in ((0.95, NOISE_95), (0.7, NOISE_70)):
        noticed = np.zeros(len(changes), int)
        for seed in range(5):
            healthy = Flight(noise, seed=seed)
            checkpoint = saved(scenarios.taught(healthy))
            for index, change in enumerate(changes):
                flight = copy.deepcopy(healthy)
                setattr(flight.vehicle, *change)
                noticed[index] += scenarios.is_noticed(DynamicsLearner.load(checkpoint), flight)
        print(f"| {cap} |", " | ".join(map(str, noticed)), "|", flush=True)
    return []


def main() -> None:
    tables = {table.__name__: table for table in (targets, parts, faults)}
    if unknown := set(sys.argv[1:]) - set(tables):
        sys.exit(f"no table {', '.join(unknown)}; use {', '.join(tables)}")
    dagon, missed = trials.read_log("dagon"), []
    warm_up()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in sys.argv[1:] or tables:
            missed += tables[name](dagon)
            print()
    if missed:
        sys.exit(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
