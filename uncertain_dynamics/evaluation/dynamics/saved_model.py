"""Holds a saved model's axes and units against a log."""

from pathlib import Path

import numpy as np

from uncertain_dynamics.checkpoints.folder import MismatchError
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.recordings.dataset import Dataset
from uncertain_dynamics.signals.frames import MIRRORED
from uncertain_dynamics.signals.settings import SignalSettings

_ROWS = 1000
_CLEARLY_BETTER = 0.7  # times the squared error
_OTHER_UNIT = 10.0  # times the size of a command


def require_same_unit(learnt: Floats, commands: Floats, source: Path | str) -> None:
    """Refuse commands that are all far larger or all far smaller than learnt, as PWM is than ±1."""
    small, large = sorted((abs(learnt), abs(commands)), key=np.median)
    # Commands that come near zero may only be those of a harder dive.
    if 0 < _OTHER_UNIT * small.max() < np.median(large) and small.max() < large.min():
        raise MismatchError(
            f"{source} has commands from {learnt.min():.4g} to {learnt.max():.4g}, but these are "
            f"from {commands.min():.4g} to {commands.max():.4g}; give their channels the `offset` "
            "and `scale` that lead to the same unit"
        )


def learnt_commands(learner: DynamicsLearner) -> Floats:
    """Return those in a vehicle model's buffer, and its neutral."""
    stored = learner.stored[:, learner.n_velocities :][:, : learner.n_thrusters]
    return np.vstack([stored, learner.posterior.model.neutral])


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
