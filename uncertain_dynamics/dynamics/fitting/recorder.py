"""Keeps the latest timed rows, however they come, and cuts stretches from them."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from uncertain_dynamics.checkpoints.codec import given, shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.buffer import HORIZONS, PAST, Stretches
from uncertain_dynamics.dynamics.fitting.resampling import held_means
from uncertain_dynamics.dynamics.interface import Observation
from uncertain_dynamics.dynamics.model.actuators import TICK
from uncertain_dynamics.dynamics.model.terms import Layout
from uncertain_dynamics.dynamics.model.vehicle import LEVEL, frames
from uncertain_dynamics.signals.attitude import angle_rates
from uncertain_dynamics.signals.screen import (
    ENOUGH,
    awaited_since,
    is_noisy,
    measured,
    readings_among,
)
from uncertain_dynamics.signals.types import LONGEST_PAUSE

LONGEST_GAP = 1.05  # s between rows of one segment; a little over 1, for a log at 1 Hz
NEW_DIVE = 1e6  # s that the clock jumps between dives, so that their currents are unrelated
_KEPT_SECONDS = (PAST + HORIZONS[-1]) * TICK + 2 * LONGEST_GAP
STILLNESS = 2.0  # s over which it is judged
_SLOWEST = {"u": 0.02, "v": 0.02, "w": 0.02, "p": math.inf, "q": math.inf, "r": 0.01}  # SI units
# Von Neumann's ratio is 2 for white noise and near 0 for motion. It needs this many readings.
_WHITE, _FEWEST = 0.8, 8
_SLOW = 0.28  # s between readings; a quicker sensor has one near every horizon
_LEVELLING = 10.0  # s in which a tilt that is only reckoned fades
_LEAST_SPACING = 0.002  # s; closer rows replace one another, which bounds the memory


@dataclass
class Recorder:
    """The last seconds of the present segment.

    Attributes:
        rows: Time, velocity, inputs and attitude, which is NaN where it is unknown.
        count: How many of them are in use.
        broken: The next row starts a new segment.
        began: The time of the present segment's first row.
        clock_offset: Added to a time of this segment, it gives the stretches' clock.
        dvl_is_noisy: Then u and v stand still only in a dropout. A long one leaves nothing in the
            rows to tell that by. It is None until the DVL has shown either.
    """

    layout: Annotated[Layout, given("layout")]
    rows: Annotated[Floats, shaped(None, lambda known: 4 + known["channels"], finite=False)]
    count: int = 0
    broken: bool = True
    began: float = 0.0
    clock_offset: float = 0.0
    dvl_is_noisy: bool | None = None

    def __post_init__(self) -> None:
        self._axes = self.layout.n_velocities
        self._n_inputs = self.layout.n_thrusters + self.layout.n_context
        kept = self.rows[: self.count, : 1 + self._axes + self._n_inputs]
        if len(kept) != self.count or not np.isfinite(kept).all():
            raise ValueError("the latest rows are not all there")

    @classmethod
    def empty(cls, layout: Layout) -> "Recorder":
        """Return one with no rows."""
        return cls(layout, np.empty((0, 4 + layout.sizes["channels"])))

    @property
    def time(self) -> float:
        """The latest row's time; NaN before the first."""
        return float(self.rows[self.count - 1, 0]) if self.count else math.nan

    @property
    def inputs(self) -> Floats:
        """The latest row's commands and context."""
        return self.rows[self.count - 1, 1 + self._axes :][: self._n_inputs]

    @property
    def attitude(self) -> Floats | None:
        """The latest row's attitude."""
        if not self.count:
            return None
        angles = self.rows[self.count - 1, 1 + self._axes + self._n_inputs :][:3]
        return None if math.isnan(angles[0]) else angles.copy()

    @property
    def in_dropout(self) -> bool:
        """Whether the DVL has had next to no reading in all of these rows."""
        return bool(self.dvl_is_noisy) and len(self._dvl_readings()) < ENOUGH

    def copied(self) -> "Recorder":
        """Return a copy with rows of its own."""
        rows = self._recent().copy()
        return replace(self, rows=rows, count=len(rows))

    def skip_to_new_dive(self) -> None:
        """Move the stretches' clock on, since the current has changed all at once."""
        self.clock_offset += NEW_DIVE

    def interrupt(self) -> None:
        """Make the next row start a new segment."""
        self.broken = True

    def continues(self, time: float) -> bool:
        """Whether a row at this time belongs to the present segment."""
        return not self.broken and 0 <= time - self.time <= LONGEST_GAP

    def starts_dive(self, time: float) -> bool:
        """Whether a row at this time may be in another current than the last."""
        return not 0 <= time - self.time <= LONGEST_PAUSE

    def _with_attitude(self, time: float, row: Observation) -> Observation:
        """Give a row that lacks an attitude the last one, turned by the rates.

        With none, a current that is known would seem a force.
        """
        can_reckon = row.attitude is None and self.continues(time) and self.layout.slots[5] >= 0
        if not can_reckon or (last := self.attitude) is None:
            return row
        rates = np.array(angle_rates(tuple(last))) @ (row.velocity @ self.layout.places[1])
        rates[:2] -= last[:2] / _LEVELLING
        return row._replace(attitude=last + (time - self.time) * rates)

    def add(self, time: float, observed: Observation) -> None:
        """Keep a row."""
        velocity, inputs, _, attitude = self._with_attitude(time, observed)
        if self.count and time // 1 != self.time // 1:
            self._judge_dvl()
        if not self.continues(time):
            if self.starts_dive(time):
                before = self.time + self.clock_offset + NEW_DIVE if self.count else 0.0
                self.clock_offset = before - time
            self.count, self.broken, self.began = 0, False, time
        elif self.count > 1 and (
            time == self.time or time - self.rows[self.count - 2, 0] < _LEAST_SPACING
        ):
            self.count -= 1
        if self.count == len(self.rows):
            kept = self._recent()
            self.rows = np.concatenate([kept, np.empty((len(kept) + 1, kept.shape[1]))])
            self.count = len(kept)
        row, first = self.rows[self.count], 1 + self._axes + self._n_inputs
        row[0], row[1 : 1 + self._axes], row[1 + self._axes : first] = time, velocity, inputs
        row[first : first + 3] = math.nan if attitude is None else attitude
        self.count += 1

    def is_still(self) -> bool:
        """Whether the last seconds show only the sensors' noise, as at rest or under restraint.

        Roll and pitch do not count, since a deck has them too.
        """
        rows = self._recent()
        first, names = bisect_left(rows[:, 0], self.time - STILLNESS), self.layout.axes or ()
        for axis, values in enumerate(rows.T[1 : 1 + self._axes]):
            # A slow sensor is smooth between its readings, and takes longer to judge.
            read = readings_among(rows[:, 0], values)
            fresh = values[np.append(first, read[read > first])]
            judged = max(fresh, values[read[-_FEWEST:]], key=len)
            steps, power = np.diff(judged) ** 2, np.mean(judged**2)
            is_white = len(judged) >= _FEWEST and np.mean(steps) > _WHITE * power
            least = _SLOWEST[names[axis]] if "u" in names else 0.0
            if not is_white and np.mean(fresh**2) > least**2:
                return False
        return True

    def commands_before(self, edges: Floats) -> Floats:
        """Return the mean inputs between (n + 1,) rising `edges`, in s from the latest row."""
        rows = self._recent()
        return held_means(rows, 1 + self._axes, self._n_inputs, self.time, edges)

    def stretch_from(
        self, start: float, earliest: float, current: Floats, condition: Floats
    ) -> Stretches | None:
        """Return a `cut` for the fit, from a slow sensor's last reading since `earliest`, if any.

        Of such a sensor, only the horizon that is nearest to each reading is seen. The others are
        smoother than the vehicle, and would teach it too little thrust and no lag.
        """
        times, *sensors = self._recent().T[: 1 + self._axes]
        readings = (times[readings_among(times, values)] for values in sensors)
        slow = {axis: each for axis, each in enumerate(readings) if _is_slow(each)}
        slowest = min(slow.values(), key=len, default=np.empty(0))
        is_near = (max(start - LONGEST_GAP, earliest) <= slowest) & (slowest <= start + 1e-6)
        start = max(slowest[is_near], default=start)
        if not (stretch := self.cut(start, HORIZONS, current, condition)):
            return None
        wanted = stretch.clock[0] - self.clock_offset + TICK * np.array([0, *HORIZONS])
        for axis, each in slow.items():
            nearest = abs(each[:, None] - wanted).argmin(axis=1)
            stretch.seen[0, :, axis] *= np.isin(np.arange(1, len(wanted)), nearest)
        return stretch

    def cut(
        self, start: float, horizons: tuple[int, ...], current: Floats, condition: Floats
    ) -> Stretches | None:
        """Return the stretch from the time `start`, unless a velocity was not measured then.

        If a slow sensor has yet to show even the first target, the stretch is moved back to where
        it has, though not so far as to be the one before.
        """
        if self.in_dropout:
            return None
        rows, soonest = self._recent(), TICK * horizons[0]
        sensors = rows.T[1 : 1 + self._axes]
        moved = (awaited_since(rows[:, 0], values) - soonest for values in sensors)
        start = min([start, *(each for each in moved if each > start - soonest + TICK / 2)])
        times, first = rows[:, 0] - start, 1 + self._axes + self._n_inputs
        wanted = TICK * np.array([0, *horizons])
        velocity = np.array([measured(times, row, wanted) for row in sensors]).T
        if np.isnan(velocity[0]).any():
            return None
        after = min(max(int(np.searchsorted(times, 0.0)), 1), len(rows) - 1)
        before, later = rows[after - 1 : after + 1, first : first + 3]
        share = -times[after - 1] / max(times[after] - times[after - 1], _LEAST_SPACING)
        attitude = before + share * ((later - before + np.pi) % (2 * np.pi) - np.pi)
        edges = TICK * np.arange(-PAST, horizons[-1] + 1.0)
        seen = ~np.isnan(velocity[1:])
        return Stretches(
            clock=np.array([start + self.clock_offset]),
            start=velocity[:1],
            frame=(LEVEL if np.isnan(attitude).any() else frames(attitude))[None],
            current=current[None],
            condition=condition[None],
            leverage=np.zeros(1),
            inputs=held_means(rows, 1 + self._axes, self._n_inputs, start, edges)[None],
            targets=np.where(seen, velocity[1:], velocity[0])[None],
            seen=seen[None].astype(float),
        )

    def _judge_dvl(self) -> None:
        if self.layout.slots[:2].min() < 0:
            return
        readings = self._dvl_readings()
        if len(readings) >= _FEWEST and self.time - readings[-1, 0] < LONGEST_GAP:
            self.dvl_is_noisy = any(is_noisy(v, bool(self.dvl_is_noisy)) for v in readings.T[1:])
        elif self.dvl_is_noisy is None and not readings[:, 1:].any():
            # A DVL that has not yet had a lock reads zero, while the other sensors work.
            self.dvl_is_noisy = any(map(is_noisy, self._recent().T[1 : 1 + self._axes])) or None

    def _dvl_readings(self) -> Floats:
        """Return the time, u and v of the first row, and of each at which they changed."""
        rows = self._recent()[:, [0, *(1 + self.layout.slots[:2])]]
        return np.asarray(rows[np.append(True, np.diff(rows[:, 1:], axis=0).any(axis=1))])

    def _recent(self) -> Floats:
        rows = self.rows[: self.count]
        return rows[bisect_left(rows[:, 0], self.time - _KEPT_SECONDS) :]


def _is_slow(readings: Floats) -> bool:
    return len(readings) >= ENOUGH and bool(np.median(np.diff(readings)) > _SLOW)
