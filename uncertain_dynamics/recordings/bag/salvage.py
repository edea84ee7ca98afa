"""Messages from storage files whose index is missing or damaged, which rosbags refuses.

Each reader walks the file's records from the start, and ends where they stop making sense.
"""

import bz2
import sqlite3
import struct
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from io import SEEK_END, BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from lz4.frame import LZ4FrameDecompressor  # type: ignore[import-untyped]

from uncertain_dynamics.recordings.bag.zstandard import zstd

_DAMAGE = (struct.error, ValueError, LookupError, EOFError, OSError, RuntimeError, zstd.ZstdError)
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"zstd": zstd.ZstdDecompressor,
    b"lz4": LZ4FrameDecompressor,
    b"bz2": bz2.BZ2Decompressor,
}
_MCAP_FOOTER, _MCAP_SCHEMA, _MCAP_CHANNEL, _MCAP_MESSAGE, _MCAP_CHUNK = 2, 3, 4, 5, 6
_ROS1_MESSAGE, _ROS1_CHUNK, _ROS1_CONNECTION = b"\x02", b"\x05", b"\x07"
_SQLITE_TABLE_LEAF = 13


class Stream(NamedTuple):
    """A recorded topic with its type. `definition` is empty if the bag holds none."""

    topic: str
    type: str
    definition: str

    @classmethod
    def of(cls, *cells: object) -> "Stream":
        """Build one from a database row, whose cells may be of any type after damage."""
        return cls(*(cell if isinstance(cell, str) else "" for cell in cells))


class RawMessage(NamedTuple):
    """A serialised message, and the time in nanoseconds at which it was recorded."""

    stream: Stream
    time: int
    data: bytes


def salvage(path: Path) -> Iterator[RawMessage]:
    """Yield what is readable of an mcap, sqlite3 or ROS 1 file."""
    with suppress(*_DAMAGE, sqlite3.Error), path.open("rb") as file:
        if path.suffix == ".db3":
            yield from _sqlite_messages(file, _sqlite_streams(path))
        elif path.suffix == ".mcap":
            file.seek(8)
            yield from _mcap_messages(file, {}, {})
        else:
            file.readline(80)
            yield from _ros1_messages(file, {})


def _read(file: BinaryIO, size: int, partial: bool = False) -> bytes:
    # A damaged length may be absurd, and must not be allocated.
    start = file.tell()
    available = file.seek(0, SEEK_END) - start
    file.seek(start)
    if size > available and not partial:
        raise EOFError
    return file.read(min(size, available))


def _number(file: BinaryIO, size: int) -> int:
    return int.from_bytes(_read(file, size), "little")


def _sized(file: BinaryIO) -> bytes:
    return _read(file, _number(file, 4))


def _unpacked(data: bytes, compression: bytes) -> BinaryIO:
    """Open a chunk. The incremental decompressors also yield the start of a cut one."""
    if compression in (b"", b"none"):
        return BytesIO(data)
    return BytesIO(_DECOMPRESSORS[compression]().decompress(data))


def _mcap_messages(
    file: BinaryIO, schemas: dict[int, tuple[str, str]], streams: dict[int, Stream]
) -> Iterator[RawMessage]:
    while (kind := _number(file, 1)) not in (0, _MCAP_FOOTER):
        record = BytesIO(_read(file, _number(file, 8), partial=kind == _MCAP_CHUNK))
        if kind == _MCAP_SCHEMA:
            key, name, _encoding = _number(record, 2), _sized(record), _sized(record)
            schemas[key] = name.decode(), _sized(record).decode()
        elif kind == _MCAP_CHANNEL:
            key, schema = _number(record, 2), _number(record, 2)
            streams[key] = Stream(_sized(record).decode(), *schemas.get(schema, ("", "")))
        elif kind == _MCAP_MESSAGE:
            key, _sequence, time, _sent = struct.unpack("<HIQQ", record.read(22))
            if key in streams:
                yield RawMessage(streams[key], time, record.read())
        elif kind == _MCAP_CHUNK:
            record.seek(28)
            with suppress(*_DAMAGE):
                compression = _sized(record)
                data = _read(record, _number(record, 8), partial=True)
                yield from _mcap_messages(_unpacked(data, compression), schemas, streams)


