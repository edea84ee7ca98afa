"""Which nodes run, and with what parameters: the one description behind launch and `run`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from uncertain_dynamics.configuration import (
    NODE_NAMES,
    Configuration,
    load_configuration,
    ros_parameters,
)
from uncertain_dynamics.errors import InputError
from uncertain_dynamics.recordings.source import open_source
from uncertain_dynamics.signals.standard import rewired
from uncertain_dynamics.signals.wiring import Wiring

# Each launch argument: the setting that it overrides, if any, and its description.
ARGUMENTS = {
    "source": ("source", "A bag, a CSV file, simulated or dagon. Empty: live topics."),
    "rate": ("rate", "Multiple of real time to play the source at (default 20), or max."),
    "config": (None, "A parameter file, or the name of a shipped profile."),
    "preset": ("learner.preset", "The learner's preset."),
    "namespace": (None, "Namespace of every node and topic."),
    "use_sim_time": ("use_sim_time", "Follow /clock. A source then publishes it."),
}


@dataclass(frozen=True)
class Graph:
    """`nodes` maps each node's name to its ROS parameters."""

    configuration: Configuration
    namespace: str
    nodes: dict[str, dict[str, Any]]


def describe(arguments: Mapping[str, Any], overrides: Mapping[str, Any] | None = None) -> Graph:
    """Check the launch arguments, the configuration and the source before any node starts.

    An empty argument is unset. `overrides` are further settings, under their dotted names.
    """
    given = {name: value for name, value in arguments.items() if value not in (None, "")}
    namespace = "/" + given.get("namespace", "").strip("/")
    if not re.fullmatch(r"/|(/[A-Za-z_]\w*)+", namespace, re.ASCII):
        raise InputError(f"'{namespace}' is no ROS namespace; use letters, digits and underscores")
    flags = {key: given.get(name) for name, (key, _) in ARGUMENTS.items() if key}
    flags = {**(overrides or {}), **{key: flag for key, flag in flags.items() if flag is not None}}
    configuration = load_configuration(given.get("config"), flags, namespace)
    configuration.require_online_preset()
    followers = [name for name in NODE_NAMES if name != "replay"]
    special = {}
    if configuration.source:
        given_by_user = configuration
        _, configuration = open_source(configuration.source, configuration)
        # The monitor's test file shares the source's names, but settles the rest for itself.
        special["monitor"] = given_by_user.replace(
            **configuration.model_dump(include={"velocities", "thrusters", "context"})
        )
        replay = configuration.replay.replace(
            wait_for=followers, clock=configuration.replay.clock or configuration.use_sim_time
        )
        special["replay"] = configuration.replace(replay=replay)
        special["sampler"] = rewired(configuration, "replay/")
    Wiring(configuration)
    if test_file := configuration.monitor.test_file:
        open_source(test_file, special.get("monitor", configuration))
    configurations = dict.fromkeys(followers, configuration) | special
    nodes = {name: ros_parameters(each) for name, each in configurations.items()}
    return Graph(configuration, namespace, nodes)
