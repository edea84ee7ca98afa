"""The controller's subscription to `cmd_vel`, of either type that carries a twist."""

from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist, TwistStamped

from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.nodes.runtime.shell import LATEST, LOSSLESS, Shell, stamp_of

_KINDS = {f"geometry_msgs/msg/{kind.__name__}": kind for kind in (TwistStamped, Twist)}
_SLOWING, _RECOVERY = 0.2, 0.05  # of the speed scale, each second


def eased(speed_scale: float, advised: float, seconds: float) -> float:
    """Move towards the advice. A jump would jolt the vehicle, and that would change the advice."""
    return min(max(advised, speed_scale - _SLOWING * seconds), speed_scale + _RECOVERY * seconds)


class Requests:
    """Calls back with each request's (6,) velocity and its stamp, which is 0 if it has none.

    DDS gives a node one type for each topic, so the subscription follows the publisher's.

    Attributes:
        problem: Why some publisher is not heard, or else empty.
    """

    def __init__(self, shell: Shell, callback: Callable[[Floats, int], None]) -> None:
        self._shell, self._node, self._callback = shell, shell.node, callback
        self.topic = "replay/cmd_vel" if shell.configuration.source else "cmd_vel"
        self._subscription: Any = None
        self.problem = ""
        shell.every(0.2, self._follow_publishers)

    @property
    def connected(self) -> bool:
        """Whether it has a matching publisher."""
        return bool(self._subscription and self._subscription.get_publisher_count())

    def _follow_publishers(self) -> None:
        name = self._node.resolve_topic_name(self.topic)
        offered = {each.topic_type for each in self._node.get_publishers_info_by_topic(name)}
        kinds = [kind for text, kind in _KINDS.items() if text in offered]
        if kinds and not (self._subscription and self._subscription.msg_type in kinds):
            if self._subscription:
                self._node.destroy_subscription(self._subscription)
            # Only the latest counts, and best effort matches any publisher.
            qos = LOSSLESS if self._shell.configuration.lockstep else LATEST
            self._subscription = self._node.create_subscription(kinds[0], name, self._take, qos)
        self.problem = ""
        if len(offered) > bool(kinds):
            types = " and ".join(sorted(offered))
            self.problem = f"'{name}' is published as {types}; use Twist or TwistStamped alone"

    def _take(self, message: Any) -> None:
        twist = getattr(message, "twist", message)
        wanted = np.array([[part.x, part.y, part.z] for part in (twist.linear, twist.angular)])
        if (abs(wanted) > LARGEST_VALUE).any():
            self._shell.drop("invalid", f"a request on '{self.topic}' is infinite")
        else:
            stamp = 0 if twist is message else stamp_of(message.header.stamp)
            self._callback(wanted.ravel(), stamp)
