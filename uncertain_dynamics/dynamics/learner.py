"""The public dynamics learner."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uncertain_dynamics.arrays import Floats, checked
from uncertain_dynamics.dynamics.engine import Engine, Job, Prediction, Update
from uncertain_dynamics.dynamics.gated_ensemble import GatedEnsemble
from uncertain_dynamics.dynamics.settings import DEFAULT_PRESET, LearnerSettings
from uncertain_dynamics.errors import InputError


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
        self.n_velocities = _whole_number("n_velocities", n_velocities, least=1)
        self.n_thrusters = _whole_number("n_thrusters", n_thrusters, least=0)
        self.n_context = _whole_number("n_context", n_context, least=0)
        self._seed = _whole_number("seed", seed, least=0)
        self._settings = LearnerSettings.parse({"preset": preset, **overrides})
        n_inputs = self.n_velocities + self.n_thrusters + self.n_context
        self._engine: Engine = GatedEnsemble(
            n_inputs, self.n_velocities, self._settings, self._seed
        )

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
        if job := self._take_job():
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

    # The two halves of learn_one, for the node that runs the job on another thread.

    def _observe(
        self,
        velocity: ArrayLike,
        thrust: ArrayLike,
        acceleration: ArrayLike,
        context: ArrayLike | None,
        learn: bool,
    ) -> Update:
        inputs = self._inputs(velocity, thrust, context, ndims=(1,))
        target = checked("acceleration", acceleration, self.n_velocities, (1,))
        return self._engine.observe(inputs, target.copy(), learn)

    def _take_job(self) -> Job | None:
        return self._engine.take_job()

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
        if context is None and self.n_context:
            raise InputError(f"this learner has {self.n_context} context inputs; pass context=")
        if context is not None:
            parts["context"] = checked("context", context, self.n_context, ndims)
        if len({part.shape[:-1] for part in parts.values()}) > 1:
            shapes = ", ".join(f"{name} {part.shape}" for name, part in parts.items())
            raise InputError(f"the inputs differ in their number of rows: {shapes}")
        return np.concatenate(list(parts.values()), axis=-1)


def _whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}; it must be a whole number, at least {least}")
    return int(value)
