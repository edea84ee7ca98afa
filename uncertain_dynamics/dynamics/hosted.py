"""The learner as the nodes, the commands and the studies use it. It is not public."""

import copy
from typing import Any

from uncertain_dynamics.checkpoints.archive import pack
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.engine import Job, Update
from uncertain_dynamics.dynamics.learner import CHECKPOINT_KIND, DynamicsLearner
from uncertain_dynamics.dynamics.settings import LearnerSettings
from uncertain_dynamics.signals.types import Sample


class HostedLearner(DynamicsLearner):
    """A learner that observes now, trains later, and lends snapshots to other threads."""

    @classmethod
    def for_signals(
        cls, signals: dict[str, Any], settings: LearnerSettings, seed: int
    ) -> "HostedLearner":
        """Return an untrained learner for a configuration's `signal_description()`."""
        sizes = [len(signals[name]) for name in ("velocities", "thrusters", "context")]
        learner = cls(sizes[0], sizes[1], sizes[2], seed=seed, **settings.model_dump())
        learner.signals = signals
        return learner

    @property
    def settings(self) -> LearnerSettings:
        """The preset, and whatever overrides it."""
        return self._settings

    @property
    def signals(self) -> dict[str, Any] | None:
        """The channels' names and scales and the sample rate, which are saved with the model."""
        return self._signals

    @signals.setter
    def signals(self, description: dict[str, Any]) -> None:
        self._signals = description

    @property
    def rollbacks(self) -> int:
        """Counts the trainings that diverged and were discarded."""
        return self._engine.rollbacks

    @property
    def stored(self) -> Floats:
        """The inputs in the buffer, (n, inputs)."""
        return self._engine.stored

    def observe(self, sample: Sample, learn: bool) -> Update:
        """Predict a sample and, if `learn`, store what the next job needs. This is quick."""
        return self._observe(
            sample.velocity, sample.thrust, sample.acceleration, sample.context, learn
        )

    def take_job(self) -> Job | None:
        """Return the training that is due, if any. Install each before taking the next."""
        return self._engine.take_job()

    def learn_sample(self, sample: Sample) -> Update:
        """Observe a sample, and do the training that it causes."""
        update = self.observe(sample, learn=True)
        if job := self.take_job():
            job()()
        return update

    def snapshot(self) -> "HostedLearner":
        """Return a cheap copy that any thread may predict from, but must not teach or save."""
        snapshot = copy.copy(self)
        vars(snapshot).update(_engine=copy.copy(self._engine))
        return snapshot

    def to_bytes(self) -> bytes:
        """Return the checkpoint. Call it on the thread that learns."""
        return pack(CHECKPOINT_KIND, self._state())
