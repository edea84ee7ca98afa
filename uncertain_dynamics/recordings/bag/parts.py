"""Which files store a bag's messages, and which of them are parts of one bag."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

STORAGE_FILE = re.compile(r".*\.(mcap|db3|bag)(\.zstd|\.active)?", re.IGNORECASE)


def is_storage(file: Path) -> bool:
    """Whether a file is named like a bag's storage."""
    return STORAGE_FILE.fullmatch(file.name) is not None


def storage_files(files: Sequence[Path]) -> list[Path]:
    """Return the storage files, less the partial copy of a recorder that died compressing."""
    copies = {f"{file.name}.zstd" for file in files}
    return [file for file in files if is_storage(file) and file.name not in copies]


def bag_names(files: Iterable[Path]) -> set[str]:
    """Return a name for each bag. The parts of a split one differ only in their numbers."""
    return {re.sub(r"[-_\d]*\.(\w+)(\.\w+)?$", r".\1", file.name) for file in files}
