"""Starts real node processes, and talks to them over DDS from the test's own node."""

import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import yaml

from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.core.paths import share_directory
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.nodes.main import require_ros
from uncertain_dynamics.recordings.dataset import read_dataset
from uncertain_dynamics.recordings.source import open_source

require_ros()

import rclpy  # noqa: E402
from rcl_interfaces.srv import SetParameters  # noqa: E402
from rclpy.executors import SingleThreadedExecutor  # noqa: E402
from rclpy.parameter import Parameter  # noqa: E402
from rclpy.signals import SignalHandlerOptions  # noqa: E402

from uncertain_dynamics import msg  # noqa: E402
from uncertain_dynamics.nodes.runtime.links import links_of, unmatched_topics  # noqa: E402
from uncertain_dynamics.nodes.runtime.shell import listen_to_statuses  # noqa: E402

# Hundreds of processes start, and each would otherwise compile the package's sources again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

CLI = [sys.executable, "-m", "uncertain_dynamics.cli.main"]
_NUMBERS = itertools.count()
UNDELIVERED = "failed to send response"  # rclpy's warning


class Process:
    def __init__(self, command, folder, environment=None):
        name = f"process{next(_NUMBERS)}"
        self._out, self._err = folder / f"{name}.out", folder / f"{name}.err"
        own = {"ROS_HOME": str(folder / "ros_home"), "ROS_LOG_DIR": str(folder)}
        own["PYTHONWARNINGS"] = f"always:{UNDELIVERED}"
        with self._out.open("w") as out, self._err.open("w") as err:
            self.popen = subprocess.Popen(
                list(map(str, command)),
                stdout=out,
                stderr=err,
                cwd=folder,
                env=os.environ | own | (environment or {}),
                start_new_session=True,
            )

    @property
    def output(self):
        return self._out.read_text()

    @property
    def log(self):
        return self._err.read_text()

    def children(self):
        """Map each child node's name to its process id."""
        with open(f"/proc/{self.popen.pid}/task/{self.popen.pid}/children") as file:  # noqa: PTH123
            ids = [int(word) for word in file.read().split()]
        found = {}
        for child in ids:
            with open(f"/proc/{child}/cmdline") as file:  # noqa: PTH123
                words = file.read().split("\0")
            if "--ros-args" in words:
                found[words[words.index("--ros-args") - 1]] = child
        return found

    def stop(self, number=signal.SIGTERM):
        if self.popen.poll() is None:
            self.popen.send_signal(number)
        return self.popen.wait(60)


