"""The unfiltered rows that go with the samples: at the sensors' own stamps, up to 50 a second."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from uncertain_dynamics.signals.attitude import ATTITUDE_REACH, turn
from uncertain_dynamics.signals.tracks import Track
from uncertain_dynamics.signals.types import BACKLOG, SECOND, Motion, Reading, Triple, nanoseconds
from uncertain_dynamics.signals.wiring import Wiring

SHORTEST_STEP = 18_000_000  # ns; just under 1/50 s, so that a 50 Hz sensor's jitter costs no row
LONGEST_STEP = 900_000_000  # ns; the learner takes more than a second as a gap
_BREAK_DELAY = 1_000_000  # ns from the last row to the one that marks a break


class MotionRows:
    """Collects rows of velocities, thrusts and context until a sample takes them."""

    def __init__(self, wiring: Wiring) -> None:
        compass = wiring.inputs[wiring.compass.topic]
        # A late velocity is read beside a newer attitude than its own.
        self._ahead = nanoseconds(wiring.inputs[wiring.lead].latency - compass.latency)
        self.thrust, self.context, self.width = wiring.edges
        self._rows: deque[tuple[int, Sequence[float], Triple | None]] = deque(maxlen=BACKLOG)
        self._last: tuple[int, Sequence[float], Triple | None] | None = None
        self._attitudes: deque[tuple[int, Triple]] = deque(maxlen=BACKLOG)

    def note_attitude(self, reading: Reading) -> None:
        """Keep the attitude of a lead reading, for the rows around it."""
        if reading.attitude is not None:
            if self._attitudes and reading.stamp + self._ahead <= self._attitudes[-1][0]:
                self._attitudes.clear()
            self._attitudes.append((reading.stamp + self._ahead, reading.attitude))

    def add(self, stamp: int, values: Sequence[float], follows: bool) -> None:
        """Append a row. If it does not follow on from the last, a row of NaN goes between them."""
        if self._last is not None and not follows:
            last, before, _ = self._last
            marker = [math.nan] * self.thrust + list(before[self.thrust :])
            self._rows.append((last + _BREAK_DELAY, marker, self._attitude_at(stamp)))
        self._last = stamp, values, self._attitude_at(stamp)
        self._rows.append(self._last)

    def take(self) -> Motion:
        """Return the rows since the last call."""
        rows, self._rows = self._rows, deque(maxlen=BACKLOG)
        table = np.array([values for _, values, _ in rows], float).reshape(-1, self.width)
        attitudes = [attitude for _, _, attitude in rows]
        known = None not in attitudes and bool(self._attitudes)
        return Motion(
            np.array([stamp / SECOND for stamp, _, _ in rows], float),
            table[:, : self.thrust],
            table[:, self.thrust : self.context],
            table[:, self.context :],
            np.array(attitudes, float).reshape(-1, 3) if known else None,
        )

    def _attitude_at(self, stamp: int) -> Triple | None:
        while len(self._attitudes) > 1 and self._attitudes[1][0] <= stamp:
            self._attitudes.popleft()
        if not self._attitudes:
            return None
        first, start = self._attitudes[0]
        if stamp <= first or len(self._attitudes) == 1:
            return start if abs(stamp - first) <= ATTITUDE_REACH else None
        last, end = self._attitudes[1]
        share = (stamp - first) / (last - first)
        roll, pitch, yaw = (a + share * turn(a, b) for a, b in zip(start, end, strict=True))
        return roll, pitch, yaw


class MatchedMotion:
    """Rows that came whole. Faster ones are thinned with their commands averaged."""

    def __init__(self, wiring: Wiring) -> None:
        self.rows = MotionRows(wiring)
        self._last: tuple[int, list[float]] | None = None
        self._commands: list[list[float]] = []

    def push(self, stamp: int, values: list[float], follows: bool) -> Motion:
        """Take a matched row, and return the motion of its sample."""
        rows, values = self.rows, values[: self.rows.width]
        commands = slice(rows.thrust, rows.context)
        if self._last is None or not follows:
            self._commands.clear()
        self._commands.append(values[commands])
        if self._last is not None and follows:
            last, before = self._last
            if stamp - last < SHORTEST_STEP:
                return rows.take()
            pieces = -(-(stamp - last) // LONGEST_STEP)
            for piece in range(1, pieces):
                between = [
                    a + (b - a) * piece / pieces for a, b in zip(before, values, strict=True)
                ]
                between[commands] = before[commands]
                rows.add(last + (stamp - last) * piece // pieces, between, follows=True)
        values[commands] = [sum(each) / len(each) for each in zip(*self._commands, strict=True)]
        rows.add(stamp, values, follows)
        self._last = stamp, values
        self._commands.clear()
        return rows.take()


class TrackedMotion:
    """Rows from unaligned tracks: one at each stamp of the first, and of the others in between.

    A row's command is the mean of what was commanded from then until the next row.
    """

    def __init__(self, wiring: Wiring, tracks: Sequence[Track]) -> None:
        self.rows = MotionRows(wiring)
        self._tracks = tracks[: self.rows.width]
        self._next: int | None = None
        self._last: int | None = None

    def needed_from(self, start: int) -> int:
        """Return the earliest stamp that the tracks must reach back to, and at most `start`."""
        return min(stamp for stamp in (start, self._last, self._next) if stamp is not None)

    def restart(self, stamp: int) -> None:
        """Go on from this stamp, after a break."""
        self._next, self._last = stamp, None

    def advance(self, until: int, known_until: int) -> None:
        """Add the rows up to `until`. The tracks are complete up to `known_until`."""
        rows = self.rows
        while (stamp := self._next) is not None and stamp <= until:
            self._next = self._after(stamp)
            follows = self._last is not None and self._is_clean(self._last, stamp)
            ahead = min(self._next, known_until)
            if not (follows or (ahead > stamp and self._is_clean(stamp, ahead))):
                self._last = None
                continue
            values = [
                track.mean_command(stamp, self._next)
                if rows.thrust <= column < rows.context
                else track.value(stamp)
                for column, track in enumerate(self._tracks)
            ]
            rows.add(stamp, values, follows)
            self._last = stamp

    def _is_clean(self, start: int, end: int) -> bool:
        return not any(track.fault(start, end) for track in self._tracks)

    def _after(self, stamp: int) -> int:
        earliest, latest = stamp + SHORTEST_STEP, stamp + LONGEST_STEP
        lead = self._tracks[0].first_from(earliest)
        if lead is not None and lead > latest:
            latest = min(latest, (stamp + lead) // 2)
        chosen = latest if lead is None else min(lead, latest)
        for track in self._tracks[1 : self.rows.context]:
            other = track.first_from(earliest)
            if other is not None and other < chosen:
                chosen = other if lead is None or other + SHORTEST_STEP <= lead else chosen
        return chosen
