"""The front stage: keeps the latest timed rows, however they come, and cuts stretches from them."""

import copy
import math
from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.compiled.actuators import TICK
from uncertain_dynamics.dynamics.compiled.resampling import held_means
from uncertain_dynamics.dynamics.timed.model import LEVEL, frames
from uncertain_dynamics.dynamics.timed.stretches import HORIZONS, PAST, Stretches
from uncertain_dynamics.dynamics.timed.terms import Layout

LONGEST_GAP = 1.05  # s between rows of one segment; a little over 1, for a log at 1 Hz
NEW_DIVE = 1e6  # s that the clock jumps between dives, so that their currents are unrelated
_LONGEST_PAUSE = 60.0  # s; after a longer gap the vehicle may be in other water
_KEPT_SECONDS = (PAST + HORIZONS[-1]) * TICK + 2 * LONGEST_GAP
_LEAST_SPACING = 0.002  # s; closer rows replace one another, which bounds the memory
_LONGEST_REPEAT = 0.55  # s that a slow sensor's value may repeat between two readings
_DROPOUT = 6  # usual intervals between readings, after which a value that repeats is stale
_RESTING_REACH = 1.1  # Leaves room for rounding in a step that equals the reach.


class Recorder:
    """A row is time, velocity, inputs, attitude and acceleration, with NaN for what is unknown.

    Attributes:
        began: The time of the present segment's first row.
        clock_offset: Added to a time of this segment, it gives the stretches' clock.
    """

    def __init__(self, layout: Layout) -> None:
        self._axes, self._n_inputs = layout.n_velocities, layout.n_thrusters + layout.n_context
        self._rows = np.empty((256, 4 + 2 * self._axes + self._n_inputs))
        self._count = 0
        self._broken = True
        self.began = self.clock_offset = 0.0

    @property
    def time(self) -> float:
        """The latest row's time; NaN before the first."""
        return float(self._rows[self._count - 1, 0]) if self._count else math.nan

    @property
    def inputs(self) -> Floats:
        """The latest row's commands and context."""
        return self._rows[self._count - 1, 1 + self._axes :][: self._n_inputs]

    @property
    def attitude(self) -> Floats | None:
        """The latest row's attitude."""
        angles = self._rows[self._count - 1, 1 + self._axes + self._n_inputs :][:3]
        return angles.copy() if self._count and not math.isnan(angles[0]) else None

    def copied(self) -> "Recorder":
        """Return a copy with rows of its own."""
        twin: Recorder = copy.copy(self)
        twin._rows = self._rows.copy()
        return twin

    def skip_to_new_dive(self) -> None:
        """Move the stretches' clock on, since the current has changed all at once."""
        self.clock_offset += NEW_DIVE

    def interrupt(self) -> None:
        """Make the next row start a new segment."""
        self._broken = True

    def continues(self, time: float) -> bool:
        """Whether a row at this time belongs to the present segment."""
        return not self._broken and 0 <= time - self.time <= LONGEST_GAP

    def starts_dive(self, time: float) -> bool:
        """Whether a row at this time may be in another current than the last."""
        return not 0 <= time - self.time <= _LONGEST_PAUSE

    def add(
        self,
        time: float,
        velocity: Floats,
        inputs: Floats,
        attitude: Floats | None,
        acceleration: Floats | None,
    ) -> None:
        """Keep a row."""
        if not self.continues(time):
            if self.starts_dive(time):
                before = self.time + self.clock_offset + NEW_DIVE if self._count else 0.0
                self.clock_offset = before - time
            self._count, self._broken, self.began = 0, False, time
        elif self._count > 1 and (
            time == self.time or time - self._rows[self._count - 2, 0] < _LEAST_SPACING
        ):
            self._count -= 1
        if self._count == len(self._rows):
            kept = self._recent(time - _KEPT_SECONDS)
            self._rows, self._count = (
                np.concatenate([kept, np.empty_like(kept), kept[:1]]),
                len(kept),
            )
        row, first = self._rows[self._count], 1 + self._axes + self._n_inputs
        row[0], row[1 : 1 + self._axes], row[1 + self._axes : first] = time, velocity, inputs
        row[first : first + 3] = math.nan if attitude is None else attitude
        row[first + 3 :] = math.nan if acceleration is None else acceleration
        self._count += 1

    def commands_before(self, edges: Floats) -> Floats:
        """Return the mean inputs between (n + 1,) rising `edges`, in s from the latest row."""
        rows = self._recent(self.time - _KEPT_SECONDS)
        return held_means(rows, 1 + self._axes, self._n_inputs, self.time, edges)

    def cut(
        self, start: float, horizons: tuple[int, ...], current: Floats, condition: Floats
    ) -> Stretches | None:
        """Return the stretch from the time `start`, unless a velocity was not measured then."""
        rows = self._recent(self.time - _KEPT_SECONDS)
        times, first = rows[:, 0] - start, 1 + self._axes + self._n_inputs
        wanted = TICK * np.array([0, *horizons])
        velocity = np.array([_measured(times, row, wanted) for row in rows.T[1 : 1 + self._axes]]).T
        if np.isnan(velocity[0]).any():
            return None
        if horizons == HORIZONS and np.isnan(rows[:, -1]).all():
            velocity[1] = np.nan
        elif horizons == HORIZONS:
            within = np.linspace(0, wanted[1], 11)
            rates = np.array([np.interp(within, times, row) for row in rows.T[first + 3 :]])
            velocity[1] = velocity[0] + wanted[1] * (rates[:, 1:] + rates[:, :-1]).mean(axis=1) / 2
        after = min(max(int(np.searchsorted(times, 0.0)), 1), len(rows) - 1)
        before, later = rows[after - 1 : after + 1, first : first + 3]
        share = -times[after - 1] / max(times[after] - times[after - 1], _LEAST_SPACING)
        attitude = before + share * ((later - before + np.pi) % (2 * np.pi) - np.pi)
        edges = TICK * np.arange(-PAST, horizons[-1] + 1.0)
        seen = ~np.isnan(velocity[1:])
        return Stretches(
            np.array([start + self.clock_offset]),
            held_means(rows, 1 + self._axes, self._n_inputs, start, edges)[None],
            velocity[:1],
            (LEVEL if np.isnan(attitude).any() else frames(attitude))[None],
            np.where(seen, velocity[1:], velocity[0])[None],
            seen[None].astype(float),
            current[None],
            condition[None],
        )

    def state(self) -> State:
        """Return all that `restore` needs."""
        rows = self._recent(self.time - _KEPT_SECONDS)
        return {
            "rows": np.nan_to_num(rows),
            "unknown": np.isnan(rows),
            "broken": self._broken,
            "began": self.began,
            "clock_offset": self.clock_offset,
        }

    def restore(self, state: State) -> None:
        """Take over a `state()`."""
        rows = stored_array(state, "rows", None, self._rows.shape[1])
        rows = np.where(stored_array(state, "unknown", *rows.shape), np.nan, rows)
        self._rows, self._count = np.concatenate([rows, self._rows]), len(rows)
        self._broken = bool(state["broken"])
        self.began, self.clock_offset = float(state["began"]), float(state["clock_offset"])

    def _recent(self, since: float) -> Floats:
        rows = self._rows[: self._count]
        return rows[bisect_left(rows[:, 0], since) :]


