"""Services and clients that stall nothing: a request's slow part runs off the executor."""

import time
import traceback
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup, ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.worker import Worker

_Result = TypeVar("_Result")
_LANE_ROWS = (100, 1000, 10_000, 50_000)  # the most in each lane but the last
_MOST_PENDING = 16  # in each lane; a request may hold tens of megabytes
BUSY = f"{_MOST_PENDING} requests of this size are waiting; ask again later"


class AsyncWorker:
    """A worker thread whose results a callback on the executor can await."""

    def __init__(self, node: Node) -> None:
        self._worker: Worker[Any] = Worker(node.create_guard_condition(self._deliver).trigger)
        self._awaited: deque[Future] = deque()
        self.close = self._worker.close  # Call it before the node is destroyed.

    @property
    def pending(self) -> int:
        """The number of jobs that are waiting or running."""
        return len(self._awaited)

    async def run(self, job: Callable[[], _Result]) -> _Result:
        """Return what `job` returns, or raise what it raises."""
        self._awaited.append(finished := Future())
        self._worker.submit(job)
        result: _Result
        result, error = await finished
        if error:
            raise error
        return result

    def _deliver(self) -> None:
        while self._worker.done:
            try:
                outcome: tuple[Any, Exception | None] = self._worker.collect(), None
            except Exception as error:
                outcome = None, error
            self._awaited.popleft().set_result(outcome)


class Lanes:
    """A worker with a bounded queue for each size of request, so that a small one never waits."""

    def __init__(self, new_worker: Callable[[], AsyncWorker]) -> None:
        self._workers = [new_worker() for _ in range(len(_LANE_ROWS) + 1)]

    async def run(self, rows: int, job: Callable[[], _Result]) -> _Result:
        """Do `job` after earlier requests of about as many rows, or refuse it."""
        worker = self._workers[bisect_left(_LANE_ROWS, rows)]
        if worker.pending >= _MOST_PENDING:
            raise InputError(BUSY)
        return await worker.run(job)


class PollingClient:
    """A client with one request in flight, which it gives up after `timeout` seconds."""

    def __init__(self, node: Node, kind: Any, name: str, timeout: float) -> None:
        self._client, self._timeout = node.create_client(kind, name), timeout
        self._pending: Any = None
        self._asked_at = -timeout

    def ask(self, request: Any, on_answer: Callable[[Any], Any], period: float = 0.0) -> bool:
        """Send `request` and return True, unless one is in flight or was sent within `period` s.

        `on_answer` gets the future, and may be a coroutine.
        """
        waited = time.monotonic() - self._asked_at
        if self._pending and not self._pending.done():
            if waited < self._timeout:
                return False
            self._client.remove_pending_request(self._pending)
            self._pending = None
        if is_due := waited >= period and bool(self._client.service_is_ready()):
            self._pending, self._asked_at = self._client.call_async(request), time.monotonic()
            self._pending.add_done_callback(on_answer)
        return is_due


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
