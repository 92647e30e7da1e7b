"""Runs calls that can block for ever, such as NVML's or a dead mount's, off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Generic, TypeVar

T = TypeVar("T")


class BlockingCall(Generic[T]):
    """One function on one thread of its own.

    While a call is under way, further callers wait for that call, so a hang costs one thread.
    An executor would not do: the interpreter joins its threads at exit.
    """

    def __init__(self, name: str, function: Callable[[], T]) -> None:
        self._function = function
        self._calls: SimpleQueue[Future[T] | None] = SimpleQueue()
        self._current: asyncio.Future[T] | None = None
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    async def __call__(self) -> T:
        if self._current is None or self._current.done():
            call: Future[T] = Future()
            self._current = asyncio.wrap_future(call)
            # An error that comes after its caller gave up has nobody left to hear it.
            self._current.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._calls.put(call)
        return await asyncio.shield(self._current)

    def close(self) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        while call := self._calls.get():
            if call.set_running_or_notify_cancel():
                try:
                    call.set_result(self._function())
                except Exception as error:
                    call.set_exception(error)
