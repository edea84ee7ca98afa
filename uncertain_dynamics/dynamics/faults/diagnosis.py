"""Finds the physical cause that best explains the latest errors.

Each cause has a signature: the derivative of the rollouts by one thruster's effectiveness, by the
drag, by the buoyancy or by the current. The errors are regressed on each in turn, once what the
model's own error and the slow drift could explain has been taken out. A new manoeuvre makes the
errors large, but no single signature explains much of them.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.faults.condition import (
    CONDITION,
    CORRELATED,
    CURRENT,
    ConditionFilter,
    Residuals,
    process_noise,
)
from uncertain_dynamics.dynamics.fitting.posterior import Posterior
from uncertain_dynamics.dynamics.model.vehicle import BUOYANCY, DRAG


@dataclass(frozen=True)
class Criteria:
    """What it takes to call a change a fault."""

    share: float = 0.55  # of the errors that its signature must explain
    thruster_deviations: float = 3.1  # by which it must exceed what a healthy vehicle shows
    deviations: float = 4.5  # The same for the rest, which wind and waves can imitate.
    least_change: float = 0.18  # of a thrust or the drag; less is left to the filter
    least_buoyancy: float = 0.03  # m/s²
    least_windows: int = 3  # must each bear it out; a sensor's glitch spoils only two
    vague_windows: int = 6  # The same, for a change within twice the model's error on that part.
    improvement: float = 1.5  # times the evidence, for more thrust or less drag than when healthy
    model_error: float = 2.0  # multiplies the model's deviation, which is a little optimistic
    unknown_deviations: float = 6.0  # The usual error of a change that nothing explains.
    unknown_windows: int = 24  # for which it must last
    repair_log_odds: float = 1.5  # that end a fault of an earlier dive, where a repair is likely


class Cause(Enum):
    """What a part of the filter's state stands for."""

    CURRENT = auto()
    THRUSTER = auto()
    DRAG = auto()
    BUOYANCY = auto()

    @classmethod
    def of(cls, part: int, size: int) -> "Cause":
        """Return the kind of an index into a state of this size."""
        if part < CONDITION.start:
            return cls.CURRENT
        return {DRAG: cls.DRAG, BUOYANCY: cls.BUOYANCY}.get(part - size, cls.THRUSTER)


CRITERIA = Criteria()
_USUAL_CHANGE, _USUAL_BUOYANCY, _USUAL_CURRENT_CHANGE = 0.5, 0.3, 0.1  # share, m/s², m/s


@dataclass(frozen=True)
class Diagnosis:
    """The best single cause of the errors since an onset.

    Attributes:
        part: Its index in the filter's state, or None for a change of current.
        suspects: Other parts that explain the errors about as well.
        estimate: The filter's state if it is the cause.
        gain: The sum of squared errors that it explains, in units of their variance.
        share: That as a share of them all.
        margin: It is a fault, or a new current, from 1 on.
        unexplained: The windows' median error with no cause at all, in deviations.
        axis_errors: (velocities,), the RMS error in deviations.
    """

    part: int | None
    suspects: tuple[int, ...]
    estimate: ConditionFilter
    gain: float
    share: float
    margin: float
    unexplained: float
    axis_errors: Floats


class _Regression:
    """Generalised least squares of some windows' errors on the signatures.

    The windows followed the estimate `before`, and were rolled out `at` a state. The errors'
    covariance is I + N Nᵀ, where N has the model's own error and the state's drift.
    """

    def __init__(
        self, posterior: Posterior, residuals: Residuals, at: Floats, before: ConditionFilter
    ) -> None:
        count, size = len(residuals.error), len(at)
        deviation = np.sqrt(before.variance(posterior))
        self.error = (residuals.error + residuals.slopes @ (at - before.mean)) / deviation
        self.slopes = (residuals.slopes / deviation[:, None]).reshape(-1, size)
        model_error = CRITERIA.model_error * residuals.model_error / deviation[:, None]
        drift = before.covariance + np.diag(count * process_noise(posterior) + 1e-12)
        self._before, self._drift_root = before, np.linalg.cholesky(drift)
        nuisance = np.hstack(
            [self.slopes @ self._drift_root, model_error.reshape(self.error.size, -1)]
        )
        self.spread = np.sqrt(1 + np.sum(nuisance**2, axis=1)).reshape(self.error.shape)

        data = np.column_stack([self.slopes, self.error.ravel()])
        gram = nuisance.T @ nuisance + np.eye(nuisance.shape[1])
        self._absorbed = np.linalg.solve(gram, nuisance.T @ data)
        products = data.T @ (data - nuisance @ self._absorbed)
        self.information, self.gradient = products[:size, :size], products[:size, size]
        self.total = products[size, size]

    def left(self, gain: float) -> float:
        """Return the variance of the errors once a cause has explained `gain` of their squares."""
        return float(CORRELATED * max((self.total - gain) / self.error.size, 1))

    def estimate(self, change: Floats, variance: Floats) -> ConditionFilter:
        """Return the filter's state after a change, with the current that goes with it."""
        size, before = len(change), self._before
        drifted = self._drift_root @ (self._absorbed[:size] @ np.append(-change, 1))
        drifted[CONDITION] = 0
        covariance = before.covariance + np.diag(variance)
        return ConditionFilter(before.mean + change + drifted, covariance, before.noise)


