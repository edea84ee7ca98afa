"""What outlives a node's process, but not the graph's run: its switches, and its last status."""

import json
import os
from contextlib import suppress
from pathlib import Path

from uncertain_dynamics.core.outputs import write_atomically
from uncertain_dynamics.nodes.runtime.status import Status

# Names a folder that launch or `run` makes for one run, and removes after it.
RUN_VARIABLE = "UNCERTAIN_DYNAMICS_RUN"


def remembered(subject: str) -> dict[str, bool]:
    """Return the switches of a subject, such as a node, that were set earlier in this run."""
    file = _file(subject)
    return dict(json.loads(file.read_bytes())) if file and file.exists() else {}


def remember(subject: str, switch: str, value: bool) -> str | None:
    """Keep a switch for the node's next process. Returns a warning if that fails."""
    switches = remembered(subject)
    if (file := _file(subject)) and switches.get(switch) != value:
        try:
            write_atomically(file, json.dumps(switches | {switch: value}).encode())
        except OSError as error:
            return f"{switch} will not outlive a respawn: cannot write {file}: {error.strerror}"
    return None


def leave_status(status: Status) -> None:
    """Keep a node's last status for `run`, which DDS may not have matched with it yet."""
    if file := _file(f"status-{status.node}"):
        with suppress(OSError):  # `run` then has what it heard.
            write_atomically(file, status.model_dump_json().encode())


def statuses_left(folder: Path) -> list[Status]:
    """Return those of the nodes that have ended, from the folder of a run."""
    return [Status.model_validate_json(file.read_bytes()) for file in folder.glob("status-*.json")]


def _file(subject: str) -> Path | None:
    folder = os.getenv(RUN_VARIABLE)
    return Path(folder, f"{subject}.json") if folder else None
