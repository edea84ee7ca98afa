"""Keeps BLAS on one thread, so that results repeat bit for bit and small products stay quick."""

import threading
from contextlib import ContextDecorator
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  It brings a BLAS of its own, which must be loaded to be found.
from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _OneBlasThread(ContextDecorator):
    """The setting belongs to the process, so only the last thread to leave restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._lowered: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                counts = [(library, library.get_num_threads()) for library in _libraries()]
                self._lowered = [(library, count) for library, count in counts if count != 1]
                for library, _ in self._lowered:
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, count in self._lowered:
                    library.set_num_threads(count)


one_blas_thread = _OneBlasThread()
