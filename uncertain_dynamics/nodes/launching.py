"""The graph as launch actions. Only launch files import this, since it needs launch_ros."""

from collections.abc import Mapping
from functools import partial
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
    if context.is_shutdown or not status or (respawn and is_worth_respawning(status)):
        return None

    def fail(_: Any) -> None:
        # A Shutdown action would stop the rest too, but leave the exit status at 0.
        raise RuntimeError(f"{event.process_name} stopped with status {status}")

    return OpaqueFunction(function=fail)


def _nodes(context: Any, names: list[str]) -> list[Any]:
    graph = describe({name: context.launch_configurations[name] for name in names})
    return [
        Node(
            package=PACKAGE,
            executable=name,
            # Relative, so that an including launch file can push a namespace of its own.
            namespace=graph.namespace.strip("/") or None,
            parameters=[parameters],
            output="screen",
            respawn=name in graph.respawned,
            respawn_delay=RESPAWN_DELAY,
            on_exit=partial(on_exit, respawn=name in graph.respawned),
        )
        for name, parameters in graph.nodes.items()
    ]
