"""A copy of the learner's model, for another node."""

from collections.abc import Callable
from typing import Any

from uncertain_dynamics import msg, srv
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.nodes.runtime.services import PollingClient
from uncertain_dynamics.nodes.runtime.shell import Shell


class ModelFeed:
    """Fetches the model, opens it off the executor, and calls back if it fits the node's signals.

    Attributes:
        problem: Why the latest one was of no use, or else empty.
    """

    def __init__(self, shell: Shell, on_model: Callable[[DynamicsLearner], None]) -> None:
        self._client = PollingClient(shell.node, srv.GetModel, "learner/get_model", self._on_answer)
        self._loader, self._on_model = shell.worker(), on_model
        self._signals = shell.configuration.signal_description()
        del self._signals["sample_rate"]  # The node has its own.
        self._is_warm = False
        self._shell, self.problem = shell, ""

    def follow(self, period: float) -> None:
        """Fetch it every `period` seconds, for its health and current too, and at each alarm."""
        self._shell.every(period / 10, lambda: self.ask(period))
        self._shell.node.create_subscription(msg.Shift, "shift", lambda _: self.ask(), 10)

    def ask(self, period: float = 0.0) -> None:
        """Ask for it, unless one is on its way or was asked for within `period` seconds."""
        self._client.ask(srv.GetModel.Request(), period)

    async def _on_answer(self, response: Any) -> None:
        content = bytes(response.model)
        try:
            self._on_model(await self._loader.run(lambda: self._open(content)))
            self.problem = ""
        except InputError as error:
            self.problem = f"cannot use the learner's model: {error}"

    def _open(self, content: bytes) -> DynamicsLearner:
        learner = DynamicsLearner.load(content)
        learner.require_signals(self._signals, "it")
        if not self._is_warm:
            learner.warm_up()  # Compiling at its first use would stall the node.
            self._is_warm = True
        return learner
