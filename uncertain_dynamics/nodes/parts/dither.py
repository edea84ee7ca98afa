"""The excitation node's dither mode: offsets for a calibration run, which a controller adds."""

from typing import Any

import numpy as np
from rclpy.duration import Duration
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.parts.interlock import Interlock
from uncertain_dynamics.nodes.runtime.services import serve
from uncertain_dynamics.nodes.runtime.shell import Shell
from uncertain_dynamics.signals.types import SECOND
from uncertain_dynamics.simulation.excitation import Dither

_LEAST_RATE = 4.0  # Hz. A controller drops an offset after 0.5 s, and one message may be lost.


class DitherPublisher:
    """Publishes on `dither` from `~/start` until `~/stop` or the set duration, and ends on zero."""

    def __init__(self, shell: Shell) -> None:
        self._shell, self._settings = shell, shell.configuration.excitation
        if not self._settings.limit or self._settings.rate < _LEAST_RATE:
            raise InputError(
                "dither needs excitation.limit, the largest offset in the commands' units, "
                f"and an excitation.rate of at least {_LEAST_RATE:g}"
            )
        self._names = list(shell.configuration.thrusters)
        self._publisher = shell.publisher(JointState, "dither", 1)
        self._dither: Dither | None = None
        self._interlock = Interlock(shell)
        self._seconds, self._last_tick = 0.0, 0
        self._timer = shell.node.create_timer(1 / self._settings.rate, self._tick, autostart=False)
        serve(shell.node, Trigger, "start", self._start)
        serve(shell.node, Trigger, "stop", self._stop)
        shell.log.info(f"dither waits for a call to {shell.node.resolve_service_name('~/start')}")

    def close(self) -> None:
        """Leave zero as the last offset."""
        if self._dither:
            self._publish(np.zeros(len(self._names)))
            self._publisher.wait_for_all_acked(Duration(seconds=0.5))

    async def _start(self, request: Any, response: Any) -> None:
        if self._dither:
            raise InputError("dither is already running, or still ramping out")
        settings, seed = self._settings, self._shell.configuration.seed
        self._dither = Dither(len(self._names), settings.limit, seed, settings.duration)
        self._seconds, self._last_tick = 0.0, self._shell.node.get_clock().now().nanoseconds
        self._timer.reset()
        response.message = f"publishing offsets up to ±{settings.limit:g}"
        if not self._publisher.get_subscription_count():
            response.message += f", but nothing subscribes to {self._publisher.topic_name} yet"
        self._shell.log.warning(response.message)

    async def _stop(self, request: Any, response: Any) -> None:
        if self._dither:
            self._dither.stop(self._seconds)
        response.message = "ramping out" if self._dither else "dither was not running"

    def _tick(self) -> None:
        assert self._dither
        now = self._shell.node.get_clock().now().nanoseconds
        # A clock that is set, forwards or back, must not make the offsets jump.
        self._seconds += min(max(now - self._last_tick, 0) / SECOND, 2 / self._settings.rate)
        self._last_tick = now
        self._publish(self._dither(self._seconds) * self._interlock.share(now))
        if self._seconds >= self._dither.duration:
            self._dither = None
            self._timer.cancel()
            self._shell.log.info("dither has ended")

    def _publish(self, offsets: Floats) -> None:
        message = JointState(name=self._names, effort=offsets.tolist())
        message.header.stamp = self._shell.node.get_clock().now().to_msg()
        self._publisher.publish(message)
