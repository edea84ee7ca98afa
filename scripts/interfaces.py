"""Starts each node in this process, and lists the topics and services that it really has."""

import os
from collections.abc import Iterator
from importlib import import_module
from itertools import groupby
from operator import itemgetter
from typing import Any

from uncertain_dynamics.nodes.main import require_ros

# A node, and the parameters under which it shows all that it can have.
_NODES = {
    "sampler": [[]],
    "learner": [[]],
    "decision": [[], ["decision.task:=external"]],
    "monitor": [[]],
    "navigator": [[]],
    "controller": [["controller.limits:=[-1,1]"]],
    "excitation": [["excitation.mode:=dither", "excitation.limit:=0.2"]],
    "replay": [["source:=simulated", "replay.clock:=true"]],
}
_OWN_PACKAGE = "uncertain_dynamics"
_ROS_PLUMBING = ("rcl_interfaces", "type_description_interfaces")


def interface_list() -> list[str]:
    """Return a Markdown item for each node and role, with the names and their types."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ.setdefault("ROS_DOMAIN_ID", "19")
    require_ros()
    lines = []
    for name, variants in _NODES.items():
        found = {each for parameters in variants for each in _interfaces(name, parameters)}
        for role, ends in groupby(sorted(found), key=itemgetter(0)):
            listed = ", ".join(f"`{at}` ({kind})" for _, at, kind in ends)
            lines.append(f"- **{name}** {role} {listed}")
    return lines


def _interfaces(name: str, parameters: list[str]) -> list[tuple[str, str, str]]:
    import rclpy

    namespace = f"/reference_{os.getpid()}"
    arguments = ["--ros-args", "--log-level", "error", "-r", f"__ns:={namespace}"]
    parameters = [*parameters, "autosave:=false"]
    rclpy.init(
        args=[*arguments, *(word for each in parameters for word in ("-p", each))],
        signal_handler_options=rclpy.SignalHandlerOptions.NO,
    )
    shell = getattr(import_module(f"{_OWN_PACKAGE}.nodes.{name}"), f"{name.title()}Node")()
    found = []
    for role, full_name, kind in _endpoints(shell.node):
        package = kind.__module__.partition(".")[0]
        short = full_name.replace(f"{namespace}/{name}/", "~/").removeprefix(f"{namespace}/")
        if package not in _ROS_PLUMBING and not short.rpartition("/")[2].startswith("_"):
            prefix = "" if package == _OWN_PACKAGE else f"{package}/"
            found.append((role, short, f"`{prefix}{kind.__name__}`"))
    shell.close()
    rclpy.shutdown()
    return found


def _endpoints(node: Any) -> Iterator[tuple[str, str, type]]:
    yield from (("publishes", each.topic_name, each.msg_type) for each in node.publishers)
    yield from (("subscribes to", each.topic_name, each.msg_type) for each in node.subscriptions)
    yield from (("serves", each.service_name, each.srv_type) for each in node.services)
