"""Every setting of the nodes and the offline commands, and the file that holds them."""

import logging
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path
from textwrap import shorten
from typing import Any, Literal, get_origin

import numpy as np
from pydantic import Field, field_validator, model_validator
from pydantic.fields import FieldInfo

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.paths import share_directory, user_path
from uncertain_dynamics.core.settings import Settings, subgroup
from uncertain_dynamics.core.yaml_text import DEEPEST_NESTING, read_yaml
from uncertain_dynamics.decision.task_settings import DecisionSettings
from uncertain_dynamics.dynamics.geometry import Mounting, as_entry, mountings
from uncertain_dynamics.dynamics.settings import LearnerSettings
from uncertain_dynamics.navigation.settings import NavigatorSettings
from uncertain_dynamics.signals.commands import is_pulse, neutral_and_off
from uncertain_dynamics.signals.reading.signal import Signal
from uncertain_dynamics.signals.settings import Channel, Name, SignalSettings
from uncertain_dynamics.signals.wiring import Wiring
from uncertain_dynamics.simulation.excitation import ExcitationSettings
from uncertain_dynamics.simulation.mission import SimulationSettings

NODE_NAMES = (
    "replay",
    "sampler",
    "learner",
    "decision",
    "monitor",
    "excitation",
    "navigator",
    "controller",
)
# Every ROS node has these parameters, and they are no settings.
BUILT_IN = ("start_type_description_service", "qos_overrides")
DECLARED_BY_RCLPY = ("use_sim_time", *BUILT_IN)
_PARAMETERS = "ros__parameters"


class ReplaySettings(Settings):
    """How a source is played."""

    loop: bool = Field(False, description="Start again at the end.")
    paused: bool = Field(False, description="Hold playback. Can be changed while running.")
    clock: bool = Field(False, description="Publish the source's time on `/clock`.")
    wait_for: tuple[str, ...] = Field(
        (), description="Nodes that must be ready before playback. The graph fills this in."
    )


class MonitorSettings(Settings):
    """What the monitor scores, and how often."""

    rate: float = Field(5.0, gt=0, le=100, description="Messages per second on `metrics`.")
    window: int = Field(400, ge=2, le=100_000, description="Samples in the windowed scores.")
    test_file: str = Field("", description="A held-out recording to score the model on.")


class ControllerSettings(Settings):
    """The controller node. It moves thrusters, so it has no default limits."""

    enabled: bool = Field(False, description="Start the controller node.")
    limits: tuple[float, ...] = Field(
        (),
        description="The lowest and the highest command, in the vehicle's own unit: one pair for "
        "all thrusters, or a pair for each in turn.",
    )
    topics: tuple[str, ...] = Field(
        ("~/thrust",),
        min_length=1,
        description="Where the commands go: one topic for all thrusters, or one for each.",
    )
    type: str = Field(
        "", description="Their message type; by default Float64MultiArray, or Float64 for each."
    )
    field: str = Field("data", description="The array or the number in it, such as `rpm.rpm`.")
    rate: float = Field(20.0, ge=2, le=200, description="Most commands per second.")
    timeout: float = Field(
        1.0,
        ge=0.01,
        le=60,
        description="Seconds for which a request or a velocity counts; more for a slow sensor.",
    )
    model_timeout: float = Field(
        10.0, ge=2, le=1e6, description="Seconds for which it steers without word of the learner."
    )


