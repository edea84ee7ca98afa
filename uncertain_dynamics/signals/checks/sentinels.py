"""Finds jumps, and the values that sensors send in place of a measurement, such as -32.768.

A jump is a step that dwarfs both the usual ones and those that follow it. A value that a signal
jumps to and away from is a spike. If it lasts or comes again, it is a sentinel.
"""

import math
import re
from collections import Counter, deque
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from uncertain_dynamics.core.arrays import LARGEST_VALUE
from uncertain_dynamics.signals.reading.signal import IMPOSSIBLE_SPEED, Signal
from uncertain_dynamics.signals.screen import (
    ENOUGH,
    JUMP_RATIO,
    LONGEST_REPEAT,
    NEGLIGIBLE,
    SLOWEST_SENSOR,
    UsualStep,
)
from uncertain_dynamics.signals.types import BACKLOG, SECOND, Reading
from uncertain_dynamics.signals.wiring import Wiring

_SPANS_TO_BE_WILD = 3  # beyond the range seen so far
_LONGEST_FIRST_DOUBT = 20 * SECOND
# What vehicles do, in SI units. An INS corrects its velocity in steps, at each fix.
_LARGEST_CORRECTION, _NOTABLE_SPEED, _FASTEST_USUAL_SPEED, _BRISK_ACCELERATION = 0.05, 1.0, 3.0, 0.5
# Commands jump by any amount, so theirs must look like a sentinel, or be out of all proportion.
_USUAL_DIGITS = re.compile(r"9{3,}|3276[78]|65535|214748364[78]|4294967295")
_LEAST_COMMAND_SENTINEL = 30.0
_PEAKS_FOR_USUAL_DIGITS, _PEAKS_FOR_ANY_DIGITS = 5, 1000
_MOST_REMEMBERED = 8
_ANY_IMPOSSIBLE = math.inf  # stands for all impossible speeds, among the sentinels


@dataclass
class Screened:
    """A reading, the reason to drop it if there is one, and whether a velocity jumped to it."""

    reading: Reading
    reason: str | None = None
    jumped: bool = False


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
        self._stamps: dict[str, int] = {}

    def mind_jumps(self) -> None:
        """Doubt even small first steps. Only resampling is harmed by one, so only it need wait."""
        for watch in self._all:
            watch.least_first_jump = _LARGEST_CORRECTION

    def notes(self, since: int | None = None) -> list[str]:
        """Name each sentinel, or only those of the signals that sent one after that stamp."""
        senders: dict[float, list[_Watch]] = {}
        for watch in self._all:
            for value in watch.sentinels if since is None or watch.dropped_at >= since else ():
                senders.setdefault(value, []).append(watch)
        return [_note(value, watches) for value, watches in senders.items()]

    def push(self, reading: Reading) -> list[Screened]:
        """Take one reading, and return those that are now judged, in their order."""
        entry = Screened(reading)
        self._held.append(entry)
        is_late = reading.stamp < self._stamps.get(reading.topic, reading.stamp)
        self._stamps[reading.topic] = reading.stamp
        if all(abs(value) <= LARGEST_VALUE for value in reading.values):
            for watch, value in zip(self._watches[reading.topic], reading.values, strict=True):
                # The step to a late reading is no jump, and the reading is dropped further on.
                if not is_late or watch.is_wild(value) or value in watch.sentinels:
                    watch.observe(entry, value)
        else:
            finite = all(math.isfinite(value) for value in reading.values)
            entry.reason = "out_of_range" if finite else "non_finite"
        if len(self._held) >= BACKLOG:
            return self.flush()
        for watch in self._all:
            since = watch.doubt[0][0].reading.stamp if watch.doubt else reading.stamp
            if abs(reading.stamp - since) > watch.patience:
                watch.judge()
        return [] if any(watch.doubt for watch in self._all) else self.flush()

    def flush(self) -> list[Screened]:
        """Settle every doubt by what is known, and return the readings that were held."""
        for watch in self._all:
            while watch.doubt:
                watch.judge()
        held, self._held = self._held, []
        return held


