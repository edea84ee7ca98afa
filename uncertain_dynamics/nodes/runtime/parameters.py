"""Declares a node's ROS parameters from the one declaration of the settings."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from uncertain_dynamics.configuration import Configuration, nested, ros_parameters
from uncertain_dynamics.core.settings import Settings, subgroup
from uncertain_dynamics.nodes.runtime.run_memory import remember, remembered

# rclpy declares these itself.
_BUILT_IN = ("use_sim_time", "start_type_description_service", "qos_overrides")


def read_configuration(node: Node) -> Configuration:
    """Validate the parameters that the node was started with, and any set before a respawn."""
    given = {name: each.value for name, each in node.get_parameters_by_prefix("").items()}
    ours = {name: value for name, value in given.items() if not name.startswith(_BUILT_IN[1:])}
    return Configuration.parse(nested(ours | remembered(node.get_name())))


def declare(
    node: Node,
    configuration: Configuration,
    groups: Collection[str],
    switches: Mapping[str, Callable[[bool], None]],
) -> None:
    """Declare the settings that start with one of `groups`. Only `switches` can be changed."""
    for name in node.get_parameters_by_prefix(""):
        if not name.startswith(_BUILT_IN):
            node.undeclare_parameter(name)
    for name, value in ros_parameters(configuration).items():
        if name.startswith(tuple(groups)):
            descriptor = ParameterDescriptor(
                description=_description(name), read_only=name not in switches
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


def _description(name: str) -> str:
    *parents, last = name.split(".")
    group: type[Settings] = Configuration
    for parent in parents:
        if parent in group.model_fields:
            group = subgroup(group.model_fields[parent].annotation) or group
    return group.model_fields[last].description or ""
