"""The base of every group of settings: declared once, validated with one-line errors."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from uncertain_dynamics.core.errors import InputError

_Group = TypeVar("_Group", bound="Settings")


class Settings(BaseModel):
    """Each field's type, default, range and description serve ROS, YAML and the docs alike."""

    model_config = ConfigDict(
        protected_namespaces=(),  # Before 2.10, pydantic warns of a name such as `model_timeout`.
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
    )

    @classmethod
    def parse(cls: type[_Group], values: Mapping[str, Any]) -> _Group:
        """Validate `values`, or raise an InputError that names the setting at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(" ".join(_explain(cls, error).splitlines())) from None

    def replace(self: _Group, **changes: Any) -> _Group:
        """Return a validated copy with some settings changed."""
        return self.parse({name: getattr(self, name) for name in self.model_fields_set} | changes)


def subgroup(annotation: Any) -> type[Settings] | None:
    """Return the group of settings that a field holds, directly or as a map's values."""
    for candidate in (annotation, *get_args(annotation)):
        if type(candidate) is type(Settings) and issubclass(candidate, Settings):
            group: type[Settings] = candidate
            return group
    return None


def _paths(group: type[Settings], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each setting's own name and its dotted one. A group's own come last, and so win."""
    for name, field in reversed(group.model_fields.items()):
        if (inner := subgroup(field.annotation)) and not get_args(field.annotation):
            yield from _paths(inner, f"{prefix}{name}.")
    yield from ((name, prefix + name) for name in group.model_fields)


def _explain(group: type[Settings], error: ValidationError) -> str:
    first = error.errors()[0]
    path = [str(part) for part in first["loc"]]
    name = ".".join(path)
    if first["type"] == "extra_forbidden":
        for part in path[:-1]:
            if part in group.model_fields:
                group = subgroup(group.model_fields[part].annotation) or group
        known = dict(_paths(group))
        if close := get_close_matches(path[-1], known, n=1, cutoff=0.7):
            return f"unknown setting '{name}'; did you mean '{known[close[0]]}'?"
        return f"unknown setting '{name}'; use {', '.join(group.model_fields)}"
    if first["type"] == "value_error":
        cause = str(first["ctx"]["error"])
        return f"setting '{name}': {cause}" if name else cause
    value = f"{first['input']!r:.200}"
    return f"setting '{name}' is {value}: {first['msg'][0].lower()}{first['msg'][1:]}"
