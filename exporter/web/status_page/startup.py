"""The start-up timeline, and each instance's first executions."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from exporter.analysis.startup.findings import PHASE_NAMES
from exporter.analysis.startup_report import ColdInstance, ModelLoad, StartupReport
from exporter.html import Span, TimelineRow, Tone, timeline
from exporter.html.templating import UNKNOWN
from exporter.text import duration
from exporter.web.status_page.shortlist import Shortlist, shortlist

MAX_LOADS = 16
MAX_COLD_INSTANCES = 8

_COLOUR_ORDER = [PHASE_NAMES[phase] for phase in ("instance_setup", "warmup", "model_setup")]
_OUTCOME_TONES: dict[str, Tone] = {"failed": "bad", "loading": "warn", "loaded": "accent"}
_URGENCY = {"failed": 0, "loading": 1}


@dataclass(frozen=True, slots=True)
class StartupSection:
    report: StartupReport
    loads: Shortlist[ModelLoad]
    timeline: Markup | None  # from the start of Triton's process
    durations: Markup | None  # reloads, and loads whose start is unknown, each from its own start
    cold: Shortlist[ColdInstance]


def startup_section(report: StartupReport) -> StartupSection:
    ranked = sorted(report.loads, key=lambda m: (_URGENCY.get(m.outcome, 2), -(m.seconds or 0)))
    loads = shortlist(ranked, MAX_LOADS)
    placed = [load for load in loads.shown if load.offset_seconds is not None and not load.reload]
    placed.sort(key=lambda load: load.offset_seconds or 0)
    others = [load for load in loads.shown if load not in placed]
    coldest = sorted(report.cold, key=lambda instance: -instance.worst_seconds)
    return StartupSection(
        report,
        loads,
        _timeline([_row(load, origin=0) for load in placed]),
        _timeline([_row(load, origin=load.offset_seconds or 0) for load in others]),
        shortlist(coldest, MAX_COLD_INSTANCES),
    )


def _timeline(rows: Sequence[TimelineRow]) -> Markup | None:
    return timeline(rows, order=_COLOUR_ORDER) if rows else None


def _row(load: ModelLoad, origin: float) -> TimelineRow:
    spans = [
        Span(
            PHASE_NAMES[phase.name],
            phase.offset_seconds - origin,
            phase.seconds,
            "muted" if phase.name == "waiting" else None,
        )
        for phase in load.phases
    ]
    if not spans and load.seconds is not None:
        start = (load.offset_seconds or 0) - origin
        spans = [Span(load.outcome, start, load.seconds, _OUTCOME_TONES.get(load.outcome))]
    took = UNKNOWN if load.seconds is None else duration(load.seconds)
    if load.outcome == "loading":
        took = f"{took} so far"
    elif load.outcome == "failed":
        took = "failed"
    elif load.estimated:
        took = f"about {took}"
    version = f"v{load.key.version}" if load.key.version else ""
    return TimelineRow(load.key.name, spans, took, f"{version} reload" if load.reload else version)
