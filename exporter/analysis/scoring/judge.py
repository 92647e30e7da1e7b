"""Follows a model's comparisons over time, and says what state it is in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from exporter.analysis.causes import NodeFault
from exporter.analysis.scoring.assessment import Assessment
from exporter.analysis.scoring.baselines import SAME_SCORE, Baselines, Comparison
from exporter.analysis.scoring.capacity import always_busy, uneven
from exporter.analysis.scoring.history import History
from exporter.analysis.scoring.inputs import ScoringSettings
from exporter.analysis.scoring.signs import NodeCheck, SignClocks, stages_with_signs
from exporter.analysis.scoring.sustain import CLEAR_SCORE, Sustain
from exporter.analysis.scoring.warming import Warming
from exporter.analysis.verdict import PodState, Slowdown
from exporter.readings.config import ModelConfig
from exporter.readings.peers import Workload

_FASTER_THAN_HISTORY = 0.93


class Context(NamedTuple):
    """What is known from outside the workloads."""

    excuse: str  # something harmless that could explain a slowdown
    node_fault: NodeCheck


@dataclass(frozen=True, slots=True)
class Judgement:
    state: PodState
    comparison: Comparison = field(default_factory=Comparison)
    held_back: str = ""  # why this is not allowed to become `slow`
    regressed: bool = False  # slower than its own past, though not than its peers
    mid_life: bool = False  # it has been seen running at the proper speed
    blamed: Slowdown | None = None  # what last scored 1 or more
    overdue: bool = False  # still speeding up, but too far behind for that to excuse it


class Judge:
    def __init__(self, settings: ScoringSettings, warming: Warming) -> None:
        self._settings = settings
        self._warming = warming
        self._history = History(settings)
        self._baselines = Baselines(settings, self._history)
        self._slow = Sustain(settings)
        self._beyond_warm_up = Sustain(settings)
        self._regression = Sustain(settings)
        self._signs = SignClocks(settings.slice_seconds)
        self._blamed: Slowdown | None = None
        self._flagged = False  # unlike `_slow`, it lasts through any time without a baseline
        self._overdue = False
        self._was_healthy = False
        self._faster_at: float | None = None

    def no_traffic(self, now: float) -> Judgement:
        self._slow.update(None, now)
        self._beyond_warm_up.update(None, now)
        self._regression.update(None, now)
        self._signs.update((), now)
        state = PodState.SLOW if self._slow.holds else PodState.UNSCORED
        return Judgement(state, mid_life=self._was_healthy, blamed=self._blamed)

    def judge(
        self,
        own: Workload,
        peers: Sequence[Workload],
        config: ModelConfig,
        now: float,
        context: Context,
    ) -> Judgement:
        seen = self._baselines.compare(own, peers, config)
        deciding, held_back = seen.deciding, context.excuse or seen.held_back
        is_uneven = uneven(own, config)
        speeding_up = self._speeding_up(seen, now, crowded=is_uneven or always_busy(own, config))
        self._overdue = speeding_up and (
            self._warming.overdue(peers, now) or (self._overdue and self._slow.holds)
        )
        warming = speeding_up and not self._overdue
        self._regression.update(seen.regression_score, now)
        self._run_clocks(seen, context, now, warming=warming)
        signs = stages_with_signs(own, peers, config, seen, context.node_fault)
        self._follow_signs(() if held_back else signs, deciding, context, now)
        self._keep_history(own, seen, now, is_uneven=is_uneven)

        state = self._state(deciding, warming and not self._beyond_warm_up.rising)
        self._was_healthy |= bool(deciding and deciding.score < SAME_SCORE)
        return Judgement(
            state,
            seen,
            held_back if state is PodState.SUSPECT else "",
            self._regression.holds and state is not PodState.SLOW,
            self._was_healthy,
            self._blamed,
            self._overdue,
        )

    def _run_clocks(self, seen: Comparison, context: Context, now: float, *, warming: bool) -> None:
        deciding = seen.deciding
        if deciding and seen.baseline and deciding.score >= 1:
            self._blame(deciding, seen.baseline)
        if deciding and (context.excuse or seen.held_back):
            self._beyond_warm_up.update(0.0, now)
            self._slow.doubt(deciding.score, now)
        elif not deciding or self._masked(deciding, seen.by_history):
            self._beyond_warm_up.hidden(now)
            self._slow.hidden(now)
        else:
            self._beyond_warm_up.update(self._score_beyond_warm_up(seen, context, now), now)
            only_cold = warming and not self._beyond_warm_up.holds
            # A pod's own figure for contention is too rough to convict it at an unfamiliar load.
            unfamiliar = bool(seen.peer_gap) and deciding.compute.doubtful
            self._slow.update(deciding.score, now, may_hold=not (only_cold or unfamiliar))

    def _blame(self, deciding: Assessment, baseline: str) -> None:
        """A doubtful figure does not replace one from the same spell."""
        known = self._slow.rising and self._blamed and self._blamed.stage == deciding.stage
        if not (known and deciding.stage == "compute" and deciding.compute.doubtful):
            self._blamed = deciding.slowdown(deciding.stage, baseline)

    def _follow_signs(
        self, stages: Sequence[str], deciding: Assessment | None, context: Context, now: float
    ) -> None:
        looks_healthy = deciding and deciding.score < CLEAR_SCORE and not self._slow.rising
        self._signs.update(() if looks_healthy else stages, now)
        blamed = self._blamed
        if blamed and blamed.stage in self._signs.seconds and not self._fades(blamed, context, now):
            self._slow.vouch(self._signs.seconds[blamed.stage], now)

    def _fades(self, slowdown: Slowdown, context: Context, now: float) -> bool:
        """No cold model causes a sign. But a fault may cost little, and a warm-up all the rest."""
        fading = slowdown.stage == "compute" and self._warming.fading(now)
        return fading and context.node_fault(slowdown) is not NodeFault.COSTLY

    def _score_beyond_warm_up(self, seen: Comparison, context: Context, now: float) -> float:
        """The score of what no cold model does: break a node, idle with a queue, or grow slower."""
        scores = [each.queue_score_beyond_compute for each in seen.assessments.values()]
        if seen.by_history:
            scores.append(seen.by_history.compute.score)
        for baseline, each in seen.assessments.items():
            if each.score >= CLEAR_SCORE:
                slowdown = each.slowdown(each.stage, baseline)
                if context.node_fault(slowdown) and not self._fades(slowdown, context, now):
                    scores.append(each.score)
        return max(scores)

    def _masked(self, deciding: Assessment, by_history: Assessment | None) -> bool:
        """Whether a low score may only mean that this window cannot show the trouble."""
        low = deciding.score < (CLEAR_SCORE if self._slow.holds else 1)
        if not (low and self._slow.rising and self._blamed):
            return False
        disputed = deciding.compute.doubtful and by_history is not None and by_history.score >= 1
        return disputed or deciding.masks(self._blamed.stage)

    def _keep_history(
        self, own: Workload, seen: Comparison, now: float, *, is_uneven: bool
    ) -> None:
        if self._slow.holds and seen.always_slow:
            self._history.forget()  # it was learnt before any peer could show it to be slow
            self._was_healthy = False
        if seen.deciding and (self._slow.rising or seen.deciding.score < CLEAR_SCORE):
            self._flagged = self._slow.rising
        if not self._flagged and all(e.score < CLEAR_SCORE for e in seen.assessments.values()):
            self._history.offer(own, now, unlike=bool(seen.history_gap), uneven=is_uneven)

    def _speeding_up(self, seen: Comparison, now: float, *, crowded: bool) -> bool:
        if seen.by_history and self._warming.young(now):
            compute = seen.by_history.compute
            if not compute.doubtful and compute.likely_ratio < _FASTER_THAN_HISTORY:
                self._history.forget()  # it was learnt while the model was still cold
                self._faster_at = now
        gains_on_itself = (
            self._faster_at is not None and now - self._faster_at < self._settings.window
        )
        arrived = self._was_healthy and seen.deciding and seen.deciding.score < SAME_SCORE
        gains_on_peers = (
            not arrived
            and seen.by_peers is not None
            and self._warming.speeding_up(seen.by_peers.compute, now, crowded=crowded)
        )
        gaining = gains_on_itself or gains_on_peers
        if seen.assessments:  # pods that start together agree with each other while all are cold
            self._warming.witness(now, gaining=gaining)
        return gaining and not arrived

    def _state(self, deciding: Assessment | None, warming: bool) -> PodState:
        if self._slow.holds:
            return PodState.SLOW
        if warming:
            return PodState.WARMING
        if not deciding:
            return PodState.UNSCORED
        suspect = self._slow.rising and deciding.score >= CLEAR_SCORE
        return PodState.SUSPECT if suspect else PodState.HEALTHY
