"""Writing files so that none is destroyed, by a crash or by a command that did not write it.

A hidden list in each folder holds the command and the SHA-256 of every result that was written
there. A file is a command's own only while it still has that content.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

from uncertain_dynamics.core.errors import InputError

_LIST = ".uncertain-dynamics-results"


def may_replace(path: Path, command: str) -> bool:
    """Whether nothing is at `path` but an empty file, or what `command` last wrote there."""
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file():
        return False
    if not path.stat().st_size:
        return True
    listed = path.with_name(_LIST)
    return listed.is_file() and _entry(path, command) in listed.read_bytes().splitlines()


def require_replaceable(path: Path, command: str) -> None:
    """Refuse a path that `command` may not replace. Call it before any long work."""
    if not may_replace(path, command):
        cause = "is a folder" if path.is_dir() else f"{command} did not write it, or it was changed"
        raise InputError(f"{path} exists already, and {cause}; move it away or choose another name")


def write_result(file: Path, content: bytes, command: str) -> None:
    """Write a file and any folders that it lacks, in place of nothing but an earlier result."""
    require_replaceable(file, command)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, content)
    claim(file, command)


def claim(file: Path, command: str) -> None:
    """List a file as the result of `command`."""
    entry = _entry(file, command)
    name = entry[: entry.index(b" ") + 1]
    with file.with_name(_LIST).open("a+b") as listed:
        fcntl.flock(listed, fcntl.LOCK_EX)  # Commands may run side by side, as under `make -j`.
        listed.seek(0)
        others = [line for line in listed.read().splitlines() if not line.startswith(name)]
        listed.truncate(0)
        listed.write(b"\n".join([*others, entry, b""]))


def set_aside(path: Path) -> Path:
    """Rename NAME.csv to the first of NAME.kept-1.csv, and so on, that is free, and return it."""
    free = (each for each in numbered(path, ".kept-") if not os.path.lexists(each))
    return path.rename(next(free))


def numbered(path: Path, joint: str) -> Iterator[Path]:
    """Yield `path` with `joint` and 1, 2, 3 and so on before its suffix."""
    return (path.with_stem(f"{path.stem}{joint}{number}") for number in count(1))


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file so that a crash or a full disk leaves the old one as it was."""
    partial = path.with_name(f".{path.name}.{uuid4().hex[:8]}.partial")
    try:
        with partial.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)  # The new name must survive a power cut too.
        finally:
            os.close(folder)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def _entry(file: Path, command: str) -> bytes:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(2**20):  # It may be a recording of any size.
            digest.update(block)
    return f"{quote(os.fsencode(file.name))} {command} {digest.hexdigest()}".encode()
