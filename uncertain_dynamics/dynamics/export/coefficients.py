"""A model as numbers that an engineer can read, in the units that it was learnt in."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.adaptive.engine import AdaptiveGP
from uncertain_dynamics.dynamics.compiled import actuators
from uncertain_dynamics.dynamics.faults.health import Current
from uncertain_dynamics.dynamics.inverse import usual_neutral
from uncertain_dynamics.dynamics.timed.fitting.prior import ACTUATOR_PRIOR
from uncertain_dynamics.dynamics.timed.forecast import Belief, Forecaster
from uncertain_dynamics.dynamics.timed.model import VehicleModel, healthy
from uncertain_dynamics.dynamics.timed.sensitivity import predicted
from uncertain_dynamics.dynamics.timed.stretches import Stretches
from uncertain_dynamics.dynamics.timed.terms import Kind, Layout

Names = Mapping[str, Sequence[str]]  # of the "velocities", the "thrusters" and the "context"
_CRUISING = 2 / 3  # of a large speed
_CLEAR_OF_ZERO = 3.0  # deviations; with fewer, some of hundreds of terms would pass by chance
_NARROWED = 0.5  # The data determines an actuator's parameter if it has halved the prior's spread.
_KNOWN_CURRENT = 0.1  # m/s
# A posterior cannot see the fit's own bias. In simulation that is about this share of a value.
_BIAS = 0.05


@dataclass(frozen=True)
class Estimate:
    """A value, one standard deviation, and whether the data determines it."""

    value: float
    std: float
    determined: bool


@dataclass(frozen=True)
class Term:
    """The acceleration of `axis` has the summand `value` times `name`.

    It is `determined` if it is three deviations from 0. `kind` is its physical meaning.
    """

    axis: str
    name: str
    kind: str
    value: float
    std: float
    determined: bool


@dataclass(frozen=True)
class Damping:
    """An axis's drag per unit of inertia and of speed, in 1/s, at a speed at which it cruises."""

    axis: str
    speed: float
    rate: Estimate


@dataclass(frozen=True)
class Thruster:
    """What one thruster does.

    Attributes:
        commands: A large command astern, and one ahead.
        astern: What the first adds to each axis's acceleration, from rest.
        ahead: The same for the second.
        response: `neutral` and `dead_band` in the command's unit, `delay` and `lag` in s, and the
            curve's `curvature` and `asymmetry`. It is empty for a model learnt without time.
    """

    name: str
    commands: tuple[float, float]
    astern: dict[str, Estimate]
    ahead: dict[str, Estimate]
    response: dict[str, Estimate]


@dataclass(frozen=True)
class Coefficients:
    """The healthy vehicle. `damping` and `thrusters` are of the whole model, kernel included.

    Attributes:
        current: Its x and y in the world frame; empty if the model knows no current.
        explained: For each axis, the share of the motion's mean square that the terms explain
            without the kernel: of the change over 5 s or, without time, of the model's own mean.
    """

    damping: tuple[Damping, ...]
    thrusters: tuple[Thruster, ...]
    current: dict[str, Estimate]
    explained: dict[str, float]
    terms: tuple[Term, ...]

    def as_dict(self) -> dict[str, Any]:
        """Return the same in plain dicts, tuples and numbers, for JSON or YAML."""
        return asdict(self)


def timed_coefficients(
    belief: Belief, buffer: Stretches, current: Current, names: Names
) -> Coefficients:
    """Read a timed model. Its error bars are the spread of the posterior's draws."""
    model, layout = belief.model, belief.model.layout
    axes, count = layout.n_velocities, layout.n_thrusters

    def differences(rows: Floats, origin: Floats) -> tuple[Floats, Floats]:
        rows, found = np.vstack([origin, rows]), []
        for variant in (model, *belief.variants):
            alone = replace(belief, model=variant)
            still = Forecaster(alone, np.zeros(2), healthy(count), np.zeros(axes))
            found.append(
                still.acceleration(rows[:, :axes], still.held(rows[:, axes:]), std=False)[0]
            )
        changes = np.array(found)[:, 1:] - np.array(found)[:, :1]
        return changes[0], _spread(changes)

    ahead = np.mean(buffer.start * abs(buffer.start), axis=0) >= 0
    speeds = np.where(ahead, _CRUISING, -_CRUISING) * model.velocity_scale
    commands = (model.input_centre + np.outer([-1, 1], model.input_scale))[:, :count]
    damping, thrusters = _probed(differences, model.input_centre, speeds, commands, names)
    responses = _responses(belief)

    n_terms, change = len(layout.terms), buffer.targets[:, -1] - buffer.start
    bare = replace(model, weights=model.weights[:, :n_terms], points=model.points[:0])
    errors = buffer.targets[:, -1] - predicted(bare, buffer)[:, -1]
    flow = {
        name: Estimate(float(mean), float(std), belief.has_turned and bool(std < _KNOWN_CURRENT))
        for name, mean, std in zip("xy", current.mean, current.std, strict=False)
    }
    return Coefficients(
        damping,
        tuple(replace(one, response=own) for one, own in zip(thrusters, responses, strict=True)),
        flow if layout.feels_current else {},
        _explained(names, buffer.seen[:, -1] * errors, buffer.seen[:, -1] * change),
        _timed_terms(belief, names),
    )


