"""A GPU or a host in a few lines, the first of which names it. What is unknown is left out."""

from exporter.readings.gpu import Gpu
from exporter.readings.host import HostReading
from exporter.readings.triton import TritonGpu


def describe_gpu(gpu: Gpu) -> list[str]:
    reasons = gpu.clock_reasons and f"held by {' and '.join(sorted(gpu.clock_reasons))}"
    return [
        _join(
            gpu.uuid,
            gpu.name,
            _known("driver {}", gpu.driver_version),
            _known("VBIOS {}", gpu.vbios_version),
        ),
        "lost: it has fallen off the bus or needs a reset" if gpu.lost else "",
        gpu.unreadable and f"not checked: {gpu.unreadable}",
        _join(_load(gpu), _known("{:.0f} °C", gpu.temperature_celsius)),
        _join(
            _known("SM {:.0f} of {:.0f} MHz", gpu.sm_clock_hertz, gpu.sm_clock_max_hertz, unit=1e6),
            reasons or None,
            _known("PCIe gen {} x{}", gpu.pcie_generation, gpu.pcie_width),
            _known("at best gen {} x{}", gpu.pcie_generation_max, gpu.pcie_width_max),
        ),
        _join(
            _known("ECC {} corrected and {} uncorrected", gpu.ecc_corrected, gpu.ecc_uncorrected),
            _known("PCIe replays {}", gpu.pcie_replays),
            _known("processes {}", gpu.compute_processes),
            *(f"XID {record.xid} (count {record.count})" for record in gpu.xids),
        ),
    ]


def describe_triton_gpu(gpu: TritonGpu) -> list[str]:
    return [f"{gpu.uuid}, not checked: Triton reports no clocks, heat or errors", _load(gpu)]


def describe_host(host: HostReading) -> list[str]:
    steal = None
    if host.cpu_seconds and host.steal_seconds is not None:
        steal = f"{host.steal_seconds / host.cpu_seconds:.1%} of CPU time stolen since boot"
    throttled = _known("Triton throttled in {} of {} periods", host.throttled_periods, host.periods)
    return [
        _join("Host", host.cpu_model, _known("kernel {}", host.kernel)),
        _join(steal, throttled if host.periods else None),
    ]


def _load(gpu: Gpu | TritonGpu) -> str:
    return _join(
        _known("{:.0%} busy", gpu.utilization_ratio),
        _known("{:.1f} of {:.1f} GiB", gpu.memory_used_bytes, gpu.memory_total_bytes, unit=2**30),
        _known("{:.0f} of {:.0f} W", gpu.power_watts, gpu.power_limit_watts),
    )


def _known(template: str, *values: float | str | None, unit: float | None = None) -> str | None:
    if None in values:
        return None
    return template.format(*(float(value or 0) / unit if unit else value for value in values))


def _join(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))
