"""One member's forward pass, backward pass and Adam step on one batch, in register tiles."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from uncertain_dynamics.core.compiler import inlined

from . import simd
from .layout import BIASES, FAN_IN, FAN_OUT, LANES, OUTPUT_LANES, PANEL_LENGTH, WEIGHTS
from .simd import Pointer, Tile, broadcast, load, multiply, multiply_add, store, zeros
from .state import Int64
from .training import EPSILON, FIRST_MOMENT_DECAY, SECOND_MOMENT_DECAY

_LEAST_ACTIVE = np.finfo(np.float32).tiny
# Enough accumulators to hide the multiplier's latency, and few enough to stay in registers.
_FORWARD_ROWS = 8 if simd.HAS_AVX512 else 4


class Layer(NamedTuple):
    """One layer of one member; `layout` describes the panels."""

    fan_in: int
    fan_out: int
    panel_length: int
    weights: Pointer
    biases: Pointer


class Scratch(NamedTuple):
    """Scratch space for a batch: a matrix for the inputs, then one for each layer's outputs."""

    rows: int
    stride: int  # floats from one row of a matrix to the next
    level: int  # floats from one matrix to the next
    activations: Pointer
    deltas: Pointer  # the loss's gradients before the ReLU, laid out like the activations


class Adam(NamedTuple):
    """The constants of one optimiser step."""

    step_size: np.float32  # includes the bias correction
    shrink: np.float32  # weight decay, as a factor
    moment_offset: int  # floats from a parameter to its first moment, and on to its second


@inlined
def _layer(table: Int64, index: int, parameters: Pointer) -> Layer:
    return Layer(
        table[index, FAN_IN],
        table[index, FAN_OUT],
        table[index, PANEL_LENGTH],
        parameters + table[index, WEIGHTS],
        parameters + table[index, BIASES],
    )


@inlined
def _panels(units: int) -> int:
    return (units + LANES - 1) // LANES


