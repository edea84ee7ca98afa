"""An extended Kalman filter that carries the velocity through a sensor's dropout.

    ν' = model(ν, commands, attitude, current, condition) + quick error + slow error + towing
    depth = down · (z - surface) + swell

The errors and the swell are Gauss-Markov, the current is a random walk, and the position is the
integral of ν. The condition is always the learner's. The current and the slow error start from the
learner's, if it is watching this dive. They then follow each reading, which drifts less in a
dropout than the learner's estimate from whole seconds. The commands before a segment's first row
are states too, since the thrusters lag. Towing is a lasting share of the drag on u, v and w that
the model lacks, as from a tether. On one straight leg it cannot be told from a current. A
late reading measures the velocity of its own time, so the last second's velocities are states too.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.dynamics.faults.health import Current
from uncertain_dynamics.dynamics.fitting.recorder import LONGEST_GAP
from uncertain_dynamics.dynamics.fitting.sea import USUAL_CURRENT, WANDER_MEMORY
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.dynamics.model.actuators import REACH
from uncertain_dynamics.dynamics.model.terms import Layout
from uncertain_dynamics.dynamics.model.vehicle import LEVEL
from uncertain_dynamics.navigation import process
from uncertain_dynamics.navigation.sensor import GATE, Judgement, SensorModel
from uncertain_dynamics.signals.attitude import attitude_of
from uncertain_dynamics.signals.reading.signal import IMPOSSIBLE_SPEED

_DEEPEST = 11_000.0  # m
_PAST, _PAST_SPACING = 11, 0.095  # velocities that are kept for late readings, and s between them
_PLACES = np.arange(_PAST + 1)


@dataclass(frozen=True)
class FilterTuning:
    """What the filter assumes until the readings show otherwise."""

    quick_memory: float = 1.5  # s, of the error that comes with a manoeuvre
    slow_memory: float = 30.0  # s, of the error that stays through a leg
    slow_share: float = 0.3  # of the model's expected error
    towing: float = 0.03  # of the drag's slope
    towing_memory: float = 600.0  # s
    wander: float = 0.03  # m/s; a model from still water says nothing of the next dive
    wander_window: float = 20.0  # s over which corrections to the current are compared
    depth_noise: float = 0.02  # m
    swell: float = 0.03  # m of depth that are the waves' pressure
    swell_memory: float = 2.0  # s
    heave: float = 0.1  # m/√s, of a vehicle whose w is not modelled
    adaptation: float = 10.0  # memories over which the size of an error is learnt
    most_adaptation: float = 30.0  # times the first deviation, either way
    longest_step: float = 0.26  # s over which the model is taken as linear
    longest_lag: float = 3.0  # s by which a learner that watches the same dive may be behind
    unknown_speed: float = 1.0  # m/s or rad/s, before the first reading


TUNING = FilterTuning()


@dataclass(frozen=True)
class NavigationState:
    """The estimate at the time of a row.

    Attributes:
        velocity: (n_velocities,), over ground, in the body frame.
        covariance: (n_velocities, n_velocities), of `velocity`.
        current: (3,), in the world frame. It stays 0 without a timed model, axes and attitude.
        current_std: (3,).
        position: (3,), in the world frame, from the first row. It needs the learner's `axes`.
        position_covariance: (3, 3). It takes the heading as exact.
        attitude: (3,), roll, pitch and yaw: the last that was given, turned by the rates since.
        coasted: (n_velocities,), the seconds since each axis last had a reading that was used.
        rejected: (n_velocities,), True where this row's reading cannot be true.
        sensor_std: (n_velocities,), the noise of the readings, as learnt so far.
    """

    velocity: Floats
    covariance: Floats
    current: Floats
    current_std: Floats
    position: Floats
    position_covariance: Floats
    attitude: Floats
    coasted: Floats
    rejected: NDArray[np.bool_]
    sensor_std: Floats


class NavigationFilter:
    """The filter of the equations above.

    Attributes:
        down: 1 if the depth grows with the world's z, and -1 if it falls.
        misfit: The negative log-likelihood of the depths so far.
    """

    def __init__(self, learner: DynamicsLearner, layout: Layout) -> None:
        self.learner, self._layout, axes = learner, layout, layout.n_velocities
        self.down, self.misfit = 1.0, 0.0
        ends = np.cumsum([0, axes, 2, layout.n_thrusters, axes, axes, 1, 3, 1, _PAST * axes])
        parts = [slice(first, last) for first, last in pairwise(ends)]
        self._velocity, self._current, self._earlier = parts[:3]
        self._quick, self._slow, self._towing, self._position, self._swell, past = parts[3:]
        self._errors = slice(self._quick.start, self._towing.stop)
        size, self._z = int(ends[-1]), self._position.stop - 1
        self._mean, self._covariance = np.zeros(size), np.zeros((size, size))
        # The states of the velocity now, and then at each of the past times, latest first.
        self._history = np.r_[self._velocity, past].reshape(-1, axes)
        self._past_times: list[float] = []
        self._sensors = [SensorModel() for _ in range(axes)]
        self._gauge, self._surface = SensorModel(), math.nan
        self._gauge.guess(TUNING.depth_noise)
        self._actuators: Floats | None = None
        self._time = self._began = math.nan
        self._inputs: Floats = np.zeros(learner.n_thrusters + learner.n_context)
        self._frame: Floats = np.eye(3)  # from the world to the body
        self._has_attitude = self._has_current = False
        self._kind: tuple[bool, bool] | None = None
        # The variance that each part gains in a second, and the logarithm of a learnt factor on it.
        self._process_noise, self._adaptation = np.zeros((2, size))
        # Fading sums of the corrections to each part, and of the variance that they should have.
        self._corrections, self._expected = np.zeros((2, size))
        self._memory = np.full(size, math.inf)
        self._memory[self._swell] = TUNING.swell_memory
        self._memory[self._towing] = TUNING.towing_memory
        self._memory[self._quick], self._memory[self._slow] = (
            TUNING.quick_memory,
            TUNING.slow_memory,
        )
        self._window = self._memory.copy()
        self._window[self._current] = TUNING.wander_window
        # Row i picks the i-th of u, v, w, p, q and r from the velocities.
        self._twist = 1.0 * (self._layout.slots[:, None] == np.arange(axes))

    def step(
        self,
        time: float,
        readings: Floats,
        ages: Floats,
        inputs: Floats,
        frame: Floats | None,
        depth: float,
    ) -> NavigationState:
        """Advance to `time`, and take in the (velocities,) `readings` and the depth, or NaN."""
        self._follow_learner(inputs, time)
        elapsed = time - self._time
        if 0 <= elapsed <= LONGEST_GAP:
            if not self._past_times or self._time - self._past_times[0] > _PAST_SPACING:
                self._remember_velocity()
            pieces = math.ceil(elapsed / TUNING.longest_step)
            for piece in range(pieces):
                self._predict(elapsed / pieces, frame if piece == pieces - 1 else None)
        else:
            self._begin_segment(time, elapsed)
            elapsed = 0.0
        self._time, self._inputs = time, inputs
        if frame is not None:
            self._frame, self._has_attitude = frame, True
        rejected = list(map(self._update, range(len(ages)), readings.tolist(), ages.tolist()))
        if abs(depth) < _DEEPEST:
            self._update_depth(depth)
        coasted = np.array([time - max(each.used_at, self._began) for each in self._sensors])
        self._adapt(elapsed, coasted < LONGEST_GAP)
        return self._state(coasted, np.array(rejected))

    def _follow_learner(self, inputs: Floats, time: float) -> None:
        """Set the process noise by the latest model. A new kind of model has errors of its own."""
        learner, forecaster = self.learner, self.learner.forecaster
        kind = learner.ready, learner.timed
        is_watching = abs(time - learner.time) < TUNING.longest_lag
        error = process.expected_error(learner, self._mean[self._velocity], inputs)
        variance = np.zeros(len(self._mean))
        variance[self._quick] = error**2
        # Without a model nothing would damp the slow error.
        variance[self._slow] = learner.ready * (TUNING.slow_share * error) ** 2
        variance[self._towing], variance[self._swell] = TUNING.towing**2, TUNING.swell**2
        self._process_noise = 2 * variance / self._memory
        if not (math.isnan(self._surface) or self._twist[2].any()):
            self._process_noise[self._z] = TUNING.heave**2
        if kind != self._kind:
            self._kind, self._adaptation[:], self._mean[self._errors] = kind, 0.0, 0.0
            if is_watching and learner.timed:
                self._mean[self._slow] = learner.disturbance.mean
            self._forget(self._errors, variance[self._errors])
            self._forget_commands()
            for sensor, deviation in zip(self._sensors, error.tolist(), strict=True):
                sensor.guess(deviation)
        has_current = bool(forecaster and self._has_attitude and self._layout.feels_current)
        if has_current != self._has_current:
            self._has_current, told = has_current, learner.current
            std = np.hypot(told.std[:2], TUNING.wander) if is_watching else USUAL_CURRENT
            self._mean[self._current] = has_current * told.mean[:2]
            self._forget(self._current, has_current * std**2)
        if forecaster and has_current:
            self._process_noise[self._current] = forecaster.posterior.fit.sea.drift(TUNING.wander)

    def _forget(self, part: slice, variance: Floats | float) -> None:
        """Make a part of the state independent of the rest."""
        self._covariance[part] = self._covariance[:, part] = 0.0
        np.fill_diagonal(self._covariance[part, part], variance)
        self._corrections[part] = self._expected[part] = 0.0

    def _forget_commands(self) -> None:
        """The thrusters may be on their way from other commands, which would seem a current."""
        self._actuators, self._mean[self._earlier] = None, 0.0
        self._forget(self._earlier, 1.0)

    def _remember_velocity(self) -> None:
        """Copy it to the past states, where later readings can still correct it."""
        order = np.arange(len(self._mean))
        order[self._history[1:]] = self._history[:-1]
        self._mean, self._covariance = self._mean[order], self._covariance[order][:, order]
        self._past_times = [self._time, *self._past_times[: _PAST - 1]]

    def _begin_segment(self, time: float, gap: float) -> None:
        """The commands since the last row are unknown, and so is where they took the vehicle."""
        self._began, self._past_times = time, []
        self._forget_commands()
        forecaster = self.learner.forecaster
        speed = forecaster.posterior.model.velocity_scale if forecaster else TUNING.unknown_speed
        variance = speed**2 + self._mean[self._velocity] ** 2
        self._forget(self._velocity, variance)
        if gap > 0:
            lost = gap**2 * np.max(self._twist[:3] @ variance)
            self._covariance[self._position, self._position] += lost * np.eye(3)
        if self._has_current:
            share = min(2 * gap / WANDER_MEMORY, 1) if gap > 0 else 1
            self._covariance[self._current, self._current] += share * USUAL_CURRENT**2 * np.eye(2)
        for sensor in (*self._sensors, self._gauge):
            sensor.begin_segment()

    def _predict(self, dt: float, frame_after: Floats | None) -> None:
        velocity, position, mean = self._velocity, self._position, self._mean
        modelled, axes = slice(0, self._earlier.stop), self._layout.n_velocities
        if forecaster := self.learner.forecaster:
            frame = self._frame if self._has_attitude else LEVEL
            step, self._actuators = process.vehicle_step(
                forecaster, mean[modelled], self._inputs, frame, self._actuators, dt
            )
        else:
            step = process.euler_step(self.learner, mean[modelled], self._inputs, dt)

        kept = np.exp(-dt / self._memory)
        transition = np.diag(kept)
        transition[velocity, modelled] = step.slopes
        push = dt / 2 * (np.eye(axes) + step.slopes[:, velocity])  # of a constant acceleration
        transition[velocity, self._quick] = transition[velocity, self._slow] = push
        through_water = self._twist[:3] @ mean[velocity] - self._frame[:, :2] @ mean[self._current]
        slowing = (step.slopes.diagonal() - 1) * (through_water @ self._twist[:3])
        transition[velocity, self._towing] = slowing[:, None]
        after = kept * mean
        after[velocity] = step.velocity + transition[velocity, self._errors] @ mean[self._errors]
        after[velocity] = np.clip(after[velocity], -LARGEST_VALUE, LARGEST_VALUE)

        if frame_after is None:
            turn = self._twist[3:] @ (mean[velocity] + after[velocity]) * dt / 2
            turn[:2] *= self._has_attitude  # Nothing would ever level it again.
            frame_after = Rotation.from_rotvec(-turn).as_matrix() @ self._frame
        # The trapezoidal rule, in the world frame.
        before, later = (dt / 2 * each.T @ self._twist[:3] for each in (self._frame, frame_after))
        after[position] += before @ mean[velocity] + later @ after[velocity]
        transition[position] += later @ transition[velocity]
        transition[position, velocity] += before

        noise = self._process_noise * np.exp(self._adaptation) * dt
        noise[velocity] = noise[self._quick] * dt**2 / 3  # what it adds within the step
        covariance = transition @ self._covariance @ transition.T
        self._covariance = (covariance + covariance.T) / 2 + np.diag(noise)
        self._mean, self._frame = after, frame_after
        if not self._covariance[velocity, velocity].max() < LARGEST_VALUE:  # an unstable model
            self._forget(velocity, LARGEST_VALUE / 100)
        fading = np.exp(-dt / self._window)
        self._corrections *= fading
        self._expected *= fading**2

    def _update(self, axis: int, value: float, age: float) -> bool:
        """Take in a reading of `age` seconds ago, and return whether it was rejected."""
        if math.isnan(value):
            return False
        if abs(value) > self._fastest(axis) or age > LONGEST_GAP:
            return True
        sensor, covariance, history = self._sensors[axis], self._covariance, self._history[:, axis]
        ages = [0.0, *(self._time - time for time in self._past_times)]
        slopes = np.zeros(len(self._mean))
        slopes[history] = np.maximum(1 - abs(_PLACES - np.interp(age, ages, range(len(ages)))), 0)
        error, predicted = value - float(slopes @ self._mean), float(slopes @ covariance @ slopes)
        verdict = sensor.judge(value, self._time, error, predicted)
        way = self._twist[:3, axis] @ self._frame
        if verdict is Judgement.RESTART:
            self._mean[history] += error
            covariance[history] = covariance[:, history] = 0.0
            covariance[np.ix_(history, history)] = sensor.variance
            # The readings that were rejected tell of a way that the position has missed.
            missed = sensor.missed * way
            self._mean[self._position] += missed
            covariance[self._position, self._position] += np.outer(missed, missed) / 4
        elif verdict in (Judgement.USE, Judgement.DISTURBED):
            if verdict is Judgement.DISTURBED:
                # Something has pushed the vehicle, which says little of the current.
                quick, jolt = self._quick.start + axis, np.zeros(len(self._mean))
                jolt[history], jolt[self._position] = 1.0, age * way
                covariance += error**2 * np.outer(jolt, jolt)
                covariance[quick, quick] += (error / TUNING.quick_memory) ** 2
            shared = covariance @ slopes
            self._correct(error, shared, float(slopes @ shared) + sensor.variance, self._held(axis))
        return verdict is Judgement.REJECT

    def _held(self, axis: int) -> NDArray[np.bool_]:
        """Return the states that a reading on this axis may not move.

        A gyro is so exact that the model's errors in the moments would seem a current. They would
        also take from the next DVL readings what those have to tell of it.
        """
        held, is_linear = np.zeros(len(self._mean), bool), ~self._twist[3:].any(axis=0)
        if not is_linear[axis]:
            is_read = [self._time - each.used_at < LONGEST_GAP for each in self._sensors]
            held[self._current] = held[self._towing] = True
            held[self._slow] = is_linear
            held[self._history] = held[self._quick] = is_linear & is_read
        return held

    def _update_depth(self, depth: float) -> None:
        """Take in a depth. The first one only tells where the surface is."""
        gauge, z, slopes = self._gauge, self._z, np.zeros(len(self._mean))
        slopes[z], slopes[self._swell] = self.down, 1.0
        if math.isnan(self._surface):
            self._surface = self._mean[z] - self.down * depth
        error = depth + self.down * self._surface - float(slopes @ self._mean)
        predicted = float(slopes @ self._covariance @ slopes)
        verdict = gauge.judge(depth, self._time, error, predicted)
        if verdict is Judgement.RESTART:
            self._mean[z] += self.down * error
            self._forget(slice(z, z + 1), gauge.variance)
        elif verdict in (Judgement.USE, Judgement.DISTURBED):
            spread = predicted + gauge.variance
            self.misfit += (min(error**2 / spread, GATE**2) + math.log(spread)) / 2
            jolt = (verdict is Judgement.DISTURBED) * error**2
            self._covariance[z, z] += jolt
            held = np.zeros(len(self._mean), bool)
            held[self._current] = held[self._position.start : z] = True
            self._correct(error, self._covariance @ slopes, spread + jolt, held)

    def _correct(
        self, error: float, shared: Floats, spread: float, held: NDArray[np.bool_]
    ) -> None:
        """Schmidt's update, which keeps the variances of the `held` states but does not move them.

        `shared` is each state's covariance with the innovation `error`, whose variance is `spread`.
        """
        gain = ~held * shared / spread
        self._mean += gain * error
        half = gain[:, None] * (shared - spread / 2 * gain)
        self._covariance -= half + half.T
        self._corrections += gain * error
        self._expected += gain**2 * spread

    def _fastest(self, axis: int) -> float:
        """Return the largest reading that can be true. Named axes are taken to be in SI units."""
        if forecaster := self.learner.forecaster:
            reach = 2 * REACH * forecaster.posterior.model.velocity_scale[axis]
            return max(IMPOSSIBLE_SPEED, float(reach))
        return IMPOSSIBLE_SPEED if self._layout.axes else LARGEST_VALUE

    def _adapt(self, dt: float, measured: NDArray[np.bool_]) -> None:
        """A filter with the right process noise makes corrections that are white.

        Where they add up to more than chance, the noise is raised, and where to less, lowered.
        """
        learning = np.zeros(len(self._mean), bool)
        gauged = self._twist[2].astype(bool) & (self._time - self._gauge.used_at < LONGEST_GAP)
        learning[self._quick] = learning[self._slow] = measured | gauged
        learning[self._swell] = (measured & gauged).any()  # Only w tells a wave from a climb.
        learning[self._current] = np.all(self._twist[:2] @ ~measured == 0)
        learning &= self._expected > 0
        excess = np.minimum(self._corrections**2 / (self._expected + 1e-300), 9) - 1
        excess[self._current] = excess[self._current].mean()
        most = 2 * math.log(TUNING.most_adaptation)
        self._adaptation += learning * excess * dt / (TUNING.adaptation * self._window)
        np.clip(self._adaptation, -most, most, out=self._adaptation)

    def _state(self, coasted: Floats, rejected: NDArray[np.bool_]) -> NavigationState:
        mean, covariance = self._mean, self._covariance
        current = Current(np.zeros(3), np.array([USUAL_CURRENT, USUAL_CURRENT, 0.0]))
        if self._has_current:
            current.mean[:2] = mean[self._current]
            current.std[:2] = np.sqrt(covariance.diagonal()[self._current])
        return NavigationState(
            mean[self._velocity].copy(),
            covariance[self._velocity, self._velocity] + np.diag([s.doubt for s in self._sensors]),
            current.mean,
            current.std,
            mean[self._position].copy(),
            covariance[self._position, self._position].copy(),
            np.array(attitude_of(*np.roll(Rotation.from_matrix(self._frame.T).as_quat(), 1))),
            coasted,
            rejected,
            np.sqrt([sensor.variance for sensor in self._sensors]),
        )