class Bench:
    """A namespace of its own, a node in it, and the processes that a test started there."""

    def __init__(self, folder):
        self.folder = folder
        self.namespace = f"/test_{os.getpid()}_{next(_NUMBERS)}"
        self.context = rclpy.Context()
        rclpy.init(args=[], context=self.context, signal_handler_options=SignalHandlerOptions.NO)
        self.node = rclpy.create_node("probe", namespace=self.namespace, context=self.context)
        self._executor = SingleThreadedExecutor(context=self.context)
        self._executor.add_node(self.node)
        self._processes, self._nodes = [], []
        self.statuses = {}  # by process id
        listen_to_statuses(self.node, lambda each: self.statuses.update({each.process: each}))

    def close(self):
        for process in self._processes:
            process.popen.terminate()
        for process in self._processes:
            process.stop()
            print(process.log)
        self._executor.shutdown()
        self.node.destroy_node()
        rclpy.shutdown(context=self.context)

    def spawn(self, *command, environment=None):
        self._processes.append(Process(command, self.folder, environment))
        return self._processes[-1]

    def run(self, *arguments):
        return self.spawn(*CLI, "run", *arguments, "--namespace", self.namespace)

    def play(self, *arguments):
        """Run a source, held until the test's listeners are matched, so that they miss nothing.

        A replay waits for the nodes of its graph, and these can find the test's node seconds later.
        """
        process = self.run(*arguments, "--set", "replay.paused=true")

        def is_heard():
            nodes = list(self.statuses.values())
            return (
                any(each.node == "replay" and each.ready for each in nodes)
                and all(pid in self.statuses for pid in process.children().values())
                and not unmatched_topics([*(each.links for each in nodes), links_of(self.node)])
            )

        self.wait(is_heard)
        assert self.set_parameter("replay", "replay.paused", False).successful
        return process

    def config(self, **settings):
        file = self.folder / f"config{next(_NUMBERS)}.yaml"
        file.write_text(yaml.safe_dump({"/**": {"ros__parameters": settings or {"seed": 0}}}))
        return file

    def start(self, name, profile=None, **settings):
        """Start one node, with a shipped profile if one is named, and the settings over it."""
        node = [sys.executable, "-m", "uncertain_dynamics.nodes.main", name, "--ros-args"]
        remap = ["-r", f"__ns:={self.namespace}"]
        if settings.pop("own_clock", False):  # Tests run side by side, and /clock has no namespace.
            remap += ["-r", f"/clock:={self.namespace}/clock"]
        if profile:
            remap += ["--params-file", share_directory() / "config" / f"{profile}.yaml"]
        self._nodes.append(self.spawn(*node, *remap, "--params-file", self.config(**settings)))
        return self._nodes[-1]

    def listen(self, kind, topic):
        messages = []
        self.node.create_subscription(kind, topic, messages.append, 2000)
        return messages

    def publisher(self, kind, topic, qos=2000):
        """Return a publisher once a started node subscribes to it, and no link is half open."""
        return self.linked(self.node.create_publisher(kind, topic, qos))

    def linked(self, publisher):
        self.wait(lambda: self._is_connected(publisher.topic_name))
        return publisher

    def _is_connected(self, topic):
        running = [each.popen.pid for each in self._nodes if each.popen.poll() is None]
        links = [self.statuses[pid].links for pid in running if pid in self.statuses]
        return (
            len(links) == len(running)
            and any(topic in dict(each.subscriptions) for each in links)
            and not unmatched_topics([*links, links_of(self.node)])
        )

    def spin(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            # A changing timeout restarts rclpy's round, and a busy topic then starves the rest.
            self._executor.spin_once(timeout_sec=min(seconds, 0.02))

    def wait(self, condition, timeout=120):
        end = time.monotonic() + timeout
        while not (result := condition()):
            if time.monotonic() > end:
                pytest.fail(f"still waiting after {timeout} s")
            self.spin(0.02)
        return result

    def finish(self, process, timeout=300):
        self.wait(lambda: process.popen.poll() is not None, timeout)
        return process.popen.returncode

    def call(self, kind, name, /, **fields):
        client = self.node.create_client(kind, name)
        self.wait(client.service_is_ready)
        response = self.wait(lambda: self.ask(client, kind.Request(**fields)))
        self.node.destroy_client(client)
        return response

    def ask(self, client, request):
        """Return None if the server had not matched the new client in time, and said so."""

        def undelivered():
            return sum(each.log.count(UNDELIVERED) for each in self._processes)

        before, future = undelivered(), client.call_async(request)
        self.wait(lambda: future.done() or undelivered() > before)
        return future.result()

    def set_parameter(self, node, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, f"{node}/set_parameters", parameters=parameters).results[0]

    def feed(self, publisher, rows, predictions):
        """Publish (n, 9) rows as samples, a few at a time, and wait for their predictions."""
        for start in range(0, len(rows), 50):
            expected = len(predictions) + len(rows[start : start + 50])
            for row in rows[start : start + 50]:
                publisher.publish(sample(row))
            self.wait(lambda expected=expected: len(predictions) >= expected)


def alive(process_id):
    stat = Path(f"/proc/{process_id}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


def sample(row):
    row = np.asarray(row, dtype=float).tolist()
    return msg.Sample(velocity=row[:3], thrust=row[3:6], acceleration=row[6:])


def untrained_with_samples(source, settings=None):
    """Return the learner that a node would start with, and the samples that it would get."""
    recording, configuration = open_source(str(source), load_configuration(None, settings))
    signals, samples = configuration.signal_description(), []
    read_dataset(recording, configuration, on_sample=samples.append)
    return DynamicsLearner.for_signals(signals, configuration.learner, configuration.seed), samples