def repaired(
    posterior: Posterior,
    residuals: Residuals,
    at: Floats,
    before: ConditionFilter,
    part: int,
    sound: float,
) -> ConditionFilter | None:
    """Return the estimate with a faulty part back at its `sound` value, if the windows bear it out.

    It is a likelihood ratio test between two known values, and so is quicker than `diagnose`.
    """
    fit, change = _Regression(posterior, residuals, at, before), np.zeros(len(at))
    change[part] = sound - before.mean[part]
    gain = 2 * change @ fit.gradient - change @ fit.information @ change
    is_likelier = gain / fit.left(gain) / 2 > CRITERIA.repair_log_odds
    return fit.estimate(change, np.zeros(len(at))) if is_likelier else None


def diagnose(
    posterior: Posterior, residuals: Residuals, at: Floats, before: ConditionFilter
) -> Diagnosis:
    """Explain windows that followed the estimate `before`. They were rolled out `at` a state."""
    (count, axes), size = residuals.error.shape, len(at)
    fit = _Regression(posterior, residuals, at, before)
    error, slopes, information, gradient = fit.error, fit.slopes, fit.information, fit.gradient
    usual = np.append(np.full(size - 1, _USUAL_CHANGE), _USUAL_BUOYANCY)
    usual[CURRENT] = _USUAL_CURRENT_CHANGE
    hessian = information.diagonal() + CORRELATED / usual**2
    gains, flow_hessian = gradient**2 / hessian, information[CURRENT, CURRENT].copy()
    np.fill_diagonal(flow_hessian, hessian[CURRENT])
    flow = np.linalg.solve(flow_hessian, gradient[CURRENT])
    gains[CURRENT] = flow @ gradient[CURRENT]

    # Log Bayes factors, in units of the error that even the best cause leaves.
    left = fit.left(gains.max())
    volumes = np.log1p(np.maximum(information.diagonal(), 0) * usual**2 / left)
    volumes[CURRENT] = volumes[CURRENT].sum()
    evidence = (gains / left - volumes) / 2
    best = int(evidence.argmax())
    cause, change, variance = Cause.of(best, size), np.zeros(size), np.zeros(size)
    if cause is Cause.CURRENT:
        change[CURRENT], variance[CURRENT] = flow, left * np.linalg.inv(flow_hessian).diagonal()
    else:
        change[best], variance[best] = gradient[best] / hessian[best], left / hessian[best]

    effect = (slopes @ change).reshape(count, axes)
    strengths = np.sum(effect**2, axis=1)
    lessened = np.sum(error**2 - (error - effect) ** 2, axis=1)
    borne_out = np.sum(lessened > np.maximum(strengths / 3, 4))
    share = gains[best] / max(fit.total - error.size / 2, gains[best], 1e-9)
    margin = min(share / CRITERIA.share, borne_out / CRITERIA.least_windows)
    if cause is Cause.CURRENT:
        margin = min(margin, np.sqrt(gains[best] / left) / CRITERIA.deviations)
    else:
        lasted = strengths.sum() ** 2 / max(np.sum(strengths**2), 1e-300) / CORRELATED
        variance[best] += posterior.fit.scatter[best - CONDITION.start] ** 2 / max(lasted, 1)
        least = CRITERIA.least_buoyancy if cause is Cause.BUOYANCY else CRITERIA.least_change
        needed = CRITERIA.thruster_deviations if cause is Cause.THRUSTER else CRITERIA.deviations
        # A model that has seen one speed only can miss the current, and have the drag wrong.
        confounded = cause is Cause.DRAG and not posterior.fit.sea.flows
        unsure = np.hypot(np.sqrt(variance[best]), confounded * posterior.relative_error[DRAG])
        support = abs(change[best]) / max(least, needed * unsure)
        margin = min(margin, support)
        # What the model misses at the start of a turn is soon over, whereas a fault goes on.
        if (
            abs(change[best])
            < CRITERIA.model_error * posterior.relative_error[best - CONDITION.start]
        ):
            margin = min(margin, borne_out / CRITERIA.vague_windows)
        # Vehicles seldom get better at sea, whereas a model errs both ways.
        past_healthy = before.mean[best] + change[best] - 1
        if {Cause.THRUSTER: past_healthy, Cause.DRAG: -past_healthy}.get(cause, 0) > least:
            margin /= CRITERIA.improvement
        # A change that a healthy vehicle could show is mostly noise, and would spoil the rollouts.
        change[best] *= min(support, 1) ** 2

    thrusters = range(CONDITION.start, size - 2)
    close = evidence > evidence[best] - max(2.5, 0.03 * evidence[best])
    suspects = tuple(
        part for part in thrusters if cause is Cause.THRUSTER and part != best and close[part]
    )
    return Diagnosis(
        None if cause is Cause.CURRENT else best,
        suspects,
        fit.estimate(change, variance),
        float(gains[best]),
        float(share),
        float(margin),
        float(np.median(np.max(abs(error) / fit.spread, axis=1))),
        np.sqrt(np.mean(error**2, axis=0)),
    )
