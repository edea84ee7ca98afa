"""Simulated logs of varied vehicles, for the learner's benchmark and tests."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.recordings.dataset import Dataset
from uncertain_dynamics.simulation.excitation import Sinusoids
from uncertain_dynamics.simulation.vehicle import MAX_SHAFT_SPEED, Vehicle

Command = Callable[[float], Floats]
# Noise as a share of each acceleration's deviation, and the R² at which it caps any model.
NOISE_95, NOISE_70 = 0.23, 0.65


def log_of(
    velocity: Floats, thrust: Floats, acceleration: Floats, context: Floats | None = None
) -> Dataset:
    """Wrap (n, channels) arrays as one unbroken log."""
    zeros = np.zeros(len(velocity), np.int64)
    context = velocity[:, :0] if context is None else context
    return Dataset(zeros, zeros, velocity, thrust, context, acceleration)


def joined(*logs: Dataset) -> Dataset:
    """Put logs end to end."""
    names = vars(logs[0])
    return Dataset(**{name: np.concatenate([getattr(log, name) for log in logs]) for name in names})


def at_rest(seconds: float) -> Dataset:
    """A planar vehicle with its thrusters off: nothing but sensor noise."""
    velocity, acceleration = np.random.default_rng(0).normal(0, 0.004, (2, round(4 * seconds), 3))
    return log_of(velocity, np.zeros_like(velocity), acceleration)


def held_steps(n_thrusters: int, seed: int, hold: float = 6.0) -> Command:
    """Random commands, each held for `hold` seconds."""
    levels = np.random.default_rng(seed).uniform(-1, 1, (4096, n_thrusters)) * MAX_SHAFT_SPEED
    return lambda seconds: levels[int(seconds / hold) % len(levels)]


@dataclass
class Flight:
    """The planar vehicle under way. Change `vehicle` or `command` between calls of `fly`."""

    noise: float = NOISE_95
    rate: float = 4.0
    seed: int = 0
    command: Command | None = None
    vehicle: Vehicle = field(default_factory=Vehicle)

    def __post_init__(self) -> None:
        self.command = self.command or Sinusoids(3, MAX_SHAFT_SPEED, self.seed)
        self._rng, self._steps = np.random.default_rng([self.seed, 2]), 0

    def fly(self, seconds: float) -> Dataset:
        """Return the next stretch. Velocity and thrust have a little noise too."""
        assert self.command
        rows, substeps = [], int(np.ceil(4 / self.rate))
        for _ in range(round(seconds * self.rate)):
            velocity, thrust = self.vehicle.velocity, self.command(self._steps / self.rate)
            rows.append([velocity, thrust, self.vehicle.acceleration(velocity, thrust)])
            for _ in range(substeps):
                self.vehicle.step(thrust, 1 / self.rate / substeps)
            self._steps += 1
        sizes = np.array([[0.005, 0.005, 0.01], [0.2, 0.2, 0.2], _ACCELERATION_DEVIATION])
        noisy = rows + self.noise * sizes * self._rng.standard_normal((len(rows), 3, 3))
        return log_of(*noisy.transpose(1, 0, 2))


_ACCELERATION_DEVIATION = (0.058, 0.03, 0.058)  # of the healthy vehicle under sinusoids


def six_axes(seconds: float, noise: float, seed: int = 0) -> Dataset:
    """A vehicle with eight thrusters in PWM with a dead band, and roll and pitch as context."""
    rng, command = np.random.default_rng(seed), Sinusoids(8, 1.0, seed)
    allocation = rng.normal(size=(6, 8)) * [[6], [6], [6], [0.4], [0.4], [0.8]]
    inertia, drag = np.array([18, 24, 26, 1.5, 1.5, 1.5]), np.array([30, 45, 50, 3, 3, 3])
    velocity, attitude, rows = np.zeros(6), np.zeros(2), []
    for step in range(round(seconds * 20)):
        effort = command(step / 20)
        force = np.maximum(abs(effort) - 0.06, 0) ** 1.5 * np.where(effort > 0, 1, -0.75)
        linear, angular = np.split(inertia * velocity, 2)
        coriolis = np.concatenate([np.cross(velocity[3:], linear), np.cross(velocity[3:], angular)])
        restoring = np.array([0, 0, -2 * np.cos(attitude).prod(), *4 * np.sin(attitude), 0])
        damping = drag * (0.2 + abs(velocity)) * velocity
        acceleration = (allocation @ force - coriolis - restoring - damping) / inertia
        rows.append([*velocity, *1500 + 400 * effort, *acceleration, *attitude])
        velocity = velocity + acceleration / 20
        attitude = attitude + velocity[3:5] / 20
    velocities, pwm, accelerations, attitudes = np.split(np.array(rows[::5]), [6, 14, 20], axis=1)
    errors = noise * accelerations.std(axis=0) * rng.standard_normal(accelerations.shape)
    return log_of(velocities, pwm, accelerations + errors, attitudes)


def one_axis(seconds: float, noise: float, seed: int = 0) -> Dataset:
    """A torpedo-like vehicle whose one propeller only pushes ahead."""
    command, speed, rows = held_steps(1, seed), 0.0, []
    for step in range(round(seconds * 4)):
        shaft = 15 + command(step / 4)[0]
        acceleration = (0.06 * shaft**2 - 0.3 * shaft * speed - 12 * speed * abs(speed)) / 60
        rows.append([speed, shaft, acceleration])
        speed += acceleration / 4
    speeds, shafts, accelerations = np.split(np.array(rows), 3, axis=1)
    errors = noise * accelerations.std() * np.random.default_rng(seed).standard_normal(speeds.shape)
    return log_of(speeds, shafts, accelerations + errors)


def survey(seconds: float, seed: int = 0) -> Dataset:
    """A vehicle that holds set points in gusts, with accelerations differentiated from a noisy DVL.

    Its thrust follows its measured velocity, so a flexible model easily learns the controller.
    """
    rng, vehicle, rows = np.random.default_rng(seed), Vehicle(), []
    thrust, gust = np.zeros((2, 3))
    for step in range(round(4 * seconds)):
        if step % 80 == 0:
            surge, turn = rng.uniform([0, -0.15], [0.3, 0.15]) * (rng.random(2) < 0.7)
        u, v, r = vehicle.velocity + rng.normal(0, [0.015, 0.015, 0.005])
        ahead, steer = 60 * (surge - u) + 15 * u, 12 * (turn - r)
        force = np.array([ahead - steer, ahead + steer, 1.25 * steer - 40 * v])
        wanted = np.sign(force) * np.sqrt(abs(force) / 0.09)
        thrust = (thrust + np.clip(wanted, -MAX_SHAFT_SPEED, MAX_SHAFT_SPEED)) / 2
        gust = 0.97 * gust + rng.normal(0, [0.0015, 0.0007, 0.0015])
        rows.append([u, v, r, *thrust])
        vehicle.velocity = vehicle.step(thrust, 0.25) + gust / 4
    velocities, thrusts = np.hsplit(np.array(rows), 2)
    return log_of(velocities, thrusts, np.gradient(velocities, 0.25, axis=0))[1:-1]
