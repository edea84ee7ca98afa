"""Attitude as roll, pitch and yaw in rad: body to world, in yaw-pitch-roll order.

One attitude at a time is worked out here, since scipy's `Rotation` is too slow for each message.
"""

import math
from typing import TypeVar

import numpy as np

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.signals.types import SECOND, Triple

Matrix = tuple[Triple, Triple, Triple]
_Angle = TypeVar("_Angle", float, Floats)

LEVEL: Triple = (0.0, 0.0, 0.0)
ATTITUDE_REACH = SECOND  # An attitude stands for this long on either side of its time.
_STEPS_PER_TURN = 2**27
_STEP = math.tau / _STEPS_PER_TURN


def has_attitude(attitude: Triple | None) -> bool:
    """Whether these are real angles. Exact zeros are what an unset orientation gives."""
    if attitude is None or attitude == LEVEL:
        return False
    roll, pitch, yaw = attitude
    return abs(pitch) <= math.pi / 2 and abs(roll) + abs(yaw) <= LARGEST_VALUE


def rounded(attitude: Triple) -> Triple:
    """Wrap and round to 5e-8 rad, so that a trip through a quaternion changes nothing."""
    half = _STEPS_PER_TURN // 2
    roll, pitch, yaw = (
        ((round(angle / _STEP) + half) % _STEPS_PER_TURN - half) * _STEP for angle in attitude
    )
    return roll, pitch, yaw


def in_other_frame(attitude: Triple) -> Triple:
    """Turn an attitude from flu in east-north-up to frd in north-east-down, or back."""
    roll, pitch, yaw = attitude
    return roll, -pitch, math.pi / 2 - yaw


def turn(start: _Angle, end: _Angle) -> _Angle:
    """Return the shorter way from one angle to another."""
    return (end - start + math.pi) % math.tau - math.pi


def attitudes_of(quaternions: Floats) -> Floats:
    """Return the attitudes (n, 3) of quaternions (n, 4) with w first. NaN where one is unusable."""
    size = np.abs(quaternions).max(axis=1)
    usable = (size <= LARGEST_VALUE) & (size >= 1 / LARGEST_VALUE)
    rows = np.where(usable[:, None], quaternions, math.nan).tolist()
    return np.array([attitude_of(*row) for row in rows]).reshape(-1, 3)


def attitude_of(w: float, x: float, y: float, z: float) -> Triple:
    """Return the attitude of a quaternion of any length."""
    across, up = 2 * (y * z + x * w), w * w - x * x - y * y + z * z
    return (
        math.atan2(across, up),
        math.atan2(2 * (y * w - x * z), math.hypot(across, up)),
        math.atan2(2 * (x * y + z * w), w * w + x * x - y * y - z * z),
    )


def quaternion_of(attitude: Triple) -> tuple[float, float, float, float]:
    """Return w, x, y and z."""
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(a / 2), math.sin(a / 2)) for a in attitude)
    return (
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    )


def rotation(attitude: Triple) -> Matrix:
    """Return the rows of the matrix that turns body vectors into the world frame."""
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(angle), math.sin(angle)) for angle in attitude)
    return (
        (cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr),
        (sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr),
        (-sp, cp * sr, cp * cr),
    )


def angle_rates(attitude: Triple) -> Matrix:
    """Return the rows of the matrix that turns p, q and r into the rates of the three angles."""
    cr, sr = math.cos(attitude[0]), math.sin(attitude[0])
    cp, tp = math.cos(attitude[1]), math.tan(attitude[1])
    return (1.0, sr * tp, cr * tp), (0.0, cr, -sr), (0.0, sr / cp, cr / cp)
