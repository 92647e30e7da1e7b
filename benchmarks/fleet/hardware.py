"""What NVML, Triton and /proc would show of a simulated pod, harmless oddities included."""

from random import Random
from typing import Any

from benchmarks.fleet.script import Fault, Kind, Life
from exporter.analysis.verdict import Cause
from exporter.readings.gpu import ClockReason, Gpu, GpuReading, XidRecord
from exporter.readings.host import HostReading
from exporter.readings.triton import TritonGpu

_CORES = 8
_POWER_LIMIT = 72.0
_BOOST_HERTZ = 2.04e9
_GIB = 2**30
_GPU_CAUSES = {
    Kind.THERMAL: Cause.THERMAL,
    Kind.POWER_BRAKE: Cause.POWER_BRAKE,
    Kind.CLOCK_STUCK: Cause.CLOCK_STUCK,
    Kind.PCIE: Cause.PCIE,
    Kind.MEMORY_ERRORS: Cause.MEMORY_ERRORS,
}


def right_cause(kind: Kind, *, nvml: bool) -> Cause:
    """The most that the pod's sources can say. Without NVML, most GPU faults have no name."""
    if cause := {
        Kind.HOST_CPU: Cause.HOST_CPU,
        Kind.QUEUE: Cause.QUEUEING,
        Kind.GPU_SHARED: Cause.GPU_SHARED,
    }.get(kind):
        return cause
    return _GPU_CAUSES.get(kind, Cause.GPU_CLEAN) if nvml else Cause.GPU_NOT_CHECKED


class Hardware:
    def __init__(self, life: Life, chance: Random) -> None:
        self._life = life
        self._chance = chance
        self._ambient = chance.gauss(48, 5)
        self._usual_steal = chance.expovariate(1 / 0.006)
        self._lists_processes = chance.random() < 0.5  # a container often cannot
        self._subtle = chance.random() < 0.3  # its fault leaves only the less direct sign
        self._xids = (XidRecord(31, 1, 0.0),) if chance.random() < 0.05 else ()
        self._steal = self._pressure = 0.0
        self._corrected = self._replays = 0

    def read(
        self, now: float, at: float, seconds: float, busy: float
    ) -> tuple[GpuReading | None, tuple[TritonGpu, ...], HostReading]:
        fault = self._life.fault_at(now)
        gpu = self._healthy(min(busy, 1.0))
        if fault:
            gpu |= self._signs(fault, gpu)
        starved = fault is not None and fault.kind is Kind.HOST_CPU
        steal = 1 - 1 / fault.size if fault and starved and not self._subtle else self._usual_steal
        self._steal += steal * self._chance.uniform(0.5, 1.5) * _CORES * seconds
        self._pressure += (
            (0.3 if starved else 0.04 * busy) * self._chance.uniform(0.5, 1.5) * seconds
        )
        host = HostReading(
            at, cpu_seconds=_CORES * now, steal_seconds=self._steal, pressure_seconds=self._pressure
        )
        used, power = gpu["memory_used_bytes"], gpu["power_watts"]
        seen = TritonGpu("GPU-0", gpu["utilization_ratio"], used, 24 * _GIB, power, _POWER_LIMIT)
        if now > self._life.nvml_until:
            return None, (seen,), host
        gpu |= {"ecc_corrected": self._corrected, "pcie_replays": self._replays}
        return GpuReading(at, (Gpu("GPU-0", "GPU", **gpu),)), (seen,), host

    def _healthy(self, busy: float) -> dict[str, Any]:
        """A busy card sits at its power cap with a lower clock, and an idle link drops to gen 1."""
        chance = self._chance
        utilization = min(busy * chance.uniform(0.8, 1.2), 1.0)
        capped = max(utilization - 0.6, 0.0)
        reasons = [ClockReason.SW_POWER_CAP] if capped else []
        if chance.random() < 0.01:
            reasons.append(ClockReason.HW_SLOWDOWN)
            self._corrected += 1
            self._replays += 1
        return {
            "utilization_ratio": utilization,
            "memory_used_bytes": 6 * _GIB,
            "power_watts": min(25 + 78 * utilization, _POWER_LIMIT),
            "power_limit_watts": _POWER_LIMIT,
            "temperature_celsius": self._ambient + 20 * busy,
            "sm_clock_hertz": _BOOST_HERTZ * (1 - 0.5 * capped),
            "clock_reasons": frozenset(reasons),
            "pcie_generation": 4 if chance.random() < 0.3 + utilization else 1,
            "pcie_width": 8,
            "compute_processes": 1 if self._lists_processes else None,
            "xids": self._xids,
        }

    def _signs(self, fault: Fault, healthy: dict[str, Any]) -> dict[str, Any]:
        held = {
            "sm_clock_hertz": _BOOST_HERTZ / fault.size,
            "power_watts": healthy["power_watts"] / fault.size,
        }
        showing = self._chance.random() < 0.7  # the bits are instant samples
        match fault.kind:
            case Kind.THERMAL:
                bit = ClockReason.SW_POWER_CAP if self._subtle else ClockReason.SW_THERMAL
                hot = self._chance.uniform(83, 90)
                return held | {
                    "clock_reasons": frozenset([bit] * showing),
                    "temperature_celsius": hot,
                }
            case Kind.POWER_BRAKE:
                bits = [ClockReason.POWER_BRAKE, ClockReason.HW_SLOWDOWN]
                return held | {"clock_reasons": frozenset(bits * showing)}
            case Kind.CLOCK_STUCK:
                return held | {
                    "clock_reasons": frozenset([ClockReason.SW_POWER_CAP] * self._subtle)
                }
            case Kind.PCIE if self._subtle:
                self._replays += self._chance.randrange(1000)
            case Kind.PCIE:
                return {"pcie_width": 2}
            case Kind.MEMORY_ERRORS if self._subtle:
                return {"xids": (XidRecord(63, 1, 0.0),)}
            case Kind.MEMORY_ERRORS:
                self._corrected += self._chance.randrange(10_000)
            case Kind.GPU_SHARED:
                return {
                    "compute_processes": 2 if self._lists_processes else None,
                    "memory_used_bytes": 9 * _GIB,
                    "utilization_ratio": min(
                        healthy["utilization_ratio"] + 1 - 1 / fault.size, 1.0
                    ),
                }
        return {}
