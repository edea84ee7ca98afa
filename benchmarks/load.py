"""The real graph under load: losses at 200 Hz, the highest rate that holds, latency and memory.

Run it on an idle machine: `python -m benchmarks.load [--minutes 10]`.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": "18"}

import rclpy
from nav_msgs.msg import Odometry
from sensor_msgs.msg import JointState
from uncertain_dynamics.msg import Prediction, Sample

from uncertain_dynamics.nodes.main import require_ros
from uncertain_dynamics.nodes.runtime.shell import (
    LOSSLESS,
    LOSSY,
    listen_to_statuses,
    set_stamp,
    stamp_of,
)
from uncertain_dynamics.nodes.runtime.status import total_dropped
from uncertain_dynamics.simulation.excitation import Sinusoids
from uncertain_dynamics.simulation.vehicle import MAX_SHAFT_SPEED, Vehicle

TARGET_RATE = 200
INPUT_RATE_LIMIT = 200  # Hz; past it the sampler upsamples, which spares this process.
DOWNSTREAM = {"learner", "decision", "monitor"}


class Probe:
    """Plays the simulated vehicle in real time, and listens to the graph."""

    def __init__(self) -> None:
        self.node = rclpy.create_node("probe")
        self.executor = rclpy.executors.SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.statuses: dict = {}
        self.ages: dict[str, list[float]] = {"prediction": [], "echo": []}
        self.rng = np.random.default_rng(0)
        self.vehicle, self.command = Vehicle(), Sinusoids(3, MAX_SHAFT_SPEED, 0)
        listen_to_statuses(self.node, lambda status: self.statuses.update({status.node: status}))
        self.node.create_subscription(Prediction, "prediction", self.ager("prediction"), LOSSY)
        self.node.create_subscription(Sample, "echo", self.ager("echo"), LOSSY)

    def ager(self, name: str) -> Callable:
        return lambda message: self.ages[name].append(
            (time.time_ns() - stamp_of(message.header.stamp)) / 1e6
        )

    def spin_until(self, deadline: float) -> None:
        while (left := deadline - time.monotonic()) > 0:
            self.executor.spin_once(timeout_sec=left)

    def ticks(self, rate: float, seconds: float) -> Iterator[int]:
        self.spin_until(time.monotonic() + 1.5)  # Lets the topics connect.
        start = time.monotonic()
        for step in range(round(rate * seconds)):
            self.spin_until(start + step / rate)
            yield step
        self.spin_until(time.monotonic() + 2)

    def drive(self, rate: float, seconds: float) -> None:
        odom = self.node.create_publisher(Odometry, "odom", 100)
        thrusters = self.node.create_publisher(JointState, "thrusters", 100)
        start = 0
        for step in self.ticks(rate, seconds):
            start = start or time.time_ns()
            thrust, message = self.command(step / rate), Odometry()
            twist = message.twist.twist
            measured = self.vehicle.velocity + self.rng.normal(0, 1e-5, 3)
            twist.linear.x, twist.linear.y, twist.angular.z = measured.tolist()
            set_stamp(message.header.stamp, start + round(step * 1e9 / rate))
            odom.publish(message)
            thrusters.publish(JointState(header=message.header, velocity=thrust))
            self.vehicle.step(thrust, 1 / rate)

    def ping(self, rate: float, seconds: float) -> None:
        """Send samples to the learner and to the echo node in turn, each at `rate`."""
        topics = [self.node.create_publisher(Sample, name, 100) for name in ("sample", "ping")]
        for step in self.ticks(2 * rate, seconds):
            # A quarter of a second apart for the vehicle, so that there is much to learn.
            thrust = self.command(step / 8)
            velocity = self.vehicle.step(thrust, 1 / 8)
            measured = self.vehicle.acceleration(velocity, thrust) + self.rng.normal(0, 0.004, 3)
            message = Sample(velocity=velocity, thrust=thrust, acceleration=measured)
            set_stamp(message.header.stamp, time.time_ns())
            topics[step % 2].publish(message)


@contextmanager
def running(*arguments: str) -> Iterator[None]:
    process = subprocess.Popen(
        [sys.executable, "-m", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        yield
    finally:
        process.terminate()
        process.wait()


@contextmanager
def graph(rate: float, preset: str) -> Iterator[Probe]:
    arguments = ["run", "--preset", preset, "--set", f"sample_rate={rate}"]
    with running("uncertain_dynamics.cli.main", *arguments):
        probe, deadline = Probe(), time.monotonic() + 120
        # Until they have found their publishers, they would miss samples without knowing it.
        while not {name for name, each in probe.statuses.items() if each.ready} >= DOWNSTREAM:
            if time.monotonic() > deadline:
                raise SystemExit("the graph did not start")
            probe.spin_until(time.monotonic() + 0.2)
        yield probe
        probe.node.destroy_node()


def throughput(rate: float, seconds: float, preset: str) -> bool:
    with graph(rate, preset) as probe:
        probe.drive(min(rate, INPUT_RATE_LIMIT), seconds)
        status = Path(f"/proc/{probe.statuses['learner'].process}/status").read_text()
    made = probe.statuses["sampler"].values["samples"]
    predicted = probe.statuses["monitor"].values["predictions"]
    dropped = total_dropped(probe.statuses.values())
    ages = probe.ages["prediction"]
    print(
        f"{rate:5.0f} Hz, {seconds:.0f} s: {made} samples of {rate * seconds:.0f}, {predicted} "
        f"scored, dropped {dropped or 'none'}; age of the last tenth of predictions "
        f"{np.median(ages[-len(ages) // 10 :]):.0f} ms; learner's peak memory "
        f"{int(status.split('VmHWM:')[1].split()[0]) / 1024:.0f} MB",
        flush=True,
    )
    # The filter's window makes no sample at either end.
    return predicted == made >= rate * (seconds - 0.1) and "shed" not in dropped


def latency(seconds: float, preset: str) -> None:
    with running("benchmarks.load", "--echo"), graph(TARGET_RATE, preset) as probe:
        probe.ping(TARGET_RATE, seconds)
    ours, echo = (np.percentile(probe.ages[name], [50, 99]) for name in ("prediction", "echo"))
    print(
        f"latency at {TARGET_RATE} Hz over {probe.statuses['learner'].values['trainings']} "
        f"trainings: median {ours[0]:.2f} ms, p99 {ours[1]:.2f} ms; bare echo {echo[0]:.2f} and "
        f"{echo[1]:.2f} ms; p99 ratio {ours[1] / echo[1]:.1f}",
        flush=True,
    )


def echo() -> None:
    node = rclpy.create_node("echo")
    publisher = node.create_publisher(Sample, "echo", LOSSLESS)
    node.create_subscription(Sample, "ping", publisher.publish, LOSSY)
    rclpy.spin(node)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="of the run at 200 Hz")
    parser.add_argument("--preset", default="adaptive")
    parser.add_argument("--echo", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    require_ros()
    rclpy.init()
    if options.echo:
        return echo()
    latency(min(60, 60 * options.minutes), options.preset)
    keeps_up = throughput(TARGET_RATE, 60 * options.minutes, options.preset)
    for rate in (300, 400, 600, 800, 1200, 1600, 2400, 3200):
        if not throughput(rate, 15, options.preset):
            throughput(2 * rate, 15, options.preset)
            break
    if not keeps_up:
        sys.exit(f"missed: {TARGET_RATE} Hz with no loss")
    return None


if __name__ == "__main__":
    main()
