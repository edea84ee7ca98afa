"""A velocity controller on the learnt model: dynamic inversion with a disturbance observer.

With f the model's acceleration, ν the velocity and θ the delay around the loop,

    ν̂' = f(ν, thrusters as they have followed the commands) + d + 2ω (ν - ν̂)
    d'  = ω² (ν - ν̂)
    f(ν, command) = wanted' + k (wanted - ν) - d                k and ω are multiples of 1 / θ

d does the work of an integral. It is told the commands that were really given, so it cannot wind
up at the limits (Chen et al., "Disturbance-observer-based control and related methods", 2016).
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from uncertain_dynamics.control.allocation import Allocator, Mask, Plant, limits_of, wish_of
from uncertain_dynamics.core.arrays import Floats, RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.threads import one_blas_thread
from uncertain_dynamics.dynamics import arguments
from uncertain_dynamics.dynamics.forecast import Forecaster
from uncertain_dynamics.dynamics.interface import Observation
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.dynamics.model.actuators import LOG_LAG, OFFSET

_FEEDBACK, _OBSERVER = 0.5, 0.3  # k θ and ω θ
_SENSOR_DELAY = 0.1  # s that the model cannot show, since a log is put in step before it is learnt
_LONGEST_GAP = 1.0  # s between steps
_CURVE_LIFE = 1.0  # s; a fin's force curve changes with the speed
_PATIENCE = 3.0  # s after which a reading is stuck, or an axis at the limits is lost
_UNEXPLAINED = 0.05  # authorities, likewise


@dataclass(frozen=True)
class Command:
    """The answer of `Controller.step`.

    Attributes:
        thrust: (n_thrusters,), commands within the limits.
        lost: The names of the wanted axes that it cannot hold.
        reason: None while it steers, or else why the commands are neutral.
    """

    thrust: Floats
    lost: tuple[str, ...]
    reason: str | None = None


class Controller:
    """Follows a wanted velocity, with nothing to tune.

    `limits` is (low, high), each one number or one for each thruster. It never teaches the
    learner. It reads the latest model and health at each step, and `learner` may be replaced.
    """

    def __init__(self, learner: DynamicsLearner, limits: tuple[ArrayLike, ArrayLike]) -> None:
        if not isinstance(learner, DynamicsLearner):
            raise InputError(f"Controller needs a DynamicsLearner, not {type(learner).__name__}")
        self._learner, self._limits = learner, limits_of(limits, learner.n_thrusters)
        self._loop: _Loop | None = None
        self._time: float | None = None

    @property
    def learner(self) -> DynamicsLearner:
        """The one whose model it steers by."""
        return self._learner

    @learner.setter
    def learner(self, learner: DynamicsLearner) -> None:
        if learner.layout != self._learner.layout:
            raise InputError("the new learner has other axes, thrusters or context than the last")
        self._learner = learner

    @property
    def neutral(self) -> Floats:
        """The commands within the limits that give the least thrust, (n_thrusters,)."""
        return self._learner.rest_within(self._limits)

    def reset(self) -> None:
        """Start afresh at the next step. Call it when the commands have not been obeyed."""
        self._loop = self._time = None

    @one_blas_thread
    def step(
        self,
        wanted: ArrayLike,
        velocity: ArrayLike,
        *,
        time: float,
        attitude: ArrayLike | None = None,
        context: ArrayLike | None = None,
    ) -> Command:
        """Return the commands to hold from `time`, in seconds, until the next step.

        `wanted` and `velocity` are (n_velocities,), over ground in the body frame. NaN in `wanted`
        leaves an axis free. A wrong shape raises ValueError; any other bad value gives neutral.
        """
        learner, last = self._learner, self._time
        asked = np.ones(learner.n_velocities, bool)
        try:
            wish = wish_of("wanted", wanted, learner.n_velocities)
            asked = ~np.isnan(wish)
            row = arguments.rows_of(learner.layout, velocity, self.neutral, context, attitude, (1,))
            self._time = now = arguments.time_of(time)
        except RejectedError as error:
            if error.reason == "wrong_size":
                raise
            self.reset()
            return self._stopped(asked, str(error))
        if last is not None and not 0 < now - last <= _LONGEST_GAP:
            return self._stopped(asked, f"the input is stale: time moved by {now - last:.3g} s")
        if not asked.any():
            return self._stopped(asked, "no velocity is wanted")
        if not learner.ready:
            return self._stopped(asked, "there is no model yet")
        if not (learner.timed and (model := learner.forecaster)):
            return self._stopped(asked, "the model was not fitted to timed rows, so it has no lag")

        plant = learner.plant(row, self._limits)
        self._loop = loop = self._loop or _Loop(model, row, now, learner.disturbance.mean)
        loop.observe(model, row, now)
        if stuck := plant.named(asked & loop.stuck):
            loop.thrust = plant.rest
            reason = f"the input is stale: {', '.join(stuck)} has stopped changing"
            return Command(plant.rest, plant.named(asked), reason)
        held = loop.steer(plant, wish)
        if not held.any():
            return self._stopped(asked, "the model is too poor to move any of the wanted axes")
        return Command(loop.thrust.copy(), plant.named(asked & (~held | loop.saturated)))

    def _stopped(self, asked: Mask, reason: str) -> Command:
        self._loop, names = None, self._learner.names["velocities"]
        return Command(self.neutral, tuple(names[axis] for axis in np.flatnonzero(asked)), reason)


class _Loop:
    """The state of one unbroken run of steps.

    Attributes:
        thrust: (thrusters,), the commands that now hold.
    """

    def __init__(self, model: Forecaster, row: Observation, time: float, pushed: Floats) -> None:
        self.thrust = row.inputs[: model.posterior.model.layout.n_thrusters]
        self._model, self._row, self._time, self._period = model, row, time, 0.0
        self._actuators = np.zeros((2, len(self.thrust), 1))
        self._velocity, self._disturbance = row.velocity, pushed
        self._wishes: deque[tuple[float, Floats]] = deque()
        self._allocator: Allocator | None = None
        self._swept, self._asked = time, np.zeros(len(pushed), bool)
        self._authority = np.zeros(len(pushed))
        self._changed, self._disturbance_then = np.full(len(pushed), time), pushed
        self._satisfied = np.full(len(pushed), time)

    @property
    def stuck(self) -> Mask:
        """The axes whose reading has not changed at all, though by the model it should have."""
        unexplained = abs(self._disturbance - self._disturbance_then)
        is_old = self._time - self._changed > _PATIENCE
        self._stuck = is_old & (
            getattr(self, "_stuck", False) | (unexplained > _UNEXPLAINED * self._authority)
        )
        return self._stuck

    @property
    def saturated(self) -> Mask:
        """The axes that have long asked for more than the limits allow."""
        return self._time - self._satisfied > _PATIENCE

    @property
    def _delay(self) -> float:
        """θ, in s."""
        actuators = self._model.posterior.model.actuators
        slowness = np.exp(actuators[LOG_LAG]) + np.maximum(actuators[OFFSET], 0)
        return float(slowness.mean()) + self._period / 2 + _SENSOR_DELAY

    def observe(self, model: Forecaster, row: Observation, time: float) -> None:
        """Advance the observer to a new row, and go on under the latest model."""
        if not (dt := time - self._time):
            return
        self._period += (dt - self._period) * (0.1 if self._period else 1)
        old, new = self._model, model.posterior.model
        inputs = np.append(self.thrust, row.inputs[len(self.thrust) :])
        between = Observation((self._row.velocity + row.velocity) / 2, inputs, None, row.attitude)
        is_new = model.posterior is not old.posterior or not np.array_equal(
            np.append(model.current, model.condition), np.append(old.current, old.condition)
        )
        before = self._actuators.copy()
        expected = _acceleration(old, between, self._actuators, dt) + self._disturbance
        if is_new:
            # What the new model explains is no longer a disturbance, so their sum does not jump.
            rescaled = (old.posterior.model.input_scale / new.input_scale)[: len(self.thrust), None]
            self._model, self._actuators, self._allocator = model, before * rescaled, None
            shift = (
                expected - _acceleration(model, between, self._actuators, dt) - self._disturbance
            )
            self._disturbance = self._disturbance + shift
        innovation = row.velocity - self._velocity - dt * expected
        pole = math.exp(-dt * _OBSERVER / self._delay)
        self._velocity = row.velocity - pole**2 * innovation
        self._disturbance = self._disturbance + (1 - pole) ** 2 / dt * innovation
        moved = row.velocity != self._row.velocity
        self._changed[moved] = time
        self._disturbance_then = np.where(moved, self._disturbance, self._disturbance_then)
        self._row, self._time = row, time

    def steer(self, plant: Plant, wish: Floats) -> Mask:
        """Choose the next `thrust`, and return the axes that it is spent on."""
        asked, delay = ~np.isnan(wish), self._delay
        is_due = self._time - self._swept > _CURVE_LIFE or (asked != self._asked).any()
        if is_due or not self._allocator:
            self._allocator = Allocator(plant, asked, around=self.thrust)
            self._swept, self._asked, self._authority = self._time, asked, self._allocator.authority
        feedback = _FEEDBACK / delay * (wish - self._row.velocity)
        acceleration = self._trend(wish, delay) + feedback - self._disturbance
        self.thrust = self._allocator.step(plant.accelerate, acceleration, self.thrust)
        missed = abs(plant.accelerate(self.thrust[None])[0] - acceleration)
        self._satisfied[~(missed > _UNEXPLAINED * self._authority)] = self._time
        return self._allocator.held

    def _trend(self, wish: Floats, span: float) -> Floats:
        """Return the wish's rate of change: the smaller of its slopes over the last two spans.

        So a ramp is fed forward, and a jump, which would make the vehicle overshoot, is not.
        """
        wishes = self._wishes
        wishes.append((self._time, wish))
        while len(wishes) > 3 and wishes[1][0] <= self._time - 2 * span:
            wishes.popleft()
        if len(wishes) < 3:
            return np.zeros(len(wish))
        (start, first), (middle, second) = wishes[0], wishes[len(wishes) // 2]
        early, late = (second - first) / (middle - start), (wish - second) / (self._time - middle)
        return np.nan_to_num(np.clip(late, np.minimum(early, 0), np.maximum(early, 0)))


def _acceleration(model: Forecaster, row: Observation, actuators: Floats, dt: float) -> Floats:
    """Hold a row's inputs for `dt` seconds, advance the `actuators`, and return the mean."""
    drive = model.posterior.model.drives(
        row.inputs[None, :, None], model.condition[:, None], steps=1, tick=dt, state=actuators
    )
    return np.asarray(model.mean(row.picked(None), drive[0])[0])
