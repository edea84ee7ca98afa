"""`Controller` against a tuned PID on three simulated vehicles, and the time of its step.

Each learns from a dithered run, then flies a figure of eight while it goes on learning, and a
thruster fails. The PID knows the healthy vehicle's true geometry, inertia and thrust curve. It gets
the same requests and sensors, and the best of several gains for each half of the flight.
"""

import argparse
import json
import time
from collections import deque
from dataclasses import dataclass

import numpy as np

from uncertain_dynamics import Controller, DynamicsLearner
from uncertain_dynamics.dynamics.model.vehicle import frames
from uncertain_dynamics.simulation import rov
from uncertain_dynamics.simulation.dive import dive
from uncertain_dynamics.simulation.excitation import Sinusoids
from uncertain_dynamics.simulation.vehicle import MAX_SHAFT_SPEED, Vehicle

DT = 0.1  # s between steps; the linear velocities are also read this late
LAP = 100.0  # s; the thruster fails after one, and the flight ends after two
SETTLING = 20.0  # s after the start, and after the failure, that are not scored
DVL_NOISE, GYRO_NOISE = 0.005, 0.002
PID_GAINS = (1.0, 1.4, 2.0, 2.8, 4.0, 5.6, 8.0)  # 1/s


@dataclass
class Boat(Vehicle):
    """A catamaran with two stern thrusters, whose shafts lag by 0.3 s. It cannot sway."""

    shafts: np.ndarray | float = 0.0

    def acceleration(self, velocity, thrust):
        u, v, r = velocity
        port, starboard = self.thruster_gain[:2] * thrust * abs(thrust)
        pushed = [0.6 * (port + starboard) + v * r, -0.7 * u * r, 0.8 * (starboard - port)]
        return pushed - (np.array([0.2, 0.4, 0.7]) + [0.6, 1, 1] * abs(velocity)) * velocity

    def step(self, thrust, dt):
        for _ in range(2):
            self.shafts = self.shafts + (thrust - self.shafts) * -np.expm1(-dt / 2 / 0.3)
            super().step(self.shafts, dt / 2)
        return self.velocity


class ThreeThrusters:
    """It steers a point ahead of its centre along the track, by surge and yaw alone."""

    axes, limit, size, left = "uvr", MAX_SHAFT_SPEED, np.array([1.5, 0.6, 0]), 0.0
    matrix = 0.045 * 12**2 * np.array([[1, 1, 0], [0, 0, 1], [-0.12, 0.12, 0.15]])
    matrix /= np.array(Vehicle.inertia)[:, None]  # accelerations per share of full thrust
    nose, kind, dead_band, astern = 0.5, Vehicle, 0.0, 1.0

    def __init__(self, seed=0):
        self.rng, self.readings = np.random.default_rng(seed), deque(maxlen=2)
        self.vehicle, self.position, self.attitude = self.kind(), np.zeros(3), np.zeros(3)

    def step(self, command):
        u, v, r = (self.vehicle.velocity + self.vehicle.step(command, DT)) / 2
        self.position = self.position + DT * frames(self.attitude).T @ [u, v, 0]
        self.attitude = self.attitude + np.array([0, 0, DT * r])

    def measured(self):
        self.readings.append(self.vehicle.velocity)
        is_linear = np.isin(list(self.axes), list("uvw"))
        noise = self.rng.normal(0, np.where(is_linear, DVL_NOISE, GYRO_NOISE))
        return np.where(is_linear, self.readings[0], self.readings[-1]) + noise

    def in_body(self, linear, yaw):
        """Turn a motion of the steered point, in the world frame, into one on each axis."""
        ahead, aside, _ = frames(self.attitude) @ linear
        return np.array([ahead, np.nan, aside / self.nose])

    def rows(self, seconds=300):
        """Yield the time, velocity, command and attitude of a run to learn from."""
        commands = Sinusoids(self.matrix.shape[1], self.limit, self.rng.integers(99), (4, 40))
        for now in np.arange(0, seconds, DT):
            yield now, self.measured(), commands(now), self.attitude
            self.step(commands(now))

    def learnt(self):
        times, velocities, commands, attitudes = map(np.array, zip(*self.rows(), strict=True))
        learner = DynamicsLearner(len(self.axes), commands.shape[1], axes=list(self.axes))
        return learner.fit(velocities, commands, times=times, attitudes=attitudes)


class TwinThrusters(ThreeThrusters):
    """No controller keeps a track on one of its thrusters, so the failed one keeps 40%."""

    limit, size, left, nose, kind = 1.0, np.array([6.0, 3.0, 0]), 0.4, 1.0, Boat
    matrix = np.array([[0.6, 0.6], [0, 0], [-0.8, 0.8]])