def _measured(times: Floats, values: Floats, wanted: Floats) -> Floats:
    """Interpolate one sensor between its readings. NaN where it had dropped out."""
    fresh = np.flatnonzero(values[1:] != values[:-1]) + 1
    if len(fresh) < 4 or len(fresh) == len(values) - 1:
        return np.asarray(np.interp(wanted, times, values))
    readings = np.append(0, fresh)
    ages = np.diff(np.append(times[readings], times[-1]))
    usual = np.sort(ages)[len(ages) // 2]
    if usual > _LONGEST_REPEAT:  # It is too coarse or too still to tell a reading from a repeat.
        return np.asarray(np.interp(wanted, times, values))
    result = np.interp(wanted, times[readings], values[readings])
    latest = np.maximum(np.searchsorted(times[readings], wanted + 1e-6) - 1, 0)
    patience = max(_DROPOUT * usual, _LONGEST_REPEAT)
    stands = ages > patience
    if stands[latest].any():
        rests = _rests(times[readings], values[readings], stands, patience)
        standing = np.where(rests, values[readings], np.nan)
        result = np.where(stands[latest], standing[latest], result)
    return np.asarray(result)


def _rests(
    times: Floats, readings: Floats, stands: NDArray[np.bool_], patience: float
) -> NDArray[np.bool_]:
    """Tell which readings that stood for long are a rounded value at rest, and not a dropout.

    A dropout ends in a jump, larger than the sensor otherwise moves within the `patience`.
    The last reading has not ended, and is taken to be like the others.
    """
    steps, ended = np.diff(readings), stands[:-1]
    path = np.append(0, np.cumsum(steps * ~ended))
    reach = abs(np.interp(times + patience, times, path) - path).max()
    rests = abs(steps) <= _RESTING_REACH * reach
    return np.append(rests, ended.any() and rests[ended].all())
