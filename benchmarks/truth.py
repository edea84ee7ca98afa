"""Drag and thrust as learnt online from ordinary simulated piloting, over the true ones.

Run `python -m benchmarks.truth [--seeds N] [--vehicle NAME]...`. It prints a Markdown table, and
fails if a ratio or an error bar is outside its target, or on a false alarm.

The truth leaves out the tether's own drag, which adds about a sixth in surge. An axis's thrust is
the slope of all thrusters' learnt effects on their true ones. Its error in deviations is the worst
of the main effects.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.motion import measured, print_head, print_row, teach
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.export.coefficients import Coefficients
from uncertain_dynamics.signals.types import Motion
from uncertain_dynamics.simulation.dive import dive
from uncertain_dynamics.simulation.rov import AXES, Rov
from uncertain_dynamics.simulation.surroundings import SURFACE, Waves
from uncertain_dynamics.simulation.vehicle import MAX_SHAFT_SPEED, Vehicle

SECONDS, RATIOS, MOST_DEVIATIONS = 600, (0.65, 1.5), 3.0
_DT = 0.1  # s
_WINDAGE = np.array([0.08, 0.15])  # N s²/m², ahead and abeam
_WIND, _GUST, _GUST_MEMORY, _WIND_LEVER = 5.0, 1.2, 10.0, 0.08  # m/s, m/s, s and m


class Outing(NamedTuple):
    """A log, the axes that its pilot drives, and the true acceleration in still air and water."""

    axes: tuple[str, ...]
    driven: str
    log: Motion
    acceleration: Callable[[Floats, Floats], Floats]


def rov(seed: int, **sea: float) -> Outing:
    """The six-axis vehicle under a pilot and its autopilot, with no dither."""
    log = dive(SECONDS, mission="piloting", seed=seed, **sea)
    return Outing(AXES, "uvwr", measured(log), Rov().acceleration)


def boat(seed: int) -> Outing:
    """A twin-screw boat of 30 kg that holds its pilot's headings in gusts and waves of 0.2 m."""
    hull = Vehicle(
        inertia=(32.0, 36.0, 3.0),
        linear_drag=(8.0, 60.0, 4.0),
        quadratic_drag=(10.0, 60.0, 2.0),
        thrust_coefficient=0.25,
    )
    rng, waves, rows = np.random.default_rng(seed), Waves(0.2, 3.0, seed), []
    wind_from, gust, shafts = rng.uniform(0, 2 * np.pi), np.zeros(2), np.zeros(3)
    mean_wind = _WIND * np.array([np.cos(wind_from), np.sin(wind_from)])
    place, heading, goal, next_order = np.array([0, 0, SURFACE]), 0.0, 0.0, 0.0
    for time in np.arange(0, SECONDS, _DT):
        if time >= next_order:
            throttle, turn = rng.uniform([0, -0.3], [16, 0.3]) * (rng.random(2) < [0.9, 0.6])
            next_order = time + rng.uniform(4, 15)
        cos, sin, goal = np.cos(heading), np.sin(heading), goal + _DT * turn
        to_body = np.array([[cos, sin], [-sin, cos]])
        # The hull's own velocity is through the water, which carries it along.
        ground = hull.velocity + np.append(to_body @ waves.water(time, place)[0][:2], 0)
        *velocity, compass = np.append(ground, heading) + rng.normal(0, [0.02, 0.02, 0.005, 0.01])
        steer = 15 * (goal - compass) + 12 * (turn - velocity[2])
        force = np.array([throttle - steer, throttle + steer])
        command = np.sign(force) * np.sqrt(abs(force) / hull.thrust_coefficient)
        command = np.clip(command, -MAX_SHAFT_SPEED, MAX_SHAFT_SPEED)
        rows.append([time, *velocity, *command, 0, 0, compass])

        gust += rng.normal(-gust * _DT / _GUST_MEMORY, _GUST * np.sqrt(2 * _DT / _GUST_MEMORY))
        air = to_body @ (mean_wind + gust) - ground[:2]
        windage = _WINDAGE * np.linalg.norm(air) * air
        shafts[:2] += (command - shafts[:2]) / 3
        hull.step(shafts, _DT)
        hull.velocity += _DT * np.append(windage, _WIND_LEVER * windage[1]) / hull.inertia
        place[:2] += _DT * ground[:2] @ to_body
        heading += _DT * (ground[2] + hull.velocity[2]) / 2
    times, velocities, commands, attitudes = np.hsplit(np.array(rows), [1, 4, 6])
    log = Motion(times[:, 0], velocities, commands, commands[:, :0], attitudes)
    return Outing(("u", "v", "r"), "ur", log, lambda v, n: hull.acceleration(v, np.append(n, 0)))


VEHICLES = {"rov": rov, "tethered": partial(rov, tether=2.0, waves=0.5), "boat": boat}


def against_truth(found: Coefficients, outing: Outing, axis: str) -> Floats:
    """Return an axis's drag and thrust over the truth, and their errors in their own deviations."""
    index, ends = outing.axes.index(axis), np.array([each.commands for each in found.thrusters])
    rest, neutral, damping = np.zeros(len(outing.axes)), ends.mean(axis=1), found.damping[index]

    def true_effect(velocity: Floats, commands: Floats) -> float:
        return (outing.acceleration(velocity, commands) - outing.acceleration(rest, neutral))[index]

    drag = -true_effect(damping.speed * np.eye(len(rest))[index], neutral) / damping.speed
    true, learnt, std = np.transpose(
        [
            (true_effect(rest, np.where(is_own, command, neutral)), each.value, each.std)
            for is_own, thruster in zip(np.eye(len(ends), dtype=bool), found.thrusters, strict=True)
            for command, each in zip(
                thruster.commands, (thruster.astern[axis], thruster.ahead[axis]), strict=True
            )
        ]
    )
    errors = ((learnt - true) / std)[abs(true) > abs(true).max() / 2]
    ratios = damping.rate.value / drag, learnt @ true / (true @ true)
    return np.array([*ratios, (damping.rate.value - drag) / damping.rate.std, max(errors, key=abs)])


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--vehicle", action="append", choices=VEHICLES)
    options, missed = parser.parse_args(), []
    errors = "Drag's error, deviations", "Thrust's error, deviations"
    print_head("Vehicle, seed", "Axes", "Drag", "Thrust", *errors, "False alarms")
    for name in options.vehicle or VEHICLES:
        for seed in range(options.seeds):
            outing = VEHICLES[name](seed)
            learner = DynamicsLearner(
                len(outing.axes), outing.log.thrust.shape[1], axes=outing.axes
            )
            teach(learner, outing.log)
            found, alarms = learner.coefficients(), learner.health().faults
            table = np.transpose([against_truth(found, outing, axis) for axis in outing.driven])
            cells = (
                " ".join(f"{value:.{digits}f}" for value in row)
                for row, digits in zip(table, (2, 2, 1, 1), strict=True)
            )
            told = ", ".join(f"{alarm.cause} at {alarm.time:.0f} s" for alarm in alarms)
            print_row(f"{name}, {seed}", " ".join(outing.driven), *cells, told or "none")
            met = {
                "ratios": np.all((RATIOS[0] <= table[:2]) & (table[:2] <= RATIOS[1])),
                "error bars": np.all(abs(table[2:]) <= MOST_DEVIATIONS),
                "alarms": not alarms,
            }
            missed += [f"{target} of {name}, {seed}" for target in met if not met[target]]
    if missed:
        sys.exit(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
