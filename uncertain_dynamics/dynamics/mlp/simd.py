"""Explicit SIMD for numba: tiles of float32 that live in registers, and raw pointers.

A tile is a few rows of equal length, each an LLVM vector. Its shape is part of its type, so a
function that takes a tile is compiled, fully unrolled, once per shape. LLVM fits the rows to
the processor: 16 lanes are one register with AVX-512, two with AVX2 and four with NEON.
Nothing is reassociated, so a row's result does not depend on the tile it was computed in.

These functions can be called from compiled code only, without their first parameter.
"""

# llvmlite and the low-level parts of numba have no types.
# mypy: disable-error-code="import-untyped, misc, no-untyped-call, untyped-decorator"

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target

# Values that exist only in compiled code, and so have no Python class.
Tile: TypeAlias = Any
Pointer: TypeAlias = Any

HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]

_numba: Any = extending  # its stubs cannot express that an intrinsic loses its first parameter
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _numba.intrinsic(
    prefer_literal=True
)
_FLOAT = ir.FloatType()
_INDEX = ir.IntType(32)


class _TileType(types.Type):
    def __init__(self, rows: int, lanes: int) -> None:
        self.rows, self.lanes = rows, lanes
        self.row = ir.VectorType(_FLOAT, lanes)
        super().__init__(f"Tile{rows}x{lanes}")


class _PointerType(types.Type):
    pass


_POINTER = _PointerType("FloatPointer")

_numba.register_model(_TileType)(
    lambda manager, tile: _numba.models.PrimitiveModel(
        manager, tile, ir.ArrayType(tile.row, tile.rows)
    )
)
_numba.register_model(_PointerType)(
    lambda manager, pointer: _numba.models.PrimitiveModel(manager, pointer, _FLOAT.as_pointer())
)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(lanes))(lanes))


def _repeat(builder: Any, scalar: Any, tile: _TileType) -> Any:
    row = builder.insert_element(tile.row(None), scalar, _INDEX(0))
    return _shuffle(builder, row, row, [0] * tile.lanes)


def _row_addresses(builder: Any, tile: _TileType, start: Any, stride: Any) -> list[Any]:
    return [builder.gep(start, [builder.mul(stride, stride.type(row))]) for row in range(tile.rows)]


def _call(builder: Any, name: str, *values: Any) -> Any:
    """Call an LLVM intrinsic that returns a row. `{}` in its name stands for the row's type."""
    row = values[0].type
    signature = ir.FunctionType(row, [value.type for value in values])
    name = "llvm." + name.format(f"v{row.count}f32")
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _lanewise(emit: Callable[..., Any], *operands: Any) -> Any:
    """An intrinsic that applies `emit(builder, *rows)` to each row. Scalars fill every lane."""
    tile = next(operand for operand in operands if isinstance(operand, _TileType))
    operands = tuple(tile if isinstance(each, _TileType) else types.float32 for each in operands)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = [
            cgutils.unpack_tuple(builder, value, tile.rows)
            if operand == tile
            else [_repeat(builder, value, tile)] * tile.rows
            for operand, value in zip(operands, values, strict=True)
        ]
        return cgutils.pack_array(builder, [emit(builder, *row) for row in zip(*rows, strict=True)])

    return tile(*operands), generate


@_intrinsic
def address(_: Any, array: Any) -> Any:
    """A pointer to a C-contiguous float32 array, which the caller must keep alive.

    Adding an integer to it moves it by that many floats. Nothing checks bounds.
    """
    if array.dtype != types.float32 or array.layout != "C":
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return _POINTER(array), generate


@_intrinsic
def zeros(_: Any, rows: Any, lanes: Any) -> Any:
    """A tile of zeros. Its shape must be given as constants."""
    tile = _TileType(rows.literal_value, lanes.literal_value)
    return tile(rows, lanes), lambda *_: ir.ArrayType(tile.row, tile.rows)(None)


@_intrinsic
def load(_: Any, like: Any, start: Any, stride: Any) -> Any:
    """A tile shaped as `like`, whose row r is read from `start + r * stride` onwards."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = [
            builder.load(builder.bitcast(source, like.row.as_pointer()), align=4)
            for source in _row_addresses(builder, like, *values[1:])
        ]
        return cgutils.pack_array(builder, rows)

    return like(like, _POINTER, types.intp), generate


@_intrinsic
def broadcast(_: Any, like: Any, start: Any, stride: Any) -> Any:
    """A tile shaped as `like`, whose row r repeats the one float at `start + r * stride`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sources = _row_addresses(builder, like, *values[1:])
        rows = [_repeat(builder, builder.load(source), like) for source in sources]
        return cgutils.pack_array(builder, rows)

    return like(like, _POINTER, types.intp), generate


