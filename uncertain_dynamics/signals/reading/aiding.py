"""Tells by its covariance when a filter's velocity was measured, and when it is only a guess."""

import math
from typing import Any

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.signals.screen import SLOWEST_SENSOR
from uncertain_dynamics.signals.settings import LINEAR

_MOST_DRIFT = 0.05  # m/s


class Aiding:
    """One linear axis of a twist. Each reading lowers an EKF's variance, which otherwise rises.

    Between the readings of a slow DVL, and when that has no lock, the EKF goes on publishing. Its
    guesses would teach a vehicle that thrust does not move. The variance's size alone says nothing,
    since many drivers state a fixed one.
    """

    def __init__(self, axis: str) -> None:
        self._axis, self._place = axis, 7 * LINEAR.index(axis)
        self._aided = self._latest = 0, math.inf  # a stamp, and the variance then
        self._reading, self._drifts = math.nan, False

    def measured(self, value: float, twist: Any, stamp: int) -> float:
        """Return the value, or else the last reading if the filter drifts between two.

        It raises RejectedError once surge has long had no reading. Other axes may never have one.
        """
        covariance = getattr(twist, "covariance", ())
        variance = float(covariance[self._place]) if len(covariance) > self._place else 0.0
        (last, before), (since, least) = self._latest, self._aided
        self._latest = stamp, variance
        if stamp < last or (stamp > last and not variance > before):
            self._drifts = before - least > _MOST_DRIFT**2
            self._aided, self._reading = self._latest, value
        elif stamp - since <= SLOWEST_SENSOR:
            return self._reading if self._drifts else value
        elif self._axis == "u" and variance - least > _MOST_DRIFT**2:
            cause = "the variance of u keeps rising, as in a filter whose DVL has no lock"
            raise RejectedError("invalid", f"{cause}; a `valid_field` would override that")
        return value
