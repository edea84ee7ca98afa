"""Holds the pose against the velocities: is the attitude real, and does the clock keep time?"""

import math
from collections.abc import Sequence

from uncertain_dynamics.signals.attitude import LEVEL, rotation, turn
from uncertain_dynamics.signals.timeline import Pace
from uncertain_dynamics.signals.types import SECOND, Reading
from uncertain_dynamics.signals.wiring import Wiring

_WINDOW = 2 * SECOND
_LEAST_TURN = 0.06  # rad in a window; above a gyro's bias
_LEAST_TRAVEL = 0.1  # m in a window
_FORGETTING = 0.98  # for each window that counts
_WINDOWS_TO_JUDGE_ATTITUDE, _WINDOWS_TO_JUDGE_CLOCK = 4, 10
_FOLLOWING_RATIOS = 0.3, 3.0
_CLOCK_RATIOS = 0.05, 20.0  # Beyond these, a unit is wrong, not the clock.
_CLOCK_TOLERANCE = 0.08
_LEAST_CORRELATION = 0.97


class _Comparison:
    """Regresses the pose's change over a window on the integral of the velocities."""

    def __init__(self, least: float) -> None:
        self.windows = 0
        self._least = least
        self._expected = self._both = self._seen = 0.0

    @property
    def ratio(self) -> float:
        """Change of pose per unit of integrated velocity."""
        return self._both / self._expected

    @property
    def is_proportional(self) -> bool:
        """Whether that one ratio has long explained the pose."""
        if self.windows < _WINDOWS_TO_JUDGE_CLOCK:
            return False
        return self._both > _LEAST_CORRELATION * math.sqrt(self._expected * self._seen)

    def add(self, expected: Sequence[float], seen: Sequence[float]) -> None:
        size = math.hypot(*expected)
        if size >= self._least:
            self.windows += 1
            both = sum(a * b for a, b in zip(expected, seen, strict=True))
            self._expected = _FORGETTING * self._expected + size**2
            self._both = _FORGETTING * self._both + both
            self._seen = _FORGETTING * self._seen + sum(b * b for b in seen)


class PoseCheck:
    """An attitude counts once it has moved, and for as long as it turns as the rates say."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        names = wiring.settings.velocities
        self._linear = [name for name in "uvw" if name in names]
        # One rate is enough, and a source may have only the heading.
        self._angular = [name for name in "rqp" if name in names][:1]
        self._places = {
            topic: [
                (place, signal.name)
                for place, signal in enumerate(each.signals)
                if signal.name in self._linear + self._angular
            ]
            for topic, each in wiring.inputs.items()
        }
        self._turns, self._travel = _Comparison(_LEAST_TURN), _Comparison(_LEAST_TRAVEL)
        self._pace = Pace(wiring.settings)
        self._last: dict[str, Reading] = {}
        self._posed: Reading | None = None
        self._moved = False
        self._clock_note: str | None = None
        self._restart(0)

    @property
    def follows(self) -> bool:
        """Whether the attitude may be used."""
        return self._moved and not self._contradicts_rates()

    @property
    def notes(self) -> list[str]:
        """What is wrong now, or else was wrong with the clock earlier."""
        notes = [self._clock_note] if self._clock_note else []
        if self._moved and self._contradicts_rates():
            notes.append(
                f"the attitude turns {self._turns.ratio:.2g} times as far as {self._angular[0]} "
                "says, so it is ignored; check their signs and units (`scale`, `degrees`)"
            )
        return notes

    @property
    def problems(self) -> list[str]:
        """What is wrong now."""
        return self.notes[bool(self._clock_note) and self._clock_ratio() is None :]

    def push(self, reading: Reading) -> None:
        """Take a reading that has passed the other checks."""
        if not (places := self._places[reading.topic]) and reading.topic != self._wiring.lead:
            return
        last, self._last[reading.topic] = self._last.get(reading.topic), reading
        interval = 0 if last is None else reading.stamp - last.stamp
        if last is None or interval < 0 or self._pace.is_gap(interval):
            self._restart(reading.stamp)
            self._posed = None
        else:
            for place, name in places:
                mean = (reading.values[place] + last.values[place]) / 2
                self._expected[name] += mean * interval / SECOND
        if reading.topic == self._wiring.lead:
            if interval > 0:
                self._pace.note(interval)
            self._follow_pose(reading)

    def _follow_pose(self, reading: Reading) -> None:
        if reading.attitude is None and reading.position is None:
            return
        before, self._posed = self._posed, reading
        if before is None or (before.attitude is None) != (reading.attitude is None):
            self._restart(reading.stamp)
            return
        start, end = before.attitude or LEVEL, reading.attitude or LEVEL
        self._moved |= start != end
        turns = [turn(a, b) for a, b in zip(start, end, strict=True)]
        middle = start[0] + turns[0] / 2, start[1] + turns[1] / 2, start[2] + turns[2] / 2
        # From the angles' steps to turns about the body's axes.
        cr, sr = math.cos(middle[0]), math.sin(middle[0])
        level_turn = math.cos(middle[1]) * turns[2]
        self._seen["p"] += turns[0] - math.sin(middle[1]) * turns[2]
        self._seen["q"] += cr * turns[1] + sr * level_turn
        self._seen["r"] += cr * level_turn - sr * turns[1]
        if before.position is not None and reading.position is not None:
            for row, a, b in zip(rotation(middle), before.position, reading.position, strict=True):
                for name, share in zip("uvw", row, strict=True):
                    self._seen[name] += share * (b - a)
        if reading.stamp - self._started_at >= _WINDOW:
            self._close_window(reading)

    def _close_window(self, reading: Reading) -> None:
        for comparison, names, is_known in (
            (self._turns, self._angular, reading.attitude is not None),
            (self._travel, self._linear, reading.position is not None),
        ):
            seen = [self._seen[name] for name in names]
            if is_known and math.isfinite(sum(each * each for each in seen)):
                comparison.add([self._expected[name] for name in names], seen)
        self._restart(reading.stamp)
        if (ratio := self._clock_ratio()) is not None:
            self._clock_note = (
                f"the clock disagrees with the motion: the pose moves {ratio:.2f} times as far as "
                f"the velocities and stamps of '{self._wiring.lead}' say, and that spoils the "
                "model; a simulator that stamps with wall time, as Stonefish does, must run at "
                "real time, so lighten its scene or lower its step rate; otherwise check "
                "use_sim_time, `stamp`, time_unit and the velocities' `scale`"
            )

    def _restart(self, stamp: int) -> None:
        self._started_at = stamp
        self._expected = dict.fromkeys("uvwpqr", 0.0)
        self._seen = dict.fromkeys("uvwpqr", 0.0)

    def _contradicts_rates(self) -> bool:
        low, high = _FOLLOWING_RATIOS
        judged = self._turns.windows >= _WINDOWS_TO_JUDGE_ATTITUDE
        return judged and not low <= self._turns.ratio <= high

    def _clock_ratio(self) -> float | None:
        """A wrong clock stretches turns and travel alike, which a current or a scale does not."""
        ratios = [each.ratio for each in (self._turns, self._travel) if each.is_proportional]
        low, high = _CLOCK_RATIOS
        wrong = [low < ratio < high and abs(ratio - 1) > _CLOCK_TOLERANCE for ratio in ratios]
        return ratios[0] if wrong and all(wrong) else None
