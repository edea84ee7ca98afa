"""Field paths into messages. They work on rclpy's messages and on rosbags' alike."""

import math
import re
from typing import Any

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.core.errors import InputError

_PATH = re.compile(r"\w+(\[\d+\])*(\.\w+(\[\d+\])*)*")
_EULER_ANGLES = ("roll", "pitch", "yaw")


class FieldPath:
    """A path such as `twist.linear.x` or `data[2]`. A quaternion also has roll, pitch and yaw."""

    def __init__(self, text: str) -> None:
        if not _PATH.fullmatch(text):
            raise InputError(f"'{text}' is not a field path; write it like twist.linear.x, data[0]")
        self.text = text
        self._steps = [int(step) if step.isdigit() else step for step in re.findall(r"\w+", text)]

    def get(self, message: Any) -> Any:
        """Return what the path points at."""
        value = message
        try:
            for step in self._steps:
                if isinstance(step, int):
                    value = value[step]
                elif step in _EULER_ANGLES and not hasattr(value, step):
                    value = _euler_angles(value)[_EULER_ANGLES.index(step)]
                else:
                    value = getattr(value, step)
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


def rotation(quaternion: Any) -> tuple[tuple[float, float, float], ...]:
    """Return the rows of the matrix that turns body vectors into the world frame."""
    if not hasattr(quaternion, "w"):
        raise RejectedError("wrong_field", f"{type(quaternion).__name__} is not a quaternion")
    x, y, z, w = quaternion.x, quaternion.y, quaternion.z, quaternion.w
    norm = x * x + y * y + z * z + w * w
    if norm == 0:
        raise RejectedError("invalid", "the orientation is all zeros")
    s = 2 / norm
    return (
        (1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)),
        (s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)),
        (s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)),
    )


def _euler_angles(quaternion: Any) -> tuple[float, float, float]:
    top, middle, bottom = rotation(quaternion)
    return (
        math.atan2(bottom[1], bottom[2]),
        math.atan2(-bottom[0], math.hypot(bottom[1], bottom[2])),
        math.atan2(middle[0], top[0]),
    )
