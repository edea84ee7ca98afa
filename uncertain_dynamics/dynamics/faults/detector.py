"""Notices from a model's errors that the vehicle has changed.

A change of thrust, drag or trim makes the error follow one input, or gives it an offset. So each
input, and a constant, is regressed on the errors since each possible onset. The evidence is the
largest squared t statistic, summed over axes: a generalised likelihood ratio test.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.adaptive.basis import Basis
from uncertain_dynamics.dynamics.engine import Change
from uncertain_dynamics.dynamics.ranges import REACH, running_median

# Lengths are in rows.
_HORIZON = 144  # the earliest onset that is considered
SHORTEST = 8  # the latest
_TEST_EVERY = 4
_LAG = 48  # The judged model is one to two of these old, or it would have absorbed the change.
_BASELINE = 3000
_BLOCK = 16  # about as long as errors stay correlated
# A young model improves quickly, so it is judged sooner, and against the later half of its life.
_FIRST_TEST, _YOUTH, _YOUNG_LAG = 160, 640, 16
_THRESHOLD = 40.0  # plus 2 per axis; white noise reaches about 30 in an hour
_CAUTION = 1.3  # exponent on the correlation time, as correlated errors also have heavy tails
_LARGEST_ERROR = 15.0  # standard deviations
_LEAST_ERROR = 0.02  # of an acceleration's half-range; smaller errors than this are always usual
# Half-ranges. Errors at a control beyond this show a new manoeuvre, such as the first reverse
# thrust. A command that has doubled, to make up for a weak thruster, stays inside.
_KNOWN = 2.25
_FIRST_MOTION = 2.5  # A control's range grew by this factor, so the old model knew nothing of it.


class Reference(NamedTuple):
    """The mean of an earlier model."""

    basis: Basis
    weights: Floats


class Detector:
    """Judges rows of (inputs, accelerations, the model's variance, the samples in the row).

    Attributes:
        change: The latest evidence.
        onset: How many rows ago the change probably began.
    """

    def __init__(self, n_inputs: int, axes: int) -> None:
        self._n_inputs, self._axes = n_inputs, axes
        self.restart()

    def restart(self) -> None:
        """Forget everything."""
        self.change, self.onset = Change(axis_scores=(0.0,) * self._axes), 0
        self._references: list[Reference] = []  # the judged one, then its successor
        self._waiting: list[Floats] = []
        self._recent = np.empty((0, self._n_inputs + self._axes + 2))
        self._baseline = np.empty((0, self._axes + 1))
        self._usual = np.zeros((3, self._axes))
        self._rows = 0
        self._armed = True

    def is_outgrown_by(self, basis: Basis) -> bool:
        """Whether a thruster or a context input has only now begun to move."""
        return any(
            np.any((basis.spread > _FIRST_MOTION * old.basis.spread)[self._axes :])
            for old in self._references
        )

    def judge(self, row: Floats, latest: Reference, spread: Floats) -> bool:
        """Return whether this row raises an alarm. `spread` is the accelerations' half-range."""
        if self._rows % (_LAG if self._rows > _YOUTH else _YOUNG_LAG) == 0:
            self._references = [*self._references[-1:], latest]
        self._rows += 1
        self._waiting.append(row)
        if len(self._waiting) < _TEST_EVERY:
            return False
        self._take_waiting()
        if self._rows < _FIRST_TEST:
            return False
        if self._rows % _BLOCK == 0 or not self._usual.any():
            self._usual = _usual_errors(self._baseline, _LEAST_ERROR * spread)
        threshold, evidence = _THRESHOLD + 2 * self._axes, self._evidence()
        totals = evidence.sum(axis=2)
        totals[: SHORTEST - 1] = 0
        ago, regressor = np.unravel_index(totals.argmax(), totals.shape)
        strongest, self.onset = totals[ago, regressor], int(ago) + 1
        self.change = Change(
            probability=float(expit((strongest - threshold) / 4 + np.log(9))),
            samples_ago=int(self._recent[-self.onset :, -1].sum()),
            axis_scores=tuple(evidence[ago, regressor].tolist()),
        )
        alarm = self._armed and strongest > threshold
        # One change raises one alarm: the next has to wait until the model fits again.
        self._armed = bool(strongest <= (threshold if self._armed else threshold / 2))
        return bool(alarm)

    def state(self) -> State:
        """Return all that `restore` needs."""
        return {
            "references": [
                {"basis": basis.state(), "weights": weights} for basis, weights in self._references
            ],
            "waiting": np.reshape(self._waiting, (-1, self._recent.shape[1])),
            "recent": self._recent,
            "baseline": self._baseline,
            "usual": self._usual,
            "rows": self._rows,
            "armed": self._armed,
            "probability": self.change.probability,
            "samples_ago": self.change.samples_ago,
            "axis_scores": np.array(self.change.axis_scores),
        }

    def restore(self, state: State) -> None:
        """Take over a `state()`."""
        axes, width = self._axes, self._recent.shape[1]
        for stored in state["references"]:
            basis = Basis.from_state(stored["basis"], self._n_inputs, axes)
            weights = stored_array(stored, "weights", basis.size, axes)
            self._references.append(Reference(basis, weights))
        self._waiting = list(stored_array(state, "waiting", None, width))
        self._recent = stored_array(state, "recent", None, width)
        self._baseline = stored_array(state, "baseline", None, axes + 1)
        self._usual = stored_array(state, "usual", 3, axes)
        self._rows, self._armed = int(state["rows"]), bool(state["armed"])
        scores = tuple(stored_array(state, "axis_scores", axes).tolist())
        self.change = Change(float(state["probability"]), int(state["samples_ago"]), scores)
        if self._rows and not self._references:
            raise ValueError("the detector has no model to judge")

    def _take_waiting(self) -> None:
        """Turn inputs into scaled ones and accelerations into errors, and slide the windows."""
        rows, self._waiting = np.array(self._waiting), []
        basis, weights = self._references[0]
        inputs, errors = rows[:, : self._n_inputs], rows[:, self._n_inputs : -2]
        errors -= basis.features(inputs) @ weights
        inputs[:] = np.clip(basis.scaled(inputs), -REACH, REACH)
        errors[np.any(abs(inputs[:, self._axes :]) > _KNOWN, axis=1)] = 0
        rows = np.concatenate([self._recent, rows])
        horizon = min(_HORIZON, max(_BLOCK, self._rows // 5))
        leaving, self._recent = rows[:-horizon, self._n_inputs : -1], rows[-horizon:]
        if self._armed:
            length = min(_BASELINE, self._rows // 2)
            self._baseline = np.concatenate([self._baseline, leaving])[-length:]

    def _evidence(self) -> Floats:
        """Return squared t statistics, (onsets, regressors, axes), the latest onset first."""
        rows = self._recent[::-1]
        deviation, correlation, usual_variance = self._usual
        trust = _trust(rows[:, -2:-1], usual_variance[0])
        errors = rows[:, self._n_inputs : -2] * trust / deviation
        limit = np.minimum(2.5 + 1.5 * abs(running_median(errors)), _LARGEST_ERROR)
        errors = np.clip(errors, -limit, limit)[:, None]
        regressors = np.concatenate([rows[:, : self._n_inputs] * trust, trust], axis=1)[:, :, None]
        explained = np.cumsum(regressors * errors, axis=0) ** 2
        explained /= np.cumsum(regressors**2, axis=0) + 1e-12
        counts = np.arange(1, len(rows) + 1)[:, None, None]
        unexplained = (np.cumsum(errors**2, axis=0) - explained) / counts
        return np.asarray(explained / (np.maximum(unexplained, 1) * correlation))


def _trust(variance: Floats, usual: float) -> Floats:
    """Discount errors where the model expected to be wrong."""
    return np.asarray(np.minimum((1 + usual) / (1 + variance), 1))


def _usual_errors(baseline: Floats, floor: Floats) -> Floats:
    """Return (3, axes): the errors' deviation, their correlation time, the model's variance."""
    variance = float(np.median(baseline[:, -1]))
    errors = baseline[:, :-1] * _trust(baseline[:, -1:], variance)
    means = errors[len(errors) % _BLOCK :].reshape(-1, _BLOCK, errors.shape[1]).mean(axis=1)
    # Quantiles, so that a few bad stretches do not blind the test.
    deviation = np.maximum(np.quantile(abs(errors), 0.9, axis=0) / 1.645, floor)
    slow = np.maximum(np.quantile(abs(means), 0.85, axis=0) / 1.44, floor)
    correlation = np.clip(_BLOCK * (slow / deviation) ** 2, 1, _BLOCK) ** _CAUTION
    correlation *= 1 + 100 / len(baseline)  # Few rows give a poor estimate of all this.
    return np.array([deviation, correlation, np.full_like(deviation, variance)])
