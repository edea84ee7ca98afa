"""ArduPilot's dataflash logs and MAVLink telemetry logs, read by pymavlink.

Both are stamped by the time since the autopilot booted, which no GPS fix or ground station sets.
"""

import math
import os
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_dynamics.recordings.autopilot.flight import (
    SURFACE_TYPES,
    Flight,
    Messages,
    damage_noted,
    named_topics,
)
from uncertain_dynamics.recordings.recording import Progress
from uncertain_dynamics.recordings.sheets.sheet import Workbook
from uncertain_dynamics.signals.settings import ANGLES, SignalSettings

# The values of SERVOn_FUNCTION for motors, throttles, steering and control surfaces.
_DRIVING_FUNCTIONS = {4, 19, 21, 26, *range(33, 41), 70, 73, 74, *range(77, 81), *range(82, 86)}
_DATAFLASH_FIELDS = {
    "XKF1": ("VN", "VE", "VD", "Roll", "Pitch", "Yaw"),
    "NKF1": ("VN", "VE", "VD", "Roll", "Pitch", "Yaw"),
    "ATT": ("Roll", "Pitch", "Yaw"),
    "IMU": ("GyrX", "GyrY", "GyrZ"),
    "RCOU": tuple(f"C{number}" for number in range(1, 15)),
}
_TELEMETRY_FIELDS = {
    "LOCAL_POSITION_NED": ("vx", "vy", "vz"),
    "GLOBAL_POSITION_INT": ("vx", "vy", "vz"),
    "ATTITUDE": (*ANGLES, "rollspeed", "pitchspeed", "yawspeed"),
    "SERVO_OUTPUT_RAW": tuple(f"servo{number}_raw" for number in range(1, 17)),
}
_WRAP = 2**32  # SERVO_OUTPUT_RAW counts microseconds in 32 bits, which last 71.6 minutes.
_REBOOT, _PAUSE_AFTER_REBOOT, _LONGEST_DELAY = 5_000_000, 10_000_000, 2_000_000  # µs


def read_dataflash(path: Path, settings: SignalSettings, progress: Progress | None) -> Workbook:
    """Read a .BIN file, or the .log text that a ground station makes of it."""
    from pymavlink import DFReader

    gathered, surface = _Gathered(_DATAFLASH_FIELDS, settings), False
    # The compiled indexer prints a line for each damaged byte, where Python cannot catch it.
    os.environ.setdefault("PYMAVLINK_FAST_INDEX", "0")
    with path.open("rb") as file:
        reader = DFReader.DFReader_text if file.read(3) == b"FMT" else DFReader.DFReader_binary
    notes: list[str] = []
    with damage_noted(path, notes), closing(reader(str(path))) as log:
        for message in _messages(log, {*gathered.types, "PARM", "MSG"}, progress):
            name = message.get_type()
            if name == "MSG":
                surface |= "Rover" in str(message.Message)
            # Each sensor and each filter may run in several instances.
            instance = getattr(
                message, message.fmt.instance_field or {"IMU": "I"}.get(name, "C"), 0
            )
            if name in gathered.types and instance == 0 and hasattr(message, "TimeUS"):
                gathered.add(name, message.TimeUS, message)
        parameters, types = log.params, [name for name in log.messages if name[0] != "_"]
    found = gathered.messages()
    flight = Flight(path, found, [t for t in types if "[" not in t], on_surface=surface)
    if estimate := found.get("XKF1") or found.get("NKF1"):
        flight.velocity = estimate.renamed("xyz", ("VN", "VE", "VD"))
    if angles := found.get("ATT") or estimate:
        flight.attitude = angles.renamed(ANGLES, ("Roll", "Pitch", "Yaw"), math.pi / 180)
    if gyro := found.get("IMU"):
        flight.rates = gyro.renamed("pqr", _DATAFLASH_FIELDS["IMU"])
    flight.outputs = _outputs(found.get("RCOU"), r"C(\d+)")
    flight.driving, flight.notes = _driving(parameters), notes
    return flight.workbook(settings)


