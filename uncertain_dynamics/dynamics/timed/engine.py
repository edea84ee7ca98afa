"""The timed learner's quick half: record rows, judge stretches, and queue them for a job."""

import copy
import logging
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.threads import one_blas_thread
from uncertain_dynamics.dynamics.compiled.actuators import TICK
from uncertain_dynamics.dynamics.engine import Change, Install, Job, Prediction, Update
from uncertain_dynamics.dynamics.faults.monitor import Monitor
from uncertain_dynamics.dynamics.faults.strain import unvaried_thrusters
from uncertain_dynamics.dynamics.faults.tracker import CONDITION, CURRENT, WINDOW
from uncertain_dynamics.dynamics.timed.fitting import selection
from uncertain_dynamics.dynamics.timed.fitting.fit import Fit
from uncertain_dynamics.dynamics.timed.fitting.loss import uncertainty
from uncertain_dynamics.dynamics.timed.fitting.scaling import PWM_RANGE
from uncertain_dynamics.dynamics.timed.fitting.training import (
    Revision,
    acquitted,
    first_fit,
    trained,
)
from uncertain_dynamics.dynamics.timed.forecast import Belief, Forecaster
from uncertain_dynamics.dynamics.timed.model import frames
from uncertain_dynamics.dynamics.timed.record import Record
from uncertain_dynamics.dynamics.timed.recorder import Recorder
from uncertain_dynamics.dynamics.timed.sea import EPOCH, has_turned
from uncertain_dynamics.dynamics.timed.sensitivity import sensitivity
from uncertain_dynamics.dynamics.timed.stretches import HORIZONS, PAST, SECONDS, Stretches
from uncertain_dynamics.dynamics.timed.terms import Layout

_LOG = logging.getLogger(__name__)
_WAIT = 0.3  # s after a stretch's end, for a slow sensor's next reading
_HOP, _FIRST_HOP = 2.0, 1.0  # s between starts; the first holds until the buffer is half full
_GLANCE = 15.0  # s; a stretch this often is taken whatever it holds, to keep the current in view
_FIRST_STRETCHES = 3
_GROWTH = 0.15  # A job is due when this share of the buffer is waiting,
_LONGEST_WAIT = 90.0  # or after this many seconds.
_MOST_PENDING = 200  # stretches, if jobs fall behind; newer ones are then skipped
_SLOW_ROWS = 0.12  # s apart
_NOISE_MEMORY = 200  # measured accelerations


