"""A description as one C99 header, which needs only <math.h> and allocates nothing."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from string import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.dynamics.export.description import Description
from uncertain_dynamics.dynamics.export.expression import Function, Vector

_ELEMENTWISE = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    # Unlike fmax and fmin, these let a NaN through.
    "max": "{0} < {1} ? {1} : {0}",
    "min": "{0} > {1} ? {1} : {0}",
    "atan2": "atan2({0}, {1})",
    "abs": "fabs({0})",
    "sqrt": "sqrt({0})",
    "sin": "sin({0})",
    "cos": "cos({0})",
}
_PAGE = Template("""\
/* A vehicle's dynamics, learnt and exported by uncertain_dynamics. C99 or C++; link with -lm.
 *
 * ${name}_acceleration gives the acceleration under a command that has long been held.
 * ${name}_step holds a command for ${NAME}_DT seconds. Its outputs may be its inputs' arrays.
 * Both keep no state, so any thread may call them. Units are those that the model was learnt in.
 *
 *   velocity   ${NAME}_VELOCITIES values, over the ground in the body frame
 *   thrust     ${NAME}_THRUSTERS commands
 *   context    ${NAME}_CONTEXT values
 *   attitude   ${NAME}_ATTITUDE values: roll, pitch, yaw in rad. NULL: level, in still water
 *   current    ${NAME}_ATTITUDE values, in the world frame. NULL: the current that was learnt
 *   actuators  ${NAME}_ACTUATORS values from the last step, or zeros at rest.
 *              NULL: the command has long been held
 *
 * An argument with 0 values is ignored, and may be NULL. So may an output that is not wanted.
$remarks */
#ifndef ${NAME}_UNCERTAIN_DYNAMICS_H
#define ${NAME}_UNCERTAIN_DYNAMICS_H

#include <math.h>

$macros

$functions

#endif
""")


def to_header(
    description: Description,
    dt: float,
    stem: str,
    names: Mapping[str, Sequence[str]],
    remarks: Sequence[str] = (),
) -> str:
    """Return the header. Its own names start with `stem`, as far as C allows."""
    name = "_".join(re.findall("[A-Za-z0-9]+", stem))
    name = name if name[:1].isalpha() else f"model_{name}".rstrip("_")
    writer, step = _Writer(name), description.step(dt)
    writer.function(f"{name}_acceleration", description.acceleration())
    writer.function(f"{name}_step", step)
    sizes = {vector.detail: vector.size for vector in step.inputs}
    macros = {
        "VELOCITIES": sizes["velocity"],
        "THRUSTERS": sizes["thrust"],
        "CONTEXT": sizes["context"],
        "ATTITUDE": sizes["attitude"],
        "ACTUATORS": sizes["actuators"],
        "DT": float(dt),
    }
    kinds = {"velocity": "velocities", "thruster": "thrusters", "context": "context"}
    lookups = [_lookup(f"{name}_{kind}_name", names[key]) for kind, key in kinds.items()]
    return _PAGE.substitute(
        name=name,
        NAME=name.upper(),
        remarks="".join(f" * {line}\n" for line in remarks),
        macros="\n".join(f"#define {name.upper()}_{key} {size}" for key, size in macros.items()),
        functions="\n\n".join([*lookups, *writer.tables.values(), *writer.functions]),
    )


def _lookup(function: str, names: Sequence[str]) -> str:
    """Return a function from a channel's index to its name in UTF-8, or to NULL."""
    lines = [f"static inline const char *{function}(int index)", "{", "    switch (index) {"]
    for index, name in enumerate(names):
        # An octal escape cannot end the string, start a trigraph or take in the next character.
        text = re.sub(
            rb"[^\w .-]", lambda byte: b"\\%03o" % ord(byte[0]), name.encode(errors="replace")
        )
        lines.append(f'    case {index}: return "{text.decode()}";')
    return "\n".join([*lines, "    default: return 0;", "    }", "}"])


