"""How far dead reckoning drifts, found by hiding the linear velocities in stretches of a log."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.recorder import LONGEST_GAP
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.dynamics.model.vehicle import frames
from uncertain_dynamics.navigation.filter import NavigationState
from uncertain_dynamics.navigation.navigator import Navigator
from uncertain_dynamics.signals.types import Motion

LENGTHS = (5.0, 10.0, 20.0, 30.0, 60.0)  # s
_LEAD_IN, _LEAST_LEAD_IN = 90.0, 20.0  # s of readings before a dropout
_LEAST_APART = 15.0  # s between the starts of two dropouts
_LEAST_PERIOD = 0.09  # s; the rows of a quicker log are merged, to bound the time
_NORMAL_90 = 1.645


@dataclass(frozen=True)
class Drift:
    """Each array but `lengths` is (dropouts, lengths). Distances are horizontal, in m.

    Attributes:
        lengths: (lengths,), the seconds without a reading.
        navigator: From the navigator's position to that of the hidden readings.
        holding: The same for the last reading, held in the body frame.
        distance: The length of the path.
        coverage: The share of the hidden readings so far that were within the 90% band.
    """

    lengths: Floats
    navigator: Floats
    holding: Floats
    distance: Floats
    coverage: Floats


def measure_drift(
    learner: DynamicsLearner,
    motion: Motion,
    lengths: Sequence[float] = LENGTHS,
    most_dropouts: int = 12,
    truth: Floats | None = None,
) -> Drift | None:
    """Hide u, v and w in dropouts spread over `motion`, and keep the rates and the attitude.

    Lengths that no segment has room for are left out. It returns None if that is all of them, or
    if the learner has neither u nor v. `truth` is (n, velocities), to compare with in place of the
    readings.
    """
    names = learner.axes or ()
    rows, reference = _thinned(motion, motion.velocity if truth is None else truth)
    if not {"u", "v"} & set(names) or len(rows.time) < 2:
        return None
    steps = np.diff(rows.time)
    segments = np.split(
        np.arange(len(rows.time)), 1 + np.flatnonzero((steps < 0) | (steps > LONGEST_GAP))
    )
    room = max(np.ptp(rows.time[segment]) for segment in segments) - _LEAST_LEAD_IN
    seconds = np.array(sorted(length for length in lengths if length < room))
    if not len(seconds):
        return None
    starts = [
        (segment, start)
        for segment in segments
        for start in np.arange(
            rows.time[segment[0]] + _LEAST_LEAD_IN,
            rows.time[segment[-1]] - seconds[-1],
            _LEAST_APART,
        )
    ]
    chosen = np.unique(np.linspace(0, len(starts) - 1, most_dropouts).round().astype(int))
    navigator, done, results = Navigator(learner), 0, []
    for segment, start in (starts[index] for index in chosen):
        lead_in, first, last = segment[0] + np.searchsorted(
            rows.time[segment], [start - _LEAD_IN, start, start + seconds[-1]]
        )
        for row in range(max(lead_in, done), first + 1):
            state = _step(navigator, rows, row, rows.velocity[row])
        done = first + 1
        hidden = slice(first, min(last, segment[-1]) + 1)
        results.append(_coast(navigator.copy(), state, rows, reference, hidden, seconds, truth))
    return Drift(seconds, *np.transpose(results, (1, 0, 2)))


def _coast(
    navigator: Navigator,
    start: NavigationState,
    rows: Motion,
    reference: Floats,
    hidden: slice,
    seconds: Floats,
    truth: Floats | None,
) -> Floats:
    """Return the four results of `Drift` for one dropout, (4, lengths)."""
    names = np.array(navigator.learner.axes)
    linear, time, actual = np.isin(names, list("uvw")), rows.time[hidden], reference[hidden]
    states = [start] + [
        _step(navigator, rows, row, np.where(linear, np.nan, rows.velocity[row]))
        for row in range(hidden.start + 1, hidden.stop)
    ]
    estimate = np.array([state.velocity for state in states])
    variance = np.array([state.covariance.diagonal() for state in states])
    variance += (truth is None) * start.sensor_std**2
    inside = (abs(estimate - actual) < _NORMAL_90 * np.sqrt(variance))[:, linear].mean(axis=1)

    if rows.attitude is None:
        attitude = np.zeros((len(time), 3))
        attitude[:, 2] = _integral(time, actual @ (names == "r"))
    else:
        attitude = rows.attitude[hidden]
    to_ground = (names[:, None] == np.array(list("uvw"))) @ frames(attitude)[:, :, :2]
    error, held, path = (
        np.einsum("ni,nij->nj", velocity, to_ground)
        for velocity in (estimate - actual, rows.velocity[hidden.start] - actual, actual)
    )
    curves = [
        *(np.linalg.norm(_integral(time, each), axis=1) for each in (error, held)),
        _integral(time, np.linalg.norm(path, axis=1)),
        np.cumsum(inside) / np.arange(1, len(time) + 1),
    ]
    return np.array([np.interp(seconds, time - time[0], curve) for curve in curves])


def _step(navigator: Navigator, rows: Motion, row: int, velocity: Floats) -> NavigationState:
    return navigator.step(
        velocity,
        rows.thrust[row],
        time=rows.time[row],
        attitude=None if rows.attitude is None else rows.attitude[row],
        context=rows.context[row],
    )


def _integral(time: Floats, values: Floats) -> Floats:
    return np.asarray(cumulative_trapezoid(values, time, axis=0, initial=0))


def _thinned(motion: Motion, reference: Floats) -> tuple[Motion, Floats]:
    """Keep the first measured row of each period, with the mean command until the next."""
    measured = np.flatnonzero(np.isfinite(motion.velocity).all(axis=1))
    firsts = np.flatnonzero(np.diff(motion.time[measured] // _LEAST_PERIOD, prepend=np.nan) != 0)
    kept, counts = measured[firsts], np.diff(firsts, append=len(measured))[:, None]
    thrust = np.add.reduceat(motion.thrust[measured], firsts) / counts
    attitude = None if motion.attitude is None else motion.attitude[kept]
    rows = Motion(motion.time[kept], motion.velocity[kept], thrust, motion.context[kept], attitude)
    return rows, reference[kept]
