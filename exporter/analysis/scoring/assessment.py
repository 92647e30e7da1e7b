"""One window against one set of references: every stage, and the score that they add up to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from exporter.analysis.scoring.compute import ComputeBaseline, ComputeComparison, NoComparisonError
from exporter.analysis.scoring.waiting import WaitComparison, compare_queue, compare_tail
from exporter.analysis.verdict import Slowdown
from exporter.readings.config import ModelConfig
from exporter.readings.peers import Workload

_LIKE_INPUT_RATIO = 1.25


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

    def slowdown(self, stage: str, baseline: str) -> Slowdown:
        observed, expected = (
            self.stages[stage].observed_seconds,
            self.stages[stage].expected_seconds,
        )
        return Slowdown(stage, baseline, observed / expected, observed, expected)


def assess(
    own: Workload, references: Sequence[Workload], config: ModelConfig, slow_ratio: float
) -> Assessment:
    """Raises NoComparisonError where the references did no work like this."""
    scales = input_scales(own, references) if config.variable_dims else None
    inputs_unknown = config.variable_dims and scales is None
    if scales is None:
        scales = dict.fromkeys(range(len(references)), 1.0)
    elif len(scales) < min(2, len(references)):
        raise NoComparisonError("gets no inputs of this size")

    alike = [references[index] for index in scales]
    compute = ComputeBaseline(alike, list(scales.values())).compare(own, config, slow_ratio)
    stages: dict[str, ComputeComparison | WaitComparison] = {"compute": compute}
    for name, compare in (("queue", compare_queue), ("tail", compare_tail)):
        if comparison := compare(own, alike, config):
            stages[name] = comparison
    return Assessment(compute, stages, list(scales), inputs_unknown)


def input_scales(own: Workload, references: Sequence[Workload]) -> dict[int, float] | None:
    """By index, the references with inputs of about this pod's size, and their size over its.

    None where either side lacks the tap, which alone sees input sizes.
    """
    sizes = {i: each.bytes_per_row for i, each in enumerate(references) if each.bytes_per_row}
    if not own.bytes_per_row or len(sizes) < min(2, len(references)):
        return None
    scales = {index: size / own.bytes_per_row for index, size in sizes.items()}
    return {i: s for i, s in scales.items() if 1 / _LIKE_INPUT_RATIO <= s <= _LIKE_INPUT_RATIO}
