"""Follows the signs of trouble that can be read without comparable work.

A slow pod is the first to saturate in a burst, and then no peer's work is like its own. A sign
alone convicts no pod. It vouches for the time in which the score could not be taken.
"""

from collections.abc import Callable, Sequence
from statistics import median

from exporter.analysis.scoring.assessment import Assessment
from exporter.analysis.scoring.capacity import execution_seconds
from exporter.analysis.scoring.waiting import waits_longer
from exporter.analysis.verdict import Slowdown
from exporter.readings.config import ModelConfig
from exporter.readings.peers import Workload

NodeFault = Callable[[Slowdown], bool]  # whether the GPU or the host shows a cause for this


def stages_with_signs(
    own: Workload,
    peers: Sequence[Workload],
    config: ModelConfig,
    deciding: Assessment | None,
    node_fault: NodeFault,
) -> list[str]:
    """A stage that this window clears has none."""
    stages = []
    if peers and _uncleared("compute", deciding) and node_fault(_as_measured(own, peers)):
        stages.append("compute")
    if _uncleared("queue", deciding) and waits_longer(own, peers, config):
        stages.append("queue")
    return stages


def _uncleared(stage: str, deciding: Assessment | None) -> bool:
    return deciding is None or deciding.masks(stage) or deciding.stages[stage].score >= 1


def _as_measured(own: Workload, peers: Sequence[Workload]) -> Slowdown:
    observed, usual = execution_seconds(own), median(map(execution_seconds, peers))
    return Slowdown("compute", "peers", observed / usual, observed, usual)
