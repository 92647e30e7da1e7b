"""The sidecar at default settings under steady traffic."""

import itertools
import statistics
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from benchmarks.footprint import rig
from exporter.demo.process import LOOPBACK, Process, fetch
from exporter.demo.sidecar import Sidecar
from exporter.demo.traffic import Traffic, poisson

SCRAPE_SECONDS = 15
PEERS = 16
ROWS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
# Past the default grace and one window, so that scoring is at work while it is measured.
SETTLE_SECONDS = 195
HEADER = (
    "| pod | requests a second | peak resident | share of a core | series | scrape p99 "
    "| listening after | node-exporter |\n|---|---|---|---|---|---|---|---|"
)


@dataclass(frozen=True)
class Case:
    models: int
    instances: int
    rate: int
    max_batch_size: int = 32


CASES = {
    "quiet": Case(1, 35, 10, 240),
    "busy": Case(1, 35, 3000, 240),
    "100": Case(100, 2, 300),
    "1000": Case(1000, 2, 600),
}


def _scrape(process: Process) -> float:
    began = time.perf_counter()
    fetch(f"http://{LOOPBACK}:{process.port}/metrics", headers={"Accept-Encoding": "gzip"})
    return time.perf_counter() - began


def _scrape_for(seconds: float, processes: list[Process]) -> None:
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        for process in processes:
            _scrape(process)
        time.sleep(SCRAPE_SECONDS)


def _scrape_p99(sidecar: Sidecar) -> float:
    """Only a round's first scrape builds the page: 2% of these do, so the p99 is one of those."""
    times = []
    for _ in range(300):
        times.append(_scrape(sidecar))
        time.sleep(0.1)
    return statistics.quantiles(times, n=100)[98]


def measure(case: Case, seconds: float, settle: float) -> str:
    names = [f"model_{number}" for number in range(case.models)]
    models = [rig.empty_model(name, case.instances, case.max_batch_size) for name in names]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        triton = stack.enter_context(rig.triton_with(folder, models))
        sidecar, _, listening = stack.enter_context(rig.sidecar_with_peers(triton, PEERS))
        both = [sidecar, stack.enter_context(rig.node_exporter(folder))]
        arrivals = poisson(case.rate, settle + seconds + 300, ROWS)
        spread = (a._replace(model=name) for a, name in zip(arrivals, itertools.cycle(names)))
        traffic = stack.enter_context(Traffic(triton, names[0], spread))

        _scrape_for(settle, both)
        began, served, cpu = time.monotonic(), traffic.succeeded, list(map(rig.cpu_seconds, both))
        _scrape_for(seconds, both)
        elapsed = time.monotonic() - began
        rate = (traffic.succeeded - served) / elapsed
        shares = [(rig.cpu_seconds(p) - was) / elapsed for p, was in zip(both, cpu, strict=True)]
        peaks = [rig.resident_mib(process, "VmHWM") for process in both]
        p99 = _scrape_p99(sidecar)
        lines = fetch(f"{sidecar.url}/metrics").splitlines()
        verdicts = sidecar.status()["verdict"]["models"]
        compared = sum(bool(model["peers"]) for model in verdicts)
        rig.progress(f"{compared} of {case.models} models were compared with peers")
    return (
        f"| {case.models} x {case.instances} instances | {rate:,.0f} | {peaks[0]:.1f} MiB "
        f"| {shares[0]:.2%} | {sum(not line.startswith(b'#') for line in lines):,} "
        f"| {p99 * 1000:.0f} ms | {listening:.1f} s | {peaks[1]:.0f} MiB, {shares[1]:.2%} |"
    )
