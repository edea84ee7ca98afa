"""The graph as launch actions. Only launch files import this, since it needs launch_ros."""

from collections.abc import Mapping
from typing import Any

from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

from uncertain_dynamics.configuration import PACKAGE
from uncertain_dynamics.nodes.graph import ARGUMENTS, describe


def graph_actions(defaults: Mapping[str, str] | None = None) -> list[Any]:
    """Declare the launch arguments, and start the nodes that they describe."""
    declarations = [
        DeclareLaunchArgument(name, default_value=(defaults or {}).get(name, ""), description=text)
        for name, (_, text) in ARGUMENTS.items()
    ]
    return [*declarations, OpaqueFunction(function=_nodes)]


def _nodes(context: Any) -> list[Any]:
    graph = describe({name: context.launch_configurations[name] for name in ARGUMENTS})
    return [
        Node(
            package=PACKAGE,
            executable=name,
            # Relative, so that an including launch file can push a namespace of its own.
            namespace=graph.namespace.strip("/") or None,
            parameters=[parameters],
            output="screen",
            on_exit=_on_exit,
        )
        for name, parameters in graph.nodes.items()
    ]


def _on_exit(event: Any, context: Any) -> Any:
    if context.is_shutdown:
        return None

    def fail(_: Any) -> None:
        # A Shutdown action would stop the rest too, but leave the exit status at 0.
        raise RuntimeError(f"{event.process_name} stopped with status {event.returncode}")

    return OpaqueFunction(function=fail) if event.returncode else None
