"""Compares time per execution with the references', at equal batch size and load.

Each workload is reduced to a load (its work a second, at the references' prices) and a
speed (that price over the time that it took). Overlapping executions slow each other, so speed
falls with load: speed = solo speed - contention * load. A busy pod and a quiet one that are both
healthy have the same solo speed.
"""

from array import array
from collections.abc import Collection, Sequence
from math import exp, log, sqrt
from statistics import median, median_low
from typing import NamedTuple

from exporter.analysis.scoring import capacity
from exporter.analysis.scoring import thresholds as limit
from exporter.analysis.scoring.curve import Prices
from exporter.analysis.scoring.robust import faster_typical, healthy_range, quorum, second_largest
from exporter.readings.config import ModelConfig
from exporter.readings.peers import Workload
from exporter.records import Rows


class NoComparisonError(Exception):
    """The references offer no comparable work. The message ends "its baseline ..."."""


class _Point(NamedTuple):
    load: float
    speed: float

    def solo(self, contention: float) -> float:
        return self.speed + contention * self.load

    def scaled(self, price_factor: float) -> "_Point":
        return _Point(self.load * price_factor, self.speed * price_factor)


class Comparison(NamedTuple):
    ratio: float  # the time observed, over the time expected at this load
    solo_ratio: float  # the least that it could be with contention taken out
    score: float  # 0 as expected and 1 at the bar, with every doubt in the pod's favour
    doubt: float  # how much higher it would be without the doubts and the references' spread
    variance: float  # of the score
    guessed: bool  # its batch sizes are far from the references', so the ratios are rough


