"""Tells an outside force from a changed vehicle, when errors last that no condition explains.

A snag, the bottom or the deck keeps the vehicle in its place, and such motion must not be learnt.
A changed vehicle moves as freely as before, and its errors follow its commands.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.faults.condition import WINDOW
from uncertain_dynamics.dynamics.faults.onsets import OLDEST
from uncertain_dynamics.dynamics.fitting.buffer import Stretches
from uncertain_dynamics.dynamics.fitting.posterior import Posterior
from uncertain_dynamics.dynamics.model.terms import Layout

_WILD, _LEAST_WILD = 5.0, 0.06  # deviations, and scales
_LASTING, _AMONG = 5, 20  # wild windows
_OVER = 1  # wild window among half as many
_TELLING = 30  # windows, before which the two are not told apart
_SWING, _BACK = 4, 0.5  # A wave pushes back within so many windows, with this share of its push.
_CHANGED = 0.4  # of the windows are wild on an axis of a changed vehicle
_HEAVING = 0.12  # of the windows are wild upward, and as many downward, in waves
_MOVING, _TRAVELLING = 0.3, 0.25  # of an axis's usual spread; of the largest scale
_EXPLAINED = 0.7  # R², of the errors' changes by those of the thrusts and velocities


@dataclass(frozen=True)
class Restraint:
    """The latest windows' errors.

    Attributes:
        errors: Each over the size at which it is wild.
        age: Windows since the wild ones began, while they last; else 0.
    """

    errors: Annotated[Floats, shaped(None, "velocities")]
    age: int = 0

    def cleared(self) -> "Restraint":
        """Return one with no errors, which does not act."""
        return Restraint(self.errors[:0])

    def after(
        self, posterior: Posterior, error: Floats, usual: Floats, has_suspect: bool
    ) -> "Restraint":
        """Add a window's error, given its `usual` size. A suspect gets time to be named."""
        limit = np.maximum(_WILD * usual, _LEAST_WILD * posterior.model.velocity_scale)
        errors = np.vstack([self.errors[1 - OLDEST :], error / limit])
        unswung = _without_waves(errors, posterior.model.layout)
        lasts = np.sum(abs(unswung[-_AMONG // 2 :]).max(axis=1) > 1) > _OVER
        if self.age:
            return Restraint(errors, self.age + 1) if lasts else self.cleared()
        # A glitch of a sensor is undone within three windows, as is a short wave on any axis.
        lasting = median_filter(unswung, size=(3, 1), origin=(1, 0), mode="constant")
        wild = abs(lasting[-_AMONG:]).max(axis=1) > 1
        begins = lasts and wild.sum() >= _LASTING * (1 + has_suspect)
        return Restraint(errors, int(len(wild) - wild.argmax() + 1) * bool(begins))

    def holds_in_place(self, posterior: Posterior, windows: Stretches) -> bool:
        """Whether it acts, and may be keeping the vehicle where it is."""
        if self.age < _TELLING:
            return self.age > 0
        model, latest = posterior.model, windows[-_TELLING:]
        linear = model.layout.places[0]
        if not linear.any():
            return bool(abs(latest.start.mean(axis=0) / model.velocity_scale).max() < _TRAVELLING)
        way = latest.start @ linear
        if latest.has_attitude.all():
            way = np.einsum("ni,nij->nj", way, latest.frame)
        least = _TRAVELLING * (model.velocity_scale @ linear).max()
        return bool(np.linalg.norm(way.mean(axis=0)) < least)

    def is_another_vehicle(self, posterior: Posterior, windows: Stretches) -> bool:
        """Whether the wild axes manoeuvre, and their errors follow the commands and the motion."""
        model, count = posterior.model, min(self.age, len(windows), len(self.errors))
        size = model.layout.n_thrusters + model.layout.n_velocities
        if count < min(max(_TELLING, 2.5 * size), OLDEST):
            return False
        errors, latest = self.errors[-count:], windows[-count:]
        wild = np.mean(abs(_without_waves(errors, model.layout)) > 1, axis=0) > _CHANGED
        # An autopilot answers waves, and so their errors follow the commands too.
        heave = errors @ model.layout.places[0][:, 2]
        if min(np.mean(heave > 1), np.mean(heave < -1)) > _HEAVING or not wild.any():
            return False
        then, buffer = latest.start[abs(errors).max(axis=1) > 1], posterior.fit.stretches.start
        # Steady motion, as under a load, would teach a far poorer model than the one given up.
        spread, usual = (np.subtract(*np.percentile(v, [75, 25], axis=0)) for v in (then, buffer))
        if (spread < _MOVING * usual)[wild].any():
            return False
        inputs, condition = latest.inputs.transpose(1, 2, 0), latest.condition.T
        thrusts = model.drives(inputs, condition, 1, ticks_per_step=WINDOW[0])[0].T
        causes = np.hstack([thrusts[:, -model.layout.n_thrusters :], latest.start])
        causes, effects = np.diff(causes, axis=0), np.diff(errors[:, wild], axis=0)
        left = effects - causes @ np.linalg.lstsq(causes, effects, rcond=None)[0]
        freedom = max(1 - size / len(causes), 1e-9)
        return bool(np.sum(left**2) / freedom < (1 - _EXPLAINED) * np.sum(effects**2))


def _without_waves(errors: Floats, layout: Layout) -> Floats:
    """Return (windows, velocities) errors with 0 for those that go to and fro, unless in yaw."""
    up, down = maximum_filter1d([errors, -errors], 2 * _SWING + 1, axis=1)
    is_swing = np.where(errors > 0, down, up) > _BACK * abs(errors)
    return np.where(is_swing & np.isin(range(layout.n_velocities), layout.slots[:5]), 0.0, errors)
