"""A recording as the learner node would receive it: samples, each with the motion before it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.recordings.dataset import Dataset
from uncertain_dynamics.recordings.log import measured_rows
from uncertain_dynamics.signals.types import SECOND, Motion, Sample

_RESTART_GAP = 10.0  # s, put where the clock steps back


class SampledLog:
    """Samples in the order in which they came.

    Attributes:
        samples: For the learner.
        table: The same samples as arrays.
        seconds: Of each since the first of the whole recording, (n,). They never fall.
    """

    def __init__(
        self, samples: Sequence[Sample], table: Dataset, seconds: Floats | None = None
    ) -> None:
        self.samples, self.table = samples, table
        if seconds is None:
            steps = np.diff(table.stamp, prepend=table.stamp[:1]) / SECOND
            seconds = np.cumsum(np.where(steps < 0, _RESTART_GAP, steps))
        self.seconds = seconds

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, rows: slice) -> "SampledLog":
        return SampledLog(self.samples[rows], self.table[rows], self.seconds[rows])

    @property
    def duration(self) -> float:
        """Seconds of data, gaps aside."""
        return float(np.diff(self.seconds)[np.diff(self.table.segment) == 0].sum())

    @cached_property
    def motion(self) -> Motion:
        """The unfiltered rows with a velocity, timed like `seconds`. There must be a sample."""
        pairs = zip(self.samples, self.seconds, strict=True)
        return measured_rows([_motion_of(*each) for each in pairs])


def _motion_of(sample: Sample, seconds: float) -> Motion:
    if sample.motion is None:
        rows = sample.velocity[None], sample.thrust[None], sample.context[None]
        return Motion(np.array([seconds]), *rows, None)
    return sample.motion._replace(time=sample.motion.time - sample.stamp / SECOND + seconds)
