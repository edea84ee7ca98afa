"""One job of the timed learner: take stretches into the buffer, and fit the model to it again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.timed.fitting import selection
from uncertain_dynamics.dynamics.timed.fitting.fit import Fit, improved, with_longest_stride
from uncertain_dynamics.dynamics.timed.fitting.prior import Prior
from uncertain_dynamics.dynamics.timed.fitting.scaling import holding_model, is_outgrown, rebased
from uncertain_dynamics.dynamics.timed.model import BUOYANCY
from uncertain_dynamics.dynamics.timed.recorder import NEW_DIVE
from uncertain_dynamics.dynamics.timed.sea import Sea
from uncertain_dynamics.dynamics.timed.sensitivity import predicted
from uncertain_dynamics.dynamics.timed.stretches import SECONDS, Stretches
from uncertain_dynamics.dynamics.timed.terms import Layout

_TURNOVER = 0.3  # of the buffer is new before the kernel's points are chosen again
_SETTLED = 0.015  # A step that lowers the loss by less than this for each stretch is a job's last.
_STEP_BUDGET = 1200  # stretches times steps in one job
_MOST_STEPS, _RESTART_STEPS = 8, 12
_WORSE_THAN_HOLDING = 1.05
_SUDDEN = 0.15  # A step this large in a thrust or the drag, between stretches, came from an alarm.
_LEAST_EVIDENCE = 0.1  # of the buffer, on each side of such a step
_CLEARLY_BETTER, _NO_WORSE = 0.97, 1.05  # times the errors: on average, and on each axis


class Revision(NamedTuple):
    """What a change of the vehicle means for stretches that were stored before it was known.

    Attributes:
        onset: On the stretches' clock.
        condition: The vehicle's since then, (thrusters + 2,).
        forget: No condition explains it, so earlier stretches are of another vehicle.
        new_water: It was the current that changed.
    """

    onset: float
    condition: Floats
    forget: bool
    new_water: bool


def first_fit(layout: Layout, stretches: Stretches) -> Fit:
    """Return the fit that holds the velocity. Starting from a regression ends in worse optima."""
    none = np.empty(0)
    model, prior = holding_model(layout, stretches), Prior.first_guess(layout)
    return Fit(model, stretches[:0], prior, Sea(), none, 20.0, 1e-2, none, none, none, 0.0, 0)


def trained(
    fit: Fit, new: Stretches, uncertainties: Floats, revisions: list[Revision], capacity: int
) -> Fit:
    """Add stretches, drop those that the model is most certain of, and take a few steps."""
    buffer, leverage = Stretches.joined([fit.buffer, new]), np.append(fit.leverage, uncertainties)
    for revision in revisions:
        later = buffer.clock >= revision.onset
        buffer = replace(
            buffer, condition=np.where(later[:, None], revision.condition, buffer.condition)
        )
        kept = later | ((buffer.clock < revision.onset - SECONDS - 1) & (not revision.forget))
        if revision.new_water:
            kept &= ~later | (buffer.clock > revision.onset + NEW_DIVE / 2)
        if kept.any():
            buffer, leverage = buffer[kept], leverage[kept]
        if revision.forget:
            fit = replace(fit, prior=Prior.first_guess(fit.model.layout), damping=1e-2)
    buffer = buffer[selection.survivors(leverage, buffer.clock, capacity)]

    model, prior, admitted = fit.model, fit.prior, fit.admitted + len(new)
    if admitted >= _TURNOVER * len(buffer) or is_outgrown(model, buffer):
        (model, prior), admitted = rebased(model, prior, buffer), 0
    fit = replace(fit, model=model, buffer=buffer, prior=prior, admitted=admitted)
    fit = _settled(fit, min(max(_STEP_BUDGET // len(buffer), 1), _MOST_STEPS))
    # Early data can lead into an optimum that later data does not lead out of.
    shares = _error_shares(fit)
    if shares.max() > _WORSE_THAN_HOLDING:
        fresh = first_fit(model.layout, buffer)
        model, prior = rebased(fresh.model, fresh.prior, buffer)
        buffer = replace(buffer, current=np.zeros_like(buffer.current))
        fresh = _settled(replace(fresh, model=model, buffer=buffer), _RESTART_STEPS)
        if _error_shares(fresh).mean() < shares.mean():
            return fresh
    return fit


def acquitted(fit: Fit) -> tuple[Fit, int | None]:
    """Return a fit in which the part that last changed has not, and that part, if it is better.

    A wrong model can blame the vehicle for its own errors, and would then learn to live with that.
    """
    condition = fit.buffer.condition.copy()
    _, parts = np.nonzero(abs(np.diff(condition[:, :BUOYANCY], axis=0)) > _SUDDEN)
    if fit.admitted or not len(parts):  # It is costly, so it waits for the buffer's turnover.
        return fit, None
    part = int(parts[-1])
    changed = np.mean(abs(condition[:, part] - condition[0, part]) > _SUDDEN)
    if not _LEAST_EVIDENCE < changed < 1 - _LEAST_EVIDENCE:
        return fit, None
    condition[:, part] = condition[0, part]
    fit, rival = (
        _settled(replace(fit, buffer=buffer, damping=1e-2), _MOST_STEPS)
        for buffer in (fit.buffer, replace(fit.buffer, condition=condition))
    )
    ratios = _error_shares(rival) / _error_shares(fit)
    is_better = ratios.mean() < _CLEARLY_BETTER and ratios.max() < _NO_WORSE
    return (rival, part) if is_better else (fit, None)


def _settled(fit: Fit, most_steps: int) -> Fit:
    for _ in range(most_steps):
        fit = improved(fit)
        if fit.gain < max(_SETTLED * len(fit.buffer), 0.5):
            break
    return with_longest_stride(fit)


def _error_shares(fit: Fit) -> Floats:
    """Return each axis's error on the buffer as a share of holding's, at the longer horizons."""
    buffer, scale = fit.buffer, fit.model.velocity_scale
    errors = buffer.targets - np.stack(
        np.broadcast_arrays(predicted(fit.model, buffer), buffer.start[:, None])
    )
    error, held = np.sum(
        (buffer.seen * np.minimum(abs(errors / scale), 2) ** 2)[:, :, -3:], axis=(1, 2)
    )
    return np.asarray(np.sqrt((error + 1e-4) / (held + 1e-4)))
