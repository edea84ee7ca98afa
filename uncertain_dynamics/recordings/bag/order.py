"""Tells from a bag's index whether the recorder's clock was set back while it ran.

Readers sort by time, which would then shuffle two stretches of the dive together. The order in
the file is the true one. But some files are written one topic after another and do need sorting,
so only a step back within a topic counts.
"""

import sqlite3
import struct
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from uncertain_dynamics.signals.screen import went_back


def clock_went_back(path: Path, reader: Any) -> bool:
    """`reader` is the open rosbags reader of the storage file."""
    recent = defaultdict[int, deque[int]](lambda: deque(maxlen=4))
    for topic, time in _TIMES_IN_FILE_ORDER[path.suffix](path, reader):
        (times := recent[topic]).append(time)
        if len(times) == 4 and went_back(*times):
            return True
    return False


def _sqlite_times(path: Path, reader: Any) -> Iterator[tuple[int, int]]:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
        yield from database.execute("SELECT topic_id, timestamp FROM messages ORDER BY id")


def _mcap_times(path: Path, reader: Any) -> Iterator[tuple[int, int]]:
    with path.open("rb") as file:
        for chunk in sorted(reader.storage.chunks, key=lambda chunk: chunk.chunk_start_offset):
            for channel, place in chunk.message_index_offsets.items():
                file.seek(place)
                (size,) = struct.unpack("<11xI", file.read(15))  # after opcode, length and channel
                entries = struct.iter_unpack(
                    "<QQ", file.read(min(size, chunk.message_index_length))
                )
                for time, _ in sorted(entries, key=lambda entry: entry[1]):
                    yield channel, time


def _ros1_times(path: Path, reader: Any) -> Iterator[tuple[int, int]]:
    for connection, entries in reader.indexes.items():
        for entry in sorted(entries, key=lambda entry: (entry.chunk_pos, entry.offset)):
            yield connection, entry.time


_TIMES_IN_FILE_ORDER = {".db3": _sqlite_times, ".mcap": _mcap_times, ".bag": _ros1_times}
