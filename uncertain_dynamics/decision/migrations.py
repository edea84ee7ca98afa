"""Brings the state of an older decision task up to the present format."""

import numpy as np

from uncertain_dynamics.checkpoints.codec import State
from uncertain_dynamics.classifier import migrations


def _from_1(state: State) -> None:
    if state["description"]["task"] == "trust":
        state["task"]["trusted_shares"] = np.empty(0)
    if classifier := state["task"]["classifier"]:
        migrations.MIGRATIONS[1](classifier)


MIGRATIONS = {1: _from_1}
