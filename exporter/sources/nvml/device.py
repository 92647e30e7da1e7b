"""One GPU's measures, in base units, from whichever calls its driver has."""

from dataclasses import replace
from typing import Any, TypeAlias

import pynvml

from exporter.readings.gpu import ClockReason, Gpu

Handle: TypeAlias = Any  # a ctypes pointer

LOST_CODES = (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED)
_UNSUPPORTED_CODES = (pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
_REASON_BITS = {
    0x001: ClockReason.IDLE,
    0x002: ClockReason.APPLICATION_CLOCKS,
    0x004: ClockReason.SW_POWER_CAP,
    0x008: ClockReason.HW_SLOWDOWN,
    0x010: ClockReason.SYNC_BOOST,
    0x020: ClockReason.SW_THERMAL,
    0x040: ClockReason.HW_THERMAL,
    0x080: ClockReason.POWER_BRAKE,
    0x100: ClockReason.DISPLAY_CLOCKS,
    0x200: ClockReason.BOARD_LIMIT,
    0x400: ClockReason.RELIABILITY,
}
# Only ids that mean the same on every driver. NVIDIA renumbered the newer counters of this kind,
# so that the bindings' constant can select another field altogether.
_HELD_BACK_FIELDS = {
    "power": pynvml.NVML_FI_DEV_PERF_POLICY_POWER,
    "thermal": pynvml.NVML_FI_DEV_PERF_POLICY_THERMAL,
    "reliability": pynvml.NVML_FI_DEV_PERF_POLICY_RELIABILITY,
    "below_base_clock": pynvml.NVML_FI_DEV_PERF_POLICY_TOTAL_BASE_CLOCKS,
}
_UNION_MEMBERS = dict(enumerate(("dVal", "uiVal", "ulVal", "ullVal", "sllVal")))  # by valueType


class Device:
    """Remembers who the GPU is, so that it can still be named once it is lost."""

    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        self._identity = Gpu(pynvml.nvmlDeviceGetUUID(handle))
        self._failure = ""

    def read(self) -> Gpu:
        self._failure = ""
        try:
            self._identify()
            gpu = self._measure()
        except pynvml.NVMLError:  # only a lost GPU's errors get past _ask
            return replace(self._identity, lost=True)
        if gpu == self._identity:
            return replace(gpu, unreadable=self._failure or "NVML gives no measure of it")
        return gpu

    def _identify(self) -> None:
        known = self._identity
        self._identity = Gpu(
            known.uuid,
            name=known.name or self._ask("Name"),
            driver_version=known.driver_version or self._call("nvmlSystemGetDriverVersion"),
            vbios_version=known.vbios_version or self._ask("VbiosVersion"),
        )

    def _measure(self) -> Gpu:
        ask = self._ask
        utilization = ask("UtilizationRates")
        # The first version counts what the driver reserves as used; nvidia-smi does not.
        memory = ask("MemoryInfo", pynvml.nvmlMemory_v2) or ask("MemoryInfo")
        corrected, uncorrected, pending, failed = ask("RemappedRows") or (None,) * 4
        if pending is None:
            pending = ask("RetiredPagesPendingStatus")  # what GPUs before Ampere do instead
        sm, mem = pynvml.NVML_CLOCK_SM, pynvml.NVML_CLOCK_MEM
        return replace(
            self._identity,
            utilization_ratio=utilization and utilization.gpu / 100,
            memory_used_bytes=memory and memory.used,
            memory_total_bytes=memory and memory.total,
            power_watts=_from_milli(ask("PowerUsage")),
            power_limit_watts=_from_milli(ask("EnforcedPowerLimit")),
            temperature_celsius=self._ask_either(
                "TemperatureV", "Temperature", pynvml.NVML_TEMPERATURE_GPU
            ),
            sm_clock_hertz=_from_mega(ask("ClockInfo", sm)),
            sm_clock_max_hertz=_from_mega(ask("MaxClockInfo", sm)),
            memory_clock_hertz=_from_mega(ask("ClockInfo", mem)),
            memory_clock_max_hertz=_from_mega(ask("MaxClockInfo", mem)),
            clock_reasons=self._clock_reasons("Current"),
            clock_reasons_supported=self._clock_reasons("Supported"),
            held_back_seconds=self._held_back_seconds(),
            pcie_generation=ask("CurrPcieLinkGeneration"),
            pcie_generation_max=ask("MaxPcieLinkGeneration"),
            pcie_width=ask("CurrPcieLinkWidth"),
            pcie_width_max=ask("MaxPcieLinkWidth"),
            pcie_replays=ask("PcieReplayCounter"),
            ecc_corrected=self._ecc_errors(pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
            ecc_uncorrected=self._ecc_errors(pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
            remapped_rows_corrected=corrected,
            remapped_rows_uncorrected=uncorrected,
            remap_pending=None if pending is None else bool(pending),
            remap_failed=None if failed is None else bool(failed),
            compute_processes=self._compute_processes(),
        )

    def _clock_reasons(self, which: str) -> frozenset[ClockReason] | None:
        mask = self._ask_either(f"{which}ClocksEventReasons", f"{which}ClocksThrottleReasons")
        if mask is None:
            return None
        return frozenset(reason for bit, reason in _REASON_BITS.items() if mask & bit)

    def _held_back_seconds(self) -> dict[str, float]:
        fields = self._ask("FieldValues", list(_HELD_BACK_FIELDS.values())) or ()
        return {
            reason: getattr(field.value, _UNION_MEMBERS[field.valueType]) / 1e9
            for reason, field in zip(_HELD_BACK_FIELDS, fields, strict=False)
            if field.nvmlReturn == pynvml.NVML_SUCCESS and field.valueType in _UNION_MEMBERS
        }

    def _ecc_errors(self, kind: int) -> Any:
        return self._ask("TotalEccErrors", kind, pynvml.NVML_VOLATILE_ECC)

    def _compute_processes(self) -> int | None:
        mig_enabled, _ = self._ask("MigMode") or (False, False)
        if mig_enabled:
            return None  # the parent lists other slices' processes, which take nothing from ours
        processes = self._ask("ComputeRunningProcesses_v3")
        return None if processes is None else len(processes)

    def _ask_either(self, newer: str, older: str, *arguments: object) -> Any:
        answer = self._ask(newer, *arguments)
        return self._ask(older, *arguments) if answer is None else answer

    def _ask(self, what: str, *arguments: object) -> Any:
        return self._call(f"nvmlDeviceGet{what}", self.handle, *arguments)

    def _call(self, name: str, *arguments: object) -> Any:
        """The answer, or None where the bindings, the driver or the GPU have none."""
        function = getattr(pynvml, name, None)
        try:
            return function(*arguments) if function else None
        except UnicodeDecodeError:
            return None
        except pynvml.NVMLError as error:
            if error.value in LOST_CODES:
                raise
            if error.value not in _UNSUPPORTED_CODES:
                self._failure = f'NVML says "{error}"'
            return None


def _from_milli(value: int | None) -> float | None:
    return None if value is None else value / 1e3


def _from_mega(value: int | None) -> float | None:
    return None if value is None else value * 1e6
