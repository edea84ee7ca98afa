"""The graph as launch actions. Only launch files import this, since it needs launch_ros."""

import atexit
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from launch.actions import DeclareLaunchArgument, GroupAction, LogInfo, OpaqueFunction, TimerAction
from launch_ros.actions import Node

from uncertain_dynamics.configuration import (
    DECLARED_BY_RCLPY,
    Configuration,
    setting_named,
    shared_parameters,
)
from uncertain_dynamics.core.paths import PACKAGE
from uncertain_dynamics.core.yaml_text import parse_yaml
from uncertain_dynamics.nodes.graph.description import (
    ARGUMENTS,
    RESPAWN_DELAY,
    describe,
    is_worth_respawning,
    misspelt_arguments,
)
from uncertain_dynamics.nodes.graph.preparation import prepare
from uncertain_dynamics.nodes.runtime.run_memory import RUN_VARIABLE, new_run

_GLOBAL_PARAMETERS = "global_params"  # launch_ros keeps (name, value) pairs and files' paths there.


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
    """Return the `namespace` argument, unless it is an including file's, which has pushed it."""
    given = context.launch_configurations
    name = given["namespace"].strip("/")
    return name if name and f"/{name}/" not in f"{given.get('ros_namespace', '')}/" else None


def _nodes(context: Any, names: list[str]) -> list[Any]:
    given = context.launch_configurations
    pushed = given.get("ros_namespace", "").strip("/")
    namespace = f"{pushed}/{relative_namespace(context) or ''}"
    settings, inherited = _settings_among_arguments(given), _global_settings(given, namespace)
    arguments = {name: given[name] for name in names} | {"namespace": namespace}
    graph, where_saved = prepare(describe(arguments, settings, inherited))
    atexit.register((stack := ExitStack()).close)
    folder = stack.enter_context(new_run())
    nodes = [
        Node(
            package=PACKAGE,
            executable=name,
            namespace=relative_namespace(context),
            # launch_ros would write them unquoted, and ROS then takes a field `y` for true.
            parameters=[graph.write_parameters(name, folder)],
            additional_env={RUN_VARIABLE: str(folder)},
            output="screen",
            respawn=name in graph.respawned,
            respawn_delay=RESPAWN_DELAY,
            on_exit=partial(on_exit, respawn=name in graph.respawned),
        )
        for name in graph.nodes
    ]
    # An including file's arguments reach this one too, maybe by a mere likeness of names.
    taken = ", ".join(sorted({*settings, *inherited}))
    news = [taken and f"settings among the arguments and global parameters: {taken}", where_saved]
    news += misspelt_arguments(given)
    return [
        # Late, so that a launch whose simulator is missing promises no models.
        TimerAction(period=1.0, actions=[LogInfo(msg=text) for text in news if text]),
        GroupAction([OpaqueFunction(function=_hide_global_parameters), *nodes]),
    ]


def _settings_among_arguments(given: Mapping[str, Any]) -> dict[str, Any]:
    """Read them as `--set` does. A name in one of the groups is ours even if it is misspelt."""
    groups = tuple(f"{name}." for name in Configuration.model_fields)
    return {
        name: parse_yaml(text, f"the launch argument {name}")
        for name, text in given.items()
        if name not in ARGUMENTS and text and (setting_named(name) or name.startswith(groups))
    }


def _global_settings(given: Mapping[str, Any], namespace: str) -> dict[str, Any]:
    """Return the settings among what `SetParameter` and `SetParametersFromFile` give every node."""
    values: dict[str, Any] = {}
    for each in given.get(_GLOBAL_PARAMETERS, ()):
        values |= [each] if isinstance(each, tuple) else shared_parameters(Path(each), namespace)
    return {name: value for name, value in values.items() if setting_named(name)}


def _hide_global_parameters(context: Any) -> None:
    """Each node's own file has our settings by now, so leave it only those of ROS itself."""
    given = context.launch_configurations
    given[_GLOBAL_PARAMETERS] = [
        each
        for each in given.get(_GLOBAL_PARAMETERS, ())
        if isinstance(each, tuple) and each[0].startswith(DECLARED_BY_RCLPY)
    ]
