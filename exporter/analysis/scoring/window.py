"""Adds one model's intervals up: into samples, which are judged, and a window, which peers use."""

from collections.abc import Iterable, Sequence
from itertools import chain, starmap
from math import sqrt
from statistics import median
from typing import Any, NamedTuple

from exporter.analysis.activity import ModelActivity
from exporter.analysis.cost.contention import ContentionFit, Interval
from exporter.analysis.scoring import thresholds as limit
from exporter.analysis.scoring.inputs import ScoringSettings
from exporter.readings.config import ModelConfig
from exporter.readings.distributions import LATENCY_BOUNDS, Histogram
from exporter.readings.peers import (
    LARGEST,
    SMALLEST,
    SizeCost,
    Workload,
    pack_costs,
    size_cost,
    unpack_costs,
)
from exporter.records import Rows, pack, unpack


class Tally(NamedTuple):
    """Sums over some intervals."""

    seconds: float
    requests: int
    executions: int
    rows: int
    busy_seconds: float
    neighbour_seconds: float  # the busy time of other models on its kind of device
    input_bytes: float | None
    queue_seconds: float | None
    copy_seconds: float | None
    costs: tuple[SizeCost, ...]
    # Of the intervals in which instances had idle time: each one's mean wait, and all latencies.
    idle_waits: tuple[float, ...]
    idle_latency: Histogram | None

    @staticmethod
    def of(parts: Sequence["Tally"]) -> "Tally":
        if len(parts) == 1:
            return parts[0]
        *sums, input_bytes, queue, copy, costs, waits, latencies = zip(*parts, strict=True)
        timed = [each for each in latencies if each]
        return Tally._make(
            [
                *map(sum, sums),
                *[None if None in each else sum(each) for each in (input_bytes, queue, copy)],
                _merged(chain.from_iterable(costs)),
                sum(waits, ()),
                sum(timed[1:], timed[0]) if timed else None,
            ]
        )

    def packed(self) -> bytes:
        """In a quarter of the memory."""
        *sums, costs, waits, latency = self
        counts = (latency.counts, latency.total) if latency else None
        return pack((*sums, pack_costs(costs), waits, counts))

    @staticmethod
    def unpacked(packed: bytes) -> "Tally":
        *sums, costs, waits, counts = unpack(packed)
        latency = counts and Histogram(*counts)
        return Tally._make([*sums, unpack_costs(costs), waits, latency])

    def workload(self, noise: float | None, **more: Any) -> Workload:
        """Needs at least one execution. `more` are further fields."""
        requests, waits = max(self.requests, 1), self.idle_waits
        return Workload(
            seconds=bounded(self.seconds),
            requests=requests,
            arrival_rate=bounded(requests / self.seconds),
            costs=self.costs,
            device_share=bounded(self.busy_seconds / (self.busy_seconds + self.neighbour_seconds)),
            bytes_per_row=_mean(self.input_bytes, self.rows),
            queue_seconds=_mean(self.queue_seconds, requests),
            idle_queue_seconds=bounded(median(waits)) if waits else None,
            copy_seconds=_mean(self.copy_seconds, requests),
            noise=noise,
            **more,
        )


