"""A simulated two-thruster boat with known dynamics, and how tests teach and score a learner."""

from typing import NamedTuple

import numpy as np

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.evaluation.dynamics.rollout_score import find_windows
from uncertain_dynamics.signals.types import Motion

AXES = ("u", "v", "r")
_STEP = 0.01


class Flight(NamedTuple):
    time: np.ndarray
    velocity: np.ndarray
    thrust: np.ndarray
    attitude: np.ndarray

    def rows(self, which):
        return Flight(*(part[which] for part in self))


def fly(seconds, seed=0, lag=0.3, delay=0.0, current=(0, 0), noise=0.003, change=None, pilot=None):
    """Rows at 10 Hz. `change(time)` gives the thrusters' gains, and the factor(s) on drag."""
    rng = np.random.default_rng(seed)
    levels = rng.uniform(-0.8, 1, (int(seconds) + 1, 2))
    u = v = r = yaw = port = starboard = 0.0
    sent, rows = [], []
    for tick in range(round(seconds / _STEP)):
        time = tick * _STEP
        if tick % 10 == 0:
            cos, sin = np.cos(yaw), np.sin(yaw)
            flow = [current[0] * cos + current[1] * sin, current[1] * cos - current[0] * sin, 0]
            measured = np.array([u, v, r]) + flow + rng.normal(0, noise, 3)
            command = pilot(measured, yaw) if pilot else levels[int(time / 3)]
            gains = change(time) if change else (1, 1, 1)
            on_u, on_v, on_r = np.broadcast_to(gains[2], 3).tolist()
            rows.append([round(time, 2), *measured, *command, 0, 0, yaw])
        sent.append((float(command[0]), float(command[1])))
        late = sent[max(tick - round(delay / _STEP), 0)]
        port += (late[0] - port) * _STEP / lag
        starboard += (late[1] - starboard) * _STEP / lag
        left, right = gains[0] * port * abs(port), gains[1] * starboard * abs(starboard)
        u, v, r = (
            u + _STEP * (0.4 * (left + right) + v * r - on_u * (0.2 + 0.6 * abs(u)) * u),
            v + _STEP * (-0.7 * u * r - on_v * (0.4 + abs(v)) * v),
            r + _STEP * (0.5 * (right - left) - on_r * (0.7 + abs(r)) * r),
        )
        yaw += _STEP * r
    time, velocity, thrust, attitude = np.hsplit(np.array(rows), [1, 4, 6])
    return Flight(time[:, 0], velocity, thrust, attitude)


def fly_pod(seconds, seed=0):
    """The commands are a throttle and an angle. The boat has 50 kg, 60 kg and 15 kg m²."""
    rng, velocity, rows = np.random.default_rng(seed), np.zeros(3), []
    levels = rng.uniform([0.2, -np.pi], [1, np.pi], (int(seconds) + 1, 2))
    for time in np.arange(0, seconds, 0.1):
        throttle, angle = levels[int(time / 2)]
        rows.append([time, *(velocity + rng.normal(0, 0.003, 3)), throttle, angle, 0, 0, 0])
        x, y = 40 * throttle**2 * np.cos(angle), 40 * throttle**2 * np.sin(angle)
        for _ in range(10):
            u, v, r = velocity
            forces = [x + 60 * v * r, y - 50 * u * r, -0.4 * y - 10 * u * v]
            drag = (abs(velocity) * [35, 70, 16] + [8, 15, 8]) * velocity
            velocity = velocity + _STEP * (forces - drag) / [50, 60, 15]
    time, velocity, thrust, attitude = np.hsplit(np.array(rows), [1, 4, 6])
    return Flight(time[:, 0], velocity, thrust, attitude)


def fly_torpedo(seconds, seed=0, thrust_left=lambda time: 1, lift_left=lambda time: 1):
    """A hull in a current, with u, v, w, q and r, a propeller in rpm, and two fins in rad."""
    rng, rows = np.random.default_rng(seed), []
    u, v, w, q, r, pitch, yaw, rpm = 1.0, 0, 0, 0, 0, 0, 0, 1000
    shafts = rng.uniform(800, 1500, int(seconds))
    fins = rng.uniform(-0.25, 0.25, (int(seconds), 2))
    for time in np.arange(0, seconds, 0.1):
        shaft, (rudder, plane) = shafts[int(time / 11)], fins[int(time / 4)] - [0, 0.5 * pitch]
        flow = 0.2 * np.cos(yaw) * np.array([np.cos(pitch), -np.tan(yaw), np.sin(pitch), 0, 0])
        measured = rng.normal(np.add([u, v, w, q, r], flow), 0.004)
        rows.append([time, *measured, shaft, rudder, plane, 0, pitch, yaw])
        for _ in range(5):
            rpm += 0.04 * (shaft - rpm)
            push = 3e-7 * rpm**2 * thrust_left(time)
            u, v, w, q, r, pitch, yaw = [u, v, w, q, r, pitch, yaw] + 0.02 * np.array(
                [
                    push - 0.2 * u * abs(u) + 2 * (v * r - w * q),
                    -0.4 * u * (v + r) - 2 * v * abs(v),
                    -0.4 * u * (w - q) - 2 * w * abs(w),
                    0.7 * u * u * plane - 1.7 * u * q - 0.7 * np.sin(pitch),
                    0.7 * u * u * rudder * lift_left(time) - 1.7 * u * r,
                    q,
                    r / np.cos(pitch),
                ]
            )
    time, velocity, thrust, attitude = np.hsplit(np.array(rows), [1, 6, 9])
    return Flight(time[:, 0], velocity, thrust, attitude)


def fitted(flight, **settings):
    learner = DynamicsLearner(3, 2, axes=AXES, **settings)
    return learner.fit(flight.velocity, flight.thrust, times=flight.time, attitudes=flight.attitude)


def teach(learner, flight):
    """Return the updates."""
    return [
        learner.learn_one(velocity, thrust, time=time, attitude=attitude)
        for time, velocity, thrust, attitude in zip(*flight, strict=True)
    ]


def alarm_times(learner, flight):
    updates = teach(learner, flight)
    return [time for time, update in zip(flight.time, updates, strict=True) if update.shifted]


def rolled(learner, flight):
    """Return the flight's windows, and the learner's rollouts over them."""
    time, velocity, thrust, attitude = flight
    windows = find_windows(Motion(time, velocity, thrust, thrust[:, :0], attitude), count=100)
    path = learner.rollout(
        windows.start, windows.thrust, windows.period, attitude=windows.attitude, past=windows.past
    )
    return windows, path


def score(learner, flight):
    windows, path = rolled(learner, flight)
    return windows.score(path.mean)
