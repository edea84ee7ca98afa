"""Brings the state of an older classifier up to the present format.

The numbers here are what a released version meant by its files. Never change them.
"""

from uncertain_dynamics.checkpoints.codec import State


def _from_1(state: State) -> None:
    """Format 1 left the hyperparameters of the basis to constants in the code."""
    if state["ensemble"] and "basis" in state["ensemble"]:
        state["ensemble"]["basis"] |= {"squash_stds": 1.8, "trend_stds": 5.0}


MIGRATIONS = {1: _from_1}