def untimed_coefficients(engine: AdaptiveGP, layout: Layout, names: Names) -> Coefficients:
    """Read a GP that was learnt without time."""
    posterior, noise = engine.posterior, engine.noise
    basis, axes, count = posterior.basis, layout.n_velocities, layout.n_thrusters

    def differences(rows: Floats, origin: Floats) -> tuple[Floats, Floats]:
        features = basis.features(rows) - basis.features(origin[None])
        # The kernel's variance away from the points, as in `Posterior`, but of a difference.
        squares = (basis.scaled(rows) - basis.scaled(origin)) ** 2 @ basis.rates
        variance = np.sum(features @ posterior.covariance * features, axis=1)
        variance += 2 * posterior.prior_variance * squares / (1 + squares)
        return features @ posterior.weights, np.outer(np.sqrt(abs(variance)), noise)

    low, high = basis.covered
    speeds = _CRUISING * np.where(high >= -low, high, low)[:axes]
    commands = np.array([low, high])[:, axes : axes + count]
    rest = np.append(np.clip(usual_neutral(*commands), *commands), basis.centre[axes + count :])
    damping, thrusters = _probed(differences, rest, np.where(speeds, speeds, 1.0), commands, names)

    channels, terms = [*names["velocities"], *names["thrusters"], *names["context"]], []
    for index, absolute in enumerate(basis.terms.absolute):
        factors, gain = [], 1.0
        for side in range(2):
            slopes, offset = basis.terms.slopes[side, :, index], basis.terms.offsets[side, 0, index]
            for channel in np.flatnonzero(slopes):
                slope = slopes[channel] / basis.spread[channel]
                factor = _shifted(channels[channel], basis.centre[channel] - offset / slope)
                factors.append(f"|{factor}|" if side and absolute else factor)
                gain *= slope
        values = gain * posterior.weights[index]
        stds = gain * noise * np.sqrt(posterior.covariance[index, index])
        for axis, value, std in zip(names["velocities"], values, stds, strict=True):
            terms.append(Term(axis, "·".join(factors) or "1", "other", *_judged(value, std)))
    terms.sort(key=lambda term: names["velocities"].index(term.axis))
    features, kernel = basis.features(basis.points), slice(basis.n_terms, None)
    rest_of_it = features[:, kernel] @ posterior.weights[kernel]
    explained = _explained(names, rest_of_it, features @ posterior.weights)
    return Coefficients(damping, thrusters, {}, explained, tuple(terms))


def _probed(
    differences: Callable[[Floats, Floats], tuple[Floats, Floats]],
    rest: Floats,
    speeds: Floats,
    commands: Floats,
    names: Names,
) -> tuple[tuple[Damping, ...], tuple[Thruster, ...]]:
    """Move each velocity to its speed, and each command to its (2, thrusters) ends, one by one.

    `differences` gives the change in the acceleration from an origin to rows, and its deviation.
    """
    axes, count = len(speeds), commands.shape[1]
    origin = np.append(np.zeros(axes), rest)
    columns = np.concatenate([np.arange(axes), np.tile(axes + np.arange(count), 2)])
    rows = np.tile(origin, (len(columns), 1))
    rows[np.arange(len(rows)), columns] = np.append(speeds, commands)
    means, stds = differences(rows, origin)

    def effect(row: int) -> dict[str, Estimate]:
        found = zip(names["velocities"], means[row], stds[row], strict=True)
        return {axis: Estimate(*_judged(mean, std)) for axis, mean, std in found}

    rates = zip(-means.diagonal() / speeds, stds.diagonal() / abs(speeds), strict=True)
    damping = tuple(
        Damping(axis, speed, Estimate(*_judged(*rate)))
        for axis, speed, rate in zip(names["velocities"], speeds.tolist(), rates, strict=True)
    )
    return damping, tuple(
        Thruster(name, tuple(ends), effect(axes + index), effect(axes + count + index), {})
        for index, (name, ends) in enumerate(
            zip(names["thrusters"], commands.T.tolist(), strict=True)
        )
    )


