"""A velocity controller on the learnt model: dynamic inversion, with a disturbance observer.

ν is the measured velocity and f the model's acceleration. θ is the delay around the loop: the
thrusters' lag and dead time, half a step, and the sensor's delay. On each axis,

    ν̂' = f(ν, thrusters as they have followed the commands) + d + 2ω (ν - ν̂)
    d'  = ω² (ν - ν̂)                                        the observer, with ω = 0.75 / T
    z'  = f(ν + z, command) + d - z / θ                     the change that is still on its way
    f(ν + z, command) + d = wanted' + (wanted + θ wanted' - ν - z) / T

The response time T is θ, or longer where the sensor's noise would waste thrust. z is Smith's
predictor, and d does the work of an integral. Both follow the commands as they were limited, so
neither can wind up. ν̂ stands in for a reading that is frozen, or has just jumped as no vehicle can.
"""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from uncertain_dynamics.control.readings import LONGEST_PERIOD, Readings
from uncertain_dynamics.core.arrays import Floats, RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.threads import one_blas_thread
from uncertain_dynamics.dynamics import arguments
from uncertain_dynamics.dynamics.allocation import (
    BROKEN,
    Allocator,
    Mask,
    Plant,
    limits_of,
    wish_of,
)
from uncertain_dynamics.dynamics.forecast import Forecaster
from uncertain_dynamics.dynamics.interface import Observation
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.dynamics.model.actuators import LOG_LAG, OFFSET
from uncertain_dynamics.dynamics.plant import rest_within
from uncertain_dynamics.signals.screen import JUMP_RATIO

_OBSERVER = 0.75  # ω T. The loop is then stable with half or twice the thrust that it expects.
_SENSOR_DELAY = 0.1  # s that the model cannot show, since a log is put in step before it is learnt
_READING_AGE = 1.5  # intervals of a sensor slower than the loop: it averages over one, then holds
_CURVE_LIFE = 1.0  # s; a fin's force curve changes with the speed
_NARROWEST = 0.03  # scales; closer limits are in other units, as setpoints are beside rpm
_PATIENCE = 3.0  # s after which a reading is stuck, or an axis at the limits is lost
_NOTICEABLE = 0.05  # authorities
_NOISE_SHARE = 0.02  # of an axis's authority is the most that its sensor's noise may ask for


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
        self._readings = Readings(learner.n_velocities)
        rest_within(self._limits, learner.layout, learner.forecaster, _NARROWEST)  # to refuse early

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
        return rest_within(self._limits, self._learner.layout, self._learner.forecaster, _NARROWEST)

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
        age: ArrayLike = 0.0,
    ) -> Command:
        """Return the commands to hold from `time`, in seconds, until the next step.

        `wanted` and `velocity` are (n_velocities,), over ground in the body frame. NaN in `wanted`
        leaves an axis free. `age` is how late `velocity` comes, in s, for all axes or for each.
        A wrong shape raises ValueError, as do limits in other units than the model's, among which
        no command is known to be safe. Any other bad value gives neutral.
        """
        learner, last = self._learner, self._time
        asked = np.ones(learner.n_velocities, bool)
        try:
            wish = wish_of("wanted", wanted, learner.n_velocities)
            asked = ~np.isnan(wish)
            row = arguments.rows_of(
                learner.layout, velocity, self._limits[0], context, attitude, (1,)
            )
            ages = arguments.ages_of(age, learner.n_velocities)
            self._time = now = arguments.time_of(time)
        except RejectedError as error:
            if error.reason == "wrong_size":
                raise
            self.reset()
            return self._stopped(asked, str(error))
        if last is not None and not 0 < now - last <= LONGEST_PERIOD:
            return self._stopped(asked, f"the input is stale: time moved by {now - last:.3g} s")
        if not asked.any():
            return self._stopped(asked, "no velocity is wanted")
        if not learner.ready:
            return self._stopped(asked, "there is no model yet")
        if not ((model := learner.forecaster) and len(model.posterior.fit.stretches)):
            return self._stopped(asked, "the model was not fitted to timed rows, so it has no lag")

        model = _never_heavier(model)
        if not self._loop:
            row.inputs[: learner.n_thrusters] = self.neutral
            # What pushed in another dive, or answered the thrust of a held vehicle, is gone.
            is_present = abs(now - learner.time) < _PATIENCE
            is_present = is_present and learner.health().cause != "external"
            pushed = learner.disturbance.mean * is_present
            self._loop = _Loop(model, row, now, pushed, self._readings)
        loop = self._loop
        loop.observe(model, row, now, ages)
        plant = learner.plant(loop.predicted, self._limits, model)
        if stuck := plant.named(asked & loop.stuck):
            loop.thrust = plant.rest
            reason = f"the input is stale: {', '.join(stuck)} has stopped changing"
            return Command(plant.rest.copy(), plant.named(asked), reason)
        held = loop.steer(plant, wish)
        if not held.any():
            has_failed = abs(model.posterior.model.delivered(model.condition)).min() < BROKEN
            cause = "the sound thrusters are too few" if has_failed else "the model is too poor"
            return self._stopped(asked, f"{cause} to move any of the wanted axes")
        return Command(loop.thrust.copy(), plant.named(asked & (~held | loop.saturated)))

    def _stopped(self, asked: Mask, reason: str) -> Command:
        self._loop, names = None, self._learner.names["velocities"]
        return Command(self.neutral, tuple(names[axis] for axis in np.flatnonzero(asked)), reason)


