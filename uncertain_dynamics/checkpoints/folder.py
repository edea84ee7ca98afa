"""A node's checkpoints in one folder: a few automatic ones, and any that the user has named."""

import fcntl
import hashlib
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from uncertain_dynamics.checkpoints.archive import origin_of, with_origin
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.outputs import may_replace, write_atomically
from uncertain_dynamics.core.paths import user_path

_Model = TypeVar("_Model")
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
# What `evaluate --out` calls its checkpoint.
_WARM_START = "learner"
_LAST_GOOD = "last-good"
RESERVED = re.compile(rf"((auto|replaced)-\d{{8}}|{_LAST_GOOD})(\.decision)?(\.ckpt)*")
# A model's error, as a share of that of assuming that nothing changes.
_GOOD, _POOR = 0.5, 0.9


class MismatchError(InputError):
    """A sound checkpoint that was learnt from other signals."""


def require_match(file: Path | str, stored: Mapping[str, Any], expected: Mapping[str, Any]) -> None:
    """Refuse a checkpoint whose description differs from the configuration's.

    `places` may differ, as between a log and the live vehicle, unless two signals have swapped.
    A model takes a new `neutral` and `geometry`. A `frame` or a unit counts only if both have one.
    """
    for key, value in expected.items():
        if key in ("neutral", "geometry") or (key.startswith("unit of") and key not in stored):
            continue
        if key == "frame" and {stored.get(key), value} != {"flu", "frd"}:
            continue
        if key == "places":
            difference = _swap(stored.get(key, {}), value)
        elif stored.get(key) != value:
            difference = f"{key} {stored.get(key)}, but the configuration has {value}"
        else:
            continue
        if difference:
            cure = "change it back, or use another model or checkpoint_dir"
            raise MismatchError(f"{file} was learnt with {difference}; {cure}")


def _swap(stored: Mapping[str, list[str]], expected: Mapping[str, list[str]]) -> str | None:
    for name, places in expected.items():
        if set(places).isdisjoint(stored.get(name, ())):
            for other, earlier in stored.items():
                if shared := sorted(set(places) & set(earlier)):
                    return f"{shared[0]} as '{other}', but the configuration has it as '{name}'"
    return None


def write_keeping(file: Path, content: bytes, suffix: str = ".ckpt") -> Path | None:
    """Write a checkpoint. A different one of that name is kept, and its new path returned."""
    kept = None
    if file.is_file() and (earlier := file.read_bytes()) != content:
        # A copy, so that the name holds a model even if the disk fills or the power fails.
        kept = file.with_name(_next_name(file.parent, "replaced", suffix) + suffix)
        write_atomically(kept, earlier)
    write_atomically(file, content)
    return kept