class _Watch:
    """One signal's good values so far. `doubt` holds a suspect value, and what has come since."""

    def __init__(self, signal: Signal) -> None:
        self.signal = signal
        self.sentinels: Counter[float] = Counter()
        self.dropped_at = 0
        self.doubt: list[tuple[Screened, float]] = []
        self.patience = SLOWEST_SENSOR  # for which the doubt may last
        self.usual, self.least_first_jump = UsualStep(), _NOTABLE_SPEED
        self._others: list[float] = []  # the doubt's values but the suspect, without repeats
        self._last: float | None = None
        self._low = self._high = 0.0
        self._stepped_at = deque([-math.inf] * 2, maxlen=2)  # when suspect values were kept
        self._spikes: deque[float] = deque(maxlen=_MOST_REMEMBERED)

    def observe(self, entry: Screened, value: float) -> None:
        """Accept a value, drop it, or keep it in doubt."""
        if value in self.sentinels and self._is_unlikely(value):
            self._drop(entry, value)
        elif self.doubt:
            self.doubt.append((entry, value))
            if value not in (self.doubt[0][1], *self._others[-1:]):
                self._others.append(value)
                if self._can_judge():
                    self.judge()
        elif self._is_suspect(value):
            self.doubt.append((entry, value))
        else:
            self._accept(value)

    def judge(self) -> None:
        """Settle the suspect value, and look again at whatever came after it."""
        (first, suspect), reach = self.doubt[0], self._reach()
        doubt, others, self.doubt, self._others = self.doubt, self._others, [], []
        run = next((n for n, (_, value) in enumerate(doubt) if value != suspect), len(doubt))
        lasts = doubt[run - 1][0].reading.stamp - first.reading.stamp > LONGEST_REPEAT * SECOND
        recurs = suspect in self._spikes or any(value == suspect for _, value in doubt[run:])
        step = abs(suspect - self._last) if self._last not in (None, suspect) else math.inf
        alone = step > reach and bool(others) and all(abs(x - suspect) > reach for x in others)
        stays = lasts and self._is_lasting_sentinel(suspect, alone, bool(others))
        if stays or (alone and recurs):
            if len(self.sentinels) >= _MOST_REMEMBERED:
                del self.sentinels[self.sentinels.most_common()[-1][0]]
            self._last = None if self._last == suspect else self._last
            for entry, _ in doubt[:run]:
                self._drop(entry, suspect)
        elif alone and (self.is_wild(suspect) or self._last is None):
            for entry, _ in doubt[:run]:
                entry.reason = entry.reason or "spike"
        else:
            reach = max(reach, _BRISK_ACCELERATION * self._interval(doubt, others, alone))
            self._keep([entry for entry, _ in doubt[:run]], suspect, reach < step < math.inf)
            self._stepped_at.append(first.reading.stamp)
        if alone:
            self._spikes.append(suspect)
        for entry, value in doubt[run:]:
            self.observe(entry, value)

    def is_wild(self, value: float) -> bool:
        """Whether a value is out of all proportion to those so far."""
        size, peak = abs(value), max(-self._low, self._high)
        if size < _LEAST_COMMAND_SENTINEL or size < _PEAKS_FOR_USUAL_DIGITS * peak:
            return False
        if value == self.signal.disabled:
            return False
        if self.signal.disabled and size > _PEAKS_FOR_USUAL_DIGITS * abs(self.signal.disabled):
            return True  # No PWM is that far from neutral.
        established = self.usual.count == self.usual.memory and size > _PEAKS_FOR_ANY_DIGITS * peak
        return established or bool(_USUAL_DIGITS.fullmatch(f"{size:.10g}".replace(".", "")))

    _is_suspect = _is_unlikely = is_wild

    def _interval(
        self, doubt: list[tuple[Screened, float]], others: list[float], alone: bool
    ) -> float:
        """Return the seconds between a slow sensor's readings, in which the vehicle moves on.

        A filter may hide them among quick rows. They then show as lasting steps that keep coming.
        """
        first, last = doubt[0][0].reading.stamp, doubt[-1][0].reading.stamp
        longer, pause = (first - stamp for stamp in self._stepped_at)
        keep_coming = pause <= SLOWEST_SENSOR and longer <= ENOUGH * SLOWEST_SENSOR
        hidden = pause if keep_coming and not alone else 0
        return max(hidden, (last - first) / len(others) if others[1:] else 0) / SECOND

    def _can_judge(self) -> bool:
        return True

    def _reach(self) -> float:
        """Return the largest step to or from the suspect value that is no jump."""
        return abs(self.doubt[0][1]) / 2

    def _is_lasting_sentinel(self, value: float, alone: bool, ended: bool) -> bool:
        return (alone or not ended) and self.is_wild(value)

    def _keep(self, entries: list[Screened], value: float, jumped: bool) -> None:
        self._accept(value)

    def _drop(self, entry: Screened, value: float) -> None:
        entry.reason = {0.0: "frozen", _ANY_IMPOSSIBLE: "out_of_range"}.get(value, "sentinel")
        self.sentinels[value] += 1
        self.dropped_at = entry.reading.stamp

    def _accept(self, value: float, jumped: bool = False) -> None:
        if self._last is None:
            self._low = self._high = value
        elif value != self._last:
            self.usual.note(0 if jumped else abs(value - self._last))
            self._low, self._high = min(self._low, value), max(self._high, value)
        self._last = value