class Configuration(SignalSettings):
    """The whole configuration. Every node gets all of it and uses its own part."""

    source: str = Field(
        "",
        description="Logs or folders, joined by `:`; or `simulated`, `simulated-rov` or `dagon`. "
        "Empty means live topics.",
    )
    rate: float | Literal["max"] = Field(
        20.0, description="Multiple of real time at which the source plays, or `max` for lockstep."
    )
    seed: int = Field(0, ge=0, lt=2**63, description="Seeds the learner and the simulated vehicle.")
    learning_enabled: bool = Field(
        True, description="False freezes the model. Can be changed while running."
    )
    use_sim_time: bool = Field(False, description="Take receive times from `/clock`.")
    checkpoint_dir: str = Field(
        "", description="Where to save the models, and to resume them from."
    )
    autosave: bool = Field(
        True,
        description="Without `checkpoint_dir`, save each live run in a new folder under the ROS "
        "home folder.",
    )
    checkpoint_period: float = Field(60.0, ge=0.01, description="Seconds between checkpoints.")
    checkpoints_kept: int = Field(
        3,
        ge=1,
        lt=2**63,
        description="Automatic checkpoints kept by each node. If unset, `autosave` keeps 1.",
    )
    respawn: bool = Field(False, description="Start a crashed node again.")
    geometry: dict[Name, Mounting] = Field(
        default_factory=dict,
        description="Where each thruster is and what it gives, in the model's `frame`. It is a "
        "prior, and gives the model its [SI units](twin.md).",
    )
    learner: LearnerSettings = Field(default_factory=lambda: LearnerSettings.parse({}))
    decision: DecisionSettings = Field(default_factory=lambda: DecisionSettings.parse({}))
    navigator: NavigatorSettings = Field(default_factory=lambda: NavigatorSettings.parse({}))
    controller: ControllerSettings = Field(default_factory=lambda: ControllerSettings.parse({}))
    replay: ReplaySettings = Field(default_factory=lambda: ReplaySettings.parse({}))
    monitor: MonitorSettings = Field(default_factory=lambda: MonitorSettings.parse({}))
    excitation: ExcitationSettings = Field(default_factory=lambda: ExcitationSettings.parse({}))
    simulation: SimulationSettings = Field(default_factory=lambda: SimulationSettings.parse({}))

    @field_validator("rate", mode="before")
    @classmethod
    def _check_rate(cls, rate: Any) -> Any:
        try:
            if rate == "max" or 0 < float(rate) < float("inf"):
                return rate
        except (TypeError, ValueError):
            pass
        raise ValueError(f"{rate!r} is neither a positive number nor 'max'")

    @model_validator(mode="after")
    def _check_geometry(self) -> "Configuration":
        if self.geometry and "thrusters" in self.model_fields_set:  # Else a source may name them.
            mountings(self.geometry, self.thrusters)
        return self

    @property
    def lockstep(self) -> bool:
        """Whether the source waits for every node, so that nothing is merged or shed."""
        return bool(self.source) and (self.rate == "max" or self.controller.enabled)

    @property
    def sample_timeout(self) -> float:
        """Seconds without a sample, after which nothing is known of the vehicle."""
        return max(self.decision.trust.timeout, 3 / self.sample_rate)

    def signal_description(self) -> dict[str, Any]:
        """Add `neutral`, any `geometry`, and the signals' `places`, by which a swap is caught."""
        try:
            signals = Wiring(self).signals
        except InputError:
            signals = []  # Samples from a user's own publisher need no wiring.
        places = {each.name: _places(each) for each in signals if each.role != "acceleration"}
        neutral = [each.neutral for each in signals if each.role == "thrust"]
        known = any(each is not None for each in neutral)
        geometry = [as_entry(each) for each in mountings(self.geometry, self.thrusters)]
        return super().signal_description() | {
            **({"geometry": geometry} if geometry else {}),
            "places": places,
            "neutral": neutral if known else None,
        }

    def command_range(self) -> tuple[Floats, Floats, Floats]:
        """Return the controller's lowest, neutral and highest raw commands, each (thrusters,)."""
        if self.source not in ("", "simulated"):
            raise InputError(
                "the controller never runs on a recording; drop controller, or give it live topics "
                "or the source `simulated`"
            )
        limits, count = self.controller.limits, len(self.thrusters)
        if len(limits) not in (2, 2 * count):
            raise InputError(
                "set controller.limits to the lowest and the highest command, such as "
                f"[1100, 1900], or to {count} such pairs in one list"
            )
        rows = []
        for name, (low, high) in zip(self.thrusters, np.resize(limits, (count, 2)), strict=True):
            channel = self.channels.get(name, Channel())
            neutral, _ = neutral_and_off(channel)
            # PWM's usual 1500 µs will do to learn from, but is half throttle on a one-way ESC.
            is_guess = neutral != 0 and channel.neutral is None and not channel.offset
            if is_guess and not low < 0 < high:
                raise InputError(f"set channels.{name}.neutral to its command for no thrust")
            if not (low < high and low <= (neutral or 0) <= high):
                raise InputError(
                    f"controller.limits must rise and hold {name}'s neutral of {neutral or 0:g}, "
                    f"but run from {low:g} to {high:g}; give them in the vehicle's own unit"
                )
            rows.append((low, neutral or 0, high))
        lowest, neutrals, highest = np.array(rows).T
        return lowest, neutrals, highest

    def excitation_neutral(self) -> float:
        """Return the command around which sinusoids swing. Its topics may have their own unit."""
        neutral, limit = self.excitation.neutral, self.excitation.limit
        for name in () if neutral else self.thrusters:
            channel = self.channels.get(name, Channel())
            # A dump of the parameters may say 0, which nobody chose.
            is_in_doubt = neutral is None or channel.topic in self.excitation.topics
            if is_in_doubt and (read := neutral_and_off(channel)[0]):
                raise InputError(
                    "set excitation.neutral to the command for no thrust on excitation.topics; "
                    f"{name} is read with a neutral of {read:g}"
                )
        if neutral and is_pulse(neutral) and limit >= neutral:
            raise InputError(f"excitation.limit counts from {neutral:g}, so {limit:g} is too large")
        return neutral or 0.0

    def require_online_preset(self) -> None:
        """Refuse a preset that the learner node cannot run."""
        if self.learner.admission == "none":
            raise InputError("the offline preset needs all rows at once; use it with `evaluate`")


def _places(signal: Signal) -> list[str]:
    """Return its place in a message and, if it has no field of its own, its column in a table."""
    fields = [signal.field.text + (f" of joint {signal.joint}" if signal.joint else "")]
    fields += [signal.name] * (not signal.channel.field and not signal.channel.joint)
    return [f"{field} on '{signal.topic.strip('/')}'" for field in fields]


