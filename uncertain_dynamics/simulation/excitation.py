"""Thrust commands that explore a vehicle's dynamics."""

import numpy as np

from uncertain_dynamics.arrays import Floats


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
