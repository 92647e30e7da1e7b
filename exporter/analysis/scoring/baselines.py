"""Holds a workload against its peers and its own past, and says whose word counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from exporter.analysis.scoring.assessment import Assessment, Assessor
from exporter.analysis.scoring.compute import NoComparisonError
from exporter.analysis.scoring.history import History
from exporter.analysis.scoring.inputs import ScoringSettings
from exporter.analysis.scoring.sustain import CLEAR_SCORE
from exporter.analysis.scoring.waiting import waits_longer
from exporter.readings.config import ModelConfig
from exporter.readings.peers import Workload

BLIND_SLOW_RATIO = 2.0  # where inputs vary in size and nothing sees by how much
SAME_SCORE = CLEAR_SCORE / 2
_AGREEING_RATIO = 1.1
# Of a sample: where a third of a fleet is slow, half of a sample often is.
_FLEET_WIDE_SHARE = 2 / 3


@dataclass(frozen=True, slots=True)
class Comparison:
    """One window against both baselines."""

    assessments: dict[str, Assessment] = field(default_factory=dict)  # `peers` and `history`
    baseline: str | None = None  # the one that decides
    peer_gap: str = ""
    history_gap: str = ""
    held_back: str = ""  # why a high score may not become `slow`
    regression_score: float | None = None  # against its own past, while it agrees with its peers

    @property
    def by_peers(self) -> Assessment | None:
        return self.assessments.get("peers")

    @property
    def by_history(self) -> Assessment | None:
        return self.assessments.get("history")

    @property
    def deciding(self) -> Assessment | None:
        return self.assessments[self.baseline] if self.baseline else None

    @property
    def slowed(self) -> bool:
        return bool(self.by_history and self.by_history.score >= CLEAR_SCORE)

    @property
    def always_slow(self) -> bool:
        """Slow beside its peers, and no slower than it ever was."""
        return bool(self.by_peers and self.by_peers.score >= 1 and _unchanged(self.by_history))


class Baselines:
    """Peers decide wherever they can. History decides where they say too little or nothing."""

    def __init__(self, settings: ScoringSettings, history: History) -> None:
        self._slow_ratio = settings.slow_ratio
        self._history = history
        self._by_peers = Assessor(settings.slow_ratio)
        self._by_history = Assessor(settings.slow_ratio)
        self._usual_peer_ratio = 1.0
        self._peers_slowed_too = False

    def compare(self, own: Workload, peers: Sequence[Workload], config: ModelConfig) -> Comparison:
        by_peers, peer_gap = _assess(self._by_peers, own, peers, config)
        by_history, history_gap = _assess(self._by_history, own, self._history.like(own), config)
        assessments = {
            name: each for name, each in (("peers", by_peers), ("history", by_history)) if each
        }
        baseline = self._baseline(by_peers, by_history, has_peers=bool(peers))
        if by_peers and _unchanged(by_history):
            self._usual_peer_ratio = max(by_peers.compute.likely_ratio, 1.0)
        regression_score = self._regression_score(by_peers, by_history)
        held_back = self._held_back(assessments, baseline, own, peers, config) if baseline else ""
        return Comparison(assessments, baseline, peer_gap, history_gap, held_back, regression_score)

    def _baseline(
        self, by_peers: Assessment | None, by_history: Assessment | None, *, has_peers: bool
    ) -> str | None:
        if not by_history:
            return "peers" if by_peers else None
        if not by_peers:  # being no slower than before does not clear a pod that was born slow
            return None if has_peers and by_history.score < CLEAR_SCORE else "history"
        # Peers too unlike or too spread out to convict it can still show that it slowed alone.
        alone = self._fallen_behind(by_peers) >= self._slow_ratio and by_history.compute.score >= 1
        # Peers that are too quiet to judge its queue do not clear it.
        queues = by_history.score >= 1 and by_history.stage == "queue" and by_peers.masks("queue")
        return "history" if by_peers.score < 1 and (alone or queues) else "peers"

    def _fallen_behind(self, by_peers: Assessment) -> float:
        return by_peers.compute.likely_ratio / self._usual_peer_ratio

    def _regression_score(
        self, by_peers: Assessment | None, by_history: Assessment | None
    ) -> float | None:
        if not (by_peers and by_history):
            return None
        agrees = by_peers.score < CLEAR_SCORE and self._fallen_behind(by_peers) < _AGREEING_RATIO
        self._peers_slowed_too = agrees and by_history.score >= CLEAR_SCORE
        return by_history.score if agrees else 0.0

    def _held_back(
        self,
        assessments: Mapping[str, Assessment],
        baseline: str,
        own: Workload,
        peers: Sequence[Workload],
        config: ModelConfig,
    ) -> str:
        deciding = assessments[baseline]
        by_peers, by_history = assessments.get("peers"), assessments.get("history")
        blind = deciding.inputs_unknown and deciding.stage == "compute"
        if blind and (not by_peers or by_peers.compute.least_solo_ratio < BLIND_SLOW_RATIO):
            return "longer inputs could explain it"
        if by_peers and len(by_peers.references) < 2 and not (by_history and by_history.score >= 1):
            return "one peer's word is not enough"
        if not by_peers and self._peers_slowed_too:
            return "its peers had slowed as much when it was last compared with them"
        queue_by_history = baseline == "history" and deciding.stage == "queue"
        if by_peers and queue_by_history and not waits_longer(own, peers, config):
            return "its peers' requests wait about as long"
        unchecked = not by_peers or queue_by_history
        if unchecked and sum([each.slowed for each in peers]) > _FLEET_WIDE_SHARE * len(peers):
            return "most of its peers have slowed too"
        return ""


def _unchanged(by_history: Assessment | None) -> bool:
    return bool(by_history and not by_history.compute.doubtful and by_history.score < SAME_SCORE)


def _assess(
    assessor: Assessor, own: Workload, references: Sequence[Workload], config: ModelConfig
) -> tuple[Assessment | None, str]:
    """An assessment, or why references that exist could not be used."""
    try:
        return (assessor.assess(own, references, config) if references else None), ""
    except NoComparisonError as gap:
        return None, str(gap)
