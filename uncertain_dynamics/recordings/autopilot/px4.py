"""PX4's ULog files, read by pyulog."""

import re
from contextlib import redirect_stdout
from io import BytesIO
from pathlib import Path

import numpy as np

from uncertain_dynamics.recordings.autopilot.flight import Flag, Flight, Messages, Origin
from uncertain_dynamics.recordings.autopilot.records import Records
from uncertain_dynamics.recordings.recording import Progress
from uncertain_dynamics.recordings.sheets.sheet import Run
from uncertain_dynamics.signals.attitude import attitudes_of
from uncertain_dynamics.signals.settings import ANGLES, SignalSettings

_QUATERNION = ("q[0]", "q[1]", "q[2]", "q[3]")
_BANKS = ("actuator_outputs", "actuator_outputs_1", "actuator_outputs_2", "actuator_outputs_3")
_OUTPUTS = [f"output[{index}]" for index in range(16)]
_CONTROLS = [f"control[{index}]" for index in range(12)]
_ORIGINS = (
    Origin("velocity", "vehicle_local_position", ("vx", "vy", "vz")),
    Origin("rates", "vehicle_angular_velocity", ("xyz[0]", "xyz[1]", "xyz[2]")),
    Origin("rates", "vehicle_attitude", ("rollspeed", "pitchspeed", "yawspeed")),  # before 1.10
    Origin("attitude", "vehicle_attitude", ANGLES),
    *(Origin("outputs", name, _OUTPUTS, first=16 * at + 1) for at, name in enumerate(_BANKS)),
    # Outputs are in each driver's own unit, and include gimbals. These are neither.
    Origin("motors", "actuator_motors", _CONTROLS),
    Origin("motors", "actuator_servos", _CONTROLS, first=len(_CONTROLS) + 1),
)
_FLAGS = (
    Flag("armed", "actuator_armed", "armed"),
    Flag("armed", "vehicle_status", "arming_state", lambda state: state == 2),
    Flag("aided", "vehicle_local_position", "v_xy_valid"),
)
_MAGIC, _FILE_HEADER = b"ULog\x01\x12\x35", 16
_FORMAT = re.compile(rb"\w+:(\w+(\[\d+\])? \w+(;|$))+")


def read_ulog(path: Path, settings: SignalSettings, progress: Progress | None) -> Run:
    """Read a .ulg file. A later instance of a topic is called `actuator_outputs_1` and so on."""
    from pyulog import ULog

    flight = Flight(_ORIGINS, _FLAGS, settings)
    wanted = flight.wanted | {name.rpartition("_")[0] for name in flight.named}
    records, sound = _Records(path, wanted, progress), BytesIO()
    sound.writelines(records)
    sound.seek(0)
    with redirect_stdout(None):  # What pyulog prints would spoil `--json`.
        log = ULog(sound)
    flight.messages = {
        each.name + (f"_{each.multi_id}" if each.multi_id else ""): Messages(
            each.data["timestamp"], {k: v for k, v in each.data.items() if k != "timestamp"}
        )
        for each in log.data_list
        if "timestamp" in each.data
    }
    flight.vehicle = log.initial_parameters.get("MAV_TYPE")
    records.damaged = records.damaged or int(log.file_corruption)
    for name, (_, fields) in flight.messages.items():
        if name == "vehicle_attitude" and fields.keys() >= {*_QUATERNION}:
            quaternions = np.column_stack([fields[part] for part in _QUATERNION]).astype(float)
            fields |= zip(ANGLES, attitudes_of(quaternions).T, strict=True)
        elif name.startswith("actuator_"):  # One that is stopped or not in use may be NaN.
            fields |= {k: np.nan_to_num(v) for k, v in fields.items() if k in _OUTPUTS + _CONTROLS}
    return flight.run(records)


class _Records(Records):
    """Yields the bytes of a sound file that has only what is wanted."""

    # A record has no marker, only a size and a letter, so the start of its content must fit too.
    START = re.compile(
        _MAGIC + rb"|..(?:D..|F\w+:|A...\w|[IP].\w+[ \[]|[MQ]..\w+[ \[]|[LC][\0-\0070-7])"
        rb"|\x08\0S|\x02\0[OR]|.\0B",
        re.DOTALL,
    )

    def __init__(self, path: Path, wanted: set[str], progress: Progress | None) -> None:
        super().__init__(path, wanted, progress)
        self._topics: dict[bytes, str] = {}
        self._sizes: dict[bytes, int] = {}

    def length(self, start: bytes) -> int:
        return _FILE_HEADER if start == _MAGIC else 3 + int.from_bytes(start[:2], "little")

    def decode(self, record: bytes) -> bytes | None:
        kind, content = record[2:3], record[3:]
        if kind == b"D":
            number = content[:2]
            topic, size = self._topics[number], self._sizes.get(number, len(content))
            self._sizes[number] = len(content)  # The last size may be the wrong one.
            if size != len(content):
                raise ValueError
            return record if topic in self.wanted else None
        if kind == b"A":
            topic = self._topics.setdefault(content[1:3], content[3:].decode())
            return record if topic in self.wanted & self.types else None
        if self._topics:  # The definitions are over.
            return None
        if kind == b"F":
            if not _FORMAT.fullmatch(content):
                raise ValueError
            self.types.add(content.partition(b":")[0].decode())
        if kind == b"B":  # Its flags stay, but its offsets into the file no longer hold.
            return record[:3] + content[:16].ljust(len(content), b"\0")
        is_needed = kind == b"F" or record.startswith(_MAGIC) or b"\x10int32_t MAV_TYPE" in record
        return record if is_needed else None
