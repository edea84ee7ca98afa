"""From the paths that a user gives to runs, each of one file or of one file per topic."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from glob import glob
from pathlib import Path

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.paths import user_path
from uncertain_dynamics.recordings.bag.parts import bag_names, is_storage, storage_files
from uncertain_dynamics.recordings.drafts.names import COMMANDS, meaning
from uncertain_dynamics.recordings.formats import TEXT, WORKBOOK, format_of, read_run
from uncertain_dynamics.recordings.recording import Progress
from uncertain_dynamics.recordings.sheets.clock import looks_like_time
from uncertain_dynamics.recordings.sheets.headings import listed, natural_order, plain, words
from uncertain_dynamics.recordings.sheets.sheet import Run
from uncertain_dynamics.signals.settings import Channel, SignalSettings

MOST_FILES = 2000
_DEEPEST_FOLDER = 3
_DEFAULT_TOPICS = ("odom", "thrusters", "accel", "context")
_SURGE = (("u", 0), ("u", 1))  # as a quantity and a rank. A bare speed may be a shaft's.
_PAPERWORK = re.compile(
    r"(readme|licen[cs]e|notes?\b|changelog|requirements)[^.]*(\.txt)?"
    r"|.*\.(md|rst|pdf|html|png|jpe?g|svg|mp4|ya?ml|msg|py|m|sh|ckpt|db3-wal|db3-shm)",
    re.IGNORECASE,
)


@dataclass
class Found:
    """Runs in the order given, and what the user should know of the files."""

    runs: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)

    @property
    def name(self) -> str:
        """How to call all the runs: by the folder that holds them."""
        return Path(os.path.commonpath([file.absolute() for file in self.files])).name or "logs"


def paths_of(source: str) -> list[Path]:
    """Return what one argument names: a path, a pattern, or several joined like PATH's folders."""
    if source and os.path.exists(path := user_path(source)):  # noqa: PTH110
        return [path]
    if matches := sorted(glob(str(user_path(source))), key=natural_order):  # noqa: PTH207
        return [Path(match) for match in matches] if source else []
    parts = [paths_of(part) for part in source.split(os.pathsep)] if os.pathsep in source else []
    return [path for part in parts for path in part] if all(parts) else []


def find_runs(paths: Sequence[Path], settings: SignalSettings, progress: Progress | None) -> Found:
    """Open every file but the bags, and tell runs from the topics of one run."""
    found, unique = Found(), dict[Path, tuple[Path, bool]]()
    search = _Search(settings)
    for given in paths:
        if not (logs := search.logs_in(given) if given.is_dir() else [given]):
            cause = f"{given} has no bag, table, .xlsx, .mat, .BIN, .tlog or .ulg file"
            raise InputError("; ".join([cause, *search.notes(unique), "give a folder of logs"]))
        for path in logs:
            unique.setdefault(path.resolve(), (path, path == given))
        if len(unique) > MOST_FILES:
            raise InputError(f"the source has over {MOST_FILES:,} files; give fewer")
    found.files = [path for path, _ in unique.values()]
    for path, named_itself in unique.values():
        try:
            found.runs.append(
                replace(read_run(path, settings, progress), optional=not named_itself)
            )
        except InputError as error:
            if named_itself:
                raise
            found.notes.append(f"left out: {error}")
    found.notes += search.notes(unique)
    if not found.runs:
        raise InputError("; ".join(found.notes).removeprefix("left out: "))
    tables = [run for run in found.runs if _is_table(run)]
    if len(tables) > 1 and _are_topics(tables, settings, found.notes):
        found.runs = [run for run in found.runs if run not in tables] + _by_folder(tables)
    return found


