"""The fit's real error, which its posterior understates.

A posterior knows only of errors that pass within a stretch. Two things show the rest: how the fit
moves when a fifth of the log is left out, and how far it is from one that ignores disturbances.
"""

from dataclasses import replace

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.threads import one_blas_thread
from uncertain_dynamics.dynamics.fitting.fit import Fit
from uncertain_dynamics.dynamics.fitting.rollouts import improved

_BLOCKS = 5
_LEAST_STRETCHES = 2 * _BLOCKS
_ONE_STEP = 0.5  # of the way to the new optimum, since the errors' correlation moves with it


@one_blas_thread
def lasting_errors(fit: Fit) -> Floats:
    """Return offsets of the parameters, one for each of the fit's draws and to be added to it."""
    count, parameters = len(fit.stretches), fit.model.parameters
    if count < _LEAST_STRETCHES:
        return np.zeros((len(fit.draws), len(parameters)))
    block = np.arange(count) * _BLOCKS // count
    refits = [replace(fit, stretches=fit.stretches[block != left]) for left in range(_BLOCKS)]
    moved = np.array([improved(each).model.parameters for each in refits])
    gap = improved(fit, plain=True).model.parameters - parameters
    jackknife = np.sqrt((_BLOCKS - 1) / _BLOCKS) * (moved - moved.mean(axis=0)) / _ONE_STEP
    # Orthonormal mixtures, so that few draws have the very covariance of these errors.
    normals = np.random.default_rng(1).standard_normal((len(fit.draws), _BLOCKS + 1))
    mixtures = np.sqrt(len(normals)) * np.linalg.qr(normals)[0]
    return np.asarray(mixtures @ np.vstack([jackknife, gap]))
