"""The adaptive learner's quick half: predict, gate, watch for change, and queue rows for a job."""

import logging
import math

import numpy as np

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.threads import one_blas_thread
from uncertain_dynamics.dynamics.adaptive.basis import LEAST_SPACING
from uncertain_dynamics.dynamics.adaptive.intake import Averager, Calibration
from uncertain_dynamics.dynamics.adaptive.memory import Memory
from uncertain_dynamics.dynamics.adaptive.posterior import Posterior
from uncertain_dynamics.dynamics.engine import Along, Install, Job, Prediction, Update
from uncertain_dynamics.dynamics.export.expression import Vector
from uncertain_dynamics.dynamics.export.untimed import posterior_mean
from uncertain_dynamics.dynamics.faults.detector import SHORTEST, Detector, Reference
from uncertain_dynamics.dynamics.ranges import MEDIAN_ROWS

_LOG = logging.getLogger(__name__)
_STEP = 0.06  # half-ranges that an input must move to start a new row
_MARGIN = 1.3  # A sample must be this much farther from the buffer than its closest pair is apart.
_FIRST_ROWS, _JOB_ROWS, _SETTLED_JOB_ROWS = 32, 16, 32
_JOB_SAMPLES = 256  # With little motion, a job does not wait for all of its rows.
_MOST_PENDING = 2000  # rows, if jobs fall behind; newer ones are then skipped


