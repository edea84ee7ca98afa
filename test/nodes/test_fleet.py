"""Several vehicles, and several hosts."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from ros_harness import CLI


def test_two_vehicles_in_two_namespaces_do_not_mix(bench):
    command = [*CLI, "run", "simulated", "--rate", "max", "--json", "--no-decision"]
    runs = [
        bench.spawn(
            *command,
            f"--namespace={bench.namespace}/{name}",
            f"--set=simulation.duration={seconds}",
            "--set=learning_enabled=false",  # Each sample is predicted all the same.
        )
        for name, seconds in (("first", 20), ("second", 30))
    ]

    assert [bench.finish(run) for run in runs] == [0, 0]
    assert [json.loads(run.output)["predictions"] for run in runs] == [78, 118]


@pytest.fixture
def hosts(bench):
    """Two network namespaces, joined by a cable to each other and to nothing else."""
    names = [f"uncertain-dynamics-{os.getpid()}-{side}" for side in "ab"]

    def ip(*words):
        return subprocess.run(["ip", *words], capture_output=True, check=True)

    with ExitStack() as stack:
        if not shutil.which("ip") or os.geteuid():
            pytest.skip("needs root and iproute2, to make network namespaces")
        for name in names:
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
        ip("-n", names[0], "link", "add", "wire", "type", "veth", "peer", "wire", "netns", names[1])
        for number, name in enumerate(names, 1):
            ip("-n", name, "address", "add", f"192.0.2.{number}/24", "dev", "wire")
            for device in ("lo", "wire"):
                ip("-n", name, "link", "set", device, "up")
        # The kernel takes up to a second, and Fast DDS never uses a cable that was not yet up.
        bench.wait(lambda: all(b"state UP" in ip("-n", name, "link").stdout for name in names))
        yield names


AS_HOST = """
mount --bind "$0" /dev/shm
if [ -e /etc/machine-id ]; then mount --bind "$0/id" /etc/machine-id; fi
exec "$@"
"""
WATCHER = """
import rclpy
from uncertain_dynamics.msg import Metrics
rclpy.init()
node, scored = rclpy.create_node("watcher"), []
node.create_subscription(Metrics, "metrics", lambda m: m.has_scores and scored.append(m), 10)
while not scored or scored[-1].samples < 300:
    rclpy.spin_once(node)
print(scored[-1].training_seconds)
"""


def test_the_learner_and_the_monitor_work_on_separate_hosts(hosts, bench):
    def on(host, *command):
        # Each host has its own shared memory and identity, or Fast DDS would bypass the network.
        (own := bench.folder / f"host{host}").mkdir(exist_ok=True)
        if not (own / "id").exists():
            (own / "id").write_text(f"{host + 1}" * 32 + "\n")
        shell = ["sh", "-ec", AS_HOST, own]
        environment = {"ROS_STATIC_PEERS": f"192.0.2.{2 - host}"}
        return bench.spawn(
            "ip", "netns", "exec", hosts[host], *shell, *command, environment=environment
        )

    node = [sys.executable, "-m", "uncertain_dynamics.nodes.main"]
    vehicle = ["--ros-args", "-p", "source:=simulated", "-p", "replay.loop:=true"]
    remaps = ["-r", "odom:=replay/odom", "-r", "thrusters:=replay/thrusters"]
    on(0, *node, "replay", *vehicle)
    on(0, *node, "sampler", "--ros-args", *remaps)
    on(0, *node, "learner")
    on(1, *node, "monitor")
    watcher = on(1, sys.executable, "-c", WATCHER)

    assert bench.finish(watcher, timeout=90) == 0, watcher.log
    assert float(watcher.output) > 0
