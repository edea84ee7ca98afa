"""Joins readings that share a stamp, and leaves their values untouched."""

from collections import Counter, deque
from collections.abc import Iterator

import numpy as np

from uncertain_dynamics.signals.motion import MatchedMotion
from uncertain_dynamics.signals.resampler import Row
from uncertain_dynamics.signals.screen import Pace
from uncertain_dynamics.signals.types import Reading
from uncertain_dynamics.signals.wiring import Wiring

_MOST_PENDING = 1024


class Matcher:
    """Topics may interleave in any order, so long as each keeps its own."""

    def __init__(self, wiring: Wiring) -> None:
        self.matched = 0
        self.dropped: Counter[str] = Counter()
        self.pace = Pace(wiring.settings)  # of the matched stamps
        self._wiring = wiring
        self._topics = len({signal.topic for signal in wiring.signals})
        self._motion = MatchedMotion(wiring)
        self._pending: dict[int, dict[str, Reading]] = {}
        self.spoiled: deque[int] = deque(maxlen=_MOST_PENDING)

    def interrupt(self, reading: Reading, reason: str) -> None:
        """Note a reading that was dropped, so that its partners are not counted too."""
        self.spoiled.append(reading.stamp)

    def push(self, reading: Reading) -> Iterator[Row]:
        """Take a finite reading, and yield the row that it completes, if any."""
        stamp = reading.stamp
        parts = self._pending.setdefault(stamp, {})
        parts[reading.topic] = reading
        if len(parts) < self._topics:
            if len(self._pending) > _MOST_PENDING:
                self._abandon_oldest()
            return
        while next(iter(self._pending)) != stamp:
            self._abandon_oldest()
        del self._pending[stamp]
        if stamp == self.pace.last:
            self.dropped["duplicate"] += 1
            return
        row = np.empty(len(self._wiring.signals))
        for topic, part in parts.items():
            row[[signal.column for signal in self._wiring.inputs[topic].signals]] = part.values
        interval, is_gap = self.pace.advance(stamp)
        follows = interval > 0 and not is_gap
        self.matched += 1
        self._motion.rows.note_attitude(parts[self._wiring.lead])
        yield stamp, follows, row, self._motion.push(stamp, row.tolist(), follows)

    def flush(self) -> Iterator[Row]:
        """Count the readings whose partners never came. No row is ever held back."""
        while self._pending:
            self._abandon_oldest()
        return iter(())

    def _abandon_oldest(self) -> None:
        stamp = next(iter(self._pending))
        del self._pending[stamp]
        # Topics connect at different moments, so nothing is owed before the first match.
        if self.matched and stamp not in self.spoiled:
            self.dropped["unmatched"] += 1
