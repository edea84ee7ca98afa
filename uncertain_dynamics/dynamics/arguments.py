"""Checks the arguments of the learner's calls, and brings them to one shape."""

import math
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uncertain_dynamics.core.arrays import (
    LARGEST_VALUE,
    MOST_CHANNELS,
    Floats,
    RejectedError,
    checked,
    whole_number,
)
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.geometry import mountings
from uncertain_dynamics.dynamics.interface import Observation, Plan
from uncertain_dynamics.dynamics.model.terms import AXES, Layout
from uncertain_dynamics.signals.types import Motion

LONGEST_STEP = 100.0  # s


def layout_of(
    n_velocities: int,
    n_thrusters: int,
    n_context: int,
    axes: Sequence[str] | None,
    neutral: float | Sequence[float | None] | None = None,
    geometry: Any = None,
) -> Layout:
    """Return the checked sizes and names of a learner."""
    count = _channels("n_velocities", n_velocities, least=1)
    names = None
    if axes is not None:
        names = tuple(axes) if np.iterable(axes) else (axes,)
        if len(names) != count or any(name not in AXES or names.count(name) > 1 for name in names):
            raise InputError(
                f"axes is {axes!r}; it must name each of the {count} velocities once, "
                f"from {', '.join(AXES)}"
            )
        names = tuple(map(str, names))
    thrusters = _channels("n_thrusters", n_thrusters, 0)
    context = _channels("n_context", n_context, 0)
    mounted = mountings(geometry, [str(index) for index in range(thrusters)])
    if not names and any(each.position or each.direction for each in mounted):
        raise InputError(
            "geometry gives a position or a direction, so the velocities must be named as axes, "
            f"from {', '.join(AXES)}"
        )
    return Layout(count, thrusters, context, names, _neutral(neutral, thrusters), mounted)


def rows_of(
    layout: Layout,
    velocity: ArrayLike,
    thrust: ArrayLike,
    context: ArrayLike | None,
    attitude: ArrayLike | None,
    ndims: tuple[int, ...],
) -> Observation:
    """Return one row or (n, ...) rows, with a rank in `ndims`. One attitude serves all rows."""
    parts = {
        "velocity": checked("velocity", velocity, layout.n_velocities, ndims),
        "thrust": checked("thrust", thrust, layout.n_thrusters, ndims),
    }
    if (given := context_of(layout, context, ndims)) is not None:
        parts["context"] = given
    if len({part.shape[:-1] for part in parts.values()}) > 1:
        shapes = ", ".join(f"{name} {part.shape}" for name, part in parts.items())
        raise InputError(f"the inputs differ in their number of rows: {shapes}")
    velocities, *inputs = parts.values()
    angles = attitudes_of(attitude, velocities.shape[:-1])
    return Observation(velocities.copy(), np.concatenate(inputs, axis=-1), attitude=angles)


def motion_rows(layout: Layout, motion: Motion) -> Iterator[tuple[float, Observation | None]]:
    """Yield the time of each row, and the row unless it has a value that cannot be true."""
    sizes = [(layout.n_velocities,), (layout.n_thrusters,), (layout.n_context,)]
    parts = [motion.velocity, motion.thrust, motion.context]
    if motion.attitude is not None:
        sizes, parts = [*sizes, (3,)], [*parts, motion.attitude]
    if [part.shape for part in parts] != [(len(motion.time), *size) for size in sizes]:
        raise RejectedError("wrong_size", "the sample's motion does not fit the learner")
    rows = Observation(motion.velocity, np.hstack(parts[1:3]), attitude=motion.attitude)
    usable = abs(np.column_stack([*parts, motion.time])).max(axis=1) <= LARGEST_VALUE
    for index, time in enumerate(motion.time.tolist()):
        yield time, rows.picked(index) if usable[index] else None


