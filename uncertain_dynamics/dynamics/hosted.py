"""The learner as the nodes, the commands and the studies use it. It is not public."""

import copy
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.checkpoints.archive import pack
from uncertain_dynamics.checkpoints.folder import require_match
from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats, RejectedError
from uncertain_dynamics.dynamics import mlp
from uncertain_dynamics.dynamics.arguments import step_of
from uncertain_dynamics.dynamics.compiled.actuators import TICK
from uncertain_dynamics.dynamics.engine import Job, Update
from uncertain_dynamics.dynamics.engines import Observation
from uncertain_dynamics.dynamics.export.description import Description
from uncertain_dynamics.dynamics.learner import CHECKPOINT_KIND, DynamicsLearner
from uncertain_dynamics.dynamics.settings import LearnerSettings
from uncertain_dynamics.dynamics.timed.model import DRAG
from uncertain_dynamics.dynamics.timed.stretches import PAST
from uncertain_dynamics.dynamics.timed.terms import AXES, known_axes
from uncertain_dynamics.signals.types import Motion, Sample

NAME_LISTS = ("velocities", "thrusters", "context")
_MOST_PAST = 2000  # commands, however small the step
_IDENTIFIED = 0.2  # The doubt about a thruster's effect or an axis's drag, as a share of it.


class Identified(NamedTuple):
    """Whether each axis, and each thruster, is known well enough."""

    axes: NDArray[np.bool_]
    thrusters: NDArray[np.bool_]


class HostedLearner(DynamicsLearner):
    """A learner that observes now, trains later, and lends snapshots to other threads."""

    @classmethod
    def for_signals(
        cls, signals: dict[str, Any], settings: LearnerSettings, seed: int
    ) -> "HostedLearner":
        """Return an untrained learner for a configuration's `signal_description()`."""
        sizes = [len(signals[name]) for name in NAME_LISTS]
        learner = cls(
            sizes[0],
            sizes[1],
            sizes[2],
            seed=seed,
            axes=known_axes(signals["velocities"]),
            **settings.model_dump(),
        )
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
    def names(self) -> dict[str, list[str]]:
        """Those of the velocities, thrusters and context. Without `signals` they are numbered."""
        return self._names()

    @property
    def description(self) -> Description:
        """The model as the exports take it. Only once ready."""
        return self._description()

    @property
    def rollbacks(self) -> int:
        """Counts the trainings that diverged and were discarded."""
        timed = self._engines.timed
        return self._engines.untimed.rollbacks + (timed.rollbacks if timed else 0)

    @property
    def stored(self) -> Floats:
        """The inputs in the buffer, (n, inputs). Of a stretch, they are those at its start."""
        if (timed := self._engines.leader) and (buffer := timed.buffer):
            return np.hstack([buffer.start, buffer.inputs[:, PAST]])
        return self._engines.untimed.stored

    @property
    def rollout_score(self) -> float:
        """The last minute's 5 s rollout error as a share of holding's; NaN until it is known."""
        return self._engines.leader.record.score if self._engines.leader else math.nan

    @property
    def attitude(self) -> Floats | None:
        """The latest row's, (3,)."""
        return self._engines.timed.recorder.attitude if self._engines.timed else None

    def require_signals(self, expected: Mapping[str, Any], file: Path | str) -> None:
        """Refuse to meet other signals than those that the model in `file` was learnt from.

        `expected` is a `signal_description()`, or a part of one that has the NAME_LISTS. A model
        that was made in Python knows only how many signals it has, and perhaps its axes.
        """
        require_match(file, self._signals or expected, expected)
        for key, names in self.names.items():
            require_match(file, {f"{key}:": len(names)}, {f"{key}:": len(expected[key])})
        velocities = list(expected["velocities"])
        # A velocity with a name of the user's own could be any axis.
        pairs = zip(self.axes or (), velocities, strict=False)
        if any(name in AXES and name != axis for axis, name in pairs):
            require_match(file, {"axes": list(self.axes or ())}, {"axes": velocities})

    def past_commands(self, dt: float) -> Floats | None:
        """Return the latest commands as `rollout` takes its `past`, if there are timed ones."""
        if not (timed := self._engines.leader):
            return None
        count = math.ceil(min(PAST * TICK / step_of(dt), _MOST_PAST))
        return timed.recorder.commands_before(dt * np.arange(-count, 1.0))[:, : self.n_thrusters]

    def identified(self) -> Identified:
        """Tell which axes and thrusters the motion so far has determined."""
        if not (timed := self._engines.leader) or not timed.belief:
            return Identified(np.zeros(self.n_velocities, bool), np.zeros(self.n_thrusters, bool))
        belief = timed.belief
        return Identified(
            belief.axis_vagueness < _IDENTIFIED, belief.vagueness[:DRAG] < _IDENTIFIED
        )

    def warm_up(self) -> None:
        """Compile, or load from the cache, all that learning and answering will call."""
        if self._settings.model == "networks":
            mlp.warm_up()
            return
        learner, times = DynamicsLearner(1, 1), np.arange(0, 9, 0.25)
        learner.fit(np.sin(times)[:, None], np.cos(times)[:, None], times=times)
        learner.rollout([0.0], np.zeros((2, 1)))
        learner.predict([0.0], [0.0])
        learner.fit(np.sin(times)[:, None], np.cos(times)[:, None], np.cos(times)[:, None])
        learner.rollout([0.0], np.zeros((2, 1)))

    def observe(self, sample: Sample, learn: bool) -> Update:
        """Predict a sample and, if `learn`, store what the next job needs. This is quick."""
        if learn:
            self._require_online()
        row = self._row(sample.velocity, sample.thrust, sample.acceleration, sample.context, None)
        if is_timed := sample.motion is not None and self._engines.timed is not None:
            assert sample.motion
            self._record(sample.motion, learn)
        return self._engines.observe(row, learn, is_timed)

    def take_job(self) -> Job | None:
        """Return the training that is due, if any. Install each before taking the next."""
        return self._engines.take_job()

    def learn_sample(self, sample: Sample) -> Update:
        """Observe a sample, and do the training that it causes."""
        update = self.observe(sample, learn=True)
        self._train()
        return update

    def snapshot(self) -> "HostedLearner":
        """Return a cheap copy that any thread may predict from, but must not teach or save."""
        snapshot: HostedLearner = copy.copy(self)
        snapshot._engines = self._engines.snapshot()
        return snapshot

    def to_bytes(self) -> bytes:
        """Return the checkpoint. Call it on the thread that learns."""
        return pack(CHECKPOINT_KIND, self._state())

    def _record(self, motion: Motion, learn: bool) -> None:
        """A row with a value that cannot be true breaks the segment."""
        assert self._engines.timed
        sizes = [(self.n_velocities,), (self.n_thrusters,), (self.n_context,)]
        parts = [motion.velocity, motion.thrust, motion.context]
        if motion.attitude is not None:
            sizes, parts = [*sizes, (3,)], [*parts, motion.attitude]
        if [part.shape for part in parts] != [(len(motion.time), *size) for size in sizes]:
            raise RejectedError("wrong_size", "the sample's motion does not fit the learner")
        rows, inputs = np.column_stack([*parts, motion.time]), np.hstack(parts[1:3])
        for index, usable in enumerate(abs(rows).max(axis=1) <= LARGEST_VALUE):
            if not usable:
                self._engines.timed.recorder.interrupt()
                continue
            attitude = None if motion.attitude is None else motion.attitude[index]
            row = Observation(motion.velocity[index], inputs[index], None, attitude)
            self._engines.record(float(motion.time[index]), row, learn)
