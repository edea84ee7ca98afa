"""Looks for mistakes in a log itself: its units, signs, frame, clocks and commands.

Where a mistake is suspected, the log is corrected for it. It counts if a least-squares fit of the
corrected log is far better. No check uses the learner.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation.dynamics.least_squares import quadratic_terms, ridge
from uncertain_dynamics.evaluation.dynamics.sampled_log import SampledLog
from uncertain_dynamics.recordings.dataset import Dataset
from uncertain_dynamics.recordings.drafts.evidence import STEP, is_copy
from uncertain_dynamics.signals.types import SECOND

DITHER = "Record a few minutes with dither on each thruster, as in docs/calibration.md."

_FASTEST_RATE = 8.0  # rad/s, over a turn a second
_FASTEST_SPEED = 30.0  # m/s
_MOST_STEERING = 4 * np.pi  # rad
_DEPENDENT = 0.98  # A command with this share of its variance explained by others adds nothing.
_FAR_BETTER = 0.6  # A correction must leave at most this share of the misfit.
_FAR_STEADIER = 0.4  # Likewise, of the variance of the velocity.
_LONGEST_SHIFT, _LEAST_SHIFT = 30.0, 2.0  # s. The learner finds a shorter delay by itself.
_NEVER_SET = 1e-5  # m/s or rad/s: less is a rounding error, and no sensor's noise
_LONGEST_HOLD = 2.0  # s. Longer gaps are cut out.
_MOST_ROWS, _FEWEST_ROWS = 4000, 120
_ROWS_PER_TERM = 4  # With fewer, a fit explains anything.


@dataclass(frozen=True)
class Reason:
    """A reason for a verdict: a sentence on what was found, and one on what to do, if anything."""

    text: str
    advice: str = ""


def listed(names: Sequence[str]) -> str:
    """Return "a", "a and b" or "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def check_log(data: Dataset, axes: Sequence[str], thrusters: Sequence[str]) -> Iterator[Reason]:
    """Yield what looks wrong in the samples. `axes` and `thrusters` name their columns."""
    yield from _units(data, axes)
    if len(data) < _FEWEST_ROWS:
        return
    yield from _frame(data, axes)
    yield from _sign(data, axes)
    yield from _clocks(data)
    yield from _commands(data.thrust, thrusters)


def false_velocities(logs: Sequence[SampledLog], axes: Sequence[str]) -> Iterator[Reason]:
    """Yield why some axes are no measured velocities, so that a score on them means nothing."""
    spans = np.ptp(np.vstack([log.table.velocity for log in logs]), axis=0)
    if unset := np.array(axes)[spans < _NEVER_SET].tolist():
        yield Reason(
            f"The log never measured {listed(unset)}: the value does not change at all.",
            f"Give {listed(unset)} a field that is set, or list only the other axes as velocities.",
        )
    motion = max(logs, key=len).motion
    times = np.cumsum(np.diff(motion.time, prepend=motion.time[0]).clip(0, _LONGEST_HOLD))
    rows = np.searchsorted(times, np.arange(0, times[-1], STEP), side="right") - 1
    columns = zip(axes, motion.velocity[rows].T, strict=True)
    if copies := [axis for axis, values in columns if is_copy(values, motion.thrust[rows])]:
        yield Reason(
            f"What is read as {listed(copies)} is a copy of the commands: it has no lag at all.",
            f"Give {listed(copies)} the field of a sensor, not that of a command or a setpoint.",
        )


def steering_units(data: Dataset, angles: Sequence[int], names: Sequence[str]) -> Iterator[Reason]:
    """Yield which steering angles seem to be in degrees. `angles` index the commands' `names`."""
    for angle in angles:
        if (span := np.ptp(data.thrust[:, angle])) > _MOST_STEERING:
            yield Reason(
                f"{names[angle]} spans {span:.0f} rad: its unit is likely degrees.",
                f"Set channels.{names[angle]}.degrees: true.",
            )


def _units(data: Dataset, axes: Sequence[str]) -> Iterator[Reason]:
    for name, top in zip(axes, np.quantile(np.abs(data.velocity), 0.99, axis=0), strict=True):
        if name in ("p", "q", "r") and top > _FASTEST_RATE:
            yield Reason(
                f"{name} reaches {top:.0f}, which is too fast for rad/s: its unit is likely "
                "degrees per second.",
                f"Set channels.{name}.degrees: true.",
            )
        elif name in ("u", "v", "w") and top > _FASTEST_SPEED:
            yield Reason(
                f"{name} reaches {top:.0f}, which is too fast for m/s: its unit is likely mm/s or "
                "cm/s, or the column is no velocity.",
                f"Set channels.{name}.scale so that {name} is in m/s.",
            )


