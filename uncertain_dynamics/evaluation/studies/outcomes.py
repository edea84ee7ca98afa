"""What a method did over several seeds, as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation.studies.protocol import WARM_UP, History

PERCENTILES = tuple(range(10, 100, 10))
_CURVE_POINTS = 400


@dataclass(frozen=True, eq=False)
class Outcome:
    """A method's history for each seed. `varied` holds the setting that a study sweeps."""

    method: str
    varied: dict[str, float]
    histories: Sequence[History]

    @property
    def label(self) -> dict[str, Any]:
        """The columns that tell it from the study's other outcomes."""
        return {"method": self.method, **self.varied}

    def stack(self, name: str) -> Floats:
        """Return one attribute of the histories, with the seeds along the first axis."""
        return np.array([getattr(history, name) for history in self.histories], float)

    def curves(self) -> tuple[Floats, dict[str, Floats]]:
        """Return up to 400 steps after the warm-up, and curves at them: (seeds, steps) each."""
        mse = self.stack("mse")[:, WARM_UP:]
        curves = {
            "mse": mse,
            "r2": self.stack("r2")[:, WARM_UP:],
            "cumulative_mse": mse.cumsum(axis=1),
            "points_used": self.stack("accepted")[:, WARM_UP:].cumsum(axis=1),
            "uncertainty": self.stack("uncertainty")[:, WARM_UP:],
        }
        shown = np.unique(np.linspace(0, mse.shape[1] - 1, _CURVE_POINTS).astype(int))
        return shown + 1.0, {name: curve[:, shown] for name, curve in curves.items()}

    def scores(self, inputs: Floats) -> list[dict[str, Any]]:
        """Return each seed's scores. `inputs` are the test rows that the buffer should cover."""
        return [
            {
                "points_used": history.points_used,
                "cumulative_mse": history.cumulative_mse,
                "final_mse": float(history.mse[-1]),
                "final_r2": float(history.r2[-1]),
                "best_r2": float(history.r2.max()),
                "worst_late_r2": float(history.r2[len(history.r2) // 2 :].min()),
                "buffer_distance": buffer_distance(history.stored, inputs),
                "cpu_seconds": history.cpu_seconds,
            }
            for history in self.histories
        ]

    def uncertainty_percentiles(self) -> Floats:
        """Return `PERCENTILES` of the uncertainty of incoming rows, (seeds, 9)."""
        rows = self.stack("uncertainty")
        return np.array([np.percentile(row[np.isfinite(row)], PERCENTILES) for row in rows])


def buffer_distance(stored: Floats, inputs: Floats) -> float:
    """Return the mean distance from (n, inputs) rows to the nearest stored one, in their ranges."""
    if not len(stored):
        return float("nan")
    span = np.ptp(np.vstack([stored, inputs]), axis=0)
    span[span == 0] = 1
    return float(KDTree(stored / span).query(inputs / span)[0].mean())


def mean_and_spread(name: str, values: Sequence[float] | Floats) -> dict[str, float | None]:
    """Return the columns `name` and `name`_std. One seed has no spread."""
    spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return {name: float(np.mean(values)), f"{name}_std": spread}
