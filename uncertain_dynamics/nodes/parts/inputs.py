"""The sampler's subscriptions to topics of any type, and why one of them is silent."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.qos import ReliabilityPolicy
from rclpy.validate_topic_name import validate_topic_name

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.runtime.messages import message_class
from uncertain_dynamics.nodes.runtime.shell import LATCHED, Shell
from uncertain_dynamics.signals.wiring import Wiring

_SILENCE = 2.0  # seconds


class Inputs:
    """Subscribes to each of a wiring's topics, or `only` to some, as soon as its type is known.

    It also keeps `wiring.arming.armed` up to date.
    """

    def __init__(
        self,
        shell: Shell,
        wiring: Wiring,
        callback: Callable[[str, Any], None],
        only: Iterable[str] = (),
    ) -> None:
        self._shell, self._node, self._wiring, self._callback = shell, shell.node, wiring, callback
        self._subscriptions: dict[str, Any] = {}
        self._types: dict[str, str] = {}
        self._heard_at: dict[str, float] = {}
        self._topics = list(only or wiring.inputs)
        self._wanted = {topic: wiring.inputs[topic].type for topic in self._topics}
        if wiring.arming.topic:
            self._wanted.setdefault(wiring.arming.topic, wiring.arming.signal.type)
        held = (t for t in self._topics if any(s.hold for s in wiring.inputs[t].signals))
        # Those whose last message still holds, until one has come.
        self._standing, self._fetching = {*held, *filter(None, [wiring.arming.topic])}, set[str]()
        for topic, type_name in self._wanted.items():
            try:
                validate_topic_name(topic)
            except InvalidTopicNameException:
                raise InputError(f"'{topic}' is not a valid topic name") from None
            if type_name is not None and not self._subscribe(topic, type_name):
                raise InputError(_not_installed(topic, type_name))
        self._timer = shell.every(0.2, self._discover_types)

    @property
    def heard_any(self) -> bool:
        """Whether any message has ever come."""
        return bool(self._heard_at)

    def connected(self, topics: Iterable[str]) -> bool:
        """Whether each of the topics has a matching publisher."""
        return all(
            topic in self._subscriptions and self._subscriptions[topic].get_publisher_count()
            for topic in topics
        )

    def problems(self, topics: Iterable[str]) -> list[str]:
        """Say what is wrong with each of the topics that delivers nothing."""
        return [problem for topic in topics if (problem := self._problem(topic))]

    def _problem(self, topic: str) -> str | None:
        name, publishers = self._node.resolve_topic_name(topic), self._publishers(topic)
        if topic in self._heard_at:
            silence = self._shell.uptime - self._heard_at[topic]
            held = all(s.hold and not s.channel.timeout for s in self._wiring.inputs[topic].signals)
            if silence < _SILENCE or held:
                return None
            return f"'{name}' has been silent for {silence:.0f} s"
        if not publishers:
            return f"waiting for '{name}', which has no publisher"
        offered = publishers[0].topic_type
        if topic not in self._types:
            return _not_installed(name, offered)
        if all(publisher.topic_type != self._types[topic] for publisher in publishers):
            return (
                f"'{name}' is of another type, {offered}, not {self._types[topic]}; "
                "give its channels a `field` of that type"
            )
        best_effort = publishers[0].qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
        if best_effort and self._wiring.settings.reliable:
            return f"'{name}' is published best-effort; set `reliable: false`"
        return f"waiting for '{name}', whose publisher is silent"

    def _publishers(self, topic: str) -> Any:
        return self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(topic))

    def _discover_types(self) -> None:
        for topic in self._wanted.keys() - self._subscriptions.keys():
            if publishers := self._publishers(topic):
                self._subscribe(topic, publishers[0].topic_type)
        for topic in self._standing & self._types.keys():
            self._fetch_latched(topic)
        if len(self._subscriptions) == len(self._wanted) and not self._standing:
            self._timer.cancel()

    def _fetch_latched(self, topic: str) -> None:
        """Ask for what was sent before the start. A later publisher may not be latched."""

        def on_message(message: Any) -> None:
            if topic in self._standing:
                self._on_message(topic, message)

        durabilities = {each.qos_profile.durability for each in self._publishers(topic)}
        if durabilities == {LATCHED.durability} and topic not in self._fetching:
            self._fetching.add(topic)
            kind = message_class(self._types[topic])
            self._node.create_subscription(kind, topic, on_message, LATCHED)

    def _subscribe(self, topic: str, type_name: str) -> bool:
        try:
            kind = message_class(type_name)
        except ImportError:
            return False
        self._types[topic] = type_name
        self._subscriptions[topic] = self._shell.subscribe(
            kind, topic, partial(self._on_message, topic), self._wiring.settings.reliable
        )
        return True

    def _on_message(self, topic: str, message: Any) -> None:
        self._standing.discard(topic)
        if topic == self._wiring.arming.topic:
            try:
                self._wiring.arming.read(message)
            except RejectedError as error:
                self._shell.warn("armed", f"'{topic}' tells no armed state: {error}")
        if topic in self._topics:
            self._heard_at[topic] = self._shell.uptime
            self._callback(topic, message)


def _not_installed(topic: str, type_name: str) -> str:
    return f"the type of '{topic}', {type_name}, is not installed; source the workspace that has it"
