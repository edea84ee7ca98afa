"""Services whose slow part runs off the executor, so that a large request stalls nothing."""

import threading
import traceback
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup, ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from uncertain_dynamics.core.errors import InputError

_Result = TypeVar("_Result")
_LANE_ROWS = (100, 1000, 10_000, 50_000)  # the most in each lane but the last
_MOST_PENDING = 16  # in each lane; a request may hold tens of megabytes


class Worker:
    """One thread, whose results a callback on the executor can await."""

    def __init__(self, node: Node) -> None:
        self._wake = node.create_guard_condition(self._deliver)
        self._tasks: SimpleQueue[tuple[Callable[[], Any], Future] | None] = SimpleQueue()
        self._finished: deque[tuple[Future, Any, Exception | None]] = deque()
        self._closing, self._closed = threading.Lock(), False
        # A daemon, so that a long request cannot hold up a shutdown.
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    async def run(self, work: Callable[[], _Result]) -> _Result:
        """Return what `work` returns, or raise what it raises."""
        finished = Future()
        self._tasks.put((work, finished))
        result: _Result
        result, error = await finished
        if error:
            raise error
        return result

    def close(self, wait: bool = False) -> None:
        """Deliver nothing more. Call this before the node is destroyed."""
        with self._closing:
            self._closed = True
        self._tasks.put(None)
        if wait:
            self._thread.join()

    def _work(self) -> None:
        while task := self._tasks.get():
            work, finished = task
            try:
                self._finished.append((finished, work(), None))
            except Exception as error:
                self._finished.append((finished, None, error))
            with self._closing:
                if not self._closed:
                    self._wake.trigger()

    def _deliver(self) -> None:
        while self._finished:
            finished, result, error = self._finished.popleft()
            finished.set_result((result, error))


class Lanes:
    """Requests of different sizes never wait for each other, and each size has a bounded queue."""

    def __init__(self, new_worker: Callable[[], Worker]) -> None:
        self._workers = [new_worker() for _ in range(len(_LANE_ROWS) + 1)]
        self._pending = [0] * len(self._workers)

    async def run(self, rows: int, work: Callable[[], _Result]) -> _Result:
        """Do `work` after earlier requests of about as many rows, or refuse it."""
        lane = bisect_left(_LANE_ROWS, rows)
        if self._pending[lane] >= _MOST_PENDING:
            raise InputError(f"{_MOST_PENDING} requests of this size are waiting; ask again later")
        self._pending[lane] += 1
        try:
            return await self._workers[lane].run(work)
        finally:
            self._pending[lane] -= 1


def serve(
    node: Node, kind: Any, name: str, handler: Callable[[Any, Any], Any], overlap: bool = False
) -> None:
    """Serve `~/name`, one request at a time unless they may `overlap`.

    The handler is a coroutine that fills the response, or raises InputError to refuse. Whatever
    else it raises is refused too, since no request may end the node.
    """

    async def on_request(request: Any, response: Any) -> Any:
        try:
            await handler(request, response)
            response.success = True
        except InputError as error:
            response.success, response.message = False, str(error)
        except Exception as error:
            node.get_logger().error(f"~/{name} failed:\n{traceback.format_exc()}")
            response.success, response.message = False, f"internal error: {error!r}"
        return response

    # A group of its own, or awaiting would hold up every other callback of the node.
    group = ReentrantCallbackGroup() if overlap else MutuallyExclusiveCallbackGroup()
    node.create_service(kind, f"~/{name}", on_request, callback_group=group)
