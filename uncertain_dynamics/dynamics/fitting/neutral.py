"""The command that gives no thrust: as it was stated, or else as the motion shows it.

Commands of both signs are centred on 0, and so are others of their size. For the rest, each
candidate is tried in a regression of the acceleration on thrust, drag, turning and a current. With
no constant to hide it, a wrong one leaves a larger error.
"""

from typing import NamedTuple

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.buffer import HORIZONS, PAST, Instants, Stretches
from uncertain_dynamics.dynamics.model.terms import Layout
from uncertain_dynamics.signals.commands import PWM_NEUTRAL, is_pulse

_PULSE_MARGIN = 100.0  # µs. Stated limits may be wider than any pulse that is sent.
_USUAL = (0.0, PWM_NEUTRAL, 127.5, 1000.0, 50.0, 0.5)  # tried before any other
_OTHERS = 17  # candidates across the commands' range
_SECOND = 20  # ticks
_LEAST_ROWS = 3  # for each regressor
_CLEARLY_WORSE = 2.0  # times the least product of the axes' mean squares


class Neutral(NamedTuple):
    """Each thruster's neutral command, and whether the motion rules out those far from it."""

    commands: Floats
    is_sure: bool


def usual_neutral(layout: Layout, low: Floats, high: Floats) -> Floats:
    """Return what was stated, or else 0, or 1500 where the range is that of a pulse width."""
    pulsed = [all(is_pulse(end, _PULSE_MARGIN) for end in ends) for ends in np.c_[low, high]]
    usual = np.where(pulsed, PWM_NEUTRAL, 0.0)
    return np.where(np.isnan(layout.stated_neutral), usual, layout.stated_neutral)


def found_neutral(
    layout: Layout, stretches: Stretches, instants: Instants, earlier: Floats | None = None
) -> Neutral:
    """Keep the `earlier` neutral, or the usual one, unless another explains the motion better."""
    count, later = layout.n_thrusters, stretches.targets[:, HORIZONS.index(_SECOND)]
    commands = np.vstack([stretches.inputs[:, PAST : PAST + _SECOND].mean(axis=1), instants.inputs])
    commands = commands[:, :count]
    low, high = np.quantile(commands, [0.02, 0.98], axis=0)
    usual = usual_neutral(layout, low, high)
    signed = np.maximum(-low, high)[low < 0].max(initial=0)
    unknown = np.isnan(layout.stated_neutral) & (high > np.maximum(low, 2 * signed))
    unknown[[*layout.steering, *layout.angles]] = False  # The regression knows no steering.
    first = usual if earlier is None else np.where(unknown, earlier, usual)
    if not unknown.any():
        return Neutral(first, True)

    velocity = np.vstack([stretches.start, instants.start])
    acceleration = np.vstack([later - stretches.start, instants.acceleration])
    turning = np.cross(velocity @ layout.places[0], velocity @ layout.places[1])
    heading = np.vstack([stretches.frame, instants.frame])[:, 0, :2]
    others = np.hstack([velocity, velocity * abs(velocity), turning, heading])
    if len(velocity) < _LEAST_ROWS * (others.any(axis=0).sum() + count):
        return Neutral(first, False)
    # A one-way thruster stops at its lowest command.
    values = (*_USUAL, low, *np.linspace(low[unknown].min(), high[unknown].max(), _OTHERS))
    # A candidate far above a thruster's commands is meant for another kind of actuator.
    candidates = [first, *(np.where(unknown, each * (high > each / 2), usual) for each in values)]
    errors = np.array([_error(layout, others, commands - at, acceleration) for at in candidates])
    is_possible = errors <= _CLEARLY_WORSE * errors.min()
    is_usual = is_possible[:-_OTHERS]
    best = candidates[int(is_usual.argmax() if is_usual.any() else errors.argmin())]
    apart = abs(np.array(candidates)[is_possible] - best)[:, unknown] / high[unknown]
    # A rudder beside such a thruster stays centred. Its effect grows with the square of the speed.
    surge, demand = velocity[:, layout.surge], commands - best
    for index in np.flatnonzero((best < low) & (low < usual) & (usual < high)):
        lift = (commands - usual)[:, index] * surge * abs(surge) / high[index]
        with_lift = _error(layout, np.column_stack([others, lift]), demand, acceleration)
        if _CLEARLY_WORSE * with_lift < errors.min():
            best[index] = usual[index]
    return Neutral(best, bool(apart.max() < 0.5))


def _error(layout: Layout, others: Floats, demand: Floats, acceleration: Floats) -> float:
    """Return the product of the shares of each acceleration that thrust and `others` leave.

    A mean would hide what only one axis shows, as with a torpedo's propeller.
    """
    demand = demand / np.maximum(abs(demand).max(axis=0), 1e-12)
    # A far neutral makes any curve straight, and must not win by that alone.
    thrusts = demand, demand * (0.3 + abs(demand))
    left = np.min([_left(layout, np.hstack([others, each]), acceleration) for each in thrusts], 0)
    return float(np.prod((left + 1e-300) / (np.sum(acceleration**2, axis=0) + 1e-300)))


def _left(layout: Layout, terms: Floats, acceleration: Floats) -> Floats:
    """Return the sum of squares that a regression leaves of each acceleration, (velocities,).

    `terms` starts with the velocities, and then their signed squares.
    """
    sides = np.column_stack([acceleration, np.ones(len(terms))])
    weights = np.linalg.lstsq(terms, sides, rcond=None)[0]
    left, surge = sides - terms @ weights, layout.surge
    # On a vehicle that is always under way, a drag that drives it would be that constant.
    drag = [surge, layout.n_velocities + surge]
    if terms[:, surge] @ terms[:, drag] @ weights[drag, surge] > 0:
        rest = np.delete(terms, drag, axis=1)
        left[:, surge] = sides[:, surge] - rest @ np.linalg.lstsq(rest, sides[:, surge], None)[0]
    left, constant = left[:, :-1], left[:, -1]
    # Weight and buoyancy are a steady force on heave, roll and pitch.
    is_weighed = np.isin(np.arange(layout.n_velocities), layout.slots[2:5])
    left -= np.outer(constant, is_weighed * (constant @ left) / (constant @ constant + 1e-12))
    return np.asarray(np.sum(left**2, axis=0))
