"""Tells by its covariance when a filter's velocity was measured, and when it is only a guess."""

import math
from typing import Any

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.signals.screen import SLOWEST_SENSOR
from uncertain_dynamics.signals.settings import LINEAR

_NOTABLE_DRIFT, _MOST_DRIFT = 0.05, 0.2  # m/s
_STAIRS = 3.0  # times the step between two guesses, by which a reading corrects them
_MEMORY = 10  # steps


class Aiding:
    """One linear axis of a twist. Each reading lowers an EKF's variance, which otherwise rises.

    Between the readings of a slow DVL, and when that has no lock, the EKF goes on publishing. Its
    guesses would teach a vehicle that thrust does not move. The variance's size alone says nothing,
    since many drivers state a fixed one. Nor does a slight rise, which may follow the speed.
    """

    def __init__(self, axis: str) -> None:
        self._axis, self._place = axis, 7 * LINEAR.index(axis)
        self._aided = self._latest = 0, math.inf, math.nan  # a stamp, the variance and the value
        self._usual_steps = [0.0, 0.0]  # to a guess, and to a reading
        self._guesses = False

    def measured(self, value: float, twist: Any, stamp: int) -> float:
        """Return the value, or else the last reading if the filter only guesses between two.

        It raises RejectedError once surge has long had no reading. Other axes may never have one.
        """
        covariance = getattr(twist, "covariance", ())
        variance = float(covariance[self._place]) if len(covariance) > self._place else 0.0
        (last, before, earlier), (since, least, reading) = self._latest, self._aided
        self._latest = stamp, variance, value
        is_read = stamp < last or (stamp > last and not variance > before)
        if stamp != last and math.isfinite(step := abs(value - earlier)):
            self._usual_steps[is_read] += (step - self._usual_steps[is_read]) / _MEMORY
        if is_read:
            glide, correction = self._usual_steps
            is_stepped = correction > glide * (1 if self._guesses else _STAIRS)  # or it flickers
            self._guesses = is_stepped and before - least > _NOTABLE_DRIFT**2
            self._aided = self._latest
        elif stamp - since <= SLOWEST_SENSOR:
            return reading if self._guesses else value
        elif self._axis == "u" and variance - least > _MOST_DRIFT**2:
            cause = "the variance of u keeps rising, as in a filter whose DVL has no lock"
            raise RejectedError("invalid", f"{cause}; a `valid_field` would override that")
        return value
