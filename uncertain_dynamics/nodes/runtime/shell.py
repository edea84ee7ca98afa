"""What every node of the graph shares: configuration, status reports and counted drops."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar

from pydantic import ValidationError
from rclpy.clock import Clock, ClockType
from rclpy.event_handler import PublisherEventCallbacks
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.time import Time
from std_msgs.msg import String

from uncertain_dynamics import msg
from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.runtime.leaving import limit_on_leaving
from uncertain_dynamics.nodes.runtime.links import links_of
from uncertain_dynamics.nodes.runtime.parameters import declare, read_configuration
from uncertain_dynamics.nodes.runtime.run_folder import (
    how_to_resume,
    needs_run_folder,
    new_run_folder,
)
from uncertain_dynamics.nodes.runtime.run_memory import leave_status
from uncertain_dynamics.nodes.runtime.services import AsyncWorker
from uncertain_dynamics.nodes.runtime.status import (
    SILENT_AFTER,
    STATUS_TOPIC,
    Barrier,
    Status,
    namespace_is_taken,
)
from uncertain_dynamics.nodes.runtime.streams import Streams, clock_subscriptions
from uncertain_dynamics.signals.types import SECOND

# Deep enough for every lockstep step in flight.
LOSSLESS = QoSProfile(depth=2000)
LOSSY = QoSProfile(depth=400, reliability=ReliabilityPolicy.BEST_EFFORT)
LATEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
STATUS_PERIOD = 0.25  # seconds
# The `header.frame_id` of a replay's samples, and so of the predictions for them.
REPLAY_MARK = "sampler_replay"
_KEEP_MODELS = ("learner", "decision")
_LONGEST_PERIOD = 1e9  # seconds; a timer counts nanoseconds in 64 bits
_LOG_PERIOD = 9.9  # seconds; a one-second timer then logs every ten


def stamp_of(time_message: Any) -> int:
    """Return a builtin_interfaces/Time in nanoseconds."""
    return int(time_message.sec) * SECOND + int(time_message.nanosec)


def set_stamp(time_message: Any, stamp: int) -> None:
    """Write nanoseconds into a builtin_interfaces/Time."""
    time_message.sec, time_message.nanosec = divmod(stamp, SECOND)


def rollout_topic(node: Node) -> str:
    """Return the full name of `prediction_by_rollout`, which follows a remapped `prediction`."""
    return f"{node.resolve_topic_name('prediction')}_by_rollout"


def listen_to_statuses(node: Node, callback: Callable[[Status], None], past: bool = True) -> None:
    """Call back with each status in the namespace, and with each node's latest from the `past`."""

    def on_message(message: Any) -> None:
        try:
            status = Status.model_validate_json(message.data)
        except ValidationError:
            return  # Someone else's topic of the same name.
        callback(status)

    qos = QoSProfile(depth=64, durability=DurabilityPolicy.TRANSIENT_LOCAL) if past else 64
    node.create_subscription(String, STATUS_TOPIC, on_message, qos)


