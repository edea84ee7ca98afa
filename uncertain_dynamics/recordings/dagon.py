"""The Dagon recording. It states no licence, so it is downloaded rather than shipped."""

import hashlib
import os
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from platformdirs import user_cache_path

from uncertain_dynamics.core.errors import InputError

FILE_NAME = "dagon_dataset.csv"
ORIGIN = (
    "https://raw.githubusercontent.com/MichalTesnar/mystery/"
    f"27f33d5fa70a3ffd74af428468d2edc9fc87353a/{FILE_NAME}"
)
SHA256 = "e613d84e8e5db3c0213faeb1ee7cda6a944dcdbbe63e554560acbffd840e43b3"
TIMEOUT_SECONDS = 30.0
# Ten times the file's size: a wrong address must not fill the memory.
_LARGEST_DOWNLOAD = 16 * 2**20


def find_dagon() -> Path:
    """Return the copy in the data folder, or else the downloaded one."""
    if folder := os.environ.get("UNCERTAIN_DYNAMICS_DATA"):
        path = Path(folder).expanduser() / "dagon" / FILE_NAME
        if path.is_file():
            return path
    return fetch_dagon()


def fetch_dagon(url: str = ORIGIN) -> Path:
    """Return the cached file, after downloading it if it is absent or damaged."""
    path = user_cache_path("uncertain_dynamics") / "dagon" / FILE_NAME
    try:
        if path.is_file() and _is_intact(path.read_bytes()):
            return path
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as scratch:
            partial = Path(scratch, FILE_NAME)
            partial.write_bytes(_download(url, path))
            partial.replace(path)
    except OSError as error:
        raise InputError(
            f"cannot use the cache {path.parent}: {error.strerror}; "
            "set XDG_CACHE_HOME to a writable folder"
        ) from None
    return path


def _download(url: str, destination: Path) -> bytes:
    cure = f"try again, or save {FILE_NAME} as {destination} yourself"
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            content: bytes = response.read(_LARGEST_DOWNLOAD)
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        raise InputError(f"cannot download {url}: {cause}; {cure}") from None
    if not _is_intact(content):
        raise InputError(
            f"the {len(content)} bytes from {url} do not have the published SHA-256; {cure}"
        )
    return content


def _is_intact(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == SHA256
