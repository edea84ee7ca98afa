"""Turns the nodes' statuses into standard diagnostics."""

import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from uncertain_dynamics.core.paths import PACKAGE
from uncertain_dynamics.nodes.runtime.status import SILENT_AFTER, Status

_DROPS_WARN_FOR = 10.0  # seconds


class Diagnostics:
    """One DiagnosticStatus per node that has been heard, or that should have been."""

    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self._statuses: dict[str, Status | None] = {"sampler": None, "learner": None}
        self._heard_at: dict[str, float] = {}
        self._dropped_at: dict[str, float] = {}

    def note(self, status: Status) -> None:
        """Take a node's latest status."""
        before = self._statuses.get(status.node)
        self._statuses[status.node] = status
        self._heard_at[status.node] = time.monotonic()
        if status.dropped != (before.dropped if before else {}):
            self._dropped_at[status.node] = time.monotonic()

    def report(self) -> list[Any]:
        """Return the present state of every node."""
        return [self._entry(name, status) for name, status in self._statuses.items()]

    def _entry(self, name: str, status: Status | None) -> Any:
        entry = DiagnosticStatus(
            name=f"{PACKAGE}: {self._namespace.rstrip('/')}/{name}", hardware_id=self._namespace
        )
        now = time.monotonic()
        if status is None or now - self._heard_at[name] > SILENT_AFTER:
            entry.level, entry.message = DiagnosticStatus.STALE, f"no word from the {name} node"
            return entry
        problems = list(status.problems)
        if name in self._dropped_at and now - self._dropped_at[name] < _DROPS_WARN_FOR:
            counts = ", ".join(f"{count} {reason}" for reason, count in status.dropped.items())
            problems.append(f"dropping data ({counts} so far)")
        entry.level = DiagnosticStatus.WARN if problems else DiagnosticStatus.OK
        entry.message = "; ".join(filter(None, [*problems, status.caveat])) or "OK"
        values = status.values | {f"dropped.{why}": n for why, n in status.dropped.items()}
        entry.values = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        return entry
