"""Scores the learner's current model on a test file, through its `~/predict` service."""

from typing import Any

import numpy as np

from uncertain_dynamics import srv
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.nodes.runtime.messages import flat
from uncertain_dynamics.nodes.runtime.services import BUSY, PollingClient
from uncertain_dynamics.nodes.runtime.shell import Shell
from uncertain_dynamics.recordings.dataset import read_dataset
from uncertain_dynamics.recordings.source import open_source

_MOST_ROWS = 2500  # evenly spread, so that scoring stays a light load on the learner
_PERIOD = 1.0  # seconds


class HeldOut:
    """The model's scores on a test file: `scores` has `test_mse` and `test_r2`, once known."""

    def __init__(self, shell: Shell) -> None:
        self.scores: dict[str, float] = {}
        self._shell = shell
        test_file = shell.configuration.monitor.test_file
        data, _ = read_dataset(*open_source(test_file, shell.configuration))
        data = data[:: -(-len(data) // _MOST_ROWS)]
        self._measured = data.acceleration
        self._request = srv.Predict.Request(
            velocity=flat(data.velocity), thrust=flat(data.thrust), context=flat(data.context)
        )
        self._client = PollingClient(shell.node, srv.Predict, "learner/predict", self._on_answer)
        self._version = 0
        shell.every(_PERIOD, self._ask)

    @property
    def is_current(self) -> bool:
        """Whether `scores` are those of the learner's latest model."""
        learner = self._shell.peers.get("learner")
        return learner is None or learner.values["model_version"] in (0, self._version)

    def _ask(self) -> None:
        if not self.is_current:
            self._client.ask(self._request)

    async def _on_answer(self, response: Any) -> None:
        if len(response.acceleration) != self._measured.size and response.message != BUSY:
            raise InputError(f"monitor.test_file does not fit the learner: {response.message}")
        if response.success:
            predicted = np.array(response.acceleration).reshape(self._measured.shape)
            self.scores = {
                "test_mse": scores.mse(self._measured, predicted),
                "test_r2": scores.r2(self._measured, predicted),
            }
            self._version = response.model_version
