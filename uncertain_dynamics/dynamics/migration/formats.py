"""Brings the state of an older learner up to the present format, one version at a time.

The numbers here are what a released version meant by its files. Never change them.
"""

import numpy as np
from scipy.spatial import KDTree

from uncertain_dynamics.checkpoints.codec import State, decode, encode
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.arguments import layout_of
from uncertain_dynamics.dynamics.engine import VehicleEngine
from uncertain_dynamics.dynamics.faults.monitor import Monitor
from uncertain_dynamics.dynamics.fitting.buffer import HORIZONS
from uncertain_dynamics.dynamics.fitting.prior import Prior
from uncertain_dynamics.dynamics.interface import Observation
from uncertain_dynamics.dynamics.migration.spline_gp import SplineGP, solved
from uncertain_dynamics.dynamics.model.terms import Layout

_OLD_HORIZONS = (10, 20, 40, 60, 80, 100)  # ticks, after a target from the measured acceleration
_NEAREST_HORIZONS = 1 + abs(np.subtract.outer(HORIZONS, _OLD_HORIZONS)).argmin(axis=1)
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
        renamed = _timed(timed["engine"], encode(engine), layout)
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


def _timed(old: State, blank: State, layout: Layout) -> State:
    """Return the timed engine's state under the present names, with the rest from a `blank` one."""
    new = blank | {name: old[name] for name in ("last_admitted", "gate", "acceleration_variance")}
    new["version"], new["rollbacks"] = old["counts"]
    new["next_stretch"], new["next_window"], new["learning_since"] = old["schedule"]
    new["free_since"] = new["held_until"] = new["learning_since"]
    new["last_update"], new["interval"] = old["updates"]
    new["revisions"] = [
        each | {"condition": _by_axis(each["condition"], layout)} for each in old["revisions"]
    ]
    surprises = old["record"]["surprises"][:, _NEAREST_HORIZONS]
    new["held_out"] = old["record"] | {"standardised": surprises}
    recorder = old["recorder"]
    rows = np.where(recorder["unknown"], np.nan, recorder["rows"])[:, : -layout.n_velocities]
    new["recorder"] = recorder | {"layout": None, "rows": rows, "count": len(rows)}
    if old["pending"]:
        new["stretches"] = _stretches(old["pending"], old["uncertainties"], layout)
    if fit := old["fit"]:
        fit["model"]["layout"], fit["stretches"] = (
            None,
            _stretches(fit["buffer"], fit["leverage"], layout),
        )
        _add_lift(fit, layout)
        fit["instants"], fit["instant_noise"] = blank["instants"], blank["acceleration_variance"]
        fit["weight_draws"] = fit["draws"][:, : fit["model"]["weights"].size]
        fit["noise"], widening = (
            np.array([np.interp(HORIZONS, _OLD_HORIZONS, axis) for axis in table[1:].T]).T
            for table in (fit["noise"], old["widening"])
        )
        fit["correlation"] = np.tile(np.eye(len(HORIZONS)), (layout.n_velocities, 1, 1))
        fit["scatter"] = _by_axis(fit["scatter"], layout, 0.0)
        new["posterior"] = {"fit": fit, "widening": widening}
    new["monitor"], monitor = _monitor(old["monitor"], layout), old["monitor"]
    # A change that was being confirmed is taken as it stands.
    if (inquiry := monitor["inquiry"]) and inquiry["named"]:
        onset = float(monitor["windows"]["clock"][-inquiry["windows"]])
        condition = _by_axis(monitor["estimates"]["mean"][-1, 2:], layout)
        new["revisions"].append({"onset": onset, "condition": condition})
    return new


def _add_lift(fit: State, layout: Layout) -> None:
    """Format 2 had no lift with five or six axes. Those terms come last, and begin at zero."""
    weights, variances = fit["model"]["weights"], fit["prior"]["terms"]
    (axes, width), known = weights.shape, variances.shape[1]
    places = np.full(len(layout.terms) - known, known)
    fit["model"]["weights"] = np.insert(weights, places, 0.0, axis=1)
    fit["draws"] = np.insert(fit["draws"], np.ravel(places + width * np.c_[:axes]), 0.0, axis=1)
    fit["prior"]["terms"] = np.hstack([variances, Prior.first_guess(layout).terms[:, known:]])


def _by_axis(conditions: Floats, layout: Layout, mobility: float = 1.0) -> Floats:
    """Format 2 knew no change of inertia, and had one factor on the drag of all axes."""
    thrusters, axes = layout.n_thrusters, layout.n_velocities
    drags = np.repeat(conditions, [*[1] * thrusters, axes, 1], axis=-1)
    return np.insert(drags, [thrusters] * axes, mobility, axis=-1)


def _stretches(old: State, leverage: Floats, layout: Layout) -> State:
    """Format 2 had fewer horizons. The new ones count as not measured."""
    was_kept = np.isin(HORIZONS, _OLD_HORIZONS)[:, None]
    return old | {
        "condition": _by_axis(old["condition"], layout),
        "leverage": np.array(leverage, float),
        "targets": old["targets"][:, _NEAREST_HORIZONS],
        "seen": old["seen"][:, _NEAREST_HORIZONS] * was_kept,
    }


def _monitor(old: State, layout: Layout) -> State:
    """Keep the current, the condition and the alarms. An alarm named its part by an index."""
    monitor, thrusters = Monitor.first(layout), layout.n_thrusters
    mean, covariance = (old["estimates"][name][-1] for name in ("mean", "covariance"))
    states = [*range(2 + thrusters), *range(2 + layout.drag.start, monitor.filter.lasting)]
    olds = np.repeat(range(len(mean)), [*[1] * (2 + thrusters), layout.n_velocities, 1])
    known = mean[olds], covariance[np.ix_(olds, olds)]
    monitor.filter = monitor.estimate = monitor.filter.told(states, *known)
    causes = {None: "unknown", thrusters: "drag", thrusters + 1: "buoyancy"}
    entries = [
        entry
        | {"cause": causes.get(part := entry["part"], "thruster")}
        | {"thruster": None if part in causes else part}
        for entry in old["ledger"]["entries"]
    ]
    baseline = _by_axis(old["ledger"]["baseline"], layout)
    ledger = {"layout": None, "baseline": baseline, "entries": entries}
    return encode(monitor) | {"ledger": ledger, "watched": old["watched"]}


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
