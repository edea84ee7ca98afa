"""Holds excitation back while the vehicle is disarmed, or its velocity has fallen silent."""

import contextlib
import math
from typing import Any

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.nodes.parts.inputs import Inputs
from uncertain_dynamics.nodes.runtime.shell import Shell
from uncertain_dynamics.signals.types import SECOND
from uncertain_dynamics.signals.wiring import Wiring
from uncertain_dynamics.simulation.excitation import ramp

_SILENCE = 3 * SECOND  # of ROS time


class Interlock:
    """A gain on the excitation, so that a vehicle that is armed again gets no sudden thrust.

    A velocity that has never come holds nothing back, since a simulator may wait for a command.
    """

    def __init__(self, shell: Shell) -> None:
        self._shell, self._wiring = shell, Wiring(shell.configuration)
        self._heard_at: int | None = None
        self._held_at: int | None = None
        Inputs(shell, self._wiring, self._on_velocity, [self._wiring.lead])

    def share(self, now: int) -> float:
        """Return how much of the signal to give at a ROS time: 0, and afterwards a ramp to 1."""
        reason = self._wiring.arming.objection
        if self._heard_at is not None and abs(now - self._heard_at) > _SILENCE:
            reason = f"'{self._wiring.lead}' gives no valid velocity"
        if reason:
            self._held_at = now
            self._shell.warn("interlock", f"excitation rests while {reason}")
        if self._held_at is None:
            return 1.0
        return float(ramp(abs(now - self._held_at) / SECOND, duration=None))

    def _on_velocity(self, topic: str, message: Any) -> None:
        now = self._shell.node.get_clock().now().nanoseconds
        with contextlib.suppress(RejectedError):
            reading = self._wiring.read(topic, message, now)
            if reading and all(map(math.isfinite, reading.values)):
                self._heard_at = now