def _frame(data: Dataset, axes: Sequence[str]) -> Iterator[Reason]:
    """Turn u and v by the integral of r, over the longest segment. Its offset does not matter."""
    if not {"u", "v", "r"} <= set(axes):
        return
    u, v, r = map(axes.index, "uvr")
    segments, sizes = np.unique(data.segment, return_counts=True)
    data = data[data.segment == segments[sizes.argmax()]][:_MOST_ROWS]
    if len(data) < _FEWEST_ROWS:
        return
    steps = np.diff(data.stamp, prepend=data.stamp[0]) / SECOND
    planar = [u, v]
    for sign in (1, -1):  # The world's z may be up where the body's is down.
        rate = sign * data.velocity[:, r]
        to_body = np.exp(-1j * (np.cumsum(rate * steps) - rate * steps / 2))
        speed = data.velocity[:, planar] @ [1, 1j] * to_body
        change = data.acceleration[:, planar] @ [1, 1j] * to_body - 1j * rate * speed
        turned = replace(data, velocity=data.velocity.copy(), acceleration=data.acceleration.copy())
        turned.velocity[:, u], turned.velocity[:, v] = speed.real, speed.imag
        turned.acceleration[:, u], turned.acceleration[:, v] = change.real, change.imag
        fits = _residual(turned)[planar].sum() < _FAR_BETTER * _residual(data)[planar].sum()
        # With the other sign, this would also hold for a vehicle that spins adrift in a current.
        steadier = sign > 0 and speed.var() < _FAR_STEADIER * data.velocity[:, planar].var(0).sum()
        if fits or (steadier and np.ptp(np.cumsum(rate * steps)) > np.pi / 2):
            yield Reason(
                "u and v are likely in the world frame: they turn with the heading.",
                "Set frame: world on the channels of u and v, and give the attitude.",
            )
            return


def _sign(data: Dataset, axes: Sequence[str]) -> Iterator[Reason]:
    """In a right-handed frame, u̇ ≈ (m₂/m₁) v r and v̇ ≈ −(m₁/m₂) u r, whether z is up or down."""
    if not {"u", "v", "r"} <= set(axes):
        return
    u, v, r = map(axes.index, "uvr")
    data = data[_thinned(np.arange(len(data)))]
    terms = quadratic_terms(data.velocity, data.thrust, data.context)
    pairs = [tuple(pair) for pair in np.transpose(np.triu_indices(len(axes), k=1))]
    products = ridge(terms, data.acceleration)[-len(pairs) :]
    on_surge = products[pairs.index((min(v, r), max(v, r))), u]
    on_sway = products[pairs.index((min(u, r), max(u, r))), v]
    misfit = _misfit(data)[[u, v]]
    if on_surge < -0.3 and on_sway > 0.3 and misfit.max() < 0.3:
        yield Reason(
            "One of u, v and r likely has the wrong sign: in turns, the vehicle seems to slip "
            "inwards.",
            "Use forward-left-up or forward-right-down for all axes; scale: -1 flips a channel.",
        )


def _clocks(data: Dataset) -> Iterator[Reason]:
    period = float(np.median(np.diff(data.stamp))) / SECOND
    if period <= 0:
        return
    reach = min(round(_LONGEST_SHIFT / period), len(data) // 8)
    rows = _thinned(np.arange(reach, len(data) - reach))
    shifts = np.unique(np.linspace(-reach, reach, 61).round().astype(int))
    motion = data[rows]
    misfits = np.array(
        [_misfit(replace(motion, thrust=data.thrust[rows + shift])).mean() for shift in shifts]
    )
    unshifted = misfits[np.abs(shifts * period) < _LEAST_SHIFT].min()
    if misfits.min() < _FAR_BETTER * unshifted:
        late = shifts[misfits.argmin()] * period
        yield Reason(
            f"The commands fit the motion far better when moved about {abs(late):.0f} s "
            f"{'earlier' if late > 0 else 'later'}.",
            "Stamp the commands and the velocities with one clock, or set stamp: receive on their "
            "channels.",
        )


def _commands(thrust: Floats, names: Sequence[str]) -> Iterator[Reason]:
    varies = np.ptp(thrust, axis=0) > 0
    if idle := [name for name, moved in zip(names, varies, strict=True) if not moved]:
        yield Reason(
            f"The command of {listed(idle)} never changes, so its effect is unknown.",
            f"Check the channel of {listed(idle)}, or record a dive that uses it.",
        )
    if varies.sum() < 2:
        return
    # The inverse's diagonal holds the variance inflation factors, 1 / (1 - R²).
    correlation = np.corrcoef(thrust[:, varies].T) + 1e-9 * np.eye(varies.sum())
    explained = 1 - 1 / np.diag(np.linalg.inv(correlation))
    if tied := np.array(names)[varies][explained > _DEPENDENT].tolist():
        yield Reason(
            f"The command of each of {listed(tied)} is always a mix of the others', so their "
            "effects cannot be told apart.",
            DITHER,
        )


def _thinned(rows: NDArray[np.int_]) -> NDArray[np.int_]:
    return rows[:: -(-len(rows) // _MOST_ROWS)]


def _residual(data: Dataset) -> Floats:
    """Return the variance of each acceleration that a fit leaves."""
    terms = quadratic_terms(data.velocity, data.thrust - data.thrust.mean(axis=0), data.context)
    left = data.acceleration
    if len(terms) >= _ROWS_PER_TERM * terms.shape[1]:
        left = left - terms @ ridge(terms, left)
    return np.asarray(left.var(axis=0))


def _misfit(data: Dataset) -> Floats:
    """Return `_residual` as a share of each acceleration's variance."""
    variance = data.acceleration.var(axis=0)
    share = np.divide(_residual(data), variance, out=np.ones_like(variance), where=variance > 0)
    return np.asarray(share)
