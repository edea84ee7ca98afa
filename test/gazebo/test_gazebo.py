"""The shipped world in the real gz-sim, headless, against the real nodes."""

import os
import signal
import subprocess
import threading
from collections import deque
from pathlib import Path

import numpy as np
import pytest
import yaml

from uncertain_dynamics.core.paths import share_directory
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.nodes.graph.gazebo import server_command

pytestmark = [pytest.mark.gazebo, pytest.mark.timeout(1500)]

FOLDER = share_directory() / "resource" / "gazebo"
SPEED = 4  # times real time


def build_gz_side(prefix, folder):
    package = min((file.stem for file in prefix.glob("lib/pkgconfig/gz-transport*")), key=len)
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", package], text=True)
    source, program = Path(__file__).with_name("gz_side.cc"), folder / "gz_side"
    libraries = [f"-Wl,-rpath,{prefix}/lib", *flags.split()]
    subprocess.run(["c++", "-std=c++17", "-w", source, "-o", program, *libraries], check=True)
    return program


class Relay:
    """Does what bridge.yaml asks of ros_gz_bridge, which no package registry has."""

    def __init__(self, bench, program):
        from uncertain_dynamics.nodes.runtime.messages import message_class

        self.now, self.spikes, self.dead, self.commands = 0.0, [], set(), {}
        self.motion = deque(maxlen=125)  # u, v and r over the last 5 s
        self._publishers, commands = {}, []
        for entry in yaml.safe_load((FOLDER / "bridge.yaml").read_text()):
            kind, ros, gz = (entry[k] for k in ("ros_type_name", "ros_topic_name", "gz_topic_name"))
            if entry["direction"] == "GZ_TO_ROS":
                self._publishers[gz] = bench.node.create_publisher(message_class(kind), ros, 100)
            else:
                commands.append(gz)
                bench.node.create_subscription(message_class(kind), ros, self._forward(ros, gz), 10)
        self._process = subprocess.Popen(
            [program, *self._publishers, *commands],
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
            print(gz, value, file=self._process.stdin, flush=True)

        return on_command

    def _read(self):
        for line in self._process.stdout:
            topic, seconds, nanoseconds, *values = line.split()
            message = self._publishers[topic].msg_type()
            stamp = message.header.stamp if values else message.clock
            stamp.sec, stamp.nanosec = int(seconds), int(nanoseconds)
            if values:
                pose, twist, numbers = message.pose.pose, message.twist.twist, map(float, values)
                for part in (pose.position, pose.orientation, twist.linear, twist.angular):
                    for name in part.get_fields_and_field_types():
                        setattr(part, name, next(numbers))
                self.now = stamp.sec + stamp.nanosec / 1e9
                self.motion.append((twist.linear.x, twist.linear.y, twist.angular.z))
                if abs(twist.angular.z) > 10 and self.now > 1:
                    self.spikes.append(self.now)
            self._publishers[topic].publish(message)


@pytest.fixture
def gazebo(bench, monkeypatch, request):
    """Starts the relay, and gives it with a function that starts the simulator."""
    prefix = Path(os.environ["UNCERTAIN_DYNAMICS_GAZEBO"])
    environment = {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "CONDA_PREFIX": str(prefix),
        "HOME": str(bench.folder),
        "GZ_PARTITION": bench.namespace.strip("/"),
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig:{prefix}/share/pkgconfig",
        "LD_LIBRARY_PATH": "",
    }
    world = bench.folder / "basin.sdf"
    speed = getattr(request, "param", SPEED)
    shipped = (FOLDER / "basin.sdf").read_text()
    world.write_text(shipped.replace("<real_time_factor>1<", f"<real_time_factor>{speed}<"))
    with monkeypatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        relay, servers = Relay(bench, build_gz_side(prefix, bench.folder)), []
        command = server_command(str(world))  # The launch file's own.

    def start():
        servers.append(bench.spawn(*command, environment=environment))

    yield relay, start
    for server in servers:
        os.killpg(server.popen.pid, signal.SIGKILL)
    relay.close()


def test_it_learns_survives_the_yaw_spike_and_names_a_dead_thruster(bench, gazebo):
    from uncertain_dynamics import msg

    relay, start_simulator = gazebo
    predictions = bench.listen(msg.Prediction, "prediction")
    shifts = bench.listen(msg.Shift, "shift")
    health = bench.listen(msg.Health, "health")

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
    simulate(30)
    print(health[-1].summary)
    assert health[-1].cause == "thruster"
    assert health[-1].thrusters[health[-1].thruster] == "port"
    assert health[-1].effectiveness[0] < 0.15
    assert len(alarms()) == 1


@pytest.mark.parametrize("gazebo", [2], indirect=True)
def test_the_controller_follows_a_request_before_and_after_a_thruster_dies(bench, gazebo):
    from geometry_msgs.msg import Twist, Vector3

    from uncertain_dynamics import msg

    relay, start_simulator = gazebo
    health = bench.listen(msg.Health, "health")
    joystick = bench.node.create_publisher(Twist, "cmd_vel", 1)

    def follows(u, v, r):
        """Wait until the RMS error over 5 s is within 0.01 on each axis that is not free."""
        joystick.publish(Twist(linear=Vector3(x=u, y=v), angular=Vector3(z=r)))
        errors = np.sqrt(np.mean(np.subtract(relay.motion.copy(), (u, v, r)) ** 2, axis=0))
        return not (errors > 0.01).any()

    graph = bench.run("--config", "gazebo", "--no-decision")
    bench.wait(lambda: "learning with" in graph.log)
    excitation = bench.start("excitation", "gazebo")
    bench.wait(lambda: "driving" in excitation.log)
    start_simulator()
    bench.wait(lambda: relay.now >= 280, timeout=600)  # A younger model is slow to name a fault.
    excitation.popen.terminate()
    assert bench.finish(excitation) == 0

    controller = bench.start("controller", "gazebo")
    bench.wait(lambda: follows(0.2, 0.0, 0.05))
    print(f"\nit follows at {relay.now:.0f} s")
    assert not health[-1].fault

    relay.dead.add("thrusters/port")
    bench.wait(lambda: follows(0.15, 0.05, np.nan) and health[-1].thruster == 0)
    print(f"and again at {relay.now:.0f} s, with {health[-1].summary}")

    controller.popen.terminate()
    assert bench.finish(controller) == 0
    bench.wait(lambda: list(relay.commands.values()) == [0, 0, 0], timeout=30)
