"""Which batch began the present concept: the run-length posterior (Adams & MacKay, 2007)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeAlias, TypeVar

import numpy as np

from uncertain_dynamics.arrays import Floats
from uncertain_dynamics.bayes.pool import Pool
from uncertain_dynamics.checkpoints import State, stored_array
from uncertain_dynamics.decision.settings import ClassifierSettings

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


class _Started(Protocol):
    @property
    def start(self) -> int: ...


Expert = TypeVar("Expert", bound=_Started)


class RunLengths(Pool[Expert], Generic[Expert]):
    """A pool in which each expert stands for "the concept began with my first batch"."""

    def __init__(self, settings: ClassifierSettings) -> None:
        super().__init__()
        self._settings = settings
        self.batches = 0
        self._last_alarm = 0

    @property
    def ages(self) -> tuple[int, ...]:
        """How many batches before the latest each expert started."""
        return tuple(self.batches - 1 - expert.start for expert in self.experts)

    def log_priors(self, log_prior: LogPrior | None) -> Floats:
        """Return the user's prior as it will be after the next batch, (experts + 1,)."""
        return np.array([log_prior(age + 1) if log_prior else 0.0 for age in (*self.ages, -1)])

    def advance(self, experts: list[Expert], scores: Floats, rows: int) -> None:
        """Take the updated experts and a new one last, with their log evidence for one batch."""
        log_survival = -rows / self._settings.rows_between_shifts
        self.experts = experts[:-1]
        self.log_weights = self.log_weights + log_survival
        self.add(experts[-1], np.log(-np.expm1(log_survival)))
        self.reweigh(scores)
        self.batches += 1

    def report(self, weights: Floats) -> Report:
        """Raise an alarm if enough weight lies on starts after the last one."""
        later = np.array([expert.start > self._last_alarm for expert in self.experts])
        probability = min(float(self.weights[later].sum()), 1.0)
        shifted = probability > self._settings.alarm_probability
        if shifted:
            self._last_alarm = self.batches - 1
        ages = self.ages
        return Report(shifted, weights, ages, probability, ages[int(self.log_weights.argmax())])

    def state(self) -> State:
        """Return all but the experts."""
        return {
            "batches": self.batches,
            "last_alarm": self._last_alarm,
            "log_weights": self.log_weights,
        }

    def restore(self, state: State, experts: list[Expert]) -> None:
        """Take up a stored state."""
        self.experts = experts
        self.log_weights = stored_array(state, "log_weights", len(experts))
        self.batches, self._last_alarm = int(state["batches"]), int(state["last_alarm"])
