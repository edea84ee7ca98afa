"""Finds the values that sensors send in place of a measurement, such as a DVL's -32.768.

A sentinel is a value that a signal jumps to, keeps or repeats exactly, and jumps away from.
"""

import math
import re
from collections import Counter, deque
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from uncertain_dynamics.core.arrays import LARGEST_VALUE
from uncertain_dynamics.signals.reading.signal import IMPOSSIBLE_SPEED
from uncertain_dynamics.signals.types import SECOND, Reading
from uncertain_dynamics.signals.wiring import Signal, Wiring

_JUMP_RATIO = 10  # usual steps
_STEPS_TO_JUDGE = 5
_STEP_MEMORY = 200
_SPANS_TO_BE_WILD = 3  # beyond the range seen so far
_LONGEST_SPIKE = SECOND // 2
_LONGEST_DOUBT = 5 * SECOND // 2
_LONGEST_FIRST_DOUBT = 20 * SECOND
# Before a velocity has a usual step, all there is to go by is what vehicles do, in SI units.
_NOTABLE_SPEED, _FASTEST_USUAL_SPEED = 1.0, 3.0
# Commands jump by any amount, so theirs must look like a sentinel, or be out of all proportion.
_USUAL_DIGITS = re.compile(r"9{3,}|3276[78]|65535|214748364[78]|4294967295")
_LEAST_COMMAND_SENTINEL = 30.0
_PEAKS_FOR_USUAL_DIGITS, _PEAKS_FOR_ANY_DIGITS = 5, 1000
_MOST_REMEMBERED = 8
_MOST_HELD = 20_000


@dataclass
class Screened:
    """A reading, and the reason to drop it, if there is one."""

    reading: Reading
    reason: str | None = None


class Sentinels:
    """Holds readings back only while one of their values is in doubt."""

    def __init__(self, wiring: Wiring) -> None:
        self._watches = {
            topic: [(_Velocity if s.role == "velocity" else _Watch)(s) for s in each.signals]
            for topic, each in wiring.inputs.items()
        }
        self._all = [watch for watches in self._watches.values() for watch in watches]
        first, *others = (watch for watch in self._all if isinstance(watch, _Velocity))
        first.others = others
        self._held: list[Screened] = []

    def notes(self, since: int | None = None) -> list[str]:
        """Name each sentinel, or only those of the signals that sent one after that stamp."""
        senders: dict[float, list[_Watch]] = {}
        recent = [watch for watch in self._all if since is None or watch.dropped_at >= since]
        for watch in recent:
            for value in watch.sentinels:
                senders.setdefault(value, []).append(watch)
        return [
            f"{watch.signal.name} jumped beyond {IMPOSSIBLE_SPEED:g} in {watch.impossible} "
            "readings, which were dropped; if its sensor marks bad readings, set "
            f"channels.{watch.signal.name}.valid_field or invalid_value"
            for watch in recent
            if watch.impossible
        ] + [
            f"{', '.join(watch.signal.name for watch in watches)} read exactly {value:g} in "
            f"{max(watch.sentinels[value] for watch in watches)} readings, which were dropped as a "
            f"sensor's sentinel; to be sure of it, set channels.{watches[0].signal.name}."
            f"invalid_value: {watches[0].raw(value):.10g}"
            for value, watches in senders.items()
        ]

    def push(self, reading: Reading) -> list[Screened]:
        """Take one reading, and return those that are now judged, in their order."""
        entry = Screened(reading)
        self._held.append(entry)
        if all(abs(value) <= LARGEST_VALUE for value in reading.values):
            for watch, value in zip(self._watches[reading.topic], reading.values, strict=True):
                watch.observe(entry, value)
        else:
            finite = all(math.isfinite(value) for value in reading.values)
            entry.reason = "out_of_range" if finite else "non_finite"
        if len(self._held) >= _MOST_HELD:
            return self.flush()
        doubtful = [watch for watch in self._all if watch.doubt]
        for watch in doubtful:
            if abs(reading.stamp - watch.doubt[0][0].reading.stamp) > watch.patience:
                watch.give_up()
        return [] if any(watch.doubt for watch in doubtful) else self.flush()

    def flush(self) -> list[Screened]:
        """Settle every doubt by what is known, and return the readings that were held."""
        for watch in self._all:
            while watch.doubt:
                watch.give_up()
        held, self._held = self._held, []
        return held


