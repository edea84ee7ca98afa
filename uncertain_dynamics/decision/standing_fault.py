"""What the learner's estimate of the vehicle's health adds to the advice."""

from collections.abc import Sequence
from typing import NamedTuple

from uncertain_dynamics.decision.health_text import describe_thruster
from uncertain_dynamics.decision.task_settings import TrustSettings
from uncertain_dynamics.decision.trust_policy import Action, Advice

# Shares of the healthy thrust. They differ, so that an estimate near a half cannot flicker.
_WEAK_BELOW, _RECOVERED_AT = 0.5, 0.55
_UNKNOWN_STD = 0.25  # An estimate with a wider error bar says nothing by itself.


class ThrusterHealth(NamedTuple):
    """A thruster's share of its healthy thrust. `named` if the standing fault is put down to it."""

    name: str
    effectiveness: float
    std: float
    named: bool


class StandingFault:
    """A model that has relearnt a damaged vehicle predicts well, but the damage remains."""

    def __init__(self, settings: TrustSettings) -> None:
        self._slow_scale = settings.slow_scale
        self._weak: set[str] = set()
        self._text, self._slows = "", False

    def update(
        self,
        summary: str,
        acknowledged: bool,
        thrusters: Sequence[ThrusterHealth],
        is_held: bool = False,
    ) -> None:
        """Take the latest health. `summary` is the standing fault in words, or empty.

        `is_held` tells that an outside force acts on the vehicle.
        """
        weak = [
            each
            for each in thrusters
            if (each.named or each.std < _UNKNOWN_STD)
            and each.effectiveness < (_RECOVERED_AT if each.name in self._weak else _WEAK_BELOW)
        ]
        others = [
            describe_thruster(each.name, each.effectiveness) for each in weak if not each.named
        ]
        self._weak = {each.name for each in weak}
        self._slows = (bool(weak) or is_held) and not acknowledged
        self._text = "; ".join(filter(None, [summary, *others]))

    def applied_to(self, advice: Advice) -> Advice:
        """Name the fault, and slow down for a weak thruster or an outside force, until seen."""
        if self._slows and advice.action == Action.PROCEED:
            advice = advice._replace(action=Action.SLOW, speed_scale=self._slow_scale)
        return advice._replace(reason="; ".join(filter(None, [self._text, advice.reason])))
