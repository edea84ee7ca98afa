"""A model as numbers that an engineer can read, in the units that it was learnt in."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.export.rigid_body import RigidBody
from uncertain_dynamics.dynamics.faults.health import KNOWN_CURRENT, Current
from uncertain_dynamics.dynamics.fitting.fit import Fit
from uncertain_dynamics.dynamics.fitting.posterior import Posterior
from uncertain_dynamics.dynamics.fitting.prior import ACTUATOR_PRIOR
from uncertain_dynamics.dynamics.fitting.sensitivity import predicted
from uncertain_dynamics.dynamics.fitting.ties import tied
from uncertain_dynamics.dynamics.model import actuators
from uncertain_dynamics.dynamics.model.terms import AXES, Kind
from uncertain_dynamics.dynamics.model.vehicle import (
    VehicleModel,
    frames_or_level,
    healthy,
    initial_state,
)

Names = Mapping[str, Sequence[str]]  # of the "velocities", the "thrusters" and the "context"
_CRUISING = 2 / 3  # of a large speed
_CLEAR_OF_ZERO = 3.0  # deviations; with fewer, some of hundreds of terms would pass by chance
_NARROWED = 0.5  # The data determines an actuator's parameter if it has halved the prior's spread.
_FORCES = dict(zip(AXES, "XYZKMN", strict=True))
_RIGID = dict(zip(AXES, ("m", "m", "m", "I_x", "I_y", "I_z"), strict=True))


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
    """An axis's drag per unit of inertia and of speed, in 1/s, at a speed at which it cruises.

    For `rate` the other axes are still. For `under_way` the vehicle also cruises ahead, so that
    the lift of its hull and fins counts.
    """

    axis: str
    speed: float
    rate: Estimate
    under_way: Estimate


@dataclass(frozen=True)
class Thruster:
    """What one thruster does.

    Attributes:
        commands: A large command astern, and one ahead.
        astern: What the first adds to each axis's acceleration, from rest.
        ahead: The same for the second.
        response: `neutral` and `dead_band` in the command's unit, `delay` and `lag` in s, and the
            curve's `curvature` and `asymmetry`.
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
            without the kernel: of the change over 5 s or, without time, of the acceleration.
        inertia: Each axis's, with added mass, in kg or kg m². It is None unless the geometry gives
            a scale, like the drags.
        linear_drag: In N s/m or N m s, and never negative.
        quadratic_drag: In N s²/m² or N m s².
        fossen: The same three under Fossen's names and signs, such as `X_|u|u`.
        explained_in_si: As `explained`, by those three, the geometry, the thrust curves and the
            buoyancy alone.
        contradictions: What the motion denies of the geometry, in a sentence each.
    """

    damping: tuple[Damping, ...]
    thrusters: tuple[Thruster, ...]
    current: dict[str, Estimate]
    explained: dict[str, float]
    terms: tuple[Term, ...]
    inertia: tuple[Estimate, ...] | None = None
    linear_drag: tuple[Estimate, ...] | None = None
    quadratic_drag: tuple[Estimate, ...] | None = None
    fossen: dict[str, Estimate] = field(default_factory=dict)
    explained_in_si: dict[str, float] = field(default_factory=dict)
    contradictions: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        """Return the same in plain dicts, tuples and numbers, for JSON or YAML.

        What only a geometry gives is left out where it is empty, and `terms` comes last.
        """
        plain = asdict(self)
        terms = plain.pop("terms")
        given = {
            key: value for key, value in plain.items() if value or key in ("thrusters", "current")
        }
        return given | {"terms": terms}


def coefficients_of(posterior: Posterior, current: Current, names: Names) -> Coefficients:
    """Read a model. Its error bars are the spread of the posterior's `plausible` models."""
    layout, (damping, thrusters) = posterior.model.layout, _probed(posterior, names)
    flow = {
        name: Estimate(float(mean), float(std), bool(std < KNOWN_CURRENT))
        for name, mean, std in zip("xy", current.mean, current.std, strict=False)
    }
    return Coefficients(
        damping,
        thrusters,
        flow if layout.feels_current else {},
        dict(zip(names["velocities"], _explained(posterior.fit).tolist(), strict=True)),
        _terms(posterior, names),
        **_by_geometry(posterior, names),
    )


