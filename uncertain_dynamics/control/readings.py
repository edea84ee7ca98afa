"""How often each axis's sensor is read, and whether it has stopped, as its repeats show."""

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.allocation import Mask
from uncertain_dynamics.signals.screen import RESTING_STEPS

LONGEST_PERIOD = 1.0  # s between steps
_MEMORY = 10  # intervals
_MISSED = 2.0  # intervals, after which a reading is overdue
_LEAST_DROP = 0.05  # m/s or rad/s, from which a reading does not step to exactly 0 by itself


class Readings:
    """What the measured velocities have shown so far. Arrays are (velocities,), and times in s.

    Attributes:
        period: The usual time between steps.
        ages: Since each reading last changed.
        dropped: It has just jumped to exactly 0, as a DVL's does without lock.
    """

    def __init__(self, axes: int) -> None:
        self.period, self.dropped = 0.0, np.zeros(axes, bool)
        self.ages, self._intervals, self._counts, self._latest = np.zeros((4, axes))
        self._steps, self._least_steps = np.full((2, axes), np.inf)

    @property
    def intervals(self) -> Floats:
        """The usual time between readings. Until one has been seen, it is the wait so far."""
        return np.where(self._counts, self._intervals, np.minimum(self.ages, LONGEST_PERIOD))

    @property
    def frozen(self) -> Mask:
        """The axes that are overdue and stopped dead. A vehicle settles in ever smaller steps.

        A reading of 0 may only be within the sensor's dead band.
        """
        is_overdue = (self.ages > _MISSED * self._intervals) & (self._latest != 0)
        return np.asarray(is_overdue & (self._steps > RESTING_STEPS * self._least_steps))

    @property
    def steps(self) -> Floats:
        """By how much each reading has just changed."""
        return np.where(self.ages, 0.0, self._steps)

    def resume(self, velocity: Floats) -> None:
        """Go on from this reading after a break. The sensors are still the same."""
        self._latest, self._steps = velocity, self._least_steps
        self.ages, self.dropped = np.zeros(len(velocity)), np.zeros(len(velocity), bool)

    def add(self, velocity: Floats, dt: float) -> None:
        """Take in the readings of the step that comes `dt` after the last."""
        steps, waited = abs(velocity - self._latest), self.ages + dt
        moved = steps > 0
        self.period += (dt - self.period) / (_MEMORY if self.period else 1)
        self._counts = np.minimum(self._counts + moved, _MEMORY)
        shares = moved / np.maximum(self._counts, 1)
        self._intervals = self._intervals + shares * (
            np.minimum(waited, LONGEST_PERIOD) - self._intervals
        )
        self.dropped = (velocity == 0) & (steps > np.maximum(_LEAST_DROP, 4 * self._steps))
        self._steps = np.where(moved, steps, self._steps)
        self._least_steps = np.minimum(self._least_steps, self._steps)
        self._latest, self.ages = velocity, waited * ~moved
