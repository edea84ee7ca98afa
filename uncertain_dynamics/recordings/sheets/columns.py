"""Which column of a CSV file holds which signal, and the settings that its header implies."""

import re
from typing import Any

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.csv.table import TextTable, is_blank, plain
from uncertain_dynamics.signals.settings import Channel, SignalSettings
from uncertain_dynamics.signals.wiring import AXES, Signal, Wiring

_THRUSTER = re.compile(r"(?:th|thr|thrust|thruster)(\d+)")
_JOINT = re.compile(r"(?:.*/)?thrusters/(?:([^/.]+)/velocity|velocity\W(\d+)\]?)")


def implied_settings(
    table: TextTable, settings: SignalSettings, notes: list[str]
) -> dict[str, Any]:
    """Return what the header settles: names that the user left unset, and `acceleration`."""
    found = {"velocities": _velocities(table, settings), "thrusters": _thrusters(table, settings)}
    implied: dict[str, Any] = {
        key: names for key, names in found.items() if names and key not in settings.model_fields_set
    }
    settings = settings.replace(**implied)
    if (channels := _with_plain_columns(settings)) != settings.channels:
        implied["channels"] = channels
    implied["acceleration"] = settings.acceleration
    if settings.acceleration == "auto":
        wiring = Wiring(settings.replace(channels=channels, acceleration="topic"))
        wanted = [signal for signal in wiring.signals if signal.role == "acceleration"]
        absent = [signal.name for signal in wanted if not _has_values(table, wiring, signal)]
        implied["acceleration"] = "differentiate" if absent else "topic"
        if 0 < len(absent) < len(wanted):
            notes.append(f"no values for {', '.join(absent)}: all velocities are differentiated")
    return implied


def signal_columns(table: TextTable, wiring: Wiring) -> list[int]:
    """Return the column of each of the wiring's signals."""
    columns = {signal.name: _column(table, wiring, signal) for signal in wiring.signals}
    if absent := [name for name, column in columns.items() if column is None]:
        names = [column.name for column in table.columns]
        raise InputError(
            f"{table.path} has no column for {', '.join(absent)}; it has "
            f"{', '.join(names[:30] + ['...'] * (len(names) > 30))}; rename them, or list their "
            "names under velocities and thrusters in the configuration"
        )
    for signal in wiring.signals:
        if signal.channel.frame == "world":
            raise InputError(
                f"channels.{signal.name}: frame 'world' needs a bag; "
                "a CSV file must hold body-frame values"
            )
    return [column for column in columns.values() if column is not None]


def validity_column(table: TextTable, signal: Signal) -> int | None:
    """Return the column of the signal's `valid_field`, if it has one."""
    field = signal.channel.valid_field
    if field is None:
        return None
    column = _by_path(table, signal.topic, field)
    if column is None and (column := table.find(field)) is None:
        raise InputError(
            f"{table.path} has no column '{field}'; add it or remove "
            f"channels.{signal.name}.valid_field"
        )
    return column


def _velocities(table: TextTable, settings: SignalSettings) -> tuple[str, ...]:
    taken = settings.thrusters + settings.context
    named = [axis for axis in AXES if axis not in taken and table.find(axis) is not None]
    if not named:
        return ()
    configured = {name.removesuffix("dot") for name in settings.channels if name not in taken}
    return tuple(axis for axis in AXES if axis in named or axis in configured)


def _thrusters(table: TextTable, settings: SignalSettings) -> tuple[str, ...]:
    names = [plain(column.name) for column in table.columns]
    numbered = {name: int(match[1]) for name in names if (match := _THRUSTER.fullmatch(name))}
    joints = [match for column in table.columns if (match := _JOINT.fullmatch(column.name))]
    found = sorted(numbered, key=numbered.__getitem__) or [
        match[1] or f"th{int(match[2]) + 1}" for match in joints
    ]
    if any(name in settings.channels and name not in found for name in settings.thrusters):
        return ()
    taken = {plain(name) for name in settings.velocities + settings.context}
    return tuple(name for name in dict.fromkeys(found) if name not in taken)


def _with_plain_columns(settings: SignalSettings) -> dict[str, Channel]:
    """Give the velocities that are no standard axis the place that a wiring insists on."""
    channels = dict(settings.channels)
    for velocity, acceleration in zip(settings.velocities, settings.accelerations, strict=True):
        if velocity not in AXES:
            for name, topic in ((velocity, "odom"), (acceleration, "accel")):
                channel = channels.get(name) or Channel.parse({})
                field = channel.field or re.sub(r"\W", "_", name)
                channels[name] = channel.replace(topic=channel.topic or topic, field=field)
    return channels


def _has_values(table: TextTable, wiring: Wiring, signal: Signal) -> bool:
    column = _column(table, wiring, signal)
    if column is None:
        return False
    cells = (cell for row in table.rows() for cell in row.cells[column : column + 1])
    return any(not is_blank(cell) and cell.lower() != "nan" for cell in cells)


def _column(table: TextTable, wiring: Wiring, signal: Signal) -> int | None:
    """Look for the signal's name, then its topic and field, then a field that the user gave."""
    if (column := table.find(signal.name)) is not None:
        return column
    fields = [signal.field.text]
    if signal.joint is not None:
        fields = [f"{signal.joint}/{signal.field.text}"]
        if signal.channel.joint is None:
            joints = [s.joint for s in wiring.inputs[signal.topic].signals if s.joint is not None]
            fields.append(f"{signal.field.text}[{joints.index(signal.joint)}]")
    for field in fields:
        if (column := _by_path(table, signal.topic, field)) is not None:
            return column
    return table.find(signal.channel.field) if signal.channel.field and not signal.joint else None


def _by_path(table: TextTable, topic: str, field: str) -> int | None:
    """Find a column such as /auv/odom/twist/twist/linear/x. Only a relative topic has a prefix."""
    wanted, paths = _path(f"{topic}/{field}"), [_path(column.name) for column in table.columns]
    found = [index for index, path in enumerate(paths) if path == wanted]
    if not found and not topic.startswith("/"):
        found = [index for index, path in enumerate(paths) if path.endswith(wanted)]
    if len(found) > 1:
        names = " and ".join(table.columns[index].name for index in found)
        raise InputError(
            f"{table.path}: {names} all match the topic '{topic}'; give its full name in `channels`"
        )
    return found[0] if found else None


def _path(text: str) -> str:
    path = "".join(f"/{part}" for part in re.findall(r"\w+", text.casefold()))
    # Some exports flatten twist.twist and pose.pose.
    return re.sub(r"(/twist|/pose)\1(?=/)", r"\1", path)
