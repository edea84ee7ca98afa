"""The numbers in the report of `evaluate`. They need no plotting library."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.evaluation.dynamics.offline import Evaluation
from uncertain_dynamics.evaluation.report import Table
from uncertain_dynamics.signals.types import SECOND

NOMINAL_COVERAGES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def calibration(evaluation: Evaluation) -> Floats:
    """Return the share of held-out rows inside each nominal interval, (intervals, velocities)."""
    measured, prediction = evaluation.test.acceleration, evaluation.prediction
    widths = [NormalDist().inv_cdf((1 + nominal) / 2) for nominal in NOMINAL_COVERAGES]
    return np.array([scores.coverage(measured, prediction.mean, prediction.std, z) for z in widths])


def evaluation_tables(evaluation: Evaluation, axes: Sequence[str]) -> list[Table]:
    """Return every table. `axes` names the velocities."""
    test, prediction, learning = evaluation.test, evaluation.prediction, evaluation.learning

    def by_axis(quantity: str, values: Floats) -> dict[str, float]:
        return {f"{quantity}({axis})": float(x) for axis, x in zip(axes, values, strict=True)}

    def seconds(stamp: int) -> float:
        return float(stamp - evaluation.train.stamp[0]) / SECOND

    models = [
        {"model": name, "mse": scores.mse(test.acceleration, predicted)}
        | {"r2": scores.r2(test.acceleration, predicted)}
        | by_axis("r2", scores.axis_r2(test.acceleration, predicted))
        for name, predicted in ({"learner": prediction.mean} | evaluation.baselines).items()
    ]
    rollouts = [
        {"model": name, "seconds": float(horizon)} | by_axis("rmse", errors)
        for name, steps in evaluation.rollout_rmse.items()
        for horizon, errors in zip(evaluation.horizons, steps, strict=True)
    ]
    coverages = [
        {"nominal": nominal} | by_axis("coverage", observed)
        for nominal, observed in zip(NOMINAL_COVERAGES, calibration(evaluation), strict=True)
    ]
    predictions = [
        {"seconds": seconds(stamp)}
        | by_axis("measured", test.acceleration[row])
        | by_axis("predicted", prediction.mean[row])
        | by_axis("std", prediction.std[row])
        for row, stamp in enumerate(test.stamp)
    ]
    alarms = [
        {"sample": int(row), "seconds": seconds(evaluation.train.stamp[row])}
        for row in np.flatnonzero(learning.shifted)
    ]
    caption = (
        "On the held-out end of the recording. The baselines saw the same rows as the learner: "
        "their mean, a linear fit, and a fit of Fossen's terms (quadratic drag and thrust, and "
        "products of velocities)."
    )
    return [
        Table("scores", models, caption),
        Table("alarm_times", alarms, "When the learner found that the vehicle had changed."),
        Table("rollouts", rollouts),
        Table("calibration", coverages),
        Table("learning_curve", [{"samples": n, "r2": r2} for n, r2 in learning.curve.items()]),
        Table("predictions", predictions),
    ]
