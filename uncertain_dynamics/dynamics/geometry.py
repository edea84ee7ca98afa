"""What the user states of each thruster: where it is, how it points, and what it gives."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.settings import Settings


class Mounting(Settings):
    """One thruster, in the model's axes. Every key is optional."""

    position: tuple[float, ...] = Field((), description="x, y and z from the centre of mass, in m.")
    direction: tuple[float, ...] = Field(
        (), description="x, y and z of the force under a command above neutral."
    )
    rated: tuple[float, ...] = Field(
        (), description="A command, after `offset` and `scale`, and the force that it gives, in N."
    )
    steered_by: int | str | None = Field(
        None,
        description="Another of the `thrusters`: the angle, in rad, by which `direction` is turned "
        "about z. The direction is then x by default.",
    )

    @field_validator("position", "direction", "rated")
    @classmethod
    def _check(cls, values: tuple[float, ...], info: ValidationInfo) -> tuple[float, ...]:
        if not values:
            return values
        if max(map(abs, values)) > LARGEST_VALUE:
            raise ValueError(f"its numbers must be below {LARGEST_VALUE:g}")
        if info.field_name == "rated":
            if len(values) != 2 or not values[1]:
                raise ValueError("it takes a command, and its force in newtons, which is not 0")
        elif len(values) != 3:
            raise ValueError("it takes three numbers: x, y and z")
        elif info.field_name == "direction" and not math.hypot(*values):
            raise ValueError("it cannot be all zeros")
        return values


class _Stated(Settings):
    geometry: dict[str, Mounting]


class Push(NamedTuple):
    """A thruster's force or, if it is steered, its part by the cosine or the sine of the angle.

    Attributes:
        part: "", "cos" or "sin".
        position: (3,), NaN if it is not stated; like `direction`.
    """

    thruster: int
    part: str
    position: Floats
    direction: Floats

    @property
    def wrench(self) -> Floats:
        """The force and the moment of one newton, (6,)."""
        return np.append(self.direction, np.cross(self.position, self.direction))


def mountings(geometry: Any, thrusters: Sequence[str]) -> tuple[Mounting, ...]:
    """Check an entry for each thruster, in a list or by name. `steered_by` becomes an index."""
    if geometry is None:
        return ()
    if not isinstance(geometry, Mapping):
        if not isinstance(geometry, list | tuple) or len(geometry) != len(thrusters):
            raise InputError(f"geometry must list an entry for each of {len(thrusters)} thrusters")
        geometry = dict(zip(thrusters, geometry, strict=True))
    entries: Any = {name: {} if each is None else each for name, each in geometry.items()}
    stated, choices = _Stated.parse({"geometry": entries}).geometry, ", ".join(thrusters)
    if strays := [name for name in stated if name not in thrusters]:
        raise InputError(f"geometry.{strays[0]} is none of the thrusters {choices}")
    found = {name: stated.get(name, Mounting.parse({})) for name in thrusters}
    for name, each in found.items():
        if each.steered_by is None:
            continue
        if (angle := str(each.steered_by)) == name or angle not in thrusters:
            raise InputError(f"geometry.{name}.steered_by is {angle}; give another of {choices}")
        if found[angle] != Mounting.parse({}):
            raise InputError(f"geometry.{angle} must be empty, as it is the angle of {name}")
        if each.direction and each.direction[2]:
            raise InputError(f"geometry.{name}.direction must have z = 0, as it is steered about z")
        found[name] = each.replace(steered_by=thrusters.index(angle))
    return tuple(found.values()) if any(map(as_entry, found.values())) else ()


def as_entry(mounting: Mounting) -> dict[str, Any]:
    """Return what `mountings` takes, in plain lists and numbers."""
    return mounting.model_dump(mode="json", exclude_defaults=True)


def pushes_of(geometry: Sequence[Mounting]) -> list[Push]:
    """Return those of every command that is no angle."""
    angles, unknown, pushes = {each.steered_by for each in geometry}, (math.nan,) * 3, []
    for index, each in enumerate(geometry):
        position, is_fixed = np.array(each.position or unknown), each.steered_by is None
        direction = np.array(each.direction or (unknown if is_fixed else (1.0, 0.0, 0.0)))
        direction /= math.hypot(*direction)
        if not is_fixed:
            pushes.append(Push(index, "cos", position, direction))
            pushes.append(Push(index, "sin", position, np.cross([0, 0, 1], direction)))
        elif index not in angles:
            pushes.append(Push(index, "", position, direction))
    return pushes
