"""Adds one model's intervals up into its Workload."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import mul
from statistics import median

from exporter.analysis.activity import ModelActivity
from exporter.analysis.scoring.capacity import IDLE_BELOW_SHARE
from exporter.analysis.scoring.inputs import ScoringSettings
from exporter.readings.distributions import LATENCY_BOUNDS, Histogram
from exporter.readings.peers import LARGEST, SMALLEST, SizeCost, Workload

MIN_EXECUTIONS = 10
MIN_TAIL_REQUESTS = 1000  # ten of them lie past the 99th percentile
_MIN_SLICES_TO_TRIM = 3
_BEST_RATE_KEPT = 0.999  # each slice: by default it halves in three hours
_MIN_IDLE_SHARE = 0.3  # of the intervals with traffic


@dataclass(frozen=True, slots=True)
class _Slice:
    ended_at: float
    seconds: float
    requests: int
    arrivals: int
    arrival_pairs: float  # pairs that arrived in one interval, per second of it
    busy_arrivals: float  # each interval's arrival rate, times its busy time
    costs: tuple[SizeCost, ...]
    input_bytes: int | None
    queue_seconds: float | None
    copy_seconds: float | None
    # Of the intervals in which instances had idle time: each one's mean wait, and all latencies.
    idle_waits: Sequence[float]
    idle_latency: Sequence[int] | None
    served_intervals: int

    def typical_latency(self) -> float:
        executions = sum([cost.executions for cost in self.costs])
        if not executions or not self.requests:
            return 0.0
        busy = sum([cost.seconds for cost in self.costs])
        return busy / executions + (self.queue_seconds or 0.0) / self.requests


class Window:
    """The last few slices of a model's traffic."""

    def __init__(self, settings: ScoringSettings, instances: int) -> None:
        self._settings = settings
        self._size = max(round(settings.window / settings.slice_seconds), 1)
        self._slices: deque[_Slice] = deque(maxlen=self._size)
        self._idle_below = IDLE_BELOW_SHARE * max(instances, 1)
        self._pending = 0
        self._was_idle = True
        self._best_row_rate = 0.0

    @property
    def filled(self) -> bool:
        return len(self._slices) >= min(self._size, _MIN_SLICES_TO_TRIM)

    def clear(self) -> None:
        self._slices.clear()

    def add(self, intervals: Sequence[ModelActivity], now: float) -> None:
        arrivals = [self._arrivals(interval) for interval in intervals]
        costs = [item for interval in intervals for item in interval.costs.items()]
        busy = [sum([cost.seconds for cost in each.costs.values()]) for each in intervals]
        idle = [each for each, time in zip(intervals, busy, strict=True) if self._idle(each, time)]
        latencies = [interval.latency.counts for interval in idle if interval.latency]
        rates = [max(n - 1, 0) / each.seconds for n, each in zip(arrivals, intervals, strict=True)]
        self._slices.append(
            _Slice(
                ended_at=now,
                seconds=sum([interval.seconds for interval in intervals]),
                requests=sum([interval.requests for interval in intervals]),
                arrivals=sum(arrivals),
                arrival_pairs=sum(map(mul, rates, arrivals)),
                busy_arrivals=sum(map(mul, rates, busy)),
                costs=_merged(
                    (bucket, cost.executions, cost.rows, cost.seconds) for bucket, cost in costs
                ),
                input_bytes=(
                    sum([cost.input_bytes for _, cost in costs])
                    if all(cost.input_bytes for _, cost in costs)
                    else None
                ),
                queue_seconds=_total(interval.queue_seconds for interval in intervals),
                copy_seconds=_total(
                    stage
                    for each in intervals
                    for stage in (each.input_seconds, each.output_seconds)
                ),
                idle_waits=[
                    each.queue_seconds / each.requests
                    for each in idle
                    if each.requests and each.queue_seconds is not None
                ],
                idle_latency=_added(latencies) if latencies else None,
                served_intervals=sum([bool(each.requests) for each in intervals]),
            )
        )

    def _idle(self, interval: ModelActivity, busy_seconds: float) -> bool:
        """The interval after a busy one does not count: it finishes that one's backlog."""
        before, self._was_idle = self._was_idle, busy_seconds < self._idle_below * interval.seconds
        return before and self._was_idle

    def _arrivals(self, interval: ModelActivity) -> int:
        """A pod that falls behind is offered more than it finishes."""
        before, self._pending = self._pending, interval.pending or 0
        # With no backlog, failures are bad requests, which ask no work of the model.
        shed = interval.failures if before and self._pending else 0
        return max(interval.requests + shed + self._pending - before, 0)

    def workload(
        self, now: float, neighbours_busy: float, contention: float | None
    ) -> Workload | None:
        """None with too little traffic."""
        oldest = now - self._settings.window - self._settings.slice_seconds
        slices = [each for each in self._slices if each.ended_at > oldest]
        if sum([bool(each.costs) for each in slices]) >= _MIN_SLICES_TO_TRIM:
            # Every pod leaves out its slowest slice, so that one hiccup is not a window's worth.
            slices.remove(max(slices, key=_Slice.typical_latency))
        costs = _merged(cost for each in slices for cost in each.costs)
        requests = sum([each.requests for each in slices])
        if not requests or sum([cost.executions for cost in costs]) < MIN_EXECUTIONS:
            return None

        seconds = sum([each.seconds for each in slices])
        busy = sum([cost.seconds for cost in costs]) / seconds
        arrivals = max(sum([each.arrivals for each in slices]), 1)
        # The rate as the average request met it, or as the average moment of execution did.
        crowded_rate = max(
            sum([each.arrival_pairs for each in slices]) / arrivals,
            sum([each.busy_arrivals for each in slices]) / (busy * seconds),
        )
        rows = sum([cost.rows for cost in costs])
        self._best_row_rate *= _BEST_RATE_KEPT
        if busy < self._idle_below:
            self._best_row_rate = max(self._best_row_rate, _bounded(rows / seconds))
        input_bytes = _total(each.input_bytes for each in slices)
        p50, p99 = _percentiles(slices)
        return Workload(
            seconds=_bounded(seconds),
            requests=requests,
            arrival_rate=_bounded(max(crowded_rate, arrivals / seconds)),
            costs=costs,
            device_share=_bounded(busy / (busy + neighbours_busy)),
            contention=contention,
            bytes_per_row=_mean(input_bytes, rows),
            queue_seconds=_mean(_total(each.queue_seconds for each in slices), requests),
            idle_queue_seconds=_idle_wait(slices),
            copy_seconds=_mean(_total(each.copy_seconds for each in slices), requests),
            p50_seconds=p50,
            p99_seconds=p99,
            best_row_rate=self._best_row_rate,
        )


