"""Weighs the two baselines over time, and says what state a model's workload is in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from exporter.analysis.scoring.assessment import Assessment, Assessor
from exporter.analysis.scoring.capacity import always_busy, uneven
from exporter.analysis.scoring.compute import NoComparisonError
from exporter.analysis.scoring.history import History
from exporter.analysis.scoring.inputs import ScoringSettings
from exporter.analysis.scoring.sustain import CLEAR_SCORE, Sustain
from exporter.analysis.scoring.warming import Warming
from exporter.analysis.verdict import PodState, Slowdown
from exporter.readings.config import ModelConfig
from exporter.readings.peers import Workload

BLIND_SLOW_RATIO = 2.0  # where inputs vary in size and nothing sees by how much
_FASTER_THAN_HISTORY = 0.93
_AGREEING_RATIO = 1.1
# Of a sample: where a third of a fleet is slow, half of a sample often is.
_FLEET_WIDE_SHARE = 2 / 3
_SAME_SCORE = CLEAR_SCORE / 2


class Context(NamedTuple):
    """What is known from outside the workloads."""

    excuse: str  # something harmless that could explain a slowdown
    node_fault: Callable[[Slowdown], bool]  # whether the GPU or the host shows a cause for this


@dataclass(frozen=True, slots=True)
class Judgement:
    state: PodState
    baseline: str | None = None  # the one that decided
    assessments: dict[str, Assessment] = field(default_factory=dict)  # by baseline
    peer_gap: str = ""
    history_gap: str = ""
    held_back: str = ""  # why this is not allowed to become `slow`
    regressed: bool = False  # slower than its own past, though not than its peers
    mid_life: bool = False  # it has been seen running at the proper speed

    @property
    def deciding(self) -> Assessment | None:
        return self.assessments[self.baseline] if self.baseline else None

    @property
    def slowed(self) -> bool:
        return "history" in self.assessments and self.assessments["history"].score >= CLEAR_SCORE


class Judge:
    """Peers decide wherever they can. History decides for a pod that they say nothing about."""

    def __init__(self, settings: ScoringSettings, warming: Warming) -> None:
        self._settings = settings
        self._warming = warming
        self._history = History(settings)
        self._by_peers = Assessor(settings.slow_ratio)
        self._by_history = Assessor(settings.slow_ratio)
        self._slow = Sustain(settings)
        self._beyond_warm_up = Sustain(settings)
        self._regression = Sustain(settings)
        self._blamed_stage = "compute"
        self._flagged = False  # unlike `_slow`, it lasts through any time without a baseline
        self._usual_peer_ratio = 1.0
        self._peers_slowed_too = False
        self._was_healthy = False
        self._faster_at: float | None = None

    def no_traffic(self, now: float) -> Judgement:
        self._slow.update(None, now)
        self._beyond_warm_up.update(None, now)
        self._regression.update(None, now)
        state = PodState.SLOW if self._slow.holds else PodState.UNSCORED
        return Judgement(state, mid_life=self._was_healthy)

    def judge(
        self,
        own: Workload,
        peers: Sequence[Workload],
        config: ModelConfig,
        now: float,
        context: Context,
    ) -> Judgement:
        by_peers, peer_gap = _assess(self._by_peers, own, peers, config)
        by_history, history_gap = _assess(self._by_history, own, self._history.like(own), config)
        assessments = {
            name: each for name, each in (("peers", by_peers), ("history", by_history)) if each
        }
        baseline = self._baseline(by_peers, by_history, has_peers=bool(peers))
        deciding = assessments[baseline] if baseline else None

        if by_peers and _unchanged(by_history):
            self._usual_peer_ratio = max(by_peers.compute.likely_ratio, 1.0)
        self._follow_regression(by_peers, by_history, now)
        bursty = uneven(own, config)
        crowded = bursty or always_busy(own, config)
        speeding_up = self._speeding_up(by_peers, by_history, now, crowded=crowded)
        held_back = context.excuse or self._held_back(deciding, by_peers, by_history, peers)
        if deciding and deciding.score >= 1:
            self._blamed_stage = deciding.stage
        if deciding and held_back:
            self._beyond_warm_up.update(0.0, now)
            self._slow.doubt(deciding.score, now)
        elif not deciding or self._masked(deciding):
            self._beyond_warm_up.hidden(now)
            self._slow.hidden(now)
        else:
            self._beyond_warm_up.update(_beyond_warm_up(assessments, context), now)
            warming = speeding_up and not self._beyond_warm_up.holds
            # A pod's own figure for contention is too rough to convict it at an unfamiliar load.
            unfamiliar = bool(peer_gap) and deciding.compute.doubtful
            self._slow.update(deciding.score, now, may_hold=not (warming or unfamiliar))
        if self._slow.holds and by_peers and by_peers.score >= 1 and _unchanged(by_history):
            self._history.forget()  # it was learnt before any peer could show it to be slow
            self._was_healthy = False
        if deciding and (self._slow.rising or deciding.score < CLEAR_SCORE):
            self._flagged = self._slow.rising
        if not self._flagged and all(each.score < CLEAR_SCORE for each in assessments.values()):
            self._history.offer(own, now, unlike=bool(history_gap), uneven=bursty)

        state = self._state(deciding, speeding_up and not self._beyond_warm_up.rising)
        self._was_healthy |= bool(deciding and deciding.score < _SAME_SCORE)
        return Judgement(
            state,
            baseline,
            assessments,
            peer_gap,
            history_gap,
            held_back if state is PodState.SUSPECT else "",
            self._regression.holds and state is not PodState.SLOW,
            self._was_healthy,
        )

    def _baseline(
        self, by_peers: Assessment | None, by_history: Assessment | None, *, has_peers: bool
    ) -> str | None:
        if not by_history:
            return "peers" if by_peers else None
        if not by_peers:  # being no slower than before does not clear a pod that was born slow
            return None if has_peers and by_history.score < CLEAR_SCORE else "history"
        # Peers too unlike or too spread out to convict it can still show that it slowed alone.
        alone = self._fallen_behind(by_peers) >= self._settings.slow_ratio
        return "history" if alone and by_peers.score < 1 <= by_history.compute.score else "peers"

    def _fallen_behind(self, by_peers: Assessment) -> float:
        return by_peers.compute.likely_ratio / self._usual_peer_ratio

    def _masked(self, deciding: Assessment) -> bool:
        """Whether a low score may only mean that this window cannot show the trouble."""
        low = deciding.score < (CLEAR_SCORE if self._slow.holds else 1)
        return low and self._slow.rising and deciding.masks(self._blamed_stage)

    def _follow_regression(
        self, by_peers: Assessment | None, by_history: Assessment | None, now: float
    ) -> None:
        if not (by_peers and by_history):
            self._regression.update(None, now)
            return
        agrees = by_peers.score < CLEAR_SCORE and self._fallen_behind(by_peers) < _AGREEING_RATIO
        self._peers_slowed_too = agrees and by_history.score >= CLEAR_SCORE
        self._regression.update(by_history.score if agrees else 0.0, now)

    def _speeding_up(
        self,
        by_peers: Assessment | None,
        by_history: Assessment | None,
        now: float,
        *,
        crowded: bool,
    ) -> bool:
        if by_history and self._warming.young(now):
            compute = by_history.compute
            if not compute.doubtful and compute.likely_ratio < _FASTER_THAN_HISTORY:
                self._history.forget()  # it was learnt while the model was still cold
                self._faster_at = now
        gains_on_itself = (
            self._faster_at is not None and now - self._faster_at < self._settings.window
        )
        gains_on_peers = by_peers is not None and self._warming.speeding_up(
            by_peers.compute, now, crowded=crowded
        )
        return gains_on_itself or gains_on_peers

    def _held_back(
        self,
        deciding: Assessment | None,
        by_peers: Assessment | None,
        by_history: Assessment | None,
        peers: Sequence[Workload],
    ) -> str:
        blind = deciding and deciding.inputs_unknown and deciding.stage == "compute"
        if blind and (not by_peers or by_peers.compute.least_solo_ratio < BLIND_SLOW_RATIO):
            return "longer inputs could explain it"
        if by_peers and len(by_peers.references) < 2 and not (by_history and by_history.score >= 1):
            return "one peer's word is not enough"
        if not by_peers and self._peers_slowed_too:
            return "its peers had slowed as much when it was last compared with them"
        if not by_peers and sum([each.slowed for each in peers]) > _FLEET_WIDE_SHARE * len(peers):
            return "most of its peers have slowed too"
        return ""

    def _state(self, deciding: Assessment | None, speeding_up: bool) -> PodState:
        if self._slow.holds:
            return PodState.SLOW
        if speeding_up and not (deciding and deciding.score < _SAME_SCORE and self._was_healthy):
            return PodState.WARMING
        if not deciding:
            return PodState.UNSCORED
        suspect = self._slow.rising and deciding.score >= CLEAR_SCORE
        return PodState.SUSPECT if suspect else PodState.HEALTHY


def _beyond_warm_up(assessments: Mapping[str, Assessment], context: Context) -> float:
    """The score of what no cold model does: break a node, idle with a queue, or grow slower."""
    scores = [each.queue_score_beyond_compute for each in assessments.values()]
    if by_history := assessments.get("history"):
        scores.append(by_history.compute.score)
    for baseline, each in assessments.items():
        if each.score >= CLEAR_SCORE and context.node_fault(each.slowdown(each.stage, baseline)):
            scores.append(each.score)
    return max(scores)


def _unchanged(by_history: Assessment | None) -> bool:
    return bool(by_history and not by_history.compute.doubtful and by_history.score < _SAME_SCORE)


def _assess(
    assessor: Assessor, own: Workload, references: Sequence[Workload], config: ModelConfig
) -> tuple[Assessment | None, str]:
    """An assessment, or why references that exist could not be used."""
    try:
        return (assessor.assess(own, references, config) if references else None), ""
    except NoComparisonError as gap:
        return None, str(gap)
