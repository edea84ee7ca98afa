"""Turns dataclasses into a checkpoint's tree and back, and checks each array on the way in.

A saved class is a dataclass. Its arrays are annotated with their shape, as in
`weights: Annotated[Floats, shaped("velocities", None)]`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np
from pydantic import TypeAdapter, ValidationError
from pydantic_core import CoreSchema, core_schema

State: TypeAlias = dict[str, Any]
# What was given to `decode`, and the fields of the same dataclass that come earlier.
Known: TypeAlias = Mapping[str, Any]
Size: TypeAlias = int | str | Callable[[Known], int] | None
_Saved = TypeVar("_Saved")


@dataclass(frozen=True)
class Stored:
    """An annotation that says how a field is read from the tree, and written to it."""

    load: Callable[[Any, Known], Any]
    dump: Callable[[Any], Any] = lambda value: value

    def __get_pydantic_core_schema__(self, *_: object) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(
            lambda value, info: self.load(value, {**(info.context or {}), **(info.data or {})}),
            serialization=core_schema.plain_serializer_function_ser_schema(self.dump),
        )


def shaped(*sizes: Size, finite: bool = True) -> Stored:
    """Annotate an array. None is any size, and a name is a known number or a field's length."""

    def load(array: Any, known: Known) -> Any:
        shape = [_resolved(size, known) for size in sizes]
        fits = isinstance(array, np.ndarray) and array.ndim == len(shape)
        if not fits or any(
            size not in (None, n) for size, n in zip(shape, array.shape, strict=True)
        ):
            raise ValueError(f"it is no array of shape {tuple(shape)}")
        if finite and not np.isfinite(array).all():
            raise ValueError("it is not finite")
        return array

    return Stored(load)


def given(name: str) -> Stored:
    """Annotate a field that is not stored, since `decode` is given it under this name."""
    return Stored(lambda _, known: known[name], lambda _: None)


def _generator(state: State, _: Known) -> np.random.Generator:
    generator = np.random.default_rng()
    generator.bit_generator.state = state
    return generator


Generator: TypeAlias = Annotated[
    np.random.Generator, Stored(_generator, lambda generator: generator.bit_generator.state)
]


def encode(saved: object) -> State:
    """Return a dataclass as a tree of dicts, lists, scalars and its own arrays."""
    state: State = _adapter(type(saved)).dump_python(saved, warnings=False)
    return state


def decode(kind: type[_Saved], state: State, **known: Any) -> _Saved:
    """Rebuild what `encode` returned, or raise a ValueError that names the damaged field."""
    try:
        saved: _Saved = _adapter(kind).validate_python(state, context=known)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    return saved


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def _resolved(size: Size, known: Known) -> int | None:
    if not isinstance(size, str):
        return size(known) if callable(size) else size
    # A field that was refused is absent, and its own error is the one to report.
    value = known.get(size)
    return value if value is None or isinstance(value, int) else len(value)
