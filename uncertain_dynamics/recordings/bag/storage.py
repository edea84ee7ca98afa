"""The files of a bag, as topics and serialised messages. Nothing here needs a message's type."""

import re
import shutil
import sqlite3
import tempfile
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection
from rosbags.rosbag2.storage_mcap import McapReader

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.bag.order import clock_went_back
from uncertain_dynamics.recordings.bag.parts import (
    STORAGE_FILE,
    bag_names,
    is_storage,
    storage_files,
)
from uncertain_dynamics.recordings.bag.salvage import RawMessage, Stream, salvage
from uncertain_dynamics.recordings.bag.zstandard import zstd
from uncertain_dynamics.recordings.recording import note_once
from uncertain_dynamics.recordings.sheets.headings import natural_order


class _Part(NamedTuple):
    name: str
    path: Path
    indexed: bool


class BagStorage:
    """A ROS 2 or ROS 1 bag: a folder, its `metadata.yaml`, or one storage file.

    Attributes:
        streams: The number of messages of each topic and type.
        custom_data: The metadata's entry of that name.
        notes: Damage found so far, one line each.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.parent if path.name == "metadata.yaml" else path
        self.streams: Counter[Stream] = Counter()
        self.custom_data: dict[str, str] = {}
        self.notes: list[str] = []
        try:
            self._parts = [self._open(file) for file in self._files()]
        except OSError as error:
            raise InputError(
                f"cannot read {error.filename or path}: {error.strerror}; check the path, its "
                "permissions and the space in the temporary folder"
            ) from None
        if not self.streams and not any(part.indexed for part in self._parts):
            raise InputError(
                f"{path} is damaged or is no bag: no message is readable; copy or record it again"
            )
        self.is_ros1 = self._parts[0].path.suffix == ".bag"

    def messages(self, topics: Collection[str] | None = None) -> Iterator[RawMessage]:
        """Yield the messages of some or all topics, in recorded order."""
        for part in self._parts:
            reached = -1
            if part.indexed:
                try:
                    for raw in _indexed_messages(part.path, topics):
                        reached = raw.time
                        yield raw
                    continue
                except Exception:  # rosbags passes on whatever its decoders raise on bad bytes
                    note = f"{part.name} is damaged; the unreadable messages are left out"
                    note_once(self.notes, note)
            for raw in salvage(part.path):
                if raw.time > reached and (topics is None or raw.stream.topic in topics):
                    yield raw

    def _files(self) -> list[Path]:
        self.path.stat()
        folder = self.path if self.path.is_dir() else self.path.parent
        listed, custom_data = _read_metadata(folder)
        if self.path == folder or self.path.name in listed:
            self.custom_data = custom_data
        if self.path != folder:
            if not is_storage(self.path):
                raise InputError(f"{self.path} is no bag; give a folder, .mcap, .db3 or .bag file")
            return [self.path]
        present = {file.name for file in folder.iterdir() if is_storage(file)}
        if not present:
            raise InputError(f"{folder} has no .mcap, .db3 or .bag file; give the bag's own folder")
        if names := [name for name in listed if name in present]:
            if lost := [name for name in listed if name not in present]:
                self.notes.append(f"{', '.join(lost)} of this bag cannot be found; left out")
            stems = {name.removesuffix(".zstd") for name in names}
            if others := sorted(n for n in present if n.removesuffix(".zstd") not in stems):
                self.notes.append(
                    f"left out: {', '.join(others)}: not in the bag's metadata.yaml; "
                    "name it as a source to read it"
                )
            return [folder / name for name in names]
        files = storage_files([folder / name for name in sorted(present, key=natural_order)])
        if len(bag_names(files)) > 1:
            several = ", ".join(file.name for file in files)
            raise InputError(f"{folder} holds several bags ({several}); give one of them")
        if ".bag" not in files[0].name:
            self.notes.append("no usable metadata.yaml: the files are read in numerical order")
        return files

    def _open(self, file: Path) -> _Part:
        file.open("rb").close()
        path = self._plain_file(file)
        try:
            with _reader(path) as reader:
                counts = [(_stream(c), c.msgcount) for c in reader.connections]
                indexed = not clock_went_back(path, reader)
            if not indexed:
                self.notes.append(
                    f"the clock goes back in {file.name}; it is read as it was written"
                )
        except Exception as error:  # rosbags passes on whatever its decoders raise on bad bytes
            counts = list(Counter(raw.stream for raw in salvage(path)).items())
            indexed = False
            # It also trips over the encoding that a recorder gives to a type it has no text for.
            if error.args != ("unknown",):
                total = sum(count for _, count in counts)
                self.notes.append(
                    f"{file.name} is truncated or damaged; {total} messages are readable"
                )
        for stream, count in counts:
            self.streams[stream] += count
        return _Part(file.name, path, indexed)

    def _plain_file(self, file: Path) -> Path:
        """Return an uncompressed file with a name that rosbags takes, and nothing in a journal."""
        kind = re.sub(STORAGE_FILE, r".\1", file.name).lower()
        journal = file.with_name(f"{file.name}-wal")
        has_journal = journal.is_file() and journal.stat().st_size > 0
        # rosbags puts the path into a URI unescaped.
        if file.suffix == kind and not has_journal and not re.search("[?#%]|^//", str(file)):
            return file
        copy = Path(tempfile.mkdtemp(dir=self._scratch), f"part{kind}")
        if file.suffix == ".zstd":
            cut_short = suppress(EOFError, zstd.ZstdError)
            with zstd.open(file) as packed, copy.open("wb") as unpacked, cut_short:
                while block := packed.read1(2**16):
                    unpacked.write(block)
        elif has_journal:
            shutil.copyfile(file, copy)
            shutil.copyfile(journal, f"{copy}-wal")
            with suppress(sqlite3.Error), closing(sqlite3.connect(copy)) as database:
                database.execute("PRAGMA journal_mode = DELETE")
        else:
            copy.symlink_to(file.absolute())
        return copy

    @cached_property
    def _scratch(self) -> str:
        folder = tempfile.mkdtemp(prefix="uncertain_dynamics_")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder


def _read_metadata(folder: Path) -> tuple[list[str], dict[str, str]]:
    """Return the names of the storage files and the custom data, if the metadata has them."""
    try:
        content: Any = yaml.safe_load((folder / "metadata.yaml").read_bytes())
        metadata = content["rosbag2_bagfile_information"]
        names = [Path(name).name for name in metadata["relative_file_paths"]]
        return names, dict(metadata.get("custom_data") or {})
    except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError):
        return [], {}


def _reader(path: Path) -> rosbag1.Reader | rosbag2.Reader:
    return rosbag1.Reader(path) if path.suffix == ".bag" else rosbag2.Reader(path)


def _stream(connection: Connection) -> Stream:
    return Stream.of(connection.topic, connection.msgtype, connection.msgdef.data)


def _indexed_messages(path: Path, topics: Collection[str] | None) -> Iterator[RawMessage]:
    with _reader(path) as reader:
        wanted = [c for c in reader.connections if topics is None or c.topic in topics]
        if not wanted:
            return
        streams = {connection.id: _stream(connection) for connection in wanted}
        messages, mcap = reader.messages(wanted), getattr(reader, "storage", None)
        if isinstance(mcap, McapReader) and not any(c.message_index_offsets for c in mcap.chunks):
            # The recorder's fastest settings write no index, and not quite in order of time.
            messages = mcap.messages_scan(wanted)
        for connection, time, data in messages:
            yield RawMessage(streams[connection.id], time, data)
