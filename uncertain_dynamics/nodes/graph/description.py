"""Which nodes run, and with what parameters: the one description behind launch and `run`."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from uncertain_dynamics.checkpoints.archive import read_checkpoint
from uncertain_dynamics.configuration import Configuration, load_configuration, ros_parameters
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.paths import user_path
from uncertain_dynamics.core.yaml_text import dump_for_ros
from uncertain_dynamics.nodes.main import REFUSED
from uncertain_dynamics.recordings.source import open_source
from uncertain_dynamics.signals.standard import rewired
from uncertain_dynamics.signals.wiring import Wiring
from uncertain_dynamics.simulation.vehicle import MAX_SHAFT_SPEED

RESPAWN_DELAY = 1.0  # seconds

# Each launch argument: the setting that it overrides, if any, and its description.
ARGUMENTS = {
    "source": ("source", "Logs joined by ':', simulated, simulated-rov or dagon. Empty: live."),
    "rate": ("rate", "Multiple of real time to play the source at (default 20), or max."),
    "config": (None, "A parameter file, or the name of a shipped profile."),
    "preset": ("learner.preset", "The learner's preset."),
    "namespace": (None, "Namespace of every node and topic."),
    "use_sim_time": ("use_sim_time", "Follow /clock. A source then publishes it."),
    "decision": ("decision.enabled", "Whether to start the decision node."),
    "navigator": ("navigator.enabled", "Whether to start the navigator node."),
    "controller": ("controller.enabled", "Whether to start the controller node."),
    "checkpoint_dir": ("checkpoint_dir", "Where to save the models, and to resume them from."),
    "respawn": ("respawn", "Start a crashed node again, instead of stopping the rest."),
    "excite": (None, "Drive the thrusters with sinusoids. Only in the simulators' launch files."),
}


@dataclass(frozen=True)
class Graph:
    """`nodes` maps each node's name to its ROS parameters."""

    configuration: Configuration
    namespace: str
    nodes: dict[str, dict[str, Any]]
    respawned: list[str]

    def write_parameters(self, name: str, folder: Path) -> Path:
        """Write a node's parameter file into `folder`, and return it."""
        file = folder / f"{name}.yaml"
        file.write_text(dump_for_ros({"/**": {"ros__parameters": self.nodes[name]}}))
        return file


def is_worth_respawning(exit_status: int) -> bool:
    """A node that refused its configuration would only refuse it again."""
    return exit_status != REFUSED


def describe(
    arguments: Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    inherited: Mapping[str, Any] | None = None,
) -> Graph:
    """Check the launch arguments, the configuration and the source before any node starts.

    An empty argument is unset. `overrides` are further settings, under their dotted names, and
    `inherited` are those that hold unless the configuration file has them too.
    """
    given = {name: value for name, value in arguments.items() if value not in (None, "")}
    namespace = "/" + given.get("namespace", "").strip("/")
    if not re.fullmatch(r"/|(/[A-Za-z_]\w*)+", namespace, re.ASCII):
        raise InputError(f"'{namespace}' is no ROS namespace; use letters, digits and underscores")
    flags = {key: given[name] for name, (key, _) in ARGUMENTS.items() if key and name in given}
    flags = {**(overrides or {}), **flags}
    asked = load_configuration(given.get("config"), flags, namespace, inherited)
    asked = _in_frame_of_saved_model(asked)
    asked.require_online_preset()
    if asked.respawn and asked.lockstep:
        raise InputError("a node cannot rejoin lockstep; drop respawn, or give a numeric rate")
    if asked.navigator.enabled and asked.lockstep:
        raise InputError("the navigator cannot run in lockstep; give a numeric rate")
    followers = ["sampler", "learner", "monitor"] + ["decision"] * asked.decision.enabled
    followers += ["navigator"] * asked.navigator.enabled
    followers += ["controller"] * asked.controller.enabled
    nodes = _with_replay(asked, followers) if asked.source else dict.fromkeys(followers, asked)
    # Dither needs no argument: it waits for a call to start, and commands nothing.
    offers_dither = asked.excitation.mode == "dither" and not asked.source
    if _is_asked_to_excite(given.get("excite", "false"), asked) or offers_dither:
        nodes["excitation"] = asked
    Wiring(nodes["sampler"])
    if drives := "excitation" in nodes and not offers_dither:
        asked.excitation_neutral()
    if asked.controller.enabled:
        nodes["controller"].command_range()
        if drives and set(asked.excitation.topics) & set(asked.controller.topics):
            raise InputError("excite and controller would command the same topics; drop one")
    if asked.monitor.test_file:
        open_source(asked.monitor.test_file, nodes["monitor"])
    # Thrusters must not start to turn again by themselves. Dither waits for a new call.
    respawned = [
        name for name in nodes if asked.respawn and (name != "excitation" or offers_dither)
    ]
    parameters = {name: ros_parameters(each) for name, each in nodes.items()}
    return Graph(nodes["learner"], namespace, parameters, respawned)


def misspelt_arguments(names: Iterable[str]) -> list[str]:
    """Point out those that are nearly ours. They may be an including file's, so none is refused."""
    ours = [*ARGUMENTS, *Configuration.model_fields]
    return [
        f"the argument '{name}' is ignored; did you mean '{near}'?"
        for name in names
        for near in get_close_matches(name, ours, n=1, cutoff=0.9)
        if near != name
    ]


def _in_frame_of_saved_model(asked: Configuration) -> Configuration:
    """The sampler must deliver the frame of the model that the learner will resume."""
    files = user_path(asked.checkpoint_dir).glob("*.ckpt") if asked.checkpoint_dir else ()
    for file in sorted(filter(Path.is_file, files), key=lambda each: -each.stat().st_mtime):
        with suppress(InputError):  # It is another node's, or the learner will name the damage.
            return asked.in_frame_of(read_checkpoint(file, "learner", lambda s: s["signals"] or {}))
    return asked


def _with_replay(asked: Configuration, followers: list[str]) -> dict[str, Configuration]:
    _, settled = open_source(asked.source, asked)
    if asked.controller.enabled:
        settled = _taking_commands(settled)
    replay = asked.replay.replace(
        wait_for=followers, clock=asked.replay.clock or asked.use_sim_time
    )
    names = settled.model_dump(include={"velocities", "thrusters", "context"})
    listeners = [name for name in followers if name in ("sampler", "navigator", "controller")]
    return dict.fromkeys(followers, settled) | {
        "replay": settled.replace(replay=replay),
        **dict.fromkeys(listeners, rewired(settled, "replay/")),
        # Its test file shares the source's names, but settles the rest for itself.
        "monitor": asked.replace(**names),
    }


def _taking_commands(settled: Configuration) -> Configuration:
    """The simulated vehicle holds each command until the next, and has limits of its own."""
    limits = settled.controller.limits or (-MAX_SHAFT_SPEED, MAX_SHAFT_SPEED)
    return settled.replace(
        channels={name: {"hold": True} for name in settled.thrusters},
        controller=settled.controller.replace(limits=limits),
    )


def _is_asked_to_excite(argument: str, asked: Configuration) -> bool:
    if argument.lower() not in ("true", "false"):
        raise InputError(f"excite is '{argument}'; give true or false")
    if argument.lower() == "true" and asked.source:
        raise InputError("a replay must not drive thrusters; drop excite or source")
    return argument.lower() == "true"
