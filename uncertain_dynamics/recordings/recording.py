"""What every source of recorded or simulated data provides."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from uncertain_dynamics.signals.types import Reading

# Is told which share of a long read is done, from 0 to 1.
Progress = Callable[[float], None]


def note_once(notes: list[str], *lines: str) -> None:
    """Add the lines that the notes lack, since a source may be read several times."""
    known = set(notes)
    notes += [line for line in dict.fromkeys(lines) if line not in known]


@dataclass(frozen=True)
class Recording:
    """An opened source.

    Attributes:
        name: How to call it in logs and reports.
        implied: Signal settings that the source settles, to lay over the user's: `acceleration`
            (never `auto`), and names that the user left unset, such as a file's thrusters.
            Opening the source again with them laid over gives the same readings.
        length: Roughly how many readings one pass yields, for progress.
        readings: Starts a pass in recorded order. The readings follow the wiring of the user's
            settings with `implied` laid over.
        notes: What the user should know, one line each: assumptions and damage found.
        dropped: Rows or messages left out by the latest pass so far, by reason.
        files: The files and bags' folders that the source came to.
        problems: Those of the notes that the sampler still held to be wrong at the end of a pass.
        applied: The channel entries that its values have been through, as in a converted bag.
        places: The column or the field that feeds each signal, in words.
    """

    name: str
    implied: dict[str, Any]
    length: int
    readings: Callable[[], Iterator[Reading]]
    notes: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    files: Sequence[Path] = ()
    problems: list[str] = field(default_factory=list)
    applied: dict[str, dict[str, Any]] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)

    def reporting(self, progress: Progress) -> "Recording":
        """Return the same recording, whose passes tell how far they are."""

        def readings() -> Iterator[Reading]:
            for count, reading in enumerate(self.readings()):
                if count % 1000 == 0:
                    progress(count / max(self.length, 1))
                yield reading

        return replace(self, readings=readings)