class ComputeBaseline:
    """What some references take for work like `own`, or NoComparisonError if they did none."""

    def __init__(
        self,
        own: Workload,
        references: Sequence[Workload],
        config: ModelConfig,
        slow_ratio: float,
        prices: Prices | None = None,
    ) -> None:
        self._config = config
        self._slow_ratio = slow_ratio
        scales = _input_scales(own, references) if config.variable_work else None
        self.inputs_unknown = config.variable_work and scales is None
        if scales is None:
            scales = dict.fromkeys(range(len(references)), 1.0)
        self.used = _fairest(own, references, scales, config)  # their places among those offered
        chosen = [references[index] for index in self.used]
        if not (prices := prices or Prices.of(chosen)):
            raise NoComparisonError("has no batch size in common")
        self.prices = prices
        located = {index: self._locate(references[index], s) for index, s in scales.items()}
        points = [point for index in self.used if (point := located[index])]
        if len(points) < quorum(len(chosen)):
            raise NoComparisonError("has no batch size in common")

        # Only figures are kept: the references themselves would outlive their windows.
        self._carried = Rows(3, len(chosen))
        for each in chosen:
            rate = 0.0 if capacity.saturated(each, config) else capacity.row_rate(each)
            self._carried.add(each.rows / each.requests, capacity.execution_seconds(each), rate)
        self._contention = median([each.likely_contention for each in chosen])
        self._contention_guessed = 2 * sum([c.contention is None for c in chosen]) > len(chosen)
        self._noise = median([each.noise or 0.0 for each in chosen])
        self._tapped = sum([bool(each.bytes_per_row) for each in chosen]) >= quorum(len(chosen))
        loads = [point.load for point in points]
        self._usual_load, self._top_load = median(loads), second_largest(loads)
        slowness = [-log(point.solo(self._contention)) for point in points]
        crowds = [p.load * (1 - references[i].device_share) for i in self.used if (p := located[i])]
        # The faster ones set the price, and may be so only because their GPUs are less crowded.
        faster = sorted(zip(slowness, crowds, strict=True))[: (len(points) + 1) // 2]
        self._neighbours_load = median_low([crowd for _, crowd in faster])
        own_slowness = -log(self._locate_own(own)[0].solo(self._contention))
        self._solo = exp(-faster_typical(slowness, own_slowness))
        self._slowdowns = Rows(2, len(points))  # each one's load, and its solo ratio
        for point in points:
            self._slowdowns.add(point.load, self._solo / point.solo(self._contention))
        self.bar = self._solo_bar([(references[i], p) for i in self.used if (p := located[i])])
        # Each reference's own slowdown on this baseline, or 0.
        self.ratios = array("d", [self._ratio(located.get(i)) for i in range(len(references))])

    def _locate(self, workload: Workload, input_scale: float) -> _Point | None:
        _, seconds, price = self.prices.known_part(workload.costs)
        return self._point(workload, input_scale * price / seconds) if seconds else None

    def _point(self, workload: Workload, speed: float) -> _Point:
        return _Point(speed * capacity.overlap(workload), speed)

    def _solo_bar(self, references: Sequence[tuple[Workload, _Point]]) -> float:
        """The solo ratio past which a pod is not one of the healthy references."""
        # Peers that are known to be slow do not show how healthy ones differ.
        healthy = [(w, point) for w, point in references if not (w.slowed or w.judged_slow)]
        references = healthy if 2 * len(healthy) > len(references) else references
        slowness = [-log(point.solo(self._contention)) for _, point in references]
        error = self._noise / sqrt(median([each.executions for each, _ in references]))
        least = limit.SOLO_SHARE * log(self._slow_ratio)
        most = max(limit.NEVER_NORMAL_GAP, least)
        if self.inputs_unknown and len(slowness) < limit.MIN_REFERENCES:
            return exp(most)
        gap = most if self.inputs_unknown else limit.GAP_SHARE * log(self._slow_ratio)
        return exp(min(max(least, healthy_range(slowness, gap, error)), most))

    def _ratio(self, point: _Point | None) -> float:
        return self._expected_speed(point.load) / point.speed if point else 0.0

    def _expected_speed(self, load: float) -> float:
        """0 at a load that the references could not carry."""
        speed = self._solo - self._contention * load
        return speed if speed > limit.CANNOT_CARRY * self._solo else 0.0

    def compare(self, own: Workload, *, allowance: float = 1.0) -> Comparison:
        """`allowance` is a slowdown that something else may explain."""
        point, at_best, guessed = self._locate_own(own)
        expected_speed = self._expected_speed(point.load)
        # With few executions, a load that differs from the references' may be only chance.
        chance = 1 + limit.LOAD_SIGMAS / sqrt(own.executions)
        load = min(max(self._usual_load, at_best.load / chance), at_best.load * chance)
        solo = self._solo - self._load_doubt(load, own)
        doubts = allowance * self._idle_doubt(load) * self._overlap_doubt(own, point)
        cautious = at_best.scaled(doubts)
        score = self._score(cautious, solo, self.bar)
        if not expected_speed and score < 1:
            times = point.load / self._usual_load
            raise NoComparisonError(f"has no load like this ({times:.2g}x the usual)")
        seen = point._replace(load=min(point.load, limit.FAR_LOAD_RATIO * self._top_load))
        likely = self._score(seen, self._solo, self._slow_ratio**limit.SOLO_SHARE)
        margin = max(self.bar, self._slow_ratio) - 1
        return Comparison(
            (expected_speed or limit.CANNOT_CARRY * self._solo) / point.speed,
            self._solo / at_best.solo(self._contention),
            score,
            max(likely - score, 0.0),
            (max(own.noise or 0.0, self._noise) / margin) ** 2 / own.executions,
            guessed,
        )

    def _score(self, point: _Point, solo: float, bar: float) -> float:
        """A pod must be slow both at its load and without contention, which magnifies any gap."""
        at_this_load = max(solo - self._contention * point.load, 0.0) / point.speed
        alone = solo / point.solo(self._contention)
        return min((at_this_load - 1) / (self._slow_ratio - 1), (alone - 1) / (bar - 1))

    def _locate_own(self, own: Workload) -> tuple[_Point, _Point, bool]:
        """Where it most likely is, where at best, and whether unknown batch sizes decide that."""
        count, seconds, price = self.prices.known_part(own.costs)
        if count == own.executions:
            point = self._point(own, price / seconds)
            return point, point, False
        likely, highest = self.prices.extrapolate(own.costs)
        point = self._point(own, likely / own.busy_seconds)
        # The batches of known sizes speak for the rest, unless the rest were slower beyond doubt.
        if count >= min(limit.MIN_EXECUTIONS, own.executions / 2):
            return point, self._point(own, min(price / seconds, highest / own.busy_seconds)), False
        doubt = 1.0 if self._falls_behind(own) else highest / likely
        return point, point.scaled(doubt), doubt > limit.NEAR_SIZE_RATIO

    def _falls_behind(self, own: Workload) -> bool:
        """Whether its large batches are a backlog: others carry as much in half the time each."""
        rows, seconds = own.rows / own.requests, capacity.execution_seconds(own)
        rate = limit.SATURATED_SHARE * capacity.row_rate(own)
        coping = [2 * r >= rows and 2 * s < seconds and n >= rate for r, s, n in self._carried]
        return capacity.always_busy(own, self._config) and sum(coping) >= min(2, len(coping))

    def _load_doubt(self, load: float, own: Workload) -> float:
        """The speed that a pod may lack at another load than its references', and be healthy."""
        # Past the loads that the references have met, executions at worst take turns.
        unseen = max(capacity.most_contention(own, self._config) - self._contention, 0.0)
        beyond = max(load - self._top_load, 0.0)
        crowded = max(load * (1 - own.device_share) - self._neighbours_load, 0.0)
        # A quiet pod gains from being so only if they really contend.
        quieter = max(self._usual_load - load, 0.0) if self._contention_guessed else 0.0
        untried = beyond * min(beyond / self._top_load, 1)
        return unseen * untried + limit.CROWDING * crowded + self._contention * quieter

    def _idle_doubt(self, load: float) -> float:
        """A GPU with little to do may lower its clocks, unless references as quiet show no loss."""
        if not self._config.on_gpu or load >= min(self._usual_load, limit.IDLE_CLOCK_LOAD):
            return 1.0
        rise = (limit.IDLE_CLOCK_DOUBT - 1) / limit.IDLE_CLOCK_LOAD
        bounds = [
            ratio * (1 + rise * max(min(their_load, limit.IDLE_CLOCK_LOAD) - load, 0.0))
            for their_load, ratio in self._slowdowns
        ]
        return max(min(bounds), 1.0)

    def _overlap_doubt(self, own: Workload, point: _Point) -> float:
        """Without the tap, TensorRT's times include the wait behind an instance's last execution.

        An execution waits when every instance is busy, for up to one execution's time.
        """
        if not self._config.overlaps or own.bytes_per_row:
            return 1.0
        instances = max(self._config.instance_count, 1)
        own_wait, usual_wait = [
            min(load * own.device_share / instances, 1.0) ** instances
            for load in (point.load, 0.0 if self._tapped else self._usual_load)
        ]
        return max((1 + own_wait) / (1 + usual_wait), 1.0)


def _input_scales(own: Workload, references: Sequence[Workload]) -> dict[int, float] | None:
    """By index, the references with inputs of about this pod's size, and their size over its.

    None where either side lacks the tap, which alone sees input sizes.
    """
    enough = min(2, len(references))
    sizes = {i: each.bytes_per_row for i, each in enumerate(references) if each.bytes_per_row}
    if not own.bytes_per_row or len(sizes) < enough:
        return None
    scales = {index: size / own.bytes_per_row for index, size in sizes.items()}
    alike = {i: s for i, s in scales.items() if max(s, 1 / s) <= limit.LIKE_INPUT_RATIO}
    if len(alike) < enough:
        raise NoComparisonError("gets no inputs of this size")
    return alike


def _fairest(
    own: Workload, references: Sequence[Workload], indexes: Collection[int], config: ModelConfig
) -> tuple[int, ...]:
    """Prefers references that were not overfull, and of those, ones that run its batch sizes."""
    sound = [i for i in indexes if not capacity.overfull(references[i], config)]
    if len(sound) >= min(max(len(indexes) / 2, 2), limit.MIN_REFERENCES):
        indexes = sound
    buckets = {cost.bucket for cost in own.costs}
    alike = [i for i in indexes if any(cost.bucket in buckets for cost in references[i].costs)]
    return tuple(alike if len(alike) >= quorum(len(indexes)) else indexes)