def _timed_terms(belief: Belief, names: Names) -> tuple[Term, ...]:
    model, layout = belief.model, belief.model.layout
    centres = model.input_centre[layout.n_thrusters :]
    context = [_shifted(*each) for each in zip(names["context"], centres, strict=True)]
    factors = layout.factor_names(list(names["velocities"]), list(names["thrusters"]), context)
    speed = model.velocity_scale
    scales = np.concatenate(
        [[1], speed, speed, [speed[layout.surge] ** 2, 1, 1, 1], model.input_scale]
    )
    scales = np.append(scales, np.ones(layout.n_thrusters))
    weights = belief.weights[:, :, : len(layout.terms)] / scales[layout.terms].prod(axis=1)
    stds = _spread(weights)
    return tuple(
        Term(
            name,
            "·".join(factors[factor] for factor in pair if factor) or "1",
            Kind(layout.kinds[axis, index]).name.lower(),
            *_judged(weights[0, axis, index], stds[axis, index]),
        )
        for axis, name in enumerate(names["velocities"])
        for index, pair in enumerate(layout.terms)
    )


def _responses(belief: Belief) -> list[dict[str, Estimate]]:
    count = belief.model.layout.n_thrusters
    centre, scale = belief.model.input_centre[:count], belief.model.input_scale[:count]

    def readable(model: VehicleModel) -> dict[str, tuple[int, Floats]]:
        own = model.actuators
        return {
            "neutral": (actuators.NEUTRAL, centre + scale * own[actuators.NEUTRAL]),
            "dead_band": (actuators.DEAD_BAND, scale * own[actuators.DEAD_BAND]),
            "delay": (actuators.OFFSET, own[actuators.OFFSET]),
            "lag": (actuators.LOG_LAG, np.exp(own[actuators.LOG_LAG])),
            "curvature": (actuators.CURVATURE, own[actuators.CURVATURE]),
            "asymmetry": (actuators.ASYMMETRY, own[actuators.ASYMMETRY]),
        }

    tables = [readable(model) for model in (belief.model, *belief.variants)]
    draws = belief.draws[:, belief.model.weights.size : -2]
    remaining = np.sqrt(np.mean(draws**2, axis=0)).reshape(belief.model.actuators.shape)
    narrowed = remaining < _NARROWED * np.hypot(ACTUATOR_PRIOR[:, 1:2], ACTUATOR_PRIOR[:, 2:3])
    # The others tell the prior much, so a thruster that does nothing visible would pass.
    narrowed &= belief.vagueness[:count] < 1 / _CLEAR_OF_ZERO
    responses: list[dict[str, Estimate]] = [{} for _ in range(count)]
    for name, (row, values) in tables[0].items():
        stds = _spread(np.array([table[name][1] for table in tables]))
        stds = np.hypot(stds, _BIAS * (values - centre * (row == actuators.NEUTRAL)))
        for response, *numbers in zip(
            responses, values.tolist(), stds.tolist(), narrowed[row].tolist(), strict=True
        ):
            response[name] = Estimate(*numbers)
    return responses


def _spread(values: Floats) -> Floats:
    """Return the deviation of the draws, which follow the model along the first axis."""
    return np.asarray(np.sqrt(np.mean((values[1:] - values[0]) ** 2, axis=0)))


def _judged(value: float, std: float) -> tuple[float, float, bool]:
    std = math.hypot(std, _BIAS * value)
    return float(value), std, bool(abs(value) > _CLEAR_OF_ZERO * std)


def _shifted(name: str, centre: float) -> str:
    centre = round(float(centre), 12)
    return f"({name} {'-' if centre > 0 else '+'} {abs(centre):.9g})" if centre else name


def _explained(names: Names, errors: Floats, motion: Floats) -> dict[str, float]:
    missed, whole = np.sum(errors**2, axis=0), np.sum(motion**2, axis=0)
    shares = np.maximum(whole - missed, 0) / np.maximum(whole, 1e-300)
    return dict(zip(names["velocities"], shares.tolist(), strict=True))
