"""The learner, judged by its 5 s rollouts. It prints Markdown tables.

Run `python -m benchmarks.sea [logs] [buffer] [conditions] [day]`.
"""

import io
import resource
import sys
import time
import warnings
from collections.abc import Callable
from unittest.mock import patch

import numpy as np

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
_PILOTING_THEN_SURVEY = [(0, "piloting"), (600, "survey")]


def logs() -> None:
    """The learner beside one-step regressions on the same rows."""
    print_head("Log", "`adaptive`", "Least squares", "Best pysindy", "90% band covers")
    trials = {f"`{name}`": lambda name=name: real(name) for name in REAL_LOGS}
    for mission in ("mixed", "survey"):
        trials[f"simulated, {mission}"] = lambda name=mission: simulated(dive(1800, mission=name))
    for name, make in trials.items():
        trial = make()
        score, coverage = trial.judge(trial.learner())
        sindy = min(
            _integrated(trial, _sindy(trial, degree))
            for degree in (1, 2, 3)[: 2 + (len(trial.axes) < 6)]
        )
        print_row(name, score, _integrated(trial, _least_squares(trial)), sindy, coverage)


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


if __name__ == "__main__":
    tables = {table.__name__: table for table in (logs, buffer, conditions, day)}
    for wanted in sys.argv[1:] or tables:
        tables[wanted]()
