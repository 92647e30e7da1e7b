"""Compares time per execution with the references', at equal batch size and offered load.

Each workload is reduced to a load (its arriving work a second, priced on the references' cost
curve) and a speed (that price over the time that it took). Adding back what contention costs at
that load gives its solo speed, in which a busy pod and a quiet one are alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, log, sqrt
from statistics import median, median_high
from typing import NamedTuple

from exporter.analysis.scoring import capacity
from exporter.analysis.scoring.curve import CostCurve
from exporter.analysis.scoring.robust import faster_typical, quorum, second_largest, sigma
from exporter.analysis.scoring.window import MIN_EXECUTIONS
from exporter.readings.config import ModelConfig
from exporter.readings.peers import Workload

SPREAD_SIGMAS = 3.0
# Contention magnifies small differences between GPUs. Without it, this much of the slow ratio
# (on a log scale) must remain.
_SOLO_SHARE = 0.9
_DISCORD = 0.2  # a sigma past which even a doubled time could pass for normal
_NOTABLE_DOUBT = 1.04
_NEVER_NORMAL = 2.0
_FAR_LOAD = 1.25
_ENOUGH_KNOWN_EXECUTIONS = 50
_MOSTLY = 0.9
_CLEARLY_MORE = 1.2
_NEARLY_IDLE_LOAD = 0.05
_IDLE_CLOCK_SLOWDOWN = 1.7
_CANNOT_CARRY = 0.1  # of their solo speed: all that the references would have left at this load


class NoComparisonError(Exception):
    """The references offer no comparable work. The message ends "its baseline ..."."""


class _Point(NamedTuple):
    load: float
    speed: float

    def solo(self, contention: float) -> float:
        return self.speed + contention * self.load

    def scaled(self, price_factor: float) -> "_Point":
        return _Point(self.load * price_factor, self.speed * price_factor)


@dataclass(frozen=True, slots=True)
class ComputeComparison:
    observed_seconds: float
    expected_seconds: float
    score: float
    own: _Point
    usual: _Point
    contention: float
    least_solo_ratio: float  # with every doubt in the pod's favour
    noise: float  # one sigma of the references' solo speeds, on a log scale
    doubtful: bool  # closer references might well give another score
    masked: bool  # a score under 1 does not clear the pod: doubts or its load may hold it down
    reference_ratios: tuple[float | None, ...]

    @property
    def likely_ratio(self) -> float:
        return self.solo_ratio(self.contention)

    def solo_ratio(self, contention: float) -> float:
        """The slowdown that is left once this much contention is taken out."""
        return self.usual.solo(contention) / self.own.solo(contention)


class ComputeBaseline:
    """`input_scales` is each reference's input size over this pod's, or 1."""

    def __init__(
        self,
        references: Sequence[Workload],
        input_scales: Sequence[float],
        curve: CostCurve,
        config: ModelConfig,
    ) -> None:
        self._references = references
        self._config = config
        self._curve = curve
        self._points = [
            self._locate(each, scale) for each, scale in zip(references, input_scales, strict=True)
        ]
        points = [point for point in self._points if point]
        if len(points) < quorum(len(references)):
            raise NoComparisonError("has no batch size in common")

        self._contention, self._contention_error = _typical_contention(references)
        slowness = [-log(point.solo(self._contention)) for point in points]
        self._solo = exp(-faster_typical(slowness))
        self._best_solo = exp(-min(slowness))
        self.noise = sigma(slowness)
        self._usual_load = median([point.load for point in points])
        self._top_load = second_largest([point.load for point in points])
        self._usual_executions = median([each.executions for each in references])
        self._input_doubt = exp(abs(log(median_high(input_scales))))

    def _locate(self, workload: Workload, input_scale: float) -> _Point | None:
        known = self._curve.known_part(workload.costs)
        return self._point(workload, input_scale / known.pace) if known.executions else None

    def _point(self, workload: Workload, speed: float) -> _Point:
        return _Point(speed * capacity.overlap(workload, self._config), speed)

    def compare(
        self, own: Workload, config: ModelConfig, usual_noise: float, slow_ratio: float
    ) -> ComputeComparison:
        point, at_best = self._locate_own(own, config)
        cautious = at_best.scaled(self._input_doubt * self._idle_doubt(point, config))
        size_doubt = at_best.solo(self._contention) / point.solo(self._contention)
        doubt = cautious.solo(self._contention) / point.solo(self._contention)
        cautious_solo = self._solo - self._load_doubt(at_best.load, own, config)

        # A window with fewer executions than the references' is noisier than theirs.
        scarcity = sqrt(max(self._usual_executions / own.executions, 1.0))
        noise = min(usual_noise * scarcity, usual_noise + 0.5 / sqrt(own.executions))
        score = self._score(cautious, cautious_solo, noise, slow_ratio)
        likely_score = self._score(point, self._solo, noise, slow_ratio)
        if score < 1 and likely_score >= max(1.5 * score, 1):
            raise NoComparisonError(self._unlike(point, size_doubt))
        if score < 1:
            self._check_it_can_clear(point, slow_ratio)

        expected_speed = self._expected_speed(point.load)
        observed = capacity.execution_seconds(own)
        doubtful = doubt * self._solo > _NOTABLE_DOUBT * cautious_solo
        flattered = doubtful and capacity.near_device_limit(own, self._contention)
        return ComputeComparison(
            observed_seconds=observed,
            expected_seconds=observed
            * point.speed
            / (expected_speed or _CANNOT_CARRY * self._solo),
            score=score,
            own=point,
            usual=_Point(self._usual_load, self._solo - self._contention * self._usual_load),
            contention=self._contention,
            least_solo_ratio=max(cautious_solo, 0.0) / cautious.solo(self._contention),
            noise=noise,
            doubtful=doubtful,
            masked=likely_score >= 1 or flattered,
            reference_ratios=tuple([self._ratio(each) for each in self._points]),
        )

    def _check_it_can_clear(self, point: _Point, slow_ratio: float) -> None:
        """A low score means nothing where the references could excuse any time at all."""
        if self.noise > _DISCORD and self._best_solo > slow_ratio * point.solo(self._contention):
            raise NoComparisonError("is too scattered to tell")
        at_top_load = self._solo - self._contention * self._top_load
        far_beyond = point.load > _FAR_LOAD * self._top_load
        expected_speed = self._expected_speed(point.load)
        if not expected_speed or (far_beyond and at_top_load > slow_ratio * point.speed):
            raise NoComparisonError(self._unlike(point, 1.0))
        if expected_speed > max(_NEVER_NORMAL, slow_ratio) * point.speed:
            raise NoComparisonError("is too near its limit at this load to tell")

    def _unlike(self, point: _Point, size_doubt: float) -> str:
        if size_doubt > _NOTABLE_DOUBT:
            return "runs no batches of this size"
        if self._input_doubt > _NOTABLE_DOUBT:
            return "gets no inputs of this size"
        return f"has no load like this ({point.load / self._usual_load:.2g}x the usual)"

    def _locate_own(self, own: Workload, config: ModelConfig) -> tuple[_Point, _Point]:
        """Where it most likely is, and where at best: unknown batch sizes may be dearer."""
        known = self._curve.known_part(own.costs)
        if known.seconds >= _MOSTLY * own.busy_seconds:
            point = self._point(own, 1 / known.pace)
            return point, point
        price = self._curve.extrapolate(own.costs)
        point = self._point(own, price.likely / own.busy_seconds)
        # The batches of known sizes speak for the rest, unless the rest were slower beyond doubt.
        enough = max(min(_ENOUGH_KNOWN_EXECUTIONS, own.executions / 2), MIN_EXECUTIONS)
        if known.executions >= enough:
            fastest = price.at_most / own.busy_seconds
            return point, self._point(own, min(1 / known.pace, fastest))
        if self._others_cope(own, config):
            return point, point
        return point, point.scaled(price.at_most / price.likely)

    def _others_cope(self, own: Workload, config: ModelConfig) -> bool:
        """Whether this pod's large batches are a backlog that the references do not build up."""
        if not capacity.always_busy(own, config):
            return False
        coping = sum(
            _keeps_up(each, own, config)
            and capacity.execution_seconds(each) < capacity.execution_seconds(own) / 2
            for each in self._references
        )
        return coping >= min(2, len(self._references))

    def _load_doubt(self, load: float, own: Workload, config: ModelConfig) -> float:
        """How much more speed this load might cost than the measured contention says."""
        if load < self._usual_load:
            return min(self._contention_error, self._contention) * (self._usual_load - load)
        unseen = max(_most_contention(own, config) - self._contention, 0.0)
        doubt = min(self._contention_error, max(unseen, self._contention / 4))
        # Past the references' loads, a limit that they never met may set in.
        beyond = max(load - self._top_load, 0.0)
        return doubt * (load - self._usual_load) + unseen * beyond * min(beyond / self._top_load, 1)

    def _idle_doubt(self, point: _Point, config: ModelConfig) -> float:
        """A GPU with next to nothing to do drops its clocks."""
        idle = point.load < min(_NEARLY_IDLE_LOAD, self._usual_load / 5)
        return _IDLE_CLOCK_SLOWDOWN if idle and on_gpu(config) else 1.0

    def _score(self, point: _Point, solo: float, noise: float, slow_ratio: float) -> float:
        expected_speed = solo - self._contention * point.load
        if expected_speed <= point.speed:
            return 0.0
        large = log(expected_speed / point.speed) / log(slow_ratio)
        spread = max(SPREAD_SIGMAS * noise, _SOLO_SHARE * log(slow_ratio))
        return min(large, log(solo / point.solo(self._contention)) / spread)

    def _expected_speed(self, load: float) -> float | None:
        speed = self._solo - self._contention * load
        return speed if speed > _CANNOT_CARRY * self._solo else None

    def _ratio(self, point: _Point | None) -> float | None:
        speed = point and self._expected_speed(point.load)
        return speed / point.speed if point and speed else None


