"""Queue time, and the tail of request time, against references at least as busy.

Both are taken only from intervals in which instances had idle time: a full pod waits by right.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median_low

from exporter.analysis.scoring import capacity
from exporter.analysis.scoring import thresholds as limit
from exporter.analysis.scoring.evidence import Measurement
from exporter.analysis.scoring.robust import faster_typical
from exporter.analysis.scoring.signals import Slice, with_peers
from exporter.analysis.scoring.window import Tally
from exporter.readings.config import ModelConfig
from exporter.readings.distributions import LATENCY_BOUNDS
from exporter.readings.peers import SMALLEST, Workload


class QueueSignal:
    def measure(self, seen: Slice) -> Iterator[Measurement]:
        # Sequences wait for a slot, and cache hits, which never wait, thin the mean by their share.
        if not (own := seen.latest) or seen.config.sequence or seen.config.cached:
            return
        peer_waits = [each.queue_seconds for each in seen.references if each.queue_seconds]
        for baseline, references in (("peers", seen.references), ("history", seen.history)):
            waits = _at_own_load(own, references, lambda each: each.queue_seconds)
            if own.queue_seconds is None or not waits:
                continue
            expected = max(faster_typical(waits, own.queue_seconds), SMALLEST)
            score = partial(_queue_score, own, references, seen.config)
            reason = seen.slower_than(baseline, len(waits))
            figures = *score(expected), 0.0, own.queue_seconds, expected, own.requests
            measured = Measurement("queue", baseline, reason, own.seconds, *figures)
            if baseline == "history" and peer_waits:
                # Whatever their load, a pod is not slow for waiting as long as its peers do.
                own_part, _ = score(max(expected, faster_typical(peer_waits)))
                yield with_peers(measured, own_part)
                measured = measured._replace(score=own_part)
            yield measured


def _queue_score(
    own: Workload, references: Sequence[Workload], config: ModelConfig, usual: float
) -> tuple[float, float]:
    """The score against a usual wait, and its variance. With no idle time, they add nothing."""
    observed, execution = own.idle_queue_seconds, capacity.execution_seconds(own)
    if observed is None:
        return 0.0, 1 / SMALLEST
    # Slower executions lengthen a queue, and are for the compute signal to judge.
    usual *= max(execution / median_low(map(capacity.execution_seconds, references)), 1.0)
    # A quiet pod sits out the whole queue delay, where a busy one fills its batch sooner.
    usual = max(usual, config.max_queue_delay_seconds)
    margin = max((limit.SLOW_WAIT_RATIO - 1) * usual, execution)
    return (observed - usual) / margin, ((usual + execution) / margin) ** 2 / own.executions


class TailSignal:
    """Judges p99 as a multiple of the pod's own median: a slower median is compute's business."""

    def __init__(self) -> None:
        self._gathered: list[Tally] = []

    def measure(self, seen: Slice) -> Iterator[Measurement]:
        config = seen.config
        timed = [each for each in seen.samples if each.idle_latency]
        if not (seen.own and timed) or config.variable_work or config.sequence or config.cached:
            return  # such requests differ by nature
        tally = Tally.of([*self._gathered, *timed])
        latency = tally.idle_latency
        if not latency or latency.count < limit.MIN_TAIL_REQUESTS:
            self._gathered = [tally._replace(idle_waits=())]
            return
        self._gathered = []
        own = tally.workload(None)
        p50, p99 = [latency.quantile(LATENCY_BOUNDS, share) or SMALLEST for share in (0.5, 0.99)]
        baseline = "peers" if seen.references else "history"
        if shapes := _at_own_load(own, seen.references or seen.history, _tail_shape):
            expected = p50 * faster_typical(shapes, p99 / p50)
            score = (p99 / expected - 1) / (limit.SLOW_WAIT_RATIO - 1)
            reason = seen.slower_than(baseline, len(shapes))
            measured = Measurement("tail", baseline, reason, own.seconds, score)
            yield measured._replace(observed=p99, expected=expected, weight=latency.count)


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
            if busier <= limit.MAX_WAIT_LOAD_RATIO:
                figures.append(figure * busier**limit.WAIT_LOAD_EXPONENT)
    return figures if len(figures) >= min(2, len(references)) else []