@contextmanager
def _saving(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot save {file}: {error.strerror}") from None


def _numbered(folder: Path, series: str, suffix: str) -> list[Path]:
    # By number and not by date, since a vehicle's clock may start anew at each boot.
    return sorted(folder.glob(f"{series}-{'[0-9]' * 8}{suffix}"), reverse=True)


def _next_name(folder: Path, series: str, suffix: str) -> str:
    files = _numbered(folder, series, suffix)
    last = int(files[0].name.removesuffix(suffix)[-8:]) if files else 0
    return f"{series}-{last + 1:08}"


class CheckpointFolder:
    """Files are NAME.ckpt for the learner and NAME.decision.ckpt for the decision node.

    A new learner.ckpt outdates the automatic checkpoints, unless the owner's model is
    `independent` of the learner's. A vehicle's clock cannot tell which is newer, so each automatic
    checkpoint holds the digest of the learner.ckpt that it came after, as its origin.

    Attributes:
        read_only: The folder cannot be written to. Unless `may_be_read_only`, that is refused.
    """

    def __init__(
        self,
        path: str,
        owner: str,
        keep: int,
        may_be_read_only: bool = False,
        independent: bool = False,
    ) -> None:
        self._path, self._keep = user_path(path), keep
        self._suffix = ".ckpt" if owner == "learner" else f".{owner}.ckpt"
        self._warm_start = self._path / f"{_WARM_START}.ckpt"
        self._independent = independent
        self._origin = self._warm_start_digest()
        self._refused: set[Path] = set()
        self._on_trial: tuple[Path, float] | None = None
        self.read_only = False
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            self._lock = (self._path / f".{owner}.lock").open("w")
        except OSError as error:
            self.read_only = os.access(self._path, os.R_OK) and self._path.is_dir()
            if not (self.read_only and may_be_read_only):
                cure = "; to only read from it, set learning_enabled to false" * self.read_only
                raise InputError(
                    f"cannot use checkpoint_dir {path}: {error.strerror}{cure}"
                ) from None
            return
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise InputError(
                f"another {owner} node is using checkpoint_dir {path}; give each vehicle its own"
            ) from None
        for series in (f"auto-{'[0-9]' * 8}", _LAST_GOOD):
            for partial in self._path.glob(f".{series}{self._suffix}.*.partial"):
                partial.unlink(missing_ok=True)
        self._good_enough = _GOOD if self.file(_LAST_GOOD).exists() else _POOR

    def close(self) -> None:
        """Let another node use the folder."""
        if not self.read_only:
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

    def save(self, content: bytes, error_share: float = math.inf) -> Path:
        """Write the next automatic checkpoint.

        `error_share` is the model's recent error, as a share of that of assuming no change.
        """
        with _saving(file := self.file(self._next_name("auto"))):
            write_atomically(file, with_origin(content, self._origin))
            self._keep_if_good(file, error_share)
            sound = [each for each in self._automatic() if each not in self._refused]
            for old in sound[self._keep :]:
                old.unlink(missing_ok=True)
        return file

    def save_as(self, name: str, content: bytes) -> tuple[Path, Path | None]:
        """Write under a name. Returns the file, and where an earlier one of that name is kept."""
        with _saving(file := self.file(name)):
            kept = write_keeping(file, content, self._suffix)
        if file == self._warm_start:  # What is learnt from now on comes after it.
            self._origin = self._warm_start_digest()
        return file, kept

    def replace(self, outgoing: bytes, incoming: bytes) -> tuple[Path | None, InputError | None]:
        """Keep `outgoing` for good, and make `incoming` the checkpoint that is resumed.

        Where there is no room, the automatic checkpoints are renamed instead, so that they are
        neither pruned nor resumed. Returns the file of the outgoing model, and what failed.
        """
        # The operator's choice is newer than any warm start.
        self._on_trial, self._origin = None, self._warm_start_digest()
        failure = None
        kept: Path | None
        try:
            kept, _ = self.save_as(self._next_name("replaced"), outgoing)
        except InputError as error:
            kept, failure = self._set_aside(self._automatic()), error
        try:
            self.save(incoming)
        except InputError as error:
            self._set_aside(self._automatic())
            failure = error
        return kept, failure

    def resume(
        self, load: Callable[[Path], _Model], warn: Callable[[str], None]
    ) -> tuple[_Model, Path] | None:
        """Load the latest usable checkpoint. Unusable ones are reported, and never deleted.

        If there is none because the signals differ, raise rather than start afresh beside them.
        """
        files, mismatch = self._resumable(), None
        outdated = self._outdated(warn)
        current = [file for file in files if file not in outdated]
        # Until the new model has been found usable, the learner can still fall back on the old.
        falls_back = self._warm_start in current
        for file in current + outdated * falls_back:
            try:
                model = load(file)
            except MismatchError as error:
                mismatch = mismatch or error
            except InputError as error:
                warn(str(error))
            else:
                if mismatch:
                    warn(str(mismatch))
                if file in outdated:
                    self._origin = ""  # The next start tries the warm start again.
                else:
                    self._retire(outdated, warn)
                return model, file
            self._refused.add(file)
        if mismatch:
            raise mismatch
        self._retire(outdated, warn)
        return None

    def _outdated(self, warn: Callable[[str], None]) -> list[Path]:
        """Return the resumable checkpoints, if they came before the present warm start."""
        files = [file for file in self._resumable() if file != self.file(_WARM_START)]
        if self._independent or not (files and self._origin):
            return []
        origin = next((each for each in map(origin_of, files) if each is not None), None)
        # Early checkpoints have no origin, and are older than any that `evaluate` has listed.
        if origin is None and not may_replace(self._warm_start, "evaluate"):
            if self._warm_start == self.file(_WARM_START):
                warn(f"cannot tell if {self._warm_start} is new; `~/load` it if it is")
            return []
        return [] if origin == self._origin else files

    def _retire(self, outdated: list[Path], warn: Callable[[str], None]) -> None:
        if outdated:
            kept = (None if self.read_only else self._set_aside(outdated)) or outdated[0]
            self._refused.update(file for file in outdated if file.exists())
            self._good_enough = _POOR
            warn(f"{self._warm_start} is new, so the checkpoints before it are kept, up to {kept}")

    def _warm_start_digest(self) -> str:
        try:
            return hashlib.sha256(self._warm_start.read_bytes()).hexdigest()
        except OSError:  # Resuming reports one that is there but cannot be read.
            return ""

    def _keep_if_good(self, file: Path, error_share: float) -> None:
        """Bad data shows in the error late, so a checkpoint is judged again at the next save."""
        earlier, self._on_trial = self._on_trial, (file, error_share)
        if earlier and earlier[1] <= self._good_enough and error_share <= self._good_enough:
            with suppress(OSError):  # The one before stands, and pruning must still make room.
                write_atomically(self.file(_LAST_GOOD), earlier[0].read_bytes())
                self._good_enough = max(_GOOD, earlier[1], error_share)

    def _set_aside(self, files: list[Path]) -> Path | None:
        """Rename checkpoints, given from the latest back, and return the latest's new path."""
        kept = None
        with suppress(OSError):
            for file in reversed(files):
                kept = file.rename(self.file(self._next_name("replaced")))
        return kept

    def _resumable(self) -> list[Path]:
        files = self._automatic()
        # Without automatic checkpoints, the user has chosen to start again.
        files += [self.file(_LAST_GOOD)] * bool(files) + [self.file(_WARM_START)]
        return [file for file in files if file.exists() and file not in self._refused]

    def _automatic(self) -> list[Path]:
        return _numbered(self._path, "auto", self._suffix)

    def _next_name(self, series: str) -> str:
        return _next_name(self._path, series, self._suffix)
