"""The public dynamics learner."""

import copy
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uncertain_dynamics.checkpoints.archive import File, pack, read_checkpoint, write_checkpoint
from uncertain_dynamics.checkpoints.codec import State, decode, encode
from uncertain_dynamics.checkpoints.folder import MismatchError, require_match
from uncertain_dynamics.core.arrays import Floats, checked, whole_number
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.extras import require
from uncertain_dynamics.core.worker import Worker
from uncertain_dynamics.dynamics import arguments, mlp
from uncertain_dynamics.dynamics.allocation import (
    Allocation,
    Limits,
    Plant,
    allocate,
    limits_of,
    wish_of,
)
from uncertain_dynamics.dynamics.engine import VehicleEngine
from uncertain_dynamics.dynamics.ensemble.engine import GatedEnsemble, for_this_machine
from uncertain_dynamics.dynamics.ensemble.networks import Networks
from uncertain_dynamics.dynamics.export.coefficients import Coefficients, coefficients_of
from uncertain_dynamics.dynamics.export.description import Description
from uncertain_dynamics.dynamics.export.networks import networks_mean
from uncertain_dynamics.dynamics.faults.health import Current, Disturbance, Health
from uncertain_dynamics.dynamics.faults.monitor import Monitor
from uncertain_dynamics.dynamics.fitting.buffer import PAST, SECONDS
from uncertain_dynamics.dynamics.fitting.posterior import Posterior
from uncertain_dynamics.dynamics.forecast import Forecaster
from uncertain_dynamics.dynamics.geometry import as_entry
from uncertain_dynamics.dynamics.interface import (
    Install,
    Job,
    Observation,
    Prediction,
    Rollout,
    Update,
)
from uncertain_dynamics.dynamics.migration.formats import MIGRATIONS
from uncertain_dynamics.dynamics.migration.spline_gp import SplineGP
from uncertain_dynamics.dynamics.model.actuators import TICK
from uncertain_dynamics.dynamics.model.terms import AXES, Layout, known_axes
from uncertain_dynamics.dynamics.plant import plant_of
from uncertain_dynamics.dynamics.pods import allocate_pods
from uncertain_dynamics.dynamics.settings import DEFAULT_PRESET, LearnerSettings
from uncertain_dynamics.signals.settings import NAME_LISTS
from uncertain_dynamics.signals.types import Sample

if TYPE_CHECKING:
    import torch

CHECKPOINT_KIND = "learner"
_MOST_PAST = 2000  # commands, however small the step
IDENTIFIED = 0.2  # The relative error of a thruster's effect, or of an axis's drag.


class Identified(NamedTuple):
    """Whether each axis, and each thruster, is known well enough."""

    axes: NDArray[np.bool_]
    thrusters: NDArray[np.bool_]