def load_configuration(
    config: str | Path | None = None,
    flags: Mapping[str, Any] | None = None,
    namespace: str = "",
    inherited: Mapping[str, Any] | None = None,
) -> Configuration:
    """Read a file or a shipped profile, with `flags` over it and `inherited` under it.

    Both have dotted names. A flag of None is unset.
    """
    values: dict[str, Any] = {}
    if config:
        file = _find(str(config))
        found = _read_file(file, namespace)
        values = {name: value for name, value in found.items() if not name.startswith(BUILT_IN)}
        if isinstance(names := values.get("message_files"), list):
            values["message_files"] = [_beside(file, str(name)) for name in names]
    values |= {name: value for name, value in (flags or {}).items() if value is not None}
    return Configuration.parse(nested({**(inherited or {}), **values}))


def setting_named(name: str) -> FieldInfo | None:
    """Return the declaration of the setting with this dotted name. A group is no setting."""
    group: type[Settings] | None = Configuration
    parts = iter(name.split("."))
    for part in parts:
        if group is None or (field := group.model_fields.get(part)) is None:
            return None
        if (group := subgroup(field.annotation)) and get_origin(field.annotation) is dict:
            next(parts, None)  # the user's name for a channel
    return None if group else field


def shared_parameters(file: Path, namespace: str) -> dict[str, Any]:
    """Return what a parameter file for many nodes gives to this graph's, under dotted names."""
    document = read_yaml(file)
    return _addressed_to_us(document, namespace) if isinstance(document, Mapping) else {}


def flattened(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the leaves of nested maps under dotted names, as ROS has them."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name}", value


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `flattened`."""
    tree: dict[str, Any] = {}
    for name, value in sorted(values.items()):
        *parents, last = name.split(".", DEEPEST_NESTING)
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
            if not isinstance(branch, dict):
                raise InputError(f"setting '{parent}' is a group, but was given {branch!r}")
        branch[last] = value
    return tree


def ros_parameters(configuration: Configuration) -> dict[str, Any]:
    """Return every setting under its dotted name. ROS cannot hold an empty list, so none is."""
    values = flattened(configuration.model_dump(mode="json"))
    return {name: value for name, value in values if value != []}


def _find(config: str) -> Path:
    if (path := user_path(config)).is_file():
        return path
    profiles = {file.stem: file for file in (share_directory() / "config").glob("*.yaml")}
    if config not in profiles:
        names = ", ".join(sorted(profiles))
        raise InputError(f"no configuration file '{config}'; give a path or one of: {names}")
    return profiles[config]


def _beside(config: Path, name: str) -> str:
    """Return the path of a file that lies beside the configuration; else leave it as given."""
    return str(path.absolute()) if (path := config.parent / name).exists() else name


def _read_file(path: Path, namespace: str) -> dict[str, Any]:
    document = read_yaml(path)
    if not isinstance(document, Mapping):
        raise InputError(f"{path} holds no settings; start from config/default.yaml")
    keys = [key for key, _ in _sections(document, "")]
    if not keys:
        return dict(flattened(document))
    if not any(_addresses_us(key, namespace) for key in keys):
        raise InputError(
            f"{path} has settings only for {', '.join(keys)}; key them by '/**' instead"
        )
    if strays := list(_strays(document, "", namespace)):
        logging.getLogger(__name__).warning(
            "warning: %s: ignoring %s; a setting must be indented under ros__parameters",
            path,
            shorten(", ".join(strays), 500),
        )
    return _addressed_to_us(document, namespace)


def _addressed_to_us(document: Mapping[Any, Any], namespace: str) -> dict[str, Any]:
    ours = [values for key, values in _sections(document, "") if _addresses_us(key, namespace)]
    return {name: value for values in ours for name, value in flattened(values)}


def _sections(document: Mapping[Any, Any], key: str) -> Iterator[tuple[str, Mapping[Any, Any]]]:
    for name, value in document.items():
        if name == _PARAMETERS:
            yield key or "/**", value if isinstance(value, Mapping) else {}
        elif isinstance(value, Mapping):
            yield from _sections(value, f"{key}/{str(name).strip('/')}")


def _strays(document: Mapping[Any, Any], key: str, namespace: str) -> Iterator[str]:
    """Yield the dotted names that are under no `ros__parameters`, except those of other nodes."""
    if key and _PARAMETERS in document and not _addresses_us(key, namespace):
        return
    for name, value in document.items():
        if name == _PARAMETERS:
            continue
        if isinstance(value, Mapping) and any(_sections(value, "")):
            yield from _strays(value, f"{key}/{str(name).strip('/')}", namespace)
        else:
            yield from (dotted for dotted, _ in flattened({name: value}))


def _addresses_us(key: str, namespace: str) -> bool:
    """Unlike in ROS, a bare node name applies in any namespace, and to the whole graph."""
    prefix = f"/{namespace.strip('/')}".rstrip("/")
    names = [f"{start}/{node}" for node in NODE_NAMES for start in ("", prefix)]
    return any(fnmatch(name, key) or fnmatch(name, key.replace("/**/", "/")) for name in names)
