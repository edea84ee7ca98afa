"""Brings the state of an older learner up to the present format, one version at a time.

The numbers here are what a released version meant by its files. Never change them.
"""

import numpy as np
from scipy.spatial import KDTree

from uncertain_dynamics.checkpoints.codec import State, decode, encode
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.arguments import layout_of
from uncertain_dynamics.dynamics.engine import VehicleEngine
from uncertain_dynamics.dynamics.interface import Observation
from uncertain_dynamics.dynamics.migration.spline_gp import SplineGP, solved
from uncertain_dynamics.dynamics.model.terms import Layout

_NEIGHBOURS = 4  # of each kernel point, itself included, halfway to which a SplineGP is sampled
_MOST_SAMPLED = 1200  # rows, so that they and the file's own fit in one job


def _from_1(state: State) -> None:
    """Format 1 left the hyperparameters to constants in the code, and knew neither time nor axes.

    The names of its signals give the axes, if it has any.
    """
    names = (state["signals"] or {}).get("velocities")
    state["axes"] = names if names and set(names) <= set("uvwpqr") else None
    state["timed"] = None
    if state["settings"]["model"] == "gp" and (memory := state["engine"]["memory"]):
        n_velocities, *controls = state["sizes"]
        priors = [
            [0.3, 0.3, 0.002],
            [0.3, 0.3, 0.02],
            [0.3, 0.3, 0.5],
            [0.1, 0.1, 50],
            [3, 30, 300],
        ]
        memory["basis"]["hyperparameters"] = {
            "lengthscales": np.repeat([0.9, 1.3], [n_velocities, sum(controls)]),
            "knots": np.array([-0.5, 0.5]),
            "spline_size": 0.5,
            "nugget": 1e-4,
            "prior_precisions": np.array(priors),
        }


def _from_2(state: State) -> None:
    """Format 2 had a second model for rows without a time, and said which of the two led."""
    untimed, timed, state["migrated"] = state["engine"], state.pop("timed"), None
    state["neutral"] = None
    if state["settings"]["model"] == "networks":
        state["engine"] = _ensemble(untimed)
        return
    velocities, thrusters, context = state["sizes"]
    layout = layout_of(velocities, thrusters, context, state["axes"])
    engine = VehicleEngine.untrained(layout, state["settings"]["buffer_size"])
    if timed:
        renamed = _timed(timed["engine"], encode(engine))
        engine = decode(VehicleEngine, renamed, layout=layout, **layout.sizes)
    engine.version += untimed["version"]
    engine.rollbacks += untimed["rollbacks"]
    if untimed["version"] and not (timed and timed["leads"]):
        model = solved(untimed, velocities, engine.version)
        rows = np.vstack([_sampled(model, untimed["memory"]), untimed["rows"]])
        # A timed model that did not lead was the worse one, so only its stretches are kept.
        if engine.posterior:
            engine.stretches = engine.posterior.fit.stretches + engine.stretches
        stretches, engine.stretches, engine.posterior = engine.stretches, engine.stretches[:0], None
        engine.offer(_split(rows, layout))
        job = engine.take_job(hurry=True)
        assert job
        job()()
        engine.version, engine.stretches = model.version, stretches
        engine.acceleration_variance, state["migrated"] = model.noise**2, encode(model)
    elif not engine.version and len(untimed["rows"]):
        engine.offer(_split(untimed["rows"], layout))
    state["engine"] = encode(engine)


def _ensemble(old: State) -> State:
    networks = {"ensemble": old["ensemble"], "error_variance": old["error_variance"]}
    for name, scaling in (("inputs", "input_scaling"), ("outputs", "output_scaling")):
        networks[name] = dict(zip(("centre", "spread"), old[scaling], strict=True))
    buffer = {"inputs": old["inputs"], "targets": old["targets"]}
    return old | {"settings": None, "buffer": buffer, "networks": networks}


def _timed(old: State, blank: State) -> State:
    """Return the timed engine's state under the present names, with the rest from a `blank` one."""
    new = blank | {name: old[name] for name in ("revisions", "last_admitted", "gate")}
    new["acceleration_variance"] = old["acceleration_variance"]
    new["version"], new["rollbacks"] = old["counts"]
    new["next_stretch"], new["next_window"], new["learning_since"] = old["schedule"]
    new["last_update"], new["interval"] = old["updates"]
    new["held_out"] = old["record"] | {"standardised": old["record"]["surprises"]}
    recorder, monitor = old["recorder"], old["monitor"]
    rows = np.where(recorder["unknown"], np.nan, recorder["rows"])
    new["recorder"] = recorder | {"layout": None, "rows": rows, "count": len(rows)}
    if old["pending"]:
        new["stretches"] = old["pending"] | {"leverage": np.array(old["uncertainties"], float)}
    if fit := old["fit"]:
        fit["model"]["layout"], fit["stretches"] = (
            None,
            fit["buffer"] | {"leverage": fit["leverage"]},
        )
        fit["instants"], fit["instant_noise"] = blank["instants"], blank["acceleration_variance"]
        fit["weight_draws"] = fit["draws"][:, : fit["model"]["weights"].size]
        new["posterior"] = {"fit": fit, "widening": old["widening"]}
    estimates, windows = monitor["estimates"], monitor["windows"] or blank["monitor"]["windows"]
    *before, estimate = (
        {name: values[index] for name, values in estimates.items()}
        for index in range(len(estimates["mean"]))
    )
    new["monitor"] = monitor | {
        "estimate": estimate,
        "windows": windows | {"leverage": np.zeros(len(before))},
        "before": before,
        "innovations": monitor["surprises"].tolist(),
        "evidence": dict(
            zip(("margin", "seconds", "axis_errors"), monitor["evidence"], strict=True)
        ),
        "confirmation": monitor["inquiry"],
    }
    return new


def _sampled(model: SplineGP, memory: State) -> Floats:
    """Return rows that stand for a model: its mean all over its ground, and its latest rows."""
    points, recent = memory["basis"]["points"], memory["recent"]
    ranks = list(range(1, min(_NEIGHBOURS, len(points)) + 1))
    _, nearest = KDTree(model.points).query(model.points, ranks)
    inputs = np.unique(np.concatenate((points[:, None] + points[nearest]) / 2), axis=0)
    inputs = inputs[:: 1 + len(inputs) // _MOST_SAMPLED]
    return np.vstack(
        [np.hstack([inputs, model.features(model.scaled(inputs)) @ model.weights]), recent]
    )


def _split(rows: Floats, layout: Layout) -> Observation:
    axes = layout.n_velocities
    return Observation(rows[:, :axes], rows[:, axes:-axes], rows[:, -axes:])


MIGRATIONS = {1: _from_1, 2: _from_2}
