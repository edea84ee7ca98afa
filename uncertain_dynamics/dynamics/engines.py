"""A learner's two engines, one for rows with a time and one for rows without, and which leads.

Each kind of row teaches its own engine. One that was ready before the other's rows began keeps
predicting until the other does better on those rows.
"""

import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.compiled.actuators import TICK
from uncertain_dynamics.dynamics.engine import Engine, Install, Job, Prediction, Update
from uncertain_dynamics.dynamics.rollout import roll_out
from uncertain_dynamics.dynamics.timed.engine import TimedEngine
from uncertain_dynamics.dynamics.timed.model import frames
from uncertain_dynamics.dynamics.timed.stretches import PAST, Stretches

_EULER_TICKS = 5  # in each step of the untimed engine's rollout
_CONTEST_MEMORY, _LEAST_CONTESTS = 60, 20  # stretches, or samples


class Observation(NamedTuple):
    """One instant. `inputs` is the commands and then the context."""

    velocity: Floats
    inputs: Floats
    acceleration: Floats | None
    attitude: Floats | None = None


class Engines:
    """The timed engine is None for the presets that take no notice of time.

    Attributes:
        timed_leads: The timed engine is the one that predicts.
    """

    def __init__(self, untimed: Engine, timed: TimedEngine | None, n_velocities: int) -> None:
        self.untimed, self.timed = untimed, timed
        self.timed_leads = False
        self._axes = n_velocities
        # Whether the untimed engine was ready when timed rows began; None until they do.
        self._has_rival: bool | None = None
        # Fading sums of the squared errors of the leader and of the other.
        self._squares: Floats = np.zeros((2, n_velocities))
        self._contests = 0

    @property
    def leader(self) -> TimedEngine | None:
        """The timed engine, if it leads."""
        return self.timed if self.timed_leads else None

    @property
    def version(self) -> int:
        """Counts the models that either has installed."""
        return self.untimed.version + (self.timed.version if self.timed else 0)

    def snapshot(self) -> "Engines":
        """Return a copy that later learning does not alter, to predict from."""
        twin = copy.copy(self)
        twin.untimed, twin.timed = copy.copy(self.untimed), self.timed and self.timed.snapshot()
        return twin

    def predict(self, inputs: Floats, attitude: Floats | None = None) -> Prediction:
        """Predict for (n, velocities + inputs) that are held, at (n, 3) attitudes."""
        if not self.leader:
            return self.untimed.predict(inputs)
        forecaster, (velocity, held) = self.leader.forecaster, np.hsplit(inputs, [self._axes])
        frame = None if attitude is None else frames(attitude)
        mean, doubt = forecaster.acceleration(velocity, forecaster.held(held), frame)
        return Prediction(mean, doubt, np.hypot(doubt, forecaster.acceleration_noise))

    def record(self, time: float, row: Observation, learn: bool) -> None:
        """Give the timed engine a row."""
        assert self.timed
        if self._has_rival is None:
            self._has_rival = self.untimed.version > 0
        self.timed.add(
            time, row.velocity, row.inputs, row.attitude, row.acceleration, learn, self._on_stretch
        )

    def observe(self, row: Observation, learn: bool, is_timed: bool) -> Update:
        """Predict a row, or the instant of the latest recorded one, and teach the untimed engine.

        With time that engine learns only while it stands in for the timed one.
        """
        inputs = np.concatenate([row.velocity, row.inputs])
        timed = (
            self.timed.update(row.velocity, row.acceleration) if self.timed and is_timed else None
        )
        if timed and (self.timed_leads or row.acceleration is None):
            if self.timed_leads or not self.untimed.version:
                return timed
            return replace(timed, prediction=self._predict_one(inputs, None))
        assert row.acceleration is not None
        update = self.untimed.observe(inputs, row.acceleration.copy(), learn)
        if not self.timed_leads:
            return update
        leading = self._predict_one(inputs, row.attitude)
        if self.untimed.version:
            self._contest(
                row.acceleration - leading.mean, row.acceleration - update.prediction.mean
            )
        return replace(update, prediction=leading)

    def take_job(self, hurry: bool = False) -> Job | None:
        """Return the training that is due, if any. Install each before taking the next."""
        if not self.timed or not (job := self.timed.take_job(hurry)):
            return self.untimed.take_job()

        def run() -> Install:
            install = job()

            def then_lead() -> None:
                install()
                self.timed_leads |= bool(self.timed and self.timed.belief and not self._has_rival)

            return then_lead

        return run

    def with_new_timed(self) -> "Engines":
        """Return engines whose timed one begins afresh, and leads as soon as it is ready."""
        assert self.timed
        timed = TimedEngine(self.timed.layout, self.timed.capacity)
        timed.version = self.timed.version
        engines: Engines = Engines(self.untimed, timed, self._axes)
        engines._has_rival = False
        return engines

    def fit_untimed(self, inputs: Floats, targets: Floats) -> None:
        """Train the untimed engine on all rows at once. It leads from then on."""
        self.untimed.fit(inputs, targets)
        self.timed_leads, self._has_rival = False, None if self._has_rival is None else True

    def state(self) -> State | None:
        """Return what there is to save beside the untimed engine's state."""
        if not self.timed or self._has_rival is None:
            return None
        return {
            "engine": self.timed.state(),
            "leads": self.timed_leads,
            "has_rival": self._has_rival,
            "squares": self._squares,
            "contests": self._contests,
        }

    def restore(self, state: State) -> None:
        """Take over a `state()`."""
        if not self.timed:
            raise ValueError("its preset has no timed model")
        self.timed.restore(state["engine"])
        self.timed_leads, self._has_rival = bool(state["leads"]), bool(state["has_rival"])
        self._squares = stored_array(state, "squares", 2, self._axes)
        self._contests = int(state["contests"])

    def _predict_one(self, inputs: Floats, attitude: Floats | None) -> Prediction:
        rows = self.predict(inputs[None], None if attitude is None else attitude[None])
        return Prediction(rows.mean[0], rows.epistemic_std[0], rows.std[0])

    def _on_stretch(self, stretch: Stretches, error: Floats) -> None:
        if self.timed_leads or not self.untimed.version:
            return
        steps = stretch.inputs[:, PAST:].reshape(1, -1, _EULER_TICKS, stretch.inputs.shape[2])
        path = roll_out(self.untimed, stretch.start, steps.mean(axis=2), _EULER_TICKS * TICK, False)
        self._contest(
            stretch.seen[0, -1] * (stretch.targets[0, -1] - path.mean[0, -1]),
            stretch.seen[0, -1] * error[-1],
        )

    def _contest(self, leader_error: Floats, other_error: Floats) -> None:
        self._squares = (1 - 1 / _CONTEST_MEMORY) * self._squares + np.square(
            [leader_error, other_error]
        )
        self._contests += 1
        leader, other = np.log(self._squares + 1e-30).mean(axis=1)
        if self._contests >= _LEAST_CONTESTS and other < leader:
            self.timed_leads, self._has_rival = not self.timed_leads, True
            self._squares, self._contests = np.zeros_like(self._squares), 0
