"""A learnt model as thrust allocation sees it: what each command does, and which are allowed."""

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.allocation import BROKEN, Limits, Plant
from uncertain_dynamics.dynamics.ensemble.networks import Networks
from uncertain_dynamics.dynamics.fitting.buffer import first_inputs
from uncertain_dynamics.dynamics.fitting.neutral import usual_neutral
from uncertain_dynamics.dynamics.forecast import Forecaster, Response
from uncertain_dynamics.dynamics.interface import Observation
from uncertain_dynamics.dynamics.migration.spline_gp import SplineGP
from uncertain_dynamics.dynamics.model.terms import Layout

_FOREIGN = 2.0  # scales from neutral; limits that all lie further off are in other units


def rest_within(
    limits: Limits, layout: Layout, forecaster: Forecaster | None, narrowest: float = 0.0
) -> Floats:
    """Return the commands within the limits that are nearest neutral, (thrusters,).

    Limits in other units than the model's are refused, since the nearest may then be full thrust.
    So are those that all span less than `narrowest` scales.
    """
    if not forecaster:
        return np.clip(usual_neutral(layout, *limits), *limits)
    model = forecaster.posterior.model
    scale = model.input_scale[: layout.n_thrusters]
    neutral = np.where(np.isnan(layout.stated_neutral), model.neutral, layout.stated_neutral)
    rest = np.clip(neutral, *limits)
    is_narrow = (limits[1] - limits[0] < narrowest * scale).all()
    if is_narrow or (abs(rest - model.neutral) > _FOREIGN * scale).all():
        raise InputError(
            f"the limits, such as {limits[0][0]:g} to {limits[1][0]:g}, are far from all that "
            f"the model knows, which is {model.neutral[0]:g} ± {scale[0]:.3g}; give them in its "
            "units, which are after any `unit`, `offset` and `scale` of the channels"
        )
    return rest


def plant_of(
    predictor: Forecaster | Networks | SplineGP,
    layout: Layout,
    names: list[str],
    row: Observation,
    limits: Limits,
) -> Plant:
    """Return the vehicle at a row's velocity, context and attitude. `names` are the velocities'."""
    count = layout.n_thrusters
    if not isinstance(predictor, Forecaster):

        def accelerate(commands: Floats) -> Floats:
            rows = row.picked(None).picked(np.zeros(len(commands), int))
            rows.inputs[:, :count] = commands
            return predictor.mean(rows)

        (low, high), rest = limits, rest_within(limits, layout, None)
        return Plant(accelerate, None, names, layout.axes, np.ones(len(names)), low, rest, high)

    response, fit = Response(predictor, row), predictor.posterior.fit
    rest, scale = rest_within(limits, layout, predictor), fit.model.velocity_scale
    low, high = np.where(abs(fit.model.delivered(predictor.condition)) < BROKEN, rest, limits)

    def learnt() -> Floats:
        return first_inputs(fit.stretches, fit.instants)[:, :count]

    return Plant(response.mean, response.errors, names, layout.axes, scale, low, rest, high, learnt)
