"""Checks of the live topics, by a private sampler that the running graph does not hear."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import ReliabilityPolicy

from uncertain_dynamics.core.paths import user_path
from uncertain_dynamics.nodes.doctor.result import CheckResult
from uncertain_dynamics.nodes.graph.description import Graph
from uncertain_dynamics.nodes.main import start_ros
from uncertain_dynamics.nodes.parts.inputs import Inputs
from uncertain_dynamics.nodes.parts.samples import PLAIN_TOPIC
from uncertain_dynamics.nodes.runtime.run_folder import needs_run_folder, runs_folder
from uncertain_dynamics.nodes.runtime.shell import stamp_of
from uncertain_dynamics.nodes.runtime.status import STATUS_TOPIC
from uncertain_dynamics.nodes.sampler import SamplerNode
from uncertain_dynamics.signals.wiring import Input, Wiring

_WORLD_FRAMES = ("map", "odom", "world", "earth", "enu", "ned", "world_ned", "map_ned", "odom_ned")
_SLOWEST_VELOCITY = 2.0  # Hz; a small vehicle settles in about a second
_OUTPUTS = (PLAIN_TOPIC, STATUS_TOPIC)
_DISCOVERY = 3.0  # seconds that DDS can take to find a publisher


@dataclass
class _Traffic:
    """What has come on one topic. Times are on the steady clock, in s."""

    count: int = 0
    first: float = 0.0
    last: float = 0.0
    message: Any = None

    def note(self, message: Any) -> None:
        self.last, self.message = time.monotonic(), message
        self.first = self.first or self.last
        self.count += 1

    @property
    def rate(self) -> float:
        return (self.count - 1) / (self.last - self.first) if self.count > 1 else 0.0

    @property
    def stamped(self) -> bool:
        return hasattr(self.message, "header") and stamp_of(self.message.header.stamp) != 0


def check_vehicle(graph: Graph, seconds: float) -> list[CheckResult]:
    """Listen to the configuration's topics. Nothing is sent to the vehicle or to the graph."""
    wiring = Wiring(graph.configuration)
    traffic: dict[str, _Traffic] = defaultdict(_Traffic)
    with ExitStack() as stack:
        sampler = _private_sampler(graph, stack)
        inputs = Inputs(sampler, wiring, lambda topic, message: traffic[topic].note(message))
        executor = SingleThreadedExecutor()
        stack.callback(executor.shutdown)
        executor.add_node(sampler.node)
        heard_since = 0.0
        while sampler.uptime < heard_since + seconds:
            executor.spin_once()
            if not inputs.heard_any:
                heard_since = min(sampler.uptime, _DISCOVERY)
        sampler.refresh_status()
        findings = [
            finding
            for topic, each in traffic.items()
            for finding in _check_topic(sampler.node, wiring.inputs[topic], each)
        ]
        findings += _check_arming(sampler.node, wiring, inputs)
        findings += _check_clock(sampler, traffic)
        findings += _check_samples(sampler)
    return [*findings, *_check_folder(graph)]


def _private_sampler(graph: Graph, stack: ExitStack) -> SamplerNode:
    name = f"_doctor_{os.getpid()}"
    file = graph.write_parameters("sampler", Path(stack.enter_context(TemporaryDirectory())))
    rules = [f"__node:={name}", f"__ns:={graph.namespace}"]
    rules += [f"{topic}:={name}/{topic}" for topic in _OUTPUTS]
    arguments = ["--ros-args", "--log-level", "error", "--params-file", str(file)]
    arguments += [word for rule in rules for word in ("-r", rule)]
    start_ros(arguments)
    stack.callback(rclpy.shutdown)
    sampler = SamplerNode()
    stack.callback(sampler.close)
    return sampler


def _check_topic(node: Any, source: Input, traffic: _Traffic) -> Iterator[CheckResult]:
    name = node.resolve_topic_name(source.topic)
    publishers = node.get_publishers_info_by_topic(name)
    reliable = all(p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in publishers)
    yield CheckResult(
        "ok",
        f"'{name}': {type(traffic.message).__name__} at {traffic.rate:.3g} Hz, "
        f"{'reliable' if reliable else 'best-effort'}, "
        f"timed by its {'header' if traffic.stamped and source.stamp != 'receive' else 'arrival'}",
    )
    # One driver per thruster may share a topic of joints.
    if len(publishers) > 1 and not any(signal.joint for signal in source.signals):
        names = ", ".join(sorted(each.node_name for each in publishers))
        yield CheckResult("warning", f"'{name}' has several publishers ({names}); keep only one")
    velocities = [signal for signal in source.signals if signal.role == "velocity"]
    if velocities and traffic.rate < _SLOWEST_VELOCITY:
        cure = f"publish it at {_SLOWEST_VELOCITY:g} Hz or more"
        yield CheckResult("warning", f"'{name}' is too slow to show the dynamics; {cure}")
    as_they_are = [
        signal.name
        for signal in velocities
        if signal.channel.frame == "body" and "linear" in signal.field.text
    ]
    if as_they_are and (frame := _world_frame(traffic.message)):
        yield CheckResult(
            "warning",
            f"'{name}' gives its velocity in '{frame}', which looks like the world frame; if it "
            f"is, give the channels {', '.join(as_they_are)} `frame: world`",
        )


