"""Notices that the bottom or the surface stops the vehicle's heave.

Thrust then does nothing, as if a thruster had died or been reversed. But a fault moves the vehicle
the way of its error before an autopilot can answer, whereas a boundary only keeps it where it is.
"""

import math
from dataclasses import dataclass

import numpy as np

from uncertain_dynamics.dynamics.faults.condition import ConditionFilter, Window
from uncertain_dynamics.dynamics.fitting.buffer import Stretches
from uncertain_dynamics.dynamics.fitting.posterior import Posterior

# Deviations by which the heave falls short: to stay in contact, on arriving, and from a standstill.
_LEANING, _STOPPED, _PRESSED = 1.5, 3.0, 9.0
_ARRIVING, _AWAY = 0.2, 0.5  # m
_RECENT, _LASTING = 0.75, 0.95  # what a fading sum keeps after a window


@dataclass(frozen=True)
class Contact:
    """Whether the vehicle is held against the bottom or the surface. Distances are along w, in m.

    Attributes:
        travel: Of the last few seconds.
        load: The recent error in heave, in deviations, while it touches; else 0.
        height: Since it first touched. It fades, since a DVL's bias would add up.
    """

    travel: float = 0.0
    load: float = 0.0
    height: float = 0.0

    @property
    def touches(self) -> bool:
        """Whether it is held."""
        return self.load != 0

    def after(
        self, posterior: Posterior, estimate: ConditionFilter, window: Window, stretch: Stretches
    ) -> "Contact":
        """Take in a `window` that the `estimate` has measured on a `stretch`."""
        if (w := estimate.layout.slots[2]) < 0 or not (error := float(window.error[w])):
            return self
        start, end = float(stretch.start[0, w]), float(stretch.targets[0, 0, w])
        waves = math.sqrt(estimate.levels[2, w]) * posterior.noise_at(seconds=1)[w]
        usual = math.hypot(estimate.usual_error(posterior, window)[w], waves)
        load = float(np.clip(error / usual, -_PRESSED, _PRESSED))
        side, climb = -math.copysign(1, self.load or load), (start + end) / 2
        if self.touches:
            load, height = load + _RECENT * (self.load - load), _LASTING * self.height + climb
            stays = -side * load > _LEANING and abs(height) < _AWAY
            # It cannot be at the other boundary next. What moves neither way has failed.
            return Contact(side * _AWAY, load, height) if stays else Contact(self.travel + height)
        travel = _RECENT * self.travel + climb
        has_arrived = abs(load) > _STOPPED and side * travel > _ARRIVING
        is_pressed = abs(load) == _PRESSED and side * travel > -_ARRIVING / 4
        return Contact(travel, load * (abs(end) < abs(error) / 2 and (has_arrived or is_pressed)))
