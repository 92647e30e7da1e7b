"""Each instance's executions, as far as a verbose log shows them.

An execution ends at its instance's `released` line. Backends that write none end at the next
response, if no other execution began first. Neither line says which execution it belongs to, so
where executions overlap a time can be too short. It is never too long.
"""

import heapq
import statistics
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from exporter.readings.distributions import SIZE_BOUNDS, Histogram, size_bucket

FIRST_KEPT = 16
SLOWEST_KEPT = 3
RECENT_KEPT = 64


class TimedExecution(NamedTuple):
    seconds: float
    started_at: float
    requests: int
    number: int  # among the instance's client executions, from 1


@dataclass(slots=True)
class InstanceLog:
    """One instance's client executions in one run. Copies that share a name count as one."""

    model: str
    name: str
    loaded_in_log: bool  # so its first execution here is its first of all
    announced: bool = False  # by an `executing` line, so its `Running` lines are repeats
    executions: int = 0
    requests: int = 0
    warmup_executions: int = 0
    first: list[TimedExecution] = field(default_factory=list)
    slowest: list[TimedExecution] = field(default_factory=list)  # a heap
    _sizes: list[int] = field(default_factory=lambda: [0] * (len(SIZE_BOUNDS) + 1))
    _recent: deque[float] = field(default_factory=lambda: deque(maxlen=RECENT_KEPT))
    _started_at: float | None = None
    _answered_at: float | None = None
    _size: int = 0
    _slow_above: float = -1.0  # what it takes to be among the slowest

    @property
    def sizes(self) -> Histogram:
        """Requests per execution."""
        return Histogram(tuple(self._sizes), self.requests)

    @property
    def usual_seconds(self) -> float | None:
        """The median of the latest executions. One alone says nothing of what is usual."""
        return round(statistics.median_low(self._recent), 6) if len(self._recent) > 1 else None

    def begin(self, at: float, requests: int) -> None:
        if self._answered_at is not None:
            self.end(self._answered_at)
        self.executions += 1
        self.requests += requests
        self._sizes[size_bucket(requests)] += 1
        self._started_at, self._size = at, requests

    def begin_warmup(self) -> None:
        self.end(self._answered_at)
        self.warmup_executions += 1

    def answer(self, at: float) -> None:
        """A `released` line may still follow, and is the better end."""
        self._answered_at = at

    def end(self, at: float | None) -> None:
        started_at, self._started_at, self._answered_at = self._started_at, None, None
        if started_at is None or at is None or at < started_at:
            return
        seconds = at - started_at  # rounding is slow, so it waits until a time is kept or read
        self._recent.append(seconds)
        if seconds > self._slow_above or self.executions <= FIRST_KEPT:
            self._keep(TimedExecution(round(seconds, 6), started_at, self._size, self.executions))

    def _keep(self, timed: TimedExecution) -> None:
        if timed.number <= FIRST_KEPT:
            self.first.append(timed)
        elif timed.seconds <= self._slow_above:
            return
        heapq.heappush(self.slowest, timed)
        if len(self.slowest) > SLOWEST_KEPT:
            heapq.heappop(self.slowest)
        if len(self.slowest) == SLOWEST_KEPT:
            self._slow_above = self.slowest[0].seconds

    def finish(self) -> None:
        """The log has ended."""
        self.end(self._answered_at)


@dataclass(slots=True)
class RequestSizes:
    """The rows of one model's requests. The log does not say which instance ran which."""

    requests: int = 0
    rows: int = 0
    smallest: int = 0
    largest: int = 0

    def add(self, rows: int) -> None:
        if rows > self.largest:
            self.largest = rows
        if rows < self.smallest or not self.requests:
            self.smallest = rows
        self.requests += 1
        self.rows += rows

    def rows_of(self, instance_requests: int, model_requests: int) -> int | None:
        """Known where all requests were of one size, or all ran on this instance."""
        if self.requests >= model_requests > 0 and self.smallest == self.largest:
            return instance_requests * self.largest
        if self.requests == model_requests == instance_requests:
            return self.rows
        return None
