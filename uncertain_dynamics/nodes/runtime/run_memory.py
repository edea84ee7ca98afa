"""What the processes of one run share outside DDS: switches, last statuses and the run's end."""

import fcntl
import json
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from uncertain_dynamics.core.outputs import write_atomically
from uncertain_dynamics.core.paths import PACKAGE
from uncertain_dynamics.nodes.runtime.status import Status

RUN_VARIABLE = "UNCERTAIN_DYNAMICS_RUN"  # Gives a node the folder of its `new_run`.


@contextmanager
def new_run() -> Iterator[Path]:
    """Give launch or `run` a folder, with a lock that the kernel frees even if it is killed."""
    with (
        TemporaryDirectory(prefix=f"{PACKAGE}_", ignore_cleanup_errors=True) as folder,
        Path(folder, "lock").open("w") as lock,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield Path(folder)


def stop_with_run() -> None:
    """Stop this node when its run ends. Its parent is no guide, since that may be a prefix."""

    def wait(folder: str) -> None:
        with suppress(FileNotFoundError), Path(folder, "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
        os.kill(os.getpid(), signal.SIGTERM)

    if folder := os.getenv(RUN_VARIABLE):
        Thread(target=wait, args=[folder], daemon=True).start()


def hold_replay(folder: Path, held: bool) -> None:
    """Keep a run's replay from starting, or let it start."""
    if held:
        (folder / "held.json").touch()
    else:
        (folder / "held.json").unlink(missing_ok=True)


def replay_is_held() -> bool:
    """Whether `run` is not yet linked with every node, and its plot would miss the start."""
    return bool((file := _file("held")) and file.exists())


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
