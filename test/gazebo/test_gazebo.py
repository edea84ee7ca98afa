"""The shipped world in the real gz-sim, headless, against the real nodes."""

import json
import os
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
import yaml

from uncertain_dynamics.configuration import share_directory
from uncertain_dynamics.evaluation import scores

pytestmark = [pytest.mark.gazebo, pytest.mark.timeout(1500)]

FOLDER = share_directory() / "resource" / "gazebo"
SPEED = 4  # times real time


class Relay:
    """Does what bridge.yaml asks of ros_gz_bridge, which no package registry has."""

    def __init__(self, bench, prefix, environment):
        from uncertain_dynamics.nodes.runtime.messages import message_class

        self.now, self.spikes, self.dead, self.commands = 0.0, [], set(), {}
        self._publishers, commands = {}, []
        for entry in yaml.safe_load((FOLDER / "bridge.yaml").read_text()):
            kind, ros, gz = (entry[k] for k in ("ros_type_name", "ros_topic_name", "gz_topic_name"))
            if entry["direction"] == "GZ_TO_ROS":
                self._publishers[gz] = bench.node.create_publisher(message_class(kind), ros, 100)
            else:
                commands.append(gz)
                bench.node.create_subscription(message_class(kind), ros, self._forward(ros, gz), 10)
        script = Path(__file__).with_name("gz_side.py")
        self._process = subprocess.Popen(
            [prefix / "bin" / "python", script, *self._publishers, *commands],
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def close(self):
        self._process.kill()
        self._process.wait()
        self._reader.join()

    def _forward(self, ros, gz):
        def on_command(message):
            self.commands[ros] = message.data
            value = 0.0 if ros in self.dead else message.data
            print(json.dumps([gz, value]), file=self._process.stdin, flush=True)

        return on_command

    def _read(self):
        for line in self._process.stdout:
            topic, seconds, nanoseconds, *twist = json.loads(line)
            message = self._publishers[topic].msg_type()
            stamp = message.header.stamp if twist else message.clock
            stamp.sec, stamp.nanosec = seconds, nanoseconds
            if twist:
                linear, angular = message.twist.twist.linear, message.twist.twist.angular
                (linear.x, linear.y, linear.z), (angular.x, angular.y, angular.z) = twist
                self.now = seconds + nanoseconds / 1e9
                if abs(angular.z) > 10 and self.now > 1:
                    self.spikes.append(self.now)
            self._publishers[topic].publish(message)


@pytest.fixture
def gazebo(bench):
    """Starts the relay, and gives it with a function that starts the simulator."""
    prefix = Path(os.environ["UNCERTAIN_DYNAMICS_GAZEBO"])
    environment = {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "CONDA_PREFIX": str(prefix),
        "HOME": str(bench.folder),
        "GZ_PARTITION": bench.namespace.strip("/"),
        "LD_LIBRARY_PATH": "",
        "PYTHONPATH": "",
    }
    world = bench.folder / "basin.sdf"
    shipped = (FOLDER / "basin.sdf").read_text()
    world.write_text(shipped.replace("<real_time_factor>1<", f"<real_time_factor>{SPEED}<"))
    relay, servers = Relay(bench, prefix, environment), []

    def start():
        command = ["gz", "sim", "-s", "-r", "--wait-for-assets", world]
        servers.append(bench.spawn(*command, environment=environment))

    yield relay, start
    for server in servers:
        os.killpg(server.popen.pid, signal.SIGKILL)
    relay.close()


def test_it_learns_survives_the_yaw_spike_and_notices_a_dead_thruster(bench, gazebo):
    from uncertain_dynamics import msg

    relay, start_simulator = gazebo
    predictions = bench.listen(msg.Prediction, "prediction")
    shifts = bench.listen(msg.Shift, "shift")

    def simulate(seconds):
        end = relay.now + seconds
        bench.wait(lambda: relay.now >= end, timeout=600)

    def alarms():
        return [shift for shift in shifts if shift.source == "learner"]

    def excite(seed):
        process = bench.start("excitation", "gazebo", seed=seed)
        bench.wait(lambda: "driving" in process.log)
        return process

    graph = bench.run("--config", "gazebo")
    bench.wait(lambda: "learning with" in graph.log)
    excitation = excite(seed=0)
    start_simulator()
    simulate(360)
    excitation.popen.terminate()
    assert bench.finish(excitation) == 0  # This keeps spinning, so the relay passes the zeros on.
    bench.wait(lambda: list(relay.commands.values()) == [0, 0, 0], timeout=5)

    # Fresh manoeuvres, with the model frozen.
    assert bench.set_parameter("learner", "learning_enabled", False).successful
    learnt_until, first_fresh = relay.now, len(predictions)
    excite(seed=1)
    simulate(140)
    measured = np.array([each.sample.acceleration for each in predictions])
    predicted = np.array([each.acceleration for each in predictions])
    r2 = scores.axis_r2(measured[first_fresh:], predicted[first_fresh:])
    print(f"\nR² on {len(measured) - first_fresh} fresh samples: {r2}; spikes at {relay.spikes}")
    assert len(measured) - first_fresh > 400
    assert r2.mean() >= 0.95
    assert min(relay.spikes) < learnt_until, "the heading never crossed the one that spikes"
    assert np.abs(measured).max() < 1
    assert not alarms()

    relay.dead.add("thrusters/port")
    killed_at = relay.now
    bench.wait(lambda: alarms() or relay.now > killed_at + 60, timeout=600)
    assert alarms()
    print(f"alarm {alarms()[0].header.stamp.sec - killed_at:.0f} s after the thruster died")
