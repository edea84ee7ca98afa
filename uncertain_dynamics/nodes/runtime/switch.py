"""A Bool topic that must be heard however it is published."""

from collections.abc import Callable

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Bool

from uncertain_dynamics.nodes.runtime.run_memory import remember, remembered
from uncertain_dynamics.nodes.runtime.shell import Shell


def follow_switch(shell: Shell, topic: str, callback: Callable[[bool], None]) -> None:
    """Subscribe once for each kind of publisher: no one QoS gets both latched and best-effort."""
    node, subscribed = shell.node, set()
    subject = f"{node.get_name()}.topics"
    heard_before_respawn = remembered(subject).get(topic)

    def subscribe(reliability: ReliabilityPolicy, durability: DurabilityPolicy) -> None:
        if (reliability, durability) in subscribed:
            return
        subscribed.add((reliability, durability))
        # A latched message comes again after a respawn, and must not undo what was set since.
        repeat = heard_before_respawn if durability == DurabilityPolicy.TRANSIENT_LOCAL else None

        def on_message(message: Bool) -> None:
            nonlocal repeat
            is_news, repeat = message.data != repeat, None
            if is_news:
                callback(message.data)
                remember(subject, topic, message.data)

        node.create_subscription(
            Bool,
            topic,
            on_message,
            QoSProfile(depth=1, reliability=reliability, durability=durability),
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
        )

    def match_publishers() -> None:
        for publisher in node.get_publishers_info_by_topic(node.resolve_topic_name(topic)):
            subscribe(publisher.qos_profile.reliability, publisher.qos_profile.durability)

    subscribe(ReliabilityPolicy.RELIABLE, DurabilityPolicy.VOLATILE)
    shell.every(0.25, match_publishers)
