"""Guesses a wiring from some messages of each of a bag's topics."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from uncertain_dynamics.core.arrays import MOST_CHANNELS, RejectedError
from uncertain_dynamics.recordings.drafts.draft import Draft, is_pwm
from uncertain_dynamics.recordings.sheets.headings import listed
from uncertain_dynamics.signals.commands import PWM
from uncertain_dynamics.signals.fields import FieldPath

Channels = dict[str, dict[str, Any]]

# Where an axis is found in the usual messages, best first. The arrays are PX4's.
_LINEAR = ("twist.twist.linear.{}", "twist.linear.{}", "velocity.{}", "velocity[{}]")
_ANGULAR = (
    "twist.twist.angular.{}",
    "angular_velocity.{}",
    "twist.angular.{}",
    "angular_velocity[{}]",
)
_PLACES = {
    axis: [place.format(index if place.endswith("]") else "xyz"[index]) for place in places]
    for axes, places in (("uvw", _LINEAR), ("pqr", _ANGULAR))
    for index, axis in enumerate(axes)
}
_THRUSTERS_IN_THE_PLANE = 4
_CLEAR_MOTION = 0.05  # m/s or rad/s from low to high, which no sensor's noise reaches
_LEAST_MOTION = 0.2  # of the liveliest axis of its kind, for w, p or q to be worth modelling
_POSES = {"u": "position.x", "v": "position.y", "r": "orientation.yaw"}
_COMMANDED = re.compile(r"cmd|command|setpoint|desired|target|ref", re.IGNORECASE)
_THRUSTER_TOPIC = re.compile(r"thrust|motor|prop|pwm|rpm|setpoints|rc/out", re.IGNORECASE)
_THRUSTER_FIELDS = (
    *("speed", "rpm", "velocity", "channels", "data"),
    *("thrust", "setpoint", "effort", "control", "output"),
)
_OTHER_CLOCK = 5.0  # seconds


def draft_bag(examples: Mapping[str, Sequence[Any]], lags: Mapping[str, float | None]) -> Draft:
    """`lags` has every topic's receive time less its stamp, in seconds."""
    velocities = _velocities({topic: messages[-1] for topic, messages in examples.items()})
    thrusters, draft = _thrusters(examples), Draft()
    left, reason = _still_axes(velocities, examples), "they hardly move"
    if len(thrusters) <= _THRUSTERS_IN_THE_PLANE:
        left, reason = [a for a in "wpq" if a in velocities], "so few thrusters seldom drive them"
    if left:
        velocities = {axis: entry for axis, entry in velocities.items() if axis not in left}
        draft.notes.append(f"The axes {', '.join(left)} are left out, since {reason}.")
    draft.notes.append(
        "This draft is a guess from names and types: check it, and each twist's frame."
    )
    for key, found in (("velocities", velocities), ("thrusters", thrusters)):
        if found:
            draft.guess(key, list(found), "from the topics' names and types")
        else:
            draft.notes.append(
                f"No topic looks like the {key}; list them and their channels yourself."
            )
    channels = velocities | thrusters
    lead_lag = next((lags[channel["topic"]] for channel in channels.values()), None) or 0
    for name, channel in channels.items():
        lag = lags[channel["topic"]]
        if lag is not None and abs(lag - lead_lag) > _OTHER_CLOCK:
            channel["stamp"] = "receive"
        draft.guess(f"channels.{name}", channel, "the usual field of its message")
    if unused := sorted(lags.keys() - {channel["topic"] for channel in channels.values()}):
        draft.notes.append(f"Left out: {listed(unused, 60)}.")
    return draft


def _velocities(examples: Mapping[str, Any]) -> Channels:
    topics = sorted(topic for topic in examples if not _COMMANDED.search(topic))
    channels: Channels = {}
    for axis, places in _PLACES.items():
        for topic, place in ((topic, place) for place in places for topic in topics):
            is_px4 = place.endswith("]")
            if _has(examples[topic], place) and (not is_px4 or _has(examples[topic], "q[3]")):
                frame = {"frame": "world", "orientation": "q"} if is_px4 and axis in "uvw" else {}
                channels[axis] = {"topic": topic, "field": place, **frame}
                break
    if channels:
        return channels
    for topic, pose in ((topic, pose) for pose in ("pose.pose", "pose") for topic in topics):
        if _has(examples[topic], f"{pose}.orientation.w"):  # as from motion capture
            entry = {"topic": topic, "differentiate": True}
            return {axis: entry | {"field": f"{pose}.{place}"} for axis, place in _POSES.items()}
    return {}


def _still_axes(channels: Channels, examples: Mapping[str, Sequence[Any]]) -> list[str]:
    spreads = {}
    for axis, entry in channels.items():
        path, messages = FieldPath(entry["field"]), examples[entry["topic"]]
        values = np.nan_to_num([path.number(each) for each in messages if _has(each, path.text)])
        spreads[axis] = float(np.subtract(*np.quantile(values.clip(-1e6, 1e6), [0.95, 0.05])))
    liveliest = {kind: max(spreads.get(axis, 0) for axis in kind) for kind in ("uvw", "pqr")}
    return [
        axis
        for axis, kind in (("w", "uvw"), ("p", "pqr"), ("q", "pqr"))
        if axis in spreads and spreads[axis] <= min(_LEAST_MOTION * liveliest[kind], _CLEAR_MOTION)
    ]


def _has(message: Any, place: str) -> bool:
    try:
        FieldPath(place).number(message)
    except RejectedError:
        return False
    return True


def _thrusters(examples: Mapping[str, Sequence[Any]]) -> Channels:
    topics = sorted(t for t in examples if _THRUSTER_TOPIC.search(t) or t.endswith("joint_states"))
    signals = {t: [(m, s) for m in examples[t] if (s := _thruster_signal(m))] for t in topics}
    found = {topic: each[-1][1] for topic, each in signals.items() if each}
    for topic, (field, values) in found.items():
        if np.ndim(values):
            # Each thruster's driver may publish its own joint.
            named = (m for m, (_, each) in signals[topic] if len(set(_joints(m))) == np.size(each))
            if joints := list(dict.fromkeys(joint for each in named for joint in _joints(each))):
                return {
                    _name(joint): {"topic": topic, "field": field, "joint": joint, "hold": False}
                    for joint in joints[:MOST_CHANNELS]
                }
            rows = np.array(
                [each for _, (_, each) in signals[topic] if np.shape(each) == values.shape]
            )
            pwm = PWM if is_pwm(rows) else {}
            # An unused output reads NaN, or 0 among pulse widths.
            used = np.flatnonzero(
                (np.isfinite(rows) & ((rows != 0) | (not pwm))).any(axis=0)
            ).tolist()
            return {
                f"th{i + 1}": {"topic": topic, "field": f"{field}[{i}]", **pwm}
                for i in used or range(len(values))
            }
    # One topic each: name a thruster by the words that set its topic apart.
    words = {topic: re.findall(r"[A-Za-z0-9]+", topic) for topic in found}
    common = set.intersection(*map(set, words.values())) if words else set()
    names = [_name("_".join(w for w in each if w not in common)) for each in words.values()]
    if len(set(names)) < len(names):
        names = [f"th{index + 1}" for index in range(len(names))]
    channels = [{"topic": topic, "field": field} for topic, (field, _) in found.items()]
    return dict(zip(names[:MOST_CHANNELS], channels, strict=False))


def _joints(message: Any) -> list[str]:
    names = getattr(message, "name", ())
    return [] if isinstance(names, str) else list(names)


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
