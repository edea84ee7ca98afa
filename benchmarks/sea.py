"""The learner, judged by its 5 s rollouts. It prints Markdown tables.

Run `python -m benchmarks.sea [logs] [buffer] [conditions] [day]`. `--log NAME` and `--peer NAME`,
each as often as you like, narrow the first table, which fails if a target is missed.
"""

import argparse
import io
import resource
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks import release
from benchmarks.motion import (
    REAL_LOGS,
    Trial,
    measured,
    print_head,
    print_row,
    real,
    simulated,
    teach,
)
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting import selection
from uncertain_dynamics.evaluation.dynamics.least_squares import quadratic_terms
from uncertain_dynamics.simulation.dive import DivePlan, dive, legs
from uncertain_dynamics.simulation.rov import AXES

Model = Callable[[Floats, Floats], Floats]
MOST_OF_RELEASE, WORST_OF_RELEASE = 0.98, 1.1  # the geometric mean, and any one log
COVERAGE, LEAST_COVERAGE = (0.85, 0.95), 0.75  # the mean, and any one log
_PILOTING_THEN_SURVEY = [(0, "piloting"), (600, "survey")]


def _gru(trial: Trial) -> float:
    from benchmarks.gru import gru_ensemble  # JAX would add to the memory that `day` measures.

    return trial.score(gru_ensemble(trial))


def _best_sindy(trial: Trial) -> float:
    degrees = (1, 2, 3) if len(trial.axes) < 6 else (1, 2)
    return min(_integrated(trial, _sindy(trial, degree)) for degree in degrees)


PEERS: dict[str, Callable[[Trial], float]] = {
    "gru": _gru,
    "pysindy": _best_sindy,
    "least-squares": lambda trial: _integrated(trial, _least_squares(trial)),
    "release": lambda trial: trial.score(release.learn(release.released(), trial)[0]),
}


def logs(names: Sequence[str], peers: Sequence[str]) -> None:
    """The learner beside its peers on the same rows. The means are judged only over all logs."""
    others, results = [peer for peer in peers if peer != "release"], []
    print_head("Log", "This package", "Strongest peer", "Over it", "90% band covers", *peers)
    for name in names:
        trial = real(name)
        score, coverage = trial.judge(trial.learner())
        theirs = {peer: PEERS[peer](trial) for peer in peers}
        best = min(others, key=theirs.get, default=None)
        versus = (f"{theirs[best]:.3g}, {best}", score / theirs[best]) if best else ("", "")
        print_row(f"`{name}`", score, *versus, coverage, *theirs.values())
        results.append(
            (score, coverage, *(score / theirs.get(k, np.nan) for k in (best, "release")))
        )
    scores, coverages, of_best, of_release = np.transpose(results)
    mean_of_best, mean_of_release = np.exp(np.log([of_best, of_release]).mean(axis=1))
    print(f"\nThe bands cover {coverages.mean():.3f} on average.")
    for peer, shares, mean in (
        ("strongest peer", of_best, mean_of_best),
        ("release", of_release, mean_of_release),
    ):
        if not np.isnan(mean):
            print(f"Ahead of the {peer} on {sum(shares < 1)}; the geometric mean is {mean:.3f}.")
    is_whole = set(names) == set(REAL_LOGS)
    missed = {
        "better than holding": not np.all(scores < 1),
        "each log against the release": np.any(of_release > WORST_OF_RELEASE),
        "each log's coverage": not np.all(coverages >= LEAST_COVERAGE),
        "the mean against the release": is_whole and mean_of_release > MOST_OF_RELEASE,
        "the mean coverage": is_whole and not COVERAGE[0] <= coverages.mean() <= COVERAGE[1],
    }
    if any(missed.values()):
        sys.exit(f"missed: {'; '.join(target for target in missed if missed[target])}")


def buffer() -> None:
    """What choosing by uncertainty buys, with room for 60 stretches."""
    piloting = simulated(
        dive(2700, mission=[*_PILOTING_THEN_SURVEY, (2400, "piloting")], rate=10), 2400
    )
    trials = [real("dagon"), real("blueboat"), piloting]
    rules = {
        "the most uncertain": None,
        "the latest": lambda leverage, clocks: clocks.copy(),
        "at random": lambda leverage, clocks: (43758.5453 * np.sin(clocks)) % 1,
    }
    print_head(
        "The buffer keeps", "`dagon`", "`blueboat`", "simulated piloting, after 30 min of survey"
    )
    for name, rule in rules.items():
        if rule is None:
            print_row(name, *(trial.judge(trial.learner(buffer_size=60))[0] for trial in trials))
            continue
        with patch.multiple(selection, priorities=rule, threshold=_no_gate):
            print_row(name, *(trial.judge(trial.learner(buffer_size=60))[0] for trial in trials))


