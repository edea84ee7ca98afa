"""Holds excitation back while the vehicle is disarmed, or lacks a valid velocity."""

import contextlib
import math
from typing import Any

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.nodes.parts.inputs import Inputs
from uncertain_dynamics.nodes.runtime.shell import Shell
from uncertain_dynamics.signals.live import LiveReadings
from uncertain_dynamics.signals.reading.signal import IMPOSSIBLE_SPEED
from uncertain_dynamics.signals.types import SECOND
from uncertain_dynamics.signals.wiring import Wiring
from uncertain_dynamics.simulation.excitation import ramp

_SILENCE = 3 * SECOND  # of ROS time


class Interlock:
    """A gain on the excitation, so that a vehicle that is armed again gets no sudden thrust.

    Until some velocity's message has come, none is missed, since a simulator may await a command.
    """

    def __init__(self, shell: Shell) -> None:
        self._shell, self._wiring = shell, Wiring(shell.configuration)
        self._live, self._has_begun = LiveReadings(self._wiring), False
        self._valid_at = {each.topic: -math.inf for each in self._wiring.velocities.values()}
        self._held_at: int | None = None
        outputs = {each.topic for each in self._wiring.signals if each.disabled is not None}
        attitude = {each.topic for each in self._wiring.attitude}
        Inputs(shell, self._wiring, self._on_message, {*self._valid_at, *outputs, *attitude})

    def share(self, now: int) -> float:
        """Return how much of the signal to give at a ROS time: 0, and afterwards a ramp to 1."""
        reason = self._live.objection
        for topic, valid_at in self._valid_at.items():
            if self._has_begun and abs(now - valid_at) > _SILENCE:
                reason = f"'{topic}' gives no valid velocity"
        if reason:
            self._held_at = now
            self._shell.warn("interlock", f"excitation rests while {reason}")
        if self._held_at is None:
            return 1.0
        return float(ramp(abs(now - self._held_at) / SECOND, duration=None))

    def _on_message(self, topic: str, message: Any) -> None:
        now = self._shell.node.get_clock().now().nanoseconds
        self._has_begun |= topic in self._valid_at
        with contextlib.suppress(RejectedError):
            for reading in self._live.read(topic, message, now):
                values = zip(self._wiring.inputs[topic].signals, reading.values, strict=True)
                speeds = [abs(value) for each, value in values if each.role == "velocity"]
                if speeds and all(speed < IMPOSSIBLE_SPEED for speed in speeds):
                    self._valid_at[topic] = now
