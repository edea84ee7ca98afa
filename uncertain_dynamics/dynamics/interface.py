"""What every way of learning takes, provides and returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats


class Observation(NamedTuple):
    """One row of a log, or (n, ...) rows. `inputs` is the commands and then the context."""

    velocity: Floats
    inputs: Floats
    acceleration: Floats | None = None
    attitude: Floats | None = None

    def picked(self, index: int | slice | NDArray[np.int64] | None) -> "Observation":
        """Index each part. None turns one row into (1, ...) rows."""
        return Observation._make(None if part is None else part[index] for part in self)


class Plan(NamedTuple):
    """The arguments of n rollouts. Inputs are the commands and then the context.

    Attributes:
        start: (n, velocities).
        attitude: (n, 3), or None.
        before: (n, past steps, inputs).
        inputs: (n, steps, inputs).
        dt: Seconds for which each step's inputs hold.
        disturbance: (n, velocities) at the start, or None.
    """

    start: Floats
    attitude: Floats | None
    before: Floats
    inputs: Floats
    dt: float
    disturbance: Floats | None = None


@dataclass(frozen=True)
class Prediction:
    """Accelerations, each (n_velocities,) or (n, n_velocities), in the units that were learnt.

    Attributes:
        mean: The expected value.
        epistemic_std: The standard deviation of `mean`, which more data reduces.
        std: The expected error against a measurement, noise included.
    """

    mean: Floats
    epistemic_std: Floats
    std: Floats

    @classmethod
    def unknown(cls, shape: tuple[int, ...]) -> "Prediction":
        """Return what a learner says before it has a model."""
        return cls(np.zeros(shape), np.full(shape, np.inf), np.full(shape, np.inf))

    def first(self) -> "Prediction":
        """Return the first of n rows."""
        return Prediction(self.mean[0], self.epistemic_std[0], self.std[0])


@dataclass(frozen=True)
class Rollout:
    """The velocity after each step: (steps, n_velocities) or (sequences, steps, n_velocities).

    Attributes:
        mean: The expected velocity.
        std: Its expected error, which never falls along a sequence. None if it was not asked for.
    """

    mean: Floats
    std: Floats | None


@dataclass(frozen=True)
class Change:
    """The evidence that the vehicle has changed.

    Attributes:
        probability: From 0 to 1.
        samples_ago: When the change probably began.
        axis_scores: Evidence per velocity, larger where it changed; empty without a detector.
    """

    probability: float = 0.0
    samples_ago: int = 0
    axis_scores: tuple[float, ...] = ()


@dataclass(frozen=True)
class Update:
    """What became of one sample.

    Attributes:
        accepted: It entered the buffer.
        uncertainty: The gate's measure of it; infinite before the learner is ready.
        threshold: The uncertainty that it had to exceed; 0 where there is no such gate.
        shifted: It raised an alarm that the vehicle has changed.
        prediction: What the model said before learning from it.
        change: The evidence behind `shifted`, whether or not it raised an alarm.
    """

    accepted: bool
    uncertainty: float
    threshold: float
    shifted: bool
    prediction: Prediction
    change: Change = Change()


# A job is the slow part of learning. It shares nothing mutable with its engine, so any thread may
# run it. It returns the quick step that installs its result, for the engine's own thread.
Install: TypeAlias = Callable[[], None]
Job: TypeAlias = Callable[[], Install]
