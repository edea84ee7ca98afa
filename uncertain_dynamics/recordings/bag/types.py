"""Decoding of a bag's messages, with types from the bag, the user's files or standard ROS."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rosbags.interfaces import Nodetype
from rosbags.interfaces.typing import Typesdict
from rosbags.serde import SerdeError
from rosbags.typesys import (
    Stores,
    TypesysError,
    get_types_from_idl,
    get_types_from_msg,
    get_typestore,
)
from rosbags.typesys.store import Typestore

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.paths import user_path
from uncertain_dynamics.recordings.bag.salvage import RawMessage, Stream
from uncertain_dynamics.recordings.bag.storage import BagStorage
from uncertain_dynamics.recordings.bag.zstandard import zstd

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# rclpy's `serialize_message` adds these for empty arrays. In a custom type they may be a field.
_SPARE_BYTES = 0, 4, 8
_IDL_HEADING = re.compile(r"^=+\nIDL: .*\n", re.MULTILINE)
_IDL_DIRECTIVE = re.compile(r"^[ \t]*#.*$", re.MULTILINE)


class Decoder:
    """Turns a bag's serialised messages into objects. A type is resolved when it is first needed.

    Without `message_files`, those in the bag's folder and beside it are used.
    """

    def __init__(self, bag: BagStorage, message_files: Sequence[str]) -> None:
        self._ros1 = ros1 = bag.is_ros1
        folder = bag.path.absolute() if bag.path.is_dir() else bag.path.absolute().parent
        nearby = sorted(filter(Path.is_file, [*folder.glob("*.msg"), *folder.parent.glob("*.msg")]))
        self._files = [file for name in message_files for file in _message_files(name)] or nearby
        self._standard = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.LATEST).fielddefs
        self._stores: dict[Stream, Typestore] = {}

    def decode(self, raw: RawMessage) -> Any:
        """Return the message. Bad bytes raise RejectedError, and an unknown type InputError."""
        stream, _, data = raw
        if stream not in self._stores:
            self._stores[stream] = self._store(stream)
        store = self._stores[stream]
        try:
            if self._ros1:
                return store.deserialize_ros1(data, stream.type)
            # Known by its magic, since a bag may have lost the metadata that says so.
            if data[:4] == _ZSTD_MAGIC:
                data = zstd.decompress(data)
            for spare in _SPARE_BYTES if stream.type in self._standard else ():
                with suppress(SerdeError):
                    return store.deserialize_cdr(data[: len(data) - spare], stream.type)
            return store.deserialize_cdr(data, stream.type)
        except (SerdeError, zstd.ZstdError, AssertionError, IndexError, OverflowError):
            raise RejectedError(
                "undecodable",
                f"the bytes do not fit the definition of {stream.type}; "
                "list the version that was recorded under message_files",
            ) from None

    def _store(self, stream: Stream) -> Typestore:
        # One store per stream, so that two versions of a type cannot clash.
        known, needed, pending = _embedded_types(stream), {}, [stream.type]
        while pending:
            name = pending.pop()
            if name in needed:
                continue
            if name not in known:
                known = self._from_files(name) | known
            if (definition := known.get(name) or self._standard.get(name)) is None:
                raise InputError(
                    f"the bag does not define {name}, which {stream.topic} needs; "
                    f"list {name.rpartition('/')[2]}.msg under message_files in the configuration"
                )
            needed[name] = definition
            pending += _nested_types(definition[1])
        store = get_typestore(Stores.EMPTY)
        store.register({name: needed[name] for name in needed.keys() - store.fielddefs.keys()})
        return store

    def _from_files(self, name: str) -> Typesdict:
        package, short = name.partition("/")[0], name.rpartition("/")[2]
        files = [file for file in self._files if file.stem == short]
        # A file outside its package's folder stands for any custom type of its name.
        own = [file for file in files if package in file.absolute().parts[-3:-1]]
        files = own or ([] if name in self._standard else files)
        if not files:
            return {}
        try:
            texts = {file.read_text("utf-8-sig", errors="replace") for file in files}
            types = get_types_from_msg(min(texts), name)
        except (OSError, TypesysError):
            raise InputError(f"{files[0]} is not a readable .msg file; check its text") from None
        if len(texts) > 1:
            names = " and ".join(map(str, files))
            raise InputError(f"{names} could all be {name}; list only one under message_files")
        return types


def _message_files(name: str) -> list[Path]:
    path = user_path(name)
    files = sorted(path.rglob("*.msg")) if path.is_dir() else [path]
    if not files or not files[0].is_file():
        raise InputError(f"no .msg file at {path.absolute()}; correct message_files")
    return files


def _embedded_types(stream: Stream) -> Typesdict:
    """Parse the bag's own definition. If that fails, the other sources may still have one."""
    types: Typesdict = {}
    with suppress(TypesysError):
        if _IDL_HEADING.match(stream.definition):
            for text in _IDL_HEADING.split(stream.definition)[1:]:
                # The types that it includes follow it in the definition.
                types |= get_types_from_idl(_IDL_DIRECTIVE.sub("", text))
        elif stream.definition.strip():
            types = get_types_from_msg(stream.definition, stream.type)
    return types


def _nested_types(fields: Any) -> Iterator[str]:
    for _, (kind, detail) in fields:
        if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE):
            kind, detail = detail[0]
        if kind == Nodetype.NAME:
            yield detail