def _over_rows(process: Callable[..., None], tallest: int = 4) -> Callable[..., None]:
    """Turn `process(tile of zeros, first row, *rest)` into a function of `(row count, *rest)`.

    It covers the rows with tiles of `tallest` rows, 4 or 8, and what is left with smaller ones.
    """
    compiled = inlined(process)

    def cover(rows: int, *rest: object) -> None:
        for block in range(rows // tallest):
            compiled(zeros(tallest, LANES), tallest * block, *rest)
        if tallest > 4 and rows & 4:
            compiled(zeros(4, LANES), rows & ~7, *rest)
        if rows & 2:
            compiled(zeros(2, LANES), rows & ~3, *rest)
        if rows & 1:
            compiled(zeros(1, LANES), rows - 1, *rest)

    cover.__qualname__ = f"{process.__name__}_over_rows"  # names the symbol in the cached code
    return inlined(cover)


@inlined
def _accumulate(
    tile: Tile,
    terms: int,
    scalars: Pointer,
    row_step: int,
    term_step: int,
    vectors: Pointer,
    vector_step: int,
) -> Tile:
    """Add scalars[r * row_step + k * term_step] * vector k to row r, for each k below `terms`."""
    for term in range(terms):
        factors = broadcast(tile, scalars + term * term_step, row_step)
        tile = multiply_add(factors, load(tile, vectors + term * vector_step, 0), tile)
    return tile


@inlined
def _dot_products(tile: Tile, weights: Pointer, layer: Layer, row: Pointer, units: int) -> Tile:
    """A lane for each row of `tile`: that row of the panels at `weights`, dotted with `row`."""
    for panel in range(_panels(units)):
        block = load(tile, weights + panel * layer.panel_length, LANES)
        tile = multiply_add(block, load(tile, row + panel * LANES, 0), tile)
    return simd.row_sums(tile)


@partial(_over_rows, tallest=_FORWARD_ROWS)
def _forward_hidden(tile: Tile, row: int, layer: Layer, batch: Scratch, index: int) -> None:
    inputs = batch.activations + (index * batch.level + row * batch.stride)
    for panel in range(_panels(layer.fan_out)):
        weights = layer.weights + panel * layer.panel_length
        biases = load(tile, layer.biases + panel * LANES, 0)
        sums = _accumulate(biases, layer.fan_in, inputs, batch.stride, 1, weights, LANES)
        outputs = inputs + (batch.level + panel * LANES)
        store(simd.zero_where_less(sums, sums, 0.0), outputs, batch.stride)


@inlined
def forward(table: Int64, parameters: Pointer, batch: Scratch) -> None:
    """Fill the batch's activations from its inputs."""
    last = len(table) - 1
    for index in range(last):
        _forward_hidden(batch.rows, _layer(table, index, parameters), batch, index)
    layer = _layer(table, last, parameters)
    for unit in range(0, layer.fan_out, OUTPUT_LANES):
        weights = layer.weights + unit * LANES
        for row in range(batch.rows):
            inputs = batch.activations + (last * batch.level + row * batch.stride)
            sums = _dot_products(zeros(OUTPUT_LANES, LANES), weights, layer, inputs, layer.fan_in)
            biases = load(sums, layer.biases + unit, 0)
            store(simd.add(sums, biases), inputs + (batch.level + unit), 0)


@inlined
def _adam_step(gradient: Tile, parameters: Pointer, shrink: np.float32, adam: Adam) -> None:
    firsts = parameters + adam.moment_offset
    seconds = firsts + adam.moment_offset
    first, second = load(gradient, firsts, LANES), load(gradient, seconds, LANES)
    values = multiply(load(gradient, parameters, LANES), shrink)
    first = multiply_add(simd.subtract(gradient, first), 1 - FIRST_MOMENT_DECAY, first)
    change = simd.subtract(multiply(gradient, gradient), second)
    second = multiply_add(change, 1 - SECOND_MOMENT_DECAY, second)
    direction = simd.divide(first, simd.add(simd.rough_square_root(second), EPSILON))
    store(first, firsts, LANES)
    store(second, seconds, LANES)
    store(multiply_add(direction, -adam.step_size, values), parameters, LANES)


@_over_rows
def _update_panel(
    tile: Tile,
    row: int,
    panel: Pointer,
    scalars: Pointer,
    vectors: Pointer,
    batch: Scratch,
    adam: Adam,
) -> None:
    """The gradient goes from registers straight into Adam, and is never stored."""
    gradient = _accumulate(tile, batch.rows, scalars + row, 1, batch.stride, vectors, batch.stride)
    _adam_step(gradient, panel + row * LANES, adam.shrink, adam)


@inlined
def _update_biases(
    tile: Tile, biases: Pointer, deltas: Pointer, batch: Scratch, adam: Adam
) -> None:
    for row in range(batch.rows):
        tile = simd.add(tile, load(tile, deltas + row * batch.stride, 0))
    _adam_step(tile, biases, np.float32(1), adam)


@inlined
def _store_deltas(tile: Tile, batch: Scratch, position: int) -> None:
    """Pass gradients back through the ReLU."""
    activations = load(tile, batch.activations + position, batch.stride)
    deltas = simd.zero_where_less(tile, activations, _LEAST_ACTIVE)
    store(deltas, batch.deltas + position, batch.stride)


@_over_rows
def _backward_output(tile: Tile, row: int, layer: Layer, batch: Scratch, index: int) -> None:
    position = index * batch.level + row * batch.stride
    errors = batch.deltas + (position + batch.level)
    for panel in range(_panels(layer.fan_in)):
        weights = layer.weights + panel * layer.panel_length
        sums = _accumulate(tile, layer.fan_out, errors, batch.stride, 1, weights, LANES)
        _store_deltas(sums, batch, position + panel * LANES)


@inlined
def _backward_hidden(layer: Layer, batch: Scratch, index: int) -> None:
    for unit in range(0, layer.fan_in, LANES):
        weights = layer.weights + unit * LANES
        for row in range(batch.rows):
            position = index * batch.level + row * batch.stride
            deltas = batch.deltas + (position + batch.level)
            sums = _dot_products(zeros(LANES, LANES), weights, layer, deltas, layer.fan_out)
            _store_deltas(sums, batch, position + unit)


@inlined
def _compare_with_targets(table: Int64, batch: Scratch) -> float:
    """Set the output deltas, and return the sum of squared errors."""
    n_in, n_out = table[0, FAN_IN], table[-1, FAN_OUT]
    scale = 2 / (batch.rows * n_out)
    squares = zeros(1, OUTPUT_LANES)
    for unit in range(0, n_out, OUTPUT_LANES):
        for row in range(batch.rows):
            target = row * batch.stride + n_in + unit
            output = row * batch.stride + len(table) * batch.level + unit
            errors = simd.subtract(
                load(squares, batch.activations + output, 0),
                load(squares, batch.activations + target, 0),
            )
            squares = multiply_add(errors, errors, squares)
            store(multiply(errors, scale), batch.deltas + output, 0)
    return float(simd.total(squares))


@inlined
def train_step(table: Int64, parameters: Pointer, batch: Scratch, adam: Adam) -> float:
    """Take one Adam step, and return the batch's sum of squared errors before it.

    Each input row of the batch must be followed by its targets, and then by zeros.
    """
    last = len(table) - 1
    forward(table, parameters, batch)
    squared_error = _compare_with_targets(table, batch)
    for index in range(last, -1, -1):
        layer = _layer(table, index, parameters)
        inputs = batch.activations + index * batch.level
        deltas = batch.deltas + (index + 1) * batch.level
        if index == last:
            _backward_output(batch.rows, layer, batch, index)
            scalars, height, vectors, width = deltas, layer.fan_out, inputs, layer.fan_in
        else:
            if index > 0:
                _backward_hidden(layer, batch, index)
            scalars, height, vectors, width = inputs, layer.fan_in, deltas, layer.fan_out
        for panel in range(_panels(width)):
            weights = layer.weights + panel * layer.panel_length
            _update_panel(height, weights, scalars, vectors + panel * LANES, batch, adam)
        for unit in range(0, layer.fan_out, LANES):
            _update_biases(zeros(1, LANES), layer.biases + unit, deltas + unit, batch, adam)
    return squared_error