class TimedEngine:
    """Learns from timed rows. It draws no random numbers but those of a fixed seed.

    Attributes:
        version: Counts the models installed; 0 until ready.
        rollbacks: Counts the trainings that failed and were discarded.
        belief: The healthy vehicle, once ready.
        record: How it did on stretches that it had not seen.
        monitor: The current, the condition and the alarms.
        recorder: The latest rows.
    """

    def __init__(self, layout: Layout, capacity: int) -> None:
        self.version = self.rollbacks = 0
        self.layout, self.capacity = layout, capacity
        self.belief: Belief | None = None
        self.record = Record.empty(layout.n_velocities)
        self.monitor, self.recorder = Monitor(layout), Recorder(layout)
        self._fit: Fit | None = None
        self._acceleration_variance: Floats = np.zeros(layout.n_velocities)
        # What no installed job has taken in yet.
        self._pending: list[tuple[Stretches, float]] = []
        self._revisions: list[Revision] = []
        # The times of the next stretch's and window's starts, and since when it has been learning.
        self._next_stretch = self._next_window = self._learning_since = 0.0
        self._last_admitted = -_GLANCE  # on the stretches' clock
        self._gate = (math.inf, 0.0)  # the latest stretch's uncertainty, and its threshold
        self._accepted = self._shifted = False  # since the last update
        self._last_update = self._interval = 0.0

    def snapshot(self) -> "TimedEngine":
        """Return a copy that later learning does not alter, to predict from."""
        twin = copy.copy(self)
        twin.monitor, twin.recorder = copy.copy(self.monitor), self.recorder.copied()
        return twin

    @property
    def forecaster(self) -> Forecaster:
        """The model in the present current and condition. Only once ready."""
        assert self.belief
        mean, measured = self.monitor.estimate.mean, self._acceleration_variance
        noise = np.where(
            measured > 0, np.sqrt(measured), self.belief.noise[1] / (TICK * HORIZONS[1])
        )
        return Forecaster(self.belief, mean[CURRENT], mean[CONDITION], noise)

    @property
    def buffer(self) -> Stretches | None:
        """The stored stretches."""
        return self._fit.buffer if self._fit else None

    def add(
        self,
        time: float,
        velocity: Floats,
        inputs: Floats,
        attitude: Floats | None,
        acceleration: Floats | None,
        learn: bool,
        on_stretch: Callable[[Stretches, Floats], None],
    ) -> None:
        """Take in a row. `on_stretch` gets each stretch that it ends, with the model's errors."""
        recorder = self.recorder
        if learn and self._is_first_arming(inputs):
            self._forget_until(time)
        if not recorder.continues(time):
            if recorder.starts_dive(time):
                self._note(self.monitor.begin_dive())
            # A stretch may start at once, but a window that judges the vehicle needs its past.
            self._next_stretch, self._next_window = time, time + PAST * TICK
            self._learning_since = time
        if not learn:
            self._learning_since = time
        recorder.add(time, velocity, inputs, attitude, acceleration)
        while time >= self._next_window + WINDOW[0] * TICK + _WAIT:
            self._watch(self._next_window, time)
            self._next_window += WINDOW[0] * TICK
        while time >= self._next_stretch + SECONDS + _WAIT:
            self._judge(self._next_stretch, on_stretch)
            filling = len(self.buffer or ()) < self.capacity / 2
            self._next_stretch += _FIRST_HOP if filling else _HOP

    def update(self, velocity: Floats, acceleration: Floats | None) -> Update:
        """Predict the acceleration at the latest row, and tell what is new since the last call."""
        axes = self.layout.n_velocities
        prediction = Prediction(np.zeros(axes), np.full(axes, np.inf), np.full(axes, np.inf))
        if self.belief and not math.isnan(self.recorder.time):
            forecaster, attitude = self.forecaster, self.recorder.attitude
            # At a low rate, a measured acceleration is a mean from the row before to the next.
            ticks = 2 * round(self._interval / TICK) if self._interval > _SLOW_ROWS else 1
            edges = TICK * np.arange(-PAST, (ticks + 1) // 2 + 1.0)
            drive = forecaster.after(self.recorder.commands_before(edges), ticks)
            frame = None if attitude is None else frames(attitude)
            (mean,), (doubt,) = forecaster.acceleration(velocity[None], drive, frame)
            noise = forecaster.acceleration_noise
            prediction = Prediction(mean, doubt, np.hypot(doubt, noise))
            if acceleration is not None:
                surprise = np.minimum((acceleration - mean) ** 2 / prediction.std**2, 9)
                self._acceleration_variance = np.maximum(
                    noise**2 * (1 + (surprise - 1) / _NOISE_MEMORY), 1e-24
                )
        if 0 < (interval := self.recorder.time - self._last_update) < 2:
            self._interval += (interval - self._interval) * (0.1 if self._interval else 1)
        self._last_update = 0.0 if math.isnan(self.recorder.time) else self.recorder.time
        margin, seconds, errors = self.monitor.evidence
        odds = 19 * min(margin, 3.0) ** 12  # 0.95 at the alarm
        change = Change(odds / (1 + odds), round(seconds / (self._interval or 1)), errors)
        # The first model comes before the first stretch that it judges, and is ready all the same.
        gate = (0.0, 0.0) if self._fit and math.isinf(self._gate[0]) else self._gate
        update = Update(self._accepted, *gate, self._shifted, prediction, change)
        self._accepted = self._shifted = False
        return update

    def take_job(self, hurry: bool = False) -> Job | None:
        """Return the training that is due, or any at all in a `hurry`."""
        if not self._pending or (self.monitor.inquiring and not hurry):
            return None
        waited = self.recorder.time + self.recorder.clock_offset - self._pending[0][0].clock[0]
        enough = max(_GROWTH * len(self._fit.buffer), 2) if self._fit else _FIRST_STRETCHES
        due = len(self._pending) >= enough or waited > _LONGEST_WAIT or self._revisions
        return self._job() if due or hurry else None

    def state(self) -> State:
        """Return all that was learnt, as if a job that is not yet installed were still due."""
        stretches, uncertainties = zip(*self._pending, strict=True) if self._pending else ((), ())
        return {
            "counts": [self.version, self.rollbacks],
            "fit": self._fit.state() if self._fit else None,
            "widening": self.belief.widening if self.belief else None,
            "record": self.record.state(),
            "monitor": self.monitor.state(),
            "recorder": self.recorder.state(),
            "acceleration_variance": self._acceleration_variance,
            "pending": Stretches.joined(list(stretches)).state() if stretches else None,
            "uncertainties": list(uncertainties),
            "revisions": [revision._asdict() for revision in self._revisions],
            "schedule": [self._next_stretch, self._next_window, self._learning_since],
            "last_admitted": self._last_admitted,
            "gate": self._gate,
            "updates": [self._last_update, self._interval],
        }

    def restore(self, state: State) -> None:
        """Take over a `state()`, on a new engine with the same layout."""
        layout, axes = self.layout, self.layout.n_velocities
        self.version, self.rollbacks = map(int, state["counts"])
        if self.version:
            self._fit = Fit.from_state(state["fit"], layout)
            self.belief = _belief(self._fit, stored_array(state, "widening", len(HORIZONS), axes))
        self.record = Record.from_state(state["record"], axes)
        self.monitor.restore(state["monitor"])
        self.recorder.restore(state["recorder"])
        self._acceleration_variance = stored_array(state, "acceleration_variance", axes)
        if state["pending"]:
            pending = Stretches.from_state(state["pending"], layout)
            self._pending = [
                (pending[index : index + 1], float(value))
                for index, value in enumerate(state["uncertainties"])
            ]
        self._revisions = [Revision(**revision) for revision in state["revisions"]]
        self._next_stretch, self._next_window, self._learning_since = map(float, state["schedule"])
        self._last_admitted, self._gate = float(state["last_admitted"]), tuple(state["gate"])
        self._last_update, self._interval = map(float, state["updates"])

    def _is_first_arming(self, inputs: Floats) -> bool:
        """Whether commands turn out to be PWM, after nothing but the zeros of disarmed outputs."""
        count, (least, most) = self.layout.n_thrusters, PWM_RANGE
        if not least < inputs[:count].max(initial=0) < most or math.isnan(self.recorder.time):
            return False
        if self.recorder.inputs[:count].max(initial=0) > least:
            return False
        known = [self.buffer, *(stretch for stretch, _ in self._pending)]
        earlier = [each.inputs for each in known if each]
        earlier.append(self.recorder.commands_before(np.array([-2.0, -_WAIT])))
        return not any(commands[..., :count].any() for commands in earlier)

    def _forget_until(self, time: float) -> None:
        self.recorder.interrupt()
        self.monitor, self._pending = Monitor(self.layout), []
        condition = self.monitor.estimate.mean[CONDITION]
        self._note(Revision(time + self.recorder.clock_offset, condition, True, False))

    def _cut(self, start: float, horizons: tuple[int, ...]) -> Stretches | None:
        mean = self.monitor.estimate.mean
        return self.recorder.cut(start, horizons, mean[CURRENT], mean[CONDITION])

    @one_blas_thread
    def _watch(self, start: float, time: float) -> None:
        if self.belief and (window := self._cut(start, WINDOW)):
            alarm, revision = self.monitor.watch(self.belief, window, time)
            self._shifted |= alarm
            self._note(revision)

    def _note(self, revision: Revision | None) -> None:
        if revision:
            self._revisions = [*self._revisions[1 - _MOST_PENDING :], revision]
            if revision.new_water:
                self.recorder.skip_to_new_dive()

    @one_blas_thread
    def _judge(self, start: float, on_stretch: Callable[[Stretches, Floats], None]) -> None:
        if not (stretch := self._cut(start, HORIZONS)):
            return
        if fit := self._fit:
            found, seen = sensitivity(fit.model, stretch), stretch.seen[0]
            slopes = np.concatenate([found.by_model, found.by_current], axis=2)[0]
            spread = np.sqrt(np.mean((slopes @ fit.draws.T) ** 2, axis=1)).reshape(seen.shape)
            error, change = (
                (stretch.targets - found.predicted)[0],
                (stretch.targets - stretch.start)[0],
            )
            self.record = self.record.after(error, change, np.hypot(spread, fit.noise), seen)
            threshold = selection.threshold(
                fit.leverage, fit.buffer.clock, self.capacity, stretch.clock[0]
            )
            self._gate = float(uncertainty(error, spread, fit.noise, seen)), threshold
            on_stretch(stretch, error)
        wanted = self._gate[0] > self._gate[1] or stretch.clock[0] - self._last_admitted >= _GLANCE
        if wanted and start >= self._learning_since and len(self._pending) < _MOST_PENDING:
            self._pending = [*self._pending, (stretch, min(self._gate[0], 1e6))]
            self._last_admitted, self._accepted = float(stretch.clock[0]), True

    def _restore_part(self, part: int, value: float) -> None:
        """Undo a change of one part of the condition, also in what waits for the next job."""
        self.monitor.take_condition(part, value)
        is_part = np.arange(self.layout.n_thrusters + 2) == part
        self._pending = [
            (replace(stretch, condition=np.where(is_part, value, stretch.condition)), worth)
            for stretch, worth in self._pending
        ]

    def _job(self) -> Job:
        fit, layout, capacity, revisions = self._fit, self.layout, self.capacity, self._revisions
        stretches, uncertainties = zip(*self._pending, strict=True)

        def install(learnt: Fit | None, sound_part: int | None = None) -> None:
            self._pending = self._pending[len(stretches) :]
            if learnt is None:
                _LOG.warning("training diverged; the last good model stays")
                self.rollbacks += 1
                return
            self._revisions = self._revisions[len(revisions) :]
            self._fit, self.belief = learnt, _belief(learnt, self.record.widening())
            self.version += 1
            if sound_part is not None:
                self._restore_part(sound_part, float(learnt.buffer.condition[-1, sound_part]))
            if fit is None:
                self._gate = (float(learnt.leverage[-1]), 0.0)
            # The fit has seen more than the tracker, and its weights go with its own current.
            age = self.recorder.time + self.recorder.clock_offset - learnt.buffer.clock[-1]
            if age < 2 * EPOCH and self.belief.has_turned and not self.monitor.inquiring:
                covariance = learnt.draws[:, -2:].T @ learnt.draws[:, -2:] / len(learnt.draws)
                self.monitor.take_current(learnt.buffer.current[-1], covariance)

        @one_blas_thread
        def job() -> Install:
            new = Stretches.joined(list(stretches))
            try:
                start = fit or first_fit(layout, new)
                learnt = trained(start, new, np.array(uncertainties), revisions, capacity)
                learnt, sound_part = acquitted(learnt)
            except np.linalg.LinAlgError:
                return lambda: install(None)
            return lambda: install(learnt, sound_part)

        return job


def _belief(fit: Fit, widening: Floats) -> Belief:
    turned = fit.model.layout.feels_current and has_turned(fit.buffer)
    unvaried = unvaried_thrusters(fit.model, fit.buffer)
    return Belief(fit.model, fit.draws, fit.noise, widening, fit.sea, turned, fit.scatter, unvaried)
