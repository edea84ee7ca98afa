"""What the nodes tell each other in private: counters, problems and acknowledgements.

A source is played in steps. Each node reports the last step that it has wholly dealt with, and how
many messages it had sent on by then, so that the next node knows when it has dealt with it too.
"""

import time
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from uncertain_dynamics.nodes.runtime.links import Links

STATUS_TOPIC = "_status"
ORDER_TOPIC = "replay/_order"
SILENT_AFTER = 3.0  # seconds without a status, after which a node counts as lost

# Outside lockstep, messages can be lost, and this much quiet stands in for the rest.
_QUIET_SECONDS = 1.0


class Status(BaseModel):
    """One node's whole state, so that a later status can stand in for a lost one."""

    node: str
    process: int
    uptime: float = 0.0  # seconds
    replaying: bool = False  # It has a source, and no part in a live graph.
    clock: int = 0  # ROS time, in nanoseconds
    attitude: tuple[float, float, float] | None = None  # the sampler's, while it makes no samples
    ready: bool = False
    links: Links = Links()
    step: int = 0
    sent: int = 0
    finished: bool = False
    dropped: dict[str, int] = {}
    problems: list[str] = []
    caveat: str = ""  # What it cannot vouch for, though it works as it should.
    values: dict[str, Any] = {}


def namespace_is_taken(namespace: str, by: str) -> str:
    """Return why a graph cannot run."""
    return (
        f"{by} is running in the namespace '{namespace}', and graphs must keep apart; "
        "stop it, or give this one another namespace or ROS_DOMAIN_ID"
    )


def total_dropped(statuses: Iterable[Status]) -> dict[str, int]:
    """Add up every node's drops, by reason."""
    return dict(sum((Counter(status.dropped) for status in statuses), Counter[str]()))


class Barrier:
    """Tells when a node has handled all that its upstream node sent in a step."""

    def __init__(self, lockstep: bool) -> None:
        self._lockstep = lockstep
        self._steps: deque[Status] = deque()
        self._last_step = 0
        self._handled = 0
        self._active_at = 0.0

    def expect(self, upstream: Status) -> None:
        """Note the upstream node's latest step."""
        if upstream.step > self._last_step:
            self._steps.append(upstream)
            self._last_step, self._active_at = upstream.step, time.monotonic()

    def count(self) -> None:
        """Note that one more of its messages has been handled."""
        self._handled += 1
        self._active_at = time.monotonic()

    def pop(self) -> Status | None:
        """Return the upstream node's status at the end of the oldest complete step, once."""
        if not self._steps:
            return None
        quiet = not self._lockstep and time.monotonic() - self._active_at > _QUIET_SECONDS
        return self._steps.popleft() if quiet or self._handled >= self._steps[0].sent else None


def advised_speed_scale(peers: Mapping[str, Status]) -> float:
    """Return the decision node's latest `speed_scale`, or 1 if it gives no advice."""
    values = peers["decision"].values if "decision" in peers else {}
    return float(values.get("speed_scale") or 1)
