"""The folder in which a live run saves its models when the user has named none."""

import os
import secrets
import time
from contextlib import suppress
from pathlib import Path

from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.paths import PACKAGE, user_path


def runs_folder(namespace: str) -> Path:
    """Return the folder, under the ROS home folder, that holds one vehicle's runs."""
    home = user_path(os.getenv("ROS_HOME") or "~/.ros")
    return (home / PACKAGE / namespace.strip("/")).absolute()


def needs_run_folder(configuration: Configuration) -> bool:
    """Whether a run would otherwise forget what it learns. A replay can be played again."""
    return configuration.autosave and not configuration.checkpoint_dir and not configuration.source


def new_run_folder(configuration: Configuration, namespace: str) -> dict[str, str | int]:
    """Make an empty folder, and return the settings that save there."""
    # A vehicle's clock may start anew at each boot, so the time alone could name an earlier run.
    folder = runs_folder(namespace) / f"{time.strftime('%Y-%m-%d-%H-%M-%S')}-{secrets.token_hex(3)}"
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise InputError(
            f"nothing is saved, since no folder can be made in {folder.parent}: {error.strerror}; "
            "set checkpoint_dir or ROS_HOME, or set autosave to false"
        ) from None
    # These folders pile up, and a checkpoint can take 4 MB. The last good one is kept besides.
    chosen = "checkpoints_kept" in configuration.model_fields_set
    kept = configuration.checkpoints_kept if chosen else 1
    return {"checkpoint_dir": str(folder), "checkpoints_kept": kept}


def latest_save(folder: str) -> tuple[Path, float] | None:
    """Return the learner's newest automatic checkpoint, and its age in seconds."""
    with suppress(ValueError, OSError):  # There is none, or it has just been replaced.
        file = max(user_path(folder).glob(f"auto-{'[0-9]' * 8}.ckpt"))
        return file.absolute(), max(time.time() - file.stat().st_mtime, 0)
    return None


def how_to_resume(folder: str) -> str:
    """Tell the user where a run's models are."""
    return f"this run's models go to {folder}; to go on from them, give that as checkpoint_dir"
