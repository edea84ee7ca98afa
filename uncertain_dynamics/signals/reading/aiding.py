"""Tells by its covariance when a filter's velocity is no longer measured."""

import math
from typing import Any

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.signals.screen import SLOWEST_SENSOR

_MOST_DRIFT = 0.05  # m/s


class Aiding:
    """An EKF goes on publishing when its DVL has no lock, and its velocity then looks sound.

    But each reading lowers the variance of surge, which otherwise only rises. Its size alone says
    nothing, since many drivers state a fixed one.
    """

    def __init__(self) -> None:
        self._aided = self._latest = 0, math.inf  # a stamp, and the variance then

    def require(self, twist: Any, stamp: int) -> None:
        """Take the next twist, with or without a covariance. Raise RejectedError if unaided."""
        variance = float(next(iter(getattr(twist, "covariance", ())), 0.0))
        if stamp < self._latest[0] or (stamp > self._latest[0] and not variance > self._latest[1]):
            self._aided = stamp, variance
        self._latest, (since, least) = (stamp, variance), self._aided
        if stamp - since > SLOWEST_SENSOR and variance - least > _MOST_DRIFT**2:
            cause = "the variance of u keeps rising, as in a filter whose DVL has no lock"
            raise RejectedError("invalid", f"{cause}; a `valid_field` would override that")
