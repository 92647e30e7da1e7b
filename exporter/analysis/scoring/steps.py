"""Fits a plane to a decoupled model's decode steps: time, by streams and by their input."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import sqrt
from statistics import fmean, median, median_low
from typing import NamedTuple

from exporter.analysis.scoring import thresholds as limit
from exporter.analysis.scoring.evidence import Measurement
from exporter.analysis.scoring.robust import faster_typical
from exporter.analysis.scoring.window import bounded
from exporter.analysis.verdict import Reason
from exporter.readings.distributions import BatchCost
from exporter.readings.peers import StepCost


class Steps(NamedTuple):
    """The mean of some steps."""

    at: float
    streams: float
    input: float
    seconds: float
    weight: float  # up to 1: steps close together share their noise

    @staticmethod
    def of(gaps: BatchCost, at: float) -> "Steps":
        count, streams, seconds, size = gaps
        weight = min(count * count / streams / limit.ALIKE_STEPS, 1.0)
        return Steps(at, streams / count, size / count, seconds / count, weight)

    def pace(self, cost: StepCost) -> float:
        return self.seconds / cost.at(self.streams, self.input)


class StepBaseline(NamedTuple):
    """What some planes say that a step should take, give or take `sigmas` of their error."""

    planes: Sequence[StepCost]
    slow_ratio: float
    sigmas: float = limit.PLANE_SIGMAS

    def measure(self, sample: StepCost, seconds: float, reason: Reason) -> Measurement | None:
        planes = [each for each in self.planes if each.source == sample.source]
        if not planes:
            return None
        work, margin = (sample.streams, sample.input), self.slow_ratio - 1
        expected = faster_typical([each.at(*work) for each in planes])
        error = self.sigmas * faster_typical([each.error(*work) for each in planes])
        score = (sample.seconds / (expected + error) - 1) / margin
        return Measurement(
            *("decode", "peers", reason, seconds, score),
            variance=(sample.noise / margin) ** 2,
            doubt=(sample.seconds / expected - 1) / margin - score,
            observed=sample.seconds,
            expected=expected,
            clears=True,
        )


def fit_steps(steps: Sequence[Steps], earlier: StepCost | None, latest_since: float) -> StepCost:
    """Leaves out steps far from the `earlier` plane: a slow spell piles streams up."""
    paces = [each.pace(earlier) if earlier else 1.0 for each in steps]
    usual = median_low(paces)
    near = [max(pace / usual, usual / pace) <= limit.STRAY_STEP_RATIO for pace in paces]
    cost = _least_squares([each for each, kept in zip(steps, near, strict=True) if kept])
    paces = [each.pace(cost) for each in steps]
    # From one group to the next, in which a change of level cancels.
    pairs = zip(pairwise(paces), pairwise(steps), strict=True)
    jumps = [(a - b) ** 2 / (1 / x.weight + 1 / y.weight) for (a, b), (x, y) in pairs]
    noise = 1.48 * sqrt(median(jumps)) if len(jumps) >= limit.MIN_HISTORY else limit.UNKNOWN_NOISE
    # When a whole fleet slows at once, the peers must say so at once.
    latest = [each for each in steps if each.at > latest_since]
    pace = fmean([each.pace(cost) for each in latest], [each.weight for each in latest])
    return replace(cost, seconds=bounded(cost.seconds * max(pace, 1.0)), noise=bounded(noise))


def _least_squares(steps: Sequence[Steps]) -> StepCost:
    """A slope that these steps do not show stays at its prior, and keeps the prior's error."""
    _, *columns, weights = zip(*steps, strict=True)
    streams, size, seconds = [bounded(fmean(column, weights)) for column in columns]
    mean = StepCost(streams, size, seconds)
    prior = limit.SLOPE_ERROR**-2
    uu, uv, vv, uy, vy = prior, 0.0, prior, prior * limit.STREAMS_SLOPE, prior * limit.INPUT_SLOPE
    for each in steps:
        u, v = mean.distances(each.streams, each.input)
        y, w = each.seconds / mean.seconds - 1, each.weight / limit.STEP_NOISE**2
        uu, uv, vv = uu + w * u * u, uv + w * u * v, vv + w * v * v
        uy, vy = uy + w * u * y, vy + w * v * y
    determinant = max(uu * vv - uv * uv, prior * prior)
    return replace(
        mean,
        by_streams=min(max((vv * uy - uv * vy) / determinant, 0.0), 1.0),
        by_input=min(max((uu * vy - uv * uy) / determinant, 0.0), 1.0),
        streams_error=sqrt(vv / determinant),
        input_error=sqrt(uu / determinant),
    )