def context_of(layout: Layout, context: ArrayLike | None, ndims: tuple[int, ...]) -> Floats | None:
    """Return the context, which a learner that has any must be given."""
    if context is None and layout.n_context:
        raise InputError(f"this learner has {layout.n_context} context inputs; pass context=")
    return None if context is None else checked("context", context, layout.n_context, ndims)


def attitudes_of(attitude: ArrayLike | None, rows: tuple[int, ...]) -> Floats | None:
    """Return (*rows, 3) from one attitude, or one for each row."""
    if attitude is None:
        return None
    return repeated("attitude", checked("attitude", attitude, 3, (1, 1 + len(rows))), rows)


def plan_of(
    layout: Layout,
    velocity: ArrayLike,
    thrusts: ArrayLike,
    dt: float,
    context: ArrayLike | None,
    attitude: ArrayLike | None,
    past: ArrayLike | None,
) -> Plan:
    """Repeat for each sequence what was given once. The first context has long been held."""
    dt = step_of(dt)
    given = checked("thrusts", thrusts, layout.n_thrusters, (2, 3))
    inputs = given if given.ndim == 3 else given[None]
    start = checked("velocity", velocity, layout.n_velocities, (1, 2))
    start = np.atleast_2d(repeated("velocity", start, given.shape[:-2]))
    angles = attitudes_of(attitude, start.shape[:1])
    before = inputs[:, :0]
    if past is not None and np.size(past):
        before = checked("past", past, layout.n_thrusters, (2, 3))
        before = repeated("past", before, (len(start), before.shape[-2]))
    if (held := context_of(layout, context, (1, 2, 3))) is not None:
        held = repeated("context", held, given.shape[:-1])
        held = held.reshape(*inputs.shape[:2], layout.n_context)
        inputs = np.concatenate([inputs, held], axis=2)
        before = np.concatenate([before, np.repeat(held[:, :1], before.shape[1], axis=1)], axis=2)
    return Plan(start, angles, before, inputs, dt)


def time_of(time: object) -> float:
    """Return a time in seconds."""
    if isinstance(time, bool) or not isinstance(time, Real):
        raise InputError(f"time is {time!r}; it must be a number of seconds")
    if not abs(seconds := float(time)) < 1e11:
        reason = "out_of_range" if math.isfinite(seconds) else "non_finite"
        raise RejectedError(reason, f"time is {time}; it must be in seconds, and below 1e11")
    return seconds


def ages_of(age: Any, axes: int) -> Floats:
    """Return how late each axis's reading comes, (axes,) in seconds, from one age or one each."""
    return checked("age", np.full(axes, age) if np.ndim(age) == 0 else age, axes, (1,)).clip(0)


def step_of(dt: object) -> float:
    """Return a rollout's step in seconds."""
    if isinstance(dt, bool) or not isinstance(dt, Real) or not 0 < float(dt) <= LONGEST_STEP:
        raise InputError(
            f"dt is {dt!r}; it must be a positive number of seconds, up to {LONGEST_STEP:g}"
        )
    return float(dt)


def repeated(name: str, values: Floats, rows: tuple[int, ...]) -> Floats:
    """Return (*rows, width) from as many rows, or fewer that repeat."""
    try:
        return np.broadcast_to(values, (*rows, values.shape[-1]))
    except ValueError:
        raise InputError(f"{name} has shape {values.shape}, which does not fit thrusts") from None


def _neutral(neutral: Any, n_thrusters: int) -> tuple[float | None, ...]:
    given = list(neutral) if np.ndim(neutral) else [neutral] * n_thrusters
    stated = checked("neutral", [0 if each is None else each for each in given], n_thrusters, (1,))
    return tuple(
        None if each is None else float(at) for each, at in zip(given, stated, strict=True)
    )


def _channels(name: str, value: object, least: int) -> int:
    if (count := whole_number(name, value, least)) > MOST_CHANNELS:
        raise InputError(f"{name} is {count}, over the limit of {MOST_CHANNELS}")
    return count
