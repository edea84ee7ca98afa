"""A Bool topic that must be heard however it is published."""

from collections.abc import Callable

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Bool

from uncertain_dynamics.nodes.runtime.shell import Shell


def follow_switch(shell: Shell, topic: str, callback: Callable[[bool], None]) -> None:
    """Subscribe once for each kind of publisher: no one QoS gets both latched and best-effort."""
    node, subscribed = shell.node, set()

    def subscribe(reliability: ReliabilityPolicy, durability: DurabilityPolicy) -> None:
        if (reliability, durability) not in subscribed:
            subscribed.add((reliability, durability))
            node.create_subscription(
                Bool,
                topic,
                lambda message: callback(message.data),
                QoSProfile(depth=1, reliability=reliability, durability=durability),
                event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
            )

    def match_publishers() -> None:
        for publisher in node.get_publishers_info_by_topic(node.resolve_topic_name(topic)):
            subscribe(publisher.qos_profile.reliability, publisher.qos_profile.durability)

    subscribe(ReliabilityPolicy.RELIABLE, DurabilityPolicy.VOLATILE)
    shell.every(0.25, match_publishers)
