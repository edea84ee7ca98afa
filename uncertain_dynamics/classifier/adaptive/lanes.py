"""Eight neighbouring float64 of a matrix's row as one value, which LLVM keeps in registers.

These functions can be called from compiled code only, without their first parameter. Nothing
checks bounds.
"""

# llvmlite and the low-level parts of numba have no types.
# mypy: disable-error-code="import-untyped, misc, no-untyped-call, untyped-decorator"

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 8

_numba: Any = extending  # Its stubs cannot express that an intrinsic loses its first parameter.
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _numba.intrinsic
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_MATRIX = types.Array(types.float64, 2, "C")


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Float64Lanes")
_numba.register_model(_LanesType)(
    lambda manager, lanes: _numba.models.PrimitiveModel(manager, lanes, _VECTOR)
)


def _address(context: Any, builder: Any, matrix: Any, *indices: Any) -> Any:
    array = context.make_array(_MATRIX)(context, builder, matrix)
    return cgutils.get_item_pointer(context, builder, _MATRIX, array, indices)


def _repeated(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@_intrinsic
def element(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return matrix[row, column], without the test for negative indices."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, *values))

    return types.float64(_MATRIX, types.intp, types.intp), generate


@_intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return matrix[row, column : column + LANES]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, *values), _VECTOR.as_pointer())
        return builder.load(address, align=8)

    return _LANES(_MATRIX, types.intp, types.intp), generate


@_intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Set matrix[row, column : column + LANES]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, *values[:3]), _VECTOR.as_pointer())
        builder.store(values[3], address, align=8)

    return types.none(_MATRIX, types.intp, types.intp, _LANES), generate


@_intrinsic
def times(_: Any, factor: Any, lanes: Any) -> Any:
    """Return factor · lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fmul(_repeated(builder, values[0]), values[1])

    return _LANES(types.float64, _LANES), generate


@_intrinsic
def minus(_: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """Return total − factor · lanes, fused where the processor can."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.fmul(_repeated(builder, values[1]), values[2], flags=("contract",))
        return builder.fsub(values[0], product, flags=("contract",))

    return _LANES(_LANES, types.float64, _LANES), generate
