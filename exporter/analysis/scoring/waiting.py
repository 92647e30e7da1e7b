"""Compares queue time, and the tail of request time, with those of references at least as busy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import log2
from statistics import median_low

from exporter.analysis.scoring import capacity
from exporter.analysis.scoring.robust import faster_typical
from exporter.readings.config import ModelConfig
from exporter.readings.peers import Workload

SLOW_WAIT_RATIO = 2.0
_MAX_LOAD_RATIO = 2.0
_LOAD_EXPONENT = 3  # waiting grows much faster than load, so a quieter reference is marked up
_SPREAD_RATIO = 1.5
# A burst lifts the bar, so that an unchanged wait may score less.
_BUSIER, _NEAR_SCORE = 1.25, 0.6
_SHORTEST_SECONDS = 1e-6


@dataclass(frozen=True, slots=True)
class WaitComparison:
    observed_seconds: float
    expected_seconds: float
    score: float = 0.0
    masked: bool = False  # a score under 1 does not clear the pod: its load may hide the fault


def compare_queue(
    own: Workload, references: Sequence[Workload], config: ModelConfig
) -> WaitComparison | None:
    waits = _at_own_load(own, references, lambda each: each.queue_seconds)
    # Sequences wait for a slot, and cache hits, which never wait, thin the mean by their share.
    if own.queue_seconds is None or not waits or config.sequence or config.cached:
        return None
    expected = max(faster_typical(waits), _SHORTEST_SECONDS)
    if own.idle_queue_seconds is None:
        return WaitComparison(own.queue_seconds, expected, masked=True)
    # A quiet pod sits out the whole queue delay, where a busy one fills its batch sooner.
    usual = max(expected, config.max_queue_delay_seconds)
    explained = usual + _wait_for_being_busier(own, references, config)
    bar = max(_bar(usual, waits), explained + capacity.execution_seconds(own))
    observed = min(own.queue_seconds, own.idle_queue_seconds)
    score = _score(observed, usual, bar)
    busier = capacity.row_rate(own) > _BUSIER * median_low(map(capacity.row_rate, references))
    masked = busier and (score >= _NEAR_SCORE or waits_longer(own, references, config))
    return WaitComparison(own.queue_seconds, expected, score, masked)


def waits_longer(own: Workload, references: Sequence[Workload], config: ModelConfig) -> bool:
    """As measured, whatever the references' load."""
    waits = [each.queue_seconds for each in references if each.queue_seconds is not None]
    if not waits or own.queue_seconds is None or own.idle_queue_seconds is None:
        return False
    # Contention stretches executions, but among many idle instances no request waits for one.
    usual = median_low(map(capacity.execution_seconds, references))
    turn = capacity.execution_seconds(own) / max(config.instance_count, 1)
    explained = usual + turn + SLOW_WAIT_RATIO * capacity.natural_wait(own, config)
    bar = SLOW_WAIT_RATIO * faster_typical(waits) + min(capacity.execution_seconds(own), explained)
    return min(own.queue_seconds, own.idle_queue_seconds) >= bar


def _wait_for_being_busier(
    own: Workload, references: Sequence[Workload], config: ModelConfig
) -> float:
    """By queueing theory. Batching shortens waits, so only the difference carries over."""
    theirs = faster_typical([capacity.natural_wait(each, config) for each in references])
    return max(capacity.natural_wait(own, config) - theirs, 0.0)


def compare_tail(
    own: Workload, references: Sequence[Workload], config: ModelConfig
) -> WaitComparison | None:
    """Judges p99 as a multiple of the pod's own median: a slower median is compute's business."""
    shapes = _at_own_load(own, references, _tail_shape)
    if not (own.p99_seconds and own.p50_seconds and shapes):
        return None
    if config.variable_work or config.sequence or config.cached:  # requests differ by nature
        return None
    tails = [own.p50_seconds * shape for shape in shapes]
    expected = faster_typical(tails)
    if not capacity.has_idle_time(own, config):
        return WaitComparison(own.p99_seconds, expected, masked=True)
    dearest = max(cost.seconds / cost.executions for cost in own.costs)
    usual = max(expected, dearest)  # a few large requests make a long tail honestly
    return WaitComparison(
        own.p99_seconds, expected, _score(own.p99_seconds, usual, _bar(usual, tails))
    )


def _tail_shape(workload: Workload) -> float | None:
    p50, p99 = workload.p50_seconds, workload.p99_seconds
    return p99 / p50 if p50 and p99 else None


def _at_own_load(
    own: Workload, references: Sequence[Workload], measure: Callable[[Workload], float | None]
) -> list[float]:
    """The most that each reference's figure would be at this pod's load. Empty with too few."""
    rows = capacity.row_rate(own)
    figures = []
    for each in references:
        if (figure := measure(each)) is not None:
            busier = max(own.arrival_rate / each.arrival_rate, rows / capacity.row_rate(each), 1.0)
            if busier <= _MAX_LOAD_RATIO:
                figures.append(figure * busier**_LOAD_EXPONENT)
    return figures if len(figures) >= min(2, len(references)) else []


def _bar(usual: float, figures: Sequence[float]) -> float:
    return max(SLOW_WAIT_RATIO * usual, _SPREAD_RATIO * median_low(figures))


def _score(observed: float, usual: float, bar: float) -> float:
    return log2(1 + max(observed - usual, 0.0) / (bar - usual))
