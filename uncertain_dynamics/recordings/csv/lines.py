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
_BLOCK = 2**20
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252", "latin_1"]
# A power cut leaves zeros, and joined files have a byte-order mark each.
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
                head = file.read(_BLOCK) + file.readline(_BLOCK)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
        if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
            raise InputError(
                f"{path} is a workbook or an archive; export or unpack it as a CSV file"
            )
        head = _before_damage(head)
        # Columns of numbers look like noise to the library, so its limit on that is lifted, and
        # its ranking counts only after this: text that is valid UTF-8 is never anything else.
        matches = from_bytes(head, cp_isolation=_ENCODINGS, threshold=10)
        match = min(matches, key=lambda each: each.encoding != "utf_8" or 0 in head, default=None)
        if match is None or re.search("[\x01-\x08]", str(match)[:1000]):
            raise InputError(
                f"{path} is not a text file; give a table, a bag, or a .mat, .BIN, .tlog or "
                ".ulg file"
            )
        self._encoding = match.encoding

    def __iter__(self) -> Iterator[str]:
        rest = ""
        with self._file.open(encoding=self._encoding, errors="replace", newline="") as file:
            while block := file.read(_BLOCK):
                for character in _INVISIBLE:
                    block = block.replace(character, "")
                text = rest + block
                # A carriage return at the end may belong to a line feed in the next block.
                whole = text.rstrip("\r")
                *lines, rest = (
                    re.split(r"\r{0,2}\n|\r", whole) if "\r" in whole else whole.split("\n")
                )
                rest += text[len(whole) :][:2]
                if max(map(len, [rest, *lines[:1]])) > LONGEST_LINE:
                    raise InputError(
                        f"{self._name} has a line of over {LONGEST_LINE:,} characters; "
                        "give a table with one row per line"
                    )
                yield from lines
                if self._progress:
                    self._progress(os.lseek(file.fileno(), 0, os.SEEK_CUR) / self._size)
        yield rest.rstrip("\r")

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


def _before_damage(head: bytes) -> bytes:
    """Cut at the zeros that a power cut leaves, but not within a wide character."""
    text = head.partition(bytes(8))[0].rstrip(b"\0")
    return text + bytes(-len(text) % 4) if 0 in text else text
