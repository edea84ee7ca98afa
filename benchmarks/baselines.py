"""The ensemble's retraining as one would write it for speed in torch and in JAX.

Both are spared work that the kernel does: they are handed their batch order and their data as
tensors, and they neither track the loss nor stop early.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import torch
from numpy.typing import NDArray

from uncertain_dynamics.dynamics.mlp import Training
from uncertain_dynamics.dynamics.mlp.training import (
    EPSILON,
    FIRST_MOMENT_DECAY,
    SECOND_MOMENT_DECAY,
)

Array = NDArray[Any]
Layers = list[tuple[Array, Array]]
# A call with all of its set-up done. It returns the last layer's weights, or the mean prediction.
Job = Callable[[], Any]


def _torch_forward(layers: list[list[torch.Tensor]], values: torch.Tensor) -> torch.Tensor:
    for index, (weights, biases) in enumerate(layers):
        values = torch.baddbmm(biases, values.relu() if index else values, weights)
    return values


def _torch_layers(layers: Layers) -> list[list[torch.Tensor]]:
    return [[torch.tensor(weights), torch.tensor(biases[:, None])] for weights, biases in layers]


def torch_training(
    layers: Layers, inputs: Array, targets: Array, orders: Array, training: Training
) -> Job:
    """Members batched with `baddbmm`, and fused Adam. `orders` is (epochs, members, rows)."""
    network = _torch_layers(layers)
    parameters = [tensor.requires_grad_() for layer in network for tensor in layer]
    optimiser = torch.optim.Adam(parameters, training.learning_rate, eps=EPSILON, fused=True)
    all_inputs, all_targets, all_orders = map(torch.tensor, (inputs, targets, orders))

    def train() -> torch.Tensor:
        for order in all_orders:
            for batch_inputs, batch_targets in zip(
                torch.split(all_inputs[order], training.batch_size, dim=1),
                torch.split(all_targets[order], training.batch_size, dim=1),
                strict=True,
            ):
                optimiser.zero_grad()
                loss = torch.nn.functional.mse_loss(
                    _torch_forward(network, batch_inputs), batch_targets
                )
                torch.autograd.backward(loss * len(order))
                optimiser.step()
        return network[-1][0].detach()

    return train


def torch_prediction(layers: Layers, inputs: Array) -> Job:
    """Mean and standard deviation over members."""
    network = _torch_layers(layers)
    shared = torch.tensor(inputs).expand(len(network[0][0]), -1, -1)

    def predict() -> torch.Tensor:
        with torch.inference_mode():
            outputs = _torch_forward(network, shared)
            mean = outputs.mean(dim=0)
            (outputs - mean).square().mean(dim=0).sqrt()  # faster than torch.std on this axis
            return mean

    return predict


def _jax_forward(layers: Any, values: Any) -> Any:
    for index, (weights, biases) in enumerate(layers):
        values = (jax.nn.relu(values) if index else values) @ weights + biases[:, None]
    return values


@partial(jax.jit, static_argnames="training")
def _jax_train(layers: Any, inputs: Any, targets: Any, orders: Any, training: Training) -> Any:
    def loss(layers: Any, rows: Any) -> Any:
        return jnp.square(_jax_forward(layers, inputs[rows]) - targets[rows]).mean((1, 2)).sum()

    def step(state: Any, rows: Any) -> Any:
        layers, first, second, count = state
        gradient, count = jax.grad(loss)(layers, rows), count + 1
        first = jax.tree.map(lambda m, g: m + (g - m) * (1 - FIRST_MOMENT_DECAY), first, gradient)
        second = jax.tree.map(
            lambda v, g: v + (g * g - v) * (1 - SECOND_MOMENT_DECAY), second, gradient
        )
        correction = jnp.sqrt(1 - SECOND_MOMENT_DECAY**count) / (1 - FIRST_MOMENT_DECAY**count)
        size = training.learning_rate * correction
        layers = jax.tree.map(
            lambda w, m, v: w - size * m / (jnp.sqrt(v) + EPSILON), layers, first, second
        )
        return (layers, first, second, count), None

    def epoch(state: Any, order: Any) -> Any:
        whole = len(inputs) - len(inputs) % training.batch_size
        batches = order[:, :whole].reshape(len(order), -1, training.batch_size).swapaxes(0, 1)
        state, _ = jax.lax.scan(step, state, batches)
        return step(state, order[:, whole:]) if whole < len(inputs) else (state, None)

    zeros = jax.tree.map(jnp.zeros_like, layers)
    return jax.lax.scan(epoch, (layers, zeros, zeros, jnp.float32(0)), orders)[0]


def jax_training(
    layers: Layers, inputs: Array, targets: Array, orders: Array, training: Training
) -> Job:
    """One jitted call that scans over epochs and batches. `orders` is (epochs, members, rows)."""
    arguments = jax.device_put((layers, inputs, targets, orders))
    return lambda: _jax_train(*arguments, training=training)[0][-1][0].block_until_ready()


@jax.jit
def _jax_predict(layers: Any, inputs: Any) -> Any:
    outputs = _jax_forward(layers, inputs)
    return outputs.mean(axis=0), outputs.std(axis=0)


def jax_prediction(layers: Layers, inputs: Array) -> Job:
    """Mean and standard deviation over members."""
    arguments = jax.device_put((layers, inputs))
    return lambda: _jax_predict(*arguments)[0].block_until_ready()
