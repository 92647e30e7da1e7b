"""Scores one load of one model."""

import hashlib
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace

from exporter.analysis.activity import ModelActivity
from exporter.analysis.findings import Finding
from exporter.analysis.scoring import capacity, wording
from exporter.analysis.scoring.assessment import input_scales
from exporter.analysis.scoring.balance import InstanceBalance
from exporter.analysis.scoring.compute import on_gpu
from exporter.analysis.scoring.contention import ContentionMeter
from exporter.analysis.scoring.inputs import ScoringSettings
from exporter.analysis.scoring.judge import Context, Judge, Judgement
from exporter.analysis.scoring.roster import MAX_PEERS
from exporter.analysis.scoring.stall import StallWatch
from exporter.analysis.scoring.sustain import Sustain
from exporter.analysis.scoring.warming import Warming
from exporter.analysis.scoring.window import Window
from exporter.analysis.verdict import ModelVerdict, PeerComparison, PodState
from exporter.readings.config import ModelConfig
from exporter.readings.peers import PeerSummary, Workload
from exporter.text import duration

_STARVED_RATIO = 5  # how much busier a healthy peer may be behind a least-request balancer

Peers = Sequence[tuple[PeerSummary, Workload]]


class ModelScorer:
    def __init__(self, first: ModelActivity, settings: ScoringSettings) -> None:
        self._settings = settings
        self._key = first.key
        self._load = first.load
        self._intervals: list[ModelActivity] = []
        self._recent: deque[tuple[float, float]] = deque(  # busy time, and the interval's length
            maxlen=max(round(settings.window / settings.interval), 1)
        )
        self._in_grace = True
        self._traffic: Workload | None = None  # unlike `workload`, it is known during the grace
        self._warming = Warming(settings)
        self._judge = Judge(settings, self._warming)
        self._stall = StallWatch(settings)
        self._balance = InstanceBalance(settings)
        self._overload = Sustain(settings)
        self._findings: list[Finding] = []
        self._excuse = wording.why_never_scored(first.config)

        self.config = first.config or ModelConfig()
        self._window = Window(settings, self.config.instance_count)
        self.on_gpu = on_gpu(self.config)
        self.kind = None if self._excuse else _kind(first, self.config)
        self.meter = ContentionMeter(self.config.instance_count)
        self.workload: Workload | None = None
        self.peers: Peers = ()
        self.judgement = Judgement(PodState.UNSCORED)
        self._verdict = self._waiting_verdict(0.0)

    def follows(self, activity: ModelActivity) -> bool:
        """False once the model has been loaded again, or its config has changed."""
        config = activity.config or self.config
        return activity.load == self._load and (config is self.config or config == self.config)

    def observe(self, activity: ModelActivity, device_load: float, now: float) -> bool:
        """Says whether the model has traffic that is to be scored, now or after its grace."""
        self._stall.observe(activity, self.config)
        if activity.seconds:
            busy = sum([cost.seconds for cost in activity.costs.values()])
            self._recent.append((busy, activity.seconds))
        if self._excuse:
            return False
        self._warming.observe(activity, now)
        self.meter.add(activity.costs, activity.seconds, device_load)
        if self._warming.has_served and not self._warming.grace_left(now - activity.seconds):
            self._end_grace()
        else:
            self._verdict = self._waiting_verdict(now)
        if self._warming.has_served and activity.seconds:
            self._intervals.append(activity)
        return self._warming.has_served

    def _end_grace(self) -> None:
        if self._in_grace:
            self._in_grace = False
            self._intervals = []
            self._window.clear()

    def judge(
        self,
        comparable: Sequence[PeerSummary],
        neighbours_busy: float,
        context: Context,
        now: float,
    ) -> None:
        """Ends a slice. `neighbours_busy` is other models' busy time a second on its device."""
        intervals, self._intervals = self._intervals, []
        if intervals:
            self._window.add(intervals, now)
        self.peers = [
            (each, work) for each in comparable if (work := each.models.get(self.kind or ""))
        ]
        if self._in_grace:  # its times mean nothing yet, but its traffic shows which peers to seek
            self._traffic = self._window.workload(now, neighbours_busy, None)
            return
        if intervals and not self._window.filled:
            self._verdict = self._waiting_verdict(now)
            return
        alone = self.config.instance_count <= 1 and not self.on_gpu and not neighbours_busy
        contention = 0.0 if alone else self.meter.contention
        own = self._window.workload(now, neighbours_busy, contention)
        self.workload = self._traffic = own
        if own:
            references = [workload for _, workload in self.peers]
            self.judgement = self._judge.judge(own, references, self.config, now, context)
            self.workload = replace(
                own,
                slowed=self.judgement.comparison.slowed,
                grace_sufficed=self._warming.grace_sufficed,
            )
        else:
            self.judgement = self._judge.no_traffic(now)
        self._verdict = self._judged_verdict(untimed=_untimed(intervals))
        self._findings = self._balance.judge(intervals, self.config, now)
        self._findings += self._judge_overload(now)
        if self.judgement.regressed:
            self._findings.append(wording.regression(self._key.name, self.judgement))

    def _judge_overload(self, now: float) -> list[Finding]:
        own, judgement = self.workload, self.judgement
        blameless = judgement.state not in (PodState.SLOW, PodState.SUSPECT)
        full = own is not None and (
            capacity.saturated(own, self.config)
            or (bool(judgement.comparison.peer_gap) and capacity.always_busy(own, self.config))
        )
        self._overload.update(float(full and blameless), now)
        if own and blameless and self._overload.holds:
            return [wording.overloaded(self._key.name, own, self.config)]
        return []

    @property
    def busy(self) -> float:
        """Busy time a second. A model that is not scored, or not yet, takes its share too."""
        if self.workload:
            return self.workload.busy_seconds / self.workload.seconds
        busy, seconds = map(sum, zip((0.0, 0.0), *self._recent, strict=True))
        return busy / seconds if seconds else 0.0

    @property
    def hides_work(self) -> bool:
        """A decoupled model at work: Triton times its hand-offs, and not what they cost."""
        return self.config.decoupled and self.busy > 0

    @property
    def verdict(self) -> ModelVerdict:
        if self._stall.stalled:
            return replace(self._verdict, state=PodState.STALLED, reason=self.findings[0].message)
        return self._verdict

    @property
    def findings(self) -> list[Finding]:
        if self._stall.stalled:
            return [wording.stalled(self._key.name, self._stall.waiting, self._stall.seconds)]
        return self._findings

    def peers_to_keep(self) -> list[str] | None:
        """The ids of the peers most like this pod, or None where no better ones are wanted."""
        if not self._traffic:
            return None
        by_peers = self.judgement.comparison.by_peers
        if by_peers and not by_peers.compute.doubtful and len(by_peers.references) >= MAX_PEERS / 2:
            return None
        own, workloads = self._traffic, [workload for _, workload in self.peers]
        alike = input_scales(own, workloads) if self.config.variable_work else None
        candidates = range(len(workloads)) if alike is None else alike
        best = sorted(candidates, key=lambda index: _distance(own, workloads[index]))
        return [self.peers[index][0].sidecar_id for index in best[: MAX_PEERS * 3 // 4]]

    def _waiting_verdict(self, now: float) -> ModelVerdict:
        if self._excuse or not self._warming.has_served:
            return ModelVerdict(self._key, PodState.UNSCORED, self._excuse or "No requests yet.")
        if left := self._warming.grace_left(now):
            reason = f"Its first requests are not scored: {duration(left)} of grace is left."
            return ModelVerdict(self._key, PodState.WARMING, reason)
        state = PodState.WARMING if self._warming.young(now) else PodState.UNSCORED
        return ModelVerdict(self._key, state, "Its first window is still filling.")

    def _judged_verdict(self, *, untimed: bool) -> ModelVerdict:
        judgement, seen = self.judgement, self.judgement.comparison
        reason = wording.reason(judgement)
        if not self.workload and judgement.state is PodState.UNSCORED:
            reason = wording.UNTIMED if untimed else wording.TOO_FEW
        ratios: Mapping[int, float | None] = {}
        if by_peers := seen.by_peers:
            ratios = dict(zip(by_peers.references, by_peers.compute.reference_ratios, strict=True))
        return ModelVerdict(
            key=self._key,
            state=judgement.state,
            reason=reason,
            score=seen.deciding.score if seen.deciding else None,
            slowdowns=tuple(
                assessment.slowdown(stage, baseline)
                for baseline, assessment in seen.assessments.items()
                for stage in assessment.stages
            ),
            peers=tuple(
                PeerComparison(
                    peer.pod,
                    peer.node,
                    ratios.get(index),
                    workload.requests / workload.seconds,
                    workload.rows / workload.executions,
                )
                for index, (peer, workload) in enumerate(self.peers)
            ),
            notes=tuple(wording.notes(judgement, len(self.peers))),
            comparable_peers=len(self.peers),
        )


def _kind(activity: ModelActivity, config: ModelConfig) -> str:
    key = activity.key
    identity = repr((key.namespace, key.name, key.version, config.fingerprint))
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def _untimed(intervals: Sequence[ModelActivity]) -> bool:
    served = any(each.executions for each in intervals)
    return served and not any(each.costs for each in intervals)


def _distance(own: Workload, other: Workload) -> float:
    """A busier peer is worth more than a quieter one: it shows what this load costs at most.

    It is as good as an equal one, or a slow pod that a balancer starves would seek out the others.
    """
    load = capacity.row_rate(own) / capacity.row_rate(other)
    size = (own.rows / own.requests) / (other.rows / other.requests)
    return max(load, 1, (_STARVED_RATIO * load) ** -0.25) * max(size, 1 / size)
