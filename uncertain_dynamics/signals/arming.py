"""Whether the thrusters are live, as the channel `armed` or MAVROS's `state` says."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.signals.reading.signal import Signal
from uncertain_dynamics.signals.settings import ARMED, Channel, SignalSettings


class Arming:
    """Follows the vehicle's armed state.

    Attributes:
        topic: Where messages tell it, or None if the settings point to no such topic.
        armed: The latest state, or None until one is heard.
    """

    def __init__(self, settings: SignalSettings) -> None:
        topics = (re.match(r"(.*\bmavros)/", c.topic or "") for c in settings.channels.values())
        state = next((f"{match[1]}/state" for match in topics if match), None)
        channel = settings.channels.get(ARMED, Channel())
        self.topic = channel.topic or state or (ARMED if ARMED in settings.channels else None)
        self.signal = Signal(ARMED, "armed", 0, channel.replace(topic=self.topic))
        self.armed: bool | None = None

    def read(self, message: Any) -> None:
        """Take a message of `topic`, or raise RejectedError."""
        self.armed = self.signal.read(message) > 0


def state_at(times: NDArray[Any], states: NDArray[Any], wanted: NDArray[Any]) -> NDArray[Any]:
    """Return the latest of the states (n,) at each wanted time. The first also stands before."""
    order = np.argsort(times, kind="stable")  # A stray time would mislead the search.
    return np.asarray(states[order][np.searchsorted(times[order][1:], wanted, side="right")])
