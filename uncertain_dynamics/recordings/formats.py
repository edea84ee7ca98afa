"""The table from a file's format to its reader."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.extras import require
from uncertain_dynamics.recordings.autopilot.ardupilot import read_dataflash, read_telemetry
from uncertain_dynamics.recordings.autopilot.px4 import read_ulog
from uncertain_dynamics.recordings.csv.sheet import read_text
from uncertain_dynamics.recordings.matlab import read_matlab, read_matlab_hdf5
from uncertain_dynamics.recordings.recording import Progress
from uncertain_dynamics.recordings.sheets.sheet import Run
from uncertain_dynamics.recordings.workbook import read_workbook
from uncertain_dynamics.signals.settings import SignalSettings


class Format(NamedTuple):
    """A file is known by its first bytes, or else by its suffix.

    `read` is None for bags, which are streamed. `library` comes with the `logs` extra.
    """

    name: str
    suffixes: tuple[str, ...]
    magic: tuple[bytes, ...]
    read: Callable[[Path, SignalSettings, Progress | None], Run] | None
    library: str | None = None


BAG = Format("bag", (".mcap", ".db3", ".bag", ".zstd", ".active"), (), None)
TEXT = Format("table", (".csv", ".tsv", ".txt", ".dat", ".log"), (), read_text)
WORKBOOK = Format("workbook", (".xlsx", ".xlsm", ".xls"), (), read_workbook, "python_calamine")
FORMATS = (
    BAG,
    TEXT,
    WORKBOOK,
    Format("dataflash log", (".bin",), (b"\xa3\x95", b"FMT, 128"), read_dataflash, "pymavlink"),
    Format("MAVLink log", (".tlog",), (), read_telemetry, "pymavlink"),
    Format("PX4 log", (".ulg", ".ulog"), (b"ULog\x01",), read_ulog, "pyulog"),
    Format("MATLAB file", (".mat",), (b"MATLAB 5.0 MAT",), read_matlab),
    Format("MATLAB file", (), (b"MATLAB 7.3 MAT",), read_matlab_hdf5, "mat73"),
)


def format_of(path: Path) -> Format | None:
    """Return the format of a file or a bag's folder, or None if nothing tells it."""
    if path.is_dir() or path.name == "metadata.yaml":
        return BAG
    start = b""
    if path.is_file():  # A pipe can be read only once.
        try:
            with path.open("rb") as file:
                start = file.read(16)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    by_content = (each for each in FORMATS if start.startswith(each.magic))
    by_suffix = (each for each in FORMATS if path.suffix.lower() in each.suffixes)
    return next(by_content, None) or next(by_suffix, None)


def read_run(path: Path, settings: SignalSettings, progress: Progress | None) -> Run:
    """Open a log. One of no known format is taken for a text table."""
    kind = format_of(path) or TEXT
    if kind.read is None:
        return Run([path])
    if kind is TEXT:
        return kind.read(path, settings, progress)
    if kind.library:
        require(kind.library, f"reading a {kind.name}", "logs")
    try:
        run = kind.read(path, settings, progress)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The libraries pass on whatever their decoders raise on bad bytes.
        cause = "".join(filter(str.isprintable, str(error)[:100])) or type(error).__name__
        raise InputError(
            f"{path} is damaged or is no {kind.name} ({cause}); copy it again"
        ) from None
    if not run.sheets:
        raise InputError(
            f"{path} is no {kind.name}, or has no velocity, attitude or outputs; check the file"
        )
    return run