class SixAxes(ThreeThrusters):
    """The eight-thruster ROV in a current. It also follows a depth and a heading."""

    axes, limit, size, nose = "uvwpqr", 1.0, np.array([4.0, 2.0, 1.0]), 0.0
    matrix = rov.AHEAD * np.linalg.solve(rov.INERTIA, rov.ALLOCATION)
    dead_band, astern = rov.Rov.dead_band, rov.ASTERN / rov.AHEAD

    @staticmethod
    def kind():
        return rov.Rov(current=np.array([-0.15, 0.2, 0]))

    def step(self, command):
        self.vehicle.step(command, DT)
        self.position, self.attitude = self.vehicle.position, self.vehicle.attitude

    def in_body(self, linear, yaw):
        return np.r_[frames(self.attitude) @ linear, np.nan, np.nan, yaw]

    def rows(self, seconds=420):
        log = dive(seconds, mission="piloting", seed=int(self.rng.integers(99)), dither=0.2)
        return zip(log.time, log.velocity, log.commands, log.attitude, strict=True)


CRAFT = {"three_thrusters": ThreeThrusters, "six_axes": SixAxes, "twin_thrusters": TwinThrusters}


class Pid:
    """The flight's position loop, with a PI on the velocity and the track's acceleration."""

    def __init__(self, craft, gain):
        self.craft, self.gain, self.integral = craft, gain, 0.0

    def __call__(self, now, wanted, acceleration, velocity):
        craft, held = self.craft, ~np.isnan(wanted)
        error = (wanted - velocity)[held]
        integral = self.integral + DT * self.gain**2 / 3 * error
        force = np.linalg.pinv(craft.matrix[held]) @ (
            acceleration[held] + self.gain * error + integral
        )
        share = abs(force) / np.where(force > 0, 1, craft.astern)
        if share.max() < 1:
            self.integral = integral
        shaft = craft.dead_band + (1 - craft.dead_band) * np.sqrt(np.minimum(share, 1))
        return craft.limit * np.sign(force) * shaft


class Learning:
    """`Controller`, whose learner is taught each step."""

    def __init__(self, craft, learner):
        self.craft, self.seconds = craft, []
        self.controller = Controller(learner, (-craft.limit, craft.limit))

    def __call__(self, now, wanted, acceleration, velocity):
        row, began = {"time": 1e4 + now, "attitude": self.craft.attitude}, time.thread_time()
        thrust = self.controller.step(wanted, velocity, **row).thrust
        self.seconds.append(time.thread_time() - began)
        self.controller.learner.learn_one(velocity, thrust, **row)
        return thrust


def flight(steer):
    """Return the RMS position error and the mean power, while healthy and after the failure."""
    craft, rows = steer.craft, []
    size, pace = np.append(craft.size, 0.9), 2 * np.pi / LAP * np.array([1, 2, 1, 1])
    for now in np.arange(0, 2 * LAP, DT):
        craft.vehicle.thruster_gain[0] = 1.0 if now < LAP else craft.left
        point = craft.position + craft.nose * frames(craft.attitude)[0]
        track = size * np.sin(pace * now)
        error = track - np.append(point, craft.attitude[2])
        speed, acceleration = size * pace * np.cos(pace * now) + 0.5 * error, -(pace**2) * track
        wanted, ahead = (craft.in_body(each[:3], each[3]) for each in (speed, acceleration))
        if craft.nose:
            wanted[2] -= craft.vehicle.velocity[1] / craft.nose  # Sideslip moves the point too.
        command = steer(now, wanted, ahead, craft.measured())
        craft.step(command)
        shafts = np.maximum(abs(command) / craft.limit - craft.dead_band, 0)
        rows.append([error[:3] @ error[:3], np.sum(shafts**3)])
    halves = np.reshape(rows, (2, -1, 2))[:, round(SETTLING / DT) :]
    return halves.mean(axis=1) ** [0.5, 1]


def measure(kind, learner, seed):
    pids = np.array([flight(Pid(kind(seed + 1), gain)) for gain in PID_GAINS])
    best = pids[:, :, 0].argmin(axis=0)
    peer, steer = pids[best, [0, 1]], Learning(kind(seed + 1), learner)
    ratios = (flight(steer) / peer).round(2).tolist()
    return {
        "error_and_power_over_pid": dict(zip(("healthy", "failed"), ratios, strict=True)),
        "pid_error_m": peer[:, 0].round(4).tolist(),
        "pid_gains": [PID_GAINS[index] for index in best],
        "alarms": [
            (round(alarm.time - 1e4), alarm.cause, alarm.thruster)
            for alarm in learner.health().faults
        ],
        "step_ms_median_and_99%": (1e3 * np.quantile(steer.seconds, [0.5, 0.99])).round(2).tolist(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--vehicles", nargs="+", choices=list(CRAFT), default=list(CRAFT))
    arguments = parser.parse_args()
    for name in arguments.vehicles:
        for seed in arguments.seeds:
            found = measure(CRAFT[name], CRAFT[name](seed).learnt(), seed)
            print(json.dumps({"vehicle": name, "seed": seed} | found), flush=True)


if __name__ == "__main__":
    main()