class DynamicsLearner:
    """Learns how a vehicle moves under its commands, one row at a time.

    Given `time`, it fits rollouts, and learns the actuators' lag, the current and the vehicle's
    health too. Rows without it teach the same model by their accelerations. `axes` names
    the velocities, from u, v, w, p, q and r; without them it knows no attitude and no current.
    `neutral` is the command that gives no thrust, for all thrusters or for each. Where it is None,
    the motion shows it. `geometry` has an entry for each thruster, with any of `position`,
    `direction`, `rated` and `steered_by`; see docs/twin.md.

    Keyword arguments override the preset. Bad input raises ValueError and changes nothing. A seed
    fixes the result, unless training is in the `background`: on a thread, for which `learn_one`
    never waits.

    >>> learner = DynamicsLearner(n_velocities=1, n_thrusters=1)
    >>> for velocity, thrust in np.random.default_rng(0).uniform(-1, 1, (300, 2, 1)):
    ...     update = learner.learn_one(velocity, thrust, thrust - velocity)
    >>> round(float(learner.predict([0.0], [0.5]).mean[0]), 1)
    0.5

    Attributes:
        settings: The preset, and whatever overrides it.
        signals: The channels' names and scales and the sample rate, which are saved with the model.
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
        neutral: float | Sequence[float | None] | None = None,
        geometry: Sequence[Mapping[str, Any] | None] | None = None,
        background: bool = False,
        **overrides: Any,
    ) -> None:
        layout = arguments.layout_of(n_velocities, n_thrusters, n_context, axes, neutral, geometry)
        self._layout = layout
        self.n_velocities, self.n_thrusters = layout.n_velocities, layout.n_thrusters
        self.n_context = layout.n_context
        self._seed = whole_number("seed", seed, least=0)
        self.settings = settings = LearnerSettings.parse({"preset": preset, **overrides})
        self.signals: dict[str, Any] | None = None
        if unused := settings.unused():
            logging.getLogger(__name__).warning(
                "the %s preset has no use for %s", preset, ", ".join(unused)
            )
        self._engine: VehicleEngine | GatedEnsemble = (
            VehicleEngine.untrained(layout, settings.buffer_size)
            if settings.model == "gp"
            else GatedEnsemble.untrained(
                layout.sizes["channels"], self.n_velocities, settings, self._seed
            )
        )
        self._migrated: SplineGP | None = None
        self._background = background
        if background:
            self.warm_up()  # or else a row would wait for the compiler

    def __getstate__(self) -> dict[str, Any]:
        """Leave the thread out of a copy, in which a running job is due again."""
        return {name: value for name, value in vars(self).items() if name != "_worker"}

    @property
    def preset(self) -> str:
        """The name of the preset."""
        return self.settings.preset

    @property
    def axes(self) -> tuple[str, ...] | None:
        """The names of the velocities, if they were given."""
        return self._layout.axes

    @property
    def ready(self) -> bool:
        """Whether there is a model. Until then `predict` gives zeros with infinite `std`."""
        return self._engine.version > 0

    @property
    def timed(self) -> bool:
        """Whether the model was fitted to rows with a time, and so can raise alarms."""
        return self._timed is not None

    @property
    def model_version(self) -> int:
        """Rises with each fit; 0 until ready."""
        return self._engine.version

    @property
    def current(self) -> Current:
        """The present current. It is 0, with a wide `std`, until attitude and turns show one."""
        return self._monitor.current(self._timed)

    @property
    def disturbance(self) -> Disturbance:
        """The acceleration that the model does not explain now, as from a tether or the wind."""
        return self._monitor.disturbance(self._timed)

    def health(self) -> Health:
        """Return the vehicle against its healthy self, any fault, and what could be seen now."""
        return self._monitor.health(self._timed)

    def acknowledge_fault(self) -> None:
        """Mark the alarms so far as seen. A fault still stands until it is repaired."""
        self._monitor.acknowledge()

    def accept_as_healthy(self) -> None:
        """Take the condition that `health` gives for the healthy one, as once a refit has shown."""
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
        rows = arguments.rows_of(self._layout, velocity, thrust, context, attitude, ndims=(1, 2))
        if not (model := self._predictor):
            return Prediction.unknown(rows.velocity.shape)
        is_one = rows.velocity.ndim == 1
        return model.predict(rows.picked(None)).first() if is_one else model.predict(rows)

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
        disturbance: Disturbance | ArrayLike | None = None,
    ) -> Rollout:
        """Predict the velocity after each command has been held for `dt` seconds.

        `thrusts` is (steps, n_thrusters) or (sequences, steps, n_thrusters), and the result
        follows it. `velocity` and `attitude` are those at the start: one row, or one per sequence.
        `context` is one row that is held, one per step, or one per sequence and step. `past` is
        the commands before the start, `dt` apart and oldest first: (n, n_thrusters), or one block
        per sequence. Without it the first command has long been held. `std=False` is much quicker.
        `disturbance` is an acceleration at the start, such as `self.disturbance`, which then fades.
        """
        plan = arguments.plan_of(self._layout, velocity, thrusts, dt, context, attitude, past)
        if disturbance is not None:
            mean = disturbance.mean if isinstance(disturbance, Disturbance) else disturbance
            given = checked("disturbance", mean, self.n_velocities, (1, 2))
            given = arguments.repeated("disturbance", given, plan.start.shape[:1])
            plan = plan._replace(disturbance=given)
        if (model := self._predictor) and all(plan.inputs.shape[:2]):
            path = model.rollout(plan, std)
        else:
            held = np.repeat(plan.start[:, None], plan.inputs.shape[1], axis=1)
            path = Rollout(held, np.full_like(held, np.inf) if std else None)
        if np.ndim(thrusts) == 3:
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
        rows = arguments.rows_of(self._layout, velocity, thrust, context, attitude, ndims=(1, 2))
        width = self.n_velocities + self.n_thrusters
        if not (model := self._predictor):
            return np.zeros((*rows.velocity.shape, width))
        is_one = rows.velocity.ndim == 1
        slopes = model.jacobian(rows.picked(None))[0] if is_one else model.jacobian(rows)
        return np.asarray(slopes[..., :width])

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

        NaN leaves an axis free. `limits` is (low, high), each one number or one for each thruster.
        It gives up an axis that the thrusters can hardly move, or that the data has not determined.
        Among equals it takes the least effort, and a broken thruster is left at rest.
        """
        row = self._row(velocity, np.zeros(self.n_thrusters), None, context, attitude)
        wanted = wish_of("acceleration", acceleration, self.n_velocities)
        plant, model = self.plant(row, limits_of(limits, self.n_thrusters)), self.forecaster
        return allocate_pods(plant, wanted, model) if model else allocate(plant, wanted)

    def coefficients(self) -> Coefficients:
        """Return the healthy vehicle's drag, thrusters and terms, with error bars."""
        return coefficients_of(self.posterior, self.current, self.names)

    def to_torch(self, dt: float | None = None) -> "torch.nn.Module":
        """Return a copy of `predict`'s mean as a module or, with `dt`, of one step of `rollout`.

        It takes velocity, thrust, context, attitude, current and, for a step, actuators.
        """
        description = self.description
        require("torch", "to_torch", "torch")
        from uncertain_dynamics.dynamics.export.torch_modules import to_module

        return to_module(description, dt)

    def to_casadi(self, dt: float | None = None) -> Any:
        """Return the same as `to_torch`, as a `casadi.Function` with named inputs and outputs."""
        description = self.description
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
        if recording := self._recording(seconds is not None, acceleration is not None):
            assert seconds is not None
            recording.record(seconds, row, learn=True)
        return self._then_train(self._observe(row, True, recording, is_filtered=False))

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
        """Train afresh on all (n, ...) rows. Online learning can carry on afterwards."""
        rows = arguments.rows_of(self._layout, velocities, thrusts, context, attitudes, ndims=(2,))
        count = len(rows.velocity)
        if accelerations is not None:
            rows = rows._replace(
                acceleration=checked("accelerations", accelerations, self.n_velocities, (2,)).copy()
            )
        given = count if rows.acceleration is None else len(rows.acceleration)
        if not count or given != count:
            raise InputError(
                "fit needs as many accelerations as velocities, and at least one; "
                f"got {given} and {count}"
            )
        seconds = None if times is None else checked("times", times, count, (1,))
        recording = self._recording(seconds is not None, accelerations is not None)
        if isinstance(self._engine, GatedEnsemble):
            self._engine.fit(rows)
            return self
        engine = VehicleEngine.untrained(self._layout, self.settings.buffer_size)
        engine.fit(rows, seconds if recording else None)
        if engine.posterior:
            engine.version += self._engine.version
            self._engine = engine
        elif accelerations is None:
            raise InputError(
                f"the times hold no {SECONDS + 0.5:g} s of motion without a gap of over a "
                "second; are they in seconds, and does the vehicle move?"
            )
        return self

    def save(self, file: File) -> None:
        """Write the whole state to a path, atomically, or to a binary file."""
        write_checkpoint(file, CHECKPOINT_KIND, self._state())

    @classmethod
    def load(cls, file: File | bytes, *, background: bool = False) -> "DynamicsLearner":
        """Open what `save` wrote. Learning goes on exactly as if it had never stopped."""
        restore = partial(cls._from_state, background=background)
        return read_checkpoint(file, CHECKPOINT_KIND, restore, MIGRATIONS)

    # What follows serves the nodes, the commands and `Navigator`, and may change in any release.

    @classmethod
    def for_signals(
        cls, signals: dict[str, Any], settings: LearnerSettings, seed: int
    ) -> "DynamicsLearner":
        """Return an untrained learner for a configuration's `signal_description()`."""
        velocities, thrusters, context = (len(signals[name]) for name in NAME_LISTS)
        axes = known_axes(signals["velocities"])
        stated: dict[str, Any] = {key: signals.get(key) for key in ("neutral", "geometry")}
        stated |= settings.model_dump()
        learner = cls(velocities, thrusters, context, seed=seed, axes=axes, **stated)
        learner.signals = signals
        return learner

    def restated(self, signals: Mapping[str, Any]) -> "DynamicsLearner":
        """Return it with any `neutral` and `geometry` among `signals`. Steering must stay.

        The next job fits the buffer anew around another neutral.
        """
        stated = {key: signals[key] for key in ("neutral", "geometry") if signals.get(key)}
        sizes = self.n_velocities, self.n_thrusters, self.n_context
        layout = arguments.layout_of(*sizes, self.axes, **stated)
        if "neutral" in stated:
            pairs = zip(layout.neutral or (), self._layout.neutral or (), strict=True)
            stated["neutral"] = [old if new is None else new for new, old in pairs]
        if "geometry" in stated and layout.steering != self._layout.steering:
            raise MismatchError("the model was learnt with another `steered_by`; learn it again")
        return self._from_state(self._state() | stated, self._background) if stated else self

    @property
    def names(self) -> dict[str, list[str]]:
        """Those of the velocities, thrusters and context. Without `signals` they are numbered."""
        unnamed = {
            "velocities": self.axes or [f"velocity{index}" for index in range(self.n_velocities)],
            "thrusters": [f"thruster{index}" for index in range(self.n_thrusters)],
            "context": [f"context{index}" for index in range(self.n_context)],
        }
        return {
            kind: list((self.signals or {}).get(kind, names)) for kind, names in unnamed.items()
        }

    @property
    def layout(self) -> Layout:
        """The sizes, the axes, and the stated neutral and geometry."""
        return self._layout

    @property
    def forecaster(self) -> Forecaster | None:
        """The vehicle model as it now is, if that is what predicts."""
        return model if isinstance(model := self._predictor, Forecaster) else None

    @property
    def posterior(self) -> Posterior:
        """The healthy vehicle, from which coefficients are read."""
        self._required_predictor()
        if not (self._vehicle and self._vehicle.posterior):
            raise InputError(
                f"the {self.preset} preset learns networks, which have no coefficients"
            )
        return self._vehicle.posterior

    @property
    def description(self) -> Description:
        """The model as the exports take it."""
        model = self._required_predictor()
        if isinstance(model, Networks):
            return Description(self._layout, partial(networks_mean, model))
        return Description(self._layout, model.expression if isinstance(model, SplineGP) else model)

    @property
    def rollbacks(self) -> int:
        """Counts the trainings that diverged and were discarded."""
        return self._engine.rollbacks

    @property
    def stored(self) -> Floats:
        """The velocities and inputs in the buffer. Of a stretch, they are those at its start."""
        return self._engine.stored

    @property
    def rollout_score(self) -> float:
        """The last minute's 5 s rollout error as a share of holding's; NaN until it is known."""
        return self._vehicle.held_out.score if self._vehicle else math.nan

    @property
    def time(self) -> float:
        """The latest timed row's; NaN before the first."""
        return self._vehicle.recorder.time if self._vehicle else math.nan

    @property
    def attitude(self) -> Floats | None:
        """The latest timed row's, (3,)."""
        return self._vehicle.recorder.attitude if self._vehicle else None

    @property
    def in_dropout(self) -> bool:
        """Whether the latest timed rows only repeat a DVL's reading, or its zeros."""
        return bool(self._vehicle and self._vehicle.recorder.in_dropout)

    def require_signals(self, expected: Mapping[str, Any], file: Path | str) -> None:
        """Refuse to meet other signals than those that the model in `file` was learnt from.

        `expected` is a `signal_description()`, or a part of one that has the NAME_LISTS. A model
        that was made in Python knows only how many signals it has, and perhaps its axes.
        """
        require_match(file, self.signals or expected, expected)
        for key, names in self.names.items():
            require_match(file, {f"{key}:": len(names)}, {f"{key}:": len(expected[key])})
        velocities = list(expected["velocities"])
        # A velocity with a name of the user's own could be any axis.
        pairs = zip(self.axes or (), velocities, strict=False)
        if any(name in AXES and name != axis for axis, name in pairs):
            require_match(file, {"axes": list(self.axes or ())}, {"axes": velocities})

    def past_commands(self, dt: float) -> Floats | None:
        """Return the latest commands as `rollout` takes its `past`, if there are timed ones."""
        if not (self._vehicle and self._timed):
            return None
        count = math.ceil(min(PAST * TICK / arguments.step_of(dt), _MOST_PAST))
        inputs = self._vehicle.recorder.commands_before(dt * np.arange(-count, 1.0))
        return inputs[:, : self.n_thrusters]

    def plant(self, row: Observation, limits: Limits, model: Forecaster | None = None) -> Plant:
        """Return the vehicle at a row's velocity, context and attitude, as it is or by `model`."""
        predictor = model or self._required_predictor()
        return plant_of(predictor, self._layout, self.names["velocities"], row, limits)

    def identified(self) -> Identified:
        """Tell which axes and thrusters the timed motion so far has determined."""
        if not (posterior := self._timed):
            return Identified(np.zeros(self.n_velocities, bool), np.zeros(self.n_thrusters, bool))
        is_known = posterior.relative_error < IDENTIFIED
        return Identified(is_known[self._layout.drag], is_known[: self.n_thrusters])

    def warm_up(self) -> None:
        """Compile, or load from the cache, all that learning and answering will call."""
        if self.settings.model == "networks":
            mlp.warm_up()
            return
        learner, times = DynamicsLearner(1, 1), np.arange(0, 9, 0.25)
        learner.fit(np.sin(times)[:, None], np.cos(times)[:, None], times=times)
        learner.rollout([0.0], np.zeros((2, 1)))
        learner.predict([0.0], [0.0])

    def observe(self, sample: Sample, learn: bool) -> Update:
        """Predict a sample and, if `learn`, store what the next job needs. This is quick."""
        if learn:
            self._require_online()
        row = self._row(sample.velocity, sample.thrust, sample.acceleration, sample.context, None)
        if recording := self._recording(sample.motion is not None, has_acceleration=True):
            assert sample.motion
            for time, timed_row in arguments.motion_rows(self._layout, sample.motion):
                if timed_row:
                    recording.record(time, timed_row, learn)
                else:
                    recording.recorder.interrupt()
        return self._observe(row, learn, recording, is_filtered=True)

    def take_job(self) -> Job | None:
        """Return the training that is due, if any. Install each before taking the next."""
        return self._engine.take_job()

    def learn_sample(self, sample: Sample) -> Update:
        """Observe a sample, and do the training that it causes."""
        return self._then_train(self.observe(sample, learn=True))

    def catch_up(self) -> None:
        """Train a vehicle model on the pieces that wait for more, as none will come."""
        if self._timed and self._vehicle and (job := self._vehicle.take_job(hurry=True)):
            install = job()
            install()

    def snapshot(self) -> "DynamicsLearner":
        """Return a cheap copy that any thread may predict from."""
        snapshot: DynamicsLearner = copy.copy(self)
        snapshot._engine = self._engine.snapshot()
        return snapshot

    def to_bytes(self) -> bytes:
        """Return the checkpoint. Call it on the thread that learns."""
        return pack(CHECKPOINT_KIND, self._state())

    def _state(self) -> State:
        return {
            "sizes": [self.n_velocities, self.n_thrusters, self.n_context],
            "axes": self.axes,
            "neutral": self._layout.neutral,
            "geometry": [as_entry(each) for each in self._layout.geometry] or None,
            "seed": self._seed,
            "settings": self.settings.model_dump(),
            "signals": self.signals,
            "engine": encode(self._engine.snapshot()),
            "migrated": encode(model) if isinstance(model := self._predictor, SplineGP) else None,
        }

    @classmethod
    def _from_state(cls, state: State, background: bool = False) -> "DynamicsLearner":
        velocities, thrusters, context = state["sizes"]
        stated = {name: state[name] for name in ("seed", "axes", "neutral")}
        stated["geometry"] = state.get("geometry")
        learner: DynamicsLearner = cls(
            velocities,
            thrusters,
            context,
            background=background,
            **stated,
            **for_this_machine(state["settings"]),
        )
        learner.signals = None if state["signals"] is None else dict(state["signals"])
        layout = learner._layout
        known = {"layout": layout, "settings": learner.settings, **layout.sizes}
        learner._engine = decode(type(learner._engine), state["engine"], **known)
        learner._migrated = state["migrated"] and decode(SplineGP, state["migrated"], **known)
        return learner

    @property
    def _predictor(self) -> Forecaster | Networks | SplineGP | None:
        """A model from an older checkpoint answers until the engine has learnt a newer one."""
        if self._migrated and self._migrated.version == self._engine.version:
            return self._migrated
        return self._engine.predictor

    @property
    def _vehicle(self) -> VehicleEngine | None:
        return self._engine if isinstance(self._engine, VehicleEngine) else None

    @property
    def _timed(self) -> Posterior | None:
        return self._vehicle.timed if self._vehicle and self.forecaster else None

    @property
    def _monitor(self) -> Monitor:
        return self._vehicle.monitor if self._vehicle else Monitor.first(self._layout)

    def _row(
        self,
        velocity: ArrayLike,
        thrust: ArrayLike,
        acceleration: ArrayLike | None,
        context: ArrayLike | None,
        attitude: ArrayLike | None,
    ) -> Observation:
        row = arguments.rows_of(self._layout, velocity, thrust, context, attitude, ndims=(1,))
        if acceleration is None:
            return row
        return row._replace(
            acceleration=checked("acceleration", acceleration, self.n_velocities, (1,))
        )

    def _recording(self, has_time: bool, has_acceleration: bool) -> VehicleEngine | None:
        """Return the engine if it can take such rows by their time, or else None."""
        if has_time and self._vehicle and self._layout.fits_rollouts:
            return self._vehicle
        if has_acceleration:
            return None
        if not has_time:
            raise InputError("give the time of each row, or else its acceleration")
        cause = "with so many channels" if self._vehicle else f"with the {self.preset} preset"
        raise InputError(f"{cause} the learner cannot learn from time alone; give accelerations")

    def _observe(
        self, row: Observation, learn: bool, recording: VehicleEngine | None, is_filtered: bool
    ) -> Update:
        if recording:
            update = recording.observe_timed(row, learn, is_filtered)
        else:
            update = self._engine.observe(row, learn)
        if self._migrated and self._predictor is self._migrated:
            return replace(update, prediction=self._migrated.predict(row.picked(None)).first())
        return update

    def _then_train(self, update: Update) -> Update:
        if not self._background:
            if job := self._engine.take_job():
                install = job()
                install()
            return update
        if self._worker.done:
            install = self._worker.collect()
            install()
        if not self._worker.busy and (job := self._engine.take_job()):
            self._worker.submit(job)
        return update

    @cached_property
    def _worker(self) -> Worker[Install]:
        return Worker()

    def _required_predictor(self) -> Forecaster | Networks | SplineGP:
        if not (model := self._predictor):
            raise InputError("the learner is not ready, so there is no model yet")
        return model

    def _require_online(self) -> None:
        if self.settings.admission == "none":
            raise InputError("the offline preset learns only through fit(); choose an online one")
