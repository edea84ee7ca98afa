"""The learner's alarms: how rare, how quick, and how well named. It prints Markdown tables.

Run `python -m benchmarks.alarms [faults] [forced] [logs] [curve]`.
"""

import io
import sys
from dataclasses import replace
from functools import cache
from itertools import pairwise, product
from unittest.mock import patch

import numpy as np

from benchmarks.motion import (
    REAL_LOGS,
    measured,
    part,
    print_head,
    print_row,
    real,
    simulated,
    teach,
)
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.faults import diagnosis
from uncertain_dynamics.evaluation.dynamics.rollout_score import joined
from uncertain_dynamics.signals.types import Motion
from uncertain_dynamics.simulation.dive import DiveLog, dive
from uncertain_dynamics.simulation.rov import AXES, Fault

ONSET, WANDER = 70.0, 0.05  # s into a new dive; m/s
FAULTS = {
    "a horizontal thruster loses 30%": Fault(ONSET, thruster=1, gain=0.7),
    "a vertical thruster dies": Fault(ONSET, thruster=6, gain=0.0),
    "drag rises by half": Fault(ONSET, drag=1.5),
}
_SEEDS = (0, 1)
# It takes whichever part explains the errors best for a fault.
_CREDULOUS = diagnosis.Criteria(
    log_odds=0.1,
    share=0.01,
    least_change=0.001,
    least_buoyancy=0.001,
    improvement=1.0,
    model_errors=0.0,
    usual_changes=0.0,
    harmless_odds=-100.0,
)


@cache
def _checkpoint(seed: int) -> bytes:
    learner = DynamicsLearner(6, 8, axes=AXES)
    teach(
        learner,
        measured(dive(1200, mission="mixed", seed=seed, dither=0.2, wander=WANDER, rate=10)),
    )
    learner.save(file := io.BytesIO())
    return file.getvalue()


def _next_dive(seconds: float, mission: str, seed: int, *faults: Fault) -> DiveLog:
    current = (-0.1, 0.2, 0.0)
    return dive(
        seconds,
        mission=mission,
        seed=seed + 10,
        current=current,
        wander=WANDER,
        rate=10,
        faults=list(faults),
    )


def faults() -> None:
    """Simulated faults on a new dive, after 20 minutes of the mixed mission with dither."""
    print_head(
        "Fault",
        "One alarm",
        "Longest delay, s",
        "Named and sized after 30 s",
        "Score after 2 min, over the healthy one",
    )
    for name, fault in FAULTS.items():
        single, delays, named, ratios = [], [], [], []
        for seed, mission in product(_SEEDS, ("survey", "piloting")):
            log, learner = (
                _next_dive(ONSET + 180, mission, seed, fault),
                DynamicsLearner.load(_checkpoint(seed)),
            )
            trial, early = simulated(log, ONSET + 120), log.time < ONSET + 30
            alarms = teach(learner, measured(log.rows(early)))
            health = learner.health()
            if fault.drag == 1.5:
                named.append(health.cause == "drag" and abs(health.drag - 1.5) < 0.15)
            else:
                error = abs(health.effectiveness[fault.thruster] - fault.gain)
                named.append(health.thruster == fault.thruster and error < 0.15)
            alarms += teach(learner, part(trial.learnt, trial.learnt.time >= ONSET + 30))
            single.append(len(alarms) == 1)
            delays.append(alarms[0] - ONSET if alarms else np.inf)
            sound, control = (
                simulated(_next_dive(ONSET + 180, mission, seed), ONSET + 120),
                DynamicsLearner.load(_checkpoint(seed)),
            )
            teach(control, sound.learnt)
            ratios.append(trial.judge(learner)[0] / sound.judge(control)[0])
        print_row(name, _count(single), max(delays), _count(named), max(ratios))


def forced() -> None:
    """What a false alarm costs: the score on the minute ahead, over that with no alarm."""
    waits = (5, 35, 120)
    print_head("False alarm", *(f"{wait} s later" for wait in waits))
    for mission, moment in product(("survey", "piloting"), (30, 70, 110)):
        log = _next_dive(400, mission, 0)
        rows, learner = measured(log), DynamicsLearner.load(_checkpoint(0))
        teach(learner, part(rows, rows.time < moment))
        learner.save(file := io.BytesIO())
        control, now = DynamicsLearner.load(file.getvalue()), moment
        with patch.object(diagnosis, "CRITERIA", _CREDULOUS):
            while not learner.health().faults and now < moment + 60:
                second, now = part(rows, (now <= rows.time) & (rows.time < now + 1)), now + 1
                teach(learner, second)
        if not learner.health().faults:
            sys.exit("no alarm could be forced")
        teach(control, part(rows, (moment <= rows.time) & (rows.time < now)))
        ratios = []
        for start, end in pairwise((0, *waits)):
            for each in (learner, control):
                teach(each, part(rows, (now + start <= rows.time) & (rows.time < now + end)))
            ahead = simulated(log.rows(log.time < now + end + 60), now + end)
            ratios.append(ahead.judge(learner)[0] / ahead.judge(control)[0])
        print_row(f"{mission}, at {now} s", *ratios)


