"""One model version's account: its totals for export, and each interval's activity."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from exporter.analysis.activity import ModelActivity
from exporter.analysis.ledger.batches import Fallbacks, ModelBatches, TapView
from exporter.analysis.ledger.counters import Counted, ModelCounters, TritonView
from exporter.analysis.ledger.recent import RecentWindow
from exporter.analysis.snapshot import ModelReport
from exporter.readings.distributions import CostTable, Histogram
from exporter.readings.identity import ModelKey


@dataclass(frozen=True, slots=True)
class ModelView:
    """What every source says of one model this round."""

    read_at: float  # when its counters were read
    watched_since: float | None  # the round before, or None in the daemon's first
    triton: TritonView
    tap: TapView
    logged: Mapping[str, Histogram]
    pending: int | None
    triton_version: str | None


class ModelAccount:
    def __init__(self, key: ModelKey, now: float, window: float, retention: float) -> None:
        self.key = key
        self.counters = ModelCounters()
        self.batches = ModelBatches()
        self._recent = RecentWindow(window)
        self._retention = retention
        self._needed_at = now
        self._read_at: float | None = None
        self._load = 0
        self._requests_in_load = 0

    def expired(self, now: float) -> bool:
        return now - self._needed_at > self._retention

    def advance(self, now: float, view: ModelView) -> tuple[ModelReport, ModelActivity | None]:
        loaded = view.triton.loaded
        # While Triton is silent nothing expires: it may only be frozen, and then its counters
        # would count again from zero.
        if loaded is not False or view.tap.gain:
            self._needed_at = now

        counted = self.counters.advance(view.triton)
        self._check_tap(view)
        tap_costs = self.batches.advance(now, view.tap, self._fallbacks(view, counted))
        activity = self._activity(now, view, counted, tap_costs) if loaded else None
        report = self._report(now, view)
        return replace(report, recent=self._recent.advance(now, activity)), activity

    def _check_tap(self, view: ModelView) -> None:
        statistics, config = view.triton.statistics, self.counters.config
        if view.tap.live and statistics and config and not config.ensemble:
            reports = view.tap.model.reports_since_load if view.tap.model else 0
            self.batches.check.compare(reports, statistics.counters.executions)

    def _fallbacks(self, view: ModelView, counted: Counted | None) -> Fallbacks:
        config = self.counters.config
        requests, rows, _ = self.counters.counts
        # A cache hit is a request with no rows, and could hide a request with two.
        one_row = config is not None and not config.cached and rows == requests
        sizes = counted.clients.sizes if counted and counted.from_statistics else None
        return Fallbacks(config, view.triton_version, sizes, view.logged, one_row)

    def _activity(
        self, now: float, view: ModelView, counted: Counted | None, tap_costs: CostTable
    ) -> ModelActivity:
        if counted and counted.new_load:
            self._load += 1
            self._requests_in_load = 0
        config, tap = self.counters.config, view.tap.model if self.batches.tapped else None
        quiet = ModelActivity(
            self.key,
            0.0,
            config,
            self._load,
            self._requests_in_load,
            pending=view.pending,
            in_flight=tap.in_flight if tap else None,
        )
        if counted is None:
            return quiet
        previous, self._read_at = self._read_at, view.read_at
        clients = counted.clients
        if counted.new_load:
            if config is None:
                return quiet  # it may all be warm-up
            previous = view.watched_since
        self._requests_in_load += (
            0 if counted.repeats and not counted.new_load else clients.requests
        )
        if previous is None or counted.repeats:
            return replace(quiet, earlier_requests=self._requests_in_load)

        seconds = {} if clients.warmup_executions else clients.seconds
        activity = replace(
            quiet,
            seconds=max(view.read_at - previous, 0.0),
            requests=clients.requests,
            failures=clients.failures,
            rows=clients.rows,
            executions=clients.executions,
            request_seconds=seconds.get("request"),
            queue_seconds=seconds.get("queue"),
            input_seconds=seconds.get("input"),
            infer_seconds=seconds.get("infer"),
            output_seconds=seconds.get("output"),
            costs=clients.costs,
        )
        if not tap or not tap.instances:
            return activity
        gain = view.tap.gain
        busy = {key: each.costs for key, each in gain.instances.items()} if gain else {}
        return replace(
            activity,
            costs=tap_costs,
            instances={key: busy.get(key, {}) for key in self.batches.current_instances(now)},
            latency=gain.request_seconds if gain else None,
        )

    def _report(self, now: float, view: ModelView) -> ModelReport:
        counters, batches, config = self.counters, self.batches, self.counters.config
        report = ModelReport(
            self.key,
            loaded=bool(view.triton.loaded),
            config=config,
            warmup_executions=(
                max(counters.warmup_executions, batches.warmup_executions)
                if config or batches.tapped
                else None
            ),
            dropped_durations=counters.dropped_durations,
            pending=view.pending,
            batch_sizes=batches.sizes,
            instances=batches.reports(now - self._retention),
        )
        if counters.ever_read:
            requests, rows, executions = counters.counts
            report = replace(
                report,
                requests=requests,
                rows=rows,
                executions=executions,
                failures=dict(counters.failures),
                stage_seconds=counters.stage_seconds,
            )
        if not batches.tapped:
            return report
        ensemble = config is not None and config.ensemble
        return replace(
            report,
            in_flight=view.tap.model.in_flight if view.tap.model else None,
            request_seconds=batches.request_seconds,
            queue_seconds=None if ensemble else batches.queue_seconds,  # its steps do the queueing
            unmatched_requests=dict(batches.unmatched),
        )