def rigid_body_of(posterior: Posterior) -> RigidBody | None:
    """Return the model's reading by its geometry, if that gives a direction."""
    if not tied(posterior.model.layout).any():
        return None
    return RigidBody([posterior.model, *posterior.plausible], _spread)


def in_si_units(body: RigidBody, values: Floats) -> tuple[Estimate, ...]:
    """Return each axis's estimate from one of the body's (models, velocities) tables."""
    stds = np.hypot(_spread(values), body.tolerance * values[0])
    return tuple(Estimate(*_judged(*each)) for each in zip(values[0], stds, strict=True))


def _by_geometry(posterior: Posterior, names: Names) -> dict[str, Any]:
    if not (body := rigid_body_of(posterior)):
        return {}
    found: dict[str, Any] = {"contradictions": tuple(body.contradictions(names["thrusters"]))}
    if not body.has_scale:
        return found
    for key in ("inertia", "linear_drag", "quadratic_drag"):
        found[key] = in_si_units(body, getattr(body, key))
    found["fossen"] = fossen = {}
    for index, axis in enumerate(body.model.layout.axes or ()):
        force = _FORCES[axis]
        fossen[f"{_RIGID[axis]} - {force}_{axis}dot"] = found["inertia"][index]
        for term, key in ((axis, "linear_drag"), (f"|{axis}|{axis}", "quadratic_drag")):
            drag = found[key][index]
            fossen[f"{force}_{term}"] = replace(drag, value=0 - drag.value)
    shares = _explained(replace(posterior.fit, model=body.as_model())).tolist()
    return found | {"explained_in_si": dict(zip(names["velocities"], shares, strict=True))}


def _probed(posterior: Posterior, names: Names) -> tuple[tuple[Damping, ...], tuple[Thruster, ...]]:
    """Move each velocity to its cruising speed, and each command to its two ends, one by one."""
    model, fit = posterior.model, posterior.fit
    axes, count = model.layout.n_velocities, model.layout.n_thrusters
    starts = np.vstack([fit.stretches.start, fit.instants.start])
    ahead = np.mean(starts * abs(starts), axis=0) >= 0
    speeds = np.where(ahead, _CRUISING, -_CRUISING) * model.velocity_scale
    commands = (model.input_centre + np.outer([-1, 1], model.input_scale))[:, :count]
    columns = np.concatenate([np.arange(axes), np.tile(axes + np.arange(count), 2)])
    rows = np.tile(np.append(np.zeros(axes), model.input_centre), (len(columns) + 1, 1))
    rows[np.arange(len(columns)), columns] = np.append(speeds, commands)  # The last stays at rest.
    cruising = rows[[*range(axes), model.layout.surge]]
    cruising[:, model.layout.surge] = speeds[model.layout.surge]
    rows = np.vstack([cruising, rows])
    state = initial_state(rows[:, :axes], frames_or_level(None, len(rows)), np.zeros(2)).T
    condition = np.tile(healthy(model.layout), (len(rows), 1))
    found = np.array(
        [
            each.acceleration(state, each.held(rows[:, axes:], condition), condition)
            for each in (model, *posterior.plausible)
        ]
    )
    changes, lifted = found[:, axes + 1 : -1] - found[:, -1:], found[:, :axes] - found[:, [axes]]
    lifted[:, model.layout.surge] = changes[:, model.layout.surge]
    means, stds = changes[0], _spread(changes)

    def effect(row: int) -> dict[str, Estimate]:
        found = zip(names["velocities"], means[row], stds[row], strict=True)
        return {axis: Estimate(*_judged(mean, std)) for axis, mean, std in found}

    def rate(of: Floats, axis: int) -> Estimate:
        rates = -of[:, axis, axis] / speeds[axis]
        return Estimate(*_judged(rates[0], float(_spread(rates))))

    damping = tuple(
        Damping(name, float(speeds[axis]), rate(changes, axis), rate(lifted, axis))
        for axis, name in enumerate(names["velocities"])
    )
    thrusters = zip(names["thrusters"], commands.T.tolist(), _responses(posterior), strict=True)
    return damping, tuple(
        Thruster(name, tuple(ends), effect(axes + index), effect(axes + count + index), response)
        for index, (name, ends, response) in enumerate(thrusters)
    )


