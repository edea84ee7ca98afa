"""What a way of learning must provide, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

from uncertain_dynamics.checkpoints.archive import State
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.export.expression import Vector


@dataclass(frozen=True)
class Prediction:
    """Accelerations, each (n_velocities,) or (n, n_velocities), in the units that were learnt.

    Attributes:
        mean: The expected value.
        epistemic_std: The model's doubt about `mean`, which more data reduces.
        std: The expected error against a measurement, noise included.
    """

    mean: Floats
    epistemic_std: Floats
    std: Floats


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


class Along(NamedTuple):
    """A model at each step of some sequences.

    Attributes:
        doubt: (steps, outputs, sequences), the variance of the mean.
        noise: The same shape: what a measurement adds to it.
        slopes: (steps, outputs, velocities, sequences), the mean's derivative by the velocity.
    """

    doubt: Floats
    noise: Floats
    slopes: Floats


# A job is the slow part of learning. It shares nothing mutable with its engine, so any thread may
# run it. It returns the quick step that installs its result, for the engine's own thread.
Install: TypeAlias = Callable[[], None]
Job: TypeAlias = Callable[[], Install]


class Engine(Protocol):
    """Learns a map from checked inputs (velocity, thrust, context) to accelerations.

    Whatever predictions read is replaced and never written to, so a shallow copy is a snapshot.
    """

    version: int
    """Counts the models installed; 0 until ready."""

    rollbacks: int
    """Counts the trainings that diverged and were discarded."""

    @property
    def persistence(self) -> Floats:
        """Per output, the share of the error's variance that carries over to the next sample."""

    @property
    def stored(self) -> Floats:
        """The inputs in the buffer, (n, inputs)."""

    def predict(self, inputs: Floats) -> Prediction:
        """Predict for (n, inputs) from the last complete model."""

    def gradient(self, inputs: Floats) -> Floats:
        """Return the mean's derivative, (n, outputs, inputs). Only once ready."""

    def expression(self, inputs: Vector) -> Vector:
        """Return the mean for the exports. Only once ready."""

    def advance(self, path: Floats, dt: float) -> None:
        """Fill in the velocities of (steps + 1, inputs, sequences) by Euler steps. Once ready."""

    def along(self, inputs: Floats) -> Along:
        """Describe the model at (steps, inputs, sequences). Only once ready."""

    def observe(self, inputs: Floats, target: Floats, learn: bool) -> Update:
        """Score one sample and, if `learn`, store what the next job needs. This is quick."""

    def take_job(self) -> Job | None:
        """Return the training that is due, if any. Install each before taking the next."""

    def fit(self, inputs: Floats, targets: Floats) -> None:
        """Train on (n, inputs) and (n, outputs) at once."""

    def state(self) -> State:
        """Return all that was learnt, as if a job that is not yet installed were still due."""

    def restore(self, state: State) -> None:
        """Take over a `state()`, on a new engine with the same sizes and settings."""
