"""What a converted bag remembers in its custom data, so that it reads back as it was written."""

import json
from collections.abc import Mapping
from typing import Any

from uncertain_dynamics.recordings.sheets.names import as_field
from uncertain_dynamics.signals.settings import Channel, SignalSettings
from uncertain_dynamics.signals.standard import outlets, rewired
from uncertain_dynamics.signals.wiring import Wiring

KEY = "uncertain_dynamics"
_NAME_LISTS = ("velocities", "thrusters", "context")


def remember(settings: SignalSettings) -> str:
    """Describe the signals of a bag that is written with these settings."""
    moved = any(topic != outlet.topic for topic, outlet in outlets(Wiring(settings)).items())
    channels = rewired(settings).channels if moved or settings.channels else {}
    names = {key: getattr(settings, key) for key in _NAME_LISTS}
    return json.dumps(names | {"channels": _plain(channels), "applied": _plain(settings.channels)})


def recall(custom_data: Mapping[str, str], settings: SignalSettings) -> dict[str, Any]:
    """Return the settings that a converted bag implies, and nothing for any other bag."""
    try:
        memory = json.loads(custom_data[KEY])
        applied = memory.pop("applied")
        written = SignalSettings.parse(memory)
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}
    implied: dict[str, Any] = {
        key: getattr(written, key) for key in _NAME_LISTS if key not in settings.model_fields_set
    }
    if written.channels:
        named = settings.replace(**implied, channels={})
        names = named.velocities + named.thrusters + named.context + named.accelerations
        channels = {name: channel for name, channel in written.channels.items() if name in names}
        # The bag's values have been through the entries of the conversion, so those are spent.
        for name, entry in _plain(settings.channels).items():
            entry |= {k: as_field(entry[k]) for k in ("field", "valid_field") if entry.get(k)}
            if not entry.items() <= applied.get(name, {}).items():
                channels[name] = settings.channels[name]
        implied["channels"] = channels
    return implied


def _plain(channels: Mapping[str, Channel]) -> dict[str, dict[str, Any]]:
    return {name: channel.model_dump(exclude_defaults=True) for name, channel in channels.items()}
