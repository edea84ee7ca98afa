"""A sampling MPC that steers the simulated vehicle with a learner node's `~/rollout`.

Run it with or without --frozen. It starts a learner of its own, in a namespace of its own, and
teaches it for five simulated minutes. A minute into the tracking, the port thruster loses three
quarters of its thrust.
"""

import argparse
import json
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import rclpy
from rclpy.node import Node
from std_msgs.msg import Bool
from uncertain_dynamics.msg import Prediction, Sample, SampleWithMotion
from uncertain_dynamics.srv import Rollout

from uncertain_dynamics.simulation.excitation import Sinusoids
from uncertain_dynamics.simulation.vehicle import MAX_SHAFT_SPEED, Vehicle

DT, HORIZON, CANDIDATES = 0.25, 6, 100
TRACKED = [0, 2]  # surge and yaw rate
SWAY_WEIGHT = 0.02  # Left free, sway builds up until the thrusters saturate.
NOISE = np.array([0.004, 0.003, 0.005])  # of the measured acceleration


def profile(seconds: np.ndarray) -> np.ndarray:
    """The wanted surge (m/s) and yaw rate (rad/s)."""
    return np.stack([0.1 + 0.05 * np.sin(seconds / 9), 0.06 * np.sin(seconds / 6)], axis=-1)


@contextmanager
def private_learner() -> Iterator[str]:
    """Run a learner, and give its namespace. A real vehicle's must never get these samples."""
    namespace = f"/mpc_{secrets.token_hex(4)}"
    command = [sys.executable, "-m", "uncertain_dynamics.nodes.main", "learner", "--ros-args"]
    command += ["-r", f"__ns:={namespace}", "-p", "autosave:=false"]
    with subprocess.Popen(command) as learner:
        try:
            yield namespace
        finally:
            learner.terminate()


class Controller(Node):
    def __init__(self, namespace: str) -> None:
        super().__init__("mpc", namespace=namespace, use_global_arguments=False)
        self.vehicle, self.rng, self.answered = Vehicle(), np.random.default_rng(0), False
        self.samples = self.create_publisher(SampleWithMotion, "sample_with_motion", 10)
        self.seconds = 0.0
        self.learning = self.create_publisher(Bool, "learning_enabled", 10)
        self.rollout = self.create_client(Rollout, "learner/rollout")
        self.create_subscription(Prediction, "prediction", self.on_prediction, 10)
        if not self.rollout.wait_for_service(timeout_sec=300):  # Its first start compiles.
            raise SystemExit("the learner did not start")

    def on_prediction(self, _: Prediction) -> None:
        self.answered = True

    def call(self, client: object, request: object) -> object:
        # DDS can take seconds to link a new client, and an answer sent before that is lost.
        for _ in range(10):
            future = client.call_async(request)
            rclpy.spin_until_future_complete(self, future, timeout_sec=3)
            if future.done():
                break
        if not future.done() or not future.result().success:
            raise SystemExit(future.result().message if future.done() else "no answer")
        return future.result()

    def apply(self, thrust: np.ndarray) -> None:
        """Move the vehicle one step, and show the learner what happened."""
        velocity = self.vehicle.velocity
        measured = self.vehicle.acceleration(velocity, thrust) + NOISE * self.rng.normal(size=3)
        self.answered, deadline = False, time.monotonic() + 1
        sample = Sample(velocity=velocity, thrust=thrust, acceleration=measured)
        # The one row of motion gives the learner the time, without which it raises no alarm.
        self.samples.publish(
            SampleWithMotion(sample=sample, time=[self.seconds], velocity=velocity, thrust=thrust)
        )
        while not self.answered and time.monotonic() < deadline:
            rclpy.spin_once(self, timeout_sec=0.1)
        self.vehicle.step(thrust, DT)
        self.seconds += DT

    def plan(self, seconds: float, last: np.ndarray) -> np.ndarray:
        """Try thrusts around the last one, each held over the horizon, and return the best."""
        spread = MAX_SHAFT_SPEED * self.rng.choice([0.1, 0.6], (CANDIDATES, 1))
        tried = last + spread * self.rng.normal(size=(CANDIDATES, 3))
        tried = np.clip(tried, -MAX_SHAFT_SPEED, MAX_SHAFT_SPEED)
        thrusts = np.repeat(tried[:, None], HORIZON, axis=1).ravel()
        request = Rollout.Request(
            velocity=self.vehicle.velocity, thrusts=thrusts, n_sequences=CANDIDATES, dt=DT
        )
        answer = self.call(self.rollout, request)
        mean, std = np.reshape([answer.velocity, answer.std], (2, CANDIDATES, HORIZON, 3))
        wanted = profile(seconds + DT * np.arange(1, HORIZON + 1))
        # The expected squared error, so that uncertainty counts against a candidate.
        cost = (mean[..., TRACKED] - wanted) ** 2 + std[..., TRACKED] ** 2
        sway_cost = SWAY_WEIGHT * mean[..., 1] ** 2
        return tried[(cost.sum(axis=2) + sway_cost).sum(axis=1).argmin()]


def track(controller: Controller, frozen: bool) -> dict[str, list[float]]:
    """Teach the learner, follow the profile, and return the RMS errors in each period."""
    excitation = Sinusoids(3, MAX_SHAFT_SPEED, seed=0)
    for seconds in np.arange(0, 300, DT):
        controller.apply(excitation(seconds))
    controller.learning.publish(Bool(data=not frozen))
    thrust, errors = np.zeros(3), []
    for seconds in np.arange(0, 240, DT):
        controller.vehicle.thruster_gain[0] = 1 if seconds < 60 else 0.25
        errors.append(controller.vehicle.velocity[TRACKED] - profile(seconds))
        thrust = controller.plan(seconds, thrust)
        controller.apply(thrust)
    periods = {"healthy": (20, 60), "first minute after the fault": (60, 120), "later": (120, 240)}
    rms = {
        name: np.sqrt(np.mean(np.square(errors[int(start / DT) : int(end / DT)]), axis=0))
        for name, (start, end) in periods.items()
    }
    return {name: each.round(4).tolist() for name, each in rms.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frozen", action="store_true", help="stop learning before the tracking")
    frozen = parser.parse_known_args()[0].frozen
    rclpy.init()
    with private_learner() as namespace:
        print(json.dumps(track(Controller(namespace), frozen)))
    rclpy.shutdown()


if __name__ == "__main__":
    main()
