"""The excitation node: drives thrusters with sinusoids. It is the only node that commands any."""

import time

import numpy as np
from rclpy.duration import Duration
from std_msgs.msg import Float64, Float64MultiArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.runtime.parameters import declare
from uncertain_dynamics.nodes.runtime.shell import Shell
from uncertain_dynamics.signals.types import SECOND
from uncertain_dynamics.simulation.excitation import Sinusoids

_RAMP = 3.0  # seconds
_PATIENCE = 10.0  # seconds; DDS can take three to find a peer, and three more to confirm a message


class ExcitationNode(Shell):
    """Follows the node's clock, so that it keeps pace with a simulator.

    It starts once the vehicle and the sampler both hear it. Commands that reached only one of them
    would make false samples, and so a false alarm.
    """

    NAME = "excitation"
    NEEDS_CLOCK = True

    def __init__(self) -> None:
        super().__init__()
        declare(self.node, self.configuration, ("excitation",), {})
        self._settings = settings = self.configuration.excitation
        self._count = len(self.configuration.thrusters)
        if len(settings.topics) not in (1, self._count) or not settings.limit:
            raise InputError(
                f"set excitation.limit, and excitation.topics to one topic or to {self._count}"
            )
        self._separate = len(settings.topics) == self._count
        kind = Float64 if self._separate else Float64MultiArray
        self._publishers = [self.node.create_publisher(kind, name, 10) for name in settings.topics]
        periods = settings.shortest_period, settings.longest_period
        self._waves = Sinusoids(self._count, settings.limit, self.configuration.seed, periods)
        self._start: int | None = None
        self._listeners: dict[str, int] = {}
        self._greeted_at = 0.0
        self._waiting = self.every(0.05, self._await_listeners)

    def close(self) -> None:
        # Simulators and many thruster drivers hold the last command for ever.
        for _ in range(3):
            self._publish(np.zeros(self._count))
            time.sleep(0.02)
        for publisher in self._publishers:
            publisher.wait_for_all_acked(Duration(seconds=0.5))
        super().close()

    def _await_listeners(self) -> None:
        listeners = {each.topic_name: each.get_subscription_count() for each in self._publishers}
        # A status outlives its node.
        sampler = self.peers.get("sampler") if self.node.count_publishers("sample") else None
        sampled = {topic for topic, _ in sampler.links.subscriptions} if sampler else set()
        unheard = [topic for topic, count in listeners.items() if count <= (topic in sampled)]
        if listeners != self._listeners:
            # A reliable listener confirms this once its own end of the link is there.
            self._publish(np.zeros(self._count))
            self._listeners, self._greeted_at = listeners, self.uptime
        if unheard:
            if self.uptime > _PATIENCE:
                self.warn("waiting", f"waiting for a vehicle to subscribe to {', '.join(unheard)}")
        elif self.uptime - self._greeted_at > _PATIENCE or (
            sampler
            and sampler.ready  # Each of its inputs has matched a publisher.
            and all(each.wait_for_all_acked(Duration()) for each in self._publishers)
        ):
            self._begin()

    def _begin(self) -> None:
        settings = self._settings
        self._waiting.cancel()
        self.node.create_timer(1 / settings.rate, self._command)
        self.log.warning(f"driving {', '.join(settings.topics)} up to ±{settings.limit:g}")

    def _command(self) -> None:
        now = self.node.get_clock().now().nanoseconds
        if self._start is None or now < self._start:
            self._start = now
        seconds = (now - self._start) / SECOND
        left = (self._settings.duration or np.inf) - seconds
        self._publish(self._waves(seconds) * np.clip(min(seconds, left) / _RAMP, 0, 1))

    def _publish(self, thrust: Floats) -> None:
        values = (thrust + self._settings.neutral).tolist()
        if self._separate:
            for publisher, value in zip(self._publishers, values, strict=True):
                publisher.publish(Float64(data=value))
        else:
            self._publishers[0].publish(Float64MultiArray(data=values))