class Window:
    """A model's recent traffic: `--window` of it, or more where that is too few or too noisy."""

    def __init__(self, settings: ScoringSettings, config: ModelConfig) -> None:
        self._settings, self._config = settings, config
        self._instances = max(config.instance_count, 1)
        self._slices: list[bytes] = []  # packed, the newest first
        self._open: list[Tally] = []  # intervals that make no sample yet
        self._idle_seconds = 0.0  # since the last execution
        self._was_idle = True
        self._contention = ContentionFit()
        self._last_sample = b""  # packed
        self._last_pace: tuple[float, int] | None = None
        self._steps = Rows(1, limit.NOISE_SAMPLES)
        self._noise = limit.UNKNOWN_NOISE

    def clear(self) -> None:
        """Forgets the times, and keeps what was learnt of their noise."""
        self._slices.clear()
        self._open, self._last_sample = [], b""

    def add(self, timed: Sequence[tuple[ModelActivity, float]]) -> tuple[list[Tally], Tally | None]:
        """Takes intervals with the neighbours' busy time. Returns the new samples and their sum."""
        samples, idle_seconds = [], 0.0
        for tally in starmap(self._tally, timed):
            if not tally.executions:
                self._idle_seconds += tally.seconds
                continue
            # A long execution was running in the intervals before the one in which it ended.
            running = min(self._idle_seconds, tally.busy_seconds / tally.executions)
            idle_seconds += self._idle_seconds - running
            self._idle_seconds = 0.0
            self._open.append(tally._replace(seconds=tally.seconds + running))
            sample = Tally.of(self._open)
            if sample.seconds * sample.executions >= limit.SAMPLE_EXECUTIONS * sample.busy_seconds:
                samples.append(sample)
                self._open = []
        if latest := Tally.of(samples) if samples else None:
            newest = latest._replace(seconds=latest.seconds + idle_seconds).packed()
            self._slices = [newest, *self._slices[: limit.MAX_WINDOW_SLICES - 1]]
        return samples, latest

    def _tally(self, interval: ModelActivity, neighbour_seconds: float) -> Tally:
        costs = _successful_costs(interval)
        _, executions, rows, busy = map(sum, zip((0, 0, 0, 0.0), *costs, strict=True))
        # The interval after a busy one is not idle: it finishes that one's backlog.
        held = busy / interval.work_share / self._instances
        was_idle, self._was_idle = self._was_idle, held < limit.IDLE_SHARE * interval.seconds
        # Waits are judged against the model's own work, so they must not be for something else.
        idle = was_idle and self._was_idle and interval.work_share >= limit.MOSTLY_OWN_WORK
        sizes = [cost.input_bytes for cost in interval.costs.values()]
        queue, copies = interval.queue_seconds, (interval.input_seconds, interval.output_seconds)
        waited = idle and interval.requests
        return Tally(
            interval.seconds,
            interval.requests,
            executions,
            rows,
            busy,
            neighbour_seconds,
            sum(sizes) if all(sizes) else None,
            queue,
            None if None in copies else sum(filter(None, copies)),
            costs,
            (queue / interval.requests,) if waited and queue is not None else (),
            interval.latency if idle and _has_its_own_tail(interval) else None,
        )

    def workload(self, samples: Sequence[Tally]) -> Workload | None:
        """The window, now that it holds `samples`. None with no recent traffic."""
        whole = self._whole()
        if not whole:
            return None
        paces = _paces(samples, whole)
        if whole.executions >= limit.MIN_EXECUTIONS:  # fewer would mostly set their own prices
            self._learn_noise(paces)
        self._learn_contention(samples, whole)
        usual_gap = max(self._settings.window, whole.seconds / whole.executions)
        if self._idle_seconds > limit.IDLE_WINDOWS * usual_gap:
            self.clear()
            return None
        contention = self._contention.estimate(on_gpu=self._config.on_gpu)
        measured = contention.high - contention.low < limit.GUESSED_CONTENTION
        latency = whole.idle_latency
        timed = latency if latency and latency.count >= limit.MIN_TAIL_REQUESTS else None
        latest = sum([n for _, n in paces])
        return whole.workload(
            bounded(self._noise),
            contention=contention.likely if measured else None,
            contention_guess=0.0 if measured else contention.likely,
            p50_seconds=timed.quantile(LATENCY_BOUNDS, 0.5) if timed else None,
            p99_seconds=timed.quantile(LATENCY_BOUNDS, 0.99) if timed else None,
            latest_pace=_mean(sum([pace * n for pace, n in paces]), latest) if latest else None,
        )

    def _whole(self) -> Tally | None:
        wanted = max((self._noise / limit.WINDOW_ERROR) ** 2, limit.MIN_EXECUTIONS)
        parts, seconds, executions = [], self._settings.interval / 2, 0
        for each in map(Tally.unpacked, self._slices):
            parts.append(each)
            seconds, executions = seconds + each.seconds, executions + each.executions
            if seconds >= self._settings.window and executions >= wanted:
                break
        del self._slices[len(parts) + 1 :]
        return Tally.of(parts) if parts else None

    def _learn_contention(self, samples: Sequence[Tally], whole: Tally) -> None:
        """Prices follow the window, so the sample before these is priced again with them."""
        if not samples:
            return
        # A window of one slice no longer holds that sample, and may lack its batch sizes.
        held = self._last_sample and whole.executions > sum([each.executions for each in samples])
        before = [Tally.unpacked(self._last_sample)] if held else []
        self._contention.restate(None)
        self._last_sample = samples[-1]._replace(idle_waits=(), idle_latency=None).packed()
        request_seconds = whole.busy_seconds / max(whole.requests, 1)
        # With every instance taken, it serves fewer requests than arrive.
        most = min(limit.SATURATED_SHARE * self._instances, limit.MAX_FITTED_OVERLAP)
        tallies = [*before, *samples]
        for each, (pace, count) in zip(tallies, _paces(tallies, whole), strict=True):
            offered = (each.requests * request_seconds + each.neighbour_seconds) / each.seconds
            running = (each.busy_seconds + each.neighbour_seconds) / each.seconds
            if each.busy_seconds >= most * each.seconds:
                self._contention.restate(None)
            elif before and each is before[0]:
                self._contention.restate(Interval(count, offered, running, pace))
            else:
                self._contention.add(Interval(count, offered, running, pace))

    def _learn_noise(self, paces: Iterable[tuple[float, int]]) -> None:
        """From the steps between one sample and the next, in which the pod's own level cancels."""
        for pace, count in paces:
            if self._last_pace:
                last, last_count = self._last_pace
                self._steps.add((pace - last) ** 2 / (1 / count + 1 / last_count))
            self._last_pace = pace, count
        if len(self._steps) >= limit.MIN_EXECUTIONS // 2:
            self._noise = sqrt(sum([step for (step,) in self._steps]) / len(self._steps))


