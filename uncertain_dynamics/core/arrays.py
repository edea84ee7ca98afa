"""Array aliases, and the checks that guard every public entry point."""

from numbers import Integral
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uncertain_dynamics.core.errors import InputError

Floats: TypeAlias = NDArray[np.float64]

# Beyond any physical signal in any unit, and its square still fits a float32.
LARGEST_VALUE = 1e12
MOST_CHANNELS = 64  # of each kind: velocities, thrusters and context inputs


class RejectedError(InputError):
    """Data that must not reach a model. `reason` is the key that it is counted under."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.reason, str(self))


def checked(name: str, values: ArrayLike, width: int, ndims: tuple[int, ...]) -> Floats:
    """Return `values` as finite floats of shape (..., width), with a rank in `ndims`."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("complex values")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise RejectedError("wrong_size", f"{name} is not an array of numbers: {error}") from None
    if array.ndim not in ndims or array.shape[-1] != width:
        shapes = " or ".join(f"({'n, ' * (ndim - 1)}{width})" for ndim in ndims)
        raise RejectedError("wrong_size", f"{name} has shape {array.shape}; expected {shapes}")
    if array.size and not np.abs(array).max() <= LARGEST_VALUE:
        if not np.isfinite(array).all():
            raise RejectedError("non_finite", f"{name} has a non-finite value (NaN or infinity)")
        raise RejectedError("out_of_range", f"{name} has a value beyond {LARGEST_VALUE:g}")
    return array


def whole_number(name: str, value: object, least: int) -> int:
    """Return `value` as an int, if it is one of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}; it must be a whole number, at least {least}")
    return int(value)
