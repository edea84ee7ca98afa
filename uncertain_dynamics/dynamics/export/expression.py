"""Arithmetic on vectors that is recorded and not done, so that each export can write it its way.

A vector of size 1 broadcasts. A constant is an operand, and never a result.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from uncertain_dynamics.core.arrays import Floats

Operand: TypeAlias = "Vector | Floats | float"
_SERIAL_NUMBERS = count()


@dataclass(frozen=True, eq=False)
class Vector:
    """The result of an operation.

    Attributes:
        operation: "input", "constant", "matmul", "take", "join", "repeat", or one that acts on each
            element: "add", "sub", "mul", "div", "max", "min", "atan2", "abs", "sqrt", "sin", "cos".
        detail: An input's name, a constant's values, the matrix, the indices, or what is repeated
            and how often.
        serial: Rises with each new vector, so it orders them after their operands.
    """

    operation: str
    size: int
    operands: tuple["Vector", ...] = ()
    detail: Any = None
    serial: int = field(default_factory=_SERIAL_NUMBERS.__next__)

    __array_ufunc__ = None  # so that numpy leaves `array * vector` to this class

    def __add__(self, other: Operand) -> "Vector":
        return each("add", self, other)

    def __sub__(self, other: Operand) -> "Vector":
        return each("sub", self, other)

    def __mul__(self, other: Operand) -> "Vector":
        return each("mul", self, other)

    def __truediv__(self, other: Operand) -> "Vector":
        return each("div", self, other)

    def __rsub__(self, other: Operand) -> "Vector":
        return each("sub", other, self)

    __radd__, __rmul__ = __add__, __mul__

    def __abs__(self) -> "Vector":
        return each("abs", self)

    def __matmul__(self, matrix: Floats) -> "Vector":
        return Vector("matmul", matrix.shape[1], (self,), np.array(matrix, np.float64, order="C"))

    def __getitem__(self, indices: Any) -> "Vector":
        chosen = np.atleast_1d(np.arange(self.size)[indices])
        return Vector("take", len(chosen), (self,), chosen)

    def clip(self, low: Operand, high: Operand) -> "Vector":
        """Limit each element."""
        return each("min", each("max", self, low), high)

    def split(self, *sizes: int) -> list["Vector"]:
        """Return the consecutive parts of these sizes, and then the rest."""
        return [self[part] for part in np.split(np.arange(self.size), np.cumsum(sizes))]


def each(operation: str, *operands: "Vector | ArrayLike") -> Vector:
    """Apply an operation to each element."""
    vectors = tuple(
        operand
        if isinstance(operand, Vector)
        else Vector("constant", np.size(operand), detail=np.array(operand, np.float64, ndmin=1))
        for operand in operands
    )
    (size,) = np.broadcast_shapes(*((vector.size,) for vector in vectors))
    return Vector(operation, size, vectors)


def join(*parts: Vector) -> Vector:
    """Put vectors after one another."""
    filled = tuple(part for part in parts if part.size)
    return filled[0] if len(filled) == 1 else Vector("join", sum(p.size for p in filled), filled)


def argument(name: str, size: int) -> Vector:
    """Return an input of a function."""
    return Vector("input", size, detail=name)


def repeat(
    times: int, advance: Callable[[Vector, Vector], Vector], state: Vector, held: Vector
) -> Vector:
    """Return `state` after `state = advance(state, held)` has been done some times."""
    inputs = argument("state", state.size), argument("held", held.size)
    body = Function(inputs, {"next_state": advance(*inputs)})
    return Vector("repeat", state.size, (state, held), (body, times))


@dataclass(frozen=True)
class Function:
    """Named outputs of named inputs. Those of size 0 do not apply to this model.

    Attributes:
        optional: The inputs that a caller may leave out. Such a one is then zeros, and the further
            input has_NAME is 0 in place of 1.
    """

    inputs: Sequence[Vector]
    outputs: Mapping[str, Vector]
    optional: Sequence[str] = ()

    def steps(self) -> list[Vector]:
        """Return the vectors that the outputs need, each after its operands."""
        needed, waiting = set(), list(self.outputs.values())
        while waiting:
            if (vector := waiting.pop()).size and vector not in needed:
                needed.add(vector)
                waiting += vector.operands
        return sorted(needed, key=lambda vector: vector.serial)

    def evaluate(
        self, operations: Mapping[str, Callable[..., Any]], inputs: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Compute the outputs in a library, whose `operations` take operands and then a detail."""
        values: dict[Vector, Any] = {}
        for vector in self.steps():
            operands = [values.get(operand) for operand in vector.operands]
            if vector.operation == "input":
                values[vector] = inputs[vector.detail]
            elif vector.operation == "repeat":
                (body, times), (state, held) = vector.detail, operands
                for _ in range(times):
                    state = body.evaluate(operations, {"state": state, "held": held})["next_state"]
                values[vector] = state
            else:
                details = [] if vector.detail is None else [vector.detail]
                values[vector] = operations[vector.operation](*operands, *details)
        return {name: values[vector] for name, vector in self.outputs.items() if vector.size}
