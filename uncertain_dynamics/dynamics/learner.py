"""The public dynamics learner."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from uncertain_dynamics.checkpoints.archive import File, State, read_checkpoint, write_checkpoint
from uncertain_dynamics.core.arrays import Floats, checked, whole_number
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.extras import require
from uncertain_dynamics.dynamics import arguments
from uncertain_dynamics.dynamics.adaptive.engine import AdaptiveGP
from uncertain_dynamics.dynamics.engine import Engine, Prediction, Update
from uncertain_dynamics.dynamics.engines import Engines, Observation
from uncertain_dynamics.dynamics.ensemble.engine import GatedEnsemble, for_this_machine
from uncertain_dynamics.dynamics.export.coefficients import (
    Coefficients,
    timed_coefficients,
    untimed_coefficients,
)
from uncertain_dynamics.dynamics.export.description import Description
from uncertain_dynamics.dynamics.faults.health import Current, Health
from uncertain_dynamics.dynamics.faults.monitor import Monitor
from uncertain_dynamics.dynamics.inverse import BROKEN, Allocation, allocate, limits_of
from uncertain_dynamics.dynamics.rollout import Rollout, roll_out
from uncertain_dynamics.dynamics.settings import DEFAULT_PRESET, LearnerSettings
from uncertain_dynamics.dynamics.timed.engine import TimedEngine
from uncertain_dynamics.dynamics.timed.forecast import Belief, Forecaster
from uncertain_dynamics.dynamics.timed.model import frames
from uncertain_dynamics.dynamics.timed.stretches import SECONDS

if TYPE_CHECKING:
    import torch

CHECKPOINT_KIND = "learner"
_MOST_TIMED_WEIGHTS = 2000  # The fit's memory grows with the square, and its time with the cube.
_Learner = TypeVar("_Learner", bound="DynamicsLearner")


class DynamicsLearner:
    """Learns how a vehicle moves under its commands, one row at a time.

    Given `time`, it fits rollouts, and learns the actuators' lag, the current and the vehicle's
    health too. Without it, it learns acceleration from velocity, thrust and context. `axes` names
    the velocities, from u, v, w, p, q and r; without them it knows no attitude and no current.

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
        *,
        axes: Sequence[str] | None = None,
        **overrides: Any,
    ) -> None:
        self._layout = layout = arguments.layout_of(n_velocities, n_thrusters, n_context, axes)
        self.n_velocities, self.n_thrusters = layout.n_velocities, layout.n_thrusters
        self.n_context = layout.n_context
        self._seed = whole_number("seed", seed, least=0)
        self._settings = settings = LearnerSettings.parse({"preset": preset, **overrides})
        if unused := settings.unused():
            logging.getLogger(__name__).warning(
                "the %s preset has no use for %s", preset, ", ".join(unused)
            )
        n_inputs, is_gp = (
            self.n_velocities + self.n_thrusters + self.n_context,
            settings.model == "gp",
        )
        untimed: Engine = (
            AdaptiveGP(n_inputs, self.n_velocities, settings.buffer_size)
            if is_gp
            else GatedEnsemble(n_inputs, self.n_velocities, settings, self._seed)
        )
        takes_time = is_gp and layout.kinds.size <= _MOST_TIMED_WEIGHTS
        timed = TimedEngine(layout, settings.buffer_size) if takes_time else None
        self._engines = Engines(untimed, timed, self.n_velocities)
        # The channels' names and scales and the sample rate, for a node to check on loading.
        self._signals: dict[str, Any] | None = None

    @property
    def preset(self) -> str:
        """The name of the preset."""
        return self._settings.preset

    @property
    def axes(self) -> tuple[str, ...] | None:
        """The names of the velocities, if they were given."""
        return self._layout.axes

    @property
    def ready(self) -> bool:
        """Whether there is a model. Until then `predict` gives zeros with infinite `std`."""
        return self._engines.version > 0

    @property
    def timed(self) -> bool:
        """Whether the model in use was learnt from rows with a time."""
        return self._engines.timed_leads

    @property
    def model_version(self) -> int:
        """Rises each time that the model changes; 0 until ready."""
        return self._engines.version

    @property
    def current(self) -> Current:
        """The present current. It is 0, with a wide `std`, until attitude and turns show one."""
        return self._monitor.current(self._belief)

    @property
    def forecaster(self) -> Forecaster | None:
        """The timed model as it now is, if it is in use. It is for `Navigator`, and may change."""
        return self._engines.leader.forecaster if self._engines.leader else None

    def health(self) -> Health:
        """Return the thrusters, drag and buoyancy against the healthy ones, and any fault."""
        return self._monitor.health(self._belief)

    def acknowledge_fault(self) -> None:
        """Mark the alarms so far as seen. A fault still stands until it is repaired."""
        self._monitor.acknowledge()

    def accept_as_healthy(self) -> None:
        """Take the vehicle as it now is for the healthy one, as after a refit."""
        self._monitor.accept_as_healthy()

    def predict(
        self,
        velocity: ArrayLike,
        thrust: ArrayLike,
        *,
        context: ArrayLike | None = None,
        attitude: ArrayLike | None = None,
    ) -> Prediction:
        """Predict the acceleration under a command that is held, for one row or (n, ...) rows.

        Without an `attitude` it means a level vehicle in still water.
        """
        inputs = arguments.inputs_of(self._layout, velocity, thrust, context, ndims=(1, 2))
        rows = np.atleast_2d(inputs)
        found = self._engines.predict(rows, arguments.attitudes_of(attitude, rows.shape[:1]))
        if inputs.ndim == 2:
            return found
        return Prediction(found.mean[0], found.epistemic_std[0], found.std[0])

    def rollout(
        self,
        velocity: ArrayLike,
        thrusts: ArrayLike,
        dt: float = 0.25,
        context: ArrayLike | None = None,
        *,
        attitude: ArrayLike | None = None,
        past: ArrayLike | None = None,
        std: bool = True,
    ) -> Rollout:
        """Predict the velocity after each command has been held for `dt` seconds.

        `thrusts` is (steps, n_thrusters) or (sequences, steps, n_thrusters), and the result
        follows it. `velocity` and `attitude` are those at the start: one row, or one per sequence.
        `context` is one row that is held, one per step, or one per sequence and step. `past` is
        the commands before the start, `dt` apart and oldest first: (n, n_thrusters), or one block
        per sequence. Without it the first command has long been held. `std=False` is much quicker.
        """
        dt = arguments.step_of(dt)
        plan = arguments.plan_of(self._layout, velocity, thrusts, context, attitude, past)
        if (forecaster := self.forecaster) and plan.inputs.shape[1]:
            count = plan.before.shape[1]
            inputs = np.concatenate([plan.before, plan.inputs], axis=1) if count else plan.inputs
            if inputs.shape[1] * dt > arguments.LONGEST_ROLLOUT:
                raise InputError(
                    f"the rollout is longer than the limit of {arguments.LONGEST_ROLLOUT:g} s"
                )
            frame = None if plan.attitude is None else frames(plan.attitude)
            path = Rollout(*forecaster.rollout(plan.start, inputs, count, dt, frame, std))
        else:
            path = roll_out(self._engines.untimed, plan.start, plan.inputs, dt, std)
        if plan.is_batch:
            return path
        return Rollout(path.mean[0], None if path.std is None else path.std[0])

    def jacobian(
        self,
        velocity: ArrayLike,
        thrust: ArrayLike,
        *,
        context: ArrayLike | None = None,
        attitude: ArrayLike | None = None,
    ) -> Floats:
        """Return the derivative of `predict(...).mean` by velocity and thrust.

        It is (n_velocities, n_velocities + n_thrusters), with a leading n for (n, ...) rows.
        """
        inputs = arguments.inputs_of(self._layout, velocity, thrust, context, ndims=(1, 2))
        rows, width = np.atleast_2d(inputs), self.n_velocities + self.n_thrusters
        angles = arguments.attitudes_of(attitude, rows.shape[:1])
        if not self.ready:
            return np.zeros((*inputs.shape[:-1], self.n_velocities, width))
        if timed := self._engines.leader:
            frame = None if angles is None else frames(angles)
            slopes = timed.forecaster.slopes(
                rows[:, : self.n_velocities], rows[:, self.n_velocities :], frame
            )
        else:
            slopes = self._engines.untimed.gradient(rows)[:, :, :width]
        return slopes if inputs.ndim == 2 else slopes[0]

    def thrust_for(
        self,
        velocity: ArrayLike,
        acceleration: ArrayLike,
        limits: tuple[ArrayLike, ArrayLike],
        *,
        context: ArrayLike | None = None,
        attitude: ArrayLike | None = None,
    ) -> Allocation:
        """Return the held commands that come nearest an acceleration, for one row.

        `limits` is (low, high), each one number or one for each thruster. Among equals it takes
        the least effort. A thruster that has lost nearly all of its thrust is left at rest.
        """
        axes, count = self.n_velocities, self.n_thrusters
        row = self._row(velocity, np.zeros(count), None, context, attitude)
        wanted = checked("acceleration", acceleration, axes, (1,))
        bounds = limits_of(limits, count)
        self._require_ready()
        forecaster = self.forecaster

        def accelerate(commands: Floats) -> Floats:
            rows = np.tile(np.append(row.velocity, row.inputs), (len(commands), 1))
            rows[:, axes : axes + count] = commands
            if not forecaster:
                return self._engines.untimed.predict(rows).mean
            frame = None if row.attitude is None else frames(row.attitude[None])
            drive = forecaster.held(rows[:, axes:])
            return forecaster.acceleration(rows[:, :axes], drive, frame, std=False)[0]

        neutral = forecaster.belief.model.input_centre[:count] if forecaster else None
        return allocate(accelerate, wanted, bounds, self.health().effectiveness < BROKEN, neutral)

    def coefficients(self) -> Coefficients:
        """Return the healthy vehicle's drag, thrusters and terms, with error bars."""
        self._require_ready()
        timed, untimed = self._engines.leader, self._engines.untimed
        if timed and timed.belief and timed.buffer:
            return timed_coefficients(timed.belief, timed.buffer, self.current, self._names())
        if not isinstance(untimed, AdaptiveGP):
            raise InputError(
                f"the {self.preset} preset learns networks, which have no coefficients"
            )
        return untimed_coefficients(untimed, self._layout, self._names())

    def to_torch(self, dt: float | None = None) -> "torch.nn.Module":
        """Return a copy of `predict`'s mean as a module or, with `dt`, of one step of `rollout`.

        It takes velocity, thrust, context, attitude, current and, for a step, actuators.
        """
        description = self._description()
        require("torch", "to_torch", "torch")
        from uncertain_dynamics.dynamics.export.torch_modules import to_module

        return to_module(description, dt)

    def to_casadi(self, dt: float | None = None) -> Any:
        """Return the same as `to_torch`, as a `casadi.Function` with named inputs and outputs."""
        description = self._description()
        require("casadi", "to_casadi", "casadi")
        from uncertain_dynamics.dynamics.export.casadi_function import to_function

        return to_function(description, dt)

    def learn_one(
        self,
        velocity: ArrayLike,
        thrust: ArrayLike,
        acceleration: ArrayLike | None = None,
        *,
        context: ArrayLike | None = None,
        time: float | None = None,
        attitude: ArrayLike | None = None,
    ) -> Update:
        """Offer one row, and do the training that it causes.

        `time` is in seconds, and the command holds from then on. A gap of over a second, or a step
        back, starts a new segment. With `time`, `acceleration` is optional. `attitude` is roll,
        pitch and yaw in radians, from the body to the world.
        """
        row = self._row(velocity, thrust, acceleration, context, attitude)
        seconds = None if time is None else arguments.time_of(time)
        self._require_online()
        if is_timed := self._takes_time(seconds is not None, acceleration is not None):
            assert seconds is not None
            self._engines.record(seconds, row, learn=True)
        update = self._engines.observe(row, learn=True, is_timed=is_timed)
        self._train()
        return update

    def fit(
        self,
        velocities: ArrayLike,
        thrusts: ArrayLike,
        accelerations: ArrayLike | None = None,
        *,
        context: ArrayLike | None = None,
        times: ArrayLike | None = None,
        attitudes: ArrayLike | None = None,
    ) -> "DynamicsLearner":
        """Train on all (n, ...) rows at once. Online learning can carry on afterwards."""
        inputs = arguments.inputs_of(self._layout, velocities, thrusts, context, ndims=(2,))
        count, targets = len(inputs), None
        if accelerations is not None:
            targets = checked("accelerations", accelerations, self.n_velocities, (2,))
        if not count or (targets is not None and len(targets) != count):
            raise InputError(
                f"fit needs as many accelerations as velocities, and at least one; "
                f"got {0 if targets is None else len(targets)} and {count}"
            )
        angles = arguments.attitudes_of(attitudes, (count,))
        seconds = None if times is None else checked("times", times, count, (1,))
        if not self._takes_time(seconds is not None, targets is not None):
            assert targets is not None
            self._engines.fit_untimed(inputs, targets)
            return self
        assert seconds is not None
        earlier = self._engines
        self._engines = earlier.with_new_timed()
        for index, time in enumerate(seconds.tolist()):
            velocity, held = inputs[index, : self.n_velocities], inputs[index, self.n_velocities :]
            measured = None if targets is None else targets[index]
            attitude = None if angles is None else angles[index]
            self._engines.record(time, Observation(velocity, held, measured, attitude), learn=True)
            self._train()
        self._train(hurry=True)
        # What happened among these rows is no news of the next one.
        self._engines.observe(Observation(velocity, held, None), learn=False, is_timed=True)
        if not self.timed:
            self._engines = earlier
            if targets is None:
                raise InputError(
                    f"the times hold no {SECONDS + 0.5:g} s without a gap of over a second; "
                    "are they in seconds?"
                )
            self._engines.fit_untimed(inputs, targets)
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
            "axes": self.axes,
            "seed": self._seed,
            "settings": self._settings.model_dump(),
            "signals": self._signals,
            "engine": self._engines.untimed.state(),
            "timed": self._engines.state(),
        }

    @classmethod
    def _from_state(cls: type[_Learner], state: State) -> _Learner:
        n_velocities, n_thrusters, n_context = state["sizes"]
        learner: DynamicsLearner = cls(
            n_velocities,
            n_thrusters,
            n_context,
            seed=state["seed"],
            axes=state["axes"],
            **for_this_machine(state["settings"]),
        )
        learner._signals = None if state["signals"] is None else dict(state["signals"])
        learner._engines.untimed.restore(state["engine"])
        if state["timed"]:
            learner._engines.restore(state["timed"])
        assert isinstance(learner, cls)
        return learner

    @property
    def _belief(self) -> Belief | None:
        return self._engines.leader.belief if self._engines.leader else None

    @property
    def _monitor(self) -> Monitor:
        return self._engines.leader.monitor if self._engines.leader else Monitor(self._layout)

    def _row(
        self,
        velocity: ArrayLike,
        thrust: ArrayLike,
        acceleration: ArrayLike | None,
        context: ArrayLike | None,
        attitude: ArrayLike | None,
    ) -> Observation:
        inputs = arguments.inputs_of(self._layout, velocity, thrust, context, ndims=(1,))
        return Observation(
            inputs[: self.n_velocities],
            inputs[self.n_velocities :],
            None
            if acceleration is None
            else checked("acceleration", acceleration, self.n_velocities, (1,)),
            None if attitude is None else checked("attitude", attitude, 3, (1,)),
        )

    def _takes_time(self, has_time: bool, has_acceleration: bool) -> bool:
        if has_time and self._engines.timed:
            return True
        if has_acceleration:
            return False
        if not has_time:
            raise InputError("give the time of each row, or else its acceleration")
        cause = (
            "with so many channels"
            if self._settings.model == "gp"
            else f"with the {self.preset} preset"
        )
        raise InputError(f"{cause} the learner cannot learn from time alone; give accelerations")

    def _description(self) -> Description:
        self._require_ready()
        return Description(self._layout, self.forecaster or self._engines.untimed.expression)

    def _names(self) -> dict[str, list[str]]:
        signals = self._signals or {}
        unnamed = {
            "velocities": self.axes or [f"velocity{index}" for index in range(self.n_velocities)],
            "thrusters": [f"thruster{index}" for index in range(self.n_thrusters)],
            "context": [f"context{index}" for index in range(self.n_context)],
        }
        return {kind: list(signals.get(kind, names)) for kind, names in unnamed.items()}

    def _require_ready(self) -> None:
        if not self.ready:
            raise InputError("the learner is not ready, so there is no model yet")

    def _require_online(self) -> None:
        if self._settings.admission == "none":
            raise InputError("the offline preset learns only through fit(); choose an online one")

    def _train(self, hurry: bool = False) -> None:
        if job := self._engines.take_job(hurry):
            install = job()
            install()
