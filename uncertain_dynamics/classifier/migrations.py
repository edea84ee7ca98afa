"""Brings the state of an older classifier up to the present format.

The numbers here are what a released version meant by its files. Never change them.
"""

from uncertain_dynamics.checkpoints.codec import State


def _from_1(state: State) -> None:
    """Format 1 left the hyperparameters of the basis to constants in the code."""
    if state["ensemble"] and "basis" in state["ensemble"]:
        state["ensemble"]["basis"] |= {"squash_stds": 1.8, "trend_stds": 5.0}


def _from_2(state: State) -> None:
    """Format 2 kept the experts beside their pool, and each object's parts side by side."""
    if not (ensemble := state["ensemble"]):
        return
    ensemble |= {"settings": None, "seed": None, "likelihood": None}
    experts = ensemble.pop("experts")
    for expert in experts:
        expert["statistics"] = {"gram": expert["gram"], "moment": expert["moment"][..., 0]}
    if "basis" in ensemble:
        ensemble["lasting"], *experts = experts
        calibrator = ensemble["calibrator"]
        calibrator |= {"likelihood": None, "pool": (calibrator["mean"], calibrator["precision"])}
    else:
        for expert in experts:
            expert["features"] = {"table": expert["table"], "orders": expert["orders"]}
    ensemble["pool"] |= {"settings": None, "experts": experts}


MIGRATIONS = {1: _from_1, 2: _from_2}
