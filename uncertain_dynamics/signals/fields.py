"""Field paths into messages. They work on rclpy's messages and on rosbags' alike."""

import re
from typing import Any

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.signals.attitude import attitude_of
from uncertain_dynamics.signals.settings import ANGLES
from uncertain_dynamics.signals.types import Triple

_PATH = re.compile(r"\w+(\[\d+\])*(\.\w+(\[\d+\])*)*")
_QUOTED = re.compile(r'"(.*)"', re.DOTALL)


def as_field(heading: str) -> str:
    """Return the field for a table's heading, which is put in quotes unless it is a path."""
    return heading if _PATH.fullmatch(heading) or _QUOTED.fullmatch(heading) else f'"{heading}"'


def as_heading(field: str) -> str:
    """Undo `as_field`."""
    return quoted[1] if (quoted := _QUOTED.fullmatch(field)) else field


class FieldPath:
    """A path such as `twist.linear.x` or `data[2]`. A quaternion also has roll, pitch and yaw."""

    def __init__(self, text: str) -> None:
        if as_field(text) != text:
            raise InputError(f"'{text}' is not a field path; write it like twist.linear.x, data[0]")
        self.text = text
        steps = re.findall(r"\w+", text) if _PATH.fullmatch(text) else [text]
        self._steps = [int(step) if step.isdigit() else step for step in steps]

    def get(self, message: Any) -> Any:
        """Return what the path points at."""
        value = message
        try:
            for step in self._steps:
                if isinstance(step, int):
                    value = value[step]
                elif hasattr(value, step):
                    value = getattr(value, step)
                elif step in ANGLES and _may_be_quaternion(value):
                    value = euler_angles(value)[ANGLES.index(step)]
                else:  # It may be a quaternion in four fields of its own.
                    value = [getattr(value, f"{step}_{part}") for part in "wxyz"]
        except IndexError:
            raise RejectedError(
                "wrong_size", f"'{self.text}' is past the end of an array of {len(value)}"
            ) from None
        except (AttributeError, TypeError):
            raise RejectedError(
                "wrong_field", f"{type(message).__name__} has no field '{self.text}'"
            ) from None
        return value

    def number(self, message: Any) -> float:
        """Return the scalar that the path points at."""
        value = self.get(message)
        if hasattr(value, "__len__") or not hasattr(value, "__float__"):
            raise RejectedError(
                "wrong_field", f"'{self.text}' is not a number; add an index or a sub-field"
            )
        return float(value)


def _may_be_quaternion(value: Any) -> bool:
    return hasattr(value, "w") or hasattr(value, "__len__")


def euler_angles(quaternion: Any) -> Triple:
    """Return roll, pitch and yaw of a quaternion message, or of an array with w first."""
    is_array = hasattr(quaternion, "__len__")
    parts: Any = list(quaternion) if is_array else [getattr(quaternion, n, None) for n in "wxyz"]
    if len(parts) != 4 or not all(hasattr(part, "__float__") for part in parts):
        raise RejectedError("wrong_field", f"{type(quaternion).__name__} is not a quaternion")
    if not any(parts):
        raise RejectedError("invalid", "the orientation is all zeros")
    return attitude_of(*map(float, parts))
