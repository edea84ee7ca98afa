"""Notices a failure that an autopilot hides from a model with too little to go on.

A straight transit never shows what each thruster does by itself, so the model could explain any
error by its own doubt. One sign needs no model: in steady motion a thruster starts to work much
harder, and keeps on, while the vehicle gains speed on no axis.
"""

import numpy as np

from uncertain_dynamics.dynamics.timed.forecast import Belief
from uncertain_dynamics.dynamics.timed.model import DRAG
from uncertain_dynamics.dynamics.timed.stretches import PAST, Stretches

LASTING = 15  # windows
_STEADY, _TRANSITION = 20, 3  # windows before those
_HARDER = 1.2  # times the command
_VAGUE = 0.2  # A thruster that is known better than this is left to the diagnosis.
_IDLE = 0.5  # scatter, above which a thruster moves none of the axes that are modelled


def straining_thruster(belief: Belief, windows: Stretches) -> int | None:
    """Return the thruster that shows the sign in the latest windows, if one does."""
    count, thrusters = LASTING + _TRANSITION + _STEADY, belief.model.layout.n_thrusters
    watched = (belief.vagueness[:DRAG] > _VAGUE) & (belief.scatter[:DRAG] < _IDLE)
    if len(windows) < count or not watched.any():
        return None
    commands = windows.inputs[-count:, PAST:].mean(axis=1) - belief.model.input_centre
    before, now = commands[:_STEADY, :thrusters], commands[-LASTING:, :thrusters]
    usual = before.mean(axis=0)
    was_steady = abs(usual) > 10 * before.std(axis=0)
    harder = np.all(now * usual > _HARDER * usual**2, axis=0)
    speeds = windows.start[-count:]
    allowed = 1.03 * abs(speeds[:_STEADY].mean(axis=0)) + 2 * speeds[:_STEADY].std(axis=0)
    gained = np.any(abs(speeds[-LASTING // 3 :]).mean(axis=0) > allowed)
    found = watched & was_steady & harder
    return int(found.argmax()) if found.any() and not gained else None
