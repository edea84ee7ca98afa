"""Recordings written as standard rosbag2 folders."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from uncertain_dynamics.errors import InputError
from uncertain_dynamics.recordings.recording import Recording
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.standard import outlets
from uncertain_dynamics.signals.wiring import ODOMETRY, Wiring


def write_bag(
    recording: Recording, settings: SignalSettings, path: Path, storage: Literal["mcap", "sqlite3"]
) -> int:
    """Write a new bag, and return its number of messages."""
    if path.exists():
        raise InputError(f"{path} exists already; remove it or choose another name")
    store, count = get_typestore(Stores.ROS2_JAZZY), 0
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as scratch:
        partial = Path(scratch, path.name)
        with Writer(partial, version=8, storage_plugin=StoragePlugin[storage.upper()]) as writer:
            names = {key: getattr(settings, key) for key in ("velocities", "thrusters", "context")}
            writer.set_custom_data("uncertain_dynamics", json.dumps(names))
            routes = {}
            for topic, outlet in outlets(Wiring(settings)).items():
                message = _blank(store, outlet.type)
                if outlet.type == ODOMETRY:
                    message.pose.pose.orientation.w = 1.0
                connection = writer.add_connection(f"/{outlet.topic}", outlet.type, typestore=store)
                routes[topic] = outlet, connection, message
            for reading in recording.readings():
                outlet, connection, message = routes[reading.topic]
                outlet.fill(message, reading)
                writer.write(connection, reading.stamp, store.serialize_cdr(message, outlet.type))
                count += 1
        partial.rename(path)
    return count


def _blank(store: Typestore, name: str) -> Any:
    values: dict[str, Any] = {}
    for field, description in store.fielddefs[name][1]:
        detail: Any = description[1]
        if description[0] == Nodetype.NAME:
            values[field] = _blank(store, detail)
        elif description[0] == Nodetype.BASE:
            values[field] = "" if detail[0] == "string" else 0
        else:
            values[field] = np.zeros(detail[1])
    return store.types[name](**values)
