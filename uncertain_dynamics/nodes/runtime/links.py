"""Tells when nodes can hear each other.

DDS matches the two ends of a link separately, at times three seconds apart, and what is published
in between can be lost. Neither end sees the other's state, so both report it.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel


class Links(BaseModel):
    """A node's endpoints: the full topic name of each, and how many peers it has matched."""

    publishers: list[tuple[str, int]] = []
    subscriptions: list[tuple[str, int]] = []


def links_of(node: Any) -> Links:
    """Return the present links of an rclpy node."""
    return Links(
        publishers=[(each.topic_name, each.get_subscription_count()) for each in node.publishers],
        subscriptions=[
            (each.topic_name, each.get_publisher_count()) for each in node.subscriptions
        ],
    )


def unmatched_topics(nodes: Sequence[Links]) -> list[str]:
    """Return the topics on which one of the nodes has yet to match another."""
    publishers = [end for links in nodes for end in links.publishers]
    subscriptions = [end for links in nodes for end in links.subscriptions]
    return sorted(_short_of(publishers, subscriptions) | _short_of(subscriptions, publishers))


def _short_of(ends: list[tuple[str, int]], other_ends: list[tuple[str, int]]) -> set[str]:
    wanted = Counter(topic for topic, _ in other_ends)
    return {topic for topic, matched in ends if matched < wanted[topic]}