def on_gpu(config: ModelConfig) -> bool:
    return any(device != "cpu" for group in config.groups for device in group.devices)


def _keeps_up(reference: Workload, own: Workload, config: ModelConfig) -> bool:
    """It carries what this pod is offered, or has carried clearly more than this pod can finish."""
    if own.rows / own.requests > 2 * reference.rows / reference.requests:
        return False
    carried = 0.0 if config.variable_work else reference.best_row_rate  # past rows may be shorter
    return carried >= _CLEARLY_MORE * own.rows / own.seconds or (
        capacity.row_rate(reference) >= 0.9 * capacity.row_rate(own)
        and not capacity.saturated(reference, config)
    )


def _typical_contention(references: Sequence[Workload]) -> tuple[float, float]:
    """The references' contention, and how far off it might be."""
    measured = [each.contention for each in references if each.contention is not None]
    if len(measured) < 2:
        return 0.0, 0.5
    typical = median(measured)
    standard_error = max(1.25 * sigma(measured), 0.05) / sqrt(len(measured))
    return typical, 2 * standard_error + 0.1 * typical


def _most_contention(own: Workload, config: ModelConfig) -> float:
    """At worst, overlapping executions take turns. A lone instance can still meet the power cap."""
    devices = {device for group in config.groups for device in group.devices}
    if config.instance_count > len(devices) or own.device_share < 0.9:
        return 1.0
    return 0.5 if on_gpu(config) else 0.0
