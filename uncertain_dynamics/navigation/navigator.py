"""The public navigator: dead reckoning on the learnt model."""

import copy
import math

import numpy as np
from numpy.typing import ArrayLike

from uncertain_dynamics.core.arrays import Floats, RejectedError, checked
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.threads import one_blas_thread
from uncertain_dynamics.dynamics import arguments
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.dynamics.model.terms import Layout
from uncertain_dynamics.dynamics.model.vehicle import frames
from uncertain_dynamics.navigation.filter import NavigationFilter, NavigationState

_DECISIVE = 20.0  # log odds. No lead counts for more, since waves can mislead for long.
_CLEAR_CLIMB = 2.0  # m


class Navigator:
    """Estimates the velocity and the current from the commands and whichever axes are measured.

    It never teaches the learner. It reads the learner's latest model at each step, and `learner`
    may be replaced by another of the same vehicle. Bad input raises ValueError and changes nothing.
    """

    def __init__(self, learner: DynamicsLearner) -> None:
        if not isinstance(learner, DynamicsLearner):
            raise InputError(f"Navigator needs a DynamicsLearner, not {type(learner).__name__}")
        self._layout = _layout_of(learner)
        self._filters = [NavigationFilter(learner, self._layout)]  # the likeliest first
        self._first_z: float | None = None  # where the first depth came

    @property
    def learner(self) -> DynamicsLearner:
        """Where the model comes from."""
        return self._filters[0].learner

    @learner.setter
    def learner(self, learner: DynamicsLearner) -> None:
        if _layout_of(learner) != self._layout:
            raise InputError("the new learner has other axes, thrusters or context than the last")
        for each in self._filters:
            each.learner = learner

    def copy(self) -> "Navigator":
        """Return a navigator that goes on by itself, with the same learner."""
        return copy.deepcopy(self, {id(self.learner): self.learner})

    @one_blas_thread
    def step(
        self,
        velocity: ArrayLike,
        thrust: ArrayLike,
        *,
        time: float,
        attitude: ArrayLike | None = None,
        context: ArrayLike | None = None,
        depth: float | None = None,
        age: ArrayLike = 0.0,
    ) -> NavigationState:
        """Advance to `time`, in s, and take in the readings. NaN marks an axis without one.

        The command holds from `time` on. A gap of over a second, or a step back, starts a new
        segment. `attitude` is roll, pitch and yaw in radians. Where it is missing, the last one is
        turned by the estimated rates. `depth` is in m, from any level; None or NaN is no reading.
        `age` is how late `velocity` comes, in s, for all axes or for each; over 1 s is too late.
        """
        layout, time = self._layout, arguments.time_of(time)
        readings = _readings("velocity", velocity, layout.n_velocities)
        (depth,) = _readings("depth", [math.nan if depth is None else depth], 1).tolist()
        ages = arguments.ages_of(age, layout.n_velocities)
        still = np.zeros(layout.n_velocities)
        inputs = arguments.rows_of(layout, still, thrust, context, None, (1,)).inputs
        frame = None if attitude is None else frames(checked("attitude", attitude, 3, (1,)))

        # The world's z may point up or down, so a filter runs for each until the motion has told.
        if is_first_depth := self._first_z is None and math.isfinite(depth):
            self._filters += self.copy()._filters  # noqa: SLF001
            self._filters[1].down = -1.0
        row = time, readings, ages, inputs, frame, depth
        states = {each: each.step(*row) for each in self._filters}
        self._filters.sort(key=lambda each: each.misfit)
        best, state = self._filters[0], states[self._filters[0]]
        if is_first_depth:
            self._first_z = float(state.position[2])
        elif self._first_z is not None and len(self._filters) > 1:
            rival, decisive = self._filters[1], best.misfit + _DECISIVE
            rival.misfit = min(rival.misfit, decisive)
            if rival.misfit == decisive and abs(state.position[2] - self._first_z) > _CLEAR_CLIMB:
                self._filters.pop()
        return state


def _layout_of(learner: DynamicsLearner) -> Layout:
    sizes = learner.n_velocities, learner.n_thrusters, learner.n_context
    return arguments.layout_of(*sizes, learner.axes)


def _readings(name: str, values: ArrayLike, count: int) -> Floats:
    try:
        readings = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise RejectedError("wrong_size", f"{name} is not an array of numbers: {error}") from None
    checked(name, np.zeros_like(readings), count, (1,))
    return readings
