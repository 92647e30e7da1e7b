"""A second event loop, for work that must not hold up the one that answers requests."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import TypeVar

T = TypeVar("T")


class LoopThread:
    """It lasts as long as the process."""

    def __init__(self, name: str) -> None:
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name=name, daemon=True).start()

    async def run(self, work: Coroutine[None, None, T]) -> T:
        """Cancelling the caller cancels the work, and does not wait for it to stop."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))
