"""Splits an autopilot's log into its records, and finds the next sound one after any damage.

pymavlink and pyulog decode the records. Left to walk a damaged file, they stop early or hang.
"""

import re
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, ClassVar

from uncertain_dynamics.recordings.recording import Progress

_USUAL_TAIL = 528  # Bytes of padding, or of a record cut by power-off, that may end a sound log.
_ERASED = (b"\0\0", b"\xff\xff")
_RECORDS_PER_REPORT = 5000


class Records(ABC):
    """Iterates over the decoded records of the `wanted` types.

    Attributes:
        types: The names of all types seen so far.
        damaged: How many stretches of the file have been skipped.
    """

    START: ClassVar[re.Pattern[bytes]]  # enough of a record to tell its length

    def __init__(self, path: Path, wanted: set[str], progress: Progress | None) -> None:
        self.path, self.wanted, self._progress = path, wanted, progress
        self.types: set[str] = set()
        self.damaged = 0

    @abstractmethod
    def length(self, start: bytes) -> int:
        """Return the length in bytes of the record that starts so."""

    @abstractmethod
    def decode(self, record: bytes) -> Any:
        """Return a record's content, or None if it is not wanted. Raise if it is damaged."""

    def is_whole(self, data: mmap, begin: int, end: int, in_step: bool) -> bool:
        """Whether these bytes are one record. It is `in_step` if a sound one ends at `begin`."""
        following = self.START.search(data, end)
        if following is None or following.start() == end:
            return end <= len(data)
        # Damage follows, and must not have begun inside it.
        is_cut_short = self.START.search(data, begin + 1, end) is not None
        return in_step and not is_cut_short and data[end - 1 : end + 1] not in _ERASED

    def __iter__(self) -> Iterator[Any]:
        with self.path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
            sound_until = position = count = 0
            while start := self.START.search(data, position):
                begin, position = start.start(), start.start() + 1
                try:
                    end = begin + self.length(start[0])
                    if not self.is_whole(data, begin, end, begin == sound_until):
                        continue
                    decoded = self.decode(data[begin:end])
                except (LookupError, ValueError, struct.error):
                    continue
                self.damaged += begin > sound_until
                sound_until = position = end
                if decoded is not None:
                    yield decoded
                count += 1
                if self._progress and count % _RECORDS_PER_REPORT == 0:
                    self._progress(end / len(data))
            self.damaged += len(data) - sound_until > _USUAL_TAIL