def _world_frame(message: Any) -> str | None:
    """Return the frame of a message's twist, if its name is not that of a vehicle."""
    parent = getattr(getattr(message, "header", None), "frame_id", "")
    frame: str = getattr(message, "child_frame_id", parent)
    is_its_own_parent = hasattr(message, "child_frame_id") and frame == parent
    return frame if is_its_own_parent or frame.rpartition("/")[2].lower() in _WORLD_FRAMES else None


def _check_arming(node: Any, wiring: Wiring, inputs: Inputs) -> Iterator[CheckResult]:
    topic, armed = wiring.arming.topic, wiring.arming.armed
    if topic and armed is not None:
        state = "armed" if armed else "disarmed"
        yield CheckResult("ok", f"'{node.resolve_topic_name(topic)}' says that it is {state}")
    elif topic:
        causes = "".join(f": {problem}" for problem in inputs.problems([topic]))
        yield CheckResult("warning", f"no armed state, so a controller would not steer{causes}")


def _check_clock(sampler: SamplerNode, traffic: dict[str, _Traffic]) -> Iterator[CheckResult]:
    if sampler.configuration.use_sim_time:
        if sampler.node.get_clock().now().nanoseconds:
            yield CheckResult("ok", "'/clock' gives the time")
        else:
            cure = "start the simulator, play the bag with --clock, or set use_sim_time to false"
            yield CheckResult("problem", f"use_sim_time is set, but '/clock' is silent; {cure}")
    elif sampler.node.count_publishers("/clock"):
        # Stamped topics bring their own time.
        level: Any = "warning" if all(each.stamped for each in traffic.values()) else "problem"
        yield CheckResult(
            level, "'/clock' is published, but not followed; set use_sim_time to true"
        )


def _check_samples(sampler: SamplerNode) -> Iterator[CheckResult]:
    status = sampler.status
    for problem in status.problems:
        if "source:=simulated" not in problem:  # That hint is for a launch.
            text = problem + _cure_for_absence(sampler.node, problem)
            yield CheckResult("warning" if sampler.sent else "problem", text)
    if sampler.sent:
        yield CheckResult("ok", f"{sampler.sent} samples: {status.values['method']}")
    elif status.values.get("armed") is False:
        yield CheckResult(
            "warning", "no sample is made while it is disarmed; check again when armed"
        )
    elif not status.problems:
        yield CheckResult("problem", "no sample came out; listen for longer, with --seconds")
    if sampler.sent / 4 < sum(status.dropped.values()) - status.dropped.get("disarmed", 0):
        counts = ", ".join(f"{count} {reason}" for reason, count in status.dropped.items())
        yield CheckResult(
            "warning", f"much is dropped ({counts}); docs/wiring.md explains each reason"
        )


def _cure_for_absence(node: Any, problem: str) -> str:
    if not (absent := re.search(r"'(.+)', which has no publisher$", problem)):
        return ""
    offered = [name for name, _ in node.get_topic_names_and_types() if node.count_publishers(name)]
    if close := get_close_matches(absent[1], offered, n=1):
        return f"; did you mean '{close[0]}'? Set the channels' `topic`, or the namespace"
    return "; start its driver, or check the channels' `topic`, the namespace and ROS_DOMAIN_ID"


def _check_folder(graph: Graph) -> Iterator[CheckResult]:
    named = graph.configuration.checkpoint_dir
    if named or needs_run_folder(graph.configuration):
        path = user_path(named).absolute() if named else runs_folder(graph.namespace)
        nearest = next(each for each in (path, *path.parents) if each.exists())
        if nearest.is_dir() and os.access(nearest, os.W_OK):
            yield CheckResult("ok", f"checkpoints can be saved in {path}")
        else:
            yield CheckResult("warning", f"nothing can be saved in {path}; change checkpoint_dir")
