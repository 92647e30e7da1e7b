"""The live account of Triton's start-up, from the best sources at hand."""

from dataclasses import dataclass, replace

from exporter.analysis.activity import ModelActivity
from exporter.analysis.findings import Finding
from exporter.analysis.startup.cold_watch import ColdWatch
from exporter.analysis.startup.findings import STUCK_SECONDS, load_failed, load_stuck
from exporter.analysis.startup.merge import merged, same_process
from exporter.analysis.startup.timeline import Load, Timeline
from exporter.analysis.startup_report import ModelLoad, StartupReport
from exporter.readings.identity import ModelKey
from exporter.readings.log import LogReading
from exporter.readings.startup import StartupEvent
from exporter.readings.tap import TapReading
from exporter.readings.triton import MetricsReading

# A log does not show a death. After this long without a step, it no longer vouches for a start.
MAX_SILENCE_SECONDS = 2 * STUCK_SECONDS


@dataclass(frozen=True, slots=True)
class StartupObservation:
    now: float
    triton_up: bool
    models: tuple[ModelActivity, ...] = ()  # the loaded ones
    metrics: MetricsReading | None = None
    tap: TapReading | None = None
    log: LogReading | None = None


class _Account:
    """What the events of the tap and the log say. Built again only when they change."""

    def __init__(self, tap: tuple[StartupEvent, ...], log: tuple[StartupEvent, ...]) -> None:
        self.events = tap, log
        self.source = "tap" if tap else "log" if log else "none"
        self.timeline = Timeline.of(tap or log)
        self.uses_log = bool(log) and not tap
        if tap and log and same_process(self.timeline, logged := Timeline.of(log)):
            self.timeline, self.uses_log = merged(self.timeline, logged), True
        self.loads = self.timeline.latest_loads()
        self._ended: dict[ModelKey, ModelLoad] = {}

    def report(self, load: Load, now: float) -> ModelLoad:
        if load.outcome == "loading":
            return load.report(self.timeline.started_at, now)
        if load.key not in self._ended:
            self._ended[load.key] = load.report(self.timeline.started_at, now)
        return self._ended[load.key]


class StartupTracker:
    def __init__(self) -> None:
        self._account = _Account((), ())
        self._cold = ColdWatch()
        self._first_seen_at: float | None = None
        self._was_up = False
        self._last_up_at: float | None = None
        self._came_up_at: float | None = None  # the last time that it was seen to
        self._watched_seconds: float | None = None

    def observe(self, observation: StartupObservation) -> StartupReport:
        self._watch(observation)
        account = self._read_events(observation)
        starting = self._starting(observation, account)
        if observation.triton_up or starting:
            self._cold.observe(observation.models, observation.tap and observation.tap.live)
        loads = self._loads(observation, account, starting)
        seconds, estimated = self._startup_seconds(account.timeline)
        source = account.source
        if source == "none" and (loads or seconds is not None):
            source = "sidecar"
        findings = (*_load_findings(loads, observation.models), *self._cold.findings)
        return StartupReport(
            source, starting, seconds, estimated, loads, self._cold.instances, findings
        )

    def _watch(self, observation: StartupObservation) -> None:
        now, up = observation.now, observation.triton_up
        if self._first_seen_at is None:
            self._first_seen_at = now
        elif up and not self._was_up:
            self._came_up_at = now
            # A pod's containers start together. A later outage may be no restart at all.
            self._watched_seconds = None if self._last_up_at else now - self._first_seen_at
        self._was_up = up
        if up:
            self._last_up_at = now

    def _read_events(self, observation: StartupObservation) -> _Account:
        tap, log = observation.tap, observation.log
        process = tap.live if tap else None
        if tap and tap.processes and not process and not observation.triton_up:
            process = tap.processes[-1]
        events = process.events if process else (), log.events if log else ()
        if events != self._account.events:
            self._account = _Account(*events)
        return self._account

    def _answered_since(self, moment: float | None) -> bool:
        return self._last_up_at is not None and (moment is None or self._last_up_at > moment)

    def _starting(self, observation: StartupObservation, account: _Account) -> bool | None:
        timeline, tap, log = account.timeline, observation.tap, observation.log
        if observation.triton_up:
            return False
        if tap and account.source == "tap" and not tap.live:
            return False
        if log and account.uses_log and log.stopped:
            return False
        if timeline.started_at is None:
            return None
        if self._answered_since(timeline.started_at):
            return False
        if timeline.ready_at is not None:
            return observation.now - timeline.ready_at < PORTS_OPEN_SECONDS
        if log and account.source == "log":
            return True if observation.now - log.events[-1].at < MAX_SILENCE_SECONDS else None
        return True

    def _startup_seconds(self, timeline: Timeline) -> tuple[float | None, bool]:
        started_at, ready_at = timeline.started_at, timeline.ready_at
        if started_at is not None and ready_at is not None:
            return max(ready_at - started_at, 0.0), False
        if started_at is not None and not self._answered_since(started_at):
            return None, False
        return self._watched_seconds, self._watched_seconds is not None

    def _loads(
        self, observation: StartupObservation, account: _Account, starting: bool | None
    ) -> tuple[ModelLoad, ...]:
        serving = {(model.key.name, model.key.version): model.key for model in observation.models}
        loads: dict[ModelKey, ModelLoad] = {}
        for load in account.loads.values():
            key = serving.get((load.key.name, load.key.version))
            if load.outcome == "loading" and starting is False and not observation.triton_up:
                continue  # it ended with its process
            if load.outcome == "loaded" and observation.triton_up and key is None:
                continue  # unloaded since
            report = account.report(load, observation.now)
            report = replace(report, key=key) if key and key.namespace else report
            loads[report.key] = report
        if observation.triton_up and observation.metrics:
            _add_gauges(loads, observation.metrics)
        return tuple(loads.values())


PORTS_OPEN_SECONDS = 10.0


def _add_gauges(loads: dict[ModelKey, ModelLoad], metrics: MetricsReading) -> None:
    """Triton has timed its own loads since 24.11. It leaves the gauge at 0 for an ensemble."""
    for key, model in metrics.models.items():
        if not model.load_seconds:
            continue
        load = loads.get(key)
        if load is None:
            loads[key] = ModelLoad(key, "loaded", model.load_seconds)
        elif load.outcome == "loaded" and (load.estimated or load.seconds is None):
            loads[key] = replace(load, seconds=model.load_seconds, estimated=False)


def _load_findings(
    loads: tuple[ModelLoad, ...], models: tuple[ModelActivity, ...]
) -> list[Finding]:
    findings = []
    for load in loads:
        if load.outcome == "failed":
            serving = any(model.key.name == load.key.name for model in models)
            findings.append(load_failed(load, still_serving=serving))
        elif load.outcome == "loading" and (load.seconds or 0) >= STUCK_SECONDS:
            if [phase.name for phase in load.phases] != ["waiting"]:
                findings.append(load_stuck(load, load.seconds or 0))
    return findings
