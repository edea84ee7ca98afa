"""The excitation node: drives thrusters with sinusoids, or offers a controller some dither."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from rclpy.duration import Duration

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.parts.commands import CommandOutput
from uncertain_dynamics.nodes.parts.dither import DitherPublisher
from uncertain_dynamics.nodes.parts.interlock import Interlock
from uncertain_dynamics.nodes.parts.samples import motion_topic
from uncertain_dynamics.nodes.runtime.shell import Shell
from uncertain_dynamics.signals.types import SECOND
from uncertain_dynamics.signals.wiring import Wiring
from uncertain_dynamics.simulation.excitation import Sinusoids, ramp

_PATIENCE = 10.0  # seconds; DDS can take three to find a peer, and three more to confirm a message
_UNNAMED = "_NODE_NAME_UNKNOWN_"  # ROS finds an endpoint before it learns whose it is


class ExcitationNode(Shell):
    """A source of test signals. It follows ROS time, so that it keeps pace with a simulator.

    In the dither mode it commands no thruster.
    """

    NAME = "excitation"
    NEEDS_CLOCK = True
    SETTINGS = ("excitation",)

    def __init__(self) -> None:
        super().__init__()
        dithering = self.configuration.excitation.mode == "dither"
        self._output = DitherPublisher(self) if dithering else _SinusoidDriver(self)

    def close(self) -> None:
        self._output.close()
        super().close()


class _SinusoidDriver:
    """Sends nothing until the vehicle subscribes, and starts once the sampler hears it too.

    Commands that reached only one of them would make false samples, and so a false alarm.
    """

    def __init__(self, shell: Shell) -> None:
        self._shell, self._node = shell, shell.node
        self._settings = settings = shell.configuration.excitation
        self._count = len(shell.configuration.thrusters)
        if len(settings.topics) not in (1, self._count) or not settings.limit:
            raise InputError(
                f"set excitation.limit, and excitation.topics to one topic or to {self._count}"
            )
        self._neutral = shell.configuration.excitation_neutral()
        self._output, self._interlock = CommandOutput(shell, settings.topics), Interlock(shell)
        self._publishers = self._output.publishers
        periods = settings.shortest_period, settings.longest_period
        self._waves = Sinusoids(self._count, settings.limit, shell.configuration.seed, periods)
        self._velocity_topic = self._node.resolve_topic_name(Wiring(shell.configuration).lead)
        self._start: int | None = None
        self._listeners: list[int] = []  # how many on each topic, when they were last greeted
        self._greeted_at = 0.0
        self._waiting = self._shell.every(0.05, self._await_listeners)

    def close(self) -> None:
        if self._listeners:  # Even a neutral command would disturb a vehicle that was not meant.
            self._output.end_on(np.full(self._count, self._neutral))

    def _await_listeners(self) -> None:
        if not self._vehicle_subscribes():
            self._greeted_at = self._shell.uptime
            return
        listeners = [each.get_subscription_count() for each in self._publishers]
        if listeners != self._listeners:
            # A reliable listener confirms this once its own end of the link is there.
            self._publish(np.zeros(self._count))
            self._listeners, self._greeted_at = listeners, self._shell.uptime
        if self._shell.uptime - self._greeted_at > _PATIENCE or self._everyone_hears():
            self._begin()

    def _vehicle_subscribes(self) -> bool:
        """A recorder, a plot and the sampler subscribe too, so a subscriber alone says nothing."""
        if name := self._settings.vehicle:
            vehicles = {str(PurePosixPath(self._node.get_namespace(), name))}
        else:
            vehicles = _node_names(self._node.get_publishers_info_by_topic(self._velocity_topic))
        for topic in (each.topic_name for each in self._publishers):
            ends = self._node.get_subscriptions_info_by_topic(topic)
            subscribers = _node_names(e for e in ends if e.topic_type == self._output.type)
            if not subscribers & vehicles:
                if self._shell.uptime > _PATIENCE:
                    self._shell.warn(
                        "waiting",
                        f"waiting for {name or 'a simulator'} to subscribe to {topic}, which has "
                        f"{', '.join(sorted(subscribers)) or 'no subscriber'} "
                        f"for {self._output.type}; "
                        "excitation.vehicle names the node to drive",
                    )
                return False
        return True

    def _everyone_hears(self) -> bool:
        sampler = self._shell.peers.get("sampler")
        return bool(
            sampler
            and self._node.count_publishers(motion_topic(self._node))  # A status outlives its node.
            and sampler.ready  # Each of its inputs has matched a publisher.
            and all(
                each.get_subscription_count() == self._node.count_subscribers(each.topic_name)
                and each.wait_for_all_acked(Duration())
                for each in self._publishers
            )
        )

    def _begin(self) -> None:
        settings = self._settings
        self._waiting.cancel()
        self._node.create_timer(1 / settings.rate, self._command)
        self._shell.log.warning(f"driving {', '.join(settings.topics)} up to ±{settings.limit:g}")

    def _command(self) -> None:
        now = self._node.get_clock().now().nanoseconds
        if self._start is None or now < self._start:
            self._start = now
        seconds = (now - self._start) / SECOND
        share = ramp(seconds, self._settings.duration) * self._interlock.share(now)
        self._publish(share * self._waves(seconds))

    def _publish(self, thrust: Floats) -> None:
        self._output.publish(thrust + self._neutral)


def _node_names(endpoints: Iterable[Any]) -> set[str]:
    return {
        f"{each.node_namespace.rstrip('/')}/{each.node_name}"
        for each in endpoints
        if each.node_name != _UNNAMED
    }
