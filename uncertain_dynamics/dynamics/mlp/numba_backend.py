"""The compiled back end: owns the padded state, and gives the kernel arrays that fit."""

import copy
import math

import numpy as np

from .kernel import predict_members, train_members
from .layout import LANES, OUTPUT_LANES, plan_layout, round_up
from .state import Float32, Float64, Int64, State
from .training import Training

_PREDICTION_BLOCK = 32  # rows whose activations share the L1 cache with a member's weights
_LARGEST_COUNT = 2**63 - 1


def _aligned_zeros(*shape: int) -> Float32:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + LANES, np.float32)
    start = -spare.ctypes.data // spare.itemsize % LANES
    return spare[start : start + size].reshape(shape)


class NumbaBackend:
    """An ensemble's state in the kernel's layout. `Ensemble` validates every argument."""

    def __init__(self, sizes: tuple[int, ...], state: State) -> None:
        self._sizes = sizes
        self._layout = plan_layout(sizes)
        self.write(state)

    def read(self) -> State:
        """A copy of the state."""
        parameters, first, second = (
            self._packed[:, part].take(self._layout.positions, axis=1) for part in range(3)
        )
        return State(parameters, first, second, self._steps.copy())

    def write(self, state: State) -> None:
        """Replace the state with a copy of `state`."""
        packed = _aligned_zeros(len(state.steps), 3, self._layout.length)
        packed[:, :, self._layout.positions] = np.stack(state[:3], axis=1)
        self._packed, self._steps = packed, state.steps.copy()

    def copy(self) -> "NumbaBackend":
        """An independent copy."""
        twin: NumbaBackend = copy.copy(self)
        twin._packed, twin._steps = _aligned_zeros(*self._packed.shape), self._steps.copy()
        twin._packed[:] = self._packed
        return twin

    def finite(self) -> bool:
        """Whether every parameter and moment is finite."""
        return bool(np.isfinite(self._packed).all())

    def predict(self, inputs: Float32) -> tuple[Float64, Float64]:
        """Mean and standard deviation over members, (n, n_out), for `inputs`, (n, n_in)."""
        shape = len(inputs), self._sizes[-1]
        mean, std = np.zeros(shape), np.zeros(shape)
        block = max(1, min(len(inputs), _PREDICTION_BLOCK))
        scratch = _aligned_zeros(len(self._sizes), block, self._layout.stride)
        predict_members(self._layout.table, self._packed, inputs, scratch, mean, std)
        return mean, std

    def train(self, inputs: Float32, targets: Float32, training: Training, seed: int) -> Int64:
        """Train in place, and return each member's epochs."""
        (rows, n_in), n_out = inputs.shape, targets.shape[1]
        samples = _aligned_zeros(rows, round_up(n_in + round_up(n_out, OUTPUT_LANES), LANES))
        samples[:, :n_in], samples[:, n_in : n_in + n_out] = inputs, targets
        batch_size = min(training.batch_size, rows)
        epochs = np.zeros_like(self._steps)
        # The conversions pin the argument types: any other type would compile a second kernel.
        train_members(
            self._layout.table,
            self._packed,
            self._steps,
            samples,
            _aligned_zeros(2, len(self._sizes), batch_size, self._layout.stride),
            np.zeros(rows, np.int64),
            epochs,
            float(training.learning_rate),
            float(training.weight_decay),
            int(min(training.max_epochs, _LARGEST_COUNT)),
            int(min(max(training.patience, 1), _LARGEST_COUNT)),
            seed,
        )
        return epochs