class _Watch:
    """One signal's good values so far. `doubt` holds a suspect value, and what has come since."""

    def __init__(self, signal: Signal) -> None:
        self.signal = signal
        self.sentinels: Counter[float] = Counter()
        self.impossible = 0
        self.dropped_at = 0
        self.doubt: list[tuple[Screened, float]] = []
        self.steps = 0
        self._last: float | None = None
        self._usual_step = self._low = self._high = 0.0
        self._spikes: deque[float] = deque(maxlen=_MOST_REMEMBERED)
        self._dropping = False

    @property
    def patience(self) -> int:
        """For how many nanoseconds the present doubt may last."""
        return _LONGEST_DOUBT

    def raw(self, value: float) -> float:
        """Return a value as the sensor sent it."""
        return value / (self.signal.channel.factor or 1.0) + self.signal.channel.offset

    def observe(self, entry: Screened, value: float) -> None:
        """Accept a value, drop it, or keep it in doubt."""
        if self.doubt:
            self.doubt.append((entry, value))
            if value != self.doubt[0][1]:
                self._judge()
        elif value in self.sentinels and (self._dropping or self._is_unlikely(value)):
            self._drop(entry, value)
        elif self._is_suspect(value):
            self.doubt.append((entry, value))
        else:
            self._accept(value)

    def give_up(self) -> None:
        """Settle a doubt that has lasted too long."""
        self._close("sentinel" if self._is_lasting_sentinel(self.doubt[0][1]) else None)

    def _is_wild(self, value: float) -> bool:
        size, peak = abs(value), max(-self._low, self._high)
        if size < _LEAST_COMMAND_SENTINEL or size < _PEAKS_FOR_USUAL_DIGITS * peak:
            return False
        if value == self.signal.disabled:
            return False
        if self.signal.disabled and size > _PEAKS_FOR_USUAL_DIGITS * abs(self.signal.disabled):
            return True  # No PWM is that far from neutral.
        digits = f"{size:.10g}".replace(".", "")
        established = self.steps >= _STEP_MEMORY and size > _PEAKS_FOR_ANY_DIGITS * peak
        return established or bool(_USUAL_DIGITS.fullmatch(digits))

    def _is_suspect(self, value: float) -> bool:
        return self._is_wild(value)

    def _is_unlikely(self, value: float) -> bool:
        return self._is_wild(value)

    def _is_lasting_sentinel(self, value: float) -> bool:
        return self._is_wild(value)

    def _is_impossible(self, value: float) -> bool:
        return False

    def _judge(self) -> None:
        """The suspect value has ended. It was no measurement if the signal jumped back."""
        (first, suspect), (entry, value) = self.doubt[0], self.doubt[-1]
        went, came = suspect - (self._last or 0.0), suspect - value
        if went * came <= 0 or abs(came) < abs(went) / 2:
            self._close(None)
        elif suspect in self._spikes:
            self._close("sentinel")
        elif entry.reading.stamp - first.reading.stamp > _LONGEST_SPIKE and len(self.doubt) > 2:
            self._close("sentinel" if self._is_lasting_sentinel(suspect) else None)
        else:
            self._spikes.append(suspect)
            self._close("spike" if self._is_wild(suspect) else None)

    def _close(self, verdict: str | None) -> None:
        """Apply a verdict to the suspect value, and look again at whatever came after it."""
        doubt, self.doubt = self.doubt, []
        suspect = doubt[0][1]
        if verdict == "sentinel" and len(self.sentinels) >= _MOST_REMEMBERED:
            del self.sentinels[self.sentinels.most_common()[-1][0]]
        for entry, value in doubt:
            if value != suspect:
                self.observe(entry, value)
            elif verdict == "sentinel":
                self._drop(entry, value)
            elif verdict:
                entry.reason = entry.reason or verdict
            elif self._is_impossible(value):
                entry.reason = entry.reason or "out_of_range"
                self.impossible += 1
                self.dropped_at = entry.reading.stamp
            else:
                self._accept(value)

    def _drop(self, entry: Screened, value: float) -> None:
        entry.reason = "sentinel" if value else "frozen"
        self.sentinels[value] += 1
        self.dropped_at, self._dropping = entry.reading.stamp, True

    def _accept(self, value: float) -> None:
        if self._last is None:
            self._low = self._high = value
        elif step := abs(value - self._last):
            if self.steps >= _STEPS_TO_JUDGE:
                step = min(step, _JUMP_RATIO * self._usual_step)
            self.steps = min(self.steps + 1, _STEP_MEMORY)
            self._usual_step += (step - self._usual_step) / self.steps
            self._low, self._high = min(self._low, value), max(self._high, value)
        self._last, self._dropping = value, False


