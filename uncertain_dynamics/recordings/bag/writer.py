"""Recordings written as standard rosbag2 folders."""

import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.outputs import require_replaceable
from uncertain_dynamics.recordings.bag import converted
from uncertain_dynamics.recordings.recording import Recording
from uncertain_dynamics.recordings.sheets.stamps import HEADER_LIMIT
from uncertain_dynamics.signals.conversion import mark
from uncertain_dynamics.signals.settings import ANGLES, SignalSettings
from uncertain_dynamics.signals.standard import outlets
from uncertain_dynamics.signals.types import SECOND, Reading
from uncertain_dynamics.signals.wiring import Wiring

# Version 9 changed how QoS is stored. Players that know it still read version 8.
_METADATA_VERSION: Literal[8] = 8


def write_bag(
    recording: Recording, settings: SignalSettings, path: Path, storage: Literal["mcap", "sqlite3"]
) -> int:
    """Write a new bag folder, whole or not at all, and return its number of messages."""
    require_replaceable(path, "convert")
    # rosbags puts the path into a URI unescaped, and would write somewhere else.
    if storage == "sqlite3" and re.search("[?#%]", str(path.absolute())):
        raise InputError(f"{path.absolute()} has ?, # or % in it; choose another path, or mcap")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial_", dir=path.parent) as scratch:
            partial, plugin = Path(scratch, path.name), StoragePlugin[storage.upper()]
            with Writer(partial, version=_METADATA_VERSION, storage_plugin=plugin) as writer:
                count = _write_messages(writer, recording, settings)
            partial.rename(path)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"cannot write {path}: {cause}; choose another place") from None
    return count


def _write_messages(writer: Writer, recording: Recording, settings: SignalSettings) -> int:
    store, routes = get_typestore(Stores.ROS2_JAZZY), {}
    wiring, applied = Wiring(settings), converted.applied_by(settings, recording.applied)
    writer.set_custom_data(converted.KEY, converted.remember(settings, applied))
    for topic, outlet in outlets(wiring).items():
        message = blank_message(store, outlet.type)
        carried = outlet.names + ANGLES * (topic == wiring.lead)
        message.header.frame_id = mark({name: applied.get(name, {}) for name in carried})
        # With no QoS profile the player offers its default, which is reliable and so suits all.
        connection = writer.add_connection(f"/{outlet.topic}", outlet.type, typestore=store)
        routes[topic] = outlet, connection, message
    count = 0
    for time, reading in _in_playing_order(recording.readings()):
        if not 0 <= reading.stamp < HEADER_LIMIT:
            raise InputError(
                f"{recording.name}: the time {reading.stamp / SECOND:g} s does not fit a ROS "
                "header; check the recording's clock"
            )
        outlet, connection, message = routes[reading.topic]
        outlet.fill(message, reading)
        writer.write(connection, time, store.serialize_cdr(message, outlet.type))
        count += 1
    if not count:
        raise InputError(f"{recording.name} has nothing to write; check it and the configuration")
    return count


def _in_playing_order(readings: Iterator[Reading]) -> Iterator[tuple[int, Reading]]:
    """Give each reading a bag time that never goes back, since players sort by it."""
    time = shift = 0
    latest: dict[str, int] = {}
    for reading in readings:
        if reading.stamp < latest.get(reading.topic, 0) - SECOND:  # the clock was reset
            shift = time + SECOND - reading.stamp
            latest.clear()
        latest[reading.topic] = reading.stamp
        time = max(time, reading.stamp + shift)
        yield time, reading


def blank_message(store: Typestore, name: str) -> Any:
    """Return a message of zeros, since those of rosbags have no defaults."""
    values: dict[str, Any] = {}
    for field, description in store.fielddefs[name][1]:
        detail: Any = description[1]
        if description[0] == Nodetype.NAME:
            values[field] = blank_message(store, detail)
        elif description[0] == Nodetype.BASE:
            values[field] = "" if detail[0] == "string" else 0
        else:
            values[field] = np.zeros(detail[1])
    return store.types[name](**values)
