"""A node's checkpoints in one folder: a few automatic ones, and any that the user has named."""

import fcntl
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from uncertain_dynamics.checkpoints.archive import write_atomically
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.paths import user_path

_Model = TypeVar("_Model")
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
# What `evaluate --out` calls its checkpoint.
_WARM_START = "learner"


class MismatchError(InputError):
    """A sound checkpoint that was learnt from other signals."""


def require_match(file: Path, stored: Mapping[str, Any], expected: Mapping[str, Any]) -> None:
    """Refuse a checkpoint whose description differs from the configuration's."""
    for key, value in expected.items():
        if stored.get(key) != value:
            raise MismatchError(
                f"{file} was learnt with {key} {stored.get(key)}, but the configuration has "
                f"{value}; change it back, or use another checkpoint_dir"
            )


class CheckpointFolder:
    """Files are NAME.ckpt for the learner and NAME.decision.ckpt for the decision node."""

    def __init__(self, path: str, owner: str, keep: int) -> None:
        self._path, self._keep = user_path(path), keep
        self._suffix = ".ckpt" if owner == "learner" else f".{owner}.ckpt"
        self._refused: set[Path] = set()
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            self._lock = (self._path / f".{owner}.lock").open("w")
        except OSError as error:
            raise InputError(f"cannot use checkpoint_dir {path}: {error.strerror}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise InputError(
                f"another {owner} node is using checkpoint_dir {path}; give each vehicle its own"
            ) from None
        for partial in self._path.glob(f".auto-{'[0-9]' * 8}{self._suffix}.*.partial"):
            partial.unlink(missing_ok=True)

    def close(self) -> None:
        """Let another node use the folder."""
        self._lock.close()

    def file(self, name: str) -> Path:
        """Return the file of that name, or of the latest automatic checkpoint for an empty one."""
        if not name:
            if not (files := self._resumable()):
                raise InputError(f"there is no checkpoint in {self._path} yet")
            return files[0]
        if not _NAME.fullmatch(name) or ".." in name:
            raise InputError(
                f"{name[:100]!r} is not a name; use up to 100 letters, digits, '_', '-' and '.', "
                "and no path"
            )
        stem = name.removesuffix(self._suffix).removesuffix(".ckpt")
        return self._path / f"{stem}{self._suffix}"

    def save(self, content: bytes, name: str = "", prune: bool = True) -> Path:
        """Write under a name, or else as the next automatic checkpoint."""
        file = self.file(name or self.next_name("auto"))
        try:
            write_atomically(file, content)
            if prune and not name:
                sound = [each for each in self._numbered("auto") if each not in self._refused]
                for old in sound[self._keep :]:
                    old.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"cannot save {file}: {error.strerror}") from None
        return file

    def next_name(self, series: str) -> str:
        """Return a numbered name that is later than every other of its series."""
        files = self._numbered(series)
        last = int(files[0].name.removesuffix(self._suffix)[-8:]) if files else 0
        return f"{series}-{last + 1:08}"

    def resume(
        self, load: Callable[[Path], _Model], warn: Callable[[str], None]
    ) -> tuple[_Model, Path] | None:
        """Load the latest usable checkpoint. Unusable ones are reported, and never deleted.

        If there is none because the signals differ, raise rather than start afresh beside them.
        """
        mismatch = None
        for file in self._resumable():
            try:
                model = load(file)
            except MismatchError as error:
                mismatch = mismatch or error
            except InputError as error:
                warn(str(error))
            else:
                if mismatch:
                    warn(str(mismatch))
                return model, file
            self._refused.add(file)
        if mismatch:
            raise mismatch
        return None

    def _resumable(self) -> list[Path]:
        files = [*self._numbered("auto"), self.file(_WARM_START)]
        return [file for file in files if file.exists() and file not in self._refused]

    def _numbered(self, series: str) -> list[Path]:
        # By number and not by date, since a vehicle's clock may start anew at each boot.
        return sorted(self._path.glob(f"{series}-{'[0-9]' * 8}{self._suffix}"), reverse=True)
