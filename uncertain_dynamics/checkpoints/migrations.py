"""Brings the state of an older checkpoint up to the present format, one version at a time.

The numbers here are what a released version meant by its files. Never change them.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

State: TypeAlias = dict[str, Any]


def _from_1_to_2(kind: str, state: State) -> None:
    """Format 1 left the hyperparameters of each basis to constants in the code.

    Its learner knew neither time nor axes. The names of its signals give the axes, if it has any.
    """
    if kind == "learner":
        names = (state["signals"] or {}).get("velocities")
        state["axes"] = names if names and set(names) <= set("uvwpqr") else None
        state["timed"] = None
    if kind == "learner" and state["settings"]["model"] == "gp":
        memory, references = state["engine"]["memory"], state["engine"]["detector"]["references"]
        for owner in filter(None, [memory, *references]):
            n_velocities, *controls = state["sizes"]
            owner["basis"]["hyperparameters"] = {
                "lengthscales": np.repeat([0.9, 1.3], [n_velocities, sum(controls)]),
                "knots": np.array([-0.5, 0.5]),
                "spline_size": 0.5,
                "nugget": 1e-4,
                "prior_precisions": np.array(
                    [
                        [0.3, 0.3, 0.002],
                        [0.3, 0.3, 0.02],
                        [0.3, 0.3, 0.5],
                        [0.1, 0.1, 50],
                        [3, 30, 300],
                    ]
                ),
            }
        if memory:
            # It kept no count of the rows near a range's ends, so the whole range counts as real.
            memory["tails"] = np.repeat(memory["covered"][:, None], 160, axis=1)
    if kind == "decision task" and state["description"]["task"] == "trust":
        state["task"]["trusted_shares"] = np.empty(0)
    if kind in ("classifier", "decision task"):
        classifier = state if kind == "classifier" else state["task"]["classifier"]
        if classifier and classifier["ensemble"] and "basis" in classifier["ensemble"]:
            classifier["ensemble"]["basis"] |= {"squash_stds": 1.8, "trend_stds": 5.0}


# The first step takes format 1 to format 2, and so on. Each changes the state in place.
_STEPS: tuple[Callable[[str, State], None], ...] = (_from_1_to_2,)
VERSION = len(_STEPS) + 1


def migrate(kind: str, version: int, state: State) -> None:
    """Change a state of an older `version`, in place, into one of the present VERSION."""
    if version < 1:
        raise ValueError(f"there is no format {version}")
    for step in _STEPS[version - 1 :]:
        step(kind, state)
