"""The names that a run's columns imply, where the user has listed none."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from uncertain_dynamics.core.arrays import MOST_CHANNELS
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.sheets.columns import named_by
from uncertain_dynamics.recordings.sheets.headings import listed, plain
from uncertain_dynamics.recordings.sheets.sheet import PREVIEW_ROWS, Autopilot, Run, Sheet
from uncertain_dynamics.signals.commands import PWM
from uncertain_dynamics.signals.fields import as_field
from uncertain_dynamics.signals.settings import ANGLES, AXES, Channel, SignalSettings

_THRUSTER = re.compile(r"(?:th|thr|thrust|thruster)(\d{1,4})(\D.*)?")
_COMMAND_SUFFIXES = ("cmd", "command", "sp", "setpoint", "ref", "rpm", "pwm", "speed")
_JOINT = re.compile(r"(?:.*/)?thrusters/(?:([^/.]+)/velocity|velocity\W(\d{1,4})\]?)")
_ECHOED_JOINT = re.compile(r"field\.()velocity(\d{1,4})")
_OTHER_UNITS = re.compile(r"[mk]?[vwa]|volts?|watts?|[mdk]?bar|[hkm]?pa|psi|atm")
_LIVE_ONLY = ("topic", "field", "type", "frame", "axes")
_FASTEST_STEADY_TILT = 0.5  # rad/s: no vehicle rolls or pitches one way so fast throughout


def implied_names(run: Run, settings: SignalSettings, notes: list[str]) -> dict[str, Any]:
    """Return `velocities`, `thrusters` and `channels`, as far as they differ from the settings."""
    sheets, log = run.sheets, run.autopilot
    implied: dict[str, Any] = {}
    for key, find in (("velocities", _velocities), ("thrusters", _thrusters)):
        if key in settings.model_fields_set:
            continue
        names = getattr(log, key) if log else find(sheets, settings, notes)
        # The user's entries for the default thrusters and axes must outlast a log's own names.
        placed = {name for name in getattr(settings, key) if log and name in settings.channels}
        if names and placed <= set(names):
            implied[key] = tuple(names)
    if len(implied.get("thrusters", ())) > MOST_CHANNELS:
        raise InputError(
            f"{sheets[0].path} has over {MOST_CHANNELS} thrusters; list fewer under thrusters"
        )
    if log and (unaided := set(log.unaided) & set(settings.velocities)):
        unaided -= {n for n, c in settings.channels.items() if c.topic in run.topics}
        kept = [n for n in implied.get("velocities", settings.velocities) if n not in unaided]
        implied["velocities"] = tuple(kept)
        implied["channels"] = {n: c for n, c in settings.channels.items() if n not in unaided}
    named = settings.replace(**implied)
    if log:
        channels = _with_defaults(named, log, notes)
        _note_unread_outputs(named, channels, log, notes)
    else:
        channels = dict(named.channels)
    channels = _with_plain_columns(named, channels)
    return implied | ({"channels": channels} if channels != settings.channels else {})


def is_other_quantity(sheet: Sheet, column: int) -> bool:
    """Whether a column that is named like an axis is rather a pressure, a voltage or a power."""
    name, unit = sheet.columns[column]
    if _OTHER_UNITS.fullmatch(plain(unit)):
        return True
    stands_out = name.isupper() and name != "U" and not {"u", "v", "w", "r"}.isdisjoint(sheet.names)
    if unit or not (stands_out or plain(name) in ("p", "q")):
        return False
    if sum(bool(re.match(r"-[\d.]", cell)) for cell in sheet.preview(column)) > PREVIEW_ROWS / 10:
        return False  # This spares most files a pass.
    values = sheet.cells(column).values
    values = values[np.isfinite(values)]
    if len(values) < 20:
        return stands_out
    return bool(np.quantile(values, 0.01) > (0 if stands_out else _FASTEST_STEADY_TILT))


def _velocities(sheets: Sequence[Sheet], settings: SignalSettings, notes: list[str]) -> list[str]:
    taken, named = settings.thrusters + settings.context, []
    for sheet in sheets:
        for axis in AXES:
            if axis in taken or (column := sheet.find(axis)) is None:
                continue
            if is_other_quantity(sheet, column):
                notes.append(
                    f"column '{sheet.names[column]}' is left out, since its unit or its values do "
                    f"not suit the velocity {axis}; list it under velocities if it is one"
                )
            else:
                named.append(axis)
    if not named:
        return []
    configured = {name.removesuffix("dot") for name in settings.channels if name not in taken}
    return [axis for axis in AXES if axis in named or axis in configured]


def _thrusters(sheets: Sequence[Sheet], settings: SignalSettings, notes: list[str]) -> list[str]:
    headings = [name.rpartition(".")[2] for sheet in sheets for name in sheet.names]
    found = _numbered(headings, notes) or _joints(sheets)
    if any(name in settings.channels and name not in found for name in settings.thrusters):
        return []
    taken = {plain(name) for name in settings.velocities + settings.context}
    return [name for name in dict.fromkeys(found) if name not in taken]


def _numbered(headings: list[str], notes: list[str]) -> list[str]:
    """Return th1, th2 and so on. One such as th3_cmd counts if there is no th3."""
    matches = {name: match for name in headings if (match := _THRUSTER.fullmatch(plain(name)))}
    found = {plain(name): int(match[1]) for name, match in matches.items() if not match[2]}
    others: dict[int, list[str]] = {}
    for name, match in matches.items():
        if int(match[1]) not in found.values():
            others.setdefault(int(match[1]), []).append(name)
    for number, names in others.items():
        commands = [name for name in names if matches[name][2] in _COMMAND_SUFFIXES]
        if len(commands) == 1:
            found[commands[0]] = number
        else:
            notes.append(f"{listed(names)} left out; list the thrusters under thrusters")
    return sorted(found, key=found.__getitem__)


def _joints(sheets: Sequence[Sheet]) -> list[str]:
    matches = [
        _JOINT.fullmatch(name) or (named_by(sheet, "thrusters") and _ECHOED_JOINT.fullmatch(name))
        for sheet in sheets
        for name in sheet.names
    ]
    return [match[1] or f"th{int(match[2]) + 1}" for match in matches if match]


def _with_defaults(
    settings: SignalSettings, log: Autopilot, notes: list[str]
) -> dict[str, Channel]:
    """Lay the user's entries over a format's own, unless they name another place in the log."""
    channels, defaults = dict(settings.channels), log.channels
    for name in (*settings.velocities, *settings.thrusters, *ANGLES):
        given = channels[name].model_dump(exclude_unset=True) if name in channels else {}
        default = defaults.get(name)
        if "mavros/" in (given.get("topic") or ""):
            # So that the live vehicle's configuration also reads its autopilot's log.
            output = re.fullmatch(r"channels\[(\d+)\]", given.get("field") or "")
            default = defaults.get(f"output{int(output[1]) + 1}") if output else default
            given = {k: v for k, v in given.items() if k not in _LIVE_ONLY}
        if default and not given.get("field"):
            # The user's offset or scale replaces a trim and a reversal together.
            if "offset" in default and given.keys().isdisjoint(PWM):
                default = default | _scaling(name, default["field"], log, notes)
            turned = {"axes": None} if settings.turned_by_hand else {}
            channels[name] = Channel.parse(default | turned | given)
        if name in settings.thrusters and name in channels and given.get("sampled") is None:
            channels[name] = channels[name].replace(sampled=not given.get("hold"))
    return channels


def _note_unread_outputs(
    settings: SignalSettings, channels: dict[str, Channel], log: Autopilot, notes: list[str]
) -> None:
    read = {channels[n].field for n in settings.thrusters + settings.context if n in channels}
    if read & set(log.thrusters) and (unread := [n for n in log.thrusters if n not in read]):
        sure = [name for name in unread if log.driving.get(name, name.startswith("motor"))]
        notes.append(
            f"the vehicle is also driven by {listed(sure)}, which the configuration leaves out; "
            "list every thruster, as bluerov2-heavy does for eight"
            if sure
            else f"{listed(unread)} left out, and no parameter says if they are lights or thrusters"
        )


def _scaling(name: str, output: str, log: Autopilot, notes: list[str]) -> dict[str, Any]:
    """Return an output's trim and reversal. A model knows it by its thruster's `name`."""

    def of(each: str, known: Mapping[str, float]) -> dict[str, Any]:
        return {key: known[at] for key in PWM if (at := f"{key} of {each}") in known}

    own = of(output, log.scaling)
    scaling = PWM | of(name, log.lent) | of(output, log.lent) | own
    if scaling != PWM | own:
        notes.append(
            f"no parameter scales {output}, so it is scaled as in the other log or the model"
        )
    return {} if scaling == PWM else scaling | {"unit": "pwm"}


def _with_plain_columns(
    settings: SignalSettings, channels: dict[str, Channel]
) -> dict[str, Channel]:
    """Make paths of headings, and give velocities that are no axis the place a wiring needs."""
    for velocity, acceleration in zip(settings.velocities, settings.accelerations, strict=True):
        if velocity not in AXES:
            for name, topic in ((velocity, "odom"), (acceleration, "accel")):
                channel = channels.get(name) or Channel.parse({})
                field = channel.field or name
                channels[name] = channel.replace(topic=channel.topic or topic, field=field)
    for name, channel in channels.items():
        fields = {key: getattr(channel, key) for key in ("field", "valid_field")}
        channels[name] = channel.replace(**{k: as_field(v) for k, v in fields.items() if v})
    return channels
