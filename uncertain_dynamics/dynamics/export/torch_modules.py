"""A description as torch modules, which TorchScript and `torch.export` both accept."""

import io
import json
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx

from uncertain_dynamics.dynamics.export.description import Description
from uncertain_dynamics.dynamics.export.expression import Function


def to_module(description: Description, dt: float | None) -> torch.nn.Module:
    """Return the acceleration, or the step of `dt` seconds."""
    function = description.function(dt)
    return ContinuousDynamics(function) if dt is None else DiscreteDynamics(function)


def to_program(description: Description, dt: float | None, names: Mapping[str, Any]) -> bytes:
    """Return a .pt2 file, for batches of any size. `names` go in as the extra file names.json.

    A program has no optional inputs. The acceleration takes none of them, and the step takes all.
    """
    function, batch = description.function(dt), torch.export.Dim("batch")
    inputs = {
        vector.detail: torch.zeros(2, vector.size, dtype=torch.float64)
        for vector in function.inputs
        if vector.detail == "thrust"
        or (vector.size and (dt is not None or vector.detail not in function.optional))
    }
    shapes = {name: {0: batch} for name in inputs}
    ordered = [inputs.pop(name) for name in ("velocity", "thrust", "context") if name in inputs]
    program = torch.export.export(
        to_module(description, dt), tuple(ordered), inputs, dynamic_shapes=shapes
    )
    torch.export.save(program, file := io.BytesIO(), extra_files={"names.json": json.dumps(names)})
    return file.getvalue()


class _Rows(torch.nn.Module):
    """Gives a function's graph its inputs side by side, and takes its outputs likewise."""

    one: Tensor

    def __init__(self, function: Function) -> None:
        super().__init__()
        self.graph_module = _graph_module(function)
        self.names = [str(vector.detail) for vector in function.inputs]
        self.sizes = [vector.size for vector in function.inputs]
        self.required = len(function.inputs) - len(function.optional)
        self.register_buffer("one", torch.ones(1, dtype=torch.float64))

    def compute(self, velocity: Tensor, inputs: list[Tensor | None]) -> Tensor:
        # Multiplying by the buffer gives each row the module's precision.
        ones = torch.ones_like(velocity[..., :1]) * self.one
        parts, flags = [], []
        for index, values in enumerate(inputs):
            name, size = self.names[index], self.sizes[index]
            flags.append(ones * 0 if values is None else ones)
            if values is None:
                if size > 0 and index < self.required:
                    raise ValueError(f"this model needs {name}")
                parts.append(ones * self.one.new_zeros(size))
            elif size > 0 or index < self.required:
                if values.shape[-1] != size:
                    raise ValueError(f"{name} must have {size} values in each row")
                parts.append(ones * values)
        outputs: Tensor = self.graph_module(torch.cat(parts + flags, dim=-1))
        return outputs.type_as(velocity)


class ContinuousDynamics(_Rows):
    """The acceleration under a held command, with any leading axes, in the velocity's dtype."""

    def forward(
        self,
        velocity: Tensor,
        thrust: Tensor,
        context: Tensor | None = None,
        attitude: Tensor | None = None,
        current: Tensor | None = None,
    ) -> Tensor:
        return self.compute(velocity, [velocity, thrust, context, attitude, current])


class DiscreteDynamics(_Rows):
    """The next velocity, attitude and actuators' state. What the model lacks has no columns."""

    def forward(
        self,
        velocity: Tensor,
        thrust: Tensor,
        context: Tensor | None = None,
        attitude: Tensor | None = None,
        current: Tensor | None = None,
        actuators: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        outputs = self.compute(velocity, [velocity, thrust, context, attitude, current, actuators])
        parts = torch.split(outputs, [self.sizes[0], self.sizes[3], self.sizes[5]], dim=-1)
        return parts[0], parts[1], parts[2]


def _graph_module(function: Function) -> fx.GraphModule:
    """Map the inputs, and then a flag for each, to the outputs; all along the last axis."""
    graph = fx.Graph()
    buffers: dict[int, tuple[str, Any]] = {}

    def constant(values: Any) -> fx.Node:
        # The same array comes again in each repetition.
        name, _ = buffers.setdefault(id(values), (f"constant_{len(buffers)}", values))
        return graph.get_attr(name)

    def call(target: Callable[..., Any]) -> Callable[..., fx.Node]:
        return lambda *operands: graph.call_function(target, operands)

    operations: dict[str, Callable[..., fx.Node]] = {
        name: call(getattr(torch, name))
        for name in ("add", "sub", "mul", "div", "atan2", "abs", "sqrt", "sin", "cos")
    }
    operations |= {
        "max": call(torch.maximum),
        "min": call(torch.minimum),
        "constant": constant,
        "matmul": lambda vector, matrix: call(operator.matmul)(vector, constant(matrix)),
        "take": lambda vector, indices: call(torch.index_select)(vector, -1, constant(indices)),
        "join": lambda *parts: call(torch.cat)(list(parts), -1),
    }
    sizes = {vector.detail: vector.size for vector in function.inputs}
    sizes |= {f"has_{name}": 1 for name in sizes}
    rows, ends = graph.placeholder("rows", Tensor), np.cumsum(list(sizes.values()))
    inputs = {
        name: call(torch.narrow)(rows, -1, int(end - size), size)
        for (name, size), end in zip(sizes.items(), ends, strict=True)
    }
    graph.output(operations["join"](*function.evaluate(operations, inputs).values()))
    return fx.GraphModule({name: torch.tensor(values) for name, values in buffers.values()}, graph)
