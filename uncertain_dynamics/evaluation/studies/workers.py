"""Where runs are performed: in local processes, or on an existing Dask cluster."""

import hashlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.extras import require

_CONNECT_SECONDS = 10
_LEARNING_CODE = (
    "dynamics/**/*.py",
    "evaluation/dynamics/least_squares.py",
    "evaluation/scores.py",
    "evaluation/studies/methods.py",
    "evaluation/studies/protocol.py",
)


class Workers(NamedTuple):
    """An executor, and how many tasks it performs at once."""

    executor: Executor
    slots: int


@cache
def code_digest() -> str:
    """Identify the code that decides a run's result, so that no stale result is taken for new."""
    package = Path(__file__).parents[2]
    files = []
    for pattern in _LEARNING_CODE:
        if not (found := sorted(package.glob(pattern))):
            raise FileNotFoundError(f"no source file matches {pattern}")
        files += found
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def open_workers(jobs: int | None, scheduler: str | None) -> AbstractContextManager[Workers]:
    """Use the cluster at `scheduler`, or else `jobs` processes: one per core by default.

    Leaving the context abandons whatever has not finished.
    """
    if scheduler and jobs:
        raise InputError("--jobs is for local runs and --scheduler for a cluster; give only one")
    return _cluster(scheduler) if scheduler else _processes(jobs or _cores())


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _processes(count: int) -> Iterator[Workers]:
    context = multiprocessing.get_context("spawn")  # forking is unsafe beside threads
    lifeline, held_end = context.Pipe(duplex=False)
    with lifeline, ProcessPoolExecutor(count, context, _serve_while, (lifeline,)) as pool, held_end:
        try:
            yield Workers(pool, count)
        except BrokenExecutor:
            raise InputError(
                "a worker process died, perhaps for lack of memory; run again with fewer --jobs"
            ) from None


def _serve_while(lifeline: Connection) -> None:
    """End this worker, even in mid-run, once its parent closes the pipe or is killed."""

    def watch() -> None:
        with suppress(EOFError):
            lifeline.recv()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    require("distributed", "--scheduler", "studies")
    import distributed

    dask: Any = distributed  # its annotations are partial
    try:
        # A client that is given a malformed address hangs as it closes.
        dask.comm.get_address_host_port(address)
        client = dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address} ({error}); give its tcp://HOST:PORT"
        ) from None
    with client:
        if not (threads := sum(client.nthreads().values())):
            raise InputError(f"the cluster has no worker; start some with `dask worker {address}`")
        try:
            digests = set(client.run(code_digest).values())
        except (ImportError, AttributeError):
            digests = set()
        if digests != {code_digest()}:
            raise InputError(
                "a worker lacks this version of uncertain_dynamics; install it there and restart it"
            )
        yield Workers(client.get_executor(pure=False), threads)
