"""The ensemble's store of training samples."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.core.arrays import Floats


@dataclass(frozen=True)
class Buffer:
    """Samples, oldest first. The `targets` are accelerations."""

    inputs: Annotated[Floats, shaped(None, "channels")]
    targets: Annotated[Floats, shaped("inputs", "velocities")]

    def __len__(self) -> int:
        return len(self.inputs)

    def with_sample(self, inputs: Floats, target: Floats, evict: int | None = None) -> "Buffer":
        """Return the buffer with one more sample, and without the one at `evict`."""
        gone = len(self) if evict is None else evict
        return Buffer(
            np.concatenate([self.inputs[:gone], self.inputs[gone + 1 :], [inputs]]),
            np.concatenate([self.targets[:gone], self.targets[gone + 1 :], [target]]),
        )