@_intrinsic
def store(_: Any, tile: Any, start: Any, stride: Any) -> Any:
    """Write row r of `tile` from `start + r * stride` onwards."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for row, target in enumerate(_row_addresses(builder, tile, *values[1:])):
            target = builder.bitcast(target, tile.row.as_pointer())
            builder.store(builder.extract_value(values[0], row), target, align=4)

    return types.none(tile, _POINTER, types.intp), generate


@_intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`, in one instruction where the processor has one."""
    return _lanewise(lambda llvm, *rows: _call(llvm, "fmuladd.{}", *rows), left, right, addend)


@_intrinsic
def multiply(_: Any, left: Any, right: Any) -> Any:
    """`left * right`."""
    return _lanewise(ir.IRBuilder.fmul, left, right)


@_intrinsic
def add(_: Any, left: Any, right: Any) -> Any:
    """`left + right`."""
    return _lanewise(ir.IRBuilder.fadd, left, right)


@_intrinsic
def subtract(_: Any, left: Any, right: Any) -> Any:
    """`left - right`."""
    return _lanewise(ir.IRBuilder.fsub, left, right)


@_intrinsic
def divide(_: Any, left: Any, right: Any) -> Any:
    """`left / right`."""
    return _lanewise(ir.IRBuilder.fdiv, left, right)


@_intrinsic
def rough_square_root(_: Any, tile: Any) -> Any:
    """The square root of each finite lane, within a relative 2^-14 or an absolute 1e-15."""

    def exact(builder: Any, row: Any) -> Any:
        return _call(builder, "sqrt.{}", row)

    def estimate(builder: Any, row: Any) -> Any:
        # Leaves the divider, which limits Adam's speed, free for the division.
        nonzero = builder.fadd(row, row.type([1e-30] * 16))
        every_lane = ir.IntType(16)(-1)
        return builder.fmul(
            row, _call(builder, "x86.avx512.rsqrt14.ps.512", nonzero, row, every_lane)
        )

    return _lanewise(estimate if tile.lanes == 16 and HAS_AVX512 else exact, tile)


@_intrinsic
def absolute(_: Any, tile: Any) -> Any:
    """The magnitude of each lane."""
    return _lanewise(lambda builder, row: _call(builder, "fabs.{}", row), tile)


@_intrinsic
def zero_where_less(_: Any, tile: Any, left: Any, right: Any) -> Any:
    """`tile`, with zero in the lanes where `left < right`. A NaN is never less."""

    def emit(builder: Any, row: Any, left: Any, right: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), row.type(None), row)

    return _lanewise(emit, tile, left, right)


@_intrinsic
def row_sums(_: Any, tile: Any) -> Any:
    """The sum of each row, as the lanes of a one-row tile. Both sizes must be powers of two."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Adding neighbouring lanes of two rows at once costs far less than reducing each alone.
        rows = cgutils.unpack_tuple(builder, values[0], tile.rows)
        while len(rows) > 1 or rows[0].type.count > tile.rows:
            lanes = rows[0].type.count * min(len(rows), 2)
            even, odd = list(range(0, lanes, 2)), list(range(1, lanes, 2))
            rows = [
                builder.fadd(_shuffle(builder, *pair, even), _shuffle(builder, *pair, odd))
                for pair in zip(rows[::2], rows[1::2] or rows, strict=True)
            ]
        return cgutils.pack_array(builder, rows)

    return _TileType(1, tile.rows)(tile), generate


@_intrinsic
def total(_: Any, tile: Any) -> Any:
    """The sum of the lanes of a one-row tile, as a float32."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = builder.extract_value(values[0], 0)
        lanes = [builder.extract_element(row, _INDEX(lane)) for lane in range(tile.lanes)]
        return functools.reduce(builder.fadd, lanes)

    return types.float32(tile), generate


@_numba.type_callable(operator.add)
def _type_pointer_sum(context: Any) -> Any:
    return lambda left, right: (
        _POINTER if left == _POINTER and isinstance(right, types.Integer) else None
    )


@_numba.lower_builtin(operator.add, _PointerType, types.Integer)
def _lower_pointer_sum(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [context.cast(builder, values[1], signature.args[1], types.intp)])