def _merged(costs: Iterable[tuple[int, int, int, float]]) -> tuple[SizeCost, ...]:
    """Leaves out what cannot be priced: failed batches report no rows, or no time."""
    sums: dict[int, tuple[int, int, float]] = {}
    for bucket, executions, rows, seconds in costs:
        if executions and rows and SMALLEST <= seconds < LARGEST / 1000:
            so_far = sums.get(bucket, (0, 0, 0.0))
            sums[bucket] = so_far[0] + executions, so_far[1] + rows, so_far[2] + seconds
    return tuple([SizeCost(bucket, *sums[bucket]) for bucket in sorted(sums)])


def _idle_wait(slices: Sequence[_Slice]) -> float | None:
    waits = [wait for each in slices for wait in each.idle_waits]
    enough = waits and len(waits) >= _MIN_IDLE_SHARE * sum([s.served_intervals for s in slices])
    return _bounded(median(waits)) if enough else None


def _percentiles(slices: Sequence[_Slice]) -> tuple[float | None, float | None]:
    counts = [each.idle_latency for each in slices if each.idle_latency is not None]
    latency = Histogram(_added(counts), 0.0)
    if latency.count < MIN_TAIL_REQUESTS:
        return None, None
    return latency.quantile(LATENCY_BOUNDS, 0.5), latency.quantile(LATENCY_BOUNDS, 0.99)


def _added(counts: Sequence[Sequence[int]]) -> tuple[int, ...]:
    return tuple(map(sum, zip(*counts, strict=True)))


def _total(values: Iterable[float | None]) -> float | None:
    total = 0.0
    for value in values:
        if value is None:
            return None
        total += value
    return total


def _mean(total: float | None, count: int) -> float | None:
    return None if total is None else _bounded(total / count)


def _bounded(value: float) -> float:
    """Keeps a figure within what peers accept."""
    return min(max(value, SMALLEST), LARGEST)