class AdaptiveGP:
    """An Engine. It draws no random numbers."""

    def __init__(self, n_inputs: int, axes: int, capacity: int) -> None:
        self.version = self.rollbacks = 0
        self._n_inputs, self._axes, self._capacity = n_inputs, axes, capacity
        self._memory: Memory | None = None
        self._calibration = Calibration.guess(axes)
        self._averager = Averager(n_inputs + axes + 1)
        self._detector = Detector(n_inputs, axes)
        self._learning = True
        self._last_error: Floats = np.zeros(axes)
        # What no installed job has taken in yet. The onset is an index into the rows.
        self._rows: list[Floats] = []
        self._points: Floats = np.empty((0, n_inputs))
        self._onset: int | None = None
        self._samples = 0

    @property
    def persistence(self) -> Floats:
        return self._calibration.persistence

    @property
    def stored(self) -> Floats:
        return self._memory.basis.points if self._memory else self._points

    @property
    def posterior(self) -> Posterior:
        """The model. Only once ready."""
        assert self._memory
        return self._memory.posterior

    @property
    def noise(self) -> Floats:
        """The deviation of each axis's noise, which is the posterior's unit. Only once ready."""
        assert self._memory
        return self._calibration.noise * self._memory.target_spread

    @one_blas_thread
    def predict(self, inputs: Floats) -> Prediction:
        return self._predict(inputs)[0]

    def advance(self, path: Floats, dt: float) -> None:
        assert self._memory
        self._memory.posterior.paths.advance(path, dt)

    def along(self, inputs: Floats) -> Along:
        assert self._memory
        posterior, basis = self._memory.posterior, self._memory.basis
        form, slopes = posterior.paths.linearise(inputs)
        scaled = (inputs - basis.centre[:, None]) / basis.spread[:, None]
        noise = (self._calibration.noise * self._memory.target_spread)[:, None] ** 2
        doubt = noise * posterior.variance(form, scaled)
        return Along(doubt, np.broadcast_to(noise, doubt.shape), slopes)

    @one_blas_thread
    def gradient(self, inputs: Floats) -> Floats:
        assert self._memory
        return self._memory.basis.gradient(inputs, self._memory.posterior.weights)

    def expression(self, inputs: Vector) -> Vector:
        return posterior_mean(self.posterior, inputs)

    @one_blas_thread
    def observe(self, inputs: Floats, target: Floats, learn: bool) -> Update:
        if learn != self._learning:
            self._learning = learn
            self._averager.discard()
        rows, variance = self._predict(inputs[None])
        prediction = Prediction(rows.mean[0], rows.epistemic_std[0], rows.std[0])
        memory, error = self._memory, target - prediction.mean
        moved = self._averager.has_moved(inputs, _STEP * memory.basis.spread if memory else 0.0)
        row = self._averager.add(np.concatenate([inputs, target, variance[0]]), moved)
        if learn and row is not None and len(self._rows) < _MOST_PENDING:
            self._rows.append(row[:-2])
            self._samples += int(row[-1])
        if learn and moved and memory:
            self._calibration = self._calibration.after(error, self._last_error, prediction.std)
        self._last_error = error

        shifted = False
        if memory and row is not None:
            latest = Reference(memory.basis, memory.posterior.weights)
            if shifted := self._detector.judge(row, latest, memory.target_spread):
                self._onset = len(self._rows) - (self._detector.onset if learn else 0)

        uncertainty, threshold = self._novelty(inputs)
        wanted = uncertainty > threshold and (memory is not None or moved)
        accepted = learn and wanted and len(self._points) < self._capacity
        if accepted:
            self._points = np.concatenate([self._points, [inputs]])
        return Update(accepted, uncertainty, threshold, shifted, prediction, self._detector.change)

    def take_job(self) -> Job | None:
        if self._onset is not None and len(self._rows) - self._onset < SHORTEST:
            return None  # The alarm came while frozen, so a challenger has nothing to learn from.
        if not self._memory:
            needed = _FIRST_ROWS
        elif self._samples >= _JOB_SAMPLES:
            needed = MEDIAN_ROWS
        else:
            needed = (
                _SETTLED_JOB_ROWS if self._memory.settled and self._onset is None else _JOB_ROWS
            )
        return self._job() if len(self._rows) >= needed else None

    def fit(self, inputs: Floats, targets: Floats) -> None:
        with one_blas_thread:
            self._memory, self._calibration = Memory.fitted(
                np.concatenate([inputs, targets], axis=1), self._axes, self._capacity
            )
        self.version += 1
        self._rows, self._points, self._onset, self._samples = [], self._points[:0], None, 0
        self._averager.discard()
        self._detector.restart()

    def state(self) -> State:
        return {
            "version": self.version,
            "rollbacks": self.rollbacks,
            "memory": self._memory.state() if self._memory else None,
            "calibration": self._calibration.state(),
            "averager": self._averager.state(),
            "detector": self._detector.state(),
            "learning": self._learning,
            "last_error": self._last_error,
            "rows": np.reshape(self._rows, (-1, self._n_inputs + self._axes)),
            "points": self._points,
            "onset": self._onset,
            "samples": self._samples,
        }

    @one_blas_thread
    def restore(self, state: State) -> None:
        n_inputs, axes = self._n_inputs, self._axes
        self.version, self.rollbacks = int(state["version"]), int(state["rollbacks"])
        if self.version:
            self._memory = Memory.from_state(state["memory"], n_inputs, axes)
        self._calibration = Calibration.from_state(state["calibration"], axes)
        self._averager.restore(state["averager"])
        self._detector.restore(state["detector"])
        self._learning, self._samples = bool(state["learning"]), int(state["samples"])
        self._last_error = stored_array(state, "last_error", axes)
        self._rows = list(stored_array(state, "rows", None, n_inputs + axes))
        self._points = stored_array(state, "points", None, n_inputs)
        self._onset = None if state["onset"] is None else int(state["onset"])

    def _predict(self, inputs: Floats) -> tuple[Prediction, Floats]:
        """Also return the mean's variance in units of the noise's, (n, 1)."""
        if not self._memory:
            shape = len(inputs), self._axes
            blank = Prediction(np.zeros(shape), np.full(shape, np.inf), np.full(shape, np.inf))
            return blank, np.zeros((len(inputs), 1))
        mean, variance = self._memory.posterior.predict(inputs)
        noise = self.noise
        return Prediction(mean, noise * np.sqrt(variance), noise * np.sqrt(1 + variance)), variance

    def _novelty(self, inputs: Floats) -> tuple[float, float]:
        """Return the gate's measure of a sample, and its threshold."""
        if not self._memory:
            return math.inf, 0.0
        basis = self._memory.basis
        spacing = basis.spacing if len(basis.points) >= self._capacity else LEAST_SPACING
        return _remaining_std(basis.distance(inputs, self._points)), _remaining_std(
            _MARGIN * spacing
        )

    def _job(self) -> Job:
        memory, rows, points = self._memory, np.array(self._rows), self._points
        axes, capacity, onset, samples = self._axes, self._capacity, self._onset, self._samples
        calibration = self._calibration

        def install(learnt: Memory | None, restarted: bool = False) -> None:
            del self._rows[: len(rows)]
            self._points, self._samples = self._points[len(points) :], self._samples - samples
            if self._onset is not None:
                self._onset = None if self._onset == onset else self._onset - len(rows)
            if learnt is None:
                _LOG.warning("training diverged; the last good model stays")
                self.rollbacks += 1
                return
            self._memory = learnt
            self.version += 1
            if restarted:
                _LOG.warning("a burst of bad data had spoilt the model; it has started again")
            if restarted or self._detector.is_outgrown_by(learnt.basis):
                self._detector.restart()
                self._calibration = Calibration.guess(axes)

        @one_blas_thread
        def job() -> Install:
            try:
                if memory is None:
                    learnt = Memory.first(rows, points, axes, capacity)
                else:
                    since = None if onset is None else max(len(rows) - onset, 1)
                    learnt = memory.after(rows, points, calibration, since, capacity)
                learnt, restarted = learnt.washed_out(calibration, capacity)
            except np.linalg.LinAlgError:
                return lambda: install(None)
            return lambda: install(learnt, restarted)

        return job


def _remaining_std(distance: float) -> float:
    """Return the share of the GP's prior deviation that remains this far from one known point."""
    return math.sqrt(1 - 1 / (1 + distance**2) ** 2)
