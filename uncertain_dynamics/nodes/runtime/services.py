"""Services and clients that stall nothing: a request's slow part runs off the executor."""

import math
import time
import traceback
from bisect import bisect_left
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup, ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.worker import Worker

_Result = TypeVar("_Result")
_LANE_ROWS = (100, 1000, 10_000, 50_000)  # the most in each lane but the last
_MOST_PENDING = 16  # in each lane; a request may hold tens of megabytes
_REPEAT, _MOST_COPIES = 2.0, 10  # s between the copies of a request that is not answered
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
    """A client that has one question open, and repeats it until any copy is answered.

    DDS does not tell a slow server from one that has died, or that had not yet matched the client.
    """

    def __init__(
        self, node: Node, kind: Any, name: str, on_answer: Callable[[Any], Awaitable[None]]
    ) -> None:
        self._client, self._on_answer = node.create_client(kind, name), on_answer
        self._open: deque[Future] = deque()
        self._asked_at, self._is_answering = -math.inf, False

    def ask(self, request: Any, period: float = 0.0) -> None:
        """Send `request`, unless an answer is on its way or one was asked for within `period` s."""
        is_due = time.monotonic() - self._asked_at >= (_REPEAT if self._open else period)
        if is_due and not self._is_answering and self._client.service_is_ready():
            self._give_up(keep=_MOST_COPIES - 1)
            self._open.append(self._client.call_async(request))
            self._open[-1].add_done_callback(self._answer)
            self._asked_at = time.monotonic()

    async def _answer(self, future: Future) -> None:
        if future in self._open:
            self._give_up(keep=0)
            self._is_answering = True
            await self._on_answer(future.result())
            self._is_answering = False

    def _give_up(self, keep: int) -> None:
        while len(self._open) > keep:
            self._client.remove_pending_request(self._open.popleft())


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