class Shell:
    """The base of every node of the graph.

    `NAME` is its role, `UPSTREAM` the node that feeds it, and `SETTINGS` the starts of the names
    that it declares as ROS parameters.

    A simulator's `/clock` can come a thousand times a second, so only a node that `NEEDS_CLOCK`
    subscribes. The others take simulated time from the sampler's status.
    """

    NAME: ClassVar[str]
    UPSTREAM: ClassVar[str | None] = None
    NEEDS_CLOCK: ClassVar[bool] = False
    SETTINGS: ClassVar[tuple[str, ...]]

    def __init__(self) -> None:
        self.node = Node(self.NAME, automatically_declare_parameters_from_overrides=True)
        self.log = self.node.get_logger()
        self.configuration = self.settled(read_configuration(self.node))
        self._unsaved = ""
        if self.NAME in _KEEP_MODELS and needs_run_folder(self.configuration):
            self._save_in_a_new_folder()
        declare(self.node, self.configuration, self.SETTINGS, self.switches())
        if not self.NEEDS_CLOCK:
            for subscription in clock_subscriptions(self.node):
                self.node.destroy_subscription(subscription)
        self.exit_status = 0
        self.status = Status(
            node=self.NAME, process=os.getpid(), replaying=bool(self.configuration.source)
        )
        self.peers: dict[str, Status] = {}
        self._peers_heard_at: dict[str, float] = {}
        self._barrier = Barrier(self.configuration.lockstep)
        self.dropped: Counter[str] = Counter()
        self.sent = 0
        self._started_at = time.monotonic()
        self._streams = Streams(self.node, self._on_loss)
        self._workers: list[AsyncWorker] = []
        self._logged_at: dict[str, float] = {}
        # Simulated time can stop or jump, and these timers must not.
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._status_publisher = self.publisher(String, STATUS_TOPIC, LATCHED)
        listen_to_statuses(self.node, self._on_status)
        self.every(STATUS_PERIOD, self._on_status_timer)

    @property
    def uptime(self) -> float:
        """Seconds since the node started."""
        return time.monotonic() - self._started_at

    def standing_advice(self, speed_scale: float) -> float:
        """Return the decision node's last `speed_scale`, or the least while that node is lost."""
        silence = self.uptime - self._peers_heard_at.get("decision", self.uptime)
        is_lost = silence > SILENT_AFTER and not self.configuration.source
        return float(self.configuration.decision.trust.floor_scale if is_lost else speed_scale)

    def settled(self, given: Configuration) -> Configuration:
        """Return the configuration to run with, or refuse it before the node has done anything."""
        return given

    def switches(self) -> dict[str, Callable[[bool], None]]:
        """Return the settings that can be changed while the node runs, each with its setter."""
        return {}

    def refresh_status(self) -> None:
        """Bring `status` up to date, just before it is published. Empty problems are left out."""

    def on_peer(self, status: Status) -> None:
        """React to another node's status."""

    def admits(self, header: Any) -> bool:
        """Whether a sample or prediction is of this graph's kind, live or replayed. Else drop it.

        A replay gives way to a live graph, but only once it has heard a status from it.
        """
        replayed = header.frame_id == REPLAY_MARK
        if replayed != self.status.replaying:
            self.drop("other_graph", "a replay and a live graph share this namespace")
        return bool(replayed == self.status.replaying)

    def is_idle(self) -> bool:
        """Whether all work caused by the messages handled so far is done."""
        return True

    def on_end(self) -> None:
        """Send on whatever was held back, since the source has ended."""

    def close(self) -> None:
        """Release the node."""
        leave_status(self.status)
        for worker in self._workers:
            worker.close()
        # A failure must not pass for a node that was only stuck.
        with nullcontext() if self.exit_status else limit_on_leaving():
            self.node.destroy_node()

    def worker(self) -> AsyncWorker:
        """Return a new thread for slow work, which ends with the node."""
        self._workers.append(AsyncWorker(self.node))
        return self._workers[-1]

    def every(self, seconds: float, callback: Callable[[], Any], group: Any = None) -> Any:
        """Start a timer on the steady clock."""
        return self.node.create_timer(
            min(seconds, _LONGEST_PERIOD), callback, callback_group=group, clock=self._steady_clock
        )

    def subscribe(
        self,
        kind: type,
        topic: str,
        callback: Callable[[Any], None],
        reliable: bool = False,
        on_missed: Callable[[int], None] | None = None,
    ) -> Any:
        """Subscribe to a stream of data, and count what DDS loses from it as `shed`."""
        qos = LOSSLESS if reliable or self.configuration.lockstep else LOSSY
        return self._streams.subscribe(kind, topic, callback, qos, on_missed)

    def subscribe_to_predictions(
        self, callback: Callable[[Any], None], by_rollout: bool = False
    ) -> list[Any]:
        """Subscribe to the learner's predictions. `callback` raises InputError to drop one.

        With `by_rollout`, it gets those of `prediction` only while nobody publishes the others.
        """

        def handle(message: Any) -> None:
            if self.admits(message.header):
                with self.dropping("a prediction's "):
                    callback(message)
                self.count_handled()

        def handle_one_step(message: Any) -> None:
            if not any(each.get_publisher_count() for each in preferred):
                handle(message)

        topics = [rollout_topic(self.node)] if by_rollout else []
        preferred = [self.subscribe(msg.Prediction, topic, handle) for topic in topics]
        return [*preferred, self.subscribe(msg.Prediction, "prediction", handle_one_step)]

    def publisher(self, kind: type, topic: str, qos: QoSProfile | int = LOSSLESS) -> Any:
        """Advertise a topic. rclpy's default event handlers would slow every wake of the node."""
        quiet = PublisherEventCallbacks(use_default_callbacks=False)
        return self.node.create_publisher(kind, topic, qos, event_callbacks=quiet)

    def drop(self, reason: str, detail: str, count: int = 1) -> None:
        """Count data that was left out, and say so without flooding the log."""
        self.dropped[reason] += count
        self.warn(reason, f"dropped ({reason}, {self.dropped[reason]} so far): {detail}")

    @contextmanager
    def dropping(self, prefix: str = "") -> Iterator[None]:
        """Count an InputError in the block as a drop, and log it after `prefix`."""
        try:
            yield
        except InputError as error:
            self.drop(getattr(error, "reason", "invalid"), f"{prefix}{error}")

    def warn(self, kind: str, text: str) -> bool:
        """Log a warning and return True, unless one of its kind was logged very recently."""
        if self.warned_recently(kind):
            return False
        self._logged_at[kind] = self.uptime
        self.log.warning(text)
        return True

    def warned_recently(self, kind: str) -> bool:
        """Whether a warning of this kind was logged in the last ten seconds."""
        return self.uptime - self._logged_at.get(kind, -_LOG_PERIOD) < _LOG_PERIOD

    def publish_status(self) -> None:
        """Tell the other nodes now, ahead of the timer."""
        self.status.dropped, self.status.uptime = dict(self.dropped), self.uptime
        self.refresh_status()
        problems = dict.fromkeys([*self.status.problems, self._unsaved])
        self.status.problems = [problem for problem in problems if problem]
        self.status.clock = self.node.get_clock().now().nanoseconds
        self._status_publisher.publish(String(data=self.status.model_dump_json()))

    def count_handled(self) -> None:
        """Note that one more message from the upstream node has been dealt with."""
        self._barrier.count()
        self.acknowledge()

    def acknowledge(self) -> None:
        """Report every step of the source that this node has now wholly dealt with."""
        while self.is_idle() and (upstream := self._barrier.pop()):
            if upstream.finished:
                self.on_end()
            self.status.step, self.status.sent = upstream.step, self.sent
            self.status.finished = upstream.finished
            self.publish_status()

    def _save_in_a_new_folder(self) -> None:
        try:
            saving = new_run_folder(self.configuration, self.node.get_namespace())
        except InputError as error:
            self._unsaved = str(error)
            self.log.warning(self._unsaved)
        else:
            self.configuration = self.configuration.replace(**saving)
            self.log.info(how_to_resume(self.configuration.checkpoint_dir))

    def _on_loss(self, topic: str, count: int) -> None:
        self.drop("shed", f"'{topic}' comes faster than it is handled", count)

    def _on_status(self, status: Status) -> None:
        # The replay node publishes only under its own name, so it can be wired to any nodes.
        if status.replaying != self.status.replaying and self.NAME != "replay":
            if self.status.replaying:
                raise InputError(namespace_is_taken(self.node.get_namespace(), "a live graph"))
            return
        if status.node != self.NAME:
            self.peers[status.node], self._peers_heard_at[status.node] = status, self.uptime
        elif status.uptime > self.uptime:  # The younger of two gives way. The dead send nothing.
            raise InputError(namespace_is_taken(self.node.get_namespace(), f"another {self.NAME}"))
        if status.node == self.UPSTREAM:
            self._barrier.expect(status)
        if status.node == "sampler" and self.configuration.use_sim_time and not self.NEEDS_CLOCK:
            self.node.get_clock().set_ros_time_override(Time(nanoseconds=status.clock))
        self.on_peer(status)
        self.acknowledge()

    def _on_status_timer(self) -> None:
        self.status.links = links_of(self.node)
        self.acknowledge()
        self.publish_status()
