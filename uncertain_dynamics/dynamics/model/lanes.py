"""A number for numba that is really eight float64, one for each of eight sequences.

Code written with it reads like scalar code, and stays in vector registers: one with AVX-512, two
with AVX2 and four with NEON. It has +, -, *, /, abs, min and max, and a plain number fills every
lane. All lanes take the same instructions, so a result does not depend on the rest of its batch.
"""

# llvmlite and the low-level parts of numba have no types.
# mypy: disable-error-code="import-untyped, misc, no-untyped-call, untyped-decorator"

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import inlined

# Values that exist only in compiled code. `Rows` points at consecutive `Lanes`: index it, or add
# to it to move it. Nothing checks its bounds.
Lanes: TypeAlias = Any
Rows: TypeAlias = Any

WIDTH = 8

_numba: Any = extending  # its stubs cannot express that an intrinsic loses its first parameter
_VECTOR, _INDEX, _ADDRESS = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(32), ir.IntType(64)
_CACHE_LINE = 64  # bytes


class _LanesType(types.Type):
    pass


class _RowsType(types.Type):
    pass


_LANES, _ROWS = _LanesType("Lanes"), _RowsType("Rows")
_numba.register_model(_LanesType)(lambda *key: _numba.models.PrimitiveModel(*key, _VECTOR))
_numba.register_model(_RowsType)(
    lambda *key: _numba.models.PrimitiveModel(*key, _VECTOR.as_pointer())
)


def workspace(rows: int) -> Floats:
    """Return room for `rows_of`. Make it in Python, which keeps it alive throughout the call."""
    return np.zeros((rows + 1) * WIDTH)


@_numba.intrinsic
def rows_of(_: Any, room: Any) -> Any:
    """Point at the first whole cache line of a `workspace`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.ptrtoint(context.make_array(room)(context, builder, *values).data, _ADDRESS)
        start = builder.and_(builder.add(start, _ADDRESS(_CACHE_LINE)), _ADDRESS(-_CACHE_LINE))
        return builder.inttoptr(start, _VECTOR.as_pointer())

    return _ROWS(room), generate


@_numba.intrinsic
def numbers_of(_: Any, array: Any) -> Any:
    """Point at a C-contiguous array's numbers, to index them without the test for a negative."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, *values).data

    return (types.CPointer(array.dtype)(array), generate) if array.layout == "C" else None


@_numba.intrinsic
def filled(_: Any, number: Any) -> Any:
    """Return `Lanes` that all hold a number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _fill(context, builder, values[0], number)

    return _LANES(number), generate


@_numba.intrinsic
def _rows_at(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(array)(context, builder, values[0]).data
        return builder.bitcast(builder.gep(start, values[1:]), _VECTOR.as_pointer())

    return (_ROWS(array, types.intp), generate) if array.layout == "C" else None


@inlined
def load(array: Floats, row: int, count: int, first: int, into: Rows) -> None:
    """Copy `count` rows from the sequence `first` on. The array counts as (rows, sequences)."""
    sequences = array.shape[-1]
    source = _rows_at(array, row * sequences + first)
    _copy(source, sequences, into, WIDTH, count, sequences - first)


@inlined
def store(rows: Rows, array: Floats, row: int, count: int, first: int) -> None:
    """Do the reverse of `load`."""
    sequences = array.shape[-1]
    target = _rows_at(array, row * sequences + first)
    _copy(rows, WIDTH, target, sequences, count, sequences - first)


@_numba.intrinsic
def _copy(_: Any, source: Any, apart: Any, target: Any, stride: Any, count: Any, lanes: Any) -> Any:
    """Copy up to `WIDTH` lanes of each row. The rows are `apart` and `stride` numbers apart."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, apart, target, stride, count, lanes = values
        with cgutils.for_range(builder, count) as row:
            start, end = (
                builder.gep(
                    builder.bitcast(pointer, ir.DoubleType().as_pointer()),
                    [builder.mul(row.index, step)],
                )
                for pointer, step in ((source, apart), (target, stride))
            )
            is_whole = builder.icmp_signed(">=", lanes, lanes.type(WIDTH))
            with builder.if_else(is_whole) as (whole, part):
                with whole:
                    vector = builder.load(builder.bitcast(start, source.type), align=8)
                    builder.store(vector, builder.bitcast(end, source.type), align=8)
                with part:
                    cgutils.raw_memcpy(builder, end, start, lanes, 8)

    return types.none(_ROWS, types.intp, _ROWS, types.intp, types.intp, types.intp), generate


def _fill(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    value = context.cast(builder, value, kind, types.float64)
    vector = builder.insert_element(_VECTOR(None), value, _INDEX(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, WIDTH)(None))


def _define(operation: Any, emit: Callable[..., Any]) -> None:
    """Give `Lanes` a binary operation, as `emit(builder, left, right)` writes it."""

    def result(left: Any, right: Any) -> Any:
        return _LANES if _LANES in (left, right) else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_fill(context, builder, *pair) for pair in pairs))

    _numba.type_callable(operation)(lambda _: result)
    for kinds in ((_LANES, _LANES), (_LANES, types.Any), (types.Any, _LANES)):
        _numba.lower_builtin(operation, *kinds)(generate)


def _fused(name: str) -> Callable[..., Any]:
    """The flag lets a product and a sum become one instruction. Nothing is reassociated."""
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=("contract",))


def _chooser(side: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(side, a, b), a, b)


for _name in ("add", "sub", "mul"):
    _define(getattr(operator, _name), _fused(f"f{_name}"))
    _define(getattr(operator, f"i{_name}"), _fused(f"f{_name}"))
_define(operator.truediv, _fused("fdiv"))
_define(min, _chooser("<"))
_define(max, _chooser(">"))
_numba.type_callable(abs)(lambda _: lambda x: _LANES if x == _LANES else None)
_numba.type_callable(operator.add)(lambda _: lambda x, _: _ROWS if x == _ROWS else None)
_numba.type_callable(operator.getitem)(lambda _: lambda x, _: _LANES if x == _ROWS else None)
_numba.type_callable(operator.setitem)(
    lambda _: lambda x, _, value: types.none if x == _ROWS else None
)


@_numba.lower_builtin(abs, _LANES)
def _lower_abs(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.fabs.v{WIDTH}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


@_numba.lower_builtin(operator.add, _ROWS, types.Integer)
def _lower_move(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [context.cast(builder, values[1], signature.args[1], types.intp)])


@_numba.lower_builtin(operator.getitem, _ROWS, types.Integer)
def _lower_get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_lower_move(context, builder, signature, values), align=_CACHE_LINE)


@_numba.lower_builtin(operator.setitem, _ROWS, types.Integer, types.Any)
def _lower_set(context: Any, builder: Any, signature: Any, values: Any) -> None:
    value = _fill(context, builder, values[2], signature.args[2])
    builder.store(value, _lower_move(context, builder, signature, values), align=_CACHE_LINE)
