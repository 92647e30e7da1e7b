"""What one run in a log comes to. These classes are also the shape of `analyze --json`."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from exporter.analysis.findings import Finding, Severity
from exporter.analysis.logs.executions import InstanceLog, TimedExecution
from exporter.analysis.logs.run import Run
from exporter.analysis.startup.cold import EarlyExecutions, assess, is_far_slower
from exporter.analysis.startup.findings import TORCHSCRIPT_FIX, cold_start, load_failed
from exporter.analysis.startup.timeline import Load, Timeline
from exporter.analysis.startup_report import Phase
from exporter.readings.distributions import SIZE_BOUNDS
from exporter.readings.identity import InstanceKey
from exporter.readings.tap import Execution
from exporter.text import duration

LONE_SLOW_SECONDS = 1.0  # with nothing to compare with, an execution this long is worth a word


@dataclass(frozen=True, slots=True)
class LoadSummary:
    model: str
    version: str
    outcome: str  # loaded, failed, or loading where the log ends first
    seconds: float | None  # without the wait for a loader thread
    offset_seconds: float | None
    phases: tuple[Phase, ...]
    failure: str
    at_startup: bool
    reload: bool

    def phase_seconds(self) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        for phase in self.phases:
            totals[phase.name] += phase.seconds
        return dict(totals)


@dataclass(frozen=True, slots=True)
class SlowExecution:
    time: str
    number: int  # among the instance's executions in this log
    requests: int
    seconds: float


@dataclass(frozen=True, slots=True)
class InstanceSummary:
    model: str
    model_instance: str
    executions: int
    requests: int
    rows: int | None
    warmup_executions: int
    requests_per_execution: dict[str, int]  # executions, by each bucket's upper bound
    first_seconds: float | None  # of the first in this log
    usual_seconds: float | None
    slowest_seconds: float | None
    slow_executions: tuple[SlowExecution, ...]


@dataclass(frozen=True, slots=True)
class RunReport:
    log: str
    container: str
    triton_version: str | None
    began: str
    outcome: str  # ready, stopped, unfinished, or fragment where the log lacks the start
    startup_seconds: float | None
    before_loads_seconds: float | None
    after_loads_seconds: float | None
    loads: tuple[LoadSummary, ...]
    instances: tuple[InstanceSummary, ...]
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]  # what this log cannot tell, and how to get it


def report_run(log: str, run: Run) -> RunReport:
    timeline = Timeline.of(run.events())
    loads = tuple(_load(load, run) for load in timeline.loads)
    by_model: dict[str, list[InstanceLog]] = defaultdict(list)
    for _, instance in sorted(run.instances.items()):
        by_model[instance.model].append(instance)
    instances = tuple(each for logs in by_model.values() for each in _instances(logs, run))
    failed = [load for load in timeline.latest_loads().values() if load.outcome == "failed"]
    findings = [load_failed(load.report(None, run.last_at)) for load in failed]
    findings += filter(None, map(_execution_finding, by_model.values()))

    before = after = None
    if run.started_at is not None and run.ready_at is not None:
        early = [load for load in timeline.loads if load.first_at <= run.ready_at]
        if ends := [load.ended_at for load in early if load.ended_at is not None]:
            before, after = early[0].first_at - run.started_at, max(run.ready_at - max(ends), 0)
    return RunReport(
        log,
        run.origin,
        run.triton_version,
        _clock(run.first_at),
        _outcome(run),
        timeline.seconds,
        before,
        after,
        loads,
        instances,
        tuple(findings),
        tuple(_notes(run, loads, instances)),
    )


def _clock(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%m-%d %H:%M:%S}"


def _outcome(run: Run) -> str:
    if run.started_at is None:
        return "fragment"
    if run.ready_at is not None:
        return "ready"
    return "stopped" if run.stopped else "unfinished"


def _load(load: Load, run: Run) -> LoadSummary:
    report = load.report(run.first_at, run.last_at)
    if run.ready_at is None:
        at_startup = run.started_at is not None
    else:
        at_startup = load.first_at <= run.ready_at
    return LoadSummary(
        load.key.name,
        load.key.version,
        report.outcome,
        report.seconds,
        report.offset_seconds,
        report.phases,
        report.failure,
        at_startup,
        report.reload,
    )


def _usual(instances: Sequence[InstanceLog]) -> dict[str, float | None]:
    """By name, for one model. An instance that ran once is held to the others."""
    early = [each.seconds for instance in instances for each in instance.first]
    pooled = statistics.median_low(early) if len(early) > 1 else None
    return {
        each.name: pooled if each.usual_seconds is None else each.usual_seconds
        for each in instances
    }


def _slow(instance: InstanceLog, usual: float | None) -> list[TimedExecution]:
    slowest = sorted(instance.slowest, reverse=True)
    if usual is None:
        return [each for each in slowest if each.seconds >= LONE_SLOW_SECONDS]
    return [each for each in slowest if is_far_slower(each.seconds, usual)]


def _instances(instances: Sequence[InstanceLog], run: Run) -> Iterator[InstanceSummary]:
    """Those of one model."""
    sizes = run.request_sizes(instances[0].model)
    model_requests = sum(instance.requests for instance in instances)
    usual = _usual(instances)
    for each in instances:
        buckets = Counter(
            dict(zip((*map(str, SIZE_BOUNDS), "+Inf"), each.sizes.counts, strict=True))
        )
        yield InstanceSummary(
            each.model,
            each.name,
            each.executions,
            each.requests,
            sizes.rows_of(each.requests, model_requests) if each.requests else 0,
            each.warmup_executions,
            dict(+buckets),
            each.first[0].seconds if each.first and each.first[0].number == 1 else None,
            each.usual_seconds,
            max(each.slowest).seconds if each.slowest else None,
            tuple(
                SlowExecution(_clock(slow.started_at), slow.number, slow.requests, slow.seconds)
                for slow in _slow(each, usual[each.name])
            ),
        )


def _execution_finding(instances: Sequence[InstanceLog]) -> Finding | None:
    """For one model. Only a log that holds the load shows which executions were the first."""
    model = instances[0].model
    early = {
        InstanceKey(instance.name, ""): EarlyExecutions(first)
        for instance in instances
        if instance.loaded_in_log and (first := _unbroken(instance.first))
    }
    if finding := cold_start(model, assess(early, {}), None, from_log=True):
        return finding
    usuals = _usual(instances)
    slow = [(each, log) for log in instances for each in _slow(log, usuals[log.name])]
    if not slow:
        return None
    worst, instance = max(slow, key=lambda pair: pair[0].seconds)
    usual = usuals[instance.name]
    return Finding(
        "slow_execution",
        Severity.INFO,
        model,
        f"{duration(worst.seconds)} passed inside the execution on {instance.name} at "
        f"{_clock(worst.started_at)}: in the backend, not in a queue or on the network. "
        + (
            "The log times no other execution of this model."
            if usual is None
            else f"A usual execution takes {duration(usual)}."
        ),
        "Likely a first execution, or the first with a new shape: if the same request is fast "
        f"by its fourth time, add model_warmup. {TORCHSCRIPT_FIX}",
    )


def _unbroken(first: Sequence[TimedExecution]) -> list[Execution]:
    """The first executions, up to one that the log does not time. Requests stand in for rows."""
    return [
        Execution(each.started_at, each.requests, 0.0, each.seconds, 0.0)
        for number, each in enumerate(first, 1)
        if each.number == number
    ]


def _notes(
    run: Run, loads: Sequence[LoadSummary], instances: Sequence[InstanceSummary]
) -> Iterator[str]:
    if run.started_at is None and run.ready_at is not None:
        yield (
            "The log begins after Triton did, so the start-up took "
            f"{duration(max(run.ready_at - run.first_at, 0))} or more."
        )
    if unfinished := [load.model for load in loads if load.outcome == "loading"]:
        more = f" and {len(unfinished) - 3} more" if len(unfinished) > 3 else ""
        yield f"The run's lines end while loading {', '.join(unfinished[:3])}{more}."
    if run.forgot_loads:
        yield "Of the many loads after start-up, only the latest are shown."
    if not instances:
        yield (
            "No executions are logged. Triton logs them with --log-verbose=1, as it does warm-up, "
            "which otherwise counts as instance set-up."
        )
    elif any(instance.rows is None for instance in instances):
        yield (
            "Rows cannot be known: the log counts the requests in an execution, and a request "
            "may hold any number of rows. The tap counts rows."
        )
