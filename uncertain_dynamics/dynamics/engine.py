"""The quick half of learning the vehicle model: record rows, judge them, and queue a job."""

import copy
import logging
import math
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np

from uncertain_dynamics.checkpoints.codec import given, shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.threads import one_blas_thread
from uncertain_dynamics.dynamics.faults.condition import CURRENT, WINDOW
from uncertain_dynamics.dynamics.faults.monitor import Monitor
from uncertain_dynamics.dynamics.fitting import selection
from uncertain_dynamics.dynamics.fitting.buffer import (
    INSTANTS_PER_STRETCH,
    PAST,
    SECONDS,
    Instants,
    Stretches,
    first_inputs,
)
from uncertain_dynamics.dynamics.fitting.fit import Fit
from uncertain_dynamics.dynamics.fitting.held_out import NORMAL_90, HeldOutErrors
from uncertain_dynamics.dynamics.fitting.loss import leverage, whitened, whiteners
from uncertain_dynamics.dynamics.fitting.posterior import Posterior
from uncertain_dynamics.dynamics.fitting.recorder import STILLNESS, Recorder
from uncertain_dynamics.dynamics.fitting.regression import instant_leverage
from uncertain_dynamics.dynamics.fitting.sea import EPOCH
from uncertain_dynamics.dynamics.fitting.sensitivity import sensitivity
from uncertain_dynamics.dynamics.fitting.training import (
    Revision,
    first_fit,
    refit_without_fault,
    trained,
)
from uncertain_dynamics.dynamics.forecast import Forecaster
from uncertain_dynamics.dynamics.interface import (
    Change,
    Install,
    Job,
    Observation,
    Prediction,
    Update,
)
from uncertain_dynamics.dynamics.model.actuators import TICK
from uncertain_dynamics.dynamics.model.terms import Layout
from uncertain_dynamics.dynamics.model.vehicle import frames_or_level
from uncertain_dynamics.signals.reading.signal import is_sentinel_vector
from uncertain_dynamics.signals.types import LONGEST_PAUSE

_LOG = logging.getLogger(__name__)
_WAIT = 0.3  # s after a stretch's end, for a slow sensor's next reading
_HOP, _FIRST_HOP = 2.5, 1.5  # s between starts
_YOUNG = 75  # stretches, up to which the shorter hop holds
_GLANCE = 15.0  # s; a stretch this often is taken whatever it holds, to keep the current in view
_LEAST_STRETCHES, _LEAST_INSTANTS = 3, 32  # in a job
_GROWTH = 0.24  # A job is due when what waits is worth this share of the buffer,
_LONGEST_WAIT = 90.0  # or after this many seconds.
_MOST_PENDING = 200  # stretches, if jobs fall behind; newer ones are then skipped
_MOST_PENDING_INSTANTS = INSTANTS_PER_STRETCH * _MOST_PENDING
_MOST_SET_ASIDE = 24  # stretches, or a minute
_MOST_LEVERAGE = 1e6
_SLOW_ROWS = 0.12  # s apart
_BAND_RATE, _BAND_BATCH = 0.03, 100  # by which each of so many hits and misses moves the band


