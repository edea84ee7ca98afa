"""`export`: from a checkpoint to a file for a controller or a simulator."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uncertain_dynamics.cli import common
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.extras import require
from uncertain_dynamics.core.outputs import write_result
from uncertain_dynamics.core.paths import user_path

if TYPE_CHECKING:
    from uncertain_dynamics.dynamics.learner import DynamicsLearner

_HEADER_DT = 0.1  # s
_FRAMES = {
    "flu": "The body's axes are x ahead, y to port and z up.",
    "frd": "The body's axes are x ahead, y to starboard and z down.",
}
_ARGUMENTS = {"velocity": "velocities", "thrust": "thrusters", "context": "context"}


def export(
    checkpoint: Annotated[str, typer.Argument(metavar="CHECKPOINT", help="A saved learner.")],
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="Its suffix gives the format: .h, .casadi, .pt2, .sdf or .yaml."
        ),
    ],
    dt: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="Write a step of this length, in place of the acceleration. "
            f"A header has both, and its step is {_HEADER_DT} s by default.",
        ),
    ] = None,
    config: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="A configuration with a new `geometry`, and its `frame`."
        ),
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Write a learnt model for C, CasADi, torch or Gazebo, or as coefficients."""
    from uncertain_dynamics.checkpoints.folder import require_match
    from uncertain_dynamics.configuration import load_configuration
    from uncertain_dynamics.decision.health_text import describe_fault
    from uncertain_dynamics.dynamics.geometry import as_entry, mountings
    from uncertain_dynamics.dynamics.learner import DynamicsLearner

    target = user_path(file)
    if (write := _WRITERS.get(target.suffix.lower())) is None:
        raise InputError(
            f"cannot tell a format from {file}; end it with .h, .casadi, .pt2, .sdf or .yaml"
        )
    learner = DynamicsLearner.load(user_path(checkpoint))
    if config:
        stated = load_configuration(config)
        require_match(checkpoint, learner.signals or {}, {"frame": stated.frame})
        if stated.frame in _FRAMES:
            learner.signals = (learner.signals or {}) | {"frame": stated.frame}
        if not (geometry := mountings(stated.geometry, learner.names["thrusters"])):
            raise InputError(f"{config} has no `geometry`")
        learner = learner.restated({"geometry": [as_entry(each) for each in geometry]})
    write_result(target, write(learner, dt, target), "export")
    for line in _conventions(learner):
        common.note(line)
    if fault := describe_fault(learner.health(), learner.names["thrusters"]):
        subject = "leaves out" if write is _sdf else "is of a vehicle with"
        common.note(f"the export {subject} a standing fault: {fault}")
    common.show({"file": str(target), "timed": learner.timed, **learner.names}, as_json)


def _conventions(learner: "DynamicsLearner") -> list[str]:
    """Say which axes the model has, and how each raw input was scaled, where it was."""
    signals, names = learner.signals or {}, learner.names
    lines = [words for frame, words in _FRAMES.items() if frame == signals.get("frame")]
    for argument, kind in _ARGUMENTS.items():
        for index, name in enumerate(names[kind]):
            offset, scale = signals.get(f"offset of {name}", 0), signals.get(f"scale of {name}", 1)
            if (offset, scale) != (0, 1):
                later = ", before any differentiation or change of frame" * (kind != "thrusters")
                lines.append(f"{argument}[{index}] is (raw - {offset:.9g}) * {scale:.9g}{later}")
    return lines


def _header(learner: "DynamicsLearner", dt: float | None, file: Path) -> bytes:
    from uncertain_dynamics.dynamics.export.c_header import to_header

    step = _HEADER_DT if dt is None else dt
    return to_header(
        learner.description, step, file.stem, learner.names, _conventions(learner)
    ).encode()


def _casadi(learner: "DynamicsLearner", dt: float | None, _: Path) -> bytes:
    function = learner.to_casadi(dt)
    from uncertain_dynamics.dynamics.export.casadi_function import to_bytes

    return to_bytes(function)


def _program(learner: "DynamicsLearner", dt: float | None, _: Path) -> bytes:
    require("torch", "a .pt2 file", "torch")
    from uncertain_dynamics.dynamics.export.torch_modules import to_program

    return to_program(learner.description, dt, learner.names)


def _yaml(learner: "DynamicsLearner", dt: float | None, _: Path) -> bytes:
    from uncertain_dynamics.dynamics.export.yaml_document import to_yaml

    if dt is not None:
        raise InputError("coefficients have no time step; leave out --dt")
    health = learner.health() if learner.timed else None
    return to_yaml(learner.coefficients(), health, learner.names, _conventions(learner)).encode()


def _sdf(learner: "DynamicsLearner", dt: float | None, _: Path) -> bytes:
    from uncertain_dynamics.dynamics.export.sdf import to_sdf

    if dt is not None:
        raise InputError("a Gazebo model has no time step; leave out --dt")
    twin = to_sdf(learner.posterior, learner.names, (learner.signals or {}).get("frame"))
    for note in twin.notes:
        common.note(note)
    return twin.text.encode()


_WRITERS = {
    ".h": _header,
    ".hpp": _header,
    ".casadi": _casadi,
    ".pt2": _program,
    ".sdf": _sdf,
    ".yaml": _yaml,
    ".yml": _yaml,
}
