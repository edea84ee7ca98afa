"""What an operator has set while a node runs. It outlives a respawn, but not the graph's run."""

import json
import os
from pathlib import Path

from uncertain_dynamics.core.outputs import write_atomically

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


def _file(subject: str) -> Path | None:
    folder = os.getenv(RUN_VARIABLE)
    return Path(folder, f"{subject}.json") if folder else None
