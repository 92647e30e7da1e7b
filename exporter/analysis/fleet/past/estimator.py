"""Estimates a slowdown from the stock counters, which give no cost by batch size.

Each request is charged its whole batch's time, so time per request is the mean execution time as
requests meet it. That grows with load and with batch size, and a pod is given the benefit of both:
it is expected to take what peers take at its load or at its batch size, whichever is more.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import combinations
from math import exp, log
from statistics import median, median_low
from typing import NamedTuple

from exporter.analysis.scoring import thresholds as limit
from exporter.analysis.scoring.evidence import Measurement
from exporter.analysis.scoring.robust import second_largest
from exporter.analysis.verdict import Reason

MAX_KNOTS = 10
KNOT_PODS = 5  # the fewest whose median two slow pods cannot take
SLOPE_POINTS = 12  # evenly spaced; the pairs grow with the square of this
# Slowness grows a pod's batches no more than its times. Bursts and larger requests can.
BATCH_GROWTH_MARGIN = 1.1
BURST_DOUBT = 1.15  # at an equal mean batch, bursts put more of the requests in the large ones
NEARLY_IDLE, FAR_QUIETER = 0.05, 5  # such a GPU may have lowered its clocks
SPREAD_SIGMAS = 4.0  # where pods differ widely for reasons that the counters hide, the bar rises
_SIGMAS_PER_DEVIATION = 1.48  # the median one, in a normal sample


class Point(NamedTuple):
    """One model on one pod over one window."""

    load: float  # rows a second, which slowness does not raise
    batch: float  # mean rows an execution
    seconds: float  # of compute, per request
    executions: float
    prompt_load: float = 0.0  # an LLM's prompt tokens a second


class Curve:
    """A line that never falls: a straight one, bent through the medians of runs of points."""

    def __init__(self, points: Sequence[tuple[float, float]]) -> None:
        ordered = sorted(points)
        self._slope = slope = _typical_slope(ordered)
        runs = max(min(len(ordered) // KNOT_PODS, MAX_KNOTS), 1)
        self._xs: list[float] = []
        self._ys: list[float] = []
        for run in range(runs):
            part = ordered[run * len(ordered) // runs : (run + 1) * len(ordered) // runs]
            self._xs.append(middle := median_low([x for x, _ in part]))
            self._ys.append(median_low([y - slope * (x - middle) for x, y in part]))
        # A balancer starves slow pods, which must not then set the price of a low load.
        for index in range(runs - 2, -1, -1):
            self._ys[index] = min(self._ys[index], self._ys[index + 1])
        self._least = min(y for _, y in ordered)
        self.reach = second_largest([x for x, _ in ordered])

    def at(self, x: float) -> float:
        """Never less than the fastest point took."""
        xs, ys = self._xs, self._ys
        above = bisect_left(xs, x)
        if above == 0:
            return max(ys[0] - self._slope * (xs[0] - x), self._least)
        if above < len(xs):
            share = (x - xs[above - 1]) / (xs[above] - xs[above - 1])
            return max(ys[above - 1] + share * (ys[above] - ys[above - 1]), self._least)
        return max(ys[-1] + self._slope * (x - xs[-1]), self._least)


def _typical_slope(ordered: Sequence[tuple[float, float]]) -> float:
    """The median over pairs (Theil and Sen), from none up to growth in step with x."""
    sample = ordered[:: -(-len(ordered) // SLOPE_POINTS)]
    slopes = [
        (y2 - y1) / (x2 - x1)
        for (x1, y1), (x2, y2) in combinations(sample, 2)
        if x2 > limit.NEAR_SIZE_RATIO * x1
    ]
    most = median_low([y / x for x, y in sample])
    return min(max(median_low(slopes), 0.0), most) if slopes else 0.0


def slow_bar(ratios: Sequence[float], slow_ratio: float) -> float:
    """The slowdown that counts as slow among points with these ones."""
    if len(ratios) <= 2 * KNOT_PODS:  # their spread is mostly the error of the curves themselves
        return slow_ratio
    gaps = [log(ratio) for ratio in ratios]
    middle = median(gaps)
    sigma = _SIGMAS_PER_DEVIATION * median([abs(gap - middle) for gap in gaps])
    return max(slow_ratio, exp(SPREAD_SIGMAS * sigma))


class Baseline:
    """What some points, most of them healthy, say that a request should take."""

    def __init__(self, points: Sequence[Point], slow_ratio: float) -> None:
        self._by_load = Curve([(each.load, each.seconds) for each in points])
        self._batch_by_load = Curve([(each.load, each.batch) for each in points])
        self._usual_load = median([each.load for each in points])
        # Slow pods have the largest batches, and there they would be each other's peers.
        usual = [each for each in points if each.seconds < slow_ratio * self._by_load.at(each.load)]
        self._by_batch = Curve([(each.batch, each.seconds) for each in usual or points])
        self._slow_ratio = slow_ratio
        expected = [self.expected(each) for each in points]
        ratios = [a.seconds / b for a, b in zip(points, expected, strict=True) if b]
        self._bar = slow_bar(ratios, slow_ratio)

    def expected(self, point: Point) -> float | None:
        """None at a load that the points do not cover, or if bursts may explain a slowdown."""
        quiet = point.load * FAR_QUIETER < self._usual_load
        idle = quiet and point.load / point.batch * point.seconds < NEARLY_IDLE
        if idle or point.load > limit.FAR_LOAD_RATIO * self._by_load.reach:
            return None
        at_load = self._by_load.at(point.load)
        expected = max(at_load, self._by_batch.at(point.batch))
        past_the_bar = point.seconds / expected / self._slow_ratio
        priced = point.batch <= limit.NEAR_SIZE_RATIO * self._by_batch.reach
        if past_the_bar < 1 or (priced and past_the_bar >= BURST_DOUBT):
            return expected
        growth = point.batch / self._batch_by_load.at(point.load)
        return None if growth > BATCH_GROWTH_MARGIN * point.seconds / at_load else expected

    def measure(self, point: Point, seconds: float, reason: Reason) -> Measurement | None:
        expected = self.expected(point)
        if expected is None:
            return None
        margin = self._bar - 1
        score = (point.seconds / expected - 1) / margin
        variance = (limit.UNKNOWN_NOISE / margin) ** 2 / point.executions
        return Measurement(
            *("compute", "peers", reason, seconds, score, variance),
            doubt=max(score * margin / (self._slow_ratio - 1) - score, 0.0),
            observed=point.seconds,
            expected=expected,
            weight=round(point.executions),
            clears=True,
        )
