"""The public dynamics learner."""

import logging
import math
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from uncertain_dynamics.checkpoints.archive import File, State, read_checkpoint, write_checkpoint
from uncertain_dynamics.core.arrays import MOST_CHANNELS, Floats, checked, whole_number
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.adaptive.engine import AdaptiveGP
from uncertain_dynamics.dynamics.engine import Engine, Prediction, Update
from uncertain_dynamics.dynamics.ensemble.engine import GatedEnsemble
from uncertain_dynamics.dynamics.rollout import Rollout, roll_out
from uncertain_dynamics.dynamics.settings import DEFAULT_PRESET, LearnerSettings

if TYPE_CHECKING:
    import torch

CHECKPOINT_KIND = "learner"
_Learner = TypeVar("_Learner", bound="DynamicsLearner")


class DynamicsLearner:
    """Learns acceleration from velocity, thrust and context, one sample at a time.

    Keyword arguments override the preset. Calls are synchronous, and a seed fixes the result. Bad
    input raises ValueError and changes nothing.

    >>> learner = DynamicsLearner(n_velocities=1, n_thrusters=1)
    >>> for velocity, thrust in np.random.default_rng(0).uniform(-1, 1, (300, 2, 1)):
    ...     update = learner.learn_one(velocity, thrust, thrust - velocity)
    >>> round(float(learner.predict([0.0], [0.5]).mean[0]), 1)
    0.5
    """

    def __init__(
        self,
        n_velocities: int = 3,
        n_thrusters: int = 3,
        n_context: int = 0,
        preset: str = DEFAULT_PRESET,
        seed: int = 0,
        **overrides: Any,
    ) -> None:
        self.n_velocities = _channels("n_velocities", n_velocities, least=1)
        self.n_thrusters = _channels("n_thrusters", n_thrusters, least=0)
        self.n_context = _channels("n_context", n_context, least=0)
        self._seed = whole_number("seed", seed, least=0)
        self._settings = LearnerSettings.parse({"preset": preset, **overrides})
        if unused := self._settings.unused():
            logging.getLogger(__name__).warning(
                "the %s preset has no use for %s", preset, ", ".join(unused)
            )
        n_inputs = self.n_velocities + self.n_thrusters + self.n_context
        self._engine: Engine = (
            AdaptiveGP(n_inputs, self.n_velocities, self._settings.buffer_size)
            if self._settings.model == "gp"
            else GatedEnsemble(n_inputs, self.n_velocities, self._settings, self._seed)
        )
        # The channels' names and scales and the sample rate, for a node to check on loading.
        self._signals: dict[str, Any] | None = None

    @property
    def preset(self) -> str:
        """The name of the preset."""
        return self._settings.preset

    @property
    def ready(self) -> bool:
        """Whether there is a model. Until then `predict` gives zeros with infinite `std`."""
        return self._engine.version > 0

    @property
    def model_version(self) -> int:
        """Rises each time that the model changes; 0 until ready."""
        return self._engine.version

    def predict(
        self, velocity: ArrayLike, thrust: ArrayLike, *, context: ArrayLike | None = None
    ) -> Prediction:
        """Predict the acceleration for one row, or for (n, ...) rows."""
        inputs = self._inputs(velocity, thrust, context, ndims=(1, 2))
        if inputs.ndim == 2:
            return self._engine.predict(inputs)
        rows = self._engine.predict(inputs[None])
        return Prediction(rows.mean[0], rows.epistemic_std[0], rows.std[0])

    def rollout(
        self,
        velocity: ArrayLike,
        thrusts: ArrayLike,
        dt: float = 0.25,
        context: ArrayLike | None = None,
    ) -> Rollout:
        """Predict the velocity after each Euler step of `dt` seconds.

        `thrusts` is (steps, n_thrusters) or (sequences, steps, n_thrusters), and the result
        follows it. `velocity` is one row, or one per sequence. `context` is one row that is held,
        one per step, or one per sequence and step.
        """
        if isinstance(dt, bool) or not isinstance(dt, Real) or not 0 < float(dt) < math.inf:
            raise InputError(f"dt is {dt!r}; it must be a positive number of seconds")
        controls = checked("thrusts", thrusts, self.n_thrusters, (2, 3))
        shape = controls.shape[:-1]
        start = checked("velocity", velocity, self.n_velocities, (1, 2))
        start = _repeated("velocity", start, shape[:-1])
        if (given := self._context(context, (1, 2, 3))) is not None:
            controls = np.concatenate([controls, _repeated("context", given, shape)], axis=-1)
        if controls.ndim == 3:
            return roll_out(self._engine, start, controls, float(dt))
        path = roll_out(self._engine, start[None], controls[None], float(dt))
        return Rollout(path.mean[0], path.std[0])

    def jacobian(
        self, velocity: ArrayLike, thrust: ArrayLike, *, context: ArrayLike | None = None
    ) -> Floats:
        """Return the derivative of `predict(...).mean` by velocity and thrust.

        It is (n_velocities, n_velocities + n_thrusters), with a leading n for (n, ...) rows.
        """
        inputs = self._inputs(velocity, thrust, context, ndims=(1, 2))
        rows, width = np.atleast_2d(inputs), self.n_velocities + self.n_thrusters
        if not self.ready:
            return np.zeros((*inputs.shape[:-1], self.n_velocities, width))
        slopes = self._engine.gradient(rows)[:, :, :width]
        return slopes if inputs.ndim == 2 else slopes[0]

    def to_torch(self) -> "torch.nn.Module":
        """Return a copy of the mean as a module: (velocity, thrust[, context]) -> acceleration."""
        if not self.ready:
            raise InputError("the learner is not ready, so there is no model to export")
        from uncertain_dynamics.dynamics.export.torch_modules import Dynamics  # torch is heavy

        return Dynamics(self._engine.to_torch())

    def learn_one(
        self,
        velocity: ArrayLike,
        thrust: ArrayLike,
        acceleration: ArrayLike,
        *,
        context: ArrayLike | None = None,
    ) -> Update:
        """Offer one sample, and do the training that it causes."""
        update = self._observe(velocity, thrust, acceleration, context, learn=True)
        if job := self._engine.take_job():
            install = job()
            install()
        return update

    def fit(
        self,
        velocities: ArrayLike,
        thrusts: ArrayLike,
        accelerations: ArrayLike,
        *,
        context: ArrayLike | None = None,
    ) -> "DynamicsLearner":
        """Train on all (n, ...) rows at once. Online learning can carry on afterwards."""
        inputs = self._inputs(velocities, thrusts, context, ndims=(2,))
        targets = checked("accelerations", accelerations, self.n_velocities, (2,))
        if len(inputs) != len(targets) or not len(inputs):
            raise InputError(
                f"fit needs as many accelerations as velocities, and at least one; "
                f"got {len(targets)} and {len(inputs)}"
            )
        self._engine.fit(inputs, targets)
        return self

    def save(self, file: File) -> None:
        """Write the whole state to a path, atomically, or to a binary file."""
        write_checkpoint(file, CHECKPOINT_KIND, self._state())

    @classmethod
    def load(cls: type[_Learner], file: File | bytes) -> _Learner:
        """Open what `save` wrote. Learning goes on exactly as if it had never stopped."""
        return read_checkpoint(file, CHECKPOINT_KIND, cls._from_state)

    def _state(self) -> State:
        """Call it on the thread that learns. Later learning does not alter the result."""
        return {
            "sizes": [self.n_velocities, self.n_thrusters, self.n_context],
            "seed": self._seed,
            "settings": self._settings.model_dump(),
            "signals": self._signals,
            "engine": self._engine.state(),
        }

    @classmethod
    def _from_state(cls: type[_Learner], state: State) -> _Learner:
        n_velocities, n_thrusters, n_context = state["sizes"]
        learner = cls(n_velocities, n_thrusters, n_context, seed=state["seed"], **state["settings"])
        learner._signals = None if state["signals"] is None else dict(state["signals"])
        learner._engine.restore(state["engine"])
        return learner

    def _observe(
        self,
        velocity: ArrayLike,
        thrust: ArrayLike,
        acceleration: ArrayLike,
        context: ArrayLike | None,
        learn: bool,
    ) -> Update:
        if learn and self._settings.admission == "none":
            raise InputError("the offline preset learns only through fit(); choose an online one")
        inputs = self._inputs(velocity, thrust, context, ndims=(1,))
        target = checked("acceleration", acceleration, self.n_velocities, (1,))
        return self._engine.observe(inputs, target.copy(), learn)

    def _inputs(
        self,
        velocity: ArrayLike,
        thrust: ArrayLike,
        context: ArrayLike | None,
        ndims: tuple[int, ...],
    ) -> Floats:
        parts = {
            "velocity": checked("velocity", velocity, self.n_velocities, ndims),
            "thrust": checked("thrust", thrust, self.n_thrusters, ndims),
        }
        if (given := self._context(context, ndims)) is not None:
            parts["context"] = given
        if len({part.shape[:-1] for part in parts.values()}) > 1:
            shapes = ", ".join(f"{name} {part.shape}" for name, part in parts.items())
            raise InputError(f"the inputs differ in their number of rows: {shapes}")
        return np.concatenate(list(parts.values()), axis=-1)

    def _context(self, context: ArrayLike | None, ndims: tuple[int, ...]) -> Floats | None:
        if context is None and self.n_context:
            raise InputError(f"this learner has {self.n_context} context inputs; pass context=")
        return None if context is None else checked("context", context, self.n_context, ndims)


def _repeated(name: str, values: Floats, rows: tuple[int, ...]) -> Floats:
    try:
        return np.broadcast_to(values, (*rows, values.shape[-1]))
    except ValueError:
        raise InputError(f"{name} has shape {values.shape}, which does not fit thrusts") from None


def _channels(name: str, value: object, least: int) -> int:
    if (count := whole_number(name, value, least)) > MOST_CHANNELS:
        raise InputError(f"{name} is {count}, over the limit of {MOST_CHANNELS}")
    return count