class _Velocity(_Watch):
    """A velocity cannot jump, so any value may be a sentinel. The first knows of the `others`."""

    def __init__(self, signal: Signal) -> None:
        super().__init__(signal)
        self.others: list[_Velocity] = []

    @property
    def patience(self) -> int:
        if self.steps < _STEPS_TO_JUDGE and abs(self.doubt[0][1]) < IMPOSSIBLE_SPEED:
            return _LONGEST_FIRST_DOUBT
        return _LONGEST_DOUBT

    def give_up(self) -> None:
        self.others = []
        super().give_up()

    def _is_wild(self, value: float) -> bool:
        if self.steps < _STEPS_TO_JUDGE:
            return abs(value) >= IMPOSSIBLE_SPEED
        margin = _SPANS_TO_BE_WILD * (self._high - self._low)
        return not self._low - margin <= value <= self._high + margin

    def _is_suspect(self, value: float) -> bool:
        step = abs(value - (self._last or 0.0))
        if self.steps >= _STEPS_TO_JUDGE:
            return step > _JUMP_RATIO * self._usual_step
        # A DVL without lock may read zero, while the gyro shows that the vehicle moves.
        still = value == 0 and not self.steps and any(other.steps for other in self.others)
        return still or step >= _NOTABLE_SPEED

    def _is_unlikely(self, value: float) -> bool:
        return self._last is None or abs(value - self._last) > 2 * self._usual_step

    def _is_lasting_sentinel(self, value: float) -> bool:
        """A rounded velocity can rest on any value, but hardly jumps to a whole number first."""
        if sum(each == value for _, each in self.doubt) < 2:
            return False
        if self.steps < _STEPS_TO_JUDGE:
            return self._is_wild(value) or value == -1
        return self._is_wild(value) or value == round(value)

    def _is_impossible(self, value: float) -> bool:
        """A sentinel that a driver has turned into another frame is no longer one exact value."""
        peak = max(-self._low, self._high)
        known = self.steps >= _STEPS_TO_JUDGE and peak < _FASTEST_USUAL_SPEED
        return known and abs(value) >= IMPOSSIBLE_SPEED

    def _judge(self) -> None:
        if self.steps >= _STEPS_TO_JUDGE:
            return super()._judge()
        # There is no usual step yet, so the values that follow must supply one.
        suspect = self.doubt[0][1]
        rest = [value for _, value in self.doubt if value != suspect]
        nearest = min(abs(value - suspect) for value in rest)
        steps = [abs(after - before) for before, after in pairwise(rest) if after != before]
        if nearest < abs(suspect) / _JUMP_RATIO:
            return self._close(None)
        if len(steps) < _STEPS_TO_JUDGE:
            return None
        self.others = []
        if nearest <= _JUMP_RATIO * median(steps):
            return self._close(None)
        if self._last == suspect:
            self._last = None
        self._spikes.append(suspect)
        return self._close("sentinel" if len(self.doubt) - len(rest) > 1 else "spike")
