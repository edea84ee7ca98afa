"""What a stated geometry buys. It prints Markdown tables: `python -m benchmarks.geometry`."""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.motion import measured, print_head, print_row, real, simulated
from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.simulation.dive import dive


def piloting(seeds: int = 3) -> None:
    """Learn two minutes with no dither, and score a dive in which each thruster moves by itself."""
    right = load_configuration("simulated-rov").signal_description()["geometry"]
    backward = right[0] | {"direction": [-each for each in right[0]["direction"]]}
    fresh = simulated(dive(90, mission="piloting", seed=100, dither=0.2), seconds=0)
    trials = [
        replace(fresh, learnt=measured(dive(120, mission="piloting", seed=seed)))
        for seed in range(seeds)
    ]
    print_head("Geometry", "u, v, w and r", "p and q", "Thrusters identified")
    for name, geometry in {
        "none": None,
        "right": right,
        "one reversed": [backward, *right[1:]],
    }.items():
        rows = []
        for trial in trials:
            learner = trial.learner(geometry=geometry)
            scores = (each.judge(learner)[0] for each in (trial, replace(trial, scored=[3, 4])))
            rows.append([*scores, learner.identified().thrusters.sum()])
        print_row(name, *np.mean(rows, axis=0))


def ferry() -> None:
    """A real ferry, whose commands are the four speeds and four angles of its thrusters."""
    trial = real("milliampere1")
    print_head("`milliampere1`", "Rollout score", "90% band covers")
    steered = [{"steered_by": 4 + index} for index in range(4)] + [{}] * 4
    for name, geometry in {"no geometry": None, "`steered_by`": steered}.items():
        print_row(name, *trial.judge(trial.learner(geometry=geometry)))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (piloting, ferry)}
    for wanted in sys.argv[1:] or tables:
        tables[wanted]()
