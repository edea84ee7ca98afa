"""The current: a steady part for each dive, and a part that wanders. Both are horizontal."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.buffer import Stretches
from uncertain_dynamics.dynamics.fitting.recorder import NEW_DIVE

EPOCH = 60.0  # s over which the fit takes the current as constant
USUAL_CURRENT = 0.3  # m/s
WANDER_MEMORY = 300.0  # s
_NONE = 1e-3  # m/s
_WANDERS = (_NONE, 0.005, 0.015, 0.05, 0.15)  # m/s
_PRIOR_LOG_ODDS = 5.0  # Log odds that the data must overcome to show a current, or that it wanders.
_LEAST_TURNING = 0.09  # 1 - |mean heading vector|; headings spread over a quarter turn give 0.10


@dataclass(frozen=True)
class Sea:
    """The deviations of the two parts of the current, in m/s.

    Attributes:
        hidden: Where the data has shown none, that of a current which it has not ruled out.
    """

    steady: float = _NONE
    wander: float = _NONE
    hidden: float = 0.0

    @property
    def flows(self) -> bool:
        """Whether the data has shown a current."""
        return self.steady > _NONE

    def drift(self, least_wander: float) -> float:
        """Return the variance that a filter lets each component of the current gain in a second."""
        return 2 * max(self.wander, least_wander) ** 2 / WANDER_MEMORY

    def precision(self, clocks: Floats) -> Floats:
        """Return the inverse covariance of the (epochs, 2) currents at these times, flattened."""
        apart = abs(clocks[:, None] - clocks)
        dives = np.cumsum(np.diff(clocks, prepend=clocks[0]) > NEW_DIVE / 2)
        covariance = self.steady**2 * (dives[:, None] == dives)
        covariance = (
            covariance
            + self.wander**2 * np.exp(-apart / WANDER_MEMORY)
            + _NONE**2 * np.eye(len(clocks))
        )
        return np.kron(cho_solve(cho_factor(covariance), np.eye(len(clocks))), np.eye(2))


def epochs(stretches: Stretches) -> tuple[Floats, NDArray[np.int64]]:
    """Return the time of each epoch that has a stretch, and each stretch's epoch."""
    numbers, index = np.unique(stretches.clock // EPOCH, return_inverse=True)
    return numbers * EPOCH, index


def has_turned(stretches: Stretches) -> bool:
    """Whether the headings differ enough to tell a current from the vehicle's own drift."""
    headings = stretches.frame[stretches.has_attitude, 0, :2]
    return len(headings) > 0 and bool(1 - np.linalg.norm(headings.mean(axis=0)) > _LEAST_TURNING)


def likeliest(clocks: Floats, information: Floats, gradient: Floats) -> Sea:
    """Return the sea with the most evidence.

    With the model integrated out, the log likelihood is gradient·c - c·information·c / 2.
    """

    def log_evidence(sea: Sea) -> float:
        precision = sea.precision(clocks)
        factor = cho_factor(precision + information, check_finite=False)
        volume = np.log(np.linalg.cholesky(precision).diagonal() / factor[0].diagonal()).sum()
        fit = gradient @ cho_solve(factor, gradient, check_finite=False) / 2
        return float(fit + volume - _PRIOR_LOG_ODDS * (sea.flows + (sea.wander > _NONE)))

    # Too little evidence for a current is no evidence against it: see what a steady one could be.
    factor = cho_factor(Sea(USUAL_CURRENT).precision(clocks) + information, check_finite=False)
    latest = cho_solve(factor, np.eye(len(gradient))[:, -2:], check_finite=False)
    squares = (gradient @ latest) ** 2 + latest[-2:].diagonal()
    still = Sea(hidden=float(np.sqrt(squares.max())))
    return max([still, *(Sea(USUAL_CURRENT, wander) for wander in _WANDERS)], key=log_evidence)