def _no_gate(leverage: Floats, clocks: Floats, capacity: int, new_clocks: Floats) -> Floats:
    return np.zeros(len(new_clocks))


def conditions() -> None:
    """The simulated mixed mission with other lags and rates, and piloting after a long survey."""
    print_head("Simulated", "Score", "Error of the current, m/s", "Times real time")
    for settings in ({"lag": 0.1}, {"lag": 0.5}, {"rate": 5}, {"rate": 20}, {"rate": 50}):
        log = dive(1800, mission="mixed", seed=1, **settings)
        trial, started = simulated(log), time.process_time()
        learner = trial.learner()
        speed = 1200 / (time.process_time() - started)
        error = np.linalg.norm(learner.current.mean - log.current[-1])
        print_row(
            *(f"{key} {value}" for key, value in settings.items()),
            trial.judge(learner)[0],
            error,
            speed,
        )
    log = dive(6300, mission=[*_PILOTING_THEN_SURVEY, (6000, "piloting")], rate=10)
    trial, learner = simulated(log, 6000), DynamicsLearner(6, 8, axes=AXES)
    for name, start, end in (("10 min of piloting", 0, 600), ("then 90 of survey", 600, 6000)):
        teach(learner, measured(log.rows((start <= log.time) & (log.time < end))))
        print_row(name, trial.judge(learner)[0], "", "")


def day(hours: int = 24) -> None:
    """Six axes at 20 Hz in a wandering current: time, memory and alarms along the way."""
    learner = DynamicsLearner(6, 8, axes=AXES)
    print_head("Hours", "Times real time", "Peak memory, MB", "Checkpoint, MB", "Alarms so far")
    alarms, seconds = 0, 0.0
    for index, leg in enumerate(legs(3600 * hours, DivePlan(mission="mixed", wander=0.05)), 1):
        started = time.process_time()
        alarms += len(teach(learner, measured(leg)))
        seconds += time.process_time() - started
        if index % 360 == 0:
            learner.save(file := io.BytesIO())
            memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print_row(index // 360, 3600 / seconds, memory, file.tell() / 1e6, alarms)
            seconds = 0.0


def _increments(trial: Trial) -> tuple[Floats, Floats, Floats]:
    """Return velocities, commands, and the acceleration over the next row."""
    rows = trial.learnt
    intervals = np.diff(rows.time)
    joined = intervals < 1
    rates = np.diff(rows.velocity, axis=0) / intervals[:, None]
    return rows.velocity[:-1][joined], rows.thrust[:-1][joined], rates[joined]


def _least_squares(trial: Trial) -> Model:
    velocity, thrust, rates = _increments(trial)
    terms = quadratic_terms(velocity, thrust, thrust[:, :0])
    weights = np.linalg.lstsq(terms, rates, rcond=1e-8)[0]
    return lambda velocity, thrust: quadratic_terms(velocity, thrust, thrust[:, :0]) @ weights


def _sindy(trial: Trial, degree: int) -> Model:
    import pysindy

    velocity, thrust, rates = _increments(trial)
    scale, size, pace = (np.sqrt(np.mean(each**2, axis=0)) for each in (velocity, thrust, rates))
    model = pysindy.SINDy(pysindy.STLSQ(threshold=0.05), pysindy.PolynomialLibrary(degree))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.fit(velocity / scale, t=1.0, x_dot=rates / pace, u=thrust / size)
    return lambda velocity, thrust: (
        pace * np.asarray(model.predict(velocity / scale, u=thrust / size))
    )


def _integrated(trial: Trial, model: Model) -> float:
    """Score Euler's steps. A rollout that runs away is stopped at ten times the largest speed."""
    windows, path = trial.windows, []
    velocity, limit = windows.start, 10 * abs(trial.learnt.velocity).max(axis=0)
    for thrust in windows.thrust.transpose(1, 0, 2):
        velocity = np.clip(velocity + windows.period * model(velocity, thrust), -limit, limit)
        path.append(velocity)
    return trial.score(np.stack(path, axis=1))


def main() -> None:
    """Print the tables that the command line names, or all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--log", action="append", choices=REAL_LOGS)
    parser.add_argument("--peer", action="append", choices=PEERS)
    options = parser.parse_args()
    tables = {"logs": partial(logs, options.log or REAL_LOGS, options.peer or list(PEERS))}
    tables |= {table.__name__: table for table in (buffer, conditions, day)}
    if unknown := set(options.tables) - set(tables):
        parser.error(f"no table {unknown.pop()!r}; use {', '.join(tables)}")
    for wanted in options.tables or tables:
        tables[wanted]()


if __name__ == "__main__":
    main()
