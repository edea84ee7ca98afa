"""A source's samples as arrays, and the ways to split them."""

from array import array
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.recording import Recording, note_once
from uncertain_dynamics.signals.frames import mirror_notes
from uncertain_dynamics.signals.sampler import Sampler
from uncertain_dynamics.signals.types import Sample
from uncertain_dynamics.signals.wiring import Wiring


@dataclass(frozen=True)
class Dataset:
    """Samples in time order: `stamp` (ns) and `segment` are (n,), the rest (n, channels)."""

    stamp: NDArray[np.int64]
    segment: NDArray[np.int64]
    velocity: Floats
    thrust: Floats
    context: Floats
    acceleration: Floats

    def __len__(self) -> int:
        return len(self.segment)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Dataset":
        return Dataset(**{name: values[rows] for name, values in vars(self).items()})

    @property
    def inputs(self) -> Floats:
        """Velocity, thrust and context side by side, (n, inputs)."""
        return np.hstack([self.velocity, self.thrust, self.context])

    def thesis_split(self) -> tuple["Dataset", "Dataset", "Dataset"]:
        """Return the thesis's interleaved training, validation and test rows (60/20/20)."""
        rows = np.arange(1, len(self))
        rest = np.delete(rows, np.s_[1::5])
        return self[np.delete(rest, np.s_[1::4])], self[rest[1::4]], self[rows[1::5]]


def read_dataset(
    recording: Recording,
    configuration: Configuration,
    on_sample: Callable[[Sample], None] = lambda sample: None,
) -> tuple[Dataset, Counter[str]]:
    """Pass a recording through the sampler's code. Also return what was dropped, by reason."""
    sampler = Sampler(wiring := Wiring(configuration))
    stamps, segments, values = array("q"), array("q"), array("d")
    for sample in sampler.run(recording.readings()):
        on_sample(sample)
        stamps.append(sample.stamp)
        segments.append(sample.segment)
        for part in (sample.velocity, sample.thrust, sample.context, sample.acceleration):
            values.frombytes(part.tobytes())
    dropped = recording.dropped + sampler.dropped
    note_once(recording.notes, *sampler.notes)
    recording.problems[:] = sampler.problems
    if not segments:
        causes = [f"{count} {reason}" for reason, count in dropped.most_common()]
        causes += [f"'{topic}' is on another clock" for topic in sampler.clock_offsets]
        empty = f"{recording.name} yields no sample ({', '.join(causes) or 'too short'})"
        raise InputError("; ".join([empty, *sampler.notes]))
    parts = np.split(np.frombuffer(values).reshape(len(segments), -1), wiring.edges, axis=1)
    dataset = Dataset(np.array(stamps, np.int64), np.array(segments, np.int64), *parts)
    note_once(recording.notes, *mirror_notes(configuration, dataset.inputs, dataset.acceleration))
    return dataset, dropped