def _terms(posterior: Posterior, names: Names) -> tuple[Term, ...]:
    model, layout = posterior.model, posterior.model.layout
    centres = model.input_centre[layout.n_thrusters :]
    context = [_shifted(*each) for each in zip(names["context"], centres, strict=True)]
    factors = layout.factor_names(list(names["velocities"]), list(names["thrusters"]), context)
    speed = model.velocity_scale
    scales = np.concatenate(
        [[1], speed, speed, [speed[layout.surge] ** 2, 1, 1, 1], model.input_scale]
    )
    scales = np.append(scales, np.ones(layout.n_thrusters))
    scales[layout.first_drive :][layout.angles] = 1
    weights = np.array([each.equations.weights for each in (model, *posterior.plausible)])
    weights = weights[:, :, : len(layout.terms)] / scales[layout.terms].prod(axis=1)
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


def _responses(posterior: Posterior) -> list[dict[str, Estimate]]:
    count = posterior.model.layout.n_thrusters
    centre, scale = posterior.model.input_centre[:count], posterior.model.input_scale[:count]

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

    tables = [readable(model) for model in (posterior.model, *posterior.plausible)]
    draws = posterior.fit.draws[:, posterior.model.weights.size : -2]
    remaining = np.sqrt(np.mean(draws**2, axis=0)).reshape(posterior.model.actuators.shape)
    narrowed = remaining < _NARROWED * np.hypot(ACTUATOR_PRIOR[:, 1:2], ACTUATOR_PRIOR[:, 2:3])
    # The others tell the prior much, so a thruster that does nothing visible would pass.
    narrowed &= posterior.relative_error[:count] < 1 / _CLEAR_OF_ZERO
    responses: list[dict[str, Estimate]] = [{} for _ in range(count)]
    for name, (row, values) in tables[0].items():
        stds = _spread(np.array([table[name][1] for table in tables]))
        for response, *numbers in zip(
            responses, values.tolist(), stds.tolist(), narrowed[row].tolist(), strict=True
        ):
            response[name] = Estimate(*numbers)
    return responses


def _spread(values: Floats) -> Floats:
    """Return the deviation of the draws, which follow the model along the first axis."""
    return np.asarray(np.sqrt(np.mean((values[1:] - values[0]) ** 2, axis=0)))


def _judged(value: float, std: float) -> tuple[float, float, bool]:
    return float(value), float(std), bool(abs(value) > _CLEAR_OF_ZERO * std)


def _shifted(name: str, centre: float) -> str:
    centre = round(float(centre), 12)
    return f"({name} {'-' if centre > 0 else '+'} {abs(centre):.9g})" if centre else name


def _explained(fit: Fit) -> Floats:
    model, stretches, instants = fit.model, fit.stretches, fit.instants
    bare = replace(
        model, weights=model.weights[:, : len(model.layout.terms)], points=model.points[:0]
    )
    if len(stretches):
        seen, end = stretches.seen[:, -1], stretches.targets[:, -1]
        motion, errors = (
            seen * (end - stretches.start),
            seen * (end - predicted(bare, stretches)[:, -1]),
        )
    else:
        motion, drive = instants.acceleration, bare.held(instants.inputs, instants.condition)
        errors = motion - bare.acceleration(instants.state, drive, instants.condition)
    missed, whole = np.sum(errors**2, axis=0), np.sum(motion**2, axis=0)
    return np.asarray(np.maximum(whole - missed, 0) / np.maximum(whole, 1e-300))
