"""Declares a node's ROS parameters from the one declaration of the settings."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from uncertain_dynamics.configuration import (
    BUILT_IN,
    DECLARED_BY_RCLPY,
    Configuration,
    nested,
    ros_parameters,
    setting_named,
)
from uncertain_dynamics.nodes.runtime.run_memory import remember, remembered

_MISSPELT = 0.8  # the likeness to a setting's name from which a parameter is taken for a slip


def read_configuration(node: Node) -> Configuration:
    """Validate the parameters that the node was started with, and any set before a respawn.

    A launch file can give a parameter to every node, so one that is like no setting is left out.
    """
    given = {name: each.value for name, each in node.get_parameters_by_prefix("").items()}
    ours = {name: value for name, value in given.items() if not name.startswith(BUILT_IN)}
    if unrelated := [name for name in ours if not _is_meant_for_us(name)]:
        node.get_logger().warning(f"ignoring what is no setting: {', '.join(unrelated)}")
    settings = {name: value for name, value in ours.items() if name not in unrelated}
    return Configuration.parse(nested(settings | remembered(node.get_name())))


def declare(
    node: Node,
    configuration: Configuration,
    groups: tuple[str, ...],
    switches: Mapping[str, Callable[[bool], None]],
) -> None:
    """Declare the settings that start with one of `groups`. Only `switches` can be changed."""
    for name in node.get_parameters_by_prefix(""):
        if not name.startswith(DECLARED_BY_RCLPY):
            node.undeclare_parameter(name)
    for name, value in ros_parameters(configuration).items():
        if name.startswith(groups) and (setting := setting_named(name)):
            descriptor = ParameterDescriptor(
                description=setting.description or "", read_only=name not in switches
            )
            node.declare_parameter(name, value, descriptor, ignore_override=True)

    def on_set(parameters: list[Parameter]) -> Any:
        for parameter in parameters:
            if parameter.name in switches:
                switches[parameter.name](parameter.value)
                if warning := remember(node.get_name(), parameter.name, parameter.value):
                    node.get_logger().warning(warning)
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(on_set)


def _is_meant_for_us(name: str) -> bool:
    first = name.partition(".")[0]
    return bool(get_close_matches(first, Configuration.model_fields, cutoff=_MISSPELT))
