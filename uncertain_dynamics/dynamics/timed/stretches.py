"""Short stretches of motion on an even grid: what the buffer holds and the model is fitted to."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.compiled.actuators import TICK
from uncertain_dynamics.dynamics.timed.terms import Layout

PAST = 40  # ticks of commands before the start, from which the actuators get their state
# Ticks from the start to each target. The first is the integral of the measured acceleration.
HORIZONS = (10, 10, 20, 40, 60, 80, 100)
SECONDS = HORIZONS[-1] * TICK


@dataclass(frozen=True)
class Stretches:
    """The first index of each array counts stretches.

    Attributes:
        clock: (n,) s, at the start. It never steps back, and jumps far ahead between dives.
        inputs: (n, PAST + ticks, thrusters + context), each the mean over its tick.
        start: (n, velocities).
        frame: (n, 3, 3) from the world to the body at the start; `LEVEL` without an attitude.
        targets: (n, horizons, velocities).
        seen: The same shape: 1 where the target was measured, else 0.
        current: (n, 2), the best estimate of the current at the time.
        condition: (n, thrusters + 2), the vehicle's at the time.
    """

    clock: Floats
    inputs: Floats
    start: Floats
    frame: Floats
    targets: Floats
    seen: Floats
    current: Floats
    condition: Floats

    def __post_init__(self) -> None:
        # Sums round by their order in memory, so an exact resume needs the checkpoint's order.
        for name, values in vars(self).items():
            object.__setattr__(self, name, np.ascontiguousarray(values))

    def __len__(self) -> int:
        return len(self.clock)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Stretches":
        return Stretches(**{name: values[rows] for name, values in vars(self).items()})

    @property
    def has_attitude(self) -> NDArray[np.bool_]:
        """Whether each came with an attitude, (n,)."""
        return np.asarray(self.frame[:, :, 0].any(axis=1))

    @staticmethod
    def joined(parts: list["Stretches"]) -> "Stretches":
        """Put one or more sets after one another."""
        names = [field.name for field in fields(Stretches)]
        return Stretches(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in names)
        )

    def state(self) -> State:
        """Return all that `from_state` needs."""
        return dict(vars(self))

    @classmethod
    def from_state(
        cls, state: State, layout: Layout, horizons: tuple[int, ...] = HORIZONS
    ) -> "Stretches":
        """Rebuild a `state()`."""
        count, axes = len(state["clock"]), layout.n_velocities
        shapes = {
            "clock": (),
            "inputs": (PAST + horizons[-1], layout.n_thrusters + layout.n_context),
            "start": (axes,),
            "frame": (3, 3),
            "targets": (len(horizons), axes),
            "seen": (len(horizons), axes),
            "current": (2,),
            "condition": (layout.n_thrusters + 2,),
        }
        return cls(*(stored_array(state, name, count, *shape) for name, shape in shapes.items()))
