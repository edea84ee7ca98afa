"""A description as a CasADi function."""

import math
import operator
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import casadi

from uncertain_dynamics.dynamics.export.description import Description

_LEFT_OUT = math.inf  # CasADi fills an input that a call leaves out with one number.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "max": casadi.fmax,
    "min": casadi.fmin,
    "atan2": casadi.atan2,
    "abs": casadi.fabs,
    "sqrt": casadi.sqrt,
    "sin": casadi.sin,
    "cos": casadi.cos,
    "constant": casadi.DM,
    "matmul": lambda vector, matrix: casadi.densify(casadi.sparsify(casadi.DM(matrix.T)) @ vector),
    "take": lambda vector, indices: vector[indices.tolist(), 0],
    "join": casadi.vertcat,
}


def to_function(description: Description, dt: float | None) -> Any:
    """Return the acceleration, or the step of `dt` seconds, as a `casadi.Function` of columns."""
    function = description.function(dt)
    symbols = {
        vector.detail: casadi.SX.sym(vector.detail, vector.size)
        for vector in function.inputs
        if vector.size
    }
    inputs = dict(symbols)
    for name in symbols.keys() & function.optional:
        inputs[f"has_{name}"] = given = symbols[name][0] != _LEFT_OUT
        inputs[name] = casadi.if_else(given, symbols[name], 0)
    outputs = function.evaluate(_OPERATIONS, inputs)
    defaults = [_LEFT_OUT if name in function.optional else 0.0 for name in symbols]
    return casadi.Function(
        "acceleration" if dt is None else "step",
        list(symbols.values()),
        list(outputs.values()),
        list(symbols),
        list(outputs),
        {"default_in": defaults, "cse": True},
    )


def to_bytes(function: Any) -> bytes:
    """Return a file that `casadi.Function.load` opens."""
    with TemporaryDirectory() as folder:
        function.save(str(file := Path(folder, "function.casadi")))
        return file.read_bytes()
