"""The NVML source beside nvidia-smi: idle, under load, and under two processes."""

import asyncio
import os
import subprocess
import time
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

from benchmarks.fleet.report import table
from benchmarks.gpu.neighbour import busy_neighbour
from benchmarks.memory import resident_mib
from exporter.readings.gpu import ClockReason, Gpu
from exporter.sources.nvml import NvmlSource

_SAMPLES = 15
_SETTLE_SECONDS = 5
_MIB, _MHZ = 2**20, 1e6
_WORDS = {"Active": 1.0, "Yes": 1.0, "Not Active": 0.0, "No": 0.0}


class _Measure(NamedTuple):
    query: str
    unit: float = 1.0  # nvidia-smi's, in ours
    slack: float = 0.0  # in its unit: it rounds, and the two never read at the same moment


_MEASURES = {
    "utilization_ratio": _Measure("utilization.gpu", 0.01, 2),
    "memory_used_bytes": _Measure("memory.used", _MIB, 1),
    "memory_total_bytes": _Measure("memory.total", _MIB, 1),
    "power_watts": _Measure("power.draw", 1, 10),
    "power_limit_watts": _Measure("enforced.power.limit"),
    "temperature_celsius": _Measure("temperature.gpu", 1, 1),
    "sm_clock_hertz": _Measure("clocks.sm", _MHZ, 45),
    "sm_clock_max_hertz": _Measure("clocks.max.sm", _MHZ),
    "memory_clock_hertz": _Measure("clocks.mem", _MHZ),
    "memory_clock_max_hertz": _Measure("clocks.max.mem", _MHZ),
    "pcie_generation": _Measure("pcie.link.gen.current"),
    "pcie_generation_max": _Measure("pcie.link.gen.max"),
    "pcie_width": _Measure("pcie.link.width.current"),
    "pcie_width_max": _Measure("pcie.link.width.max"),
    "ecc_corrected": _Measure("ecc.errors.corrected.volatile.total"),
    "ecc_uncorrected": _Measure("ecc.errors.uncorrected.volatile.total"),
    "remapped_rows_corrected": _Measure("remapped_rows.correctable"),
    "remapped_rows_uncorrected": _Measure("remapped_rows.uncorrectable"),
    "remap_pending": _Measure("remapped_rows.pending"),
    "remap_failed": _Measure("remapped_rows.failure"),
}
_REASONS = {
    ClockReason.IDLE: "gpu_idle",
    ClockReason.APPLICATION_CLOCKS: "applications_clocks_setting",
    ClockReason.SW_POWER_CAP: "sw_power_cap",
    ClockReason.HW_SLOWDOWN: "hw_slowdown",
    ClockReason.SW_THERMAL: "sw_thermal_slowdown",
    ClockReason.HW_THERMAL: "hw_thermal_slowdown",
    ClockReason.POWER_BRAKE: "hw_power_brake_slowdown",
}
_POWER_HELD = _Measure("clocks_event_reasons_counters.sw_power_cap", 1e-6, 1e6)
_ALL = {
    **_MEASURES,
    **{each.value: _Measure(f"clocks_event_reasons.{name}") for each, name in _REASONS.items()},
    "held_back_seconds[power]": _POWER_HELD,
}

_Figures = dict[str, float | None]


def _ours(gpu: Gpu) -> _Figures:
    reasons = gpu.clock_reasons
    figures = {name: getattr(gpu, name) for name in _MEASURES}
    figures |= {each.value: None if reasons is None else each in reasons for each in _REASONS}
    figures["held_back_seconds[power]"] = gpu.held_back_seconds.get("power")
    return {
        **{n: None if x is None else x / _ALL[n].unit for n, x in figures.items()},
        "compute_processes": gpu.compute_processes,
    }


def _smi(uuid: str, query: str) -> str:
    command = ["nvidia-smi", f"--id={uuid}", query, "--format=csv,noheader,nounits"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=30)
    if done.returncode:
        raise SystemExit(f"nvidia-smi failed, perhaps for an old driver: {done.stdout.strip()}")
    return done.stdout


def _theirs(uuid: str) -> _Figures:
    cells = _smi(uuid, "--query-gpu=" + ",".join(each.query for each in _ALL.values())).split(",")
    texts = dict(zip(_ALL, map(str.strip, cells), strict=True))
    return {
        **{n: float(t) if t[0].isdigit() else _WORDS.get(t) for n, t in texts.items()},
        "compute_processes": len(_smi(uuid, "--query-compute-apps=pid").splitlines()),
    }


def _typical(samples: list[_Figures], name: str) -> float | None:
    known = [value for each in samples if (value := each[name]) is not None]
    return median(known) if known else None


async def _compare(source: NvmlSource) -> dict[str, tuple[bool, str]]:
    """By measure: whether the two agree, and both medians."""
    await asyncio.sleep(_SETTLE_SECONDS)
    ours, theirs = [], []
    for _ in range(_SAMPLES):
        gpu = (await source.read()).gpus[0]
        ours.append(_ours(gpu))
        theirs.append(_theirs(gpu.uuid))
        await asyncio.sleep(0.2)
    cells = {}
    for name in ours[0]:
        own, other = _typical(ours, name), _typical(theirs, name)
        slack = _ALL[name].slack if name in _ALL else 0.0
        agree = own is other if own is None or other is None else abs(own - other) <= slack + 1e-6
        both = " / ".join("-" if each is None else f"{each:.0f}" for each in (own, other))
        cells[name] = agree, both if agree else f"{both} DIFFERS"
    return cells


async def _cost(source: NvmlSource) -> str:
    walls, cpus = [], []
    for _ in range(_SAMPLES):
        await asyncio.sleep(0.5)
        wall, cpu = time.monotonic(), time.process_time()
        await source.read()
        walls.append(time.monotonic() - wall)
        cpus.append(time.process_time() - cpu)
    return (
        f"a reading takes {median(walls) * 1e3:.1f} ms ({max(walls) * 1e3:.0f} at most) "
        f"and {median(cpus) * 1e3:.1f} ms of CPU"
    )


async def check() -> bool:
    source, before, began = NvmlSource(None), resident_mib(os.getpid()), time.monotonic()
    gpu = (await source.read()).gpus[0]
    seconds, mebibytes = time.monotonic() - began, resident_mib(os.getpid()) - before
    print(
        f"{gpu.name}, driver {gpu.driver_version}, XIDs watched: {gpu.xids_watched}. "
        f"Opening NVML took {seconds:.2f} s and {mebibytes:.0f} MiB."
    )
    columns = {}
    with ExitStack() as neighbours:
        for phase in ("idle", "one process", "two processes"):
            if phase != "idle":
                neighbours.enter_context(busy_neighbour())
            columns[phase] = await _compare(source)
            print(f"{phase}: {await _cost(source)}.", flush=True)
    await source.close()
    rows = [[name, *(each[name][1] for each in columns.values())] for name in columns["idle"]]
    print(table(["exporter / nvidia-smi, in its units", *columns], rows))
    return all(agree for each in columns.values() for agree, _ in each.values())
