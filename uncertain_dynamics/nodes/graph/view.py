"""The present state of a running graph, as an operator needs it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from geometry_msgs.msg import TwistWithCovarianceStamped
from rclpy.node import Node

from uncertain_dynamics import msg
from uncertain_dynamics.decision.trust_policy import Action
from uncertain_dynamics.nodes.runtime.shell import LATCHED, LATEST, listen_to_statuses
from uncertain_dynamics.nodes.runtime.status import SILENT_AFTER, Status, total_dropped

_REFRESH = 0.25  # seconds
_COMPILERS = ("learner", "decision", "navigator")


@dataclass
class Glance:
    """A graph at one moment. Whatever is unknown is empty.

    Attributes:
        values: Those of every node's status.
        silent: The seconds since each lost node was last heard.
        reason: That of the latest advice.
        current: Its x, its y and their standard deviation, in m/s.
    """

    values: dict[str, Any]
    problems: list[str] = field(default_factory=list)
    compiling: list[str] = field(default_factory=list)
    silent: dict[str, float] = field(default_factory=dict)
    reason: str = ""
    effectiveness: dict[str, float] = field(default_factory=dict)
    current: tuple[float, float, float] | None = None


class GraphView:
    """Listens to the graph in the namespace of `node`, which is an `observer`.

    Attributes:
        statuses: The latest of each node, of those that `accepts` lets through.
    """

    def __init__(self, node: Node, accepts: Callable[[Status], bool] = lambda _: True) -> None:
        self.statuses: dict[str, Status] = {}
        self._node, self._accepts = node, accepts
        self._heard_at: dict[str, float] = {}
        self._latest: dict[str, Any] = {}
        listen_to_statuses(node, self._on_status)
        for kind, topic, qos in (
            (msg.Health, "health", LATCHED),
            (msg.Decision, "decision", LATEST),
            (TwistWithCovarianceStamped, "current", LATEST),
        ):
            node.create_subscription(kind, topic, partial(self._latest.__setitem__, topic), qos)

    def listen(self) -> Glance:
        """Take messages for a moment. What a node said before it fell silent is left out."""
        until = time.monotonic() + _REFRESH
        while time.monotonic() < until:
            self._node.executor.spin_once(timeout_sec=_REFRESH)
        ages = {name: time.monotonic() - at for name, at in self._heard_at.items()}
        silent = {name: age for name, age in ages.items() if age > SILENT_AFTER}
        heard = {name: each for name, each in self.statuses.items() if name not in silent}
        present = self._node.get_node_names_and_namespaces()
        here = [name for name, where in present if where == self._node.get_namespace()]
        here += ["learner"] * bool(heard)  # Every graph has one, and DDS can be slow to list it.
        glance = Glance(
            values={key: x for status in heard.values() for key, x in status.values.items()},
            problems=[problem for status in heard.values() for problem in status.problems],
            compiling=[name for name in _COMPILERS if name in here and name not in ages],
            silent=silent,
        )
        if "decision" in heard and (decision := self._latest.get("decision")):
            glance.reason = decision.reason  # The status may still have an earlier advice.
            glance.values["action"] = Action(decision.action).name
            glance.values["speed_scale"] = decision.speed_scale
        if "learner" in heard and (health := self._latest.get("health")):
            glance.effectiveness = dict(zip(health.thrusters, health.effectiveness, strict=False))
        if "learner" in heard and (current := self._latest.get("current")):
            flow, variance = current.twist.twist.linear, current.twist.covariance[[0, 7]].max()
            glance.current = flow.x, flow.y, float(variance) ** 0.5
        return glance

    def summary(self) -> dict[str, Any]:
        """Return every node's last counters and scores."""
        summary = {"samples": 0, "accepted": 0, "mse": None, "r2": None, "cumulative_mse": 0.0}
        for status in self.statuses.values():
            summary |= status.values
        return summary | {"dropped": total_dropped(self.statuses.values())}

    def _on_status(self, status: Status) -> None:
        if self._accepts(status):
            self.statuses[status.node], self._heard_at[status.node] = status, time.monotonic()
