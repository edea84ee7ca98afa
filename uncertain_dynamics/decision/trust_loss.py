"""Tells a loss of trust from the other shifts of the trust task."""

from dataclasses import dataclass, field, replace
from math import ceil
from typing import Annotated

import numpy as np

from uncertain_dynamics.checkpoints.codec import given
from uncertain_dynamics.classifier.run_length import Report
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.decision.task_settings import TrustSettings

_BEFORE, _SINCE = 400, 2000  # samples: the comparison before an onset, and the oldest onset
_SETTLED = 0.85  # The share of trusted samples from which a model has finished its first learning.
_LEAST_FALL = 0.1


@dataclass
class TrustLoss:
    """Where the model is right also shifts as it learns, which is no change of the vehicle.

    So an onset counts only if the model had been reliable before it, and is less so since.

    Attributes:
        shares: The share of trusted samples in each recent batch, oldest first.
    """

    settings: Annotated[TrustSettings, given("trust")]
    shares: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._before = ceil(_BEFORE / self.settings.batch_size)
        self._kept = self._before + ceil(_SINCE / self.settings.batch_size)

    def judge(self, report: Report, share: float) -> Report:
        """Return a batch's report with only the onsets that count. `share` is the batch's own."""
        self.shares = [*self.shares, share][-self._kept :]
        shares = np.array(self.shares)
        counted = [self._fell_at(shares, len(shares) - 1 - age) for age in report.ages]
        probability = min(report.shift_probability, float(report.weights[counted].sum()))
        shifted = report.shifted and probability > report.shift_probability / 2
        return replace(report, shifted=shifted, shift_probability=probability)

    def _fell_at(self, shares: Floats, onset: int) -> bool:
        if onset < self._before:
            return False
        before = shares[onset - self._before : onset].mean()
        return bool(before >= _SETTLED and shares[onset:].mean() < before - _LEAST_FALL)