class _Search:
    """Looks for logs in folders, and remembers whatever it passes over that may be one."""

    def __init__(self, settings: SignalSettings) -> None:
        self._settings = settings
        self._passed_over: dict[Path, str] = {}

    def logs_in(self, folder: Path, depth: int = 0) -> list[Path]:
        """Return a bag's folder as it is, and otherwise the logs in it or in its folders."""
        entries = _entries(folder)
        names = {entry.name for entry in entries}
        if depth > _DEEPEST_FOLDER:
            self._pass_over([folder] if entries else [], "too deep in folders to be searched")
            return []
        if depth and {"results.json", "report.html"} <= names:
            self._pass_over([folder], "taken for the results of `evaluate`")
            return []
        files = [e for e in entries if not e.is_dir() and not _PAPERWORK.fullmatch(e.name)]
        logs = [file for file in files if _may_be_log(file)]
        self._pass_over(
            sorted(set(files) - set(logs)),
            "of no known format; unpack an archive, and export anything else as CSV",
        )
        exported = {file.stem for file in logs if file.suffix.lower() in TEXT.suffixes}
        twins = [f for f in logs if f.suffix.lower() in WORKBOOK.suffixes and f.stem in exported]
        self._pass_over(twins, "taken for a copy of the table of its name")
        logs = [file for file in logs if file not in twins]
        parts = storage_files(logs)
        others = [file for file in logs if not is_storage(file)]
        if parts and "metadata.yaml" in names:
            self._pass_over(others, "in the folder of a bag; name it as a source to read it")
            logs = [folder]
        else:
            logs = [folder] if len(bag_names(parts)) == 1 and not others else parts + others
            logs.sort(key=lambda log: natural_order(log.name))
        below: list[Path] = []
        for entry in entries:
            if entry.is_dir() and len(below) <= MOST_FILES:
                try:
                    below += self.logs_in(entry, depth + 1)
                except InputError as error:
                    self._pass_over([entry], str(error))
        # Folders beside logs usually hold what was made of them, which must not count twice.
        if below and self._are_whole(logs, below):
            self._pass_over(below, "in a folder beside other logs; name it as a source to read it")
            return logs
        return logs + below

    def notes(self, taken: Collection[Path]) -> list[str]:
        """Name what was passed over, unless the source has it by another way."""
        by_reason = defaultdict[str, list[str]](list)
        for path, reason in self._passed_over.items():
            if path.resolve() not in taken:
                by_reason[reason].append(str(path))
        return [f"left out: {', '.join(paths)}: {reason}" for reason, paths in by_reason.items()]

    def _pass_over(self, paths: Sequence[Path], reason: str) -> None:
        self._passed_over |= dict.fromkeys(paths, reason)

    def _are_whole(self, logs: list[Path], below: list[Path]) -> bool:
        """Whether logs hold both motion and commands, and no channel names a file below them."""
        runs, settings = [], self._settings
        for log in logs:
            with suppress(InputError):
                runs.append(read_run(log, settings, None))
        lacking = {plain(c.topic or "") for c in settings.channels.values()}
        lacking -= {plain(log.stem) for log in logs}
        fields = {_field_of(name, settings) for name in settings.thrusters}
        moving = [run for run in runs if holds_velocity(run, settings)]
        named = [(r.paths[0].stem * (r not in moving), n) for r in runs for n in _headings(r)]
        driven = any(plain(n) in fields or meaning(t, n).quantity in COMMANDS for t, n in named)
        named_below = any(plain(log.stem) in lacking for log in below if log.is_file())
        return not all(map(_is_table, runs)) or bool(moving and driven and not named_below)


def _entries(folder: Path) -> list[Path]:
    try:
        entries = sorted(folder.iterdir(), key=lambda entry: natural_order(entry.name))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}; check the path") from None
    if len(entries) > 10 * MOST_FILES:
        raise InputError(
            f"{folder} has over {10 * MOST_FILES:,} entries; give the logs' own folder"
        )
    return [entry for entry in entries if not entry.name.startswith((".", "~$"))]


def _may_be_log(file: Path) -> bool:
    try:
        return not file.is_fifo() and format_of(file) is not None
    except InputError:
        return True  # Opening it will say why it cannot be read.


def _are_topics(tables: list[Run], settings: SignalSettings, notes: list[str]) -> bool:
    if any(_is_named_topic(run, settings) for run in tables):
        return True
    names = [_headings(run) for run in tables]
    # Two files with the same velocities are runs, whatever else lies in their folder.
    moving = [_headings(run) for run in tables if holds_velocity(run, settings)]
    first = moving[0] if moving else names[0]
    alike = [2 * len(each & first) > min(len(each), len(first)) for each in names]
    stems = {run.paths[0].stem for run in tables}
    if all(alike) or (moving and sum(alike) > 1 and len(stems) == len(tables)):
        return False
    files = listed([run.paths[0].name for run in tables], 6)
    notes.append(f"{files} have different columns, so they are taken as topics of one run")
    return True


def holds_velocity(run: Run, settings: SignalSettings) -> bool:
    """Whether a run may have the vehicle's motion, as far as its headings tell."""
    wanted = _field_of(settings.velocities[0], settings)
    named = (plain(n) == wanted or meaning("", n)[::2] in _SURGE for n in _headings(run))
    return not _is_table(run) or any(named)


def _field_of(name: str, settings: SignalSettings) -> str:
    return plain(settings.channels.get(name, Channel()).field or name)


def _is_table(run: Run) -> bool:
    """Whether a file may be only one topic of its run, unlike a bag or an autopilot's log."""
    return bool(run.sheets and not run.autopilot)


def _headings(run: Run) -> set[str]:
    names = (name for sheet in run.sheets for name in sheet.names)
    return {" ".join(words(name)) for name in names if not looks_like_time(name)} - {""}


def _is_named_topic(run: Run, settings: SignalSettings) -> bool:
    topics = [*_DEFAULT_TOPICS, *(c.topic for c in settings.channels.values() if c.topic)]
    return any(plain(t) in (plain(run.paths[0].stem), plain(run.paths[0].name)) for t in topics)


def _by_folder(tables: list[Run]) -> list[Run]:
    """Join the files into one run, or into one per folder where each folder has the same ones."""
    repeated = len({run.paths[0].stem for run in tables}) < len(tables)
    runs: dict[Path | None, Run] = {}
    for table in tables:
        folder = table.paths[0].absolute().parent if repeated else None
        run = runs.setdefault(folder, Run([], optional=True))
        run.paths += table.paths
        run.sheets += table.sheets
        run.notes += table.notes
        run.optional &= table.optional
    return list(runs.values())
