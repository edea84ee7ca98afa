"""Thrust commands that explore a vehicle's dynamics."""

import numpy as np
from pydantic import Field

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.settings import Settings


class ExcitationSettings(Settings):
    """The excitation node. It has no default topic or limit, since it moves thrusters."""

    topics: tuple[str, ...] = Field(
        (), description="A Float64 topic per thruster, or one Float64MultiArray topic for all."
    )
    limit: float = Field(0.0, ge=0, description="The largest command, either side of `neutral`.")
    neutral: float = Field(0.0, description="The command for no thrust, such as 1500 for PWM.")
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
