"""Tests the model's short rollouts against the motion that followed."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.dynamics.interface import Prediction, Rollout
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.signals.settings import LINEAR
from uncertain_dynamics.signals.types import SECOND, Sample

_HORIZON, _STEPS = 2 * SECOND, 8
_SPACING = 0.9 * _HORIZON / _STEPS  # between starts, which bounds the cost at a high sample rate
_PATIENCE = 5 * _HORIZON  # Without a rollout by then, the samples are too sparse for one.


class Comparison(NamedTuple):
    """A measured acceleration, and the model's with its expected error, each (velocities,)."""

    measured: Floats
    predicted: Floats
    std: Floats


class RolloutCheck:
    """Rolls out the model of two seconds ago, under the commands that were given since.

    It compares the mean accelerations over that time, in which a DVL's noise counts for little.
    The rollout is given no disturbance, which would hide a fault.
    """

    def __init__(self) -> None:
        self._samples: deque[Sample] = deque()  # since the start of the latest rollout
        self._starts: deque[tuple[Sample, DynamicsLearner]] = deque()
        self._latest: Comparison | None = None
        self._is_fresh = False  # The latest rollout is of this segment.
        self._first_stamp: int | None = None

    def after(
        self, sample: Sample, step: Prediction, learner: DynamicsLearner
    ) -> Comparison | None:
        """Take a sample that a ready learner has just observed, and its one-step prediction.

        That prediction stands in for samples without time, or too sparse for a rollout. Otherwise
        the result is None until the first rollout has ended, as also after a long gap or a dropout.
        """
        one_step = Comparison(sample.acceleration, step.mean, step.std)
        if sample.motion is None:
            return one_step
        if self._latest and abs(sample.stamp - self._samples[-1].stamp) > _PATIENCE:
            self._latest = self._first_stamp = None  # Anything may have happened in that gap.
        self._follow(sample, learner)
        if self._first_stamp is None:
            self._first_stamp = sample.stamp
        is_sparse = abs(sample.stamp - self._first_stamp) > _PATIENCE
        return self._latest or (one_step if is_sparse else None)

    def _follow(self, sample: Sample, learner: DynamicsLearner) -> None:
        samples, starts = self._samples, self._starts
        last = samples[-1] if samples else sample
        if last.segment != sample.segment or not 0 < sample.stamp - last.stamp <= _HORIZON:
            samples.clear()
            starts.clear()
            self._is_fresh = False
        samples.append(sample)
        due = None
        while starts and sample.stamp - starts[0][0].stamp >= _HORIZON:
            due = starts.popleft()
        if due:
            while samples[0] is not due[0]:
                samples.popleft()
            self._latest, self._is_fresh = self._compared(due[1]), True
            if learner.in_dropout:  # The model agrees well with a DVL that reads zero on station.
                self._latest = self._first_stamp = None
        elif self._latest and self._is_fresh:
            # Between rollouts the error stands, but the measurement must keep its noise.
            (before, predicted, std), now = self._latest, self._measured()
            self._latest = Comparison(now, now + predicted - before, std)
        if not starts or sample.stamp - starts[-1][0].stamp >= _SPACING:
            starts.append((sample, learner.snapshot()))

    def _measured(self) -> Floats:
        first, last = self._samples[0], self._samples[-1]
        return (last.velocity - first.velocity) * SECOND / (last.stamp - first.stamp)

    def _compared(self, model: DynamicsLearner) -> Comparison:
        first, last = self._samples[0], self._samples[-1]
        path = _rolled_out(model, self._samples, _STEPS, std=True)
        assert path.std is not None
        seconds = (last.stamp - first.stamp) / SECOND
        predicted = (path.mean[-1] - first.velocity) / seconds
        std = np.minimum(path.std[-1], LARGEST_VALUE)  # Euler steps can diverge.
        if model.timed:  # A rollout's first error is the sensor's noise, and no doubt of the model.
            std = np.sqrt(np.maximum(std**2 - model.posterior.fit.noise[0] ** 2, 0))
        return Comparison(self._measured(), predicted, std / seconds)


class RolloutError:
    """The error of u, v and w after 5 s rollouts, each by the model as it was at the start."""

    _HORIZON, _ROLLOUTS = 5 * SECOND, 12  # which make a minute

    def __init__(self) -> None:
        self._squares: deque[float] = deque(maxlen=self._ROLLOUTS)
        self._samples: list[Sample] = []
        self._model: DynamicsLearner | None = None

    @property
    def speed(self) -> float | None:
        """The last minute's RMS length of the error, in m/s; None until it is known."""
        return math.sqrt(sum(self._squares) / len(self._squares)) if self._squares else None

    def add(self, sample: Sample, learner: DynamicsLearner) -> None:
        """Take a sample that the learner has just observed."""
        last = self._samples[-1] if self._samples else sample
        if self._model and last.segment == sample.segment and last.stamp < sample.stamp:
            self._samples.append(sample)
            if sample.stamp - self._samples[0].stamp < self._HORIZON:
                return
            path = _rolled_out(self._model, self._samples, len(self._samples) - 1, std=False)
            error = (path.mean[-1] - sample.velocity)[np.isin(self._model.axes or (), LINEAR)]
            self._squares.append(float(error @ error))
        can_tell = learner.timed and set(LINEAR) & set(learner.axes or ())
        self._samples, self._model = [sample], learner.snapshot() if can_tell else None


def _rolled_out(
    model: DynamicsLearner, samples: Sequence[Sample], steps: int, std: bool
) -> Rollout:
    """Predict from the first sample to the last, in even steps that each hold their mean inputs."""
    times = np.array([each.stamp - samples[0].stamp for each in samples]) / SECOND
    inputs = [np.append(each.thrust, each.context) for each in samples]
    edges, dt = np.linspace(0, times[-1], steps + 1, retstep=True)
    integrals = cumulative_trapezoid(inputs, times, axis=0, initial=0)
    means = np.diff([np.interp(edges, times, each) for each in integrals.T]).T / dt
    thrusts, context = np.hsplit(means, [model.n_thrusters])
    return model.rollout(
        samples[0].velocity,
        thrusts,
        float(dt),
        context if model.n_context else None,
        attitude=model.attitude,
        past=model.past_commands(float(dt)),
        std=std,
    )
