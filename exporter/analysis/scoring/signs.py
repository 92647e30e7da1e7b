"""Follows the signs of trouble that can be read without comparable work.

A slow pod is the first to saturate in a burst, and then no peer's work is like its own. A sign
alone convicts no pod. It vouches for the time in which the score could not be taken.
"""

from collections.abc import Callable, Collection, Sequence
from statistics import median

from exporter.analysis.causes import NodeFault
from exporter.analysis.scoring.baselines import Comparison
from exporter.analysis.scoring.capacity import execution_seconds
from exporter.analysis.scoring.sustain import CLEAR_SCORE
from exporter.analysis.scoring.waiting import waits_longer
from exporter.analysis.verdict import Slowdown
from exporter.readings.config import ModelConfig
from exporter.readings.peers import Workload

NodeCheck = Callable[[Slowdown], NodeFault | None]  # what the GPU or the host shows of a cause


class SignClocks:
    """For how long each stage has shown a sign without a break."""

    def __init__(self, slice_seconds: float) -> None:
        self._longest_step = 2 * slice_seconds  # time without readings shows nothing
        self._updated_at = 0.0
        self.seconds: dict[str, float] = {}

    def update(self, stages: Collection[str], now: float) -> None:
        step, self._updated_at = now - self._updated_at, now
        running = self.seconds if step <= self._longest_step else {}
        self.seconds = {each: running[each] + step if each in running else 0.0 for each in stages}


def stages_with_signs(
    own: Workload,
    peers: Sequence[Workload],
    config: ModelConfig,
    seen: Comparison,
    node_fault: NodeCheck,
) -> list[str]:
    stages = []
    if peers and not _cleared("compute", seen) and node_fault(_as_measured(own, peers)):
        stages.append("compute")
    if not _cleared("queue", seen) and waits_longer(own, peers, config):
        stages.append("queue")
    return stages


def _cleared(stage: str, seen: Comparison) -> bool:
    """By the baseline that decides, or by being no worse than it ever was."""
    bars = (seen.deciding, 1.0), (seen.by_history, CLEAR_SCORE)
    return any(
        each and not each.masks(stage) and each.stages[stage].score < bar for each, bar in bars
    )


def _as_measured(own: Workload, peers: Sequence[Workload]) -> Slowdown:
    """Whatever the batch sizes: it only tells which of the node's readings could matter."""
    observed, usual = execution_seconds(own), median(map(execution_seconds, peers))
    return Slowdown("compute", "peers", observed / usual, observed, usual)