def _loop(count: int, statement: str, index: str = "i") -> str:
    return f"for (int {index} = 0; {index} < {count}; ++{index}) {statement}"


class _Writer:
    """Collects functions, and the tables of constants that they share."""

    def __init__(self, prefix: str) -> None:
        self.functions: list[str] = []
        self.tables: dict[str, str] = {}
        self._prefix = prefix
        self._table_names: dict[tuple[str, bytes], str] = {}

    def function(self, name: str, function: Function) -> None:
        """Add a function, after those that it calls."""
        steps = function.steps()
        local = {
            vector: self._table(vector.detail) if vector.operation == "constant" else f"v{index}"
            for index, vector in enumerate(steps)
        }
        used = {vector.detail for vector in steps if vector.operation == "input"}
        lines = [f"(void){each.detail};" for each in function.inputs if each.detail not in used]
        for vector in steps:
            if vector.operation != "constant":
                lines += self._statements(vector, local, function.optional)
        for output, vector in function.outputs.items():
            if vector.size:
                lines.append(
                    f"if ({output}) " + _loop(vector.size, f"{output}[i] = {local[vector]}[i];")
                )
            else:
                lines.append(f"(void){output};")
        parameters = [f"const double *{vector.detail}" for vector in function.inputs]
        parameters += [f"double *{output}" for output in function.outputs]
        head = f"static inline void {name}(\n    " + ",\n    ".join(parameters)
        self.functions.append(f"{head})\n{{\n    " + "\n    ".join(lines) + "\n}")

    def _statements(
        self, vector: Vector, local: Mapping[Vector, str], optional: Sequence[str]
    ) -> list[str]:
        """Declare a vector, and compute it."""
        name, size, detail = local[vector], vector.size, vector.detail
        operands = [local.get(operand, "0") for operand in vector.operands]
        declaration = f"double {name}[{size}];"

        def filled(element: str) -> list[str]:
            return [f"{declaration} " + _loop(size, f"{name}[i] = {element};")]

        match vector.operation:
            case "input" if detail.startswith("has_"):
                return filled(f"{detail.removeprefix('has_')} ? 1 : 0")
            case "input":
                return filled(
                    f"{detail} ? {detail}[i] : 0" if detail in optional else f"{detail}[i]"
                )
            case "take" if (np.diff(detail) == 1).all():
                return [f"const double *{name} = {operands[0]} + {detail[0]};"]
            case "take":
                return filled(f"{operands[0]}[{self._table(detail)}[i]]")
            case "matmul":
                add = f"{name}[i] += {operands[0]}[j] * {self._table(detail)}[j * {size} + i];"
                return [*filled("0"), _loop(len(detail), _loop(size, add), "j")]
            case "join":
                sizes = [part.size for part in vector.operands]
                return [declaration] + [
                    _loop(count, f"{name}[{sum(sizes[:index])} + i] = {part}[i];")
                    for index, (part, count) in enumerate(zip(operands, sizes, strict=True))
                ]
            case "repeat":
                (body, times), helper = detail, f"{self._prefix}_part_{len(self.functions)}"
                self.function(helper, body)
                call = f"{helper}({name}, {operands[1]}, {name});"
                return [*filled(f"{operands[0]}[i]"), _loop(times, call)]
        elements = (f"{local[each]}[{'i' if each.size > 1 else 0}]" for each in vector.operands)
        return filled(_ELEMENTWISE[vector.operation].format(*elements))

    def _table(self, values: NDArray[Any]) -> str:
        kind = "int" if values.dtype.kind == "i" else "double"
        name = self._table_names.setdefault(
            (kind, values.tobytes()), f"{self._prefix}_table_{len(self.tables)}"
        )
        if name not in self.tables:
            numbers = ", ".join(map(repr, values.ravel().tolist()))
            self.tables[name] = textwrap.fill(
                f"static const {kind} {name}[{values.size}] = {{{numbers}}};",
                width=100,
                subsequent_indent="    ",
                break_on_hyphens=False,
                break_long_words=False,
            )
        return name
