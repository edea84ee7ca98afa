"""Fits a model's scales and kernel points to the buffer, and carries its weights over."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.buffer import PAST, Instants, Stretches
from uncertain_dynamics.dynamics.fitting.prior import ACTUATOR_PRIOR, Prior, kernel_matrix
from uncertain_dynamics.dynamics.fitting.ties import tied
from uncertain_dynamics.dynamics.model.actuators import CURVATURE, DEAD_BAND, LOG_LAG, NEUTRAL
from uncertain_dynamics.dynamics.model.terms import Kind, Layout
from uncertain_dynamics.dynamics.model.vehicle import VehicleModel

_PEAK_QUANTILE = 0.95  # of the pieces' peaks is the scale, so that a few wild ones do not set it
_LEAST_SHARE = 0.2  # of the largest scale in the same unit
_TOLERANCE = 1.3  # A scale is kept until it is off by this factor.
# Over all axes. A fit's time grows with the square, and one to instants alone is the quicker.
_KERNEL_WEIGHTS, _INSTANT_KERNEL_WEIGHTS = 420, 630
_VELOCITY_LENGTHSCALE, _INPUT_LENGTHSCALE = 0.5, 1.3  # scales, RMS over the inputs
_PROBING_POINTS = 12  # where the terms miss nothing; enough to notice when they begin to
_AMPLE_TERM, _AMPLE_KERNEL = 4.0, 1.0  # scales per second
_FIRST_LAG = 0.05  # s; a fit finds a longer lag from a short one, but not the other way round
_MOST_GAIN = 8.0  # on the weight of two velocities' product, as their scales grow
_LEAST_SPACING = 0.05  # lengthscales between points


def holding_model(
    layout: Layout, neutral: Floats, stretches: Stretches, instants: Instants
) -> VehicleModel:
    """Return the model with no weights, whose rollouts hold the velocity."""
    axes, inputs = layout.n_velocities, layout.n_thrusters + layout.n_context
    lengthscales = np.repeat([_VELOCITY_LENGTHSCALE, _INPUT_LENGTHSCALE], [axes, inputs])
    actuators = np.tile(ACTUATOR_PRIOR[:, :1], layout.n_thrusters)
    if len(stretches):
        actuators[LOG_LAG] = np.log(_FIRST_LAG)
    return VehicleModel(
        layout,
        *_scales(layout, neutral, stretches, instants),
        actuators,
        np.empty((0, axes + inputs)),
        lengthscales * np.sqrt(axes + inputs),
        np.zeros(layout.kinds.shape),
        stride=2,
    )


def is_outgrown(
    model: VehicleModel, prior: Prior, stretches: Stretches, instants: Instants
) -> bool:
    """Whether the buffer calls for other scales, or has no more use for the kernel's points."""
    if len(model.points) > _PROBING_POINTS and not prior.wants_kernel:
        return True
    velocity, centre, scale = _scales(model.layout, model.neutral, stretches, instants)
    ratios = np.append(velocity / model.velocity_scale, scale / model.input_scale)
    moved = abs(centre - model.input_centre) > model.input_scale
    return bool(moved.any() or abs(np.log(ratios)).max() > np.log(_TOLERANCE))