def logs() -> None:
    """Alarms in the whole of each real log, and Dagon with a thrust that mimics a 40% loss."""
    print_head("Log", "Hours", "Alarms")
    for name in REAL_LOGS:
        trial = real(name)
        learner = trial.learner()
        teach(learner, trial.rest)
        hours = (len(trial.learnt.time) + len(trial.rest.time)) * trial.windows.period / 3600
        print_row(f"`{name}`", hours, len(learner.health().faults))
    trial = real("dagon")
    rows, learner, done = (
        joined([trial.learnt, trial.rest]),
        DynamicsLearner(3, 3, axes=trial.axes),
        0,
    )
    print_head("Dagon, from row", *(f"s until thruster {index + 1} is named" for index in range(3)))
    for onset in (7500, 8700, 9900):
        teach(learner, part(rows, slice(done, onset)))
        done, file = onset, io.BytesIO()
        learner.save(file)
        print_row(
            onset,
            *(
                _time_to_name(file.getvalue(), part(rows, slice(onset, onset + 480)), index)
                for index in range(3)
            ),
        )


def _time_to_name(checkpoint: bytes, rows: Motion, thruster: int) -> float:
    learner, thrust = DynamicsLearner.load(checkpoint), rows.thrust.copy()
    thrust[:, thruster] /= np.sqrt(0.6)  # Thrust goes with the square of the logged shaft speed.
    for index, time in enumerate(rows.time):
        learner.learn_one(rows.velocity[index], thrust[index], time=time)
        if learner.health().thruster == thruster:
            return float(time - rows.time[0])
    return np.inf


def curve() -> None:
    """Delay against false alarms, beside a CUSUM on the same model's 1 s rollout errors."""
    healthy = [_next_dive(900, mission, 0) for mission in ("survey", "mixed")]
    faulty = [
        _next_dive(ONSET + 60, mission, 0, fault)
        for mission in ("survey", "piloting")
        for fault in FAULTS.values()
    ]
    print_head("Detector", "False alarms an hour", "Median delay, s", "Found within 60 s")

    def report(name: str, false: int, alarms: list[list[float]]) -> None:
        delays = [min((t - ONSET for t in times if t >= ONSET), default=np.inf) for times in alarms]
        print_row(name, 2 * false, float(np.median(delays)), _count(list(np.isfinite(delays))))

    def flown(logs: list[DiveLog]) -> list[list[float]]:
        return [teach(DynamicsLearner.load(_checkpoint(0)), measured(log)) for log in logs]

    usual = diagnosis.CRITERIA
    for factor in (0.3, 1.0, 2.0):
        criteria = replace(
            usual,
            log_odds=factor * usual.log_odds,
            least_change=min(factor, 1) * usual.least_change,
        )
        with patch.object(diagnosis, "CRITERIA", criteria):
            report(
                f"signatures, thresholds × {factor:g}", sum(map(len, flown(healthy))), flown(faulty)
            )

    sound, broken = ([_errors(log) for log in logs] for logs in (healthy, faulty))
    scale = np.sqrt(np.mean(np.concatenate(sound) ** 2, axis=0))
    for slack, limit in ((0.5, 5), (1, 5), (1, 10), (1, 20), (2, 10), (2, 20)):
        false, found = (
            [_cusum(errors / scale, slack, limit) for errors in logs] for logs in (sound, broken)
        )
        report(f"CUSUM, slack {slack}, limit {limit}", sum(map(len, false)), found)


def _errors(log: DiveLog) -> Floats:
    """Each second's rollout error from 10 s on. The model follows the current up to the onset."""
    learner, errors = DynamicsLearner.load(_checkpoint(0)), []
    is_faulty = log.time[-1] < 2 * ONSET
    teach(learner, measured(log.rows(slice(100))))
    for start in range(100, len(log.time) - 10, 10):
        path = learner.rollout(
            log.velocity[start],
            log.commands[start : start + 10],
            0.1,
            attitude=log.attitude[start],
            past=log.commands[start - 20 : start],
            std=False,
        )
        errors.append(log.velocity[start + 10] - path.mean[-1])
        if not is_faulty or log.time[start + 10] <= ONSET:
            teach(learner, measured(log.rows(slice(start, start + 10))))
    return np.array(errors)


def _cusum(errors: Floats, slack: float, limit: float) -> list[float]:
    """Page's two-sided test on each axis. It rests for half a minute after an alarm."""
    sums, alarms = np.zeros((2, errors.shape[1])), []
    for second, error in enumerate(errors, 11):
        sums = np.maximum(sums + np.array([error, -error]) - slack, 0)
        if alarms and second - alarms[-1] < 30:
            sums[:] = 0
        elif sums.max() > limit:
            alarms.append(float(second))
    return alarms


def _count(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}"


if __name__ == "__main__":
    tables = {table.__name__: table for table in (faults, forced, logs, curve)}
    for wanted in sys.argv[1:] or tables:
        tables[wanted]()
