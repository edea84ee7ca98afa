"""What a converted bag remembers in its custom data, so that it reads back as it was written."""

import json
from collections.abc import Mapping
from typing import Any

from uncertain_dynamics.signals.conversion import PLACE, Entry, entry_of, unspent
from uncertain_dynamics.signals.settings import ANGLES, ARMED, NAME_LISTS, SignalSettings
from uncertain_dynamics.signals.standard import outlets, rewired
from uncertain_dynamics.signals.wiring import Wiring

KEY = "uncertain_dynamics"
_PLACING = ("frame", "velocity_sensor")
_READ_BACK = (*PLACE, "stamp", "disabled_value", "neutral")


def applied_by(settings: SignalSettings, before: Mapping[str, Entry]) -> dict[str, Entry]:
    """Return the entries that the values have been through, in an earlier conversion too."""
    applied = dict(before)
    for name, channel in settings.channels.items():
        entry = entry_of(channel)
        if name in before:
            # Its place is now the earlier bag's, which no configuration of the vehicle names.
            entry = before[name] | {k: v for k, v in entry.items() if k not in _READ_BACK}
        applied[name] = entry
    return applied


def remember(settings: SignalSettings, applied: Mapping[str, Entry]) -> str:
    """Describe the signals of a bag that is written with these settings."""
    moved = any(topic != outlet.topic for topic, outlet in outlets(Wiring(settings)).items())
    channels = rewired(settings).channels if moved or applied else {}
    names = {key: getattr(settings, key) for key in NAME_LISTS}
    entries = {name: entry_of(channel) for name, channel in channels.items()}
    names |= settings.model_dump(include=set(_PLACING), exclude_defaults=True)
    return json.dumps(names | {"channels": entries, "applied": applied})


def recall(
    custom_data: Mapping[str, str], settings: SignalSettings
) -> tuple[dict[str, Any], dict[str, Entry]]:
    """Return the settings that a converted bag implies, and the entries that it has been through.

    Both are empty for any other bag.
    """
    try:
        memory = json.loads(custom_data[KEY])
        applied = memory.pop("applied")
        written = SignalSettings.parse(memory)
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}, {}
    unset = {*NAME_LISTS, *_PLACING} & memory.keys() - settings.model_fields_set
    implied: dict[str, Any] = {key: getattr(written, key) for key in unset}
    if written.channels:
        named = settings.replace(**implied, channels={})
        names = named.velocities + named.thrusters + named.context + named.accelerations
        names += ANGLES
        channels = {
            name: entry_of(each) for name, each in written.channels.items() if name in names
        }
        for name, channel in settings.channels.items():
            if (entry := entry_of(channel)) == channels.get(name) or name == ARMED:
                continue
            done = applied.get(name, {})
            left = unspent(name, entry, done)
            if not left.keys().isdisjoint(PLACE):
                channels[name] = left
            elif new := {key: value for key, value in left.items() if done.get(key) != value}:
                channels[name] = channels.get(name, {}) | new
        implied["channels"] = settings.replace(**implied, channels=channels).channels
    return implied, applied