class _Loop:
    """The state of one unbroken run of steps.

    Attributes:
        thrust: (thrusters,), the commands that now hold.
        stuck: The axes whose reading has dropped to 0, or has long stood still, though it stopped
            dead or by the model should have changed.
    """

    def __init__(
        self, model: Forecaster, row: Observation, time: float, pushed: Floats, readings: Readings
    ) -> None:
        readings.resume(row.velocity)
        axes, self.thrust = len(pushed), row.inputs[: model.posterior.model.layout.n_thrusters]
        self._model, self._row, self._time = model, row, time
        self._actuators = np.zeros((2, len(self.thrust), 1))
        self._estimate, self._disturbance = row.velocity, pushed  # ν̂ and d
        self._sensed = model.mean(row.picked(None))[0]  # f, as late as the sensor shows it
        self._commanded, self._pending = np.zeros((2, axes))  # f + d, and z
        self._readings, self._disturbance_then = readings, pushed
        self._delay = self._delays(model, np.zeros(axes))[1]  # θ
        self.stuck, self._asked = np.zeros((2, axes), bool)
        self._wishes: deque[tuple[float, Floats]] = deque()
        self._allocator: Allocator | None = None
        self._swept, self._satisfied = time, np.full(axes, time)
        self._authority = np.full(axes, np.inf)
        self._least_response, self._off_for = np.zeros((2, axes))

    @property
    def predicted(self) -> Observation:
        """The latest row, with the velocity at which the next command will act."""
        return self._row._replace(velocity=self._row.velocity + self._pending)

    @property
    def saturated(self) -> Mask:
        """The axes that have long asked for more than the limits allow."""
        return np.asarray(self._time - self._satisfied > _PATIENCE)

    def observe(self, model: Forecaster, row: Observation, time: float, ages: Floats) -> None:
        """Advance the observer to a new row, and go on under the latest model."""
        if not (dt := time - self._time):
            return
        self._readings.add(row.velocity, dt)
        self._find_stuck()
        coasted = self._estimate + dt * (self._sensed + self._disturbance)
        is_bridged = self._readings.frozen | self._outlying(row.velocity - coasted, dt)
        row = row._replace(velocity=np.where(is_bridged, coasted, row.velocity))
        inputs = np.append(self.thrust, row.inputs[len(self.thrust) :])
        between = Observation((self._row.velocity + row.velocity) / 2, inputs, None, row.attitude)
        acceleration = self._follow(model, between, dt)
        sensor_delay, delay = self._delays(model, ages)
        self._delay = delay
        self._sensed -= np.expm1(-dt / sensor_delay) * (acceleration - self._sensed)
        self._pending -= np.expm1(-dt / delay) * (delay * self._commanded - self._pending)
        innovation = row.velocity - self._estimate - dt * (self._sensed + self._disturbance)
        pole = np.exp(-dt * _OBSERVER / np.maximum(delay, self._least_response))
        self._estimate = row.velocity - pole**2 * innovation
        self._disturbance = self._disturbance + (1 - pole) ** 2 / dt * innovation
        self._row, self._time = row, time

    def steer(self, plant: Plant, wish: Floats) -> Mask:
        """Choose the next `thrust`, and return the axes that it is spent on."""
        asked, delay = ~np.isnan(wish), self._delay
        is_due = self._time - self._swept > _CURVE_LIFE or (asked != self._asked).any()
        if is_due or not self._allocator:
            self._allocator = Allocator(plant, asked, around=self.thrust)
            self._swept, self._asked = self._time, asked
            self._authority, noise = self._allocator.authority, self._model.posterior.fit.noise[0]
            self._least_response = noise / np.where(
                self._allocator.held, _NOISE_SHARE * self._authority, np.inf
            )
        trend = self._trend(wish, delay.max() / 2)
        error = wish + delay * trend - self.predicted.velocity
        wanted = trend + error / np.maximum(delay, self._least_response)
        self.thrust, expected = self._allocator.step(
            plant.accelerate, wanted - self._disturbance, self.thrust
        )
        self._commanded = expected + self._disturbance
        self._satisfied[~self._is_noticeable(self._commanded - wanted)] = self._time
        return self._allocator.held

    def _delays(self, model: Forecaster, ages: Floats) -> tuple[Floats, Floats]:
        """Return the sensors' delay, and θ."""
        intervals, period = self._readings.intervals, self._readings.period
        sensors = np.maximum(_SENSOR_DELAY, ages) + _READING_AGE * np.maximum(intervals - period, 0)
        return sensors, sensors + period / 2 + _thruster_delay(model)

    def _is_noticeable(self, acceleration: Floats) -> Mask:
        return np.asarray(abs(acceleration) > _NOTICEABLE * self._authority)

    def _outlying(self, error: Floats, dt: float) -> Mask:
        """Tell which readings have jumped further than noise and thrust explain, until it lasts."""
        noise, intervals = self._model.posterior.fit.noise[0], self._readings.intervals
        reach = JUMP_RATIO * noise + self._authority * np.maximum(intervals, dt)
        has_jumped = (self._readings.steps > reach) | (self._off_for > 0)
        self._off_for = np.where(has_jumped & (abs(error) > reach), self._off_for + dt, 0.0)
        return np.asarray((self._off_for > 0) & (self._off_for <= LONGEST_PERIOD))

    def _find_stuck(self) -> None:
        readings = self._readings
        stands = readings.ages > 0
        self._disturbance_then = np.where(stands, self._disturbance_then, self._disturbance)
        unexplained = self._is_noticeable(self._disturbance - self._disturbance_then)
        is_late = (readings.frozen | unexplained) & (readings.ages > _PATIENCE)
        self.stuck = readings.dropped | stands & (self.stuck | is_late)

    def _follow(self, model: Forecaster, row: Observation, dt: float) -> Floats:
        """Hold a row's inputs for `dt` seconds, and return the mean f of the latest model."""
        old, actuators = self._model, self._actuators.copy()
        acceleration = _acceleration(old, row, self._actuators, dt)
        if model.posterior is old.posterior and np.array_equal(
            np.append(model.current, model.condition), np.append(old.current, old.condition)
        ):
            return acceleration
        scales = old.posterior.model.input_scale / model.posterior.model.input_scale
        self._model, self._actuators = model, actuators * scales[: len(self.thrust), None]
        # What the new model explains is no longer a disturbance, so their sum does not jump.
        explained = _acceleration(model, row, self._actuators, dt) - acceleration
        self._sensed, self._disturbance = self._sensed + explained, self._disturbance - explained
        self._allocator = None
        return acceleration + explained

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
        return np.where(early * late > 0, np.where(abs(early) < abs(late), early, late), 0.0)


def _acceleration(model: Forecaster, row: Observation, actuators: Floats, dt: float) -> Floats:
    """Hold a row's inputs for `dt` seconds, advance the `actuators`, and return the mean."""
    drive = model.posterior.model.drives(
        row.inputs[None, :, None], model.condition[:, None], steps=1, tick=dt, state=actuators
    )
    return np.asarray(model.mean(row.picked(None), drive[0])[0])


def _thruster_delay(model: Forecaster) -> float:
    """Return the thrusters' mean lag and dead time, in s."""
    actuators = model.posterior.model.actuators
    return float((np.exp(actuators[LOG_LAG]) + np.maximum(actuators[OFFSET], 0)).mean())


def _never_heavier(model: Forecaster) -> Forecaster:
    """Leave out a rise in inertia: a late sensor looks the same, and more gain would then ring."""
    condition, mobility = model.condition.copy(), model.posterior.model.layout.mobility
    condition[mobility] = np.maximum(condition[mobility], 1)
    return replace(model, condition=condition)
