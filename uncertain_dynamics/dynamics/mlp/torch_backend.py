"""The reference back end: all members as one batched torch computation, on any device."""

from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

from .shuffle import shuffle
from .state import Float32, Float64, Int64, State, block_lengths, split_layers
from .training import EPSILON, FIRST_MOMENT_DECAY, SECOND_MOMENT_DECAY, Training


def device_named(name: str) -> torch.device:
    """Return a device, or raise ValueError if this machine does not have it."""
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"torch cannot use the device {name!r}: {error}") from error


class TorchBackend:
    """An ensemble's state as tensors. `Ensemble` validates every argument."""

    def __init__(self, sizes: tuple[int, ...], state: State, device: str) -> None:
        self._sizes = sizes
        self._device = device_named(device)
        is_weight = np.zeros_like(state.parameters[:1])
        for weights, _ in split_layers(is_weight, sizes):
            weights[:] = 1
        self._is_weight = self._tensor(is_weight)
        self.write(state)

    def read(self) -> State:
        """A copy of the state."""
        parameters, first, second = (
            tensor.cpu().numpy().copy() for tensor in (self._parameters, self._first, self._second)
        )
        return State(parameters, first, second, self._steps.copy())

    def write(self, state: State) -> None:
        """Replace the state with a copy of `state`."""
        self._parameters, self._first, self._second = (self._tensor(part) for part in state[:3])
        self._steps = state.steps.copy()

    def copy(self) -> "TorchBackend":
        """An independent copy."""
        return TorchBackend(self._sizes, self.read(), str(self._device))

    def finite(self) -> bool:
        """Whether every parameter and moment is finite."""
        return all(part.isfinite().all() for part in (self._parameters, self._first, self._second))

    def predict(self, inputs: Float32) -> tuple[Float64, Float64]:
        """Mean and standard deviation over members, (n, n_out), for `inputs`, (n, n_in)."""
        shared = self._tensor(inputs).expand(len(self._steps), -1, -1)
        outputs = self._forward(self._parameters, shared).cpu().numpy().astype(np.float64)
        return outputs.mean(axis=0), outputs.std(axis=0)

    def train(self, inputs: Float32, targets: Float32, training: Training, seed: int) -> Int64:
        """Train in place, and return each member's epochs."""
        members, batch_size = len(self._steps), int(min(training.batch_size, len(inputs)))
        all_inputs, all_targets = self._tensor(inputs), self._tensor(targets)
        orders = np.zeros((members, len(inputs)), np.int64)
        epochs, stale_epochs = np.zeros(members, np.int64), np.zeros(members, np.int64)
        best_loss = np.full(members, np.inf)
        for epoch in range(training.max_epochs):
            active = stale_epochs < max(training.patience, 1)
            if not active.any():
                break
            for member, order in enumerate(orders):
                shuffle(order, seed, member, epoch)
            batches = torch.split(torch.tensor(orders, device=self._device), batch_size, dim=1)
            losses = [
                self._step(all_inputs[rows], all_targets[rows], training, active) * rows.shape[1]
                for rows in batches
            ]
            loss = torch.stack(losses).cpu().double().sum(dim=0).numpy()
            epochs += active
            improved = active & (loss < best_loss)
            best_loss = np.where(improved, loss, best_loss)
            stale_epochs = np.where(improved, 0, stale_epochs + 1)
        return epochs

    def _tensor(self, values: object) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device)

    def _forward(self, parameters: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """(members, n, n_in) -> (members, n, n_out)."""
        blocks = torch.split(parameters, block_lengths(self._sizes), dim=1)
        for layer, shape in enumerate(pairwise(self._sizes)):
            weights, biases = blocks[2 * layer].reshape(-1, *shape), blocks[2 * layer + 1]
            values = torch.baddbmm(biases[:, None], values.relu() if layer else values, weights)
        return values

    def _step(
        self,
        inputs: torch.Tensor,
        targets: torch.Tensor,
        training: Training,
        active: NDArray[np.bool_],
    ) -> torch.Tensor:
        """One Adam step for the `active` members. Returns every member's loss before it."""
        with torch.enable_grad():
            parameters = self._parameters.detach().requires_grad_()
            losses = (self._forward(parameters, inputs) - targets).square().mean(dim=(1, 2))
            (gradient,) = torch.autograd.grad(losses.sum(), parameters)

        # torch.optim.Adam has one step count for all members, and scales epsilon unlike Keras.
        steps = self._steps + 1
        correction = np.sqrt(1 - SECOND_MOMENT_DECAY**steps) / (1 - FIRST_MOMENT_DECAY**steps)
        step_size = self._tensor(training.learning_rate * correction[:, None])
        first = self._first.lerp(gradient, 1 - FIRST_MOMENT_DECAY)
        second = self._second.lerp(gradient.square(), 1 - SECOND_MOMENT_DECAY)
        shrink = 1 - training.learning_rate * training.weight_decay * self._is_weight
        updated = self._parameters * shrink - step_size * first / (second.sqrt() + EPSILON)

        moves = torch.tensor(active[:, None], device=self._device)
        self._parameters = torch.where(moves, updated, self._parameters)
        self._first = torch.where(moves, first, self._first)
        self._second = torch.where(moves, second, self._second)
        self._steps += active
        return losses.detach()
