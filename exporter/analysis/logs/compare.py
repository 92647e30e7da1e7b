"""Sets the load times of several runs side by side."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from exporter.analysis.findings import Finding, Severity
from exporter.analysis.logs.report import LoadSummary, RunReport
from exporter.analysis.startup.findings import LIKELY_CAUSES, PHASE_NAMES
from exporter.text import duration

REGRESSION_RATIO = 1.5
REGRESSION_SECONDS = 5.0  # loads that share a CPU differ by a few seconds from run to run


@dataclass(frozen=True, slots=True)
class ModelChange:
    """A model's load in the first run that has it, against its slowest in any later run."""

    model: str
    before_run: int  # counted from 1
    before_seconds: float
    after_run: int
    after_seconds: float
    change_seconds: float
    phase: str | None  # the one that grew most


@dataclass(frozen=True, slots=True)
class Analysis:
    runs: tuple[RunReport, ...]
    comparison: tuple[ModelChange, ...]  # worst regression first
    findings: tuple[Finding, ...]  # of the comparison
    notes: tuple[str, ...]


def compare(runs: Sequence[RunReport], notes: Sequence[str] = ()) -> Analysis:
    loads: dict[str, dict[int, LoadSummary]] = defaultdict(dict)
    for number, run in enumerate(runs, 1):
        # Of a model's versions, the slowest is the one that holds the start-up back.
        for load in sorted(run.loads, key=lambda load: load.seconds or 0):
            if load.outcome == "loaded" and load.seconds is not None and not load.reload:
                loads[load.model][number] = load
    changes = [_change(by_run) for by_run in loads.values() if len(by_run) > 1]
    changes.sort(key=lambda change: (-change.change_seconds, change.model))
    findings = [_finding(change) for change in changes if is_regression(change)]
    return Analysis(tuple(runs), tuple(changes), tuple(findings), tuple(notes))


def is_regression(change: ModelChange) -> bool:
    large = change.change_seconds >= REGRESSION_SECONDS
    return large and change.after_seconds >= REGRESSION_RATIO * change.before_seconds


def _change(by_run: dict[int, LoadSummary]) -> ModelChange:
    first, *later = by_run
    worst = max(later, key=lambda number: by_run[number].seconds or 0)
    before, after = by_run[first].seconds or 0, by_run[worst].seconds or 0
    phase = _grown_phase(by_run[first], by_run[worst]) if after > before else None
    return ModelChange(by_run[first].model, first, before, worst, after, after - before, phase)


def _grown_phase(before: LoadSummary, after: LoadSummary) -> str | None:
    old, new = before.phase_seconds(), after.phase_seconds()
    if ("warmup" in old) != ("warmup" in new):
        # One log may not be verbose, and then counts warm-up as instance set-up.
        for phases in (old, new):
            phases["instance_setup"] = phases.get("instance_setup", 0) + phases.pop("warmup", 0)
    growth = {name: new[name] - old[name] for name in LIKELY_CAUSES if name in old and name in new}
    phase = max(growth, key=growth.__getitem__, default=None)
    explained = phase and 2 * growth[phase] >= (after.seconds or 0) - (before.seconds or 0)
    return phase if explained else None


def _finding(change: ModelChange) -> Finding:
    where = f" Most of the rise is in {PHASE_NAMES[change.phase]}." if change.phase else ""
    return Finding(
        "load_regression",
        Severity.WARNING,
        change.model,
        f"It loads in {duration(change.after_seconds)} in run {change.after_run}, against "
        f"{duration(change.before_seconds)} in run {change.before_run}.{where}",
        LIKELY_CAUSES.get(change.phase or "", "Run both with --log-verbose=1 to see the phases."),
    )
