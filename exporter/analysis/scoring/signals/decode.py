"""A decoupled model's time per decode step, against its peers' at equal concurrency and input.

Each pod fits a plane to its own steps, and a pod is held against its peers' planes. A slow pod
holds more streams open, and a busy one steps more slowly: only the first lies above them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import exp, log, sqrt
from statistics import median

from exporter.analysis.scoring import thresholds as limit
from exporter.analysis.scoring.evidence import Measurement
from exporter.analysis.scoring.inputs import ScoringSettings
from exporter.analysis.scoring.robust import faster_typical, healthy_range
from exporter.analysis.scoring.signals import Slice, with_peers
from exporter.analysis.scoring.steps import Steps, fit_steps
from exporter.analysis.scoring.warming import Point
from exporter.readings.distributions import BatchCost
from exporter.readings.peers import PeerSummary, StepCost
from exporter.records import Latest


class DecodeSignal:
    stage = "decode"

    def __init__(self, settings: ScoringSettings) -> None:
        self._settings = settings
        self._fitted: Latest[Steps] = Latest(limit.FITTED_STEP_GROUPS)
        self.trend: Latest[Steps] = Latest(limit.TREND_SAMPLES)
        self.own: StepCost | None = None
        self.peers: Sequence[tuple[PeerSummary, StepCost]] = ()
        self.peer_slowdowns: Sequence[float] = ()
        self._before: tuple[StepCost, float] | None = None  # its own earlier plane, and its time

    def measure(self, seen: Slice) -> Iterator[Measurement]:
        seconds = sum([each.seconds for each in seen.intervals])
        at, samples, source = seen.now - seconds, [], ""
        for interval in () if seen.in_grace or seen.config.ensemble else seen.intervals:
            at += interval.seconds
            steps = interval.streams.steps.values() if interval.streams else ()
            if interval.streams and (groups := [each for each in steps if all(each[:3])]):
                source = interval.streams.source
                self._fitted.extend([Steps.of(each, at) for each in groups])
                samples.append((interval.seconds, Steps.of(sum(groups, BatchCost()), at)))
        if not samples:
            idle_since = seen.now - limit.IDLE_WINDOWS * self._settings.window
            self.own = self.own if self.own and self._fitted[-1].at > idle_since else None
            return
        self.own = replace(
            fit_steps(self._fitted, self.own, latest_since=seen.now - seconds),
            source=source,
            request_rate=sum([each.requests for each in seen.intervals]) / seconds,
            neighbours_busy=seen.neighbours_busy,
        )
        offered = [(peer, peer.steps.get(seen.kind)) for peer in seen.peers]
        self.peers = [(peer, cost) for peer, cost in offered if cost and cost.source == source]
        self.peer_slowdowns = [self._slowdown(cost) for _, cost in self.peers]
        if self.peers:
            yield from self._compare(seen, samples, self.own.noise)
        self._remember(self.own, seen.now)

    def _remember(self, own: StepCost, now: float) -> None:
        """Keeps a settled plane for hours, unless the pod turns out to have been warming up."""
        if self._before:
            before, at = self._before
            faster = own.seconds * self._settings.slow_ratio < before.at(own.streams, own.input)
            if not faster and now - at < limit.HISTORY_RENEWAL_WINDOWS * self._settings.window:
                return
        full = len(self._fitted) == self._fitted.most
        if full or now - self._fitted[0].at >= 2 * self._settings.window:
            self._before = own, now

    def _compare(
        self, seen: Slice, samples: Sequence[tuple[float, Steps]], noise: float
    ) -> Iterator[Measurement]:
        costs, margin = [cost for _, cost in self.peers], self._settings.slow_ratio - 1
        slowness = map(log, self.peer_slowdowns)
        spread = exp(healthy_range(slowness, limit.GAP_SHARE * log(1 + margin))) - 1
        noise = max(noise, median([cost.noise for cost in costs]))
        for seconds, sample in samples:
            ratio = self._slowdown(sample)
            ranges = [_range(cost, sample, seen.neighbours_busy) for cost in costs]
            least, most = map(faster_typical, zip(*ranges, strict=True))
            self.trend.append(sample)
            score = min((sample.seconds / most - 1) / margin, (ratio - 1) / max(spread, margin))
            measured = Measurement(
                *("decode", "peers", seen.slower_than("peers", len(costs)), seconds, score),
                variance=(noise / margin) ** 2 / sample.weight,
                doubt=(sample.seconds / least - 1) / margin - score,
                observed=sample.seconds,
                expected=sample.seconds / ratio,
                clears=True,
            )
            yield measured
            if self._before:
                yield with_peers(self._against(self._before[0], sample, measured, seen), score)

    def _against(
        self, before: StepCost, sample: Steps, like: Measurement, seen: Slice
    ) -> Measurement:
        _, most = _range(before, sample, seen.neighbours_busy)
        score = (sample.seconds / most - 1) / (self._settings.slow_ratio - 1)
        expected = before.at(sample.streams, sample.input)
        return like._replace(
            baseline="history", score=score, doubt=0.0, expected=expected, clears=False
        )

    def _slowdown(self, steps: Steps | StepCost) -> float:
        expected = [cost.at(steps.streams, steps.input) for _, cost in self.peers]
        own = self.own.at(steps.streams, steps.input) if self.own else None
        return steps.seconds / faster_typical(expected, own)

    def slowdowns(self, samples: Sequence[Steps]) -> list[Point]:
        """Empty until the trend has outlasted the load's swings."""
        span = self.trend[-1].at - self.trend[0].at if self.trend else 0.0
        if not self.peers or (span < self._settings.grace and len(self.trend) != self.trend.most):
            return []
        usual = median([cost.streams for _, cost in self.peers])
        return [Point(s.at, self._slowdown(_bent(s, usual)), s.weight) for s in samples]


def _bent(steps: Steps, usual: float) -> Steps:
    """Prices streams past `usual` by their root, or a draining backlog hides a warm-up's fall."""
    more = max(steps.streams / usual, 1.0)
    share = (2 * sqrt(more) - 1) / more
    return steps._replace(streams=steps.streams * share, input=steps.input * share)


def _range(cost: StepCost, sample: Steps, neighbours_busy: float) -> tuple[float, float]:
    """The least and the most that this peer would take for such steps."""
    error = cost.error(sample.streams, sample.input)
    likely = cost.at(sample.streams, sample.input)
    doubt = limit.PLANE_SIGMAS * error + limit.BENT_SHARE * max(likely - cost.seconds, 0.0)
    # Far past its load, the further streams may only be waiting in the engine.
    nearer = min(limit.FAR_STREAMS_RATIO * cost.streams / sample.streams, 1.0)
    turns = max((1 + neighbours_busy) / (1 + cost.neighbours_busy), 1.0)  # at worst they take turns
    return cost.at(sample.streams * nearer, sample.input * nearer), (likely + doubt) * turns
