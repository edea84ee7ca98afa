"""Services whose slow part runs off the executor, so that a large request stalls nothing."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from uncertain_dynamics.core.errors import InputError

_Result = TypeVar("_Result")


class Worker:
    """One thread, whose results a callback on the executor can await."""

    def __init__(self, node: Node) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._wake = node.create_guard_condition(self._deliver)
        self._finished: list[Future] = []

    async def run(self, work: Callable[[], _Result]) -> _Result:
        """Return what `work` returns, or raise what it raises."""
        finished = Future()

        def notify(_: object) -> None:
            self._finished.append(finished)
            self._wake.trigger()

        outcome = self._thread.submit(work)
        outcome.add_done_callback(notify)
        await finished
        return outcome.result()

    def close(self) -> None:
        """Wait for the work in hand. Call this before the node is destroyed."""
        self._thread.shutdown()

    def _deliver(self) -> None:
        while self._finished:
            self._finished.pop().set_result(True)


def serve(node: Node, kind: Any, name: str, handler: Callable[[Any, Any], Any]) -> None:
    """Serve `~/name`, one request at a time.

    The handler is a coroutine that fills the response, or raises InputError to refuse.
    """

    async def on_request(request: Any, response: Any) -> Any:
        try:
            await handler(request, response)
            response.success = True
        except InputError as error:
            response.success, response.message = False, str(error)
        return response

    # A group of its own, or awaiting would hold up every other callback of the node.
    group = MutuallyExclusiveCallbackGroup()
    node.create_service(kind, f"~/{name}", on_request, callback_group=group)
