"""The words and tables that the terminal and the page share."""

from collections.abc import Sequence
from dataclasses import dataclass

from exporter.analysis.logs.compare import Analysis
from exporter.analysis.logs.report import LoadSummary, RunReport
from exporter.analysis.startup.findings import PHASE_NAMES
from exporter.text import duration

UNKNOWN = "-"
_NO_STARTUP = {
    "ready": "unknown, as the clock was set back",
    "fragment": "start not in the log",
    "stopped": "shut down before it was ready",
    "unfinished": "not ready when its lines end",
}


@dataclass(frozen=True, slots=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # the first so many; the rest are numbers

    def without_unknown_columns(self) -> "Table":
        known = [i for i in range(len(self.headings)) if any(r[i] != UNKNOWN for r in self.rows)]
        rows = [[row[i] for i in known] for row in self.rows]
        return Table([self.headings[i] for i in known], rows, self.text_columns)


def took(seconds: float | None) -> str:
    return UNKNOWN if seconds is None else duration(seconds)


def signed(seconds: float) -> str:
    return f"{'+' * (seconds > 0)}{duration(seconds)}"


def run_title(number: int, run: RunReport) -> str:
    container = f" ({run.container})" if run.container else ""
    version = f", Triton {run.triton_version}" if run.triton_version else ""
    return f"Run {number}: {run.log}{container}{version}, from {run.began} UTC"


def startup_sentence(run: RunReport) -> str:
    if run.startup_seconds is None:
        return f"Start-up: {_NO_STARTUP[run.outcome]}."
    if run.before_loads_seconds is None:
        return f"Ready after {duration(run.startup_seconds)}."
    return (
        f"Ready after {duration(run.startup_seconds)}, of which {took(run.before_loads_seconds)} "
        f"before the first load and {took(run.after_loads_seconds)} after the last."
    )


def runs_table(analysis: Analysis) -> Table:
    rows = [
        (
            str(number),
            run.log,
            run.triton_version or UNKNOWN,
            took(run.startup_seconds) if run.outcome == "ready" else run.outcome,
        )
        for number, run in enumerate(analysis.runs, 1)
    ]
    return Table(("Run", "Log", "Triton", "Start-up"), rows, text_columns=3)


def comparison_table(analysis: Analysis) -> Table:
    def cell(seconds: float, run: int) -> str:
        return duration(seconds) + (f" (run {run})" if len(analysis.runs) > 2 else "")

    rows = [
        (
            change.model,
            cell(change.before_seconds, change.before_run),
            cell(change.after_seconds, change.after_run),
            signed(change.change_seconds),
            PHASE_NAMES.get(change.phase or "", UNKNOWN),
        )
        for change in analysis.comparison
    ]
    headings = ("Model", "Before", "After", "Change", "Grew most in")
    return Table(headings, rows).without_unknown_columns()


def load_name(load: LoadSummary) -> str:
    name = f"{load.model}:{load.version}" if load.version else load.model
    return f"{name} (reload)" if load.reload else name


def load_time(load: LoadSummary) -> str:
    if load.outcome == "failed":
        return "failed"
    return f"over {took(load.seconds)}" if load.outcome == "loading" else took(load.seconds)


def loads_table(run: RunReport) -> Table:
    """Failures first, then the slowest."""
    rows = []
    for load in sorted(
        run.loads, key=lambda load: (load.outcome == "loaded", -(load.seconds or 0))
    ):
        phases = load.phase_seconds()
        times = (took(phases.get(name)) for name in PHASE_NAMES)
        rows.append((load_name(load), took(load.offset_seconds), load_time(load), *times))
    headings = ("Model", "Began at", "Load", "Waited", "Model set-up", "Instance set-up", "Warm-up")
    return Table(headings, rows).without_unknown_columns()


def instances_table(run: RunReport) -> Table:
    rows = [
        (
            each.model,
            each.model_instance,
            f"{each.executions:,}",
            f"{each.requests:,}",
            "unknown" if each.rows is None else f"{each.rows:,}",
            *map(took, (each.first_seconds, each.usual_seconds, each.slowest_seconds)),
        )
        for each in run.instances
    ]
    headings = ("Model", "Instance", "Executions", "Requests", "Rows", "First", "Usual", "Slowest")
    return Table(headings, rows, text_columns=2).without_unknown_columns()
