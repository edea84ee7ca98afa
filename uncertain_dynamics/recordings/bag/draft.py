"""Guesses a wiring from one message of each topic. The user must check it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from uncertain_dynamics.core.arrays import MOST_CHANNELS, RejectedError
from uncertain_dynamics.signals.fields import FieldPath

Channels = dict[str, dict[str, Any]]

# Where an axis is found in the usual messages, best first.
_PLACES = {
    "u": ("twist.twist.linear.x", "twist.linear.x", "velocity.x"),
    "v": ("twist.twist.linear.y", "twist.linear.y", "velocity.y"),
    "r": ("twist.twist.angular.z", "angular_velocity.z", "twist.angular.z"),
}
_COMMANDED = re.compile(r"cmd|command|setpoint|desired|target|ref", re.IGNORECASE)
_THRUSTER_TOPIC = re.compile(r"thrust|motor|prop|pwm|rpm|setpoints|rc/out", re.IGNORECASE)
_THRUSTER_FIELDS = ("speed", "rpm", "velocity", "channels", "data", "thrust", "setpoint", "effort")
_OTHER_CLOCK = 5.0  # seconds


def draft(
    examples: Mapping[str, Any], header_lags: Mapping[str, float | None]
) -> tuple[dict[str, Any], list[str]]:
    """Return the parameters, and advice on what is missing from them or doubtful."""
    velocities, thrusters = _velocities(examples), _thrusters(examples)
    advice = ["This draft is a guess from names and types: check it, and each twist's frame."]
    parameters: dict[str, Any] = {}
    for key, found in (("velocities", velocities), ("thrusters", thrusters)):
        if found:
            parameters[key] = list(found)
        else:
            advice.append(f"No topic looks like the {key}; list them and their channels yourself.")
    channels = velocities | thrusters
    lags = {channel["topic"]: header_lags[channel["topic"]] for channel in channels.values()}
    lead_lag = next(iter(lags.values()), None) or 0
    for channel in channels.values():
        lag = lags[channel["topic"]]
        if lag is not None and abs(lag - lead_lag) > _OTHER_CLOCK:
            channel["stamp"] = "receive"
    return parameters | ({"channels": channels} if channels else {}), advice


def _velocities(examples: Mapping[str, Any]) -> Channels:
    topics = sorted(topic for topic in examples if not _COMMANDED.search(topic))
    channels = {}
    for axis, places in _PLACES.items():
        found = [(t, place) for place in places for t in topics if _has(examples[t], place)]
        if found:
            channels[axis] = {"topic": found[0][0], "field": found[0][1]}
    return channels


def _has(message: Any, place: str) -> bool:
    try:
        FieldPath(place).number(message)
    except RejectedError:
        return False
    return True


def _thrusters(examples: Mapping[str, Any]) -> Channels:
    topics = sorted(t for t in examples if _THRUSTER_TOPIC.search(t) or t.endswith("joint_states"))
    found = {t: signal for t in topics if (signal := _thruster_signal(examples[t]))}
    for topic, (field, values) in found.items():
        if np.ndim(values):
            names = list(getattr(examples[topic], "name", ()))
            if len(set(names)) == len(values):
                return {
                    _name(joint): {"topic": topic, "field": field, "joint": joint, "hold": False}
                    for joint in names
                }
            places = range(len(values))
            return {f"th{i + 1}": {"topic": topic, "field": f"{field}[{i}]"} for i in places}
    # One topic each: name a thruster by the words that set its topic apart.
    words = {topic: re.findall(r"[A-Za-z0-9]+", topic) for topic in found}
    common = set.intersection(*map(set, words.values())) if words else set()
    names = [_name("_".join(w for w in each if w not in common)) for each in words.values()]
    if len(set(names)) < len(names):
        names = [f"th{index + 1}" for index in range(len(names))]
    channels = [{"topic": topic, "field": field} for topic, (field, _) in found.items()]
    return dict(zip(names[:MOST_CHANNELS], channels, strict=False))


def _thruster_signal(message: Any) -> tuple[str, Any] | None:
    leaves = dict(_numbers(message, ""))
    for name in _THRUSTER_FIELDS:
        for path, values in leaves.items():
            if path.rpartition(".")[2] == name:
                return path, values
    return None


def _numbers(message: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for field in fields(message):
        value = getattr(message, field.name)
        if is_dataclass(value):
            yield from _numbers(value, f"{prefix}{field.name}.")
        elif isinstance(value, int | float | np.ndarray) and 0 < np.size(value) <= MOST_CHANNELS:
            yield prefix + field.name, value


def _name(text: str) -> str:
    name = re.sub(r"\W", "_", text)
    # A bare number or a single letter could be taken for an index or an axis.
    return name if len(name) > 1 and not name[0].isdigit() else f"th{name}"
