"""The compiled entry points: train every member, or predict with all of them.

`packed` is (members, 3, padded length): parameters, first moments and second moments. Nothing here
checks a shape; `NumbaBackend` allocates every array to fit.
"""

import math

import numpy as np

from uncertain_dynamics.core.compiler import entry_point, inlined

from . import simd
from .layout import LANES
from .passes import Adam, Scratch, forward, train_step
from .shuffle import shuffle
from .simd import Pointer, address, load, store, zeros
from .state import Float32, Float64, Int64
from .training import FIRST_MOMENT_DECAY, SECOND_MOMENT_DECAY

# A dead unit's moments, and with weight decay its weights, decay into denormals, which are slow on
# many processors. A sweep zeroes them first: between sweeps 1e-26 can decay only to 1e-32.
_NEGLIGIBLE = 1e-26
_STEPS_PER_SWEEP = 128


@inlined
def _zero_negligible(values: Pointer, count: int) -> None:
    for start in range(0, count, LANES):
        tile = load(zeros(1, LANES), values + start, 0)
        store(simd.zero_where_less(tile, simd.absolute(tile), _NEGLIGIBLE), values + start, 0)


@inlined
def _gather(samples: Pointer, order: Int64, start: int, batch: Scratch, width: int) -> None:
    for column in range(0, width, LANES):
        for row in range(batch.rows):
            tile = load(zeros(1, LANES), samples + (order[start + row] * width + column), 0)
            store(tile, batch.activations + (row * batch.stride + column), 0)


@entry_point
def train_members(
    table: Int64,
    packed: Float32,
    steps: Int64,
    samples: Float32,
    scratch: Float32,
    order: Int64,
    epochs: Int64,
    learning_rate: float,
    weight_decay: float,
    max_epochs: int,
    patience: int,
    seed: int,
) -> None:
    """Train `packed` and `steps` in place, and count each member's epochs in `epochs`, (members,).

    A row of `samples` is inputs, targets, then zeros. `order` is (len(samples),) and `scratch` is
    (2, layers + 1, batch size, stride); both are working space.
    """
    members, _, length = packed.shape
    _, _, batch_size, stride = scratch.shape
    level = batch_size * stride
    activations = address(scratch)
    deltas = activations + scratch.size // 2
    shrink = np.float32(1 - learning_rate * weight_decay)
    # One member at a time, so that its state stays in the nearest cache for all of its epochs.
    for member in range(members):
        parameters = address(packed) + member * 3 * length
        step = steps[member]
        first_correction = 1 - FIRST_MOMENT_DECAY ** float(step)
        second_correction = 1 - SECOND_MOMENT_DECAY ** float(step)
        best_loss, stale_epochs, epoch = math.inf, 0, 0
        while epoch < max_epochs and stale_epochs < patience:
            shuffle(order, seed, member, int(epoch))  # or numba compiles one more, for epoch 0
            loss = 0.0
            start = 0
            while start < len(order):
                rows = min(batch_size, len(order) - start)
                batch = Scratch(rows, stride, level, activations, deltas)
                _gather(address(samples), order, start, batch, samples.shape[1])
                start += rows
                step += 1
                first_correction += (1 - first_correction) * (1 - FIRST_MOMENT_DECAY)
                second_correction += (1 - second_correction) * (1 - SECOND_MOMENT_DECAY)
                step_size = learning_rate * math.sqrt(second_correction) / first_correction
                adam = Adam(np.float32(step_size), shrink, length)
                loss += train_step(table, parameters, batch, adam)
                if step % _STEPS_PER_SWEEP == 0:
                    _zero_negligible(parameters, 3 * length)
            epoch += 1
            if loss < best_loss:
                best_loss, stale_epochs = loss, 0
            else:
                stale_epochs += 1
        steps[member], epochs[member] = step, epoch


@entry_point
def predict_members(
    table: Int64, packed: Float32, inputs: Float32, scratch: Float32, mean: Float64, std: Float64
) -> None:
    """Fill `mean` and `std`, (n, n_out) zeros, over the members' outputs for `inputs`, (n, n_in).

    `scratch` is (layers + 1, rows at a time, stride).
    """
    members, _, length = packed.shape
    _, block, stride = scratch.shape
    activations = address(scratch)
    for start in range(0, len(inputs), block):
        rows = min(block, len(inputs) - start)
        batch = Scratch(rows, stride, block * stride, activations, activations)
        for row in range(rows):
            for column in range(inputs.shape[1]):
                scratch[0, row, column] = inputs[start + row, column]
        for member in range(members):
            forward(table, address(packed) + member * 3 * length, batch)
            share = 1 / (member + 1)
            for column in range(mean.shape[1]):
                for row in range(rows):
                    # Welford's update: members that nearly agree must not cancel to noise.
                    at = np.uint64(start + row), column
                    deviation = scratch[len(table), row, column] - mean[at]
                    mean[at] += deviation * share
                    std[at] += deviation * deviation * (1 - share)
        for row in range(start, start + rows):
            for column in range(std.shape[1]):
                std[row, column] = math.sqrt(std[row, column] / members)
