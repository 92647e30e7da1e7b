"""Runs one source under a deadline, and keeps its latest reading and its health."""

import asyncio
import logging
import time
from typing import Generic, TypeVar

from exporter.readings.health import SourceHealth, SourceState
from exporter.redaction import redact_text
from exporter.sources.base import Source, SourceError, SourceOffError

T = TypeVar("T")

DEADLINE_SECONDS = 4.0
REPEAT_SECONDS = 600
MAX_REMEMBERED_PROBLEMS = 16

_log = logging.getLogger(__name__)


class Poller(Generic[T]):
    """Given a SourceOffError in place of a source, it only reports that."""

    def __init__(
        self, name: str, source: Source[T] | SourceOffError, deadline: float = DEADLINE_SECONDS
    ) -> None:
        self._source = source
        self._deadline = deadline
        self._task: asyncio.Task[None] | None = None
        self._problems_seen: dict[str, float] = {}
        self._recovery_is_news = False
        self.reading: T | None = None  # None unless the last read worked
        self.health = SourceHealth(name, SourceState.OFF, "not read yet")

    def poll(self) -> asyncio.Task[None]:
        """Starts a read, unless one is still under way. The task never fails."""
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._read())
        return self._task

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
        if not isinstance(self._source, SourceOffError):
            await self._source.close()

    async def _read(self) -> None:
        if isinstance(self._source, SourceOffError):
            self._fail(self._source, None)
            return
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._deadline):
                self.reading = await self._source.read()
        except SourceError as error:
            self._fail(error, began)
        except TimeoutError:
            late = SourceError(
                f"no answer in {self._deadline:g} s",
                "What it reads is frozen or starved of CPU. It is tried again by itself.",
            )
            self._fail(late, began, timed_out=True)
        except Exception as error:
            _log.exception("a source failed", extra={"fields": {"source": self.health.name}})
            bug = SourceError(
                f"unexpected {type(error).__name__}", "Report this bug, with the exporter's log."
            )
            self._fail(bug, began)
        else:
            self._succeed(time.monotonic() - began)

    def _succeed(self, seconds: float) -> None:
        name, failures = self.health.name, self.health.failures
        self.health = SourceHealth(name, SourceState.UP, read_seconds=seconds, failures=failures)
        if self._recovery_is_news:
            _log.info("source up", extra={"fields": {"source": name}})
        self._recovery_is_news = False

    def _fail(self, error: SourceError, began: float | None, *, timed_out: bool = False) -> None:
        off = isinstance(error, SourceOffError)
        problem = redact_text(error.problem)  # it may quote a URL
        self.reading = None
        self.health = SourceHealth(
            self.health.name,
            SourceState.OFF if off else SourceState.DOWN,
            problem,
            error.fix,
            None if began is None else time.monotonic() - began,
            self.health.failures + (not off),
            timed_out,
            began,
        )
        if self._is_news(problem):
            self._recovery_is_news = True
            fields = {"source": self.health.name, "problem": problem, "fix": error.fix}
            level = logging.INFO if off else logging.WARNING
            _log.log(level, "source %s", self.health.state, extra={"fields": fields})

    def _is_news(self, problem: str) -> bool:
        """A problem that lasts, or keeps coming back, is logged once."""
        now = time.monotonic()
        seen = {p: at for p, at in self._problems_seen.items() if now - at < REPEAT_SECONDS}
        news = problem not in seen and len(seen) < MAX_REMEMBERED_PROBLEMS
        self._problems_seen = {**seen, problem: now} if news or problem in seen else seen
        return news
