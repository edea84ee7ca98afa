"""What the model is fitted to: five-second pieces of log, and single rows that have no time."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.model.actuators import TICK
from uncertain_dynamics.dynamics.model.terms import Layout
from uncertain_dynamics.dynamics.model.vehicle import initial_state

PAST = 40  # ticks of commands before the start, from which the actuators get their state
# Ticks from the start to each target. For two seconds they are closer than an autopilot is quick.
# Across a longer gap, it answers a push that no earlier error has shown, and the fit learns that.
CLOSE_HORIZONS = (2, 4, 7, 10, 13, 16, 20, 24, 28, 32, 36, 40)
HORIZONS = (*CLOSE_HORIZONS, 60, 80, 100)
SECONDS = HORIZONS[-1] * TICK
INSTANTS_PER_STRETCH = 10  # that take the same room in the buffer

_Rows = TypeVar("_Rows", bound="Pieces")


@dataclass(frozen=True)
class Pieces:
    """Pieces of log, oldest first. The first index of each array counts them.

    Attributes:
        clock: It never steps back.
        start: The velocity.
        frame: From the world to the body; `LEVEL` without an attitude.
        current: The best estimate of the current at the time.
        condition: The vehicle's at the time.
        leverage: What each has to teach; see `selection.py`.
    """

    clock: Annotated[Floats, shaped(None)]
    start: Annotated[Floats, shaped("clock", "velocities")]
    frame: Annotated[Floats, shaped("clock", 3, 3)]
    current: Annotated[Floats, shaped("clock", 2)]
    condition: Annotated[Floats, shaped("clock", "parts")]
    leverage: Annotated[Floats, shaped("clock")]

    def __post_init__(self) -> None:
        # Sums round by their order in memory, so an exact resume needs the checkpoint's order.
        for name, values in vars(self).items():
            object.__setattr__(self, name, np.ascontiguousarray(values))

    def __len__(self) -> int:
        return len(self.clock)

    def __getitem__(self: _Rows, rows: slice | NDArray[Any]) -> _Rows:
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})

    def __add__(self: _Rows, later: _Rows) -> _Rows:
        pairs = zip(vars(self).values(), vars(later).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs))

    @property
    def state(self) -> Floats:
        """The model's state at the start, (n, velocities + 6)."""
        return initial_state(self.start, self.frame, self.current).T

    @staticmethod
    def _no_rows(layout: Layout, *shapes: tuple[int, ...]) -> list[Floats]:
        shared = (), (layout.n_velocities,), (3, 3), (2,), (layout.sizes["parts"],), ()
        return [np.empty((0, *shape)) for shape in (*shared, *shapes)]


@dataclass(frozen=True)
class Stretches(Pieces):
    """Five-second pieces of log, on which rollouts are fitted.

    Their clock is in seconds, and jumps far ahead between dives.

    Attributes:
        inputs: Commands and context, each the mean over its tick, from PAST ticks before the start.
        targets: The velocity at each horizon.
        seen: 1 where the target was measured, else 0.
    """

    inputs: Annotated[Floats, shaped("clock", None, "n_inputs")]
    targets: Annotated[Floats, shaped("clock", None, "velocities")]
    seen: Annotated[Floats, shaped("clock", lambda known: known["targets"].shape[1], "velocities")]

    @classmethod
    def none(cls, layout: Layout, horizons: tuple[int, ...] = HORIZONS) -> "Stretches":
        """Return an empty table."""
        inputs = PAST + horizons[-1], layout.n_thrusters + layout.n_context
        targets = len(horizons), layout.n_velocities
        return cls(*cls._no_rows(layout, inputs, targets, targets))

    @property
    def has_attitude(self) -> NDArray[np.bool_]:
        """Whether each came with an attitude, (n,)."""
        return np.asarray(self.frame[:, :, 0].any(axis=1))


@dataclass(frozen=True)
class Instants(Pieces):
    """Single rows, whose measured accelerations are fitted as if their inputs had long been held.

    Their clock rises by 2.5 with each row that is offered, as that of the stretches does.
    """

    inputs: Annotated[Floats, shaped("clock", "n_inputs")]
    acceleration: Annotated[Floats, shaped("clock", "velocities")]

    @classmethod
    def none(cls, layout: Layout) -> "Instants":
        """Return an empty table."""
        inputs = layout.n_thrusters + layout.n_context
        return cls(*cls._no_rows(layout, (inputs,), (layout.n_velocities,)))


def first_inputs(stretches: Stretches, instants: Instants) -> Floats:
    """Return the commands and context at the start of each piece, (n, inputs)."""
    return np.vstack([stretches.inputs[:, PAST], instants.inputs])
