"""Brings the state of an older decision task up to the present format."""

import numpy as np

from uncertain_dynamics.checkpoints.codec import State
from uncertain_dynamics.classifier import migrations


def _from_1(state: State) -> None:
    if state["description"]["task"] == "trust":
        state["task"]["trusted_shares"] = np.empty(0)
    if classifier := state["task"]["classifier"]:
        migrations.MIGRATIONS[1](classifier)


def _from_2(state: State) -> None:
    task = state["task"]
    task |= {"settings": None, "seed": None}
    if state["description"]["task"] == "trust":
        task["policy"] = {
            "settings": None,
            "action": task["action"],
            "alarm_left": task["alarm_left"],
        }
        task["loss"] = {"settings": None, "shares": task["trusted_shares"].tolist()}
        # These scales are of one-step accelerations, and must give way to those of rollouts.
        scales = task["scales"]
        scales |= {"motion_count": 0 * scales["motion_count"], "count": min(scales["count"], 1)}
    if task["classifier"]:
        migrations.MIGRATIONS[2](task["classifier"])


MIGRATIONS = {1: _from_1, 2: _from_2}
