"""One job of the learner: take new pieces into the buffer, and fit the model to it again."""

import logging
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting import selection
from uncertain_dynamics.dynamics.fitting.buffer import (
    HORIZONS,
    INSTANTS_PER_STRETCH,
    SECONDS,
    Instants,
    Stretches,
)
from uncertain_dynamics.dynamics.fitting.fit import FIRST_DAMPING, Fit
from uncertain_dynamics.dynamics.fitting.loss import FEW
from uncertain_dynamics.dynamics.fitting.neutral import found_neutral
from uncertain_dynamics.dynamics.fitting.prior import Prior
from uncertain_dynamics.dynamics.fitting.recorder import NEW_DIVE
from uncertain_dynamics.dynamics.fitting.regression import regressed
from uncertain_dynamics.dynamics.fitting.restoring import with_restoring
from uncertain_dynamics.dynamics.fitting.rollouts import improved, quickened, with_longest_stride
from uncertain_dynamics.dynamics.fitting.scaling import is_outgrown
from uncertain_dynamics.dynamics.fitting.sensitivity import predicted
from uncertain_dynamics.dynamics.model.actuators import OFFSET
from uncertain_dynamics.dynamics.model.terms import Layout
from uncertain_dynamics.dynamics.model.vehicle import BUOYANCY

_LOG = logging.getLogger(__name__)
_TELLING = 80  # stretches, by which the motion should have shown the neutral commands
_DISPLACED = 2 * INSTANTS_PER_STRETCH  # instants, by each new stretch
_TURNOVER = 0.3  # of the buffer is new before the kernel's points are chosen again
# A step is a job's last if it lowers the loss by less than this, for each stretch and each step so
# far. The noise and the prior move with every step, so small gains could go on for long.
_SETTLED = 0.003 * len(HORIZONS)
_STEP_BUDGET = 600  # stretches times steps in one job
_MOST_STEPS = 8
_WORSE_THAN_HOLDING = 1.05
_LEARNABLE = 0.8  # of its errors since a change, that a fit may keep without forgetting
_SUDDEN = 0.15  # A step this large in a thrust or the drag, between stretches, came from an alarm.
_LEAST_EVIDENCE = 0.1  # of the buffer, on each side of such a step
_CLEARLY_BETTER, _NO_WORSE = 0.97, 1.05  # times the errors: on average, and on each axis


@dataclass(frozen=True)
class Revision:
    """What a change of the vehicle means for stretches that were stored before it was known.

    Attributes:
        onset: On the stretches' clock.
        condition: The vehicle's since then.
        forget: No condition explains it, so earlier pieces are of another vehicle, unless one
            model can fit them and the later ones.
        new_water: It was the current that changed.
        until: The stretches from the onset up to this are dropped, as the vehicle was restrained.
    """

    onset: float
    condition: Annotated[Floats, shaped("parts")]
    forget: bool = False
    new_water: bool = False
    until: float | None = None


def first_fit(layout: Layout, stretches: Stretches, instants: Instants) -> Fit:
    """Return the fit from which a learner's first job starts."""
    neutral = found_neutral(layout, stretches, instants).commands
    return Fit.holding(layout, neutral, stretches, instants)


