"""Which batch began the present concept: the run-length posterior, and its alarms."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from uncertain_dynamics.checkpoints.codec import given, shaped
from uncertain_dynamics.classifier.settings import ClassifierSettings
from uncertain_dynamics.core.arrays import Floats

LogPrior: TypeAlias = Callable[[int], float]  # Of an expert's age.


@dataclass(frozen=True)
class Report:
    """What one batch did.

    Attributes:
        shifted: Whether this batch raised an alarm.
        weights: Each expert's weight, oldest first, (experts,). They sum to 1.
        ages: How many batches ago each expert started; 0 for this batch's.
        shift_probability: The probability that the concept changed after the last alarm.
        batches_ago: The most probable onset of the present concept; 0 for this batch.
    """

    shifted: bool
    weights: Floats
    ages: tuple[int, ...]
    shift_probability: float
    batches_ago: int


class ShiftAlarm(NamedTuple):
    """Whether a batch raised an alarm, and the probability of a shift that decided it."""

    raised: bool
    probability: float


class _Started(Protocol):
    @property
    def start(self) -> int: ...


Member = TypeVar("Member", bound=_Started)


@dataclass
class RunLengths(Generic[Member]):
    """The run-length posterior: each expert stands for "the concept began with my first batch".

    The experts are in the order of their starts, and `log_weights` are normalised.
    """

    settings: Annotated[ClassifierSettings, given("settings")]
    experts: list[Member] = field(default_factory=list)
    log_weights: Annotated[Floats, shaped("experts")] = field(default_factory=lambda: np.empty(0))
    batches: int = 0
    last_alarm: int = 0

    def __len__(self) -> int:
        return len(self.experts)

    @property
    def ages(self) -> tuple[int, ...]:
        """How many batches before the latest each expert started."""
        return tuple(self.batches - 1 - expert.start for expert in self.experts)

    def log_priors(self, log_prior: LogPrior | None) -> list[float]:
        """Return the user's prior as it will be after the next batch, (experts + 1,)."""
        if log_prior is None:
            return [0.0] * (len(self) + 1)
        return [log_prior(age + 1) for age in (*self.ages, -1)]

    def advance(self, experts: list[Member], scores: Floats, rows: int) -> None:
        """Take the updated experts and a new one last, with their log evidence for one batch."""
        log_survival = -rows / self.settings.rows_between_shifts
        log_onset = math.log(-math.expm1(log_survival))
        self.experts = list(experts)
        log_priors = np.concatenate([self.log_weights + log_survival, [log_onset]])
        self.log_weights = _normalised(log_priors + scores)
        self.batches += 1

    def drop_least_probable(self) -> int:
        """Drop one expert, but not the newest, which has had no time to show its worth."""
        dropped = int(self.log_weights[:-1].argmin())
        del self.experts[dropped]
        self.log_weights = _normalised(np.delete(self.log_weights, dropped))
        return dropped

    def incumbent(self) -> Member:
        """Return the best expert from before the last alarm: the one that a shift must beat."""
        if self.experts[0].start > self.last_alarm:
            # All experts from before that alarm were dropped, after a shift too small to alarm.
            self.last_alarm = self.experts[self.log_weights.argmax()].start
        eligible = sum(expert.start <= self.last_alarm for expert in self.experts)
        return self.experts[self.log_weights[:eligible].argmax()]

    def alarm(self, counted: list[bool]) -> ShiftAlarm:
        """Raise an alarm if enough weight lies on counted experts that started after the last."""
        weights = [
            math.exp(log_weight)
            for expert, log_weight, counts in zip(
                self.experts, self.log_weights.tolist(), counted, strict=True
            )
            if counts and expert.start > self.last_alarm
        ]
        probability = min(math.fsum(weights), 1.0)
        if probability > self.settings.alarm_probability:
            self.last_alarm = self.batches - 1
            return ShiftAlarm(True, probability)
        return ShiftAlarm(False, probability)

    def report(self, alarm: ShiftAlarm, weights: Floats) -> Report:
        """Return the report for the latest batch."""
        ages = self.ages
        onset = ages[int(self.log_weights.argmax())]
        return Report(alarm.raised, weights.copy(), ages, alarm.probability, onset)


def _normalised(log_weights: Floats) -> Floats:
    return np.asarray(log_weights - np.logaddexp.reduce(log_weights))