def _ros1_messages(file: BinaryIO, streams: dict[bytes, Stream]) -> Iterator[RawMessage]:
    while True:
        header = _ros1_fields(_sized(file))
        kind = header[b"op"]
        data = _read(file, _number(file, 4), partial=kind == _ROS1_CHUNK)
        if kind == _ROS1_CONNECTION:
            fields = _ros1_fields(data)
            streams[header[b"conn"]] = Stream(
                header[b"topic"].decode(),
                fields[b"type"].decode().replace("/", "/msg/"),
                fields[b"message_definition"].decode(),
            )
        elif kind == _ROS1_MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            yield RawMessage(streams[header[b"conn"]], seconds * 10**9 + nanoseconds, data)
        elif kind == _ROS1_CHUNK:
            with suppress(*_DAMAGE):
                yield from _ros1_messages(_unpacked(data, header[b"compression"]), streams)


def _ros1_fields(data: bytes) -> dict[bytes, bytes]:
    file, fields = BytesIO(data), {}
    while file.tell() < len(data):
        name, _, value = _sized(file).partition(b"=")
        fields[name] = value
    return fields


def _sqlite_streams(path: Path) -> dict[int, Stream]:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
        # Without this, SQLite refuses a file that is shorter than its header says.
        database.execute("PRAGMA writable_schema = ON")
        definitions = {}
        with suppress(sqlite3.Error):
            query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
            definitions = dict(database.execute(query))
        return {
            key: Stream.of(topic, name, definitions.get(name))
            for key, topic, name in database.execute("SELECT id, name, type FROM topics")
        }


def _sqlite_messages(file: BinaryIO, streams: dict[int, Stream]) -> Iterator[RawMessage]:
    """Read the leaf pages directly: the pages that lead to them are written last, and lost first.

    The layout is described at https://www.sqlite.org/fileformat2.html.
    """
    (page_size,) = struct.unpack(">16xH", file.read(18))
    page_size = 65536 if page_size == 1 else page_size

    def page(number: int) -> bytes:
        file.seek((number - 1) * page_size)
        return _read(file, page_size)

    leaves = []
    for number in range(2, file.seek(0, SEEK_END) // page_size + 1):
        with suppress(*_DAMAGE):
            if (content := page(number))[0] == _SQLITE_TABLE_LEAF:
                first_row, _ = next(_sqlite_cells(content, page), (0, b""))
                leaves.append((first_row, number))
    for _, number in sorted(leaves):
        with suppress(*_DAMAGE):
            for _, record in _sqlite_cells(page(number), page):
                if message := _sqlite_message(record, streams):
                    yield message


def _sqlite_cells(leaf: bytes, page: Callable[[int], bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield the key and the record of each row on a leaf page."""
    (count,) = struct.unpack_from(">H", leaf, 3)
    largest, least = len(leaf) - 35, (len(leaf) - 12) * 32 // 255 - 23
    for position in struct.unpack_from(f">{count}H", leaf, 8):
        size, position = _varint(leaf, position)
        key, position = _varint(leaf, position)
        local = size if size <= largest else least + (size - least) % (len(leaf) - 4)
        local = local if local <= largest else least
        record = bytearray(leaf[position : position + local])
        link, visited = leaf[position + local : position + local + 4], set()
        while len(record) < size:
            if link in visited:
                raise ValueError("the overflow pages form a loop")
            visited.add(link)
            overflow = page(int.from_bytes(link, "big"))
            link = overflow[:4]
            record += overflow[4:]
        yield key, bytes(record[:size])


def _sqlite_message(record: bytes, streams: dict[int, Stream]) -> RawMessage | None:
    """Decode a record if it has the columns of `messages`: key, topic, time and blob."""
    start, position = _varint(record, 0)
    kinds = []
    while position < start:
        kind, position = _varint(record, position)
        kinds.append(kind)
    if len(kinds) != 4 or kinds[0] or max(kinds[1:3]) > 9 or kinds[3] < 12 or kinds[3] % 2:
        return None
    integers = []
    for kind in kinds[1:3]:
        size = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0)[kind]
        integers.append(1 if kind == 9 else int.from_bytes(record[start : start + size], "big"))
        start += size
    topic, time = integers
    return RawMessage(streams[topic], time, record[start:]) if topic in streams else None


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    while data[position] & 0x80:
        value = value << 7 | data[position] & 0x7F
        position += 1
    return value << 7 | data[position], position + 1