def rebased(
    model: VehicleModel, prior: Prior, stretches: Stretches, instants: Instants
) -> tuple[VehicleModel, Prior]:
    """Return nearly the same model, with scales and kernel points that suit the buffer."""
    layout, n_terms = model.layout, len(model.layout.terms)
    axes, thrusters = layout.n_velocities, layout.n_thrusters
    velocity, centre, scale = _scales(layout, model.neutral, stretches, instants)
    grown, widened = velocity / model.velocity_scale, scale / model.input_scale

    actuators, stretch = model.actuators.copy(), widened[:thrusters]
    actuators[[NEUTRAL, DEAD_BAND]] /= stretch
    curvature = actuators[CURVATURE]
    thrust = stretch * (1 - curvature + curvature * stretch)
    actuators[CURVATURE] *= stretch**2 / thrust
    actuators = np.clip(actuators, ACTUATOR_PRIOR[:, 3:4], ACTUATOR_PRIOR[:, 4:5])
    widened[layout.angles] = thrust[layout.angles] = 1  # A sine and a cosine have no scale.
    factors = np.concatenate(
        [[1], grown, grown, [grown[layout.surge] ** 2, 1, 1, 1], widened, thrust]
    )
    gain = factors[layout.terms].prod(axis=1) / grown[:, None]
    # A square that was learnt from a straight run's noise would be stiff in the first turn.
    is_square = ((layout.terms > 0) & (layout.terms <= 2 * axes)).all(axis=1)
    gain = np.where(is_square, np.minimum(gain, _MOST_GAIN), gain)
    new = replace(
        model,
        velocity_scale=velocity,
        input_centre=centre,
        input_scale=scale,
        actuators=actuators,
        weights=model.weights[:, :n_terms] * gain,
        points=model.points[:0],
    )
    weights = _KERNEL_WEIGHTS if len(stretches) else _INSTANT_KERNEL_WEIGHTS
    most = weights // axes if prior.wants_kernel else _PROBING_POINTS
    points = _spread_points(new, stretches, instants, most)
    new = replace(new, points=points, weights=np.pad(new.weights, ((0, 0), (0, len(points)))))
    values = model.kernel(points * factors[layout.kernel_factors]) @ model.weights[:, n_terms:].T
    on_points = solve(kernel_matrix(new), values / grown, assume_a="pos").T
    new = replace(new, weights=np.hstack([new.weights[:, :n_terms], on_points]))
    # A quick vehicle has weights far beyond the first guess, which would hold them near zero.
    is_main = np.isin(layout.kinds, [Kind.DRAG, Kind.THRUST]) * bool(len(stretches))
    squares = np.maximum(new.weights[:, :n_terms] ** 2, is_main * _AMPLE_TERM**2) * ~tied(layout)
    # The evidence has a false peak at no kernel. A fit to instants is quick enough to seek anew.
    kernel = prior.kernel if len(stretches) else np.maximum(prior.kernel, _AMPLE_KERNEL**2)
    return new, replace(prior, terms=np.maximum(prior.terms, squares), kernel=kernel)


def _scales(
    layout: Layout, neutral: Floats, stretches: Stretches, instants: Instants
) -> tuple[Floats, Floats, Floats]:
    """Return the velocities' scales, and the inputs' centres and scales."""
    inputs = np.vstack([*stretches.inputs[:, ::10], instants.inputs])
    centre = np.quantile(inputs, [0.02, 0.98], axis=0).mean(axis=0)
    centre[: layout.n_thrusters] = neutral
    relative, linear = stretches.start.copy(), layout.slots[:3]
    relative[:, linear[linear >= 0]] -= stretches.state[:, -3:][:, linear >= 0]
    velocities = np.concatenate([stretches.targets, relative[:, None]], axis=1)
    speeds = _peak(velocities, instants.start)
    # An axis that an autopilot holds still is not so different from the others of its unit.
    for slots in np.split(layout.slots, 2):
        same = slots[slots >= 0]
        speeds[same] = np.maximum(speeds[same], _LEAST_SHARE * speeds[same].max(initial=0))
    return speeds, centre, _peak(stretches.inputs - centre, instants.inputs - centre)


def _peak(of_stretches: Floats, of_instants: Floats) -> Floats:
    peaks = np.vstack([abs(of_stretches).max(axis=1), abs(of_instants)])
    usual = np.quantile(peaks, _PEAK_QUANTILE, axis=0, method="lower")
    # A channel that is seldom used is mostly 0, and one that is never used has no scale.
    largest = peaks.max(axis=0)
    return np.where(usual > 0, usual, np.where(largest > 0, largest, 1.0))


def _spread_points(
    model: VehicleModel, stretches: Stretches, instants: Instants, most: int
) -> Floats:
    """Choose among the pieces' starts, each as far as can be from those chosen before."""
    inputs = stretches.inputs[:, : PAST + 1].transpose(1, 2, 0)
    drive = model.drives(inputs, stretches.condition.T, steps=1)[0].T
    drive = np.vstack([drive, model.held(instants.inputs, instants.condition)])
    state = np.vstack([stretches.state, instants.state])
    candidates = model.factors(state, drive)[:, model.layout.kernel_factors]
    scaled = candidates / model.lengthscales

    def squares(point: Floats) -> Floats:
        return np.asarray(np.sum((scaled - point) ** 2, axis=1))

    chosen = [int(squares(scaled.mean(axis=0)).argmin())]
    nearest = squares(scaled[chosen[0]])
    while len(chosen) < most and nearest.max() > _LEAST_SPACING**2:
        chosen.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, squares(scaled[chosen[-1]]))
    return np.asarray(candidates[chosen])
