"""A node's subscriptions to data that may come fast."""

from collections import deque
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from rosgraph_msgs.msg import Clock

_MOST_ROUNDS = 16  # Then timers, services and a finished training get their turn.
_HEADROOM = 2000  # messages that DDS holds beyond a stream's depth, while the node is busy


class Streams:
    """Keeps the newest messages of each topic, and calls `on_loss(topic, count)` for the rest.

    Each wake of rclpy's executor takes one message per topic, and costs as much as handling it.
    So whatever else is waiting is handled at once, a message from each topic in turn.
    """

    def __init__(self, node: Node, on_loss: Callable[[str, int], None]) -> None:
        self._node, self._on_loss = node, on_loss
        self._streams: list[_Stream] = []
        self._unfinished = node.create_guard_condition(self._handle_waiting)

    def subscribe(
        self,
        kind: type,
        topic: str,
        callback: Callable[[Any], None],
        qos: QoSProfile,
        on_missed: Callable[[int], None] | None = None,
    ) -> Any:
        """Return the new subscription. At most `qos.depth` messages wait for the callback.

        `on_missed` gets the number that a publisher had sent before it was linked to this.
        """

        def on_wake(content: bytes, info: Any) -> None:
            stream.keep(content, info)
            self._handle_waiting()

        roomy = copy(qos)
        roomy.depth += _HEADROOM
        subscription = self._node.create_subscription(kind, topic, on_wake, roomy, raw=True)
        stream = _Stream(
            subscription, qos.depth, callback, partial(self._on_loss, topic), on_missed
        )
        self._streams.append(stream)
        return subscription

    def _handle_waiting(self) -> None:
        for stream in self._streams:
            stream.fetch()
        for _ in range(_MOST_ROUNDS):
            for stream in self._streams:
                if stream.waiting:
                    stream.handle_oldest()
        if any(stream.waiting for stream in self._streams):
            self._unfinished.trigger()


class _Stream:
    """One topic's queue. DDS does not say what its own queue discards, so this one overflows first.

    Messages wait as bytes, so that one that is shed costs little.
    """

    def __init__(
        self,
        subscription: Any,
        depth: int,
        callback: Callable[[Any], None],
        on_loss: Callable[[int], None],
        on_missed: Callable[[int], None] | None,
    ) -> None:
        self.waiting: deque[bytes] = deque(maxlen=depth)
        self._subscription, self._callback, self._on_loss = subscription, callback, on_loss
        self._on_missed = on_missed
        self._numbers: dict[bytes, int] = {}  # the latest of each publisher
        self._lost = 0

    def fetch(self) -> None:
        """Empty DDS's queue into this one, unless it refills as quickly."""
        for _ in range(self._subscription.qos_profile.depth):
            if (taken := _take(self._subscription)) is None:
                return
            self.keep(*taken)

    def keep(self, content: bytes, info: Any) -> None:
        """Queue a message."""
        self._lost += self._lost_on_the_way(info) + (len(self.waiting) == self.waiting.maxlen)
        self.waiting.append(content)

    def handle_oldest(self) -> None:
        """Call back with a message, and then with the count of any that were lost."""
        try:
            message = deserialize_message(self.waiting.popleft(), self._subscription.msg_type)
        except RuntimeError:
            self._lost += 1
            get_logger("messages").warning(
                f"a message on '{self._subscription.topic_name}' does not fit its type; "
                "its publisher may have another version of that type",
                throttle_duration_sec=10,
            )
        else:
            self._callback(message)
        if self._lost:
            self._on_loss(self._lost)
            self._lost = 0

    def _lost_on_the_way(self, info: Any) -> int:
        """Cyclone DDS does not number messages, and Jazzy's rclpy does not name their publisher."""
        number, gid = info.get("publication_sequence_number") or 0, info.get("publisher_gid")
        publisher = bytes(gid["data"]) if gid else b""
        if self._on_missed and number > 1 and publisher not in self._numbers:
            self._on_missed(number - 1)
        last, self._numbers[publisher] = self._numbers.get(publisher, number), number
        if number > last + 1 and (gid or self._subscription.get_publisher_count() == 1):
            return number - last - 1
        return 0


class ClockOnDemand(CallbackGroup):  # type: ignore[misc]
    """Keeps `/clock` from waking the executor, and takes its latest tick when asked the time.

    It is for a node with no timer on ROS time, since the time stands still in between.
    """

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._node = node
        for subscription in clock_subscriptions(node):
            # Under Fast DDS an unread message ends every wait on the subscription's events too.
            for entity in (subscription, *subscription.event_handlers):
                entity.callback_group = self

    def can_execute(self, entity: Any) -> bool:
        return False

    def beginning_execution(self, entity: Any) -> bool:
        return False

    def ending_execution(self, entity: Any) -> None:
        pass

    def catch_up(self) -> int:
        """Bring the node's clock up to date, and return its time in nanoseconds."""
        for subscription in clock_subscriptions(self._node):
            if taken := _take(subscription):
                subscription.callback(taken[0])
        return int(self._node.get_clock().now().nanoseconds)


def clock_subscriptions(node: Node) -> list[Any]:
    """Return the subscription that rclpy makes under `use_sim_time`, if there is one."""
    return [each for each in node.subscriptions if each.msg_type is Clock]


def _take(subscription: Any) -> Any:
    with subscription.handle:
        return subscription.handle.take_message(subscription.msg_type, subscription.raw)
