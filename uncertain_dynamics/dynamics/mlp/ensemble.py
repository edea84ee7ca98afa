"""The ensemble's interface: validation, initialisation and the choice of back end."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .numba_backend import NumbaBackend
from .shuffle import shuffle
from .state import Float32, Float64, Int64, State, block_lengths, split_layers
from .training import Training

if TYPE_CHECKING:
    from .torch_backend import TorchBackend


def runnable(backend: str, device: str) -> tuple[str, str]:
    """Return this back end and device if they work here, or else the nearest pair that does."""
    if backend != "torch":
        return backend, device
    try:
        from . import torch_backend
    except ImportError:
        return "numba", "cpu"
    try:
        torch_backend.device_named(device)
    except ValueError:
        return backend, "cpu"
    return backend, device


class Ensemble:
    """Independent ReLU networks of one shape, each with its own Adam state, in float32.

    `sizes` is (n_in, hidden..., n_out). Weights start Glorot-uniform and biases at zero. Any number
    of threads may predict at once, but not while another trains: let them use a `copy`.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        members: int,
        rng: np.random.Generator,
        *,
        backend: Literal["numba", "torch"] = "numba",
        device: str = "cpu",
    ) -> None:
        if len(sizes) < 3 or min(sizes) < 1:
            raise ValueError(f"sizes must be positive and include a hidden layer, not {sizes}")
        if members < 1:
            raise ValueError(f"members must be at least 1, not {members}")
        if backend not in ("numba", "torch"):
            raise ValueError(f"backend must be 'numba' or 'torch', not {backend!r}")
        if backend == "numba" and device != "cpu":
            raise ValueError(f"the numba back end runs on 'cpu' only; use torch for {device!r}")
        self._sizes = tuple(int(size) for size in sizes)
        self._members = members

        parameters, first, second = np.zeros((3, *self._state_shape()), np.float32)
        for weights, _ in split_layers(parameters, self._sizes):
            limit = math.sqrt(6 / sum(weights.shape[1:]))
            weights[:] = rng.uniform(-limit, limit, weights.shape)
        state = State(parameters, first, second, np.zeros(members, np.int64))

        self._backend: NumbaBackend | TorchBackend
        if backend == "numba":
            self._backend = NumbaBackend(self._sizes, state)
        else:
            from . import torch_backend  # torch is heavy for a vehicle

            self._backend = torch_backend.TorchBackend(self._sizes, state, device)

    def predict(self, inputs: ArrayLike) -> tuple[Float64, Float64]:
        """Mean and population standard deviation over members: (n, n_in) -> two (n, n_out)."""
        return self._backend.predict(_matrix("inputs", inputs, self._sizes[0]))

    def train(self, inputs: ArrayLike, targets: ArrayLike, training: Training, seed: int) -> Int64:
        """Go on training on `inputs`, (n, n_in), and `targets`, (n, n_out), in place.

        Each member shuffles the rows anew in each epoch, as `seed` decides, stops on its own
        training loss and keeps its last weights. Returns the epochs that each ran, (members,).
        """
        inputs = _matrix("inputs", inputs, self._sizes[0])
        targets = _matrix("targets", targets, self._sizes[-1])
        if len(inputs) != len(targets) or len(inputs) == 0:
            raise ValueError(
                "training needs a target for each input, and at least one, "
                f"not {len(inputs)} inputs and {len(targets)} targets"
            )
        return self._backend.train(inputs, targets, training, int(seed) % 2**63)

    def copy(self) -> "Ensemble":
        """An independent copy, Adam state included."""
        twin: Ensemble = copy.copy(self)
        twin._backend = self._backend.copy()
        return twin

    def layers(self) -> list[tuple[Float32, Float32]]:
        """Each layer's weights (members, fan_in, fan_out) and biases (members, fan_out), copied."""
        layers = split_layers(self._backend.read().parameters, self._sizes)
        return [(weights.copy(), biases.copy()) for weights, biases in layers]

    def state(self) -> dict[str, NDArray[Any]]:
        """A copy of everything learnt, the same for either back end: the fields of `State`."""
        return self._backend.read()._asdict()

    def restore(self, state: Mapping[str, ArrayLike]) -> None:
        """Take over a `state()` of an equally shaped ensemble, or raise and change nothing."""
        if missing := [name for name in State._fields if name not in state]:
            raise ValueError(f"the ensemble's state lacks {', '.join(missing)}")
        parameters, first, second = (
            _shaped(name, state[name], self._state_shape(), np.float32)
            for name in State._fields[:3]
        )
        steps = _shaped("steps", state["steps"], (self._members,), np.int64)
        if (steps < 0).any() or (second < 0).any():
            raise ValueError("steps and second_moments must not be negative")
        self._backend.write(State(parameters, first, second, steps))

    def finite(self) -> bool:
        """Whether every parameter and moment is finite; false once training has diverged."""
        return self._backend.finite()

    def _state_shape(self) -> tuple[int, int]:
        return self._members, sum(block_lengths(self._sizes))


def warm_up() -> None:
    """Compile every kernel, or load it from the disk cache, so that no later call has to."""
    rng, row = np.random.default_rng(0), np.zeros((1, 1))
    ensemble = Ensemble((1, 1, 1), 1, rng)
    ensemble.train(row, row, Training(learning_rate=0, batch_size=1, max_epochs=1, patience=1), 0)
    ensemble.predict(row)
    shuffle(np.zeros(1, np.int64), 0, 0, 0)  # the torch back end calls it directly


def _matrix(name: str, values: ArrayLike, columns: int) -> Float32:
    # Always a copy: a read-only or strided array is another type to numba, and would recompile.
    matrix = np.array(values, np.float32, order="C")
    if matrix.ndim != 2 or matrix.shape[1] != columns:
        raise ValueError(f"{name} must have shape (n, {columns}), not {matrix.shape}")
    return matrix


def _shaped(name: str, values: ArrayLike, shape: tuple[int, ...], dtype: type) -> NDArray[Any]:
    array = np.asarray(values)
    if array.shape != shape or not np.can_cast(array.dtype, dtype, "same_kind"):
        raise ValueError(
            f"{name} must be {dtype.__name__} of shape {shape}, "
            f"not {array.dtype} of shape {array.shape}"
        )
    return array.astype(dtype)
