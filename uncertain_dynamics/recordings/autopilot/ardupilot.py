"""ArduPilot's dataflash logs and MAVLink telemetry logs.

Both are stamped by the time since the autopilot booted, which no GPS fix or ground station sets.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from uncertain_dynamics.recordings.autopilot.ardupilot_records import (
    DataflashLines,
    DataflashRecords,
    TelemetryRecords,
)
from uncertain_dynamics.recordings.autopilot.flight import ROVER, Flag, Flight, Messages, Origin
from uncertain_dynamics.recordings.recording import Progress
from uncertain_dynamics.recordings.sheets.sheet import Run
from uncertain_dynamics.signals.commands import PWM, is_pulse
from uncertain_dynamics.signals.settings import ANGLES, SignalSettings

# The values of SERVOn_FUNCTION for motors, throttles, steering and control surfaces.
_DRIVING_FUNCTIONS = {4, 19, 21, 26, *range(33, 41), 70, 73, 74, *range(77, 81), *range(82, 86)}
_FILTERS = ("XKF1", "NKF1")
_DATAFLASH = (
    *(Origin("velocity", name, ("VN", "VE", "VD")) for name in _FILTERS),
    Origin("rates", "IMU", ("GyrX", "GyrY", "GyrZ")),
    *(Origin("attitude", n, ("Roll", "Pitch", "Yaw"), math.pi / 180) for n in ("ATT", *_FILTERS)),
    Origin("outputs", "RCOU", [f"C{number}" for number in range(1, 15)]),
    Origin("outputs", "RCO2", [f"C{number}" for number in range(15, 19)], first=15),
    Origin("outputs", "RCO3", [f"C{number}" for number in range(19, 33)], first=19),
)
_TELEMETRY = (
    Origin("velocity", "LOCAL_POSITION_NED", ("vx", "vy", "vz")),
    Origin("velocity", "GLOBAL_POSITION_INT", ("vx", "vy", "vz"), 0.01),
    Origin("rates", "ATTITUDE", ("rollspeed", "pitchspeed", "yawspeed")),
    Origin("attitude", "ATTITUDE", ANGLES),
    Origin("outputs", "SERVO_OUTPUT_RAW", [f"servo{number}_raw" for number in range(1, 17)]),
)
_SAFETY_ARMED = _CONSTANT_POSITION = 128  # Bits. In that mode the filter has no DVL or GPS.
_FLAGS = (
    Flag("armed", "ARM", "ArmState", event=True),
    Flag("armed", "HEARTBEAT", "base_mode", lambda mode: mode & _SAFETY_ARMED != 0),
    *(
        Flag("aided", message, field, lambda status: status & _CONSTANT_POSITION == 0)
        for message, field in (("XKF4", "SS"), ("NKF4", "SS"), ("EKF_STATUS_REPORT", "flags"))
    ),
)
_SAME_CYCLE = 2000  # µs. RCO2 and RCO3 are stamped just after the RCOU that they go with.
_LATEST = 2**62  # µs. A damaged time must still fit an integer.
_WRAP = 2**32  # SERVO_OUTPUT_RAW counts microseconds in 32 bits, which last 71.6 minutes.
_REBOOT, _PAUSE_AFTER_REBOOT, _LONGEST_DELAY = 5_000_000, 10_000_000, 2_000_000  # µs


def read_dataflash(path: Path, settings: SignalSettings, progress: Progress | None) -> Run:
    """Read a .BIN file, or the .log text that a ground station makes of it."""
    flight, parameters = _ArduFlight(_DATAFLASH, settings), dict[str, float]()
    with path.open("rb") as file:
        reader = DataflashLines if file.read(3) == b"FMT" else DataflashRecords
    for message in (log := reader(path, {*flight.wanted, "PARM", "MSG"}, progress)):
        name = message.get_type()
        if name == "MSG" and "Rover" in str(getattr(message, "Message", "")):
            flight.vehicle = ROVER
        elif name == "PARM":
            parameters[getattr(message, "Name", "")] = getattr(message, "Value", 0)
        if name in flight.wanted and hasattr(message, "TimeUS"):
            flight.add(name, message.TimeUS, message)
    flight.complete(parameters)
    return flight.run(log, _SAME_CYCLE)


def read_telemetry(path: Path, settings: SignalSettings, progress: Progress | None) -> Run:
    """Read a .tlog file. Its vehicle is the first with an attitude and outputs."""
    flight, flights = _ArduFlight(_TELEMETRY, settings), dict[Any, _ArduFlight]()
    clocks: defaultdict[Any, _BootClock] = defaultdict(_BootClock)
    parameters: defaultdict[Any, dict[str, float]] = defaultdict(dict)
    kinds: dict[Any, int] = {}
    driven = set[Any]()  # A gimbal has an attitude too.
    for message in (log := TelemetryRecords(path, {*flight.wanted, "PARAM_VALUE"}, progress)):
        name, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
        if name == "PARAM_VALUE":
            parameters[sender][message.param_id] = message.param_value
        elif name == "HEARTBEAT":
            kinds[sender] = message.type
        elif name == "SERVO_OUTPUT_RAW":
            driven.add(sender)
        elif name == "ATTITUDE" and sender not in flights:
            flights[sender] = _ArduFlight(_TELEMETRY, settings)
        if name in flight.wanted and sender in flights and not getattr(message, "port", 0):
            flights[sender].add(name, clocks[sender].stamp(message), message)
    vehicle = max(flights, key=driven.__contains__, default=None)
    flight = flights.get(vehicle, flight)
    flight.vehicle = kinds.get(vehicle)
    flight.complete(parameters[vehicle])
    if vehicle and len({system for system, _ in flights}) > 1:
        flight.notes.append(f"the log has several vehicles; system {vehicle[0]} is read")
    return flight.run(log)


class _ArduFlight(Flight):
    """Keeps the usual fields of the usual types, and every number of those that channels name."""

    def __init__(self, origins: Sequence[Origin], settings: SignalSettings) -> None:
        super().__init__(origins, _FLAGS, settings)
        self._fields: dict[str, list[str]] = {}
        self._rows: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))

    def add(self, name: str, microseconds: int, message: Any) -> None:
        if name not in self._fields:
            usual = [field for o in self.origins if o.message == name for field in o.fields]
            usual += [flag.field for flag in self.flags if flag.message == name]
            fields = message.get_fieldnames() if name in self.named else usual
            numbers = [f for f in fields if isinstance(getattr(message, f, None), int | float)]
            self._fields[name] = numbers
        values = (getattr(message, field, math.nan) for field in self._fields[name])
        self._rows[name].extend([microseconds, *values])

    def complete(self, parameters: Mapping[str, float]) -> None:
        """Turn what was added into `messages`, and describe the outputs by the parameters."""
        for name, fields in self._fields.items():
            times, *columns = np.frombuffer(self._rows[name]).reshape(-1, 1 + len(fields)).T
            values = dict(zip(fields, columns, strict=True))
            self.messages[name] = Messages(times.clip(0, _LATEST), values)
        for number in range(1, 33):
            name, servo = f"output{number}", f"SERVO{number}"
            if (function := parameters.get(f"{servo}_FUNCTION")) is not None:
                self.driving[name] = function in _DRIVING_FUNCTIONS
            if is_pulse(trim := parameters.get(f"{servo}_TRIM", 0)):
                self.scaling[f"offset of {name}"] = trim
            if (reversal := parameters.get(f"{servo}_REVERSED")) is not None:
                self.scaling[f"scale of {name}"] = PWM["scale"] * (-1 if reversal == 1 else 1)


class _BootClock:
    """Microseconds that go on rising across the wraps of a counter and the autopilot's restarts."""

    def __init__(self) -> None:
        self._since_boot = self._earlier_boots = 0
        self._before_jump: tuple[int, int] | None = None

    def stamp(self, message: Any) -> int:
        if hasattr(message, "time_boot_ms"):
            self._follow(1000 * int(message.time_boot_ms))
        own = getattr(message, "time_usec", self._since_boot)
        lead = (own - self._since_boot + _WRAP // 2) % _WRAP - _WRAP // 2
        # A message with no time, or one on another clock, takes that of the latest with one.
        return int(self._earlier_boots + self._since_boot + lead * (abs(lead) < _LONGEST_DELAY))

    def _follow(self, time: int) -> None:
        if self._before_jump and abs(time - self._before_jump[0]) <= _REBOOT:
            self._since_boot, self._earlier_boots = self._before_jump  # It was one stray stamp.
        jumped = abs(time - self._since_boot) > _REBOOT
        self._before_jump = (self._since_boot, self._earlier_boots) if jumped else None
        if jumped and time < self._since_boot:
            self._earlier_boots += self._since_boot + _PAUSE_AFTER_REBOOT
        self._since_boot = time
