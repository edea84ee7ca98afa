"""Publishes a node's alarms on `shift`."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from uncertain_dynamics import msg
from uncertain_dynamics.nodes.runtime.shell import Shell

_MOST_STEPS = 20_000


class Alarms:
    """Remembers the stamps of recent samples or batches, to date an alarm's onset."""

    def __init__(self, shell: Shell) -> None:
        self.count = 0
        self.probability = 0.0
        self._shell = shell
        self._publisher = shell.publisher(msg.Shift, "shift", 100)
        self._stamps: deque[Any] = deque(maxlen=_MOST_STEPS)

    def note(self, header: Any, probability: float) -> None:
        """Take the next step's stamp and its probability of a change."""
        self._stamps.append(header.stamp)
        self.probability = float(probability)

    def raise_alarm(
        self, steps_ago: int, axis_scores: Sequence[float] = (), cause: str = ""
    ) -> None:
        """Publish an alarm at the latest step."""
        message = msg.Shift(
            source=self._shell.NAME,
            probability=self.probability,
            onset=self._stamps[max(len(self._stamps) - 1 - steps_ago, 0)],
            axis_scores=[float(score) for score in axis_scores],
        )
        message.header.stamp = self._stamps[-1]
        self._publisher.publish(message)
        self.count += 1
        what = (
            "the vehicle has changed" if self._shell.NAME == "learner" else "the task has shifted"
        )
        what += f" (probability {self.probability:.2f})"
        self._shell.warn("shift", f"{what}: {cause}" if cause else what)
