"""The checkpoint format: a zip archive of `header.json` and .npy arrays. It holds no pickle.

The header has `kind`, `version` and `state`, a JSON tree in which {"$array": NAME} stands for an
array. Zip's checksums cover every member. An older version is migrated as it is read. A node's
automatic checkpoint also has the member `origin`, which says what warm start it came after.
"""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar

import numpy as np

from uncertain_dynamics.checkpoints.codec import State
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.outputs import write_atomically

VERSION = 3
LARGEST_CHECKPOINT = 1024 * 2**20  # bytes, unpacked

File: TypeAlias = str | os.PathLike[str] | IO[bytes]
# For each format that a kind has left, what changes its state, in place, into the next format's.
Migrations: TypeAlias = Mapping[int, Callable[[State], None]]
_Model = TypeVar("_Model")
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    RuntimeError,
    TypeError,
    ValueError,
    zlib.error,
)


def write_checkpoint(file: File, kind: str, state: State) -> None:
    """Store a tree of dicts, lists, scalars and numeric arrays, whole or not at all."""
    content = pack(kind, state)
    if isinstance(file, str | os.PathLike):
        write_atomically(Path(file), content)
    else:
        file.write(content)


def pack(kind: str, state: State) -> bytes:
    """Return a checkpoint's bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:

        def store(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            if not isinstance(value, np.ndarray):
                raise TypeError(f"a checkpoint cannot hold a {type(value).__name__}")
            name = f"{len(archive.filelist)}.npy"
            with archive.open(name, "w") as member:
                np.lib.format.write_array(member, value, allow_pickle=False)
            return {"$array": name}

        header = json.dumps({"kind": kind, "version": VERSION, "state": state}, default=store)
        archive.writestr(zipfile.ZipInfo("header.json"), header)
    return content.getvalue()


def with_origin(content: bytes, origin: str) -> bytes:
    """Return a checkpoint's bytes with an origin added."""
    with zipfile.ZipFile(extended := io.BytesIO(content), "a") as archive:
        archive.writestr(zipfile.ZipInfo("origin"), origin)
    return extended.getvalue()


def origin_of(file: Path) -> str | None:
    """Return a checkpoint's origin, unless it has none or is damaged."""
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.read("origin").decode()
    except (zipfile.BadZipFile, OSError, *_DAMAGE):
        return None


def read_checkpoint(
    file: File | bytes,
    kind: str,
    build: Callable[[State], _Model],
    migrations: Migrations | None = None,
) -> _Model:
    """Return `build(state)`. Whatever is wrong with the file or its state raises InputError."""
    name = os.fspath(file) if isinstance(file, str | os.PathLike) else "the checkpoint"
    source = io.BytesIO(file) if isinstance(file, bytes | bytearray | memoryview) else file
    try:
        with zipfile.ZipFile(source) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_CHECKPOINT:
                raise InputError(f"it is larger than the limit of {LARGEST_CHECKPOINT >> 20} MiB")
            if "header.json" not in archive.namelist():
                raise InputError("it is no checkpoint of uncertain_dynamics")
            header = json.loads(archive.read("header.json"), object_hook=_Arrays(archive))
        if header["kind"] != kind:
            raise InputError(f"it holds a {header['kind']}, not a {kind}")
        if header["version"] > VERSION:
            raise InputError(f"its format, {header['version']}, needs a newer release")
        if header["version"] < 1:
            raise ValueError(f"there is no format {header['version']}")
        for version, migrate in sorted((migrations or {}).items()):
            if version >= header["version"]:
                migrate(header["state"])
        return build(header["state"])
    except InputError as error:
        cause = str(error)
    except zipfile.BadZipFile as error:
        cause = f"it is truncated, damaged or no checkpoint ({error})"
    except OSError as error:
        cause = error.strerror or f"it is damaged ({error})"
    except _DAMAGE as error:
        cause = f"it is damaged ({type(error).__name__}: {error})"
    raise InputError(f"cannot load {name}: {cause}")


class _Arrays:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def __call__(self, node: dict[str, Any]) -> Any:
        if node.keys() != {"$array"}:
            return node
        member = io.BytesIO(self._archive.read(node["$array"]))
        return np.lib.format.read_array(member, allow_pickle=False)