def read_telemetry(path: Path, settings: SignalSettings, progress: Progress | None) -> Workbook:
    """Read a .tlog file. Its vehicle is the first that sends an attitude."""
    from pymavlink import mavutil

    gathered, clock = _Gathered(_TELEMETRY_FIELDS, settings), _BootClock()
    parameters: defaultdict[Any, dict[str, float]] = defaultdict(dict)
    kinds: dict[Any, int] = {}
    vehicles: dict[Any, None] = {}
    notes: list[str] = []
    # Not mavlink_connection, which would take some file names for sockets or programs.
    with damage_noted(path, notes), closing(mavutil.mavmmaplog(str(path))) as log:
        for message in _messages(log, {*gathered.types, "PARAM_VALUE", "HEARTBEAT"}, progress):
            name, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
            if name == "PARAM_VALUE":
                parameters[sender][message.param_id] = message.param_value
            elif name == "HEARTBEAT":
                kinds[sender] = message.type
            elif name == "ATTITUDE":
                vehicles[sender] = None
            is_ours = sender == next(iter(vehicles), None) and not getattr(message, "port", 0)
            if name in gathered.types and is_ours:
                gathered.add(name, clock.stamp(message), message)
        types = list(log.name_to_id)
    found, vehicle = gathered.messages(), next(iter(vehicles), None)
    flight = Flight(path, found, types, on_surface=kinds.get(vehicle) in SURFACE_TYPES)
    if estimate := found.get("LOCAL_POSITION_NED"):
        flight.velocity = estimate.renamed("xyz", ("vx", "vy", "vz"))
    elif estimate := found.get("GLOBAL_POSITION_INT"):
        flight.velocity = estimate.renamed("xyz", ("vx", "vy", "vz"), 0.01)
    if angles := found.get("ATTITUDE"):
        flight.attitude = angles.renamed(ANGLES, ANGLES)
        flight.rates = angles.renamed("pqr", ("rollspeed", "pitchspeed", "yawspeed"))
    flight.outputs = _outputs(found.get("SERVO_OUTPUT_RAW"), r"servo(\d+)_raw")
    flight.driving, flight.notes = _driving(parameters[vehicle]), notes
    if vehicle and len({system for system, _ in vehicles}) > 1:
        flight.notes.append(f"the log has several vehicles; system {vehicle[0]} is read")
    return flight.workbook(settings)


def _messages(log: Any, types: set[str], progress: Progress | None) -> Iterator[Any]:
    count = 0
    while (message := log.recv_match(type=types)) is not None:
        yield message
        count += 1
        if progress and count % 2000 == 0:
            progress(log.offset / log.data_len)


def _outputs(messages: Messages | None, pattern: str) -> Messages | None:
    if messages is None:
        return None
    numbers = {name: match[1] for name in messages.fields if (match := re.fullmatch(pattern, name))}
    return messages.renamed([f"output{number}" for number in numbers.values()], numbers)


def _driving(parameters: Mapping[str, float]) -> list[str]:
    return [
        f"output{number}"
        for number in range(1, 33)
        if parameters.get(f"SERVO{number}_FUNCTION") in _DRIVING_FUNCTIONS
    ]


class _Gathered:
    """Keeps the usual fields of the usual types, and every number of those that channels name."""

    def __init__(self, usual: Mapping[str, tuple[str, ...]], settings: SignalSettings) -> None:
        self._usual, self._named = usual, named_topics(settings)
        self.types = {*usual, *self._named}
        self._fields: dict[str, list[str]] = {}
        self._rows: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))

    def add(self, name: str, microseconds: int, message: Any) -> None:
        if name not in self._fields:
            fields = message.get_fieldnames() if name in self._named else self._usual[name]
            numbers = [f for f in fields if isinstance(getattr(message, f, None), int | float)]
            self._fields[name] = numbers
        self._rows[name].extend([microseconds, *(getattr(message, f) for f in self._fields[name])])

    def messages(self) -> dict[str, Messages]:
        found = {}
        for name, fields in self._fields.items():
            times, *columns = np.frombuffer(self._rows[name]).reshape(-1, 1 + len(fields)).T
            found[name] = Messages(times, dict(zip(fields, columns, strict=True)))
        return found


class _BootClock:
    """Microseconds that go on rising across the wraps of a counter and the autopilot's restarts."""

    def __init__(self) -> None:
        self._since_boot = self._earlier_boots = 0

    def stamp(self, message: Any) -> int:
        if hasattr(message, "time_boot_ms"):
            time = 1000 * int(message.time_boot_ms)
            if time < self._since_boot - _REBOOT:
                self._earlier_boots += self._since_boot + _PAUSE_AFTER_REBOOT
            self._since_boot = time
        own = getattr(message, "time_usec", self._since_boot)
        lead = (own - self._since_boot + _WRAP // 2) % _WRAP - _WRAP // 2
        # A message with no time, or one on another clock, takes that of the latest with one.
        return int(self._earlier_boots + self._since_boot + lead * (abs(lead) < _LONGEST_DELAY))
