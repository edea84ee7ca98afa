"""From the probability that the model is right to an action."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, NamedTuple

from uncertain_dynamics.checkpoints.codec import given
from uncertain_dynamics.decision.task_settings import TrustSettings


class Action(IntEnum):
    """As in the Decision message."""

    UNKNOWN = 0
    PROCEED = 1
    SLOW = 2
    STOP = 3


class Advice(NamedTuple):
    """`probability` is that the model's rollout is within tolerance, if it is known."""

    probability: float | None
    action: Action
    speed_scale: float
    reason: str


@dataclass
class Policy:
    """Picks the action of least expected cost, and keeps it until another is clearly better."""

    settings: Annotated[TrustSettings, given("trust")]
    action: Action = Action.UNKNOWN
    alarm_left: int = 0
    caution: str = ""
    caution_left: int = 0

    def alarm(self) -> None:
        """Be careful for a while: the learner knows of a change before the errors add up."""
        self.alarm_left = self.settings.alarm_samples

    def beware(self, reason: str) -> None:
        """Be careful for a batch, since the classifier cannot have learnt of this before."""
        self.caution, self.caution_left = reason, self.settings.batch_size

    def unknown(self, reason: str) -> Advice:
        """Advise without an estimate."""
        self.action = Action.UNKNOWN
        return Advice(None, self.action, self.settings.floor_scale, reason)

    def advise(self, probability: float) -> Advice:
        """Advise for one sample."""
        margin = self.settings.hysteresis
        low, high = (self._best(min(max(probability + step, 0), 1)) for step in (-margin, margin))
        best = self._best(probability)
        if not min(low, best, high) <= self.action <= max(low, best, high):
            self.action = best
        action, reason = self.action, f"the model is within tolerance with p = {probability:.2f}"
        if self.caution_left:
            self.caution_left -= 1
            action, reason = max(action, Action.SLOW), f"{self.caution}; {reason}"
        if self.alarm_left:
            self.alarm_left -= 1
            action, reason = max(action, Action.SLOW), f"the vehicle has changed; {reason}"
        scales = {Action.PROCEED: 1.0, Action.SLOW: self.settings.slow_scale}
        return Advice(probability, action, scales.get(action, self.settings.floor_scale), reason)

    def _best(self, probability: float) -> Action:
        costs = {
            Action.PROCEED: self.settings.proceed_cost,
            Action.SLOW: self.settings.slow_cost,
            Action.STOP: self.settings.stop_cost,
        }

        def expected_cost(action: Action) -> float:
            if_right, if_wrong = costs[action]
            return probability * if_right + (1 - probability) * if_wrong

        return min(costs, key=expected_cost)
