"""A node's subscriptions to data that may come fast."""

from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rosgraph_msgs.msg import Clock

_MOST_ROUNDS = 16  # Then timers, services and a finished training get their turn.


class Streams:
    """Calls `on_loss(topic, count)` for messages that DDS discarded.

    Each wake of rclpy's executor takes one message per topic, and costs as much as handling it.
    So whatever else is waiting is taken at once, a message from each topic in turn.
    """

    def __init__(self, node: Node, on_loss: Callable[[str, int], None]) -> None:
        self._node, self._on_loss = node, on_loss
        self._handlers: list[tuple[Any, Callable[[Any, Any], None]]] = []

    def subscribe(
        self, kind: type, topic: str, callback: Callable[[Any], None], qos: QoSProfile
    ) -> Any:
        """Return the new subscription."""
        last, place = 0, len(self._handlers)

        def handle(message: Any, info: Any) -> None:
            nonlocal last
            number = info.get("publication_sequence_number") or 0
            # Each publisher has its own numbers, so with several a step means nothing.
            if last and number > last + 1 and subscription.get_publisher_count() == 1:
                self._on_loss(topic, number - last - 1)
            last = number
            callback(message)

        def on_wake(message: Any, info: Any) -> None:
            handle(message, info)
            self._take_waiting(first=place + 1)

        subscription = self._node.create_subscription(kind, topic, on_wake, qos)
        self._handlers.append((subscription, handle))
        return subscription

    def _take_waiting(self, first: int) -> None:
        waiting = self._handlers[first:] + self._handlers[:first]
        for _ in range(_MOST_ROUNDS):
            waiting = [each for each in waiting if _take_one(*each)]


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
        return subscription.handle.take_message(subscription.msg_type, False)


def _take_one(subscription: Any, handle: Callable[[Any, Any], None]) -> bool:
    taken = _take(subscription)
    if taken is not None:
        handle(*taken)
    return taken is not None
