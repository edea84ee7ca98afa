"""Paths as users type them, and those of the shipped files."""

import os
from pathlib import Path

from uncertain_dynamics.core.errors import InputError

PACKAGE = "uncertain_dynamics"


def user_path(path: str | os.PathLike[str]) -> Path:
    """Expand `~`. Unlike `Path.expanduser`, leave a name such as `~auv.yaml` as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def share_directory() -> Path:
    """Return the folder that holds `config/` and `launch/`, in a checkout or an install."""
    for parent in Path(__file__).absolute().parents:
        for folder in (parent, parent / "share" / PACKAGE):
            if (folder / "config" / "default.yaml").is_file():
                return folder
    raise InputError(f"the shipped files of {PACKAGE} are missing; install the package again")
