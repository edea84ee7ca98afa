"""What the navigator has learnt of the sensor on one axis, and whether to believe a reading."""

import math
from dataclasses import dataclass
from enum import Enum, auto

from uncertain_dynamics.signals.screen import LONGEST_REPEAT

GATE = 5.0  # deviations
PATIENCE = 3.0  # s for which rejected readings must agree with each other to overrule the filter
_RECENT = 1.1  # s within which the last reading says something about the next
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
    """

    variance: float = math.nan
    used_at: float = -math.inf
    _least_variance: float = 0.0
    _count: int = _FIRST_COUNT
    _last: float = math.nan
    _last_at: float = -math.inf
    _resolution: float = math.inf  # the least change between two readings
    _squared_change: float = 0.0  # the usual one between two readings
    _rejected_since: float | None = None

    def begin_segment(self) -> None:
        """Forget the readings, but not the noise."""
        self.used_at = self._last_at = -math.inf
        self._rejected_since = None

    def guess(self, deviation: float) -> None:
        """Start from this noise, unless some is already known."""
        if math.isnan(self.variance):
            self.variance = self._squared_change = deviation**2
            self._least_variance = 1e-4 * deviation**2

    def judge(
        self, value: float, time: float, error: float, predicted_variance: float
    ) -> Judgement:
        """Take in a reading that is `error` away from a prediction."""
        change, waited = abs(value - self._last), time - self._last_at
        # A sensor whose noise exceeds its resolution cannot stay still: it has frozen.
        if change == 0 and (waited < LONGEST_REPEAT or self._resolution**2 < self.variance):
            is_held = waited < LONGEST_REPEAT and self._rejected_since is None
            return Judgement.REPEAT if is_held else Judgement.REJECT
        self._last, self._last_at = value, time
        if change > 0:
            self._resolution = min(self._resolution, change)
        follows = waited < _RECENT and change**2 < GATE**2 * self._squared_change
        innovation = error**2 / (predicted_variance + self.variance)  # squared and normalised
        if innovation > GATE**2:
            if not follows:
                self._rejected_since = time if waited < _RECENT else self._rejected_since or time
            if self._rejected_since is not None and time - self._rejected_since < PATIENCE:
                return Judgement.REJECT
        first = self.used_at == -math.inf
        overruled = innovation > GATE**2 and self._rejected_since is not None
        self.used_at, self._rejected_since = time, None
        if first or overruled:
            return Judgement.RESTART
        if waited < _RECENT:
            self._learn_noise(change, innovation)
        return Judgement.DISTURBED if innovation > GATE**2 else Judgement.USE

    def _learn_noise(self, change: float, innovation: float) -> None:
        """Desroziers's estimate: the mean product of the errors before and after an update."""
        self._count = min(self._count + 1, _MEMORY)
        self._squared_change += (change**2 - self._squared_change) / self._count
        self.variance *= 1 + (min(innovation, 9.0) - 1) / math.sqrt(self._count * _FIRST_COUNT * 2)
        # Whatever the model does, the noise is no more than the readings' own scatter.
        self.variance = max(min(self.variance, self._squared_change / 2), self._least_variance)
        self._squared_change = max(self._squared_change, 2 * self._least_variance)