@dataclass
class VehicleEngine:
    """Learns the vehicle model. It draws no random numbers but those of a fixed seed.

    Timed rows become stretches. A row that belongs to none teaches by its acceleration.

    Attributes:
        capacity: Of the buffer, in stretches.
        stretches: Those that no installed job has taken in yet, like `instants` and `revisions`.
        set_aside: The latest stretches under a seeming restraint, to be learnt if it was none.
        undecided: The instants of a segment that may yet prove long enough for a stretch.
        acceleration_variance: Of the measured about the predicted; 0 until it is known.
        posterior: The healthy vehicle, once ready.
        version: Counts the models installed; 0 until ready.
        rollbacks: Counts the trainings that failed and were discarded.
        next_stretch: The time at which it starts, like `next_window`.
        learning_since: The time since which every row was to be learnt.
        free_since: That since which the vehicle has been moving.
        held_until: That at which something last held it.
        last_admitted: On the stretches' clock.
        instant_clock: That of the latest instant.
        gate: The latest piece's leverage, and its threshold.
        accepted: A piece has been admitted since the last update.
        shifted: An alarm has been raised since then.
        interval: The usual time between updates, the latest of which was at `last_update`.
        laid_up: The seconds at rest or unmeasured since the vehicle was last seen to move.
    """

    layout: Annotated[Layout, given("layout")]
    capacity: int
    recorder: Recorder
    monitor: Monitor
    held_out: HeldOutErrors
    stretches: Stretches
    set_aside: Stretches
    instants: Instants
    undecided: Instants
    acceleration_variance: Annotated[Floats, shaped("velocities")]
    revisions: list[Revision] = field(default_factory=list)
    posterior: Posterior | None = None
    version: int = 0
    rollbacks: int = 0
    next_stretch: float = 0.0
    next_window: float = 0.0
    learning_since: float = 0.0
    free_since: float = 0.0
    held_until: float = 0.0
    last_admitted: float = -_GLANCE
    instant_clock: float = 0.0
    gate: tuple[float, float] = (math.inf, 0.0)
    accepted: bool = False
    shifted: bool = False
    last_update: float = 0.0
    interval: float = 0.0
    laid_up: float = 0.0

    @classmethod
    def untrained(cls, layout: Layout, capacity: int) -> "VehicleEngine":
        """Return one that has seen nothing."""
        axes, none = layout.n_velocities, Instants.none(layout)
        parts = Recorder.empty(layout), Monitor.first(layout), HeldOutErrors.empty(axes)
        stretches = Stretches.none(layout)
        return cls(layout, capacity, *parts, stretches, stretches, none, none, np.zeros(axes))

    def snapshot(self) -> "VehicleEngine":
        """Return a copy that later learning does not alter, in which a running job is due again."""
        return replace(self, monitor=copy.copy(self.monitor), recorder=self.recorder.copied())

    @property
    def predictor(self) -> Forecaster | None:
        """The model in the present current and condition, once ready."""
        if not self.posterior:
            return None
        estimate, measured = self.monitor.estimate, self.acceleration_variance
        fitted = (
            self.posterior.noise_at(0.5) / 0.5 if self.timed else self.posterior.fit.instant_noise
        )
        noise = np.where(measured > 0, np.sqrt(measured), fitted)
        variance = estimate.covariance.diagonal()[CURRENT]
        return Forecaster(self.posterior, estimate.current, variance, estimate.condition, noise)

    @property
    def timed(self) -> Posterior | None:
        """The posterior, if it has been fitted to rollouts. Only then can it watch the vehicle."""
        return self.posterior if self.posterior and len(self.posterior.fit.stretches) else None

    @property
    def stored(self) -> Floats:
        """The velocities and inputs at the start of each piece in the buffer, side by side."""
        held = self.posterior.fit if self.posterior else self
        velocity = np.vstack([held.stretches.start, held.instants.start])
        return np.hstack([velocity, first_inputs(held.stretches, held.instants)])

    def record(self, time: float, row: Observation, learn: bool) -> None:
        """Take in a timed row."""
        recorder = self.recorder
        if len(row.velocity) > 1 and is_sentinel_vector(*row.velocity[:2]):
            return  # A DVL without a lock; a short run of such rows is bridged.
        if not recorder.continues(time):
            self._end_segment()
            if recorder.starts_dive(time):
                self._note(self.monitor.begin_dive())
                self.laid_up = 0.0
            self.next_stretch, self.next_window = time, time + STILLNESS / 2
            self.learning_since = self.free_since = self.held_until = time
        if not learn:
            self.learning_since = time
        recorder.add(time, row)
        while time >= self.next_window + WINDOW[0] * TICK + _WAIT:
            self._watch(self.next_window, time)
            self.next_window += WINDOW[0] * TICK
        while time >= self.next_stretch + SECONDS + _WAIT:
            self._judge(self.next_stretch)
            self.next_stretch += self._hop

    def observe_timed(self, row: Observation, learn: bool, is_filtered: bool) -> Update:
        """Predict the instant of the latest recorded row, and tell what is new.

        If the row `is_filtered`, its inputs are a mean around the instant, as a sample's are.
        """
        prediction, time = Prediction.unknown(row.velocity.shape), self.recorder.time
        row = row._replace(attitude=self.recorder.attitude)
        if (forecaster := self.predictor) and not math.isnan(time):
            # At a low rate, a measured acceleration is a mean from the row before to the next.
            ticks = 2 * round(self.interval / TICK) if self.interval > _SLOW_ROWS else 1
            edges = TICK * np.arange(-PAST, (ticks + 1) // 2 + 1.0)
            inputs = self.recorder.commands_before(edges)
            if is_filtered and ticks > 1:  # That mean has seen commands that are not yet recorded.
                inputs[-ticks:] += row.inputs - inputs[-ticks:].mean(axis=0)
            drive = forecaster.drive_after(inputs, ticks) if self.timed else None
            prediction = self._scored(row.picked(None), forecaster, drive).first()
        if learn:
            self._hold_back(row)
        if 0 < (interval := time - self.last_update) < 2:
            self.interval += (interval - self.interval) * (0.1 if self.interval else 1)
        self.last_update = 0.0 if math.isnan(time) else time
        change = Change(axis_scores=(0.0,) * len(row.velocity))
        if evidence := self.monitor.evidence:
            odds = 19 * min(evidence.margin, 3.0) ** 12  # 0.95 at the alarm
            samples = round(evidence.seconds / (self.interval or 1))
            change = Change(odds / (1 + odds), samples, evidence.axis_errors)
        return self._update(prediction, change)

    def observe(self, row: Observation, learn: bool) -> Update:
        """Predict a row that has no time and, if `learn`, offer it to the buffer."""
        rows = row.picked(None)
        prediction = self._scored(rows, self.predictor).first()
        if learn:
            self.offer(rows)
        return self._update(prediction, Change())

    def fit(self, rows: Observation, times: Floats | None) -> None:
        """Learn (n, ...) rows in their order, so that each first tests the model's bands."""
        done = 0
        while done < len(rows.velocity):
            if times is None:
                count = min(max(done // 2, _LEAST_INSTANTS), _MOST_PENDING_INSTANTS)
                self._scored(batch := rows.picked(np.s_[done : done + count]), self.predictor)
                self.offer(batch)
            else:
                count, row = 1, rows.picked(done)
                self.record(float(times[done]), row, learn=True)
                self._hold_back(row)
            done += count
            if is_last := done >= len(rows.velocity):
                self._end_segment()
            if job := self.take_job(hurry=is_last):
                job()()
        # What happened among these rows is no news of the next one.
        self.accepted = self.shifted = False

    def offer(self, rows: Observation) -> None:
        """Queue those of (n, ...) rows for the next job that pass the gate."""
        self._admit(self._instants(rows))

    def take_job(self, hurry: bool = False) -> Job | None:
        """Return the training that is due, or any at all in a `hurry`.

        Install each before taking the next.
        """
        fit = self.posterior and self.posterior.fit
        stretches, instants = self.stretches, self.instants
        due = hurry and len(stretches) + len(instants) > 0
        if len(stretches):
            waited = self.recorder.time + self.recorder.clock_offset - stretches.clock[0]
            stored = fit.stretches.leverage if fit else np.empty(0)
            is_news = selection.worth(stretches.leverage, stored) >= _GROWTH * len(stored)
            due |= is_news and len(stretches) >= _LEAST_STRETCHES
            due |= waited > _LONGEST_WAIT or bool(self.revisions)
        if len(instants) >= _LEAST_INSTANTS:
            offered = (self.instant_clock - instants.clock[0]) / _HOP
            enough = min(_GROWTH * len(fit.instants), _MOST_PENDING_INSTANTS) if fit else 0
            due |= len(instants) >= enough or offered > _MOST_PENDING_INSTANTS
        return self._job() if due and (hurry or not self.monitor.confirming) else None

    @property
    def _hop(self) -> float:
        stored = len(self.posterior.fit.stretches) if self.posterior else 0
        return _FIRST_HOP if stored < min(_YOUNG, self.capacity / 2) else _HOP

    @one_blas_thread
    def _admit(self, new: Instants) -> None:
        thresholds = np.zeros(len(new))
        if self.posterior:
            fit, capacity = self.posterior.fit, INSTANTS_PER_STRETCH * self.capacity
            if len(fit.instants):
                std = self.posterior.acceleration_std(
                    new.state, fit.model.held(new.inputs, new.condition)
                )
                new = replace(new, leverage=instant_leverage(std, fit.instant_noise))
            thresholds = selection.threshold(
                fit.instants.leverage, fit.instants.clock, capacity, new.clock
            )
            self.gate = float(new.leverage[-1]) * bool(len(fit.instants)), float(thresholds[-1])
        admitted = new[new.leverage > thresholds][: _MOST_PENDING_INSTANTS - len(self.instants)]
        if len(admitted):
            self.instants, self.accepted = self.instants + admitted, True

    def _hold_back(self, row: Observation) -> None:
        """Keep the latest instant, in case its segment ends before it has given a stretch."""
        is_young = self.next_stretch == self.recorder.began
        if (
            row.acceleration is not None
            and is_young
            and len(self.undecided) < _MOST_PENDING_INSTANTS
        ):
            self.undecided += self._instants(row.picked(None))

    def _end_segment(self) -> None:
        """Offer a segment's last seconds or, if it was too short for a stretch, its instants."""
        last = self.recorder.time - SECONDS - TICK
        if last > max(self.next_stretch - self._hop / 2, self.recorder.began):
            self._judge(last)
            self.next_stretch = last + self._hop
        if len(self.undecided):
            self._admit(self.undecided)
            self.undecided = self.undecided[:0]

    def _scored(
        self, rows: Observation, forecaster: Forecaster | None, drive: Floats | None = None
    ) -> Prediction:
        """Predict (n, ...) rows, and move the noise toward that whose 90% band holds."""
        if not forecaster:
            return Prediction.unknown(rows.velocity.shape)
        found = forecaster.predict(rows, drive)
        if rows.acceleration is not None:
            missed = abs(rows.acceleration - found.mean) > NORMAL_90 * found.std
            excess = (missed.mean(axis=0) - 0.1) * min(len(missed), _BAND_BATCH)
            noise = forecaster.acceleration_noise * np.exp(_BAND_RATE * excess)
            self.acceleration_variance = np.maximum(noise, found.epistemic_std.min(axis=0) / 3) ** 2
        return found

    def _update(self, prediction: Prediction, change: Change) -> Update:
        # The first model comes before the first piece that it judges, and is ready all the same.
        gate = (0.0, 0.0) if self.posterior and math.isinf(self.gate[0]) else self.gate
        update = Update(self.accepted, *gate, self.shifted, prediction, change)
        self.accepted = self.shifted = False
        return update

    def _instants(self, rows: Observation) -> Instants:
        assert rows.acceleration is not None
        count = len(rows.velocity)
        clock = self.instant_clock + _HOP * np.arange(1, count + 1)
        self.instant_clock = float(clock[-1])
        return Instants(
            clock=clock,
            start=rows.velocity,
            frame=frames_or_level(rows.attitude, count),
            current=np.tile(self.monitor.estimate.current, (count, 1)),
            condition=np.tile(self.monitor.estimate.condition, (count, 1)),
            leverage=np.full(count, _MOST_LEVERAGE),
            inputs=rows.inputs,
            acceleration=rows.acceleration,
        )

    @one_blas_thread
    def _watch(self, start: float, time: float) -> None:
        recorder, past = self.recorder, PAST * TICK
        is_still = recorder.is_still()
        is_parked = is_still and bool(self.posterior and self.posterior.is_idle(recorder.inputs))
        if is_still:
            # A start from rest is worth learning. Commands that did nothing must not reach it.
            since = time - STILLNESS if is_parked else time + WINDOW[0] * TICK + past
            self.free_since = max(self.free_since, since)
        if start < recorder.began + past - TICK:  # A window needs its past commands.
            return
        if not (posterior := self.timed):
            return
        now = self.monitor.estimate
        window = recorder.cut(start, WINDOW, now.current, now.condition)
        if not window or is_parked:
            self.laid_up += WINDOW[0] * TICK
        elif not is_still:
            was_laid_up, self.laid_up = self.laid_up > LONGEST_PAUSE, 0.0
            # The rows went on, as on deck, but this may be other water.
            if was_laid_up and not self.monitor.restraint.age:
                self._note(self.monitor.begin_dive())
                recorder.skip_to_new_dive()
                recorder.interrupt()
                return
        if window:
            alarm, revision = self.monitor.watch(posterior, window, time, is_still, is_parked)
            self.shifted |= alarm
            self._note(revision)
            if self.monitor.contact.touches or self.monitor.is_restrained(posterior):
                self.held_until = time
            if revision and revision.forget:
                self.stretches, self.held_until = self.stretches + self.set_aside, recorder.began
            if len(self.set_aside) and not self.monitor.restraint.age:
                self.set_aside = self.set_aside[:0]

    def _note(self, revision: Revision | None) -> None:
        if revision:
            self.revisions = [*self.revisions[1 - _MOST_PENDING :], revision]
            if revision.new_water:
                self.recorder.skip_to_new_dive()

    @one_blas_thread
    def _judge(self, start: float) -> None:
        self.undecided = self.undecided[:0]
        if start < self.free_since:
            return
        earliest, now = max(self.free_since, self.learning_since), self.monitor.estimate
        if not (stretch := self.recorder.stretch_from(start, earliest, now.current, now.condition)):
            return
        if start < self.held_until:
            if start >= self.learning_since:
                stretch = replace(stretch, leverage=np.array([_MOST_LEVERAGE]))
                self.set_aside = self.set_aside[1 - _MOST_SET_ASIDE :] + stretch
            return
        if self.posterior:
            fit, seen = self.posterior.fit, stretch.seen
            found = sensitivity(fit.model, stretch)
            slopes = np.concatenate([found.by_model, found.by_current], axis=2)
            offsets = (slopes @ fit.draws.T).reshape(*seen.shape, -1)
            error, change = stretch.targets - found.predicted, stretch.targets - stretch.start
            expected = np.sqrt(np.mean(offsets**2, axis=-1) + fit.noise**2)
            self.held_out = self.held_out.after(error[0], change[0], expected[0], seen[0])
            mixing = whiteners(fit.noise, fit.correlation, seen)
            spread = np.sqrt(np.mean(whitened(mixing, offsets) ** 2, axis=-1))
            buffer = fit.stretches
            (threshold,) = selection.threshold(
                buffer.leverage, buffer.clock, self.capacity, stretch.clock
            )
            self.gate = float(leverage(whitened(mixing, error), spread)[0]), float(threshold)
        wanted = self.gate[0] > self.gate[1] or stretch.clock[0] - self.last_admitted >= _GLANCE
        if wanted and start >= self.learning_since and len(self.stretches) < _MOST_PENDING:
            self.stretches += replace(stretch, leverage=np.minimum(self.gate[:1], _MOST_LEVERAGE))
            self.last_admitted, self.accepted = float(stretch.clock[0]), True

    def _job(self) -> Job:
        earlier, layout, capacity = self.posterior, self.layout, self.capacity
        stretches, instants, revisions = self.stretches, self.instants, self.revisions

        def install(learnt: Fit | None, sound_parts: list[int]) -> None:
            self.stretches = self.stretches[len(stretches) :]
            self.instants = self.instants[len(instants) :]
            if learnt is None:
                _LOG.warning("training diverged; the last good model stays")
                self.rollbacks += 1
                return
            self.revisions = self.revisions[len(revisions) :]
            widening = (
                self.held_out.widening() if len(learnt.stretches) else np.ones_like(learnt.noise)
            )
            self.posterior = Posterior(learnt, widening)
            self.version += 1
            if len(learnt.stretches):
                self._take_over(self.posterior, sound_parts)

        @one_blas_thread
        def job() -> Install:
            try:
                start = earlier.fit if earlier else first_fit(layout, stretches, instants)
                learnt = trained(start, stretches, instants, revisions, capacity)
                learnt, sound_parts = refit_without_fault(learnt)
            except np.linalg.LinAlgError:
                return lambda: install(None, [])
            return lambda: install(learnt, sound_parts)

        return job

    def _take_over(self, posterior: Posterior, sound_parts: list[int]) -> None:
        """The fit has seen more than the filter, and its weights go with its own current."""
        buffer, flows = posterior.fit.stretches, posterior.fit.draws[:, -2:]
        if sound_parts:
            values, condition = buffer.condition[-1, sound_parts], self.stretches.condition.copy()
            self.monitor.take_condition(sound_parts, values)
            condition[:, sound_parts] = values
            self.stretches = replace(self.stretches, condition=condition)
        age = self.recorder.time + self.recorder.clock_offset - buffer.clock[-1]
        current = buffer.current[-1], flows.T @ flows / len(flows)
        self.monitor.take_over(current if age < 2 * EPOCH and posterior.has_turned else None)
