"""A text file as lines, read afresh for each pass so that it is never held in memory."""

import os
import re
import weakref
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

from charset_normalizer import from_bytes

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.recording import Progress

MOST_BYTES = 2 * 2**30
MOST_LINES = 10_000_000
LONGEST_LINE = 2**20  # characters
_BLOCK = 2**20  # bytes
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
# A power cut leaves zeros, as UTF-16 without a byte-order mark does. Joined files have a mark each.
_INVISIBLE = "\0\x1a\ufeff\u200b"


class Lines:
    """Iterates over a file's lines, whatever their encoding and ending."""

    def __init__(self, path: Path, progress: Progress | None = None) -> None:
        self._name, self._progress = path, progress
        try:
            self._file = path if path.is_file() else self._copy_of_pipe(path)
            self._size = self._file.stat().st_size
            self._check_size()
            with self._file.open("rb") as file:
                head = file.read(_BLOCK).rstrip(bytes(range(128, 256)))  # not within a character
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
        if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
            raise InputError(f"{path} is an archive or a workbook; unpack it, or name it .xlsx")
        # Columns of numbers look like noise to the library, so its limit on that is lifted, and
        # its ranking counts only after this: text that is valid UTF-8 is never anything else.
        matches = from_bytes(head, cp_isolation=_ENCODINGS, threshold=10)
        match = min(matches, key=lambda each: each.encoding != "utf_8", default=None)
        if match is None or re.search("[\x01-\x08]", str(match)[:1000]):
            raise InputError(
                f"{path} is not a text file; give a table, a bag, or a .mat, .BIN, .tlog or "
                ".ulg file"
            )
        self._encoding = match.encoding

    def __iter__(self) -> Iterator[str]:
        with self._file.open(encoding=self._encoding, errors="replace") as file:
            while block := file.read(_BLOCK) + file.readline(LONGEST_LINE + 1):
                for character in _INVISIBLE:
                    block = block.replace(character, "")
                lines = block.removesuffix("\n").split("\n")
                if len(lines[-1]) > LONGEST_LINE:
                    raise InputError(
                        f"{self._name} has a line of over {LONGEST_LINE:,} characters; "
                        "give a table with one row per line"
                    )
                yield from lines
                if self._progress:
                    self._progress(os.lseek(file.fileno(), 0, os.SEEK_CUR) / self._size)

    def _check_size(self) -> None:
        cure = "split it, or export fewer columns or rows"
        if self._size > MOST_BYTES:
            raise InputError(f"{self._name} is over {MOST_BYTES / 2**30:g} GiB; {cure}")
        if self._size <= MOST_LINES:
            return
        count = 0
        with self._file.open("rb") as file:
            for block in iter(partial(file.read, _BLOCK), b""):
                count += block.count(b"\n") or block.count(b"\r")
                if count > MOST_LINES:
                    raise InputError(f"{self._name} has over {MOST_LINES:,} lines; {cure}")

    def _copy_of_pipe(self, path: Path) -> Path:
        with path.open("rb") as pipe, NamedTemporaryFile(delete=False) as copy:
            weakref.finalize(self, Path(copy.name).unlink, missing_ok=True)
            while copy.tell() <= MOST_BYTES and (block := pipe.read(_BLOCK)):
                copy.write(block)
        return Path(copy.name)
