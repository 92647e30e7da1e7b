"""One window against one set of references: every stage, and the score that they add up to."""

from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from math import log2
from statistics import median_low

from exporter.analysis.scoring import capacity
from exporter.analysis.scoring.compute import ComputeBaseline, ComputeComparison, NoComparisonError
from exporter.analysis.scoring.curve import CostCurve
from exporter.analysis.scoring.waiting import WaitComparison, compare_queue, compare_tail
from exporter.analysis.verdict import Slowdown
from exporter.readings.config import ModelConfig
from exporter.readings.peers import Workload

_LIKE_INPUT_RATIO = 1.25
_NOISE_SLICES = 12  # the spread of one sample of 16 is itself noisy
# A curve gives only the shape of the cost, which holds still, and learning it is the dearest
# step. It is kept for a while, except where the pod begins to look slow.
_MAX_CURVE_USES = 8
_FRESH_CURVE_SCORE = 0.7


@dataclass(frozen=True, slots=True)
class Assessment:
    compute: ComputeComparison
    stages: Mapping[str, ComputeComparison | WaitComparison]
    references: Sequence[int]  # which of those offered were used
    inputs_unknown: bool  # input sizes vary, and were not seen

    @property
    def score(self) -> float:
        return max([each.score for each in self.stages.values()])

    @property
    def stage(self) -> str:
        """The stage to blame. Slow compute lengthens the queue, and either lengthens the tail."""
        bar = min(self.score, 1.0)
        return next(name for name, each in self.stages.items() if each.score >= bar)

    @property
    def queue_score_beyond_compute(self) -> float:
        """With the bar raised in step with slower executions, which lengthen a bursty queue."""
        score = self.stages["queue"].score if "queue" in self.stages else 0.0
        return log2(1 + (2**score - 1) / max(self.compute.likely_ratio, 1.0))

    def masks(self, stage: str) -> bool:
        """Whether a slow stage of this name would go unseen in this window."""
        comparison = self.stages.get(stage)
        return comparison is None or comparison.masked

    def slowdown(self, stage: str, baseline: str) -> Slowdown:
        observed, expected = (
            self.stages[stage].observed_seconds,
            self.stages[stage].expected_seconds,
        )
        return Slowdown(stage, baseline, observed / expected, observed, expected)


class Assessor:
    """Holds window after window against one kind of reference, redoing only what has changed."""

    def __init__(self, slow_ratio: float) -> None:
        self._slow_ratio = slow_ratio
        self._curve: CostCurve | None = None
        self._curve_uses = 0
        self._noises: deque[float] = deque(maxlen=_NOISE_SLICES)
        self._baseline: ComputeBaseline | None = None
        self._made_from: tuple[list[Workload], list[float]] = [], []

    def assess(
        self, own: Workload, references: Sequence[Workload], config: ModelConfig
    ) -> Assessment:
        """Raises NoComparisonError where the references did no work like this."""
        scales = input_scales(own, references) if config.variable_work else None
        inputs_unknown = config.variable_work and scales is None
        if scales is None:
            scales = dict.fromkeys(range(len(references)), 1.0)
        elif len(scales) < min(2, len(references)):
            raise NoComparisonError("gets no inputs of this size")

        scales = {index: scales[index] for index in _steadiest(own, references, scales, config)}
        alike = [references[index] for index in scales]
        try:
            baseline = self._baseline_of(alike, list(scales.values()), config)
            self._noises.append(baseline.noise)
            compute = baseline.compare(own, config, median_low(self._noises), self._slow_ratio)
        except NoComparisonError:
            self._curve = None
            raise
        if compute.score >= _FRESH_CURVE_SCORE:
            self._curve = None
        stages: dict[str, ComputeComparison | WaitComparison] = {"compute": compute}
        for name, compare in (("queue", compare_queue), ("tail", compare_tail)):
            if comparison := compare(own, alike, config):
                stages[name] = comparison
        return Assessment(compute, stages, list(scales), inputs_unknown)

    def _baseline_of(
        self, references: list[Workload], scales: list[float], config: ModelConfig
    ) -> ComputeBaseline:
        if self._baseline and self._curve and self._made_from == (references, scales):
            return self._baseline
        if not self._curve or self._curve_uses >= _MAX_CURVE_USES:
            self._curve, self._curve_uses = CostCurve.learn(references), 0
        self._curve_uses += 1
        self._baseline = ComputeBaseline(references, scales, self._curve, config)
        self._made_from = references, scales
        return self._baseline


def _steadiest(
    own: Workload, references: Sequence[Workload], indexes: Collection[int], config: ModelConfig
) -> Collection[int]:
    """Leaves out references in a burst or at their limit, unless most are.

    The former look faster than they are, and the latter may be there for being slow.
    """

    def without(flaw: Callable[[Workload, ModelConfig], bool]) -> list[int]:
        rest = [index for index in indexes if not flaw(references[index], config)]
        return rest if len(rest) >= max(len(indexes) / 2, 2) else []

    # Near the device's limit, only others that are there too run this pod's batch sizes.
    at_limit = capacity.near_device_limit(own, own.contention)
    misleading = capacity.in_burst if at_limit else capacity.uneven
    indexes = without(misleading) or indexes
    return without(capacity.always_busy) or without(capacity.saturated) or indexes


def input_scales(own: Workload, references: Sequence[Workload]) -> dict[int, float] | None:
    """By index, the references with inputs of about this pod's size, and their size over its.

    None where either side lacks the tap, which alone sees input sizes.
    """
    sizes = {i: each.bytes_per_row for i, each in enumerate(references) if each.bytes_per_row}
    if not own.bytes_per_row or len(sizes) < min(2, len(references)):
        return None
    scales = {index: size / own.bytes_per_row for index, size in sizes.items()}
    return {i: s for i, s in scales.items() if 1 / _LIKE_INPUT_RATIO <= s <= _LIKE_INPUT_RATIO}
