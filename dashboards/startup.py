"""Start-up: how long Triton and each model take to load, version against version."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from dashboards.board import SERVICES, board, service_variables
from dashboards.panels import NEEDS_RULES, NEEDS_SCRAPE, NEEDS_TAP, Panel, lines
from dashboards.promql import named, with_labels
from dashboards.tables import Column, listing, matrix, pod_listing

MODELS = f'{SERVICES}, model=~"$model"'
STARTUP = f"service_version:triton_startup_seconds:median{{{SERVICES}}}"
LOAD = f"service_version:triton_model_load_seconds:median{{{MODELS}}}"
PREVIOUS_LOAD = f"service_version:triton_model_load_seconds:previous{{{MODELS}}}"
ESTIMATES = "Pods with neither the tap nor a log contribute estimates."
NEEDS_TAP_OR_ANY_LOG = "Needs the tap (--tap-dir) or Triton's log (--log-file)."


def _typical(series: str, by: str) -> str:
    return f"max by ({by}) (quantile_over_time(0.5, {series}[$__range]))"


def _with_version(expression: str) -> str:
    return with_labels(expression, "triton_version", f"triton_server_info{{{SERVICES}}}")


def _median(name: str, *more_labels: str) -> str:
    by = ", ".join(("namespace", "service", "model", "triton_version", *more_labels))
    return f"quantile by ({by}) (0.5, {_with_version(f'{name}{{{MODELS}}}')})"


def _versions() -> list[Panel]:
    now = f"{LOAD} + ignoring (previous_triton_version) group_right () 0 * {PREVIOUS_LOAD}"
    by = "namespace, service, model, version, previous_triton_version, triton_version"
    before, after = f"max by ({by}) ({PREVIOUS_LOAD})", f"max by ({by}) ({now})"
    loads = _typical(LOAD, "service, model, triton_version")
    return [
        listing(
            "Since the last upgrade",
            "Each model's load on the median pod, under the newest Triton and the one before it, "
            f"worst first. Shown for three days after an upgrade. {ESTIMATES}",
            Column("Added", f"{after} - {before}", "s", {10: "yellow", 30: "orange"}),
            Column("Ratio", f"{after} / ({before} > 0)", "suffix:x", {2: "orange"}),
            Column("Before", before, "s"),
            Column("After", after, "s"),
            empty=f"No change of Triton version in three days. {NEEDS_RULES}",
            width=24,
        ),
        listing(
            "Start-up by Triton version",
            f"From the start of the process until ready, on the median pod. {ESTIMATES}",
            Column("Start-up", _typical(STARTUP, "namespace, service, triton_version"), "s"),
            empty=NEEDS_RULES,
        ),
        matrix(
            "Load time by Triton version",
            f"On the median pod, for each version seen in this time range. {ESTIMATES}",
            f'label_join({loads}, "model", " ", "service", "model")',
            "model",
            "triton_version",
            unit="s",
            empty=NEEDS_RULES,
        ),
        lines(
            "Start-up over time",
            f"The median of the pods that were running at each moment. {ESTIMATES}",
            {"{{service}} {{triton_version}}": f"max by (service, triton_version) ({STARTUP})"},
            unit="s",
            empty=NEEDS_RULES,
        ).height(9),
        listing(
            "Longest phases",
            "Where loads spend their time, on the median pod of those running now. `waiting` is "
            "for a loader thread, so its cause is another model.",
            Column("Time", f"topk(25, {_median('triton_model_load_phase_seconds', 'phase')})", "s"),
            empty=NEEDS_TAP_OR_ANY_LOG,
        ),
    ]


def _pods() -> list[Panel]:
    def top(series: str) -> str:
        return named(f"topk(25, {series})", SERVICES)

    startup = (
        f"triton_startup_seconds{{{SERVICES}}} or triton_startup_estimate_seconds{{{SERVICES}}}"
    )
    # These ignore the Model variable, which cannot offer a model that has never loaded.
    return [
        pod_listing(
            "Loading now",
            "The 25 loads that have run longest, of any model.",
            Column("For", top(f"triton_model_loading_seconds{{{SERVICES}}}"), "s", {900: "orange"}),
            empty=f"Nothing is loading. {NEEDS_TAP_OR_ANY_LOG}",
        ),
        pod_listing(
            "Failed loads",
            "Up to 25, of any model. The pod's status page gives Triton's reason.",
            Column("", top(f"triton_model_load_failed{{{SERVICES}}}")),
            empty=f"No load has failed. {NEEDS_TAP_OR_ANY_LOG}",
        ),
        pod_listing(
            "Slowest start-ups",
            f"The 25 running pods that took longest to become ready. {ESTIMATES}",
            Column("Start-up", top(_with_version(startup)), "s"),
            empty=NEEDS_SCRAPE,
            width=24,
        ),
    ]


def _cold() -> Panel:
    return listing(
        "First executions",
        "The median over running pods. A worst far above the usual execution time is paid by a "
        "client at every start; a warm-up in the model's config moves it into start-up.",
        Column("Worst of the first 16", _median("triton_model_cold_execution_seconds"), "s"),
        Column("First", _median("triton_instance_first_execution_seconds"), "s"),
        Column("Time to settle", _median("triton_model_settle_seconds"), "s"),
        Column("Spikes at new sizes", _median("triton_model_new_size_spikes")),
        empty=NEEDS_TAP,
        width=24,
    )


def dashboard() -> Dashboard:
    return board(
        "startup",
        "Start-up",
        "Start-up and load times by Triton version, loads in progress, and cold requests.",
        service_variables(),
        {"Versions": _versions(), "Pods": _pods(), "Cold requests": [_cold()]},
        since="now-7d",
        refresh="5m",
    )
