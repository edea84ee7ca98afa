"""A bounded store of training samples."""

import numpy as np

from uncertain_dynamics.core.arrays import Floats


class Buffer:
    """Up to `capacity` samples, oldest first: `inputs` (n, inputs), `targets` (n, outputs)."""

    def __init__(self, capacity: int, n_inputs: int, n_outputs: int) -> None:
        self.capacity = capacity
        self.inputs: Floats = np.empty((0, n_inputs))
        self.targets: Floats = np.empty((0, n_outputs))

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def full(self) -> bool:
        """Whether a new sample needs an old one to make room."""
        return len(self) >= self.capacity

    def add(self, inputs: Floats, target: Floats, evict: int | None = None) -> None:
        """Append one sample, dropping the one at `evict`.

        The arrays are replaced, never written to, so a retraining can keep reading the old ones.
        """
        gone = len(self) if evict is None else evict
        self.inputs = np.concatenate([self.inputs[:gone], self.inputs[gone + 1 :], [inputs]])
        self.targets = np.concatenate([self.targets[:gone], self.targets[gone + 1 :], [target]])
