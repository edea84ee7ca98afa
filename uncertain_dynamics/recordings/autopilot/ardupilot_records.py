"""The records of ArduPilot's three formats, as pymavlink's messages."""

import math
import re
import struct
from mmap import mmap
from pathlib import Path
from typing import Any

from uncertain_dynamics.recordings.autopilot.records import Records
from uncertain_dynamics.recordings.recording import Progress

_FMT = 128, "FMT", "BBnNZ", "Type,Length,Name,Format,Columns"
_RECEIVE_TIME = 8  # bytes before each packet of a .tlog
_MAVLINK_1 = 0xFE


class DataflashRecords(Records):
    """A .BIN file, whose FMT records define the others. Of sensors, it yields the first."""

    START = re.compile(rb"\xa3\x95.", re.DOTALL)

    def __init__(self, path: Path, wanted: set[str], progress: Progress | None) -> None:
        from pymavlink import DFReader

        super().__init__(path, wanted, progress)
        self.library = DFReader
        self.formats: dict[int | str, Any] = {}  # by number, and by name
        self._instance_fields: dict[int, str] = {}
        self._primary_core = 0
        self._define(*_FMT)

    def length(self, start: bytes) -> int:
        return int(self.formats[start[2]].len)

    def decode(self, record: bytes) -> Any:
        layout = self._layout(record)
        self.types.add(layout.name)
        is_needed = layout.name in self.wanted or layout.name in ("FMT", "FMTU")
        return self._take(self._message(layout, record)) if is_needed else None

    def _layout(self, record: bytes) -> Any:
        return self.formats[record[2]]

    def _message(self, layout: Any, record: bytes) -> Any:
        values = struct.unpack(layout.msg_struct, record[3:])
        return self.library.DFMessage(layout, values, True, None)

    def _take(self, message: Any) -> Any:
        name, fields = message.get_type(), message.to_dict()
        if name == "FMT" and fields["Type"] != _FMT[0]:
            self._define(*(fields[key] for key in ("Type", "Name", "Format", "Columns")))
        elif name == "FMTU" and "#" in fields["UnitIds"] and fields["FmtType"] in self.formats:
            columns = self.formats[fields["FmtType"]].columns
            self._instance_fields[fields["FmtType"]] = columns[fields["UnitIds"].index("#")]
        elif name == "XKF4":
            self._primary_core = max(fields.get("PI", 0), 0)
        # Each sensor and each filter may run in several instances. One filter is in use.
        instance = self._instance_fields.get(message.fmt.type, "I" if name == "IMU" else "C")
        used = self._primary_core if name.startswith("XKF") else 0
        return message if name in self.wanted and fields.get(instance, used) == used else None

    def _define(self, number: int, name: str, codes: str, columns: str) -> None:
        """The codes give the length, so the one that the record states is not needed."""
        parts = [self.library.FORMAT_TO_STRUCT[code][0] for code in codes]
        length = 3 + struct.calcsize("<" + "".join(parts))
        layout = self.library.DFFormat(number, name, length, codes, columns)
        self.formats[number] = self.formats[name] = layout


class DataflashLines(DataflashRecords):
    """The .log text that a ground station makes of a .BIN file."""

    START = re.compile(rb"(?<!\w)\w{1,4},[^\n\0]*\n\s*")

    def length(self, start: bytes) -> int:
        return len(start)

    def is_whole(self, data: mmap, begin: int, end: int, in_step: bool) -> bool:
        return True

    def _layout(self, record: bytes) -> Any:
        return self.formats[record.partition(b",")[0].decode()]

    def _message(self, layout: Any, record: bytes) -> Any:
        cells = record.decode(errors="replace").split(",", len(layout.columns))[1:]
        return self.library.DFMessage(layout, [cell.strip() for cell in cells], False, None)


class TelemetryRecords(Records):
    """A .tlog file: packets of MAVLink 1 or 2, in any mixture."""

    START = re.compile(rb".{8}(?:\xfe.{5}|\xfd.[\0\1].{7})", re.DOTALL)

    def __init__(self, path: Path, wanted: set[str], progress: Progress | None) -> None:
        from pymavlink.dialects.v20 import all as dialect

        super().__init__(path, wanted, progress)
        self._dialect, self._link = dialect, dialect.MAVLink(None)

    def length(self, start: bytes) -> int:
        version, payload, flags = start[_RECEIVE_TIME : _RECEIVE_TIME + 3]
        signature = 13 if version != _MAVLINK_1 and flags else 0
        return len(start) + payload + 2 + signature  # 2 for the checksum

    def decode(self, record: bytes) -> Any:
        packet = bytearray(record[_RECEIVE_TIME:])
        is_old = packet[0] == _MAVLINK_1
        number = packet[5] if is_old else int.from_bytes(packet[7:10], "little")
        if (kind := self._dialect.mavlink_map.get(number)) is None:
            return None
        self.types.add(kind.msgname)
        if kind.msgname not in self.wanted:
            return None
        try:
            message = self._link.decode(packet)
        except self._dialect.MAVError as error:
            raise ValueError from error
        if is_old and kind.msgname == "SERVO_OUTPUT_RAW":
            for output in range(9, 17):  # It has no room for these, and 0 would mean off.
                setattr(message, f"servo{output}_raw", math.nan)
        return message
