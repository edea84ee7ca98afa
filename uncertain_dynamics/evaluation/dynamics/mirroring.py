"""Holds a saved model's axes against the motion in a log."""

import numpy as np

from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.recordings.dataset import Dataset
from uncertain_dynamics.signals.frames import MIRRORED
from uncertain_dynamics.signals.settings import SignalSettings

_ROWS = 1000
_CLEARLY_BETTER = 0.7  # times the squared error


def mirror_note(learner: DynamicsLearner, table: Dataset, settings: SignalSettings) -> str | None:
    """Name the setting to change, if the model fits the log better with y and z reversed."""
    rows = table[:: len(table) // _ROWS + 1]
    axes, context = (
        np.array([-1.0 if name in MIRRORED else 1.0 for name in names])
        for names in (settings.velocities, settings.context)
    )
    # Only the mirrored axes tell. The others are predicted alike both ways.
    weights = (axes < 0) / (rows.acceleration.var(axis=0) + 1e-12)
    errors = []
    for signs, others in ((abs(axes), abs(context)), (axes, context)):
        given = rows.context * others if settings.context else None
        mean = learner.predict(rows.velocity * signs, rows.thrust, context=given).mean
        errors.append(((mean - rows.acceleration * signs) ** 2).mean(axis=0) @ weights)
    if not errors[1] < _CLEARLY_BETTER * errors[0]:
        return None
    other = {"flu": "frd", "frd": "flu"}
    own = (learner.signals or {}).get("frame")
    recorded = next(filter(None, map(settings.axes_of, settings.velocities)), None)
    if own in other:
        cure = f"give the velocities' channels `axes: {other[recorded or own]}`"
    elif recorded:
        cure = f"set `frame: {other[settings.model_frame or recorded]}`"
    else:
        cure = "give the velocities' channels their `axes`, and set `frame` to the opposite"
    return f"the model fits this log better with y and z reversed; {cure}"
