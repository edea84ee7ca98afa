"""Thrust commands that explore a vehicle's dynamics."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.settings import Settings

RAMP = 3.0  # s over which commands fade in and out


class ExcitationSettings(Settings):
    """The excitation node. It has no default topic or limit, since it moves thrusters."""

    mode: Literal["sinusoids", "dither"] = Field(
        "sinusoids",
        description="Drive `topics`, or publish only offsets on `dither` for a controller to add.",
    )
    topics: tuple[str, ...] = Field(
        (), description="A Float64 topic per thruster, or one Float64MultiArray topic for all."
    )
    vehicle: str = Field(
        "",
        description="The node that takes the commands, such as `/thruster_driver`. "
        "By default it is a simulator: the node that also publishes the velocities.",
    )
    limit: float = Field(
        0.0, ge=0, description="The largest command either side of `neutral`, or offset."
    )
    neutral: float | None = Field(
        None, description="The command for no thrust. Required unless the channels' is 0."
    )
    rate: float = Field(10.0, gt=0, le=1000, description="Commands per second.")
    shortest_period: float = Field(12.0, gt=0, description="Of the sinusoids, in seconds.")
    longest_period: float = Field(70.0, gt=0, description="Of the sinusoids, in seconds.")
    duration: float | None = Field(
        None, gt=0, description="Seconds after which the commands stay neutral; by default never."
    )


class Sinusoids:
    """Two sines per thruster with unrelated periods, so that every combination comes up."""

    def __init__(
        self, n_thrusters: int, limit: float, seed: int, periods: tuple[float, float] = (12, 70)
    ) -> None:
        rng = np.random.default_rng(seed)
        spread = np.geomspace(*periods, 2 * n_thrusters).reshape(2, n_thrusters)
        self._periods = spread * rng.uniform(0.93, 1.07, spread.shape)
        self._phases = rng.uniform(0, 2 * np.pi, spread.shape)
        self._limit = limit

    def __call__(self, seconds: float) -> Floats:
        """Return the (n_thrusters,) commands at a time, each within the limit."""
        waves = np.sin(2 * np.pi * seconds / self._periods + self._phases).sum(axis=0)
        return np.asarray(self._limit * np.clip(0.7 * waves, -1, 1))


class Dither:
    """Small offsets for a controller to add to its commands, which tell its thrusters apart.

    Each thruster gets sines of its own periods, too short for the vehicle to travel far. An
    offset's RMS is about half of the limit. It ramps in from 0 s, and out before `duration`.
    """

    _WAVES, _PERIODS = 6, (1.6, 14.0)  # per thruster, and their range in seconds

    def __init__(
        self, n_thrusters: int, limit: float, seed: int, duration: float | None = None
    ) -> None:
        rng = np.random.default_rng(seed)
        periods = np.geomspace(*self._PERIODS, self._WAVES * n_thrusters)
        self._periods = rng.permuted(periods.reshape(self._WAVES, n_thrusters), axis=1)
        self._phases = rng.uniform(0, 2 * np.pi, self._periods.shape)
        self._limit, self.duration = limit, duration or math.inf

    def stop(self, seconds: float) -> None:
        """Ramp out from this time on, from wherever the ramp has come to."""
        self.duration = min(self.duration, seconds + min(seconds, RAMP))

    def __call__(self, seconds: float | Floats) -> Floats:
        """Return the offsets, (n_thrusters,) or (n, n_thrusters), each within the limit."""
        times = np.asarray(seconds)[..., None]
        waves = np.sin(2 * np.pi * times[..., None] / self._periods + self._phases).sum(axis=-2)
        bounded = np.tanh(0.65 * waves * math.sqrt(2 / self._WAVES))
        return np.asarray(self._limit * bounded * ramp(times, self.duration))


def ramp(seconds: float | Floats, duration: float | None) -> Floats:
    """Rise from 0 to 1 after 0 s, and fall back to 0 at `duration`, if there is one."""
    left = (math.inf if duration is None else duration) - seconds
    return np.asarray(np.clip(np.minimum(seconds, left) / RAMP, 0, 1))
