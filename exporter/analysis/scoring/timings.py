"""One model's timed executions: its window, its own past, and the peers that run the like."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from exporter.analysis.activity import ModelActivity
from exporter.analysis.scoring import capacity
from exporter.analysis.scoring import thresholds as limit
from exporter.analysis.scoring.evidence import Summary
from exporter.analysis.scoring.history import History
from exporter.analysis.scoring.inputs import ScoringSettings
from exporter.analysis.scoring.signals import Slice
from exporter.analysis.scoring.window import Window, bounded
from exporter.readings.config import ModelConfig
from exporter.readings.peers import PeerSummary, SizeCost, Workload, pack_costs, unpack_costs
from exporter.records import Deferred


class Timings:
    def __init__(self, settings: ScoringSettings, config: ModelConfig) -> None:
        self._settings = settings
        self._config = config
        self.window = Window(settings, config)
        self.history = History(settings)
        self.copy_seconds: float | None = None  # the window's, during the grace too
        self.workload: Workload | None = None  # the window, once it is fit to be a reference
        self.peers: Sequence[PeerSummary] = ()  # each has a window of this model

    def add(
        self, seen: Slice, timed: Sequence[tuple[ModelActivity, float]], cpu_model: str | None
    ) -> Slice:
        """Takes intervals with the neighbours' busy time in each, and completes the slice."""
        samples, latest = self.window.add(timed)
        own = self.window.workload(samples)
        self.copy_seconds = own.copy_seconds if own else None
        peers = [each for each in seen.peers if each.models.get(seen.kind)]
        alike = [each for each in peers if not cpu_model or each.cpu_model in (cpu_model, None)]
        other_cpu = self._config.on_gpu and len(alike) < min(len(peers), limit.MIN_REFERENCES)
        peers = peers if other_cpu else alike
        self.peers = (
            seen.peers if len(peers) == len(seen.peers) else peers
        )  # models share the first
        if seen.in_grace or not own:
            return seen._replace(samples=samples)
        return seen._replace(
            samples=samples,
            latest=latest.workload(own.noise) if latest else None,
            own=own,
            references=self.references(seen.kind),
            history=self.history.like(own),
            other_cpu=other_cpu,
        )

    def references(self, kind: str) -> list[Workload]:
        return [work for each in self.peers if (work := each.models[kind])]

    def publish(self, own: Workload | None, past: Summary | None, *, slow: bool) -> None:
        """`past` is the comparison with its own history."""
        self.workload = None
        if own and own.executions >= limit.MIN_EXECUTIONS:
            slowed = bool(past and past.ratio - past.error / 5 > limit.UNCHANGED_RATIO)
            ratio = bounded(past.ratio) if past else None
            # Peers hold on to it after the next is made, and seldom read its costs.
            costs = cast(tuple[SizeCost, ...], Deferred(unpack_costs, pack_costs(own.costs)))
            self.workload = replace(
                own, costs=costs, slowed=slowed, past_ratio=ratio, judged_slow=slow
            )

    def remember(self, now: float, past: Summary | None) -> None:
        """Offers the window to the history. Call it only while no test suspects the model."""
        own, settings = self.workload, self._settings
        full = own and own.seconds >= settings.window - settings.slice_seconds
        if own and full and not (own.slowed or capacity.overfull(own, self._config)):
            unlike = not past or past.doubt > limit.CLEAR_SCORE / 2
            self.history.offer(own, now, unlike=unlike)
