"""Sums of recent activity, for people to look at."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from operator import attrgetter

from exporter.analysis.activity import ModelActivity
from exporter.analysis.ledger.increments import STAGES
from exporter.analysis.snapshot import RecentTraffic
from exporter.readings.distributions import LATENCY_BOUNDS, Histogram, sum_costs

_PERCENTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}
_STAGE_TIMES = attrgetter(
    "queue_seconds", "input_seconds", "infer_seconds", "output_seconds", "request_seconds"
)


def mean_stage_seconds(activities: Sequence[ModelActivity]) -> dict[str, float]:
    """Time per request in each stage, over the intervals in which that stage's time is sound."""
    requests = [activity.requests for activity in activities]
    columns = zip(*map(_STAGE_TIMES, activities), strict=True)
    means = {}
    for stage, column in zip(STAGES, columns, strict=False):
        sound = [seconds is not None for seconds in column]
        if served := sum(compress(requests, sound)):
            means[stage] = sum(compress(column, sound)) / served
    # The last column is the whole request, of which "other" is what the stages leave.
    whole = means.pop("other", None)
    if whole is not None and len(means) == len(STAGES) - 1:
        means["other"] = max(whole - sum(means.values()), 0.0)
    return means


class RecentWindow:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._entries: deque[tuple[float, ModelActivity]] = deque()

    def advance(self, now: float, activity: ModelActivity | None) -> RecentTraffic | None:
        """None while the model is not being read: an old window would pass for a fresh one."""
        if activity is None:
            self._entries.clear()
            return None
        if activity.seconds:
            self._entries.append((now, replace(activity, instances={})))
        while self._entries and self._entries[0][0] <= now - self._seconds:
            self._entries.popleft()
        return _summarise([entry for _, entry in self._entries]) if self._entries else None


def _summarise(activities: Sequence[ModelActivity]) -> RecentTraffic:
    busy = [activity for activity in activities if activity.requests or activity.executions]
    latencies = [activity.latency for activity in busy if activity.latency]
    percentiles = {}
    if latencies:
        counts = zip(*(each.counts for each in latencies), strict=True)
        latency = Histogram(tuple(map(sum, counts)), sum(each.total for each in latencies))
        for name, share in _PERCENTILES.items():
            if (seconds := latency.quantile(LATENCY_BOUNDS, share)) is not None:
                percentiles[name] = seconds
    return RecentTraffic(
        sum(activity.seconds for activity in activities),
        sum(activity.requests for activity in busy),
        sum(activity.rows for activity in busy),
        sum(activity.executions for activity in busy),
        mean_stage_seconds(busy),
        percentiles,
        sum_costs(activity.costs for activity in busy),
    )