class _Velocity(_Watch):
    """A velocity cannot jump, so any value may be a sentinel. The first knows of the `others`."""

    def __init__(self, signal: Signal) -> None:
        super().__init__(signal)
        self.others: list[_Velocity] = []

    def is_wild(self, value: float) -> bool:
        if not self.usual.known:
            return abs(value) >= IMPOSSIBLE_SPEED
        margin = _SPANS_TO_BE_WILD * (self._high - self._low)
        return not self._low - margin <= value <= self._high + margin

    def _is_suspect(self, value: float) -> bool:
        step, usual = abs(value - (self._last or 0.0)), self.usual
        if usual.known:
            self.patience = SLOWEST_SENSOR
            return step > max(JUMP_RATIO * usual.size, NEGLIGIBLE)
        # A DVL without lock may read zero, while the gyro shows that the vehicle moves.
        still = value == 0 and not usual.count and any(other.usual.count for other in self.others)
        may_lack_lock = still or (step >= _NOTABLE_SPEED and abs(value) < IMPOSSIBLE_SPEED)
        self.patience = _LONGEST_FIRST_DOUBT if may_lack_lock else SLOWEST_SENSOR
        return still or step >= (_NOTABLE_SPEED if self._last is None else self.least_first_jump)

    def _is_unlikely(self, value: float) -> bool:
        return self._last is None or abs(value - self._last) > 2 * self.usual.size

    def _can_judge(self) -> bool:
        suspect = self.doubt[0][1]
        goes_on = self._last is None and abs(self._others[-1] - suspect) < abs(suspect) / JUMP_RATIO
        return goes_on or len(self._others) > ENOUGH

    def _reach(self) -> float:
        self.others = []  # Zeros at the start are doubted once.
        # After a sentinel, the signal comes back. If not, a vehicle that was at rest has set off.
        is_possible = self.usual.known and abs(self.doubt[0][1]) < _FASTEST_USUAL_SPEED
        sets_off = is_possible and all(map(self.is_wild, self._others))
        values = [self.doubt[0][1]] * sets_off + self._others
        steps = [abs(after - before) for before, after in pairwise(values)]
        # A real acceleration persists, so steps of its size follow it.
        following = median(steps) if len(steps) > (not sets_off) else 0.0
        return JUMP_RATIO * max(self.usual.size, following) or math.inf

    def _is_lasting_sentinel(self, value: float, alone: bool, ended: bool) -> bool:
        """A rounded velocity can rest on any value, but hardly jumps to a whole number first."""
        if self.usual.known:
            return (alone or not ended) and (self.is_wild(value) or value == round(value))
        return alone or (not ended and (self.is_wild(value) or value == -1))

    def _keep(self, entries: list[Screened], value: float, jumped: bool) -> None:
        # A sentinel that a driver has turned into another frame is no longer one exact value.
        is_slow = self.usual.known and max(-self._low, self._high) < _FASTEST_USUAL_SPEED
        if is_slow and abs(value) >= IMPOSSIBLE_SPEED:
            for entry in entries:
                self._drop(entry, _ANY_IMPOSSIBLE)
            return
        harmless = min(_LARGEST_CORRECTION, self._high - self._low)
        jumped = jumped and abs(value - (self._last or 0.0)) > harmless
        entries[0].jumped |= jumped
        self._accept(value, jumped)


def _note(value: float, watches: list[_Watch]) -> str:
    names, first = ", ".join(watch.signal.name for watch in watches), watches[0].signal
    raw = value / (first.channel.factor or 1.0) + first.channel.offset
    sent, cure = f"read exactly {value:g}", f"invalid_value: {raw:.10g}"
    if value == _ANY_IMPOSSIBLE:
        sent, cure = f"jumped beyond {IMPOSSIBLE_SPEED:g}", "valid_field"
    return (
        f"{names} {sent} in {max(watch.sentinels[value] for watch in watches)} readings, which "
        f"were dropped as a sensor's sentinel; to be sure of it, set channels.{first.name}.{cure}"
    )
