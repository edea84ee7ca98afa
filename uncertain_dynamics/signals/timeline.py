"""Puts one topic's readings in order: refuses late ones, and notices clock jumps and gaps."""

from collections import Counter, deque
from statistics import median

from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import SECOND, Reading, nanoseconds

# A late message is followed by a current one. This many in a row mean that the clock went back.
_READINGS_TO_CONFIRM_JUMP = 3
_USUAL_INTERVALS_PER_GAP = 4
_LONGEST_INTERVAL = 400 * SECOND  # No sensor is slower, so wild stamps cannot ask for endless rows.


class Pace:
    """Learns a topic's usual interval, to tell a gap from a slow sensor."""

    def __init__(self, settings: SignalSettings) -> None:
        self._fixed = settings.max_gap is not None
        floor = settings.max_gap or 2 / settings.sample_rate
        self._floor = nanoseconds(min(floor, _LONGEST_INTERVAL / SECOND))
        self._intervals: deque[int] = deque(maxlen=15)

    @property
    def usual(self) -> float:
        """The median of the recent intervals, in nanoseconds; 0 before the first."""
        return median(self._intervals) if self._intervals else 0

    def note(self, interval: int) -> None:
        """Record the time between two consecutive readings."""
        self._intervals.append(interval)

    def is_gap(self, interval: int) -> bool:
        """Whether a silence of this length is too long to interpolate across."""
        if interval <= self._floor:
            return False
        longest = min(_USUAL_INTERVALS_PER_GAP * self.usual, _LONGEST_INTERVAL)
        return self._fixed or interval > longest


class Timeline:
    """Lets through readings whose stamps rise, or, on a topic that is `held`, do not fall.

    A simulator's clock moves in steps, so commands can share a stamp. The vehicle obeys the last.
    """

    def __init__(self, settings: SignalSettings, dropped: Counter[str], held: bool) -> None:
        self.latest: int | None = None
        self.pace = Pace(settings)
        self._dropped, self._held = dropped, held
        self._behind: list[Reading] = []
        self._before_latest: int | None = None

    def admit(self, reading: Reading) -> tuple[list[Reading], bool]:
        """Return the readings to use now, and whether the clock went back before them."""
        if self.latest is None or reading.stamp > self.latest:
            self._drop_behind()
            self._before_latest, self.latest = self.latest, reading.stamp
            return [reading], False
        if reading.stamp == self.latest:
            if self._held:
                return [reading], False
            self._dropped["duplicate"] += 1
            return [], False
        if self._behind and reading.stamp <= self._behind[-1].stamp:
            self._drop_behind()
        self._behind.append(reading)
        if len(self._behind) < _READINGS_TO_CONFIRM_JUMP:
            return [], False
        if self._before_latest is not None and self._behind[0].stamp > self._before_latest:
            self._dropped["bad_time"] += 1  # The clock goes on, and only the latest was ahead.
        return self.restart(), True

    def restart(self) -> list[Reading]:
        """Forget the old clock, and return the readings that were waiting on the new one."""
        waiting, self._behind = self._behind, []
        self._before_latest, self.latest = None, waiting[-1].stamp if waiting else None
        return waiting

    def _drop_behind(self) -> None:
        if self._behind:
            self._dropped["late"] += len(self._behind)
            self._behind.clear()
