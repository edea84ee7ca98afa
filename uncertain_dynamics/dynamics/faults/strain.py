"""Notices a failure that an autopilot hides from a model with too little to go on.

A straight transit never shows what each thruster does by itself, so the model could explain any
error by its own uncertainty. One sign needs no model: in steady motion a thruster starts to work
much harder, and keeps on, while the vehicle gains speed on no axis.
"""

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.dynamics.fitting.buffer import PAST, Stretches
from uncertain_dynamics.dynamics.fitting.posterior import Posterior

LASTING = 15  # windows
_STEADY, _TRANSITION = 20, 3  # windows before those
_HARDER = 1.2  # times the command
_SAME = 0.1  # of a command, or of the largest speed, within which it counts as unchanged
_IDLE = 0.5  # scatter, above which a thruster moves none of the axes that are modelled


def _unvaried(posterior: Posterior) -> NDArray[np.bool_]:
    """Tell which thrusters have had one and the same command in nearly all of the buffer."""
    model, buffer = posterior.model, posterior.fit.stretches
    commands = (buffer.inputs.mean(axis=1) - model.input_centre)[:, : model.layout.n_thrusters]
    low, usual, high = np.quantile(commands, [0.15, 0.5, 0.85], axis=0)
    return np.asarray(high - low < _SAME * abs(usual))


def straining_thruster(posterior: Posterior, windows: Stretches) -> int | None:
    """Return the thruster that shows the sign in the latest windows, if one does."""
    count, thrusters = LASTING + _TRANSITION + _STEADY, posterior.model.layout.n_thrusters
    if len(windows) < count:
        return None
    commands = windows.inputs[-count:, PAST:].mean(axis=1) - posterior.model.input_centre
    before, now = commands[:_STEADY, :thrusters], commands[-LASTING:, :thrusters]
    usual = before.mean(axis=0)
    was_steady = abs(usual) > 10 * before.std(axis=0)
    harder = np.all(now * usual > _HARDER * usual**2, axis=0)
    speeds = windows.start[-count:]
    allowed = 1.03 * abs(speeds[:_STEADY].mean(axis=0)) + 2 * speeds[:_STEADY].std(axis=0)
    # A failure swings the vehicle briefly, and a turn for long.
    swung = abs(speeds[-LASTING - _TRANSITION :]).mean(axis=0) > allowed + _SAME * allowed.max()
    gained = swung.any() or np.any(abs(speeds[-LASTING // 3 :]).mean(axis=0) > allowed)
    was_straight = speeds[:_STEADY].std(axis=0).max() < _SAME / 2 * allowed.max()
    found = was_steady & harder & was_straight & (posterior.fit.scatter[:thrusters] < _IDLE)
    if gained or not found.any():
        return None
    found &= _unvaried(posterior)
    return int(found.argmax()) if found.any() else None