def _paces(samples: Sequence[Tally], whole: Tally) -> list[tuple[float, int]]:
    """Each sample's time over what the window took for the same batches, and its executions."""
    prices = {cost.bucket: cost.seconds / cost.rows for cost in whole.costs}
    return [
        (each.busy_seconds / sum([prices[c.bucket] * c.rows for c in each.costs]), each.executions)
        for each in samples
    ]


def _has_its_own_tail(interval: ModelActivity) -> bool:
    """False if encoding and BLS calls, were they all in the slowest 1%, would double their time."""
    aside = interval.front_end.encode_seconds if interval.front_end else 0.0
    aside += interval.bls.waiting_seconds if interval.bls else 0.0
    return not interval.latency or aside <= interval.latency.total / 100


def _successful_costs(interval: ModelActivity) -> tuple[SizeCost, ...]:
    """Its own work by batch size, or none if many failed: a quick failure is no baseline.

    Some backends report a failed batch with no rows or no time. The Python backend reports it
    like any other, so it shows only in the count of errors, or of rows that succeeded.
    """
    costs = [size_cost((bucket, *cost[:3])) for bucket, cost in sorted(interval.work.items())]
    ran = [c for c in costs if c.executions and c.rows and SMALLEST <= c.seconds < LARGEST / 1000]
    if interval.failures:
        errors = interval.failure_reasons.get("backend", 0)
        lost_rows = sum([cost.rows for cost in ran]) - interval.rows
        for failed, succeeded in ((errors, interval.requests), (lost_rows, interval.rows)):
            if failed > limit.TOLERATED_SHARE * (failed + succeeded):
                return ()
    return tuple(ran)


def _merged(costs: Iterable[SizeCost]) -> tuple[SizeCost, ...]:
    sums: dict[int, tuple[int, int, int, float]] = {}
    for bucket, executions, rows, seconds in costs:
        _, count, size, time = sums.get(bucket) or (bucket, 0, 0, 0.0)
        sums[bucket] = bucket, count + executions, size + rows, time + seconds
    return tuple(map(size_cost, sorted(sums.values())))


def _mean(total: float | None, count: int) -> float | None:
    return None if total is None else bounded(total / count)


def bounded(value: float) -> float:
    """Keeps a figure within what peers accept."""
    return min(max(value, SMALLEST), LARGEST)
