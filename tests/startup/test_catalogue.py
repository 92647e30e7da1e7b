from exporter.analysis.snapshot import Snapshot
from exporter.analysis.startup_report import ColdInstance, ModelLoad, Phase, StartupReport
from exporter.analysis.verdict import PodState, Verdict
from exporter.readings.identity import InstanceKey, ModelKey
from exporter.web.catalogue.metric import Scrape
from exporter.web.catalogue.startup import SECTION

KEY = ModelKey("m", "1")


def series(report, detail="auto"):
    snapshot = Snapshot(
        0, "", "", "", "", True, None, Verdict(PodState.HEALTHY, ""), startup=report
    )
    return [
        (metric.name, labels, value)
        for metric in SECTION.metrics
        for labels, value in metric.compute(Scrape(snapshot, detail))
        if value is not None
    ]


def test_a_model_with_35_instances_keeps_to_50_series():
    names = ("waiting", "model_setup", *("instance_setup", "warmup") * 35)
    load = ModelLoad(KEY, "loaded", 72, phases=tuple(Phase(name, 0, 1) for name in names))
    cold = tuple(ColdInstance(KEY, InstanceKey(f"m_{n}", "gpu0"), 1, n, 2, 1) for n in range(35))
    report = StartupReport(seconds=73, loads=(load,), cold=cold)

    exported = series(report)

    assert len(exported) <= 50
    assert ("triton_model_load_phase_seconds", ("m", "1", "", "warmup"), 35) in exported
    assert ("triton_model_cold_execution_seconds", ("m", "1", ""), 34) in exported
    assert ("triton_model_new_size_spikes", ("m", "1", ""), 35) in exported
    assert len(series(report, "all")) == len(exported) + 3 * 35


def test_an_estimate_is_never_under_the_exact_name():
    load = ModelLoad(KEY, "loaded", 3, estimated=True)

    assert [
        name for name, _, _ in series(StartupReport(seconds=9, estimated=True, loads=(load,)))
    ] == [
        "triton_startup_estimate_seconds",
        "triton_model_load_estimate_seconds",
    ]