def trained(
    fit: Fit, stretches: Stretches, instants: Instants, revisions: list[Revision], capacity: int
) -> Fit:
    """Add new pieces, drop those that the model is most certain of, and take a few steps."""
    buffer = fit.stretches + stretches
    fit = replace(fit, stretches=buffer[np.argsort(buffer.clock, kind="stable")])
    for revision in revisions:
        fit = _revised(fit, revision)
    buffer, rows = fit.stretches, fit.instants + instants
    # Stretches show the lag and are not misled by an autopilot, so they take the instants' places.
    room = min(len(rows), INSTANTS_PER_STRETCH * capacity) - _DISPLACED * len(stretches)
    fit = replace(
        fit,
        stretches=buffer[selection.survivors(buffer.leverage, buffer.clock, capacity)],
        instants=rows[selection.survivors(rows.leverage, rows.clock, max(room, 0))],
        admitted=fit.admitted + _size(stretches, instants),
    )
    size = _size(fit.stretches, fit.instants)
    neutral = found_neutral(fit.model.layout, fit.stretches, fit.instants, fit.model.neutral)
    if not neutral.is_sure and size - _size(stretches, instants) < _TELLING <= size < capacity:
        _LOG.warning(
            "the motion does not show which command gives no thrust; taking %s. State `neutral`",
            neutral.commands.tolist(),
        )
    has_lead = (fit.model.actuators[OFFSET] < 0).any()  # It was stored by an earlier release.
    if has_lead or (neutral.commands != fit.model.neutral).any():
        return _restarted(fit, neutral.commands)
    is_renewed = fit.admitted >= _TURNOVER * size
    if is_renewed or is_outgrown(fit.model, fit.prior, fit.stretches, fit.instants):
        fit = fit.rebased()
    count = len(fit.stretches)
    is_mostly_known = 2 * len(stretches) < count
    steps = min(max(_STEP_BUDGET // count, 1), _MOST_STEPS) if is_mostly_known else _MOST_STEPS
    try:
        fit = _settled(fit, steps)
    except np.linalg.LinAlgError:
        return _restarted(fit, neutral.commands)
    # Early data can lead into an optimum that later data does not lead out of.
    if count >= FEW and _error_shares(fit).max() > _WORSE_THAN_HOLDING:
        return min(
            fit, _restarted(fit, neutral.commands), key=lambda each: _error_shares(each).mean()
        )
    return fit


def refit_without_fault(fit: Fit) -> tuple[Fit, list[int]]:
    """Test the last alarm against a fit with no fault. Return the better, and the sound parts.

    A wrong model can blame the vehicle for its own errors, and would then learn to live with that.
    """
    condition = fit.stretches.condition.copy()
    steps = abs(np.diff(condition[:, :BUOYANCY], axis=0)) > _SUDDEN
    if fit.admitted or not steps.any():  # It is costly, so it waits for the buffer's turnover.
        return fit, []
    parts = np.flatnonzero(steps[steps.any(axis=1)][-1])
    changed = np.mean(abs(condition[:, parts] - condition[0, parts]) > _SUDDEN)
    if not _LEAST_EVIDENCE < changed < 1 - _LEAST_EVIDENCE:
        return fit, []
    condition[:, parts] = condition[0, parts]
    fit, rival = (
        _settled(replace(fit, stretches=buffer, damping=FIRST_DAMPING), _MOST_STEPS)
        for buffer in (fit.stretches, replace(fit.stretches, condition=condition))
    )
    ratios = _error_shares(rival) / _error_shares(fit)
    is_better = ratios.mean() < _CLEARLY_BETTER and ratios.max() < _NO_WORSE
    return (rival, parts.tolist()) if is_better else (fit, [])


def _restarted(fit: Fit, neutral: Floats) -> Fit:
    """Fit the same buffer again, from a model that holds the velocity."""
    fresh = Fit.holding(fit.model.layout, neutral, fit.stretches, fit.instants)
    fresh = replace(fresh, stretches=fit.stretches, instants=fit.instants).rebased()
    buffer = replace(fit.stretches, current=np.zeros_like(fit.stretches.current))
    # Whitened errors say little of slow motion, so from a poor start they lead astray.
    rough = _settled(replace(fresh, stretches=buffer), _MOST_STEPS, plain=True)
    return _settled(rough, _MOST_STEPS)


def _size(stretches: Stretches, instants: Instants) -> float:
    return len(stretches) + len(instants) / INSTANTS_PER_STRETCH


def _revised(fit: Fit, revision: Revision) -> Fit:
    """Give later stretches the new condition, and drop those that straddle the change."""
    clock = fit.stretches.clock
    later = clock >= revision.onset
    condition = np.where(later[:, None], revision.condition, fit.stretches.condition)
    buffer = replace(fit.stretches, condition=condition)
    kept = later | (clock < revision.onset - SECONDS - 1)
    if revision.until is not None:
        kept &= ~later | (clock > revision.until)
    if revision.new_water:
        kept &= ~later | (clock > revision.onset + NEW_DIVE / 2)
    fit = replace(fit, stretches=buffer[kept] if kept.any() else buffer)
    return _after_unknown_change(fit, revision.onset) if revision.forget else fit


def _after_unknown_change(fit: Fit, onset: float) -> Fit:
    """Forget the earlier pieces, unless the errors came of a manoeuvre new to the model."""
    buffer = fit.stretches
    earlier, later = buffer[buffer.clock < onset], buffer[buffer.clock >= onset]
    if len(earlier) and len(later):
        joint = _settled(replace(fit.rebased(), damping=FIRST_DAMPING), _MOST_STEPS)
        before, since = (_error_shares(replace(each, stretches=later)) for each in (fit, joint))
        if since.mean() < _LEARNABLE * before.mean():
            return joint
        fit = replace(fit, stretches=later)
    prior = Prior.first_guess(fit.model.layout)
    return replace(fit, instants=fit.instants[:0], prior=prior, damping=FIRST_DAMPING)


def _settled(fit: Fit, most_steps: int, plain: bool = False) -> Fit:
    if len(fit.stretches) and not fit.admitted:
        fit = with_restoring(fit, plain)
    for taken in range(1, most_steps + 1):
        fit = improved(quickened(fit, plain), plain) if len(fit.stretches) else regressed(fit)
        if fit.gain < max(_SETTLED * taken * len(fit.stretches), 0.5):
            break
    return with_longest_stride(fit) if len(fit.stretches) else fit


def _error_shares(fit: Fit) -> Floats:
    """Return each axis's error on the stretches as a share of holding's, at the longer horizons."""
    buffer, scale = fit.stretches, fit.model.velocity_scale
    errors = buffer.targets - np.stack(
        np.broadcast_arrays(predicted(fit.model, buffer), buffer.start[:, None])
    )
    error, held = np.sum(
        (buffer.seen * np.minimum(abs(errors / scale), 2) ** 2)[:, :, -3:], axis=(1, 2)
    )
    return np.asarray(np.sqrt((error + 1e-4) / (held + 1e-4)))
