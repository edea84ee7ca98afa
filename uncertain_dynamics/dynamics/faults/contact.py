"""Notices that the bottom or the surface stops the vehicle's heave.

Thrust then does nothing, as if a thruster had died or been reversed. But a fault moves the vehicle
the way of its error before an autopilot can answer, whereas a boundary only keeps it where it is.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from uncertain_dynamics.dynamics.faults.condition import LEAST_RESPONSE, ConditionFilter, Window
from uncertain_dynamics.dynamics.fitting.buffer import Stretches
from uncertain_dynamics.dynamics.fitting.posterior import Posterior
from uncertain_dynamics.dynamics.model.vehicle import BUOYANCY

# Deviations by which the heave falls short: to stay in contact, on arriving, and from a standstill.
_LEANING, _STOPPED, _PRESSED = 1.5, 3.0, 9.0
_ARRIVING, _AWAY = 0.2, 0.5  # m
_FREE = 3  # windows in which it moves under an error, which is then its own
_RECENT, _LASTING = 0.75, 0.95  # what a fading sum keeps after a window


@dataclass(frozen=True)
class Contact:
    """Whether the vehicle is held against the bottom or the surface. Distances are along z, in m.

    Attributes:
        travel: Of the last few seconds.
        load: The recent error in heave, in deviations, while it touches; else 0.
        height: Since it first touched. It fades, since a DVL's bias would add up.
        free: The recent windows in which it moved under an error, less the others.
    """

    travel: float = 0.0
    load: float = 0.0
    height: float = 0.0
    free: int = 0

    @property
    def touches(self) -> bool:
        """Whether it is held."""
        return self.load != 0

    def after(
        self, posterior: Posterior, estimate: ConditionFilter, window: Window, stretch: Stretches
    ) -> "Contact":
        """Take in a `window` that the `estimate` has measured on a `stretch`."""
        if (w := estimate.layout.slots[2]) < 0 or not window.error[w]:
            return self
        vertical = estimate.layout.places[0] @ stretch.frame[0, :, 2]
        motion = np.array([stretch.start[0], stretch.targets[0, 0], window.error])
        start, end, error = (motion @ vertical).tolist()
        waves = math.sqrt(estimate.levels[2, w]) * posterior.noise_at(seconds=1)[w]
        usual = math.hypot(estimate.usual_error(posterior, window)[w], waves)
        load = float(np.clip(error / usual, -_PRESSED, _PRESSED))
        side, climb = -math.copysign(1, self.load or load), (start + end) / 2
        if self.touches:
            load, height = load + _RECENT * (self.load - load), _LASTING * self.height + climb
            if abs(height) > _AWAY:
                return Contact(self.travel + height, free=2 * _FREE)
            # It cannot be at the other boundary next. What moves neither way has failed.
            return Contact(side * _AWAY, load * (-side * load > _LEANING), height)
        is_pushed, is_stopped = abs(load) > _STOPPED, abs(end) < abs(error) / 2
        was_moved = is_pushed and side * self.travel < 0  # by this very error
        travel = (_LASTING if was_moved else _RECENT) * self.travel + climb
        is_own = is_pushed and not is_stopped
        free = min(self.free + 1, 2 * _FREE) if is_own else max(self.free - 1, 0)
        has_arrived = is_pushed and side * travel > _ARRIVING
        is_pressed = abs(load) == _PRESSED and side * travel > -_ARRIVING / 4
        touches = is_stopped and free < _FREE and (has_arrived or is_pressed)
        return Contact(travel, load * touches, free=free)


def supported(
    posterior: Posterior, estimate: ConditionFilter, window: Window, stretch: Stretches
) -> Window:
    """Measure a `window` again, with the vertical force that leaves no error in heave.

    Heave, roll and pitch then say nothing, while the other axes still show their faults, unless
    the vehicle does not slide either, as on a deck.
    """
    slots, lift = estimate.layout.slots, estimate.lasting + BUOYANCY
    mean, response = estimate.mean.copy(), window.slopes[:, estimate.push].diagonal()
    mean[lift] += window.error[slots[2]] / max(response[slots[2]], LEAST_RESPONSE)
    window = replace(estimate, mean=mean).measured(posterior, stretch, window.is_still)
    speeds = abs(stretch.targets[0, 0]) / posterior.noise_at(seconds=1)
    slides = (speeds @ estimate.layout.places[0])[:2].max() > _STOPPED
    is_free = ~np.isin(range(len(window.error)), slots[2:5]) & slides
    slopes = window.slopes * is_free[:, None]
    slopes[:, lift] = 0.0
    return Window(window.error * is_free, slopes, window.is_still)
