"""Conversions between the library's values and ROS messages."""

from array import array
from importlib import import_module
from typing import Any

import numpy as np

from uncertain_dynamics.core.arrays import Floats, RejectedError

MOST_ROWS = 200_000
MOST_VALUES = 4_000_000


def message_class(name: str) -> Any:
    """Return the class of a type such as `std_msgs/msg/Float64`, or raise ImportError."""
    module, _, short = name.replace("/", ".").rpartition(".")
    if not hasattr(package := import_module(module), short):
        raise ImportError(name)
    return getattr(package, short)


def flat(values: Floats) -> "array[float]":
    """Return an array's values in row-major order, as a float64[] field takes them uncopied."""
    return array("d", np.asarray(values, dtype=np.float64).tobytes())


def rows(name: str, values: "array[float]", width: int) -> Floats:
    """Return a row-major field as (n, width)."""
    if not width or len(values) % width:
        cause = f"{name} has {len(values)} values, which do not make rows of {width}"
        raise RejectedError("wrong_size", cause)
    if len(values) > MOST_ROWS * width or len(values) > MOST_VALUES:
        raise RejectedError(
            "too_large", f"{name} is over the limit of {MOST_ROWS} rows or {MOST_VALUES} values"
        )
    return np.array(values).reshape(-1, width)
