"""Puts one topic's readings in order: refuses late ones, and notices clock jumps and gaps."""

from collections import Counter

from uncertain_dynamics.signals.screen import STAMPS_TO_CONFIRM, Pace
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import Reading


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
        if len(self._behind) < STAMPS_TO_CONFIRM:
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
