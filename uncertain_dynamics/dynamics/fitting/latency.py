"""How much later a DVL reports than the gyro, which a fit would take for less drag and thrust.

One thruster drives both a velocity and a rate, with one lag and one delay. If a fit to the
velocities alone finds it slower than a fit to the rates alone, their sensor is late by as much.
"""

from dataclasses import replace

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.threads import one_blas_thread
from uncertain_dynamics.dynamics.fitting.fit import FIRST_DAMPING, Fit
from uncertain_dynamics.dynamics.fitting.loss import FEW
from uncertain_dynamics.dynamics.fitting.rollouts import improved, quickened
from uncertain_dynamics.dynamics.model.actuators import LOG_LAG, OFFSET

_STEPS = 4
# In s. The prior lets thrusters differ by more, so one that is known this well drives both kinds.
_MEASURED = 0.05
_HARMLESS = 0.15  # s


@one_blas_thread
def velocity_latency(fit: Fit) -> float:
    """Return the seconds by which u, v and w clearly trail p, q and r, or else 0."""
    kinds = [places.sum(axis=1) for places in fit.model.layout.places]
    if len(fit.stretches) < FEW or not all(map(np.any, kinds)):
        return 0.0
    (linear, linear_std), (angular, angular_std) = (_response_times(fit, axes) for axes in kinds)
    stds = np.hypot(linear_std, angular_std)
    if not (is_measured := stds < _MEASURED).any():
        return 0.0
    latency, std = (float(np.median(each[is_measured])) for each in (linear - angular, stds))
    return latency if latency - 3 * std > _HARMLESS else 0.0


def _response_times(fit: Fit, axes: Floats) -> tuple[Floats, Floats]:
    """Return each thruster's lag plus delay, and its deviation, as only these axes show them."""
    stretches = replace(fit.stretches, seen=fit.stretches.seen * axes)
    fit = replace(fit, stretches=stretches, damping=FIRST_DAMPING)
    for _ in range(_STEPS):
        fit = improved(quickened(fit))
    model = fit.model
    lags = np.exp(model.actuators[LOG_LAG])
    of_delay, of_lag = (fit.draws[:, model.actuator_indices(kind)] for kind in (OFFSET, LOG_LAG))
    return lags + model.actuators[OFFSET], np.std(of_delay + lags * of_lag, axis=0)
