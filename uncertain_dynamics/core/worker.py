"""A background thread for slow jobs."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

_Result = TypeVar("_Result")


class Worker(Generic[_Result]):
    """A thread that runs jobs in order, and keeps each result until its owner collects it.

    One thread owns it. `on_done` is called after each job, from any thread, so it should only wake
    the owner. The thread starts with the first job, and ends when the worker is closed or dropped.
    """

    def __init__(self, on_done: Callable[[], None] | None = None) -> None:
        self._on_done = on_done
        self._closing = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "worker")
        self._jobs: deque[Future[_Result]] = deque()

    @property
    def busy(self) -> bool:
        """Whether any job has been submitted and not yet collected."""
        return bool(self._jobs)

    @property
    def done(self) -> bool:
        """Whether `collect` has a result to give at once."""
        return self.busy and self._jobs[0].done()

    def submit(self, job: Callable[[], _Result]) -> None:
        """Run `job` after those before it."""
        self._jobs.append(self._thread.submit(job))
        self._jobs[-1].add_done_callback(lambda _: self._notify())

    def collect(self) -> _Result:
        """Wait for the oldest job, and return its result or raise its error."""
        return self._jobs.popleft().result()

    def close(self, wait: bool = False) -> None:
        """Never call `on_done` again. Unless told to `wait`, drop the jobs that have not begun."""
        with self._closing:
            self._on_done = None
        self._thread.shutdown(wait, cancel_futures=not wait)
        self._jobs.clear()

    def _notify(self) -> None:
        with self._closing:
            if self._on_done:
                self._on_done()
