"""Sums of recent activity, for people to look at."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from operator import add

from exporter.analysis.activity import ModelActivity
from exporter.analysis.snapshot import RecentTraffic
from exporter.readings.distributions import LATENCY_BOUNDS, sum_costs

_PERCENTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}


def mean_stage_seconds(activities: Iterable[ModelActivity]) -> dict[str, float]:
    """Time per request in each stage, over the intervals in which that stage's time is sound."""
    sums: dict[str, tuple[float, int]] = {}
    for activity in activities:
        if not activity.requests:
            continue
        stages = {
            "queue": activity.queue_seconds,
            "input": activity.input_seconds,
            "infer": activity.infer_seconds,
            "output": activity.output_seconds,
        }
        known = {stage: seconds for stage, seconds in stages.items() if seconds is not None}
        if len(known) == len(stages) and activity.request_seconds is not None:
            known["other"] = max(activity.request_seconds - sum(known.values()), 0.0)
        for stage, seconds in known.items():
            total, requests = sums.get(stage, (0.0, 0))
            sums[stage] = total + seconds, requests + activity.requests
    return {stage: total / requests for stage, (total, requests) in sums.items()}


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
        latency = reduce(add, latencies)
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
