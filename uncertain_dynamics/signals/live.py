"""The vehicle's messages for those who act on each at once, and cannot wait for a sample."""

from typing import Any

from uncertain_dynamics.signals.checks.outputs import Outputs
from uncertain_dynamics.signals.frames import Frames
from uncertain_dynamics.signals.kinematics import Kinematics
from uncertain_dynamics.signals.types import Reading, Triple
from uncertain_dynamics.signals.wiring import Wiring


class LiveReadings:
    """Gives readings in the model's frame, and knows whether the thrusters are live."""

    def __init__(self, wiring: Wiring) -> None:
        wiring.repeats_fixes = False
        self._wiring, self._frames, self._outputs = wiring, Frames(wiring), Outputs(wiring)
        self._kinematics = Kinematics(wiring, from_messages=True)

    @property
    def objection(self) -> str:
        """Why no thruster may be commanded now, or nothing."""
        if (arming := self._wiring.arming).topic and not arming.armed:
            return f"'{arming.topic}' does not say that the vehicle is armed"
        return "every output is off (PWM 0), as when disarmed" * self._outputs.are_off

    def read(self, topic: str, message: Any, now: int) -> list[Reading]:
        """Return the readings that a message completes, or raise RejectedError."""
        if not (reading := self._wiring.read(topic, message, now)):
            return []
        self._outputs.push(reading)
        return [self._frames.push(each) for each in self._kinematics.push(reading)]

    def attitude(self, now: int) -> Triple | None:
        """Return the attitude, if one was received near `now`."""
        return self._frames.latest_attitude(now)
