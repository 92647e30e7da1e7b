"""Each GPU's readings. The section only reports them: naming a cause is the verdict's job."""

from dataclasses import dataclass

from exporter.analysis.snapshot import Snapshot
from exporter.html.formats import number, percent
from exporter.readings.gpu import Gpu
from exporter.readings.triton import TritonGpu
from exporter.web.status_page.shortlist import Shortlist, shortlist

MAX_GPUS = 16


@dataclass(frozen=True, slots=True)
class Gauge:
    label: str
    value: float
    full: float | None
    text: str


@dataclass(frozen=True, slots=True)
class GpuPanel:
    uuid: str
    gauges: list[Gauge]
    nvml: Gpu | None  # None where Triton's few readings are all there is


def gpu_section(snapshot: Snapshot) -> Shortlist[GpuPanel]:
    if snapshot.gpus:
        lost_first = sorted(snapshot.gpus, key=lambda gpu: not gpu.lost)
        return shortlist(lost_first, MAX_GPUS).map(lambda g: GpuPanel(g.uuid, _gauges(g), g))
    return shortlist(snapshot.triton_gpus, MAX_GPUS).map(
        lambda g: GpuPanel(g.uuid, _gauges(g), None)
    )


def _gauges(gpu: Gpu | TritonGpu) -> list[Gauge]:
    busy = gpu.utilization_ratio
    gauges = [
        None if busy is None else Gauge("Utilization", busy, 1, percent(busy)),
        _gauge("Memory", gpu.memory_used_bytes, gpu.memory_total_bytes, 2**30, "GiB"),
        _gauge("Power", gpu.power_watts, gpu.power_limit_watts, 1, "W"),
    ]
    if isinstance(gpu, Gpu):
        gauges += [
            _gauge("SM clock", gpu.sm_clock_hertz, gpu.sm_clock_max_hertz, 1e6, "MHz"),
            _gauge("Memory clock", gpu.memory_clock_hertz, gpu.memory_clock_max_hertz, 1e6, "MHz"),
        ]
    return [gauge for gauge in gauges if gauge]


def _gauge(
    label: str, value: float | None, full: float | None, unit_size: float, unit: str
) -> Gauge | None:
    if value is None:
        return None
    limit = f" of {number(full / unit_size)}" if full else ""
    return Gauge(label, value, full, f"{number(value / unit_size)}{limit} {unit}")
