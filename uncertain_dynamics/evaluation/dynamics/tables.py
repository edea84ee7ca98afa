"""The numbers in the report of `evaluate`. They need no plotting library."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.evaluation.dynamics.coefficient_tables import coefficient_tables
from uncertain_dynamics.evaluation.dynamics.offline import Evaluation, Rollouts
from uncertain_dynamics.evaluation.report import Table
from uncertain_dynamics.navigation.drift import Drift

_Rows = list[dict[str, Any]]


def evaluation_tables(evaluation: Evaluation, drift: Drift | None) -> list[Table]:
    """Return every table, in the order of the page."""
    axes, rollouts = evaluation.signals.velocities, evaluation.rollouts
    curve = [{"samples": n, "rollout_score": x} for n, x in evaluation.learning_curve.items()]
    return [
        Table(
            "rollout_scores",
            _rollout_scores(rollouts, axes) if rollouts else [],
            "The error of the velocity at the end of a rollout, as a share of that of holding it. "
            "Lower is better. 'fossen' is a least-squares fit of quadratic drag and thrust, and "
            "'without_commands' forecasts from the first velocity alone.",
        ),
        Table(
            "faults",
            evaluation.faults,
            "Every alarm. 'time' is in seconds since the log's start, and 'stamp' is on its clock.",
        ),
        Table(
            "undetermined",
            [each._asdict() for each in evaluation.undetermined],
            "What the dive did not determine, and the manoeuvre that would settle it.",
        ),
        Table(
            "drift",
            _drift(drift) if drift else [],
            "The horizontal error in metres after so many seconds without a DVL, for the navigator "
            "and for holding the velocity, beside the distance travelled and the coverage of the "
            "navigator's 90% band. Each is the median of the dropouts; few of them prove little.",
        ),
        *(coefficient_tables(evaluation.coefficients) if evaluation.coefficients else []),
        Table(
            "identification",
            _identification(evaluation),
            "Whether the motion determines each axis's drag and each thruster's effect within 20%.",
            folded=True,
        ),
        Table(
            "scores",
            _acceleration_scores(evaluation, axes),
            "The acceleration at each scored sample. The baselines are the mean, a linear fit and "
            "the least-squares fit above.",
            folded=True,
        ),
        Table("health", _health(evaluation)),
        Table("rollouts", _errors_by_horizon(rollouts, axes) if rollouts else []),
        Table("learning_curve", curve),
        Table("predictions", _predictions(evaluation, axes)),
    ]


def _by_axis(quantity: str, axes: Sequence[str], values: Floats) -> dict[str, float]:
    return {f"{quantity}({axis})": float(x) for axis, x in zip(axes, values, strict=True)}


def _rollout_scores(rollouts: Rollouts, axes: Sequence[str]) -> _Rows:
    return [
        {"model": name, "score": rollouts.score(name)}
        | _by_axis("score", axes, rollouts.windows.axis_scores(path))
        for name, path in rollouts.paths.items()
    ]


def _identification(evaluation: Evaluation) -> _Rows:
    unknown, signals = evaluation.unidentified, evaluation.signals
    if unknown is None:
        return []
    return [
        {"name": name, "state": "needs more motion" if name in unknown[kind] else "identified"}
        for kind, names in (("axes", signals.velocities), ("thrusters", signals.thrusters))
        for name in names
    ]


def _health(evaluation: Evaluation) -> _Rows:
    return [
        {"seconds": time, "scored": scored, "drag": health.drag, "buoyancy": health.buoyancy}
        | _by_axis("effectiveness", evaluation.signals.thrusters, health.effectiveness)
        | _by_axis("current", "xyz", current.mean)
        for time, scored, health, current in evaluation.history.moments
    ]


def _drift(drift: Drift) -> _Rows:
    medians = {name: np.median(x, axis=0) for name, x in vars(drift).items() if name != "lengths"}
    return [
        {"seconds": float(seconds)}
        | {name: float(x[index]) for name, x in medians.items()}
        | {"dropouts": len(drift.navigator)}
        for index, seconds in enumerate(drift.lengths)
    ]


def _errors_by_horizon(rollouts: Rollouts, axes: Sequence[str]) -> _Rows:
    windows = rollouts.windows
    return [
        {"model": name, "seconds": float(horizon)} | _by_axis("rmse", axes, errors)
        for name, path in rollouts.paths.items()
        for horizon, errors in zip(windows.seconds, windows.rmse(path), strict=True)
    ]


def _acceleration_scores(evaluation: Evaluation, axes: Sequence[str]) -> _Rows:
    measured = evaluation.test.table.acceleration
    models = {"learner": evaluation.prediction.mean} | evaluation.baselines
    return [
        {"model": name, "mse": scores.mse(measured, mean), "r2": scores.r2(measured, mean)}
        | _by_axis("r2", axes, scores.axis_r2(measured, mean))
        for name, mean in models.items()
    ]


def _predictions(evaluation: Evaluation, axes: Sequence[str]) -> _Rows:
    test, prediction = evaluation.test, evaluation.prediction
    return [
        {"seconds": float(seconds)}
        | _by_axis("measured", axes, test.table.acceleration[row])
        | _by_axis("predicted", axes, prediction.mean[row])
        | _by_axis("std", axes, prediction.std[row])
        for row, seconds in enumerate(test.seconds)
    ]
