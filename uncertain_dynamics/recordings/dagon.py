"""The Dagon recording. It states no licence, so it is downloaded rather than shipped."""

import logging
import os
from pathlib import Path

from platformdirs import user_cache_path

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.outputs import may_replace, set_aside
from uncertain_dynamics.core.paths import user_path

FILE_NAME = "dagon_dataset.csv"
ORIGIN = (
    "https://raw.githubusercontent.com/MichalTesnar/mystery/"
    f"27f33d5fa70a3ffd74af428468d2edc9fc87353a/{FILE_NAME}"
)
SHA256 = "e613d84e8e5db3c0213faeb1ee7cda6a944dcdbbe63e554560acbffd840e43b3"
TIMEOUT_SECONDS = 30.0


def find_dagon() -> Path:
    """Return the copy in the data folder, or else the downloaded one."""
    if folder := os.environ.get("UNCERTAIN_DYNAMICS_DATA"):
        path = user_path(folder) / "dagon" / FILE_NAME
        if path.is_file():
            return path
    return fetch_dagon()


def fetch_dagon(url: str = ORIGIN) -> Path:
    """Return the cached file, after downloading it if it is absent or damaged."""
    import pooch  # slow to import, and of no use where the data folder has the file
    from requests import RequestException

    folder = user_cache_path("uncertain_dynamics") / "dagon"
    cure = f"try again, or save {FILE_NAME} as {folder / FILE_NAME} yourself"
    pooch.get_logger().setLevel("WARNING")
    try:
        # pooch would overwrite any file but the published one, such as a copy that was edited.
        file = folder / FILE_NAME
        if not may_replace(file, "fetch") and pooch.file_hash(file) != SHA256:
            logging.getLogger(__name__).warning(
                "%s is not the published file, so it is kept as %s", file, set_aside(file).name
            )
        downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
        return Path(pooch.retrieve(url, SHA256, FILE_NAME, folder, downloader=downloader))
    except RequestException as error:
        raise InputError(f"cannot download {url}: {error}; {cure}") from None
    except ValueError:
        raise InputError(f"{url} does not have the published SHA-256; {cure}") from None
    except OSError as error:
        raise InputError(
            f"cannot use the cache {folder}: {error.strerror or error}; "
            "set XDG_CACHE_HOME to a writable folder"
        ) from None
