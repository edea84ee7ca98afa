"""What the navigator has learnt of the sensor on one axis, and whether to believe a reading."""

import math
from dataclasses import dataclass
from enum import Enum, auto

from uncertain_dynamics.dynamics.fitting.recorder import LONGEST_GAP

GATE = 5.0  # deviations
PATIENCE = 3.0  # s for which rejected readings must agree with each other to overrule the filter
# So does a ramp: this many large steps away from the last good reading, which a vehicle could make.
_RAMP, _QUICK, _HARDEST_PULL = 3, 0.3, 2.0  # steps; s between them; m/s² or rad/s²
_RECENT = 1.3  # s within which the last reading says something about the next
_MEMORY = 300  # readings
_FIRST_COUNT = 5  # The first guess of the noise counts as so many readings.


class Judgement(Enum):
    """What to do with a reading."""

    REPEAT = auto()  # It is the last one again.
    USE = auto()
    DISTURBED = auto()  # It follows on from the last one, so it is the prediction that is wrong.
    REJECT = auto()
    RESTART = auto()  # It is the first, or the filter has been rejecting the truth.


@dataclass
class SensorModel:
    """The noise of one axis's sensor, and the innovation gate on its readings. Times are in s.

    Attributes:
        variance: Of its noise; NaN until there is a first guess.
        used_at: When a reading was last used.
        doubt: The squared error of rejected readings that agree, and so may yet prove true.
        missed: The integral of that error.
    """

    variance: float = math.nan
    used_at: float = -math.inf
    doubt: float = 0.0
    missed: float = 0.0
    _ramp: int = 0  # its steps so far
    _least_variance: float = 0.0
    _count: int = _FIRST_COUNT
    _last: float = math.nan
    _last_at: float = -math.inf
    _step: float = math.nan  # to the last reading
    _resolution: float = math.inf  # the least change between two readings
    _squared_change: float = 0.0  # the usual one between two readings
    _rejected_since: float | None = None

    def begin_segment(self) -> None:
        """Forget the readings, but not the noise."""
        self.used_at = self._last_at = -math.inf
        self._rejected_since, self.doubt = None, 0.0

    def guess(self, deviation: float) -> None:
        """Start from this noise, unless a smaller one was guessed or many readings have told."""
        if self._count < 4 * _FIRST_COUNT and not self.variance <= deviation**2:
            self.variance = self._squared_change = deviation**2
            self._least_variance = 1e-4 * deviation**2

    def judge(
        self, value: float, time: float, error: float, predicted_variance: float
    ) -> Judgement:
        """Take in a reading that is `error` away from a prediction."""
        step, waited = value - self._last, time - self._last_at
        was_rejected, is_recent = self._rejected_since is not None, waited < _RECENT
        # A sensor whose noise exceeds its resolution cannot stay still: it has frozen.
        if step == 0 and (waited < LONGEST_GAP or self._resolution**2 < self.variance):
            is_held = waited < LONGEST_GAP and not was_rejected
            return Judgement.REPEAT if is_held else Judgement.REJECT
        innovation = error**2 / (predicted_variance + self.variance)  # squared and normalised
        is_outside = innovation > GATE**2
        is_rejected = is_outside and self._rejects(step, waited, time, error)
        self._last, self._last_at, self._step = value, time, step
        if abs(step) > 0:
            self._resolution = min(self._resolution, abs(step))
        if is_rejected:
            return Judgement.REJECT
        first = self.used_at == -math.inf
        overruled = is_outside and self._rejected_since is not None
        self.used_at, self._rejected_since, self.doubt = time, None, 0.0
        if first or overruled:
            self.missed *= overruled
            return Judgement.RESTART
        if is_recent and not was_rejected:
            self._learn_noise(step, innovation)
        return Judgement.DISTURBED if is_outside else Judgement.USE

    def _rejects(self, step: float, waited: float, time: float, error: float) -> bool:
        """Judge a reading outside the gate by whether it agrees with the one before."""
        is_recent, is_small = waited < _RECENT, step**2 < GATE**2 * self._squared_change
        # A push changes the velocity step by step. A sensor's fault jumps once, or to and fro.
        goes_on = 0 < step * self._step < 2 * self._step**2
        agrees = (is_small or goes_on) if is_recent else self._rejected_since is not None
        is_pull = waited < _QUICK and not is_small and abs(step) < _HARDEST_PULL * waited
        if self._rejected_since is None:
            self._ramp = int(is_pull)
        else:
            self._ramp = (self._ramp + 1) * bool(self._ramp and is_pull and goes_on)
        if not agrees:
            self._rejected_since, self.missed = time, 0.0
        elif self._rejected_since is None:
            return False
        self.missed += error * min(waited, _RECENT)
        self.doubt = error**2 * (time > self._rejected_since)
        return time - self._rejected_since < PATIENCE and self._ramp < _RAMP

    def _learn_noise(self, step: float, innovation: float) -> None:
        """Desroziers's estimate: the mean product of the errors before and after an update."""
        self._count = min(self._count + 1, _MEMORY)
        self._squared_change += (step**2 - self._squared_change) / self._count
        self.variance *= 1 + (min(innovation, 9.0) - 1) / math.sqrt(self._count * _FIRST_COUNT * 2)
        # Whatever the model does, the noise is no more than the readings' own scatter.
        self.variance = max(min(self.variance, self._squared_change / 2), self._least_variance)
        self._squared_change = max(self._squared_change, 2 * self._least_variance)
