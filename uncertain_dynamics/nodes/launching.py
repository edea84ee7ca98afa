"""The graph as launch actions. Only launch files import this, since it needs launch_ros."""

import atexit
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

from uncertain_dynamics.configuration import PACKAGE
from uncertain_dynamics.nodes.graph.description import (
    ARGUMENTS,
    RESPAWN_DELAY,
    describe,
    is_worth_respawning,
)


def graph_actions(defaults: Mapping[str, str] | None = None) -> list[Any]:
    """Declare the launch arguments, and start the nodes that they describe.

    `excite` exists only in a launch file that gives it a default.
    """
    values = {name: "" for name in ARGUMENTS if name != "excite"} | dict(defaults or {})
    declarations = [
        DeclareLaunchArgument(name, default_value=value, description=ARGUMENTS[name][1])
        for name, value in values.items()
    ]
    return [*declarations, OpaqueFunction(function=_nodes, args=[list(values)])]


def on_exit(event: Any, context: Any, respawn: bool = False) -> Any:
    """Fail the launch when a process dies, unless it is about to be started again."""
    status = event.returncode
    if not status or (respawn and is_worth_respawning(status)):
        return None
    return on_any_exit(event, context)


def on_any_exit(event: Any, context: Any) -> Any:
    """Fail the launch when a process ends unasked. Gazebo gives status 0 for a broken world."""
    if context.is_shutdown:
        return None

    def fail(_: Any) -> None:
        # A Shutdown action would stop the rest too, but leave the exit status at 0.
        raise RuntimeError(f"{event.process_name} stopped with status {event.returncode}")

    return OpaqueFunction(function=fail)


def relative_namespace(context: Any) -> str | None:
    """Return the `namespace` argument, to which an including launch file may push a prefix."""
    return context.launch_configurations["namespace"].strip("/") or None


def _nodes(context: Any, names: list[str]) -> list[Any]:
    arguments = {name: context.launch_configurations[name] for name in names}
    pushed = context.launch_configurations.get("ros_namespace", "").strip("/")
    graph = describe(arguments | {"namespace": f"{pushed}/{relative_namespace(context) or ''}"})
    # launch_ros would write the parameters unquoted, and ROS then takes a field `y` for true.
    folder = Path(mkdtemp(prefix=f"{PACKAGE}_"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return [
        Node(
            package=PACKAGE,
            executable=name,
            namespace=relative_namespace(context),
            parameters=[graph.write_parameters(name, folder)],
            output="screen",
            respawn=name in graph.respawned,
            respawn_delay=RESPAWN_DELAY,
            on_exit=partial(on_exit, respawn=name in graph.respawned),
        )
        for name in graph.nodes
    ]
